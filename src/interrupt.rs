//! Lets a command leave things tidy when it is told to stop.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::watch;
use tokio::time::sleep;

/// How long a request that is under way may still take.
const REQUEST_GRACE: Duration = Duration::from_secs(2);
/// After this the process ends whatever it is doing, such as writing to a pipe that nobody reads.
const EXIT_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// From here on, Ctrl-C and SIGTERM do not end the process at once.
    pub fn catch() -> Result<Self> {
        let signal = ackq_os::stop_signal()?;
        let (announce, interrupted) = watch::channel(false);
        tokio::spawn(async move {
            signal.await;
            announce.send_replace(true);
            sleep(EXIT_GRACE).await;
            std::process::exit(1);
        });
        Ok(Self(interrupted))
    }

    /// Drops `work` at an interrupt.
    pub async fn cuts<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.race(work, Duration::ZERO).await
    }

    /// Gives `work` a moment to finish after an interrupt.
    pub async fn hurries<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.race(work, REQUEST_GRACE).await
    }

    async fn race<T>(&self, work: impl Future<Output = T>, grace: Duration) -> Result<T> {
        let mut interrupted = self.0.clone();
        let overdue = async {
            let _ = interrupted.wait_for(|has_come| *has_come).await;
            if !grace.is_zero() {
                sleep(grace).await;
            }
        };
        tokio::select! {
            biased;
            () = overdue => Err(anyhow!("interrupted")),
            outcome = work => Ok(outcome),
        }
    }
}
