//! Carries running redrives forward, each at its rate.

use std::collections::BTreeMap;

use ackq_core::{QueueId, Timestamp};
use uuid::Uuid;

use super::{Keeper, Next, View};
use crate::engine::search::Search;
use crate::engine::space::Need;
use crate::rules::RedriveTask;

const MOVES_PER_STEP: u64 = 512;
/// A fast rate is met with larger steps, not with more of them.
const STEP_MILLIS_MIN: u64 = 10;

pub struct Pacing {
    /// Downtime earns a redrive no credit.
    opened_at: Timestamp,
    /// How many messages each redrive had moved when this run first saw it.
    moved_before: BTreeMap<Uuid, u64>,
    last_frame: u64,
}

impl Pacing {
    pub fn since(opened_at: Timestamp) -> Self {
        Self { opened_at, moved_before: BTreeMap::new(), last_frame: 0 }
    }

    /// How many messages may move now, or else when the next may.
    fn allowance(&mut self, task: &RedriveTask, now: Timestamp) -> Result<u64, Timestamp> {
        let progress = &task.progress;
        let most = MOVES_PER_STEP.min(progress.total.saturating_sub(progress.moved)).max(1);
        let Some(rate) = task.plan.rate_per_second.map(u64::from) else { return Ok(most) };
        let moved = progress.moved - *self.moved_before.entry(progress.id).or_insert(progress.moved);
        let from = progress.started_at.max(self.opened_at);
        let earned = (now.since(from).as_millis() as u64 / STEP_MILLIS_MIN * STEP_MILLIS_MIN)
            .saturating_mul(rate)
            / 1000;
        match earned.saturating_sub(moved) {
            0 => Err(from.plus_millis(((moved + 1) * 1000).div_ceil(rate).next_multiple_of(STEP_MILLIS_MIN))),
            allowed => Ok(allowed.min(most)),
        }
    }
}

impl Keeper {
    pub(super) fn redrive(&mut self, view: &View) -> Next {
        if self.redrives.last_frame > view.synced {
            return Next::after_sync(self.redrives.last_frame);
        }
        let tasks: Vec<_> = self.shared.with(|state| {
            state
                .rules
                .running_redrives()
                .filter(|_| !state.frozen)
                .map(|(queue, task)| (queue, task.clone()))
                .collect()
        });
        self.redrives.moved_before.retain(|id, _| tasks.iter().any(|(_, task)| task.progress.id == *id));
        tasks.into_iter().map(|(queue, task)| self.advance(queue, task, view)).fold(Next::NEVER, Next::or)
    }

    fn advance(&mut self, queue: QueueId, task: RedriveTask, view: &View) -> Next {
        let most = match self.redrives.allowance(&task, view.now) {
            Ok(most) => most,
            Err(time) => return Next::at(time),
        };
        if self.shared.with(|state| state.catch_up(queue)) {
            return Next::AT_ONCE;
        }
        let later = Next::at(view.now.plus_seconds(1));
        let mut search = Search::new(queue, task.plan.filter, task.next_seq..task.end_seq).sound_only();
        let Ok(hits) = search.page(&self.shared, most as usize) else { return later };
        let seqs: Vec<_> = hits.iter().map(|hit| hit.slot.seq).collect();
        self.shared.with(|state| {
            if state.admits(Need::Work) != Ok(true) {
                return later;
            }
            state.rules.advance_redrive(queue, task.progress.id, &seqs, search.next_seq());
            self.redrives.last_frame = state.flush();
            Next::AT_ONCE
        })
    }
}
