//! Counts, peeks and purges.

use std::collections::HashMap;
use std::sync::Arc;

use ackq_core::limits::{BATCH_BYTES_MAX, BATCH_ITEMS_MAX};
use ackq_core::*;
use tokio_postgres::Row;

use super::search::Search;
use crate::database::{call, count, int, only};
use crate::node::Node;
use crate::page;
use crate::plan::key;

impl Node {
    /// Each queue's figures, once it has caught up with the time. Deleted queues are left out.
    pub async fn caught_up(&self, queues: &[QueueId]) -> Result<HashMap<QueueId, QueueStats>> {
        self.check_open()?;
        let (now, mut found) = (self.now(), HashMap::with_capacity(queues.len()));
        let mut behind = queues.to_vec();
        while !behind.is_empty() {
            let keys: Vec<_> = behind.drain(..).map(key).collect();
            for row in self.database.rows(call!("stats", keys, int(now.0), self.moment().1)).await? {
                let id = QueueId::from_bits(count(&row, "queue"));
                if row.get("is_behind") {
                    behind.push(id);
                } else {
                    found.insert(id, read_stats(&row, now));
                }
            }
            self.catch_up(&behind).await?;
        }
        Ok(found)
    }

    pub async fn stats(&self, queue: QueueId) -> Result<QueueStats> {
        self.caught_up(&[queue]).await?.remove(&queue).ok_or_else(|| Error::queue_not_found(queue))
    }

    pub async fn list(
        &self,
        project: &ProjectName,
        listing: &Listing,
    ) -> Result<Vec<(Arc<Queue>, QueueStats)>> {
        let listed = |catalog: &crate::catalog::Catalog| {
            let included = catalog.queues_of(project).filter(|queue| listing.includes(queue));
            Ok(included.take(listing.limit).cloned().collect::<Vec<_>>())
        };
        let queues = self.look(listed).await?;
        let found = self.caught_up(&queues.iter().map(|queue| queue.id).collect::<Vec<_>>()).await?;
        Ok(queues.into_iter().filter_map(|queue| found.get(&queue.id).map(|stats| (queue, *stats))).collect())
    }

    pub async fn usage(&self, project: &ProjectName) -> Result<Usage> {
        let counted = self.look(|catalog| Ok(catalog.usage(project))).await?;
        self.catch_up_all(Some(project)).await?;
        let row = self.database.row(call!("usage_of", project.as_str())).await?;
        let [messages, bytes, in_flight] = ["stored", "bytes", "in_flight"].map(|name| count(&row, name));
        Ok(Usage { messages, bytes, in_flight, ..counted })
    }

    /// A search of the messages that are in the queue now.
    pub(super) async fn search<'a>(&self, queue: QueueId, filter: &'a Filter) -> Result<Search<'a>> {
        filter.check()?;
        Ok(Search::new(queue, filter, 0..self.stats(queue).await?.next_seq))
    }

    pub async fn peek(&self, queue: &Queue, filter: &Filter, cursor: Option<u64>) -> Result<Peeked> {
        let mut search = self.search(queue.id, filter).await?;
        let most = search.left.min(BATCH_ITEMS_MAX as u64);
        search.seqs.start = cursor.map_or(0, |seq| seq.saturating_add(1));
        // One message more than the page holds shows whether there is a next page.
        (search.left, search.with_content, search.bytes_max) = (most + 1, true, BATCH_BYTES_MAX as u64 + 1);
        let (mut messages, mut bytes, mut last_seq) = (Vec::new(), 0, None);
        while let Some(found) = search.step(self).await? {
            for stored in found {
                bytes += stored.body.len()
                    + stored.publication.as_ref().map_or(0, |publication| publication.text_bytes())
                    + stored.attributes.values().map(|value| value.value.len()).sum::<usize>();
                if messages.len() as u64 == most || bytes > BATCH_BYTES_MAX {
                    return Ok(Peeked { messages, next_cursor: last_seq });
                }
                last_seq = Some(stored.seq);
                messages.push(page::peeked(stored, queue.kind, search.now));
            }
        }
        Ok(Peeked { messages, next_cursor: None })
    }

    pub async fn purge(&self, queue: QueueId, filter: &Filter) -> Result<u64> {
        self.look(|catalog| catalog.check_not_frozen()).await?;
        let mut search = self.search(queue, filter).await?;
        if filter.is_everything_so_far() {
            let before_seq = filter.before_seq.map(int);
            let purge = self.submit_call(queue, move |plan| {
                plan.queue_to_change(queue).map(|_| call!("purge_all", key(queue), before_seq))
            });
            if let Some(purged) = only(purge.await?)?.get::<_, Option<i64>>("purged") {
                return Ok(purged as u64);
            }
        }
        let mut purged = 0;
        while let Some(found) = search.step(self).await? {
            let (seqs, ids): (Vec<_>, Vec<_>) =
                found.iter().map(|stored| (int(stored.seq), stored.message_id)).unzip();
            if !seqs.is_empty() {
                let purge = self.submit_call(queue, move |plan| {
                    plan.queue_to_change(queue)
                        .map(|_| call!("purge_some", key(queue), seqs.clone(), ids.clone()))
                });
                purged += count(&only(purge.await?)?, "purged");
            }
        }
        Ok(purged)
    }
}

fn read_stats(row: &Row, now: Timestamp) -> QueueStats {
    let count = |name| count(row, name);
    let age = |name| row.get::<_, Option<i64>>(name).map(|at| now.since(Timestamp(at as u64)).as_secs());
    let lineup = || {
        let mut ready_by_priority = PriorityCounts::default();
        for (level, ready) in ready_by_priority.0.iter_mut().zip(page::column::<i64>(row, "ready_by_rank")) {
            *level = ready as u64;
        }
        ready_by_priority[Priority::DEFAULT] += count("ready") - count("ranked_ready");
        Lineup { ready_by_priority, active_groups: count("active_groups"), keyed: count("keyed") }
    };
    let [total, paused, failing] = ["schedules", "schedules_paused", "schedules_failing"].map(count);
    QueueStats {
        lineup: row.get::<_, bool>("is_standard").then(lineup),
        schedules: ScheduleCounts { total, paused, failing },
        counts: Counts { ready: count("ready"), in_flight: count("in_flight"), delayed: count("delayed") },
        oldest_age_seconds: age("oldest"),
        oldest_ready_age_seconds: age("ready_since"),
        expired: count("expired"),
        damaged: count("damaged"),
        next_seq: count("next_seq"),
        readers: row.get::<_, Option<i32>>("readers").map(|readers| readers as u32),
        passed_over: count("passed_over"),
        passed_on: count("passed_on"),
        totals: Totals {
            sent: count("sent"),
            acknowledged: count("acknowledged"),
            dead_lettered: count("dead_lettered"),
        },
    }
}
