//! One authenticated request, and the queues that it names.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ackq_core::{ErrorCode, Queue, QueueName, Settings};
use ackq_service::{Action, Caller, Client, Project};
use http::header::HOST;
use http::request::Parts;

use super::SqsApi;
use super::address::Address;
use super::dialect::SQS;
use super::fault::{Fault, Result};
use crate::auth;
use crate::input::Input;
use ackq_core::arn::{Arn, REGION_DEFAULT};

pub struct Call<'a> {
    pub api: &'a SqsApi,
    pub head: &'a Parts,
    pub input: Input,
    client: &'a Client,
    caller: &'a Caller,
    action: Action,
    is_admitted: AtomicBool,
}

/// A queue, and the caller's access to its project.
pub struct Target<'a> {
    pub project: Project<'a>,
    pub queue: Arc<Queue>,
}

impl<'a> Call<'a> {
    pub fn new(
        api: &'a SqsApi,
        head: &'a Parts,
        caller: &'a Caller,
        client: &'a Client,
        action: Action,
        input: Input,
    ) -> Self {
        Self { api, head, input, client, caller, action, is_admitted: AtomicBool::new(false) }
    }

    /// The project of a request that names no account.
    pub async fn own_project(&self) -> Result<Project<'a>> {
        self.admitted(auth::own_project(&self.api.service, self.caller, self.head).await?)
    }

    async fn project_of(&self, account: &str) -> Result<Option<Project<'a>>> {
        auth::project_of(&self.api.service, self.caller, account).await
    }

    pub async fn is_account_of(&self, project: &Project<'_>, account: &str) -> Result<bool> {
        Ok(self.project_of(account).await?.is_some_and(|found| found.name() == project.name()))
    }

    /// Adds the account to a fault, if it stands for no project.
    pub async fn blame_account(&self, account: &str, fault: Fault) -> Result<Fault> {
        if self.project_of(account).await?.is_some() {
            return Ok(fault);
        }
        Ok(fault.because(&auth::no_such_account(&self.api.service, self.caller, account)))
    }

    /// A request counts toward the rate of the first project that it names.
    fn admitted(&self, mut project: Project<'a>) -> Result<Project<'a>> {
        if !self.is_admitted.swap(true, Relaxed) {
            project.admit_client(self.client, self.action.access())?;
            project.admit(self.action.access())?;
        }
        Ok(project)
    }

    /// The queue of the `QueueUrl` parameter, or else of the request's path.
    pub async fn target(&self, queue_url: Option<&str>) -> Result<Target<'a>> {
        let address = match queue_url.filter(|url| !url.is_empty()) {
            Some(url) => Address::of_url(url),
            None => Address::of_path(self.head.uri.path()).ok_or_else(|| Fault::missing("QueueUrl"))?,
        };
        self.permitted(self.require(address, Fault::no_queue).await?)
    }

    /// Holds the request's action to the queue's policy.
    pub fn permitted(&self, target: Target<'a>) -> Result<Target<'a>> {
        target.project.check_policy(self.action, &target.queue)?;
        Ok(target)
    }

    pub async fn require(&self, address: Address<'_>, missing: impl FnOnce() -> Fault) -> Result<Target<'a>> {
        match (self.find(address).await?, address.account) {
            (Some(target), _) => Ok(target),
            (None, Some(account)) => Err(Box::pin(self.blame_account(account, missing())).await?),
            (None, None) => Err(missing()),
        }
    }

    pub async fn find(&self, address: Address<'_>) -> Result<Option<Target<'a>>> {
        let project = match address.account {
            None => Box::pin(self.own_project()).await?,
            Some(account) => match self.project_of(account).await? {
                Some(project) => self.admitted(project)?,
                None => return Ok(None),
            },
        };
        match project.queue(address.name).await {
            // The service also finds a queue by its ID, which in SQS is just a name that nothing has.
            Ok(queue) if queue.name.as_str() != address.name || queue.name.has_topic_suffix() => Ok(None),
            Ok(queue) => Ok(Some(Target { project, queue })),
            Err(error) if error.code == ErrorCode::QueueNotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn url(&self, project: &Project<'_>, name: &QueueName) -> String {
        let account = project.account();
        if let Some(start) = &self.api.public_url {
            return format!("{start}/{account}/{name}");
        }
        let host = self.head.headers.get(HOST).and_then(|host| host.to_str().ok());
        format!("{}://{}/{account}/{name}", self.api.scheme, host.unwrap_or("localhost"))
    }

    /// Makes ARNs in the region that the request was signed for, which is the one that its client expects.
    pub fn arns(&self, project: &Project<'_>) -> Arns {
        Arns {
            region: auth::region(self.head).unwrap_or(REGION_DEFAULT.into()),
            account: project.account().into(),
        }
    }
}

impl Target<'_> {
    /// Changes the queue's settings, starting again from the new ones if someone else got there first.
    pub async fn update(&self, mut change: impl FnMut(&mut Settings) -> Result<()>) -> Result<Arc<Queue>> {
        let changed = |queue: &Queue| {
            let mut settings = queue.settings.clone();
            change(&mut settings).map(|()| settings)
        };
        self.project.update_queue(self.queue.clone(), changed).await
    }
}

pub struct Arns {
    region: String,
    account: String,
}

impl Arns {
    pub fn of<'a>(&'a self, name: &'a QueueName) -> Arn<'a> {
        Arn::new(SQS.name, &self.region, &self.account, name.as_str())
    }
}
