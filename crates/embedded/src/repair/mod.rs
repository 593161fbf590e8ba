//! Tools for a stopped store. Neither changes the folder that it reads.

mod check;
mod salvage;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use ackq_core::{ProjectName, QueueName};

pub use check::{check, check_disk};
pub use salvage::{salvage, salvage_disk};

use crate::StorageError;
use crate::engine::bodies::{contents, places};
use crate::log::{Content, Disk, Files, Folder, Lock, Name, Reader};
use crate::rules::{Rules, Slot};

type Result<T> = std::result::Result<T, StorageError>;

/// What a check found, or what a salvage copied and could not.
#[derive(Debug, Default)]
pub struct Report {
    pub queues: u64,
    /// Those whose bodies are whole.
    pub messages: u64,
    pub problems: Vec<Problem>,
    /// What a person should know, though it is no damage.
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct Problem {
    pub damage: StorageError,
    /// The message that it cost, where that is known: its project, its queue and its place in the queue.
    pub message: Option<(ProjectName, QueueName, u64)>,
}

impl Report {
    fn add(&mut self, damage: impl IntoIterator<Item = StorageError>) {
        self.problems.extend(damage.into_iter().map(|damage| Problem { damage, message: None }));
    }

    fn add_if_damage(&mut self, error: StorageError) -> Result<()> {
        let StorageError::Damaged { .. } = error else { return Err(error) };
        self.add([error]);
        Ok(())
    }

    /// Reads the bodies of one queue's slots, and lists those that are damaged.
    fn read(
        &mut self,
        reader: &Reader,
        queue: &ackq_core::Queue,
        slots: &[Slot],
    ) -> Result<Vec<Option<Content>>> {
        let blobs = reader.read(&places(slots))?;
        let judge = |(content, slot): (Result<Content>, &Slot)| {
            let stand_in =
                || reader.damaged(slot.place, "stand for a message that was damaged before an import");
            match content.and_then(|content| if content.id.is_nil() { Err(stand_in()) } else { Ok(content) })
            {
                Ok(content) => {
                    self.messages += 1;
                    Some(content)
                }
                Err(damage) => {
                    let message = Some((queue.project.clone(), queue.name.clone(), slot.seq));
                    self.problems.push(Problem { damage, message });
                    None
                }
            }
        };
        Ok(contents(reader, slots, blobs).zip(slots).map(judge).collect())
    }
}

fn open_stopped(path: &Path) -> Result<(Arc<dyn Disk>, Lock)> {
    let (files, lock) = Files::for_reading(path)?;
    Ok((Arc::new(files), lock))
}

fn list_store(folder: &Folder) -> Result<BTreeSet<Name>> {
    let names = folder.list()?;
    match names.iter().any(|name| *name != Name::Unfinished) {
        true => Ok(names),
        false => Err(StorageError::NoStore { path: folder.0.path("") }),
    }
}

fn new_rules() -> Rules {
    Rules::new(rand::make_rng())
}
