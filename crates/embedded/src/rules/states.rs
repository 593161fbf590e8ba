//! Lists each of a queue's messages under its state, so that nothing has to scan them.

use ackq_core::MessageState::{self, Damaged, Delayed, InFlight, Ready};
use ackq_core::{Counts, Lineup, PriorityCounts, Timestamp};

use super::held_keys::HeldKeys;
use super::order::{Change, Listing, Order};
use super::page::PageSummary;
use super::seq_set::SeqSet;
use super::slot::Slot;
use super::slots::Slots;

/// Bounds the work of one command, so that a million ended delays hold up nobody.
const WOKEN_AT_ONCE: usize = 2048;

/// As of the last [`States::wake_due`]. The counts include the messages that are paged out, and the lists do not.
pub struct States {
    pub order: Order,
    pub keys: HeldKeys,
    pub damaged: u64,
    ready: u64,
    ready_by_priority: PriorityCounts,
    delayed_paged_out: u64,
    delayed: SeqSet<Timestamp>,
    in_flight: SeqSet<Timestamp>,
    /// How many have a group, a priority or a key. While none has, a `seq` says all that the order needs.
    labelled: u64,
}

impl States {
    pub fn new(fifo: bool) -> Self {
        Self {
            order: Order::new(fifo),
            keys: HeldKeys::default(),
            damaged: 0,
            ready: 0,
            ready_by_priority: PriorityCounts::default(),
            delayed_paged_out: 0,
            delayed: SeqSet::default(),
            in_flight: SeqSet::default(),
            labelled: 0,
        }
    }

    pub fn counts(&self) -> Counts {
        let delayed = self.delayed.len() + self.delayed_paged_out;
        Counts { ready: self.ready, in_flight: self.in_flight.len(), delayed }
    }

    pub fn lineup(&self) -> Option<Lineup> {
        let Order::Fair(order) = &self.order else { return None };
        let (ready_by_priority, active_groups) = (self.ready_by_priority, order.active_groups());
        Some(Lineup { ready_by_priority, active_groups, keyed: self.keys.messages() })
    }

    pub fn hidden_memory_bytes(&self) -> u64 {
        self.delayed.memory_bytes() + self.in_flight.memory_bytes()
    }

    pub fn next_visible_at(&self) -> Option<Timestamp> {
        [self.delayed.first(), self.in_flight.first()].into_iter().flatten().map(|(at, _)| at).min()
    }

    /// Takes in a message that has arrived, changed or left. Gives the successor of a key that it no longer holds,
    /// for [`Self::relist`].
    #[inline]
    pub fn change(&mut self, before: Option<&Slot>, after: Option<&Slot>, now: Timestamp) -> Option<u64> {
        let slot = after.or(before)?;
        let [was_labelled, is_labelled] = [before, after].map(|slot| slot.is_some_and(Slot::is_labelled));
        self.labelled = self.labelled + u64::from(is_labelled) - u64::from(was_labelled);
        let [held, holds] = [before, after].map(|slot| Some(slot?.held_key()?.fingerprint));
        let mut successor = None;
        if held != holds {
            successor = held.and_then(|key| self.keys.release(key, slot.seq));
            holds.inspect(|&key| self.keys.hold(key, slot.seq));
        }
        let served = before.is_some_and(|before| slot.receives > before.receives);
        let before = before.and_then(|slot| listing(slot, self.unlist(slot)));
        let after = after.and_then(|slot| listing(slot, self.list(slot, slot.state(now))));
        self.tell_order(slot, before, after, served);
        successor
    }

    /// `by` adds or subtracts.
    pub fn count_page(&mut self, page: &PageSummary, by: fn(u64, u64) -> u64) {
        for (all, &own) in self.ready_by_priority.0.iter_mut().zip(&page.ready) {
            (*all, self.ready) = (by(*all, own.into()), by(self.ready, own.into()));
        }
        self.delayed_paged_out = by(self.delayed_paged_out, page.delayed.into());
    }

    /// For a message that is paged in. The order is told apart from this.
    pub fn count_ready(&mut self, slot: &Slot) {
        self.labelled += u64::from(slot.is_labelled());
        self.ready += 1;
        self.ready_by_priority[slot.priority] += 1;
    }

    /// The same for one that is paged out, and is ready or delayed.
    pub fn uncount(&mut self, slot: &Slot, now: Timestamp) {
        self.labelled -= u64::from(slot.is_labelled());
        if slot.state(now) == Ready {
            self.ready -= 1;
            self.ready_by_priority[slot.priority] -= 1;
        } else {
            self.delayed.remove_at(slot.visible_at, slot.seq);
        }
    }

    /// For a message that was held back, and is not any more.
    pub fn relist(&mut self, slot: &Slot) {
        let state = self.unlist(slot);
        self.list(slot, state);
        self.tell_order(slot, listing(slot, state), listing(slot, state), false);
    }

    /// Makes ready some of what was hidden until now or earlier.
    pub fn wake_due(&mut self, now: Timestamp, slots: &mut Slots) {
        for state in [Delayed, InFlight] {
            for _ in 0..WOKEN_AT_ONCE {
                let hidden = if state == Delayed { &mut self.delayed } else { &mut self.in_flight };
                let Some((visible_at, seq)) = hidden.first().filter(|(visible_at, _)| *visible_at <= now)
                else {
                    break;
                };
                hidden.remove_at(visible_at, seq);
                self.ready += 1;
                let plain = Slot { seq, ..Slot::default() };
                let slot = (self.labelled > 0).then(|| slots.get(seq)).flatten().unwrap_or(&plain);
                self.tell_order(slot, listing(slot, state), listing(slot, Ready), false);
            }
        }
    }

    #[inline]
    fn tell_order(&mut self, slot: &Slot, before: Option<Listing>, after: Option<Listing>, served: bool) {
        let is_held_back =
            slot.held_key().is_some_and(|key| self.keys.is_successor(key.fingerprint, slot.seq));
        let change = Change { seq: slot.seq, group: slot.group, before, after, is_held_back, served };
        let [was_ready, is_ready] = change.ready_priorities();
        was_ready.inspect(|&priority| self.ready_by_priority[priority] -= 1);
        is_ready.inspect(|&priority| self.ready_by_priority[priority] += 1);
        self.order.change(&change);
    }

    fn list(&mut self, slot: &Slot, state: MessageState) -> MessageState {
        match state {
            Ready => self.ready += 1,
            Delayed => self.delayed.insert_at(slot.visible_at, slot.seq),
            InFlight => self.in_flight.insert_at(slot.visible_at, slot.seq),
            Damaged => self.damaged += 1,
        }
        state
    }

    /// Gives the state that it was listed under.
    fn unlist(&mut self, slot: &Slot) -> MessageState {
        if slot.is_damaged() {
            self.damaged -= 1;
            return Damaged;
        }
        let (hidden, state) =
            if slot.claim == 0 { (&mut self.delayed, Delayed) } else { (&mut self.in_flight, InFlight) };
        if slot.visible_at != Timestamp::default() && hidden.remove_at(slot.visible_at, slot.seq) {
            return state;
        }
        self.ready -= 1;
        Ready
    }
}

fn listing(slot: &Slot, state: MessageState) -> Option<Listing> {
    (state != Damaged).then_some(Listing { state, priority: slot.priority })
}
