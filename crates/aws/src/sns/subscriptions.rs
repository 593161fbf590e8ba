//! Subscribe, Unsubscribe, and a subscription's attributes.

use ackq_core::arn::Arn;
use ackq_core::{Destination, ErrorCode, Expected, SnsProtocol};
use ackq_service::topics::{Standing, Terms, TopicSubscription};

use super::call::{Call, Topic, place_of, subscription_arn};
use super::fault::{BAD_PARAMETER, Fault, Result, absent, among_attributes, bad, echo, no_subscription};
use super::subscription_attributes::{self as attributes, ENDPOINT, PRINCIPAL, Setter};
use super::{given_attributes, write_attributes};
use crate::form::Fields;
use crate::reply::Reply;
use crate::sigv4::Signature;
use crate::sqs::queue_named_by;
use crate::xml::is_label;

pub async fn subscribe(call: &Call<'_>, fields: &Fields<'_>, reply: &mut Reply) -> Result<()> {
    let protocol = protocol(fields.text("Protocol").ok_or_else(|| absent("Protocol"))?)?;
    let (topic, endpoint) =
        (call.topic(fields, "TopicArn").await?, fields.text(ENDPOINT).unwrap_or_default());
    let destination = destination(call, &topic, protocol, endpoint).await?;
    let given = given_attributes(fields)?;
    attributes::check_redrive_account(call, &topic, &given).await.map_err(among_attributes)?;
    let setter = Setter { call, protocol, destination: &destination };
    let mut terms = Terms { is_raw: protocol == SnsProtocol::Sms, ..Terms::default() };
    setter.set(&mut terms, &given).map_err(among_attributes)?;
    terms.attributes.insert(PRINCIPAL.into(), principal(call, topic.own_arn()));
    terms.attributes.extend((protocol == SnsProtocol::Sqs).then(|| (ENDPOINT.into(), endpoint.into())));

    let made = topic.project.subscribe_to_topic(&topic.queue, protocol, destination.clone(), terms).await;
    let subscription =
        made.map_err(|error| match error.field.as_ref().map(|blamed| blamed.field.as_str()) {
            Some("sms") if !call.are_tokens_checked() => {
                BAD_PARAMETER.with(format!("Invalid SMS endpoint: {}", echo(endpoint)))
            }
            Some("email") => bad("Email address"),
            Some("webhook") => bad(format_args!("Endpoint Reason: {error}")),
            _ => error.into(),
        })?;
    let mut asked = subscription.terms.clone();
    setter.set(&mut asked, &given).map_err(among_attributes)?;
    if asked != subscription.terms {
        return Err(bad("Attributes Reason: Subscription already exists with different attributes"));
    }
    let is_pending = subscription.standing == Standing::Pending;
    if is_pending && matches!(destination, Destination::Webhook { .. }) {
        topic
            .project
            .ask_to_confirm(&topic.queue, &subscription.name, place_of(call.api, call.head, topic.arn))
            .await?;
    }
    if is_pending && !fields.is_true("ReturnSubscriptionArn") {
        reply.plain("SubscriptionArn", "pending confirmation");
    } else {
        reply.text("SubscriptionArn", &format!("{}:{}", topic.own_arn(), subscription.id));
    }
    Ok(())
}

fn protocol(text: &str) -> Result<SnsProtocol> {
    text.parse().map_err(|_| match text {
        "application" | "firehose" | "lambda" => bad(format_args!(
            "Protocol Reason: ackq does not deliver to {text}. It has sqs, http and https, and keeps email, email-json \
             and sms without sending them"
        )),
        _ => bad(format_args!("Amazon SNS does not support this protocol string: {text}")),
    })
}

async fn destination(
    call: &Call<'_>,
    topic: &Topic<'_>,
    protocol: SnsProtocol,
    endpoint: &str,
) -> Result<Destination> {
    let is_fifo = topic.queue.name.is_fifo_topic();
    Ok(match protocol {
        SnsProtocol::Sqs => {
            let (arn, to_queue) = queue_named_by(endpoint).ok_or_else(|| bad("SQS endpoint ARN"))?;
            if to_queue.has_fifo_suffix() && !is_fifo {
                return Err(bad(
                    "Invalid parameter: Endpoint Reason: FIFO SQS Queues can not be subscribed to standard SNS topics",
                ));
            }
            attributes::check_same_project(call, topic, ENDPOINT, arn).await?;
            Destination::Queue { to_queue }
        }
        _ if is_fifo => return Err(bad(format_args!("Invalid protocol type: {protocol}"))),
        SnsProtocol::Http | SnsProtocol::Https => match endpoint.split_once("://") {
            Some((scheme, _)) if scheme.eq_ignore_ascii_case(&protocol.to_string()) => {
                Destination::Webhook { webhook: endpoint.into() }
            }
            _ => return Err(bad("Endpoint must match the specified protocol")),
        },
        SnsProtocol::Email | SnsProtocol::EmailJson => Destination::Email { email: endpoint.into() },
        SnsProtocol::Sms => Destination::Sms { sms: endpoint.into() },
    })
}

/// By its token's name, or else by its access key.
fn principal(call: &Call<'_>, topic: Arn<'_>) -> String {
    let signature = Signature::read(call.head).ok();
    let key = signature.as_ref().map(Signature::access_key).filter(|key| is_label(key));
    let name = call
        .caller
        .identity()
        .token
        .map_or_else(|| key.unwrap_or("anonymous").into(), |token| token.to_string());
    Arn { service: "iam", region: "", name: &format!("user/{name}"), ..topic }.to_string()
}

pub async fn find<'a>(
    call: &Call<'a>,
    fields: &'a Fields<'_>,
) -> Result<Option<(Topic<'a>, TopicSubscription)>> {
    let (arn, id) = subscription_arn(fields)?;
    let Some(topic) = call.find(arn, "SubscriptionArn").await? else { return Ok(None) };
    Ok(topic.project.topic_subscription(&topic.queue, id).await?.map(|subscription| (topic, subscription)))
}

/// One that its link has ended is kept, but SNS does not show it.
async fn find_shown<'a>(call: &Call<'a>, fields: &'a Fields<'_>) -> Result<(Topic<'a>, TopicSubscription)> {
    let found = find(call, fields).await?;
    found.filter(|(_, found)| found.standing != Standing::Unsubscribed).ok_or_else(no_subscription)
}

pub async fn unsubscribe(call: &Call<'_>, fields: &Fields<'_>) -> Result<()> {
    let Some((topic, subscription)) = find(call, fields).await? else { return Ok(()) };
    remove(&topic, &subscription).await
}

pub async fn remove(topic: &Topic<'_>, subscription: &TopicSubscription) -> Result<()> {
    match topic
        .project
        .delete_subscription(&topic.queue, subscription.name.as_str(), Expected::default())
        .await
    {
        Err(error) if !matches!(error.code, ErrorCode::QueueNotFound | ErrorCode::SubscriptionNotFound) => {
            Err(error.into())
        }
        _ => Ok(()),
    }
}

pub async fn get_attributes(call: &Call<'_>, fields: &Fields<'_>, reply: &mut Reply) -> Result<()> {
    let (topic, subscription) = find_shown(call, fields).await?;
    write_attributes(reply, attributes::read(&subscription, &topic));
    Ok(())
}

pub async fn set_attribute(call: &Call<'_>, fields: &Fields<'_>) -> Result<()> {
    let (topic, subscription) = find_shown(call, fields).await?;
    let name = fields.text("AttributeName").ok_or_else(|| absent("AttributeName"))?;
    let given = [(name, fields.text("AttributeValue").unwrap_or_default())];
    attributes::check_redrive_account(call, &topic, &given).await?;
    let setter = Setter { call, protocol: subscription.protocol, destination: &subscription.destination };
    topic
        .project
        .change_terms::<Fault>(&topic.queue, &subscription.name, |terms| setter.set(terms, &given))
        .await
}
