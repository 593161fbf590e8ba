//! Idempotency entries: the IDs and replies that a queue remembers, so that a repeated request does no harm.

use std::mem;
use std::ops::Add;
use std::sync::Arc;

use ackq_core::limits::{IDEMPOTENCY_SECONDS, RECEIVE_ATTEMPT_SECONDS};
use ackq_core::{Fingerprint, MessageId, Sent, Settings, Timestamp};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::expiring_map::{Entry, ExpiringMap, Units};
use super::run::{Batches, RawEntry, Run, RunContents, Runs, Sealed};

const BATCH_ENTRIES: usize = 1024;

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

/// A value that a run can hold.
pub trait Remembered: Units + Clone + Send + Sync + 'static {
    /// For each of its units: a generous estimate of its bytes in a checkpoint, and the memory that it points to.
    const UNIT_BYTES: (u64, u64);

    fn encode(&self, bytes: &mut Vec<u8>);
    fn decode(bytes: &[u8]) -> Option<Self>;

    fn decode_entry(entry: &RawEntry) -> Option<Entry<Self>> {
        Some(Entry { key: entry.key, at: entry.at, value: Self::decode(&entry.value)? })
    }
}

impl Remembered for Original {
    const UNIT_BYTES: (u64, u64) = (44, 0);

    fn encode(&self, bytes: &mut Vec<u8>) {
        crate::encode_into(bytes, self);
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

impl Remembered for Reply {
    /// As if each had an allocation of its own, as it has when messages come one at a time.
    const UNIT_BYTES: (u64, u64) = (60, 48);

    fn encode(&self, bytes: &mut Vec<u8>) {
        crate::encode_into(bytes, &(self, self.copies));
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok().map(|(reply, copies)| Self { copies, ..reply })
    }
}

impl<V: Remembered> Sealed for ExpiringMap<V> {
    fn find(&self, key: Fingerprint) -> Option<RawEntry> {
        encode_all(&[self.entry(key)?]).pop()
    }

    fn batches(self: Arc<Self>) -> Batches {
        let mut order = self.numbers_by_key().into_iter();
        Box::new(std::iter::from_fn(move || {
            let entries: Vec<_> =
                order.by_ref().take(BATCH_ENTRIES).map(|number| self.numbered(number)).collect();
            (!entries.is_empty()).then(|| encode_all(&entries))
        }))
    }
}

/// Their values share one buffer.
fn encode_all<V: Remembered>(entries: &[&Entry<V>]) -> Vec<RawEntry> {
    let mut bytes = Vec::new();
    let encode = |entry: &&Entry<V>| {
        let start = bytes.len();
        entry.value.encode(&mut bytes);
        start..bytes.len()
    };
    let (spans, bytes): (Vec<_>, _) = (entries.iter().map(encode).collect(), Bytes::from(bytes));
    entries
        .iter()
        .zip(spans)
        .map(|(entry, span)| Entry { key: entry.key, at: entry.at, value: bytes.slice(span) })
        .collect()
}

/// The tables whose older entries are in runs. This is the disk format.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Table {
    Dedup,
    Keys,
    Producers,
}

impl Table {
    pub const ALL: [Self; 3] = [Self::Dedup, Self::Keys, Self::Producers];

    pub fn of_replies(sequence: Option<u64>) -> Self {
        if sequence.is_some() { Self::Producers } else { Self::Keys }
    }

    pub fn outdated_through(self, settings: &Settings, now: Timestamp) -> Timestamp {
        Timestamp(now.0.saturating_sub(u64::from(self.seconds(settings)) * 1000))
    }

    /// For how long it remembers.
    fn seconds(self, settings: &Settings) -> u32 {
        if self == Self::Dedup { settings.dedup_window_seconds } else { IDEMPOTENCY_SECONDS }
    }
}

/// The maps have the recent entries, which are newer than all in the runs.
#[derive(Default)]
pub struct Idempotency {
    pub dedup: ExpiringMap<Original>,
    pub keys: ExpiringMap<Reply>,
    pub producers: ExpiringMap<Reply>,
    pub attempts: ExpiringMap<Attempt>,
    /// For each [`Table`].
    runs: [Runs; 3],
}

/// What some entries take.
#[derive(Debug, Default, Clone, Copy)]
pub struct IdempotencyUse {
    /// How many messages the receive attempts cover.
    pub attempts: u64,
    /// Their memory.
    pub bytes: u64,
    /// A generous estimate of their bytes in a checkpoint.
    pub weight: u64,
    /// The bytes of the stored runs.
    pub stored_bytes: u64,
}

impl IdempotencyUse {
    pub fn replace(&mut self, before: Self, after: Self) {
        *self = self.combine(before, |all, own| all - own) + after;
    }

    fn combine(self, other: Self, by: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            attempts: by(self.attempts, other.attempts),
            bytes: by(self.bytes, other.bytes),
            weight: by(self.weight, other.weight),
            stored_bytes: by(self.stored_bytes, other.stored_bytes),
        }
    }

    fn of<V: Clone + Units>(map: &ExpiringMap<V>, (weight, pointed_to): (u64, u64)) -> Self {
        let bytes = map.memory_bytes() + map.units() * pointed_to;
        Self { bytes, weight: map.units() * weight, ..Self::default() }
    }
}

impl Add for IdempotencyUse {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::add)
    }
}

impl Idempotency {
    pub fn used(&self) -> IdempotencyUse {
        let attempts = IdempotencyUse::of(&self.attempts, (60, 32));
        let recent = IdempotencyUse::of(&self.dedup, Original::UNIT_BYTES)
            + IdempotencyUse::of(&self.keys, Reply::UNIT_BYTES)
            + IdempotencyUse::of(&self.producers, Reply::UNIT_BYTES)
            + IdempotencyUse { attempts: self.attempts.units(), ..attempts };
        self.runs.iter().fold(recent, |all, runs| all + runs.used)
    }

    pub fn replies(&self, sequence: Option<u64>) -> &ExpiringMap<Reply> {
        if sequence.is_some() { &self.producers } else { &self.keys }
    }

    pub fn replies_mut(&mut self, sequence: Option<u64>) -> &mut ExpiringMap<Reply> {
        if sequence.is_some() { &mut self.producers } else { &mut self.keys }
    }

    pub fn runs(&self, table: Table) -> &Runs {
        &self.runs[table as usize]
    }

    pub fn runs_mut(&mut self, table: Table) -> &mut Runs {
        &mut self.runs[table as usize]
    }

    /// Makes a run of each table's recent entries, if they cover at least so many messages.
    pub fn seal(&mut self, least: u64) {
        let [dedup, keys, producers] = &mut self.runs;
        seal(&mut self.dedup, dedup, least);
        seal(&mut self.keys, keys, least);
        seal(&mut self.producers, producers, least);
    }

    /// Gives the runs that it has dropped some of.
    pub fn evict(&mut self, settings: &Settings, now: Timestamp, most: usize) -> Vec<Runs> {
        self.dedup.evict(settings.dedup_window_seconds, now, most);
        self.keys.evict(IDEMPOTENCY_SECONDS, now, most);
        self.producers.evict(IDEMPOTENCY_SECONDS, now, most);
        self.attempts.evict(RECEIVE_ATTEMPT_SECONDS, now, most);
        let evict = |(runs, table): (&mut Runs, Table)| {
            let is_outdated = |end: Timestamp| end.plus_seconds(table.seconds(settings)) <= now;
            let retain = |list: &mut Vec<Arc<Run>>| list.retain(|run| !is_outdated(run.newest));
            runs.first_end.is_some_and(is_outdated).then(|| runs.change(retain))
        };
        self.runs.iter_mut().zip(Table::ALL).filter_map(evict).collect()
    }

    pub fn next_eviction(&self, settings: &Settings) -> Option<Timestamp> {
        [
            (self.dedup.oldest(), settings.dedup_window_seconds),
            (self.keys.oldest(), IDEMPOTENCY_SECONDS),
            (self.producers.oldest(), IDEMPOTENCY_SECONDS),
            (self.attempts.oldest(), RECEIVE_ATTEMPT_SECONDS),
        ]
        .into_iter()
        .chain(Table::ALL.map(|table| (self.runs(table).first_end, table.seconds(settings))))
        .filter_map(|(oldest, seconds)| Some(oldest?.plus_seconds(seconds)))
        .min()
    }
}

fn seal<V: Remembered>(recent: &mut ExpiringMap<V>, runs: &mut Runs, least: u64) {
    if recent.units() >= least {
        let (used, newest) = (IdempotencyUse::of(recent, V::UNIT_BYTES), recent.newest());
        let run = Run { newest, used, contents: RunContents::Sealed(Arc::new(mem::take(recent))) };
        runs.change(|list| list.push(Arc::new(run)));
    }
}
