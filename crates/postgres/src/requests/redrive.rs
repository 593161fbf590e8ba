//! Redrives. Any node may take the next step of one; of two that try, the second finds it taken.

use std::sync::Arc;
use std::time::Duration;

use ackq_core::limits::{BATCH_BYTES_MAX, REDRIVES_KEPT};
use ackq_core::*;
use tokio_postgres::Row;
use uuid::Uuid;

use super::search::Search;
use crate::catalog::Catalog;
use crate::cipher::Cipher;
use crate::database::{call, count, int, only};
use crate::node::{Node, wait_or_timeout};
use crate::page::unreadable;
use crate::plan::key;

const PAUSE_MAX: Duration = Duration::from_secs(1);

const STATUSES: [(RedriveStatus, &str); 4] = [
    (RedriveStatus::Running, "running"),
    (RedriveStatus::Completed, "completed"),
    (RedriveStatus::Cancelled, "cancelled"),
    (RedriveStatus::Failed, "failed"),
];

pub fn status_name(status: RedriveStatus) -> &'static str {
    STATUSES.iter().find(|(known, _)| *known == status).map_or("", |(_, name)| name)
}

/// A row of `redrives`.
pub struct Task {
    pub progress: Redrive,
    pub plan: RedrivePlan,
    pub next_seq: u64,
    pub end_seq: u64,
    pace: RedrivePace,
}

impl Task {
    pub fn new(row: &Row, cipher: &Cipher) -> Result<Self> {
        let plan: RedrivePlan = cipher.decrypt_json("plan", row.get("plan"))?;
        let status = STATUSES.iter().find(|(_, name)| *name == row.get::<_, &str>("status"));
        let progress = Redrive {
            id: row.get("id"),
            status: status.ok_or(()).map_err(unreadable)?.0,
            moved: count(row, "moved"),
            total: count(row, "total"),
            started_at: Timestamp(count(row, "started_at")),
            to: plan.to.clone(),
            rate_per_second: plan.rate_per_second,
            copy: plan.copy,
            failure: row
                .get::<_, Option<&[u8]>>("failure")
                .map(|failure| cipher.decrypt_json("failure", failure))
                .transpose()?,
        };
        let [next_seq, end_seq, paced_from, paced_moved] =
            ["next_seq", "end_seq", "paced_from", "paced_moved"].map(|name| count(row, name));
        Ok(Self {
            progress,
            plan,
            next_seq,
            end_seq,
            pace: RedrivePace { since: Timestamp(paced_from), moved: paced_moved },
        })
    }
}

impl Node {
    pub async fn start_redrive(&self, queue: QueueId, plan: RedrivePlan) -> Result<Redrive> {
        plan.check()?;
        let source = self.look(|catalog| check_plan(catalog, queue, &plan)).await?;
        let stats = self.stats(queue).await?;
        let (mut seqs, mut total) = (0..stats.next_seq, stats.counts.total());
        let mut bytes = 0;
        if !plan.filter.is_everything() || plan.copy {
            let mut search =
                Search { is_sound: true, skips_replays: plan.copy, ..Search::new(queue, &plan.filter, seqs) };
            (seqs, total) = (0..0, 0);
            while let Some(found) = search.step(self).await? {
                for stored in found {
                    (seqs, total) =
                        (if total == 0 { stored.seq } else { seqs.start }..stored.seq + 1, total + 1);
                }
            }
            bytes = search.bytes;
        }
        if plan.copy {
            let (used, limits) =
                (self.usage(&source.project).await?, self.catalog.read().limits(&source.project));
            limits.check(Limit::StoredMessages, used.messages, total)?;
            limits.check(Limit::StoredBytes, used.bytes, bytes)?;
        }
        let progress @ Redrive { id, status, started_at, .. } =
            plan.progress(Uuid::new_v4(), total, self.now());
        let stored_plan = self.database.cipher.encrypt_json("plan", &plan);
        let start = self.submit_call(queue, move |transaction| {
            transaction.queue_to_change(queue)?;
            Ok(call!(
                "start_redrive",
                key(queue),
                id,
                status_name(status),
                int(total),
                int(started_at.0),
                int(seqs.start),
                int(seqs.end),
                stored_plan.clone(),
                REDRIVES_KEPT as i32,
            ))
        });
        if !only(start.await?)?.get::<_, bool>(0) {
            return Err(Error::redrive_running(&source.name));
        }
        self.redrive_now.notify_one();
        Ok(progress)
    }

    /// Oldest first.
    pub async fn redrives(&self, queue: QueueId) -> Result<Vec<Task>> {
        self.look(|catalog| catalog.queue(queue).map(drop)).await?;
        self.database
            .rows(call!("redrives_of", key(queue)))
            .await?
            .iter()
            .map(|row| Task::new(row, &self.database.cipher))
            .collect()
    }

    pub async fn cancel_redrive(&self, queue: &Queue, id: Option<Uuid>) -> Result<Redrive> {
        let (name, queue) = (&queue.name, queue.id);
        let cancel = self.submit_call(queue, move |plan| {
            plan.queue_to_change(queue).map(|_| call!("cancel_redrive", key(queue), id))
        });
        Ok(Task::new(
            cancel.await?.first().ok_or_else(|| Error::redrive_not_found(name))?,
            &self.database.cipher,
        )?
        .progress)
    }

    pub async fn keep_redriving(self: Arc<Self>) {
        loop {
            let mut pause = PAUSE_MAX;
            for row in self.database.rows(call!("running_redrives")).await.unwrap_or_default() {
                let step = self.step_redrive(QueueId::from_bits(count(&row, "queue"))).await;
                pause = pause.min(step.unwrap_or(PAUSE_MAX));
            }
            if !pause.is_zero() {
                wait_or_timeout(&self.redrive_now, pause).await;
            }
        }
    }

    /// Says how long until the next step.
    async fn step_redrive(&self, queue: QueueId) -> Result<Duration> {
        let running =
            self.redrives(queue).await?.pop().filter(|task| task.progress.status == RedriveStatus::Running);
        let Some(task) = running else { return Ok(PAUSE_MAX) };
        let most = match task.pace.allowance(&task.progress, self.now()) {
            Ok(most) => most,
            Err(due) => return Ok(due.since(self.now())),
        };
        let (id, asked) = (task.progress.id, task.plan);
        self.stats(queue).await?;
        let whole = Search::new(queue, &asked.filter, task.next_seq..task.end_seq);
        let mut search = Search {
            left: most,
            is_sound: true,
            skips_replays: asked.copy,
            bytes_max: BATCH_BYTES_MAX as u64,
            ..whole
        };
        let (found, next_seq) = (search.step(self).await?.unwrap_or_default(), search.seqs.start);
        let step = self.submit_call(queue, move |plan| {
            let source = plan.queue_to_change(queue)?;
            let (mut seqs, mut targets, mut names, mut failure) = (Vec::new(), Vec::new(), Vec::new(), None);
            for stored in &found {
                match plan.catalog.redrive_destination(source, &asked, stored.source_queue.as_ref()) {
                    Ok(target) => {
                        seqs.push(int(stored.seq));
                        targets.push(key(target));
                        names.push(plan.queue(target)?.name.to_string());
                    }
                    Err(why) => failure = Some(why),
                }
            }
            let (gives_up, failure) = (
                failure.is_some() && asked.to.is_some(),
                failure.as_ref().map(|why| plan.cipher.encrypt_json("failure", why)),
            );
            let (from, next_seq) = (int(task.next_seq), int(next_seq));
            Ok(call!(
                "advance_redrive",
                key(queue),
                id,
                from,
                next_seq,
                seqs,
                targets,
                names,
                if asked.copy {
                    "copy"
                } else if asked.as_new {
                    "as new"
                } else {
                    "redrive"
                },
                failure,
                gives_up
            ))
        });
        step.await.map(|_| Duration::ZERO)
    }
}

/// Gives the queue that is to be redriven.
fn check_plan(catalog: &Catalog, queue: QueueId, plan: &RedrivePlan) -> Result<Arc<Queue>> {
    catalog.check_not_frozen()?;
    let source = catalog.queue(queue)?;
    catalog.check_redrive_target(source, plan)?;
    Ok(source.clone())
}
