//! A blob is a checksum and a payload: a message's bytes, or a piece of a checkpoint.
//!
//! An encrypted one has its checksum inverted, and its own length after that, by which a salvage finds its end.

use std::sync::Arc;

use ackq_core::Keyring;
use bytes::Bytes;

use super::checksum;
use crate::rules::Place;

pub const CHECKSUM_BYTES: usize = 4;
const LENGTH_BYTES: usize = 4;

/// What ties bytes to one store, and keeps them from those who lack its key.
#[derive(Clone)]
pub struct Codec {
    pub store_id: u64,
    /// With one, all that is written is encrypted.
    pub keyring: Option<Arc<Keyring>>,
}

impl Codec {
    /// What a new blob has before its payload.
    pub fn header_bytes(&self) -> usize {
        CHECKSUM_BYTES + if self.keyring.is_some() { LENGTH_BYTES + Keyring::HEADER_BYTES } else { 0 }
    }

    /// Fills in the header of a new blob, and encrypts it if there is a key.
    pub fn finish(&self, place: Place, blob: &mut [u8]) {
        let (stored, rest) = blob.split_at_mut(CHECKSUM_BYTES);
        let Some(keyring) = &self.keyring else {
            return stored.copy_from_slice(&self.checksum_at(place, rest).to_le_bytes());
        };
        rest[..LENGTH_BYTES].copy_from_slice(&place.len.to_le_bytes());
        keyring.encrypt_in_place(&mut rest[LENGTH_BYTES..], &self.context(place.segment, place.offset));
        stored.copy_from_slice(&(!self.checksum_at(place, rest)).to_le_bytes());
    }

    /// The payload, or how the blob is damaged.
    pub fn payload(&self, place: Place, blob: &Bytes) -> Result<Bytes, &'static str> {
        const DAMAGED: &str = "fail their checksum";
        let (stored, rest) = blob.split_first_chunk().ok_or(DAMAGED)?;
        let (stored, expected) = (u32::from_le_bytes(*stored), self.checksum_at(place, rest));
        if stored == expected {
            return Ok(blob.slice(CHECKSUM_BYTES..));
        }
        let encrypted = rest.get(LENGTH_BYTES..).filter(|_| stored == !expected).ok_or(DAMAGED)?;
        let decrypt = |keyring: &Arc<Keyring>| {
            keyring.decrypt(encrypted, &self.context(place.segment, place.offset)).ok()
        };
        self.keyring.as_ref().and_then(decrypt).map(Bytes::from).ok_or("cannot be decrypted")
    }

    /// The length of the blob that `bytes` start with, if they look like one that is encrypted with a key at hand.
    pub fn encrypted_len(&self, bytes: &[u8]) -> Option<usize> {
        let (len, encrypted) = bytes.get(CHECKSUM_BYTES..)?.split_first_chunk()?;
        let key = Keyring::key_of(encrypted)?;
        self.keyring.as_ref()?.ids().any(|id| id == key).then(|| u32::from_le_bytes(*len) as usize)
    }

    /// Encrypted bytes are valid only at the place that they were written for.
    pub fn context(&self, segment: u32, offset: u32) -> [u8; 16] {
        (u128::from(self.store_id) << 64 | u128::from(segment) << 32 | u128::from(offset)).to_le_bytes()
    }

    /// It covers the blob's place too, so bytes that are whole but stale or misplaced fail it.
    fn checksum_at(&self, place: Place, bytes: &[u8]) -> u32 {
        checksum((self.store_id as u32) ^ place.segment.wrapping_mul(0x9e37_79b1) ^ place.offset, bytes)
    }
}
