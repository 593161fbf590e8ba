//! Which paged-out pages have ready messages, for each group and priority.
//!
//! A queue's order knows none of those messages. For each such *lane* it has one *stand-in* instead: the first sequence
//! number of the lane's first paged-out page. A receive that comes to a stand-in asks for its page.

use std::sync::Arc;

use ackq_core::{MessageState, Priority, Timestamp};
use hashbrown::HashMap;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::slot::Slot;

/// A lane's entry in the table, and the nodes of its smallest bitmap.
pub const LANE_BYTES: u64 = 768;

/// Ready messages that are served in the order of their `seq`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lane {
    pub group: u64,
    pub priority: Priority,
}

/// A page's slots by lane, each with its `seq` if a stand-in can stand for it.
pub struct ByLane(Vec<(Lane, Option<u64>)>);

impl ByLane {
    pub fn all(slots: &[Slot], is_fifo: bool, now: Timestamp) -> Self {
        let entry = |slot: &Slot| {
            let priority = if is_fifo { Priority::DEFAULT } else { slot.priority };
            (Lane { group: slot.group, priority }, is_plainly_ready(slot, now).then_some(slot.seq))
        };
        let mut entries: Vec<_> = slots.iter().map(entry).collect();
        entries.sort_unstable();
        Self(entries)
    }

    pub fn ready(slots: &[Slot], is_fifo: bool, now: Timestamp) -> Self {
        let mut all = Self::all(slots, is_fifo, now);
        all.0.retain(|(_, seq)| seq.is_some());
        all
    }

    pub fn iter(&self) -> impl Iterator<Item = (Lane, impl Iterator<Item = u64> + Clone)> {
        self.0.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.iter().filter_map(|(_, seq)| *seq)))
    }
}

pub fn is_plainly_ready(slot: &Slot, now: Timestamp) -> bool {
    slot.state(now) == MessageState::Ready && slot.held_key().is_none()
}

/// A clone shares the bitmaps until they change.
#[derive(Clone, Default)]
pub struct Lanes {
    pages: HashMap<Lane, Arc<RoaringTreemap>>,
    bitmap_bytes: u64,
}

impl Lanes {
    /// A bitmap that grows has up to twice the room that it needs.
    pub fn memory_bytes(&self) -> u64 {
        self.pages.len() as u64 * LANE_BYTES + 2 * self.bitmap_bytes
    }

    pub fn listing_bytes(&self) -> u64 {
        24 * self.pages.len() as u64 + self.bitmap_bytes
    }

    /// Whether there would be at most `most` lanes with this page's.
    pub fn have_room_for(&self, page: &ByLane, most: usize) -> bool {
        let new = page.iter().filter(|(lane, _)| !self.pages.contains_key(lane)).count();
        new == 0 || self.pages.len() + new <= most
    }

    /// Notes whether a page has messages of the lane, and gives the lane's first page before that and after.
    pub fn set(&mut self, lane: Lane, page: u64, has_any: bool) -> [Option<u64>; 2] {
        if !has_any && !self.pages.contains_key(&lane) {
            return [None; 2];
        }
        self.change(lane, |pages| _ = if has_any { pages.insert(page) } else { pages.remove(page) })
    }

    /// Gives the lane's first page before that and after.
    pub fn replace(&mut self, lane: Lane, all: RoaringTreemap) -> [Option<u64>; 2] {
        self.change(lane, |pages| *pages = all)
    }

    fn change(&mut self, lane: Lane, change: impl FnOnce(&mut RoaringTreemap)) -> [Option<u64>; 2] {
        let pages = Arc::make_mut(self.pages.entry(lane).or_default());
        let measure =
            |pages: &RoaringTreemap| pages.min().map(|first| (first, pages.serialized_size() as u64));
        let before = measure(pages);
        change(pages);
        let after = measure(pages);
        let [bytes_before, bytes] = [before, after].map(|it| it.map_or(0, |(_, bytes)| bytes));
        self.bitmap_bytes = self.bitmap_bytes - bytes_before + bytes;
        if after.is_none() {
            self.pages.remove(&lane);
        }
        [before, after].map(|it| it.map(|(first, _)| first))
    }

    /// Those with the oldest messages come first, and so have the first turns after a restart.
    pub fn into_sorted(self) -> impl Iterator<Item = (Lane, RoaringTreemap)> + Send {
        let mut all: Vec<_> = self.pages.into_iter().collect();
        all.sort_by_cached_key(|(lane, pages)| (pages.min(), *lane));
        all.into_iter().map(|(lane, pages)| {
            let mut pages = Arc::unwrap_or_clone(pages);
            pages.optimize();
            (lane, pages)
        })
    }
}
