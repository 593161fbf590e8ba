//! Finds, changes or cancels a message by its key.

use ackq_core::*;
use tokio_postgres::Row;
use uuid::Uuid;

use crate::cipher::Cipher;
use crate::database::{call, int, only};
use crate::node::Node;
use crate::page;
use crate::plan::key as queue_key;

/// What `reschedule` gives as `resume` when it refuses.
const IN_FLIGHT: i64 = -1;
const EXPIRES_FIRST: i64 = -2;

impl Node {
    pub async fn find_key(&self, queue: &Queue, key: Key<'_>) -> Result<Message> {
        self.stats(queue.id).await?;
        let now = self.now();
        let row = self
            .database
            .row(call!("find_key", queue_key(queue.id), stored(key.fingerprint), int(now.0)))
            .await?;
        shown(&row, &self.database.cipher, key, now)
    }

    pub async fn reschedule(&self, queue: &Queue, key: Key<'_>, change: Reschedule) -> Result<Message> {
        let (id, now, fingerprint) = (queue.id, self.now(), stored(key.fingerprint));
        let reschedule = self.submit_call(id, move |plan| {
            let queue = plan.queue_to_change(id)?;
            let due = change.due(queue, now)?.map(|due| int(due.0));
            let priority = change.priority.map(|priority| i16::from(priority.get()));
            Ok(call!("reschedule", queue_key(id), fingerprint, due, priority, plan.attempts_max(queue)))
        });
        let row = only(reschedule.await?)?;
        match row.get("resume") {
            Some(IN_FLIGHT) => Err(key.in_flight()),
            Some(EXPIRES_FIRST) => Err(change.outlasts_retention()),
            _ => shown(&row, &self.database.cipher, key, self.now()),
        }
    }

    pub async fn cancel(&self, queue: QueueId, key: Key<'_>) -> Result<()> {
        let fingerprint = stored(key.fingerprint);
        let cancel = self.submit_call(queue, move |plan| {
            plan.queue_to_change(queue).map(|_| call!("cancel", queue_key(queue), fingerprint))
        });
        match only(cancel.await?)?.get("is_cancelled") {
            Some(true) => Ok(()),
            Some(false) => Err(key.in_flight()),
            None => Err(key.not_found()),
        }
    }
}

pub fn stored(fingerprint: Fingerprint) -> Uuid {
    Uuid::from_bytes(fingerprint.0)
}

fn shown(row: &Row, cipher: &Cipher, key: Key<'_>, now: Timestamp) -> Result<Message> {
    let found = page::read(row, cipher)?.pop().ok_or_else(|| key.not_found())?;
    Ok(page::peeked(found, QueueType::Standard, now))
}
