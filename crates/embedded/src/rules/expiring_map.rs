//! A map whose entries are kept for a time and then evicted, oldest first.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use ackq_core::{Fingerprint, Timestamp};
use hashbrown::{DefaultHashBuilder, HashTable};
use serde::{Deserialize, Serialize};

use super::run::rank;

const PAGE_ENTRIES: usize = 1024;
/// A table that grows rehashes all that it holds, so many small ones keep each pause short.
const SHARDS: usize = 128;
/// For each entry, in a table that has only just grown.
const POINTER_BYTES: usize = 21;
const SMALLEST_TABLE_BYTES: usize = 96;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry<V> {
    pub key: Fingerprint,
    pub at: Timestamp,
    pub value: V,
}

impl<V> Entry<V> {
    /// Its value, if it was put less than `seconds` before `now`.
    pub fn within(&self, seconds: u32, now: Timestamp) -> Option<&V> {
        (self.at.plus_seconds(seconds) > now).then_some(&self.value)
    }
}

/// How many messages a value speaks of. Estimates of size count these.
pub trait Units {
    fn units(&self) -> u64;
}

/// The entries in order of arrival. Cheap to clone; a clone keeps what it held.
#[derive(Clone)]
pub struct Entries<V> {
    pages: VecDeque<Arc<Vec<Entry<V>>>>,
    /// The number of the first page's first entry. Numbers wrap.
    base: u32,
    /// How many at the start of the first page are evicted.
    evicted: usize,
}

impl<V: Clone> Entries<V> {
    fn locate(&self, number: u32) -> (usize, usize) {
        let index = number.wrapping_sub(self.base) as usize;
        (index / PAGE_ENTRIES, index % PAGE_ENTRIES)
    }

    fn get(&self, number: u32) -> &Entry<V> {
        let (page, index) = self.locate(number);
        &self.pages[page][index]
    }

    fn first(&self) -> Option<&Entry<V>> {
        self.pages.front()?.get(self.evicted)
    }

    /// The number that the next entry gets.
    fn end(&self) -> u32 {
        let count = self.pages.back().map_or(0, |last| (self.pages.len() - 1) * PAGE_ENTRIES + last.len());
        self.base.wrapping_add(count as u32)
    }

    fn extend(&mut self, mut entries: impl ExactSizeIterator<Item = Entry<V>>) {
        while entries.len() > 0 {
            if self.pages.back().is_none_or(|page| page.len() == PAGE_ENTRIES) {
                // A queue that has filled one page will fill the next.
                let capacity = if self.pages.is_empty() { 0 } else { PAGE_ENTRIES };
                self.pages.push_back(Arc::new(Vec::with_capacity(capacity)));
            }
            let last = self.pages.len() - 1;
            let page = Arc::make_mut(&mut self.pages[last]);
            page.extend(entries.by_ref().take(PAGE_ENTRIES - page.len()));
        }
    }

    /// Lets go of each page as it passes it.
    pub fn into_entries(self) -> impl Iterator<Item = Entry<V>> {
        self.pages.into_iter().flat_map(Arc::unwrap_or_clone).skip(self.evicted)
    }
}

/// Points at an entry. With the hash at hand, a table grows without reading millions of scattered entries.
#[derive(Clone, Copy)]
struct Pointer {
    hash: u32,
    number: u32,
}

pub struct ExpiringMap<V> {
    entries: Entries<V>,
    /// For each key, its latest entry.
    shards: Vec<HashTable<Pointer>>,
    hasher: DefaultHashBuilder,
    units: u64,
    newest: Timestamp,
}

impl<V> Default for ExpiringMap<V> {
    fn default() -> Self {
        let entries = Entries { pages: VecDeque::new(), base: 0, evicted: 0 };
        Self {
            entries,
            shards: Vec::new(),
            hasher: DefaultHashBuilder::default(),
            units: 0,
            newest: Timestamp(0),
        }
    }
}

impl<V: Clone + Units> ExpiringMap<V> {
    pub fn units(&self) -> u64 {
        self.units
    }

    /// Less what its values point to.
    pub fn memory_bytes(&self) -> u64 {
        let Entries { pages, base, .. } = &self.entries;
        let len = self.entries.end().wrapping_sub(*base) as usize;
        let room = if pages.len() > 1 { pages.len() * PAGE_ENTRIES } else { len.next_power_of_two() };
        let tables =
            self.shards.len() * size_of::<HashTable<Pointer>>() + len.min(SHARDS) * SMALLEST_TABLE_BYTES;
        if len == 0 { 0 } else { (room * size_of::<Entry<V>>() + len * POINTER_BYTES + tables) as u64 }
    }

    pub fn entries(&self) -> Entries<V> {
        self.entries.clone()
    }

    pub fn oldest(&self) -> Option<Timestamp> {
        self.entries.first().map(|entry| entry.at)
    }

    /// No entry is newer.
    pub fn newest(&self) -> Timestamp {
        self.newest
    }

    /// For each key in order, the number of its latest entry.
    pub fn numbers_by_key(&self) -> Vec<u32> {
        let rank_of = |number| rank(self.numbered(number).key);
        let pointers = self.shards.iter().flatten();
        let mut all: Vec<_> = pointers.map(|it| ((rank_of(it.number) >> 96) as u32, it.number)).collect();
        all.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| rank_of(a.1).cmp(&rank_of(b.1))));
        all.into_iter().map(|(_, number)| number).collect()
    }

    pub fn numbered(&self, number: u32) -> &Entry<V> {
        self.entries.get(number)
    }

    /// The key's latest.
    pub fn entry(&self, key: Fingerprint) -> Option<&Entry<V>> {
        self.latest(key).map(|number| self.entries.get(number))
    }

    /// The key's value, if it was put less than `seconds` before `now`.
    pub fn get(&self, key: Fingerprint, seconds: u32, now: Timestamp) -> Option<&V> {
        self.entry(key)?.within(seconds, now)
    }

    fn latest(&self, key: Fingerprint) -> Option<u32> {
        let (shard, hash) = (self.shards.get(shard_of(key))?, self.hash(key));
        let is_it = |other: &Pointer| other.hash == hash && self.entries.get(other.number).key == key;
        shard.find(widen(hash), is_it).map(|pointer| pointer.number)
    }

    fn hash(&self, key: Fingerprint) -> u32 {
        self.hasher.hash_one(u128::from_le_bytes(key.0)) as u32
    }

    /// An entry with the key and time of the latest takes its place; any other is added.
    pub fn put(&mut self, entry: Entry<V>) {
        let Some(number) = self.latest(entry.key).filter(|&number| self.entries.get(number).at == entry.at)
        else {
            return self.add(std::iter::once(entry));
        };
        let (page, index) = self.entries.locate(number);
        let kept = &mut Arc::make_mut(&mut self.entries.pages[page])[index];
        self.units = self.units + entry.value.units() - kept.value.units();
        *kept = entry;
    }

    pub fn add(&mut self, entries: impl ExactSizeIterator<Item = Entry<V>>) {
        self.shards.resize_with(SHARDS, HashTable::new);
        let (first, count) = (self.entries.end(), entries.len() as u32);
        self.entries.extend(entries);
        // In a loop of their own, the table's cache misses overlap.
        for number in (0..count).map(|index| first.wrapping_add(index)) {
            let Entry { key, at, value } = self.entries.get(number);
            let hash = self.hash(*key);
            let is_it = |other: &Pointer| other.hash == hash && self.entries.get(other.number).key == *key;
            let place = self.shards[shard_of(*key)].entry(widen(hash), is_it, |other| widen(other.hash));
            place.insert(Pointer { hash, number });
            (self.units, self.newest) = (self.units + value.units(), self.newest.max(*at));
        }
    }

    /// Evicts up to `most` entries that are at least `seconds` old.
    pub fn evict(&mut self, seconds: u32, now: Timestamp, most: usize) {
        for _ in 0..most {
            let Some(first) = self.entries.first().filter(|first| first.at.plus_seconds(seconds) <= now)
            else {
                return;
            };
            let number = self.entries.base.wrapping_add(self.entries.evicted as u32);
            let hash = widen(self.hash(first.key));
            let shard = &mut self.shards[shard_of(first.key)];
            if let Ok(found) = shard.find_entry(hash, |other| other.number == number) {
                found.remove();
            }
            if shard.capacity() > 4 * shard.len().max(16) {
                shard.shrink_to(2 * shard.len(), |other| widen(other.hash));
            }
            self.units -= first.value.units();
            self.entries.evicted += 1;
            if self.entries.evicted == PAGE_ENTRIES {
                self.entries.pages.pop_front();
                (self.entries.base, self.entries.evicted) = (number.wrapping_add(1), 0);
            }
            if self.entries.first().is_none() {
                *self = Self::default();
            }
        }
    }
}

/// A table takes a place from a hash's lowest bits and a tag from its highest.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

fn shard_of(key: Fingerprint) -> usize {
    usize::from(key.0[0]) % SHARDS
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Units for u32 {
        fn units(&self) -> u64 {
            1
        }
    }

    fn key(number: u32) -> Fingerprint {
        Fingerprint::of(&[&number.to_le_bytes()])
    }

    #[test]
    fn it_evicts_only_what_is_due_even_when_numbers_wrap() {
        let mut map = ExpiringMap::default();
        map.entries.base = u32::MAX - 1500;
        for second in 0..5000 {
            let now = Timestamp(u64::from(second) * 1000);
            map.evict(2500, now, 9);
            map.put(Entry { key: key(second % 3000), at: now, value: second });
        }
        let now = Timestamp(4_999_000);
        assert_eq!(map.units(), 2500);
        assert_eq!(map.get(key(2499), 2500, now), None);
        assert_eq!(map.get(key(2500), 2500, now), Some(&2500));
        assert_eq!(map.get(key(7), 2500, now), Some(&3007));
        assert!(map.entries().into_entries().map(|entry| entry.value).eq(2500..5000));
    }

    #[test]
    fn evicting_a_keys_old_entry_keeps_its_new_one() {
        let mut map = ExpiringMap::default();
        for (at, value) in [(0, 1), (9000, 2), (9000, 3)] {
            map.put(Entry { key: key(0), at: Timestamp(at), value });
        }
        map.evict(5, Timestamp(10_000), 9);
        assert_eq!((map.get(key(0), 5, Timestamp(10_000)), map.units()), (Some(&3), 1));
    }
}
