//! Opens the store and runs the server in this process.

use std::sync::Arc;

use ackq_core::budget::MemoryBudget;
use ackq_core::{Keyring, Secret};
use ackq_server::{Bounds, Options, Server, TlsFiles};
use anyhow::{Context as _, Result};
use bytesize::ByteSize;
use tokio::runtime::{Builder, Runtime};

use super::Plan;

/// A thread's stack takes 2 MiB of address space, so all of them take at most an eighth of the limit.
const LIMIT_BYTES_PER_THREAD: u64 = 16 << 20;

/// Returns when the server has stopped. `on_ready` is given its URL.
pub fn run(plan: Plan, on_ready: impl FnOnce(&str)) -> Result<()> {
    let Plan {
        host,
        port,
        token,
        no_auth,
        tls,
        public_url,
        allow_push_to,
        allow_origin,
        sqs_strict,
        store,
        encryption_keys,
        memory_limit,
        queues,
        log,
    } = plan;
    log.start();
    ackq_os::sharpen_timers();
    let memory = MemoryBudget::within(limit_in_effect(memory_limit));
    let allow_push_to = allow_push_to.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
    let allow_origin = allow_origin.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
    let keyring = encryption_keys.map(|Secret(text)| Keyring::parse(&text).map(Arc::new)).transpose()?;
    let tls = tls.map(|(certificates, key)| TlsFiles { certificates, key });
    let options =
        Options { host, port, token, no_auth, tls, public_url, allow_push_to, allow_origin, sqs_strict };
    runtime(memory)?.block_on(async {
        let server =
            Server::bind_within(options, Bounds::within(memory), store.open(memory, keyring).await?).await?;
        server.service().declare_queues(&queues).await.context("--queues")?;
        let stop = ackq_os::stop_signal()?;
        on_ready(&server.url());
        ackq_os::service::report_ready();
        Ok(server.run(stop).await?)
    })
}

fn limit_in_effect(asked: Option<u64>) -> u64 {
    let available = ackq_os::available_memory().unwrap_or(u64::MAX);
    match asked {
        Some(asked) if asked > available => {
            let (asked, available) = (ByteSize(asked), ByteSize(available));
            tracing::warn!("--memory-limit is {asked}, but the system allows this process only {available}");
            asked.0
        }
        asked => asked.unwrap_or(MemoryBudget::default_limit(available)),
    }
}

fn runtime(memory: MemoryBudget) -> std::io::Result<Runtime> {
    ackq_os::share_c_heap();
    let threads_max = (memory.limit_bytes / LIMIT_BYTES_PER_THREAD).clamp(8, 512) as usize;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // Two at least, since a request may keep its thread while the disk stalls.
    let workers = cores.clamp(2, threads_max);
    Builder::new_multi_thread().worker_threads(workers).max_blocking_threads(threads_max).enable_all().build()
}
