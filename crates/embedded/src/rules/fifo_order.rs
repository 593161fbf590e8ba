//! Which of a FIFO queue's groups can be served, and in what order.

use std::collections::BTreeMap;

use ackq_core::MessageState::Ready;

use super::group_table::{GroupTable, Index};
use super::members::Members;
use super::order::Change;
use super::seq_set::SeqSet;

const GROUP_LINK_BYTES: u64 = 48;

#[derive(Default)]
pub struct FifoOrder {
    groups: GroupTable<Group>,
    /// The members that are not ready.
    hidden: SeqSet,
    /// Groups whose head is ready and that have nothing in flight, by turn.
    free: BTreeMap<u64, Index>,
    /// Groups whose head is ready while a later message is in flight, by turn.
    overlapping: BTreeMap<u64, Index>,
    turns: u64,
}

#[derive(Default)]
struct Group {
    seqs: Members,
    in_flight: u32,
    /// Lower for the group that was served, or made, longer ago. Zero while it is being made.
    turn: u64,
    availability: Availability,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Availability {
    #[default]
    Blocked,
    Free,
    Overlapping,
}

impl FifoOrder {
    pub fn warm(&self, keys: impl Iterator<Item = u64>) {
        self.groups.warm(keys);
    }

    pub fn change(&mut self, change: &Change) {
        let seq = change.seq;
        match (change.before.is_some_and(|was| was.state != Ready), change.after) {
            (_, Some(is)) if is.state != Ready => self.hidden.insert(seq),
            (true, _) => _ = self.hidden.remove(seq),
            (false, _) => {}
        }
        self.change_group(change.group, change.served, |group| {
            match (change.before, change.after) {
                (None, Some(_)) => group.seqs.insert(seq),
                (Some(_), None) => _ = group.seqs.remove(seq),
                _ => {}
            }
            group.in_flight = group.in_flight.saturating_add_signed(change.in_flight());
        });
    }

    pub fn exchange(
        &mut self,
        key: u64,
        leaving: impl Iterator<Item = u64>,
        joining: impl Iterator<Item = u64>,
    ) {
        self.change_group(key, false, |group| {
            leaving.for_each(|seq| _ = group.seqs.remove(seq));
            joining.for_each(|seq| group.seqs.insert(seq));
        });
    }

    fn change_group(&mut self, key: u64, is_served: bool, change: impl FnOnce(&mut Group)) {
        let Self { groups, hidden, free, overlapping, turns } = self;
        groups.change(key, |index, group| {
            let before = (group.availability, group.turn);
            if is_served || group.turn == 0 {
                *turns += 1;
                group.turn = *turns;
            }
            change(group);
            let head = group.seqs.first();
            group.availability = match (head.is_some_and(|head| !hidden.contains(head)), group.in_flight) {
                (false, _) => Availability::Blocked,
                (true, 0) => Availability::Free,
                (true, _) => Availability::Overlapping,
            };
            if before != (group.availability, group.turn) {
                match before.0 {
                    Availability::Blocked => None,
                    Availability::Free => free.remove(&before.1),
                    Availability::Overlapping => overlapping.remove(&before.1),
                };
                match group.availability {
                    Availability::Blocked => None,
                    Availability::Free => free.insert(group.turn, index),
                    Availability::Overlapping => overlapping.insert(group.turn, index),
                };
            }
            head.is_some()
        });
    }

    pub fn memory_bytes(&self, messages: u64) -> u64 {
        self.hidden.memory_bytes() + self.groups.memory_bytes(messages, GROUP_LINK_BYTES)
    }

    pub fn any_servable(&self, overlap: bool) -> bool {
        !self.free.is_empty() || (overlap && !self.overlapping.is_empty())
    }

    /// The ready run at the head of each group that can be served, in turn.
    pub fn servable<'a>(&'a self, overlap: bool) -> impl Iterator<Item = u64> + 'a {
        let mut free = self.free.iter().peekable();
        let mut overlapping = self.overlapping.iter().take_while(move |_| overlap).peekable();
        let in_turn = std::iter::from_fn(move || match (free.peek(), overlapping.peek()) {
            (Some(first), Some(second)) if second < first => overlapping.next(),
            (Some(_), _) => free.next(),
            (None, _) => overlapping.next(),
        });
        let run = |group: &'a Group| group.seqs.iter().take_while(|&seq| !self.hidden.contains(seq));
        in_turn.flat_map(move |(_, &index)| run(self.groups.get(index)))
    }
}
