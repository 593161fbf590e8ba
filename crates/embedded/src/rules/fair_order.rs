//! The order of a standard queue: by priority, then by how few of its group's messages are in flight, then in turns.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use ackq_core::Priority;
use ackq_core::limits::SEQ_BITS;

use super::group_table::{GroupTable, Index};
use super::lanes::Lane;
use super::members::Members;
use super::order::Change;
use super::seq_set::SeqSet;

const GROUP_LINK_BYTES: u64 = 96;

/// A ready message's place in its group: its priority's rank, above its `seq`.
type Position = u64;

fn position(priority: Priority, seq: u64) -> Position {
    u64::from(priority.rank()) << SEQ_BITS | seq
}

fn seq_at(position: Position) -> u64 {
    position % (1 << SEQ_BITS)
}

/// The group that sorts first is served next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    /// The rank of its head, above how many it has in flight.
    level: u64,
    turn: u64,
    head: Position,
}

impl Standing {
    fn new(head: Position, in_flight: u32, turn: u64) -> Self {
        Self { level: (head >> SEQ_BITS) << u32::BITS | u64::from(in_flight), turn, head }
    }

    fn in_flight(self) -> u32 {
        self.level as u32
    }

    /// Below all whose head has a later rank.
    fn end_of_rank(self) -> Self {
        Self { level: self.level | u64::from(u32::MAX), turn: u64::MAX, head: u64::MAX }
    }
}

#[derive(Default)]
struct Group {
    ready: Members,
    in_flight: u32,
    /// Zero while it is being made.
    turn: u64,
}

impl Group {
    fn standing(&self) -> Option<Standing> {
        self.ready.first().map(|head| Standing::new(head, self.in_flight, self.turn))
    }
}

/// Messages with no group are kept apart, in a bitmap, which is all that most queues need.
#[derive(Default)]
struct Ungrouped {
    ready: SeqSet,
    in_flight: u32,
    turn: u64,
}

#[derive(Default)]
pub struct FairOrder {
    /// The named groups that have a message in flight, or one to hand out.
    groups: GroupTable<Group>,
    /// Groups whose heads are stand-ins may stand alike.
    standings: BTreeSet<(Standing, Index)>,
    /// How many messages those groups have to hand out.
    members: u64,
    ungrouped: Ungrouped,
    turns: Turns,
}

/// The turn of the group that was served last. A lower turn goes first.
#[derive(Clone, Copy)]
struct Turns(u64);

impl Default for Turns {
    fn default() -> Self {
        Self(2)
    }
}

impl Turns {
    fn take(&mut self) -> u64 {
        self.0 += 2;
        self.0
    }

    /// It need not wait behind the group that was just served, and yet a stream of newcomers starves nobody.
    fn of_newcomer(self) -> u64 {
        self.0 - 1
    }
}

impl FairOrder {
    pub fn warm(&self, keys: impl Iterator<Item = u64>) {
        self.groups.warm(keys);
    }

    #[inline]
    pub fn change(&mut self, change: &Change) {
        let [left, joined] =
            change.ready_priorities().map(|it| it.map(|priority| position(priority, change.seq)));
        let (joined, in_flight) = (joined.filter(|_| !change.is_held_back), change.in_flight());
        if change.group != 0 {
            if left.is_some() || joined.is_some() || in_flight != 0 {
                self.change_group(change.group, left, joined, in_flight, change.served);
            }
            return;
        }
        let ungrouped = &mut self.ungrouped;
        left.map(|position| ungrouped.ready.remove(position));
        joined.inspect(|&position| ungrouped.ready.insert(position));
        ungrouped.in_flight = ungrouped.in_flight.saturating_add_signed(in_flight);
        if change.served {
            ungrouped.turn = self.turns.take();
        }
    }

    pub fn exchange(
        &mut self,
        lane: Lane,
        leaving: impl Iterator<Item = u64>,
        joining: impl Iterator<Item = u64>,
    ) {
        let position = |seq| position(lane.priority, seq);
        let (left, joined) = (leaving.map(position), joining.map(position));
        if lane.group != 0 {
            return self.change_group(lane.group, left, joined, 0, false);
        }
        left.for_each(|position| _ = self.ungrouped.ready.remove(position));
        joined.for_each(|position| self.ungrouped.ready.insert(position));
    }

    fn change_group(
        &mut self,
        key: u64,
        left: impl IntoIterator<Item = Position>,
        joined: impl IntoIterator<Item = Position>,
        more_in_flight: i32,
        is_served: bool,
    ) {
        let Self { groups, standings, members, turns, .. } = self;
        groups.change(key, |index, group| {
            let before = group.standing();
            *members -= left.into_iter().filter(|&position| group.ready.remove(position)).count() as u64;
            for position in joined {
                group.ready.insert(position);
                *members += 1;
            }
            group.in_flight = group.in_flight.saturating_add_signed(more_in_flight);
            if is_served {
                group.turn = turns.take();
            } else if group.turn == 0 {
                group.turn = turns.of_newcomer();
            }
            let after = group.standing();
            if before != after {
                before.map(|standing| standings.remove(&(standing, index)));
                after.map(|standing| standings.insert((standing, index)));
            }
            after.is_some() || group.in_flight > 0
        });
    }

    pub fn active_groups(&self) -> u64 {
        self.groups.len()
    }

    pub fn memory_bytes(&self) -> u64 {
        self.ungrouped.ready.memory_bytes() + self.groups.memory_bytes(self.members, GROUP_LINK_BYTES)
    }

    /// `cap` is how many a named group may have in flight.
    pub fn any_servable(&self, cap: u32) -> bool {
        self.ungrouped.ready.len() > 0 || self.below(cap).next().is_some()
    }

    /// All that is ready, in order, if no named group has any of it.
    pub fn only_ungrouped(&self) -> Option<impl Iterator<Item = u64>> {
        self.standings.is_empty().then(|| self.ungrouped.ready.iter().map(seq_at))
    }

    /// Gives the message to hand out next, each time that it is told whether the one before was handed out.
    pub fn picker(&self, cap: u32) -> impl FnMut(bool) -> Option<u64> {
        let mut untouched = self.below(cap).map(|(standing, index)| (standing, Some(index))).peekable();
        // The groups as they would stand after the picks so far. No index stands for the messages with no group.
        let mut touched = BinaryHeap::new();
        let Ungrouped { ready, in_flight, turn } = &self.ungrouped;
        let stand = |((), head)| Reverse((Standing::new(head, *in_flight, (*turn).max(1)), None));
        touched.extend(ready.first().map(stand));
        let (mut last, mut turns) = (None::<(Standing, Option<Index>)>, self.turns);
        move |was_taken| {
            if let Some((standing, index)) = last {
                let in_flight = standing.in_flight().saturating_add(was_taken.into());
                let turn = if was_taken { turns.take() } else { standing.turn };
                let head = match index {
                    Some(_) if in_flight >= cap => None,
                    Some(index) => self.groups.get(index).ready.after(standing.head),
                    None => ready.after(standing.head),
                };
                touched.extend(head.map(|head| Reverse((Standing::new(head, in_flight, turn), index))));
            }
            let goes_first = |next: &_| touched.peek().is_none_or(|Reverse(other)| next < other);
            last = untouched.next_if(goes_first).or_else(|| touched.pop().map(|Reverse(next)| next));
            last.map(|(standing, _)| seq_at(standing.head))
        }
    }

    /// The named groups that may be served, in order. In each rank those at the cap come last, and are leapt over.
    fn below(&self, cap: u32) -> impl Iterator<Item = (Standing, Index)> {
        let mut rest = self.standings.range(..);
        std::iter::from_fn(move || {
            loop {
                let &(standing, index) = rest.next()?;
                if standing.in_flight() < cap {
                    return Some((standing, index));
                }
                rest = self.standings.range((standing.end_of_rank(), 0)..);
            }
        })
    }
}
