//! What a node tells monitors.

use std::time::{Duration, Instant};

use ackq_core::{Figures, Result};

use crate::database::{Fault, call, count, within};
use crate::node::Node;

const PROBE_TIME_MAX: Duration = Duration::from_secs(1);
/// A transaction that has run for so long counts as a stall.
const STALL: Duration = Duration::from_secs(2);
const FULL_FOR: Duration = Duration::from_secs(10);

impl Node {
    /// It never waits long for the database.
    pub async fn ready(&self) -> Result<()> {
        self.check_open()?;
        self.database.check_present()?;
        // The lease runs out when a beat, which commits, takes that long too.
        if *self.lease.lock() <= Instant::now() || self.lanes.iter().any(|lane| lane.running_for() > STALL) {
            return Err(Fault::Away("the database is stalled".into()).into());
        }
        let probe = async {
            let _turn = self.probing.lock().await;
            self.database.transact(&[call!("probe")]).await
        };
        within(PROBE_TIME_MAX, probe).await?;
        self.catalog.read().check_not_frozen()
    }

    pub async fn figures(&self) -> Result<Figures> {
        let disk_bytes = count(&self.database.row(call!("disk_bytes")).await?, "disk_bytes");
        let is_full = self.last_full.lock().is_some_and(|refused| refused.elapsed() < FULL_FOR);
        let unconverted_bytes =
            if self.database.cipher.has_key() { Some(self.unconverted_bytes().await?) } else { None };
        Ok(Figures { syncs: self.commits.read(), disk_bytes, is_full, unconverted_bytes, index: None })
    }
}
