//! Reads the parts of the index that are stored apart. Each of these calls may wait for the disk.

use bytes::Bytes;

use crate::StorageError;
use crate::log::Reader;
use crate::rules::{Packed, Part, Place, Portion, RawEntry, Slot, block_entries};

type Result<T> = std::result::Result<T, StorageError>;

impl Reader {
    /// Fails if any is damaged.
    pub fn whole(&self, places: &[Place]) -> Result<Vec<Bytes>> {
        self.read(places)?.into_iter().collect()
    }

    pub fn blob(&self, place: Place) -> Result<Bytes> {
        self.read(&[place])?.swap_remove(0)
    }

    pub fn page(&self, place: Place) -> Result<Vec<Slot>> {
        Ok(Packed(self.blob(place)?).unpack())
    }

    pub fn for_each_slot(&self, portion: &Portion, mut visit: impl FnMut(&Slot)) -> Result<()> {
        match portion {
            Portion::Resident(chunk) => chunk.for_each(visit),
            Portion::PagedOut(page) => Packed(self.blob(page.place)?).iter().for_each(|slot| visit(&slot)),
        }
        Ok(())
    }

    pub fn part(&self, index: Place) -> Result<Part> {
        Part::from_index(index, &self.blob(index)?)
            .ok_or_else(|| self.damaged(index, "are not the index of a run"))
    }

    pub fn entries(&self, part: &Part) -> Result<Vec<RawEntry>> {
        Ok(self.whole(&part.blocks().collect::<Vec<_>>())?.iter().flat_map(block_entries).collect())
    }
}
