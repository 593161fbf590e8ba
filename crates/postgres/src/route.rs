//! The way of a call's messages through subscriptions, as `pick_stops` takes it.

use std::sync::Arc;

use ackq_core::*;

use crate::catalog::Catalog;
use crate::database::{Call, call};
use crate::page::to_json;
use crate::plan::{Plan, key};

/// What each copy adds to the weight of its request.
const COPY_WEIGHT: usize = 128;

/// What is known of a route before a request's turn.
#[derive(Default)]
pub struct Outlook {
    /// They judge before the request joins a lane, so that none waits for them.
    pub filters: Vec<Arc<FilterPolicy>>,
    /// Of the copies of one message that no filter passes over.
    pub weight: usize,
}

impl Outlook {
    pub fn of(catalog: &Catalog, queue: &Queue) -> Self {
        let stops = route(catalog, queue, 0, Hindrances::default());
        let copies = stops.iter().filter(|stop| stop.onward == 0).count();
        Self { filters: filters_on(&stops), weight: copies * COPY_WEIGHT }
    }
}

/// One of the batches that share a call.
pub struct Screened {
    pub size: usize,
    /// None if there is no filter on the way.
    pub passages: Option<Vec<Passage>>,
}

#[derive(Default)]
pub struct Route {
    queues: Vec<i64>,
    delays: Vec<i32>,
    spans: Vec<i32>,
    taken_masks: Vec<Option<Vec<u8>>>,
    passed_over_masks: Vec<Option<Vec<u8>>>,
    subscribers: Vec<Option<Vec<u8>>>,
    are_numbered: Vec<bool>,
}

impl Route {
    /// Has the transaction lock the stops that any message comes to. `is_numbered` if they are sent to a FIFO topic.
    pub fn new(
        plan: &mut Plan<'_>,
        stops: &[Stop<'_>],
        batches: &[Screened],
        is_numbered: bool,
    ) -> Result<Self> {
        let passages = |place: usize| {
            batches.iter().filter_map(move |batch| Some((&batch.passages.as_ref()?[place], batch.size)))
        };
        let is_missed =
            |passage: &Passage| passage.taken == Selection::None && passage.passed_over == Selection::None;
        let is_reached = |&place: &usize| {
            batches.iter().any(|batch| batch.passages.as_ref().is_none_or(|all| !is_missed(&all[place])))
        };
        let reached: Vec<_> = (0..stops.len()).filter(is_reached).collect();
        let mut route = Self::default();
        for (index, &place) in reached.iter().enumerate() {
            let Stop { queue, delay_seconds, onward, subscriber, .. } = stops[place];
            plan.stop(queue)?;
            route.queues.push(key(queue.id));
            route.delays.push(delay_seconds as i32);
            route.spans.push(reached[index + 1..].partition_point(|&later| later <= place + onward) as i32);
            let taken = passages(place).map(|(passage, size)| (&passage.taken, size));
            route.taken_masks.push(mask_unless(&Selection::All, taken));
            let passed_over = passages(place).map(|(passage, size)| (&passage.passed_over, size));
            route.passed_over_masks.push(mask_unless(&Selection::None, passed_over));
            route.subscribers.push(subscriber.map(to_json));
            route.are_numbered.push(is_numbered && subscriber.is_some_and(|to| to.topic.is_fifo_topic()));
        }
        Ok(route)
    }

    /// Adds the route's arguments of `send` or `forward`. An empty one is for a queue that copies nothing.
    pub fn add_to(self, mut call: Call<'_>) -> Call<'_> {
        let Self { queues, delays, spans, taken_masks, passed_over_masks, subscribers, are_numbered } = self;
        let queues = Some(queues).filter(|queues| !queues.is_empty());
        let own = call!("", queues, delays, spans, taken_masks, passed_over_masks, subscribers, are_numbered);
        call.arguments.extend(own.arguments);
        call
    }
}

/// A bit for each message of the batches, in the order of `get_bit`; or none if each selection is the `usual` one.
fn mask_unless<'a>(
    usual: &Selection,
    batches: impl Iterator<Item = (&'a Selection, usize)> + Clone,
) -> Option<Vec<u8>> {
    batches.clone().find(|(selection, _)| *selection != usual)?;
    let flags: Vec<_> =
        batches.flat_map(|(selection, size)| (0..size).map(|place| selection.has(place))).collect();
    Some(
        flags
            .chunks(8)
            .map(|flags| flags.iter().rfold(0, |byte, &flag| byte << 1 | u8::from(flag)))
            .collect(),
    )
}
