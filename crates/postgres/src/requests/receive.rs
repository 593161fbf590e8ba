use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ackq_core::budget::Hold;
use ackq_core::limits::BATCH_BYTES_MAX;
use ackq_core::*;
use tokio::time::{Instant, timeout_at};
use tokio_postgres::Row;
use uuid::Uuid;

use crate::cipher::Cipher;
use crate::database::{Call, call, count, int, only};
use crate::lane::{MESSAGE_WEIGHT, Rank, Work};
use crate::maintenance::ATTEMPTS_KEPT_MILLIS;
use crate::node::Node;
use crate::page::{self, column};
use crate::plan::{Plan, key};

/// Memory is set aside for messages of this size. A receive of larger ones asks a second time.
const USUAL_MESSAGE_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
struct Claiming {
    queue: QueueId,
    kind: QueueType,
    max: usize,
    timeout_seconds: Option<u32>,
    may_overlap: bool,
    attempt: Option<Uuid>,
    in_flight_max: Option<u64>,
    /// Most receives leave the dead-letter queue unlocked, so that queues which share one do not wait for each other.
    makes_dead_letters: bool,
    /// The memory that is set aside for its messages.
    bytes_covered: u64,
}

enum Outcome {
    Claimed(Claimed),
    Nothing,
    Again { makes_dead_letters: bool },
    Large { message_bytes: u64 },
}

/// Messages that nobody has been told of. If the receive is dropped, they are given back.
struct Claimed {
    node: Arc<Node>,
    messages: Vec<Message>,
}

impl Drop for Claimed {
    fn drop(&mut self) {
        if !self.messages.is_empty() {
            self.node.give_back(self.messages.iter().filter_map(|message| message.receipt_handle).collect());
        }
    }
}

impl Node {
    pub async fn receive(&self, queue: &Queue, request: &Receive) -> Result<Vec<Message>> {
        request.check()?;
        queue.check_can_be_received_from()?;
        let attempt_id = request.attempt_id.as_ref().filter(|_| queue.is_fifo());
        let claiming = Claiming {
            queue: queue.id,
            kind: queue.kind,
            max: request.max,
            timeout_seconds: request.visibility_timeout_seconds,
            may_overlap: request.overlap_groups && queue.is_fifo(),
            attempt: attempt_id.map(|id| Uuid::from_bytes(Fingerprint::of(&[id.as_bytes()]).0)),
            in_flight_max: request.in_flight_max,
            makes_dead_letters: false,
            bytes_covered: BATCH_BYTES_MAX as u64,
        };
        let wait = request.wait.unwrap_or(Duration::from_secs(queue.settings.wait_seconds.into()));
        if wait.is_zero() {
            return self.claim(claiming, request).await;
        }
        let (deadline, waiting) =
            (Instant::now() + wait, self.long_polls.wait_on(queue.id, claiming.may_overlap));
        loop {
            // It listens before it asks, so that nothing can come between the two unheard.
            let mut woken = pin!(waiting.signal.notified());
            woken.as_mut().enable();
            let messages = self.claim(claiming, request).await?;
            if !messages.is_empty()
                || Instant::now() >= deadline
                || timeout_at(deadline, woken).await.is_err()
            {
                return Ok(messages);
            }
        }
    }

    async fn claim(&self, mut claiming: Claiming, request: &Receive) -> Result<Vec<Message>> {
        let (memory, overhead) = (request.memory.as_deref(), request.overhead_bytes);
        let bytes_for = |message_bytes: u64| {
            (request.max as u64 * (message_bytes + overhead)).min(BATCH_BYTES_MAX as u64)
        };
        // The largest average that the database has told of. It grows with each such answer, so they come to an end.
        let mut message_bytes = 0;
        let messages = loop {
            if let Some(memory) = memory {
                let each = message_bytes + overhead;
                // Until it is known that there is a message, nothing is waited for.
                let least = if message_bytes == 0 { 0 } else { each };
                let most = bytes_for(message_bytes.max(USUAL_MESSAGE_BYTES));
                claiming.bytes_covered = set_aside(memory, least, most).await?;
                claiming.max = match claiming.bytes_covered {
                    covered if covered >= most => request.max,
                    covered => request.max.min((covered / each).max(1) as usize),
                };
            }
            match self.submit(claiming).await? {
                Outcome::Claimed(mut claimed) => break std::mem::take(&mut claimed.messages),
                Outcome::Nothing => break Vec::new(),
                Outcome::Again { makes_dead_letters } => claiming.makes_dead_letters |= makes_dead_letters,
                Outcome::Large { message_bytes: average } => message_bytes = message_bytes.max(average),
            }
        };
        memory.inspect(|memory| {
            memory.set(messages.iter().map(|message| memory_bytes(message) + overhead).sum())
        });
        Ok(messages)
    }
}

/// Waits for `least`, and says how much of `most` there was room for.
async fn set_aside(memory: &Hold, least: u64, most: u64) -> Result<u64> {
    if let Some(covered) = memory.try_cover(least, most) {
        return Ok(covered);
    }
    memory.set(0);
    memory.cover(least).await?;
    Ok(memory.try_cover(least, most).unwrap_or(least))
}

fn memory_bytes(message: &Message) -> u64 {
    let attributes = message.attributes.values().map(|attribute| attribute.value.len()).sum::<usize>();
    let texts = message.body.len() + attributes + message.last_error.as_ref().map_or(0, String::len);
    (texts + message.origin.publication.as_ref().map_or(0, |publication| publication.text_bytes())) as u64
}

impl Work<Node> for Claiming {
    type Reply = Outcome;
    const RANK: Rank = Rank::Receive;

    fn queue(&self) -> QueueId {
        self.queue
    }

    fn weight(&self) -> usize {
        self.max * MESSAGE_WEIGHT
    }

    fn can_join(&self, first: &Self) -> bool {
        self.attempt.is_none() && *self == Self { max: self.max, bytes_covered: self.bytes_covered, ..*first }
    }

    fn call<'a>(all: &'a [Self], plan: &mut Plan<'_>) -> Result<Option<Call<'a>>> {
        let (first, queue) = (&all[0], plan.queue_to_change(all[0].queue)?);
        if queue.settings.paused {
            return Ok(None);
        }
        let (attempts_max, dead_letter_queue) = plan.catalog.last_attempt(queue).unzip();
        let dead_letter_queue = dead_letter_queue.filter(|_| first.makes_dead_letters);
        dead_letter_queue.map(|id| plan.queue(id)).transpose()?;
        let wants: Vec<_> = all.iter().map(|claiming| claiming.max as i32).collect();
        let most: i32 = wants.iter().sum();
        let covered: u64 = all.iter().map(|claiming| claiming.bytes_covered).sum();
        Ok(Some(call!(
            "receive",
            key(queue.id),
            wants,
            most,
            BATCH_BYTES_MAX as i32,
            i64::from(first.timeout_seconds.unwrap_or(queue.settings.visibility_timeout_seconds)) * 1000,
            fastrand::u32(1..u32::MAX) as i32,
            first.may_overlap,
            first.attempt,
            ATTEMPTS_KEPT_MILLIS,
            first.in_flight_max.map(int),
            attempts_max.map(|most| most as i32),
            dead_letter_queue.map(key),
            queue.name.to_string(),
            int(plan.catalog.limits(&queue.project).room(Limit::InFlightMessages, 0)),
            plan.lock_all_if_near_cap(&queue.project),
            int(covered),
        )))
    }

    fn replies(all: &[Self], rows: Vec<Row>, node: &Arc<Node>) -> Result<Vec<Outcome>> {
        if rows.is_empty() {
            return Ok(all.iter().map(|_| Outcome::Nothing).collect());
        }
        let (first, row) = (&all[0], only(rows)?);
        let project = || node.catalog.read().queue(first.queue).map(|queue| queue.project.clone());
        let outcome = row.get("outcome");
        match outcome {
            "in flight" => return Err(Error::too_many_in_flight(first.in_flight_max.unwrap_or_default())),
            "capped" => {
                let project = project()?;
                node.catalog.read().limits(&project).check(
                    Limit::InFlightMessages,
                    count(&row, "used"),
                    1,
                )?;
            }
            "near cap" => node.near_cap.insert(&project()?),
            _ => {}
        }
        let mut messages = first.claimed(&row, &node.database.cipher)?.into_iter();
        let mut shares = column::<i32>(&row, "shares");
        let reply = |claiming: &Self| {
            let share = shares.next().map_or(claiming.max, |share| share as usize);
            let messages: Vec<_> = messages.by_ref().take(share).collect();
            match outcome {
                _ if !messages.is_empty() => Outcome::Claimed(Claimed { node: node.clone(), messages }),
                "drained" => Outcome::Nothing,
                "large" => Outcome::Large { message_bytes: count(&row, "used") },
                _ => Outcome::Again { makes_dead_letters: outcome == "spent" },
            }
        };
        Ok(all.iter().map(reply).collect())
    }
}

impl Claiming {
    /// In the order in which they were chosen.
    fn claimed(&self, row: &Row, cipher: &Cipher) -> Result<Vec<Message>> {
        let Some(claim) = row.get::<_, Option<i32>>("claim_token") else { return Ok(Vec::new()) };
        let (claim, claimed_at) = (claim as u32, Timestamp(count(row, "claimed_at")));
        let mut stored = page::read(row, cipher)?;
        let chosen: Vec<i64> = column(row, "chosen").collect();
        if chosen.is_sorted() {
            stored.sort_by_cached_key(|stored| stored.seq);
        } else {
            let places: HashMap<i64, usize> = chosen.into_iter().zip(0..).collect();
            stored.sort_by_cached_key(|stored| places.get(&int(stored.seq)).copied());
        }
        let with_handle = |stored: snapshot::StoredMessage| {
            let handle =
                Handle { queue: self.queue, seq: stored.seq, sent_at: stored.sent_at, claimed_at, claim };
            Message { receipt_handle: Some(handle), ..page::message(stored, self.kind) }
        };
        Ok(stored.into_iter().map(with_handle).collect())
    }
}
