//! Schedules. Every node fires those that are due; of two that try, the second finds the schedule changed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ackq_core::limits::SCHEDULES_MAX;
use ackq_core::*;
use futures_util::future::join_all;
use tokio_postgres::Row;

use super::keys::stored;
use crate::cipher::Cipher;
use crate::database::{Call, call, count, int, only};
use crate::node::{Node, wait_or_timeout};
use crate::plan::key;

/// How soon a node learns of a schedule that another has made.
const PAUSE_MAX: Duration = Duration::from_secs(1);
const FIRED_AT_ONCE: i32 = 100;

/// A schedule that is to take the place of the one that was seen.
#[derive(Clone)]
pub struct Replacement {
    seen: Option<Vec<i64>>,
    schedule: Schedule,
}

impl Replacement {
    fn new(schedule: &Schedule, seen: Option<&Schedule>) -> Self {
        Self {
            seen: seen.map(|seen| vec![int(seen.created_at.0), int(seen.revision)]),
            schedule: schedule.clone(),
        }
    }

    /// Adds the last arguments of `put_schedule` or `send`.
    pub fn add_to<'a>(replacement: Option<&Self>, mut call: Call<'a>, cipher: &Cipher) -> Call<'a> {
        call.arguments.extend(call!("", replacement.and_then(|it| it.seen.clone())).arguments);
        with_schedule(call, replacement.map(|it| &it.schedule), cipher)
    }
}

/// Adds the last arguments of `write_schedule`.
pub fn with_schedule<'a>(mut call: Call<'a>, schedule: Option<&Schedule>, cipher: &Cipher) -> Call<'a> {
    let write = call!(
        "write_schedule",
        schedule.map(|it| it.name.to_string()),
        schedule.map(|it| int(it.created_at.0)),
        schedule.map(|it| int(it.revision)),
        schedule.and_then(|it| it.next_at).map(|at| int(at.0)),
        schedule.map(|it| it.paused),
        schedule.map(|it| it.last_error.is_some()),
        schedule.map(|it| cipher.encrypt_json("schedule", it)),
    );
    call.arguments.extend(write.arguments);
    call
}

pub fn read_schedule(row: &Row, cipher: &Cipher) -> Result<Schedule> {
    cipher.decrypt_json("schedule", row.get("schedule"))
}

impl Node {
    pub async fn put_schedule(
        &self,
        queue: QueueId,
        schedule: &Schedule,
        seen: Option<&Schedule>,
    ) -> Result<()> {
        let replacement = Replacement::new(schedule, seen);
        let put = self.submit_call(queue, move |plan| {
            plan.queue_to_change(queue)?;
            Ok(Replacement::add_to(
                Some(&replacement),
                call!("put_schedule", key(queue), SCHEDULES_MAX as i64),
                plan.cipher,
            ))
        });
        match only(put.await?)?.get("outcome") {
            "changed" => Err(Error::schedule_changed()),
            "too many" => Err(Error::too_many_schedules()),
            _ => Ok(()),
        }
    }

    pub async fn delete_schedule(&self, queue: &Queue, name: &str) -> Result<()> {
        let (id, not_found) = (queue.id, || Error::schedule_not_found(queue, name));
        let name: ScheduleName = name.parse().map_err(|_| not_found())?;
        let delete = self.submit_call(id, move |plan| {
            plan.queue_to_change(id).map(|_| call!("delete_schedule", key(id), name.to_string()))
        });
        if only(delete.await?)?.get(0) { Ok(()) } else { Err(not_found()) }
    }

    pub async fn schedules(&self, queue: QueueId, first: &str, most: usize) -> Result<Vec<Schedule>> {
        self.look(|catalog| catalog.queue(queue).map(drop)).await?;
        // PostgreSQL's text cannot hold a NUL. No name has that or the next character, so they sort alike.
        let rows = self.database.rows(call!(
            "schedules_of",
            key(queue),
            first.replace('\0', "\u{1}"),
            int(most as u64)
        ));
        rows.await?.iter().map(|row| read_schedule(row, &self.database.cipher)).collect()
    }

    pub async fn keep_firing(self: Arc<Self>) {
        loop {
            let pause = self.fire_due().await.unwrap_or(PAUSE_MAX);
            if !pause.is_zero() {
                wait_or_timeout(&self.fire_now, pause).await;
            }
        }
    }

    /// Says how long until the next may be due.
    async fn fire_due(&self) -> Result<Duration> {
        self.look(|catalog| catalog.check_not_frozen()).await?;
        let now = self.now();
        let next = self.database.rows(call!("next_schedules", int(now.0), FIRED_AT_ONCE)).await?;
        let time_of = |row: &Row| Timestamp(count(row, "next_at"));
        let (due, later) = next.split_at(next.partition_point(|row| time_of(row) <= now));
        let read = |row: &Row| {
            Ok((QueueId::from_bits(count(row, "queue")), read_schedule(row, &self.database.cipher)?))
        };
        let mut due: Vec<(_, Schedule)> = due.iter().map(read).collect::<Result<_>>()?;
        // One that shares its key with another waits for the next round, in which it finds that one's message.
        let mut keys = HashSet::new();
        due.retain(|(queue, schedule)| schedule.skipping_key().is_none_or(|key| keys.insert((*queue, key))));
        let outcomes = join_all(due.into_iter().map(|(queue, schedule)| self.fire(queue, schedule))).await;
        if outcomes
            .iter()
            .any(|outcome| outcome.as_ref().err().is_none_or(|error| error.code == ErrorCode::Conflict))
        {
            return Ok(Duration::ZERO);
        }
        Ok(later.first().map_or(PAUSE_MAX, |row| time_of(row).since(self.now())))
    }

    async fn fire(&self, id: QueueId, seen: Schedule) -> Result<()> {
        let queue = self.look(|catalog| catalog.queue(id).cloned()).await?;
        let mut is_key_waiting = false;
        if let Some(fingerprint) = seen.skipping_key() {
            let ask = self.submit_call(id, move |plan| {
                plan.queue(id).map(|queue| {
                    call!("is_key_waiting", key(id), stored(fingerprint), plan.attempts_max(queue))
                })
            });
            is_key_waiting = only(ask.await?)?.get(0);
        }
        let now = self.now();
        let Firing { mut after, batch } = seen.fire(&queue, now, is_key_waiting);
        if let Some(batch) = batch {
            match self.send(batch, Some(Replacement::new(&after, Some(&seen)))).await {
                Err(refusal) if !matches!(refusal.code, ErrorCode::Conflict | ErrorCode::Unavailable) => {
                    after = seen.refused(&refusal, now).after;
                }
                outcome => return outcome.map(drop),
            }
        }
        self.put_schedule(id, &after, Some(&seen)).await
    }
}
