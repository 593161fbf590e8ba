//! The log's vocabulary. A record is an outcome, not a request, so replaying it decides nothing anew.
//!
//! This is the disk format: variants and fields are stored by position.

use std::sync::Arc;

use ackq_core::{
    Document, ProjectName, Queue, QueueId, Redrive, RedrivePlan, Schedule, ScheduleName, Selection,
    Subscriber, Timestamp,
};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::expiring_map::Entry;
use super::idempotency::{Attempt, Original, Reply, Table};
use super::lanes::Lane;
use super::packed::Packed;
use super::page::PageSummary;
use super::slot::Place;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Record {
    /// Makes a queue or changes its settings. A staged queue belongs to an unfinished import.
    Defined {
        #[serde(with = "json")]
        definition: Arc<Queue>,
        staged: bool,
    },
    Deleted {
        queue: QueueId,
    },
    Counters {
        queue: QueueId,
        next_seq: u64,
        expired: u64,
    },
    /// Adds each slot, or replaces the one with its `seq`: a send, a checkpoint's chunk, a relocation or a
    /// change by key.
    Put {
        queue: QueueId,
        slots: Packed,
    },
    Claimed {
        queue: QueueId,
        seqs: Vec<u64>,
        claim: u32,
        at: Timestamp,
        until: Timestamp,
    },
    /// Visibility changes and releases.
    Hidden {
        messages: Vec<Hiding>,
        reason: Option<Arc<str>>,
    },
    Removed {
        queue: QueueId,
        seqs: Vec<u64>,
        expired: bool,
    },
    /// The messages take `first_seq` and the numbers after it in their new queue.
    Moved {
        queue: QueueId,
        seqs: Vec<u64>,
        to: QueueId,
        first_seq: u64,
        at: Timestamp,
        kind: Move,
    },
    Purged {
        queue: QueueId,
    },
    SetAside {
        queue: QueueId,
        seq: u64,
        reason: Arc<str>,
    },
    Dedup {
        queue: QueueId,
        entries: Vec<Entry<Original>>,
    },
    Replied {
        queue: QueueId,
        entry: Entry<Reply>,
    },
    Attempted {
        queue: QueueId,
        entry: Entry<Attempt>,
    },
    /// Adds a redrive, or replaces the one with its ID.
    Redrive {
        queue: QueueId,
        #[serde(with = "json")]
        task: Box<RedriveTask>,
    },
    RedriveAdvanced {
        queue: QueueId,
        next_seq: u64,
        moved: u64,
    },
    Document {
        document: Document,
        staged: bool,
    },
    /// Shows everything that is staged, or drops it.
    ImportEnded {
        keep: bool,
    },
    /// As format 1 has `Distributed`: every queue gets every message.
    Copied {
        slots: Packed,
        to: Vec<Arrival>,
    },
    /// As `Replied`, for a send that reported its copies.
    RepliedWithCopies {
        queue: QueueId,
        entry: Entry<Reply>,
        copies: u32,
    },
    /// Removes all of a project's queues and metadata documents that are not staged.
    ProjectDeleted {
        project: ProjectName,
    },
    /// Adds a schedule, or replaces the one with its name. A run logs this beside its message.
    Scheduled {
        queue: QueueId,
        #[serde(with = "json")]
        schedule: Arc<Schedule>,
    },
    Unscheduled {
        queue: QueueId,
        name: ScheduleName,
    },
    /// Adds messages to each of several queues. The slots' own `seq` means nothing, unless they are numbered by a
    /// FIFO topic.
    Distributed {
        slots: Packed,
        are_numbered: bool,
        to: Vec<Share>,
    },
    /// Only a checkpoint has these last three. A page that is to be resident has an unknown summary.
    Paged {
        queue: QueueId,
        summary: Arc<PageSummary>,
        is_resident: bool,
    },
    /// The paged-out pages that have ready messages of one lane.
    Laned {
        queue: QueueId,
        lane: Lane,
        pages: RoaringTreemap,
    },
    /// A stored run, which is newer than those before it. The places are those of its parts' indexes.
    Remembered {
        queue: QueueId,
        table: Table,
        newest: Timestamp,
        parts: Vec<Place>,
    },
}

/// The copies that one queue gets.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Share {
    pub arrival: Arrival,
    pub selection: Selection,
    pub subscriber: Option<Arc<Subscriber>>,
}

/// How copies enter one queue.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Arrival {
    pub queue: QueueId,
    pub first_seq: u64,
    pub grouping: Grouping,
    /// They are hidden at least until then.
    pub visible_at: Timestamp,
}

/// What becomes of the copies' groups.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Grouping {
    /// As format 1 has it for a standard queue.
    Dropped,
    /// Those that have none join the default group.
    Fifo,
    Kept,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hiding {
    pub queue: QueueId,
    pub seq: u64,
    pub until: Timestamp,
    /// Zero for a release.
    pub claim: u32,
    /// Takes one off the receive count.
    pub refund: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Move {
    DeadLetter,
    Redrive,
    /// A redrive that gives new IDs, made with this salt, and a new time of sending.
    RedriveAsNew(u64),
    /// As a dead letter, at the receiver's request.
    GiveUp,
    Archive,
    /// A redrive that also leaves the messages where they are.
    Copy,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RedriveTask {
    pub progress: Redrive,
    pub plan: RedrivePlan,
    /// The messages still to be looked at are `next_seq..end_seq`.
    pub next_seq: u64,
    pub end_seq: u64,
}

impl Record {
    pub fn replied(queue: QueueId, entry: Entry<Reply>) -> Self {
        match entry.value.copies {
            Some(copies) => Self::RepliedWithCopies { queue, entry, copies },
            None => Self::Replied { queue, entry },
        }
    }

    /// Reads the records of one frame or one piece of a checkpoint.
    pub fn decode_all(mut bytes: &[u8]) -> impl Iterator<Item = postcard::Result<Record>> {
        std::iter::from_fn(move || {
            let taken = (!bytes.is_empty()).then(|| postcard::take_from_bytes(std::mem::take(&mut bytes)))?;
            Some(taken.map(|(record, rest)| {
                bytes = rest;
                record
            }))
        })
    }
}

/// Rare records that gain fields over time are stored as JSON, which names them.
mod json {
    use serde::de::DeserializeOwned;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub fn serialize<T: Serialize, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(value).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(<&str>::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
