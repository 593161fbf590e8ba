//! How pages leave memory and come back.
//!
//! A command that needs a paged-out page changes nothing, lists the page in its effects and fails. Its caller reads the
//! page, gives it to [`Rules::page_in`] and runs the command again.

use std::sync::{Arc, Weak};

use ackq_core::{Error, ErrorCode, QueueId, Result, Timestamp};

use super::Rules;
use super::backlog::Backlog;
use super::lanes::{ByLane, LANE_BYTES};
use super::page::{PageSummary, resident_until};
use super::record::Record;
use super::slot::{Place, Slot};

/// A checkpoint copies the table of lanes under the lock. Pages that would add more stay resident.
const LANES_MAX: u64 = 1 << 16;
/// How soon a page that is in use is looked at again.
const HELD_POLL_MILLIS: u64 = 50;

/// Where one of a queue's pages is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageAt {
    pub queue: QueueId,
    pub number: u64,
    pub place: Place,
}

impl Rules {
    /// Fails unless all of these messages' pages are resident.
    pub fn require(&mut self, messages: impl IntoIterator<Item = (QueueId, u64)>) -> Result<()> {
        let (mut last, wanted) = (None, &mut self.effects.wanted);
        for (queue, seq) in messages {
            let page = Some((queue, self.page_size.number_of(seq)));
            if std::mem::replace(&mut last, page) != page
                && let Some(page) = self.queues.get(&queue).and_then(|state| state.backlog.pages.lacking(seq))
            {
                wanted.push(PageAt { queue, number: page.number, place: page.place });
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        wanted.sort_unstable();
        wanted.dedup();
        Err(Error::new(ErrorCode::Unavailable, "a part of the index is not in memory"))
    }

    pub(super) fn require_in(&mut self, queue: QueueId, seqs: &[u64]) -> Result<()> {
        self.require(seqs.iter().map(|&seq| (queue, seq)))
    }

    /// The paged-out pages that have to be read before this record is replayed.
    pub fn pages_for(&mut self, record: &Record) -> Vec<PageAt> {
        let has_any_from = |queue, seq| {
            self.queues
                .get(queue)
                .is_some_and(|queue| queue.backlog.pages.summaries_from(seq).next().is_some())
        };
        _ = match record {
            Record::Claimed { queue, seqs, .. }
            | Record::Removed { queue, seqs, .. }
            | Record::Moved { queue, seqs, .. } => self.require_in(*queue, seqs),
            Record::Hidden { messages, .. } => self.require(messages.iter().map(|it| (it.queue, it.seq))),
            Record::SetAside { queue, seq, .. } => self.require_in(*queue, &[*seq]),
            // Most are sends, which lie past every page.
            Record::Put { queue, slots }
                if slots.iter().next().is_some_and(|it| has_any_from(queue, it.seq)) =>
            {
                self.require(slots.iter().map(|slot| (*queue, slot.seq)))
            }
            _ => Ok(()),
        };
        std::mem::take(&mut self.effects.wanted)
    }

    /// Does nothing if the page is not paged out any more, or has moved. It stays at least as long as `hold` lives.
    pub fn page_in(&mut self, page: PageAt, slots: Vec<Slot>, hold: Weak<()>) {
        let now = self.now;
        self.change(page.queue, |queue, total| queue.backlog.page_in(page, slots, hold, now, total));
        self.evictable.insert((now, page.queue, page.number));
    }

    /// A checkpoint that has ended stored these pages, each of which was at that place before or at none.
    pub fn note_stored_pages(&mut self, pages: impl IntoIterator<Item = (Option<Place>, PageAt)>) {
        let queues = &self.queues;
        let is_clean =
            |id, number| queues.get(id).is_some_and(|it| it.backlog.pages.clean().contains_key(number));
        self.evictable =
            self.evictable.iter().filter(|(_, id, number)| is_clean(id, number)).copied().collect();
        for (from, PageAt { queue, number, place }) in pages {
            let mut is_resident = false;
            self.change(queue, |queue, _| is_resident = queue.backlog.pages.note_stored(number, from, place));
            self.evictable.extend(is_resident.then_some((self.now, queue, number)));
        }
    }

    /// When [`Self::page_out_one`] next has something to try.
    pub fn next_page_out(&self) -> Option<Timestamp> {
        let has_too_much = self.memory_bytes() > self.caps.resident_bytes.min(self.caps.memory_bytes / 8);
        self.evictable.first().filter(|_| has_too_much).map(|(at, ..)| *at)
    }

    /// Tries to page out one page, and says whether there was any to try.
    pub fn page_out_one(&mut self) -> bool {
        let is_due = self.next_page_out().is_some_and(|at| at <= self.now);
        let Some((_, id, number)) = is_due.then(|| self.evictable.pop_first()).flatten() else {
            return false;
        };
        let (now, lanes_max) = (self.now, self.lanes_max());
        let mut again_at = None;
        self.change(id, |queue, _| again_at = try_page_out(&mut queue.backlog, number, lanes_max, now));
        self.evictable.extend(again_at.map(|at| (at, id, number)));
        true
    }

    /// For each queue. Where every message has a group of its own, lanes cost more than they save.
    pub(super) fn lanes_max(&self) -> usize {
        (self.caps.memory_bytes / 32 / LANE_BYTES).min(LANES_MAX) as usize
    }
}

/// Says when it is worth another try, if it is without a change to the page.
fn try_page_out(backlog: &mut Backlog, number: u64, lanes_max: usize, now: Timestamp) -> Option<Timestamp> {
    let clean = backlog.pages.clean().get(&number)?;
    let (place, is_held) = (clean.place?, clean.hold.strong_count() > 0);
    // The states of its slots must be those that they are listed under.
    backlog.states.wake_due(now, &mut backlog.slots);
    if is_held || backlog.states.next_visible_at().is_some_and(|at| at <= now) {
        return Some(now.plus_millis(HELD_POLL_MILLIS));
    }
    let slots = backlog.slots.copy(backlog.pages.size.seqs(number));
    let until = resident_until(&slots, backlog.is_fifo());
    if until > now {
        return (until != Timestamp(u64::MAX)).then_some(until);
    }
    let lanes = ByLane::ready(&slots, backlog.is_fifo(), now);
    if !slots.is_empty() && backlog.pages.lanes.have_room_for(&lanes, lanes_max) {
        backlog.page_out(Arc::new(PageSummary::of(number, place, &slots, now)), &slots, &lanes, now);
    }
    None
}
