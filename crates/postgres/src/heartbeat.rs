//! Once a second a node says that it lives and which catalog it has, and learns the time and who else lives.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ackq_core::{Error, ErrorCode, Membership, Timestamp};
use tokio_postgres::Row;
use uuid::Uuid;

use crate::database::{Connection, Fault, call, count, int, only, replaced, within};
use crate::node::{Node, wait_or_timeout};

const PERIOD: Duration = Duration::from_secs(1);
/// A second less than the silence after which `live_nodes` leaves a node out.
const LEASE: Duration = Duration::from_secs(3);
/// A database that takes longer over a beat is taken to be away.
const BEAT_TIME_MAX: Duration = Duration::from_secs(10);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

impl Node {
    /// The first beat on a connection, which from then on also brings the other nodes' notifications.
    pub async fn join(&self, connection: &mut Connection) -> Result<(), Fault> {
        // Notifications may have been missed, and a failover may even have lost some of what this node knows.
        self.feeds.end_all();
        connection.client.batch_execute(&format!("LISTEN \"{}\"", self.database.address.schema)).await?;
        self.check_schema(connection).await?;
        self.present_keys(connection).await?;
        self.read_catalog(connection, None).await?;
        self.beat(connection).await
    }

    pub async fn keep_beating(self: Arc<Self>, first: Connection) {
        let mut kept = Some(first);
        while !self.failure.initialized() {
            wait_or_timeout(&self.beat_now, if kept.is_some() { PERIOD } else { RECONNECT_PAUSE }).await;
            if let Some(connection) = &mut kept {
                let Err(fault) = within(BEAT_TIME_MAX, self.beat(connection)).await else { continue };
                // One cut connection is no reason to give up the calls on the others. Silence is.
                if connection.is_open() {
                    self.note_away(&fault);
                }
            }
            kept = None;
            let rejoin = async {
                let mut connection = self.database.connect().await?;
                within(BEAT_TIME_MAX, self.join(&mut connection)).await.map(|()| connection)
            };
            match rejoin.await {
                Ok(connection) => {
                    kept = Some(connection);
                    if self.database.set_away(false) {
                        tracing::info!("PostgreSQL is back");
                    }
                }
                Err(fault) => self.note_away(&fault),
            }
        }
    }

    fn note_away(&self, fault: &Fault) {
        if self.database.set_away(true) {
            // A node that must stop says why as it exits.
            if !self.failure.initialized() {
                tracing::error!(reason = fault.cause(), "PostgreSQL is away; requests fail until it is back");
            }
            self.feeds.end_all();
            self.wake_all();
        }
    }

    async fn beat(&self, connection: &mut Connection) -> Result<(), Fault> {
        self.check_schema(connection).await?;
        self.present_keys(connection).await?;
        let (began, seen) = (Instant::now(), self.read_catalog_changes(connection).await?);
        let (now, held_until) = {
            let mut timeline = self.timeline.lock();
            (timeline.now(), timeline.expiry_held_until)
        };
        let (state_ids, next_seqs) = self.feeds.positions();
        let beat = call!("beat", self.id, seen, int(now.0), int(held_until.0), state_ids, next_seqs);
        let answer = row(connection.rows(beat).await?)?;
        if !answer.get::<_, bool>("was_known") {
            self.feeds.end_all();
        }
        // A change that was finished while this node did not count is stored by now.
        self.read_catalog_changes(connection).await?;
        *self.lease.lock() = began + LEASE;

        let wall = Timestamp(count(&row(connection.rows(call!("wall_clock")).await?)?, "wall_clock"));
        let [latest, held_until] =
            ["latest", "expiry_held_until"].map(|name| Timestamp(count(&answer, name)));
        self.timeline.lock().correct(wall, latest, held_until);
        let live: Vec<Uuid> = answer.get("live");
        let index = live.iter().position(|id| *id == self.id).unwrap_or(0) as u32;
        let membership = Membership { index, nodes: live.len().max(1) as u32 };
        if std::mem::replace(&mut *self.membership.lock(), membership) != membership {
            self.revision.send_modify(|revision| *revision += 1);
        }
        Ok(())
    }

    /// Stops the node if another release has taken the schema over.
    async fn check_schema(&self, connection: &Connection) -> Result<(), Fault> {
        let Some(fault) = replaced(connection, &self.database.address.schema).await? else { return Ok(()) };
        _ = self.failure.set(Error::new(ErrorCode::Internal, fault.cause()));
        Err(fault)
    }

    /// Has the database need this node's first key. Stops the node if it lacks another, or that one was replaced.
    pub async fn present_keys(&self, connection: &mut Connection) -> Result<(), Fault> {
        let answer = row(connection.rows(call!("present_keys")).await?)?;
        let needed: Vec<String> = answer.get("needed");
        let retired = || {
            format!(
                "the first key of --encryption-key-file was replaced by a rotation; put the key with the ID {} on the first line",
                needed.last().map_or("", String::as_str)
            )
        };
        let refusal = self.database.cipher.lacks(&needed);
        let Some(cause) = refusal.or_else(|| answer.get::<_, bool>("is_retired").then(retired)) else {
            return Ok(());
        };
        _ = self.failure.set(Error::new(ErrorCode::Internal, &cause));
        Err(Fault::Refused(cause))
    }

    /// Gives the version that the node has after it.
    async fn read_catalog_changes(&self, connection: &mut Connection) -> Result<i64, Fault> {
        let seen = self.catalog.read().version;
        self.read_catalog(connection, Some(seen)).await?;
        Ok(self.catalog.read().version)
    }

    async fn read_catalog(&self, connection: &mut Connection, seen: Option<i64>) -> Result<(), Fault> {
        let reading = row(connection.rows(call!("read_catalog", seen)).await?)?;
        self.take_in(&reading, seen).map_err(|error| Fault::Refused(error.message))
    }
}

pub fn row(rows: Vec<Row>) -> Result<Row, Fault> {
    only(rows).map_err(|error| Fault::Refused(error.message))
}
