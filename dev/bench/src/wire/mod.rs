//! Requests and replies as bytes. The driver shares the machine with the server, so it builds each request once
//! and reads no more of a reply than it takes to know that all went well.

pub mod beanstalkd;
pub mod connection;
pub mod credentials;
pub mod http;
pub mod native;
pub mod resp;
pub mod sns;
pub mod sqs;
pub mod template;
pub mod valkey;

use std::ops::Range;

/// Places in a reply.
pub type Spans = Vec<Range<usize>>;

/// The start of a reply, for an error message.
pub fn excerpt(reply: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&reply[..reply.len().min(400)]))
}
