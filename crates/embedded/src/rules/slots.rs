//! A queue's slots in order, in chunks that are packed while cold and shared with snapshots.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use ackq_core::Timestamp;

use super::cold_slots::ColdSlots;
use super::open_slots::OpenSlots;
use super::packed::Packed;
use super::slot::Slot;

const OPEN_CHUNKS_MAX: usize = 128;
/// A full chunk stays open if receivers are at work at most this many behind it.
const NEAR_CHUNKS: u64 = 16;

/// A time by which the first slot can be found.
#[derive(Clone, Copy)]
enum Order {
    Age,
    Readiness,
}

impl Order {
    const ALL: [Self; 2] = [Self::Age, Self::Readiness];

    fn time_of(self, slot: &Slot) -> Timestamp {
        match self {
            Self::Age => slot.aged_from,
            Self::Readiness => slot.ready_at(),
        }
    }
}

/// The chunks' keys by their bounds, for each [`Order`].
#[derive(Default)]
struct Rankings([BTreeSet<(Timestamp, u64)>; 2]);

impl Rankings {
    fn first(&self, order: Order) -> Option<(Timestamp, u64)> {
        self.0[order as usize].first().copied()
    }

    fn set(&mut self, order: Order, key: u64, chunk: &mut Chunk, bound: Timestamp) {
        let ranking = &mut self.0[order as usize];
        ranking.remove(&(std::mem::replace(&mut chunk.bounds[order as usize], bound), key));
        ranking.insert((bound, key));
    }

    fn lower(&mut self, order: Order, key: u64, chunk: &mut Chunk, time: Timestamp) {
        if time < chunk.bounds[order as usize] {
            self.set(order, key, chunk, time);
        }
    }

    fn remove(&mut self, key: u64, chunk: &Chunk) {
        for (ranking, bound) in self.0.iter_mut().zip(chunk.bounds) {
            ranking.remove(&(bound, key));
        }
    }
}

/// Cheap to clone; a clone keeps what it held.
#[derive(Clone)]
pub struct Chunk {
    contents: Contents,
    /// For each [`Order`], a time that no slot is before. Changes leave it too low until it is asked for.
    bounds: [Timestamp; 2],
    /// Every slot's body is in one of these.
    segments: (u32, u32),
}

#[derive(Clone)]
enum Contents {
    Open(Arc<OpenSlots>),
    Cold(ColdSlots),
}

impl Chunk {
    pub fn for_each(&self, mut visit: impl FnMut(&Slot)) {
        match &self.contents {
            Contents::Open(slots) => slots.iter().for_each(visit),
            Contents::Cold(slots) => slots.iter().for_each(|slot| visit(&slot)),
        }
    }

    pub fn copy_into(&self, all: &mut Vec<Slot>) {
        match &self.contents {
            Contents::Open(slots) => all.extend(slots.iter().cloned()),
            Contents::Cold(slots) => all.extend(slots.iter()),
        }
    }

    pub fn packed(&self) -> Packed {
        match &self.contents {
            Contents::Open(slots) => Packed::new(slots.iter()),
            Contents::Cold(slots) => slots.packed(),
        }
    }

    pub fn segments(&self) -> RangeInclusive<u32> {
        self.segments.0..=self.segments.1
    }

    fn slots(&mut self) -> &mut Arc<OpenSlots> {
        let Contents::Open(slots) = &mut self.contents else { unreachable!("it was just opened") };
        slots
    }

    fn cover(&mut self, segment: u32) {
        self.segments = (self.segments.0.min(segment), self.segments.1.max(segment));
    }
}

#[derive(Default)]
pub struct Slots {
    /// A chunk holds the slots whose `seq` agree in all but so many bits.
    chunk_bits: u32,
    chunks: BTreeMap<u64, Chunk>,
    rankings: Rankings,
    packing: Packing,
    /// The chunk that a slot was last removed from, if any was since the newest chunk was made.
    drained: Option<u64>,
}

impl Slots {
    pub fn new(chunk_bits: u32) -> Self {
        Self { chunk_bits, ..Self::default() }
    }

    /// `slots` are new and in order.
    pub fn insert(&mut self, slots: Vec<Slot>) {
        let mut slots = slots.into_iter();
        while let Some(first) = slots.as_slice().first() {
            let key = first.seq >> self.chunk_bits;
            let run = &slots.as_slice()
                [..slots.as_slice().partition_point(|slot| slot.seq >> self.chunk_bits == key)];
            let (kept, count) = (self.make_room(key, run), run.len());
            kept.extend(slots.by_ref().take(count));
        }
    }

    /// Opens or makes the chunk for `run`, with its bounds already widened.
    fn make_room(&mut self, key: u64, run: &[Slot]) -> &mut OpenSlots {
        if !self.chunks.contains_key(&key) {
            match self.chunks.last_key_value() {
                Some((&tail, _)) if tail > key => self.packing.opened.push_back(key),
                _ => self.leave_tail(),
            }
            let contents = Contents::Open(Arc::new(OpenSlots::new(Vec::new())));
            let segment = run[0].place.segment;
            let mut chunk = Chunk { contents, bounds: Default::default(), segments: (segment, segment) };
            for order in Order::ALL {
                self.rankings.set(order, key, &mut chunk, order.time_of(&run[0]));
            }
            self.chunks.insert(key, chunk);
        }
        let chunk = self.packing.reach(&mut self.chunks, key, None).expect("the chunk exists by now");
        for slot in run {
            chunk.cover(slot.place.segment);
            for order in Order::ALL {
                self.rankings.lower(order, key, chunk, order.time_of(slot));
            }
        }
        Arc::make_mut(chunk.slots())
    }

    /// The same for a page that was paged out, and is about to be used.
    pub fn restore(&mut self, slots: Vec<Slot>) {
        self.drained = slots.first().map(|slot| slot.seq >> self.chunk_bits);
        self.insert(slots);
    }

    /// `seqs` are those of whole chunks.
    pub fn copy(&self, seqs: Range<u64>) -> Vec<Slot> {
        let mut slots = Vec::new();
        for (chunk, _) in self.chunks_from(seqs.start).take_while(|(_, end)| *end <= seqs.end) {
            chunk.copy_into(&mut slots);
        }
        slots
    }

    pub fn drop_chunks(&mut self, seqs: Range<u64>) {
        let keys = seqs.start >> self.chunk_bits..seqs.end >> self.chunk_bits;
        for (key, chunk) in self.chunks.extract_if(keys, |_, _| true) {
            self.packing.forget(&chunk);
            self.rankings.remove(key, &chunk);
        }
    }

    fn leave_tail(&mut self) {
        let Some(mut tail) = self.chunks.last_entry() else { return };
        if self.drained.take().is_some_and(|drained| drained + NEAR_CHUNKS >= *tail.key()) {
            self.packing.opened.push_back(*tail.key());
        } else {
            self.packing.pack(tail.get_mut());
        }
    }

    pub fn get(&mut self, seq: u64) -> Option<&Slot> {
        match &self.packing.reach(&mut self.chunks, seq >> self.chunk_bits, Some(seq))?.contents {
            Contents::Open(slots) => slots.get(seq),
            Contents::Cold(slots) => slots.get(seq),
        }
    }

    /// The caller changes neither `seq` nor `aged_from`, and reports a new place to [`Self::cover`] and an earlier
    /// time of readiness to [`Self::hasten`].
    pub fn get_mut(&mut self, seq: u64) -> Option<&mut Slot> {
        match &mut self.packing.reach(&mut self.chunks, seq >> self.chunk_bits, Some(seq))?.contents {
            Contents::Open(slots) => Arc::make_mut(slots).get_mut(seq),
            Contents::Cold(slots) => slots.get_mut(seq),
        }
    }

    pub fn cover(&mut self, seq: u64, segment: u32) {
        if let Some(chunk) = self.chunks.get_mut(&(seq >> self.chunk_bits)) {
            chunk.cover(segment);
        }
    }

    pub fn hasten(&mut self, seq: u64, ready_at: Timestamp) {
        if let Some(chunk) = self.chunks.get_mut(&(seq >> self.chunk_bits)) {
            self.rankings.lower(Order::Readiness, seq >> self.chunk_bits, chunk, ready_at);
        }
    }

    pub fn remove(&mut self, seq: u64) -> Option<Slot> {
        let key = seq >> self.chunk_bits;
        let chunk = self.packing.reach(&mut self.chunks, key, Some(seq))?;
        let (slot, is_empty) = match &mut chunk.contents {
            Contents::Open(slots) => (Arc::make_mut(slots).remove(seq), slots.is_empty()),
            Contents::Cold(slots) => (slots.remove(seq), slots.is_empty()),
        };
        self.drained = Some(key);
        if is_empty {
            self.packing.forget(chunk);
            self.rankings.remove(key, chunk);
            self.chunks.remove(&key);
        }
        slot
    }

    /// Packs those that are open only because receivers were at them.
    pub fn pack_all_but_tail(&mut self) {
        while !self.packing.opened.is_empty() {
            self.packing.pack_coldest(&mut self.chunks);
        }
    }

    pub fn chunk_count(&self) -> u64 {
        self.chunks.len() as u64
    }

    pub fn open_chunks(&self) -> u64 {
        self.chunk_count() - self.packing.packed_chunks
    }

    pub fn picked_room(&self) -> u64 {
        self.packing.picked_room
    }

    pub fn packed_bytes(&self) -> u64 {
        self.packing.packed_bytes
    }

    /// Each chunk that may hold `seq` or a later one, with the first `seq` past it.
    pub fn chunks_from(&self, seq: u64) -> impl Iterator<Item = (&Chunk, u64)> {
        self.chunks.range(seq >> self.chunk_bits..).map(|(key, chunk)| (chunk, (key + 1) << self.chunk_bits))
    }

    /// No slot is older than this, though none need be as old.
    pub fn oldest_bound(&self) -> Option<Timestamp> {
        self.rankings.first(Order::Age).map(|(oldest, _)| oldest)
    }

    /// The oldest slot's age mark, and the chunk that holds it.
    pub fn oldest(&mut self) -> Option<(Timestamp, &Chunk)> {
        self.first(Order::Age)
    }

    pub fn first_ready_at(&mut self) -> Option<Timestamp> {
        self.first(Order::Readiness).map(|(at, _)| at)
    }

    /// Reads the chunk that holds the answer, and those before it whose bounds have gone stale.
    fn first(&mut self, order: Order) -> Option<(Timestamp, &Chunk)> {
        loop {
            let (bound, key) = self.rankings.first(order)?;
            let chunk = self.chunks.get_mut(&key)?;
            let mut first = Timestamp(u64::MAX);
            chunk.for_each(|slot| first = first.min(order.time_of(slot)));
            if first == bound {
                return Some((first, &self.chunks[&key]));
            }
            self.rankings.set(order, key, chunk, first);
        }
    }
}

/// Which chunks are open, and the size of the others.
#[derive(Default)]
struct Packing {
    /// The chunks that were last unpacked, oldest first.
    opened: VecDeque<u64>,
    packed_chunks: u64,
    packed_bytes: u64,
    picked_room: u64,
}

impl Packing {
    /// Finds a chunk and opens it, unless picking the one slot that is `wanted` will do. It packs another if too many
    /// are open.
    fn reach<'a>(
        &mut self,
        chunks: &'a mut BTreeMap<u64, Chunk>,
        key: u64,
        wanted: Option<u64>,
    ) -> Option<&'a mut Chunk> {
        if self.opened.len() > OPEN_CHUNKS_MAX {
            self.pack_coldest(chunks);
        }
        let chunk = chunks.get_mut(&key)?;
        let Contents::Cold(slots) = &mut chunk.contents else { return Some(chunk) };
        let room_before = slots.picked_room();
        if wanted.is_some_and(|seq| slots.pick(seq)) {
            self.picked_room += slots.picked_room() - room_before;
        } else {
            let opened = Contents::Open(Arc::new(OpenSlots::new(slots.unpack())));
            self.forget(chunk);
            chunk.contents = opened;
            self.opened.push_back(key);
        }
        Some(chunk)
    }

    /// For a chunk that is about to be opened or dropped.
    fn forget(&mut self, chunk: &Chunk) {
        if let Contents::Cold(slots) = &chunk.contents {
            self.packed_chunks -= 1;
            self.packed_bytes -= slots.packed_bytes();
            self.picked_room -= slots.picked_room();
        }
    }

    fn pack_coldest(&mut self, chunks: &mut BTreeMap<u64, Chunk>) {
        if let Some(cold) = self.opened.pop_front().and_then(|cold| chunks.get_mut(&cold)) {
            self.pack(cold);
        }
    }

    fn pack(&mut self, chunk: &mut Chunk) {
        if let Contents::Open(slots) = &chunk.contents {
            let cold = ColdSlots::new(slots.iter());
            self.packed_chunks += 1;
            self.packed_bytes += cold.packed_bytes();
            chunk.contents = Contents::Cold(cold);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::open_slots::CHUNK_BITS;
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_while_chunks_open_and_close() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut slots, mut plain) = (Slots::new(CHUNK_BITS), BTreeMap::new());
        for round in 0..8000 {
            let seq = random.u64(..60_000) / 37 * 37;
            if let Some(expected) = plain.remove(&seq) {
                assert_eq!(slots.get(seq).cloned(), Some(expected));
                assert_eq!(slots.remove(seq).map(|slot| slot.seq), Some(seq));
            } else {
                assert_eq!(slots.get(seq), None);
                let slot = Slot { seq, aged_from: Timestamp(random.u64(1..9999)), ..Slot::default() };
                slots.insert(vec![slot.clone()]);
                plain.insert(seq, slot);
            }
            if round % 50 == 0 {
                assert_eq!(slots.oldest().map(|(at, _)| at), plain.values().map(|slot| slot.aged_from).min());
            }
        }
        assert!(open_chunks(&slots) < slots.chunks.len());
        let mut listed = Vec::new();
        slots.chunks_from(0).for_each(|(chunk, _)| chunk.for_each(|slot| listed.push(slot.clone())));
        assert!(listed.iter().eq(plain.values()));
    }

    #[test]
    fn a_backlog_is_packed_once_its_receivers_have_stopped() {
        let mut slots = Slots::new(CHUNK_BITS);
        for seq in 0..10 << CHUNK_BITS {
            slots.insert(vec![Slot { seq, ..Slot::default() }]);
            if seq == 5 {
                slots.remove(0);
            }
        }
        assert_eq!(open_chunks(&slots), 2, "the one that was being received from, and the newest");
    }

    fn open_chunks(slots: &Slots) -> usize {
        slots.chunks.values().filter(|chunk| matches!(chunk.contents, Contents::Open(_))).count()
    }
}
