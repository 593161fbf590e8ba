//! Finds messages in a stretch of the log whose frames cannot be read.

use super::blob::{self, CHECKSUM_BYTES};
use super::frame::HEADER_BYTES;
use super::{Envelope, Geometry, Reader};
use crate::rules::Place;

/// Any block may start a frame, whose blobs follow its header back to back. An envelope gives its own length,
/// and the checksum then says whether it really is one.
pub fn stray_messages(reader: &Reader, store_id: u64, geometry: Geometry, hole: Place) -> Vec<Place> {
    let Ok(bytes) = reader.file(hole.segment).and_then(|file| file.read(hole.offset, hole.len as usize))
    else {
        return Vec::new();
    };
    let (mut found, mut frame) = (Vec::new(), 0);
    while frame < bytes.len() {
        let mut at = frame + HEADER_BYTES;
        while let Some(len) = bytes.get(at + CHECKSUM_BYTES..).and_then(Envelope::len_at_start) {
            let place = Place {
                segment: hole.segment,
                offset: hole.offset + at as u32,
                len: (CHECKSUM_BYTES + len) as u32,
            };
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
