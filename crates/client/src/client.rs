use std::sync::Arc;

use ackq_core::{ProjectName, QueueName};
use reqwest::Method;

use crate::Result;
use crate::endpoint::{Call, Endpoint};

/// One project of one server. Clones share their connections.
///
/// Wherever a call takes a `queue`, it is a name or an ID.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) main: Arc<Endpoint>,
    pub(crate) live: Arc<Endpoint>,
    project: ProjectName,
}

/// Made by [`Client::builder`].
#[must_use]
pub struct ClientBuilder {
    url: String,
    live_url: Option<String>,
    token: Option<String>,
    project: ProjectName,
}

impl Client {
    /// A client of the project `default`, with no token. It connects at its first request.
    pub fn new(url: impl Into<String>) -> Result<Self> {
        Self::builder(url).build()
    }

    pub fn builder(url: impl Into<String>) -> ClientBuilder {
        ClientBuilder { url: url.into(), live_url: None, token: None, project: ProjectName::default() }
    }

    pub fn url(&self) -> &str {
        &self.main.url
    }

    /// Whether the URL names this machine. Requests to it never go through a proxy.
    pub fn is_local(&self) -> bool {
        self.main.is_local
    }

    pub(crate) fn project_path(&self, rest: &str) -> String {
        format!("/v1/projects/{}{rest}", self.project)
    }

    pub(crate) fn queue_path(&self, queue: &str, rest: &str) -> Result<String> {
        // An ID passes for a name, and neither holds anything that could lead to another route.
        let queue: QueueName = queue.parse()?;
        Ok(self.project_path(&format!("/queues/{queue}{rest}")))
    }

    pub(crate) fn queue_call(&self, method: Method, queue: &str, rest: &str) -> Result<Call<'_>> {
        Ok(self.main.call(method, &self.queue_path(queue, rest)?))
    }
}

impl ClientBuilder {
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    pub fn project(self, project: ProjectName) -> Self {
        Self { project, ..self }
    }

    /// Sends receives and receipt handles to another address.
    pub fn live_url(self, url: impl Into<String>) -> Self {
        Self { live_url: Some(url.into()), ..self }
    }

    pub fn build(self) -> Result<Client> {
        let endpoint = |url: &str| Endpoint::new(url, self.token.as_deref()).map(Arc::new);
        let main = endpoint(&self.url)?;
        let live = self.live_url.as_deref().map_or_else(|| Ok(main.clone()), endpoint)?;
        Ok(Client { main, live, project: self.project })
    }
}
