//! What the clients have been told, and so what the store must hold. It knows nothing of logs or frames.
//!
//! A request that was never answered may or may not have happened. The audit after each start finds out
//! which, and from then on holds the store to it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ackq_core::snapshot::Item;
use ackq_core::*;
use anyhow::{Context, Result, bail, ensure};

use crate::contents::{Contents, Place, Shown};
use crate::keys::{Keys, Moment, RESCHEDULED};
use crate::queues::*;
use crate::schedules::Schedules;
use crate::topic::{Topic, is_of_topic};

pub const IMPORTED_MESSAGES: usize = 5;

/// A message that a client has received, and has yet to settle.
#[derive(Clone, Copy)]
pub struct Claim {
    pub number: usize,
    pub handle: Handle,
    queue: usize,
    received: Moment,
}

/// An answer to a request, with what is needed to judge it.
pub enum Outcome {
    Sent {
        batch: usize,
        reply: ackq_core::Result<Vec<Sent>>,
    },
    Published {
        numbers: Range<usize>,
        reply: ackq_core::Result<Vec<Sent>>,
    },
    Received {
        queue: usize,
        asked_at: Timestamp,
        were_gone: usize,
        reply: ackq_core::Result<Vec<Message>>,
    },
    Acknowledged {
        removal: usize,
        claims: Vec<Claim>,
        reply: ackq_core::Result<Vec<Failure>>,
    },
    Purged {
        removal: usize,
        reply: ackq_core::Result<u64>,
    },
    Tagged {
        tag: u64,
        reply: ackq_core::Result<()>,
    },
    Imported {
        reply: ackq_core::Result<()>,
    },
    Cancelled {
        key: String,
        asked: Moment,
        reply: ackq_core::Result<()>,
    },
    Rescheduled(ackq_core::Result<Box<Message>>),
    Scheduled(ackq_core::Result<Box<Schedule>>),
    ReplayStarted,
    Exported(ackq_core::Result<Vec<Item>>),
    /// Only a later audit can judge it.
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fate {
    /// Its send has not been answered.
    Unsure,
    Stored,
    /// Never stored, or removed as the so-manyth.
    Gone(usize),
}

struct Known {
    content: NewMessage,
    queue: usize,
    fate: Fate,
    sent: Option<Sent>,
    /// No later than the store's time of its send.
    sent_after: Timestamp,
    /// The highest `seq` that its queue had answered with before it was sent.
    follows: u64,
    /// How many unanswered requests may remove it.
    removals: u32,
    /// A FIFO claim that nothing has touched since it was answered holds at least until then.
    held_until: Timestamp,
    /// Its places whose acknowledgement was answered since the last audit.
    acknowledged: Vec<Place>,
    /// The queues in which a client has ever asked to acknowledge it.
    finished_in: BTreeSet<usize>,
    /// When a client last asked to release it.
    released_at: Option<Timestamp>,
}

pub struct SentBatch {
    pub queue: usize,
    pub messages: Vec<usize>,
    pub has_key: bool,
    /// The first reply that it got.
    reply: Option<Vec<Sent>>,
}

#[derive(Default)]
pub struct Model {
    known: Vec<Known>,
    pub batches: Vec<SentBatch>,
    /// Unanswered: the messages that each may remove, and whether it must take all or none.
    removals: BTreeMap<usize, (Vec<usize>, bool)>,
    requests: usize,
    pub gone: usize,
    last_seq: [u64; QUEUES.len()],
    /// The store's time is at most this.
    pub horizon: Timestamp,
    pub claims: Vec<Claim>,
    moment: Moment,
    pub keys: Keys,
    pub schedules: Schedules,
    pub topic: Topic,
    pub is_starting_replay: bool,
    pub tag_asked: u64,
    tag_stored: u64,
    is_imported: bool,
    /// A bit was flipped, which may cost one message, in plain view.
    pub may_be_damaged: bool,
}

impl Model {
    pub fn next_number(&self) -> usize {
        self.known.len()
    }

    pub fn next_moment(&mut self) -> Moment {
        self.moment += 1;
        self.moment
    }

    pub fn content(&self, number: usize) -> NewMessage {
        self.known[number].content.clone()
    }

    pub fn stored(&self) -> impl Iterator<Item = (usize, &NewMessage)> {
        let stored = self.known.iter().enumerate().filter(|(_, known)| known.fate == Fate::Stored);
        stored.map(|(number, known)| (number, &known.content))
    }

    pub fn stored_in(&self, queue: usize) -> impl Iterator<Item = (usize, MessageId)> {
        let stored = self.stored().map(|(number, _)| (number, &self.known[number]));
        stored
            .filter(move |(_, known)| known.queue == queue)
            .filter_map(|(number, known)| Some((number, known.sent?.message_id)))
    }

    /// Each body starts with its number, which is [`Self::next_number`] for the first.
    pub fn sending(
        &mut self,
        queue: usize,
        contents: Vec<NewMessage>,
        has_key: bool,
        wall: Timestamp,
    ) -> usize {
        let messages = (self.known.len()..).take(contents.len()).collect();
        for (number, content) in (self.known.len()..).zip(&contents) {
            let now = self.next_moment();
            self.keys.sending(number, content, now);
        }
        self.known.extend(contents.into_iter().map(|content| Known {
            content,
            queue,
            fate: Fate::Unsure,
            sent: None,
            sent_after: wall,
            follows: self.last_seq[queue],
            removals: 0,
            held_until: Timestamp::default(),
            acknowledged: Vec::new(),
            finished_in: BTreeSet::new(),
            released_at: None,
        }));
        self.batches.push(SentBatch { queue, messages, has_key, reply: None });
        self.batches.len() - 1
    }

    /// Whether the batch is stored, and its key cannot have been forgotten.
    pub fn may_repeat(&self, batch: usize) -> bool {
        let SentBatch { messages, has_key, reply, .. } = &self.batches[batch];
        let first = &self.known[messages[0]];
        let is_stored = reply.is_some() || first.fate == Fate::Stored;
        *has_key && is_stored && self.horizon < first.sent_after.plus_seconds(limits::IDEMPOTENCY_SECONDS)
    }

    fn audit_replies(&self, items: &[Item]) -> Result<()> {
        let first_id =
            |item: &Item| if let Item::Reply { sent, .. } = item { Some(sent[0].message_id) } else { None };
        let remembered: BTreeSet<_> = items.iter().filter_map(first_id).collect();
        for (number, batch) in self.batches.iter().enumerate().filter(|(number, _)| self.may_repeat(*number))
        {
            let is_kept = batch.reply.as_ref().is_none_or(|reply| remembered.contains(&reply[0].message_id));
            ensure!(is_kept, "the idempotency key of batch {number} is forgotten");
        }
        Ok(())
    }

    pub fn removing(&mut self, messages: Vec<usize>, is_atomic: bool) -> usize {
        messages.iter().for_each(|&number| self.known[number].removals += 1);
        self.requests += 1;
        self.removals.insert(self.requests, (messages, is_atomic));
        self.requests
    }

    pub fn acknowledging(&mut self, claims: &[Claim]) -> usize {
        for claim in claims {
            self.known[claim.number].finished_in.insert(claim.queue);
            self.keys.acknowledging(claim.number, claim.received);
        }
        // Some of a batch may have moved on or lapsed, except in a standard queue that nothing leaves by itself.
        let is_atomic = claims.iter().all(|claim| claim.queue == BRIEF);
        self.removing(claims.iter().map(|claim| claim.number).collect(), is_atomic)
    }

    pub fn releasing(&mut self, number: usize) {
        let known = &mut self.known[number];
        (known.held_until, known.released_at) = (Timestamp::default(), Some(self.horizon));
    }

    pub fn judge(&mut self, outcome: Outcome) -> Result<()> {
        let now = self.next_moment();
        match outcome {
            Outcome::Sent { batch, reply: Ok(reply) } => self.sent(batch, reply)?,
            Outcome::Sent { batch, reply: Err(error) } if error.code == ErrorCode::StorageFull => {
                ensure!(!self.may_repeat(batch), "a repeated send was refused though it is stored");
                for number in self.batches[batch].messages.clone() {
                    if self.known[number].fate == Fate::Unsure {
                        self.set_gone(number);
                    }
                }
            }
            Outcome::Published { numbers, reply: Ok(reply) } => self.topic.answered(numbers, &reply)?,
            Outcome::Received { queue: TICKS, reply: Ok(messages), .. } => {
                for Message { body, message_id, sent_at, .. } in messages {
                    self.schedules.ran(&body, message_id, sent_at)?;
                }
            }
            Outcome::Received { queue, asked_at, were_gone, reply: Ok(messages) } => {
                self.received(queue, asked_at, were_gone, &messages)?;
            }
            Outcome::Acknowledged { removal, claims, reply: Ok(failures) } => {
                self.end_removal(removal);
                for (index, claim) in claims.into_iter().enumerate() {
                    if failures.iter().all(|failure| failure.index != index) {
                        self.acknowledged(claim);
                    }
                }
            }
            Outcome::Purged { removal, reply: Ok(_) } => {
                self.end_removal(removal).into_iter().for_each(|number| self.set_gone(number));
            }
            Outcome::Tagged { tag, reply: Ok(()) } => self.tag_stored = tag,
            Outcome::Imported { reply: Ok(()) } => self.is_imported = true,
            Outcome::Cancelled { key, asked, reply } => match reply.map_err(|error| error.code) {
                Err(ErrorCode::Unavailable) => {}
                reply => self.keys.cancelled(&key, asked, reply.is_ok(), now),
            },
            Outcome::Rescheduled(Ok(message)) if message.body.is_empty() => {
                ensure!(self.may_be_damaged, "a rescheduled message has no body")
            }
            Outcome::Rescheduled(Ok(message)) => {
                self.keys.rescheduled(self.identify(KEYED, (&*message).into())?)
            }
            Outcome::Scheduled(Ok(schedule)) => self.schedules.stored(&schedule),
            Outcome::ReplayStarted => self.is_starting_replay = false,
            Outcome::Exported(Ok(items)) => _ = self.contents(&items)?,
            Outcome::Sent { reply: Err(error), .. }
            | Outcome::Published { reply: Err(error), .. }
            | Outcome::Received { reply: Err(error), .. }
            | Outcome::Acknowledged { reply: Err(error), .. }
            | Outcome::Exported(Err(error)) => {
                ensure!(
                    matches!(error.code, ErrorCode::Unavailable | ErrorCode::StorageFull),
                    "refused: {error}"
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn end_removal(&mut self, removal: usize) -> Vec<usize> {
        let messages = self.removals.remove(&removal).unwrap_or_default().0;
        messages.iter().for_each(|&number| self.known[number].removals -= 1);
        messages
    }

    /// A message that has moved, or been kept for a later send, is out of an earlier handle's reach. Where that
    /// can happen, it is only sure to be gone from the place that the handle names.
    fn acknowledged(&mut self, Claim { number, handle, queue, .. }: Claim) {
        if matches!(queue, STRICT | BRIEF | ARCHIVE) {
            self.set_gone(number);
        } else {
            self.known[number].acknowledged.push((handle.queue, handle.seq, handle.sent_at));
        }
    }

    fn set_gone(&mut self, number: usize) {
        if !matches!(self.known[number].fate, Fate::Gone(_)) {
            self.known[number].fate = Fate::Gone(self.gone);
            self.gone += 1;
        }
    }

    fn sent(&mut self, batch: usize, reply: Vec<Sent>) -> Result<()> {
        let SentBatch { messages, reply: first, .. } = &mut self.batches[batch];
        ensure!(*first.get_or_insert_with(|| reply.clone()) == reply, "a repeated send got another reply");
        for (number, sent) in messages.clone().into_iter().zip(reply) {
            self.keys.accepted(number, self.moment);
            if sent.duplicate {
                ensure!(
                    self.known[number].fate != Fate::Stored,
                    "message {number} is stored and a duplicate"
                );
                let twins = self.known.iter().filter(|other| is_twin(other, &self.known[number]));
                let mut ids = twins.map(|twin| twin.sent.map(|sent| sent.message_id));
                ensure!(
                    ids.any(|id| id.is_none_or(|id| id == sent.message_id)),
                    "message {number} repeats nothing"
                );
                self.set_gone(number);
            } else {
                self.note_stored(number, sent)?;
            }
        }
        Ok(())
    }

    fn note_stored(&mut self, number: usize, sent: Sent) -> Result<()> {
        let known = &self.known[number];
        ensure!(
            known.sent.is_none_or(|first| first.message_id == sent.message_id),
            "message {number} has two IDs"
        );
        if known.sent.is_none() {
            ensure!(
                sent.seq.is_none_or(|seq| seq > known.follows),
                "message {number} got an old sequence number"
            );
            let is_in_window = |other: &&Known| {
                self.horizon < other.sent_after.min(known.sent_after).plus_seconds(DEDUP_SECONDS)
                    && known.content.dedup_id.is_some()
                    && other.sent.is_some()
            };
            let repeated = self.known.iter().filter(|other| is_twin(other, known)).find(is_in_window);
            ensure!(repeated.is_none(), "message {number} was stored though it repeats a deduplication ID");
            self.last_seq[known.queue] = self.last_seq[known.queue].max(sent.seq.unwrap_or(0));
            self.known[number].sent = Some(sent);
        }
        if self.known[number].fate == Fate::Unsure {
            self.known[number].fate = Fate::Stored;
        }
        Ok(())
    }

    /// The number of the message with this body, which must be exactly what was sent and in a queue it can reach.
    fn identify(&self, queue: usize, mut shown: Shown) -> Result<usize> {
        let number = shown.body.split(':').next().and_then(|text| text.parse::<usize>().ok());
        let (number, known) = number
            .and_then(|number| Some((number, self.known.get(number)?)))
            .with_context(|| format!("queue {queue} has an unknown body, {:.40?}", shown.body))?;
        let sent = Shown::from(&known.content);
        if queue == KEYED && shown.priority == RESCHEDULED {
            shown.priority = sent.priority;
        }
        ensure!(shown == sent, "message {number} is not as it was sent");
        let is_reachable = match queue {
            ARCHIVE | REPLAY => known.finished_in.contains(&ORDERS),
            _ => queue == known.queue || (known.queue < STRICT && queue == known.queue + 1),
        };
        ensure!(is_reachable, "message {number} is in {}", QUEUES[queue]);
        Ok(number)
    }

    /// What a message seen in `queue` shows of the reply to its send.
    fn seen(&mut self, number: usize, queue: usize, message_id: MessageId, seq: u64) -> Result<()> {
        self.note_stored(
            number,
            Sent { message_id, seq: (queue == STRICT).then_some(seq), duplicate: false, copies: None },
        )
    }

    fn received(
        &mut self,
        queue: usize,
        asked_at: Timestamp,
        were_gone: usize,
        messages: &[Message],
    ) -> Result<()> {
        ensure!(
            messages.is_sorted_by(|first, next| first.priority >= next.priority),
            "a lower priority came first"
        );
        let mut last_of_group = BTreeMap::new();
        for message in messages {
            let number = self.identify(queue, message.into())?;
            let is_back = matches!(self.known[number].fate, Fate::Gone(order) if order < were_gone);
            ensure!(!is_back, "message {number} was removed, and is delivered again");
            let (handle, seq) = (message.receipt_handle.context("no handle")?, message.seq.unwrap_or(0));
            self.seen(number, queue, message.message_id, seq)?;
            self.claims.push(Claim { number, handle, queue, received: self.moment });
            if queue != STRICT {
                continue;
            }
            let before = last_of_group.insert(&message.group_id, seq).unwrap_or(0);
            let is_passed_over = |other: &Known| {
                (other.queue, &other.content.group_id) == (STRICT, &self.known[number].content.group_id)
                    && (other.fate, other.removals) == (Fate::Stored, 0)
                    && other.sent.and_then(|sent| sent.seq).is_some_and(|other| before < other && other < seq)
            };
            ensure!(before < seq, "a group came out of order");
            ensure!(
                self.may_be_damaged || !self.known.iter().any(is_passed_over),
                "message {number} overtook another"
            );
            let known = &mut self.known[number];
            // Answers may come out of order, so the claim that is known may be the later of the two.
            let is_well_before = handle.claimed_at.plus_seconds(2 * VISIBILITY_SECONDS) <= known.held_until;
            if is_well_before {
                continue;
            }
            ensure!(handle.claimed_at >= known.held_until, "message {number} was claimed twice at once");
            // A release that was asked for before this answer came may have ended this very claim.
            if known.released_at.is_none_or(|released_at| released_at < asked_at) {
                known.held_until = handle.claimed_at.plus_seconds(VISIBILITY_SECONDS);
            }
        }
        Ok(())
    }

    /// Checks all that must hold of any snapshot.
    pub fn contents(&self, items: &[Item]) -> Result<Contents> {
        let (mut contents, mut queue) = (Contents::default(), None);
        let (mut is_backlog, mut is_topic) = (false, false);
        for item in items {
            if let Item::Queue { definition, .. } = item {
                is_topic = is_of_topic(definition);
            }
            match (item, queue) {
                (Item::Message(copy), _) if is_topic => {
                    ensure!(self.may_be_damaged || !copy.damaged, "a copy is damaged")
                }
                _ if is_topic => {}
                (Item::Queue { definition, expired, .. }, _) => {
                    queue = QUEUES
                        .iter()
                        .position(|name| *name == definition.name.as_str())
                        .zip(Some(definition.id));
                    contents.ticks.expired += if matches!(queue, Some((TICKS, _))) { *expired } else { 0 };
                    is_backlog = definition.owner.is_some();
                    contents.has_import |= queue.is_none() && !is_backlog;
                    contents.tag += definition.settings.tags.get("tag").map_or(Ok(0), |tag| tag.parse())?;
                }
                (Item::Schedule(schedule), _) => contents.ticks.schedules.push((**schedule).clone()),
                (Item::Message(message), Some((TICKS, _))) => {
                    contents.ticks.messages.push((**message).clone())
                }
                (Item::Redrive { progress, .. }, Some((ARCHIVE, _))) => {
                    contents.replay = Some((**progress).clone())
                }
                (Item::Message(message), _)
                    if message.damaged && (is_backlog || matches!(queue, Some((REPLAY, _)))) =>
                {
                    ensure!(self.may_be_damaged, "a copy is damaged");
                }
                (Item::Message(message), Some((REPLAY, _))) => {
                    let number = self.identify(REPLAY, (&**message).into())?;
                    ensure!(contents.replayed.insert(number), "message {number} was replayed twice");
                }
                (Item::Message(message), _) if is_backlog => {
                    let number = self.identify(BRIEF, (&**message).into())?;
                    ensure!(contents.copies.insert(number), "message {number} was copied twice");
                }
                (Item::Message(message), _) if message.damaged => contents.damaged += 1,
                (Item::Message(_), None) => contents.imported += 1,
                (Item::Message(message), Some((queue, id))) => {
                    let number = self.identify(queue, (&**message).into())?;
                    ensure!(message.archived == (queue == ARCHIVE), "message {number} is wrongly marked");
                    contents.keyed.extend((queue == KEYED).then(|| (number, (**message).clone())));
                    let place = (id, message.seq, message.sent_at);
                    let again = contents.messages.insert(number, (queue, message.message_id, place));
                    ensure!(again.is_none(), "message {number} is stored twice");
                }
                _ => {}
            }
        }
        ensure!(
            contents.damaged <= usize::from(self.may_be_damaged),
            "{} bodies are damaged",
            contents.damaged
        );
        let is_whole = contents.imported + contents.damaged >= IMPORTED_MESSAGES;
        ensure!(is_whole || !contents.has_import, "a part of an import can be seen");
        if !self.may_be_damaged {
            contents.check_replay()?;
            Keys::check_snapshot(&contents.keyed)?;
        }
        self.schedules.check_snapshot(&contents.ticks)?;
        self.topic.copies(items)?;
        Ok(contents)
    }

    /// Compares everything with a snapshot that was taken while no request was running.
    pub fn audit(&mut self, items: &[Item]) -> Result<Contents> {
        let mut contents = self.contents(items)?;
        contents.filtered = self.topic.audit(items, self.horizon, self.may_be_damaged)?;
        let tags = self.tag_stored..=self.tag_asked;
        ensure!(tags.contains(&contents.tag), "the settings are at change {}, not in {tags:?}", contents.tag);
        ensure!(contents.has_import || !self.is_imported, "an import is lost");
        (self.tag_stored, self.is_imported) = (contents.tag, contents.has_import);
        self.audit_replies(items)?;

        // A batch is judged by those of its messages that nothing else could have taken.
        let is_plain = |known: &Known| {
            let NewMessage { dedup_id, key, .. } = &known.content;
            !self.may_have_expired(known) && dedup_id.is_none() && key.is_none() && !self.may_be_damaged
        };
        let sends =
            self.batches.iter().filter(|batch| batch.reply.is_none()).map(|batch| (&batch.messages, 0));
        let removals =
            self.removals.values().filter(|(_, is_atomic)| *is_atomic).map(|(messages, _)| (messages, 1));
        for (messages, own_removals) in sends.chain(removals) {
            let counts = |known: &Known| {
                let is_left_alone = known.removals == own_removals && known.acknowledged.is_empty();
                is_plain(known) && is_left_alone && !matches!(known.fate, Fate::Gone(_))
            };
            let judged = messages.iter().filter(|&&number| counts(&self.known[number]));
            let there: Vec<_> = judged.map(|number| contents.messages.contains_key(number)).collect();
            ensure!(
                there.iter().all(|is_there| *is_there == there[0]),
                "the batch {messages:?} is stored in part"
            );
        }

        let mut excuses = contents.damaged;
        for number in 0..self.known.len() {
            match (self.known[number].fate, contents.messages.get(&number)) {
                (Fate::Gone(_), Some(_)) => bail!("message {number} was removed or refused, and is back"),
                (_, Some(&(queue, id, place))) => {
                    let acknowledged = std::mem::take(&mut self.known[number].acknowledged);
                    ensure!(!acknowledged.contains(&place), "message {number} was acknowledged, and is back");
                    self.seen(number, queue, id, place.1)?;
                }
                (Fate::Stored, None) if !self.may_be_gone(number) => {
                    excuses = excuses.checked_sub(1).with_context(|| format!("message {number} is lost"))?;
                }
                (_, None) => self.set_gone(number),
            }
        }
        for (number, known) in self.known.iter().enumerate() {
            let is_judged = known.queue == BRIEF && !self.may_have_expired(known) && !self.may_be_damaged;
            let is_atomic = known.sent.is_some() == contents.copies.contains(&number);
            ensure!(is_atomic || !is_judged, "of message {number} and its copy, only one was stored");
        }
        for removal in self.removals.keys().copied().collect::<Vec<_>>() {
            self.end_removal(removal);
        }
        let now = self.next_moment();
        self.keys.audit(&contents.keyed, self.may_be_damaged, now)?;
        self.schedules.audit(&contents.ticks)?;
        self.is_starting_replay = false;
        Ok(contents)
    }

    pub fn may_be_gone(&self, number: usize) -> bool {
        let known = &self.known[number];
        if known.queue == ORDERS {
            return known.finished_in.contains(&ARCHIVE);
        }
        let may_be_acknowledged = known.removals > 0 || !known.acknowledged.is_empty();
        may_be_acknowledged || self.may_have_expired(known) || self.keys.may_be_overwritten(number)
    }

    fn may_have_expired(&self, known: &Known) -> bool {
        known.queue == BRIEF && self.horizon >= known.sent_after.plus_seconds(RETENTION_SECONDS)
    }
}

/// Another message with the same deduplication ID or key.
fn is_twin(other: &Known, known: &Known) -> bool {
    let (own, theirs) = (&known.content, &other.content);
    let is_alike = (known.queue, &own.dedup_id, &own.key) == (other.queue, &theirs.dedup_id, &theirs.key);
    is_alike && (own.dedup_id.is_some() || own.key.is_some()) && !std::ptr::eq(other, known)
}
