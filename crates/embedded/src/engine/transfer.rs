//! Export and import.

use std::sync::Arc;

use ackq_core::snapshot::{Imported, Item, Items};
use ackq_core::{Error, ErrorCode, ProjectName, Queue, QueueId, Result, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::bodies::stored_message;
use super::shared::Shared;
use super::space::Need;
use super::state::State;
use crate::StorageError;
use crate::log::{Envelope, Reader};
use crate::rules::{Portion, QueueSnapshot, Run, Slot, Snapshot, Table};

const BATCH_BODY_BYTES: u32 = 1 << 20;
const BATCH_ITEMS: usize = 256;

/// A part of an export: items that are complete, or messages whose bodies are still to be read.
pub enum Part {
    Items(Vec<Item>),
    Messages(Arc<Queue>, Vec<Slot>),
}

type Parts = Box<dyn Iterator<Item = Result<Part, StorageError>> + Send>;

/// Each step may wait for the disk. It goes on after a part of the index that cannot be read.
pub fn parts(snapshot: Snapshot, reader: Arc<Reader>) -> Parts {
    let Snapshot { now, queues, documents, .. } = snapshot;
    let queues = queues.into_iter().flat_map(move |queue| queue_parts(queue, now, reader.clone()));
    Box::new(in_batches(documents.into_iter().map(Item::Document)).chain(queues))
}

fn queue_parts(mut queue: QueueSnapshot, now: Timestamp, reader: Arc<Reader>) -> Parts {
    let (definition, portions) = (queue.definition.clone(), std::mem::take(&mut queue.portions));
    let mut all = vec![in_batches([queue.first_item()].into_iter())];
    for (runs, table) in queue.runs.iter().zip(Table::ALL) {
        let outdated = table.outdated_through(&definition.settings, now);
        all.extend(runs.all().iter().map(|run| run_parts(run, table, outdated, reader.clone())));
    }
    all.push(in_batches(queue.into_later_items()));
    let messages =
        portions.into_iter().flat_map(move |(portion, _)| message_parts(&definition, &portion, &reader));
    Box::new(all.into_iter().flatten().chain(messages))
}

fn run_parts(run: &Arc<Run>, table: Table, outdated_through: Timestamp, reader: Arc<Reader>) -> Parts {
    let (stored, run) = (run.parts().cloned().collect::<Vec<_>>(), run.clone());
    let sealed = std::iter::once_with(move || run.sealed_entries()).flatten().map(Ok);
    let entries = stored.into_iter().map(move |part| reader.entries(&part)).chain(sealed);
    Box::new(entries.flat_map(move |entries| match entries {
        Ok(entries) => {
            let current = entries.into_iter().filter(move |entry| entry.at > outdated_through);
            in_batches(current.filter_map(move |entry| table.item(&entry)))
        }
        Err(error) => Box::new([Err(error)].into_iter()),
    }))
}

fn message_parts(queue: &Arc<Queue>, portion: &Portion, reader: &Reader) -> Vec<Result<Part, StorageError>> {
    let (mut batches, mut bytes) = (Vec::<Vec<Slot>>::new(), BATCH_BODY_BYTES);
    let read = reader.for_each_slot(portion, |slot| {
        match batches.last_mut().filter(|batch| bytes < BATCH_BODY_BYTES && batch.len() < BATCH_ITEMS) {
            Some(batch) => batch.push(slot.clone()),
            None => (bytes, ()) = (0, batches.push(vec![slot.clone()])),
        }
        bytes = bytes.saturating_add(slot.place.len);
    });
    batches
        .into_iter()
        .map(|slots| Ok(Part::Messages(queue.clone(), slots)))
        .chain(read.err().map(Err))
        .collect()
}

fn in_batches(mut items: impl Iterator<Item = Item> + Send + 'static) -> Parts {
    Box::new(std::iter::from_fn(move || {
        let batch: Vec<_> = items.by_ref().take(BATCH_ITEMS).collect();
        (!batch.is_empty()).then_some(Ok(Part::Items(batch)))
    }))
}

impl Shared {
    pub async fn export(self: &Arc<Self>, project: Option<&ProjectName>, freeze: bool) -> Result<Items> {
        let take = |state: &mut State| {
            if freeze {
                state.frozen = true;
                state.watches.wake_all();
            }
            Ok((state.rules.visible_snapshot(project), state.pin.clone()))
        };
        let ((snapshot, pin), shared) = (self.look(take).await?, self.clone());
        let next = move |mut parts: Parts| {
            let (shared, pin) = (shared.clone(), pin.clone());
            let read = move |shared: &Self| {
                let (_pin, part) = (pin, parts.next().transpose().map_err(|error| shared.unreadable(error))?);
                Ok(match part {
                    Some(Part::Items(items)) => Some((items, parts)),
                    Some(Part::Messages(queue, slots)) => Some((shared.messages(queue.id, &slots)?, parts)),
                    None => None,
                })
            };
            async move { shared.offload(read).await }
        };
        let batches = stream::try_unfold(parts(snapshot, self.reader.clone()), next);
        Ok(batches.map_ok(|items| stream::iter(items).map(Ok)).try_flatten().boxed())
    }

    fn messages(&self, queue: QueueId, slots: &[Slot]) -> Result<Vec<Item>> {
        let contents = slots.iter().zip(self.read_contents(queue, slots)?);
        Ok(contents.map(|(slot, content)| Item::Message(Box::new(stored_message(slot, content)))).collect())
    }

    pub async fn import(self: &Arc<Self>, mut items: Items) -> Result<Imported> {
        let mut progress = self
            .admitted(Need::Work, |state| {
                if std::mem::replace(&mut state.importing, true) {
                    return Err(Error::new(ErrorCode::Conflict, "another import is running"));
                }
                Ok(state.rules.start_import())
            })
            .await?;
        let _unless_finished = Abandon(self);
        while let Some(item) = items.try_next().await? {
            let bytes = match &item {
                Item::Message(stored) => Envelope::bytes_max(&stored.content()?),
                _ => 0,
            };
            let mut item = Some(item);
            self.admitted(Need::Grow(bytes as u64), |State { rules, log_buffer, .. }| {
                let item = item.take().expect("an admitted action runs once");
                rules.import(&mut progress, item, |id, message| log_buffer.append_message(id, message))
            })
            .await?;
        }
        // Once shown, a message may be read or redriven, so its body is synced first.
        self.look(|_| Ok(())).await?;
        self.change(Need::Work, |state| {
            state.wakeups.maintenance_has_work = true;
            state.rules.finish_import()
        })
        .await?;
        Ok(progress.imported)
    }
}

struct Abandon<'a>(&'a Shared);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        self.0.with(|state| {
            state.rules.abandon_import();
            state.importing = false;
        });
    }
}
