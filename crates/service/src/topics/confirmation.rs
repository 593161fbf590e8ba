//! How an HTTP endpoint confirms a subscription, and ends it. Both are done by links, which carry no credentials: the
//! token, or the subscription's random ID, is the proof.

use std::sync::Arc;

use ackq_core::arn::{Arn, REGION_DEFAULT};
use ackq_core::limits::DAY_SECONDS;
use ackq_core::*;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::envelope::{self, Envelope, Kind};
use super::{SnsPart, Standing, presenting};
use crate::access::SERVER;
use crate::subscriptions::SubscriptionDocument;
use crate::{Project, Service};

const TOKEN_SECONDS: u32 = 2 * DAY_SECONDS;
/// A token is a mark of its topic, its subscription's ID and a secret, in hexadecimal.
type TokenParts = [[u8; 16]; 3];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Challenge {
    token: Secret,
    until: Timestamp,
}

pub struct Confirming<'a> {
    pub topic: Arn<'a>,
    pub token: &'a str,
    pub is_signed: bool,
    /// Only a signed request may end it.
    pub forbids_link: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WrongToken {
    Malformed,
    OfAnotherTopic,
    Unknown,
}

fn mark(region: &str, topic: &str) -> [u8; 16] {
    Fingerprint::of(&[region.as_bytes(), topic.as_bytes()]).0
}

fn mark_at(place: &Publication, topic: &Queue) -> [u8; 16] {
    mark(place.region.as_deref().unwrap_or(REGION_DEFAULT), topic.name.topic())
}

impl Challenge {
    fn new(mark: [u8; 16], id: Uuid, now: Timestamp) -> Self {
        let parts: TokenParts = [mark, id.into_bytes(), rand::random()];
        Self { token: Secret(hex::encode(parts.as_flattened())), until: now.plus_seconds(TOKEN_SECONDS) }
    }
}

impl SnsPart {
    /// An endpoint that has not confirmed, or has left, is sent nothing but the link that confirms.
    pub(crate) fn withholds(&self, message: &Message) -> bool {
        let has_token = |challenge: &Challenge| message.body.contains(&challenge.token.0);
        !self.standing.is_confirmed() && !self.challenge.as_ref().is_some_and(has_token)
    }
}

impl Service {
    /// Gives the subscription's ID.
    pub async fn confirm_subscription(&self, request: Confirming<'_>) -> Result<Result<Uuid, WrongToken>> {
        let Confirming { topic, token, is_signed, forbids_link } = request;
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Err(WrongToken::Malformed));
        }
        let mut parts = TokenParts::default();
        if hex::decode_to_slice(token, parts.as_flattened_mut()).is_err() {
            return Ok(Err(WrongToken::Unknown));
        }
        if parts[0] != mark(topic.region, topic.name) {
            return Ok(Err(WrongToken::OfAnotherTopic));
        }
        let id = Uuid::from_bytes(parts[1]);
        let Some((project, topic, name)) = self.find_by_link(topic.account, topic.name, id).await? else {
            return Ok(Err(WrongToken::Unknown));
        };
        let now = self.now();
        let holds = |challenge: &Challenge| {
            challenge.until > now && challenge.token.0.as_bytes().ct_eq(token.as_bytes()).into()
        };
        let confirm = |sns: &mut SnsPart| {
            let is_right = sns.challenge.as_ref().is_some_and(holds);
            // A repeat may forbid the link, but not allow it again.
            if is_right && (!sns.standing.is_confirmed() || forbids_link) {
                sns.standing = Standing::Confirmed { was_signed: is_signed, ends_by_link: !forbids_link };
            }
            is_right
        };
        Ok(project.change_sns_part(&topic, &name, confirm).await?.map(|_| id).ok_or(WrongToken::Unknown))
    }

    /// Ends a subscription for whoever has its link, and tells its endpoint how to restore it. False if it cannot be
    /// ended so, or there is none.
    pub async fn unsubscribe_by_link(
        &self,
        account: &str,
        topic: &str,
        id: Uuid,
        place: Publication,
    ) -> Result<bool> {
        let Some((project, topic, name)) = self.find_by_link(account, topic, id).await? else {
            return Ok(false);
        };
        let challenge = Challenge::new(mark_at(&place, &topic), id, self.now());
        let end = |sns: &mut SnsPart| {
            if matches!(sns.standing, Standing::Confirmed { ends_by_link: true, .. }) {
                (sns.standing, sns.challenge) = (Standing::Unsubscribed, Some(challenge.clone()));
            }
            sns.standing == Standing::Unsubscribed
        };
        let Some(ended) = project.change_sns_part(&topic, &name, end).await? else { return Ok(false) };
        if ended.sns.as_ref().is_some_and(|sns| sns.challenge.as_ref() == Some(&challenge)) {
            // It has ended, even if a full project has no room to say so.
            if let Err(error) =
                project.post_challenge(Kind::UnsubscribeConfirmation, &topic, &ended, place).await
            {
                tracing::warn!(
                    "the end of \"{name}\" on \"{}\" is not posted to its endpoint: {error}",
                    topic.name
                );
            }
        }
        Ok(true)
    }

    async fn find_by_link(
        &self,
        account: &str,
        topic: &str,
        id: Uuid,
    ) -> Result<Option<(Project<'_>, Arc<Queue>, SubscriptionName)>> {
        let open_default = || self.0.root_token.is_none().then(|| self.own_project(&SERVER));
        let Some(project) = self.project_of_account(&SERVER, account).await?.or_else(open_default) else {
            return Ok(None);
        };
        let Some(topic) = project.topic(topic).await? else { return Ok(None) };
        let link = topic
            .links
            .iter()
            .find(|link| link.subscriber.as_ref().is_some_and(|subscriber| subscriber.id == id));
        let name = link.map(|link| link.name.clone());
        Ok(name.map(|name| (project, topic, name)))
    }
}

impl Project<'_> {
    /// Asks a pending subscription's endpoint to confirm it. `place` has the region, account and URL for the link.
    pub async fn ask_to_confirm(
        &self,
        topic: &Queue,
        name: &SubscriptionName,
        place: Publication,
    ) -> Result<()> {
        let (now, mark) = (self.service.store.now(), mark_at(&place, topic));
        let renew = |sns: &mut SnsPart| {
            // Earlier requests may still be on their way, so a token that holds is kept.
            let holds = |kept: &Challenge| kept.until > now && kept.token.0.starts_with(&hex::encode(mark));
            let kept = sns.challenge.take().filter(holds);
            let challenge = kept.unwrap_or_else(|| Challenge::new(mark, sns.id, now));
            sns.challenge = Some(Challenge { until: now.plus_seconds(TOKEN_SECONDS), ..challenge });
            sns.standing == Standing::Pending
        };
        match self.change_sns_part(topic, name, renew).await? {
            Some(document) => {
                self.post_challenge(Kind::SubscriptionConfirmation, topic, &document, place).await
            }
            None => Ok(()),
        }
    }

    /// Stores what `change` makes of it, and gives that, if `change` says so.
    async fn change_sns_part(
        &self,
        topic: &Queue,
        name: &SubscriptionName,
        change: impl Fn(&mut SnsPart) -> bool,
    ) -> Result<Option<SubscriptionDocument>> {
        let changed = |document: &SubscriptionDocument| {
            let mut changed = document.clone();
            let is_wanted = changed.sns.as_mut().is_some_and(&change);
            is_wanted.then_some(changed).ok_or_else(|| Error::subscription_not_found(topic, name.as_str()))
        };
        match self.change_document(topic, name.as_str(), changed).await {
            Err(error) if error.code == ErrorCode::SubscriptionNotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Through the backlog, so that it survives a restart, is retried, and shows in the status if it fails.
    async fn post_challenge(
        &self,
        kind: Kind,
        topic: &Queue,
        document: &SubscriptionDocument,
        place: Publication,
    ) -> Result<()> {
        let (Some(sns), Some(backlog)) = (&document.sns, &document.backlog) else { return Ok(()) };
        let Some(Challenge { token: Secret(token), .. }) = &sns.challenge else { return Ok(()) };
        let (topic_arn, server_url) =
            (self.topic_arn(&sns.subscriber(&topic.name), &place), self.service.url(&place));
        let text = match kind {
            Kind::UnsubscribeConfirmation => format!(
                "You have chosen to deactivate subscription {topic_arn}:{}.\nTo cancel this operation and restore the \
                 subscription, visit the SubscribeURL included in this message.",
                sns.id
            ),
            _ => format!(
                "You have chosen to subscribe to the topic {topic_arn}.\nTo confirm the subscription, visit the \
                 SubscribeURL included in this message."
            ),
        };
        let Publication { id, signs_with_sha256, .. } = Publication::to(topic);
        let attributes = presenting::headers(kind, id, &topic_arn);
        let mut envelope = [Envelope {
            kind,
            message_id: id,
            token: Some(token.clone()),
            message: text.into(),
            subscribe_url: Some(format!(
                "{server_url}/?Action=ConfirmSubscription&TopicArn={topic_arn}&Token={token}"
            )),
            timestamp: self.service.store.now(),
            signature_version: Some(envelope::signature_version(signs_with_sha256)),
            topic_arn,
            server_url: server_url.into(),
            ..Envelope::default()
        }];
        self.service.sign(&mut envelope).await?;
        let message = NewMessage { attributes, ..NewMessage::new(envelope[0].to_text()) };
        self.send(Batch::new(&*self.queue(backlog.as_str()).await?, vec![message], None)?).await.map(drop)
    }
}
