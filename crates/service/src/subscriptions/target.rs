//! Makes the target that a subscription's delivery loop delivers to.

use std::sync::Arc;
use std::time::Duration;

use ackq_core::*;
use ackq_delivery::Target;
use ackq_delivery::net::{Dialer, Policy};
use ackq_delivery::targets::{Endpoint, SigningKey, SnsWebhook, WebSocket, Webhook, Workflow, WorkflowSpec};

use super::document::{Reach, SubscriptionDocument};
use super::forwarder::{Forwarder, Runs};
use crate::Project;
use crate::project::OwnedProject;

/// Opens nothing, and so also serves to check a document. None for email and SMS, which ackq does not send.
pub fn target(
    project: &Project<'_>,
    document: &SubscriptionDocument,
    runs: &Arc<Runs>,
) -> Result<Option<Arc<dyn Target>>> {
    let policy = match document.reach {
        Reach::Operator => Policy::NotLinkLocal,
        Reach::Public => Policy::PublicOnly(project.service.allow_push_to.clone()),
    };
    let dialer = Dialer::new(policy).with_target_tls(document.tls.open()?);
    let endpoint = |url: &String| Endpoint {
        url: url.clone(),
        headers: document.headers.iter().map(|(name, Secret(value))| (name.clone(), value.clone())).collect(),
        timeout: Duration::from_secs(document.options.timeout_seconds.into()),
        dialer: dialer.with_budget(project.tenant.accounts.pushes.member(0)),
    };
    Ok(Some(match &document.destination {
        Destination::Email { .. } | Destination::Sms { .. } => return Ok(None),
        Destination::Webhook { webhook } if let Some(sns) = &document.sns => {
            let policy = sns.policy_in_force()?;
            Arc::new(SnsWebhook::new(endpoint(webhook), policy.content_type(), policy.retry_delays())?)
        }
        Destination::Webhook { webhook } => {
            let current = document.secret.iter().map(|Secret(secret)| SigningKey::new(secret));
            let retired =
                document.retired.iter().map(|(Secret(secret), end)| Ok(SigningKey::new(secret)?.until(*end)));
            Arc::new(Webhook::new(endpoint(webhook), current.chain(retired).collect::<Result<_>>()?)?)
        }
        Destination::WebSocket { ws } => Arc::new(WebSocket::new(endpoint(ws))?),
        Destination::Workflow { workflow, temporal, task_queue, namespace } => {
            let spec = WorkflowSpec {
                workflow_type: workflow.clone(),
                task_queue: task_queue.clone(),
                namespace: namespace.clone(),
                id_prefix: format!("{}.{}.", document.queue, document.name),
            };
            Arc::new(Workflow::new(endpoint(temporal), spec)?)
        }
        Destination::Queue { to_queue } => Arc::new(Forwarder {
            project: OwnedProject::of(project),
            to: to_queue.clone(),
            runs: runs.clone(),
            is_sns: document.sns.is_some(),
        }),
    }))
}
