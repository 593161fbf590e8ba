//! Joins the rules and the log.
//!
//! A request takes the one lock, runs its command on the rules, leaves the records with the log buffer, and
//! waits for the writer to sync them. Two more threads do the maintenance and run the queues' timers.

pub(crate) mod bodies;
mod commit;
mod feed;
mod group_commit;
mod group_depths;
mod index_reading;
mod index_use;
mod keys;
mod listen;
mod maintenance;
mod paging;
mod preparation;
mod pressure;
mod receive;
pub(crate) mod recovery;
pub(crate) mod replay;
mod search;
mod send;
mod shared;
mod space;
mod state;
mod store;
mod summary;
mod sync;
#[cfg(test)]
mod tests;
mod threads;
mod timeline;
mod timer;
pub(crate) mod transfer;
mod watch;
mod writer;

use std::path::Path;
use std::sync::Arc;

use ackq_core::{Clock, Keyring};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::StorageError;
use crate::log::{Disk, Files, Folder, Geometry, Lock, LogBuffer, MemoryDisk, WriteHead};
use crate::rules::{Caps, Rules};
pub use maintenance::{Maintenance, Next};
use recovery::Recovered;
use shared::Shared;
use state::State;
pub use threads::Background;
use threads::Threads;
use timeline::Timeline;
pub use timer::Timer;
pub use writer::Writer;

/// What a busy log goes round in, however little it holds.
const BUSY_LOG_SEGMENTS: u64 = 12;

/// Dropping it closes it.
pub struct EmbeddedStore {
    shared: Arc<Shared>,
    /// The threads end before the lock on the folder does.
    running: Mutex<Option<(Threads, Option<Lock>)>>,
}

pub struct Setup {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    /// For a new store. An existing one keeps its own.
    pub geometry: Geometry,
    pub caps: Caps,
    /// With one, the store is encrypted, or becomes so.
    pub keyring: Option<Arc<Keyring>>,
    /// Makes every ID repeatable. Only for tests.
    pub seed: Option<u64>,
}

impl Setup {
    pub fn new(disk: Arc<dyn Disk>, geometry: Geometry, clock: Arc<dyn Clock>) -> Self {
        Self { disk, clock, geometry, caps: Caps::default(), keyring: None, seed: None }
    }
}

impl EmbeddedStore {
    /// Opens the store in `folder`, or makes one there, and keeps other processes out of it.
    pub fn open(folder: &Path, clock: Arc<dyn Clock>) -> Result<Self, StorageError> {
        Self::open_with_keys(folder, clock, None)
    }

    /// The same. With keys it is encrypted, and what it holds is converted to the first of them while it serves.
    pub fn open_with_keys(
        folder: &Path,
        clock: Arc<dyn Clock>,
        keyring: Option<Arc<Keyring>>,
    ) -> Result<Self, StorageError> {
        let (files, lock) = Files::for_writing(folder)?;
        Self::start(Setup { keyring, ..Setup::new(Arc::new(files), Geometry::DISK, clock) }, Some(lock))
    }

    /// The same store on a disk in RAM. It loses everything when it is dropped.
    pub fn in_memory(clock: Arc<dyn Clock>) -> Self {
        let store = Self::start(Setup::new(Arc::new(MemoryDisk::default()), Geometry::MEMORY, clock), None)
            .expect("RAM has no faults");
        store.shared.lock().rules.caps.is_log_in_memory = true;
        store
    }

    /// Keeps what it holds in memory within `bytes`, by refusing what would add to it.
    #[must_use]
    pub fn within(self, bytes: u64) -> Self {
        let mut state = self.shared.lock();
        let log_bytes =
            if state.rules.caps.is_log_in_memory { BUSY_LOG_SEGMENTS * state.geometry.segment() } else { 0 };
        state.rules.caps.memory_bytes = bytes - log_bytes.min(bytes / 2);
        drop(state);
        self
    }

    /// The same store on any disk. Nothing keeps other stores off it.
    pub fn on_disk(
        disk: Arc<dyn Disk>,
        geometry: Geometry,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, StorageError> {
        Self::start(Setup::new(disk, geometry, clock), None)
    }

    fn start(setup: Setup, lock: Option<Lock>) -> Result<Self, StorageError> {
        let clock = setup.clock.clone();
        let (store, background) = Self::stepped(setup)?;
        let shared = Arc::downgrade(&store.shared);
        clock.on_move(Box::new(move || {
            if let Some(shared) = shared.upgrade() {
                shared.lock().wakeups.maintenance_has_work = true;
                shared.wake_threads();
            }
        }));
        *store.running.lock() = Some((Threads::start(background), lock));
        Ok(store)
    }

    /// Opens a store that starts no thread, and makes progress only as its background work is stepped.
    pub fn stepped(setup: Setup) -> Result<(Self, Background), StorageError> {
        let folder = Folder(setup.disk);
        let mut random = setup.seed.map_or_else(rand::make_rng, StdRng::seed_from_u64);
        let new_id = random.next_u64();
        let mut rules = Rules::new(random);
        rules.caps = setup.caps;
        let Recovered { root, codec, segments, tail, index_use } =
            recovery::recover(&folder, &mut rules, new_id, setup.geometry, setup.keyring)?;
        rules.effects.touched = rules.all_queues().keys().copied().collect();
        let state = State {
            log_buffer: LogBuffer::new(
                codec.clone(),
                root.geometry,
                tail.end,
                segments.last().copied().unwrap_or(0),
            ),
            timeline: Timeline::resume(setup.clock, rules.now),
            rules,
            watches: Default::default(),
            documents_revision: Default::default(),
            geometry: root.geometry,
            synced: tail.end.frame - 1,
            wanted: 0,
            replay_segment: root.replay_from.segment,
            stale_through: root.stale_through(),
            pin: Arc::default(),
            lagging: Default::default(),
            overrun: Default::default(),
            allocation: Default::default(),
            wakeups: Default::default(),
            memory_warned_at: None,
            frozen: false,
            importing: false,
            ended: None,
        };
        let shared = Arc::new(Shared::new(state, folder, codec, WriteHead::new(tail.is_sealed)));
        let maintenance = Maintenance::new(
            shared.clone(),
            root,
            index_use,
            &segments,
            shared.with(|state| state.rules.now),
        );
        let background =
            Background { writer: Writer(shared.clone()), maintenance, timer: Timer(shared.clone()) };
        Ok((Self { shared, running: Mutex::new(None) }, background))
    }
}
