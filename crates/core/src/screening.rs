//! Which of a batch's messages get past the filters on its route.
//!
//! A store has the filters judge a batch before it takes its lock, and then only looks their verdicts up.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::runtime::RuntimeFlavor::MultiThread;
use tokio::task::block_in_place;

use crate::filter_policy::Candidate;
use crate::{FilterPolicy, NewMessage, Stop};

/// In bytes times tests. Past it, the thread's other requests move to another, so that they are not held up.
const QUICK_WORK_MAX: usize = 1 << 20;

/// Some of a batch's messages, by their places in it. The embedded store logs this by position.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Selection {
    All,
    None,
    Some(Arc<[bool]>),
}

impl Selection {
    fn of(flags: impl Iterator<Item = bool> + Clone) -> Self {
        match (flags.clone().any(|flag| flag), flags.clone().all(|flag| flag)) {
            (false, _) => Self::None,
            (_, true) => Self::All,
            _ => Self::Some(flags.collect()),
        }
    }

    pub fn has(&self, place: usize) -> bool {
        match self {
            Self::All => true,
            Self::None => false,
            Self::Some(flags) => flags.get(place) == Some(&true),
        }
    }

    /// How many it has of a batch of this size.
    pub fn count(&self, size: usize) -> usize {
        match self {
            Self::All => size,
            Self::None => 0,
            Self::Some(flags) => flags.iter().filter(|flag| **flag).count(),
        }
    }

    /// The same of a batch that has only the messages at `places`.
    pub fn among(&self, places: &[usize]) -> Self {
        Self::of(places.iter().map(|&place| self.has(place)))
    }
}

/// What a batch brings to one stop of its route.
#[derive(Debug, Clone)]
pub struct Passage {
    pub taken: Selection,
    /// Those that came as far as a backlog's own filter, and no further.
    pub passed_over: Selection,
}

/// What each filter takes of one batch.
#[derive(Debug, Clone, Default)]
pub struct Verdicts(BTreeMap<u128, Selection>);

impl Verdicts {
    pub fn new<'a>(filters: &[Arc<FilterPolicy>], messages: impl Iterator<Item = &'a NewMessage>) -> Self {
        let messages: Vec<_> = messages.take_while(|_| !filters.is_empty()).collect();
        let bytes: usize = messages.iter().map(|message| message.size()).sum();
        let tests: usize = filters.iter().map(|filter| filter.tests()).sum();
        let has_workers = || Handle::try_current().is_ok_and(|handle| handle.runtime_flavor() == MultiThread);
        if bytes.saturating_mul(tests) > QUICK_WORK_MAX && has_workers() {
            return block_in_place(|| Self::judge(filters, messages));
        }
        Self::judge(filters, messages)
    }

    fn judge(filters: &[Arc<FilterPolicy>], messages: Vec<&NewMessage>) -> Self {
        let mut verdicts = BTreeMap::new();
        let candidates: Vec<_> = messages.into_iter().map(Candidate::new).collect();
        let mut flags = Vec::with_capacity(candidates.len());
        for filter in filters {
            verdicts.entry(filter.id()).or_insert_with(|| {
                flags.clear();
                flags.extend(candidates.iter().map(|candidate| filter.passes(candidate)));
                Selection::of(flags.iter().copied())
            });
        }
        Self(verdicts)
    }

    /// One for each stop, or none if there is no filter on the way. A filter that was set since the verdicts were
    /// made judges now.
    pub fn passages<'a>(
        &self,
        stops: &[Stop<'_>],
        messages: impl ExactSizeIterator<Item = &'a NewMessage>,
    ) -> Option<Vec<Passage>> {
        stops.iter().find(|stop| stop.filter.is_some())?;
        let filters = stops.iter().filter_map(|stop| stop.filter);
        let unheard: Vec<_> = filters.filter(|filter| !self.0.contains_key(&filter.id())).cloned().collect();
        let (places, late) = (0..messages.len(), Self::new(&unheard, messages));
        let mut passages = Vec::<Passage>::with_capacity(stops.len());
        for stop in stops {
            let offered = passages.get(stop.previous).map_or(&Selection::All, |passage| &passage.taken);
            let verdict =
                stop.filter.and_then(|filter| self.0.get(&filter.id()).or(late.0.get(&filter.id())));
            let (taken, passed_over) = match verdict.unwrap_or(&Selection::All) {
                Selection::All => (offered.clone(), Selection::None),
                Selection::None => (Selection::None, offered.clone()),
                verdict => [true, false]
                    .map(|wanted| {
                        Selection::of(places.clone().map(|at| offered.has(at) && verdict.has(at) == wanted))
                    })
                    .into(),
            };
            passages.push(Passage { taken, passed_over });
        }
        Some(passages)
    }
}
