//! Copies what can be read to a new store. Where the log has holes it errs towards delivering a message
//! again, never towards dropping one.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use ackq_core::snapshot::Item;
use ackq_core::{Error, Keyring, Store, SystemClock};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;

use super::{Report, Result, list_store, new_rules, open_stopped};
use crate::engine::bodies::stored_message;
use crate::engine::recovery::{report_missing_segments, segment_numbers};
use crate::engine::replay::Replay;
use crate::engine::transfer::{Part, parts};
use crate::log::{Codec, Disk, Folder, Geometry, Position, Reader, Root, Scan, Tolerance, find_messages};
use crate::rules::{PageSize, Place, Record, Rules, Slot};
use crate::{EmbeddedStore, StorageError};

/// A body lies at most so many segments before the record that speaks of it.
const SEGMENTS_BEFORE_RECORD: u32 = 3;

/// `to` must be a new or empty folder. With keys, the new store is encrypted.
pub async fn salvage(from: &Path, to: &Path, keyring: Option<Arc<Keyring>>) -> ackq_core::Result<Report> {
    let (disk, _lock) = open_stopped(from)?;
    if std::fs::read_dir(to).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::invalid(format!("{} is not empty; salvage into a new folder", to.display())));
    }
    // First, so that a source which is no store, is too new or lacks its key leaves no empty store behind.
    let rebuilt = Rebuilt::from_disk(disk, keyring.clone())?;
    let store = EmbeddedStore::open_with_keys(to, Arc::new(SystemClock::default()), keyring)?;
    let report = rebuilt.copy_to(&store).await?;
    store.close().await.map(|()| report)
}

pub async fn salvage_disk(
    disk: Arc<dyn Disk>,
    keyring: Option<Arc<Keyring>>,
    to: &dyn Store,
) -> ackq_core::Result<Report> {
    Rebuilt::from_disk(disk, keyring)?.copy_to(to).await
}

/// A damaged store's index, as far as it could be read.
struct Rebuilt {
    rules: Rules,
    reader: Reader,
    report: Report,
}

impl Rebuilt {
    fn from_disk(disk: Arc<dyn Disk>, keyring: Option<Arc<Keyring>>) -> Result<Self> {
        let (folder, mut report) = (Folder(disk), Report::default());
        let (rules, reader) = rebuild(&folder, keyring, &mut report)?;
        Ok(Self { rules, reader, report })
    }

    async fn copy_to(self, to: &dyn Store) -> ackq_core::Result<Report> {
        let Self { rules, reader, report } = self;
        let (report, reader) = (Arc::new(Mutex::new(report)), Arc::new(reader));
        let reporting = report.clone();
        let items = parts(rules.visible_snapshot(None), reader.clone()).flat_map(move |part| match part {
            Ok(Part::Items(items)) => items.into_iter().map(Ok).collect(),
            Err(error) => {
                Vec::from_iter(reporting.lock().add_if_damage(error).err().map(|cause| Err(cause.into())))
            }
            Ok(Part::Messages(queue, slots)) => match reporting.lock().read(&reader, &queue, &slots) {
                Ok(contents) => (slots.iter().zip(contents).filter(|(_, content)| content.is_some()))
                    .map(|(slot, content)| Ok(Item::Message(Box::new(stored_message(slot, content)))))
                    .collect(),
                Err(cause) => vec![Err(cause.into())],
            },
        });
        let queues = to.import(stream::iter(items).boxed()).await?.queues;
        Ok(Report { queues, ..std::mem::take(&mut *report.lock()) })
    }
}

fn rebuild(folder: &Folder, keyring: Option<Arc<Keyring>>, report: &mut Report) -> Result<(Rules, Reader)> {
    let segments = segment_numbers(&list_store(folder)?);
    let (mut rules, mut tolerance) = (new_rules(), Tolerance::Listing(Vec::new()));
    let root = Root::read_tolerantly(folder, &mut tolerance)?;
    let mut is_whole = root.is_some();
    let root = root.map_or_else(|| guess_root(folder, &segments), Ok)?;
    let codec = &root.codec(folder, keyring)?;
    let reader = Reader::new(folder.clone(), codec.clone());
    rules.page_size = PageSize::within(root.geometry.segment());

    if let Some(checkpoint) = root.checkpoint {
        let before = tolerance.found();
        let mut replay = Replay::salvaging(&mut rules, &reader);
        replay.checkpoint(checkpoint, &mut tolerance)?;
        is_whole = tolerance.found() == before + replay.lost_parts;
        if !is_whole {
            add_from_older_log(folder, &root, codec, &segments, &reader, &mut rules)?;
        }
    }
    if !is_whole {
        let note = "the checkpoint could not be read whole, so acknowledged messages may be back, and empty \
                    queues and subscriptions may be missing";
        report.notes.push(note.into());
    }

    report_missing_segments(folder, &root, &segments, &mut tolerance)?;
    let mut replay = Replay::salvaging(&mut rules, &reader);
    let tail =
        Scan { folder, codec, geometry: root.geometry, segments: &segments, tolerance: &mut tolerance }
            .run(root.replay_from, |time, records| replay.frame(time, records))?;
    if !tail.holes.is_empty() {
        report.notes.push("acknowledgements and changes of settings in a damaged frame are undone".into());
        // The record that finished an import may be among the lost.
        rules.reveal_staged();
    }
    let holes = if is_whole { tail.holes } else { segments.iter().copied().collect() };
    let strays = strays(folder, &root, codec, &segments, &holes, &rules)?;
    if !strays.is_empty() {
        let (count, name) = (strays.len(), rules.adopt_strays(strays));
        report.notes.push(format!("{count} messages whose queue is not known are in the queue \"{name}\""));
    }
    for (queue, name) in rules.drop_broken_subscriptions() {
        report.notes.push(format!("the subscription \"{name}\" of \"{queue}\" is lost; make it again"));
    }
    for (project, account) in rules.restore_projects() {
        report.notes.push(format!("the account of the project \"{project}\" is lost; it now has {account}"));
    }
    report.add(tolerance.into_found());
    Ok((rules, reader))
}

/// With no root, the frames still say which store they belong to, and the log is replayed from its oldest.
fn guess_root(folder: &Folder, segments: &BTreeSet<u32>) -> Result<Root> {
    for &segment in segments {
        if let Some((store_id, _)) = folder.first_frame_of(segment)? {
            let replay_from =
                Position { segment: segments.first().copied().unwrap_or(segment), offset: 0, frame: 0 };
            return Ok(Root {
                store_id,
                geometry: Geometry::DISK,
                generation: 1,
                replay_from,
                checkpoint: None,
                is_outdated: false,
                encryption: None,
            });
        }
    }
    Err(StorageError::NoStore { path: folder.0.path("") })
}

/// Stands in for the lost part of a checkpoint. Every stored body has the record of its send or its copy beside
/// it, though the record of its removal may have been freed since.
fn add_from_older_log(
    folder: &Folder,
    root: &Root,
    codec: &Codec,
    segments: &BTreeSet<u32>,
    reader: &Reader,
    rules: &mut Rules,
) -> Result<()> {
    let mut older = new_rules();
    let segments = segments.range(..=root.replay_from.segment).copied().collect();
    // Freed segments leave gaps here by design, so what this scan finds is not worth reporting.
    let tolerance = &mut Tolerance::Listing(Vec::new());
    let mut replay = Replay::salvaging(&mut older, reader);
    Scan { folder, codec, geometry: root.geometry, segments: &segments, tolerance }
        .run(Position { segment: 0, offset: 0, frame: 0 }, |time, records| replay.frame(time, records))?;
    // That a shared body is known in one queue says nothing of its copies in others.
    let known = places_in(rules, |slot| slot.sharers() == 1);
    let is_wanted = |slot: &Slot| {
        segments.contains(&slot.place.segment) && (slot.sharers() > 1 || !known.contains(&slot.place))
    };
    rules.adopt_missing(older.snapshot(), is_wanted);
    Ok(())
}

/// The bodies near holes that no readable record speaks of.
fn strays(
    folder: &Folder,
    root: &Root,
    codec: &Codec,
    segments: &BTreeSet<u32>,
    holes: &[u32],
    rules: &Rules,
) -> Result<Vec<Place>> {
    let near = |hole: &u32| segments.range(hole.saturating_sub(SEGMENTS_BEFORE_RECORD)..=*hole);
    let near: BTreeSet<u32> = holes.iter().flat_map(near).copied().collect();
    let Some(&segment) = near.first() else { return Ok(Vec::new()) };
    let (mut known, tolerance) = (places_in(rules, |_| true), &mut Tolerance::Listing(Vec::new()));
    let mut scan = Scan { folder, codec, geometry: root.geometry, segments, tolerance };
    scan.run(Position { segment, offset: 0, frame: 0 }, |_, records| {
        for record in Record::decode_all(records) {
            if let Ok(
                Record::Put { slots, .. } | Record::Copied { slots, .. } | Record::Distributed { slots, .. },
            ) = record
            {
                known.extend(slots.iter().map(|slot| slot.place));
            }
        }
        true
    })?;
    let mut strays = Vec::new();
    for segment in near {
        let found = find_messages(&scan.read_segment(segment, false)?.0, segment, codec);
        strays.extend(found.into_iter().filter(|place| !known.contains(place)));
    }
    Ok(strays)
}

fn places_in(rules: &Rules, counts: impl Fn(&Slot) -> bool) -> HashSet<Place> {
    let mut places = HashSet::new();
    for queue in rules.snapshot().queues {
        queue.for_each_resident(|slot| places.extend(counts(slot).then_some(slot.place)));
    }
    places
}
