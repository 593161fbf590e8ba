//! Finds the messages in a segment without help from its frames' headers or records.

use super::blob::{self, CHECKSUM_BYTES};
use super::frame::HEADER_BYTES;
use super::{Envelope, Geometry};
use crate::rules::Place;

/// Any block may start a frame, whose blobs follow its header back to back. An envelope gives its own length,
/// and the checksum then says whether it really is one.
pub fn find_messages(bytes: &[u8], segment: u32, store_id: u64, geometry: Geometry) -> Vec<Place> {
    let (mut found, mut frame) = (Vec::new(), 0);
    while frame < bytes.len() {
        let mut at = frame + HEADER_BYTES;
        while let Some(len) = bytes.get(at + CHECKSUM_BYTES..).and_then(Envelope::len_at_start) {
            let place = Place { segment, offset: at as u32, len: (CHECKSUM_BYTES + len) as u32 };
            let (stored, payload) = bytes[at..][..place.len as usize].split_at(CHECKSUM_BYTES);
            if stored != blob::checksum_at(store_id, place, payload) {
                break;
            }
            found.push(place);
            at += place.len as usize;
        }
        frame = at.next_multiple_of(geometry.block_bytes as usize);
    }
    found
}
