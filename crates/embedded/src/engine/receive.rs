//! A receive: claim or wait, let the messages' sends reach the disk, read their bodies.

use std::sync::Arc;

use ackq_core::{Message, Queue, Receive, Result, Settlement, Verdicts};
use tokio::time::{Instant, timeout_at};

use super::bodies;
use super::paging::ROUNDS_HELD;
use super::shared::Shared;
use super::space::Need;
use super::state::State;
use super::watch::Waiters;
use crate::rules::Claim;

/// A receive that has read so many pages takes what it has.
const PAGES_MAX: u32 = ROUNDS_HELD / 2;

enum Outcome {
    /// The messages may be shown once the frame is synced.
    Claimed {
        claim: Claim,
        frame: u64,
        pin: Arc<()>,
    },
    TryAgain,
    NeedsMemory(u64),
    Nothing(Option<Arc<Waiters>>),
}

impl Shared {
    pub async fn receive(self: &Arc<Self>, queue: &Queue, request: &Receive) -> Result<Vec<Message>> {
        request.check()?;
        let wait = request.wait.unwrap_or(std::time::Duration::from_secs(queue.settings.wait_seconds.into()));
        let mut deadline = None;
        let mut turn = Turn { waiters: None, overlap_groups: request.overlap_groups };
        loop {
            let mut rounds = 0;
            let claim = |state: &mut State| {
                rounds += 1;
                try_claim(state, queue, request, !wait.is_zero(), rounds <= PAGES_MAX)
            };
            let outcome = self.admitted(Need::Work, claim).await?;
            turn.waiters = None;
            if let (Some(memory), Outcome::NeedsMemory(_) | Outcome::Nothing(_)) = (&request.memory, &outcome)
            {
                memory.set(0);
            }
            match outcome {
                Outcome::Claimed { claim, frame, pin } => {
                    let mut held = Held { shared: self, queue, claim };
                    self.stored(frame).await?;
                    let messages = held.read(pin).await?;
                    held.claim.slots.clear();
                    if !messages.is_empty() {
                        return Ok(messages);
                    }
                }
                Outcome::TryAgain => {
                    tokio::task::yield_now().await;
                    self.catch_up(queue.id).await?;
                }
                Outcome::NeedsMemory(bytes) => {
                    request.memory.as_ref().expect("only such a request can lack any").cover(bytes).await?;
                }
                Outcome::Nothing(None) => return Ok(Vec::new()),
                Outcome::Nothing(Some(waiters)) => {
                    let deadline = *deadline.get_or_insert_with(|| Instant::now() + wait);
                    if timeout_at(deadline, waiters.line(request.overlap_groups).notified()).await.is_err() {
                        return Ok(Vec::new());
                    }
                    turn.waiters = Some(waiters);
                }
            }
        }
    }
}

fn try_claim(
    state: &mut State,
    queue: &Queue,
    request: &Receive,
    will_wait: bool,
    may_fill_up: bool,
) -> Result<Outcome> {
    if state.catch_up(queue.id) != Ok(false) {
        state.rules.effects.wanted.clear();
        return Ok(Outcome::TryAgain);
    }
    let claim = state.rules.claim(queue.id, request, may_fill_up)?;
    let Some(last_seq) = claim.slots.iter().map(|slot| slot.seq).max() else {
        if let Some(bytes) = claim.bytes_needed {
            // The next long poll is woken too, in case this one gives up.
            state.rules.effects.touched.push(queue.id);
            return Ok(Outcome::NeedsMemory(bytes));
        }
        if claim.made_dead_letters {
            state.flush();
            return Ok(Outcome::TryAgain);
        }
        // With a waiter, the queue's next delay or claim to end needs a timer.
        state.rules.effects.touched.extend(will_wait.then_some(queue.id));
        return Ok(Outcome::Nothing(will_wait.then(|| state.watches.waiters(queue.id))));
    };
    // Losing a standard claim only delivers its message again early, so that claim rides with a later sync.
    // With a key it would also let a send meet a message that is running, and the body may be newer than its `seq`.
    let must_be_stored = queue.is_fifo() || claim.slots.iter().any(|slot| slot.held_key().is_some());
    let frame = if must_be_stored { state.mark() } else { state.watches.arrival_frame(queue.id, last_seq) };
    Ok(Outcome::Claimed { claim, frame, pin: state.pin.clone() })
}

/// A wake-up that has not been used yet. If this poll fails or is dropped, it goes to the next.
struct Turn {
    waiters: Option<Arc<Waiters>>,
    overlap_groups: bool,
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(waiters) = &self.waiters {
            waiters.line(self.overlap_groups).notify_one();
        }
    }
}

/// A claim that nobody has been told of. If the receive fails or is dropped, it is given back.
struct Held<'a> {
    shared: &'a Arc<Shared>,
    queue: &'a Queue,
    claim: Claim,
}

impl Held<'_> {
    async fn read(&self, pin: Arc<()>) -> Result<Vec<Message>> {
        let (id, slots) = (self.queue.id, &self.claim.slots);
        let contents = self.shared.contents(id, slots, pin).await?;
        let mut messages = Vec::with_capacity(slots.len());
        for (slot, content) in slots.iter().zip(contents) {
            messages.extend(content.map(|content| Message {
                receipt_handle: Some(self.claim.handle(id, slot)),
                ..bodies::message(slot, content, self.queue.kind)
            }));
        }
        Ok(messages)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if self.claim.slots.is_empty() {
            return;
        }
        self.shared.with(|state| {
            let handles: Vec<_> =
                self.claim.slots.iter().map(|slot| self.claim.handle(self.queue.id, slot)).collect();
            if state.may_maintain() {
                let release = Settlement::Release { reason: None, delay_seconds: Some(0), counted: false };
                _ = state.rules.settle(&self.queue.project, &handles, &release, &Verdicts::default());
            }
        });
    }
}
