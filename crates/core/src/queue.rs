use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::*;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum QueueType {
    #[default]
    Standard,
    Fifo,
    /// Keeps nothing itself: each message goes to every live reader and every subscription.
    Broadcast,
}

impl QueueType {
    /// The type of a new queue: the one asked for, or else the one that its name implies.
    pub fn for_new_queue(name: &QueueName, asked: Option<Self>) -> Result<Self> {
        match asked {
            None | Some(Self::Fifo) if name.has_fifo_suffix() => Ok(Self::Fifo),
            Some(_) if name.has_fifo_suffix() => {
                Err(Error::invalid("only a FIFO queue's name may end in \".fifo\"").in_field("name"))
            }
            None | Some(Self::Broadcast) if name.has_topic_suffix() => Ok(Self::Broadcast),
            Some(_) if name.has_topic_suffix() => {
                Err(Error::invalid("only a broadcast queue's name may end in \".topic\"").in_field("name"))
            }
            _ => Ok(asked.unwrap_or_default()),
        }
    }
}

/// A queue's definition, as stores keep it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    pub id: QueueId,
    pub project: ProjectName,
    pub name: QueueName,
    #[serde(rename = "type")]
    pub kind: QueueType,
    pub settings: Settings,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    /// Rises with each change of its settings or subscriptions.
    pub revision: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// Its subscriptions, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
}

/// The subscription that a backlog, or a backlog's dead-letter queue, belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Owner {
    pub queue: QueueName,
    pub subscription: SubscriptionName,
}

impl Queue {
    pub fn new(
        id: QueueId,
        project: ProjectName,
        name: QueueName,
        kind: QueueType,
        settings: Settings,
        now: Timestamp,
    ) -> Self {
        let (created_at, modified_at) = (now, now);
        Self {
            id,
            project,
            name,
            kind,
            settings,
            created_at,
            modified_at,
            revision: 1,
            owner: None,
            links: Vec::new(),
        }
    }

    /// The queue with new settings, unless it has changed since it was `seen`.
    pub fn updated(&self, seen: &Self, settings: Settings, now: Timestamp) -> Result<Self> {
        settings.check(&self.name, self.kind)?;
        if self.revision != seen.revision {
            return Err(Error::new(
                ErrorCode::Conflict,
                "the queue's settings were changed meanwhile; try again",
            ));
        }
        Ok(self.revised(settings, now))
    }

    pub(crate) fn revised(&self, settings: Settings, now: Timestamp) -> Self {
        Self { settings, modified_at: now, revision: self.revision + 1, ..self.clone() }
    }

    pub fn is_fifo(&self) -> bool {
        self.kind == QueueType::Fifo
    }

    /// Whether it gives each message a group and a number, and deduplicates: a FIFO queue or a FIFO topic.
    pub fn is_sequenced(&self) -> bool {
        self.is_fifo() || (self.is_broadcast() && self.name.is_fifo_topic())
    }

    pub fn is_standard(&self) -> bool {
        self.kind == QueueType::Standard
    }

    pub fn is_broadcast(&self) -> bool {
        self.kind == QueueType::Broadcast
    }

    pub fn check_can_be_received_from(&self) -> Result<()> {
        if !self.is_broadcast() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "\"{}\" is a broadcast queue and keeps nothing to receive; read its stream, or subscribe to it",
            self.name
        )))
    }

    pub fn check_can_be_streamed(&self) -> Result<()> {
        if self.is_broadcast() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "\"{}\" is a {} queue, and only a broadcast queue has a live stream",
            self.name, self.kind
        )))
    }

    /// Checks that messages may move from this queue to `target`, as dead letters, to its archive or by a redrive.
    pub fn check_can_move_to(&self, target: &Queue) -> Result<()> {
        if self.kind == target.kind {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "\"{}\" is a {} queue and \"{}\" is a {} queue; messages move only between queues of one type",
            self.name, self.kind, target.name, target.kind
        )))
    }
}

/// Exact at the moment of asking. FIFO messages that wait behind a claimed one count as ready.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub ready: u64,
    pub in_flight: u64,
    pub delayed: u64,
}

impl Counts {
    pub fn total(&self) -> u64 {
        self.ready + self.in_flight + self.delayed
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueStats {
    pub counts: Counts,
    /// Of the oldest message in any state; null when the queue is empty.
    pub oldest_age_seconds: Option<u64>,
    /// The longest that a ready message has been ready, so without its delay, claim or wait for a retry; null when
    /// none is ready.
    pub oldest_ready_age_seconds: Option<u64>,
    /// How many messages retention has removed since the queue was made.
    pub expired: u64,
    /// Messages that are set aside because their stored bytes are damaged. They are not in `counts`.
    pub damaged: u64,
    /// Every message that has arrived so far has a lower number. Given to a filter as `beforeSeq`, it leaves out all
    /// that arrive later.
    #[serde(default)]
    #[schema(required)]
    pub next_seq: u64,
    /// Standard queues only.
    #[serde(flatten)]
    pub lineup: Option<Lineup>,
    #[serde(default)]
    #[schema(required)]
    pub schedules: ScheduleCounts,
    /// Broadcast queues only: how many live readers are connected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readers: Option<u32>,
    /// Backlogs only: how many copies went straight to the subscription's queue since the store was opened.
    #[serde(skip)]
    pub passed_on: u64,
    /// Backlogs only: how many messages the subscription's filter did not take. It starts afresh as `totals` do.
    #[serde(skip)]
    pub passed_over: u64,
    #[serde(skip)]
    pub totals: Totals,
}

/// What decides the order of a standard queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lineup {
    /// The ready messages of each priority that has any.
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub ready_by_priority: PriorityCounts,
    /// Named groups that have a message in flight, or one ready that waits for no other with its key.
    pub active_groups: u64,
    /// Messages that hold a key.
    pub keyed: u64,
}

/// A queue's schedules.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ScheduleCounts {
    pub total: u64,
    pub paused: u64,
    /// Those whose message is being refused.
    pub failing: u64,
}

impl QueueStats {
    /// All that a purge or a deletion would remove.
    pub fn stored(&self) -> u64 {
        self.counts.total() + self.damaged
    }
}

/// What has happened to a queue's messages. A store may start these afresh when it is opened.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    /// Sent to it, or copied or forwarded into it. Duplicates, dead letters and redrives do not count.
    pub sent: u64,
    /// Forwarded ones too.
    pub acknowledged: u64,
    /// Moved from it to its dead-letter queue.
    pub dead_lettered: u64,
}
