//! How each record changes the state. A record that names something missing changes nothing, so that a
//! salvage can replay a log with holes in it.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ackq_core::limits::REDRIVES_KEPT;
use ackq_core::{
    Document, LIMITS_KIND, Limits, Link, PROJECT_KIND, Queue, QueueId, RedriveStatus, SQS_POLICY, Selection,
    Timestamp, Totals,
};

use super::backlog::Backlog;
use super::disk_use::DiskUse;
use super::idempotency::{Idempotency, IdempotencyUse, Table};
use super::page::PageSummary;
use super::projects::{Footprint, LedgerPlace};
use super::record::{Record, RedriveTask, Share};
use super::schedules::Schedules;
use super::slot::Slot;
use super::{QueueState, Rules};

impl Rules {
    /// Applies a record from the log, when nobody is waiting to hear of its effects.
    pub fn replay(&mut self, record: Record) {
        self.apply(record);
        self.effects.touched.clear();
        self.effects.garbage.clear();
    }

    pub(super) fn apply(&mut self, record: Record) {
        let now = self.now;
        match record {
            Record::Defined { definition, staged } => self.define(definition, staged),
            Record::Deleted { queue } => self.drop_queue(queue),
            Record::Counters { queue, next_seq, expired } => {
                self.change(queue, |queue, _| (queue.next_seq, queue.expired) = (next_seq, expired));
            }
            Record::Put { queue, slots } => {
                self.change(queue, |queue, total| queue.put_all(slots.unpack(), now, total));
            }
            Record::Claimed { queue, seqs, claim, at, until } => self.change(queue, |queue, total| {
                queue.backlog.warm(&seqs);
                for seq in seqs {
                    queue.backlog.update(seq, now, total, |slot| {
                        (slot.claim, slot.visible_at, slot.receives) =
                            (claim, until, slot.receives.saturating_add(1));
                        if slot.first_received_at == Timestamp::default() {
                            slot.first_received_at = at;
                        }
                    });
                }
            }),
            Record::Hidden { messages, reason } => {
                for hiding in messages {
                    self.update_slot(hiding.queue, hiding.seq, |slot| {
                        (slot.claim, slot.visible_at) = (hiding.claim, hiding.until);
                        slot.receives = slot.receives.saturating_sub(hiding.refund.into());
                        if reason.is_some() {
                            slot.annotations_mut().reason.clone_from(&reason);
                        }
                    });
                }
            }
            Record::Removed { queue, seqs, expired } => self.change(queue, |queue, total| {
                let removed = seqs.into_iter().filter_map(|seq| queue.backlog.remove(seq, total)).count();
                queue.expired += if expired { removed as u64 } else { 0 };
            }),
            Record::Moved { queue, seqs, to, first_seq, at, kind } => {
                self.carry(queue, seqs, to, first_seq, at, kind)
            }
            Record::Purged { queue } => self.clear(queue),
            Record::SetAside { queue, seq, reason } => self.update_slot(queue, seq, |slot| {
                let annotations = slot.annotations_mut();
                (annotations.damaged, annotations.reason) = (true, Some(reason));
            }),
            Record::Dedup { queue, entries } => {
                self.change_idempotency(queue, |idempotency| idempotency.dedup.add(entries.into_iter()));
            }
            Record::Replied { queue, entry } => {
                self.change_idempotency(queue, |idempotency| {
                    idempotency.replies_mut(entry.value.sequence).put(entry)
                });
            }
            Record::Attempted { queue, entry } => {
                self.change_idempotency(queue, |idempotency| idempotency.attempts.put(entry))
            }
            Record::Redrive { queue, task } => self.keep_redrive(queue, *task),
            Record::RedriveAdvanced { queue, next_seq, moved } => self.change(queue, |queue, _| {
                if let Some(task) = queue.redrives.back_mut() {
                    (task.next_seq, task.progress.moved) = (next_seq, moved);
                }
            }),
            Record::Document { document, staged: true } => self.staged_documents.push(document),
            Record::Document { document, staged: false } => self.keep_document(document),
            Record::ImportEnded { keep } => self.end_import(keep),
            Record::Copied { slots, to } => {
                let slots = slots.unpack();
                let whole = |arrival| Share { arrival, selection: Selection::All, subscriber: None };
                to.into_iter().for_each(|arrival| self.put_copies(&slots, false, &whole(arrival)));
            }
            Record::Distributed { slots, are_numbered, to } => {
                let slots = slots.unpack();
                to.iter().for_each(|share| self.put_copies(&slots, are_numbered, share));
            }
            Record::RepliedWithCopies { queue, mut entry, copies } => {
                entry.value.copies = Some(copies);
                self.apply(Record::Replied { queue, entry });
            }
            Record::ProjectDeleted { project } => self.drop_project(&project),
            Record::Scheduled { queue, schedule } => {
                self.keep_schedule(queue, schedule.name.clone(), Some(schedule))
            }
            Record::Unscheduled { queue, name } => self.keep_schedule(queue, name, None),
            Record::Paged { queue, summary, .. } => {
                self.change(queue, |queue, total| queue.add_page(summary, total));
            }
            Record::Laned { queue, lane, pages } => {
                if pages.max().is_some_and(|last| self.page_size.is_possible(last)) {
                    self.change(queue, |queue, _| queue.backlog.add_lane(lane, pages));
                }
            }
            // Recovery reads the parts, and gives them to `Rules::replace_runs`.
            Record::Remembered { .. } => {}
        }
    }

    pub(super) fn change(&mut self, id: QueueId, change: impl FnOnce(&mut QueueState, &mut DiskUse)) {
        if let Some(queue) = self.queues.get_mut(&id) {
            self.ledgers.track(queue, |queue| change(queue, &mut self.disk_use));
            self.touch(id);
        }
    }

    fn update_slot(&mut self, id: QueueId, seq: u64, change: impl FnOnce(&mut Slot)) {
        let now = self.now;
        self.change(id, |queue, total| queue.backlog.update(seq, now, total, change));
    }

    pub(super) fn change_idempotency(&mut self, id: QueueId, change: impl FnOnce(&mut Idempotency)) {
        if let Some(queue) = self.queues.get_mut(&id) {
            let before = queue.idempotency.used();
            change(&mut queue.idempotency);
            queue.has_idempotency = queue.idempotency.next_eviction(&queue.definition.settings).is_some();
            let (place, after) = (queue.ledger, queue.idempotency.used());
            self.book_idempotency(place, before, after);
            self.touch(id);
        }
    }

    fn book_idempotency(&mut self, place: LedgerPlace, before: IdempotencyUse, after: IdempotencyUse) {
        self.idempotency_use.replace(before, after);
        self.ledgers[place].idempotency.replace(before, after);
        self.ledgers.book_memory(place, before.bytes, after.bytes);
    }

    /// The server keeps a copy of much of the catalogue, so it counts twice in memory.
    pub(super) fn book_catalog(&mut self, place: LedgerPlace, before: u64, after: u64) {
        self.catalog_bytes = self.catalog_bytes - before + after;
        self.ledgers.book_memory(place, 2 * before, 2 * after);
    }

    fn define(&mut self, definition: Arc<Queue>, staged: bool) {
        let id = definition.id;
        self.has_had_policy.fetch_or(definition.settings.sqs.contains_key(SQS_POLICY), Ordering::Release);
        self.unname(id);
        if !staged {
            self.names.entry(definition.project.clone()).or_default().insert(&definition.name, id);
        }
        let before = self.queues.get(&id).map_or(0, |queue| definition_weight(&queue.definition));
        let ledger = self.queues.get(&id).map(|queue| queue.ledger);
        let ledger = ledger.unwrap_or_else(|| self.ledgers.open(&definition.project));
        self.book_catalog(ledger, before, definition_weight(&definition));
        let link_bytes = definition.links.iter().map(Link::memory_bytes).sum();
        if let Some(queue) = self.queues.get_mut(&id) {
            self.ledgers.track(queue, |queue| {
                if queue.definition.is_fifo() != definition.is_fifo() {
                    queue.backlog.change_type(definition.is_fifo(), self.now);
                }
                (queue.link_bytes, queue.definition, queue.staged) = (link_bytes, definition, staged);
            });
        } else {
            let (backlog, idempotency, redrives) =
                (Backlog::new(definition.is_fifo(), self.page_size), Idempotency::default(), VecDeque::new());
            let mut queue = QueueState {
                ledger,
                footprint: Footprint::default(),
                feed_bytes: 0,
                link_bytes,
                totals: Totals::default(),
                definition,
                next_seq: 1,
                backlog,
                staged,
                expired: 0,
                idempotency,
                has_idempotency: false,
                redrives,
                schedules: Schedules::default(),
                readers: 0,
                passed_on: 0,
                passed_over: 0,
                last_subscribed: None,
            };
            self.ledgers[ledger].usage += queue.usage();
            self.ledgers.track(&mut queue, |_| {});
            self.queues.insert(id, Box::new(queue));
        }
        self.touch(id);
    }

    fn unname(&mut self, id: QueueId) {
        let Some(Queue { project, name, .. }) = self.queues.get(&id).map(|queue| &*queue.definition) else {
            return;
        };
        if let Some(names) = self.names.get_mut(project) {
            names.remove(name, id);
        }
    }

    pub(super) fn drop_queue(&mut self, id: QueueId) {
        self.unname(id);
        self.drop_schedules(id);
        let Some(mut queue) = self.queues.remove(&id) else { return };
        self.redriving.remove(&id);
        self.ledgers[queue.ledger].usage -= queue.usage();
        self.disk_use.subtract_all(&queue.backlog.disk_use);
        self.ledgers.book_footprint(&mut queue, Footprint::default());
        self.book_idempotency(queue.ledger, queue.idempotency.used(), IdempotencyUse::default());
        let redrives: u64 = queue.redrives.iter().map(redrive_weight).sum();
        self.book_catalog(queue.ledger, definition_weight(&queue.definition) + redrives, 0);
        self.effects.garbage.push(queue);
        self.touch(id);
    }

    fn clear(&mut self, id: QueueId) {
        let fifo = self.queues.get(&id).is_some_and(|queue| queue.definition.is_fifo());
        let (mut backlog, mut dedup) = (Backlog::new(fifo, self.page_size), Default::default());
        self.change(id, |queue, total| {
            mem::swap(&mut backlog, &mut queue.backlog);
            total.subtract_all(&backlog.disk_use);
        });
        self.change_idempotency(id, |idempotency| {
            dedup = (mem::take(&mut idempotency.dedup), mem::take(idempotency.runs_mut(Table::Dedup)));
        });
        self.effects.garbage.push(Box::new((backlog, dedup)));
    }

    fn keep_redrive(&mut self, id: QueueId, task: RedriveTask) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        match task.progress.status {
            RedriveStatus::Running => self.redriving.insert(id),
            _ => self.redriving.remove(&id),
        };
        let (place, weight) = (queue.ledger, redrive_weight(&task));
        let replaced = queue.redrives.pop_back_if(|last| last.progress.id == task.progress.id);
        queue.redrives.push_back(task);
        let evicted = if queue.redrives.len() > REDRIVES_KEPT { queue.redrives.pop_front() } else { None };
        self.book_catalog(place, replaced.iter().chain(&evicted).map(redrive_weight).sum(), weight);
    }

    pub(super) fn keep_document(&mut self, Document { kind, project, key, value }: Document) {
        self.effects.documents_changed = true;
        let (place, is_project) = (self.ledgers.open(&project), kind == PROJECT_KIND);
        if kind == LIMITS_KIND {
            let limits = value.as_deref().and_then(|text| Limits::from_document(text).ok());
            self.ledgers[place].limits = limits.unwrap_or_default();
        }
        let key_bytes = kind.len() + project.as_str().len() + key.len() + 16;
        let weight =
            |value: &Option<String>| value.as_ref().map_or(0, |value| (key_bytes + value.len()) as u64);
        let (after, exists) = (weight(&value), value.is_some());
        let replaced = match value {
            Some(value) => self.documents.insert((kind, project, key), value),
            None => self.documents.remove(&(kind, project, key)),
        };
        self.book_catalog(place, weight(&replaced), after);
        if is_project {
            self.ledgers.projects = self.ledgers.projects + u64::from(exists) - u64::from(replaced.is_some());
        }
    }

    fn end_import(&mut self, keep: bool) {
        let staged = self.queues.values().filter(|queue| queue.staged);
        for definition in staged.map(|queue| queue.definition.clone()).collect::<Vec<_>>() {
            if keep {
                self.list_firings(definition.id);
                self.define(definition, false);
            } else {
                self.drop_queue(definition.id);
            }
        }
        for document in mem::take(&mut self.staged_documents).into_iter().filter(|_| keep) {
            self.keep_document(document);
        }
    }
}

impl QueueState {
    pub(super) fn put_all(&mut self, slots: Vec<Slot>, now: Timestamp, total: &mut DiskUse) {
        let are_all_new = slots.first().is_some_and(|first| first.seq >= self.next_seq)
            && slots.is_sorted_by(|a, b| a.seq < b.seq);
        match slots.last() {
            Some(last) if are_all_new => {
                self.next_seq = last.seq.saturating_add(1);
                self.backlog.insert(slots, now, total);
            }
            _ => slots.into_iter().for_each(|slot| self.put(slot, now, total)),
        }
    }

    /// Only a forged checkpoint lists a page twice, or one that cannot be.
    fn add_page(&mut self, summary: Arc<PageSummary>, total: &mut DiskUse) {
        let Backlog { pages, slots, .. } = &self.backlog;
        if !pages.size.is_possible(summary.number) || summary.annotations_bytes > summary.index_bytes {
            return;
        }
        let seqs = pages.size.seqs(summary.number);
        if pages.summary(summary.number).is_none() && slots.copy(seqs.clone()).is_empty() {
            self.next_seq = self.next_seq.max(seqs.end);
            self.backlog.add_page(summary, total);
        }
    }

    fn put(&mut self, slot: Slot, now: Timestamp, total: &mut DiskUse) {
        if slot.seq < self.next_seq && self.backlog.slots.get(slot.seq).is_some() {
            self.backlog.update(slot.seq, now, total, |kept| {
                *kept = Slot { group: kept.group, aged_from: kept.aged_from, ..slot };
            });
        } else {
            self.next_seq = self.next_seq.max(slot.seq.saturating_add(1));
            self.backlog.insert(vec![slot], now, total);
        }
    }
}

fn definition_weight(queue: &Queue) -> u64 {
    let pairs = queue.settings.tags.iter().chain(&queue.settings.sqs);
    let link =
        |link: &Link| 300 + 2 * link.filter_bytes() as u64 + if link.subscriber.is_some() { 400 } else { 0 };
    900 + 300 * u64::from(queue.owner.is_some())
        + queue.links.iter().map(link).sum::<u64>()
        + pairs.map(|(key, value)| 8 + 2 * (key.len() + value.len()) as u64).sum::<u64>()
}

fn redrive_weight(task: &RedriveTask) -> u64 {
    let filter = &task.plan.filter;
    let texts = [&filter.group, &filter.contains, &filter.error_contains].into_iter().flatten();
    (700 + 40 * filter.id.len() + 2 * texts.map(String::len).sum::<usize>()) as u64
}
