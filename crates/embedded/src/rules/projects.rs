//! What each project uses, the caps on that, and its beginning and end.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use ackq_core::*;

use super::idempotency::IdempotencyUse;
use super::record::Record;
use super::{QueueState, Rules};

/// A project at its cap of messages in flight, or short of memory, has its queues gone through at most this often.
const SWEEP_MILLIS: u64 = 100;

/// Each queue knows its project's place here, so that counting costs a send no search.
pub struct Ledgers {
    places: BTreeMap<ProjectName, LedgerPlace>,
    ledgers: Vec<Ledger>,
    /// How many exist. A deleted one keeps its place.
    pub projects: u64,
    /// Of all ledgers together.
    pub memory_bytes: u64,
    pub page_bytes: u64,
    pub listing_bytes: u64,
}

impl Default for Ledgers {
    fn default() -> Self {
        Self {
            places: BTreeMap::new(),
            ledgers: Vec::new(),
            projects: 1,
            memory_bytes: 0,
            page_bytes: 0,
            listing_bytes: 0,
        }
    }
}

/// What one queue's messages and readers take.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    pub bytes: u64,
    /// The part that is freed when delays and claims end.
    pub hidden_bytes: u64,
    /// What its stored pages take on disk.
    pub page_bytes: u64,
    /// A generous estimate of what a checkpoint takes to list them.
    pub listing_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct LedgerPlace(usize);

#[derive(Clone, Copy, Default)]
pub struct Ledger {
    pub usage: Usage,
    pub limits: Limits,
    /// With that of an unfinished import.
    pub memory_bytes: u64,
    pub hidden_bytes: u64,
    /// The least of those that a claim has seen while the project was past its memory, since its last send.
    pub hidden_bytes_least: Option<u64>,
    pub idempotency: IdempotencyUse,
    next_sweep: Timestamp,
}

impl Ledgers {
    pub fn open(&mut self, project: &ProjectName) -> LedgerPlace {
        *self.places.entry(project.clone()).or_insert_with(|| {
            self.ledgers.push(Ledger::default());
            LedgerPlace(self.ledgers.len() - 1)
        })
    }

    pub fn of(&self, project: &ProjectName) -> Ledger {
        self.places.get(project).map(|&place| self[place]).unwrap_or_default()
    }

    /// Does something to a queue, and books what that did to its usage.
    pub fn track(&mut self, queue: &mut QueueState, change: impl FnOnce(&mut QueueState)) {
        self[queue.ledger].usage -= queue.usage();
        change(queue);
        self[queue.ledger].usage += queue.usage();
        self.book_footprint(queue, queue.measure());
    }

    pub fn book_footprint(&mut self, queue: &mut QueueState, after: Footprint) {
        let (before, place) = (std::mem::replace(&mut queue.footprint, after), queue.ledger);
        self[place].hidden_bytes = self[place].hidden_bytes - before.hidden_bytes + after.hidden_bytes;
        self.page_bytes = self.page_bytes - before.page_bytes + after.page_bytes;
        self.listing_bytes = self.listing_bytes - before.listing_bytes + after.listing_bytes;
        self.book_memory(place, before.bytes, after.bytes);
    }

    pub fn book_memory(&mut self, place: LedgerPlace, before: u64, after: u64) {
        self[place].memory_bytes = self[place].memory_bytes - before + after;
        self.memory_bytes = self.memory_bytes - before + after;
    }

    pub fn all(&self) -> &[Ledger] {
        &self.ledgers
    }

    pub fn by_project(&self) -> impl Iterator<Item = (&ProjectName, &Ledger)> {
        self.places.iter().map(|(project, &place)| (project, &self[place]))
    }
}

impl Index<LedgerPlace> for Ledgers {
    type Output = Ledger;

    fn index(&self, place: LedgerPlace) -> &Ledger {
        &self.ledgers[place.0]
    }
}

impl IndexMut<LedgerPlace> for Ledgers {
    fn index_mut(&mut self, place: LedgerPlace) -> &mut Ledger {
        &mut self.ledgers[place.0]
    }
}

impl Ledger {
    pub fn check(&self, limit: Limit, more: u64) -> Result<()> {
        self.limits.check(limit, self.usage.of(limit).unwrap_or(0), more)
    }

    fn room_in_flight(&self) -> u64 {
        self.limits.room(Limit::InFlightMessages, self.usage.in_flight)
    }
}

impl QueueState {
    pub(super) fn usage(&self) -> Usage {
        if self.staged {
            return Usage::default();
        }
        let counts = self.backlog.states.counts();
        Usage {
            queues: self.definition.owner.is_none().into(),
            subscriptions: self.definition.links.len() as u64,
            messages: counts.total() + self.backlog.states.damaged,
            bytes: self.backlog.disk_use.body_bytes + self.backlog.disk_use.annotations_bytes,
            in_flight: counts.in_flight,
        }
    }
}

impl Rules {
    pub fn usage(&mut self, project: &ProjectName) -> Usage {
        self.notice_lapses(project);
        self.ledgers.of(project).usage
    }

    pub fn limits(&self, id: QueueId) -> Limits {
        self.queues.get(&id).map(|queue| self.ledgers[queue.ledger].limits).unwrap_or_default()
    }

    /// How many messages a receive may claim, up to `wanted`. Fails if that is none.
    pub(super) fn room_in_flight(&mut self, place: LedgerPlace, id: QueueId, wanted: usize) -> Result<usize> {
        if self.ledgers[place].room_in_flight() < wanted as u64 {
            self.notice_lapses(&self.queue(id)?.definition.project.clone());
        }
        let ledger = &self.ledgers[place];
        ledger.check(Limit::InFlightMessages, 1)?;
        Ok(ledger.room_in_flight().min(wanted as u64) as usize)
    }

    /// A claim that lapses in a queue which nobody looks at would otherwise count for ever.
    fn notice_lapses(&mut self, project: &ProjectName) {
        if self.ledgers.of(project).usage.in_flight > 0 {
            self.queues_to_sweep(project).into_iter().for_each(|id| _ = self.wake_due(id));
        }
    }

    /// The project's queues, or none if they were given only just now.
    pub(super) fn queues_to_sweep(&mut self, project: &ProjectName) -> Vec<QueueId> {
        let place = self.ledgers.places.get(project).copied();
        let Some(place) = place.filter(|&place| self.ledgers[place].next_sweep <= self.now) else {
            return Vec::new();
        };
        self.ledgers[place].next_sweep = self.now.plus_millis(SWEEP_MILLIS);
        self.queue_ids(project)
    }

    fn queue_ids(&self, project: &ProjectName) -> Vec<QueueId> {
        self.names.get(project).into_iter().flat_map(|names| names.ids().copied()).collect()
    }

    fn has_record(&self, project: &ProjectName) -> bool {
        self.documents.contains_key(&(PROJECT_KIND.into(), project.clone(), String::new()))
    }

    pub(super) fn check_project(&self, project: &ProjectName) -> Result<()> {
        if project.is_default() || self.has_record(project) {
            return Ok(());
        }
        Err(Error::project_not_found(project))
    }

    pub fn delete_project(&mut self, project: &ProjectName, expected: Expected) -> Result<()> {
        if !self.has_record(project) {
            return Err(Error::project_not_found(project));
        }
        expected.check_messages(self.ledgers.of(project).usage.messages)?;
        self.emit(Record::ProjectDeleted { project: project.clone() });
        Ok(())
    }

    pub fn empty_project(&mut self, project: &ProjectName, expected: Expected) -> Result<()> {
        self.check_project(project)?;
        expected.check_messages(self.ledgers.of(project).usage.messages)?;
        self.queue_ids(project).into_iter().for_each(|queue| self.emit(Record::Deleted { queue }));
        for document in self.documents(|kind, owner| kind == SUBSCRIPTION_KIND && owner == project) {
            self.emit(Record::Document { document: Document { value: None, ..document }, staged: false });
        }
        Ok(())
    }

    pub(super) fn drop_project(&mut self, project: &ProjectName) {
        self.queue_ids(project).into_iter().for_each(|id| self.drop_queue(id));
        self.names.remove(project);
        for document in self.documents(|_, owner| owner == project) {
            self.keep_document(Document { value: None, ..document });
        }
    }

    /// Checks all that an import adds against what its projects have.
    pub(super) fn check_staged_projects(&self) -> Result<()> {
        let staged = self.queues.values().filter(|queue| queue.staged).map(|queue| &queue.definition.project);
        let with_queues: BTreeSet<_> = staged.collect();
        let documents = || self.staged_documents.iter().filter(|document| document.value.is_some());
        let new = documents().filter(|document| document.kind == PROJECT_KIND);
        let new: BTreeSet<_> = new.map(|document| &document.project).collect();
        for project in documents().map(|document| &document.project).chain(with_queues.iter().copied()) {
            if !new.contains(project) {
                self.check_project(project)?;
            }
        }
        check_documents(self.documents(|kind, _| kind != SUBSCRIPTION_KIND).iter().chain(documents()))?;
        let mut by_project = BTreeMap::<_, Vec<&Queue>>::new();
        for queue in self.queues.values().filter(|queue| with_queues.contains(&queue.definition.project)) {
            by_project.entry(&queue.definition.project).or_default().push(&queue.definition);
        }
        by_project.values().try_for_each(|queues| {
            check_names_are_not_ids(queues.iter().copied())?;
            check_links(queues.iter().copied())
        })
    }
}
