//! Finds the segments that nothing needs any more.
//!
//! A segment is free once it lies before the checkpoint and has none of its pages or runs, the removal or relocation of its last body is on
//! disk, and no reader that could know a place in it is left.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Weak};

use super::checkpoint::Checkpointer;
use super::task::{Next, View};

const READER_POLL_MILLIS: u64 = 20;

pub struct Reclaim {
    /// Before the checkpoint, and last known to hold bodies.
    pub old: BTreeSet<u32>,
    /// Before the checkpoint, with no bodies but some of its pages or runs.
    pub indexed: BTreeSet<u32>,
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
        Self { old, indexed: BTreeSet::new(), emptied: Vec::new(), free: Vec::new(), pins: Vec::new() }
    }

    /// A new checkpoint has left these segments behind.
    pub fn pass(&mut self, segments: Range<u32>) {
        self.old.extend(segments.chain(std::mem::take(&mut self.indexed)));
    }

    pub fn take_free(&mut self) -> Option<u32> {
        self.free.pop()
    }

    pub fn has_any_through(&self, last: u32) -> bool {
        let emptied = self.emptied.iter().map(|emptied| &emptied.segment);
        let kept = self.old.first().into_iter().chain(self.indexed.first());
        kept.chain(emptied).chain(&self.free).any(|segment| *segment <= last)
    }

    /// Whether some segment will be free with no further command.
    pub fn is_waiting(&self) -> bool {
        !self.emptied.is_empty() || !self.free.is_empty()
    }

    pub fn step(&mut self, view: &View, checkpointer: &Checkpointer) -> Next {
        let (Self { old, indexed, emptied, free, pins }, first_kept) = (self, checkpointer.first_segment());
        view.shared.with(|state| {
            // A new pin each step keeps a long reader, such as an export, from holding segments newer than it.
            pins.retain(|(pin, _)| pin.strong_count() > 0);
            pins.push((Arc::downgrade(&std::mem::take(&mut state.pin)), state.log_buffer.segment()));
            let live = &state.rules.disk_use().segments;
            if old.len() == live.len() - live.range(first_kept..).count() {
                return;
            }
            let mut unused: Vec<_> = old.extract_if(.., |segment| !live.contains_key(segment)).collect();
            indexed.extend(
                unused.extract_if(.., |segment| checkpointer.index_use.segments.contains_key(segment)),
            );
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
