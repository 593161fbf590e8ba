//! Walks a queue for a peek, a summary, a filtered purge or a redrive, a page at a time and outside the lock.

use std::ops::Range;
use std::sync::Arc;

use ackq_core::limits::{BATCH_BYTES_MAX, BATCH_ITEMS_MAX};
use ackq_core::*;

use super::bodies;
use super::shared::Shared;
use super::space::Need;
use crate::log::Content;
use crate::rules::{Portion, Slot, hash_of_group};

const PAGE_PORTIONS: usize = 16;
const PAGE_BYTES: usize = 2 << 20;

pub struct Search {
    queue: QueueId,
    filter: Filter,
    seqs: Range<u64>,
    /// How many more hits there can be.
    left: u64,
    /// Hits may be dense, so a page reads few bodies at first, and twice as many each time.
    bodies_max: usize,
    wants_content: bool,
    sound_only: bool,
    skips_replays: bool,
    stretch: Option<Stretch>,
}

/// The part of the queue that the next page is of.
struct Stretch {
    /// Each with the first `seq` past it.
    portions: Vec<(Portion, u64)>,
    now: Timestamp,
    /// Its bodies are on disk once this is. A message that replaced another by its key is newer than its `seq`.
    frame: u64,
    _pin: Arc<()>,
}

pub struct Hit {
    pub slot: Slot,
    pub state: MessageState,
    content: Option<Content>,
    now: Timestamp,
}

impl Search {
    /// All of `seqs` must be on disk.
    pub fn new(queue: QueueId, mut filter: Filter, seqs: Range<u64>) -> Self {
        filter.id.sort_unstable();
        filter.id.dedup();
        let ids = (!filter.id.is_empty()).then_some(filter.id.len() as u64);
        // An ID is looked for until it is found once, unless a limit asks for more: copies share theirs.
        let left = filter.limit.or(ids).unwrap_or(u64::MAX);
        let seqs = filter.bound(seqs);
        Self {
            queue,
            filter,
            seqs,
            left,
            bodies_max: 16,
            wants_content: false,
            sound_only: false,
            skips_replays: false,
            stretch: None,
        }
    }

    /// Leaves out messages that are set aside.
    pub fn sound_only(self) -> Self {
        Self { sound_only: true, ..self }
    }

    /// Leaves out all that a redrive does not take.
    pub fn for_redrive(self, copy: bool) -> Self {
        Self { skips_replays: copy, ..self.sound_only() }
    }

    pub fn next_seq(&self) -> u64 {
        self.seqs.start
    }

    pub fn is_done(&self) -> bool {
        self.seqs.is_empty() || self.left == 0
    }

    /// Takes the next stretch of the queue, and gives the frame that must be synced before its page is read.
    pub fn prepare(&mut self, shared: &Shared) -> Result<u64> {
        if let Some(stretch) = &self.stretch {
            return Ok(stretch.frame);
        }
        shared.with(|state| {
            let backlog = &state.rules.queue(self.queue)?.backlog;
            let portions = backlog.portions_from(self.seqs.start).take(PAGE_PORTIONS).collect();
            let frame = if backlog.states.keys.messages() > 0 { state.flush() } else { 0 };
            self.stretch = Some(Stretch { portions, now: state.rules.now, frame, _pin: state.pin.clone() });
            Ok(frame)
        })
    }

    /// Up to `most` further hits, or none if the prepared stretch has none. May wait for the disk.
    pub fn page(&mut self, shared: &Shared, most: usize) -> Result<Vec<Hit>> {
        let Some(Stretch { portions, now, _pin, .. }) = self.stretch.take() else { return Ok(Vec::new()) };
        let most = most.min(self.left.try_into().unwrap_or(usize::MAX));
        let Filter { id, group, contains, .. } = &self.filter;
        let tests_content = !id.is_empty() || group.is_some() || contains.is_some();
        let reads = tests_content || self.wants_content;
        // Format 1 kept no hash of the group in a standard queue.
        let group = hash_of_group(group.as_deref());
        let may_be_in_group = |slot: &Slot| group == 0 || slot.group == 0 || slot.group == group;

        let slots_max = if tests_content { most.max(self.bodies_max) } else { most };
        self.bodies_max = slots_max.saturating_mul(2);

        let (mut slots, mut bytes) = (Vec::new(), 0);
        let mut end =
            portions.get(PAGE_PORTIONS - 1).map_or(self.seqs.end, |(_, end)| self.seqs.end.min(*end));
        for (portion, portion_end) in &portions {
            let visited = shared.reader.for_each_slot(portion, |slot| {
                if (self.seqs.start..end).contains(&slot.seq)
                    && may_be_in_group(slot)
                    && self.slot_passes(slot, now)
                {
                    slots.push(slot.clone());
                    bytes +=
                        slot.annotations_weight() as usize + if reads { slot.place.len as usize } else { 0 };
                    if bytes >= PAGE_BYTES || slots.len() >= slots_max {
                        end = slot.seq + 1;
                    }
                }
            });
            visited.map_err(|error| shared.unreadable(error))?;
            if end <= *portion_end {
                break;
            }
        }
        let mut contents =
            if reads { shared.read_contents(self.queue, &slots)? } else { Vec::new() }.into_iter();
        let mut hits = Vec::new();
        for slot in slots {
            let content = contents.next().flatten().filter(|_| !slot.is_damaged());
            if tests_content && !content.as_ref().is_some_and(|content| self.content_passes(content)) {
                continue;
            }
            let state = if reads && content.is_none() { MessageState::Damaged } else { slot.state(now) };
            let seq = slot.seq;
            hits.push(Hit { slot, state, content: content.filter(|_| self.wants_content), now });
            if hits.len() >= most {
                end = seq + 1;
                break;
            }
        }
        // An archive has an ID once more for each time that its message was replayed.
        let counts = |hit: &&Hit| self.filter.limit.is_some() || !hit.slot.is_archived();
        (self.seqs.start, self.left) =
            (end, self.left.saturating_sub(hits.iter().filter(counts).count() as u64));
        Ok(hits)
    }

    fn slot_passes(&self, slot: &Slot, now: Timestamp) -> bool {
        let filter @ Filter { state, error_contains, since, until, .. } = &self.filter;
        let is_skipped = (self.sound_only && slot.is_damaged())
            || (self.skips_replays && slot.is_archived() && slot.is_replay());
        !is_skipped
            && state.is_none_or(|state| slot.state(now) == state)
            && since.is_none_or(|since| slot.sent_at >= since)
            && until.is_none_or(|until| slot.sent_at < until)
            && filter
                .exact_source()
                .is_none_or(|source| slot.source().map_or("", QueueName::as_str) == source)
            && filter.exact_error().is_none_or(|error| slot.reason().map_or("", |reason| &**reason) == error)
            && error_contains
                .as_ref()
                .is_none_or(|text| slot.reason().is_some_and(|reason| reason.contains(text)))
    }

    fn content_passes(&self, content: &Content) -> bool {
        let Filter { id, group, contains, .. } = &self.filter;
        (id.is_empty() || id.binary_search(&content.id).is_ok())
            && (group.is_none() || content.group.as_deref() == group.as_deref())
            && contains.as_ref().is_none_or(|text| content.body.contains(text))
    }

    /// The next page, read where it holds up no other request. None at the end.
    pub async fn next_page(self, shared: &Arc<Shared>, most: usize) -> Result<Option<(Self, Vec<Hit>)>> {
        let mut search = self;
        if search.is_done() {
            // What it did not find may be missing through a removal that is not on disk yet.
            return shared.look(|_| Ok(None)).await;
        }
        shared.stored(search.prepare(shared)?).await?;
        shared.offload(move |shared| search.page(shared, most).map(|hits| Some((search, hits)))).await
    }
}

impl Shared {
    /// A search of the messages that are in the queue now.
    pub async fn search(self: &Arc<Self>, queue: QueueId, filter: &Filter, first_seq: u64) -> Result<Search> {
        filter.check()?;
        self.catch_up(queue).await?;
        let end_seq = self.look(|state| Ok(state.rules.queue(queue)?.next_seq)).await?;
        Ok(Search::new(queue, filter.clone(), first_seq..end_seq))
    }

    pub async fn peek(
        self: &Arc<Self>,
        queue: &Queue,
        filter: &Filter,
        cursor: Option<u64>,
    ) -> Result<Peeked> {
        let most = filter.limit.unwrap_or(u64::MAX).min(BATCH_ITEMS_MAX as u64) as usize;
        filter.check()?;
        let unlimited = Filter { limit: None, ..filter.clone() };
        let search = self.search(queue.id, &unlimited, cursor.map_or(0, |seq| seq.saturating_add(1))).await?;
        let mut search = Search { wants_content: true, ..search };
        let (mut messages, mut bytes, mut last_seq) = (Vec::new(), 0, None);
        // One hit more than the page holds shows whether there is a next page.
        while let Some((rest, hits)) = search.next_page(self, most + 1 - messages.len()).await? {
            for Hit { slot, content, now, .. } in hits {
                bytes += slot.place.len as usize;
                if messages.len() == most || bytes > BATCH_BYTES_MAX {
                    return Ok(Peeked { messages, next_cursor: last_seq });
                }
                messages.push(bodies::peeked(&slot, content, queue.kind, now));
                last_seq = Some(slot.seq);
            }
            search = rest;
        }
        Ok(Peeked { messages, next_cursor: None })
    }

    pub async fn purge(self: &Arc<Self>, queue: QueueId, filter: &Filter) -> Result<u64> {
        if filter.is_everything_so_far() {
            self.catch_up(queue).await?;
            let whole = self.change(Need::Drain, |state| {
                let all = 0..state.rules.queue(queue)?.next_seq;
                (filter.bound(all.clone()) == all).then(|| state.rules.purge(queue)).transpose()
            });
            if let Some(purged) = whole.await? {
                return Ok(purged);
            }
        }
        self.admitted(Need::Drain, |_| Ok(())).await?;
        let (mut search, mut purged) = (self.search(queue, filter, 0).await?, 0);
        while let Some((rest, hits)) = search.next_page(self, usize::MAX).await? {
            if !hits.is_empty() {
                let found = || hits.iter().map(|hit| &hit.slot);
                purged += self.change(Need::Drain, |state| state.rules.remove(queue, found())).await?;
            }
            search = rest;
        }
        Ok(purged)
    }

    pub async fn start_redrive(self: &Arc<Self>, queue: QueueId, plan: RedrivePlan) -> Result<Redrive> {
        self.admitted(Need::Work, |state| state.rules.check_redrive(queue, &plan)).await?;
        let (seqs, total) = if plan.filter.is_everything() && !plan.copy {
            self.catch_up(queue).await?;
            self.look(|state| {
                state
                    .rules
                    .queue(queue)
                    .map(|queue| (0..queue.next_seq, queue.backlog.states.counts().total()))
            })
            .await?
        } else {
            let (mut search, mut seqs, mut total) =
                (self.search(queue, &plan.filter, 0).await?.for_redrive(plan.copy), 0..0, 0);
            while let Some((rest, hits)) = search.next_page(self, usize::MAX).await? {
                if let (Some(first), Some(last)) = (hits.first(), hits.last()) {
                    seqs = if total == 0 { first.slot.seq } else { seqs.start }..last.slot.seq + 1;
                }
                (search, total) = (rest, total + hits.len() as u64);
            }
            (seqs, total)
        };
        self.change(Need::Work, |state| {
            state.wakeups.maintenance_has_work = true;
            state.rules.start_redrive(queue, plan.clone(), seqs.clone(), total)
        })
        .await
    }
}
