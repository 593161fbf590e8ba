//! What the engine tracks for each queue: who waits on it, when it next needs attention, and which of its
//! messages are not yet on disk.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use ackq_core::{Error, ErrorCode, QueueId, Timestamp};
use hashbrown::HashMap;
use tokio::sync::Notify;

use super::feed::Feed;
use crate::rules::QueueState;

/// Wakes one long poll at a time; each that takes something wakes the next if more is left.
#[derive(Default)]
pub struct Waiters([Notify; 2]);

impl Waiters {
    /// Polls that may overlap FIFO groups can be served when the others cannot, so they wait apart.
    pub fn line(&self, overlap_groups: bool) -> &Notify {
        &self.0[usize::from(overlap_groups)]
    }

    fn wake_both(&self) {
        self.0.iter().for_each(Notify::notify_one);
    }
}

#[derive(Default)]
struct Watch {
    /// Shared with each long poll that waits, and made for the first.
    waiters: Option<Arc<Waiters>>,
    scheduled: Option<Timestamp>,
    next_seq: u64,
    /// The first `seq` that arrived in each frame that may not be synced, oldest first.
    arrivals: VecDeque<(u64, u64)>,
}

#[derive(Default)]
pub struct Watches {
    watches: HashMap<QueueId, Watch>,
    schedule: BTreeSet<(Timestamp, QueueId)>,
    /// Of the broadcast queues that have live readers.
    pub feeds: HashMap<QueueId, Arc<Feed>>,
}

impl Watches {
    pub fn waiters(&mut self, id: QueueId) -> Arc<Waiters> {
        self.watches.entry(id).or_default().waiters.get_or_insert_default().clone()
    }

    /// The frame that must be synced before the message `seq` may be shown.
    pub fn arrival_frame(&self, id: QueueId, seq: u64) -> u64 {
        let arrivals = self.watches.get(&id).into_iter().flat_map(|watch| watch.arrivals.iter().rev());
        arrivals.filter(|(first_seq, _)| *first_seq <= seq).map(|(_, frame)| *frame).next().unwrap_or(0)
    }

    /// Takes in a change to a queue that was logged no later than `frame`. Says when it needs attention, if that is
    /// sooner than scheduled.
    pub fn review(
        &mut self,
        queue: &QueueState,
        frame: u64,
        synced: u64,
        next_expiry: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let id = queue.definition.id;
        if queue.definition.is_broadcast()
            && let Some(feed) = self.feeds.get(&id)
        {
            feed.set_paused(queue.definition.settings.paused);
        }
        let watch = self.watches.entry(id).or_default();
        while watch.arrivals.pop_front_if(|(_, frame)| *frame <= synced).is_some() {}
        if queue.next_seq > watch.next_seq && watch.arrivals.back().is_none_or(|(_, last)| *last < frame) {
            watch.arrivals.push_back((watch.next_seq, frame));
        }
        watch.next_seq = queue.next_seq;

        // With nobody waiting, a delay or a claim can end unnoticed until the next look.
        let mut due = next_expiry;
        if let Some(waiters) = watch.waiters.as_ref().filter(|waiters| Arc::strong_count(waiters) > 1) {
            for overlap_groups in [false, true].into_iter().filter(|&overlap| queue.can_serve(overlap)) {
                waiters.line(overlap_groups).notify_one();
            }
            due = due.into_iter().chain(queue.backlog.next_visible_at()).min();
        }
        due.filter(|&due| watch.scheduled.is_none_or(|scheduled| due < scheduled))
    }

    pub fn schedule(&mut self, id: QueueId, due: Timestamp) {
        if let Some(later) = self.watches.entry(id).or_default().scheduled.replace(due) {
            self.schedule.remove(&(later, id));
        }
        self.schedule.insert((due, id));
    }

    pub fn remove(&mut self, id: QueueId) {
        if let Some(feed) = self.feeds.remove(&id) {
            feed.end(Error::new(ErrorCode::QueueNotFound, "the queue was deleted"));
        }
        let Some(watch) = self.watches.remove(&id) else { return };
        watch.waiters.inspect(|waiters| waiters.wake_both());
        if let Some(due) = watch.scheduled {
            self.schedule.remove(&(due, id));
        }
    }

    /// For when the store takes no more changes.
    pub fn wake_all(&self) {
        for feed in self.feeds.values() {
            feed.end(Error::new(ErrorCode::Unavailable, "the server takes no more messages"));
        }
        self.watches.values().flat_map(|watch| &watch.waiters).for_each(|waiters| waiters.wake_both());
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.schedule.first().map(|(due, _)| *due)
    }

    pub fn take_due(&mut self, now: Timestamp) -> Option<QueueId> {
        self.next_due().filter(|due| *due <= now)?;
        let (_, id) = self.schedule.pop_first()?;
        self.watches.get_mut(&id)?.scheduled = None;
        Some(id)
    }
}
