//! A page is the slots of one stretch of sequence numbers, which a checkpoint stores as a blob of their own. While it is
//! *paged out*, only its summary is in memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ackq_core::limits::SEQ_BITS;
use ackq_core::{MessageState, Priority, Timestamp};
use serde::{Deserialize, Serialize};

use super::open_slots::CHUNK_BITS;
use super::slot::{Place, Slot};
use super::slots::Chunk;

const PAGE_BITS_MAX: u32 = 10;
/// A segment has this much for each slot of a page, which is thrice what the longest reason takes.
const SEGMENT_BYTES_PER_SLOT: u64 = 8 << 10;
/// A summary, and its entries in the trees that find it.
const SUMMARY_BYTES: u64 = 320;

/// How many sequence numbers a page spans. It follows from the size of a store's segments.
#[derive(Clone, Copy)]
pub struct PageSize {
    bits: u32,
}

impl Default for PageSize {
    fn default() -> Self {
        Self { bits: PAGE_BITS_MAX }
    }
}

impl PageSize {
    pub fn within(segment_bytes: u64) -> Self {
        Self { bits: (segment_bytes / SEGMENT_BYTES_PER_SLOT).max(2).ilog2().min(PAGE_BITS_MAX) }
    }

    pub fn slots(self) -> u64 {
        1 << self.bits
    }

    pub fn number_of(self, seq: u64) -> u64 {
        seq >> self.bits
    }

    pub fn is_possible(self, number: u64) -> bool {
        number < self.number_of(1 << SEQ_BITS)
    }

    pub fn seqs(self, number: u64) -> Range<u64> {
        number << self.bits..(number + 1) << self.bits
    }

    /// No chunk lies in two pages.
    pub(super) fn chunk_bits(self) -> u32 {
        self.bits.min(CHUNK_BITS)
    }
}

/// This is the disk format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PageSummary {
    pub number: u64,
    pub place: Place,
    /// By the rank of their priority.
    pub(super) ready: [u16; Priority::HIGHEST.get() as usize],
    pub(super) delayed: u16,
    pub(super) oldest: Timestamp,
    pub(super) first_ready_at: Timestamp,
    /// When the first of the delayed ones is due.
    pub(super) next_visible_at: Timestamp,
    /// For each segment that has any of their bodies.
    pub(super) body_bytes: Box<[(u32, u32)]>,
    pub(super) index_bytes: u32,
    pub(super) annotations_bytes: u32,
}

impl PageSummary {
    /// Stands for a page until it is read, which has to be before any command runs.
    pub fn unknown(number: u64, place: Place) -> Self {
        Self { number, place, ..Self::default() }
    }

    /// The slots are past [`resident_until`].
    pub fn of(number: u64, place: Place, slots: &[Slot], now: Timestamp) -> Self {
        let mut summary = Self {
            oldest: Timestamp(u64::MAX),
            first_ready_at: Timestamp(u64::MAX),
            ..Self::unknown(number, place)
        };
        for slot in slots {
            if slot.state(now) == MessageState::Ready {
                summary.ready[usize::from(slot.priority.rank())] += 1;
            } else {
                let earlier = if summary.delayed > 0 { summary.next_visible_at } else { slot.visible_at };
                (summary.delayed, summary.next_visible_at) =
                    (summary.delayed + 1, earlier.min(slot.visible_at));
            }
            summary.oldest = summary.oldest.min(slot.aged_from);
            summary.first_ready_at = summary.first_ready_at.min(slot.ready_at());
            summary.index_bytes += slot.weight() as u32;
            summary.annotations_bytes += slot.annotations_weight() as u32;
        }
        let mut body_bytes = BTreeMap::<u32, u32>::new();
        for run in slots.chunk_by(|a, b| a.place.segment == b.place.segment) {
            let bytes = body_bytes.entry(run[0].place.segment).or_default();
            *bytes = bytes.saturating_add(run.iter().map(Slot::body_share).sum::<u64>() as u32);
        }
        Self { body_bytes: body_bytes.into_iter().collect(), ..summary }
    }

    pub(super) fn messages(&self) -> u64 {
        self.ready.iter().chain([&self.delayed]).map(|&count| u64::from(count)).sum()
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        SUMMARY_BYTES + size_of_val(&*self.body_bytes) as u64
    }
}

/// Until when these slots cannot be paged out, unless they change. A summary knows nothing of claims, keys or damage,
/// nor of which FIFO groups a hidden message blocks.
pub fn resident_until(slots: &[Slot], is_fifo: bool) -> Timestamp {
    let until = |slot: &Slot| match slot.is_damaged() || slot.held_key().is_some() {
        true => Timestamp(u64::MAX),
        false if is_fifo || slot.claim != 0 => slot.visible_at,
        false => Timestamp::default(),
    };
    slots.iter().map(until).max().unwrap_or_default()
}

/// Some of a queue's slots, as they were when it was taken.
#[derive(Clone)]
pub enum Portion {
    Resident(Chunk),
    PagedOut(Arc<PageSummary>),
}

impl Portion {
    /// `has_any` is asked about ranges of segments.
    pub fn may_have_bodies_in(&self, has_any: impl Fn(std::ops::RangeInclusive<u32>) -> bool) -> bool {
        match self {
            Self::Resident(chunk) => has_any(chunk.segments()),
            Self::PagedOut(page) => page.body_bytes.iter().any(|&(segment, _)| has_any(segment..=segment)),
        }
    }
}
