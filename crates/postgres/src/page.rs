//! Messages as the functions in `sql/` take and give them: an array for each field.

use std::sync::Arc;

use ackq_core::snapshot::StoredMessage;
use ackq_core::*;
use bytestring::ByteString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;
use uuid::Uuid;

use crate::cipher::Cipher;

/// The value of `due` for a message that was damaged before its import.
pub const DUE_DAMAGED: i64 = -1;

/// What a message has besides its body and group. Most have none of it, and store a null.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Extras {
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    attributes: Attributes,
    #[serde(skip_serializing_if = "Option::is_none")]
    dedup_id: Option<ByteString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender: Option<ByteString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_header: Option<ByteString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<ByteString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<ByteString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    publication: Option<Arc<Publication>>,
}

/// Reads what `extras_of` gives. A subscriber is a line of JSON, which its number in a FIFO topic may follow.
fn read_extras(bytes: &[u8], cipher: &Cipher) -> Result<(Extras, Option<Arc<Subscriber>>)> {
    let Some(bytes) = bytes.strip_prefix(&[0]) else {
        return Ok((cipher.decrypt_json("extras", bytes)?, None));
    };
    let mut parts = bytes.splitn(2, |&byte| byte == 0);
    let mut lines = parts.next().unwrap_or_default().split(|&byte| byte == b'\n');
    let extras = parts.next().filter(|extras| !extras.is_empty());
    let extras = extras.map(|extras| cipher.decrypt_json("extras", extras)).transpose()?.unwrap_or_default();
    let subscriber: Subscriber = from_json(lines.next().unwrap_or_default())?;
    let topic_seq = lines.next().map(from_json).transpose()?.or(subscriber.topic_seq);
    Ok((extras, Some(Arc::new(Subscriber { topic_seq, ..subscriber }))))
}

pub fn extras(message: &NewMessage, cipher: &Cipher) -> Option<Vec<u8>> {
    let NewMessage { attributes, dedup_id, key, traceparent, origin, .. } = message;
    let [dedup_id, key, traceparent, sender, trace_header] =
        [dedup_id, key, traceparent, &origin.sender, &origin.trace_header].map(Option::clone);
    let (attributes, publication) = (attributes.clone(), origin.publication.clone());
    let extras = Extras { attributes, dedup_id, sender, trace_header, key, traceparent, publication };
    (extras != Extras::default()).then(|| cipher.encrypt_json("extras", &extras))
}

/// The default is stored as a null.
pub fn priority(priority: Priority) -> Option<i16> {
    (!priority.is_default()).then(|| priority.get().into())
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("stored values have only text for keys")
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(unreadable)
}

/// The parser's complaint is left out, since it could quote a secret.
pub fn unreadable<E>(_: E) -> Error {
    Error::new(ErrorCode::Internal, "the database holds a row that ackq cannot read; was it changed by hand?")
}

/// The elements of an array. One that is null, or not in the row, has none.
pub fn column<'a, T: FromSql<'a>>(row: &'a Row, name: &str) -> std::vec::IntoIter<T> {
    let index = row.columns().iter().position(|column| column.name() == name);
    index.and_then(|index| row.get::<_, Option<Vec<T>>>(index)).unwrap_or_default().into_iter()
}

/// The row's messages, with defaults for the fields that it leaves out.
pub fn read(row: &Row, cipher: &Cipher) -> Result<Vec<StoredMessage>> {
    let numbers = |name| column::<Option<i64>>(row, name);
    let counts = |name| column::<i32>(row, name).map(|count| count as u32);
    let texts = |name, of| {
        column::<Option<&[u8]>>(row, name).map(move |text| text.map(|text| cipher.decrypt_text(of, text)))
    };
    let (mut sent_ats, mut first_received_ats) = (numbers("sent_ats"), numbers("first_received_ats"));
    let (mut aged_froms, mut dues) = (numbers("aged_froms"), numbers("dues"));
    let (mut receives, mut elsewhere) = (counts("receive_counts"), counts("counts_elsewhere"));
    let (mut claims, mut sources) = (counts("claims"), column::<Option<&str>>(row, "sources"));
    let mut groups = column::<Option<&[u8]>>(row, "group_ids").map(|bytes| bytes.map(str::from_utf8));
    let (mut reasons, mut bodies) = (texts("reasons", "reason"), texts("bodies", "body"));
    let mut extras = column::<Option<&[u8]>>(row, "all_extras");
    let (mut key_sinces, mut acknowledged_ats) = (numbers("key_sinces"), numbers("acknowledged_ats"));
    let mut are_replays = column::<Option<bool>>(row, "are_replays");
    let mut priorities = column::<Option<i16>>(row, "priorities");
    let time = |millis: Option<Option<i64>>| millis.flatten().map(|millis| Timestamp(millis.max(0) as u64));
    let message = |(seq, message_id): (i64, Uuid)| {
        let (
            Extras { attributes, dedup_id, sender, trace_header, key, traceparent, publication },
            subscriber,
        ) = extras
            .next()
            .flatten()
            .map(|extras| read_extras(extras, cipher))
            .transpose()?
            .unwrap_or_default();
        let (sent_at, due) = (time(sent_ats.next()).unwrap_or_default(), dues.next());
        let acknowledged_at = time(acknowledged_ats.next());
        let priority = priorities.next().flatten().map(|level| i64::from(level).try_into());
        Ok(StoredMessage {
            message_id,
            seq: seq as u64,
            body: bodies.next().flatten().transpose()?.unwrap_or_default().into(),
            attributes,
            group_id: groups.next().flatten().transpose().map_err(unreadable)?.map(Into::into),
            dedup_id: dedup_id.map(Into::into),
            sender,
            trace_header,
            publication,
            subscriber,
            sent_at,
            priority: priority.transpose().map_err(unreadable::<Error>)?.unwrap_or_default(),
            key,
            key_since: time(key_sinces.next()),
            traceparent,
            archived: acknowledged_at.is_some(),
            replay: are_replays.next() == Some(Some(true)),
            aged_from: time(aged_froms.next()).or(acknowledged_at).filter(|&aged_from| aged_from != sent_at),
            hidden_until: time(due).filter(|until| until.0 > 0),
            claim: claims.next().filter(|&claim| claim != 0),
            receive_count: receives.next().unwrap_or(0),
            receives_elsewhere: elsewhere.next().unwrap_or(0),
            first_received_at: time(first_received_ats.next()),
            source_queue: sources.next().flatten().map(str::parse).transpose()?,
            last_error: reasons.next().flatten().transpose()?,
            damaged: due == Some(Some(DUE_DAMAGED)),
        })
    };
    column(row, "seqs").zip(column(row, "ids")).map(message).collect()
}

fn state(stored: &StoredMessage, now: Timestamp) -> MessageState {
    match (stored.hidden_until.filter(|&until| until > now), stored.claim) {
        _ if stored.damaged => MessageState::Damaged,
        (None, _) => MessageState::Ready,
        (Some(_), Some(_)) => MessageState::InFlight,
        (Some(_), None) => MessageState::Delayed,
    }
}

pub fn peeked(stored: StoredMessage, kind: QueueType, now: Timestamp) -> Message {
    let due = stored.aged_from.unwrap_or(stored.sent_at).max(stored.hidden_until.unwrap_or_default());
    Message {
        state: Some(state(&stored, now)),
        deliver_at: (!stored.damaged).then_some(due),
        ..message(stored, kind)
    }
}

/// With no handle and no state.
pub fn message(stored: StoredMessage, kind: QueueType) -> Message {
    Message {
        deliver_at: None,
        priority: stored.priority.shown(kind == QueueType::Standard),
        key: stored.key,
        traceparent: stored.traceparent,
        acknowledged_at: stored.archived.then(|| stored.aged_from.unwrap_or(stored.sent_at)),
        message_id: stored.message_id,
        body: stored.body,
        attributes: stored.attributes,
        receipt_handle: None,
        state: None,
        receive_count: stored.receive_count,
        sent_at: stored.sent_at,
        group_id: stored.group_id.map(Into::into),
        dedup_id: stored.dedup_id.map(Into::into),
        seq: (kind == QueueType::Fifo).then_some(stored.seq),
        source_queue: stored.source_queue,
        last_error: stored.last_error,
        first_received_at: stored.first_received_at,
        origin: Origin {
            sender: stored.sender,
            trace_header: stored.trace_header,
            publication: stored.publication,
        },
        subscriber: stored.subscriber,
    }
}
