//! `stop` and `health`.

use std::time::Duration;

use ackq_client::Error;
use anyhow::{Context as _, Result};
use clap::Args;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::context::Context;
use crate::failure::usage;
use crate::output::human;

const EXIT_PATIENCE: Duration = Duration::from_secs(120);
const EXIT_POLL: Duration = Duration::from_millis(10);

#[derive(Args)]
pub struct Stop {
    /// Stop it even if it runs on another machine
    #[arg(long, short)]
    yes: bool,
}

impl Stop {
    pub async fn run(self, Context { client, printer, .. }: &Context) -> Result<()> {
        let url = client.url();
        if !client.is_local() && !self.yes {
            return Err(usage(format!("{url} is on another machine; add --yes to stop it")));
        }
        match client.shut_down().await {
            // The usual advice, to start one, is not what is wanted here.
            Err(error @ Error::Unreachable { .. }) => {
                anyhow::bail!("{error}; if yours runs elsewhere, name it with --url or --port")
            }
            outcome => outcome?,
        }
        // The server closes its port last, once its store is free.
        let gone = async {
            while !matches!(client.ready().await, Err(Error::Unreachable { .. } | Error::Foreign { .. })) {
                sleep(EXIT_POLL).await;
            }
        };
        timeout(EXIT_PATIENCE, gone).await.ok().with_context(|| {
            format!(
                "{url} was asked to stop, and is still there after {}",
                human::duration(EXIT_PATIENCE.as_secs())
            )
        })?;
        printer.one(&json!({ "status": "stopped" }), format!("The server at {url} has stopped."))
    }
}

pub async fn health(Context { client, printer, .. }: &Context) -> Result<()> {
    client.ready().await?;
    printer.one(&json!({ "status": "ok" }), format!("The server at {} is ready.", client.url()))
}
