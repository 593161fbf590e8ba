//! Which of a queue's pages are stored, and which of those are paged out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use ackq_core::Timestamp;
use hashbrown::HashMap;

use super::lanes::Lanes;
use super::page::{PageSize, PageSummary};
use super::slot::Place;

/// A time by which the first paged-out page can be found.
#[derive(Clone, Copy)]
pub enum First {
    Oldest,
    Ready,
    Visible,
}

/// A resident page that has not changed since a checkpoint saw it.
#[derive(Clone, Default)]
pub struct Clean {
    /// None until that checkpoint has ended.
    pub place: Option<Place>,
    /// Whoever asked for the page keeps it resident with this.
    pub hold: Weak<()>,
}

/// Of the paged-out pages together.
#[derive(Clone, Copy, Default)]
pub struct PagedOut {
    pub messages: u64,
    pub index_bytes: u64,
    pub annotations_bytes: u64,
    pub memory_bytes: u64,
}

#[derive(Default)]
pub struct Pages {
    pub size: PageSize,
    pub lanes: Lanes,
    pub paged_out: PagedOut,
    /// Of the stored pages that have not changed.
    pub stored_bytes: u64,
    /// No page from here on has been stored.
    pub first_new: u64,
    summaries: BTreeMap<u64, Arc<PageSummary>>,
    /// The summaries' numbers by each [`First`].
    rankings: [BTreeSet<(Timestamp, u64)>; 3],
    clean: HashMap<u64, Clean>,
}

impl Pages {
    pub fn new(size: PageSize) -> Self {
        Self { size, ..Self::default() }
    }

    pub fn summary(&self, number: u64) -> Option<&Arc<PageSummary>> {
        self.summaries.get(&number)
    }

    /// The summary of the message's page, if that is paged out.
    pub fn lacking(&self, seq: u64) -> Option<&Arc<PageSummary>> {
        self.summary(self.size.number_of(seq))
    }

    pub fn summaries_from(&self, seq: u64) -> impl Iterator<Item = &Arc<PageSummary>> {
        self.summaries.range(self.size.number_of(seq)..).map(|(_, summary)| summary)
    }

    /// The time, and the first `seq` of its page.
    pub fn first(&self, first: First) -> Option<(Timestamp, u64)> {
        self.rankings[first as usize].first().map(|&(time, number)| (time, self.size.seqs(number).start))
    }

    /// A generous estimate of their summaries and lanes in a checkpoint.
    pub fn listing_bytes(&self) -> u64 {
        64 * (self.summaries.len() + self.clean.len()) as u64 + self.lanes.listing_bytes()
    }

    pub fn clean(&self) -> &HashMap<u64, Clean> {
        &self.clean
    }

    /// A stored page is out of date once one of its slots changes.
    #[inline]
    pub fn note_change(&mut self, seq: u64) {
        debug_assert!(self.lacking(seq).is_none(), "a command did not ask for its page");
        if !self.clean.is_empty() {
            self.forget(self.size.number_of(seq));
        }
    }

    fn forget(&mut self, number: u64) {
        self.stored_bytes -= self.clean.remove(&number).and_then(|clean| clean.place).map_or(0, bytes_at);
    }

    /// A checkpoint is going to store the page as it is now, unless one has.
    pub fn note_storing(&mut self, number: u64) {
        self.clean.entry(number).or_default();
    }

    /// A checkpoint has stored the page that was at `from`. Says whether that is resident, and has not changed since.
    pub fn note_stored(&mut self, number: u64, from: Option<Place>, to: Place) -> bool {
        self.first_new = self.first_new.max(number + 1);
        let clean = self.clean.get_mut(&number).filter(|clean| clean.place == from);
        let is_resident = clean.is_some();
        match (clean, self.summaries.get_mut(&number)) {
            (Some(clean), _) => clean.place = Some(to),
            (None, Some(summary)) if Some(summary.place) == from => Arc::make_mut(summary).place = to,
            _ => return false,
        }
        self.stored_bytes = self.stored_bytes - from.map_or(0, bytes_at) + bytes_at(to);
        is_resident
    }

    /// The page is not paged out already.
    pub fn page_out(&mut self, summary: Arc<PageSummary>) {
        self.forget(summary.number);
        self.stored_bytes += bytes_at(summary.place);
        self.first_new = self.first_new.max(summary.number + 1);
        for (ranking, time) in self.rankings.iter_mut().zip(times(&summary)) {
            ranking.extend(time.map(|time| (time, summary.number)));
        }
        self.paged_out.count(&summary, u64::wrapping_add);
        self.summaries.insert(summary.number, summary);
    }

    /// Gives the page's summary, if it was paged out at `place`.
    pub fn page_in(&mut self, number: u64, place: Place, hold: Weak<()>) -> Option<Arc<PageSummary>> {
        self.summary(number).filter(|summary| summary.place == place)?;
        let summary = self.summaries.remove(&number)?;
        for (ranking, time) in self.rankings.iter_mut().zip(times(&summary)) {
            time.map(|time| ranking.remove(&(time, number)));
        }
        self.paged_out.count(&summary, u64::wrapping_sub);
        self.clean.insert(number, Clean { place: Some(place), hold });
        Some(summary)
    }
}

impl PagedOut {
    fn count(&mut self, summary: &PageSummary, by: fn(u64, u64) -> u64) {
        self.messages = by(self.messages, summary.messages());
        self.index_bytes = by(self.index_bytes, summary.index_bytes.into());
        self.annotations_bytes = by(self.annotations_bytes, summary.annotations_bytes.into());
        self.memory_bytes = by(self.memory_bytes, summary.memory_bytes());
    }
}

/// For each [`First`].
fn times(summary: &PageSummary) -> [Option<Timestamp>; 3] {
    [
        Some(summary.oldest),
        Some(summary.first_ready_at),
        (summary.delayed > 0).then_some(summary.next_visible_at),
    ]
}

fn bytes_at(place: Place) -> u64 {
    place.len.into()
}
