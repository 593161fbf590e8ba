//! Stores of format version 1, with a crash at each I/O call of their upgrade in turn.
//!
//! Each sample is the disk that a seed of release 0.1.0's simulator left after its last crash. Beside it are its clock,
//! and what that release exported from it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;

use ackq_core::snapshot::Item;
use ackq_core::*;
use ackq_embedded::stepped::{Caps, Disk, Geometry, Setup, check_disk};
use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tempfile::TempDir;

use crate::clients::export;
use crate::disk::{Fault, SimulatedDisk};
use crate::process::Process;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1.tar.xz");
const SENDS_MAX: usize = 500;

struct Upgrade {
    disk: SimulatedDisk,
    wall: Timestamp,
    keyring: Option<Arc<Keyring>>,
    random: Rng,
    /// To a new queue.
    accepted: usize,
}

impl Upgrade {
    fn of(sample: &Path, wall: Timestamp, has_key: bool, seed: u64) -> Result<Self> {
        let mut random = Rng::with_seed(seed);
        let disk = SimulatedDisk::new(random.fork());
        let mut names =
            fs::read_dir(sample)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        names.sort();
        for name in names {
            let (bytes, file) = (fs::read(sample.join(&name))?, disk.create(&name.to_string_lossy())?);
            file.allocate(bytes.len() as u64)?;
            file.write_at(&bytes, 0)?;
            file.sync()?;
        }
        disk.sync()?;
        let keyring = has_key.then(|| Keyring::parse(&"7".repeat(64)).map(Arc::new)).transpose()?;
        Ok(Self { disk, wall, keyring, random, accepted: 0 })
    }

    fn start(&mut self) -> Result<Rc<Process>> {
        let (disk, clock) = (Arc::new(self.disk.clone()), Arc::new(ManualClock::new(self.wall)));
        let setup = Setup {
            caps: Caps { resident_bytes: 0, ..Caps::default() },
            keyring: self.keyring.clone(),
            seed: Some(self.random.u64(..)),
            ..Setup::new(disk, Geometry::MEMORY, clock)
        };
        Ok(Process::start(setup, self.random.fork())?)
    }

    /// Serves until the index is in pages, and all is encrypted if there is a key.
    fn complete(&mut self) -> Result<()> {
        let process = self.start()?;
        let (store, project, name) = (&*process.store, ProjectName::default(), "new".parse()?);
        let creation = store.create_queue(&project, &name, QueueType::Standard, Settings::default());
        let queue = process.finish(creation)??.queue;
        for _ in 0..SENDS_MAX {
            let Figures { index, unconverted_bytes, .. } = process.finish(store.figures())??;
            if index.is_some_and(|index| index.disk_bytes > 0) && unconverted_bytes.unwrap_or(0) == 0 {
                return Ok(());
            }
            process.finish(store.send(Batch::new(
                &queue,
                vec![NewMessage::new("new".repeat(2000))],
                None,
            )?))??;
            self.accepted += 1;
            process.settle()?;
        }
        anyhow::bail!("the upgrade never ends")
    }

    fn audit(&mut self, expected: &[Item]) -> Result<()> {
        let process = self.start()?;
        process.settle()?;
        let mut items = process.finish(export(&*process.store))??;
        let is_new = |item: &Item| match item {
            Item::Queue { definition, .. } => definition.name.as_str() == "new",
            Item::Message(message) => message.body.starts_with("newnew"),
            _ => false,
        };
        let added = items.extract_if(.., |item| is_new(item)).filter(|item| matches!(item, Item::Message(_)));
        ensure!(added.count() >= self.accepted, "a send is lost");
        let lost = expected.iter().find(|item| !items.contains(item));
        ensure!(lost.is_none() && items.len() == expected.len(), "it has changed, and lacks {lost:?}");
        drop(process);
        let report = check_disk(Arc::new(self.disk.clone()), self.keyring.clone())?;
        ensure!(report.problems.is_empty(), "{report:?}");
        Ok(())
    }

    /// False if the upgrade has fewer calls.
    fn survive_crash_at(&mut self, call: u32, expected: &[Item]) -> Result<bool> {
        self.disk.0.lock().fault = Some(Fault { counts: None, after: call, is_error: false });
        let outcome = self.complete();
        let mut device = self.disk.0.lock();
        if device.fault.is_some() {
            return outcome.map(|()| false);
        }
        device.is_down = false;
        if self.random.u32(..3) > 0 {
            device.cut_power();
        }
        drop(device);
        self.audit(expected)?;
        self.complete()?;
        self.disk.0.lock().cut_power();
        self.audit(expected).map(|()| true)
    }
}

fn crash_at_each_call(has_key: bool) -> Result<()> {
    let folder = TempDir::new()?;
    ensure!(Command::new("tar").args(["-xJf", SAMPLES, "-C"]).arg(folder.path()).status()?.success());
    for sample in fs::read_dir(folder.path())? {
        let sample = sample?.path();
        let (wall, expected): (_, Vec<_>) = serde_json::from_slice(&fs::read(sample.join("contents.json"))?)?;
        let mut call = 0;
        while Upgrade::of(&sample.join("data"), wall, has_key, call.into())?
            .survive_crash_at(call, &expected)
            .with_context(|| format!("{} with a crash at call {call}", sample.display()))?
        {
            call += 1;
        }
        ensure!(call > 100, "an upgrade of only {call} calls");
    }
    Ok(())
}

#[test]
fn a_store_of_version_1_is_upgraded_whole_wherever_it_crashes() -> Result<()> {
    crash_at_each_call(false)
}

#[test]
fn a_store_of_version_1_is_upgraded_and_encrypted_whole_wherever_it_crashes() -> Result<()> {
    crash_at_each_call(true)
}
