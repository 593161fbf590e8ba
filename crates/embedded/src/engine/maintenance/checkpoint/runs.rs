//! One table's runs in a checkpoint. The sealed ones are merged with some of the newest into one, and the rest are listed.

use std::collections::VecDeque;
use std::sync::Arc;

use ackq_core::{QueueId, Timestamp};

use super::super::task::Result;
use super::merge::{Merge, read};
use super::output::{Output, Purpose, Records, Replacement};
use crate::rules::{Part, QueueSnapshot, RawEntry, Record, Run, Table};

/// A run is merged once the newer ones are so many times as large. Each send asks every run, so there must be few.
const MERGE_RATIO: u64 = 7;
/// A merge delays the end of its checkpoint, and memory grows meanwhile. It makes no larger run than so many segments,
/// or than a quarter of the store's memory.
const RUN_SEGMENTS_MAX: u64 = 32;
const PARTS_PER_SEGMENT: u64 = 64;
const BLOCKS_PER_SEGMENT: u64 = 2048;
const BLOCK_BYTES_MIN: u64 = 256;

pub struct RunWriting {
    queue: QueueId,
    table: Table,
    segment_bytes: u64,
    /// The runs that are left, oldest first.
    runs: VecDeque<Arc<Run>>,
    /// How many of the newest are merged.
    merged: usize,
    outdated_through: Timestamp,
    /// The parts of the run that it is making.
    parts: Vec<Arc<Part>>,
    merge: Option<Merge>,
    has_no_room: bool,
}

impl RunWriting {
    /// None if there are no runs.
    pub fn new(
        queue: &QueueSnapshot,
        table: Table,
        now: Timestamp,
        segment_bytes: u64,
        memory_bytes: u64,
    ) -> Option<Self> {
        let runs = Some(queue.runs[table as usize].all()).filter(|runs| !runs.is_empty())?;
        Some(Self {
            queue: queue.definition.id,
            table,
            segment_bytes,
            runs: runs.iter().cloned().collect(),
            merged: merged_count(runs, (memory_bytes / 4).min(RUN_SEGMENTS_MAX * segment_bytes)),
            outdated_through: table.outdated_through(&queue.definition.settings, now),
            parts: Vec::new(),
            merge: None,
            has_no_room: false,
        })
    }

    /// Does a little. At the end it gives the remaining records.
    pub fn step(&mut self, output: &mut Output) -> Result<Option<Records>> {
        if self.runs.len() > self.merged {
            self.keep_some(output)?;
        } else if !self.runs.is_empty() && !self.has_no_room {
            self.merge_some(output)?;
        } else {
            let (queue, table) = (self.queue, self.table);
            let sealed = std::mem::take(&mut self.runs).into_iter();
            return Ok(Some(Box::new(
                sealed.flat_map(move |run| table.records(queue, run.sealed_entries())),
            )));
        }
        Ok(None)
    }

    /// Goes through the oldest run up to a part that has to move, and moves that.
    fn keep_some(&mut self, output: &mut Output) -> Result<()> {
        let run = self.runs[0].clone();
        for part in run.parts().skip(self.parts.len()) {
            if part.places().any(|place| output.victims.hold(place)) {
                let moved = self.store(&read(part, output)?, Purpose::Moved, output);
                self.parts.push(moved.unwrap_or_else(|| part.clone()));
                return Ok(());
            }
            self.parts.push(part.clone());
        }
        if run.parts().zip(&self.parts).all(|(old, new)| Arc::ptr_eq(old, new)) {
            self.parts.clear();
            self.runs.pop_front();
            self.list(&run, output);
        } else {
            self.replace(1, output);
        }
        Ok(())
    }

    fn merge_some(&mut self, output: &mut Output) -> Result<()> {
        let merge = self.merge.get_or_insert_with(|| Merge::of(&self.runs));
        let part_bytes = (self.segment_bytes / PARTS_PER_SEGMENT).max(4 * BLOCK_BYTES_MIN) as usize;
        if merge.bytes < part_bytes && merge.advance(self.outdated_through, output)? {
            return Ok(());
        }
        let entries = merge.take(part_bytes);
        if entries.is_empty() {
            self.replace(self.runs.len(), output);
        } else if let Some(part) = self.store(&entries, Purpose::New, output) {
            self.parts.push(part);
        } else {
            // The stored runs stay as they are, and the sealed ones become part of the checkpoint itself.
            self.merged = self.runs.iter().filter(|run| run.is_sealed()).count();
            (self.parts, self.merge, self.has_no_room) = (Vec::new(), None, true);
        }
        Ok(())
    }

    fn store(&self, entries: &[RawEntry], purpose: Purpose, output: &mut Output) -> Option<Arc<Part>> {
        let block_bytes = (self.segment_bytes / BLOCKS_PER_SEGMENT).max(BLOCK_BYTES_MIN) as usize;
        Part::store(entries, block_bytes, |bytes| output.store(bytes, purpose)).map(Arc::new)
    }

    /// The parts so far take the place of the oldest `count` runs.
    fn replace(&mut self, count: usize, output: &mut Output) {
        let (old, parts): (Vec<_>, _) = (self.runs.drain(..count).collect(), std::mem::take(&mut self.parts));
        let newest = old.iter().map(|run| run.newest).max().filter(|_| !parts.is_empty());
        let new = newest.map(|newest| Arc::new(Run::stored(newest, parts)));
        new.iter().for_each(|run| self.list(run, output));
        output.runs.push(Replacement { queue: self.queue, table: self.table, old, new });
    }

    fn list(&self, run: &Run, output: &mut Output) {
        output.index_use.add(run.parts().flat_map(|part| part.places()));
        let parts = run.parts().map(|part| part.place).collect();
        output.record(&Record::Remembered {
            queue: self.queue,
            table: self.table,
            newest: run.newest,
            parts,
        });
    }
}

/// How many of the newest runs to merge: the sealed ones, and with them those that have become small beside the newer.
fn merged_count(runs: &[Arc<Run>], bytes_max: u64) -> usize {
    let (mut count, mut newer_bytes) = (0, 0);
    for (run, seen) in runs.iter().rev().zip(1..) {
        let (bytes, all) = (run.disk_bytes(), newer_bytes + run.disk_bytes());
        if !run.is_sealed() && (count == 0 || all > bytes_max || bytes >= bytes_max / 2) {
            break;
        }
        if run.is_sealed() || newer_bytes >= MERGE_RATIO * bytes || all >= bytes_max / 2 {
            count = seen;
        }
        newer_bytes = all;
    }
    count
}
