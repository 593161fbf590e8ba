//! Sends with keys, and the commands that find a message by its key.

use ackq_core::*;

use super::Rules;
use super::fan_out::Routes;
use super::packed::Packed;
use super::record::Record;
use super::send::new_message_id;
use super::slot::{Annotations, HeldKey, Place, Slot};

impl Rules {
    /// Stores a batch's messages one at a time, since each may meet one that came before it.
    pub(super) fn store_keyed(
        &mut self,
        batch: &Batch,
        routes: Option<Routes>,
        mut store_body: impl FnMut(MessageId, &NewMessage) -> Place,
    ) -> Vec<Sent> {
        let (id, now) = (batch.queue(), self.now);
        let mut fresh = Vec::new();
        let (mut sent, mut copied) = (Vec::with_capacity(batch.messages().len()), Vec::new());
        for (at, admitted) in batch.messages().iter().enumerate() {
            let key = admitted.key();
            let waiting = key.and_then(|key| self.waiting(id, key.fingerprint));
            if let Some((kept, held)) = waiting.clone().filter(|_| key.is_some_and(|key| !key.replaces)) {
                self.keep(id, kept);
                let message_id = MessageId::from_bytes(held.id);
                sent.push(Sent { message_id, seq: None, duplicate: true, copies: None });
                continue;
            }
            let message_id = new_message_id(admitted, &mut self.random);
            let place = store_body(message_id, admitted.message());
            let mut slot = Slot::sent(admitted, self.queues[&id].next_seq, place, now);
            copied.extend(routes.is_some().then(|| slot.clone()));
            fresh.extend(routes.is_some().then_some(at));
            slot.share_among(routes.as_ref().map_or(1, |routes| routes.queues_of(at)));
            let copies = routes.as_ref().map(|routes| routes.receivers_of(at) - 1);
            let mut since = now;
            if let Some((replaced, held)) = waiting {
                (slot.seq, slot.sent_at) = (replaced.seq, replaced.sent_again_at(now));
                since = if replaced.was_received() { now } else { held.since };
                self.emit(Record::Removed { queue: id, seqs: vec![slot.seq], expired: false });
            }
            if let Some(KeyUse { fingerprint, max_wait_seconds, .. }) = key {
                let latest = max_wait_seconds.map_or(slot.visible_at, |seconds| since.plus_seconds(seconds));
                slot.visible_at = slot.visible_at.min(latest);
                let key = Some(HeldKey { fingerprint, id: message_id.into_bytes(), since });
                slot.set_annotations(Annotations { key, ..Annotations::default() });
            }
            self.emit(Record::Put { queue: id, slots: Packed::new([&slot]) });
            self.tally(id, |totals| totals.sent += 1);
            sent.push(Sent { message_id, seq: None, duplicate: false, copies });
        }
        if let Some(routes) = routes.filter(|_| !copied.is_empty()) {
            self.distribute(copied, routes.among(&fresh).past_first());
        }
        sent
    }

    /// The message that a send with this key meets.
    pub(super) fn waiting(&mut self, id: QueueId, key: Fingerprint) -> Option<(Slot, HeldKey)> {
        let slot = self.holders(id, key).pop().filter(|slot| self.will_run(id, slot))?;
        slot.held_key().copied().map(|held| (slot, held))
    }

    /// With no attempt left, it only waits for a receive to make it a dead letter.
    fn will_run(&self, id: QueueId, slot: &Slot) -> bool {
        let is_spent =
            self.last_attempt(&self.queues[&id].definition).is_some_and(|(most, _)| slot.attempts() >= most);
        !is_spent && slot.state(self.now) != MessageState::InFlight
    }

    pub fn is_waiting(&mut self, id: QueueId, key: Fingerprint) -> bool {
        self.waiting(id, key).is_some()
    }

    /// The key's messages, in order. One that is past the retention goes now: a send that met it would be lost.
    fn holders(&mut self, id: QueueId, key: Fingerprint) -> Vec<Slot> {
        let through = self.expired_through(id);
        let Ok(queue) = self.queue_mut(id) else { return Vec::new() };
        let seqs = queue.backlog.states.keys.get(key).into_iter().flat_map(|holders| holders.seqs());
        let mut slots: Vec<_> = seqs.filter_map(|seq| queue.backlog.slots.get(seq).cloned()).collect();
        let expired = slots.extract_if(.., |slot| through.is_some_and(|through| slot.aged_from <= through));
        self.expire(id, expired.map(|slot| slot.seq).collect());
        slots
    }

    fn keep(&mut self, queue: QueueId, slot: Slot) {
        if slot.was_received() {
            let renewed = Slot { sent_at: slot.sent_again_at(self.now), ..slot };
            self.emit(Record::Put { queue, slots: Packed::new([&renewed]) });
        }
    }

    /// The key's later message. It changes nothing, so the queue should have caught up with the time.
    pub fn find_key(&mut self, id: QueueId, key: Key) -> Result<Slot> {
        let backlog = &mut self.queue_mut(id)?.backlog;
        let slot =
            backlog.states.keys.get(key.fingerprint).and_then(|holders| backlog.slots.get(holders.latest()));
        slot.cloned().ok_or_else(|| key.not_found())
    }

    pub fn reschedule(&mut self, id: QueueId, key: Key, change: Reschedule) -> Result<Slot> {
        let (queue, now) = (self.queue(id)?.definition.clone(), self.now);
        let due = change.due(&queue, now)?;
        let mut slot = self.holders(id, key.fingerprint).pop().ok_or_else(|| key.not_found())?;
        if !self.will_run(id, &slot) {
            return Err(key.in_flight());
        }
        if let Some(due) = due {
            if queue
                .settings
                .retention_seconds
                .is_some_and(|seconds| due > slot.aged_from.plus_seconds(seconds))
            {
                return Err(change.outlasts_retention());
            }
            (slot.visible_at, slot.claim) = (due, 0);
            if slot.was_received() {
                slot.sent_at = slot.sent_again_at(now);
            }
        }
        slot.priority = change.priority.unwrap_or(slot.priority);
        self.emit(Record::Put { queue: id, slots: Packed::new([&slot]) });
        Ok(slot)
    }

    pub fn cancel(&mut self, queue: QueueId, key: Key) -> Result<()> {
        self.queue(queue)?;
        let holders = self.holders(queue, key.fingerprint);
        let waiting = holders.iter().filter(|slot| slot.state(self.now) != MessageState::InFlight);
        let seqs: Vec<_> = waiting.map(|slot| slot.seq).collect();
        if seqs.is_empty() {
            return Err(if holders.is_empty() { key.not_found() } else { key.in_flight() });
        }
        self.emit(Record::Removed { queue, seqs, expired: false });
        Ok(())
    }
}

impl Slot {
    /// A handle names its message's time of sending, so one that differs voids all earlier handles.
    fn sent_again_at(&self, now: Timestamp) -> Timestamp {
        now.max(self.sent_at.plus_millis(self.was_received().into()))
    }
}
