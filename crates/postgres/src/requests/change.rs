//! How the catalog changes: a node works the change out from its copy, stores it unless that copy is out of date,
//! and answers once every live node has it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ackq_core::*;
use uuid::Uuid;

use crate::catalog::{Catalog, Entry, document_key, queue_key};
use crate::cipher::Cipher;
use crate::database::{Call, Database, call, count, int};
use crate::node::Node;
use crate::plan::{key, lock, shard};
use crate::read_limits::wait_for_permit;

/// Each lost race means that another node's change was stored.
const TRIES_MAX: usize = 1000;
const POLL_PAUSE_MAX: Duration = Duration::from_millis(100);
/// By then every node has the change, or has stopped trusting its copy.
const PROPAGATION_TIME_MAX: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Change {
    entries: BTreeMap<Uuid, Option<Entry>>,
    deleted: Vec<Arc<Queue>>,
    /// Of the deleted queues together. The database counts their messages under their locks.
    pub expected: Expected,
    /// Where an import has staged its queues.
    pub state_ids: HashMap<QueueId, i64>,
}

impl Change {
    pub fn define(&mut self, queue: impl Into<Arc<Queue>>) -> Arc<Queue> {
        let queue = queue.into();
        self.entries.insert(queue_key(queue.id), Some(Entry::Queue(queue.clone())));
        queue
    }

    pub fn delete(&mut self, queue: &Arc<Queue>) {
        self.entries.insert(queue_key(queue.id), None);
        self.deleted.push(queue.clone());
    }

    /// Removes it if it has no value.
    pub fn put(&mut self, document: Document) {
        self.entries
            .insert(document_key(&document), document.value.is_some().then_some(Entry::Document(document)));
    }

    /// The keys and the entries as they are stored, where each link is one of its own.
    fn rows(&self, catalog: &Catalog, cipher: &Cipher) -> (Vec<Uuid>, Vec<Option<Vec<u8>>>) {
        let mut rows: BTreeMap<_, _> =
            self.deleted.iter().flat_map(|queue| catalog.link_changes(queue.id, &[])).collect();
        for (&key, entry) in &self.entries {
            let mut entry = entry.clone();
            if let Some(Entry::Queue(queue)) = &mut entry {
                let links = std::mem::take(&mut Arc::make_mut(queue).links);
                rows.extend(catalog.link_changes(queue.id, &links));
            }
            rows.insert(key, entry);
        }
        rows.into_iter()
            .map(|(key, entry)| (key, entry.map(|entry| cipher.encrypt_json("entry", &entry))))
            .unzip()
    }

    fn call(&self, catalog: &Catalog, database: &Database) -> Call<'static> {
        let schema = &database.address.schema;
        let defined = || {
            self.entries.values().filter_map(|entry| match entry {
                Some(Entry::Queue(queue)) => Some(queue),
                _ => None,
            })
        };
        let locks = defined().chain(&self.deleted).map(|queue| lock(schema, &queue.project, shard(queue.id)));
        let (keys, entries) = self.rows(catalog, &database.cipher);
        let millis = |seconds: u32| i64::from(seconds) * 1000;
        call!(
            "change_catalog",
            catalog.version,
            Vec::from_iter(locks.collect::<BTreeSet<_>>()),
            keys,
            entries,
            self.deleted.iter().map(|queue| key(queue.id)).collect::<Vec<_>>(),
            defined().map(|queue| key(queue.id)).collect::<Vec<_>>(),
            defined().map(|queue| queue.project.to_string()).collect::<Vec<_>>(),
            defined().map(|queue| shard(queue.id) as i32).collect::<Vec<_>>(),
            defined().map(|queue| queue.kind.to_string()).collect::<Vec<_>>(),
            defined().map(|queue| queue.settings.retention_seconds.map(millis)).collect::<Vec<_>>(),
            defined().map(|queue| millis(queue.settings.dedup_window_seconds)).collect::<Vec<_>>(),
            defined().map(|queue| queue.settings.max_in_flight.map(|most| most as i32)).collect::<Vec<_>>(),
            defined()
                .map(|queue| queue.settings.max_in_flight_per_group.map(|most| most as i32))
                .collect::<Vec<_>>(),
            defined().map(|queue| self.state_ids.get(&queue.id).copied()).collect::<Vec<_>>(),
            self.expected.messages_max.map(int),
        )
    }
}

impl Node {
    /// `decide` is asked again if another node gets there first.
    pub(super) async fn change<T>(&self, decide: impl Fn(&Catalog, &mut Change) -> Result<T>) -> Result<T> {
        let turn = wait_for_permit(self.changing.lock()).await?;
        for _ in 0..TRIES_MAX {
            self.look(|_| Ok(())).await?;
            let (outcome, expected, call) = {
                let (catalog, mut change) = (self.catalog.read(), Change::default());
                catalog.check_not_frozen()?;
                let outcome = decide(&catalog, &mut change)?;
                if change.entries.is_empty() {
                    return Ok(outcome);
                }
                (outcome, change.expected, change.call(&catalog, &self.database))
            };
            let row = self.database.row(call).await?;
            expected.check_messages(count(&row, "deleted_messages"))?;
            let is_stored = row.get::<_, Option<i64>>("new_version").is_some();
            self.refresh().await?;
            if is_stored {
                drop(turn);
                return self.await_propagation().await.map(|()| outcome);
            }
        }
        Err(Error::new(ErrorCode::Unavailable, "other nodes keep changing queues or documents; try again"))
    }

    /// Waits until every live node has the catalog that this one has.
    pub(super) async fn await_propagation(&self) -> Result<()> {
        let (version, began) = (self.catalog.read().version, Instant::now());
        let mut backoff = Backoff::new(Duration::from_millis(1), POLL_PAUSE_MAX);
        while !self.database.row(call!("have_all_seen", version, self.id)).await?.get::<_, bool>(0)
            && began.elapsed() < PROPAGATION_TIME_MAX
        {
            tokio::time::sleep(backoff.next_pause()).await;
        }
        Ok(())
    }
}
