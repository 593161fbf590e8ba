//! Commands on queues as wholes, and on metadata documents.

use std::sync::Arc;

use ackq_core::*;
use rand::Rng;

use super::Rules;
use super::packed::Packed;
use super::record::Record;
use super::slot::{Place, Slot};

impl Definitions for Rules {
    fn definition(&self, project: &ProjectName, name: &QueueName) -> Option<&Arc<Queue>> {
        self.named(project, name.as_str()).map(|queue| &queue.definition)
    }

    fn document(&self, like: &Document) -> Option<&str> {
        self.documents.get(&(like.kind.clone(), like.project.clone(), like.key.clone())).map(String::as_str)
    }
}

impl Rules {
    pub fn find(&self, project: &ProjectName, name_or_id: &str) -> Result<&Arc<Queue>> {
        let by_id =
            || self.queue(name_or_id.parse().ok()?).ok().filter(|queue| queue.definition.project == *project);
        let found = self.named(project, name_or_id).or_else(by_id);
        found.map(|queue| &queue.definition).ok_or_else(|| Error::queue_not_found(name_or_id))
    }

    pub fn named_queue(&self, project: &ProjectName, name: &QueueName) -> Option<Arc<Queue>> {
        self.definition(project, name).cloned()
    }

    pub fn list(&self, project: &ProjectName, listing: &Listing) -> Vec<Arc<Queue>> {
        let Some(names) = self.names.get(project) else { return Vec::new() };
        let first = listing.prefix.as_str().max(listing.after.as_deref().unwrap_or_default());
        names
            .from(first)
            .take_while(|(name, _)| name.as_str().starts_with(&listing.prefix))
            .map(|(_, id)| &self.queues[id].definition)
            .filter(|queue| listing.includes(queue))
            .take(listing.limit)
            .cloned()
            .collect()
    }

    pub fn stats(&mut self, id: QueueId) -> Result<QueueStats> {
        self.wake_due(id);
        let now = self.now;
        let queue = self.queue_mut(id)?;
        let backlog = &mut queue.backlog;
        let oldest_age_seconds = backlog.oldest().map(|oldest| now.since(oldest).as_secs());
        let ready_at = if backlog.states.counts().ready > 0 { backlog.first_ready_at() } else { None };
        let states = &backlog.states;
        Ok(QueueStats {
            counts: states.counts(),
            oldest_age_seconds,
            oldest_ready_age_seconds: ready_at.map(|at| now.since(at).as_secs()),
            expired: queue.expired,
            damaged: states.damaged,
            next_seq: queue.next_seq,
            lineup: states.lineup().filter(|_| queue.definition.is_standard()),
            schedules: queue.schedules.counts,
            readers: queue.definition.is_broadcast().then_some(queue.readers),
            passed_on: queue.passed_on,
            passed_over: queue.passed_over,
            totals: queue.totals,
        })
    }

    pub fn create(
        &mut self,
        project: &ProjectName,
        name: &QueueName,
        kind: QueueType,
        settings: Settings,
    ) -> Result<Created> {
        settings.check(name, kind)?;
        if let Some(queue) = self.named_queue(project, name) {
            return Ok(Created { queue, is_new: false });
        }
        self.check_project(project)?;
        self.ledgers.of(project).check(Limit::Queues, 1)?;
        let (id, kind) =
            (QueueId::from_bits(self.random.next_u64()), QueueType::for_new_queue(name, Some(kind))?);
        let queue = Arc::new(Queue::new(id, project.clone(), name.clone(), kind, settings, self.now));
        self.check_destinations(&queue, &Settings::default())?;
        self.emit(Record::Defined { definition: queue.clone(), staged: false });
        Ok(Created { queue, is_new: true })
    }

    pub fn update(&mut self, seen: &Queue, settings: Settings) -> Result<Arc<Queue>> {
        let current = &self.queue(seen.id)?.definition;
        let changed = Arc::new(current.updated(seen, settings, self.now)?);
        self.check_destinations(&changed, &current.settings)?;
        let backlogs = self.backlogs_following(current, &changed);
        for definition in [changed.clone()].into_iter().chain(backlogs.into_iter().map(Arc::new)) {
            self.emit(Record::Defined { definition, staged: false });
        }
        Ok(changed)
    }

    pub fn delete(&mut self, queue: QueueId, expected: Expected) -> Result<()> {
        let definition = self.queue(queue)?.definition.clone();
        self.check_deletable(&definition)?;
        expected.check_revision(&definition)?;
        let owned: u64 = definition.links.iter().map(|link| self.stored_for(&definition, link)).sum();
        expected.check_messages(self.queue(queue)?.usage().messages + owned)?;
        self.emit(Record::Deleted { queue });
        definition.links.iter().for_each(|link| self.drop_belongings(&definition, link));
        Ok(())
    }

    pub fn purge(&mut self, queue: QueueId) -> Result<u64> {
        let states = &self.queue(queue)?.backlog.states;
        let count = states.counts().total() + states.damaged;
        self.emit(Record::Purged { queue });
        Ok(count)
    }

    /// Removes those of `found` that are still there and have not been replaced, and says how many that was.
    pub fn remove<'a>(
        &mut self,
        queue: QueueId,
        found: impl Iterator<Item = &'a Slot> + Clone,
    ) -> Result<u64> {
        self.require(found.clone().map(|slot| (queue, slot.seq)))?;
        let slots = &mut self.queue_mut(queue)?.backlog.slots;
        let is_there =
            |slot: &&Slot| slots.get(slot.seq).is_some_and(|kept| kept.held_key() == slot.held_key());
        let seqs: Vec<_> = found.filter(is_there).map(|slot| slot.seq).collect();
        let count = seqs.len() as u64;
        if count > 0 {
            self.emit(Record::Removed { queue, seqs, expired: false });
        }
        Ok(count)
    }

    /// The message, if it is resident and still has its body at `place`.
    pub fn slot_at(&mut self, queue: QueueId, seq: u64, place: Place) -> Option<&Slot> {
        self.queues.get_mut(&queue)?.backlog.slots.get(seq).filter(|slot| slot.place == place)
    }

    /// Takes a resident message whose body at `place` is damaged out of delivery. Says whether that is new.
    pub fn set_aside(&mut self, queue: QueueId, seq: u64, place: Place, reason: &str) -> bool {
        let is_new = self.slot_at(queue, seq, place).is_some_and(|slot| !slot.is_damaged());
        if is_new {
            self.emit(Record::SetAside { queue, seq, reason: reason.into() });
        }
        is_new
    }

    /// Points messages at copies of their bodies, each with its number of sharers. `moves` is in order of `seq`.
    pub fn relocate(&mut self, queue: QueueId, moves: impl Iterator<Item = (u64, (Place, usize))>) {
        let Some(state) = self.queues.get_mut(&queue) else { return };
        let moved = |(seq, (place, sharers))| {
            let mut slot = Slot { place, ..state.backlog.slots.get(seq)?.clone() };
            slot.share_among(sharers);
            Some(slot)
        };
        let slots: Vec<_> = moves.filter_map(moved).collect();
        self.emit(Record::Put { queue, slots: Packed::new(&slots) });
    }

    pub fn put_document(&mut self, document: Document, expected: Option<&str>) -> Result<()> {
        self.check_document(&document, expected)?;
        if document.kind == PROJECT_KIND {
            check_documents(self.documents(|kind, _| kind == PROJECT_KIND).iter().chain([&document]))?;
        } else {
            self.check_project(&document.project)?;
        }
        self.emit(Record::Document { document, staged: false });
        Ok(())
    }

    pub fn documents(&self, wanted: impl Fn(&str, &ProjectName) -> bool) -> Vec<Document> {
        let documents = self.documents.iter().filter(|((kind, project, _), _)| wanted(kind, project));
        documents
            .map(|(key, value)| {
                let (kind, project, key) = key.clone();
                Document { kind, project, key, value: Some(value.clone()) }
            })
            .collect()
    }
}
