//! ListTopics, ListSubscriptions and ListSubscriptionsByTopic.

use std::sync::Arc;

use ackq_core::arn::Arn;
use ackq_core::{Listing, Queue, QueueName};
use ackq_service::Project;
use ackq_service::topics::{Standing, TopicSubscription};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::call::Call;
use super::fault::{Result, bad};
use super::subscription_attributes::endpoint;
use crate::form::Fields;
use crate::reply::Reply;

const PAGE_ITEMS: usize = 100;

/// The last item of the page before: a topic's queue, and perhaps one of its subscriptions.
#[derive(Default)]
struct Cursor {
    topic: Option<String>,
    subscription: String,
}

impl Cursor {
    fn read(fields: &Fields<'_>) -> Result<Self> {
        let Some(token) = fields.text("NextToken").filter(|token| !token.is_empty()) else {
            return Ok(Self::default());
        };
        let text = URL_SAFE_NO_PAD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let names = text.as_ref().and_then(|text| text.split_once('/'));
        let (topic, subscription) =
            names.filter(|(topic, _)| topic.parse::<QueueName>().is_ok()).ok_or_else(|| bad("NextToken"))?;
        Ok(Self { topic: Some(topic.into()), subscription: subscription.into() })
    }

    fn write(reply: &mut Reply, topic: &QueueName, subscription: &str) {
        reply.plain("NextToken", URL_SAFE_NO_PAD.encode(format!("{topic}/{subscription}")));
    }
}

pub async fn list_topics(call: &Call<'_>, fields: &Fields<'_>, reply: &mut Reply) -> Result<()> {
    let (after, project) = (Cursor::read(fields)?.topic, call.own_project().await?);
    let listing =
        Listing { after, limit: PAGE_ITEMS + 1, only: Some(Queue::is_broadcast), ..Listing::default() };
    let topics = project.list_queues(&listing).await?;
    let mut shown = Vec::new();
    for (topic, _) in topics.iter().take(PAGE_ITEMS) {
        // `NAME.topic` hides a broadcast queue `NAME`.
        let is_hidden = |named: Arc<Queue>| named.id != topic.id;
        if topic.name.has_topic_suffix()
            || !project.topic(topic.name.topic()).await.ok().flatten().is_some_and(is_hidden)
        {
            shown.push(topic);
        }
    }
    reply.members("Topics", shown, |reply, topic| {
        reply.plain("TopicArn", call.arn(&project, &topic.name));
    });
    if topics.len() > PAGE_ITEMS {
        Cursor::write(reply, &topics[PAGE_ITEMS - 1].0.name, "");
    }
    Ok(())
}

pub async fn list_subscriptions(call: &Call<'_>, fields: &Fields<'_>, reply: &mut Reply) -> Result<()> {
    let (cursor, project) = (Cursor::read(fields)?, call.own_project().await?);
    let mut page = Page::default();
    if let Some(name) = cursor.topic.as_deref().and_then(|name| name.parse::<QueueName>().ok())
        && let Some(topic) = project.topic(name.topic()).await?
    {
        page.add(&project, &topic, &cursor.subscription).await?;
    }
    let has_subscriptions = |queue: &Queue| queue.is_broadcast() && !queue.links.is_empty();
    let mut listing = Listing {
        after: cursor.topic,
        limit: PAGE_ITEMS,
        only: Some(has_subscriptions),
        ..Listing::default()
    };
    while !page.is_overfull() {
        let topics = project.list_queues(&listing).await?;
        let Some((last, _)) = topics.last() else { break };
        listing.after = Some(last.name.to_string());
        for (topic, _) in &topics {
            page.add(&project, topic, "").await?;
        }
    }
    page.write(reply, |name| call.arn(&project, name));
    Ok(())
}

pub async fn list_subscriptions_by_topic(
    call: &Call<'_>,
    fields: &Fields<'_>,
    reply: &mut Reply,
) -> Result<()> {
    let (topic, mut page) = (call.topic(fields, "TopicArn").await?, Page::default());
    page.add(&topic.project, &topic.queue, &Cursor::read(fields)?.subscription).await?;
    page.write(reply, |_| topic.own_arn());
    Ok(())
}

#[derive(Default)]
struct Page(Vec<(QueueName, TopicSubscription)>);

impl Page {
    fn is_overfull(&self) -> bool {
        self.0.len() > PAGE_ITEMS
    }

    async fn add(&mut self, project: &Project<'_>, topic: &Queue, after: &str) -> Result<()> {
        if !self.is_overfull() {
            let all = project.topic_subscriptions(topic).await?.into_iter();
            let listed =
                all.filter(|one| one.name.as_str() > after && one.standing != Standing::Unsubscribed);
            self.0.extend(listed.map(|one| (topic.name.clone(), one)));
        }
        Ok(())
    }

    fn write<'a>(&'a self, reply: &mut Reply, arn_of: impl Fn(&'a QueueName) -> Arn<'a>) {
        reply.members("Subscriptions", self.0.iter().take(PAGE_ITEMS), |reply, (topic, subscription)| {
            let topic = arn_of(topic);
            match subscription.standing.is_confirmed() {
                true => reply.text("SubscriptionArn", &format!("{topic}:{}", subscription.id)),
                false => reply.plain("SubscriptionArn", "PendingConfirmation"),
            }
            reply.plain("Owner", topic.account);
            reply.plain("Protocol", subscription.protocol);
            reply.text("Endpoint", &endpoint(subscription, topic));
            reply.text("TopicArn", &topic.to_string());
        });
        if self.is_overfull() {
            let (topic, last) = &self.0[PAGE_ITEMS - 1];
            Cursor::write(reply, topic, last.name.as_str());
        }
    }
}
