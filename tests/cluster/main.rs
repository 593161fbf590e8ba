//! Several nodes of the built binary on a real PostgreSQL.
#![cfg(all(unix, feature = "postgres"))]

mod encryption;
mod faults;
mod history;
#[path = "../support/hook.rs"]
mod hook;
mod hosting;
mod moving;
mod nodes;
mod proxy;
mod setup;
#[path = "../support/shell.rs"]
mod shell;
mod slow;
#[path = "../support/mod.rs"]
mod support;
mod upgrading;

use std::time::Duration;

use serde_json::Value;
use support::Server;

fn node(store: &str) -> Server {
    Server::start_with(&["--store", store])
}

/// So many nodes of a new service.
fn cluster<const N: usize>() -> [Server; N] {
    let store = ackq_test_postgres::fresh_url();
    std::array::from_fn(|_| node(&store))
}

/// An HTTP client that, unlike the command line, never repeats a request.
struct Api(reqwest::blocking::Client);

impl Api {
    fn new() -> Self {
        Self(
            reqwest::blocking::Client::builder()
                .no_proxy()
                .timeout(Duration::from_secs(120))
                .build()
                .unwrap(),
        )
    }

    /// The status and the reply; the status is zero if none came.
    fn post(&self, url: &str, path: &str, body: Value) -> (u16, Value) {
        let reply = self.0.post(format!("{url}/v1/projects/default{path}")).json(&body).send();
        reply.and_then(|reply| Ok((reply.status().as_u16(), reply.json()?))).unwrap_or_default()
    }

    fn is_ready(&self, node: &Server) -> bool {
        self.0.get(format!("{}/readyz", node.url())).send().unwrap().status().is_success()
    }
}
