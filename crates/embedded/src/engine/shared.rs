//! The store's one lock, and the ways to wait around it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use ackq_core::{Error, ErrorCode, Histogram, Result};
use tokio::sync::{Notify, SetOnce};

use super::group_commit::GroupCommit;
use super::paging::Hold;
use super::space::Need;
use super::state::{State, WriterState};
use super::sync::{AtomicU64, Condvar, Mutex, MutexGuard, now};
use crate::StorageError;
use crate::log::{Codec, Folder, Geometry, Reader, WriteHead};

const DESCRIPTOR_POLL: Duration = Duration::from_millis(4);
/// While a sync takes longer, the store does not count as ready.
const STALL: Duration = Duration::from_secs(1);

pub struct Shared {
    state: Mutex<State>,
    pub folder: Folder,
    pub reader: Arc<Reader>,
    pub codec: Codec,
    pub geometry: Geometry,
    pub has_had_policy: Arc<AtomicBool>,
    pub writer_wakeup: Condvar,
    pub maintenance_wakeup: Condvar,
    pub timer_wakeup: Condvar,
    /// Notified when a command that found no room might now.
    pub room: Notify,
    pub failure: SetOnce<Error>,
    /// Whoever holds this writes the next frame. It is taken before the state's lock, never after.
    pub head: Mutex<WriteHead>,
    pub group_commit: GroupCommit,
    /// How long frames have taken to write and sync.
    pub syncs: Histogram,
    /// How many pages and blocks of runs commands have read.
    pub index_reads: std::sync::atomic::AtomicU64,
    /// When the write that is under way began.
    pub writing_since: Mutex<Option<Instant>>,
    /// The segment that the writer is in. Whoever holds this keeps it from entering another.
    pub writing_segment: Mutex<u32>,
    /// A copy of [`State::synced`], so that waiting for a sync does not need the lock.
    synced: AtomicU64,
    awaiting_sync: Mutex<Vec<(u64, Waker)>>,
}

impl Shared {
    pub fn new(state: State, folder: Folder, codec: Codec, head: WriteHead) -> Self {
        Self {
            head: Mutex::new(head),
            group_commit: GroupCommit::default(),
            syncs: Histogram::default(),
            index_reads: Default::default(),
            writing_since: Mutex::default(),
            reader: Arc::new(Reader::new(folder.clone(), codec.clone())),
            folder,
            codec,
            geometry: state.geometry,
            has_had_policy: state.rules.has_had_policy.clone(),
            writer_wakeup: Condvar::new(),
            maintenance_wakeup: Condvar::new(),
            timer_wakeup: Condvar::new(),
            room: Notify::new(),
            failure: SetOnce::new(),
            writing_segment: Mutex::new(state.log_buffer.segment()),
            synced: AtomicU64::new(state.synced),
            awaiting_sync: Mutex::default(),
            state: Mutex::new(state),
        }
    }

    /// For threads that sleep on the lock. Changes to the rules go through [`Self::with`].
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Runs `action` at the present time, logs what it did, and wakes the threads that it gave work to.
    pub fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        state.read_clock();
        let outcome = action(&mut state);
        state.commit();

        let next_due = state.next_due();
        let State { log_buffer, wakeups, wanted, synced, .. } = &mut *state;
        let wake_writer = match wakeups.writer {
            WriterState::Running => false,
            WriterState::Polling => wanted > synced,
            WriterState::Parked => log_buffer.last_frame() > *synced,
        };
        if wake_writer {
            wakeups.writer = WriterState::Running;
        }
        let (frame, segment) = wakeups.maintenance_saw;
        wakeups.maintenance_has_work |= log_buffer.segment() != segment
            || (wakeups.maintenance_is_parked && log_buffer.last_frame() != frame)
            || wakeups.maintenance_awaits_frame.is_some_and(|awaited| awaited <= *synced);
        let wake_maintenance = wakeups.maintenance_has_work;
        let wake_timer = next_due.is_some_and(|due| wakeups.timer_until.is_none_or(|until| due < until));
        drop(state);
        for (wake, wakeup) in [
            (wake_writer, &self.writer_wakeup),
            (wake_maintenance, &self.maintenance_wakeup),
            (wake_timer, &self.timer_wakeup),
        ] {
            if wake {
                wakeup.notify_one();
            }
        }
        outcome
    }

    /// Runs `action` once the log has room for it, and again each time that it asks for pages.
    pub async fn admitted<T>(
        self: &Arc<Self>,
        need: Need,
        mut action: impl FnMut(&mut State) -> Result<T>,
    ) -> Result<T> {
        let mut hold = Hold::default();
        loop {
            let room = self.room.notified();
            match self.attempt(|state| state.admits(need)?.then(|| action(state)).transpose()) {
                Ok(Ok(Some(outcome))) => return Ok(outcome),
                Ok(Ok(None)) => room.await,
                Ok(Err(error)) => return Err(error),
                Err(missing) => Box::pin(self.page_in(missing, &mut hold)).await?,
            }
        }
    }

    pub fn check_is_not_stalled(&self) -> Result<()> {
        let waited = self.writing_since.lock().map(|since| now() - since).filter(|waited| *waited > STALL);
        waited.map_or(Ok(()), |waited| {
            let text = format!("the server's disk has not finished a write in {:.1} s", waited.as_secs_f64());
            Err(Error::new(ErrorCode::Unavailable, text))
        })
    }

    pub fn is_synced(&self, frame: u64) -> bool {
        self.synced_frame() >= frame
    }

    /// The frame must have been asked for, by [`State::flush`] or [`State::want`].
    pub async fn synced(&self, frame: u64) -> Result<()> {
        std::future::poll_fn(|context| {
            if self.is_synced(frame) {
                return Poll::Ready(Ok(()));
            }
            let mut awaiting = self.awaiting_sync.lock();
            if self.is_synced(frame) {
                return Poll::Ready(Ok(()));
            }
            if let Some(failure) = self.failure.get() {
                return Poll::Ready(Err(failure.clone()));
            }
            awaiting.push((frame, context.waker().clone()));
            Poll::Pending
        })
        .await
    }

    pub fn synced_frame(&self) -> u64 {
        self.synced.load(Ordering::Acquire)
    }

    pub fn announce_synced(&self, frame: u64) {
        self.synced.store(frame, Ordering::Release);
        let done: Vec<_> =
            self.awaiting_sync.lock().extract_if(.., |(awaited, _)| *awaited <= frame).collect();
        done.into_iter().for_each(|(_, waker)| waker.wake());
    }

    /// Refuses further commands, and wakes all who wait so that they see it.
    pub fn end(&self, why: Error) {
        let mut state = self.lock();
        state.ended.get_or_insert(why);
        state.watches.wake_all();
        self.wake_threads();
        self.room.notify_waiters();
    }

    pub fn wake_threads(&self) {
        for wakeup in [&self.writer_wakeup, &self.maintenance_wakeup, &self.timer_wakeup] {
            wakeup.notify_one();
        }
    }

    /// Memory is now ahead of the disk, and a second sync could succeed without having written anything.
    pub fn fail(&self, cause: impl std::fmt::Display) {
        self.stop(format_args!("{cause}. Nothing that it accepted is lost; start the server again"));
    }

    pub fn fail_through(&self, error: &StorageError) {
        let StorageError::Damaged { .. } = error else { return self.fail(error) };
        let folder = self.folder.0.path("");
        let folder = folder.display();
        self.stop(format_args!(
            "{error}. `ackq check {folder}` lists all the damage, and `ackq salvage {folder} --to NEW_DIR` copies what \
             is readable to a new store"
        ));
    }

    fn stop(&self, why: std::fmt::Arguments<'_>) {
        let failure = Error::new(ErrorCode::Unavailable, format!("the store has stopped: {why}"));
        if self.failure.set(failure.clone()).is_ok() {
            self.end(failure);
            std::mem::take(&mut *self.awaiting_sync.lock()).into_iter().for_each(|(_, waker)| waker.wake());
        }
    }

    /// For the store's threads: a lack of descriptors passes, and is no reason to stop. Only opening a file
    /// fails that way, so no failed sync is repeated.
    pub fn with_descriptor<T>(
        &self,
        mut work: impl FnMut(&Folder) -> Result<T, StorageError>,
    ) -> Result<T, StorageError> {
        loop {
            match work(&self.folder) {
                Err(error) if error.is_out_of_descriptors() && self.lock().ended.is_none() => {
                    self.reader.close_all();
                    std::thread::sleep(DESCRIPTOR_POLL);
                }
                outcome => return outcome,
            }
        }
    }

    /// Runs work that may wait for the disk where that holds up no other request.
    pub async fn offload<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return work(self) };
        let shared = self.clone();
        let outcome = runtime.spawn_blocking(move || work(&shared)).await;
        outcome.map_err(|cause| Error::new(ErrorCode::Unavailable, cause.to_string()))?
    }
}

impl From<StorageError> for Error {
    fn from(cause: StorageError) -> Self {
        Self::new(ErrorCode::Unavailable, cause.to_string())
    }
}
