use ackq_core::limits::IDEMPOTENCY_SECONDS;
use ackq_core::*;
use hashbrown::HashMap;
use rand::RngExt;
use rand::rngs::StdRng;

use super::caps::reply_time;
use super::expiring_map::Entry;
use super::fan_out::Routes;
use super::footprint::Growth;
use super::idempotency::{Original, Reply};
use super::packed::Packed;
use super::recall::Recall;
use super::record::Record;
use super::slot::{Place, Slot};
use super::{QueueState, Rules};

impl Rules {
    /// `recall` is [current](Self::is_current). `store_body` logs a message's bytes and says where they went.
    pub fn send(
        &mut self,
        batch: &Batch,
        recall: &Recall,
        store_body: impl FnMut(MessageId, &NewMessage) -> Place,
    ) -> Result<Vec<Sent>> {
        if let Some(reply) = self.earlier_reply(batch, recall)? {
            return Ok(reply);
        }
        let (id, now) = (batch.queue(), self.now);
        let queue = &self.queues[&id];
        batch.check_times(&queue.definition, now)?;
        self.check_may_remember(queue, batch, recall)?;
        let routes = queue.definition.fans_out().then(|| self.send_routes(queue, batch));
        let ledger = queue.ledger;
        self.check_room(batch, recall, routes.as_ref())?;
        let sent = match batch.messages().iter().any(|admitted| admitted.key().is_some()) {
            true => self.store_keyed(batch, routes, store_body),
            false => self.store(batch, recall, routes, store_body),
        };
        if sent.iter().any(|sent| !sent.duplicate) {
            self.ledgers[ledger].hidden_bytes_least = None;
        }
        if let Some(guard) = batch.guard() {
            let value = Reply::new(guard.content, guard.sequence, &sent);
            self.emit(Record::replied(id, Entry { key: guard.key, at: reply_time(guard, now), value }));
        }
        Ok(sent)
    }

    fn store(
        &mut self,
        batch: &Batch,
        recall: &Recall,
        routes: Option<Routes>,
        mut store_body: impl FnMut(MessageId, &NewMessage) -> Place,
    ) -> Vec<Sent> {
        let (id, now, count) = (batch.queue(), self.now, batch.messages().len());
        let queue = &self.queues[&id];
        let fifo = queue.definition.is_sequenced();
        let kept_here = u32::from(!queue.definition.is_broadcast());
        let is_wanted = routes.as_ref().is_none_or(Routes::lead_anywhere);
        // The places in the batch of the messages that are no duplicates.
        let (first_seq, mut fresh) = (queue.next_seq, Vec::with_capacity(count));
        let (mut sent, mut slots) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut entries = Vec::with_capacity(if fifo { count } else { 0 });
        let mut originals = HashMap::with_capacity(entries.capacity());
        // In a loop of their own, the cache misses of these look-ups overlap.
        let keys = batch.messages().iter().filter_map(Admitted::dedup_key);
        originals.extend(keys.filter_map(|key| Some((key, *queue.original(key, recall, now)?))));
        for (at, admitted) in batch.messages().iter().enumerate() {
            if let Some(original) = admitted.dedup_key().and_then(|key| originals.get(&key)) {
                sent.push(original.as_sent(true));
                continue;
            }
            let (message_id, seq) =
                (new_message_id(admitted, &mut self.random), first_seq + fresh.len() as u64);
            fresh.push(at);
            let copies = routes.as_ref().map(|routes| routes.receivers_of(at) - kept_here);
            let slot = || Slot::sent(admitted, seq, store_body(message_id, admitted.message()), now);
            slots.extend(is_wanted.then(slot));
            sent.push(Sent { message_id, seq: fifo.then_some(seq), duplicate: false, copies });
            if let Some(key) = admitted.dedup_key() {
                let value = Original { id: message_id.into_bytes(), seq };
                entries.push(Entry { key, at: now, value });
                originals.insert(key, value);
            }
        }
        if fifo && kept_here == 0 && !fresh.is_empty() {
            // A FIFO topic keeps no message to count from.
            let (next_seq, expired) = (first_seq + fresh.len() as u64, queue.expired);
            self.emit(Record::Counters { queue: id, next_seq, expired });
        }
        // Routes count the queues that keep a message, and so not a broadcast queue.
        if routes.is_none() || kept_here == 0 {
            self.tally(id, |totals| totals.sent += fresh.len() as u64);
        }
        match routes {
            _ if fresh.is_empty() => {}
            Some(routes) => self.distribute(slots, routes.among(&fresh)),
            None => self.emit(Record::Put { queue: id, slots: Packed::new(&slots) }),
        }
        if !entries.is_empty() {
            self.emit(Record::Dedup { queue: id, entries });
        }
        sent
    }

    /// The reply that this batch was given before, if it is a repeat.
    pub fn earlier_reply(&self, batch: &Batch, recall: &Recall) -> Result<Option<Vec<Sent>>> {
        let (idempotency, now) = (&self.queue(batch.queue())?.idempotency, self.now);
        let Some(guard) = batch.guard() else { return Ok(None) };
        let latest = idempotency.replies(guard.sequence).entry(guard.key).or(recall.reply.as_ref());
        let Some(reply) = latest.and_then(|entry| entry.within(IDEMPOTENCY_SECONDS, now)) else {
            return Ok(None);
        };
        match (guard.sequence, reply.sequence) {
            (Some(asked), Some(last)) if asked > last => Ok(None),
            _ => guard.check_repeats(reply.sequence, reply.content).map(|()| Some(reply.sent())),
        }
    }

    /// Checks the project's caps and memory.
    fn check_room(&mut self, batch: &Batch, recall: &Recall, routes: Option<&Routes>) -> Result<()> {
        let (id, messages) = (batch.queue(), batch.messages());
        let fits = |rules: &Self, stored: &mut dyn Iterator<Item = usize>| {
            let (mut is_empty, mut count, mut bytes) = (true, 0, 0);
            for at in stored {
                let queues = routes.map_or(1, |routes| routes.queues_of(at)) as u64;
                (is_empty, count) = (false, count + queues);
                bytes += messages[at].message().size() as u64 * queues.min(1);
            }
            let ledger = &rules.ledgers[rules.queues[&id].ledger];
            ledger.check(Limit::StoredMessages, count)?;
            ledger.check(Limit::StoredBytes, bytes)?;
            if is_empty { Ok(()) } else { rules.check_ledger_memory(ledger, Growth::Send) }
        };
        // Duplicates need no room, but are worth looking for only when there is none.
        fits(self, &mut (0..messages.len())).or_else(|_| {
            let fresh: Vec<_> =
                (0..messages.len()).filter(|&at| !self.is_duplicate(id, &messages[at], recall)).collect();
            fits(self, &mut fresh.into_iter())
        })
    }

    fn is_duplicate(&mut self, id: QueueId, admitted: &Admitted, recall: &Recall) -> bool {
        admitted.dedup_key().is_some_and(|key| self.queues[&id].original(key, recall, self.now).is_some())
            || admitted.key().is_some_and(|key| !key.replaces && self.is_waiting(id, key.fingerprint))
    }
}

pub(super) fn new_message_id(admitted: &Admitted, random: &mut StdRng) -> MessageId {
    let drawn = || uuid::Builder::from_random_bytes(random.random::<u128>().to_le_bytes()).into_uuid();
    admitted.published_id().unwrap_or_else(drawn)
}

impl QueueState {
    /// The first message that had this deduplication key, while it is inside the window.
    pub(super) fn original<'a>(
        &'a self,
        key: Fingerprint,
        recall: &'a Recall,
        now: Timestamp,
    ) -> Option<&'a Original> {
        let latest = self.idempotency.dedup.entry(key).or_else(|| recall.originals.get(&key))?;
        latest.within(self.definition.settings.dedup_window_seconds, now)
    }
}
