use std::sync::Arc;

use bytestring::ByteString;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::attribute::check_attributes;
use crate::error::{check_length, check_range};
use crate::key::check_key;
use crate::limits::*;
use crate::*;

/// The group of a FIFO message that names none.
pub const GROUP_DEFAULT: &str = "default";

/// Stands for an ID or a key in a store's memory: the first half of a SHA-256, the same on every store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut digest = Sha256::new();
        for part in parts {
            digest.update((part.len() as u32).to_le_bytes());
            digest.update(part);
        }
        let digest = digest.finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }
}

/// Numbers the batches of one stream of sends, so that the last can be repeated safely.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Producer {
    /// 1 to 128 characters, unique to the stream.
    pub id: String,
    /// Higher for each new batch.
    pub sequence: u64,
}

/// How a sender marks a batch that it may send again.
#[derive(Debug, Clone)]
pub enum Repeat {
    IdempotencyKey(String),
    Producer(Producer),
}

/// What a store compares to recognise a repeated batch.
#[derive(Debug, Clone, Copy)]
pub struct RepeatGuard {
    /// Of the idempotency key or the producer's ID.
    pub key: Fingerprint,
    /// A producer's sequence; none for an idempotency key.
    pub sequence: Option<u64>,
    pub content: u64,
}

impl RepeatGuard {
    /// Fails unless the batch is the one that was last stored under its key, with this `sequence` and `content`.
    pub fn check_repeats(&self, sequence: Option<u64>, content: u64) -> Result<()> {
        let text = match (self.sequence, sequence) {
            (Some(asked), Some(last)) if asked < last => {
                format!("this producer has already sent batch {last}, so batch {asked} cannot follow")
            }
            _ if self.content == content => return Ok(()),
            (Some(asked), _) => format!("this producer has already sent batch {asked}, with other content"),
            (None, _) => "this idempotency key was used in the last 48 hours, with other content".into(),
        };
        Err(Error::new(ErrorCode::IdempotencyConflict, text))
    }
}

/// A message that its queue will take. On a FIFO queue it has a group, and its content's ID if that applies.
#[derive(Debug, Clone)]
pub struct Admitted {
    message: NewMessage,
    delay_seconds: u32,
    /// Of its deduplication ID on a FIFO queue, and of its key on a standard one.
    fingerprint: Option<Fingerprint>,
}

/// What a store needs to know of a message's key.
#[derive(Debug, Clone, Copy)]
pub struct KeyUse {
    pub fingerprint: Fingerprint,
    pub replaces: bool,
    pub max_wait_seconds: Option<u32>,
}

impl Admitted {
    pub fn new(queue: &Queue, message: NewMessage) -> Result<Self> {
        Self::with_dedup_scope(queue, message, queue.settings.dedup_scope)
    }

    pub fn with_dedup_scope(queue: &Queue, mut message: NewMessage, scope: DedupScope) -> Result<Self> {
        let settings = &queue.settings;
        check_message(&message, settings.max_message_bytes as usize)?;
        let key = message.key.as_deref().map(|text| Key::new(queue, text)).transpose()?;
        check_key_options(&message)?;
        check_one_time(message.deliver_at, message.delay_seconds)?;
        if !queue.is_sequenced() {
            if message.dedup_id.is_some() {
                let problem =
                    "it is for FIFO queues; on this queue an idempotency key makes a send safe to repeat";
                return Err(FieldError::new("dedupId", problem).into());
            }
            let usual_delay = if message.deliver_at.is_some() { 0 } else { settings.delay_seconds };
            let delay_seconds = message.delay_seconds.unwrap_or(usual_delay);
            check_range("delaySeconds", delay_seconds, 0..=DELAY_SECONDS_MAX)?;
            if let Some(field) = own_time(&message).filter(|_| queue.is_broadcast()) {
                return Err(Error::invalid("a broadcast queue keeps nothing, so it cannot delay a message")
                    .in_field(field));
            }
            let fingerprint = key.map(|key| key.fingerprint);
            return Ok(Self { message, delay_seconds, fingerprint });
        }
        if let Some(field) = own_time(&message) {
            return Err(Error::invalid("a FIFO message cannot have its own delay; set one on the queue")
                .in_field(field));
        }
        if message.priority.is_some_and(|priority| !priority.is_default()) {
            return Err(Error::invalid(
                "a FIFO queue keeps its order, so its messages cannot have a priority",
            )
            .in_field("priority"));
        }
        if message.dedup_id.is_none() && settings.content_dedup {
            message.dedup_id = Some(hex::encode(Sha256::digest(&*message.body)).into());
        }
        let group = message.group_id.get_or_insert(ByteString::from_static(GROUP_DEFAULT));
        let fingerprint = message.dedup_id.as_ref().map(|id| match scope {
            DedupScope::Queue => Fingerprint::of(&[id.as_bytes()]),
            DedupScope::Group => Fingerprint::of(&[id.as_bytes(), group.as_bytes()]),
        });
        Ok(Self { message, delay_seconds: settings.delay_seconds, fingerprint })
    }

    pub fn message(&self) -> &NewMessage {
        &self.message
    }

    /// The ID that a store must give it, if it is not a duplicate.
    pub fn published_id(&self) -> Option<MessageId> {
        self.message.origin.publication.as_ref().map(|publication| publication.id)
    }

    pub fn is_delayed(&self) -> bool {
        self.delay_seconds > 0 || self.message.deliver_at.is_some()
    }

    /// The message's own delay, or else its queue's. Zero beside a `deliverAt`.
    pub fn delay_seconds(&self) -> u32 {
        self.delay_seconds
    }

    /// Until when it is hidden if it is sent now.
    pub fn due(&self, now: Timestamp) -> Option<Timestamp> {
        let asked = self.message.deliver_at.unwrap_or(now.plus_seconds(self.delay_seconds));
        let due = self.message.max_wait_seconds.map_or(asked, |seconds| asked.min(now.plus_seconds(seconds)));
        (due > now).then_some(due)
    }

    pub fn priority(&self) -> Priority {
        self.message.priority.unwrap_or_default()
    }

    pub fn dedup_key(&self) -> Option<Fingerprint> {
        self.fingerprint.filter(|_| self.message.key.is_none())
    }

    pub fn key(&self) -> Option<KeyUse> {
        let NewMessage { key, on_conflict, max_wait_seconds, .. } = &self.message;
        let (fingerprint, replaces) =
            (key.as_ref().and(self.fingerprint)?, *on_conflict == Some(OnConflict::Replace));
        Some(KeyUse { fingerprint, replaces, max_wait_seconds: *max_wait_seconds })
    }

    pub(crate) fn check_retention(&self, queue: &Queue) -> Result<()> {
        queue.settings.check_outlives_delay(self.delay_seconds, "delaySeconds")
    }
}

/// The field by which a message asks to wait.
fn own_time(message: &NewMessage) -> Option<&'static str> {
    let has_delay = message.delay_seconds.is_some_and(|seconds| seconds > 0);
    message.deliver_at.map(|_| "deliverAt").or(has_delay.then_some("delaySeconds"))
}

pub(crate) fn check_one_time(deliver_at: Option<Timestamp>, delay_seconds: Option<u32>) -> Result<()> {
    match (deliver_at, delay_seconds) {
        (Some(_), Some(_)) => Err(FieldError::new("deliverAt", "give it or delaySeconds, not both").into()),
        _ => Ok(()),
    }
}

pub(crate) fn check_due(settings: &Settings, due: Timestamp, now: Timestamp, field: &str) -> Result<()> {
    let seconds = due.since(now).as_millis().div_ceil(1000).try_into().unwrap_or(u32::MAX);
    if seconds > DELAY_SECONDS_MAX {
        return Err(FieldError::new(field, format!("{due} is more than 365 days from now")).into());
    }
    settings.check_outlives_delay(seconds, field)
}

fn check_key_options(message: &NewMessage) -> Result<()> {
    if message.on_conflict.is_some() && message.key.is_none() {
        return Err(FieldError::new("onConflict", "it needs a key").into());
    }
    let Some(seconds) = message.max_wait_seconds else { return Ok(()) };
    if message.on_conflict != Some(OnConflict::Replace) {
        return Err(FieldError::new("maxWaitSeconds", "it needs a key, and onConflict \"replace\"").into());
    }
    check_range("maxWaitSeconds", seconds, 0..=DELAY_SECONDS_MAX)
}

pub(crate) fn check_message(message: &NewMessage, bytes_max: usize) -> Result<()> {
    let publication = message.origin.publication.as_deref();
    publication.map_or(Ok(()), Publication::check)?;
    let attributes_max = if publication.is_some() { PUBLISHED_ATTRIBUTES_MAX } else { ATTRIBUTES_MAX };
    check_attributes(&message.attributes, attributes_max).map_err(|error| error.in_field("attributes"))?;
    let size = message.size();
    if size > bytes_max {
        let text = format!("the message has {size} bytes, and this queue takes at most {bytes_max}");
        return Err(Error::new(ErrorCode::MessageTooLarge, text).in_field("body"));
    }
    for (field, id) in [("groupId", &message.group_id), ("dedupId", &message.dedup_id)] {
        id.as_ref().map_or(Ok(()), |id| check_length(field, id, 1..=ID_CHARS_MAX))?;
    }
    message.key.as_deref().map_or(Ok(()), check_key)?;
    if let Some(text) = message.traceparent.as_deref().filter(|text| !is_traceparent(text)) {
        let problem =
            format!("{} is not of the form 00-TRACE_ID-PARENT_ID-FLAGS, in lowercase hex", quoted(text));
        return Err(FieldError::new("traceparent", problem).into());
    }
    for (field, text) in
        [("the sender", &message.origin.sender), ("the trace header", &message.origin.trace_header)]
    {
        if text.as_ref().is_some_and(|text| text.len() > ORIGIN_BYTES_MAX) {
            return Err(Error::invalid(format!("{field} is longer than {ORIGIN_BYTES_MAX} bytes")));
        }
    }
    Ok(())
}

/// A send that has passed every check which needs no stored state. It is stored whole or not at all.
#[derive(Debug, Clone)]
pub struct Batch {
    queue: QueueId,
    messages: Vec<Admitted>,
    guard: Option<RepeatGuard>,
    fans_out: bool,
    verdicts: Verdicts,
}

impl Batch {
    pub fn new(queue: &Queue, messages: Vec<NewMessage>, repeat: Option<Repeat>) -> Result<Self> {
        let guard = repeat.map(|repeat| guard(&repeat, &messages)).transpose()?;
        let admit = |(index, message)| {
            Admitted::new(queue, message)
                .and_then(|admitted| admitted.check_retention(queue).map(|()| admitted))
                .map_err(|error| error.within(format_args!("messages[{index}]")))
        };
        let messages = messages.into_iter().enumerate().map(admit).collect::<Result<_>>()?;
        Ok(Self { guard, ..Self::of_admitted(queue, messages)? })
    }

    pub fn of_admitted(queue: &Queue, mut messages: Vec<Admitted>) -> Result<Self> {
        check_range("the number of messages", messages.len(), 1..=BATCH_ITEMS_MAX)?;
        let bytes: usize = messages.iter().map(|admitted| admitted.message.size()).sum();
        if bytes > BATCH_BYTES_MAX {
            let text = format!("the batch has {bytes} bytes, and the most is {BATCH_BYTES_MAX}: split it");
            return Err(Error::new(ErrorCode::RequestTooLarge, text));
        }
        // Envelopes show the ID that the sender is told, whichever protocol it speaks.
        if queue.links.iter().any(|link| link.subscriber.is_some()) {
            for Admitted { message, .. } in &mut messages {
                message.origin.publication.get_or_insert_with(|| Arc::new(Publication::to(queue)));
            }
        }
        Ok(Self {
            queue: queue.id,
            messages,
            guard: None,
            fans_out: queue.fans_out(),
            verdicts: Verdicts::default(),
        })
    }

    /// Stores call this outside their lock, with [`filters_on`] the batch's route.
    pub fn judge(&mut self, filters: &[Arc<FilterPolicy>]) {
        self.verdicts = Verdicts::new(filters, self.messages.iter().map(Admitted::message));
    }

    /// As [`Verdicts::passages`].
    pub fn passages(&self, stops: &[Stop<'_>]) -> Option<Vec<Passage>> {
        self.verdicts.passages(stops, self.messages.iter().map(Admitted::message))
    }

    pub fn hindrances(&self) -> Hindrances {
        let any_delayed = self.messages.iter().any(Admitted::is_delayed);
        Hindrances { any_delayed, ..Hindrances::of(self.messages.iter().map(Admitted::message)) }
    }

    /// Stores call this before they keep a batch, since only they know the time.
    pub fn check_times(&self, queue: &Queue, now: Timestamp) -> Result<()> {
        self.messages.iter().enumerate().try_for_each(|(index, admitted)| {
            let Some(due) = admitted.message.deliver_at else { return Ok(()) };
            check_due(&queue.settings, due, now, "deliverAt")
                .map_err(|error| error.within(format_args!("messages[{index}]")))
        })
    }

    pub fn queue(&self) -> QueueId {
        self.queue
    }

    pub fn messages(&self) -> &[Admitted] {
        &self.messages
    }

    /// As the sender saw the queue. Only for estimates: a store goes by the queue as it is at the send.
    pub fn fans_out(&self) -> bool {
        self.fans_out
    }

    pub fn guard(&self) -> Option<RepeatGuard> {
        self.guard
    }
}

fn guard(repeat: &Repeat, messages: &[NewMessage]) -> Result<RepeatGuard> {
    let (key, sequence) = match repeat {
        Repeat::IdempotencyKey(key) => {
            check_length("an idempotency key", key, 1..=IDEMPOTENCY_KEY_CHARS_MAX)?;
            (key, None)
        }
        Repeat::Producer(producer) => {
            check_length("producer.id", &producer.id, 1..=ID_CHARS_MAX)?;
            (&producer.id, Some(producer.sequence))
        }
    };
    Ok(RepeatGuard { key: Fingerprint::of(&[key.as_bytes()]), sequence, content: content_hash(messages) })
}

/// This is stored, so it spells out its bytes: what `Hash` feeds a hasher may change with the compiler.
fn content_hash(messages: &[NewMessage]) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    let mut feed = |bytes: &[u8]| {
        hasher.update(&(bytes.len() as u32).to_le_bytes());
        hasher.update(bytes);
    };
    for message in messages {
        feed(message.body.as_bytes());
        feed(message.group_id.as_deref().unwrap_or_default().as_bytes());
        feed(message.dedup_id.as_deref().unwrap_or_default().as_bytes());
        feed(&message.delay_seconds.unwrap_or(u32::MAX).to_le_bytes());
        feed(&(message.attributes.len() as u32).to_le_bytes());
        for (name, attribute) in &message.attributes {
            [name.as_bytes(), attribute.data_type.as_bytes(), &attribute.value]
                .into_iter()
                .for_each(&mut feed);
        }
        // A message that has none of these keeps the hash that format 1 gave it. A retry may have another trace.
        let NewMessage { deliver_at, priority, key, on_conflict, max_wait_seconds, .. } = message;
        if deliver_at.is_some() || priority.is_some() || key.is_some() {
            feed(key.as_deref().unwrap_or_default().as_bytes());
            feed(&deliver_at.map_or(u64::MAX, |time| time.0).to_le_bytes());
            feed(&max_wait_seconds.unwrap_or(u32::MAX).to_le_bytes());
            feed(&[priority.unwrap_or_default().get(), u8::from(*on_conflict == Some(OnConflict::Replace))]);
        }
    }
    hasher.digest()
}
