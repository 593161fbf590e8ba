//! Copies the last bodies out of mostly empty segments, to the end of the log, so that those can be freed. Pages and
//! runs in them are left to the next checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ackq_core::{QueueId, Result, Timestamp};

use super::checkpoint::Checkpointer;
use super::reclaim::Reclaim;
use super::task::{Next, View};
use crate::engine::paging::Hold;
use crate::engine::space::Need;
use crate::engine::state::State;
use crate::rules::{Place, Portion};

/// One round moves at most this many segments' worth of bodies, which bounds its memory.
const ROUND_SEGMENTS: u64 = 4;
/// The list of a segment's bodies takes up to 10 MiB, so a store with little memory moves fewer at once.
const MEMORY_BYTES_PER_SEGMENT: u64 = 64 << 20;
const PORTIONS_PER_STEP: usize = 64;
/// Pages and runs are written between other traffic, so they count as twice their size. Otherwise a busy store would
/// move them again and again.
const INDEX_WEIGHT: u64 = 2;
/// The slots of one relocation make one record, which has to stay small.
const RECORD_SHARE_OF_SEGMENT: u64 = 8;

#[derive(Default)]
pub struct Compaction {
    victims: BTreeSet<u32>,
    unsearched: Vec<(QueueId, Portion)>,
    /// Keeps the pages among those in place.
    pin: Option<Arc<()>>,
    /// Sorted with the next to copy last.
    found: Vec<Body>,
    /// Copies that messages are pointed at once this frame is synced, so that a reader never meets an unwritten place.
    copied: (u64, Vec<(Body, Place)>),
    /// Keeps their pages resident until then.
    hold: Hold,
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
    /// Of its slot.
    weight: u32,
}

impl Compaction {
    pub fn step(&mut self, view: &View, reclaim: &Reclaim, checkpointer: &mut Checkpointer) -> Next {
        let next = if !self.copied.1.is_empty() {
            self.relocate(view)
        } else if !self.unsearched.is_empty() {
            self.search(view)
        } else if checkpointer.is_writing() {
            // Its pieces will soon be waste, and would leave holes among the copies.
            Ok(Next::NEVER)
        } else if !self.found.is_empty() {
            self.copy(view)
        } else if view.now < self.resume_at {
            Ok(Next::at(self.resume_at))
        } else {
            Ok(self.start_round(view, reclaim, checkpointer))
        };
        next.unwrap_or_else(|_| self.give_up(view))
    }

    fn give_up(&mut self, view: &View) -> Next {
        let (damaged, resume_at) = (std::mem::take(&mut self.damaged), view.now.plus_seconds(1));
        *self = Self { damaged, resume_at, last_change: self.last_change, ..Self::default() };
        Next::at(resume_at)
    }

    fn start_round(&mut self, view: &View, reclaim: &Reclaim, checkpointer: &mut Checkpointer) -> Next {
        self.damaged.retain(|segment| reclaim.old.contains(segment));
        view.shared.with(|state| {
            let victims = self.choose_victims(view, state, reclaim, checkpointer);
            let has_index = |segment: &&u32| checkpointer.index_use.segments.contains_key(segment);
            checkpointer.evacuating.extend(victims.iter().filter(has_index));
            let at_once = !victims.is_empty();
            self.victims = victims;
            self.victims.retain(|segment| state.rules.disk_use().segments.contains_key(segment));
            for (&id, queue) in state.rules.all_queues().iter().take_while(|_| !self.victims.is_empty()) {
                let portions = queue.backlog.portions_from(0).map(|(portion, _)| (id, portion));
                let has_victim = |segments| self.victims.range(segments).next().is_some();
                self.unsearched
                    .extend(portions.filter(|(_, portion)| portion.may_have_bodies_in(has_victim)));
            }
            self.pin = (!self.unsearched.is_empty()).then(|| state.pin.clone());
            Next { at_once, ..Next::NEVER }
        })
    }

    /// Some of the emptiest old segments, if those hold over half as much waste as live bytes; or else some stale ones.
    fn choose_victims(
        &mut self,
        view: &View,
        state: &State,
        reclaim: &Reclaim,
        checkpointer: &Checkpointer,
    ) -> BTreeSet<u32> {
        let (segment, disk_use) = (view.space.geometry.segment(), state.rules.disk_use());
        let (Checkpointer { index_use, evacuating, .. }, Reclaim { old, indexed, .. }) =
            (checkpointer, reclaim);
        if disk_use.body_bytes + view.stored_index_bytes != self.last_change.0 {
            self.last_change = (disk_use.body_bytes + view.stored_index_bytes, view.segment);
        }
        let bytes_in = |all: &BTreeMap<u32, u64>, segment: &u32| all.get(segment).copied().unwrap_or(0);
        let live_in =
            |at: &u32| bytes_in(&disk_use.segments, at) + INDEX_WEIGHT * bytes_in(&index_use.segments, at);
        let newer =
            |all: &BTreeMap<u32, u64>| all.range(state.replay_segment..).map(|(_, bytes)| bytes).sum::<u64>();
        let left_alone: BTreeSet<_> = self.damaged.union(evacuating).copied().collect();
        let live = disk_use.body_bytes - newer(&disk_use.segments)
            + INDEX_WEIGHT * (index_use.bytes - newer(&index_use.segments))
            - left_alone.iter().map(live_in).sum::<u64>();
        let waste = ((old.len() + indexed.len() - left_alone.len()) as u64 * segment).saturating_sub(live);
        let allowance = if view.is_short { segment / 2 } else { 2 * segment };
        let mut by_live = Vec::new();
        // Each copy comes with a record, so that much waste would be back at once.
        if waste > live / 2 + disk_use.index_bytes * 3 / 2 + allowance {
            let candidates =
                old.union(indexed).filter(|at| **at <= self.last_change.1 && !left_alone.contains(at));
            by_live
                .extend(candidates.map(|at| (live_in(at), *at)).filter(|(live, _)| live * 3 <= segment * 2));
            // When space is short, copies that free nothing by themselves wait for the segments that are owed.
            let is_busy = view.is_short && checkpointer.is_worth_emptying(evacuating.len(), 0, view);
            let has_both =
                |at: &u32| index_use.segments.contains_key(at) && disk_use.segments.contains_key(at);
            by_live.retain(|(_, at)| !is_busy || !has_both(at));
            by_live.sort_unstable();
        }
        // These free little, so they wait while space is short.
        if by_live.iter().all(|(live, _)| *live == 0) && !view.is_short {
            let stale = old.range(..=view.stale_through).filter(|at| !self.damaged.contains(at));
            by_live = stale
                .map(|at| (bytes_in(&disk_use.segments, at), *at))
                .take(2 * ROUND_SEGMENTS as usize)
                .collect();
        }
        let round = (state.rules.caps.memory_bytes / MEMORY_BYTES_PER_SEGMENT).clamp(1, ROUND_SEGMENTS);
        let mut moved = 0;
        let worth_it = by_live.into_iter().take_while(|(live, _)| {
            moved += live;
            // When space is short, a victim that could be copied only in part would free nothing.
            let fits = !view.is_short || has_room(state, moved.div_ceil(2) + segment / 16);
            moved <= round * segment && fits
        });
        // Old segments that are wholly empty count as waste until they are freed, and need nothing.
        worth_it.filter(|(live, _)| *live > 0).map(|(_, segment)| segment).collect()
    }

    fn search(&mut self, view: &View) -> Result<Next> {
        let Self { victims, unsearched, found, damaged, .. } = self;
        for (queue, portion) in unsearched.drain(unsearched.len().saturating_sub(PORTIONS_PER_STEP)..) {
            let read = view.shared.reader.for_each_slot(&portion, |slot| {
                match victims.contains(&slot.place.segment) {
                    true if slot.is_damaged() => _ = damaged.insert(slot.place.segment),
                    true => found.push(Body {
                        place: slot.place,
                        queue,
                        seq: slot.seq,
                        weight: slot.weight() as u32,
                    }),
                    false => {}
                }
            });
            read.map_err(|error| view.shared.unreadable(error))?;
        }
        if unsearched.is_empty() {
            found.sort_unstable_by(|a, b| b.cmp(a));
            self.pin = None;
        }
        Ok(Next::AT_ONCE)
    }

    /// The next bodies to copy. The sharers of a body stay together, or it would be copied more than once.
    fn take_some(&mut self, view: &View) -> Vec<Body> {
        // Padding must stay a small part of what is written, however few blocks a segment has.
        let (segment, block) = (view.space.geometry.segment(), u64::from(view.space.geometry.block_bytes));
        let piece = view.piece_bytes().max((16 * block).min(segment / 4));
        let (mut bodies, mut bytes, mut weight) = (Vec::new(), 0, 0);
        while weight < segment / RECORD_SHARE_OF_SEGMENT
            && let last = bodies.last().map(|body: &Body| body.place)
            && let Some(body) = self.found.pop_if(|body| bytes < piece || Some(body.place) == last)
        {
            weight += 2 * u64::from(body.weight);
            bytes += if Some(body.place) == last { 0 } else { body.place.len.into() };
            bodies.push(body);
        }
        if self.found.is_empty() {
            self.found = Vec::new();
        }
        bodies
    }

    fn copy(&mut self, view: &View) -> Result<Next> {
        let mut bodies = self.take_some(view);
        // Only this thread frees segments, so a body that is still in use here can be read without a pin.
        view.shared.with_pages(&mut self.hold, |state| keep_live(state, &mut bodies, |body| body))??;
        let mut places: Vec<_> = bodies.iter().map(|body| body.place).collect();
        places.dedup();
        let bytes = places.iter().map(|place| u64::from(place.len)).sum();
        let (blobs, copied) = (view.shared.reader.read(&places)?, &mut self.copied);
        let is_copied = view.shared.with(|state| {
            if state.ended.is_some() || !has_room(state, bytes) {
                return false;
            }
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
            true
        });
        Ok(if is_copied { Next::AT_ONCE } else { self.give_up(view) })
    }

    fn relocate(&mut self, view: &View) -> Result<Next> {
        let (frame, copies) = &mut self.copied;
        if *frame > view.synced {
            return Ok(Next::after_sync(*frame));
        }
        view.shared.with_pages(&mut std::mem::take(&mut self.hold), |state| {
            let may = state.ended.is_none() && state.space().allows(Need::Work);
            if may { point_at_copies(state, copies) } else { Ok(()) }
        })??;
        copies.clear();
        Ok(Next::AT_ONCE)
    }
}

/// A round may be cut short, and leave its copies in more segments than it has emptied. On a full disk, those must not
/// be the segments that draining cycles through.
fn has_room(state: &State, bytes: u64) -> bool {
    let (space, closed) = (state.space(), state.replay_segment..state.log_buffer.segment());
    let kept = (state.rules.disk_use().segments.range(closed).count() as u64 + 1) * space.geometry.segment();
    space.allows(Need::Compact(bytes))
        && (state.allocation.shortage.is_none() || space.cycles_without(kept + bytes))
}

/// Drops the items whose message is gone, or has another body by now.
fn keep_live<T>(state: &mut State, items: &mut Vec<T>, body_of: impl Fn(&T) -> &Body) -> Result<()> {
    state.rules.require(items.iter().map(&body_of).map(|body| (body.queue, body.seq)))?;
    items.retain(|item| {
        let body = body_of(item);
        state.rules.slot_at(body.queue, body.seq, body.place).is_some()
    });
    Ok(())
}

fn point_at_copies(state: &mut State, copies: &mut Vec<(Body, Place)>) -> Result<()> {
    // Nothing pointed at a copy meanwhile, so behind a newer checkpoint its segment may be on its way out.
    copies.retain(|(_, copy)| copy.segment >= state.replay_segment);
    keep_live(state, copies, |(body, _)| body)?;
    let mut moves = BTreeMap::<QueueId, BTreeMap<u64, (Place, usize)>>::new();
    for sharing in copies.chunk_by(|a, b| a.1 == b.1) {
        for (body, copy) in sharing {
            moves.entry(body.queue).or_default().insert(body.seq, (*copy, sharing.len()));
        }
    }
    moves.into_iter().for_each(|(queue, moves)| state.rules.relocate(queue, moves.into_iter()));
    Ok(())
}
