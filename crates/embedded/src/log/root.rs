//! The root file: which store this is, and where its latest checkpoint lies. It holds two copies.

use std::sync::Arc;

use ackq_core::{KeyId, Keyring};
use serde::{Deserialize, Serialize};

use super::{Codec, FORMAT_VERSION, Folder, Name, Position, Tolerance, checksum};
use crate::StorageError;
use crate::rules::Place;

const MAGIC: &[u8; 8] = b"ackqroot";
const COPY_BYTES: usize = 4096;
/// The magic, the format version, the length of the rest, and a checksum of all the others.
const HEADER_BYTES: usize = 20;

/// The sizes that a store was made with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    /// Several times the largest message, and the records of any one command.
    pub segment_bytes: u32,
    /// Frames start at multiples of this, so that no write touches a sector that is already synced.
    pub block_bytes: u32,
}

impl Geometry {
    pub const DISK: Self = Self { segment_bytes: 8 << 20, block_bytes: 4096 };
    pub const MEMORY: Self = Self { block_bytes: 64, ..Self::DISK };

    pub fn segment(self) -> u64 {
        self.segment_bytes.into()
    }

    fn is_sound(self) -> bool {
        let Self { segment_bytes, block_bytes } = self;
        block_bytes >= 64
            && (block_bytes..=1 << 28).contains(&segment_bytes)
            && segment_bytes % block_bytes == 0
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    /// Random. Frames and blobs of another store, or a body that imitates one, do not match it.
    pub store_id: u64,
    pub geometry: Geometry,
    /// Rises with each write of the root. At zero the store has no segment yet.
    pub generation: u64,
    /// Recovery loads the checkpoint and replays the log from here.
    pub replay_from: Position,
    pub checkpoint: Option<Checkpoint>,
    /// The copy that was read has an earlier format version.
    #[serde(skip)]
    pub is_outdated: bool,
    /// It follows the rest, if there is any.
    #[serde(skip)]
    pub encryption: Option<Encryption>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encryption {
    /// All that some stored bytes may need, with the present one first.
    pub keys: Vec<KeyId>,
    /// Segments up to this one may hold bytes that are plain, or under an earlier key. Zero once none does.
    pub stale_through: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// A blob that lists the places of its pieces, each a blob of records.
    pub directory: Place,
    /// The frame that holds the directory. The log reaches at least so far.
    pub last_frame: u64,
    /// Its pieces, and the pages that it stored again after a change, less their reasons.
    pub bytes: u64,
}

impl Root {
    pub fn create(folder: &Folder, store_id: u64, geometry: Geometry) -> Result<(), StorageError> {
        let (replay_from, checkpoint) = (Position::FIRST, None);
        let root = Self {
            store_id,
            geometry,
            generation: 0,
            replay_from,
            checkpoint,
            is_outdated: false,
            encryption: None,
        };
        let file = folder.start_file(2 * COPY_BYTES as u64)?;
        file.write(0, &root.encode().repeat(2))?;
        file.sync()?;
        folder.rename(Name::Unfinished, Name::Root)
    }

    /// The newest whole copy, and the offset of the other if that is older or damaged.
    pub fn read(folder: &Folder) -> Result<(Self, Option<u32>), StorageError> {
        let mut copies = Self::read_copies(folder)?;
        let generation = |index: usize| copies[index].as_ref().map(|root| root.generation);
        let newest = usize::from(generation(1) > generation(0));
        let stale = (copies[0] != copies[1]).then_some(((1 - newest) * COPY_BYTES) as u32);
        let root = copies.swap_remove(newest);
        Ok((
            root.ok_or_else(|| folder.damaged(Name::Root, 0u32, "neither copy of the root is whole"))?,
            stale,
        ))
    }

    /// The newest whole copy, if there is one. Each that is damaged is reported.
    pub fn read_tolerantly(folder: &Folder, tolerance: &mut Tolerance) -> Result<Option<Self>, StorageError> {
        if !folder.list()?.contains(&Name::Root) {
            return tolerance.report(folder.missing(Name::Root)).map(|()| None);
        }
        let copies = Self::read_copies(folder)?;
        for (index, _) in copies.iter().enumerate().filter(|(_, copy)| copy.is_none()) {
            let what = "this copy of the root fails its checksum";
            tolerance.report(folder.damaged(Name::Root, (index * COPY_BYTES) as u64, what))?;
        }
        Ok(copies.into_iter().flatten().max_by_key(|root| root.generation))
    }

    fn read_copies(folder: &Folder) -> Result<Vec<Option<Self>>, StorageError> {
        let file = folder.open(Name::Root)?;
        let mut copies = Vec::new();
        for offset in [0, COPY_BYTES as u32] {
            copies.push(match file.read(offset, COPY_BYTES) {
                Ok(bytes) => Self::decode(&bytes)
                    .map_err(|version| StorageError::Newer { path: folder.path(Name::Root), version })?,
                Err(StorageError::Damaged { .. }) => None,
                Err(error) => return Err(error),
            });
        }
        Ok(copies)
    }

    /// Fails unless `keyring` has every key that the store needs.
    pub fn codec(&self, folder: &Folder, keyring: Option<Arc<Keyring>>) -> Result<Codec, StorageError> {
        let is_missing =
            |key: &&KeyId| keyring.as_ref().is_none_or(|keyring| keyring.ids().all(|id| id != **key));
        match self.encryption.iter().flat_map(|encryption| &encryption.keys).find(is_missing) {
            Some(&key) => Err(folder.missing_key(key, keyring.as_deref())),
            None => Ok(Codec { store_id: self.store_id, keyring }),
        }
    }

    /// Makes `key` the present one, and says whether it was not. The segments up to `last_segment` are then stale.
    pub fn adopt_key(&mut self, key: KeyId, last_segment: u32) -> bool {
        let earlier = self.encryption.as_ref().map_or(&[][..], |encryption| &encryption.keys);
        if earlier.first() == Some(&key) {
            return false;
        }
        let needed = earlier.iter().copied().filter(|earlier| *earlier != key && last_segment > 0);
        self.encryption =
            Some(Encryption { keys: [key].into_iter().chain(needed).collect(), stale_through: last_segment });
        true
    }

    pub fn stale_through(&self) -> u32 {
        self.encryption.as_ref().map_or(0, |encryption| encryption.stale_through)
    }

    /// One copy at a time, so that a crash leaves one whole.
    pub fn write(&self, folder: &Folder, only_at: Option<u32>) -> Result<(), StorageError> {
        let file = folder.open(Name::Root)?;
        for offset in
            [0, COPY_BYTES as u32].into_iter().filter(|&offset| only_at.is_none_or(|only| only == offset))
        {
            file.write(offset, &self.encode())?;
            file.sync()?;
        }
        Ok(())
    }

    fn encode(&self) -> Vec<u8> {
        let mut payload = Vec::new();
        crate::encode_into(&mut payload, self);
        self.encryption.iter().for_each(|encryption| crate::encode_into(&mut payload, encryption));
        let mut bytes =
            [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &(payload.len() as u32).to_le_bytes()].concat();
        bytes.extend(checksum(checksum(0, &bytes), &payload).to_le_bytes());
        bytes.extend(payload);
        bytes.resize(COPY_BYTES, 0);
        bytes
    }

    /// None if the copy is damaged; an error with its version if it is whole but too new.
    fn decode(bytes: &[u8]) -> Result<Option<Self>, u32> {
        let field = |at: usize| u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]));
        let payload = bytes[HEADER_BYTES..].get(..field(12) as usize).filter(|payload| {
            bytes.starts_with(MAGIC) && checksum(checksum(0, &bytes[..16]), payload) == field(16)
        });
        match payload {
            Some(_) if field(8) > FORMAT_VERSION => Err(field(8)),
            _ => {
                let read = |payload| {
                    let (root, rest) = postcard::take_from_bytes(payload).ok()?;
                    let encryption =
                        if rest.is_empty() { None } else { Some(postcard::from_bytes(rest).ok()?) };
                    Some(Self { is_outdated: field(8) < FORMAT_VERSION, encryption, ..root })
                };
                Ok(payload.and_then(read).filter(Self::is_sound))
            }
        }
    }

    fn is_sound(&self) -> bool {
        let Position { segment, offset, frame } = self.replay_from;
        self.geometry.is_sound()
            && (1..u32::MAX).contains(&segment)
            && offset <= self.geometry.segment_bytes
            && offset % self.geometry.block_bytes == 0
            && frame > 0
    }
}
