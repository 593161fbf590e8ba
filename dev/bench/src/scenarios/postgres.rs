//! ackq on PostgreSQL: beside pgmq on the same server, under burdens, and over time.

mod pgmq;

use std::time::{Duration, Instant};

use ackq_test_postgres::Postgres;
use anyhow::{Result, ensure};
use serde_json::json;

use super::rates::{FIFO_GROUPS, one_run};
use super::scheduling::Start;
use super::{MIB, interleave, median_of};
use crate::client::Client;
use crate::load::{self, Outcome};
use crate::options::Options;
use crate::programs::Kind;
use crate::report::{Table, text};
use crate::server::Server;
use crate::stats::Latencies;
use crate::work::{Protocol, Shape, Work};

/// All else is at its default, so every commit is synced.
const SETTINGS: [&str; 3] = ["shared_buffers = 1GB", "max_wal_size = 4GB", "max_connections = 200"];
const SHAPES: [Shape; 3] = [Shape::new(64, 1), Shape::new(64, 10), Shape::new(16, 100)];
const CHURN_STRETCHES: u32 = 10;
const WAKES: usize = 300;

/// It refuses to run as root, so `--dir` must be within reach of the user `nobody`.
fn database(options: &Options) -> Result<Postgres> {
    std::fs::create_dir_all(&options.dir)?;
    Ok(Postgres::start_in(&options.dir.canonicalize()?, &SETTINGS))
}

async fn node(options: &Options, database: &Postgres, schema: &str, work: &Work) -> Result<Server> {
    let server =
        Server::start_on(options, Kind::Open, &format!("{}?schema={schema}", database.url())).await?;
    server.create_queues(work).await?;
    Ok(server)
}

/// Each node has a schema of its own in one database.
pub fn nodes(options: &Options) -> Result<impl Start> {
    let database = database(options)?;
    Ok(async move |work: &Work| node(options, &database, &format!("ackq_{}", fastrand::u32(..)), work).await)
}

/// Likewise, with no queues yet.
pub fn nodes_of_kind(options: &Options) -> Result<impl AsyncFn(Kind) -> Result<Server>> {
    let database = database(options)?;
    Ok(async move |kind| {
        Server::start_on(options, kind, &format!("{}?schema=ackq_{}", database.url(), fastrand::u32(..)))
            .await
    })
}

fn rate_table(title: String, ratio: &'static str) -> Table {
    Table::new(title, &["Connections × batch", "Server", "Messages/s", ratio, "Send p50, ms", "Send p99, ms"])
}

fn add_rate(table: &mut Table, shape: Shape, server: &str, outcomes: &[Outcome], baseline: &[Outcome]) {
    let rounds: Vec<_> = outcomes.iter().zip(baseline).collect();
    let ratio = median_of(&rounds, |(outcome, baseline)| outcome.rate / baseline.rate);
    let [p50, p99] =
        [50.0, 99.0].map(|percent| median_of(outcomes, |outcome| outcome.sends.percentile(percent)));
    table.row([text(shape), text(server)], [median_of(outcomes, |outcome| outcome.rate), ratio, p50, p99]);
}

pub async fn beside_pgmq(options: &Options) -> Result<Table> {
    let database = database(options)?;
    let title = format!("On PostgreSQL {}, beside pgmq", database.sql("SHOW server_version"));
    let mut table = rate_table(title, "Ratio to pgmq");
    for shape in options.shapes(&SHAPES) {
        let work = Work::new(Protocol::Native, shape, options.body_bytes);
        let measure = async |protocol: &Option<Protocol>| {
            // No run pays for the one before.
            database.sql("DROP SCHEMA IF EXISTS ackq CASCADE; CHECKPOINT");
            let Some(protocol) = *protocol else { return pgmq::run(options, &database.url(), work).await };
            one_run(options, &node(options, &database, "ackq", &work).await?, Work { protocol, ..work }).await
        };
        // Valkey's place goes to pgmq.
        let contenders = options.contenders(shape).into_iter();
        let contenders: Vec<_> =
            contenders.map(|protocol| (protocol != Protocol::Valkey).then_some(protocol)).collect();
        let results = interleave(options, &contenders, measure).await?;
        let baseline = results.last().filter(|_| contenders.contains(&None)).map_or(&[][..], Vec::as_slice);
        for (protocol, outcomes) in contenders.iter().zip(&results) {
            let name = protocol.map_or("pgmq".into(), |protocol| protocol.to_string());
            add_rate(&mut table, shape, &name, outcomes, baseline);
        }
    }
    Ok(table)
}

/// With a tenth of `--messages` ready in the queue, or waiting in one FIFO group behind a claimed message.
pub async fn against_empty(options: &Options, is_blocked_group: bool) -> Result<Table> {
    let (count, databases) = (options.messages / 10, [database(options)?, database(options)?]);
    let mut work = Work::new(Protocol::Native, Shape::new(1, 1), options.body_bytes);
    work.groups = is_blocked_group.then_some(FIFO_GROUPS);
    let empty = node(options, &databases[0], "ackq", &work).await?;
    let loaded = node(options, &databases[1], "ackq", &work).await?;
    let what = if is_blocked_group { "in a blocked FIFO group" } else { "queued" };
    eprintln!("setting up {count} messages {what}");
    if is_blocked_group {
        let queue = format!("/queues/{}", work.queue_name(0));
        let (message, batch) =
            (json!({"body": "x".repeat(work.body_bytes), "groupId": "blocked"}), work.in_bulk().shape.batch);
        for _ in 0..count.div_ceil(batch as u64) {
            loaded
                .call("POST", &format!("{queue}/messages"), Some(json!({"messages": vec![&message; batch]})))
                .await?;
        }
        loaded.call("POST", &format!("{queue}/receive"), Some(json!({}))).await?;
    } else {
        load::fill(&loaded, work.in_bulk(), count).await?;
    }
    // Writing out the filling is no part of carrying it.
    databases[1].sql("VACUUM");
    databases[1].sql("CHECKPOINT");

    let mut table = rate_table(format!("On PostgreSQL, with {count} messages {what}"), "Ratio to empty");
    for shape in options.shapes(&SHAPES[1..]) {
        let measure = async |server: &&Server| one_run(options, server, Work { shape, ..work }).await;
        let results = interleave(options, &[&empty, &loaded], measure).await?;
        add_rate(&mut table, shape, "empty", &results[0], &results[0]);
        add_rate(&mut table, shape, "loaded", &results[1], &results[0]);
    }
    Ok(table)
}

pub async fn churn(options: &Options) -> Result<Table> {
    let (database, shape) = (database(options)?, options.shapes(&SHAPES[1..])[0]);
    let work = Work::new(Protocol::Native, shape, options.body_bytes);
    let server = node(options, &database, "ackq", &work).await?;
    let columns = ["Until, s", "Messages/s", "Ratio to first", "Send p99, ms", "Tables, MiB", "Indexes, MiB"];
    let (mut table, mut first) =
        (Table::new(format!("On PostgreSQL, {shape} without a pause"), &columns), None);
    let sizes = "SELECT sum(pg_table_size(oid)), sum(pg_indexes_size(oid)) FROM pg_class
        WHERE relnamespace = 'ackq'::regnamespace AND relkind = 'r'";
    let length = options.churn / CHURN_STRETCHES;
    for stretch in 1..=CHURN_STRETCHES {
        let outcome = load::run_for(&server, work, length).await?;
        eprintln!("{:.0} messages a second", outcome.rate);
        let rates =
            [outcome.rate, outcome.rate / *first.get_or_insert(outcome.rate), outcome.sends.percentile(99.0)];
        let sizes: Vec<f64> = database.sql(sizes).split('|').map(str::parse).collect::<Result<_, _>>()?;
        table.row(
            [text((length * stretch).as_secs())],
            rates.into_iter().chain(sizes.iter().map(|bytes| bytes / MIB)),
        );
    }
    Ok(table)
}

pub async fn wake(options: &Options) -> Result<Table> {
    let database = database(options)?;
    let work = Work { wait_seconds: 20, ..Work::new(Protocol::Native, Shape::new(1, 1), options.body_bytes) };
    let nodes =
        [node(options, &database, "ackq", &work).await?, node(options, &database, "ackq", &work).await?];
    let columns = ["The long poll waits on", "p50, ms", "p99, ms"];
    let mut table = Table::new("On PostgreSQL, from a send to its arrival at a long poll", &columns);
    let mut sender = Client::connect(nodes[0].address, work, 0).await?;
    for (place, node) in ["the same node", "another node"].into_iter().zip(&nodes) {
        let (mut receiver, mut samples) = (Client::connect(node.address, work, 0).await?, Vec::new());
        for _ in 0..WAKES {
            receiver.start_receive().await?;
            // Time for the poll to find the queue empty.
            tokio::time::sleep(Duration::from_millis(10)).await;
            let arrival = async { anyhow::Ok((receiver.finish_receive(0).await?, Instant::now())) };
            let (sent, (count, arrived)) = tokio::try_join!(sender.send(), arrival)?;
            ensure!(count == 1 && receiver.acknowledge().await? == 1, "a long poll got no message");
            samples.push(arrived - sent);
        }
        let samples = Latencies::from_iter(samples);
        table.row([text(place)], [50.0, 99.0].map(|percent| samples.percentile(percent)));
    }
    Ok(table)
}
