//! A disk that keeps what is synced apart from what is only written, and fails on cue.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::panic::Location;
use std::path::PathBuf;
use std::sync::Arc;

use ackq_embedded::stepped::{Disk, DiskFile};
use fastrand::Rng;
use parking_lot::Mutex;

const SECTOR: usize = 128;
const EIO: i32 = 5;

/// A place in the store's source that syncs.
pub type SyncSite = &'static Location<'static>;

#[derive(Clone)]
pub struct SimulatedDisk(pub Arc<Mutex<Device>>);

#[derive(Clone)]
pub struct Device {
    random: Rng,
    files: BTreeMap<u64, File>,
    names: BTreeMap<String, u64>,
    synced_names: BTreeMap<String, u64>,
    /// Each takes one name from a file and gives it another, at once or not at all.
    unsynced_renames: Vec<(Option<String>, Option<String>, u64)>,
    pub capacity: Option<usize>,
    pub fault: Option<Fault>,
    /// The process is gone: every call fails until it is started again.
    pub is_down: bool,
    pub was_full: bool,
    pub sync_sites: BTreeSet<SyncSite>,
    pub skipped_sync: Option<SyncSite>,
}

#[derive(Clone, Default)]
struct File {
    cached: Vec<u8>,
    stored: Vec<u8>,
    dirty: BTreeSet<usize>,
}

/// Strikes the call after so many more of its kind.
#[derive(Debug, Clone, Copy)]
pub struct Fault {
    pub counts: Option<Call>,
    pub after: u32,
    /// The call fails and the process lives on, instead of ending there.
    pub is_error: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Call {
    Read,
    Write,
    Sync,
    Folder,
    /// A write or a sync of the root file.
    Root,
}

impl SimulatedDisk {
    pub fn new(random: Rng) -> Self {
        Self::of(Device {
            random,
            files: BTreeMap::new(),
            names: BTreeMap::new(),
            synced_names: BTreeMap::new(),
            unsynced_renames: Vec::new(),
            capacity: None,
            fault: None,
            is_down: false,
            was_full: false,
            sync_sites: BTreeSet::new(),
            skipped_sync: None,
        })
    }

    fn of(device: Device) -> Self {
        Self(Arc::new(Mutex::new(device)))
    }

    fn handle(&self, number: u64, name: &str) -> Arc<dyn DiskFile> {
        Arc::new(Handle { disk: self.clone(), number, is_root: name.ends_with("root") })
    }
}

impl Device {
    /// Whatever was not synced is kept, lost or garbled, each piece by itself.
    pub fn cut_power(&mut self) {
        let survival = [0, 30, 70, 95, 100][self.random.usize(..5)];
        for (from, to, number) in std::mem::take(&mut self.unsynced_renames) {
            if self.random.u32(..100) < survival {
                self.synced_names.retain(|name, file| Some(name) != from.as_ref() || *file != number);
                self.synced_names.extend(to.map(|to| (to, number)));
            }
        }
        self.names = self.synced_names.clone();
        self.files.retain(|number, _| self.names.values().any(|named| named == number));
        for file in self.files.values_mut() {
            file.store_some(survival, &mut self.random);
            file.cached.clone_from(&file.stored);
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.names.values().map(|number| self.files[number].cached.len()).sum()
    }

    /// Whether any file has these bytes.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        self.names.values().any(|number| memchr::memmem::find(&self.files[number].cached, bytes).is_some())
    }

    /// Flips one stored bit, more likely one that is in use than one among zeros.
    pub fn flip_bit(&mut self) {
        let numbers: Vec<_> = self.names.values().copied().collect();
        for tries_left in (0..20).rev() {
            let Some(file) = self.random.choice(&numbers).and_then(|number| self.files.get_mut(number))
            else {
                return;
            };
            let (at, bit) = (self.random.usize(..file.stored.len().max(1)), 1 << self.random.u8(..8));
            if file.stored.get(at).is_some_and(|&byte| byte != 0 || tries_left == 0) {
                file.stored[at] ^= bit;
                file.cached[at] ^= bit;
                return;
            }
        }
    }

    /// Fails if the process is gone. Otherwise says whether the fault strikes this call.
    fn strikes(&mut self, call: Call) -> io::Result<bool> {
        if self.is_down {
            return Err(io::Error::other("the process has ended"));
        }
        let Some(fault) =
            self.fault.as_mut().filter(|fault| fault.counts.is_none_or(|counted| counted == call))
        else {
            return Ok(false);
        };
        // A read error would be damage, which is tried apart from crashes.
        if fault.after > 0 || (fault.is_error && call == Call::Read) {
            fault.after = fault.after.saturating_sub(1);
            return Ok(false);
        }
        self.is_down = !fault.is_error;
        self.fault = None;
        Ok(true)
    }

    fn failure(&self) -> io::Error {
        if self.is_down {
            io::Error::other("the process has ended")
        } else {
            io::Error::from_raw_os_error(EIO)
        }
    }

    fn attempt(&mut self, call: Call) -> io::Result<()> {
        if self.strikes(call)? { Err(self.failure()) } else { Ok(()) }
    }

    fn rename(&mut self, from: Option<&str>, to: Option<&str>, new: Option<u64>) -> io::Result<()> {
        self.attempt(Call::Folder)?;
        let number = new.or_else(|| self.names.remove(from?)).ok_or(io::ErrorKind::NotFound)?;
        self.names.extend(to.map(|to| (to.to_owned(), number)));
        self.unsynced_renames.push((from.map(Into::into), to.map(Into::into), number));
        Ok(())
    }

    fn is_skipped(&mut self, site: SyncSite) -> bool {
        self.sync_sites.insert(site);
        self.skipped_sync == Some(site)
    }

    fn file(&mut self, number: u64) -> &mut File {
        self.files.entry(number).or_default()
    }
}

impl File {
    fn store_some(&mut self, percent: u32, random: &mut Rng) {
        if random.u32(..100) < percent {
            self.stored.resize(self.cached.len(), 0);
        }
        for sector in std::mem::take(&mut self.dirty) {
            let range = sector * SECTOR..((sector + 1) * SECTOR).min(self.stored.len());
            let Some(stored) = self.stored.get_mut(range.clone()) else { continue };
            match random.u32(..100) {
                roll if roll < percent => stored.copy_from_slice(&self.cached[range]),
                roll if roll % 4 == 0 => random.fill(stored),
                _ => {}
            }
        }
    }
}

impl Disk for SimulatedDisk {
    fn path(&self, name: &str) -> PathBuf {
        format!("simulated/{name}").into()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let mut device = self.0.lock();
        device.attempt(Call::Read).map(|()| device.names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut device = self.0.lock();
        device.attempt(Call::Read)?;
        Ok(self.handle(*device.names.get(name).ok_or(io::ErrorKind::NotFound)?, name))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut device = self.0.lock();
        let number = device.random.u64(..);
        device.rename(None, Some(name), Some(number))?;
        device.file(number);
        Ok(self.handle(number, name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.lock().rename(Some(from), Some(to), None)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().rename(Some(name), None, None)
    }

    fn sync(&self) -> io::Result<()> {
        let site = Location::caller();
        crate::process::meanwhile();
        let mut device = self.0.lock();
        device.attempt(Call::Folder)?;
        if !device.is_skipped(site) {
            device.synced_names = device.names.clone();
            device.unsynced_renames.clear();
        }
        Ok(())
    }
}

struct Handle {
    disk: SimulatedDisk,
    number: u64,
    is_root: bool,
}

impl Handle {
    fn call(&self, call: Call) -> Call {
        if self.is_root { Call::Root } else { call }
    }
}

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        let mut device = self.disk.0.lock();
        device.attempt(Call::Read).map(|()| device.file(self.number).cached.len() as u64)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        let mut device = self.disk.0.lock();
        device.attempt(Call::Folder)?;
        let more = (len as usize).saturating_sub(device.file(self.number).cached.len());
        if device.capacity.is_some_and(|capacity| device.used_bytes() + more > capacity) {
            device.was_full = true;
            return Err(io::ErrorKind::StorageFull.into());
        }
        device.file(self.number).cached.extend(std::iter::repeat_n(0, more));
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        crate::process::meanwhile();
        let mut device = self.disk.0.lock();
        device.attempt(Call::Read)?;
        let bytes = device.file(self.number).cached.get(offset as usize..offset as usize + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool {
        let is_cached = self.disk.0.lock().random.bool();
        is_cached && self.read_at(buffer, offset).is_ok()
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut device = self.disk.0.lock();
        let struck = device.strikes(self.call(Call::Write))?;
        let len = if struck { device.random.usize(..=bytes.len()) } else { bytes.len() };
        let (file, start) = (device.file(self.number), offset as usize);
        // On a full disk there would be no space for such a write.
        assert!(start + bytes.len() <= file.cached.len(), "a write went past the space that was allocated");
        file.cached[start..start + len].copy_from_slice(&bytes[..len]);
        file.dirty.extend(start / SECTOR..(start + len).div_ceil(SECTOR));
        if struck { Err(device.failure()) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        let site = Location::caller();
        crate::process::meanwhile();
        let device = &mut *self.disk.0.lock();
        let struck = device.strikes(self.call(Call::Sync))?;
        // As on Linux, a failed sync forgets what was dirty: the cache shows it, and the next sync succeeds.
        if !device.is_skipped(site) && !device.is_down {
            let file = device.files.entry(self.number).or_default();
            file.store_some(if struck { 50 } else { 100 }, &mut device.random);
        }
        if struck { Err(device.failure()) } else { Ok(()) }
    }

    fn forget_cached(&self) -> io::Result<()> {
        let mut device = self.disk.0.lock();
        device.attempt(Call::Read)?;
        let File { cached, stored, dirty } = device.file(self.number);
        for (sector, (cached, stored)) in cached.chunks_mut(SECTOR).zip(stored.chunks(SECTOR)).enumerate() {
            if !dirty.contains(&sector) {
                cached[..stored.len()].copy_from_slice(stored);
            }
        }
        Ok(())
    }
}
