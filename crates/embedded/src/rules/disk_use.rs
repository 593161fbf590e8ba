use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::page::PageSummary;
use super::slot::Slot;

/// What some messages cost on disk.
#[derive(Default)]
pub struct DiskUse {
    /// The bytes of their bodies in each segment that has any.
    pub segments: BTreeMap<u32, u64>,
    pub body_bytes: u64,
    /// A generous estimate of their bytes in a checkpoint.
    pub index_bytes: u64,
    /// The part of that which is their annotations, failure reasons above all.
    pub annotations_bytes: u64,
}

impl DiskUse {
    pub fn add(&mut self, slots: &[Slot]) {
        for run in slots.chunk_by(|a, b| a.place.segment == b.place.segment) {
            let bytes: u64 = run.iter().map(Slot::body_share).sum();
            *self.segments.entry(run[0].place.segment).or_default() += bytes;
            self.body_bytes += bytes;
            self.index_bytes += run.iter().map(Slot::weight).sum::<u64>();
            self.annotations_bytes += run.iter().map(Slot::annotations_weight).sum::<u64>();
        }
    }

    pub fn subtract(&mut self, slot: &Slot) {
        self.free(slot.place.segment, slot.body_share());
        self.index_bytes -= slot.weight();
        self.annotations_bytes -= slot.annotations_weight();
    }

    pub fn add_page(&mut self, page: &PageSummary) {
        for &(segment, bytes) in &page.body_bytes {
            *self.segments.entry(segment).or_default() += u64::from(bytes);
            self.body_bytes += u64::from(bytes);
        }
        self.index_bytes += u64::from(page.index_bytes);
        self.annotations_bytes += u64::from(page.annotations_bytes);
    }

    pub fn subtract_page(&mut self, page: &PageSummary) {
        page.body_bytes.iter().for_each(|&(segment, bytes)| self.free(segment, bytes.into()));
        self.index_bytes -= u64::from(page.index_bytes);
        self.annotations_bytes -= u64::from(page.annotations_bytes);
    }

    pub fn subtract_all(&mut self, part: &DiskUse) {
        part.segments.iter().for_each(|(&segment, &bytes)| self.free(segment, bytes));
        self.index_bytes -= part.index_bytes;
        self.annotations_bytes -= part.annotations_bytes;
    }

    fn free(&mut self, segment: u32, bytes: u64) {
        self.body_bytes -= bytes;
        if let Entry::Occupied(mut live) = self.segments.entry(segment) {
            *live.get_mut() -= bytes;
            if *live.get() == 0 {
                live.remove();
            }
        }
    }
}
