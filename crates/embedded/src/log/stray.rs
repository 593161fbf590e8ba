//! Finds the messages in a segment without help from its frames' headers or records.

use bytes::Bytes;

use super::blob::CHECKSUM_BYTES;
use super::{Codec, Envelope};
use crate::rules::Place;

/// Tries every offset: an envelope or an encrypted blob gives its own length, and the checksum then says whether it
/// really is one.
pub fn find_messages(bytes: &Bytes, segment: u32, codec: &Codec) -> Vec<Place> {
    let plain_len = |offset: usize| {
        let rest = bytes[offset..].get(CHECKSUM_BYTES..).filter(|rest| !rest.starts_with(&[0; 16]))?;
        Some(CHECKSUM_BYTES + Envelope::len_at_start(rest)?)
    };
    let message_at = |offset: usize| {
        let len = codec.encrypted_len(&bytes[offset..]).or_else(|| plain_len(offset))?;
        let (place, blob) =
            (Place { segment, offset: offset as u32, len: len as u32 }, bytes[offset..].get(..len)?);
        let payload = codec.payload(place, &bytes.slice_ref(blob)).ok()?;
        (Envelope::len_at_start(&payload) == Some(payload.len())).then_some(place)
    };
    let (mut found, mut offset) = (Vec::new(), 0);
    while offset < bytes.len() {
        let place = message_at(offset);
        offset += place.map_or(1, |place| place.len as usize);
        found.extend(place);
    }
    found
}
