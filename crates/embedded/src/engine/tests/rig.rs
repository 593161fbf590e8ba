//! A store with its own three threads, and clients that check each reply against the disk.

use std::sync::Arc;

use ackq_core::*;
use parking_lot::{Mutex, MutexGuard};
use shuttle::future::block_on;
use shuttle::rand::{Rng, thread_rng};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};

use super::disk::{Watch, WatchedDisk};
use crate::engine::state::WriterState;
use crate::engine::sync::advance;
use crate::engine::threads::Threads;
use crate::engine::writer::POLL_INTERVAL;
use crate::engine::{EmbeddedStore, Setup};
use crate::log::{Codec, Frame, Geometry, Position};
use crate::rules::Caps;

const SEED: u64 = 1;
/// Eight frames fill a segment.
const GEOMETRY: Geometry = Geometry { segment_bytes: 32 << 10, block_bytes: 4096 };
/// Far more than any schedule needs for something that only takes time.
const POLLS_MAX: usize = 10_000;

/// Runs `scenario` under so many schedules of each kind: one that picks any thread at each step, and one that lets a
/// thread fall far behind. If all threads sleep, which is how a lost wake-up ends, shuttle reports a deadlock.
pub fn explore(schedules: usize, scenario: impl Fn(&Rig) + Clone + Send + Sync + 'static) {
    explore_on(GEOMETRY, schedules, scenario);
}

pub fn explore_on(
    geometry: Geometry,
    schedules: usize,
    scenario: impl Fn(&Rig) + Clone + Send + Sync + 'static,
) {
    // Requests lead only inside a runtime. This one never runs: each client has a thread of its own.
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let _inside = runtime.enter();
    let run = move || Rig::run(geometry, &scenario);
    Runner::new(RandomScheduler::new_from_seed(SEED, schedules), Config::new()).run(run.clone());
    Runner::new(PctScheduler::new_from_seed(SEED, 8, schedules), Config::new()).run(run);
}

pub fn below(end: usize) -> usize {
    thread_rng().gen_range(0..end)
}

pub struct Rig {
    pub store: EmbeddedStore,
    queue: Arc<Queue>,
    disk: Arc<WatchedDisk>,
    /// They are raised once the threads have ended.
    complaints: Mutex<Vec<String>>,
}

impl Rig {
    fn run(geometry: Geometry, scenario: impl Fn(&Self)) {
        let (disk, clock) = (Arc::<WatchedDisk>::default(), Arc::new(ManualClock::new(Timestamp(1 << 40))));
        let setup = || Setup {
            disk: disk.clone(),
            clock: clock.clone(),
            geometry,
            caps: Caps::default(),
            keyring: None,
            seed: Some(SEED),
        };
        let (store, background) = EmbeddedStore::stepped(setup()).unwrap();
        let threads = Threads::start(background);
        let (project, name) = (ProjectName::default(), "jobs".parse().unwrap());
        let created = block_on(store.create_queue(&project, &name, QueueType::Standard, Settings::default()));
        let rig =
            Self { queue: created.unwrap().queue, store, disk: disk.clone(), complaints: Mutex::default() };
        scenario(&rig);
        drop(threads);

        assert_eq!(*rig.complaints.lock(), [""; 0]);
        if rig.watch().failing_frame.is_none() {
            assert_eq!(rig.store.shared.failure.get(), None);
            let (reopened, _) = EmbeddedStore::stepped(setup()).unwrap();
            let counts = |store: &EmbeddedStore| {
                store.shared.with(|state| state.rules.stats(rig.queue.id)).unwrap().counts
            };
            assert_eq!(counts(&reopened), counts(&rig.store));
        }
    }

    pub fn watch(&self) -> MutexGuard<'_, Watch> {
        self.disk.watch.lock()
    }

    pub fn is_stored(&self, text: &str) -> bool {
        self.watch().frames.iter().rev().any(|frame| frame.is_synced && frame.text.contains(text))
    }

    fn check_is_stored(&self, text: &str) {
        if !self.is_stored(text) {
            self.complaints.lock().push(format!("a reply came before the sync of {text}"));
        }
    }

    pub async fn sending(&self, name: &str) -> Result<()> {
        let body = format!("<sent {name}>");
        self.store.send(Batch::new(&self.queue, vec![NewMessage::new(body.clone())], None)?).await?;
        self.check_is_stored(&body);
        Ok(())
    }

    pub fn send(&self, name: &str) -> Result<()> {
        block_on(self.sending(name))
    }

    pub fn receive(&self) -> Result<Option<Handle>> {
        let message = block_on(self.store.receive(&self.queue, &Receive::up_to(1)))?.pop();
        Ok(message
            .inspect(|message| self.check_is_stored(&message.body))
            .and_then(|message| message.receipt_handle))
    }

    /// Sends, receives, and gives back with a reason, which shows in the frame as an acknowledgement would not.
    pub fn cycle(&self, name: &str) -> Result<()> {
        self.send(name)?;
        let Some(handle) = self.receive()? else { return Ok(()) };
        let reason = format!("<released {name}>");
        let how = Settlement::Release {
            reason: Some(reason.as_str().into()),
            delay_seconds: Some(60),
            counted: true,
        };
        block_on(self.store.settle(&self.queue.project, &[handle], &how))?;
        self.check_is_stored(&reason);
        Ok(())
    }

    /// Runs so many clients at once. Time passes for a few polls at most, so none can count on a timeout.
    pub fn clients(&self, count: usize, client: impl Fn(usize) + Sync) {
        thread::scope(|scope| {
            let client = &client;
            for number in 0..count {
                scope.spawn(move || client(number));
            }
            (0..below(4)).for_each(|_| advance(POLL_INTERVAL));
        });
    }

    pub fn pass_time_until(&self, what: &str, has_happened: impl Fn() -> bool) {
        for _ in 0..POLLS_MAX {
            if has_happened() {
                return;
            }
            advance(POLL_INTERVAL);
        }
        self.complaints.lock().push(format!("it never happened that {what}"));
    }

    pub fn pass_time_until_parked(&self) {
        self.pass_time_until("the writer parked", || {
            self.store.shared.lock().wakeups.writer == WriterState::Parked
        });
        if !self.watch().frames.last().is_some_and(|last| last.is_seal && last.is_synced) {
            self.complaints.lock().push("the writer parked with the log unsealed".into());
        }
    }

    /// Sends until the client counts as alone, so that its next frames are written inline.
    pub fn be_alone(&self) {
        while !self.store.shared.group_commit.is_alone() {
            self.send("alone").unwrap();
        }
    }

    /// Leaves the tail cache as after a long run of receivers that kept up, so that the next frames are written directly.
    pub fn have_kept_up(&self) {
        let mut frame = Frame::new(Position { segment: 0, ..Position::FIRST });
        frame.bytes.push(0);
        frame.finish(&Codec { store_id: 0, keyring: None }, GEOMETRY);
        while !self.store.shared.reader.needs_no_cache_for(0) {
            self.store.shared.reader.cache_tail(&frame);
        }
    }
}
