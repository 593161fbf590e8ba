//! An import fills queues that nobody can see, in small transactions, and shows them all with one change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use ackq_core::limits::REDRIVES_KEPT;
use ackq_core::snapshot::{Imported, Item, Items, StoredMessage};
use ackq_core::*;
use futures_util::TryStreamExt;
use uuid::Uuid;

use super::change::Change;
use super::keys;
use super::redrive::status_name;
use super::schedules::with_schedule;
use super::send::stored_sequence;
use crate::catalog::Catalog;
use crate::cipher::Cipher;
use crate::database::{Call, call, int};
use crate::lane::MESSAGE_WEIGHT;
use crate::node::Node;
use crate::page::{DUE_DAMAGED, extras, priority, to_json};

const STEP_WEIGHT: usize = 4 << 20;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

struct Import {
    node: Arc<Node>,
    queues: BTreeMap<(ProjectName, QueueName), Arc<Queue>>,
    state_ids: HashMap<QueueId, i64>,
    documents: Vec<Document>,
    current: Option<Filling>,
    /// Still to be sent.
    calls: Vec<Call<'static>>,
    weight: usize,
    imported: Imported,
}

/// A message with its size, when it became ready, its extras, and whether its age is out of order.
type Staged = (StoredMessage, i32, Option<Timestamp>, Option<Vec<u8>>, bool);

/// The queue that items belong to, and those that are not in a call yet.
struct Filling {
    queue: Arc<Queue>,
    state_id: i64,
    last_seq: u64,
    next_seq: u64,
    youngest: Timestamp,
    messages: Vec<Staged>,
    dedup: (Vec<i64>, Vec<i64>, Vec<Uuid>, Vec<Uuid>),
}

impl Node {
    pub async fn import(self: &Arc<Self>, mut items: Items) -> Result<Imported> {
        self.look(Catalog::check_not_frozen).await?;
        let (queues, state_ids, documents, current, calls, weight, imported) = Default::default();
        let mut import =
            Import { node: self.clone(), queues, state_ids, documents, current, calls, weight, imported };
        while let Some(item) = items.try_next().await? {
            import.add(item).await?;
            if import.weight >= STEP_WEIGHT {
                import.flush(false).await?;
            }
        }
        import.flush(true).await?;
        self.change(|catalog, change| import.finish(catalog, change)).await?;
        import.state_ids.clear();
        self.redrive_now.notify_one();
        self.fire_now.notify_one();
        Ok(import.imported)
    }
}

impl Import {
    async fn add(&mut self, item: Item) -> Result<()> {
        item.check()?;
        self.weight += MESSAGE_WEIGHT;
        let (now, cipher) = (self.node.now(), &self.node.database.cipher);
        let current = self.current.as_mut().ok_or_else(|| Error::invalid("an item comes before any queue"));
        match item {
            Item::Queue { definition, next_seq, expired } => {
                self.begin(definition.into(), next_seq, expired).await?
            }
            Item::Message(stored) => {
                self.weight += current?.add(*stored, now, cipher)?;
                self.imported.messages += 1;
            }
            Item::Dedup { key, at, message_id, seq } => {
                current?.dedup.extend([(int(at.0), int(seq), Uuid::from_bytes(key.0), message_id)]);
            }
            Item::Reply { key, at, sequence, content, sent } => {
                self.weight += sent.len() * MESSAGE_WEIGHT;
                self.calls.push(call!(
                    "remember_reply",
                    current?.state_id,
                    int(at.0),
                    content as i64,
                    Uuid::from_bytes(key.0),
                    sequence.map(stored_sequence),
                    sent.iter().find_map(|sent| sent.copies).map(|copies| copies as i32),
                    sent.iter().map(|sent| sent.message_id).collect::<Vec<_>>(),
                    sent.iter().map(|sent| sent.seq.map(int)).collect::<Vec<_>>(),
                    sent.iter().map(|sent| sent.duplicate).collect::<Vec<_>>(),
                ));
            }
            Item::Redrive { progress, plan, next_seq, end_seq } => {
                self.calls.push(call!(
                    "add_redrive",
                    current?.state_id,
                    progress.id,
                    status_name(progress.status),
                    int(progress.moved),
                    int(progress.total),
                    int(progress.started_at.0),
                    int(next_seq),
                    int(end_seq),
                    int(now.0),
                    cipher.encrypt_json("plan", &plan),
                    progress.failure.as_ref().map(|failure| cipher.encrypt_json("failure", failure)),
                    REDRIVES_KEPT as i32,
                ));
            }
            Item::Schedule(schedule) => {
                self.weight += schedule.weight() as usize;
                self.calls.push(with_schedule(
                    call!("write_schedule", current?.state_id),
                    Some(&schedule),
                    cipher,
                ));
            }
            Item::Document(document) => self.documents.push(document),
        }
        Ok(())
    }

    async fn begin(&mut self, queue: Arc<Queue>, next_seq: u64, expired: u64) -> Result<()> {
        self.node.look(|catalog| check_is_new(catalog, &queue)).await?;
        let name = (queue.project.clone(), queue.name.clone());
        if self.state_ids.contains_key(&queue.id) || self.queues.insert(name, queue.clone()).is_some() {
            return Err(Error::import_clashes(&queue));
        }
        self.flush(true).await?;
        let state_id = self
            .node
            .database
            .row(call!("stage_queue", self.node.id, queue.is_fifo(), int(expired)))
            .await?
            .get(0);
        self.state_ids.insert(queue.id, state_id);
        self.imported.queues += 1;
        let (last_seq, youngest, messages, dedup) = Default::default();
        self.current = Some(Filling { queue, state_id, last_seq, next_seq, youngest, messages, dedup });
        Ok(())
    }

    async fn flush(&mut self, is_queues_end: bool) -> Result<()> {
        self.weight = 0;
        let Some(current) = &mut self.current else { return Ok(()) };
        // Staged rows need no queue's lock, but must have the right key.
        let mut calls = vec![call!("take_locks", Vec::<i64>::new())];
        calls.extend(std::mem::take(&mut self.calls));
        let (ats, seqs, keys, ids) = std::mem::take(&mut current.dedup);
        calls.push(call!("stage_dedup", current.state_id, ats, seqs, keys, ids));
        calls.push(current.messages_call(is_queues_end, &self.node.database.cipher));
        self.node.database.transact(&calls).await?;
        drop(calls);
        current.messages.clear();
        Ok(())
    }

    fn finish(&self, catalog: &Catalog, change: &mut Change) -> Result<()> {
        for queue in self.queues.values() {
            check_is_new(catalog, queue)?;
            change.define(queue.clone());
        }
        change.state_ids.clone_from(&self.state_ids);
        for document in &self.documents {
            catalog.check_imported_document(document)?;
            change.put(document.clone());
        }
        let documents = || self.documents.iter().filter(|document| document.value.is_some());
        let of_projects = documents().filter(|document| document.kind == PROJECT_KIND);
        let new_projects: BTreeSet<_> = of_projects.map(|document| &document.project).collect();
        let mut by_project = BTreeMap::<_, Vec<&Queue>>::new();
        self.queues.values().for_each(|queue| by_project.entry(&queue.project).or_default().push(queue));
        let projects = documents().map(|document| &document.project).chain(by_project.keys().copied());
        projects
            .filter(|project| !new_projects.contains(project))
            .try_for_each(|project| catalog.check_project(project))?;
        check_documents(catalog.all_documents().chain(documents()))?;
        by_project.into_iter().try_for_each(|(project, mut queues)| {
            queues.extend(catalog.queues_of(project).map(|queue| &**queue));
            check_names_are_not_ids(queues.iter().copied()).and(check_links(queues.into_iter()))
        })
    }
}

impl Filling {
    /// Gives about how much memory it takes.
    fn add(&mut self, mut stored: StoredMessage, now: Timestamp, cipher: &Cipher) -> Result<usize> {
        let content = stored.content()?;
        stored.check_place(&self.queue, self.last_seq, self.next_seq)?;
        let aged_from = *stored.aged_from.get_or_insert(stored.sent_at);
        let is_out_of_order = !(self.youngest..=now).contains(&aged_from);
        (self.last_seq, self.youngest) =
            (stored.seq, if is_out_of_order { self.youngest } else { aged_from });
        let ready_at = stored.hidden_until.take_if(|until| *until <= now);
        let (extras, reason_bytes) =
            (extras(&content, cipher), stored.last_error.as_ref().map_or(0, String::len));
        let bytes = content.size() + extras.as_ref().map_or(0, Vec::len) + reason_bytes;
        self.messages.push((stored, content.size() as i32, ready_at, extras, is_out_of_order));
        Ok(bytes)
    }

    fn messages_call(&self, is_last: bool, cipher: &Cipher) -> Call<'_> {
        fn each<'a, T>(filling: &'a Filling, field: impl Fn(&'a StoredMessage) -> T) -> Vec<T> {
            filling.messages.iter().map(|(stored, ..)| field(stored)).collect()
        }
        let (time, number) = (|time: Timestamp| int(time.0), |count: u32| count.min(i32::MAX as u32) as i32);
        call!(
            "stage_messages",
            self.state_id,
            is_last.then_some(int(self.next_seq)),
            each(self, |stored| int(stored.seq)),
            each(self, |stored| time(stored.sent_at)),
            each(self, |stored| stored.aged_from.map(time)),
            each(self, |stored| stored.message_id),
            self.messages.iter().map(|(_, size, ..)| size).collect::<Vec<_>>(),
            each(self, |stored| stored.claim.unwrap_or(0) as i32),
            each(self, |stored| number(stored.receive_count)),
            each(self, |stored| number(stored.receives_elsewhere)),
            each(self, |stored| if stored.damaged {
                Some(DUE_DAMAGED)
            } else {
                stored.hidden_until.map(time)
            }),
            each(self, |stored| stored.first_received_at.map(time)),
            self.messages.iter().map(|(.., is_out_of_order)| is_out_of_order).collect::<Vec<_>>(),
            each(self, |stored| stored.group_id.as_deref().map(str::as_bytes)),
            each(self, |stored| stored.source_queue.as_ref().map(QueueName::as_str)),
            each(self, |stored| stored
                .last_error
                .as_ref()
                .map(|reason| cipher.encrypt("reason", reason.as_bytes()))),
            self.messages.iter().map(|(.., extras, _)| extras).collect::<Vec<_>>(),
            each(self, |stored| cipher.encrypt("body", &stored.body.as_bytes()[..])),
            self.messages.iter().map(|(_, _, ready_at, ..)| ready_at.map(time)).collect::<Vec<_>>(),
            each(self, |stored| priority(stored.priority)),
            each(self, |stored| stored.held_key(&self.queue).map(|(key, _)| keys::stored(key))),
            each(self, |stored| stored.held_key(&self.queue).map(|(_, since)| time(since))),
            each(self, |stored| stored.archived),
            each(self, |stored| stored.replay),
            each(self, |stored| stored.subscriber.as_ref().map(to_json)),
        )
    }
}

/// Hands what was staged to the sweep, unless it was shown.
impl Drop for Import {
    fn drop(&mut self) {
        let state_ids: Vec<_> = self.state_ids.values().copied().collect();
        if !state_ids.is_empty() {
            self.node.spawn(|node| async move {
                while node.database.rows(call!("abandon_import", &state_ids)).await.is_err() {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            });
        }
    }
}

fn check_is_new(catalog: &Catalog, queue: &Queue) -> Result<()> {
    let exists =
        catalog.queue(queue.id).is_ok() || catalog.named(&queue.project, queue.name.as_str()).is_some();
    if exists { Err(Error::import_clashes(queue)) } else { Ok(()) }
}
