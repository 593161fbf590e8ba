//! Reads blobs back, and never gives bytes that fail their checksum.

use std::collections::VecDeque;

use bytes::Bytes;
use parking_lot::Mutex;

use super::tail_cache::{self, TailCache};
use super::{Codec, Folder, Frame, LogFile, Name};
use crate::StorageError;
use crate::rules::Place;

const OPEN_FILES_MAX: usize = 16;
/// Reading across a gap this small is cheaper than a second call.
const GAP_BYTES_MAX: u32 = 4096;

/// Each blob's payload, or how it is damaged.
pub type Blobs = Vec<Result<Bytes, StorageError>>;

pub struct Reader {
    folder: Folder,
    codec: Codec,
    /// Most recently used first.
    open: Mutex<VecDeque<(u32, LogFile)>>,
    tail_cache: Mutex<TailCache>,
}

impl Reader {
    pub fn new(folder: Folder, codec: Codec) -> Self {
        Self { folder, codec, open: Mutex::default(), tail_cache: Mutex::default() }
    }

    /// `frame` has been written.
    pub fn cache_tail(&self, frame: &Frame) {
        if let Some(bytes) =
            frame.header_and_blobs().filter(|bytes| bytes.len() <= tail_cache::FRAME_BYTES_MAX)
        {
            let copy = Bytes::copy_from_slice(bytes);
            self.tail_cache.lock().keep(frame.position, copy, frame.message_bytes);
        }
    }

    /// Whether a frame of this size will probably never be read from its file.
    pub fn needs_no_cache_for(&self, frame_bytes: usize) -> bool {
        frame_bytes <= tail_cache::FRAME_BYTES_MAX && self.tail_cache.lock().readers_keep_up()
    }

    /// None if that would mean waiting for the disk.
    pub fn read_cached(&self, places: &[Place]) -> Option<Blobs> {
        let read = |run: &[Place], blobs: &mut Blobs| {
            let rest = self.read_tail_cache(run, blobs);
            let Some(first) = rest.first() else { return Some(()) };
            let bytes = self.already_open(first.segment)?.read_cached(first.offset, span(rest))?;
            self.split(rest, bytes.into(), blobs);
            Some(())
        };
        in_runs(places, |run, blobs| read(run, blobs).ok_or(())).ok()
    }

    /// Gives the rest of `run`, from the first place that is not in the tail cache.
    fn read_tail_cache<'a>(&self, run: &'a [Place], blobs: &mut Blobs) -> &'a [Place] {
        let start = blobs.len();
        let count = self.tail_cache.lock().read(run, |bytes| blobs.push(Ok(bytes)));
        // Checksums take too long for the lock.
        for (blob, &place) in blobs[start..].iter_mut().zip(run) {
            *blob = std::mem::replace(blob, Ok(Bytes::new())).and_then(|bytes| self.verify(place, bytes));
        }
        &run[count..]
    }

    /// Fails as a whole only for a cause that says nothing about the bytes, such as a lack of descriptors.
    pub fn read(&self, places: &[Place]) -> Result<Blobs, StorageError> {
        in_runs(places, |run, blobs| self.read_run(run, blobs))
    }

    fn read_run(&self, run: &[Place], blobs: &mut Blobs) -> Result<(), StorageError> {
        match self.file(run[0].segment).and_then(|file| file.read(run[0].offset, span(run))) {
            Ok(bytes) => self.split(run, bytes.into(), blobs),
            // One bad sector should cost only the blobs that touch it.
            Err(StorageError::Damaged { .. }) if run.len() > 1 => {
                run.chunks(1).try_for_each(|one| self.read_run(one, blobs))?;
            }
            Err(damage @ StorageError::Damaged { .. }) => blobs.push(Err(damage)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn split(&self, run: &[Place], bytes: Bytes, blobs: &mut Blobs) {
        blobs.extend(run.iter().map(|&place| {
            let start = (place.offset - run[0].offset) as usize;
            self.verify(place, bytes.slice(start..start + place.len as usize))
        }));
    }

    fn verify(&self, place: Place, blob: Bytes) -> Result<Bytes, StorageError> {
        self.codec.payload(place, &blob).map_err(|how| self.damaged(place, how))
    }

    pub fn damaged(&self, place: Place, how: &str) -> StorageError {
        self.folder.damaged(Name::Segment(place.segment), place.offset, format!("{} bytes {how}", place.len))
    }

    /// Opens the segment for later reads, if it is not open.
    pub fn file(&self, segment: u32) -> Result<LogFile, StorageError> {
        if let Some(file) = self.already_open(segment) {
            return Ok(file);
        }
        let mut opened = self.folder.open(Name::Segment(segment));
        if opened.as_ref().is_err_and(StorageError::is_out_of_descriptors) {
            self.close_all();
            opened = self.folder.open(Name::Segment(segment));
        }
        let file = opened.map_err(|error| match error {
            StorageError::Io { cause, .. } if cause.kind() == std::io::ErrorKind::NotFound => {
                self.folder.missing(Name::Segment(segment))
            }
            other => other,
        })?;
        let mut open = self.open.lock();
        open.push_front((segment, file.clone()));
        open.truncate(OPEN_FILES_MAX);
        Ok(file)
    }

    fn already_open(&self, segment: u32) -> Option<LogFile> {
        let mut open = self.open.lock();
        let index = open.iter().position(|(number, _)| *number == segment)?;
        let entry = open.remove(index)?;
        open.push_front(entry.clone());
        Some(entry.1)
    }

    pub fn close_all(&self) {
        self.open.lock().clear();
    }

    /// An open file would keep its space after it is removed.
    pub fn close(&self, segment: u32) {
        self.open.lock().retain(|(number, _)| *number != segment);
    }
}

/// Reads in the order of the log, so that neighbours share a call, and gives the blobs in the order of `places`.
fn in_runs<E>(
    places: &[Place],
    mut read: impl FnMut(&[Place], &mut Blobs) -> Result<(), E>,
) -> Result<Blobs, E> {
    let mut blobs = Vec::with_capacity(places.len());
    if places.is_sorted() {
        return runs(places).try_for_each(|run| read(run, &mut blobs)).map(|()| blobs);
    }
    let mut order: Vec<_> = (0..places.len()).collect();
    order.sort_unstable_by_key(|&index| places[index]);
    let sorted: Vec<_> = order.iter().map(|&index| places[index]).collect();
    runs(&sorted).try_for_each(|run| read(run, &mut blobs))?;
    let mut asked: Blobs = places.iter().map(|_| Ok(Bytes::new())).collect();
    order.into_iter().zip(blobs).for_each(|(index, blob)| asked[index] = blob);
    Ok(asked)
}

fn runs(places: &[Place]) -> impl Iterator<Item = &[Place]> {
    places.chunk_by(|a, b| {
        let gap = u64::from(b.offset).checked_sub(u64::from(a.offset) + u64::from(a.len));
        a.segment == b.segment && gap.is_some_and(|gap| gap <= GAP_BYTES_MAX.into())
    })
}

fn span(run: &[Place]) -> usize {
    let last = run[run.len() - 1];
    (last.offset - run[0].offset) as usize + last.len as usize
}
