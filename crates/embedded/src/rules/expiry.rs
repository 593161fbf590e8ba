//! What time alone does to a queue.

use ackq_core::{Queue, QueueId, Result, Timestamp};

use super::Rules;
use super::backlog::Backlog;
use super::pages::First;
use super::record::Record;

/// Bounds the work of one command, so that a mass expiry holds up nobody.
const EVICTED_AT_ONCE: usize = 2048;
/// Background work that nobody waits for is gathered over this long.
const GATHER_MILLIS: u64 = 1000;

impl Rules {
    /// Fails if a paged-out page has a message whose delay has ended. It is ready once its page is resident.
    pub fn require_due(&mut self, id: QueueId) -> Result<()> {
        self.require_first(id, First::Visible, self.now)
    }

    fn require_first(&mut self, id: QueueId, first: First, through: Timestamp) -> Result<()> {
        let page = self.queue(id).ok().and_then(|queue| queue.backlog.pages.first(first));
        self.require(page.filter(|(time, _)| *time <= through).map(|(_, seq)| (id, seq)))
    }

    /// Makes ready some resident messages whose delay or claim has ended, and says whether more are due.
    pub fn wake_due(&mut self, id: QueueId) -> bool {
        let now = self.now;
        let Ok(queue) = self.queue(id) else { return false };
        let is_due = |backlog: &Backlog| backlog.states.next_visible_at().is_some_and(|at| at <= now);
        if !is_due(&queue.backlog) {
            return false;
        }
        let mut are_more_due = false;
        self.change(id, |queue, _| {
            queue.backlog.states.wake_due(now, &mut queue.backlog.slots);
            are_more_due = is_due(&queue.backlog);
        });
        are_more_due
    }

    /// Cheap, and true at least whenever [`Self::expire_some`] has something to do.
    pub fn has_expired(&self, id: QueueId) -> bool {
        let oldest = || self.queue(id).ok()?.backlog.oldest_bound();
        self.expired_through(id).is_some_and(|through| oldest().is_some_and(|oldest| oldest <= through))
    }

    /// Removes one chunk's messages that are past the retention. Says whether there were any.
    pub fn expire_some(&mut self, id: QueueId) -> Result<bool> {
        let Some(through) = self.expired_through(id) else { return Ok(false) };
        let slots = &mut self.queue_mut(id)?.backlog.slots;
        let Some((_, chunk)) = slots.oldest().filter(|(oldest, _)| *oldest <= through) else {
            return self.require_first(id, First::Oldest, through).map(|()| false);
        };
        let mut seqs = Vec::new();
        chunk.for_each(|slot| seqs.extend((slot.aged_from <= through).then_some(slot.seq)));
        self.expire(id, seqs);
        Ok(true)
    }

    pub(super) fn expire(&mut self, id: QueueId, seqs: Vec<u64>) {
        if !seqs.is_empty() {
            let Queue { project, name, .. } = &*self.queues[&id].definition;
            *self.effects.expired.entry((project.clone(), name.clone())).or_default() += seqs.len() as u64;
            self.emit(Record::Removed { queue: id, seqs, expired: true });
        }
    }

    /// Messages whose age counts from this time or earlier are past the queue's retention.
    pub(super) fn expired_through(&self, id: QueueId) -> Option<Timestamp> {
        let seconds = self.queue(id).ok()?.definition.settings.retention_seconds?;
        let through = self.now.0.checked_sub(u64::from(seconds) * 1000)?;
        (self.now >= self.expiry_held_until).then_some(Timestamp(through))
    }

    /// Evicts some of the queue's outdated idempotency entries. Time alone decides that, so it is not logged.
    pub fn evict_some(&mut self, id: QueueId) {
        let Ok(queue) = self.queue(id) else { return };
        let (definition, now) = (queue.definition.clone(), self.now);
        let mut dropped = Vec::new();
        self.change_idempotency(id, |idempotency| {
            dropped = idempotency.evict(&definition.settings, now, EVICTED_AT_ONCE);
        });
        self.effects.garbage.extend(dropped.into_iter().map(|runs| Box::new(runs) as _));
    }

    /// When the queue next has something to expire or evict.
    pub fn next_expiry(&self, id: QueueId) -> Option<Timestamp> {
        let queue = self.queue(id).ok()?;
        let settings = &queue.definition.settings;
        let expiry = settings.retention_seconds.and_then(|seconds| {
            Some(queue.backlog.oldest_bound()?.plus_seconds(seconds).max(self.expiry_held_until))
        });
        let eviction = queue.has_idempotency.then(|| queue.idempotency.next_eviction(settings)).flatten();
        let due = expiry.into_iter().chain(eviction).min()?;
        Some(Timestamp(due.0.checked_next_multiple_of(GATHER_MILLIS)?))
    }
}
