//! Background work that every node does, with no leader: expiry, clearing away, and vacuums.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ackq_core::limits::{IDEMPOTENCY_SECONDS, RECEIVE_ATTEMPT_SECONDS};
use ackq_core::{ProjectName, QueueId, Result};
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::database::{Call, Fault, call, count, int};
use crate::node::{Node, wait_or_timeout};
use crate::plan::key;

const PERIOD: Duration = Duration::from_secs(1);
const EXPIRY_LOG_PERIOD: Duration = Duration::from_secs(10);
pub const REPLIES_KEPT_MILLIS: i64 = IDEMPOTENCY_SECONDS as i64 * 1000;
pub const ATTEMPTS_KEPT_MILLIS: i64 = RECEIVE_ATTEMPT_SECONDS as i64 * 1000;

impl Node {
    /// Takes one step toward waking and expiring all that is due in these queues.
    pub async fn catch_up(&self, queues: &[QueueId]) -> Result<()> {
        let catch_up = |&queue: &QueueId| {
            self.submit_call(queue, move |plan| plan.queue(queue).map(|_| call!("catch_up", key(queue))))
        };
        let errors = join_all(queues.iter().map(catch_up)).await.into_iter().filter_map(Result::err);
        errors
            .filter(|error| error.code != ackq_core::ErrorCode::QueueNotFound)
            .map(Err)
            .next()
            .unwrap_or(Ok(()))
    }

    /// Brings all queues, or one project's, up to the present.
    pub async fn catch_up_all(&self, project: Option<&ProjectName>) -> Result<()> {
        let (now, project) = (self.now(), project.map(ProjectName::as_str));
        loop {
            let behind =
                self.database.rows(call!("queues_behind", project, int(now.0), self.moment().1)).await?;
            if behind.is_empty() {
                return Ok(());
            }
            self.catch_up(
                &behind.iter().map(|row| QueueId::from_bits(count(row, "queue"))).collect::<Vec<_>>(),
            )
            .await?;
        }
    }

    pub async fn keep_catching_up(self: Arc<Self>) {
        loop {
            wait_or_timeout(&self.catch_up_now, PERIOD).await;
            _ = self.catch_up_all(None).await;
        }
    }

    pub async fn keep_sweeping(self: Arc<Self>) {
        let mut pause = PERIOD;
        loop {
            sleep(pause).await;
            _ = self.database.rows(call!("forget_dead_nodes")).await;
            let began = Instant::now();
            let sweep = call!("sweep", int(self.now().0), REPLIES_KEPT_MILLIS, ATTEMPTS_KEPT_MILLIS);
            let has_more = self.database.row(sweep).await.is_ok_and(|row| row.get(0));
            pause =
                if has_more { began.elapsed() } else { PERIOD.max(began.elapsed() * 10) }.min(PERIOD * 10);
        }
    }

    pub async fn keep_vacuuming(self: Arc<Self>) {
        let mut pause = PERIOD;
        loop {
            sleep(pause).await;
            let began = Instant::now();
            self.vacuum_tables(call!("tables_to_vacuum")).await;
            // Behind an old snapshot a vacuum frees nothing, and must not take all of the database's time.
            pause = (began.elapsed() * 2).clamp(PERIOD, PERIOD * 60);
        }
    }

    /// Those whose `name` the call gives.
    pub async fn vacuum_tables(&self, tables: Call<'_>) {
        for table in self.database.rows(tables).await.unwrap_or_default() {
            if let Err(Fault::Refused(reason)) = self.vacuum(table.get("name")).await {
                tracing::warn!(reason, "PostgreSQL refused a vacuum");
            }
        }
    }

    async fn vacuum(&self, table: &str) -> Result<(), Fault> {
        let connection = self.database.connect().await?;
        // A vacuum's own small buffer makes it wait for the log at every few pages. The setting is new in version 16.
        let whole_cache =
            "SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'vacuum_buffer_usage_limit'";
        connection.client.batch_execute(whole_cache).await?;
        Ok(connection.client.batch_execute(&format!("VACUUM (SKIP_LOCKED, PARALLEL 0) {table}")).await?)
    }

    pub async fn keep_logging(self: Arc<Self>) {
        loop {
            sleep(EXPIRY_LOG_PERIOD).await;
            self.log_expiries();
        }
    }

    pub fn log_expiries(&self) {
        let expired = std::mem::take(&mut *self.expired.lock());
        let catalog = self.catalog.read();
        for (queue, count) in
            expired.into_iter().filter_map(|(id, count)| Some((catalog.queue(id).ok()?, count)))
        {
            let (project, queue) = (queue.project.as_str(), queue.name.as_str());
            tracing::warn!(project, queue, count, "messages expired, having passed the queue's retention");
        }
    }
}
