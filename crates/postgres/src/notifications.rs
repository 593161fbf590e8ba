//! Wakes long polls and live readers, on this node and the others. All of it is only a hint: a node also asks
//! once a second about the queues that it waits on.

use std::sync::Arc;
use std::time::Duration;

use ackq_core::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedReceiver;
use uuid::Uuid;

use crate::database::{Event, call};
use crate::long_polls::Readiness;
use crate::node::{Node, wait_or_timeout};
use crate::plan::key;

/// A notifying transaction holds one lock of the whole database, so a node sends at most one in so long.
const NOTIFICATION_GAP: Duration = Duration::from_millis(5);
/// Keeps a notification under its limit of 8,000 bytes.
const QUEUES_PER_NOTIFICATION: usize = 40;
const POLL_PERIOD: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Notification {
    from: Uuid,
    reports: Vec<Readiness>,
}

impl Node {
    /// Acts on what one of this node's transactions left, and has the other nodes told.
    pub fn publish(self: &Arc<Self>, reports: &[Readiness]) {
        self.act_on(reports);
        if self.membership.lock().nodes > 1 {
            self.unsent_reports.lock().extend(reports.iter().map(|report| (report.queue, *report)));
            self.notify_now.notify_one();
        }
    }

    fn act_on(self: &Arc<Self>, reports: &[Readiness]) {
        for report in reports {
            let Ok(queue) = self.catalog.read().queue(report.queue).cloned() else { continue };
            if queue.is_broadcast() {
                self.advance_feed(queue.id, report.next_seq, report.kept_from);
            } else if !queue.settings.paused {
                self.long_polls.wake_for(report);
            }
        }
    }

    pub async fn keep_notifying(self: Arc<Self>) {
        loop {
            self.notify_now.notified().await;
            let reports: Vec<_> = self.unsent_reports.lock().drain().map(|(_, report)| report).collect();
            let encode = |reports: &[Readiness]| {
                serde_json::to_string(&Notification { from: self.id, reports: reports.into() }).ok()
            };
            let payloads: Vec<_> = reports.chunks(QUEUES_PER_NOTIFICATION).filter_map(encode).collect();
            if !payloads.is_empty() {
                _ = self.database.transact(&[call!("announce", payloads)]).await;
                tokio::time::sleep(NOTIFICATION_GAP).await;
            }
        }
    }

    pub async fn keep_listening(self: Arc<Self>, mut events: UnboundedReceiver<Event>) {
        while let Some(event) = events.recv().await {
            match event {
                Event::Expired(queue, count) => *self.expired.lock().entry(queue).or_default() += count,
                Event::Notified(text) => match serde_json::from_str(&text) {
                    Ok(Notification { from, .. }) if from == self.id => {}
                    Ok(Notification { reports, .. }) => self.act_on(&reports),
                    // The catalog or the keys have changed, or a node has come or gone.
                    Err(_) => self.beat_now.notify_one(),
                },
            }
        }
    }

    pub async fn keep_timing(self: Arc<Self>) {
        loop {
            let now = self.now();
            wait_or_timeout(&self.long_polls.set_timer, self.long_polls.wake_due(now).since(now)).await;
        }
    }

    /// Makes up for the notification of a node that died between its commit and its notification.
    pub async fn keep_polling(self: Arc<Self>) {
        loop {
            tokio::time::sleep(POLL_PERIOD).await;
            let queues: Vec<_> =
                self.long_polls.queues().into_iter().chain(self.feeds.queues()).map(key).collect();
            if !queues.is_empty() {
                _ = self.poll_readiness(queues).await;
            }
        }
    }

    /// Asks how the queues stand, and acts on that.
    pub async fn poll_readiness(self: &Arc<Self>, queues: Vec<i64>) -> Result<()> {
        let rows = self.database.rows(call!("readiness", queues)).await?;
        self.act_on(&rows.iter().map(Readiness::new).collect::<Vec<_>>());
        Ok(())
    }
}
