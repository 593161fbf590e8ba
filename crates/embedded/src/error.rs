use std::io;
use std::path::PathBuf;

/// Why a store cannot be opened, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is damaged at offset {offset}: {what}", path.display())]
    Damaged { path: PathBuf, offset: u64, what: String },
    #[error(
        "{} has format version {version}, and this ackq reads up to {}; use a newer ackq",
        path.display(),
        crate::log::FORMAT_VERSION
    )]
    Newer { path: PathBuf, version: u32 },
    /// The text says which key.
    #[error("{0}")]
    MissingKey(String),
    #[error("{} is in use by another ackq process, which has to stop first", path.display())]
    Locked { path: PathBuf },
    #[error("{} holds no ackq store", path.display())]
    NoStore { path: PathBuf },
}

impl StorageError {
    pub(crate) fn is_out_of_descriptors(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if ackq_os::disk::is_out_of_descriptors(cause))
    }
}
