//! Finds the segments that nothing needs any more.
//!
//! A segment is free once it lies before the checkpoint, the removal or relocation of its last body is on
//! disk, and no reader that could know a place in it is left.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use super::task::{Next, View};

const READER_POLL_MILLIS: u64 = 20;

pub struct Reclaim {
    /// Before the checkpoint, and last known to hold bodies.
    pub old: BTreeSet<u32>,
    emptied: Vec<Emptied>,
    free: Vec<u32>,
    /// Earlier pins, each with the last segment that its holders can know of.
    pins: Vec<(Weak<()>, u32)>,
}

struct Emptied {
    segment: u32,
    frame: u64,
    readers: Vec<Weak<()>>,
}

impl Reclaim {
    pub fn new(old: BTreeSet<u32>) -> Self {
        Self { old, emptied: Vec::new(), free: Vec::new(), pins: Vec::new() }
    }

    pub fn take_free(&mut self) -> Option<u32> {
        self.free.pop()
    }

    pub fn has_any_through(&self, last: u32) -> bool {
        let emptied = self.emptied.iter().map(|emptied| &emptied.segment);
        self.old.first().into_iter().chain(emptied).chain(&self.free).any(|segment| *segment <= last)
    }

    /// Whether some segment will be free with no further command.
    pub fn is_waiting(&self) -> bool {
        !self.emptied.is_empty() || !self.free.is_empty()
    }

    /// Recovery starts in `first_kept`.
    pub fn step(&mut self, view: &View, first_kept: u32) -> Next {
        let Self { old, emptied, free, pins } = self;
        view.shared.with(|state| {
            // A new pin each step keeps a long reader, such as an export, from holding segments newer than it.
            pins.retain(|(pin, _)| pin.strong_count() > 0);
            pins.push((Arc::downgrade(&std::mem::take(&mut state.pin)), state.log_buffer.segment()));
            let live = &state.rules.disk_use().segments;
            if old.len() == live.len() - live.range(first_kept..).count() {
                return;
            }
            let unused: Vec<_> = old.extract_if(.., |segment| !live.contains_key(segment)).collect();
            let frame = state.flush();
            emptied.extend(unused.into_iter().map(|segment| {
                let readers = pins.iter().filter(|(_, last)| *last >= segment).map(|(pin, _)| pin.clone());
                Emptied { segment, frame, readers: readers.collect() }
            }));
        });
        let is_free = |emptied: &mut Emptied| {
            emptied.frame <= view.synced && emptied.readers.iter().all(|reader| reader.strong_count() == 0)
        };
        free.extend(emptied.extract_if(.., is_free).map(|emptied| emptied.segment));
        let wait = |emptied: &Emptied| match emptied.frame > view.synced {
            true => Next::after_sync(emptied.frame),
            false => Next::at(view.now.plus_millis(READER_POLL_MILLIS)),
        };
        emptied.iter().map(wait).fold(Next { at_once: !free.is_empty(), ..Next::NEVER }, Next::or)
    }
}
