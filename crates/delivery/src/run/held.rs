//! The claims that the loop holds, and whose turn it is.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use bytestring::ByteString;
use tokio::time::Instant;

use crate::{Claim, Delivery};

/// With this much waiting behind the heads of FIFO groups, no more is claimed.
const WAITING_MAX: usize = 1000;
const WAITING_BYTES_MAX: usize = 32 << 20;

pub(super) type Key = u64;

struct Entry<R> {
    receipt: R,
    /// Taken when its delivery starts.
    waiting: Option<Delivery>,
    group: Option<ByteString>,
    /// None once the claim is known to be lost.
    renewed_at: Option<Instant>,
}

pub(super) struct Held<R> {
    entries: HashMap<Key, Entry<R>>,
    /// Those that wait for no other message.
    startable: VecDeque<Key>,
    /// For each FIFO group whose head is startable or running, the messages behind it.
    followers: HashMap<ByteString, VecDeque<Key>>,
    running: usize,
    waiting_bytes: usize,
    next_key: Key,
}

impl<R: Clone> Held<R> {
    pub fn new() -> Self {
        Self {
            entries: HashMap::new(),
            startable: VecDeque::new(),
            followers: HashMap::new(),
            running: 0,
            waiting_bytes: 0,
            next_key: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn has_startable(&self) -> bool {
        !self.startable.is_empty()
    }

    pub fn is_crowded(&self) -> bool {
        self.entries.len() - self.running >= WAITING_MAX || self.waiting_bytes >= WAITING_BYTES_MAX
    }

    pub fn add(&mut self, Claim { delivery, receipt, is_ordered }: Claim<R>) {
        let key = self.next_key;
        self.next_key += 1;
        let group = is_ordered.then(|| delivery.group_id.clone().unwrap_or_default());
        match group.as_ref().and_then(|group| self.followers.get_mut(group)) {
            Some(followers) => followers.push_back(key),
            None => {
                self.followers.extend(group.clone().map(|group| (group, VecDeque::new())));
                self.startable.push_back(key);
            }
        }
        self.waiting_bytes += delivery.body.len();
        let renewed_at = Some(Instant::now());
        self.entries.insert(key, Entry { receipt, waiting: Some(delivery), group, renewed_at });
    }

    /// Marks the next message as running. The flag is false if its claim has lapsed meanwhile.
    pub fn start_next(&mut self, lease: Duration) -> Option<(Key, Delivery, bool)> {
        let key = self.startable.pop_front()?;
        let entry = self.entries.get_mut(&key)?;
        let delivery = entry.waiting.take()?;
        self.waiting_bytes -= delivery.body.len();
        self.running += 1;
        Some((key, delivery, entry.renewed_at.is_some_and(|at| at.elapsed() < lease)))
    }

    /// Ends a running message and lets the next of its group go.
    pub fn finish(&mut self, key: Key) -> Option<R> {
        let Entry { receipt, group, .. } = self.remove(key)?;
        if let Some(group) = group {
            match self.followers.get_mut(&group).and_then(VecDeque::pop_front) {
                Some(next) => self.startable.push_back(next),
                None => drop(self.followers.remove(&group)),
            }
        }
        Some(receipt)
    }

    /// Gives up the messages that wait behind a running one.
    pub fn take_followers(&mut self, key: Key) -> Vec<R> {
        let group = self.entries.get(&key).and_then(|entry| entry.group.as_ref());
        let keys = group.and_then(|group| self.followers.get_mut(group)).map(std::mem::take);
        self.take(keys.unwrap_or_default())
    }

    /// Gives up every message that has not started.
    pub fn take_waiting(&mut self) -> Vec<R> {
        let mut keys: Vec<_> = self.followers.values_mut().flat_map(std::mem::take).collect();
        for key in std::mem::take(&mut self.startable) {
            if let Some(group) = self.entries.get(&key).and_then(|entry| entry.group.as_ref()) {
                self.followers.remove(group);
            }
            keys.push(key);
        }
        keys.sort_unstable();
        self.take(keys)
    }

    pub fn take_all(&mut self) -> Vec<R> {
        std::mem::replace(self, Self::new()).entries.into_values().map(|entry| entry.receipt).collect()
    }

    /// The claims that were last renewed at least `age` ago.
    pub fn older_than(&self, age: Duration) -> Vec<(Key, R)> {
        let is_due = |entry: &Entry<R>| entry.renewed_at.is_some_and(|at| at.elapsed() >= age);
        self.entries
            .iter()
            .filter(|(_, entry)| is_due(entry))
            .map(|(key, entry)| (*key, entry.receipt.clone()))
            .collect()
    }

    /// With none, the claim is lost.
    pub fn set_renewed(&mut self, key: Key, at: Option<Instant>) {
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.renewed_at = at;
        }
    }

    fn take(&mut self, keys: impl IntoIterator<Item = Key>) -> Vec<R> {
        keys.into_iter().filter_map(|key| Some(self.remove(key)?.receipt)).collect()
    }

    fn remove(&mut self, key: Key) -> Option<Entry<R>> {
        let entry = self.entries.remove(&key)?;
        match &entry.waiting {
            Some(delivery) => self.waiting_bytes -= delivery.body.len(),
            None => self.running -= 1,
        }
        Some(entry)
    }
}
