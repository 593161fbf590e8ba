//! Opens the store and runs the server in this process.

use std::io;
use std::sync::Arc;

use ackq_core::{Store, SystemClock};
use ackq_embedded::EmbeddedStore;
use ackq_server::{Options, Server};
use anyhow::{Context as _, Result};
use tokio::runtime::{Builder, Runtime};

use super::{Plan, StoreChoice};

/// Returns when the server has stopped. `on_ready` is given its URL.
pub fn run(plan: Plan, on_ready: impl FnOnce(&str)) -> Result<()> {
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false).init();
    let Plan { host, port, token, no_auth, public_url, sqs_strict, store, queues } = plan;
    let options = Options { host, port, token, no_auth, public_url, sqs_strict };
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
        StoreChoice::Folder(folder) => EmbeddedStore::open(folder, clock)?,
    }))
}
