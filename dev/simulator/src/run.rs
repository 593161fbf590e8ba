//! One seed: a store's lives, each ended by a fault, and an audit at the start of each.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ackq_core::{Clock, ManualClock, Queue, Store, Timestamp};
use ackq_embedded::StorageError;
use ackq_embedded::stepped::{Caps, Geometry, Setup};
use anyhow::{Context, Result};
use fastrand::Rng;

use crate::Tally;
use crate::clients::{Clients, export};
use crate::disk::{Call, Fault, SimulatedDisk, SyncSite};
use crate::encryption::Keys;
use crate::model::Model;
use crate::process::Process;
use crate::queues::open_queues;

const LIVES: u32 = 20;
const CLIENTS: usize = 6;
const START: Timestamp = Timestamp(1_800_000_000_000);

pub struct Run<'a> {
    pub random: Rng,
    pub disk: SimulatedDisk,
    pub clock: Arc<ManualClock>,
    pub geometry: Geometry,
    pub model: Model,
    pub queues: Vec<Arc<Queue>>,
    /// It uses no priorities, keys, archives, schedules or topics, and no groups in standard queues.
    pub is_plain: bool,
    pub keys: Keys,
    pub tally: &'a mut Tally,
}

impl<'a> Run<'a> {
    pub fn new(seed: u64, skipped_sync: Option<SyncSite>, tally: &'a mut Tally) -> Self {
        let mut random = Rng::with_seed(seed);
        let geometry =
            Geometry { segment_bytes: (16 << 10) << random.u32(..2), block_bytes: 512 << random.u32(..2) };
        let disk = SimulatedDisk::new(random.fork());
        disk.0.lock().skipped_sync = skipped_sync;
        let is_plain = matches!(seed % 5, 2 | 3);
        // More queues make larger checkpoints, and so need a larger reserve.
        let extra_segments = if is_plain { 0 } else { 5 };
        let segments = (random.u32(..3) == 0).then(|| random.usize(12..18) + extra_segments);
        disk.0.lock().capacity = segments.map(|segments| segments * geometry.segment_bytes as usize);
        let mut model = Model::default();
        model.horizon = START;
        Self {
            random,
            disk,
            clock: Arc::new(ManualClock::new(START)),
            geometry,
            model,
            queues: Vec::new(),
            is_plain,
            keys: Keys::new(seed),
            tally,
        }
    }

    pub fn all(mut self) -> Result<()> {
        for life in 0..LIVES {
            self.live().with_context(|| format!("in life {life}"))?;
        }
        self.disk.0.lock().fault = None;
        if self.random.bool() { self.recover_and_drain() } else { self.suffer_damage() }?;
        let device = self.disk.0.lock();
        self.tally.full_disks += u64::from(device.was_full);
        self.tally.sync_sites.extend(&device.sync_sites);
        Ok(())
    }

    fn live(&mut self) -> Result<()> {
        // Most calls are the writer's, so the rare kinds get faults of their own.
        let (counts, most) = match self.random.u32(..10) {
            0 => (None, 30),
            1 | 2 => (Some(Call::Folder), 14),
            3 => (Some(Call::Root), 10),
            4..7 => (Some(Call::Sync), 90),
            _ => (None, 500),
        };
        let is_error = self.random.u32(..6) == 0;
        self.disk.0.lock().fault = Some(Fault { counts, after: self.random.u32(..most), is_error });
        self.keys.before_life();
        match self.start() {
            Ok(process) => self.serve(&process)?,
            Err(StorageError::Io { .. }) if self.disk.0.lock().fault.is_none() => {
                self.tally.crashes_in_recovery += 1
            }
            Err(error) => return Err(error).context("the store does not start"),
        }
        let mut device = self.disk.0.lock();
        self.tally.io_errors += u64::from(is_error && device.fault.is_none());
        device.is_down = false;
        if self.random.u32(..3) == 0 {
            self.tally.process_crashes += 1;
        } else {
            self.tally.power_cuts += 1;
            device.cut_power();
        }
        drop(device);
        self.check_nothing_is_stale()
    }

    pub fn start(&mut self) -> Result<Rc<Process>, StorageError> {
        let (disk, clock) = (Arc::new(self.disk.clone()), self.clock.clone());
        let setup = Setup {
            disk,
            clock,
            geometry: self.geometry,
            // Most lives page out all that they can.
            caps: Caps { resident_bytes: [0, 0, 0, u64::MAX][self.random.usize(..4)], ..Caps::default() },
            keyring: self.keys.keyring(),
            seed: Some(self.random.u64(..)),
        };
        Process::start(setup, self.random.fork())
    }

    fn has_stopped(&self, process: &Process) -> bool {
        self.disk.0.lock().is_down || !matches!(process.finish(process.store.ready()), Ok(Ok(())))
    }

    fn serve(&mut self, process: &Process) -> Result<()> {
        if self.try_audit(process)? {
            self.work(process)?;
        }
        let Ok(figures) = process.finish(process.store.figures())? else { return Ok(()) };
        self.tally.index_reads += figures.index.map_or(0, |index| index.reads);
        self.note_conversion(process)
    }

    /// False if a fault got in the way.
    pub fn try_audit(&mut self, process: &Process) -> Result<bool> {
        let store = &*process.store;
        let (Ok(items), false) = (process.finish(export(store))?, self.has_stopped(process)) else {
            return Ok(false);
        };
        self.model.audit(&items)?.count(self.tally);
        let Ok(queues) = process.finish(open_queues(store, self.is_plain))? else { return Ok(false) };
        anyhow::ensure!(
            self.queues.iter().zip(&queues).all(|(old, new)| old.id == new.id),
            "a queue is lost"
        );
        self.queues = queues;
        Ok(true)
    }

    pub fn audit(&mut self, process: &Process) -> Result<()> {
        self.try_audit(process)?.then_some(()).context("the store fails though its disk does not")
    }

    /// Until a fault ends the process, or for a while.
    pub fn work(&mut self, process: &Process) -> Result<()> {
        let sending = [5, 20, 35, 70][self.random.usize(..4)];
        let mut pause = 0;
        for _ in 0..self.random.u32(100..1500) {
            if pause > 0 {
                pause -= 1;
                self.pass(Duration::from_millis(400));
            } else if process.unanswered() < CLIENTS && self.random.u32(..4) == 0 {
                let request = self.clients(process).any(sending);
                process.submit(request);
                self.tally.requests += 1;
            }
            match self.random.u32(..1000) {
                0..30 => {
                    let millis = self.random.u64(..3000);
                    self.pass(Duration::from_millis(millis));
                }
                30 => self.step_wall(),
                31 | 32 => pause = 120,
                _ => {}
            }
            process.step();
            self.judge_answers(process)?;
            if self.has_stopped(process) {
                break;
            }
        }
        Ok(())
    }

    pub fn clients(&mut self, process: &Process) -> Clients<'_> {
        let (store, wall) = (process.store.clone(), self.clock.read().wall);
        let Self { queues, model, random, is_plain, .. } = self;
        Clients { store, queues, model, random, wall, is_plain: *is_plain }
    }

    pub fn judge_answers(&mut self, process: &Process) -> Result<()> {
        process.take_answers().into_iter().try_for_each(|outcome| self.model.judge(outcome))
    }

    pub fn pass(&mut self, time: Duration) {
        self.clock.advance(time);
        self.model.horizon = self.model.horizon.plus_millis(time.as_millis() as u64);
    }

    fn step_wall(&mut self) {
        let most = [10_000, 600_000, 10_000_000][self.random.usize(..3)];
        let wall = Timestamp(self.clock.read().wall.0.saturating_add_signed(self.random.i64(-most..most)));
        self.clock.set_wall(wall);
        self.model.horizon = self.model.horizon.max(wall);
    }
}
