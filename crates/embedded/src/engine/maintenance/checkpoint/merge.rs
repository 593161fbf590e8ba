//! The latest entry of each key in some runs, in order and a few at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use ackq_core::Timestamp;

use super::super::task::Result;
use super::output::Output;
use crate::rules::{Batches, Part, RawEntry, Run, rank};

/// An entry's key, its time and the length of its value.
const ENTRY_BYTES: usize = 24;

pub struct Merge {
    /// From the newest run to the oldest.
    inputs: Vec<Input>,
    merged: VecDeque<RawEntry>,
    /// Of those.
    pub bytes: usize,
}

/// What is left of a run, which is either sealed or stored.
struct Input {
    at_hand: VecDeque<RawEntry>,
    sealed: Batches,
    parts: VecDeque<Arc<Part>>,
}

impl Merge {
    pub fn of(runs: &VecDeque<Arc<Run>>) -> Self {
        let input = |run: &Arc<Run>| Input {
            at_hand: VecDeque::new(),
            sealed: run.sealed_entries(),
            parts: run.parts().cloned().collect(),
        };
        Self { inputs: runs.iter().rev().map(input).collect(), merged: VecDeque::new(), bytes: 0 }
    }

    /// Merges as far as the entries at hand reach, and drops those that are out of date. False at the end.
    pub fn advance(&mut self, outdated_through: Timestamp, output: &mut Output) -> Result<bool> {
        for Input { at_hand, sealed, parts } in
            self.inputs.iter_mut().filter(|input| input.at_hand.is_empty())
        {
            let stored = parts.pop_front().map(|part| read(&part, output)).transpose()?;
            *at_hand = stored.or_else(|| sealed.next()).unwrap_or_default().into();
        }
        let lasts = self.inputs.iter().filter_map(|input| input.at_hand.back());
        let Some(reach) = lasts.map(|last| rank(last.key)).min() else { return Ok(false) };
        let mut batch = Vec::new();
        for Input { at_hand, .. } in &mut self.inputs {
            batch.extend(at_hand.drain(..at_hand.partition_point(|entry| rank(entry.key) <= reach)));
        }
        batch.sort_by_key(|entry| rank(entry.key));
        batch.dedup_by_key(|entry| entry.key);
        batch.retain(|entry| entry.at > outdated_through);
        self.bytes += batch.iter().map(entry_bytes).sum::<usize>();
        self.merged.extend(batch);
        Ok(true)
    }

    pub fn take(&mut self, bytes: usize) -> Vec<RawEntry> {
        let (left, mut entries) = (self.bytes.saturating_sub(bytes), Vec::new());
        while self.bytes > left
            && let Some(entry) = self.merged.pop_front()
        {
            self.bytes -= entry_bytes(&entry);
            entries.push(entry);
        }
        entries
    }
}

pub fn read(part: &Part, output: &mut Output) -> Result<Vec<RawEntry>> {
    output.read(part.blocks().map(|place| u64::from(place.len)).sum(), |reader| reader.entries(part))
}

fn entry_bytes(entry: &RawEntry) -> usize {
    ENTRY_BYTES + entry.value.len()
}
