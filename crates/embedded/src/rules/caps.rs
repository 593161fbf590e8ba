//! The caps on what a store keeps in memory. They refuse only what would add to it.

use ackq_core::limits::HOUR_SECONDS;
use ackq_core::*;

use super::footprint::Growth;
use super::projects::Ledger;
use super::recall::Recall;
use super::{QueueState, Rules};

const ATTEMPTS_ALWAYS_KEPT: u64 = 10_000;

/// Each project has a fair share of each. At a cap a store refuses; it never evicts an entry early.
#[derive(Debug, Clone, Copy)]
pub struct Caps {
    /// How many messages the remembered receive attempts may cover.
    pub attempts: u64,
    /// For the whole state.
    pub memory_bytes: u64,
    /// While the state takes less, nothing is paged out.
    pub resident_bytes: u64,
    /// Nothing is paged out then either.
    pub is_log_in_memory: bool,
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            attempts: 150_000_000,
            memory_bytes: u64::MAX,
            resident_bytes: 16 << 20,
            is_log_in_memory: false,
        }
    }
}

impl Rules {
    pub(super) fn check_attempt_cap(&self, ledger: &Ledger, more: u64) -> Result<()> {
        if more == 0 {
            return Ok(());
        }
        let (cap, own) = (self.caps.attempts, ledger.idempotency.attempts);
        if self.idempotency_use.attempts + more > cap / 2 {
            let most = self.allowance(cap, ledger, |ledger| ledger.idempotency.attempts);
            if own + more > most {
                let text = format!(
                    "the server remembers at most {most} receive attempts for this project, and has no room for more \
                     until some are out of date"
                );
                return Err(Error::new(ErrorCode::QuotaExceeded, text));
            }
        }
        // A project that is past its memory for another cause has to drain, and so to remember some.
        if own < ATTEMPTS_ALWAYS_KEPT { Ok(()) } else { self.check_ledger_memory(ledger, Growth::Work) }
    }

    /// Fails if the batch would add idempotency entries, and there is no memory for more.
    pub(super) fn check_may_remember(
        &self,
        queue: &QueueState,
        batch: &Batch,
        recall: &Recall,
    ) -> Result<()> {
        self.check_memory_for_idempotency(&self.ledgers[queue.ledger]).or_else(|refusal| {
            let mut ids = batch.messages().iter().filter_map(Admitted::dedup_key);
            let replaces = |guard: RepeatGuard| {
                let last = queue.idempotency.replies(guard.sequence).entry(guard.key);
                last.is_some_and(|last| last.at == reply_time(guard, self.now))
            };
            let adds_none = ids.all(|key| queue.original(key, recall, self.now).is_some())
                && batch.guard().is_none_or(replaces);
            if adds_none { Ok(()) } else { Err(refusal) }
        })
    }
}

/// Rounded up, the batches of a busy producer have one time, and so share one entry.
pub(super) fn reply_time(guard: RepeatGuard, now: Timestamp) -> Timestamp {
    let grain = if guard.sequence.is_some() { u64::from(HOUR_SECONDS) * 1000 } else { 1 };
    Timestamp(now.0.next_multiple_of(grain))
}
