//! What each command that talks to a server starts from.

use std::env;
use std::time::Duration;

use ackq_client::{Client, Retry};
use ackq_core::ProjectName;
use anyhow::Result;

use crate::cli::Global;
use crate::failure::usage;
use crate::output::{Printer, human, note};

pub struct Context {
    pub client: Client,
    /// Only if one was named.
    pub project: Option<ProjectName>,
    pub printer: Printer,
    /// For use once the server has answered: one that was never there is an error at once.
    pub retry: Retry,
}

impl Context {
    pub fn new(global: Global) -> Result<Self> {
        let defaults = ackq_server::Options::default();
        let port = global.port.unwrap_or(defaults.port);
        let url = global.url.unwrap_or_else(|| format!("http://{}:{port}", defaults.host));
        let mut client = Client::builder(url).project(global.project.clone().unwrap_or_default());
        let token = global.token.or_else(|| env::var("ACKQ_TOKEN").ok());
        if let Some(token) = token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
            client = client.token(token);
        }
        if let Some(url) = global.live_url {
            client = client.live_url(url);
        }
        let patience = human::duration(global.retry_for.into());
        let retry = Retry::within(Duration::from_secs(global.retry_for.into()))
            .on_outage(move |error| note(format!("{error}; trying again for up to {patience}")));
        Ok(Self {
            client: client.build().map_err(usage)?,
            project: global.project,
            printer: Printer::new(global.output),
            retry,
        })
    }

    /// For a command's first request, which waits for a busy server but not for a missing one.
    pub async fn first_request<T, F>(&self, request: impl Fn() -> F) -> ackq_client::Result<T>
    where
        F: Future<Output = ackq_client::Result<T>>,
    {
        match request().await {
            Err(error @ ackq_client::Error::Unreachable { .. }) => Err(error),
            Err(error) if error.is_transient() => self.retry.run(request).await,
            outcome => outcome,
        }
    }
}
