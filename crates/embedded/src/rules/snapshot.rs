//! The whole state at one moment, taken cheaply and read at leisure, for a checkpoint or an export.

use std::sync::Arc;

use ackq_core::snapshot::Item;
use ackq_core::{Document, MessageId, ProjectName, Queue, QueueId, Schedule, Timestamp};
use hashbrown::HashMap;
use itertools::Itertools;

use super::expiring_map::{Entries, Entry};
use super::idempotency::{Attempt, Original, Remembered, Reply, Table};
use super::lanes::Lanes;
use super::page::{PageSize, Portion};
use super::record::{Record, RedriveTask};
use super::run::{Batches, RawEntry, Run, Runs};
use super::slot::Place;
use super::{QueueState, Rules};

const DEDUP_ENTRIES_PER_RECORD: usize = 64;
/// A table is sealed once it covers as many messages as so many pages. Smaller ones are part of each checkpoint.
const SEALED_PAGES_MIN: u64 = 4;

pub struct Snapshot {
    pub now: Timestamp,
    pub queues: Vec<QueueSnapshot>,
    pub documents: Vec<Document>,
    staged_documents: Vec<Document>,
}

pub struct QueueSnapshot {
    pub definition: Arc<Queue>,
    /// In order, each with the first `seq` past it.
    pub portions: Vec<(Portion, u64)>,
    /// For each [`Table`].
    pub runs: [Runs; 3],
    /// Only a checkpoint's has any.
    pub pages: PagesSnapshot,
    staged: bool,
    next_seq: u64,
    expired: u64,
    dedup: Entries<Original>,
    keys: Entries<Reply>,
    producers: Entries<Reply>,
    attempts: Entries<Attempt>,
    redrives: Vec<RedriveTask>,
    schedules: Vec<Arc<Schedule>>,
}

#[derive(Default)]
pub struct PagesSnapshot {
    pub size: PageSize,
    /// The resident pages that are stored, or are to be.
    pub resident: HashMap<u64, Option<Place>>,
    pub lanes: Lanes,
    pub lanes_max: usize,
    /// No page from here on has been stored.
    pub first_new: u64,
}

impl Rules {
    /// Everything, an unfinished import included.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            now: self.now,
            queues: self.queues.values().map(|queue| queue.snapshot()).collect(),
            documents: self.documents(|_, _| true),
            staged_documents: self.staged_documents.clone(),
        }
    }

    /// The same, after choosing the pages and the runs that are to be stored apart.
    pub fn snapshot_for_checkpoint(&mut self) -> Snapshot {
        if self.caps.is_log_in_memory {
            return self.snapshot();
        }
        let size = self.page_size;
        for queue in self.queues.values_mut() {
            // Sealing moves entries, and so changes no figure.
            queue.idempotency.seal(SEALED_PAGES_MIN * size.slots());
            let numbers = queue.backlog.slots.chunks_from(0).map(|(_, end)| size.number_of(end - 1)).dedup();
            // The last may still get more messages.
            numbers.tuple_windows().for_each(|(number, _)| queue.backlog.pages.note_storing(number));
        }
        let (mut snapshot, lanes_max) = (self.snapshot(), self.lanes_max());
        for (taken, queue) in snapshot.queues.iter_mut().zip(self.queues.values()) {
            let pages = &queue.backlog.pages;
            let resident = pages.clean().iter().map(|(&number, clean)| (number, clean.place)).collect();
            taken.pages = PagesSnapshot {
                size,
                resident,
                lanes: pages.lanes.clone(),
                lanes_max,
                first_new: pages.first_new,
            };
        }
        snapshot
    }

    /// What clients can see, of one project or all, in name order.
    pub fn visible_snapshot(&self, only: Option<&ProjectName>) -> Snapshot {
        let wanted = |project: &ProjectName| only.is_none_or(|only| only == project);
        let ids = self.names.iter().filter(|(project, _)| wanted(project)).flat_map(|(_, names)| names.ids());
        Snapshot {
            now: self.now,
            queues: ids.map(|id| self.queues[id].snapshot()).collect(),
            documents: self.documents(|_, project| wanted(project)),
            staged_documents: Vec::new(),
        }
    }

    /// Puts `new` in the place of those of `old` that are left, if any are. With no `old` it becomes the newest.
    pub fn replace_runs(&mut self, id: QueueId, table: Table, old: &[Arc<Run>], new: Option<Arc<Run>>) {
        let is_old = |run: &Arc<Run>| old.iter().any(|old| Arc::ptr_eq(old, run));
        self.change_idempotency(id, |idempotency| {
            idempotency.runs_mut(table).change(|list| {
                let at = list.iter().position(is_old).or(old.is_empty().then_some(list.len()));
                list.retain(|run| !is_old(run));
                at.zip(new).into_iter().for_each(|(at, new)| list.insert(at, new));
            });
        });
    }
}

impl QueueState {
    fn snapshot(&self) -> QueueSnapshot {
        QueueSnapshot {
            definition: self.definition.clone(),
            portions: self.backlog.portions_from(0).collect(),
            runs: Table::ALL.map(|table| self.idempotency.runs(table).clone()),
            pages: PagesSnapshot::default(),
            staged: self.staged,
            next_seq: self.next_seq,
            expired: self.expired,
            dedup: self.idempotency.dedup.entries(),
            keys: self.idempotency.keys.entries(),
            producers: self.idempotency.producers.entries(),
            attempts: self.idempotency.attempts.entries(),
            redrives: self.redrives.iter().cloned().collect(),
            schedules: self.schedules.all().cloned().collect(),
        }
    }
}

impl Snapshot {
    /// The records that a checkpoint starts with, and the queues that are left to write.
    pub fn into_catalog(self) -> (impl Iterator<Item = Record> + Send, Vec<QueueSnapshot>) {
        let document = |staged| move |document| Record::Document { document, staged };
        let define = |queue: &QueueSnapshot| Record::Defined {
            definition: queue.definition.clone(),
            staged: queue.staged,
        };
        let definitions: Vec<_> = self.queues.iter().map(define).collect();
        let records = definitions
            .into_iter()
            .chain(self.documents.into_iter().map(document(false)))
            .chain(self.staged_documents.into_iter().map(document(true)));
        (records, self.queues)
    }
}

impl QueueSnapshot {
    /// The records that follow those of its slots and its runs.
    pub fn into_last_records(self) -> impl Iterator<Item = Record> + Send {
        let queue = self.definition.id;
        let replies = self.keys.into_entries().chain(self.producers.into_entries());
        [Record::Counters { queue, next_seq: self.next_seq, expired: self.expired }]
            .into_iter()
            .chain(dedup_records(queue, self.dedup.into_entries()))
            .chain(replies.map(move |entry| Record::replied(queue, entry)))
            .chain(self.attempts.into_entries().map(move |entry| Record::Attempted { queue, entry }))
            .chain(self.redrives.into_iter().map(move |task| Record::Redrive { queue, task: Box::new(task) }))
            .chain(self.schedules.into_iter().map(move |schedule| Record::Scheduled { queue, schedule }))
    }

    /// The item that its export starts with.
    pub fn first_item(&self) -> Item {
        Item::Queue {
            definition: Box::new((*self.definition).clone()),
            next_seq: self.next_seq,
            expired: self.expired,
        }
    }

    /// The items that follow those of its runs, and come before its messages.
    pub fn into_later_items(self) -> impl Iterator<Item = Item> + Send {
        let redrive = |RedriveTask { progress, plan, next_seq, end_seq }| Item::Redrive {
            progress: Box::new(progress),
            plan: Box::new(plan),
            next_seq,
            end_seq,
        };
        self.dedup
            .into_entries()
            .map(dedup_item)
            .chain(self.keys.into_entries().chain(self.producers.into_entries()).map(reply_item))
            .chain(self.redrives.into_iter().map(redrive))
            .chain(self.schedules.into_iter().map(|schedule| Item::Schedule(Box::new((*schedule).clone()))))
    }
}

impl Table {
    /// For entries that could not be stored as a run.
    pub fn records(self, queue: QueueId, entries: Batches) -> Box<dyn Iterator<Item = Record> + Send> {
        let entries = entries.flatten();
        match self {
            Self::Dedup => {
                Box::new(dedup_records(queue, entries.filter_map(|it| Original::decode_entry(&it))))
            }
            _ => Box::new(
                entries.filter_map(move |it| Some(Record::replied(queue, Reply::decode_entry(&it)?))),
            ),
        }
    }

    pub fn item(self, entry: &RawEntry) -> Option<Item> {
        match self {
            Self::Dedup => Original::decode_entry(entry).map(dedup_item),
            _ => Reply::decode_entry(entry).map(reply_item),
        }
    }
}

fn dedup_records(
    queue: QueueId,
    mut all: impl Iterator<Item = Entry<Original>> + Send,
) -> impl Iterator<Item = Record> + Send {
    std::iter::from_fn(move || {
        let entries: Vec<_> = all.by_ref().take(DEDUP_ENTRIES_PER_RECORD).collect();
        (!entries.is_empty()).then_some(Record::Dedup { queue, entries })
    })
}

fn dedup_item(Entry { key, at, value }: Entry<Original>) -> Item {
    Item::Dedup { key, at, message_id: MessageId::from_bytes(value.id), seq: value.seq }
}

fn reply_item(Entry { key, at, value }: Entry<Reply>) -> Item {
    Item::Reply { key, at, sequence: value.sequence, content: value.content, sent: value.sent() }
}
