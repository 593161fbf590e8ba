//! The cases, by topic. Each is named in `list.rs`; one that is not gives a dead-code warning.

pub mod archives;
pub mod broadcasts;
pub mod budgets;
pub mod caps;
pub mod claims;
pub mod copies;
pub mod copying_redrives;
pub mod dead_letters;
pub mod dedup;
pub mod documents;
pub mod expectations;
pub mod fairness;
pub mod fifo;
pub mod filters;
pub mod handles;
pub mod inspection;
pub mod keys;
pub mod long_polls;
pub mod priorities;
pub mod projects;
pub mod queues;
pub mod redrives;
pub mod repeats;
pub mod rescheduling;
pub mod restarts;
pub mod retention;
pub mod schedules;
pub mod sending;
pub mod snapshots;
pub mod topics;

pub mod model {
    pub use crate::property::{agrees_on_fifo_queues, agrees_on_plain_messages, agrees_on_standard_queues};
}

mod prelude {
    pub use ackq_core::ErrorCode::*;
    pub use ackq_core::QueueType::{Broadcast, Fifo, Standard};
    pub use ackq_core::limits::*;
    pub use ackq_core::*;

    pub use crate::fixture::*;
    pub use crate::messages::*;
}
