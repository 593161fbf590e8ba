//! A disk in RAM, for `--store memory`.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::{Disk, DiskFile};

#[derive(Default)]
pub struct MemoryDisk {
    files: Mutex<BTreeMap<String, Arc<MemoryFile>>>,
}

#[derive(Default)]
struct MemoryFile(RwLock<Contents>);

/// What lies between the end of `written` and `size` is zeros, and takes no memory.
#[derive(Default)]
struct Contents {
    written: Vec<u8>,
    size: u64,
}

impl Disk for MemoryDisk {
    fn path(&self, name: &str) -> PathBuf {
        format!("memory:{name}").into()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.lock().keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(self.files.lock().get(name).ok_or(io::ErrorKind::NotFound)?.clone())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let file = Arc::<MemoryFile>::default();
        self.files.lock().insert(name.into(), file.clone());
        Ok(file)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.files.lock();
        let file = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.files.lock().remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn gains_from_zeroing(&self) -> bool {
        false
    }
}

impl DiskFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.read().size)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        let size = &mut self.0.write().size;
        *size = len.max(*size);
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let contents = self.0.read();
        if offset + buffer.len() as u64 > contents.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let written = contents.written.get(offset as usize..).unwrap_or_default();
        let (known, zeros) = buffer.split_at_mut(written.len().min(buffer.len()));
        known.copy_from_slice(&written[..known.len()]);
        zeros.fill(0);
        Ok(())
    }

    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool {
        self.read_at(buffer, offset).is_ok()
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (contents, end) = (&mut *self.0.write(), offset as usize + bytes.len());
        contents.size = contents.size.max(end as u64);
        if contents.written.len() < end {
            // Pages that are reserved but untouched cost nothing, and the bytes then never have to move.
            contents.written.reserve_exact(contents.size as usize - contents.written.len());
            contents.written.resize(end, 0);
        }
        contents.written[offset as usize..end].copy_from_slice(bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn forget_cached(&self) -> io::Result<()> {
        Ok(())
    }
}
