//! Opens the store and runs the server in this process.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use ackq_core::{Clock, Store, SystemClock};
use ackq_embedded::{EmbeddedStore, StorageError};
use ackq_server::{Options, Server};
use anyhow::{Context as _, Result, bail};
use tokio::runtime::{Builder, Runtime};

use super::{Plan, StoreChoice};
use crate::commands::repair::explain_refusal;

/// A server that was killed a moment ago holds its folder until the system has cleared it away.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const LOCK_POLL: Duration = Duration::from_millis(10);

/// Returns when the server has stopped. `on_ready` is given its URL.
pub fn run(plan: Plan, on_ready: impl FnOnce(&str)) -> Result<()> {
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false).init();
    let Plan { host, port, token, no_auth, public_url, allow_push_to, sqs_strict, store, queues } = plan;
    let allow_push_to = allow_push_to.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
    let options = Options { host, port, token, no_auth, public_url, allow_push_to, sqs_strict };
    runtime()?.block_on(async {
        let store = open(&store)?;
        let server = Server::bind(options, store).await?;
        server.service().declare_queues(&queues).await.context("--queues")?;
        let stop = ackq_os::stop_signal()?;
        on_ready(&server.url());
        Ok(server.run(stop).await?)
    })
}

fn runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread().enable_all().build()
}

fn open(choice: &StoreChoice) -> Result<Arc<dyn Store>> {
    let clock = Arc::new(SystemClock::default());
    Ok(Arc::new(match choice {
        StoreChoice::Memory => EmbeddedStore::in_memory(clock),
        StoreChoice::Folder(folder) => open_folder(folder, clock)?,
    }))
}

fn open_folder(folder: &Path, clock: Arc<dyn Clock>) -> Result<EmbeddedStore> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match EmbeddedStore::open(folder, clock.clone()) {
            Err(StorageError::Locked { .. }) if Instant::now() < deadline => thread::sleep(LOCK_POLL),
            Err(error @ StorageError::Locked { .. }) => {
                bail!(
                    "{error}\nIf that is your server, it runs already, and `ackq stop` ends it. \
                     A second one needs its own --store."
                )
            }
            outcome => return outcome.map_err(|error| explain_refusal(error, folder)),
        }
    }
}
