//! A frame is one write and one sync: a header, blobs, records, and padding up to a block.

use ackq_core::Timestamp;
use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::{Codec, FORMAT_VERSION, Geometry, checksum};
use crate::rules::Place;

const MAGIC: &[u8; 4] = b"ackq";
const MAGIC_IF_ENCRYPTED: &[u8; 4] = b"ackE";
pub const HEADER_BYTES: usize = 60;

/// Where a frame starts, and its number. Numbers run through the whole log with no gap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub segment: u32,
    pub offset: u32,
    pub frame: u64,
}

impl Position {
    pub const FIRST: Self = Self { segment: 1, offset: 0, frame: 1 };
}

/// A frame that is being filled, or waits to be written.
pub struct Frame {
    pub position: Position,
    pub time: Timestamp,
    /// Room for the header, then the blobs.
    pub bytes: Vec<u8>,
    /// Their headers are filled in when the frame is finished.
    pub blobs: Vec<Place>,
    /// If there are any and they are to be encrypted, room for that comes first.
    pub records: Vec<u8>,
    /// How many of the blobs' bytes are messages that were just sent.
    pub message_bytes: usize,
    /// Once it is finished.
    blobs_end: usize,
}

impl Frame {
    pub fn new(position: Position) -> Self {
        Self {
            position,
            time: Timestamp::default(),
            bytes: vec![0; HEADER_BYTES],
            records: Vec::new(),
            blobs: Vec::new(),
            message_bytes: 0,
            blobs_end: 0,
        }
    }

    /// Empties it for another use, keeping its buffers.
    pub fn reset(&mut self, position: Position) {
        self.position = position;
        self.bytes.truncate(HEADER_BYTES);
        self.records.clear();
        self.blobs.clear();
        self.message_bytes = 0;
    }

    pub fn len(&self) -> usize {
        self.bytes.len() + self.records.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == HEADER_BYTES
    }

    /// Of a finished frame, if it has any blob.
    pub fn header_and_blobs(&self) -> Option<&[u8]> {
        self.bytes.get(..self.blobs_end).filter(|bytes| bytes.len() > HEADER_BYTES)
    }

    /// The bytes to write. It costs a pass over the frame, so it is left to the writer.
    pub fn finish(&mut self, codec: &Codec, geometry: Geometry) -> &[u8] {
        let Position { segment, offset, .. } = self.position;
        for &place in &self.blobs {
            codec.finish(place, &mut self.bytes[(place.offset - offset) as usize..][..place.len as usize]);
        }
        let keyring = codec.keyring.as_ref().filter(|_| !self.records.is_empty());
        if let Some(keyring) = keyring {
            keyring.encrypt_in_place(&mut self.records, &codec.context(segment, offset));
        }
        self.blobs_end = self.bytes.len();
        let blobs = &self.bytes[HEADER_BYTES..];
        let header = Header {
            position: self.position,
            time: self.time,
            is_encrypted: keyring.is_some(),
            blob_bytes: blobs.len() as u32,
            record_bytes: self.records.len() as u32,
            blobs_checksum: checksum(0, blobs),
            records_checksum: checksum(0, &self.records),
        };
        self.bytes[..HEADER_BYTES].copy_from_slice(&header.encode(codec.store_id));
        self.bytes.extend_from_slice(&self.records);
        self.bytes.resize(header.padded_len(geometry), 0);
        &self.bytes
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub position: Position,
    pub time: Timestamp,
    /// Of its records. Each blob says so for itself.
    pub is_encrypted: bool,
    blob_bytes: u32,
    record_bytes: u32,
    blobs_checksum: u32,
    records_checksum: u32,
}

impl Header {
    fn encode(&self, store_id: u64) -> [u8; HEADER_BYTES] {
        self.encode_as(FORMAT_VERSION, store_id)
    }

    fn encode_as(&self, version: u32, store_id: u64) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut rest = &mut bytes[..];
        rest.put_slice(if self.is_encrypted { MAGIC_IF_ENCRYPTED } else { MAGIC });
        rest.put_u32_le(version);
        rest.put_u64_le(store_id);
        rest.put_u32_le(self.position.segment);
        rest.put_u32_le(self.position.offset);
        rest.put_u64_le(self.position.frame);
        rest.put_u64_le(self.time.0);
        for field in [self.blob_bytes, self.record_bytes, self.blobs_checksum, self.records_checksum] {
            rest.put_u32_le(field);
        }
        let (fields, own) = bytes.split_at_mut(HEADER_BYTES - 4);
        own.copy_from_slice(&checksum(0, fields).to_le_bytes());
        bytes
    }

    /// The store's ID and the header at the start of `bytes`, if one is there and was written for this place.
    /// A reused segment is full of whole frames from its last life; they name another segment.
    pub fn decode(bytes: &[u8], segment: u32, offset: u32) -> Option<(u64, Self)> {
        let bytes = bytes.get(..HEADER_BYTES)?;
        let mut rest = bytes.strip_prefix(MAGIC).or(bytes.strip_prefix(MAGIC_IF_ENCRYPTED))?;
        let version = Some(rest.get_u32_le()).filter(|&version| version <= FORMAT_VERSION)?;
        let store_id = rest.get_u64_le();
        let header = Self {
            position: Position {
                segment: rest.get_u32_le(),
                offset: rest.get_u32_le(),
                frame: rest.get_u64_le(),
            },
            time: Timestamp(rest.get_u64_le()),
            is_encrypted: bytes.starts_with(MAGIC_IF_ENCRYPTED),
            blob_bytes: rest.get_u32_le(),
            record_bytes: rest.get_u32_le(),
            blobs_checksum: rest.get_u32_le(),
            records_checksum: rest.get_u32_le(),
        };
        let in_place = (header.position.segment, header.position.offset) == (segment, offset);
        (in_place && header.encode_as(version, store_id) == bytes).then_some((store_id, header))
    }

    pub fn padded_len(&self, geometry: Geometry) -> usize {
        let len = HEADER_BYTES + self.blob_bytes as usize + self.record_bytes as usize;
        len.next_multiple_of(geometry.block_bytes as usize)
    }

    /// An empty frame shows that the one before it was synced.
    pub fn is_seal(&self) -> bool {
        self.blob_bytes == 0 && self.record_bytes == 0
    }

    pub fn has_records(&self) -> bool {
        self.record_bytes > 0
    }

    pub fn records_offset(&self) -> usize {
        HEADER_BYTES + self.blob_bytes as usize
    }

    /// The records of `frame`, which starts with this header, if they are whole.
    pub fn records<'a>(&self, frame: &'a [u8]) -> Option<&'a [u8]> {
        let records = frame.get(self.records_offset()..)?.get(..self.record_bytes as usize)?;
        (checksum(0, records) == self.records_checksum).then_some(records)
    }

    pub fn blobs_are_whole(&self, frame: &[u8]) -> bool {
        frame
            .get(HEADER_BYTES..self.records_offset())
            .is_some_and(|blobs| checksum(0, blobs) == self.blobs_checksum)
    }
}
