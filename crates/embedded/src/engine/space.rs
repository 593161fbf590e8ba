//! Who may use the log's free space. On a full disk, sends stop early enough that draining never has to.

use crate::log::Geometry;

/// What a command asks of the log.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Need {
    /// It only removes things.
    Drain,
    /// It adds no bodies: a claim, a release, a move or a change of settings.
    Work,
    /// It copies so many bytes of bodies, to free more than that.
    Compact(u64),
    /// It makes the stored data larger by so many bytes.
    Grow(u64),
}

/// The log's space at one moment.
#[derive(Debug, Clone, Copy)]
pub struct Space {
    pub geometry: Geometry,
    /// Ready on disk and not yet appended to.
    pub free: u64,
    /// From the start of the checkpoint's segment to the log's end: what the next checkpoint can free.
    pub tail: u64,
    /// A generous estimate of the next checkpoint.
    pub checkpoint: u64,
}

impl Space {
    /// What growth leaves free: room for two checkpoints, since one is freed only by the next, and three
    /// segments for the frames of receives and acknowledgements to cycle through.
    pub fn reserve(&self) -> u64 {
        2 * self.checkpoint_room() + 3 * self.geometry.segment()
    }

    /// The free space below which a command has to wait, or be refused.
    pub fn floor(&self, need: Need) -> u64 {
        let segment = self.geometry.segment();
        // If the index has outgrown a reserve that cannot grow, an estimate must not be what stops the draining.
        let affordable = ((self.tail + self.free) / 2).saturating_sub(segment).max(segment / 4);
        let kept = self.checkpoint_room().min(affordable);
        // Twice the bytes, since whatever does not fit the rest of a segment leaves that rest unused.
        match need {
            Need::Drain => kept + segment / 4,
            Need::Work => kept + segment / 2,
            Need::Compact(bytes) => kept + segment * 3 / 2 + 2 * bytes,
            Need::Grow(bytes) => self.reserve() + 2 * bytes,
        }
    }

    pub fn allows(&self, need: Need) -> bool {
        self.free >= self.floor(need)
    }

    /// Whether the space that cycles could still hold two checkpoints if the index grew by `bytes`.
    pub fn index_may_grow(&self, bytes: u64) -> bool {
        self.cycles_without(2 * bytes + self.geometry.segment())
    }

    /// Whether it could with `bytes` less of it.
    pub fn cycles_without(&self, bytes: u64) -> bool {
        self.tail + self.free >= 2 * self.checkpoint_room() + bytes
    }

    fn checkpoint_room(&self) -> u64 {
        self.checkpoint * 5 / 4 + self.geometry.segment() / 4
    }
}
