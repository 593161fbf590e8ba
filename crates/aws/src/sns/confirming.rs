//! ConfirmSubscription, and the two links that SNS gives an endpoint. A link has no signature.

use ackq_core::Destination;
use ackq_service::Client;
use ackq_service::topics::{Confirming, WrongToken};
use http::Method;
use http::header::AUTHORIZATION as AUTHORIZATION_HEADER;
use http::request::Parts;

use super::action::Action;
use super::call::{Call, place_of, subscription_arn, topic_arn};
use super::fault::{AUTHORIZATION, BAD_PARAMETER, Fault, Result, bad};
use super::{SnsApi, subscriptions};
use crate::form::Fields;
use crate::reply::Reply;

pub fn is_link(head: &Parts) -> bool {
    let pairs = || head.uri.query().unwrap_or_default().split('&');
    matches!(head.method, Method::GET | Method::POST)
        && !head.headers.contains_key(AUTHORIZATION_HEADER)
        && pairs().any(|pair| matches!(pair, "Action=ConfirmSubscription" | "Action=Unsubscribe"))
        && !pairs().any(|pair| pair.starts_with("X-Amz-Signature="))
}

pub async fn follow_link(
    api: &SnsApi,
    head: &Parts,
    client: &Client,
    action: Action,
    fields: &Fields<'_>,
    reply: &mut Reply,
) -> Result<()> {
    match action {
        Action::ConfirmSubscription => confirm(api, fields, false, reply).await,
        Action::Unsubscribe => unsubscribe(api, head, client, fields).await,
        _ => Err(Fault::invalid_action(action.name())),
    }
}

pub async fn confirm_signed(call: &Call<'_>, fields: &Fields<'_>, reply: &mut Reply) -> Result<()> {
    call.project_for(topic_arn("TopicArn", fields.text("TopicArn"))?, "TopicArn").await?;
    confirm(call.api, fields, true, reply).await
}

async fn confirm(api: &SnsApi, fields: &Fields<'_>, is_signed: bool, reply: &mut Reply) -> Result<()> {
    let (arn, token) =
        (topic_arn("TopicArn", fields.text("TopicArn"))?, fields.text("Token").unwrap_or_default());
    let forbids_link = is_signed && fields.is_true("AuthenticateOnUnsubscribe");
    let request = Confirming { topic: arn, token, is_signed, forbids_link };
    let id = api.service.confirm_subscription(request).await?.map_err(|wrong| match wrong {
        WrongToken::Malformed => BAD_PARAMETER.with("Invalid token"),
        WrongToken::OfAnotherTopic => bad("Topic"),
        WrongToken::Unknown => bad("Token"),
    })?;
    reply.text("SubscriptionArn", &format!("{arn}:{id}"));
    Ok(())
}

async fn unsubscribe(api: &SnsApi, head: &Parts, client: &Client, fields: &Fields<'_>) -> Result<()> {
    let (arn, id) = subscription_arn(fields)?;
    if api.service.unsubscribe_by_link(arn.account, arn.name, id, place_of(api, head, arn)).await? {
        return Ok(());
    }
    // A stranger is told the same whether there is such a subscription or not.
    let refusal = AUTHORIZATION.with("Only a signed request can end this subscription.");
    let Some(anyone) = api.service.anonymous(client.address) else { return Err(refusal) };
    let call = Call::new(api, head, &anyone, client, Action::Unsubscribe);
    match subscriptions::find(&call, fields).await? {
        Some((_, found))
            if matches!(found.destination, Destination::Webhook { .. }) && found.standing.is_confirmed() =>
        {
            Err(refusal)
        }
        Some((topic, found)) => subscriptions::remove(&topic, &found).await,
        None => Ok(()),
    }
}
