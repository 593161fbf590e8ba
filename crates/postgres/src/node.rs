//! What all of a node's requests and background tasks share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use ackq_core::*;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, Semaphore, SetOnce, watch};
use tokio_postgres::Row;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::catalog::{self, Catalog, Entry};
use crate::database::{Database, call, closed};
use crate::feeds::Feeds;
use crate::lane::{Admission, Lane};
use crate::long_polls::{LongPolls, Readiness};
use crate::plan::{NearCap, SHARDS};
use crate::read_limits::ProjectPermits;
use crate::timeline::Timeline;

/// Of one project at once: half of the connections that reads share.
const SEARCHES_MAX: usize = 2;
/// Each has a connection of its own, and a project has one at a time.
const SUMMARIES_MAX: usize = 2;

pub struct Node {
    pub id: Uuid,
    pub database: Database,
    pub timeline: Mutex<Timeline>,
    pub catalog: RwLock<Catalog>,
    /// Until then, no other node finishes a change of the catalog without this one having it.
    pub lease: Mutex<Instant>,
    pub membership: Mutex<Membership>,
    /// Rises with each change of the metadata documents or the membership.
    pub revision: watch::Sender<u64>,
    /// Held while a change of the catalog is worked out and stored.
    pub changing: tokio::sync::Mutex<()>,
    pub lanes: [Lane<Self>; SHARDS],
    pub admission: Mutex<Admission>,
    pub searches: ProjectPermits,
    pub summaries: (ProjectPermits, Semaphore),
    /// Held while readiness is asked of the database.
    pub probing: tokio::sync::Mutex<()>,
    pub near_cap: NearCap,
    pub long_polls: LongPolls,
    pub feeds: Feeds,
    /// What the other nodes have yet to be told.
    pub unsent_reports: Mutex<HashMap<QueueId, Readiness>>,
    pub notify_now: Notify,
    pub commits: Histogram,
    pub last_full: Mutex<Option<Instant>>,
    pub memory_bytes_max: AtomicU64,
    /// Still to be logged.
    pub expired: Mutex<BTreeMap<QueueId, u64>>,
    pub beat_now: Notify,
    pub catch_up_now: Notify,
    pub redrive_now: Notify,
    pub fire_now: Notify,
    pub failure: SetOnce<Error>,
    pub closed: CancellationToken,
}

impl Node {
    pub fn new(database: Database, timeline: Timeline) -> Self {
        Self {
            id: Uuid::new_v4(),
            database,
            timeline: Mutex::new(timeline),
            catalog: RwLock::default(),
            lease: Mutex::new(Instant::now()),
            membership: Mutex::new(Membership { index: 0, nodes: 1 }),
            revision: watch::Sender::new(0),
            changing: tokio::sync::Mutex::default(),
            lanes: std::array::from_fn(|_| Lane::new()),
            admission: Mutex::new(Admission::within(u64::MAX)),
            searches: ProjectPermits::new(SEARCHES_MAX),
            summaries: (ProjectPermits::new(1), Semaphore::new(SUMMARIES_MAX)),
            probing: tokio::sync::Mutex::default(),
            near_cap: NearCap::default(),
            long_polls: LongPolls::default(),
            feeds: Feeds::default(),
            unsent_reports: Mutex::default(),
            notify_now: Notify::new(),
            commits: Histogram::default(),
            last_full: Mutex::default(),
            memory_bytes_max: AtomicU64::new(u64::MAX),
            expired: Mutex::default(),
            beat_now: Notify::new(),
            catch_up_now: Notify::new(),
            redrive_now: Notify::new(),
            fire_now: Notify::new(),
            failure: SetOnce::new(),
            closed: CancellationToken::new(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.timeline.lock().now()
    }

    /// The time, and whether messages may expire at it.
    pub fn moment(&self) -> (Timestamp, bool) {
        let is_frozen = self.catalog.read().is_frozen;
        let mut timeline = self.timeline.lock();
        let now = timeline.now();
        (now, !is_frozen && now >= timeline.expiry_held_until)
    }

    pub fn check_open(&self) -> Result<()> {
        if self.closed.is_cancelled() { Err(closed()) } else { Ok(()) }
    }

    /// Looks at a catalog that has every change which any node has finished.
    pub async fn look<T>(&self, look: impl FnOnce(&Catalog) -> Result<T>) -> Result<T> {
        self.check_open()?;
        self.renew().await?;
        look(&self.catalog.read())
    }

    /// Reads the catalog's changes if the lease has run out.
    pub async fn renew(&self) -> Result<()> {
        if *self.lease.lock() <= Instant::now() { self.refresh().await } else { Ok(()) }
    }

    pub async fn refresh(&self) -> Result<()> {
        let seen = self.catalog.read().version;
        let row = self.database.row(call!("read_catalog", seen)).await?;
        self.take_in(&row, Some(seen))
    }

    /// Takes in what `read_catalog` gave for `seen`, unless a later reading came first.
    pub fn take_in(&self, row: &Row, seen: Option<i64>) -> Result<()> {
        let reading = catalog::Reading::new(row, &self.database.cipher)?;
        let mut catalog = self.catalog.write();
        // After a failover to a standby that was behind, the version goes back.
        let went_back = seen.is_none_or(|seen| reading.version < seen);
        let fits = reading.is_whole || seen.is_some_and(|seen| seen <= catalog.version);
        if !(went_back || fits && reading.version > catalog.version) {
            return Ok(());
        }
        let is_sweeping = reading.is_whole || reading.is_frozen != catalog.is_frozen;
        let changed = catalog.take_in(reading);
        drop(catalog);
        if is_sweeping {
            self.wake_all();
        }
        for entry in &changed {
            if let Entry::Queue(queue) = entry {
                self.long_polls.wake_all_of(queue.id);
                self.feeds.wake(queue.id);
            }
        }
        if is_sweeping || changed.iter().any(|entry| matches!(entry, Entry::Document(_))) {
            self.revision.send_modify(|revision| *revision += 1);
        }
        Ok(())
    }

    /// Has every long poll and live reader look again.
    pub fn wake_all(&self) {
        self.long_polls.queues().into_iter().for_each(|id| self.long_polls.wake_all_of(id));
        self.feeds.queues().into_iter().for_each(|id| self.feeds.wake(id));
    }

    /// Runs `work` in the background, until it ends or the store is closed.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(self.closed.clone().run_until_cancelled_owned(work(self.clone())));
        }
    }
}

/// Waits until it is notified, or for so long.
pub async fn wait_or_timeout(signal: &Notify, at_most: Duration) {
    _ = tokio::time::timeout(at_most, signal.notified()).await;
}
