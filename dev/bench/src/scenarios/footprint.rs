//! What ackq takes of memory, disk and time to start.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::{MIB, column_medians};
use crate::load;
use crate::options::Options;
use crate::report::Table;
use crate::server::Server;
use crate::stats::millis;
use crate::work::{Protocol, Shape, Work};

/// A pause before reading a server's use of memory, so that the buffers of the last requests are gone.
const SETTLING: Duration = Duration::from_secs(1);

fn bulk_work(options: &Options) -> Work {
    Work::new(Protocol::Native, Shape::new(1, 1), options.body_bytes).in_bulk()
}

pub async fn reclaim(options: &Options) -> Result<Table> {
    let (work, count) = (bulk_work(options), options.messages);
    let server = Server::start_for(options, &work).await?;
    eprintln!("queueing and draining {count} messages (process {})", server.pid());
    load::fill(&server, work, count).await?;
    let full = server.folder_bytes()?;
    let (received, acknowledged) = load::drain(&server, work, |batch| usize::from(batch % 10 == 0)).await?;
    ensure!(received == count, "{count} messages were sent and {received} received");
    let drained = server.folder_bytes()?;
    eprintln!("waiting {:?} with no traffic", options.reclaim_wait);
    sleep(options.reclaim_wait).await;
    let (later, left) = (server.folder_bytes()?, server.depth(&work).await?);
    ensure!(left == count - acknowledged, "{} messages should be left, and {left} are", count - acknowledged);

    let title =
        format!("The folder {:?} after draining all but {left} of {count} messages", options.reclaim_wait);
    let mut table = Table::new(title, &["Full, MiB", "Just drained, MiB", "After the wait, MiB"]);
    table.row([], [full, drained, later].map(|bytes| bytes as f64 / MIB));
    Ok(table)
}

pub async fn idle(options: &Options) -> Result<Table> {
    let mut runs = Vec::new();
    for _ in 0..options.runs {
        let server = Server::start(options, Protocol::Native).await?;
        eprintln!("idling (process {})", server.pid());
        sleep(SETTLING).await;
        let before = server.usage()?;
        sleep(options.duration).await;
        let after = server.usage()?;
        runs.push([
            millis(server.start_time),
            after.resident_bytes as f64 / MIB,
            millis(after.cpu - before.cpu),
            (after.disk_bytes - before.disk_bytes) as f64,
            server.folder_bytes()? as f64 / MIB,
        ]);
    }
    let columns = ["Ready in, ms", "RAM, MiB", "CPU, ms", "Read and written, bytes", "Folder, MiB"];
    let mut table = Table::new(format!("A new server, idle for {:?}", options.duration), &columns);
    table.row([], column_medians(&runs));
    Ok(table)
}
