//! The slots of a chunk that is in use. Any one is found, added or removed in a few steps, since FIFO groups are
//! served in no order of `seq`.

use super::slot::Slot;

/// A chunk's slots have a `seq` that agrees in all but the last byte, if not in more.
pub const CHUNK_BITS: u32 = u8::BITS;
/// A chunk that is down to so many slots gives back the room of the rest.
const FEW: usize = 8;

#[derive(Clone)]
pub struct OpenSlots {
    /// In no order.
    slots: Vec<Slot>,
    /// Where each slot is, by the last byte of its `seq`. For one that is missing, this points anywhere.
    indexes: [u8; 1 << CHUNK_BITS],
}

impl OpenSlots {
    pub fn new(slots: Vec<Slot>) -> Self {
        let mut indexes = [0; _];
        for (index, slot) in slots.iter().enumerate() {
            indexes[last_byte(slot.seq)] = index as u8;
        }
        Self { slots, indexes }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The `slots` are new.
    pub fn extend(&mut self, slots: impl ExactSizeIterator<Item = Slot>) {
        self.slots.reserve(slots.len());
        for slot in slots {
            self.indexes[last_byte(slot.seq)] = self.slots.len() as u8;
            self.slots.push(slot);
        }
    }

    pub fn get(&self, seq: u64) -> Option<&Slot> {
        self.index(seq).map(|index| &self.slots[index])
    }

    pub fn get_mut(&mut self, seq: u64) -> Option<&mut Slot> {
        self.index(seq).map(|index| &mut self.slots[index])
    }

    pub fn remove(&mut self, seq: u64) -> Option<Slot> {
        let index = self.index(seq)?;
        self.indexes[last_byte(self.slots.last()?.seq)] = index as u8;
        let slot = self.slots.swap_remove(index);
        // Among thousands of queues, the next batch can then use memory that the processor still has cached.
        if self.slots.len() == FEW && self.slots.capacity() > 8 * FEW {
            self.slots.shrink_to_fit();
        }
        Some(slot)
    }

    /// In the order of `seq`.
    pub fn iter(&self) -> impl Iterator<Item = &Slot> {
        let first = self.slots.iter().map(|slot| last_byte(slot.seq)).min().unwrap_or(0);
        (first as u64..1 << CHUNK_BITS).filter_map(|seq| self.get(seq)).take(self.slots.len())
    }

    fn index(&self, seq: u64) -> Option<usize> {
        let index = self.indexes[last_byte(seq)].into();
        self.slots
            .get(index)
            .is_some_and(|slot: &Slot| last_byte(slot.seq) == last_byte(seq))
            .then_some(index)
    }
}

fn last_byte(seq: u64) -> usize {
    (seq as u8).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remains_of_a_full_chunk_keep_their_order_in_little_room() {
        let mut slots = OpenSlots::new((512..768).map(|seq| Slot { seq, ..Slot::default() }).collect());
        let kept = [530, 700, 767];
        for seq in (512..768).filter(|seq| !kept.contains(seq)) {
            assert_eq!(slots.remove(seq).map(|slot| slot.seq), Some(seq));
        }
        assert!(slots.iter().map(|slot| slot.seq).eq(kept));
        assert!(slots.slots.capacity() <= FEW);
    }
}
