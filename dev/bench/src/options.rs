use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum, value_parser};

use crate::work::{Protocol, Shape};

/// Measures ackq beside Valkey Streams with `appendfsync always`. Results go to standard output as Markdown.
#[derive(Debug, Clone, Parser)]
#[command(after_help = "Examples:
  scripts/bench
  scripts/bench throughput --shape 64x10 --through sqs --ackq-only --seconds 20 --runs 1
  scripts/bench memory reclaim --messages 1000000
  scripts/bench --all --json results.json --svg ratios.svg")]
pub struct Options {
    /// What to measure
    #[arg(default_value = "throughput")]
    scenarios: Vec<Scenario>,
    /// Run every scenario
    #[arg(long, conflicts_with = "scenarios")]
    all: bool,
    /// Connections and batch size, as 64x10, instead of the scenario's own
    #[arg(long = "shape", value_name = "CxB", value_delimiter = ',')]
    shapes: Vec<Shape>,
    /// How to talk to ackq. SQS takes batches of up to 10; the scale scenarios use the first that fits
    #[arg(long, value_delimiter = ',', default_value = "native,sqs")]
    through: Vec<Protocol>,
    /// Leave Valkey and pgmq out
    #[arg(long)]
    ackq_only: bool,
    /// How long one run is measured, after a short warm-up
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "3", value_parser = seconds)]
    pub duration: Duration,
    /// How many interleaved runs each figure is the median of
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    pub runs: u32,
    /// The backlog of the scale scenarios. A tenth as many are delayed or in flight, a hundredth as many are
    /// groups, and a thousandth as many are queues or long polls
    #[arg(long, default_value_t = 10_000_000, value_parser = value_parser!(u64).range(1000..=1_000_000_000))]
    pub messages: u64,
    /// What `memory` fills a server with. It has a hundredth as many reasons as the others
    #[arg(long, value_delimiter = ',', default_values_t = Held::value_variants().to_vec(), value_enum)]
    pub held: Vec<Held>,
    /// The size of a body, except in `large` and `memory`
    #[arg(long, default_value_t = 256, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 20))]
    pub body_bytes: usize,
    /// How many jobs `jobs` delivers in a run
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u64).range(1..=10_000_000))]
    pub jobs: u64,
    /// How many labels `printing` prints. It prints a tenth as many pages and Word files
    #[arg(long, default_value_t = 200, value_parser = RangedU64ValueParser::<usize>::new().range(1..=5000))]
    pub labels: usize,
    /// How long `reclaim` gives the folder to shrink
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub reclaim_wait: Duration,
    /// How long `postgres-churn` runs
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    pub churn: Duration,
    /// A scenario that takes longer fails
    #[arg(long, value_name = "SECONDS", default_value = "1800", value_parser = seconds)]
    pub time_limit: Duration,
    /// Where both servers keep their data, in folders that are removed afterwards
    #[arg(long, default_value = "target/bench")]
    pub dir: PathBuf,
    /// The ackq program [default: the one beside this program]
    #[arg(long, value_name = "PROGRAM")]
    pub ackq: Option<PathBuf>,
    /// Compare `throughput` with this other build of ackq, instead of Valkey
    #[arg(long, value_name = "PROGRAM")]
    pub baseline: Option<PathBuf>,
    /// The Valkey server; redis-server will do too
    #[arg(long, value_name = "PROGRAM", default_value = "valkey-server")]
    pub valkey: PathBuf,
    /// Also measure this beanstalkd with `-f 0` beside Valkey, in the shapes with no batches
    #[arg(long, value_name = "PROGRAM", conflicts_with = "ackq_only")]
    pub beanstalkd: Option<PathBuf>,
    /// pgmq's SQL
    #[arg(long, value_name = "FILE", default_value = "target/tools/pgmq/package/pgmq/sql/pgmq.sql")]
    pub pgmq: PathBuf,
    /// Also write the results here, as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Also draw ackq's rates over Valkey's here
    #[arg(long, value_name = "FILE", conflicts_with = "ackq_only")]
    pub svg: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.01..=86_400.0).contains(&seconds), "it must be from 0.01 to 86400");
    Ok(Duration::from_secs_f64(seconds))
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Scenario {
    /// Send, receive and acknowledge, beside Valkey
    Throughput,
    /// The same with bodies of 64 KiB
    Large,
    /// A FIFO queue with 1,000 groups and dedup IDs, beside a standard queue
    Fifo,
    /// A standard queue with 10,000 tenants and three priorities, beside a plain one
    Fair,
    /// Another tenant's message behind one tenant's backlog
    NoisyTenant,
    /// A cancel among many keyed, delayed messages, beside one among a thousand
    Cancel,
    /// A server that checks tokens and signatures, beside one that does not
    Tokens,
    /// An encrypted store, beside a plain one
    Encryption,
    /// A project's rate while another keeps sending past its limit
    Limited,
    /// A broadcast queue with 1, 10 and 100 live readers
    Broadcast,
    /// A publish through SNS to 1, 10 and 100 queues, beside native fan-out, in runs a sixth as long
    Topics,
    /// From a send to its arrival at a waiting long poll, beside Valkey
    Latency,
    /// Send latency over a run ten times as long, with a backlog and survivors to compact, beside Valkey
    Compaction,
    /// The rate with a large backlog
    Queued,
    /// The rate with many messages delayed
    Delayed,
    /// The rate with many messages in flight
    InFlight,
    /// The FIFO rate with many groups that hold messages
    Groups,
    /// The rate spread over many queues
    Queues,
    /// The rate while many long polls wait on another queue
    Polls,
    /// A queue's latency while a huge one is searched, redriven and purged
    Neighbours,
    /// The memory for each thing that a server holds, and the time to restart after kill -9
    Memory,
    /// The folder's size after draining all but a scattered few
    Reclaim,
    /// A new server's start time, and what it uses while idle
    Idle,
    /// A worker with a webhook handler, with and without events, beside a subscription
    Jobs,
    /// Labels, pages and Word files through the worker, beside CUPS and LibreOffice
    Printing,
    /// On PostgreSQL: send, receive and acknowledge, beside pgmq
    Postgres,
    /// On PostgreSQL: an encrypted store, beside a plain one
    PostgresEncryption,
    /// On PostgreSQL: the rate with a tenth of --messages queued
    PostgresQueued,
    /// On PostgreSQL: the FIFO rate with as many in a blocked group
    PostgresBlocked,
    /// On PostgreSQL: the rate and the tables' size over --churn seconds
    PostgresChurn,
    /// On PostgreSQL: from a send to a long poll on another node
    PostgresWake,
    /// On PostgreSQL: fair
    PostgresFair,
    /// On PostgreSQL: noisy-tenant
    PostgresNoisyTenant,
    /// On PostgreSQL: cancel
    PostgresCancel,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Held {
    /// A message in a standard queue
    Message,
    /// The same, with one of 1,000 groups and one of three priorities at random
    FairMessage,
    /// A message in a FIFO queue with 1,000 groups
    FifoMessage,
    /// A message that is due at a random time, in a day or two
    TimedMessage,
    /// A FIFO message whose deduplication ID is remembered for a day
    DedupId,
    /// A message that was sent by itself, with an idempotency key
    IdempotencyKey,
    /// A message with a failure reason of 2 KB
    Reason,
}

impl Options {
    pub fn scenarios(&self) -> Vec<Scenario> {
        if self.all { Scenario::value_variants().to_vec() } else { self.scenarios.clone() }
    }

    pub fn shapes(&self, usual: &[Shape]) -> Vec<Shape> {
        if self.shapes.is_empty() { usual.to_vec() } else { self.shapes.clone() }
    }

    /// The chosen ways into ackq that can carry this shape's batches.
    pub fn ackq_protocols(&self, shape: Shape) -> Vec<Protocol> {
        self.through.iter().copied().filter(|protocol| shape.batch <= protocol.batch_max()).collect()
    }

    /// Those, and last of all Valkey if there is anything to compare it with.
    pub fn contenders(&self, shape: Shape) -> Vec<Protocol> {
        let mut protocols = self.ackq_protocols(shape);
        if !self.ackq_only && !protocols.is_empty() {
            protocols.push(Protocol::Valkey);
        }
        protocols
    }
}
