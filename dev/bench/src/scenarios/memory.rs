//! How a server's memory grows with what it holds, and how it starts and serves with all of that.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::rates::{FIFO_GROUPS, one_run};
use super::{MIB, interleave, median_of};
use crate::load;
use crate::options::{Held, Options};
use crate::report::{Table, text};
use crate::server::{Server, exchange};
use crate::stats::millis;
use crate::tasks::finish;
use crate::wire::connection::Connection;
use crate::wire::native;
use crate::work::{Protocol, Shape, Work};

const BODY_BYTES: usize = 16;
const REASON_BYTES: usize = 2000;
const DAY_SECONDS: u32 = 86_400;
/// For what takes a request each.
const CONNECTIONS: usize = 128;
/// Long enough for a server to notice that it is idle, and for its allocator to give back what that frees.
const SETTLING: Duration = Duration::from_secs(9);

pub async fn growth(options: &Options) -> Result<Table> {
    let columns = [
        "Each",
        "From",
        "To",
        "RAM before, MiB",
        "RAM after, MiB",
        "Growth, bytes",
        "Added a second",
        "Folder, MiB",
        "Ready after kill -9, ms",
        "Rate at 16 × 100, to empty",
    ];
    let mut table = Table::new("Memory, as a server comes to hold ten times as much", &columns);
    for &held in &options.held {
        let (work, most) =
            (work_for(held), if held == Held::Reason { options.messages / 100 } else { options.messages });
        let mut server = start(options, held).await?;
        eprintln!("{held:?}: filling up to {most} (process {})", server.pid());
        add(&server, held, most / 10).await?;
        let before = settled_bytes(&server).await?;
        let (more, began) = (most - most / 10, Instant::now());
        add(&server, held, more).await?;
        let rate = more as f64 / began.elapsed().as_secs_f64();
        let (after, folder) = (settled_bytes(&server).await?, server.folder_bytes()? as f64);
        // An idle server has little to replay, so it is killed at work.
        add(&server, held, most / 50).await?;
        server = server.crash_and_restart(options).await?;
        let (sent, depth) = (most + most / 50, server.depth(&work).await?);
        ensure!(depth == sent, "{sent} messages were sent, and {depth} are there after a restart");

        let (empty, cycling) = (start(options, held).await?, cycling(work));
        let runs =
            interleave(options, &[&empty, &server], async |server| one_run(options, server, cycling).await)
                .await?;
        let ratio =
            median_of(&Vec::from_iter(runs[1].iter().zip(&runs[0])), |(full, empty)| full.rate / empty.rate);
        let growth = (after - before) / more as f64;
        let figures =
            [before / MIB, after / MIB, growth, rate, folder / MIB, millis(server.start_time), ratio];
        table.row([text(format!("{held:?}")), text(most / 10), text(most)], figures);
    }
    Ok(table)
}

fn work_for(held: Held) -> Work {
    let bulk = Work::new(Protocol::Native, Shape::new(1, 1), BODY_BYTES).in_bulk();
    match held {
        Held::Message | Held::Reason => bulk,
        Held::FairMessage => Work { tenants: Some(FIFO_GROUPS), ..bulk },
        Held::FifoMessage | Held::DedupId => Work { groups: Some(FIFO_GROUPS), ..bulk },
        Held::TimedMessage => Work { has_own_times: true, ..bulk },
        Held::IdempotencyKey => Work { has_idempotency_keys: true, ..bulk.with_shape(CONNECTIONS, 1) },
    }
}

fn cycling(work: Work) -> Work {
    Work { has_own_times: false, ..work.with_shape(16, 100) }
}

async fn start(options: &Options, held: Held) -> Result<Server> {
    let work = work_for(held);
    let server = Server::start_for(options, &work).await?;
    if work.groups.is_some() {
        let window = json!({ "dedupWindowSeconds": if held == Held::DedupId { DAY_SECONDS } else { 1 } });
        server.call("PATCH", &format!("/queues/{}", work.queue_name(0)), Some(window)).await?;
    }
    Ok(server)
}

async fn settled_bytes(server: &Server) -> Result<f64> {
    sleep(SETTLING).await;
    Ok(server.usage()?.resident_bytes as f64)
}

async fn add(server: &Server, held: Held, count: u64) -> Result<()> {
    let work = work_for(held);
    load::fill(server, work, count).await?;
    let mut receivers = JoinSet::new();
    for _ in (0..CONNECTIONS).filter(|_| held == Held::Reason) {
        receivers.spawn(fail_all(server.address, work.queue_name(0)));
    }
    finish(receivers).await.map(drop)
}

/// Puts each ready message off for a day, with a reason of its own.
async fn fail_all(address: SocketAddr, queue: String) -> Result<()> {
    let mut connection = Connection::open(address).await?;
    let [receive, release] = [&format!("queues/{queue}/receive"), "receipts/release"]
        .map(|path| format!("{}/{path}", native::PROJECT_PATH));
    loop {
        let reply = exchange(&mut connection, address, "POST", &receive, Some(json!({ "max": 10 }))).await?;
        let reply: serde_json::Value = serde_json::from_slice(reply)?;
        let Some(messages @ [_, ..]) = reply["messages"].as_array().map(Vec::as_slice) else { return Ok(()) };
        for message in messages {
            let reason = format!("{:x>REASON_BYTES$}", fastrand::u64(..));
            let failure = json!({ "receiptHandles": [message["receiptHandle"]], "reason": reason, "delaySeconds": DAY_SECONDS });
            let reply = exchange(&mut connection, address, "POST", &release, Some(failure)).await?;
            ensure!(native::all_acknowledged(reply), "a release failed");
        }
    }
}
