//! An import fills staged queues, which nobody can see, and then shows them all with one record.

use std::sync::Arc;

use ackq_core::limits::SEQ_MAX;
use ackq_core::snapshot::{Imported, Item, StoredMessage};
use ackq_core::*;

use super::Rules;
use super::expiring_map::Entry;
use super::footprint::Growth;
use super::group_table::{hash_of_group, or_default_group};
use super::idempotency::{Original, Reply};
use super::packed::Packed;
use super::record::{Record, RedriveTask};
use super::slot::{Annotations, HeldKey, Place, Slot};

/// How far an import has come.
#[derive(Default)]
pub struct Importing {
    pub imported: Imported,
    queue: Option<Arc<Queue>>,
    last_seq: u64,
    next_seq: u64,
    names: hashbrown::HashSet<(ProjectName, QueueName)>,
}

impl Rules {
    pub fn import(
        &mut self,
        state: &mut Importing,
        item: Item,
        store_body: impl FnOnce(MessageId, &NewMessage) -> Place,
    ) -> Result<()> {
        item.check()?;
        let current = state.queue.clone().ok_or_else(|| Error::invalid("an item comes before any queue"));
        let ledger = state.queue.as_ref().map(|queue| self.ledgers.of(&queue.project)).unwrap_or_default();
        self.check_ledger_memory(&ledger, Growth::Work)?;
        match item {
            Item::Queue { definition, next_seq, expired } => {
                if self.queues.contains_key(&definition.id)
                    || self.definition(&definition.project, &definition.name).is_some()
                    || !state.names.insert((definition.project.clone(), definition.name.clone()))
                {
                    return Err(Error::import_clashes(&definition));
                }
                let (queue, definition) = (definition.id, Arc::<Queue>::from(definition));
                (state.queue, state.last_seq, state.next_seq) = (Some(definition.clone()), 0, next_seq);
                state.imported.queues += 1;
                self.emit(Record::Defined { definition, staged: true });
                self.emit(Record::Counters { queue, next_seq, expired: expired.min(SEQ_MAX) });
            }
            Item::Message(stored) => {
                let (queue, content) = (current?, stored.content()?);
                stored.check_place(&queue, state.last_seq, state.next_seq)?;
                (state.last_seq, state.imported.messages) = (stored.seq, state.imported.messages + 1);
                let slot = slot(&stored, store_body(stored.message_id, &content), &queue);
                self.emit(Record::Put { queue: queue.id, slots: Packed::new([&slot]) });
            }
            Item::Dedup { key, at, message_id, seq } => {
                self.check_memory_for_idempotency(&ledger)?;
                let entries = vec![Entry { key, at, value: Original { id: message_id.into_bytes(), seq } }];
                self.emit(Record::Dedup { queue: current?.id, entries });
            }
            Item::Reply { key, at, sequence, content, sent } => {
                self.check_memory_for_idempotency(&ledger)?;
                let entry = Entry { key, at, value: Reply::new(content, sequence, &sent) };
                self.emit(Record::replied(current?.id, entry));
            }
            Item::Redrive { progress, plan, next_seq, end_seq } => {
                let task = Box::new(RedriveTask { progress: *progress, plan: *plan, next_seq, end_seq });
                self.emit(Record::Redrive { queue: current?.id, task });
            }
            Item::Schedule(schedule) => {
                self.emit(Record::Scheduled { queue: current?.id, schedule: schedule.into() });
            }
            Item::Document(document) => {
                self.emit(Record::Document { document, staged: true });
            }
        }
        Ok(())
    }

    /// Shows what is staged, unless a name was taken meanwhile.
    pub fn finish_import(&mut self) -> Result<()> {
        for queue in self.queues.values().filter(|queue| queue.staged).map(|queue| &queue.definition) {
            if self.named(&queue.project, queue.name.as_str()).is_some() {
                return Err(Error::import_clashes(queue));
            }
        }
        self.staged_documents.iter().try_for_each(|staged| self.check_imported_document(staged))?;
        self.check_staged_projects()?;
        self.emit(Record::ImportEnded { keep: true });
        Ok(())
    }

    /// Drops what an earlier import left staged, in the log too.
    pub fn start_import(&mut self) -> Importing {
        self.emit(Record::ImportEnded { keep: false });
        Importing::default()
    }

    /// Needs no record, and so no room: recovery does the same, and the next import logs it.
    pub fn abandon_import(&mut self) {
        self.apply(Record::ImportEnded { keep: false });
    }
}

fn slot(stored: &StoredMessage, place: Place, queue: &Queue) -> Slot {
    let group = hash_of_group(stored.group_id.as_deref());
    let held = |(fingerprint, since)| HeldKey { fingerprint, id: stored.message_id.into_bytes(), since };
    let mut slot = Slot {
        seq: stored.seq,
        place,
        other_sharers: 0,
        sent_at: stored.sent_at,
        aged_from: stored.aged_from.unwrap_or(stored.sent_at),
        group: if queue.is_fifo() { or_default_group(group) } else { group },
        priority: stored.priority,
        visible_at: stored.hidden_until.unwrap_or_default(),
        claim: stored.claim.unwrap_or(0),
        receives: stored.receive_count,
        first_received_at: stored.first_received_at.unwrap_or_default(),
        annotations: None,
    };
    slot.set_annotations(Annotations {
        reason: stored.last_error.as_deref().map(Into::into),
        source: stored.source_queue.clone(),
        receives_elsewhere: stored.receives_elsewhere,
        id_salt: 0,
        damaged: stored.damaged,
        key: stored.held_key(queue).map(held),
        archived: stored.archived,
        replay: stored.replay,
        subscriber: stored.subscriber.clone(),
    });
    slot
}
