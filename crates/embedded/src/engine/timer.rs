//! Does what the time alone calls for. It is apart from the maintenance thread, so that it waits for no sync.

use std::sync::Arc;

use ackq_core::Timestamp;
use ackq_core::limits::MINUTE_SECONDS;

use super::shared::Shared;
use super::space::Need;
use super::state::State;

/// How often a schedule that is due asks whether the log has room.
const ROOM_POLL_MILLIS: u64 = 20;

pub struct Timer(pub(super) Arc<Shared>);

#[derive(PartialEq)]
pub(super) enum Progress {
    Made,
    Idle,
    AwaitsRoom,
}

impl Timer {
    /// Attends to one queue or schedule whose time has come, and says whether it did.
    pub fn step(&self) -> bool {
        self.advance() == Progress::Made
    }

    pub(super) fn advance(&self) -> Progress {
        let (has_ticked, due) = self.0.with(|state| {
            let has_ticked = state.ended.is_none() && state.tick();
            let due = state.check_takes_changes().ok().and_then(|()| state.rules.due_schedule());
            (has_ticked, due)
        });
        let otherwise = |progress| if has_ticked { Progress::Made } else { progress };
        let Some((queue, schedule)) = due else { return otherwise(Progress::Idle) };
        let key = schedule.skipping_key();
        let Some((now, is_key_waiting)) = self.0.with(|state| {
            let may_look = state.admits(Need::Work) == Ok(true);
            may_look.then(|| (state.rules.now, key.is_some_and(|key| state.rules.is_waiting(queue.id, key))))
        }) else {
            return otherwise(Progress::AwaitsRoom);
        };
        // Outside the lock, since it may read a time zone's file.
        let mut firing = schedule.fire(&queue, now, is_key_waiting);
        let need = firing.batch.as_mut().map_or(Ok(Need::Work), |batch| self.0.prepare_send(batch));
        let Ok(recall) = firing.batch.as_ref().map(|batch| self.0.recall(batch)).transpose() else {
            return otherwise(Progress::AwaitsRoom);
        };
        let recall = recall.unwrap_or_default();
        self.0.with(|state| {
            if firing.batch.as_ref().is_some_and(|batch| !state.rules.is_current(batch, &recall)) {
                return Progress::Made;
            }
            let mut has_room = need.and_then(|need| state.admits(need));
            if let Err(refusal) = &has_room {
                firing = schedule.refused(refusal, now);
                has_room = state.admits(Need::Work);
            }
            if has_room != Ok(true) {
                return otherwise(Progress::AwaitsRoom);
            }
            let State { rules, log_buffer, .. } = state;
            rules.fire(queue.id, &schedule, firing, &recall, |id, message| {
                log_buffer.append_message(id, message)
            });
            state.flush();
            Progress::Made
        })
    }
}

impl State {
    /// When the timer next has something to do.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.watches.next_due().into_iter().chain(self.next_firing()).min()
    }

    /// Until when the timer sleeps after such a step.
    pub(super) fn timer_alarm(&mut self, last: &Progress) -> Option<Timestamp> {
        let now = self.timeline.now();
        let firing = self.next_firing().map(|at| match last {
            Progress::AwaitsRoom => now.plus_millis(ROOM_POLL_MILLIS),
            // A sleep does not see the clock being set, or the machine being suspended.
            _ => at.min(now.plus_seconds(MINUTE_SECONDS)),
        });
        self.watches.next_due().into_iter().chain(firing).min()
    }

    fn next_firing(&self) -> Option<Timestamp> {
        self.rules.next_firing().filter(|_| !self.frozen)
    }
}
