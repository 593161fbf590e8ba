//! WMF, EMF and LibreOffice's own SVM. Their comments can hold a further picture of any kind, SVG included.
//!
//! Comments are found by their marks wherever those are, since two readers may disagree on where a record starts.

use memchr::memmem;

use super::{Checked, picture};

/// Starts a comment that holds EMF+ records. The comment's length is just before it.
const PLUS: &[u8] = b"EMF+";
const PLUS_HEADER: u16 = 0x4001;
const PLUS_OBJECT: u16 = 0x4008;
const IS_DUAL: u16 = 1;
const IS_CONTINUED: u16 = 0x8000;
const IMAGE: u16 = 5;
/// From an image's start to the end of the signature of what it holds, at most.
const IMAGE_HEADER_BYTES: usize = 64;

pub(super) fn is_metafile(bytes: &[u8]) -> bool {
    is_windows_metafile(bytes) || bytes.starts_with(b"VCLMTF")
}

fn is_windows_metafile(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\xd7\xcd\xc6\x9a")
        || bytes.starts_with(b"\x01\0\x09\0")
        || (bytes.starts_with(b"\x01\0\0\0") && bytes.get(40..44) == Some(b" EMF"))
}

/// Gives the picture without the comments that only repeat what its other records draw, and cannot be checked.
pub(super) fn check(mut bytes: Vec<u8>) -> Checked<Vec<u8>> {
    let refusal = || "a metafile that holds a picture which cannot be checked".to_owned();
    if bytes.starts_with(b"VCLMTF") {
        let upper = bytes.to_ascii_uppercase();
        if memmem::find(&upper, b"EMF_PLUS").is_some() {
            return Err(refusal());
        }
        memmem::find_iter(&upper, b"XPATHFILL_SEQ_").for_each(|at| bytes[at] = b'_');
        return Ok(bytes);
    }
    // A WMF file may hold itself again as EMF, in pieces.
    unmark(&mut bytes, b"WMFC");
    let mut room = bytes.len();
    let is_harmless =
        memmem::find_iter(&bytes, PLUS).all(|at| is_harmless_comment(&bytes, at, &mut room).is_some());
    if !is_harmless {
        let header = memmem::find(&bytes, PLUS).and_then(|at| kind_and_flags(&bytes[at + PLUS.len()..]));
        header.filter(|(kind, flags)| *kind == PLUS_HEADER && flags & IS_DUAL != 0).ok_or_else(refusal)?;
        unmark(&mut bytes, PLUS);
    }
    Ok(bytes)
}

fn unmark(bytes: &mut [u8], mark: &[u8]) {
    for at in memmem::find_iter(bytes, mark).collect::<Vec<_>>() {
        bytes[at] = b'_';
    }
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn kind_and_flags(record: &[u8]) -> Option<(u16, u16)> {
    number(record, 0).map(|both| (both as u16, (both >> 16) as u16))
}

/// `room` is how many more records may be read, which bounds the work on comments that overlap.
fn is_harmless_comment(bytes: &[u8], at: usize, room: &mut usize) -> Option<()> {
    let length = number(bytes, at.checked_sub(4)?)?;
    let mut records = bytes[at..].get(PLUS.len()..length)?;
    while !records.is_empty() {
        *room = room.checked_sub(1)?;
        let ((kind, flags), size) = (kind_and_flags(records)?, number(records, 4)?);
        let data = records.get(12..size)?;
        let is_image = kind == PLUS_OBJECT && (flags >> 8) & 0x7f == IMAGE;
        // The size of the data is stated twice, and LibreOffice uses both.
        if number(records, 8)? != data.len() && kind == PLUS_OBJECT {
            return None;
        }
        if is_image {
            is_harmless_image(data, flags & IS_CONTINUED != 0)?;
        }
        records = &records[size..];
    }
    Some(())
}

/// Each piece of a continued image is judged as if it were the first, and passes if it starts no image.
fn is_harmless_image(data: &[u8], is_continued: bool) -> Option<()> {
    let image =
        if is_continued { data.get(4..).filter(|rest| rest.len() >= IMAGE_HEADER_BYTES)? } else { data };
    let is_harmless = match number(image, 4)? {
        1 => {
            let is_pixels = number(image, 8)? != 0 && number(image, 24)? == 0;
            is_pixels || picture::is_bitmap(image.get(28..)?)
        }
        // The comments of a metafile in one piece are found by the same search.
        2 => !is_continued && is_windows_metafile(image.get(16..)?),
        _ => true,
    };
    is_harmless.then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bitmap_that_is_cut_short_is_refused() {
        let comment =
            b"\x20\0\0\0EMF+\x08\x40\0\x05\x1c\0\0\0\x10\0\0\0\x02\x10\xc0\xdb\x01\0\0\0\0\0\0\0\0\0\0\0";
        assert!(check(comment.to_vec()).is_err());
    }
}
