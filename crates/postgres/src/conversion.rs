//! Rewrites the rows that are plain or have an earlier key, while the service runs.
//!
//! A pass walks each table's file, and may miss rows that change or move meanwhile. So passes repeat until a count in
//! one snapshot finds none left. The rows themselves are the record of progress, and any node can go on with it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ackq_core::{ErrorCode, QueueId, Result};
use tokio::time::sleep;
use tokio_postgres::Row;

use crate::database::{Connection, call, count, int, only};
use crate::node::Node;
use crate::plan::{SHARDS, lock, shard};

const PERIOD: Duration = Duration::from_secs(1);
const PAUSE_MAX: Duration = Duration::from_secs(60);
/// How much of a table's file one statement looks through.
const STEP_PAGES: u64 = 128;

struct Pass<'a> {
    node: &'a Node,
    /// A failover ends the pass with it, so nothing that was read from one server is written to another.
    connection: Connection,
    conversion: i64,
    bytes_left: u64,
    noted_at: Instant,
    unreadable_rows: u64,
}

enum Outcome {
    Idle,
    /// Of a key that another node still encrypts with.
    WaitsFor(String),
    Passed {
        unreadable_rows: u64,
    },
    Finished,
}

impl Node {
    pub async fn keep_converting(self: Arc<Self>) {
        let (mut last_warning, mut has_rewritten) = (None, false);
        loop {
            let (began, mut warning) = (Instant::now(), None);
            match self.convert().await {
                Ok(Outcome::Idle) => {}
                Ok(Outcome::WaitsFor(id)) => {
                    warning =
                        Some(format!("a node still encrypts with the key {id}, which is first in its file"));
                }
                Ok(Outcome::Passed { unreadable_rows }) => {
                    has_rewritten = true;
                    warning = (unreadable_rows > 0).then(|| format!("{unreadable_rows} rows are damaged"));
                }
                Ok(Outcome::Finished) => {
                    tracing::info!(
                        "all of the store is now encrypted with the first key of its file, and needs no other"
                    );
                    if std::mem::take(&mut has_rewritten) {
                        self.vacuum_tables(call!("encrypted_tables")).await;
                    }
                }
                Err(error) => warning = (error.code != ErrorCode::Unavailable).then_some(error.message),
            }
            if let Some(reason) = warning.as_deref().filter(|_| warning != last_warning) {
                tracing::warn!(reason, "the conversion to the encryption key cannot finish yet");
            }
            last_warning = warning;
            sleep((began.elapsed() / 4).clamp(PERIOD, PAUSE_MAX)).await;
        }
    }

    async fn convert(&self) -> Result<Outcome> {
        // Two at once would do no harm, but the same work.
        let is_first = self.membership.lock().index == 0;
        if !is_first || self.unconverted_bytes().await? == 0 {
            return Ok(Outcome::Idle);
        }
        self.database.while_present(async { Ok(Pass::run(self).await) }).await?
    }

    pub async fn unconverted_bytes(&self) -> Result<u64> {
        Ok(count(&self.database.row(call!("unconverted_bytes")).await?, "unconverted_bytes"))
    }
}

impl<'a> Pass<'a> {
    async fn run(node: &'a Node) -> Result<Outcome> {
        let mut connection = node.database.connect().await?;
        let begun = only(connection.rows(call!("begin_conversion")).await?)?;
        let Some(conversion) = begun.get("number") else {
            return Ok(begun.get::<_, Option<_>>("waits_for").map_or(Outcome::Idle, Outcome::WaitsFor));
        };
        let bytes_left = count(&only(connection.rows(call!("count_unconverted")).await?)?, "bytes");
        let mut pass =
            Self { node, connection, conversion, bytes_left, noted_at: Instant::now(), unreadable_rows: 0 };
        if !pass.note_progress().await? {
            return Ok(Outcome::Idle);
        }
        if bytes_left == 0 {
            return Ok(Outcome::Finished);
        }
        for table in pass.connection.rows(call!("encrypted_tables")).await? {
            if !pass.walk(&table).await? {
                return Ok(Outcome::Idle);
            }
        }
        Ok(Outcome::Passed { unreadable_rows: pass.unreadable_rows })
    }

    /// Says whether the conversion still stands.
    async fn note_progress(&mut self) -> Result<bool> {
        self.noted_at = Instant::now();
        let note = call!("note_unconverted", self.conversion, int(self.bytes_left));
        Ok(only(self.connection.rows(note).await?)?.get(0))
    }

    /// Says whether the conversion still stands.
    async fn walk(&mut self, table: &Row) -> Result<bool> {
        let (name, columns): (&str, Vec<&str>) = (table.get("name"), table.get("columns"));
        for first_page in (0..count(table, "pages")).step_by(STEP_PAGES as usize) {
            let (mut after, end) = (format!("({first_page},0)"), int(first_page + STEP_PAGES));
            loop {
                if self.noted_at.elapsed() > PERIOD && !self.note_progress().await? {
                    return Ok(false);
                }
                let began = Instant::now();
                let rows = self.connection.rows(call!("unconverted_rows", name, &after, end)).await?;
                let Some(last) = rows.last() else { break };
                after = last.get("place");
                self.rewrite(name, &columns, &rows).await?;
                // Requests get at least half of the time.
                sleep(began.elapsed().min(PERIOD)).await;
            }
        }
        Ok(true)
    }

    async fn rewrite(&mut self, table: &str, columns: &[&str], rows: &[Row]) -> Result<()> {
        let (cipher, (locks, owners)) = (&self.node.database.cipher, self.locks_for(table, rows).await?);
        let (mut places, mut versions) = (Vec::<&str>::new(), Vec::<&str>::new());
        let mut values = [(); 3].map(|()| Vec::new());
        for row in rows {
            // It is about to be swept, or an import has yet to show it.
            if row.get::<_, Option<i64>>("owner").is_some_and(|owner| !owners.contains(&owner)) {
                continue;
            }
            let fields: Vec<Option<&[u8]>> = row.get("fields");
            let converted = columns.iter().zip(&fields).map(|(column, stored)| {
                stored.map(|stored| Ok(cipher.encrypt(column, cipher.decrypt(column, stored)?))).transpose()
            });
            let Ok(converted) = converted.collect::<Result<Vec<_>>>() else {
                self.unreadable_rows += 1;
                continue;
            };
            places.push(row.get("place"));
            versions.push(row.get("version"));
            values.iter_mut().zip(converted).for_each(|(column, value)| column.push(value));
            let bytes = fields.iter().flatten().map(|stored| stored.len() as u64).sum();
            // Only a count may say that nothing is left.
            self.bytes_left = self.bytes_left.saturating_sub(bytes).max(1);
        }
        if !places.is_empty() {
            let [firsts, seconds, thirds] = values;
            let convert = call!("convert_rows", table, locks, places, versions, firsts, seconds, thirds);
            self.connection.rows(convert).await?;
        }
        Ok(())
    }

    /// The locks of the rows' queues, and the owners that those cover.
    async fn locks_for(&mut self, table: &str, rows: &[Row]) -> Result<(Vec<i64>, BTreeSet<i64>)> {
        let asked: BTreeSet<i64> = rows.iter().filter_map(|row| row.get("owner")).collect();
        let found = self.connection.rows(call!("queues_owning", Vec::from_iter(asked))).await?;
        let queues: HashMap<i64, _> =
            found.iter().map(|row| (row.get("owner"), QueueId::from_bits(count(row, "queue")))).collect();
        let (schema, catalog) = (&self.node.database.address.schema, self.node.catalog.read());
        let (mut locks, mut owners) = (BTreeSet::new(), BTreeSet::new());
        for (owner, id) in queues {
            let Ok(queue) = catalog.queue(id) else { continue };
            // Any queue of the project may have a copy that shares the content.
            let shards = if table == "contents" { 0..SHARDS } else { shard(id)..shard(id) + 1 };
            locks.extend(shards.map(|shard| lock(schema, &queue.project, shard)));
            owners.insert(owner);
        }
        Ok((Vec::from_iter(locks), owners))
    }
}
