//! What a queue's runs hold of a batch's deduplication IDs and of its idempotency key or producer. They are searched
//! before the batch is sent, with no lock held.

use ackq_core::{Admitted, Batch, Fingerprint};
use bytes::Bytes;
use hashbrown::HashMap;

use super::Rules;
use super::expiring_map::Entry;
use super::idempotency::{Original, Remembered, Reply, Table};
use super::run::{Lead, Runs, block_entries};
use super::slot::Place;

#[derive(Default)]
pub struct Recall {
    /// Of deduplication IDs, and of replies.
    runs: [Runs; 2],
    /// For each of those, from the oldest run to the newest.
    leads: [Vec<(Fingerprint, Lead)>; 2],
    pub(super) originals: HashMap<Fingerprint, Entry<Original>>,
    pub(super) reply: Option<Entry<Reply>>,
}

impl Rules {
    /// None if there is no run to search.
    pub fn start_recall(&self, batch: &Batch) -> Option<Recall> {
        let runs = self.runs_for(batch);
        let has_any = runs.iter().flatten().any(|runs| !runs.all().is_empty());
        has_any
            .then(|| Recall { runs: runs.map(|runs| runs.cloned().unwrap_or_default()), ..Recall::default() })
    }

    /// False if the runs have changed since they were searched.
    pub fn is_current(&self, batch: &Batch, recall: &Recall) -> bool {
        self.runs_for(batch)
            .iter()
            .zip(&recall.runs)
            .all(|(runs, searched)| runs.is_none_or(|runs| runs.are(searched)))
    }

    fn runs_for(&self, batch: &Batch) -> [Option<&Runs>; 2] {
        tables(batch).map(|table| {
            table.and_then(|table| Some(self.queue(batch.queue()).ok()?.idempotency.runs(table)))
        })
    }
}

fn tables(batch: &Batch) -> [Option<Table>; 2] {
    let has_ids = batch.messages().iter().any(|admitted| admitted.dedup_key().is_some());
    [has_ids.then_some(Table::Dedup), batch.guard().map(|guard| Table::of_replies(guard.sequence))]
}

impl Recall {
    pub fn is_needed_for(batch: &Batch) -> bool {
        tables(batch) != [None; 2]
    }

    /// Asks the filters, and gives the blocks that have to be read for [`Self::finish`].
    pub fn search(&mut self, batch: &Batch) -> Vec<Place> {
        let ids: Vec<_> = batch.messages().iter().filter_map(Admitted::dedup_key).collect();
        let guard = batch.guard().map(|guard| guard.key);
        for ((runs, leads), keys) in self.runs.iter().zip(&mut self.leads).zip([&ids[..], guard.as_slice()]) {
            runs.all().iter().for_each(|run| run.search(keys, |key, lead| leads.push((key, lead))));
        }
        let block = |(_, lead): &(_, Lead)| if let Lead::InBlock(place) = lead { Some(*place) } else { None };
        self.leads.iter().flatten().filter_map(block).collect()
    }

    pub fn finish(&mut self, blocks: Vec<Bytes>) {
        let mut blocks = blocks.into_iter();
        let mut follow = |(key, lead)| match lead {
            Lead::Found(entry) => Some(entry),
            Lead::InBlock(_) => block_entries(&blocks.next()?).find(|entry| entry.key == key),
        };
        let [ids, replies] = std::mem::take(&mut self.leads);
        let originals =
            ids.into_iter().filter_map(&mut follow).filter_map(|entry| Original::decode_entry(&entry));
        self.originals = originals.map(|entry| (entry.key, entry)).collect();
        self.reply =
            replies.into_iter().filter_map(follow).last().and_then(|entry| Reply::decode_entry(&entry));
    }
}
