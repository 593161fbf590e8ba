//! A sound store with a checkpoint and a tail, one part of which an input overwrites.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use ackq_core::{Batch, Filter, NewMessage, ProjectName, QueueType, Store};
use ackq_embedded::stepped::{Disk, MemoryDisk, check_disk, salvage_disk};

use crate::process::GEOMETRY;
use crate::{Process, sample};

const ROOT: &str = "ackq.root";
const ROOT_COPY_BYTES: usize = 4096;
const SEGMENT_BYTES: usize = GEOMETRY.segment_bytes as usize;

type Files = BTreeMap<String, Vec<u8>>;

static SOUND: LazyLock<Files> = LazyLock::new(|| {
    let disk = Arc::<MemoryDisk>::default();
    let process = Process::start(disk.clone()).unwrap();
    sample::fill(&process, QueueType::Fifo);
    let queue = process.finish(process.store.queue(&ProjectName::default(), "q.fifo")).unwrap();
    let filler = Filter { group: Some("filler".into()), ..Filter::default() };
    let queue = ackq_core::Queue { settings: Default::default(), ..(*queue).clone() };
    while checkpoint_span(&read(&disk)).is_none() {
        let message = NewMessage { group_id: Some("filler".into()), ..NewMessage::new("x".repeat(2000)) };
        process.finish(process.store.send(Batch::new(&queue, vec![message], None).unwrap())).unwrap();
        process.finish(process.store.purge(&queue, &filler)).unwrap();
        process.settle();
    }
    sample::fill(&process, QueueType::Standard);
    assert!(check_disk(disk.clone(), None).unwrap().problems.is_empty());
    read(&disk)
});

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Root,
    Checkpoint,
    Frames,
}

impl Part {
    /// The part as the store wrote it.
    pub fn seed(self) -> Vec<u8> {
        if self == Self::Root {
            return SOUND[ROOT][..128].to_vec();
        }
        let byte = |at: usize| SOUND[&segment_name(at)][at % SEGMENT_BYTES];
        let mut bytes: Vec<_> = self.span().map(byte).collect();
        bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).unwrap() + 1);
        bytes
    }

    pub fn fuzz(self, input: &[u8]) {
        let disk = self.overwritten_by(input);
        let report = check_disk(disk.clone(), None);
        let copy = Process::empty();
        _ = copy.finish(salvage_disk(disk.clone(), None, &*copy.store));
        match Process::start(disk) {
            // A root may state sizes in which no message fits, which only a forger could cause.
            Ok(process) if self == Self::Root => _ = process.export(),
            Ok(process) => sample::exercise(&process),
            Err(refusal) => {
                assert!(!report.is_ok_and(|report| report.problems.is_empty()), "check missed: {refusal}")
            }
        }
    }

    fn overwritten_by(self, input: &[u8]) -> Arc<MemoryDisk> {
        let disk = Arc::<MemoryDisk>::default();
        for (name, bytes) in SOUND.iter() {
            disk.create(name).unwrap().write_at(bytes, 0).unwrap();
        }
        let write = |name: &str, at: usize, bytes: &[u8]| {
            disk.open(name).unwrap().write_at(bytes, at as u64).unwrap()
        };
        if self == Self::Root {
            let copy = &input[..input.len().min(ROOT_COPY_BYTES)];
            [0, ROOT_COPY_BYTES].into_iter().for_each(|at| write(ROOT, at, copy));
        } else {
            let span = self.span();
            let (input, at) = (&input[..input.len().min(span.len())], span.start % SEGMENT_BYTES);
            let (first, second) = input.split_at(input.len().min(SEGMENT_BYTES - at));
            write(&segment_name(span.start), at, first);
            write(&segment_name(span.start + SEGMENT_BYTES), 0, second);
        }
        disk
    }

    /// Counted from the start of a segment number zero.
    fn span(self) -> Range<usize> {
        let checkpoint = checkpoint_span(&SOUND).unwrap();
        if self == Self::Frames { checkpoint.end..checkpoint.end + SEGMENT_BYTES } else { checkpoint }
    }
}

/// From where recovery starts to the end of the checkpoint's directory.
fn checkpoint_span(files: &Files) -> Option<Range<usize>> {
    type Place = (usize, usize, u64);
    type Root = (u64, (u32, u32), u64, Place, Option<Place>);
    let (.., start, directory): Root = postcard::from_bytes(&files[ROOT][20..]).unwrap();
    let at = |(segment, offset, _): Place| segment * SEGMENT_BYTES + offset;
    directory.map(|directory| at(start)..at(directory) + directory.2 as usize)
}

fn segment_name(at: usize) -> String {
    format!("ackq-{:010}.log", at / SEGMENT_BYTES)
}

fn read(disk: &MemoryDisk) -> Files {
    let contents = |name: String| {
        let file = disk.open(&name).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(&mut bytes, 0).unwrap();
        (name, bytes)
    };
    disk.list().unwrap().into_iter().map(contents).collect()
}
