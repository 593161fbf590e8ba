//! The ackq server: its HTTP API and Amazon SQS's, on any store.

mod options;
mod service;

pub use options::Options;
pub use service::{AccessKey, Caller, Project, Service};
