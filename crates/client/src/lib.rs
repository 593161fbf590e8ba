//! The Rust client of ackq's HTTP API.
