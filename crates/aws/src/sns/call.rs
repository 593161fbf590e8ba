//! One authenticated request, and the topics and subscriptions that it names.

use std::sync::Arc;

use ackq_core::arn::{Arn, REGION_DEFAULT, is_account};
use ackq_core::{Publication, Queue, QueueName, Settings};
use ackq_service::{Caller, Client, Project};
use http::header::HOST;
use http::request::Parts;
use http::uri::Authority;
use uuid::Uuid;

use super::action::Action;
use super::fault::{AUTHORIZATION, Fault, Result, absent, bad};
use super::{SNS, SnsApi};
use crate::auth;
use crate::form::Fields;
use crate::xml::is_label;

pub struct Call<'a> {
    pub api: &'a SnsApi,
    pub head: &'a Parts,
    pub caller: &'a Caller,
    pub action: Action,
    client: &'a Client,
    /// The one that it was signed for.
    region: Option<String>,
}

/// A topic, and the caller's access to its project.
pub struct Topic<'a> {
    pub project: Project<'a>,
    pub queue: Arc<Queue>,
    /// As the request gave it.
    pub arn: Arn<'a>,
}

/// Reads a topic's ARN.
pub fn topic_arn<'a>(parameter: &str, text: Option<&'a str>) -> Result<Arn<'a>> {
    let text = whole_arn(parameter, text)?;
    let arn = Arn::parse(text)
        .ok_or_else(|| bad(if text.starts_with("arn:") { "Topic Name" } else { parameter }))?;
    if arn.service != SNS.name || !is_label(arn.region) || !is_account(arn.account) {
        return Err(bad(parameter));
    }
    if QueueName::is_topic(arn.name) { Ok(arn) } else { Err(bad("Topic Name")) }
}

/// Gives its topic's ARN and its ID.
pub fn subscription_arn<'a>(fields: &'a Fields<'_>) -> Result<(Arn<'a>, Uuid)> {
    const PARAMETER: &str = "SubscriptionArn";
    let parts =
        whole_arn(PARAMETER, fields.text(PARAMETER).filter(|text| !text.is_empty()))?.rsplit_once(':');
    let (topic, id) =
        parts.and_then(|(topic, id)| Some((topic, id.parse().ok()?))).ok_or_else(|| bad("SubscriptionId"))?;
    Ok((topic_arn(PARAMETER, Some(topic))?, id))
}

fn whole_arn<'a>(parameter: &str, text: Option<&'a str>) -> Result<&'a str> {
    let text = text.ok_or_else(|| absent(parameter))?;
    match text.split(':').count() {
        count @ ..6 => {
            Err(bad(format_args!("{parameter} Reason: An ARN must have at least 6 elements, not {count}")))
        }
        _ => Ok(text),
    }
}

/// How a request reached this server and named its topic, which envelopes repeat.
pub fn place_of(api: &SnsApi, head: &Parts, arn: Arn<'_>) -> Publication {
    let host = head.headers.get(HOST).and_then(|host| host.to_str().ok());
    let host = host.filter(|host| host.len() <= 300 && host.parse::<Authority>().is_ok());
    Publication {
        region: (arn.region != REGION_DEFAULT).then(|| arn.region.into()),
        account: Some(arn.account.into()),
        server_url: host.map(|host| [api.scheme, "://", host].concat()),
        ..Publication::default()
    }
}

impl<'a> Call<'a> {
    pub fn new(
        api: &'a SnsApi,
        head: &'a Parts,
        caller: &'a Caller,
        client: &'a Client,
        action: Action,
    ) -> Self {
        Self { api, head, caller, action, client, region: auth::region(head) }
    }

    pub fn are_tokens_checked(&self) -> bool {
        self.caller.identity().tokens_checked
    }

    /// The project of a request that names no account.
    pub async fn own_project(&self) -> Result<Project<'a>> {
        self.admitted(auth::own_project(&self.api.service, self.caller, self.head).await?)
    }

    pub async fn project_of(&self, account: &str) -> Result<Project<'a>> {
        let project = auth::project_of(&self.api.service, self.caller, account).await?;
        project
            .ok_or_else(|| AUTHORIZATION.with(auth::no_such_account(&self.api.service, self.caller, account)))
    }

    /// Once for each request.
    pub fn admitted(&self, mut project: Project<'a>) -> Result<Project<'a>> {
        project.admit_client(self.client, self.action.access())?;
        project.admit(self.action.access())?;
        Ok(project)
    }

    /// In the request's region.
    pub fn arn<'b>(&'b self, project: &'b Project<'_>, topic: &'b QueueName) -> Arn<'b> {
        Arn::new(SNS.name, self.region.as_deref().unwrap_or(REGION_DEFAULT), project.account(), topic.topic())
    }

    /// The topic that a parameter names.
    pub async fn topic(&self, fields: &'a Fields<'_>, parameter: &str) -> Result<Topic<'a>> {
        self.topic_named(parameter, fields.text(parameter)).await
    }

    pub async fn topic_named(&self, parameter: &str, arn: Option<&'a str>) -> Result<Topic<'a>> {
        self.find(topic_arn(parameter, arn)?, parameter).await?.ok_or_else(Fault::no_queue)
    }

    /// The project of the topic that a request is about.
    pub async fn project_for(&self, arn: Arn<'_>, parameter: &str) -> Result<Project<'a>> {
        if self.region.as_ref().is_some_and(|region| region != arn.region) {
            return Err(bad(parameter));
        }
        self.admitted(self.project_of(arn.account).await?)
    }

    /// Holds the request's action to the topic's policy.
    pub async fn find(&self, arn: Arn<'a>, parameter: &str) -> Result<Option<Topic<'a>>> {
        let project = self.project_for(arn, parameter).await?;
        let Some(queue) = project.topic(arn.name).await? else { return Ok(None) };
        project.check_topic_policy(self.action.permission(), &queue)?;
        Ok(Some(Topic { project, queue, arn }))
    }
}

impl Topic<'_> {
    /// With the project's own account, whichever stood for it.
    pub fn own_arn(&self) -> Arn<'_> {
        Arn { account: self.project.account(), ..self.arn }
    }

    /// Changes its settings, starting again from the new ones if someone else got there first.
    pub async fn update(&self, mut change: impl FnMut(&mut Settings) -> Result<()>) -> Result<Arc<Queue>> {
        let changed = |queue: &Queue| {
            let mut settings = queue.settings.clone();
            change(&mut settings).map(|()| settings)
        };
        self.project.update_queue(self.queue.clone(), changed).await
    }
}
