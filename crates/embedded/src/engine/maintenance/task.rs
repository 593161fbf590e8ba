//! What a task of the maintenance thread is given at each step, and what it answers.

use std::sync::Arc;

use ackq_core::Timestamp;

use crate::StorageError;
use crate::engine::shared::Shared;
use crate::engine::space::Space;

pub type Result<T> = std::result::Result<T, StorageError>;

/// When a task wants its next step: at the first of these.
#[derive(Debug, Default, Clone, Copy)]
pub struct Next {
    pub at_once: bool,
    pub frame: Option<u64>,
    pub time: Option<Timestamp>,
}

impl Next {
    pub const NEVER: Self = Self { at_once: false, frame: None, time: None };
    pub const AT_ONCE: Self = Self { at_once: true, ..Self::NEVER };

    pub fn after_sync(frame: u64) -> Self {
        Self { frame: Some(frame), ..Self::NEVER }
    }

    pub fn at(time: Timestamp) -> Self {
        Self { time: Some(time), ..Self::NEVER }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            at_once: self.at_once || other.at_once,
            frame: self.frame.into_iter().chain(other.frame).min(),
            time: self.time.into_iter().chain(other.time).min(),
        }
    }
}

/// The store as it was at the start of a step.
pub struct View {
    pub shared: Arc<Shared>,
    pub now: Timestamp,
    pub space: Space,
    pub queues: u64,
    /// The state's memory, and the most that it may take.
    pub memory: (u64, u64),
    pub stored_index_bytes: u64,
    /// A checkpoint could store pages and runs.
    pub may_page: bool,
    pub synced: u64,
    /// Where the log is being appended to.
    pub segment: u32,
    pub offset: u64,
    /// Segments up to this one are to be emptied and erased, since they are not encrypted with the present key.
    pub stale_through: u32,
    pub is_quiet: bool,
    /// The log cannot grow, and is into its reserve.
    pub is_short: bool,
}

impl View {
    /// How much to read or append in one step: little enough that a frame which carries it is still quick.
    pub fn piece_bytes(&self) -> u64 {
        self.space.geometry.segment() / 64
    }
}
