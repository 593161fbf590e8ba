//! Writes and syncs one frame at a time. All that arrives meanwhile shares the next sync.

use std::sync::Arc;
use std::time::Duration;

use super::shared::Shared;
use super::state::WriterSleep;
use crate::StorageError;
use crate::log::{Frame, LogFile, Name};

/// How long a record that nobody waits for, a standard claim, may stay unwritten.
const DOZE: Duration = Duration::from_millis(4);
/// After this many dozes with nothing to write, the log is sealed and the writer sleeps.
const DOZES_BEFORE_SEAL: u32 = 25;

pub struct Writer {
    shared: Arc<Shared>,
    /// Its own descriptor, since a failed write-back is reported once to each.
    file: Option<(u32, LogFile)>,
    is_sealed: bool,
}

impl Writer {
    pub(super) fn new(shared: Arc<Shared>, is_sealed: bool) -> Self {
        Self { shared, file: None, is_sealed }
    }

    pub(super) fn run(mut self) {
        while self.wait_for_work() {
            self.step();
        }
        while self.step() {}
        self.seal();
    }

    /// False once the store has ended.
    fn wait_for_work(&mut self) -> bool {
        let shared = self.shared.clone();
        let mut state = shared.lock();
        let mut dozes = 0;
        while state.ended.is_none() {
            if state.wanted > state.synced || (dozes > 0 && state.journal.last_frame() > state.synced) {
                state.sleepers.writer = WriterSleep::Awake;
                return true;
            }
            if dozes < DOZES_BEFORE_SEAL {
                state.sleepers.writer = WriterSleep::Dozing;
                shared.writer_bell.wait_for(&mut state, DOZE);
                dozes += 1;
            } else if !self.is_sealed {
                parking_lot::MutexGuard::unlocked(&mut state, || self.seal());
            } else {
                state.journal.shrink();
                state.sleepers.writer = WriterSleep::Dormant;
                shared.writer_bell.wait(&mut state);
            }
        }
        false
    }

    /// Writes the next frame, and says whether there was one.
    pub fn step(&mut self) -> bool {
        if self.shared.failure.initialized() {
            return false;
        }
        let Some(mut frame) = self.shared.lock().journal.take_frame() else { return false };
        self.is_sealed = frame.is_empty();
        if let Err(cause) = self.write(&mut frame) {
            self.shared.fail(cause);
            return false;
        }
        let number = frame.position.frame;
        self.shared.announce_synced(number);
        self.shared.with(|state| {
            state.synced = number;
            state.journal.give_back(frame);
        });
        self.shared.room.notify_waiters();
        true
    }

    /// Until a frame follows it, damage to the last frame would pass for a torn write.
    pub fn seal(&mut self) {
        if std::mem::replace(&mut self.is_sealed, true) {
            return;
        }
        let mut state = self.shared.lock();
        if state.journal.waiting_bytes() == 0
            && state.journal.free_bytes() >= state.geometry.block_bytes.into()
        {
            state.journal.append_seal();
        }
        drop(state);
        self.step();
    }

    fn write(&mut self, frame: &mut Frame) -> Result<(), StorageError> {
        let (position, store_id, geometry) = (frame.position, self.shared.store_id, self.shared.geometry);
        let file = self.enter(position.segment)?;
        file.write(position.offset, frame.finish(store_id, geometry))?;
        file.sync()
    }

    fn enter(&mut self, segment: u32) -> Result<&LogFile, StorageError> {
        if self.file.as_ref().is_some_and(|(current, _)| *current != segment) {
            self.file = None;
        }
        if self.file.is_none() {
            *self.shared.writing_segment.lock() = segment;
            let file = self.shared.with_descriptor(|folder| folder.open(Name::Segment(segment)))?;
            self.file = Some((segment, file));
            // Receives can then read its bodies without a detour. If this fails, they open it themselves.
            _ = self.shared.reader.file(segment);
        }
        Ok(&self.file.as_ref().expect("it was opened above").1)
    }
}
