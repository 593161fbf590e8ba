//! Takes a send, or a forwarded message, to every queue and live reader that gets a copy. All share one body.

use std::sync::Arc;

use ackq_core::*;

use super::copies::subscribed;
use super::group_table::hash_of_group;
use super::packed::Packed;
use super::record::{Arrival, Grouping, Record, Share};
use super::slot::{Slot, subscriber_weight};
use super::{QueueState, Rules};

/// What a command that sends to a queue should be prepared for.
#[derive(Default)]
pub struct Outlook {
    /// How many would keep a message that no filter passes over.
    pub queues: usize,
    /// A generous estimate of what such a message adds to a checkpoint.
    pub index_bytes: u64,
    pub filters: Vec<Arc<FilterPolicy>>,
}

/// Where the messages of one command go.
#[derive(Default)]
pub struct Routes {
    /// The number of messages.
    size: usize,
    shares: Vec<Share>,
    /// Broadcast queues that have readers, and how many.
    live: Vec<(QueueId, u32, Option<Arc<Subscriber>>, Selection)>,
    /// Backlogs that messages go straight past, or whose filters pass some over. Only the former have any as `taken`.
    passed: Vec<(QueueId, Passage)>,
    /// Queues that share the bodies, and have their messages already.
    served: usize,
    /// Without filters, every message goes everywhere.
    are_filtered: bool,
    are_numbered: bool,
}

impl Routes {
    pub fn lead_anywhere(&self) -> bool {
        !(self.shares.is_empty() && self.live.is_empty())
    }

    /// How many queues keep the message at this place in the batch.
    pub fn queues_of(&self, place: usize) -> usize {
        match self.are_filtered {
            true => self.shares.iter().filter(|share| share.selection.has(place)).count(),
            false => self.shares.len(),
        }
    }

    /// The same, with the live readers that get it.
    pub fn receivers_of(&self, place: usize) -> u32 {
        let live = self.live.iter().filter(|(.., selection)| selection.has(place));
        self.queues_of(place) as u32 + live.map(|(_, readers, ..)| readers).sum::<u32>()
    }

    /// The routes of just the messages at `places`, which rise.
    pub(super) fn among(mut self, places: &[usize]) -> Self {
        if self.are_filtered && places.len() < self.size {
            let shares = self.shares.iter_mut().map(|share| &mut share.selection);
            let live = self.live.iter_mut().map(|(.., selection)| selection);
            let passed = self
                .passed
                .iter_mut()
                .flat_map(|(_, passage)| [&mut passage.taken, &mut passage.passed_over]);
            shares.chain(live).chain(passed).for_each(|selection| *selection = selection.among(places));
        }
        Self { size: places.len(), ..self }
    }

    /// Without the queue that the messages were sent to.
    pub(super) fn past_first(mut self) -> Self {
        self.shares.remove(0);
        Self { served: 1, ..self }
    }
}

impl Rules {
    pub fn outlook(&self, queue: QueueId) -> Result<Outlook> {
        let stops = route(self, &self.queue(queue)?.definition, 0, Hindrances::default());
        let ends = || stops.iter().filter(|stop| stop.onward == 0 && !stop.queue.is_broadcast());
        let weight = |stop: &Stop<'_>| {
            let annotations = stop.subscriber.map_or(0, |subscriber| 16 + subscriber_weight(subscriber));
            Slot { group: 1, ..Slot::default() }.weight() + annotations as u64
        };
        Ok(Outlook {
            queues: ends().count(),
            index_bytes: ends().map(weight).sum(),
            filters: filters_on(&stops),
        })
    }

    pub fn forward_outlook(&self, project: &ProjectName, to: &QueueName) -> Result<Outlook> {
        self.outlook(self.target(project, to)?.definition.id)
    }

    fn target(&self, project: &ProjectName, name: &QueueName) -> Result<&QueueState> {
        self.named(project, name.as_str()).ok_or_else(|| Error::queue_not_found(name))
    }

    pub(super) fn send_routes(&self, queue: &QueueState, batch: &Batch) -> Routes {
        let stops = route(self, &queue.definition, 0, batch.hindrances());
        let routes = self.routes(&stops, batch.passages(&stops), batch.messages().len());
        Routes { are_numbered: queue.definition.name.is_fifo_topic(), ..routes }
    }

    /// The routes of messages that are forwarded to the queue `to`, and until when they are hidden there.
    pub(super) fn forward_routes(
        &self,
        project: &ProjectName,
        to: &QueueName,
        contents: &[NewMessage],
        verdicts: &Verdicts,
    ) -> Result<(Routes, Timestamp)> {
        let target = &self.target(project, to)?.definition;
        let delay_seconds = target.settings.delay_seconds;
        let hindrances = Hindrances { any_delayed: delay_seconds > 0, ..Hindrances::of(contents.iter()) };
        let stops = route(self, target, 0, hindrances);
        let routes = self.routes(&stops, verdicts.passages(&stops, contents.iter()), contents.len());
        Ok((routes, self.visible_after(delay_seconds)))
    }

    fn routes(&self, stops: &[Stop<'_>], passages: Option<Vec<Passage>>, size: usize) -> Routes {
        let mut routes = Routes { size, are_filtered: passages.is_some(), ..Routes::default() };
        let mut next = 0;
        while let Some(&Stop { queue: definition, delay_seconds, onward, subscriber, .. }) = stops.get(next) {
            let whole = Passage { taken: Selection::All, passed_over: Selection::None };
            let Passage { taken, passed_over } = passages.as_ref().map_or(whole, |all| all[next].clone());
            let queue = &self.queues[&definition.id];
            let goes_past =
                taken != Selection::None && onward > 0 && queue.backlog.states.counts().total() == 0;
            next += if goes_past { 1 } else { 1 + onward };
            if goes_past || passed_over != Selection::None {
                let taken = if goes_past { taken.clone() } else { Selection::None };
                routes.passed.push((definition.id, Passage { taken, passed_over }));
            }
            if goes_past || taken == Selection::None {
                continue;
            }
            if !definition.is_broadcast() {
                let arrival = Arrival {
                    queue: definition.id,
                    first_seq: queue.next_seq,
                    grouping: if definition.is_fifo() { Grouping::Fifo } else { Grouping::Kept },
                    visible_at: self.visible_after(delay_seconds),
                };
                routes.shares.push(Share { arrival, selection: taken, subscriber: subscriber.cloned() });
            } else if queue.readers > 0 {
                routes.live.push((definition.id, queue.readers, subscriber.cloned(), taken));
            }
        }
        routes
    }

    fn visible_after(&self, delay_seconds: u32) -> Timestamp {
        if delay_seconds == 0 { Timestamp::default() } else { self.now.plus_seconds(delay_seconds) }
    }

    /// There need be no slots if the routes lead nowhere.
    pub(super) fn distribute(&mut self, mut slots: Vec<Slot>, routes: Routes) {
        let count = |selection: &Selection| selection.count(routes.size) as u64;
        for (id, Passage { taken, passed_over }) in &routes.passed {
            self.queues.entry(*id).and_modify(|backlog| {
                backlog.passed_on += count(taken);
                backlog.passed_over += count(passed_over);
            });
        }
        for (id, _, subscriber, selection) in
            routes.live.iter().filter(|(.., selection)| *selection != Selection::None)
        {
            let selected = slots.iter().enumerate().filter(|(place, _)| selection.has(*place));
            let unordered = |(_, slot): (_, &Slot)| {
                let own = subscriber.as_ref().map(|to| subscribed(slot, to, routes.are_numbered, &mut None));
                let annotations = own.or_else(|| slot.annotations.clone());
                Slot { group: 0, priority: Priority::DEFAULT, annotations, ..slot.clone() }
            };
            self.effects.broadcasts.push((*id, selected.map(unordered).collect()));
        }
        if routes.shares.is_empty() {
            return;
        }
        for (place, slot) in slots.iter_mut().enumerate() {
            slot.share_among(slot.sharers() * (routes.queues_of(place) + routes.served).max(1));
        }
        let mut to = routes.shares;
        to.iter().for_each(|share| {
            self.tally(share.arrival.queue, |totals| totals.sent += count(&share.selection))
        });
        // A queue that is reached by two routes gets two copies.
        to.sort_by_key(|share| share.arrival.queue);
        for same in to.chunk_by_mut(|a, b| a.arrival.queue == b.arrival.queue) {
            let mut earlier = 0;
            for share in same {
                share.arrival.first_seq += earlier;
                earlier += count(&share.selection);
            }
        }
        self.emit(Record::Distributed { slots: Packed::new(&slots), are_numbered: routes.are_numbered, to });
    }

    /// Sends on messages that the same command removes from their queues.
    pub(super) fn forward(
        &mut self,
        held: &[(&Handle, Slot)],
        group: Option<&str>,
        routes: Routes,
        visible_at: Timestamp,
    ) {
        let (group, aged_from) = (hash_of_group(group), self.now);
        let afresh = |(_, slot): &(&Handle, Slot)| {
            let Slot { place, other_sharers, sent_at, priority, .. } = *slot;
            let mut fresh = Slot {
                place,
                other_sharers,
                sent_at,
                aged_from,
                group,
                priority,
                visible_at,
                ..Slot::default()
            };
            fresh.set_annotations(slot.identity());
            fresh
        };
        self.distribute(held.iter().map(afresh).collect(), routes);
    }

    /// Live readers are not stored, so this needs no record.
    pub fn set_readers(&mut self, id: QueueId, readers: u32, feed_bytes: u64) {
        if let Some(queue) = self.queues.get_mut(&id) {
            self.ledgers.track(queue, |queue| (queue.readers, queue.feed_bytes) = (readers, feed_bytes));
        }
    }
}
