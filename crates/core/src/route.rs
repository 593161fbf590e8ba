//! Which queues a message reaches through subscriptions.

use std::sync::Arc;

use crate::limits::ATTRIBUTES_MAX;
use crate::{Definitions, FilterPolicy, NewMessage, Queue, QueueName, Subscriber};

/// A queue that may get a copy.
#[derive(Clone, Copy)]
pub struct Stop<'a> {
    pub queue: &'a Queue,
    /// The longest delay on the way here.
    pub delay_seconds: u32,
    /// Above zero for a backlog that a copy may go straight past. If the backlog is empty, which only its store knows,
    /// the copy goes to so many of the stops that follow. Otherwise it stays here, and those stops are skipped.
    pub onward: usize,
    /// The place of the stop that leads here.
    pub(crate) previous: usize,
    /// A backlog's: that of its subscription.
    pub filter: Option<&'a Arc<FilterPolicy>>,
    /// The last on the way here. A copy that has one also gets an ID of its own.
    pub subscriber: Option<&'a Arc<Subscriber>>,
}

/// What may keep a whole batch from going straight past a backlog.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Hindrances {
    /// A broadcast queue cannot hold a message until it is due.
    pub any_delayed: bool,
    /// Raw delivery to SQS fails for such a message, and the subscription's loop sees to that.
    pub too_many_attributes: bool,
}

impl Hindrances {
    /// Of messages that are not delayed.
    pub fn of<'a>(mut messages: impl Iterator<Item = &'a NewMessage>) -> Self {
        let too_many_attributes = messages.any(|message| message.attributes.len() > ATTRIBUTES_MAX);
        Self { any_delayed: false, too_many_attributes }
    }
}

/// The stops of messages that enter `queue`, where they wait at least `delay_seconds`.
pub fn route<'a>(
    all: &'a impl Definitions,
    queue: &'a Queue,
    delay_seconds: u32,
    hindrances: Hindrances,
) -> Vec<Stop<'a>> {
    let mut stops = Vec::with_capacity(1 + 2 * queue.links.len());
    let first = Stop { queue, delay_seconds, onward: 0, previous: 0, filter: None, subscriber: None };
    enter(all, first, hindrances, &mut stops);
    stops
}

/// Those that [`Verdicts`](crate::Verdicts) should be made with.
pub fn filters_on(stops: &[Stop<'_>]) -> Vec<Arc<FilterPolicy>> {
    stops.iter().filter_map(|stop| stop.filter.cloned()).collect()
}

/// Links have no cycles and are bounded in number, so this ends.
fn enter<'a>(all: &'a impl Definitions, stop: Stop<'a>, hindrances: Hindrances, stops: &mut Vec<Stop<'a>>) {
    let (Stop { queue, delay_seconds, .. }, here) = (stop, stops.len());
    stops.push(stop);
    let named = |name: &Option<QueueName>| all.definition(&queue.project, name.as_ref()?);
    for link in queue.links.iter().filter(|link| !link.pending) {
        let Some(backlog) = named(&link.backlog).filter(|backlog| backlog.links.is_empty()) else { continue };
        let next = |queue: &'a Queue, previous, filter| Stop {
            queue,
            delay_seconds: delay_seconds.max(queue.settings.delay_seconds),
            onward: 0,
            previous,
            filter,
            subscriber: link.subscriber.as_ref().or(stop.subscriber),
        };
        let place = stops.len();
        stops.push(next(backlog, here, link.filter.as_ref()));
        let Some(target) = named(&link.to) else { continue };
        let must_wait = (target.is_broadcast() && (hindrances.any_delayed || delay_seconds > 0))
            || (hindrances.too_many_attributes && link.subscriber.as_ref().is_some_and(|to| to.is_raw));
        if !(link.held || backlog.settings.paused || must_wait) {
            enter(all, next(target, place, None), hindrances, stops);
            stops[place].onward = stops.len() - place - 1;
        }
    }
}
