//! The queue rules: a state machine that does no I/O and reads no clock.
//!
//! A command decides what happens and emits [`Record`]s. Applying a record is the only thing that changes
//! stored state, and recovery applies the same records through the same code.

mod apply;
mod backlog;
mod caps;
mod claim;
mod cold_slots;
mod copies;
mod disk_use;
mod expiring_map;
mod expiry;
mod fair_order;
mod fan_out;
mod fifo_order;
mod footprint;
mod group_table;
mod held_keys;
mod idempotency;
mod import;
mod keys;
mod lanes;
mod manage;
mod members;
mod moves;
mod names;
mod open_slots;
mod order;
mod packed;
mod page;
mod paged_slab;
mod pages;
mod paging;
mod projects;
mod recall;
mod record;
mod redrive;
mod run;
mod salvage;
mod schedules;
mod send;
mod seq_set;
mod settle;
mod slot;
mod slots;
mod snapshot;
mod states;
mod subscriptions;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ackq_core::{
    Document, Error, ProjectName, Queue, QueueId, QueueName, Result, ScheduleName, Timestamp, Totals,
};
use backlog::Backlog;
pub use caps::Caps;
pub use claim::Claim;
pub use disk_use::DiskUse;
pub use fan_out::Outlook;
pub use footprint::Growth;
pub use group_table::hash_of_group;
pub use idempotency::Table;
use idempotency::{Idempotency, IdempotencyUse};
pub use lanes::ByLane;
use names::Names;
pub use packed::Packed;
pub use page::{PageSize, PageSummary, Portion, resident_until};
pub use paging::PageAt;
use projects::{Footprint, LedgerPlace, Ledgers};
use rand::rngs::StdRng;
pub use recall::Recall;
pub use record::{Record, RedriveTask};
pub use run::{Batches, Part, RawEntry, Run, block_entries, rank};
use schedules::Schedules;
pub use slot::{Place, Slot};
pub use slots::Chunk;
pub use snapshot::{PagesSnapshot, QueueSnapshot, Snapshot};

/// With a fixed hash, a simulation meets the queues in the same order each time. It needs no secret: only an
/// import, which is the root's, can choose an ID.
type Queues = hashbrown::HashMap<QueueId, Box<QueueState>, foldhash::fast::FixedState>;

pub struct Rules {
    /// Set by the caller before each command. It never goes back.
    pub now: Timestamp,
    /// Nothing expires before this.
    pub expiry_held_until: Timestamp,
    pub caps: Caps,
    /// Set before the first queue is made.
    pub page_size: PageSize,
    pub effects: Effects,
    /// Set for good once a queue has an SQS policy. The engine reads it without the lock.
    pub has_had_policy: Arc<AtomicBool>,
    random: StdRng,
    queues: Queues,
    /// Every queue that is not staged.
    names: BTreeMap<ProjectName, Names>,
    documents: BTreeMap<(String, ProjectName, String), String>,
    staged_documents: Vec<Document>,
    redriving: BTreeSet<QueueId>,
    /// The schedules that are not paused or staged, by their next time.
    firings: BTreeSet<(Timestamp, QueueId, ScheduleName)>,
    /// Stored pages that may still be resident, by when to try paging them out.
    evictable: BTreeSet<(Timestamp, QueueId, u64)>,
    disk_use: DiskUse,
    ledgers: Ledgers,
    idempotency_use: IdempotencyUse,
    /// A generous estimate of the bytes that definitions, redrives, schedules and documents take in a checkpoint.
    catalog_bytes: u64,
}

/// What commands leave for the caller to carry out.
#[derive(Default)]
pub struct Effects {
    /// Encoded records, to be logged in one frame.
    pub records: Vec<u8>,
    /// Queues whose messages, settings or deadlines may have changed.
    pub touched: Vec<QueueId>,
    /// Large structures that are no longer needed, to be dropped where that delays nobody.
    pub garbage: Vec<Box<dyn Send>>,
    /// Messages for the live readers of broadcast queues.
    pub broadcasts: Vec<(QueueId, Vec<Slot>)>,
    /// Expiries that are still to be reported.
    pub expired: BTreeMap<(ProjectName, QueueName), u64>,
    pub documents_changed: bool,
    /// The pages that the last command failed for lack of.
    pub wanted: Vec<PageAt>,
}

pub struct QueueState {
    pub definition: Arc<Queue>,
    pub next_seq: u64,
    pub backlog: Backlog,
    staged: bool,
    expired: u64,
    idempotency: Idempotency,
    /// Whether `idempotency` holds anything. Each command asks, and this saves it from reading four tables.
    has_idempotency: bool,
    /// Oldest first.
    redrives: VecDeque<RedriveTask>,
    schedules: Schedules,
    /// The rest are not stored.
    ledger: LedgerPlace,
    totals: Totals,
    /// As it is booked in the ledger.
    footprint: Footprint,
    readers: u32,
    /// The memory that is kept for those readers.
    feed_bytes: u64,
    /// The memory of its subscriptions, added up once.
    link_bytes: u64,
    passed_on: u64,
    passed_over: u64,
    last_subscribed: Option<Arc<slot::Annotations>>,
}

impl Rules {
    pub fn new(random: StdRng) -> Self {
        Self {
            now: Timestamp::default(),
            expiry_held_until: Timestamp::default(),
            caps: Caps::default(),
            page_size: PageSize::default(),
            effects: Effects::default(),
            has_had_policy: Arc::default(),
            random,
            queues: Queues::default(),
            names: BTreeMap::new(),
            documents: BTreeMap::new(),
            staged_documents: Vec::new(),
            redriving: BTreeSet::new(),
            firings: BTreeSet::new(),
            evictable: BTreeSet::new(),
            disk_use: DiskUse::default(),
            ledgers: Ledgers::default(),
            idempotency_use: IdempotencyUse::default(),
            catalog_bytes: 0,
        }
    }

    pub fn disk_use(&self) -> &DiskUse {
        &self.disk_use
    }

    /// A generous estimate of the size of a checkpoint taken now, had every slot changed since the last.
    pub fn checkpoint_bytes(&self) -> u64 {
        self.disk_use.index_bytes
            + self.ledgers.listing_bytes
            + self.idempotency_use.weight
            + self.catalog_bytes
    }

    /// The bytes of the stored pages and runs that still count.
    pub fn stored_index_bytes(&self) -> u64 {
        self.ledgers.page_bytes + self.idempotency_use.stored_bytes
    }

    /// Staged queues too.
    pub fn all_queues(&self) -> &Queues {
        &self.queues
    }

    pub fn queue(&self, id: QueueId) -> Result<&QueueState> {
        self.queues.get(&id).filter(|queue| !queue.staged).map(|queue| &**queue).ok_or_else(|| gone(id))
    }

    fn queue_mut(&mut self, id: QueueId) -> Result<&mut QueueState> {
        self.queues
            .get_mut(&id)
            .filter(|queue| !queue.staged)
            .map(|queue| &mut **queue)
            .ok_or_else(|| gone(id))
    }

    fn named(&self, project: &ProjectName, name: &str) -> Option<&QueueState> {
        self.queue(self.names.get(project)?.get(name)?).ok()
    }

    fn emit(&mut self, record: Record) {
        crate::encode_into(&mut self.effects.records, &record);
        self.apply(record);
    }

    fn tally(&mut self, id: QueueId, count: impl FnOnce(&mut Totals)) {
        self.queues.entry(id).and_modify(|queue| count(&mut queue.totals));
    }

    fn touch(&mut self, id: QueueId) {
        if self.effects.touched.last() != Some(&id) {
            self.effects.touched.push(id);
        }
    }
}

fn gone(id: QueueId) -> Error {
    Error::queue_not_found(id)
}
