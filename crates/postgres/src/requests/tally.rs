//! A summary that the node adds up, since the database cannot group encrypted reasons.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use ackq_core::limits::SUMMARY_ROWS_MAX;
use ackq_core::{Fingerprint, QueueName, Summary, SummaryRow};

/// They take about 25 MiB. Groups that first appear after so many others count only toward the total.
const GROUPS_MAX: usize = 900_000;

#[derive(Default)]
pub struct Tally {
    total: u64,
    counts: HashMap<Fingerprint, u64>,
    /// Only these keep their text. Counts never fall, so a group can join them only when its text is at hand.
    largest: BTreeSet<(Reverse<u64>, Option<QueueName>, Option<String>)>,
}

impl Tally {
    pub fn add(&mut self, source: Option<QueueName>, reason: Option<String>) {
        self.total += 1;
        let texts = [source.as_ref().map(QueueName::as_str), reason.as_deref()];
        let group = Fingerprint::of(&texts.map(|text| text.unwrap_or_default().as_bytes()));
        if self.counts.len() >= GROUPS_MAX && !self.counts.contains_key(&group) {
            return;
        }
        let count = self.counts.entry(group).or_default();
        let mut row = (Reverse(*count), source, reason);
        self.largest.remove(&row);
        *count += 1;
        row.0 = Reverse(*count);
        self.largest.insert(row);
        if self.largest.len() > SUMMARY_ROWS_MAX {
            self.largest.pop_last();
        }
    }

    pub fn summary(self) -> Summary {
        let row = |(Reverse(count), source_queue, last_error)| SummaryRow { source_queue, last_error, count };
        let groups: Vec<_> = self.largest.into_iter().map(row).collect();
        let other = self.total - groups.iter().map(|row| row.count).sum::<u64>();
        Summary { total: self.total, groups, other }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_count_that_keeps_every_text() {
        let (mut tally, mut counts, mut random) =
            (Tally::default(), HashMap::new(), fastrand::Rng::with_seed(1));
        for _ in 0..10_000 {
            let source = random.bool().then(|| "jobs".parse().unwrap());
            let reason = Some(random.usize(..2 * SUMMARY_ROWS_MAX)).filter(|&n| n > 0).map(|n| n.to_string());
            *counts.entry((source.clone(), reason.clone())).or_default() += 1;
            tally.add(source, reason);
        }
        assert_eq!(tally.summary(), Summary::from_counts(counts));
    }
}
