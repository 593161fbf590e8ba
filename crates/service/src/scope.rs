//! Keeps a narrowed token to its queues, also where a call would reach others indirectly.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use ackq_core::*;

use super::Project;
use super::directory::Token;

const PAGE_QUEUES: usize = 1000;
const QUEUE_ID_START: &str = "que_";

pub(super) type Listed = Vec<(Arc<Queue>, QueueStats)>;

/// A project's queues, and how their dead letters flow.
pub struct Survey {
    pub queues: Listed,
    pub sources: HashMap<QueueName, usize>,
    /// Those that lack their dead-letter queue.
    pub stranded: HashSet<QueueId>,
}

fn count_sources(queues: &Listed) -> HashMap<QueueName, usize> {
    let mut sources = HashMap::new();
    for target in queues.iter().filter_map(|(queue, _)| queue.settings.dead_letter_queue.as_ref()) {
        *sources.entry(target.clone()).or_default() += 1;
    }
    sources
}

/// Where a queue's messages move to by themselves.
fn destinations(settings: &Settings) -> [Option<&QueueName>; 2] {
    [settings.dead_letter_queue.as_ref(), settings.archive_queue.as_ref()]
}

impl Token {
    fn matches(&self, name: &str) -> bool {
        self.document.queues.iter().any(|pattern| pattern.matches(name))
    }

    /// A backlog holds copies of its subscription's queue, so that queue's name decides and not its own.
    pub fn covers(&self, queue: &Queue) -> bool {
        self.matches(queue.owner.as_ref().map_or(&queue.name, |owner| &owner.queue).as_str())
    }

    /// How the names of its queues start. A backlog is named after its queue's ID, or its name's stem.
    fn name_starts(&self, with_backlogs: bool) -> Vec<&str> {
        let prefixes = self.document.queues.iter().map(QueuePattern::prefix);
        if !with_backlogs {
            return prefixes.collect();
        }
        prefixes.map(QueueName::stem).chain([QUEUE_ID_START]).collect()
    }

    /// What a look-up tells this token. Outside its queues, that is the same whether there is one or not.
    pub fn screen(&self, asked: &str, found: Result<Arc<Queue>>) -> Result<Arc<Queue>> {
        match found {
            Ok(queue) if self.covers(&queue) => {
                self.note_covered(queue.id);
                Ok(queue)
            }
            Err(error) if error.code != ErrorCode::QueueNotFound || self.matches(asked) => Err(error),
            _ => Err(self.refusal(&format!("the queue {}", quoted(asked)))),
        }
    }

    fn refusal(&self, what: &str) -> Error {
        let patterns: Vec<_> = self.document.queues.iter().map(QueuePattern::as_str).collect();
        let text = format!(
            "the token \"{}\" is narrowed to {} and cannot reach {what}",
            self.name,
            patterns.join(", ")
        );
        Error::new(ErrorCode::Forbidden, text)
    }
}

impl Project<'_> {
    /// Fails unless the caller reaches the queue of this name, or would once it is made.
    pub(super) async fn check_reaches(&self, name: &QueueName) -> Result<()> {
        let Some(token) = self.caller.narrowed() else { return Ok(()) };
        let reaches =
            self.queue_named(name).await?.map_or(token.matches(name.as_str()), |queue| token.covers(&queue));
        if reaches { Ok(()) } else { Err(token.refusal(&format!("the queue \"{name}\""))) }
    }

    /// A dead-letter queue or an archive that someone else chose may stay.
    pub(super) async fn check_destinations(&self, before: &Settings, after: &Settings) -> Result<()> {
        for (earlier, name) in destinations(before).into_iter().zip(destinations(after)) {
            if let Some(name) = name.filter(|_| name != earlier) {
                self.check_reaches(name).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn check_redrive(&self, queue: &Queue, plan: &RedrivePlan) -> Result<()> {
        let Some(token) = self.caller.narrowed() else { return Ok(()) };
        if let Some(to) = plan.to.as_ref().or(plan.filter.source.as_ref()) {
            return self.check_reaches(to).await;
        }
        let refusal =
            || token.refusal("every queue that these messages could go back to; name a destination");
        // Messages may arrive between this check and the start, so the queues that can move any here count too.
        let (here, all) = (Some(queue.name.clone()), Listing { backlogs: true, ..Listing::default() });
        let mut senders = self.all_queues(Listing { dead_letter_queue: here.clone(), ..all.clone() }).await?;
        senders.extend(self.all_queues(Listing { archive_queue: here, ..all }).await?);
        let mut sources: Vec<_> = senders.into_iter().map(|(queue, _)| queue.name.clone()).collect();
        let summary = self.summarize(queue, &Filter { limit: None, ..plan.filter.clone() }).await?;
        if summary.other > 0 {
            return Err(refusal());
        }
        sources.extend(summary.groups.into_iter().filter_map(|row| row.source_queue));
        sources.sort();
        sources.dedup();
        for source in &sources {
            let hide_name = |error: Error| if error.code == ErrorCode::Forbidden { refusal() } else { error };
            self.check_reaches(source).await.map_err(hide_name)?;
        }
        Ok(())
    }

    /// How many queues send their dead letters to each queue, or to `only`. Those beyond a narrowed token count too:
    /// their dead letters are within its reach, and name them.
    pub async fn dead_letter_sources(&self, only: Option<&QueueName>) -> Result<HashMap<QueueName, usize>> {
        let listing = Listing { dead_letter_queue: only.cloned(), backlogs: true, ..Listing::default() };
        Ok(count_sources(&self.all_queues(listing).await?))
    }

    /// All queues that the caller reaches, with [`Self::dead_letter_sources`].
    pub async fn survey(&self) -> Result<Survey> {
        let mut queues = self.all_queues(Listing { backlogs: true, ..Listing::default() }).await?;
        let sources = count_sources(&queues);
        let kinds: HashMap<_, _> = queues.iter().map(|(queue, _)| (&queue.name, queue.kind)).collect();
        let stranded = queues.iter().filter(|(queue, _)| {
            queue.settings.dead_letter_queue.as_ref().is_some_and(|name| kinds.get(name) != Some(&queue.kind))
        });
        let stranded = stranded.map(|(queue, _)| queue.id).collect();
        queues.retain(|(queue, _)| self.caller.narrowed().is_none_or(|token| token.covers(queue)));
        Ok(Survey { queues, sources, stranded })
    }

    /// Whether its dead-letter queue was deleted, or made anew with another type.
    pub async fn lacks_dead_letter_queue(&self, queue: &Queue) -> Result<bool> {
        let Some(name) = &queue.settings.dead_letter_queue else { return Ok(false) };
        Ok(self.queue_named(name).await?.is_none_or(|target| target.kind != queue.kind))
    }

    /// All that `listing` selects, whatever its limit and whoever asks.
    pub(super) async fn all_queues(&self, listing: Listing) -> Result<Listed> {
        self.collect(Listing { limit: usize::MAX, ..listing }, |_| true).await
    }

    pub(super) async fn list_covered(&self, token: &Token, listing: &Listing) -> Result<Listed> {
        let mut found = BTreeMap::new();
        for start in token.name_starts(listing.backlogs) {
            let mut prefixes = [start, &listing.prefix];
            prefixes.sort_by_key(|prefix| prefix.len());
            if prefixes[1].starts_with(prefixes[0]) {
                let part = Listing { prefix: prefixes[1].into(), ..listing.clone() };
                let part = self.collect(part, |queue| token.covers(queue)).await?;
                found.extend(part.into_iter().map(|listed| (listed.0.name.clone(), listed)));
            }
        }
        Ok(found.into_values().take(listing.limit).collect())
    }

    /// Reads pages until it has at least `listing.limit` queues that are wanted, or all there are.
    async fn collect(&self, listing: Listing, is_wanted: impl Fn(&Queue) -> bool) -> Result<Listed> {
        let (most, mut found) = (listing.limit, Vec::new());
        let mut listing = Listing { limit: most.min(PAGE_QUEUES), ..listing };
        loop {
            let page = self.service.store.list_queues(self.name(), &listing).await?;
            let is_last = page.len() < listing.limit;
            listing.after = page.last().map(|(queue, _)| queue.name.to_string());
            found.extend(page.into_iter().filter(|(queue, _)| is_wanted(queue)));
            if is_last || found.len() >= most {
                return Ok(found);
            }
        }
    }

    /// A handle of a queue that the token does not reach fails alone.
    pub(super) async fn settle_covered(
        &self,
        token: &Token,
        handles: &[Handle],
        how: &Settlement,
    ) -> Result<Vec<Failure>> {
        let (mut allowed, mut places, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for (index, handle) in handles.iter().enumerate() {
            if !token.is_known_to_cover(handle.queue) {
                let refusal = match self.service.store.queue(self.name(), &handle.queue.to_string()).await {
                    Ok(queue) if queue.id == handle.queue && token.covers(&queue) => None,
                    Ok(_) => Some(token.refusal("this handle's queue")),
                    Err(error) if error.code == ErrorCode::QueueNotFound => Some(error),
                    Err(error) => return Err(error),
                };
                if let Some(error) = refusal {
                    failures.push(Failure { index, error });
                    continue;
                }
                token.note_covered(handle.queue);
            }
            allowed.push(*handle);
            places.push(index);
        }
        let refused = self.service.store.settle(self.name(), &allowed, how).await?;
        failures
            .extend(refused.into_iter().map(|failure| Failure { index: places[failure.index], ..failure }));
        failures.sort_by_key(|failure| failure.index);
        Ok(failures)
    }
}
