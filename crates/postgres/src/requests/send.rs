use std::collections::HashMap;
use std::sync::Arc;

use ackq_core::*;
use tokio_postgres::Row;
use uuid::Uuid;

use super::keys::stored;
use super::schedules::Replacement;
use crate::catalog::frozen;
use crate::database::{Call, call, count, int, only};
use crate::lane::{MESSAGE_WEIGHT, Work};
use crate::maintenance::REPLIES_KEPT_MILLIS;
use crate::node::Node;
use crate::page::{column, extras, priority};
use crate::plan::{Plan, key};
use crate::route::{Outlook, Route, Screened};

/// A batch with all that can be worked out before its turn.
struct Prepared {
    batch: Batch,
    ids: Vec<Uuid>,
    extras: Vec<Option<Vec<u8>>>,
    bytes: usize,
    hindrances: Hindrances,
    /// Of one message's copies.
    copies_weight: usize,
    /// Set if it is a run of a schedule.
    schedule: Option<Replacement>,
}

struct Sending {
    prepared: Arc<Prepared>,
    is_alone: bool,
}

enum Outcome {
    Sent(Vec<Sent>),
    /// Nothing was stored. If batches did not fit under a cap together, each may by itself.
    Again {
        is_alone: bool,
    },
}

impl Node {
    pub async fn send(&self, mut batch: Batch, schedule: Option<Replacement>) -> Result<Vec<Sent>> {
        let mut outlook = Outlook::default();
        if batch.fans_out() {
            outlook = self.look(|catalog| Ok(Outlook::of(catalog, catalog.queue(batch.queue())?))).await?;
            batch.judge(&outlook.filters);
        }
        let messages = || batch.messages().iter().map(Admitted::message);
        if messages().any(|message| message.deliver_at.is_some()) {
            self.look(|catalog| batch.check_times(catalog.queue(batch.queue())?, self.now())).await?;
        }
        let mut is_alone = batch.guard().is_some() || schedule.is_some();
        let prepared = Arc::new(Prepared {
            ids: batch
                .messages()
                .iter()
                .map(|admitted| admitted.published_id().unwrap_or_else(Uuid::new_v4))
                .collect(),
            extras: messages().map(|message| extras(message, &self.database.cipher)).collect(),
            bytes: messages().map(NewMessage::size).sum(),
            hindrances: batch.hindrances(),
            copies_weight: outlook.weight,
            schedule,
            batch,
        });
        loop {
            match self.submit(Sending { prepared: prepared.clone(), is_alone }).await? {
                Outcome::Sent(sent) => return Ok(sent),
                Outcome::Again { is_alone: must_be_alone } => is_alone |= must_be_alone,
            }
        }
    }
}

impl Work<Node> for Sending {
    type Reply = Outcome;
    const IS_SEND: bool = true;

    fn queue(&self) -> QueueId {
        self.prepared.batch.queue()
    }

    fn weight(&self) -> usize {
        let Prepared { batch, ids, bytes, copies_weight, .. } = &*self.prepared;
        (bytes + ids.len() * MESSAGE_WEIGHT) * if batch.fans_out() { 4 } else { 1 }
            + ids.len() * copies_weight
    }

    fn held_bytes(&self) -> usize {
        let Prepared { ids, extras, bytes, .. } = &*self.prepared;
        bytes + ids.len() * size_of::<Admitted>() + extras.iter().flatten().map(Vec::len).sum::<usize>()
    }

    fn can_join(&self, first: &Self) -> bool {
        !(self.is_alone || first.is_alone) && self.prepared.hindrances == first.prepared.hindrances
    }

    fn call<'a>(all: &'a [Self], plan: &mut Plan<'_>) -> Result<Option<Call<'a>>> {
        let (first, queue) = (&all[0].prepared, plan.queue(all[0].queue())?);
        let prepared = || all.iter().map(|sending| &*sending.prepared);
        let mut way = Route::default();
        if queue.fans_out() {
            let stops = route(plan.catalog, queue, 0, first.hindrances);
            let screened = |Prepared { batch, ids, .. }: &Prepared| Screened {
                size: ids.len(),
                passages: batch.passages(&stops),
            };
            let batches: Vec<_> = prepared().map(screened).collect();
            way = Route::new(plan, &stops, &batches, queue.name.is_fifo_topic())?;
        }
        let admitted = || prepared().flat_map(|prepared| prepared.batch.messages());
        let messages = || admitted().map(Admitted::message);
        let groups = messages().map(|message| message.group_id.as_deref().map(str::as_bytes));
        let fingerprint =
            |admitted: &Admitted| admitted.dedup_key().or(admitted.key().map(|key| key.fingerprint));
        let keys = unless_empty(admitted().map(|admitted| fingerprint(admitted).map(stored)));
        let key_uses = || admitted().map(Admitted::key).take(if keys.is_some() { usize::MAX } else { 0 });
        let replaces: Vec<_> = key_uses().map(|key| key.is_some_and(|key| key.replaces)).collect();
        let max_waits = unless_empty(key_uses().map(|key| Some(key?.max_wait_seconds? as i32)));
        let firsts = keys.as_deref().map(firsts);
        let (guard, limits) = (first.batch.guard(), plan.catalog.limits(&queue.project));
        let send = call!(
            "send",
            key(queue.id),
            queue.is_sequenced(),
            prepared().flat_map(|prepared| &prepared.ids).collect::<Vec<_>>(),
            first
                .hindrances
                .any_delayed
                .then(|| admitted().map(|admitted| admitted.delay_seconds() as i32).collect::<Vec<_>>()),
            unless_empty(messages().map(|message| message.deliver_at.map(|due| int(due.0)))),
            unless_empty(admitted().map(|admitted| priority(admitted.priority()))),
            messages().map(|message| message.size() as i32).collect::<Vec<_>>(),
            unless_empty(groups),
            unless_empty(prepared().flat_map(|prepared| &prepared.extras).map(Option::as_deref)),
            messages()
                .map(|message| plan.cipher.encrypt("body", &message.body.as_bytes()[..]))
                .collect::<Vec<_>>(),
            prepared().map(|prepared| prepared.bytes as i64).sum::<i64>(),
            keys,
            firsts,
            replaces,
            max_waits,
            plan.attempts_max(queue),
            guard.map(|guard| Uuid::from_bytes(guard.key.0)),
            guard.and_then(|guard| guard.sequence).map(stored_sequence),
            guard.map(|guard| guard.content as i64),
            REPLIES_KEPT_MILLIS,
            int(limits.room(Limit::StoredMessages, 0)),
            int(limits.room(Limit::StoredBytes, 0)),
            plan.lock_all_if_near_cap(&queue.project),
            plan.catalog.is_frozen,
        );
        Ok(Some(Replacement::add_to(first.schedule.as_ref(), way.add_to(send), plan.cipher)))
    }

    fn replies(all: &[Self], rows: Vec<Row>, node: &Arc<Node>) -> Result<Vec<Outcome>> {
        let row = only(rows)?;
        let again = |is_alone| Ok(all.iter().map(|_| Outcome::Again { is_alone }).collect());
        let project = || node.catalog.read().queue(all[0].queue()).map(|queue| queue.project.clone());
        match row.get("outcome") {
            "frozen" => return Err(frozen()),
            "changed" => return Err(Error::schedule_changed()),
            "near cap" => {
                node.near_cap.insert(&project()?);
                return again(false);
            }
            "capped" => {
                if all.len() == 1 {
                    let project = project()?;
                    let limits = node.catalog.read().limits(&project);
                    let amounts = column::<i64>(&row, "used").zip(column::<i64>(&row, "added"));
                    for (limit, (used, added)) in
                        [Limit::StoredMessages, Limit::StoredBytes].into_iter().zip(amounts)
                    {
                        limits.check(limit, used as u64, added as u64)?;
                    }
                }
                return again(true);
            }
            "repeat" => {
                if let Some(guard) = all[0].prepared.batch.guard() {
                    guard.check_repeats(read_sequence(&row), count(&row, "content"))?;
                }
            }
            _ => {}
        }
        let mut sent = read_sent(&row);
        Ok(all
            .iter()
            .map(|sending| Outcome::Sent(sent.by_ref().take(sending.prepared.ids.len()).collect()))
            .collect())
    }
}

/// SQL takes a null array for one of nulls.
fn unless_empty<T>(values: impl Iterator<Item = Option<T>>) -> Option<Vec<Option<T>>> {
    Some(values.collect::<Vec<_>>()).filter(|values| values.iter().any(Option::is_some))
}

/// For each message, the position from 1 of the first that has its key.
fn firsts(keys: &[Option<Uuid>]) -> Vec<i32> {
    let mut seen = HashMap::with_capacity(keys.len());
    keys.iter()
        .zip(1..)
        .map(|(key, place)| key.map_or(place, |key| *seen.entry(key).or_insert(place)))
        .collect()
}

/// A producer's sequence as a signed number of the same order.
pub fn stored_sequence(sequence: u64) -> i64 {
    sequence as i64 ^ i64::MIN
}

pub fn read_sequence(row: &Row) -> Option<u64> {
    row.get::<_, Option<i64>>("sequence").map(|stored| (stored ^ i64::MIN) as u64)
}

pub fn read_sent(row: &Row) -> impl Iterator<Item = Sent> {
    let (mut seqs, mut duplicates) = (column::<Option<i64>>(row, "seqs"), column(row, "duplicates"));
    let (mut fresh_copies, copies) =
        (column::<i32>(row, "fresh_copies"), row.get::<_, Option<i32>>("copies"));
    column(row, "message_ids").map(move |message_id| {
        let (seq, duplicate) =
            (seqs.next().flatten().map(|seq| seq as u64), duplicates.next().unwrap_or(false));
        let copies = if duplicate { None } else { fresh_copies.next().or(copies) };
        Sent { message_id, seq, duplicate, copies: copies.map(|copies| copies as u32) }
    })
}
