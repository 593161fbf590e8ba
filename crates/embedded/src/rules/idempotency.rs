//! Idempotency entries: the IDs and replies that a queue remembers, so that a repeated request does no harm.

use std::sync::Arc;

use ackq_core::limits::{IDEMPOTENCY_SECONDS, RECEIVE_ATTEMPT_SECONDS};
use ackq_core::{MessageId, Sent, Settings, Timestamp};
use serde::{Deserialize, Serialize};

use super::expiring_map::{ExpiringMap, Units};

/// The first message that had a deduplication ID.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Original {
    pub id: [u8; 16],
    pub seq: u64,
}

/// The reply that an idempotency key, or a producer's last batch, was given.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reply {
    pub content: u64,
    pub sequence: Option<u64>,
    /// Each message's result, with zero for no `seq`, and whether it was a duplicate.
    sent: Arc<[(Original, bool)]>,
    /// Of each message that was not a duplicate, if all had as many. Its record holds this beside the rest.
    #[serde(skip)]
    pub copies: Option<u32>,
}

impl Reply {
    pub fn new(content: u64, sequence: Option<u64>, sent: &[Sent]) -> Self {
        let compact = |sent: &Sent| {
            (Original { id: sent.message_id.into_bytes(), seq: sent.seq.unwrap_or(0) }, sent.duplicate)
        };
        let mut counts = sent.iter().filter_map(|sent| sent.copies);
        let copies = counts.next().filter(|first| counts.all(|count| count == *first));
        Self { content, sequence, sent: sent.iter().map(compact).collect(), copies }
    }

    pub fn sent(&self) -> Vec<Sent> {
        let expand = |&(original, duplicate): &(Original, bool)| Sent {
            copies: self.copies.filter(|_| !duplicate),
            ..original.as_sent(duplicate)
        };
        self.sent.iter().map(expand).collect()
    }
}

impl Original {
    pub fn as_sent(&self, duplicate: bool) -> Sent {
        Sent {
            message_id: MessageId::from_bytes(self.id),
            seq: (self.seq != 0).then_some(self.seq),
            duplicate,
            copies: None,
        }
    }
}

/// What a FIFO receive with an attempt ID claimed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub seqs: Arc<[u64]>,
    pub claim: u32,
    pub claimed_at: Timestamp,
    pub visible_at: Timestamp,
}

impl Units for Original {
    fn units(&self) -> u64 {
        1
    }
}

impl Units for Reply {
    fn units(&self) -> u64 {
        self.sent.len() as u64
    }
}

impl Units for Attempt {
    fn units(&self) -> u64 {
        self.seqs.len() as u64
    }
}

#[derive(Default)]
pub struct Idempotency {
    pub dedup: ExpiringMap<Original>,
    pub keys: ExpiringMap<Reply>,
    pub producers: ExpiringMap<Reply>,
    pub attempts: ExpiringMap<Attempt>,
}

/// How many messages the entries cover, for each cap.
#[derive(Debug, Default, Clone, Copy)]
pub struct IdempotencyUse {
    pub dedup: u64,
    pub replies: u64,
    pub attempts: u64,
    /// The memory of all three.
    pub bytes: u64,
}

impl IdempotencyUse {
    pub fn replace(&mut self, before: Self, after: Self) {
        self.dedup = self.dedup - before.dedup + after.dedup;
        self.replies = self.replies - before.replies + after.replies;
        self.attempts = self.attempts - before.attempts + after.attempts;
        self.bytes = self.bytes - before.bytes + after.bytes;
    }

    /// A generous estimate of their bytes in a checkpoint.
    pub fn weight(&self) -> u64 {
        self.dedup * 44 + (self.replies + self.attempts) * 60
    }
}

impl Idempotency {
    pub fn used(&self) -> IdempotencyUse {
        let replies = self.keys.units() + self.producers.units();
        let (dedup, attempts) = (self.dedup.units(), self.attempts.units());
        let tables = self.dedup.memory_bytes()
            + self.keys.memory_bytes()
            + self.producers.memory_bytes()
            + self.attempts.memory_bytes();
        // Each as if it had an allocation of its own, as it has when messages come one at a time.
        IdempotencyUse { dedup, replies, attempts, bytes: tables + replies * 48 + attempts * 32 }
    }

    pub fn replies(&self, sequence: Option<u64>) -> &ExpiringMap<Reply> {
        if sequence.is_some() { &self.producers } else { &self.keys }
    }

    pub fn replies_mut(&mut self, sequence: Option<u64>) -> &mut ExpiringMap<Reply> {
        if sequence.is_some() { &mut self.producers } else { &mut self.keys }
    }

    pub fn evict(&mut self, settings: &Settings, now: Timestamp, most: usize) {
        self.dedup.evict(settings.dedup_window_seconds, now, most);
        self.keys.evict(IDEMPOTENCY_SECONDS, now, most);
        self.producers.evict(IDEMPOTENCY_SECONDS, now, most);
        self.attempts.evict(RECEIVE_ATTEMPT_SECONDS, now, most);
    }

    pub fn next_eviction(&self, settings: &Settings) -> Option<Timestamp> {
        [
            (self.dedup.oldest(), settings.dedup_window_seconds),
            (self.keys.oldest(), IDEMPOTENCY_SECONDS),
            (self.producers.oldest(), IDEMPOTENCY_SECONDS),
            (self.attempts.oldest(), RECEIVE_ATTEMPT_SECONDS),
        ]
        .into_iter()
        .filter_map(|(oldest, seconds)| Some(oldest?.plus_seconds(seconds)))
        .min()
    }
}
