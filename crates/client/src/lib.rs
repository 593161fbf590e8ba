//! The Rust client of ackq's HTTP API.
//!
//! ```no_run
//! use ackq_client::{Client, NewMessage, QueueSpec, ReceiveRequest};
//!
//! # async fn example() -> ackq_client::Result<()> {
//! let client = Client::new("http://127.0.0.1:8420")?;
//! client.create_queue("jobs", QueueSpec::default()).await?;
//! client.send("jobs", &[NewMessage::new("hello")]).await?;
//!
//! let request = ReceiveRequest { max: Some(10), wait_seconds: Some(20), ..Default::default() };
//! for message in client.receive("jobs", &request).await? {
//!     println!("{}", message.body);
//!     for failure in client.ack(message.receipt_handle).await? {
//!         eprintln!("not acknowledged: {}", failure.error);
//!     }
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Each call is one request. [`Retry`] repeats one across an outage, and [`Sender`] makes sends safe to repeat.

mod access;
mod client;
mod endpoint;
mod error;
mod keys;
mod live;
mod messages;
mod queues;
mod retry;
mod schedules;
mod sender;
mod server;
mod subscriptions;

pub use ackq_core::api::{MessagesReply, QueueReply, QueuesReply, ReceiveRequest, RedriveRequest};
pub use ackq_core::snapshot::Imported;
pub use ackq_core::{
    Account, Attribute, Attributes, Counts, DedupScope, Destination, ErrorCode, Failure, Filter, FilterScope,
    GroupDepth, Handle, Identity, Limit, LimitUse, LimitsRequest, Lineup, Message, MessageId, MessageState,
    NewMessage, OnConflict, Priority, PriorityCounts, ProjectName, ProjectReply, ProjectRequest, QueueId,
    QueueName, QueuePattern, QueueSpec, QueueStats, QueueType, Redrive, RedriveFailure, RedriveStatus,
    Reschedule, RetryDelay, Role, Schedule, ScheduleCounts, ScheduleName, ScheduleReply, ScheduleSpec,
    Secret, Sent, Settings, SnsDelivery, SubscriptionName, SubscriptionReply, SubscriptionSpec,
    SubscriptionState, SubscriptionStatus, Summary, SummaryRow, Timestamp, TokenName, TokenReply,
    TokenRequest,
};
pub use client::{Client, ClientBuilder};
pub use error::{Error, Result};
pub use live::LiveReader;
pub use messages::Release;
pub use queues::QueueQuery;
pub use retry::Retry;
pub use sender::Sender;
pub use server::Export;
