//! A request's part in group commit: it runs its command, and leads or follows until that is on disk.

use std::sync::Arc;
use std::time::Duration;

use ackq_core::Result;
use tokio::runtime::Handle;
use tokio::task::yield_now;

use super::shared::Shared;
use super::space::Need;
use super::state::State;
use super::writer::SMALL_FRAME_BYTES;

/// How often a leader lets the runtime serve the requests that are ready.
const GATHERING_TURNS: u32 = 3;
/// The longest that a request may expect to keep its thread from others.
const INLINE_WRITE_TIME_MAX: Duration = Duration::from_millis(1);

impl Shared {
    /// Runs `action`, and returns once all that it did or saw is on disk.
    pub async fn change<T>(
        self: &Arc<Self>,
        need: Need,
        mut action: impl FnMut(&mut State) -> Result<T>,
    ) -> Result<T> {
        let (outcome, frame) = self.admitted(need, |state| Ok((action(state)?, state.mark()))).await?;
        self.stored(frame).await.map(|()| outcome)
    }

    /// Looks at the state, and returns once all that it saw is on disk.
    pub async fn look<T>(&self, action: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let (outcome, frame) =
            self.with(|state| state.check_open().and_then(|()| Ok((action(state)?, state.mark()))))?;
        self.stored(frame).await.map(|()| outcome)
    }

    /// Returns once `frame` is on disk. If its leader is dropped, the writer finds the frame by itself.
    pub async fn stored(&self, frame: u64) -> Result<()> {
        if self.is_synced(frame) {
            return Ok(());
        }
        if !self.group_commit.takes_lead(frame) {
            if let Some(gathered) = self.group_commit.follow() {
                self.with(|state| state.want(gathered));
            }
        } else if Handle::try_current().is_ok() {
            // Without a runtime, the caller steps the writer by hand.
            self.lead(frame).await;
        }
        self.synced(frame).await
    }

    async fn lead(&self, frame: u64) {
        if self.group_commit.starts_gathering(frame) {
            for _ in 0..GATHERING_TURNS {
                if self.open_frame_is_small() {
                    yield_now().await;
                }
            }
        }
        if self.group_commit.is_alone() {
            self.write_inline();
        }
        if !self.is_synced(frame) {
            self.with(|state| state.want(frame));
        }
    }

    fn write_inline(&self) {
        if let Some(mut head) = self.head.try_lock()
            && head.small_frame_time <= INLINE_WRITE_TIME_MAX
            && self.open_frame_is_small()
        {
            self.group_commit.note_inline_write();
            self.write_next(&mut head);
        }
    }

    fn open_frame_is_small(&self) -> bool {
        self.lock().log_buffer.waiting_bytes() <= SMALL_FRAME_BYTES
    }
}
