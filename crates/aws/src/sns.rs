//! Amazon SNS's API, as a translation onto the service: a topic is a broadcast queue, and its subscriptions are that
//! queue's own. What subscribers get is made by the service, which has it in every protocol.

mod action;
mod call;
mod confirming;
mod fault;
mod listing;
mod message_attributes;
mod permissions;
mod publish;
mod subscription_attributes;
mod subscriptions;
mod tags;
mod topic_attributes;
mod topics;

use std::time::{Duration, Instant};

use ackq_service::topics::CERTIFICATE_PATH;
use ackq_service::{Client, Protocol, Service};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Method, Response};
use http_body_util::Full;

use self::action::Action;
use self::call::Call;
use self::fault::{Fault, NOT_FOUND, Result};
use crate::auth::{self, Authenticator};
use crate::dialect::Dialect;
use crate::form::Fields;
use crate::reply::{Format, Reply};

pub(crate) static SNS: Dialect = Dialect {
    name: "sns",
    xml_namespace: "http://sns.amazonaws.com/doc/2010-03-31/",
    lists: &[],
    maps: &[],
    integers: &[],
};

pub struct SnsApi {
    service: Service,
    authenticator: Authenticator,
    scheme: &'static str,
}

impl SnsApi {
    /// `scheme` is that of the links in envelopes.
    pub fn new(service: Service, scheme: &'static str) -> Self {
        Self { service, authenticator: Authenticator::default(), scheme }
    }

    /// Whether this parameter, as it was sent, shows a request with no signature to be for SNS.
    pub(crate) fn is_marked_by(pair: &[u8]) -> bool {
        let action = pair.strip_prefix(b"Action=").and_then(|name| str::from_utf8(name).ok()?.parse().ok());
        pair == b"Version=2010-03-31"
            || pair.starts_with(b"TopicArn=")
            || action
                .is_some_and(|action| !matches!(action, Action::AddPermission | Action::RemovePermission))
    }

    pub(crate) fn certificate_name(head: &Parts) -> Option<&str> {
        let [start, end] = CERTIFICATE_PATH;
        head.uri
            .path()
            .strip_prefix(start)?
            .strip_suffix(end)
            .filter(|_| matches!(head.method, Method::GET | Method::HEAD))
    }

    /// Also says how long the reply is to be held back.
    pub async fn handle(
        &self,
        head: Parts,
        body: Bytes,
        client: &Client,
    ) -> (Response<Full<Bytes>>, Duration) {
        let (mut action, mut wait) = (None, Duration::ZERO);
        let fault = match Self::certificate_name(&head) {
            Some(name) => match Box::pin(self.certificate(name)).await {
                Ok(response) => return (response, wait),
                Err(fault) => fault,
            },
            None => match self.answer(&head, &body, client, &mut action, &mut wait).await {
                Ok(reply) => return (reply.into_response(head.headers), wait),
                Err(fault) => fault,
            },
        };
        let wait = wait.max(auth::note_refusal(&self.service, &fault, client));
        (Reply::refusal(&SNS, Format::Xml, &fault::reworded(fault, action)), wait)
    }

    async fn certificate(&self, name: &str) -> Result<Response<Full<Bytes>>> {
        let text = self.service.signing_certificate(name).await?;
        let mut response =
            Response::new(text.ok_or_else(|| NOT_FOUND.with("Certificate does not exist"))?.into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        Ok(response)
    }

    async fn answer(
        &self,
        head: &Parts,
        body: &[u8],
        client: &Client,
        named: &mut Option<Action>,
        wait: &mut Duration,
    ) -> Result<Reply> {
        let began = Instant::now();
        // A link has all in its URL, so a stranger's body is never parsed.
        let is_link = body.is_empty() && confirming::is_link(head);
        let caller = match is_link {
            true => None,
            false => Some(self.authenticator.caller(&SNS, &self.service, head, body, client).await?),
        };
        let fields = Fields::parse(head.uri.query().unwrap_or_default().as_bytes(), body)?;
        let action = *named.insert(Action::named(fields.text("Action"))?);
        let mut reply = Reply::begin(&SNS, Format::Xml, action.operation());
        let Some(caller) = caller else {
            let outcome =
                Box::pin(confirming::follow_link(self, head, client, action, &fields, &mut reply)).await;
            if outcome.is_err() && self.service.anonymous(client.address).is_none() {
                *wait = self.service.note_wrong_token(client.address);
            }
            return outcome.map(|()| reply.finish(action.operation()));
        };
        caller.permit(action.access())?;
        let call = Call::new(self, head, &caller, client, action);
        let outcome = match action {
            Action::Publish => publish::publish(&call, &fields, &mut reply).await,
            Action::PublishBatch => publish::publish_batch(&call, fields, &mut reply).await,
            // Boxed, so that the state of the rarer actions does not enlarge the future of every publish.
            _ => Box::pin(manage(&call, &fields, &mut reply)).await,
        };
        self.service.note_request(Protocol::Sns, action.access(), began);
        outcome.map(|()| reply.finish(action.operation()))
    }
}

async fn manage(call: &Call<'_>, fields: &Fields<'_>, reply: &mut Reply) -> Result<()> {
    use Action::*;
    match call.action {
        CreateTopic => topics::create(call, fields, reply).await,
        DeleteTopic => topics::delete(call, fields).await,
        GetTopicAttributes => topics::get_attributes(call, fields, reply).await,
        SetTopicAttributes => topics::set_attribute(call, fields).await,
        GetDataProtectionPolicy => topics::get_data_protection_policy(call, fields, reply).await,
        PutDataProtectionPolicy => topics::put_data_protection_policy(call, fields).await,
        ListTopics => listing::list_topics(call, fields, reply).await,
        ListSubscriptions => listing::list_subscriptions(call, fields, reply).await,
        ListSubscriptionsByTopic => listing::list_subscriptions_by_topic(call, fields, reply).await,
        Subscribe => subscriptions::subscribe(call, fields, reply).await,
        ConfirmSubscription => confirming::confirm_signed(call, fields, reply).await,
        Unsubscribe => subscriptions::unsubscribe(call, fields).await,
        GetSubscriptionAttributes => subscriptions::get_attributes(call, fields, reply).await,
        SetSubscriptionAttributes => subscriptions::set_attribute(call, fields).await,
        TagResource => tags::tag(call, fields).await,
        UntagResource => tags::untag(call, fields).await,
        ListTagsForResource => tags::list(call, fields, reply).await,
        AddPermission => permissions::add(call, fields).await,
        RemovePermission => permissions::remove(call, fields).await,
        Publish | PublishBatch => Err(Fault::invalid_action(call.action.name())),
    }
}

/// Writes a map, as SNS does: with no flattening.
fn write_attributes<'a>(reply: &mut Reply, attributes: impl IntoIterator<Item = (&'a str, String)>) {
    reply.object("Attributes", |reply| {
        for (key, value) in attributes {
            reply.object("entry", |reply| {
                reply.text("key", key);
                reply.text("value", &value);
            });
        }
    });
}

/// The names and values of a request's `Attributes`.
fn given_attributes<'a>(fields: &'a Fields<'_>) -> Result<Vec<(&'a str, &'a str)>> {
    let pair = |entry: &'a Fields<'_>| {
        (entry.text("key").unwrap_or_default(), entry.text("value").unwrap_or_default())
    };
    Ok(fields.items("Attributes", "entry")?.into_iter().map(pair).collect())
}

/// Whether two attributes are equal, as texts or as JSON.
fn is_same_value(a: &str, b: &str) -> bool {
    let as_json = |text| serde_json::from_str::<serde_json::Value>(text).ok();
    a == b || as_json(a).is_some_and(|a| Some(a) == as_json(b))
}
