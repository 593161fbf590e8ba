//! A subscription's attributes, as its terms.

use std::collections::BTreeMap;
use std::sync::Arc;

use ackq_core::arn::Arn;
use ackq_core::{BadFilter, Destination, FilterPolicy, FilterScope, QueueName, SnsProtocol};
use ackq_service::topics::{
    DELIVERY_POLICY, DeliveryPolicy, Standing, Terms, TopicDeliveryPolicy, TopicSubscription,
};
use serde_json::Value;

use super::call::{Call, Topic};
use super::fault::{Result, bad};
use super::is_same_value;
use super::topic_attributes::{boolean, inert_policy, json_object, keep};
use crate::sqs::queue_named_by;

pub const ENDPOINT: &str = "Endpoint";
pub const PRINCIPAL: &str = "SubscriptionPrincipal";
const FILTER_POLICY: &str = "FilterPolicy";
const FILTER_SCOPE: &str = "FilterPolicyScope";
const RAW: &str = "RawMessageDelivery";
const REDRIVE_POLICY: &str = "RedrivePolicy";
const SCOPES: [(&str, FilterScope); 2] =
    [("MessageAttributes", FilterScope::Attributes), ("MessageBody", FilterScope::Body)];

/// Who sets attributes, and of what subscription.
pub struct Setter<'a> {
    pub call: &'a Call<'a>,
    pub protocol: SnsProtocol,
    pub destination: &'a Destination,
}

impl Setter<'_> {
    /// A value that says what the present one says leaves the terms equal.
    pub fn set(&self, terms: &mut Terms, given: &[(&str, &str)]) -> Result<()> {
        let kept_filter = terms.filter.clone();
        let mut filter = kept_filter.as_ref().map_or("", |filter| filter.text());
        for &(name, value) in given {
            let text = match name {
                RAW => {
                    self.set_raw(terms, boolean(name, value)?)?;
                    continue;
                }
                FILTER_SCOPE => {
                    terms.filter_scope = scope(value)?;
                    continue;
                }
                FILTER_POLICY => {
                    filter = if is_same_value(filter, value) { filter } else { value };
                    continue;
                }
                REDRIVE_POLICY => {
                    terms.redrive_to = self.dead_letter_queue(value)?;
                    terms.redrive_to.as_ref().map_or("", |_| value)
                }
                DELIVERY_POLICY => json_object(name, value)?.map_or("", |_| value),
                "ReplayPolicy" => inert_policy(self.call, name, value)?,
                "SubscriptionRoleArn"
                    if value.is_empty() || (value.len() <= 2048 && value.starts_with("arn:")) =>
                {
                    value
                }
                "SubscriptionRoleArn" => return Err(bad(format_args!("{name}: it is not an ARN"))),
                _ => return Err(bad("AttributeName")),
            };
            let text = if name == DELIVERY_POLICY && !text.is_empty() {
                &delivery_policy(text, true)?.to_text()
            } else {
                text
            };
            if !terms.attributes.get(name).is_some_and(|kept| is_same_value(kept, text)) {
                keep(&mut terms.attributes, name, text);
            }
        }
        // These two depend on other attributes, which may come after them.
        terms.attributes.get(DELIVERY_POLICY).map(|text| delivery_policy(text, terms.is_raw)).transpose()?;
        let parsed = FilterPolicy::parse(filter, terms.filter_scope).map_err(|fault| match fault {
            BadFilter::Nested => {
                bad("Filter policy scope MessageAttributes does not support nested filter policy")
            }
            BadFilter::Invalid(reason) => bad(format_args!("{FILTER_POLICY}: {reason}")),
        });
        terms.filter = parsed?.map(Arc::new);
        Ok(())
    }

    fn set_raw(&self, terms: &mut Terms, is_raw: bool) -> Result<()> {
        if has_raw_form(self.protocol) {
            terms.is_raw = is_raw;
        } else if is_raw {
            return Err(bad(format_args!(
                "Delivery protocol [{}] does not support raw message delivery.",
                self.protocol
            )));
        }
        Ok(())
    }

    fn dead_letter_queue(&self, policy: &str) -> Result<Option<QueueName>> {
        let Some(arn) = dead_letter_arn(policy)? else { return Ok(None) };
        let (_, name) = queue_named_by(&arn)
            .ok_or_else(|| bad("RedrivePolicy: deadLetterTargetArn is an invalid arn"))?;
        let is_fifo =
            matches!(self.destination, Destination::Queue { to_queue } if to_queue.has_fifo_suffix());
        if is_fifo && !name.has_fifo_suffix() {
            return Err(bad(
                "RedrivePolicy: must use a FIFO queue as DLQ for a FIFO Subscription to a FIFO Topic.",
            ));
        }
        Ok(Some(name))
    }
}

fn has_raw_form(protocol: SnsProtocol) -> bool {
    matches!(protocol, SnsProtocol::Sqs | SnsProtocol::Http | SnsProtocol::Https)
}

fn scope(value: &str) -> Result<FilterScope> {
    let (_, scope) = SCOPES.into_iter().find(|(name, _)| *name == value).ok_or_else(|| {
        bad(format_args!(
            "{FILTER_SCOPE}: Invalid value [{value}]. Please use either MessageBody or MessageAttributes"
        ))
    })?;
    Ok(scope)
}

fn delivery_policy(text: &str, is_raw: bool) -> Result<DeliveryPolicy> {
    DeliveryPolicy::parse(Some(text), is_raw).map_err(|error| bad(format_args!("{DELIVERY_POLICY}: {error}")))
}

/// None if there is to be no policy.
fn dead_letter_arn(policy: &str) -> Result<Option<String>> {
    let policy = json_object(REDRIVE_POLICY, policy)?;
    Ok(policy
        .map(|policy| policy.get("deadLetterTargetArn").and_then(Value::as_str).unwrap_or_default().into()))
}

/// This is apart from [`Setter::set`], since it may have to ask the store.
pub async fn check_redrive_account(call: &Call<'_>, topic: &Topic<'_>, given: &[(&str, &str)]) -> Result<()> {
    for (_, policy) in given.iter().filter(|(name, _)| *name == REDRIVE_POLICY) {
        if let Some((arn, _)) = dead_letter_arn(policy)?.as_deref().and_then(queue_named_by) {
            check_same_project(call, topic, REDRIVE_POLICY, arn).await?;
        }
    }
    Ok(())
}

pub async fn check_same_project(
    call: &Call<'_>,
    topic: &Topic<'_>,
    parameter: &str,
    queue: Arn<'_>,
) -> Result<()> {
    if call.project_of(queue.account).await?.name() == topic.project.name() {
        return Ok(());
    }
    let (own, other) = (topic.project.account(), queue.account);
    Err(bad(format_args!("{parameter} Reason: the queue must be in the topic's account {own}, not {other}")))
}

/// A queue's ARN reads back as it was given, in any region and perhaps with a fixed account.
pub fn endpoint(subscription: &TopicSubscription, topic: Arn<'_>) -> String {
    match &subscription.destination {
        Destination::Queue { to_queue } => {
            let is_still_its =
                |given: &&String| queue_named_by(given).is_some_and(|(_, name)| name == *to_queue);
            let given = subscription.terms.attributes.get(ENDPOINT).filter(is_still_its).cloned();
            given.unwrap_or_else(|| Arn { service: "sqs", name: to_queue.as_str(), ..topic }.to_string())
        }
        Destination::Webhook { webhook: text }
        | Destination::WebSocket { ws: text }
        | Destination::Workflow { temporal: text, .. }
        | Destination::Email { email: text }
        | Destination::Sms { sms: text } => text.clone(),
    }
}

pub fn read<'a>(subscription: &'a TopicSubscription, topic: &Topic<'_>) -> BTreeMap<&'a str, String> {
    let (TopicSubscription { id, protocol, standing, terms, .. }, arn) = (subscription, topic.own_arn());
    let mut values =
        BTreeMap::from([(PRINCIPAL, Arn { service: "iam", region: "", name: "root", ..arn }.to_string())]);
    values.extend(terms.attributes.iter().map(|(name, value)| (name.as_str(), value.clone())));
    values.extend([
        ("SubscriptionArn", format!("{arn}:{id}")),
        ("TopicArn", arn.to_string()),
        ("Owner", arn.account.into()),
        ("Protocol", protocol.to_string()),
        (ENDPOINT, endpoint(subscription, arn)),
        ("PendingConfirmation", (!standing.is_confirmed()).to_string()),
        (
            "ConfirmationWasAuthenticated",
            matches!(standing, Standing::Confirmed { was_signed: true, .. }).to_string(),
        ),
        (RAW, (terms.is_raw && has_raw_form(*protocol)).to_string()),
    ]);
    if let Some(filter) = &terms.filter {
        values.insert(FILTER_POLICY, filter.text().into());
        let named = SCOPES.into_iter().filter(|(_, scope)| *scope == filter.scope());
        values.extend(named.map(|(name, _)| (FILTER_SCOPE, name.into())));
    }
    if matches!(protocol, SnsProtocol::Http | SnsProtocol::Https) {
        let own = DeliveryPolicy::parse(terms.attributes.get(DELIVERY_POLICY).map(String::as_str), true);
        let inherited =
            TopicDeliveryPolicy::parse(topic.queue.settings.sqs.get(DELIVERY_POLICY).map(String::as_str));
        values.insert(
            "EffectiveDeliveryPolicy",
            own.unwrap_or_default().under(&inherited.unwrap_or_default()).to_text(),
        );
    }
    values
}
