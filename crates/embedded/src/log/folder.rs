//! The store's files by name, with errors that say which file and where.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use ackq_core::{KeyId, Keyring, missing_key};
use ackq_os::disk::DIRECT_ALIGNMENT;

use super::{Disk, DiskFile};
use crate::StorageError;

type Result<T> = std::result::Result<T, StorageError>;

/// A file that the store understands. It leaves all others alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    Root,
    /// A file that is being made. It gets its real name once it is whole.
    Unfinished,
    Segment(u32),
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => f.write_str("ackq.root"),
            Self::Unfinished => f.write_str("ackq.new"),
            Self::Segment(number) => write!(f, "ackq-{number:010}.log"),
        }
    }
}

impl Name {
    fn parse(text: &str) -> Option<Self> {
        let number = || text.strip_prefix("ackq-")?.strip_suffix(".log")?.parse().ok();
        let known =
            [Some(Self::Root), Some(Self::Unfinished), number().filter(|&n| n < u32::MAX).map(Self::Segment)];
        known.into_iter().flatten().find(|name| name.to_string() == text)
    }
}

#[derive(Clone)]
pub struct Folder(pub Arc<dyn Disk>);

#[derive(Clone)]
pub struct LogFile {
    file: Arc<dyn DiskFile>,
    path: Arc<PathBuf>,
}

fn failed(action: &'static str, path: PathBuf, cause: io::Error) -> StorageError {
    StorageError::Io { action, path, cause }
}

impl Folder {
    pub fn path(&self, name: Name) -> PathBuf {
        self.0.path(&name.to_string())
    }

    pub fn damaged(&self, name: Name, offset: impl Into<u64>, what: impl Into<String>) -> StorageError {
        StorageError::Damaged { path: self.path(name), offset: offset.into(), what: what.into() }
    }

    pub fn missing(&self, name: Name) -> StorageError {
        self.damaged(name, 0u32, "the file is missing")
    }

    pub fn missing_key(&self, needed: KeyId, given: Option<&Keyring>) -> StorageError {
        StorageError::MissingKey(missing_key(
            format_args!("the store in {}", self.0.path("").display()),
            needed,
            given,
        ))
    }

    pub fn list(&self) -> Result<BTreeSet<Name>> {
        let names = self.0.list().map_err(|cause| failed("list", self.0.path(""), cause))?;
        Ok(names.iter().filter_map(|name| Name::parse(name)).collect())
    }

    pub fn open(&self, name: Name) -> Result<LogFile> {
        let file = self.0.open(&name.to_string()).map_err(|cause| failed("open", self.path(name), cause))?;
        Ok(LogFile { file, path: self.path(name).into() })
    }

    /// For [`LogFile::write_direct`].
    pub fn open_direct(&self, name: Name) -> Option<LogFile> {
        Some(LogFile { file: self.0.open_direct(&name.to_string())?, path: self.path(name).into() })
    }

    /// Makes [`Name::Unfinished`] with `len` bytes of space.
    pub fn start_file(&self, len: u64) -> Result<LogFile> {
        let path = self.path(Name::Unfinished);
        let file = self
            .0
            .create(&Name::Unfinished.to_string())
            .map_err(|cause| failed("create", path.clone(), cause))?;
        let file = LogFile { file, path: path.into() };
        // A file that got part of its space would keep that from everyone else.
        file.allocate(len).inspect_err(|_| _ = self.remove(Name::Unfinished))?;
        Ok(file)
    }

    pub fn rename(&self, from: Name, to: Name) -> Result<()> {
        self.0
            .rename(&from.to_string(), &to.to_string())
            .map_err(|cause| failed("rename", self.path(from), cause))
    }

    pub fn remove(&self, name: Name) -> Result<()> {
        self.0.remove(&name.to_string()).map_err(|cause| failed("remove", self.path(name), cause))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.0.sync().map_err(|cause| failed("sync", self.0.path(""), cause))
    }
}

impl LogFile {
    fn explain<T>(&self, action: &'static str, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| failed(action, (*self.path).clone(), cause))
    }

    pub fn size(&self) -> Result<u64> {
        self.explain("read", self.file.size())
    }

    pub fn allocate(&self, len: u64) -> Result<()> {
        self.explain("reserve space for", self.file.allocate(len))
    }

    /// Bytes that the device cannot give, or that lie past the file's end, count as damage.
    pub fn read(&self, offset: u32, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        match self.file.read_at(&mut bytes, offset.into()) {
            Err(cause)
                if cause.kind() == io::ErrorKind::UnexpectedEof || ackq_os::disk::is_media_error(&cause) =>
            {
                let what = format!("{len} bytes cannot be read: {cause}");
                Err(StorageError::Damaged { path: (*self.path).clone(), offset: offset.into(), what })
            }
            outcome => self.explain("read", outcome).map(|()| bytes),
        }
    }

    pub fn read_cached(&self, offset: u32, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.file.read_cached_at(&mut bytes, offset.into()).then_some(bytes)
    }

    pub fn write(&self, offset: u32, bytes: &[u8]) -> Result<()> {
        self.explain("write to", self.file.write_at(bytes, offset.into()))
    }

    /// Writes whole blocks from an aligned copy of them.
    pub fn write_direct(&self, offset: u32, bytes: &[u8]) -> Result<()> {
        let mut copy = Vec::with_capacity(DIRECT_ALIGNMENT + bytes.len());
        let start = <*const u8>::align_offset(copy.as_ptr(), DIRECT_ALIGNMENT);
        copy.resize(start, 0);
        copy.extend_from_slice(bytes);
        self.write(offset, &copy[start..])
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.explain("sync", self.file.sync())
    }

    pub fn forget_cached(&self) -> Result<()> {
        self.explain("read", self.file.forget_cached())
    }
}
