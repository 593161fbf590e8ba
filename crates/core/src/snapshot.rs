//! A store's contents in a form that belongs to no store: what an export gives and an import takes.

pub mod encrypted;
pub mod file;

use std::sync::Arc;

use bytestring::ByteString;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::batch::check_message;
use crate::error::check_range;
use crate::limits::{BATCH_ITEMS_MAX, MESSAGE_BYTES_MAX, REASON_BYTES_MAX, SEQ_MAX};
use crate::*;

pub type Items = BoxStream<'static, Result<Item>>;

/// Each queue comes before the items that belong to it, and its messages come in order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Item {
    Queue {
        definition: Box<Queue>,
        next_seq: u64,
        expired: u64,
    },
    Message(Box<StoredMessage>),
    /// A deduplication ID inside its window, oldest first.
    Dedup {
        #[serde(with = "hex_key")]
        key: Fingerprint,
        at: Timestamp,
        message_id: MessageId,
        seq: u64,
    },
    /// An idempotency key, or with a `sequence` a producer, and the reply to give again.
    Reply {
        #[serde(with = "hex_key")]
        key: Fingerprint,
        at: Timestamp,
        sequence: Option<u64>,
        /// As text, since many JSON tools round a number of this size.
        #[serde(with = "serde_with::As::<serde_with::DisplayFromStr>")]
        content: u64,
        sent: Vec<Sent>,
    },
    /// Oldest first. A running one has dealt with the messages before `next_seq`, and stops at `end_seq`.
    Redrive {
        progress: Box<Redrive>,
        plan: Box<RedrivePlan>,
        next_seq: u64,
        end_seq: u64,
    },
    Schedule(Box<Schedule>),
    Document(Document),
}

impl Item {
    /// Stores call this before they import an item. A message is checked by [`StoredMessage::content`].
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Queue { definition: queue, next_seq, .. } => {
                if !(1..SEQ_MAX).contains(next_seq) || queue.revision >= SEQ_MAX {
                    return Err(Error::invalid(format!(
                        "the counters of \"{}\" are out of range",
                        queue.name
                    )));
                }
                QueueType::for_new_queue(&queue.name, Some(queue.kind))?;
                queue.settings.check(&queue.name, queue.kind)
            }
            Self::Message(_) | Self::Dedup { .. } => Ok(()),
            Self::Reply { sent, .. } => {
                check_range("the number of messages in a reply", sent.len(), 1..=BATCH_ITEMS_MAX)
            }
            Self::Redrive { plan, .. } => plan.check(),
            Self::Schedule(schedule) => schedule.check(),
            Self::Document(document) => document.check(),
        }
    }
}

/// A message with all of its state.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StoredMessage {
    pub message_id: MessageId,
    pub seq: u64,
    pub body: ByteString,
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    pub attributes: Attributes,
    pub group_id: Option<String>,
    pub dedup_id: Option<String>,
    #[serde(default, skip_serializing_if = "Priority::is_default")]
    pub priority: Priority,
    pub key: Option<ByteString>,
    /// Set if its key holds here, as it does only in the queue that it was sent to: when it, or the first of the
    /// messages that it replaced, was sent. One that was handed out does not count among those.
    pub key_since: Option<Timestamp>,
    pub traceparent: Option<ByteString>,
    pub sender: Option<ByteString>,
    pub trace_header: Option<ByteString>,
    pub publication: Option<Arc<Publication>>,
    pub subscriber: Option<Arc<Subscriber>>,
    pub sent_at: Timestamp,
    /// When its retention started over, if a move did that.
    pub aged_from: Option<Timestamp>,
    /// Until when it is delayed or, with a `claim`, in flight.
    pub hidden_until: Option<Timestamp>,
    pub claim: Option<u32>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub receive_count: u32,
    /// The part of `receive_count` that it brought along as a dead letter.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub receives_elsewhere: u32,
    pub first_received_at: Option<Timestamp>,
    pub source_queue: Option<QueueName>,
    pub last_error: Option<String>,
    /// It was acknowledged in its source queue, at the time that its retention counts from.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub archived: bool,
    /// It is a copy that an archive sent back to its source. Archived in its turn, it is not copied again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replay: bool,
    /// Its body could not be read, and is empty here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl StoredMessage {
    /// Checks that it may follow the message `last_seq` into a queue that goes on at `next_seq`.
    pub fn check_place(&self, queue: &Queue, last_seq: u64, next_seq: u64) -> Result<()> {
        queue.check_can_be_received_from()?;
        if self.seq <= last_seq || self.seq >= next_seq {
            return Err(Error::invalid(format!("message {} is out of order", self.message_id)));
        }
        Ok(())
    }

    /// Its key, if that holds in `queue`, and since when.
    pub fn held_key(&self, queue: &Queue) -> Option<(Fingerprint, Timestamp)> {
        let key = self.key.as_deref().filter(|_| queue.is_standard() && !self.damaged)?;
        Some((fingerprint_of_key(key), self.key_since?))
    }

    /// The part that a sender gave, checked as a send would be.
    pub fn content(&self) -> Result<NewMessage> {
        check_range(
            "a reason's size",
            self.last_error.as_ref().map_or(0, String::len),
            0..=REASON_BYTES_MAX,
        )?;
        let message = NewMessage {
            body: self.body.clone(),
            attributes: self.attributes.clone(),
            priority: Some(self.priority),
            key: self.key.clone(),
            traceparent: self.traceparent.clone(),
            group_id: self.group_id.as_deref().map(Into::into),
            dedup_id: self.dedup_id.as_deref().map(Into::into),
            origin: Origin {
                sender: self.sender.clone(),
                trace_header: self.trace_header.clone(),
                publication: self.publication.clone(),
            },
            ..NewMessage::default()
        };
        check_message(&message, MESSAGE_BYTES_MAX)?;
        Ok(message)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    pub queues: u64,
    pub messages: u64,
}

mod hex_key {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use crate::Fingerprint;

    pub fn serialize<S: Serializer>(key: &Fingerprint, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:032x}", u128::from_be_bytes(key.0)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Fingerprint, D::Error> {
        let bits =
            u128::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(de::Error::custom)?;
        Ok(Fingerprint(bits.to_be_bytes()))
    }
}
