//! Writes zeros over the next segment if it is new. A small sync takes half as long on space that was written
//! before, since the file system then has nothing of its own to record. Only speed depends on this.

use std::collections::BTreeSet;

use super::{Keeper, Next, Result, View};
use crate::log::{Geometry, Name};

/// Frames under this many blocks gain more from a quick sync than zeroing costs in bandwidth.
const SMALL_FRAME_BLOCKS: u32 = 16;

#[derive(Default)]
pub struct Zeroing {
    /// Segments that were allocated and never written.
    pub unwritten: BTreeSet<u32>,
    /// The segment that the writer was last seen in, and the last frame at the time.
    entered: (u32, u64),
    /// How much of the segment after it is zeroed.
    done_bytes: u32,
}

pub fn slice_bytes(geometry: Geometry) -> u32 {
    geometry.segment_bytes / 32
}

impl Keeper {
    pub(super) fn zero_ahead(&mut self, view: &View) -> Result<Next> {
        let (geometry, zeroing) = (view.space.geometry, &mut self.zeroing);
        if zeroing.entered.0 != view.segment {
            (zeroing.entered, zeroing.done_bytes) = ((view.segment, view.synced), 0);
            zeroing.unwritten.retain(|&segment| segment > view.segment);
        }
        let next = view.segment + 1;
        if !zeroing.unwritten.contains(&next) {
            return Ok(Next::NEVER);
        }
        // Large frames fill a segment before there are so many, and a store that is hardly used never has them.
        let enough =
            zeroing.entered.1 + u64::from(geometry.segment_bytes / geometry.block_bytes / SMALL_FRAME_BLOCKS);
        if view.synced < enough {
            return Ok(Next::after_sync(enough));
        }
        let Ok(file) = self.shared.folder.open(Name::Segment(next)) else { return Ok(Next::NEVER) };
        let zeros = vec![0; slice_bytes(geometry) as usize];
        let writing = self.shared.writing_segment.lock();
        let written = *writing < next && file.write(zeroing.done_bytes, &zeros).is_ok();
        drop(writing);
        zeroing.done_bytes += slice_bytes(geometry);
        if !written || zeroing.done_bytes >= geometry.segment_bytes {
            zeroing.unwritten.remove(&next);
        }
        file.sync().map(|()| Next::AT_ONCE)
    }
}
