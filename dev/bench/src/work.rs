//! What the driver asks of a server.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use clap::ValueEnum;

use crate::wire::credentials::Credentials;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Protocol {
    Native,
    Sqs,
    #[value(skip)]
    Valkey,
    #[value(skip)]
    Beanstalkd,
}

impl Protocol {
    pub fn batch_max(self) -> usize {
        match self {
            Self::Beanstalkd => 1,
            Self::Sqs => 10,
            Self::Native | Self::Valkey => 1000,
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Native => "ackq, native",
            Self::Sqs => "ackq, SQS",
            Self::Valkey => "Valkey",
            Self::Beanstalkd => "beanstalkd",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub connections: usize,
    pub batch: usize,
}

impl Shape {
    pub const fn new(connections: usize, batch: usize) -> Self {
        Self { connections, batch }
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (connections, batch) = text.split_once(['x', 'X', '×']).context("a shape is written as 64x10")?;
        let shape = Self::new(connections.trim().parse()?, batch.trim().parse()?);
        ensure!((1..=10_000).contains(&shape.connections), "the connections must be from 1 to 10000");
        ensure!((1..=1000).contains(&shape.batch), "the batch must be from 1 to 1000");
        Ok(shape)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} × {}", self.connections, self.batch)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Work {
    pub protocol: Protocol,
    pub shape: Shape,
    pub body_bytes: usize,
    /// The start of the queues' names.
    pub name: &'static str,
    /// How many queues the connections take turns on.
    pub queues: u64,
    /// Makes the queues FIFO. Messages take these groups in turn, and each has a dedup ID of its own.
    pub groups: Option<u64>,
    /// On a standard queue: each message has one of so many groups and one of three priorities, both at random.
    pub tenants: Option<u64>,
    pub delay_seconds: u32,
    /// Each message is due at a random time, in a day or two.
    pub has_own_times: bool,
    /// Each send has one, through the native API.
    pub has_idempotency_keys: bool,
    pub wait_seconds: u32,
    pub credentials: Option<&'static Credentials>,
}

impl Work {
    pub fn new(protocol: Protocol, shape: Shape, body_bytes: usize) -> Self {
        let name = "bench";
        Self {
            protocol,
            shape,
            body_bytes,
            name,
            queues: 1,
            groups: None,
            tenants: None,
            delay_seconds: 0,
            has_own_times: false,
            has_idempotency_keys: false,
            wait_seconds: 0,
            credentials: None,
        }
    }

    /// All have one length, so that one can replace another in a prebuilt request.
    pub fn queue_name(&self, number: u64) -> String {
        format!("{}-{number:07}{}", self.name, if self.groups.is_some() { ".fifo" } else { "" })
    }

    /// The same queues and bodies, in the batches that fill or drain them soonest.
    pub fn in_bulk(self) -> Self {
        let protocol = if self.protocol == Protocol::Sqs { Protocol::Native } else { self.protocol };
        let batch = ((1 << 20) / self.body_bytes).clamp(1, protocol.batch_max());
        Self { protocol, shape: Shape::new(4, batch), ..self }
    }

    pub fn with_shape(self, connections: usize, batch: usize) -> Self {
        Self { shape: Shape::new(connections, batch), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_reads_as_typed_and_as_printed() {
        for text in ["64x10", "64X10", &Shape::new(64, 10).to_string()] {
            assert_eq!(text.parse::<Shape>().unwrap(), Shape::new(64, 10));
        }
        for text in ["64", "0x1", "1x0", "1x1001", "ax1"] {
            assert!(text.parse::<Shape>().is_err(), "{text}");
        }
    }
}
