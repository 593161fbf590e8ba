//! The one place that authorises a request and calls the store.
//!
//! A protocol turns its credentials into a [`Caller`], asks for a [`Project`] as that caller, and does the
//! rest through it.

mod near_miss;
mod project;
mod specs;
mod subscriptions;

use std::sync::Arc;

use ackq_core::snapshot::{Imported, Items};
use ackq_core::{Error, ErrorCode, ProjectName, QueueSpec, Result, Store};
use subtle::ConstantTimeEq;
use tokio::sync::SetOnce;

pub use project::Project;
use subscriptions::Runners;

use crate::Allowed;

/// The SQS access key whose secret is the root token.
const ROOT_ACCESS_KEY: &str = "root";
/// The SQS account of the project `default`.
const DEFAULT_ACCOUNT: &str = "000000000000";

/// Cheap to clone.
#[derive(Clone)]
pub struct Service(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    root_token: Option<Arc<str>>,
    default_project: ProjectName,
    stopping: SetOnce<()>,
    allow_push_to: Arc<[Allowed]>,
    runners: Runners,
}

/// Proof that a request's credentials were accepted. Only the service makes one.
#[derive(Debug, Clone)]
pub struct Caller(());

/// What an SQS signature is checked with, and who made the request if it holds.
pub struct AccessKey {
    pub secret: Arc<str>,
    pub caller: Caller,
}

impl Service {
    pub fn new(store: Arc<dyn Store>, root_token: Option<&str>) -> Self {
        Self::pushing_to(store, root_token, &[])
    }

    pub(crate) fn pushing_to(store: Arc<dyn Store>, root_token: Option<&str>, allowed: &[Allowed]) -> Self {
        Self(Arc::new(Shared {
            store,
            root_token: root_token.map(Arc::from),
            default_project: ProjectName::default(),
            stopping: SetOnce::new(),
            allow_push_to: allowed.into(),
            runners: Runners::default(),
        }))
    }

    /// The caller of every request on a server that checks no tokens; none on one that does.
    pub fn anonymous(&self) -> Option<Caller> {
        self.0.root_token.is_none().then_some(Caller(()))
    }

    pub fn authenticate(&self, token: Option<&[u8]>) -> Result<Caller> {
        let refusal = match (&self.0.root_token, token) {
            (None, _) => return Ok(Caller(())),
            (Some(root), Some(token)) if root.as_bytes().ct_eq(token).into() => return Ok(Caller(())),
            (Some(_), Some(_)) => "the token is not valid on this server",
            (Some(_), None) => "this server needs a token, as \"Authorization: Bearer TOKEN\"",
        };
        Err(Error::new(ErrorCode::Unauthorized, refusal))
    }

    pub fn access_key(&self, id: &str) -> Option<AccessKey> {
        let secret = self.0.root_token.clone().filter(|_| id == ROOT_ACCESS_KEY)?;
        Some(AccessKey { secret, caller: Caller(()) })
    }

    pub fn project(&self, caller: &Caller, name: &str) -> Result<Project<'_>> {
        if name == self.0.default_project.as_str() {
            return Ok(self.own_project(caller));
        }
        let name: ProjectName = name.parse()?;
        Err(Error::new(ErrorCode::ProjectNotFound, format!("there is no project \"{name}\"")))
    }

    /// The project of a request that names none.
    pub fn own_project(&self, _caller: &Caller) -> Project<'_> {
        Project { service: &self.0, name: &self.0.default_project }
    }

    /// The project that an SQS account number stands for.
    pub fn project_of_account(&self, caller: &Caller, account: &str) -> Result<Project<'_>> {
        if account == DEFAULT_ACCOUNT {
            return Ok(self.own_project(caller));
        }
        Err(Error::new(ErrorCode::ProjectNotFound, "no project has that account number"))
    }

    /// Makes or updates queues of the project `default`, listed in any order. It deletes nothing.
    pub async fn declare_queues(&self, specs: &[QueueSpec]) -> Result<()> {
        self.own_project(&Caller(())).declare_queues(specs).await
    }

    pub async fn export(&self, caller: &Caller, project: Option<&str>, freeze: bool) -> Result<Items> {
        let project = project.map(|name| self.project(caller, name)).transpose()?;
        self.0.store.export(project.as_ref().map(Project::name), freeze).await
    }

    pub async fn import(&self, _caller: &Caller, items: Items) -> Result<Imported> {
        self.0.changing_subscriptions(self.0.store.import(items)).await
    }

    /// Delivers for the stored subscriptions until the server stops, and returns once they have drained.
    pub(crate) async fn run_subscriptions(&self) {
        self.0.run_subscriptions().await;
    }

    /// The time by the store's clock.
    pub(crate) fn now(&self) -> ackq_core::Timestamp {
        self.0.store.now()
    }

    pub async fn ready(&self) -> Result<()> {
        if self.is_stopping() {
            return Err(Error::new(ErrorCode::Unavailable, "the server is stopping"));
        }
        self.0.store.ready().await
    }

    /// Asks the server to finish its requests and exit.
    pub fn shut_down(&self, _caller: &Caller) {
        self.stop();
    }

    pub(crate) fn stop(&self) {
        let _ = self.0.stopping.set(());
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.0.stopping.initialized()
    }

    /// Resolves once the server has been asked to stop.
    pub(crate) async fn stopping(&self) {
        self.0.stopping.wait().await;
    }
}
