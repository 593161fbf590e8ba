//! An export reads one snapshot, on a connection of its own.

use std::pin::pin;

use ackq_core::snapshot::{Item, Items};
use ackq_core::*;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio_postgres::Row;
use uuid::Uuid;

use super::redrive::Task;
use super::schedules::read_schedule;
use super::search::Search;
use super::send::{read_sent, read_sequence};
use crate::catalog::{self, Catalog};
use crate::cipher::Cipher;
use crate::database::{Call, Connection, Fault, call, closed, count, int, only};
use crate::maintenance::REPLIES_KEPT_MILLIS;
use crate::node::Node;
use crate::plan::key;

/// Its reader sets the pace, and may be slow; but a snapshot that stays open keeps dead rows from being freed.
const BEGIN: &str = "SET idle_in_transaction_session_timeout = '10min'; SET tcp_user_timeout = '10min';
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const STEP_BYTES: u64 = 1 << 20;
const ITEMS_AHEAD: usize = 4;

struct Exporter {
    connection: Connection,
    cipher: Cipher,
    now: Timestamp,
    /// None marks the end, so that an export that dies cannot pass for a whole one.
    items: mpsc::Sender<Result<Option<Item>>>,
}

impl Node {
    pub async fn export(&self, project: Option<&ProjectName>, freeze: bool) -> Result<Items> {
        self.check_open()?;
        let mut connection = self.database.connect().await?;
        if freeze {
            self.database.rows(call!("set_frozen", true)).await?;
            self.refresh().await?;
            self.await_propagation().await?;
        }
        connection.client.batch_execute(BEGIN).await.map_err(Fault::from)?;
        let mut catalog = Catalog::default();
        let (row, cipher) =
            (only(connection.rows(call!("read_catalog", None::<i64>)).await?)?, self.database.cipher.clone());
        catalog.take_in(catalog::Reading::new(&row, &cipher)?);

        let (items, received) = mpsc::channel(ITEMS_AHEAD);
        let (mut exporter, project) =
            (Exporter { connection, cipher, now: self.now(), items }, project.cloned());
        tokio::spawn(async move {
            let outcome = exporter.all(&catalog, project).await;
            _ = exporter.items.send(outcome.map(|()| None)).await;
        });
        let items = stream::try_unfold(received, |mut received| async {
            Ok(received.recv().await.ok_or_else(closed)??.map(|item| (item, received)))
        });
        Ok(items.boxed())
    }
}

impl Exporter {
    async fn all(&mut self, catalog: &Catalog, project: Option<ProjectName>) -> Result<()> {
        let is_wanted = |of: &ProjectName| project.as_ref().is_none_or(|wanted| wanted == of);
        for document in catalog.all_documents() {
            if is_wanted(&document.project) {
                self.give(Item::Document(document.clone())).await?;
            }
        }
        for queue in catalog.all_queues() {
            if is_wanted(&queue.project) {
                self.queue(queue).await?;
            }
        }
        Ok(())
    }

    async fn queue(&mut self, queue: &Queue) -> Result<()> {
        let (id, now, cipher) = (key(queue.id), int(self.now.0), &self.cipher.clone());
        let counters = only(self.connection.rows(call!("export_queue", id)).await?)?;
        // Unless it is a FIFO topic, a broadcast queue's numbers are only for its live readers.
        let next_seq =
            if queue.is_broadcast() && !queue.is_sequenced() { 1 } else { count(&counters, "next_seq") };
        let expired = count(&counters, "expired");
        self.give(Item::Queue { definition: Box::new(queue.clone()), next_seq, expired }).await?;
        self.each_row(call!("export_dedup", id, now), |row| {
            let (message_id, seq) = (row.get("message_id"), count(row, "seq"));
            Ok(Item::Dedup { key: fingerprint(row), at: Timestamp(count(row, "at")), message_id, seq })
        })
        .await?;
        self.each_row(call!("export_replies", id, now - REPLIES_KEPT_MILLIS), |row| {
            let (at, content, sent) =
                (Timestamp(count(row, "at")), count(row, "content"), read_sent(row).collect());
            Ok(Item::Reply { key: fingerprint(row), at, sequence: read_sequence(row), content, sent })
        })
        .await?;
        self.each_row(call!("redrives_of", id), |row| {
            let Task { progress, plan, next_seq, end_seq, .. } = Task::new(row, cipher)?;
            Ok(Item::Redrive { progress: Box::new(progress), plan: Box::new(plan), next_seq, end_seq })
        })
        .await?;
        self.each_row(call!("schedules_of", id, "", i64::MAX), |row| {
            Ok(Item::Schedule(read_schedule(row, cipher)?.into()))
        })
        .await?;

        let everything = Filter::default();
        let whole = Search::new(queue.id, &everything, 0..next_seq);
        let mut search = Search { with_content: true, bytes_max: STEP_BYTES, ..whole };
        while !search.is_done() {
            let row = only(self.connection.rows(search.call(self.now, cipher)).await?)?;
            for stored in search.advance(&row, cipher)? {
                self.give(Item::Message(Box::new(stored))).await?;
            }
        }
        Ok(())
    }

    async fn each_row(&mut self, call: Call<'_>, item: impl Fn(&Row) -> Result<Item>) -> Result<()> {
        let mut rows = pin!(self.connection.stream(call).await?);
        while let Some(row) = rows.try_next().await.map_err(Fault::from)? {
            self.give(item(&row)?).await?;
        }
        Ok(())
    }

    async fn give(&self, item: Item) -> Result<()> {
        self.items.send(Ok(Some(item))).await.map_err(|_| closed())
    }
}

fn fingerprint(row: &Row) -> Fingerprint {
    Fingerprint(row.get::<_, Uuid>("key").into_bytes())
}
