//! Writes the whole index into the log, piece by piece, and then points the root at it. Recovery starts there,
//! so earlier segments are needed only for their bodies.

use std::collections::BTreeSet;

use super::task::{Next, Result, View};
use crate::engine::space::Need;
use crate::log::{Checkpoint, Encryption, Position, Root};
use crate::rules::{Place, Record};

/// Each checkpoint, and the compaction after it, visits every queue. That costs far more than the queue's few bytes
/// suggest, so for each so many queues, checkpoints lie a segment further apart.
const QUEUES_PER_SEGMENT: u64 = 512;
const SEGMENTS_FOR_QUEUES_MAX: u64 = 32;

pub struct Checkpointer {
    root: Root,
    writing: Option<Writing>,
}

struct Writing {
    replay_from: Position,
    records: Box<dyn Iterator<Item = Record> + Send>,
    pieces: Vec<Place>,
    bytes: u64,
    /// The log's tail when it began.
    tail_before: u64,
    last_frame: u64,
    directory: Option<Place>,
}

impl Checkpointer {
    pub fn new(root: Root) -> Self {
        Self { root, writing: None }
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

    /// The segments that a finished checkpoint leaves behind are added to `old`.
    pub fn step(&mut self, view: &View, old: &mut BTreeSet<u32>) -> Result<Next> {
        let Some(mut writing) = self.writing.take() else {
            if !self.is_due(view) {
                return Ok(Next::NEVER);
            }
            let (replay_from, snapshot) =
                view.shared.with(|state| (state.log_buffer.cut(), state.rules.snapshot()));
            let (records, tail_before) = (Box::new(snapshot.into_records()), view.space.tail);
            let pieces = Vec::new();
            self.writing = Some(Writing {
                replay_from,
                records,
                pieces,
                bytes: 0,
                tail_before,
                last_frame: 0,
                directory: None,
            });
            return Ok(Next::AT_ONCE);
        };
        // One piece to a frame keeps frames quick. It hurries only if the rest of the log outruns it.
        let is_behind =
            view.is_short || view.space.tail.saturating_sub(writing.tail_before) > 4 * writing.bytes;
        let may_hurry = is_behind && writing.directory.is_none() && !view.shared.lock().writer_is_behind();
        if writing.last_frame > view.synced && !may_hurry {
            let next = Next::after_sync(writing.last_frame);
            self.writing = Some(writing);
            return Ok(next);
        }
        if let Some(directory) = writing.directory {
            let checkpoint =
                Some(Checkpoint { directory, last_frame: writing.last_frame, bytes: writing.bytes });
            let (generation, replay_from) = (self.root.generation + 1, writing.replay_from);
            let passed = self.first_segment()..replay_from.segment;
            self.write_root(view, Root { generation, replay_from, checkpoint, ..self.root.clone() })?;
            old.extend(passed);
        } else if Self::append_piece(view, &mut writing) {
            self.writing = Some(writing);
        }
        Ok(Next::AT_ONCE)
    }

    /// Appends the next piece, or the directory after the last. False if there is no room.
    fn append_piece(view: &View, writing: &mut Writing) -> bool {
        let mut piece = Vec::new();
        while (piece.len() as u64) < view.piece_bytes()
            && let Some(record) = writing.records.next()
        {
            crate::encode_into(&mut piece, &record);
        }
        let is_directory = piece.is_empty();
        if is_directory {
            crate::encode_into(&mut piece, &writing.pieces);
        }
        view.shared.with(|state| {
            // On a full disk, the room that a crash's unfinished checkpoint took is needed for the next.
            if state.allocation.shortage.is_some() {
                state.log_buffer.cut_after_records();
            }
            let room = 2 * piece.len() as u64 + 4 * u64::from(state.geometry.block_bytes);
            if state.ended.is_some() || state.log_buffer.free_bytes() < room {
                return false;
            }
            let place = state.log_buffer.append_blob(&piece);
            if is_directory {
                writing.directory = Some(place)
            } else {
                writing.pieces.push(place)
            }
            (writing.bytes, writing.last_frame) = (writing.bytes + u64::from(place.len), state.flush());
            true
        })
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

    fn last_checkpoint_bytes(&self) -> u64 {
        self.root.checkpoint.map_or(0, |checkpoint| checkpoint.bytes)
    }

    /// Each bound is above the tail that a checkpoint leaves by itself, so one never calls for the next.
    fn is_due(&self, view: &View) -> bool {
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
        // One that ran out of room would have used up what is left, and freed nothing.
        (space.tail >= due_at || holds_stale) && space.free >= size + segment / 8
    }
}
