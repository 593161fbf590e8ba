//! A queue's messages: their slots, their states, and what they cost on disk.

use std::sync::{Arc, Weak};

use ackq_core::Timestamp;
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::disk_use::DiskUse;
use super::lanes::{ByLane, Lane, is_plainly_ready};
use super::order::Order;
use super::page::{PageSize, PageSummary, Portion};
use super::pages::{First, Pages};
use super::paging::PageAt;
use super::slot::Slot;
use super::slots::Slots;
use super::states::States;

pub struct Backlog {
    /// The resident ones.
    pub slots: Slots,
    pub pages: Pages,
    pub states: States,
    pub disk_use: DiskUse,
}

impl Backlog {
    pub fn new(fifo: bool, page_size: PageSize) -> Self {
        let (slots, pages) = (Slots::new(page_size.chunk_bits()), Pages::new(page_size));
        Self { slots, pages, states: States::new(fifo), disk_use: DiskUse::default() }
    }

    pub fn is_fifo(&self) -> bool {
        matches!(self.states.order, Order::Fifo(_))
    }

    /// Each portion that may hold `seq` or a later one, in order, with the first `seq` past it.
    pub fn portions_from(&self, seq: u64) -> impl Iterator<Item = (Portion, u64)> {
        let resident =
            self.slots.chunks_from(seq).map(|(chunk, end)| (Portion::Resident(chunk.clone()), end));
        let paged_out = |page: &Arc<PageSummary>| {
            (Portion::PagedOut(page.clone()), self.pages.size.seqs(page.number).end)
        };
        resident.merge_by(self.pages.summaries_from(seq).map(paged_out), |a, b| a.1 <= b.1)
    }

    pub fn next_visible_at(&self) -> Option<Timestamp> {
        self.or_paged_out(self.states.next_visible_at(), First::Visible)
    }

    /// No message is older than this, though none need be as old.
    pub fn oldest_bound(&self) -> Option<Timestamp> {
        self.or_paged_out(self.slots.oldest_bound(), First::Oldest)
    }

    pub fn oldest(&mut self) -> Option<Timestamp> {
        let resident = self.slots.oldest().map(|(oldest, _)| oldest);
        self.or_paged_out(resident, First::Oldest)
    }

    pub fn first_ready_at(&mut self) -> Option<Timestamp> {
        let resident = self.slots.first_ready_at();
        self.or_paged_out(resident, First::Ready)
    }

    fn or_paged_out(&self, resident: Option<Timestamp>, first: First) -> Option<Timestamp> {
        resident.into_iter().chain(self.pages.first(first).map(|(time, _)| time)).min()
    }

    /// For a queue whose type a salvage had guessed wrong.
    pub fn change_type(&mut self, fifo: bool, now: Timestamp) {
        self.states = States::new(fifo);
        for (chunk, _) in self.slots.chunks_from(0) {
            chunk.for_each(|slot| _ = self.states.change(None, Some(slot), now));
        }
    }

    /// `slots` are new and in order. `total` is the disk use of all queues, which changes along with this one's.
    pub fn insert(&mut self, slots: Vec<Slot>, now: Timestamp, total: &mut DiskUse) {
        slots.iter().for_each(|slot| self.pages.note_change(slot.seq));
        self.disk_use.add(&slots);
        total.add(&slots);
        self.states.order.warm(slots.iter().map(|slot| slot.group));
        for slot in &slots {
            self.states.change(None, Some(slot), now);
        }
        self.slots.insert(slots);
    }

    /// For messages that are about to change, one after the other.
    pub fn warm(&mut self, seqs: &[u64]) {
        self.states.order.warm(seqs.iter().filter_map(|&seq| Some(self.slots.get(seq)?.group)));
    }

    pub fn remove(&mut self, seq: u64, total: &mut DiskUse) -> Option<Slot> {
        self.pages.note_change(seq);
        let slot = self.slots.remove(seq)?;
        self.disk_use.subtract(&slot);
        total.subtract(&slot);
        let successor = self.states.change(Some(&slot), None, Timestamp::default());
        self.promote(successor);
        Some(slot)
    }

    /// Changes a slot's state, priority, annotations or place. Its `seq`, group and age must stay.
    pub fn update(&mut self, seq: u64, now: Timestamp, total: &mut DiskUse, change: impl FnOnce(&mut Slot)) {
        self.pages.note_change(seq);
        let Some(slot) = self.slots.get_mut(seq) else { return };
        let before = slot.clone();
        change(slot);
        let successor = self.states.change(Some(&before), Some(slot), now);
        let ready_at = slot.ready_at();
        if (slot.place, slot.other_sharers, slot.weight())
            != (before.place, before.other_sharers, before.weight())
        {
            for disk_use in [&mut self.disk_use, total] {
                disk_use.subtract(&before);
                disk_use.add(std::slice::from_ref(slot));
            }
            let segment = slot.place.segment;
            self.slots.cover(seq, segment);
        }
        if ready_at < before.ready_at() {
            self.slots.hasten(seq, ready_at);
        }
        self.promote(successor);
    }

    fn promote(&mut self, successor: Option<u64>) {
        if let Some(slot) = successor.and_then(|seq| self.slots.get(seq)) {
            self.states.relist(slot);
        }
    }

    /// Lets go of `slots`, which are all of a stored page.
    pub fn page_out(&mut self, summary: Arc<PageSummary>, slots: &[Slot], ready: &ByLane, now: Timestamp) {
        for (lane, seqs) in ready.iter() {
            let first_pages = self.pages.lanes.set(lane, summary.number, true);
            self.exchange(lane, first_pages, seqs, [].into_iter());
        }
        slots.iter().for_each(|slot| self.states.uncount(slot, now));
        self.states.count_page(&summary, u64::wrapping_add);
        self.slots.drop_chunks(self.pages.size.seqs(summary.number));
        self.pages.page_out(summary);
    }

    pub fn page_in(
        &mut self,
        page: PageAt,
        mut slots: Vec<Slot>,
        hold: Weak<()>,
        now: Timestamp,
        total: &mut DiskUse,
    ) {
        let Some(summary) = self.pages.page_in(page.number, page.place, hold) else { return };
        // Only a forged page has slots that are not its own, or not in order.
        let mut seqs = self.pages.size.seqs(page.number);
        slots.retain(|slot| {
            let is_next = seqs.contains(&slot.seq);
            seqs.start = if is_next { slot.seq + 1 } else { seqs.start };
            is_next
        });
        self.states.count_page(&summary, u64::wrapping_sub);
        for disk_use in [&mut self.disk_use, total] {
            disk_use.add(&slots);
            disk_use.subtract_page(&summary);
        }
        for (lane, seqs) in ByLane::all(&slots, self.is_fifo(), now).iter() {
            let first_pages = self.pages.lanes.set(lane, page.number, false);
            self.exchange(lane, first_pages, [].into_iter(), seqs);
        }
        for slot in &slots {
            match is_plainly_ready(slot, now) {
                true => self.states.count_ready(slot),
                false => _ = self.states.change(None, Some(slot), now),
            }
        }
        self.slots.restore(slots);
    }

    /// For a page that a checkpoint lists.
    pub fn add_page(&mut self, summary: Arc<PageSummary>, total: &mut DiskUse) {
        self.states.count_page(&summary, u64::wrapping_add);
        self.disk_use.add_page(&summary);
        total.add_page(&summary);
        self.pages.page_out(summary);
    }

    /// For a lane that a checkpoint lists.
    pub fn add_lane(&mut self, lane: Lane, pages: RoaringTreemap) {
        let first_pages = self.pages.lanes.replace(lane, pages);
        self.exchange(lane, first_pages, [].into_iter(), [].into_iter());
    }

    /// Takes some of a lane's ready messages out of the order and puts others in, and moves its stand-in along.
    fn exchange(
        &mut self,
        lane: Lane,
        first_pages: [Option<u64>; 2],
        leaving: impl Iterator<Item = u64>,
        joining: impl Iterator<Item = u64>,
    ) {
        let [before, after] = first_pages.map(|page| page.map(|page| self.pages.size.seqs(page).start));
        self.states.order.exchange(lane, leaving.chain(before), joining.chain(after));
    }
}
