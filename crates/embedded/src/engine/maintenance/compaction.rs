//! Copies the last bodies out of mostly empty segments, to the end of the log, so that those can be freed.

use std::collections::{BTreeMap, BTreeSet};

use ackq_core::{QueueId, Timestamp};

use super::task::{Next, View};
use crate::engine::space::Need;
use crate::engine::state::State;
use crate::rules::{Chunk, Place};

/// One round moves at most this many segments' worth of bodies, which bounds its memory.
const ROUND_SEGMENTS: u64 = 4;
/// The list of a segment's bodies takes up to 10 MiB, so a store with little memory moves fewer at once.
const MEMORY_BYTES_PER_SEGMENT: u64 = 64 << 20;
const CHUNKS_PER_STEP: usize = 256;
/// The slots of one relocation make one record, which has to stay small.
const RECORD_SHARE_OF_SEGMENT: u64 = 8;

#[derive(Default)]
pub struct Compaction {
    victims: BTreeSet<u32>,
    unsearched: Vec<(QueueId, Chunk)>,
    /// Sorted with the next to copy last.
    found: Vec<Body>,
    /// Copies that messages are pointed at once this frame is synced, so that a reader never meets an unwritten place.
    copied: (u64, Vec<(Body, Place)>),
    /// Segments with a damaged body. They stay as they are until it is purged.
    damaged: BTreeSet<u32>,
    /// After a round that had to be given up.
    resume_at: Timestamp,
    /// The stored bytes when they were last seen to change, and the log's segment then. Later segments hold only
    /// copies, and copying those again could go on for ever.
    last_change: (u64, u32),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Body {
    place: Place,
    queue: QueueId,
    seq: u64,
}

impl Compaction {
    /// `old` are the segments before the checkpoint.
    pub fn step(&mut self, view: &View, old: &BTreeSet<u32>, is_checkpointing: bool) -> Next {
        if !self.copied.1.is_empty() {
            self.relocate(view)
        } else if !self.unsearched.is_empty() {
            self.search()
        } else if is_checkpointing {
            // Its pieces will soon be waste, and would leave holes among the copies.
            Next::NEVER
        } else if !self.found.is_empty() {
            self.copy(view)
        } else if view.now < self.resume_at {
            Next::at(self.resume_at)
        } else {
            self.choose_victims(view, old)
        }
    }

    /// Starts a round if the old segments hold over half as much waste as bodies, or some are stale.
    fn choose_victims(&mut self, view: &View, old: &BTreeSet<u32>) -> Next {
        let segment = view.space.geometry.segment();
        let Self { victims, unsearched, damaged, last_change, .. } = self;
        damaged.retain(|segment| old.contains(segment));
        view.shared.with(|state| {
            let disk_use = state.rules.disk_use();
            if disk_use.body_bytes != last_change.0 {
                *last_change = (disk_use.body_bytes, view.segment);
            }
            let live_in = |segment: &u32| disk_use.segments.get(segment).copied().unwrap_or(0);
            let newer: u64 = disk_use.segments.range(state.replay_segment..).map(|(_, bytes)| bytes).sum();
            let live = disk_use.body_bytes - newer - damaged.iter().map(live_in).sum::<u64>();
            let waste = (old.len() - damaged.len()) as u64 * segment - live;
            let allowance = if view.is_short { segment / 2 } else { 2 * segment };
            // Each copy comes with a record, so that much waste would be back at once.
            let is_wasteful = waste > live / 2 + disk_use.index_bytes * 3 / 2 + allowance;
            let with_live = |segment: &u32| (live_in(segment), *segment);
            let mut by_live = Vec::new();
            if is_wasteful {
                by_live.extend(
                    old.difference(damaged).filter(|&&segment| segment <= last_change.1).map(with_live),
                );
                by_live.retain(|(live, _)| live * 3 <= segment * 2);
                by_live.sort_unstable();
            }
            // These free little, so they wait while space is short.
            if by_live.iter().all(|(live, _)| *live == 0) && !view.is_short {
                let stale = old.range(..=view.stale_through).filter(|segment| !damaged.contains(segment));
                by_live = stale.map(with_live).take(2 * ROUND_SEGMENTS as usize).collect();
            }
            let round = (state.rules.caps.memory_bytes / MEMORY_BYTES_PER_SEGMENT).clamp(1, ROUND_SEGMENTS);
            let mut moved = 0;
            let worth_it = by_live.into_iter().take_while(|(live, _)| {
                moved += live;
                // When space is short, a victim that could be copied only in part would free nothing.
                let fits =
                    !view.is_short || view.space.allows(Need::Compact(moved.div_ceil(2) + segment / 16));
                moved <= round * segment && fits
            });
            *victims = worth_it.filter(|(live, _)| *live > 0).map(|(_, segment)| segment).collect();
            // Old segments that are wholly empty count as waste until they are freed, and need no search.
            if victims.is_empty() {
                return Next::NEVER;
            }
            for (&id, queue) in state.rules.all_queues() {
                let chunks = queue.backlog.slots.chunks_from(0).map(|(chunk, _)| chunk);
                let suspects = chunks.filter(|chunk| victims.range(chunk.segments()).next().is_some());
                unsearched.extend(suspects.map(|chunk| (id, chunk.clone())));
            }
            Next { at_once: !unsearched.is_empty(), ..Next::NEVER }
        })
    }

    fn search(&mut self) -> Next {
        let Self { victims, unsearched, found, damaged, .. } = self;
        for (queue, chunk) in unsearched.drain(unsearched.len().saturating_sub(CHUNKS_PER_STEP)..) {
            chunk.for_each(|slot| match victims.contains(&slot.place.segment) {
                true if slot.is_damaged() => _ = damaged.insert(slot.place.segment),
                true => found.push(Body { place: slot.place, queue, seq: slot.seq }),
                false => {}
            });
        }
        if unsearched.is_empty() {
            found.sort_unstable_by(|a, b| b.cmp(a));
        }
        Next::AT_ONCE
    }

    fn copy(&mut self, view: &View) -> Next {
        // Padding must stay a small part of what is written, however few blocks a segment has.
        let (segment, block) = (view.space.geometry.segment(), u64::from(view.space.geometry.block_bytes));
        let piece = view.piece_bytes().max((16 * block).min(segment / 4));
        let Self { found, copied, resume_at, .. } = self;
        // Only this thread frees segments, so a body that is still in use here can be read without a pin.
        let (mut bodies, mut bytes) = (Vec::new(), 0);
        view.shared.with(|state| {
            let mut weight = 0;
            // The sharers of a body stay together, or it would be copied more than once.
            while weight < segment / RECORD_SHARE_OF_SEGMENT
                && let last = bodies.last().map(|body: &Body| body.place)
                && let Some(body) = found.pop_if(|body| bytes < piece || Some(body.place) == last)
            {
                let slot_weight =
                    state.rules.slot_at(body.queue, body.seq, body.place).map(|slot| slot.weight());
                weight += 2 * slot_weight.unwrap_or(24);
                bytes +=
                    slot_weight.filter(|_| Some(body.place) != last).map_or(0, |_| body.place.len.into());
                bodies.extend(slot_weight.map(|_| body));
            }
        });
        let mut places: Vec<_> = bodies.iter().map(|body| body.place).collect();
        places.dedup();
        let blobs = view.shared.reader.read(&places);
        view.shared.with(|state| {
            let (Ok(blobs), true) =
                (blobs, state.ended.is_none() && state.space().allows(Need::Compact(bytes)))
            else {
                found.clear();
                *resume_at = view.now.plus_seconds(1);
                return Next::at(*resume_at);
            };
            // Copies of one message share a body, and go on sharing it.
            for (sharing, blob) in bodies.chunk_by(|a, b| a.place == b.place).zip(blobs) {
                match blob {
                    Ok(payload) => {
                        let place = state.log_buffer.append_blob(&payload);
                        copied.1.extend(sharing.iter().map(|&body| (body, place)));
                    }
                    Err(damage) => sharing
                        .iter()
                        .for_each(|body| state.set_aside(body.queue, body.seq, body.place, &damage)),
                }
            }
            copied.0 = state.flush();
            Next::AT_ONCE
        })
    }

    fn relocate(&mut self, view: &View) -> Next {
        let (frame, copies) = &mut self.copied;
        if *frame > view.synced {
            return Next::after_sync(*frame);
        }
        view.shared.with(|state| {
            if state.ended.is_none() && state.space().allows(Need::Work) {
                point_at_copies(state, copies);
            }
        });
        copies.clear();
        Next::AT_ONCE
    }
}

fn point_at_copies(state: &mut State, copies: &[(Body, Place)]) {
    let mut moves = BTreeMap::<QueueId, BTreeMap<u64, (Place, usize)>>::new();
    for sharing in copies.chunk_by(|a, b| a.1 == b.1) {
        for (body, copy) in sharing {
            // Nothing pointed at the copy meanwhile, so behind a newer checkpoint its segment may be on its way out.
            if copy.segment >= state.replay_segment
                && state.rules.slot_at(body.queue, body.seq, body.place).is_some()
            {
                moves.entry(body.queue).or_default().insert(body.seq, (*copy, sharing.len()));
            }
        }
    }
    moves.into_iter().for_each(|(queue, moves)| state.rules.relocate(queue, moves.into_iter()));
}
