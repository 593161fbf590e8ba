//! What a store measures of itself, for monitoring.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::ProjectName;

/// The upper bounds of a [`Histogram`]'s buckets. The last holds long polls.
const BOUNDS_MICROS: [u64; 15] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    5_000_000, 25_000_000,
];

#[derive(Debug, Clone, Default)]
pub struct Figures {
    /// How long it has taken to make changes durable, since the store was opened.
    pub syncs: Latencies,
    /// The space that the store takes up.
    pub disk_bytes: u64,
    /// It refuses sends for lack of space.
    pub is_full: bool,
    /// None without an encryption key. Otherwise about how many stored bytes are yet to be encrypted with it: zero once
    /// no earlier key is needed.
    pub unconverted_bytes: Option<u64>,
    /// None for a store whose index is a database's business.
    pub index: Option<IndexFigures>,
}

/// Of the parts of an index that are kept on disk: pages of messages, and runs of remembered IDs.
#[derive(Debug, Clone, Copy, Default)]
pub struct IndexFigures {
    pub disk_bytes: u64,
    /// How often a command has had to read one, since the store was opened.
    pub reads: u64,
}

/// In bytes, with the point at which sends are refused.
#[derive(Debug, Clone)]
pub struct StoreMemory {
    pub whole: Use,
    pub projects: BTreeMap<ProjectName, Use>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Use {
    pub used: u64,
    pub most: u64,
}

/// Counts durations with no lock, so that it can be on the path of every request.
#[derive(Debug, Default)]
pub struct Histogram {
    /// The last is for all that are longer than any bound.
    counts: [AtomicU64; BOUNDS_MICROS.len() + 1],
    sum_micros: AtomicU64,
}

#[derive(Debug, Clone, Default)]
pub struct Latencies {
    /// Each bound, and how many fell between it and the one before. The last has no bound.
    pub buckets: Vec<(Option<Duration>, u64)>,
    pub sum: Duration,
}

impl Histogram {
    pub fn observe(&self, duration: Duration) {
        let micros = duration.as_micros() as u64;
        self.counts[BOUNDS_MICROS.partition_point(|&bound| bound < micros)].fetch_add(1, Relaxed);
        self.sum_micros.fetch_add(micros, Relaxed);
    }

    pub fn read(&self) -> Latencies {
        let bounds = BOUNDS_MICROS.into_iter().map(Duration::from_micros).map(Some).chain([None]);
        Latencies {
            buckets: bounds.zip(self.counts.iter().map(|count| count.load(Relaxed))).collect(),
            sum: Duration::from_micros(self.sum_micros.load(Relaxed)),
        }
    }
}

impl Latencies {
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
    }
}
