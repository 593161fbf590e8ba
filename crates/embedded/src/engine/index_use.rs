use std::collections::BTreeMap;

use crate::rules::Place;

/// The bytes of one checkpoint's pages and runs, in each segment that has any.
#[derive(Default)]
pub struct IndexUse {
    pub segments: BTreeMap<u32, u64>,
    pub bytes: u64,
}

impl IndexUse {
    pub fn add(&mut self, places: impl IntoIterator<Item = Place>) {
        for place in places {
            *self.segments.entry(place.segment).or_default() += u64::from(place.len);
            self.bytes += u64::from(place.len);
        }
    }
}
