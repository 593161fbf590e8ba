//! Writes the index into the log, piece by piece, and then points the root at it. Recovery starts there, so earlier
//! segments are needed only for their bodies, and for the pages and runs that have not changed.

mod merge;
mod output;
mod pages;
mod runs;
mod writing;

use std::collections::BTreeSet;

use ackq_core::Timestamp;

use super::reclaim::Reclaim;
use super::task::{Next, Result, View};
use crate::engine::index_use::IndexUse;
use crate::engine::space::Need;
use crate::log::{Encryption, Root};
use output::Victims;
use writing::{Progress, Writing};

/// Each checkpoint, and the compaction after it, visits every queue. That costs far more than the queue's few bytes
/// suggest, so for each so many queues, checkpoints lie a segment further apart.
const QUEUES_PER_SEGMENT: u64 = 512;
const SEGMENTS_FOR_QUEUES_MAX: u64 = 32;

pub struct Checkpointer {
    /// Of the checkpoint that the root points at.
    pub index_use: IndexUse,
    /// Old segments that the next checkpoint is to move all pages and runs out of.
    pub evacuating: BTreeSet<u32>,
    /// After one that had no room for that.
    evacuate_again_at: Timestamp,
    /// The least memory that the state has taken since the last checkpoint.
    memory_least: u64,
    root: Root,
    writing: Option<Writing>,
}

impl Checkpointer {
    pub fn new(root: Root, index_use: IndexUse) -> Self {
        let (evacuating, evacuate_again_at) = Default::default();
        Self { index_use, evacuating, evacuate_again_at, memory_least: 0, root, writing: None }
    }

    /// Where recovery would start.
    pub fn first_segment(&self) -> u32 {
        self.root.replay_from.segment
    }

    pub fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    /// Makes the root say that the store has a segment. False if it did already.
    pub fn mark_as_used(&mut self, view: &View) -> Result<bool> {
        if self.root.generation > 0 {
            return Ok(false);
        }
        self.write_root(view, Root { generation: 1, ..self.root.clone() }).map(|()| true)
    }

    /// Makes the root say that no segment is stale, and no earlier key needed.
    pub fn end_conversion(&mut self, view: &View) -> Result<()> {
        let present =
            |encryption: &Encryption| Encryption { keys: encryption.keys[..1].to_vec(), stale_through: 0 };
        let (generation, encryption) = (self.root.generation + 1, self.root.encryption.as_ref().map(present));
        self.write_root(view, Root { generation, encryption, ..self.root.clone() })
    }

    pub fn step(&mut self, view: &View, reclaim: &mut Reclaim) -> Result<Next> {
        self.memory_least = self.memory_least.min(view.memory.0);
        let Some(writing) = &mut self.writing else { return Ok(self.start_if_due(view)) };
        match writing.step(view)? {
            Progress::Waits(next) => return Ok(next),
            Progress::OutOfRoom => self.writing = None,
            Progress::Stored(checkpoint) => {
                let Writing { replay_from, output, .. } =
                    self.writing.take().expect("it has just been stepped");
                let (generation, passed) =
                    (self.root.generation + 1, self.first_segment()..replay_from.segment);
                let root =
                    Root { generation, replay_from, checkpoint: Some(checkpoint), ..self.root.clone() };
                self.write_root(view, root)?;
                self.index_use = view.shared.with(|state| output.hand_over(&mut state.rules));
                self.evacuating.retain(|segment| self.index_use.segments.contains_key(segment));
                reclaim.pass(passed);
                if self.owes_evacuation(view) {
                    self.evacuate_again_at = view.now.plus_seconds(1);
                }
            }
        }
        self.memory_least = u64::MAX;
        Ok(Next::AT_ONCE)
    }

    fn start_if_due(&mut self, view: &View) -> Next {
        let may_evacuate = view.now >= self.evacuate_again_at
            && view.space.allows(Need::Compact(view.space.geometry.segment() / 8));
        let owes_evacuation = self.owes_evacuation(view);
        if self.is_due(view, may_evacuate && owes_evacuation) {
            self.writing = Some(Writing::start(view, self.victims(view)));
            return Next::AT_ONCE;
        }
        if owes_evacuation { Next::at(view.now.plus_seconds(1)) } else { Next::NEVER }
    }

    /// What is moved keeps its new segments from being freed. On a full disk, a checkpoint therefore empties more than
    /// it can fill, or none.
    fn victims(&self, view: &View) -> Victims {
        if !view.is_short || view.space.allows(Need::Grow(0)) {
            let segments = self.evacuating.clone();
            return Victims { segments, stale_through: view.stale_through, have_room: false };
        }
        let (state, mut bytes) = (view.shared.lock(), 0);
        let without_bodies =
            self.evacuating.iter().filter(|segment| !state.rules.disk_use().segments.contains_key(segment));
        let fits = |segment: &&u32| {
            let more = bytes + self.index_use.segments.get(segment).copied().unwrap_or(0);
            let fits = view.space.allows(Need::Compact(more));
            bytes = if fits { more } else { bytes };
            fits
        };
        let mut segments: BTreeSet<_> = without_bodies.filter(fits).copied().collect();
        if !self.is_worth_emptying(segments.len(), bytes, view) {
            segments.clear();
        }
        Victims { segments, stale_through: 0, have_room: true }
    }

    pub fn is_worth_emptying(&self, segments: usize, bytes: u64, view: &View) -> bool {
        segments as u64 > (self.last_checkpoint_bytes() + bytes) / view.space.geometry.segment() + 1
    }

    /// Whether there are pages or runs to move, and no checkpoint is sure to come by itself.
    fn owes_evacuation(&self, view: &View) -> bool {
        let has_stale = self.index_use.segments.range(..=view.stale_through).next().is_some();
        (has_stale && view.segment > view.stale_through && !view.is_short)
            || ((view.is_quiet || view.is_short) && !self.victims(view).segments.is_empty())
    }

    fn write_root(&mut self, view: &View, root: Root) -> Result<()> {
        view.shared.with_descriptor(|folder| root.write(folder, None))?;
        view.shared.with(|state| {
            (state.replay_segment, state.stale_through) = (root.replay_from.segment, root.stale_through())
        });
        self.root = root;
        Ok(())
    }

    /// How long the tail of a busy log gets. It bounds the time that a restart takes.
    pub fn interval(&self, view: &View) -> u64 {
        let segment = view.space.geometry.segment();
        let for_queues = (view.queues / QUEUES_PER_SEGMENT).min(SEGMENTS_FOR_QUEUES_MAX);
        (4 + for_queues) * segment + (6 * self.last_checkpoint_bytes()).min(4 * view.space.checkpoint)
    }

    /// Less the pages and runs that were new in it, which had to be written once anyway.
    fn last_checkpoint_bytes(&self) -> u64 {
        self.root.checkpoint.map_or(0, |checkpoint| checkpoint.bytes)
    }

    /// Each bound is above what a checkpoint with nothing new leaves by itself, so one does not call for the next for ever.
    fn is_due(&self, view: &View, evacuates: bool) -> bool {
        let (space, segment) = (view.space, view.space.geometry.segment());
        let size = self.last_checkpoint_bytes().min(space.checkpoint);
        let is_low = space.free < space.floor(Need::Work) + segment / 2;
        let due_at = match (view.is_short, view.is_quiet) {
            (true, _) if is_low || view.is_quiet => (size + segment) * 5 / 4,
            (true, _) => size * 5 / 2 + segment * 5 / 4,
            (false, true) => (2 * (segment + space.checkpoint)).min(self.interval(view)),
            (false, false) => self.interval(view),
        };
        let holds_stale = (self.first_segment()..view.segment).contains(&view.stale_through);
        let outdated_bytes = self.index_use.bytes.saturating_sub(view.stored_index_bytes);
        let frees_index = (view.is_short || view.is_quiet) && outdated_bytes >= segment / 2;
        // One that ran out of room would have used up what is left, and freed nothing.
        (space.tail >= due_at || holds_stale || evacuates || frees_index || self.frees_memory(view))
            && space.free >= size + segment / 8
    }

    /// Copies, moves and claims can take much memory with little log, and only a stored page can be paged out.
    fn frees_memory(&self, view: &View) -> bool {
        let ((used, most), segment) = (view.memory, view.space.geometry.segment());
        let allowed =
            if view.is_quiet { segment + self.last_checkpoint_bytes() } else { 4 * self.interval(view) };
        view.may_page && used - self.memory_least >= allowed.min(most / 8)
    }
}
