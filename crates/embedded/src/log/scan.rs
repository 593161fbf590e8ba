//! Follows the chain of frames, and tells a torn last write from damage.
//!
//! A frame is written only after the one before it was synced. So a bad frame with any frame after it was
//! once whole and is damaged, and only the last can be torn.

use std::collections::BTreeSet;

use ackq_core::{Keyring, Timestamp, Undecryptable};
use bytes::Bytes;

use super::frame::{HEADER_BYTES, Header};
use super::{Codec, Folder, Geometry, Name, Position, Tolerance};
use crate::StorageError;

type Result<T> = std::result::Result<T, StorageError>;

/// Past this many segments with no frame, a strict scan looks only at the start of each of the rest.
const EMPTY_SEGMENTS_READ: usize = 2;

/// How the log ends.
pub struct Tail {
    /// Where the next frame goes, unless it needs a new segment.
    pub end: Position,
    pub is_sealed: bool,
    /// A last frame that was never wholly written.
    pub torn: Option<Position>,
    /// The frames after the last that has records, each with whether it has blobs.
    pub without_records: Vec<(Position, bool)>,
    /// Segments that have lost unused space from their end.
    pub short: Vec<u32>,
    /// The segments with frames that could not be replayed.
    pub holes: Vec<u32>,
}

pub struct Scan<'a> {
    pub folder: &'a Folder,
    pub codec: &'a Codec,
    pub geometry: Geometry,
    pub segments: &'a BTreeSet<u32>,
    pub tolerance: &'a mut Tolerance,
}

impl Scan<'_> {
    /// Calls `visit` with each frame's time and records, which says whether it understood them. A `from` with
    /// frame number zero takes whatever frame comes first.
    pub fn run(&mut self, from: Position, mut visit: impl FnMut(Timestamp, &[u8]) -> bool) -> Result<Tail> {
        let mut tail = Tail {
            end: from,
            is_sealed: true,
            torn: None,
            without_records: Vec::new(),
            short: Vec::new(),
            holes: Vec::new(),
        };
        // A frame is judged only once it is known whether another follows.
        let mut last: Option<(Header, Bytes)> = None;
        let (mut empty_run, mut cut_at) = (0, None);
        for &segment in self.segments.range(from.segment..) {
            let skim = empty_run >= EMPTY_SEGMENTS_READ && matches!(self.tolerance, Tolerance::Strict);
            let (bytes, size) = self.read_segment(segment, skim)?;
            let mut offset = if segment == from.segment { from.offset as usize } else { 0 };
            let mut frames_end = offset;
            empty_run += 1;
            while offset < bytes.len() {
                let Some(header) = self.header_at(&bytes[offset..], segment, offset as u32) else {
                    offset += self.geometry.block_bytes as usize;
                    continue;
                };
                if let Some((before, frame)) = last.replace((header, bytes.slice(offset..))) {
                    self.accept(before, &frame, &mut tail, &mut visit)?;
                }
                self.check_follows(&mut tail, header.position)?;
                offset += header.padded_len(self.geometry);
                (frames_end, empty_run, cut_at) = (offset, 0, None);
            }
            if size < self.geometry.segment() {
                tail.short.push(segment);
                // Segments are made whole before use. If one ends where a frame could start, frames may be gone.
                if size < (frames_end + HEADER_BYTES) as u64 && empty_run <= 1 {
                    cut_at = Some((segment, size));
                }
            }
        }
        if let Some((header, frame)) = last {
            if header.records(&frame).is_some() && header.blobs_are_whole(&frame) {
                self.accept(header, &frame, &mut tail, &mut visit)?;
            } else {
                tail.torn = Some(header.position);
            }
        }
        if let Some((segment, size)) = cut_at {
            self.tolerance.report(self.folder.damaged(
                Name::Segment(segment),
                size,
                "the file is cut short",
            ))?;
        }
        Ok(tail)
    }

    fn header_at(&self, bytes: &[u8], segment: u32, offset: u32) -> Option<Header> {
        let (store_id, header) = Header::decode(bytes, segment, offset)?;
        let fits = offset as usize + header.padded_len(self.geometry) <= self.geometry.segment_bytes as usize;
        (store_id == self.codec.store_id && fits).then_some(header)
    }

    /// The first block alone if `skim`, and the file's size. Blocks that cannot be read are reported, and blank.
    pub fn read_segment(&mut self, segment: u32, skim: bool) -> Result<(Bytes, u64)> {
        let file = self.folder.open(Name::Segment(segment))?;
        let (size, block) = (file.size()?, self.geometry.block_bytes as usize);
        let len = size.min(if skim { block as u64 } else { self.geometry.segment() }) as usize;
        if let Ok(bytes) = file.read(0, len) {
            return Ok((bytes.into(), size));
        }
        let mut bytes = vec![0; len];
        for (index, part) in bytes.chunks_mut(block).enumerate() {
            match file.read((index * block) as u32, part.len()) {
                Ok(read) => part.copy_from_slice(&read),
                Err(error) => self.tolerance.report(error)?,
            }
        }
        Ok((bytes.into(), size))
    }

    fn check_follows(&mut self, tail: &mut Tail, found: Position) -> Result<()> {
        let expected = tail.end;
        if expected.frame == 0 || found.frame == expected.frame {
            return Ok(());
        }
        tail.holes.extend(self.segments.range(expected.segment..=found.segment));
        // With its first frame missing, the segment of the frame that was found is the likelier place.
        let elsewhere = found.segment != expected.segment && found.offset > 0;
        let (segment, offset) =
            if elsewhere { (found.segment, 0) } else { (expected.segment, expected.offset) };
        let what = format!(
            "frame {} should be here, and the next that can be read is {}",
            expected.frame, found.frame
        );
        self.tolerance.report(self.folder.damaged(Name::Segment(segment), offset, what))
    }

    fn accept(
        &mut self,
        header: Header,
        frame: &[u8],
        tail: &mut Tail,
        visit: &mut impl FnMut(Timestamp, &[u8]) -> bool,
    ) -> Result<()> {
        let Position { segment, offset, frame: number } = header.position;
        let mut understand =
            |records: &[u8]| (!visit(header.time, records)).then_some("cannot be understood");
        let fault = match header.records(frame) {
            None => Some("fail their checksum"),
            Some(records) if header.is_encrypted => match self.decrypt(header.position, records)? {
                Some(records) => understand(&records),
                None => Some("cannot be decrypted"),
            },
            Some(records) => understand(records),
        };
        if let Some(fault) = fault {
            tail.holes.push(segment);
            let at = u64::from(offset) + header.records_offset() as u64;
            let what = format!("the records of frame {number} {fault}");
            self.tolerance.report(self.folder.damaged(Name::Segment(segment), at, what))?;
        }
        let offset = offset + header.padded_len(self.geometry) as u32;
        tail.end = Position { segment, offset, frame: number.saturating_add(1) };
        tail.is_sealed = header.is_seal();
        if header.has_records() {
            tail.without_records.clear();
        } else {
            tail.without_records.push((header.position, !header.is_seal()));
        }
        Ok(())
    }

    /// A missing key is no damage, and ends even a salvage.
    fn decrypt(&self, Position { segment, offset, .. }: Position, records: &[u8]) -> Result<Option<Vec<u8>>> {
        let keyring = self.codec.keyring.as_deref();
        let outcome = match keyring {
            Some(keyring) => keyring.decrypt(records, &self.codec.context(segment, offset)),
            None => Err(Keyring::key_of(records).map_or(Undecryptable::Forged, Undecryptable::NeedsKey)),
        };
        match outcome {
            Err(Undecryptable::NeedsKey(id)) => Err(self.folder.missing_key(id, keyring)),
            outcome => Ok(outcome.ok()),
        }
    }
}

impl Folder {
    /// The frame that starts this segment, if one does, and the ID of its store.
    pub fn first_frame_of(&self, segment: u32) -> Result<Option<(u64, Header)>> {
        match self.open(Name::Segment(segment))?.read(0, HEADER_BYTES) {
            Ok(bytes) => Ok(Header::decode(&bytes, segment, 0)),
            Err(StorageError::Damaged { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
