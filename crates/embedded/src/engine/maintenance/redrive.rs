//! Carries running redrives forward, each at its rate.

use std::collections::BTreeMap;

use ackq_core::{QueueId, RedrivePace, Timestamp};
use uuid::Uuid;

use super::task::{Next, View};
use crate::engine::paging::Hold;
use crate::engine::search::Search;
use crate::engine::space::Need;
use crate::rules::{Growth, RedriveTask};

const PAGES_PER_STEP: u32 = 8;
/// A generous estimate of what a copy adds to the log and to a checkpoint.
const COPY_BYTES: u64 = 64;

pub struct Pacing {
    /// Downtime earns a redrive no credit.
    opened_at: Timestamp,
    paces: BTreeMap<Uuid, RedrivePace>,
    /// Those that wait for a sync before they can read on.
    searches: BTreeMap<Uuid, Search>,
    last_frame: u64,
}

impl Pacing {
    pub fn since(opened_at: Timestamp) -> Self {
        Self { opened_at, paces: BTreeMap::new(), searches: BTreeMap::new(), last_frame: 0 }
    }

    /// How many messages may move now, or else when the next may.
    fn allowance(&mut self, task: &RedriveTask, now: Timestamp) -> Result<u64, Timestamp> {
        let progress = &task.progress;
        let start = RedrivePace { since: progress.started_at.max(self.opened_at), moved: progress.moved };
        self.paces.entry(progress.id).or_insert(start).allowance(progress, now)
    }

    pub fn step(&mut self, view: &View) -> Next {
        if self.last_frame > view.synced {
            return Next::after_sync(self.last_frame);
        }
        let tasks: Vec<_> = view.shared.with(|state| {
            state
                .rules
                .running_redrives()
                .filter(|_| !state.frozen)
                .map(|(queue, task)| (queue, task.clone()))
                .collect()
        });
        let is_running = |id: &Uuid| tasks.iter().any(|(_, task)| task.progress.id == *id);
        self.paces.retain(|id, _| is_running(id));
        self.searches.retain(|id, _| is_running(id));
        tasks.into_iter().map(|(queue, task)| self.advance(queue, task, view)).fold(Next::NEVER, Next::or)
    }

    fn advance(&mut self, queue: QueueId, task: RedriveTask, view: &View) -> Next {
        let most = match self.allowance(&task, view.now) {
            Ok(most) => most,
            Err(time) => return Next::at(time),
        };
        if view.shared.with(|state| state.catch_up_or_lag(queue)) {
            return Next::AT_ONCE;
        }
        let later = Next::at(view.now.plus_seconds(1));
        let afresh =
            || Search::new(queue, task.plan.filter, task.next_seq..task.end_seq).for_redrive(task.plan.copy);
        let mut search = self.searches.remove(&task.progress.id).unwrap_or_else(afresh);
        let mut seqs = Vec::new();
        for _ in 0..PAGES_PER_STEP {
            let Ok(frame) = search.prepare(&view.shared) else { return later };
            if !view.shared.is_synced(frame) {
                self.searches.insert(task.progress.id, search);
                return Next::after_sync(frame);
            }
            let Ok(hits) = search.page(&view.shared, most as usize) else { return later };
            seqs.extend(hits.iter().map(|hit| hit.slot.seq));
            if !seqs.is_empty() || search.is_done() {
                break;
            }
        }
        let advanced = view.shared.with_pages(&mut Hold::default(), |state| {
            let has_room = if task.plan.copy {
                let project = state.rules.queue(queue).map(|queue| queue.definition.project.clone());
                let has_memory = project.and_then(|project| state.rules.check_memory(&project, Growth::Send));
                has_memory.and_then(|()| state.admits(Need::Grow(COPY_BYTES * seqs.len() as u64)))
            } else {
                state.admits(Need::Work)
            };
            if has_room == Ok(false) && task.plan.copy {
                return Next::after_sync(state.flush()).or(later);
            }
            if has_room != Ok(true) {
                // Time without room earns no credit either.
                self.paces
                    .insert(task.progress.id, RedrivePace { since: view.now, moved: task.progress.moved });
                return later;
            }
            if state.rules.advance_redrive(queue, task.progress.id, &seqs, search.next_seq()).is_ok() {
                self.last_frame = state.flush();
            }
            Next::AT_ONCE
        });
        advanced.unwrap_or(later)
    }
}
