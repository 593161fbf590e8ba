//! Writes and syncs one frame at a time. All that arrives meanwhile shares the next sync.

use std::sync::Arc;
use std::time::Duration;

use super::shared::Shared;
use super::state::WriterState;
use super::sync::{MutexGuard, now};
use crate::StorageError;
use crate::log::{Frame, OpenSegment, Position, WriteHead};

/// A record that nobody waits for, such as a standard claim, stays unwritten for at most two of these.
pub const POLL_INTERVAL: Duration = Duration::from_millis(3);
/// After this many polls with nothing to write, the log is sealed and the writer parks.
const POLLS_BEFORE_SEAL: u32 = 33;

/// Up to this size, a frame takes little longer to sync than an empty one.
pub const SMALL_FRAME_BYTES: usize = 24 << 10;

impl Shared {
    /// Writes the next frame, and says whether there was one.
    pub fn write_next(&self, head: &mut WriteHead) -> bool {
        if self.failure.initialized() {
            return false;
        }
        let Some(mut frame) = self.lock().log_buffer.take_frame() else { return false };
        let (number, is_small, began) = (frame.position.frame, frame.len() <= SMALL_FRAME_BYTES, now());
        head.is_sealed = frame.is_empty();
        *self.writing_since.lock() = Some(began);
        let written = self.write(head, &mut frame);
        *self.writing_since.lock() = None;
        if let Err(cause) = written {
            self.fail(cause);
            return false;
        }
        let took = now() - began;
        self.syncs.observe(took);
        if is_small {
            head.small_frame_time = (head.small_frame_time * 15 + took) / 16;
        }
        self.announce_synced(number);
        self.with(|state| {
            state.synced = number;
            state.log_buffer.give_back(frame);
        });
        self.room.notify_waiters();
        true
    }

    fn write(&self, head: &mut WriteHead, frame: &mut Frame) -> Result<(), StorageError> {
        let Position { segment: number, offset, .. } = frame.position;
        let segment = match head.segment.take().filter(|segment| segment.number == number) {
            Some(segment) => segment,
            None => self.enter(number)?,
        };
        let bytes = frame.finish(&self.codec, self.geometry);
        // Past the page cache, a write and its sync take less time, and less of the processor.
        let direct = self
            .reader
            .needs_no_cache_for(bytes.len())
            .then(|| segment.direct(&self.folder, self.geometry))
            .flatten();
        match direct {
            Some(direct) => direct.write_direct(offset, bytes)?,
            None => segment.file.write(offset, bytes)?,
        }
        segment.file.sync()?;
        self.reader.cache_tail(frame);
        head.segment = Some(segment);
        Ok(())
    }

    fn enter(&self, number: u32) -> Result<OpenSegment, StorageError> {
        *self.writing_segment.lock() = number;
        let segment = self.with_descriptor(|folder| OpenSegment::open(folder, number))?;
        // Receives can then read its bodies without a detour. If this fails, they open it themselves.
        _ = self.reader.file(number);
        Ok(segment)
    }
}

pub struct Writer(pub(super) Arc<Shared>);

impl Writer {
    pub(super) fn run(mut self) {
        while self.wait_for_work() {
            self.step();
        }
        while self.step() {}
        self.seal();
    }

    /// False once the store has ended.
    fn wait_for_work(&mut self) -> bool {
        let shared = self.0.clone();
        let mut state = shared.lock();
        let (mut seen, mut idle_polls) = (0, 0);
        while state.ended.is_none() {
            let last = state.log_buffer.last_frame();
            if state.wanted > state.synced || (last > state.synced && last == seen) {
                state.wakeups.writer = WriterState::Running;
                return true;
            }
            idle_polls = if std::mem::replace(&mut seen, last) == last { idle_polls + 1 } else { 0 };
            if idle_polls < POLLS_BEFORE_SEAL {
                state.wakeups.writer = WriterState::Polling;
                shared.writer_wakeup.wait_for(&mut state, POLL_INTERVAL);
            } else if idle_polls == POLLS_BEFORE_SEAL {
                // Any other frame that comes meanwhile needs a seal of its own.
                seen += u64::from(MutexGuard::unlocked(&mut state, || self.seal()));
            } else {
                state.wakeups.writer = WriterState::Parked;
                shared.writer_wakeup.wait(&mut state);
            }
        }
        false
    }

    /// Writes the next frame, and says whether there was one.
    pub fn step(&mut self) -> bool {
        let head = self.0.head.try_lock_for(POLL_INTERVAL);
        let mut head = head.unwrap_or_else(|| {
            self.0.group_commit.wake_runtime();
            self.0.head.lock()
        });
        self.0.write_next(&mut head)
    }

    /// Until a frame follows it, damage to the last frame would pass for a torn write. Says whether it added one.
    /// The log is idle, so this also lets go of its buffers.
    pub fn seal(&mut self) -> bool {
        let (mut head, mut state) = (self.0.head.lock(), self.0.lock());
        let has_room = state.log_buffer.free_bytes() >= state.geometry.block_bytes.into();
        let seals = !head.is_sealed && state.log_buffer.waiting_bytes() == 0 && has_room;
        if seals {
            state.log_buffer.append_seal();
        }
        drop(state);
        self.0.write_next(&mut head);
        self.0.lock().log_buffer.shrink();
        seals
    }
}
