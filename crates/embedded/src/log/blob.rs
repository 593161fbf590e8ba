//! A blob is a checksum and a payload: a message's bytes, or a piece of a checkpoint.

use bytes::Bytes;

use super::checksum;
use crate::rules::Place;

pub const CHECKSUM_BYTES: usize = 4;

/// It covers the blob's place too, so bytes that are whole but stale or misplaced fail it.
pub fn checksum_at(store_id: u64, place: Place, payload: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let seed = (store_id as u32) ^ place.segment.wrapping_mul(0x9e37_79b1) ^ place.offset;
    checksum(seed, payload).to_le_bytes()
}

pub fn payload(store_id: u64, place: Place, blob: Bytes) -> Option<Bytes> {
    let (stored, payload) = blob.split_first_chunk()?;
    (*stored == checksum_at(store_id, place, payload)).then(|| blob.slice(CHECKSUM_BYTES..))
}
