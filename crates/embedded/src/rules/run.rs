//! Older idempotency entries, in runs that never change and are dropped whole.
//!
//! A stored run is sorted by key and cut into *parts*. A part is some blocks of entries, which stay on disk, and an index
//! with a filter and the blocks' first keys, which is kept in memory. This is the disk format.

use std::sync::Arc;

use ackq_core::{Fingerprint, Timestamp};
use bytes::Bytes;
use xorf::{Filter, Xor16};

use super::expiring_map::Entry;
use super::idempotency::IdempotencyUse;
use super::slot::Place;

/// A part besides its filter and its list of blocks.
const PART_BYTES: u64 = 160;

/// An entry whose value is encoded.
pub type RawEntry = Entry<Bytes>;

pub type Batches = Box<dyn Iterator<Item = Vec<RawEntry>> + Send>;

/// What runs are sorted by.
pub fn rank(key: Fingerprint) -> u128 {
    u128::from_be_bytes(key.0)
}

/// A table that takes no more entries, and waits for a checkpoint to store it.
pub trait Sealed: Send + Sync {
    /// The key's latest entry.
    fn find(&self, key: Fingerprint) -> Option<RawEntry>;
    /// The latest entry of each key, in order.
    fn batches(self: Arc<Self>) -> Batches;
}

pub struct Run {
    /// No entry is newer.
    pub newest: Timestamp,
    pub(super) contents: RunContents,
    pub(super) used: IdempotencyUse,
}

pub enum RunContents {
    Sealed(Arc<dyn Sealed>),
    /// Each part with the rank of its first key.
    Stored(Vec<(u128, Arc<Part>)>),
}

/// What a run can say of a key without reading anything.
pub enum Lead {
    Found(RawEntry),
    /// One key in 65,536 that is not in the run also gets this.
    InBlock(Place),
}

impl Run {
    /// The parts are in order.
    pub fn stored(newest: Timestamp, parts: Vec<Arc<Part>>) -> Self {
        let places = parts.iter().flat_map(|part| part.places());
        let stored_bytes = places.map(|place| u64::from(place.len)).sum();
        let bytes = parts.iter().map(|part| part.memory_bytes()).sum();
        let used = IdempotencyUse { bytes, stored_bytes, weight: 40 + 12 * parts.len() as u64, attempts: 0 };
        let ranked = parts.into_iter().map(|part| (rank(part.blocks[0].0), part));
        Self { newest, contents: RunContents::Stored(ranked.collect()), used }
    }

    /// None while it is only sealed.
    pub fn parts(&self) -> impl Iterator<Item = &Arc<Part>> {
        let parts = if let RunContents::Stored(parts) = &self.contents { &parts[..] } else { &[] };
        parts.iter().map(|(_, part)| part)
    }

    pub fn is_sealed(&self) -> bool {
        matches!(self.contents, RunContents::Sealed(_))
    }

    /// In order. None once it is stored.
    pub fn sealed_entries(&self) -> Batches {
        match &self.contents {
            RunContents::Sealed(table) => table.clone().batches(),
            RunContents::Stored(_) => Box::new(std::iter::empty()),
        }
    }

    /// What it takes on disk, or will.
    pub fn disk_bytes(&self) -> u64 {
        self.used.stored_bytes.max(self.used.weight)
    }

    pub(super) fn search(&self, keys: &[Fingerprint], mut visit: impl FnMut(Fingerprint, Lead)) {
        let parts = match &self.contents {
            RunContents::Stored(parts) => parts,
            RunContents::Sealed(table) => {
                let found = keys.iter().filter_map(|&key| table.find(key));
                return found.for_each(|entry| visit(entry.key, Lead::Found(entry)));
            }
        };
        let part_of = |&key: &Fingerprint| {
            let after = parts.partition_point(|(first, _)| *first <= rank(key));
            Some((key, &*parts.get(after.checked_sub(1)?)?.1))
        };
        // In a loop of their own, the filters' cache misses overlap.
        let mut suspects: Vec<_> = keys.iter().filter_map(part_of).collect();
        suspects.retain(|&(key, part)| part.filter.contains(&filter_key(key)));
        for (key, part) in suspects {
            let after = part.blocks.partition_point(|(first, _)| rank(*first) <= rank(key));
            visit(key, Lead::InBlock(part.blocks[after.saturating_sub(1)].1));
        }
    }
}

pub struct Part {
    /// Of its index.
    pub place: Place,
    /// Each with its first key. There is at least one.
    blocks: Box<[(Fingerprint, Place)]>,
    filter: Xor16,
}

type Index<'a> = (Vec<(Fingerprint, Place)>, u64, &'a [u8]);

impl Part {
    /// Stores sorted entries, of which there is at least one, unless `store` fails for one of the blobs.
    pub fn store(
        entries: &[RawEntry],
        block_bytes: usize,
        mut store: impl FnMut(&[u8]) -> Option<Place>,
    ) -> Option<Self> {
        let (mut blocks, mut bytes, mut rest) = (Vec::new(), Vec::new(), entries.iter());
        while let Some(first) = rest.as_slice().first() {
            while bytes.len() < block_bytes
                && let Some(Entry { key, at, value }) = rest.next()
            {
                bytes.extend_from_slice(&key.0);
                crate::encode_into(&mut bytes, &(at, value));
            }
            blocks.push((first.key, store(&bytes)?));
            bytes.clear();
        }
        let mut keys: Vec<_> = entries.iter().map(|entry| filter_key(entry.key)).collect();
        keys.sort_unstable();
        keys.dedup();
        let filter = Xor16::from(keys);
        let fingerprints: Bytes = filter.fingerprints.iter().flat_map(|print| print.to_le_bytes()).collect();
        crate::encode_into(&mut bytes, &(&blocks, filter.seed, fingerprints));
        Some(Self { place: store(&bytes)?, blocks: blocks.into(), filter })
    }

    pub fn from_index(place: Place, bytes: &[u8]) -> Option<Self> {
        let (blocks, seed, fingerprints): Index<'_> = postcard::from_bytes(bytes).ok()?;
        let fingerprints: Box<[_]> =
            fingerprints.as_chunks().0.iter().map(|print| u16::from_le_bytes(*print)).collect();
        let filter = Xor16 { seed, block_length: fingerprints.len() / 3, fingerprints };
        (filter.block_length > 0 && !blocks.is_empty()).then(|| Self { place, blocks: blocks.into(), filter })
    }

    pub fn blocks(&self) -> impl Iterator<Item = Place> {
        self.blocks.iter().map(|(_, place)| *place)
    }

    /// Of all its blobs.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.blocks().chain([self.place])
    }

    fn memory_bytes(&self) -> u64 {
        PART_BYTES + (size_of_val(&*self.blocks) + size_of_val(&*self.filter.fingerprints)) as u64
    }
}

/// Ends early at bytes that are not an entry, which checksums rule out.
pub fn block_entries(block: &Bytes) -> impl Iterator<Item = RawEntry> {
    let mut rest = &block[..];
    std::iter::from_fn(move || {
        let (key, after_key) = rest.split_first_chunk()?;
        let ((at, value), after): ((Timestamp, &[u8]), _) = postcard::take_from_bytes(after_key).ok()?;
        rest = after;
        Some(Entry { key: Fingerprint(*key), at, value: block.slice_ref(value) })
    })
}

/// The keys of one part agree in their first bits, so this takes the last.
fn filter_key(key: Fingerprint) -> u64 {
    rank(key) as u64
}

/// One table's runs, oldest first. Cheap to clone.
#[derive(Clone, Default)]
pub struct Runs {
    list: Arc<[Arc<Run>]>,
    pub(super) used: IdempotencyUse,
    /// When the first to be out of date had its last entry.
    pub(super) first_end: Option<Timestamp>,
}

impl Runs {
    pub fn all(&self) -> &[Arc<Run>] {
        &self.list
    }

    pub(super) fn are(&self, other: &Self) -> bool {
        (self.list.is_empty() && other.list.is_empty()) || Arc::ptr_eq(&self.list, &other.list)
    }

    /// Gives the runs as they were, which may take a while to drop.
    pub(super) fn change(&mut self, change: impl FnOnce(&mut Vec<Arc<Run>>)) -> Self {
        let mut list = self.list.to_vec();
        change(&mut list);
        let used = list.iter().fold(IdempotencyUse::default(), |all, run| all + run.used);
        let first_end = list.iter().map(|run| run.newest).min();
        std::mem::replace(self, Self { list: list.into(), used, first_end })
    }
}
