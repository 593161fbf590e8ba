//! Rebuilds the state from a folder: the checkpoint, then the log after it.

use std::collections::BTreeSet;
use std::sync::Arc;

use ackq_core::Keyring;

use super::index_use::IndexUse;
use super::replay::Replay;
use crate::StorageError;
use crate::log::{Codec, Folder, Geometry, Name, Reader, Root, Scan, Tail, Tolerance};
use crate::rules::{PageSize, Rules};

type Result<T> = std::result::Result<T, StorageError>;

/// A replay lets time take its course whenever the state has grown by an eighth, or by this if that is more.
const CATCH_UP_BYTES_MIN: u64 = 4 << 20;

pub struct Recovered {
    pub root: Root,
    pub codec: Codec,
    pub segments: BTreeSet<u32>,
    pub tail: Tail,
    pub index_use: IndexUse,
}

/// Opens the folder for writing, as a new store if it holds none. It needs no new space.
pub fn recover(
    folder: &Folder,
    rules: &mut Rules,
    new_id: u64,
    geometry: Geometry,
    keyring: Option<Arc<Keyring>>,
) -> Result<Recovered> {
    let names = folder.list()?;
    let segments = segment_numbers(&names);
    if !names.contains(&Name::Root) {
        if !segments.is_empty() {
            return Err(folder.missing(Name::Root));
        }
        Root::create(folder, new_id, geometry)?;
    }
    // A process that was killed may have left things that are visible but not on disk. Nothing may rest on those.
    folder.sync()?;
    let last_used = segments.iter().rev().find_map(|&segment| match folder.first_frame_of(segment) {
        Ok(found) => found.map(|_| Ok(segment)),
        Err(error) => Some(Err(error)),
    });
    let recent =
        segments.range(last_used.transpose()?.unwrap_or(0)..).take(2).map(|&segment| Name::Segment(segment));
    for name in recent.chain([Name::Root]) {
        let file = folder.open(name)?;
        file.sync()?;
        file.forget_cached()?;
    }

    let (mut root, stale_copy) = Root::read(folder)?;
    let codec = root.codec(folder, keyring)?;
    let (mut tail, index_use) = load(folder, &root, &codec, &segments, rules, &mut Tolerance::Strict)?;
    trim(folder, &root, &mut tail)?;
    for &segment in &tail.short {
        folder.open(Name::Segment(segment))?.allocate(root.geometry.segment())?;
    }
    if stale_copy.is_some() {
        root.write(folder, stale_copy)?;
    }
    // Before any frame of this format, so that an earlier release refuses the store and does not take those for torn.
    // Likewise before any with a new key, so that no later start goes without that.
    let last = segments.last().copied().unwrap_or(0);
    let has_new_key = codec.keyring.as_ref().is_some_and(|keyring| root.adopt_key(keyring.current(), last));
    if root.is_outdated || has_new_key {
        root.write(folder, None)?;
    }
    if root.stale_through() > 0 {
        tracing::info!(
            "the store is being encrypted with the first key of its file; keep the others there until that is done"
        );
    }
    if names.contains(&Name::Unfinished) && names.contains(&Name::Root) {
        folder.remove(Name::Unfinished)?;
    }
    Ok(Recovered { root, codec, segments, tail, index_use })
}

/// Erases the frames at the log's end that hold nothing of use. A torn one would look like damage once another is
/// written further on. Those of an unfinished checkpoint would, crash after crash, use up a full disk's reserve.
fn trim(folder: &Folder, root: &Root, tail: &mut Tail) -> Result<()> {
    if let Some(torn) = tail.torn {
        let path = folder.path(Name::Segment(torn.segment));
        tracing::info!("{}: dropped the unfinished write at offset {}", path.display(), torn.offset);
    }
    let last_needed = root.checkpoint.map_or(0, |checkpoint| checkpoint.last_frame);
    let unused =
        tail.without_records.iter().skip_while(|(frame, has_blobs)| frame.frame <= last_needed || !has_blobs);
    let unused: Vec<_> = unused.map(|(frame, _)| *frame).collect();
    // From the last to the first, so that a crash leaves no gap.
    for frame in unused.iter().chain(&tail.torn).rev() {
        let file = folder.open(Name::Segment(frame.segment))?;
        file.write(frame.offset, &vec![0; root.geometry.block_bytes as usize])?;
        file.sync()?;
    }
    if let Some(&first) = unused.first() {
        (tail.end, tail.is_sealed) = (first, false);
    }
    Ok(())
}

pub fn segment_numbers(names: &BTreeSet<Name>) -> BTreeSet<u32> {
    names
        .iter()
        .filter_map(|name| if let Name::Segment(number) = name { Some(*number) } else { None })
        .collect()
}

/// Reads a store into `rules`, changing nothing on disk.
pub fn load(
    folder: &Folder,
    root: &Root,
    codec: &Codec,
    segments: &BTreeSet<u32>,
    rules: &mut Rules,
    tolerance: &mut Tolerance,
) -> Result<(Tail, IndexUse)> {
    report_missing_segments(folder, root, segments, tolerance)?;
    rules.page_size = PageSize::within(root.geometry.segment());
    let reader = Reader::new(folder.clone(), codec.clone());
    let mut replay = Replay::new(rules, &reader);
    if let Some(checkpoint) = root.checkpoint {
        // Otherwise each message that was ever hidden would be listed as hidden, which takes far more memory.
        if let Ok(Some((store_id, header))) = folder.first_frame_of(root.replay_from.segment)
            && store_id == root.store_id
        {
            replay.rules.now = header.time;
        }
        replay.checkpoint(checkpoint, tolerance)?;
    }
    let mut scan = Scan { folder, codec, geometry: root.geometry, segments, tolerance };
    let mut caught_up_at = replay.rules.memory_bytes();
    let tail = scan.run(root.replay_from, |time, records| {
        let rules = &mut *replay.rules;
        if rules.memory_bytes() > caught_up_at + (caught_up_at / 8).max(CATCH_UP_BYTES_MIN) {
            rules.catch_up_in_replay();
            caught_up_at = rules.memory_bytes();
        }
        replay.frame(time, records)
    })?;
    replay.report(tolerance)?;
    let index_use = replay.index_use;
    if let Some(checkpoint) = root.checkpoint.filter(|checkpoint| tail.end.frame <= checkpoint.last_frame) {
        let what = format!("the log ends here, before frame {}, which was synced", checkpoint.last_frame);
        tolerance.report(folder.damaged(Name::Segment(tail.end.segment), tail.end.offset, what))?;
    }
    rules.abandon_import();
    let needed: BTreeSet<_> =
        rules.disk_use().segments.keys().chain(index_use.segments.keys()).copied().collect();
    for &segment in needed.difference(segments) {
        tolerance.report(folder.missing(Name::Segment(segment)))?;
    }
    Ok((tail, index_use))
}

/// From the checkpoint's segment on, the numbers have no gap.
pub fn report_missing_segments(
    folder: &Folder,
    root: &Root,
    segments: &BTreeSet<u32>,
    tolerance: &mut Tolerance,
) -> Result<()> {
    let first = root.replay_from.segment;
    let mut expected = first;
    for &segment in segments.range(first..) {
        if segment != expected {
            tolerance.report(folder.missing(Name::Segment(expected)))?;
        }
        expected = segment + 1;
    }
    if expected == first && root.generation > 0 {
        tolerance.report(folder.missing(Name::Segment(first)))?;
    }
    Ok(())
}
