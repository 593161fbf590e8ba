//! A publish through SNS to many queues, beside a send to a broadcast queue that forwards to as many.

mod orders;

use std::cell::Cell;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::time::{sleep, timeout};

use self::orders::Filters;
use super::{column_medians, interleave};
use crate::client::Client;
use crate::options::Options;
use crate::report::{Table, text};
use crate::server::Server;
use crate::stats::{Latencies, median};
use crate::wire::connection::Connection;
use crate::wire::template::Template;
use crate::wire::{excerpt, native, sns};
use crate::work::{Protocol, Shape, Work};

const TOPIC: &str = "orders";
const QUEUES: [u64; 3] = [1, 10, 100];
/// The first is what the others are compared with.
const CONTENDERS: [Contender; 7] = [
    Contender(Way::Native, Filters::None),
    Contender(Way::Raw, Filters::None),
    Contender(Way::Raw, Filters::Attributes),
    Contender(Way::Raw, Filters::Body),
    Contender(Way::Enveloped, Filters::None),
    Contender(Way::Enveloped, Filters::Attributes),
    Contender(Way::Enveloped, Filters::Body),
];
/// A round has 63 runs, so each gets only this part of `--seconds`.
const SHORTENING: u32 = 6;
const WARM_UP: Duration = Duration::from_millis(100);
/// The receiving connections, unless there are more queues.
const CONSUMERS: u64 = 40;
/// Publishers wait while the average queue is further behind, so the rate is one that consumers can keep up with.
const LEAD_MAX: u64 = 1000;
const WAIT: Duration = Duration::from_millis(1);
const RUN_OVER_MAX: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Way {
    Native,
    Raw,
    Enveloped,
}

#[derive(Debug, Clone, Copy)]
struct Contender(Way, Filters);

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let way = match self.0 {
            Way::Native => "native",
            Way::Raw => "SNS, raw",
            Way::Enveloped => "SNS, enveloped",
        };
        let filters = match self.1 {
            Filters::None => "",
            Filters::Attributes => ", attribute filters",
            Filters::Body => ", body filters",
        };
        write!(f, "{way}{filters}")
    }
}

/// What all contenders are given.
#[derive(Clone, Copy)]
struct Trial {
    publishers: Shape,
    queues: u64,
    /// Consumers receive and delete every copy through SQS, and the time runs until they have.
    is_drained: bool,
}

pub async fn beside_native(options: &Options) -> Result<Table> {
    let columns = [
        "Until copies are",
        "Connections × batch",
        "Queues",
        "Through",
        "Messages/s",
        "Ratio to native",
        "Publish p99, ms",
        "CPU µs/copy",
    ];
    let mut table = Table::new("A publish to a topic's queues", &columns);
    for (is_drained, usual) in
        [(false, &[Shape::new(64, 1), Shape::new(64, 10)][..]), (true, &[Shape::new(16, 10)])]
    {
        for publishers in options.shapes(usual) {
            ensure!(publishers.batch <= Protocol::Sqs.batch_max(), "SNS takes batches of up to 10");
            for queues in QUEUES {
                let trial = Trial { publishers, queues, is_drained };
                let measure = async |&contender: &Contender| one_run(options, trial, contender).await;
                let results = interleave(options, &CONTENDERS, measure).await?;
                for (contender, runs) in CONTENDERS.into_iter().zip(&results) {
                    let [rate, p99, cpu_micros] = column_medians(runs);
                    let ratio = median(runs.iter().zip(&results[0]).map(|(run, native)| run[0] / native[0]));
                    let until = if is_drained { "deleted" } else { "stored" };
                    let labels = [text(until), text(publishers), text(queues), text(contender)];
                    table.row(labels, [rate, ratio, p99, cpu_micros]);
                }
            }
        }
    }
    Ok(table)
}

/// On a new server. Afterwards each queue must hold, or have handed out, one copy of every message.
async fn one_run(options: &Options, trial: Trial, contender: Contender) -> Result<[f64; 3]> {
    let receiving = Work::new(Protocol::Sqs, Shape::new(1, 10), options.body_bytes);
    let work = Work { queues: trial.queues, wait_seconds: 20, ..receiving };
    let server = Server::start_for(options, &work).await?;
    eprint!("{}, {} queues, {contender} (process {}): ", trial.publishers, trial.queues, server.pid());
    subscribe_all(&server, &work, contender).await?;
    let connect = |_| Publisher::connect(&server, contender.0, trial.publishers.batch, options.body_bytes);
    let mut publishers = try_join_all((0..trial.publishers.connections).map(connect)).await?;
    let tally = Tally { published: Cell::new(0), deleted: vec![Cell::new(0); trial.queues as usize] };
    publishers[0].publish(&tally).await?;
    check_first_copy(&server, &work, contender.0).await?;

    let consumers = if trial.is_drained { CONSUMERS.max(trial.queues) } else { 0 };
    let consume_all =
        try_join_all((0..consumers).map(|number| consume(&server, work, number % trial.queues, &tally)));
    let measure = async {
        publish_for(WARM_UP, &mut publishers, trial, &tally).await?;
        let (before, cpu_before, began) = (tally.published.get(), server.usage()?.cpu, Instant::now());
        let latencies = publish_for(options.duration / SHORTENING, &mut publishers, trial, &tally).await?;
        let (count, seconds) = ((tally.published.get() - before) as f64, began.elapsed().as_secs_f64());
        let cpu_micros =
            (server.usage()?.cpu - cpu_before).as_secs_f64() * 1e6 / (count * trial.queues as f64);
        anyhow::Ok([count / seconds, latencies.percentile(99.0), cpu_micros])
    };
    let figures = tokio::select! {
        figures = measure => figures?,
        Err(error) = consume_all => return Err(error),
    };
    check_counts(&server, &work, &tally).await?;
    eprintln!("{:.0} messages a second", figures[0]);
    Ok(figures)
}

async fn subscribe_all(server: &Server, work: &Work, Contender(way, filters): Contender) -> Result<()> {
    if way == Way::Native {
        server.call("POST", "/queues", Some(json!({ "name": TOPIC, "type": "broadcast" }))).await?;
        for queue in (0..work.queues).map(|number| work.queue_name(number)) {
            let subscription = json!({ "name": queue, "toQueue": queue });
            server.call("POST", &format!("/queues/{TOPIC}/subscriptions"), Some(subscription)).await?;
        }
        return Ok(());
    }
    let mut connection = Connection::open(server.address).await?;
    let mut call = async |action: &str, parameters: &[(&str, &str)]| {
        connection.write(&sns::request(server.address, action, parameters)).await?;
        connection.read_http().await.map(drop).with_context(|| format!("{action} failed"))
    };
    call("CreateTopic", &[("Name", TOPIC)]).await?;
    for number in 0..work.queues {
        let (topic, queue) = (sns::arn("sns", TOPIC), sns::arn("sqs", &work.queue_name(number)));
        let filter = filters.of_subscription(number).map(|(scope, policy)| (scope, policy.to_string()));
        let mut parameters = vec![
            ("TopicArn", &*topic),
            ("Protocol", "sqs"),
            ("Endpoint", &queue),
            ("Attributes.entry.1.key", "RawMessageDelivery"),
            ("Attributes.entry.1.value", if way == Way::Raw { "true" } else { "false" }),
        ];
        if let Some((scope, policy)) = &filter {
            parameters.extend([
                ("Attributes.entry.2.key", "FilterPolicyScope"),
                ("Attributes.entry.2.value", scope),
                ("Attributes.entry.3.key", "FilterPolicy"),
                ("Attributes.entry.3.value", policy),
            ]);
        }
        call("Subscribe", &parameters).await?;
    }
    Ok(())
}

struct Tally {
    published: Cell<u64>,
    /// From each queue.
    deleted: Vec<Cell<u64>>,
}

impl Tally {
    /// How many messages the average queue has yet to hand out, rounded up.
    fn lead(&self) -> u64 {
        let deleted = self.deleted.iter().map(Cell::get).sum::<u64>();
        self.published.get().saturating_sub(deleted / self.deleted.len() as u64)
    }
}

struct Publisher {
    connection: Connection,
    request: Template,
    rng: fastrand::Rng,
    batch: usize,
    all_stored: fn(&[u8], usize) -> bool,
}

impl Publisher {
    async fn connect(server: &Server, way: Way, batch: usize, bytes: usize) -> Result<Self> {
        let request = match way {
            Way::Native => orders::native_send(server.address, TOPIC, batch, bytes),
            Way::Raw | Way::Enveloped => {
                orders::publish(server.address, &sns::arn("sns", TOPIC), batch, bytes)
            }
        };
        let all_stored = if way == Way::Native { native::all_stored } else { sns::all_stored };
        let connection = Connection::open(server.address).await?;
        Ok(Self { connection, request, rng: fastrand::Rng::new(), batch, all_stored })
    }

    /// Says how long it took.
    async fn publish(&mut self, tally: &Tally) -> Result<Duration> {
        self.request.refill(&mut self.rng, || fastrand::u64(..));
        let started = Instant::now();
        self.connection.write(&self.request.bytes).await?;
        let (reply, batch) = (self.connection.read_http().await?, self.batch);
        ensure!(
            (self.all_stored)(reply, batch),
            "not all of {batch} messages were stored: {}",
            excerpt(reply)
        );
        tally.published.update(|count| count + batch as u64);
        Ok(started.elapsed())
    }
}

/// Then it waits for the consumers, if there are any.
async fn publish_for(
    duration: Duration,
    publishers: &mut [Publisher],
    trial: Trial,
    tally: &Tally,
) -> Result<Latencies> {
    let (began, is_ahead_by) = (Instant::now(), |messages| trial.is_drained && tally.lead() > messages);
    let keep_publishing = async |publisher: &mut Publisher| {
        let mut latencies = Vec::new();
        while began.elapsed() < duration {
            if is_ahead_by(LEAD_MAX) {
                sleep(WAIT).await;
                continue;
            }
            latencies.push(publisher.publish(tally).await?);
        }
        anyhow::Ok(latencies)
    };
    let run = async {
        let latencies = try_join_all(publishers.iter_mut().map(keep_publishing)).await?;
        while is_ahead_by(0) {
            sleep(WAIT).await;
        }
        Ok(latencies.into_iter().flatten().collect())
    };
    timeout(duration + RUN_OVER_MAX, run)
        .await
        .context("a publish was never answered, or a copy never came")?
}

/// Ends only with an error.
async fn consume(server: &Server, work: Work, queue: u64, tally: &Tally) -> Result<()> {
    let mut client = Client::connect(server.address, work, 0).await?;
    client.move_to(queue);
    loop {
        client.receive().await?;
        let count = client.acknowledge().await? as u64;
        tally.deleted[queue as usize].update(|deleted| deleted + count);
    }
}

/// This also has the server make its signing key before the time starts.
async fn check_first_copy(server: &Server, work: &Work, way: Way) -> Result<()> {
    let page = server.call("GET", &format!("/queues/{}/messages", work.queue_name(0)), None).await?;
    let body = page["messages"][0]["body"].as_str().context("the first message reached no queue")?;
    let is_signed = body.contains("\"Signature\"");
    ensure!(is_signed == (way == Way::Enveloped), "a copy has the wrong form: {}", excerpt(body.as_bytes()));
    Ok(())
}

async fn check_counts(server: &Server, work: &Work, tally: &Tally) -> Result<()> {
    for (queue, deleted) in (0..).map(|number| work.queue_name(number)).zip(&tally.deleted) {
        let reply = server.call("GET", &format!("/queues/{queue}"), None).await?;
        let counts = reply["counts"].as_object().context("a queue has no counts")?;
        let copies = deleted.get() + counts.values().filter_map(|count| count.as_u64()).sum::<u64>();
        ensure!(
            copies == tally.published.get(),
            "{queue} got {copies} of {} messages",
            tally.published.get()
        );
    }
    Ok(())
}
