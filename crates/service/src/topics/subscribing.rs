//! A topic's subscriptions as SNS sees them: one for each protocol and endpoint, with an ID for its ARN.

use std::collections::BTreeMap;
use std::sync::Arc;

use ackq_core::*;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Challenge, DELIVERY_POLICY, DeliveryPolicy, TopicDeliveryPolicy};
use crate::Project;
use crate::project::UPDATE_ATTEMPTS_MAX;
use crate::subscriptions::SubscriptionDocument;

/// Of the endpoint, in the name of a subscription that SNS makes.
const HINT_CHARS_MAX: usize = 24;

/// What a subscription stores if it delivers as SNS does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnsPart {
    pub id: Uuid,
    pub protocol: SnsProtocol,
    pub is_raw: bool,
    pub standing: Standing,
    pub challenge: Option<Challenge>,
    pub redrive_to: Option<QueueName>,
    pub attributes: BTreeMap<String, String>,
    /// The topic's delivery policy. It is here so that a change to it restarts the loop, on every node.
    pub inherited_policy: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Standing {
    Pending,
    Confirmed {
        was_signed: bool,
        /// Whoever has its link may end it.
        ends_by_link: bool,
    },
    /// It was ended by its link, and keeps its backlog and dead letters in case it is restored.
    Unsubscribed,
}

/// What SNS can set on a subscription.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Terms {
    pub is_raw: bool,
    pub filter: Option<Arc<FilterPolicy>>,
    pub filter_scope: FilterScope,
    /// Where what cannot be delivered goes, in place of the backlog's dead-letter queue.
    pub redrive_to: Option<QueueName>,
    /// They are read back. Only the delivery policy has an effect.
    pub attributes: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub struct TopicSubscription {
    pub name: SubscriptionName,
    pub id: Uuid,
    pub protocol: SnsProtocol,
    /// With as much of a URL as the caller may see.
    pub destination: Destination,
    pub standing: Standing,
    pub terms: Terms,
}

impl Standing {
    /// Of one that needs no confirmation.
    const GRANTED: Self = Self::Confirmed { was_signed: true, ends_by_link: false };

    pub fn is_confirmed(self) -> bool {
        matches!(self, Self::Confirmed { .. })
    }
}

impl SnsPart {
    pub fn new(protocol: SnsProtocol, topic: &Queue) -> Self {
        Self {
            id: Uuid::new_v4(),
            protocol,
            is_raw: protocol == SnsProtocol::Sms,
            standing: match protocol {
                SnsProtocol::Email | SnsProtocol::EmailJson => Standing::Pending,
                _ => Standing::GRANTED,
            },
            challenge: None,
            redrive_to: None,
            attributes: BTreeMap::new(),
            inherited_policy: topic.settings.sqs.get(DELIVERY_POLICY).cloned(),
        }
    }

    pub fn subscriber(&self, topic: &QueueName) -> Subscriber {
        Subscriber {
            topic: topic.clone(),
            id: self.id,
            protocol: self.protocol,
            is_raw: self.is_raw,
            topic_seq: None,
        }
    }

    pub fn policy_in_force(&self) -> Result<DeliveryPolicy> {
        let own = DeliveryPolicy::parse(self.attributes.get(DELIVERY_POLICY).map(String::as_str), true)?;
        Ok(own.under(&TopicDeliveryPolicy::parse(self.inherited_policy.as_deref())?))
    }
}

impl SubscriptionDocument {
    /// An ordinary one is shown as raw, with an ID that follows from its name.
    fn sns_or_stand_in(&self, topic: &Queue) -> Option<SnsPart> {
        let stand_in = |protocol| {
            let bits = Fingerprint::of(&[self.queue.as_str().as_bytes(), self.name.as_str().as_bytes()]).0;
            let id = uuid::Builder::from_random_bytes(bits).into_uuid();
            SnsPart { id, is_raw: true, ..SnsPart::new(protocol, topic) }
        };
        self.sns.clone().or_else(|| self.protocol().map(stand_in))
    }

    fn terms(&self, sns: &SnsPart) -> Terms {
        let SnsPart { is_raw, redrive_to, attributes, .. } = sns.clone();
        Terms { is_raw, filter: self.filter.clone(), filter_scope: self.filter_scope, redrive_to, attributes }
    }

    fn on_terms(&self, before: SnsPart, terms: Terms) -> Result<Self> {
        let Terms { is_raw, filter, filter_scope, redrive_to, attributes } = terms;
        let after = SnsPart { is_raw, redrive_to, attributes, ..before.clone() };
        if self.sns.is_none() && after != before && self.link().to.is_none() {
            return Err(Error::invalid(format!(
                "\"{}\" is one of ackq's own webhooks, so only its filter can be set through SNS",
                self.name
            )));
        }
        let sns = (self.sns.is_some() || after != before).then_some(after);
        Ok(Self { filter, filter_scope, sns, ..self.clone() })
    }
}

impl Project<'_> {
    /// By name. Those that SNS has no protocol for are left out.
    pub async fn topic_subscriptions(&self, topic: &Queue) -> Result<Vec<TopicSubscription>> {
        let documents = self.subscription_documents(topic).await?;
        Ok(documents.iter().filter_map(|document| self.as_sns_sees(topic, document)).collect())
    }

    pub async fn topic_subscription(&self, topic: &Queue, id: Uuid) -> Result<Option<TopicSubscription>> {
        let has_id = |link: &&Link| link.subscriber.as_ref().is_some_and(|subscriber| subscriber.id == id);
        let mut found = match topic.links.iter().find(has_id) {
            Some(link) => {
                let document = self.subscription_document(topic, &link.name).await?;
                Vec::from_iter(document.and_then(|document| self.as_sns_sees(topic, &document)))
            }
            None => self.topic_subscriptions(topic).await?,
        };
        found.retain(|one| one.id == id);
        Ok(found.pop())
    }

    pub(super) fn as_sns_sees(
        &self,
        topic: &Queue,
        document: &SubscriptionDocument,
    ) -> Option<TopicSubscription> {
        let sns = document.sns_or_stand_in(topic)?;
        Some(TopicSubscription {
            name: document.name.clone(),
            id: sns.id,
            protocol: sns.protocol,
            destination: document.destination_as_sns_shows(self.may_retarget(document)),
            standing: sns.standing,
            terms: document.terms(&sns),
        })
    }

    /// Gives the one with this protocol and endpoint, whatever its terms, or else makes it. A new webhook is pending.
    pub async fn subscribe_to_topic(
        &self,
        topic: &Queue,
        protocol: SnsProtocol,
        destination: Destination,
        terms: Terms,
    ) -> Result<TopicSubscription> {
        let mut topic = Arc::new(topic.clone());
        let spec = spec_for(protocol, &destination)?;
        for _ in 0..UPDATE_ATTEMPTS_MAX {
            let planned = self.plan_subscription(&topic, &spec)?;
            let mut sns = SnsPart::new(protocol, &topic);
            if planned.is_webhook() {
                sns.standing = Standing::Pending;
            }
            let mut document =
                SubscriptionDocument { sns: Some(sns.clone()), ..planned }.on_terms(sns, terms.clone())?;
            self.check_sns_reach(None, &document).await?;
            let outcome = match self.same_endpoint(&topic, protocol, &destination).await? {
                Some(kept) if kept.sns.as_ref().is_some_and(|sns| sns.standing == Standing::Unsubscribed) => {
                    let renew = |kept: &SubscriptionDocument| {
                        let SubscriptionDocument { filter, filter_scope, sns, .. } = document.clone();
                        Ok::<_, Error>(SubscriptionDocument { filter, filter_scope, sns, ..kept.clone() })
                    };
                    self.change_document(&topic, kept.name.as_str(), renew).await
                }
                Some(kept) => Ok(kept),
                None => {
                    // An update may have given the name's first owner another endpoint.
                    while topic.link(document.name.as_str()).is_some() {
                        document.name = name_for(protocol, &destination, document.name.as_str())?;
                    }
                    document.backlog = Some(self.backlog_name(&topic, &document.name).await?);
                    self.keep(&topic, &document, None).await.map(|()| document)
                }
            };
            match outcome {
                Err(error) if error.code == ErrorCode::Conflict => {
                    topic = self.queue(&topic.id.to_string()).await?
                }
                Err(error) => return Err(error),
                Ok(kept) => return Ok(self.as_sns_sees(&topic, &kept).expect("it has a protocol")),
            }
        }
        Err(Error::new(ErrorCode::Conflict, "others keep changing this topic; try again"))
    }

    async fn same_endpoint(
        &self,
        topic: &Queue,
        protocol: SnsProtocol,
        destination: &Destination,
    ) -> Result<Option<SubscriptionDocument>> {
        let to = if let Destination::Queue { to_queue } = destination { Some(to_queue) } else { None };
        // For a queue the links tell, which spares reading every document of a large topic.
        if to.is_some() && topic.links.iter().all(|link| link.to.as_ref() != to) {
            return Ok(None);
        }
        let is_same = |document: &SubscriptionDocument| {
            document.destination == *destination && document.protocol() == Some(protocol)
        };
        Ok(self.subscription_documents(topic).await?.into_iter().find(is_same))
    }

    /// `change` is asked again if someone else got there first.
    pub async fn change_terms<E: From<Error>>(
        &self,
        topic: &Queue,
        name: &SubscriptionName,
        change: impl Fn(&mut Terms) -> Result<(), E>,
    ) -> Result<(), E> {
        let change = |document: &SubscriptionDocument| {
            let missing = || Error::subscription_not_found(topic, name.as_str());
            let sns = document.sns_or_stand_in(topic).ok_or_else(missing)?;
            let mut terms = document.terms(&sns);
            change(&mut terms)?;
            Ok(document.on_terms(sns, terms)?)
        };
        self.change_document(topic, name.as_str(), change).await.map(drop)
    }

    /// Hands the topic's delivery policy to its HTTP subscriptions.
    pub async fn hand_down_delivery_policy(&self, topic: &Queue) -> Result<()> {
        let pushes = |link: &&Link| {
            link.subscriber
                .as_ref()
                .is_some_and(|to| matches!(to.protocol, SnsProtocol::Http | SnsProtocol::Https))
        };
        let inherit = |document: &SubscriptionDocument| {
            let inherited_policy = topic.settings.sqs.get(DELIVERY_POLICY).cloned();
            let sns = document.sns.clone().map(|sns| SnsPart { inherited_policy, ..sns });
            Ok::<_, Error>(SubscriptionDocument { sns, ..document.clone() })
        };
        for link in topic.links.iter().filter(pushes) {
            match self.change_document(topic, link.name.as_str(), inherit).await {
                Err(error) if error.code != ErrorCode::SubscriptionNotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Checks the queues that a subscription newly sends to, which need not exist.
    pub(crate) async fn check_sns_reach(
        &self,
        before: Option<&SubscriptionDocument>,
        after: &SubscriptionDocument,
    ) -> Result<()> {
        let redrive = |document: &SubscriptionDocument| document.sns.as_ref()?.redrive_to.clone();
        if let Some(to) = after.link().to.filter(|_| before.is_none()) {
            self.check_reaches(&to).await?;
        }
        let Some(to) = redrive(after).filter(|to| before.and_then(redrive).as_ref() != Some(to)) else {
            return Ok(());
        };
        self.check_reaches(&to).await?;
        match self.queue_named(&to).await? {
            Some(queue) if queue.is_broadcast() => {
                Err(Error::invalid(format!("\"{to}\" is a broadcast queue, and would keep no dead letters")))
            }
            Some(queue) => queue.check_unowned("given another's dead letters"),
            None => Ok(()),
        }
    }
}

fn spec_for(protocol: SnsProtocol, destination: &Destination) -> Result<SubscriptionSpec> {
    let mut spec =
        SubscriptionSpec { name: Some(name_for(protocol, destination, "")?), ..SubscriptionSpec::default() };
    match destination.clone() {
        Destination::Queue { to_queue } => {
            (spec.to_queue, spec.sns) = (Some(to_queue.to_string()), Some(SnsDelivery::Envelope))
        }
        Destination::Webhook { webhook } => {
            (spec.webhook, spec.sns) = (Some(webhook), Some(SnsDelivery::Envelope))
        }
        Destination::Email { email } => spec.email = Some(email),
        Destination::Sms { sms } => spec.sms = Some(sms),
        Destination::WebSocket { .. } | Destination::Workflow { .. } => {}
    }
    Ok(SubscriptionSpec { copy: Some(true), ..spec })
}

/// The same for the same endpoint, so that of many programs that subscribe at once, one succeeds and the rest find it.
fn name_for(protocol: SnsProtocol, destination: &Destination, taken: &str) -> Result<SubscriptionName> {
    let endpoint = serde_json::json!(destination).to_string();
    let hash = hex::encode(&Fingerprint::of(&[endpoint.as_bytes(), taken.as_bytes()]).0[..4]);
    let hint = match destination {
        Destination::Queue { to_queue } => {
            format!("{:.HINT_CHARS_MAX$}-", QueueName::stem(to_queue.as_str()))
        }
        _ => String::new(),
    };
    format!("{protocol}-{hint}{hash}").parse()
}
