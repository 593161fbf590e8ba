use std::time::Duration;

use ackq_core::limits::REASON_BYTES_MAX;
use ackq_core::{Attributes, Handle, Priority};
use async_trait::async_trait;
use bytes::Bytes;
use bytestring::ByteString;

/// Ends a suspect's last error, from which the loop of another node, or after a restart, knows it.
const SUSPECT_NOTE: &str = " (other messages got through)";

/// Where the loop's messages go.
#[async_trait]
pub trait Target: Send + Sync {
    /// Calls begin in the order of claiming, and each runs up to its first wait before the next begins. They
    /// share one task, so they must not block. A call sets its own time limit; it is dropped only when a
    /// drain runs out of time, and must then end what it began.
    async fn deliver(&self, delivery: &Delivery) -> Outcome;

    /// Whether it knows a message that it has had before. A FIFO group then need not wait for acknowledgements.
    fn skips_repeats(&self) -> bool {
        false
    }

    /// Whether all messages go to one place, so that a run of failures is a reason to slow down.
    fn has_one_destination(&self) -> bool {
        true
    }
}

/// A message from any source, as a target sees it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Delivery {
    /// The same on each attempt.
    pub id: String,
    pub body: ByteString,
    /// The body in place of `body`, if it is not UTF-8. Only a cloud queue can hold such a one.
    pub binary: Option<Bytes>,
    /// Why the target must not be given this message, such as that it is not bytes.
    pub flaw: Option<String>,
    pub attributes: Attributes,
    /// From 1. Attempts that met an outage are left out, where the source can do that.
    pub attempt: u32,
    pub group_id: Option<ByteString>,
    pub dedup_id: Option<ByteString>,
    pub priority: Option<Priority>,
    pub key: Option<ByteString>,
    /// W3C Trace Context.
    pub traceparent: Option<ByteString>,
    /// Set when the source is an ackq queue, for a target that answers [`Outcome::Settled`].
    pub handle: Option<Handle>,
    pub suspicion: Suspicion,
    /// Set by the worker.
    pub job: Option<JobIdentity>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobIdentity {
    /// As its sender gave it.
    pub id: String,
    /// The same for each attempt at this job, and for no other job.
    pub webhook_id: String,
}

/// How far it is known that the target answers [`Outcome::Down`] to this message alone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Suspicion {
    #[default]
    None,
    /// It was refused while others got through.
    Suspected,
    /// It has kept being refused since, so the next refusal spends an attempt.
    Blamed,
}

impl Suspicion {
    /// The reason for a refusal, as it is kept with the message.
    pub fn noted(self, mut reason: String) -> String {
        if self != Self::None {
            reason.truncate(reason.floor_char_boundary(REASON_BYTES_MAX - SUSPECT_NOTE.len()));
            reason.push_str(SUSPECT_NOTE);
        }
        reason
    }

    pub(crate) fn noted_in(reason: &str) -> Self {
        if reason.ends_with(SUSPECT_NOTE) { Self::Suspected } else { Self::None }
    }
}

/// What may lie behind [`Outcome::Down`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The message played no part, as when no connection can be made.
    Target,
    /// The target was given the message, and may answer so to it alone.
    Unknown,
    /// The same, but it says that it gets too many.
    RateLimit,
    /// The same, and the target has on record that this message was suspected.
    Message,
}

impl Cause {
    /// None for an HTTP status that does not mean "down".
    pub fn of_status(status: u16) -> Option<Self> {
        match status {
            407 => Some(Self::Target),
            429 => Some(Self::RateLimit),
            502..=504 => Some(Self::Unknown),
            _ => None,
        }
    }
}

impl Delivery {
    /// One with this body, text or not, and nothing else.
    pub fn of_body(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        match ByteString::try_from(bytes.clone()) {
            Ok(body) => Self { body, ..Self::default() },
            Err(_) => Self { binary: Some(bytes), ..Self::default() },
        }
    }

    /// Whether a "down" answer with this cause spends an attempt.
    pub fn is_blamed_for(&self, cause: Cause) -> bool {
        self.suspicion == Suspicion::Blamed && cause != Cause::Target
    }

    pub fn bytes(&self) -> &Bytes {
        self.binary.as_ref().unwrap_or(self.body.as_bytes())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// The loop acknowledges the message.
    Delivered,
    /// Delivered, and the target has itself taken the message from the source, as an atomic move does.
    Settled,
    /// It needed no work, so it shows nothing of an outage. The loop acknowledges it.
    Skipped,
    /// The loop is ending, and the target has not begun it. This spends no attempt.
    GivenBack,
    /// It failed for good and the target has kept it for a person, so the loop acknowledges it.
    SetAside { reason: String },
    /// This spends an attempt. The message comes back after `retry_after`, or else the source's retry delay.
    Failed { reason: String, retry_after: Option<Duration> },
    /// The target will never take this message. It is a dead letter at once, or else it fails as above.
    Rejected { reason: String },
    /// The target cannot work now. Unless the message is blamed, this spends no attempt and the loop backs off. The
    /// message waits out `retry_after`, and the loop as much of it as comes before the next probe is due.
    Down { reason: String, retry_after: Option<Duration>, cause: Cause },
    /// No message ever will, as when a command does not exist. This spends no attempt, and the loop ends.
    Unusable { reason: String },
}

impl Outcome {
    pub fn failed(reason: impl Into<String>) -> Self {
        Self::Failed { reason: reason.into(), retry_after: None }
    }

    pub fn down(reason: impl Into<String>) -> Self {
        Self::Down { reason: reason.into(), retry_after: None, cause: Cause::Target }
    }

    /// Down, perhaps for this message alone.
    pub fn refused(reason: impl Into<String>) -> Self {
        Self::Down { reason: reason.into(), retry_after: None, cause: Cause::Unknown }
    }
}
