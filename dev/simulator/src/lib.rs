//! A deterministic simulator. From one seed it runs the real rules, log, checkpoints, compaction and recovery
//! on a simulated disk and clock, with tiny segments, and holds them to a plain model through every crash.

mod clients;
mod contents;
mod disk;
mod encryption;
mod endings;
mod keys;
mod model;
mod process;
mod queues;
mod run;
mod schedules;
mod topic;
#[cfg(test)]
mod upgrade;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, anyhow};

pub use disk::SyncSite;

/// What some runs went through.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Tally {
    pub power_cuts: u64,
    pub process_crashes: u64,
    /// Of either kind.
    pub crashes_in_recovery: u64,
    pub io_errors: u64,
    pub full_disks: u64,
    pub bit_flips: u64,
    pub refused_starts: u64,
    pub requests: u64,
    /// How many of each the audits have found.
    pub successors: u64,
    pub archived: u64,
    pub replayed: u64,
    pub scheduled: u64,
    pub filtered: u64,
    /// Conversions to a first or a new key that were seen to end.
    pub conversions: u64,
    /// Pages and blocks of runs that commands have asked for.
    pub index_reads: u64,
    pub sync_sites: BTreeSet<SyncSite>,
}

impl Tally {
    pub fn crashes(&self) -> u64 {
        self.power_cuts + self.process_crashes
    }
}

/// Runs one seed. The syncs at `skipped_sync` report success and do nothing, which shows what they are for.
pub fn simulate(seed: u64, skipped_sync: Option<SyncSite>, tally: &mut Tally) -> Result<()> {
    catch_unwind(AssertUnwindSafe(|| run::Run::new(seed, skipped_sync, tally).all()))
        .unwrap_or_else(|_| Err(anyhow!("it panicked")))
        .with_context(|| {
            format!("seed {seed} failed; repeat it with `scripts/simulate --first-seed {seed} --crashes 1`")
        })
}
