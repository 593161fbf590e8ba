//! What a transaction needs before its calls: which locks, and which definitions it rests on.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ackq_core::*;
use parking_lot::Mutex;

use crate::catalog::Catalog;
use crate::cipher::Cipher;
use crate::database::{Database, int};

/// How many locks a project's queues are spread over. `is_far_from_caps` counts on this number.
pub const SHARDS: usize = 8;

pub fn shard(queue: QueueId) -> usize {
    queue.bits() as usize % SHARDS
}

pub fn key(queue: QueueId) -> i64 {
    queue.bits() as i64
}

/// The key of an advisory lock. Those are shared by all the schemas of a database.
pub fn lock(schema: &str, project: &ProjectName, shard: usize) -> i64 {
    let project = Fingerprint::of(&[schema.as_bytes(), project.as_str().as_bytes()]);
    u128::from_le_bytes(project.0) as i64 ^ shard as i64
}

/// The projects that were lately seen near a cap. Their transactions take all of their locks.
#[derive(Default)]
pub struct NearCap(Mutex<HashMap<ProjectName, Instant>>);

impl NearCap {
    const LASTS: Duration = Duration::from_secs(5);

    pub fn insert(&self, project: &ProjectName) {
        let (mut projects, now) = (self.0.lock(), Instant::now());
        projects.retain(|_, until| *until > now);
        projects.insert(project.clone(), now + Self::LASTS);
    }

    fn contains(&self, project: &ProjectName) -> bool {
        self.0.lock().get(project).is_some_and(|until| *until > Instant::now())
    }
}

pub struct Plan<'a> {
    schema: &'a str,
    near_cap: &'a NearCap,
    pub cipher: &'a Cipher,
    pub catalog: &'a Catalog,
    /// In the order in which they are taken.
    pub locks: BTreeSet<i64>,
    /// Of each queue that the transaction may touch.
    pub stamps: BTreeMap<i64, i64>,
    /// The broadcast queues that it may send to, each with the bytes that may be kept for live readers.
    pub streams: BTreeMap<i64, i64>,
}

impl<'a> Plan<'a> {
    pub fn new(database: &'a Database, near_cap: &'a NearCap, catalog: &'a Catalog) -> Self {
        Self {
            schema: &database.address.schema,
            cipher: &database.cipher,
            near_cap,
            catalog,
            locks: BTreeSet::new(),
            stamps: BTreeMap::new(),
            streams: BTreeMap::new(),
        }
    }

    /// Has the transaction lock the queue, and check that this is still its definition.
    pub fn queue(&mut self, id: QueueId) -> Result<&'a Arc<Queue>> {
        let (queue, stamp) = self.catalog.stamped(id)?;
        if self.stamps.insert(key(id), stamp).is_none() {
            self.locks.insert(lock(self.schema, &queue.project, shard(id)));
        }
        Ok(queue)
    }

    /// The same for a change, which a frozen store refuses.
    pub fn queue_to_change(&mut self, id: QueueId) -> Result<&'a Arc<Queue>> {
        self.catalog.check_not_frozen()?;
        self.queue(id)
    }

    /// After so many, the queue's messages become dead letters.
    pub fn attempts_max(&self, queue: &Queue) -> Option<i32> {
        self.catalog.last_attempt(queue).map(|(most, _)| most as i32)
    }

    /// Takes all of the project's locks if it is near a cap, and says whether it did.
    pub fn lock_all_if_near_cap(&mut self, project: &ProjectName) -> bool {
        let is_near_cap = self.near_cap.contains(project);
        if is_near_cap {
            self.locks.extend((0..SHARDS).map(|shard| lock(self.schema, project, shard)));
        }
        is_near_cap
    }

    /// As [`Self::queue`], for one that copies may come to.
    pub fn stop(&mut self, queue: &Queue) -> Result<()> {
        if queue.is_broadcast() {
            let bytes_max = self.catalog.limits(&queue.project).reader_backlog_bytes_max();
            self.streams.insert(key(queue.id), int(bytes_max));
        }
        self.queue(queue.id).map(drop)
    }
}
