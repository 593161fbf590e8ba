use ackq_core::limits::{BATCH_BYTES_MAX, BATCH_ITEMS_MAX, RECEIVE_ATTEMPT_SECONDS};
use ackq_core::*;
use rand::RngExt;

use super::expiring_map::Entry;
use super::footprint::Growth;
use super::idempotency::Attempt;
use super::order::Order;
use super::record::{Hiding, Move, Record};
use super::slot::Slot;
use super::slots::Slots;
use super::{QueueState, Rules};

/// What one receive took.
#[derive(Default)]
pub struct Claim {
    /// As they are after the claim.
    pub slots: Vec<Slot>,
    pub claimed_at: Timestamp,
    /// It made dead letters, so if it took nothing, another try may.
    pub made_dead_letters: bool,
    /// It took nothing, because the request's memory does not cover so much.
    pub bytes_needed: Option<u64>,
}

impl Claim {
    pub fn handle(&self, queue: QueueId, slot: &Slot) -> Handle {
        Handle { queue, seq: slot.seq, sent_at: slot.sent_at, claimed_at: self.claimed_at, claim: slot.claim }
    }
}

impl QueueState {
    pub fn can_serve(&self, overlap_groups: bool) -> bool {
        let any = match &self.backlog.states.order {
            Order::Fair(order) => order.any_servable(self.group_cap()),
            Order::Fifo(order) => order.any_servable(overlap_groups),
        };
        any && !self.definition.settings.paused && self.room_in_flight() > 0
    }

    fn room_in_flight(&self) -> usize {
        let room = |most| u64::from(most).saturating_sub(self.backlog.states.counts().in_flight) as usize;
        self.definition.settings.max_in_flight.map_or(usize::MAX, room)
    }

    fn group_cap(&self) -> u32 {
        self.definition.settings.max_in_flight_per_group.unwrap_or(u32::MAX)
    }
}

impl Rules {
    /// The queue must have caught up with the time. Unless it `may_fill_up`, it asks for a page only if it would
    /// otherwise take nothing.
    pub fn claim(&mut self, id: QueueId, request: &Receive, may_fill_up: bool) -> Result<Claim> {
        let (queue, now) = (self.queue(id)?, self.now);
        let (definition, ledger) = (&queue.definition, queue.ledger);
        definition.check_can_be_received_from()?;
        let seconds =
            request.visibility_timeout_seconds.unwrap_or(definition.settings.visibility_timeout_seconds);
        let until = now.plus_seconds(seconds);
        if let Some(most) =
            request.in_flight_max.filter(|&most| queue.backlog.states.counts().in_flight >= most)
        {
            return Err(Error::too_many_in_flight(most));
        }
        let attempt_id =
            request.attempt_id.as_ref().filter(|_| definition.is_fifo() && !definition.settings.paused);
        let attempt_key = attempt_id.map(|attempt_id| Fingerprint::of(&[attempt_id.as_bytes()]));
        let (can_serve, last_attempt) =
            (queue.can_serve(request.overlap_groups), self.last_attempt(definition));
        let wanted = request.max.min(queue.room_in_flight());
        if let Some(repeated) = attempt_key.and_then(|key| self.repeat_attempt(id, key, until, request)) {
            return Ok(repeated);
        }
        if !can_serve {
            return Ok(Claim::default());
        }

        let most = self.room_in_flight(ledger, id, wanted)?;
        let attempts_max = last_attempt.map(|(count, _)| count);
        self.check_memory_to_claim(ledger, id)?;
        let Choice { mut seqs, sizes, dead, stand_in } =
            self.queue_mut(id)?.choose(most, request, attempts_max);
        if let Some(seq) = stand_in {
            if seqs.is_empty() && dead.is_empty() {
                self.check_memory_to_page_in(id)?;
                self.require_in(id, &[seq])?;
            } else if may_fill_up && self.check_ledger_memory(&self.ledgers[ledger], Growth::Work).is_ok() {
                self.require_in(id, &[seq])?;
            }
        }
        match affordable(request, &sizes) {
            Ok(count) => seqs.truncate(count),
            Err(needs_memory) => return Ok(needs_memory),
        }
        if attempt_key.is_some() {
            self.check_attempt_cap(&self.ledgers[ledger], seqs.len() as u64)?;
        }
        let made_dead_letters = !dead.is_empty();
        if let (Some((_, to)), true) = (last_attempt, made_dead_letters) {
            self.move_messages(id, dead, to, Move::DeadLetter);
        }
        if seqs.is_empty() {
            return Ok(Claim { made_dead_letters, ..Claim::default() });
        }
        let claim = self.random.random_range(1..u32::MAX);
        self.emit(Record::Claimed { queue: id, seqs: seqs.clone(), claim, at: now, until });
        if let Some(key) = attempt_key {
            let value = Attempt { seqs: seqs.as_slice().into(), claim, claimed_at: now, visible_at: until };
            self.emit(Record::Attempted { queue: id, entry: Entry { key, at: now, value } });
        }
        Ok(Claim {
            slots: self.queue_mut(id)?.copies(&seqs),
            claimed_at: now,
            made_dead_letters,
            bytes_needed: None,
        })
    }

    fn repeat_attempt(
        &mut self,
        id: QueueId,
        key: Fingerprint,
        until: Timestamp,
        request: &Receive,
    ) -> Option<Claim> {
        let now = self.now;
        let queue = self.queue_mut(id).ok()?;
        let attempt = queue.idempotency.attempts.get(key, RECEIVE_ATTEMPT_SECONDS, now)?.clone();
        let mut slots = queue.copies(&attempt.seqs);
        slots.retain(|slot| (slot.claim, slot.visible_at) == (attempt.claim, attempt.visible_at));
        slots.retain(|slot| slot.state(now) == MessageState::InFlight);
        if slots.len() != attempt.seqs.len() {
            return None;
        }
        if let Err(needs_memory) =
            affordable(request, &[slots.iter().map(|slot| received_bytes(slot, request)).sum()])
        {
            return Some(needs_memory);
        }
        let hiding =
            |slot: &Slot| Hiding { queue: id, seq: slot.seq, until, claim: slot.claim, refund: false };
        self.emit(Record::Hidden { messages: slots.iter().map(hiding).collect(), reason: None });
        let claimed_at = attempt.claimed_at;
        // With the first call's time it takes that entry's place, so a repeat does not extend the window.
        let entry = Entry { key, at: claimed_at, value: Attempt { visible_at: until, ..attempt } };
        self.emit(Record::Attempted { queue: id, entry });
        Some(Claim { slots, claimed_at, ..Claim::default() })
    }
}

struct Choice {
    /// The messages to hand out.
    seqs: Vec<u64>,
    /// The memory that each takes, together with those before it.
    sizes: Vec<u64>,
    /// Those met on the way that have no attempt left.
    dead: Vec<u64>,
    /// The one that it stopped at.
    stand_in: Option<u64>,
}

fn received_bytes(slot: &Slot, request: &Receive) -> u64 {
    u64::from(slot.place.len) + slot.annotations_weight() + request.overhead_bytes
}

/// How many of these running totals the request's memory covers, or what to answer if not even the first.
fn affordable(request: &Receive, sizes: &[u64]) -> Result<usize, Claim> {
    let (Some(memory), Some(&first), Some(&all)) = (&request.memory, sizes.first(), sizes.last()) else {
        return Ok(sizes.len());
    };
    let covered =
        memory.try_cover(first, all).ok_or(Claim { bytes_needed: Some(first), ..Claim::default() })?;
    Ok(sizes.partition_point(|&size| size <= covered))
}

impl QueueState {
    fn choose(&mut self, most: usize, request: &Receive, attempts_max: Option<u32>) -> Choice {
        let (cap, slots) = (self.group_cap(), &mut self.backlog.slots);
        match &self.backlog.states.order {
            Order::Fifo(order) => {
                let mut in_turn = order.servable(request.overlap_groups);
                choose(|_| in_turn.next(), slots, most, request, attempts_max)
            }
            Order::Fair(order) => match order.only_ungrouped() {
                Some(mut in_order) => choose(|_| in_order.next(), slots, most, request, attempts_max),
                None => choose(order.picker(cap), slots, most, request, attempts_max),
            },
        }
    }

    fn copies(&mut self, seqs: &[u64]) -> Vec<Slot> {
        let mut copies = Vec::with_capacity(seqs.len());
        copies.extend(seqs.iter().filter_map(|&seq| self.backlog.slots.get(seq).cloned()));
        copies
    }
}

/// `next` is told whether the message that it gave last is handed out.
fn choose(
    mut next: impl FnMut(bool) -> Option<u64>,
    slots: &mut Slots,
    most: usize,
    request: &Receive,
    attempts_max: Option<u32>,
) -> Choice {
    let (seqs, sizes) = (Vec::with_capacity(most), Vec::with_capacity(most));
    let (mut choice, mut bytes) = (Choice { seqs, sizes, dead: Vec::new(), stand_in: None }, 0);
    let mut last = None;
    while let Some(seq) = next(choice.seqs.last() == last.as_ref()) {
        last = Some(seq);
        let Some(slot) = slots.get(seq) else {
            choice.stand_in = Some(seq);
            break;
        };
        if attempts_max.is_some_and(|most| slot.attempts() >= most) {
            choice.dead.push(seq);
        } else {
            bytes += slot.place.len as usize;
            if bytes > BATCH_BYTES_MAX {
                break;
            }
            choice.seqs.push(seq);
            choice.sizes.push(choice.sizes.last().unwrap_or(&0) + received_bytes(slot, request));
        }
        if choice.seqs.len() == most || choice.dead.len() == BATCH_ITEMS_MAX {
            break;
        }
    }
    choice
}
