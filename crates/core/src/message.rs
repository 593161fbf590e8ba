use std::sync::Arc;

use bytestring::ByteString;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Attribute, Attributes, Handle, OnConflict, Priority, Publication, QueueName, Subscriber, Timestamp,
};

/// A random (version 4) UUID.
pub type MessageId = uuid::Uuid;

/// A message as its sender gives it.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewMessage {
    /// Any UTF-8 text.
    #[schema(value_type = String)]
    pub body: ByteString,
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    #[schema(value_type = std::collections::BTreeMap<String, Attribute>)]
    pub attributes: Attributes,
    /// Replaces the queue's delay. Standard queues only.
    pub delay_seconds: Option<u32>,
    /// In place of a delay. A time that has passed makes it ready. Standard queues only.
    pub deliver_at: Option<Timestamp>,
    /// 5 when left out. FIFO queues refuse any other.
    pub priority: Option<Priority>,
    /// A standard queue is fair to its groups. On a FIFO queue, `default` when left out.
    #[schema(value_type = Option<String>)]
    pub group_id: Option<ByteString>,
    /// FIFO queues only.
    #[schema(value_type = Option<String>)]
    pub dedup_id: Option<ByteString>,
    /// Only one message with a key waits at a time. Standard queues only.
    #[schema(value_type = Option<String>)]
    pub key: Option<ByteString>,
    /// `keep` when left out.
    pub on_conflict: Option<OnConflict>,
    /// With `replace`: it is due at most so long after the first of the messages that it replaces was sent.
    pub max_wait_seconds: Option<u32>,
    /// W3C Trace Context. Left out, the request's header of that name.
    #[schema(value_type = Option<String>)]
    pub traceparent: Option<ByteString>,
    #[serde(skip)]
    pub origin: Origin,
}

/// What SQS and SNS keep about where a message came from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub sender: Option<ByteString>,
    pub trace_header: Option<ByteString>,
    pub publication: Option<Arc<Publication>>,
}

impl NewMessage {
    pub fn new(body: impl Into<ByteString>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    /// What counts against `maxMessageBytes`.
    pub fn size(&self) -> usize {
        let size =
            |(name, value): (&String, &Attribute)| name.len() + value.data_type.len() + value.value.len();
        let texts = self.origin.publication.as_ref().map_or(0, |publication| publication.text_bytes());
        self.body.len() + self.attributes.iter().map(size).sum::<usize>() + texts
    }
}

/// The answer to one sent message.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    #[schema(value_type = uuid::Uuid)]
    pub message_id: MessageId,
    /// FIFO queues and topics only: rises in the order of sending.
    pub seq: Option<u64>,
    /// The message repeats an earlier one, or met one with its key, and was not stored; the ID and `seq` are that one's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub duplicate: bool,
    /// How many live readers and other queues were given it. Only where a queue broadcasts or is copied from.
    pub copies: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum MessageState {
    Ready,
    InFlight,
    Delayed,
    /// Its stored bytes failed their checksum, so it is set aside and never delivered.
    Damaged,
}

/// A message as a receive or a peek gives it.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    #[schema(value_type = uuid::Uuid)]
    pub message_id: MessageId,
    #[schema(value_type = String)]
    pub body: ByteString,
    #[serde(default)]
    #[schema(value_type = std::collections::BTreeMap<String, Attribute>)]
    pub attributes: Attributes,
    /// Given by a receive.
    #[schema(value_type = Option<String>)]
    pub receipt_handle: Option<Handle>,
    /// Given by a peek.
    pub state: Option<MessageState>,
    /// Counted claims so far, a receive's own included. It carries over into a dead-letter queue.
    pub receive_count: u32,
    pub sent_at: Timestamp,
    /// Given by a peek: when it is due, or was. For a message in flight, that is when its claim ends.
    pub deliver_at: Option<Timestamp>,
    /// Always given on a standard queue.
    pub priority: Option<Priority>,
    #[schema(value_type = Option<String>)]
    pub group_id: Option<ByteString>,
    #[schema(value_type = Option<String>)]
    pub dedup_id: Option<ByteString>,
    #[schema(value_type = Option<String>)]
    pub key: Option<ByteString>,
    #[schema(value_type = Option<String>)]
    pub traceparent: Option<ByteString>,
    /// FIFO queues only.
    pub seq: Option<u64>,
    /// The queue that a dead letter or an archived message came from.
    pub source_queue: Option<QueueName>,
    pub last_error: Option<String>,
    /// Given in an archive.
    pub acknowledged_at: Option<Timestamp>,
    #[serde(skip)]
    pub first_received_at: Option<Timestamp>,
    #[serde(skip)]
    pub origin: Origin,
    /// Set until the service has made it into what that subscriber gets.
    #[serde(skip)]
    pub subscriber: Option<Arc<Subscriber>>,
}
