//! Finds the messages in a segment without help from its frames' headers or records.

use super::Envelope;
use super::blob::{self, CHECKSUM_BYTES};
use crate::rules::Place;

/// Tries every offset: an envelope gives its own length, and the checksum then says whether it really is one.
pub fn find_messages(bytes: &[u8], segment: u32, store_id: u64) -> Vec<Place> {
    let message_at = |offset: usize| {
        let (stored, rest) =
            bytes[offset..].split_first_chunk().filter(|(_, rest)| !rest.starts_with(&[0; 16]))?;
        let payload = &rest[..Envelope::len_at_start(rest)?];
        let place = Place { segment, offset: offset as u32, len: (CHECKSUM_BYTES + payload.len()) as u32 };
        (*stored == blob::checksum_at(store_id, place, payload)).then_some(place)
    };
    let (mut found, mut offset) = (Vec::new(), 0);
    while offset < bytes.len() {
        let place = message_at(offset);
        offset += place.map_or(1, |place| place.len as usize);
        found.extend(place);
    }
    found
}
