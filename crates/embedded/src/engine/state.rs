//! Everything behind the store's one lock. Nothing here does I/O or waits.

use std::collections::BTreeSet;
use std::sync::Arc;

use ackq_core::{Admitted, Batch, Error, ErrorCode, ProjectName, QueueId, Result, Timestamp};
use tokio::sync::watch;

use super::feed::Stamp;
use super::space::{Need, Space};
use super::timeline::Timeline;
use super::watch::Watches;
use crate::log::{Envelope, Geometry, LogBuffer};
use crate::rules::{QueueState, Rules};

/// While the disk or memory is full, a reader that is further behind keeps it from being freed, and is disconnected.
const SHORTAGE_LAG_MILLIS: u64 = 2000;
/// At least what a send's records, and encryption, add for each message.
const RECORD_BYTES_PER_MESSAGE: usize = 160;

pub struct State {
    pub rules: Rules,
    pub log_buffer: LogBuffer,
    pub timeline: Timeline,
    pub watches: Watches,
    /// Counts the commands that changed metadata documents.
    pub documents_revision: watch::Sender<u64>,
    pub geometry: Geometry,
    /// Every frame up to this one is on disk.
    pub synced: u64,
    /// Someone waits for this frame.
    pub wanted: u64,
    /// The segment that recovery would start in.
    pub replay_segment: u32,
    /// As the root has it.
    pub stale_through: u32,
    /// Held by whoever reads bodies outside the lock. A segment is not reused while one that may point into it is.
    pub pin: Arc<()>,
    /// Queues that need pages to catch up with the time, which the maintenance thread reads for them.
    pub lagging: BTreeSet<QueueId>,
    /// Those among them whose delays have ended in more pages than a command should wait for.
    pub overrun: BTreeSet<QueueId>,
    pub allocation: Allocation,
    pub wakeups: Wakeups,
    pub memory_warned_at: Option<Timestamp>,
    pub frozen: bool,
    pub importing: bool,
    /// Why the store takes no more commands: it is closing, or has failed.
    pub ended: Option<Error>,
}

/// What commands and the maintenance thread tell each other about free space.
#[derive(Default)]
pub struct Allocation {
    /// The most free space that a waiting command has asked for.
    pub asked: u64,
    /// Why the log cannot grow.
    pub shortage: Option<String>,
    /// It cannot grow, and the maintenance thread knows no way to free any either.
    pub exhausted: bool,
}

/// What the background threads sleep on, so that they are woken only when there is cause.
#[derive(Default)]
pub struct Wakeups {
    pub writer: WriterState,
    pub timer_until: Option<Timestamp>,
    pub maintenance_has_work: bool,
    pub maintenance_awaits_frame: Option<u64>,
    /// The maintenance thread has set no timer, and must hear of the next change.
    pub maintenance_is_parked: bool,
    /// The log's last frame and segment when the maintenance thread last looked.
    pub maintenance_saw: (u64, u32),
}

#[derive(Default, Clone, Copy, PartialEq)]
pub enum WriterState {
    #[default]
    Running,
    /// It will look again by itself within a few milliseconds.
    Polling,
    Parked,
}

impl State {
    pub fn read_clock(&mut self) {
        let now = self.timeline.now();
        (self.rules.now, self.log_buffer.now) = (now, now);
        self.rules.expiry_held_until = self.timeline.expiry_held_until;
    }

    pub fn space(&self) -> Space {
        Space {
            geometry: self.geometry,
            free: self.log_buffer.free_bytes(),
            tail: self.log_buffer.bytes_from(self.replay_segment),
            checkpoint: self.rules.checkpoint_bytes(),
        }
    }

    /// Senders that are faster than the disk wait here, instead of filling memory.
    pub fn writer_is_behind(&self) -> bool {
        self.log_buffer.waiting_bytes() as u64 > self.geometry.segment()
    }

    /// Whether a command could run now. If it could not, it is worth waiting for room unless this is an error.
    pub fn admits(&mut self, need: Need) -> Result<bool> {
        self.check_takes_changes()?;
        let space = self.space();
        if !space.allows(need) {
            if self.allocation.shortage.is_some() {
                self.shed_slow_readers(None, "the server's disk was full");
            }
            match &self.allocation.shortage {
                Some(cause) if matches!(need, Need::Grow(_)) || self.allocation.exhausted => {
                    return Err(full(cause));
                }
                _ => self.allocation.asked = self.allocation.asked.max(space.floor(need)),
            }
            self.wakeups.maintenance_has_work = true;
            return Ok(false);
        }
        if self.writer_is_behind() {
            self.flush();
            return Ok(false);
        }
        Ok(true)
    }

    pub fn check_takes_changes(&self) -> Result<()> {
        self.check_open()?;
        if self.frozen {
            let text = "the server was frozen for an export, and changes nothing until it is restarted";
            return Err(Error::new(ErrorCode::Frozen, text));
        }
        Ok(())
    }

    pub fn check_open(&self) -> Result<()> {
        self.ended.clone().map_or(Ok(()), Err)
    }

    /// Fails if the disk is full and `bytes` more of index would put the next checkpoint at risk.
    pub fn check_index_may_grow(&self, bytes: u64) -> Result<()> {
        match &self.allocation.shortage {
            Some(cause) if bytes > 0 && !self.space().index_may_grow(bytes) => Err(full(cause)),
            _ => Ok(()),
        }
    }

    /// Asks for all that was done so far to be synced, and gives the frame to wait for.
    pub fn flush(&mut self) -> u64 {
        let frame = self.mark();
        self.want(frame)
    }

    /// The frame that holds all that was done so far.
    pub fn mark(&mut self) -> u64 {
        self.commit();
        self.log_buffer.last_frame()
    }

    pub fn want(&mut self, frame: u64) -> u64 {
        self.wanted = self.wanted.max(frame);
        frame
    }

    /// Carries out what the rules have left behind: logs their records and tells those who wait.
    pub fn commit(&mut self) {
        let effects = &mut self.rules.effects;
        effects.wanted.clear();
        if !effects.records.is_empty() {
            self.log_buffer.append_records(&effects.records);
            effects.records.clear();
        }
        if std::mem::take(&mut effects.documents_changed) {
            self.documents_revision.send_modify(|revision| *revision += 1);
        }
        self.wakeups.maintenance_has_work |= !effects.garbage.is_empty();
        if !effects.broadcasts.is_empty() {
            self.publish();
        }
        while let Some(id) = self.rules.effects.touched.pop() {
            let Ok(queue) = self.rules.queue(id) else {
                self.watches.remove(id);
                continue;
            };
            let next_expiry = self.rules.next_expiry(id).filter(|_| !self.frozen).map(|due| {
                let blocked = due <= self.rules.now && !self.may_maintain();
                if blocked { self.rules.now.plus_seconds(1) } else { due }
            });
            let due = self.watches.review(queue, self.log_buffer.last_frame(), self.synced, next_expiry);
            if let Some(due) = due.filter(|_| !self.lagging.contains(&id)) {
                self.watches.schedule(id, due);
            }
        }
    }

    /// Whether the store may log something on its own account.
    pub fn may_maintain(&self) -> bool {
        self.ended.is_none() && !self.frozen && self.space().allows(Need::Drain) && !self.writer_is_behind()
    }

    /// Brings a queue some way up to the present, and says whether there may be more to do.
    pub fn catch_up(&mut self, id: QueueId) -> Result<bool> {
        if self.rules.wake_due(id) {
            return Ok(true);
        }
        let has_ready = |queue: &QueueState| queue.backlog.states.counts().ready > 0;
        if !(self.overrun.contains(&id) && self.rules.queue(id).is_ok_and(has_ready)) {
            self.rules.require_due(id)?;
        }
        Ok(self.rules.has_expired(id) && self.may_maintain() && self.rules.expire_some(id)?)
    }

    /// The same for a caller that reads no pages.
    pub fn catch_up_or_lag(&mut self, id: QueueId) -> bool {
        self.catch_up(id).unwrap_or_else(|_| {
            self.rules.effects.wanted.clear();
            self.lag(id);
            true
        })
    }

    pub fn lag(&mut self, id: QueueId) {
        self.lagging.insert(id);
        self.wakeups.maintenance_has_work = true;
    }

    /// Attends to one queue whose time has come, if there is one.
    pub fn tick(&mut self) -> bool {
        let Some(id) = self.watches.take_due(self.rules.now) else { return false };
        self.catch_up_or_lag(id);
        self.rules.evict_some(id);
        true
    }

    /// Hands the live readers what the last command broadcast. Its frame is the log's last.
    fn publish(&mut self) {
        let stamp = Stamp {
            frame: self.log_buffer.last_frame(),
            segment: self.log_buffer.segment(),
            at: self.rules.now,
            pin: self.pin.clone(),
        };
        for (id, slots) in std::mem::take(&mut self.rules.effects.broadcasts) {
            let Some(feed) = self.watches.feeds.get(&id) else { continue };
            let mut state = feed.state.lock();
            state.publish(&slots, &stamp, self.rules.limits(id).reader_backlog_bytes_max());
            state.report(id, &mut self.rules);
            drop(state);
            feed.changed.notify_waiters();
        }
    }

    /// Of one project, or of all.
    pub fn shed_slow_readers(&mut self, project: Option<&ProjectName>, cause: &str) {
        let before = Timestamp(self.rules.now.0.saturating_sub(SHORTAGE_LAG_MILLIS));
        for (&id, feed) in &self.watches.feeds {
            if project.is_none_or(|project| belongs_to(&self.rules, id, project)) {
                let mut state = feed.state.lock();
                state.shed(before, cause);
                state.report(id, &mut self.rules);
                feed.changed.notify_waiters();
            }
        }
    }

    /// What the log keeps only for the project's live readers.
    pub fn unread_bytes(&self, project: &ProjectName) -> u64 {
        let feeds = self.watches.feeds.iter().filter(|(id, _)| belongs_to(&self.rules, **id, project));
        feeds.map(|(_, feed)| feed.state.lock().unread_bytes).sum()
    }
}

/// What a batch adds to the log, apart from any copies.
pub fn own_bytes(batch: &Batch) -> u64 {
    let size = |admitted: &Admitted| Envelope::bytes_max(admitted.message()) + RECORD_BYTES_PER_MESSAGE;
    batch.messages().iter().map(size).sum::<usize>() as u64
}

fn belongs_to(rules: &Rules, id: QueueId, project: &ProjectName) -> bool {
    rules.queue(id).is_ok_and(|queue| queue.definition.project == *project)
}

fn full(cause: &str) -> Error {
    let text =
        format!("the server's disk is full ({cause}); nothing was stored; try again once there is space");
    Error::new(ErrorCode::StorageFull, text)
}
