use std::path::Path;
use std::sync::Arc;

use ackq_core::Keyring;

use super::{Report, Result, list_store, new_rules, open_stopped};
use crate::engine::recovery::{load, segment_numbers};
use crate::engine::transfer::{Part, parts};
use crate::log::{Disk, Folder, Name, Reader, Root, Tolerance};

/// Reads all that a start would read, the rest of the index, and every stored message's body.
pub fn check(folder: &Path, keyring: Option<Arc<Keyring>>) -> Result<Report> {
    let (disk, _lock) = open_stopped(folder)?;
    check_disk(disk, keyring)
}

pub fn check_disk(disk: Arc<dyn Disk>, keyring: Option<Arc<Keyring>>) -> Result<Report> {
    let (folder, mut report) = (Folder(disk), Report::default());
    let segments = segment_numbers(&list_store(&folder)?);
    let mut tolerance = Tolerance::Listing(Vec::new());
    let Some(root) = Root::read_tolerantly(&folder, &mut tolerance)? else {
        report.add(tolerance.into_found());
        return Ok(report);
    };
    let (codec, mut rules) = (root.codec(&folder, keyring)?, new_rules());
    let (tail, _) = load(&folder, &root, &codec, &segments, &mut rules, &mut tolerance)?;
    report.add(tolerance.into_found());
    if let Some(torn) = tail.torn {
        let path = folder.path(Name::Segment(torn.segment));
        let offset = torn.offset;
        report.notes.push(format!(
            "{}: the next start will drop an unfinished write at offset {offset}",
            path.display()
        ));
    }
    if root.stale_through() > 0 {
        report.notes.push(
            "some of the store is not yet encrypted with its present key; the next start goes on with that"
                .into(),
        );
    }

    let (reader, snapshot) = (Arc::new(Reader::new(folder, codec)), rules.visible_snapshot(None));
    report.queues = snapshot.queues.len() as u64;
    for part in parts(snapshot, reader.clone()) {
        match part {
            Ok(Part::Items(_)) => {}
            Ok(Part::Messages(queue, slots)) => _ = report.read(&reader, &queue, &slots)?,
            Err(error) => report.add_if_damage(error)?,
        }
    }
    Ok(report)
}
