//! The part of a subscription that a store enforces: which queues get a copy of a send, and what keeps that finite.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::limits::{FAN_OUT_MAX, QUEUE_FILTER_BYTES_MAX};
use crate::settings::MAX_RECEIVES_DEFAULT;
use crate::*;

/// The kind of the metadata document that holds the rest of a subscription.
pub const SUBSCRIPTION_KIND: &str = "subscription";

/// A subscription, as its queue's definition lists it.
///
/// A copy goes to the backlog. With `to`, it goes straight on to that queue, in the same step, unless the link is
/// held, the backlog is paused or has messages that must go first, the queue is missing, or it is a broadcast
/// queue and the message is delayed. Copies bypass deduplication and size limits, and wait out the longest delay
/// on their way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub name: SubscriptionName,
    /// Set if the subscription copies. The store makes this queue, and its dead-letter queue.
    pub backlog: Option<QueueName>,
    /// The queue that the subscription forwards to.
    pub to: Option<QueueName>,
    pub held: bool,
    /// Nobody has confirmed it, so it gets no copies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Arc<FilterPolicy>>,
    /// Set if it delivers as SNS does. The queue that it forwards to then need not exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subscriber: Option<Arc<Subscriber>>,
    /// Where its loop forwards what it cannot deliver. A store only keeps cycles from forming through it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redrive_to: Option<QueueName>,
}

impl Link {
    /// One that takes every message as it is.
    pub fn new(name: SubscriptionName, backlog: Option<QueueName>, to: Option<QueueName>) -> Self {
        Self {
            name,
            backlog,
            to,
            held: false,
            pending: false,
            filter: None,
            subscriber: None,
            redrive_to: None,
        }
    }

    /// What it takes in a server's memory, with its delivery loop.
    pub fn memory_bytes(&self) -> u64 {
        budget::SUBSCRIPTION_BYTES + self.filter.as_ref().map_or(0, |filter| filter.memory_bytes())
    }

    pub fn filter_bytes(&self) -> usize {
        self.filter.as_ref().map_or(0, |filter| filter.text().len())
    }
}

impl Queue {
    pub fn link(&self, name: &str) -> Option<&Link> {
        self.links.iter().find(|link| link.name.as_str() == name)
    }

    /// The queue with `link` in place of the one called `name`.
    pub fn relinked(&self, name: &SubscriptionName, link: Option<Link>) -> Self {
        let mut links: Vec<_> =
            self.links.iter().filter(|kept| kept.name != *name).cloned().chain(link).collect();
        links.sort_by(|a, b| a.name.cmp(&b.name));
        Self { links, revision: self.revision + 1, ..self.clone() }
    }

    /// Whether a send goes anywhere but into this queue.
    pub fn fans_out(&self) -> bool {
        self.is_broadcast() || self.links.iter().any(|link| link.backlog.is_some())
    }

    /// The metadata document of one of its subscriptions.
    pub fn subscription_document(&self, name: &SubscriptionName, value: Option<String>) -> Document {
        let key = format!("{}/{name}", self.id);
        Document { kind: SUBSCRIPTION_KIND.into(), project: self.project.clone(), key, value }
    }

    /// Fails for a queue that belongs to a subscription, which cannot be treated as `what` says.
    pub fn check_unowned(&self, what: &str) -> Result<()> {
        let Some(Owner { queue, subscription }) = &self.owner else { return Ok(()) };
        Err(Error::invalid(format!(
            "\"{}\" belongs to the subscription \"{subscription}\" of \"{queue}\", so it cannot be {what}",
            self.name
        )))
    }
}

impl Settings {
    /// What a new backlog of a queue with these settings has.
    pub(crate) fn for_backlog(&self, dead_letter_queue: QueueName) -> Self {
        let (dead_letter_queue, max_receives) = (Some(dead_letter_queue), Some(MAX_RECEIVES_DEFAULT));
        Self { dead_letter_queue, max_receives, ..Self::default() }.following(&Self::default(), self)
    }

    /// A backlog's settings once its subscription's queue has gone from `before` to `after`.
    pub(crate) fn following(&self, before: &Self, after: &Self) -> Self {
        fn follow<T: PartialEq>(own: T, before: T, after: T) -> T {
            if before == after { own } else { after }
        }
        let max_receives = follow(self.max_receives, before.max_receives, after.max_receives);
        Self {
            visibility_timeout_seconds: follow(
                self.visibility_timeout_seconds,
                before.visibility_timeout_seconds,
                after.visibility_timeout_seconds,
            ),
            retention_seconds: follow(
                self.retention_seconds,
                before.retention_seconds,
                after.retention_seconds,
            ),
            retry_delay: follow(self.retry_delay, before.retry_delay, after.retry_delay),
            paused: follow(self.paused, before.paused, after.paused),
            max_receives: self.max_receives.map(|_| max_receives.unwrap_or(MAX_RECEIVES_DEFAULT)),
            ..self.clone()
        }
    }
}

/// Refuses a cycle, a send that would reach too many subscriptions, and too much text in a queue's filters. `queues`
/// are all of one project's; of two with one name the later counts.
pub fn check_links<'a>(queues: impl Iterator<Item = &'a Queue>) -> Result<()> {
    let linked = queues.filter(|queue| !queue.links.is_empty());
    let links: BTreeMap<_, _> = linked.map(|queue| (&queue.name, &queue.links[..])).collect();
    for (name, links) in &links {
        if links.iter().map(Link::filter_bytes).sum::<usize>() > QUEUE_FILTER_BYTES_MAX {
            let text = format!(
                "the filters of \"{name}\" would have more than {QUEUE_FILTER_BYTES_MAX} bytes in all"
            );
            return Err(Error::invalid(text).in_field("filter"));
        }
    }
    links.keys().try_for_each(|&start| walk(&links, &mut vec![start], &mut 0))
}

fn walk<'a>(
    links: &BTreeMap<&QueueName, &'a [Link]>,
    path: &mut Vec<&'a QueueName>,
    reached: &mut usize,
) -> Result<()> {
    let own = links.get(path[path.len() - 1]).copied().unwrap_or_default();
    *reached += own.len();
    if *reached > FAN_OUT_MAX {
        let text = format!("a send to \"{}\" would reach more than {FAN_OUT_MAX} subscriptions", path[0]);
        return Err(Error::invalid(text));
    }
    let redrives: BTreeSet<_> = own.iter().filter_map(|link| link.redrive_to.as_ref()).collect();
    for to in own.iter().filter_map(|link| link.to.as_ref()).chain(redrives) {
        if let Some(start) = path.iter().position(|&name| name == to) {
            let names: Vec<_> = path[start..].iter().chain([&to]).map(|name| name.as_str()).collect();
            return Err(Error::invalid(format!(
                "messages would go round in a cycle: {}",
                names.join(" to ")
            ))
            .in_field("toQueue"));
        }
        path.push(to);
        walk(links, path, reached)?;
        path.pop();
    }
    Ok(())
}
