//! The maintenance thread's tasks. Each does a small piece per step and says when it wants the next, so
//! none holds up another, and a simulator can put anything between two steps.

mod allocation;
mod checkpoint;
mod compaction;
mod conversion;
mod paging;
mod reclaim;
mod redrive;
mod task;
mod zeroing;

use std::collections::BTreeSet;
use std::sync::Arc;

use ackq_core::Timestamp;

use super::index_use::IndexUse;
use super::shared::Shared;
use super::space::Need;
use crate::log::Root;
pub use task::Next;
use task::{Result, View};

/// With no command for this long, the store gives back what it keeps only for speed.
const QUIET_SECONDS: u32 = 5;

pub struct Maintenance {
    shared: Arc<Shared>,
    allocator: allocation::Allocator,
    zeroing: zeroing::Zeroing,
    reclaim: reclaim::Reclaim,
    checkpointer: checkpoint::Checkpointer,
    compaction: compaction::Compaction,
    paging: paging::Paging,
    redrives: redrive::Pacing,
    changed_at: Timestamp,
    reported_at: Timestamp,
}

impl Maintenance {
    /// `segments` are all that exist.
    pub(super) fn new(
        shared: Arc<Shared>,
        root: Root,
        index_use: IndexUse,
        segments: &BTreeSet<u32>,
        now: Timestamp,
    ) -> Self {
        Self {
            shared,
            allocator: Default::default(),
            zeroing: Default::default(),
            reclaim: reclaim::Reclaim::new(segments.range(..root.replay_from.segment).copied().collect()),
            checkpointer: checkpoint::Checkpointer::new(root, index_use),
            compaction: Default::default(),
            paging: Default::default(),
            redrives: redrive::Pacing::since(now),
            changed_at: now,
            reported_at: Timestamp::default(),
        }
    }

    /// Does a little of each task.
    pub fn step(&mut self) -> Next {
        self.try_step().unwrap_or_else(|cause| {
            self.shared.fail_through(&cause);
            Next::NEVER
        })
    }

    fn try_step(&mut self) -> Result<Next> {
        let Some(view) = self.look() else { return Ok(Next::NEVER) };
        let Self { allocator, zeroing, reclaim, checkpointer, compaction, paging, redrives, .. } = self;
        let freeing = allocator
            .step(&view, checkpointer, reclaim, zeroing)?
            .or(reclaim.step(&view, checkpointer))
            .or(checkpointer.step(&view, reclaim)?)
            .or(compaction.step(&view, reclaim, checkpointer));
        if view.is_short {
            let is_stuck = !freeing.at_once && freeing.frame.is_none() && !reclaim.is_waiting();
            let is_exhausted = self.shared.with(|state| {
                state.allocation.exhausted = is_stuck && !state.space().allows(Need::Work);
                state.allocation.exhausted
            });
            if is_exhausted {
                self.shared.room.notify_waiters();
            }
        }
        let watching = if view.is_quiet { Next::NEVER } else { Next::at(view.now.plus_seconds(1)) };
        let converting = conversion::step(&view, checkpointer, reclaim)?;
        let working = converting.or(paging.step(&view));
        Ok(freeing.or(working).or(redrives.step(&view)).or(zeroing.step(&view)?).or(watching))
    }

    /// None once the store has ended.
    fn look(&mut self) -> Option<View> {
        let (view, _garbage, expired) = self.shared.with(|state| {
            let (now, space) = (state.rules.now, state.space());
            let seen = (state.log_buffer.last_frame(), state.log_buffer.segment());
            if std::mem::replace(&mut state.wakeups.maintenance_saw, seen) != seen {
                self.changed_at = now;
            }
            let wakeups = &mut state.wakeups;
            (wakeups.maintenance_has_work, wakeups.maintenance_awaits_frame, wakeups.maintenance_is_parked) =
                (false, None, false);
            let view = View {
                shared: self.shared.clone(),
                now,
                space,
                queues: state.rules.all_queues().len() as u64,
                memory: (state.rules.memory_bytes(), state.rules.caps.memory_bytes),
                stored_index_bytes: state.rules.stored_index_bytes(),
                may_page: !state.rules.caps.is_log_in_memory && state.allocation.shortage.is_none(),
                synced: state.synced,
                segment: seen.1,
                stale_through: state.stale_through,
                offset: state.log_buffer.bytes_from(seen.1),
                is_quiet: now >= self.changed_at.plus_seconds(QUIET_SECONDS),
                is_short: state.allocation.shortage.is_some()
                    && space.free < space.reserve() + space.geometry.segment(),
            };
            let effects = &mut state.rules.effects;
            let may_report = now >= self.reported_at.plus_seconds(1) || state.ended.is_some();
            let expired = if may_report { std::mem::take(&mut effects.expired) } else { Default::default() };
            (state.ended.is_none().then_some(view), std::mem::take(&mut effects.garbage), (now, expired))
        });
        for ((project, queue), count) in expired.1 {
            tracing::warn!(%project, %queue, count, "messages expired: they were past the queue's retention");
            self.reported_at = expired.0;
        }
        view
    }
}
