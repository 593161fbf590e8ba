//! Bounds the memory that requests and replies take, by making others wait.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit, watch};

/// A body up to this size is not counted, so that large ones never hold it up.
const SMALL_BYTES: usize = 64 << 10;

/// Requests pay as their bytes arrive, so a slow one holds at most twice what it has sent.
pub(crate) struct RequestBudget {
    bytes: Semaphore,
    /// Half-read requests could wait on each other for ever. One at a time may go past the budget instead.
    overdraft: Mutex<()>,
}

/// One request's part of the budget, given back when dropped.
#[derive(Default)]
pub(crate) struct Share<'a> {
    bytes: Option<SemaphorePermit<'a>>,
    overdraft: Option<MutexGuard<'a, ()>>,
}

impl RequestBudget {
    pub fn new(bytes: usize) -> Self {
        Self { bytes: Semaphore::new(bytes), overdraft: Mutex::new(()) }
    }

    /// Waits until `share` covers a buffer of `capacity` bytes.
    pub async fn grow<'a>(&'a self, share: &mut Share<'a>, capacity: usize) {
        let held = share.bytes.as_ref().map_or(0, SemaphorePermit::num_permits);
        let lacking = capacity.saturating_sub(SMALL_BYTES + held);
        if lacking == 0 || share.overdraft.is_some() {
            return;
        }
        tokio::select! {
            biased;
            Ok(more) = self.bytes.acquire_many(lacking as u32) => match &mut share.bytes {
                Some(bytes) => bytes.merge(more),
                None => share.bytes = Some(more),
            },
            overdraft = self.overdraft.lock() => share.overdraft = Some(overdraft),
        }
    }
}

/// A reply's size is known only once it is made, so replies are counted then and the next ones wait.
pub(crate) struct ReplyBudget {
    unsent_bytes: watch::Sender<usize>,
    bytes_max: usize,
}

impl ReplyBudget {
    pub fn new(bytes_max: usize) -> Arc<Self> {
        Arc::new(Self { unsent_bytes: watch::Sender::new(0), bytes_max })
    }

    pub fn is_spent(&self) -> bool {
        *self.unsent_bytes.borrow() > self.bytes_max
    }

    /// Waits until another large reply may be made.
    pub async fn room(&self) {
        while self.is_spent() {
            let _ = self.unsent_bytes.subscribe().wait_for(|&bytes| bytes <= self.bytes_max).await;
        }
    }

    /// The same bytes, counted until the last of them is written or their connection ends.
    pub fn count(self: &Arc<Self>, reply: Bytes) -> Bytes {
        if reply.len() <= SMALL_BYTES {
            return reply;
        }
        self.unsent_bytes.send_modify(|bytes| *bytes += reply.len());
        Bytes::from_owner(Counted { reply, budget: self.clone() })
    }
}

struct Counted {
    reply: Bytes,
    budget: Arc<ReplyBudget>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.reply
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.budget.unsent_bytes.send_modify(|bytes| *bytes -= self.reply.len());
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn past_the_budget_one_request_goes_on_and_large_others_wait() {
        let budget = RequestBudget::new(1000);
        let [mut first, mut second, mut third] = std::array::from_fn(|_| Share::default());
        assert!(budget.grow(&mut first, SMALL_BYTES + 1000).now_or_never().is_some());
        assert!(budget.grow(&mut second, SMALL_BYTES + 5000).now_or_never().is_some());
        assert!(budget.grow(&mut third, SMALL_BYTES).now_or_never().is_some());
        assert!(budget.grow(&mut third, SMALL_BYTES + 1).now_or_never().is_none());
        drop(first);
        assert!(budget.grow(&mut third, SMALL_BYTES + 1).now_or_never().is_some());
    }

    #[test]
    fn a_large_reply_counts_until_its_last_byte_is_dropped() {
        let budget = ReplyBudget::new(SMALL_BYTES);
        let rest = budget.count(vec![0; SMALL_BYTES + 1].into()).slice(1000..);
        assert!(budget.room().now_or_never().is_none());
        drop(rest);
        assert!(budget.room().now_or_never().is_some());
    }
}
