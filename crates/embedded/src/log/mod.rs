//! Bytes on disk. `docs/disk-format.md` describes the layout and why it survives a crash.

mod blob;
mod buffer;
mod disk;
mod envelope;
mod files;
mod folder;
mod frame;
mod head;
mod memory;
mod reader;
mod root;
mod scan;
mod stray;
mod tail_cache;
mod tolerance;

pub use blob::Codec;
pub use buffer::LogBuffer;
pub use disk::{Disk, DiskFile};
pub use envelope::{Content, Envelope};
pub use files::{Files, Lock};
pub use folder::{Folder, LogFile, Name};
pub use frame::{Frame, Position};
pub use head::{OpenSegment, WriteHead};
pub use memory::MemoryDisk;
pub use reader::{Blobs, Reader};
pub use root::{Checkpoint, Encryption, Geometry, Root};
pub use scan::{Scan, Tail};
pub use stray::find_messages;
pub use tolerance::Tolerance;

/// Version 2 only adds variants to what version 1 has, so the same code reads both.
pub const FORMAT_VERSION: u32 = 2;

fn checksum(seed: u32, bytes: &[u8]) -> u32 {
    // A fuzzer cannot forge a checksum, and would never reach the code behind one.
    if cfg!(fuzzing) { 0 } else { crc32c::crc32c_append(seed, bytes) }
}
