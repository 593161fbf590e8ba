//! The queues of a run.

use std::sync::Arc;

use ackq_core::*;

use crate::topic::open_topic;

/// Each with a dead-letter queue or an archive is followed by it. Those after [`BRIEF`] are not in a plain run.
pub const QUEUES: [&str; 11] = [
    "jobs",
    "jobs-dead",
    "steps.fifo",
    "steps-dead.fifo",
    "strict.fifo",
    "brief",
    "keyed",
    "orders",
    "orders-archive",
    "ticks",
    "replay",
];
/// Has no dead-letter queue, so nothing may ever overtake in it.
pub const STRICT: usize = 4;
/// Has a retention.
pub const BRIEF: usize = 5;
/// Each of its messages has a key.
pub const KEYED: usize = 6;
pub const ORDERS: usize = 7;
pub const ARCHIVE: usize = 8;
/// Has the schedules, and a retention.
pub const TICKS: usize = 9;
/// Holds what the latest redrive has copied from [`ARCHIVE`]. Nobody receives from it.
pub const REPLAY: usize = 10;
/// Follows those of [`QUEUES`], if the run is not plain.
pub const TOPIC: usize = QUEUES.len();
/// Gets a copy of each send to [`BRIEF`], which nothing but the same retention removes.
pub const BACKLOG: &str = "brief-copies";
pub const RETENTION_SECONDS: u32 = 120;
pub const DEDUP_SECONDS: u32 = 3600;
pub const VISIBILITY_SECONDS: u32 = 30;

/// Makes the run's queues, or finds them.
pub async fn open_queues(store: &dyn Store, is_plain: bool) -> Result<Vec<Arc<Queue>>> {
    let mut queues = Vec::new();
    for (index, name) in QUEUES.iter().enumerate().rev().filter(|(index, _)| *index <= BRIEF || !is_plain) {
        let (name, mut settings) = (name.parse()?, Settings::default());
        let kind = QueueType::for_new_queue(&name, None)?;
        settings.visibility_timeout_seconds = VISIBILITY_SECONDS;
        settings.retention_seconds = matches!(index, BRIEF | TICKS).then_some(RETENTION_SECONDS);
        if kind == QueueType::Fifo {
            settings.dedup_window_seconds = DEDUP_SECONDS;
        }
        if index < STRICT && index % 2 == 0 {
            (settings.dead_letter_queue, settings.max_receives) = (Some(QUEUES[index + 1].parse()?), Some(2));
        }
        if index == ORDERS {
            settings.archive_queue = Some(QUEUES[ARCHIVE].parse()?);
        }
        queues.insert(0, store.create_queue(&ProjectName::default(), &name, kind, settings).await?.queue);
    }
    if queues[BRIEF].links.is_empty() {
        let link = Link::new("copies".parse()?, Some(BACKLOG.parse()?), None);
        store.subscribe(&queues[BRIEF], link, String::new(), None).await?;
        queues[BRIEF] = store.queue(&ProjectName::default(), QUEUES[BRIEF]).await?;
    }
    if !is_plain {
        queues.push(open_topic(store).await?);
    }
    Ok(queues)
}
