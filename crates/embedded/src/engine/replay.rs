//! Applies the records of a checkpoint and of the log, and reads the stored parts of the index that they need.

use std::sync::{Arc, Weak};

use ackq_core::Timestamp;

use super::index_use::IndexUse;
use crate::StorageError;
use crate::log::{Checkpoint, Reader, Tolerance};
use crate::rules::{Packed, PageAt, Place, Record, Rules, Run};

type Result<T> = std::result::Result<T, StorageError>;

pub struct Replay<'a> {
    pub rules: &'a mut Rules,
    /// Of the checkpoint.
    pub index_use: IndexUse,
    /// Of runs. They cost no message.
    pub lost_parts: usize,
    reader: &'a Reader,
    /// It makes up missing queues, and reads every page.
    is_salvage: bool,
    /// It has gone on without what these kept it from reading.
    errors: Vec<StorageError>,
}

impl<'a> Replay<'a> {
    pub fn new(rules: &'a mut Rules, reader: &'a Reader) -> Self {
        Self {
            rules,
            index_use: IndexUse::default(),
            lost_parts: 0,
            reader,
            is_salvage: false,
            errors: Vec::new(),
        }
    }

    pub fn salvaging(rules: &'a mut Rules, reader: &'a Reader) -> Self {
        Self { is_salvage: true, ..Self::new(rules, reader) }
    }

    pub fn checkpoint(&mut self, checkpoint: Checkpoint, tolerance: &mut Tolerance) -> Result<()> {
        let reader = self.reader;
        let not_understood = |place| reader.damaged(place, "of the checkpoint cannot be understood");
        let directory = reader.blob(checkpoint.directory).and_then(|bytes| {
            postcard::from_bytes::<Vec<Place>>(&bytes).map_err(|_| not_understood(checkpoint.directory))
        });
        let pieces = match directory {
            Ok(pieces) => pieces,
            Err(damage) => return tolerance.report(damage),
        };
        for place in pieces {
            let loaded = reader.blob(place).and_then(|bytes| match self.records(&bytes) {
                true => Ok(()),
                false => Err(not_understood(place)),
            });
            self.errors.extend(loaded.err());
            self.report(tolerance)?;
        }
        Ok(())
    }

    /// Says whether all of the records were understood. [`Self::report`] has to follow the last frame.
    pub fn frame(&mut self, time: Timestamp, records: &[u8]) -> bool {
        self.rules.now = self.rules.now.max(time);
        self.records(records)
    }

    pub fn report(&mut self, tolerance: &mut Tolerance) -> Result<()> {
        self.errors.drain(..).try_for_each(|error| tolerance.report(error))
    }

    fn records(&mut self, bytes: &[u8]) -> bool {
        Record::decode_all(bytes).all(|record| record.map(|record| self.record(record)).is_ok())
    }

    fn record(&mut self, record: Record) {
        self.rules.pages_for(&record).into_iter().for_each(|page| self.page_in(page));
        match record {
            Record::Paged { queue, summary, .. } if self.is_salvage => {
                let slots = self.reader.page(summary.place).map_err(|error| self.errors.push(error));
                if let Ok(slots) = slots {
                    self.rules.replay_salvaging(Record::Put { queue, slots: Packed::new(&slots) });
                }
            }
            Record::Paged { queue, ref summary, is_resident } => {
                let page = PageAt { queue, number: summary.number, place: summary.place };
                self.index_use.add([page.place]);
                self.rules.replay(record);
                if is_resident {
                    self.page_in(page);
                }
            }
            Record::Remembered { queue, table, newest, parts } => {
                let errors_before = self.errors.len();
                let read = |place| self.reader.part(place).map_err(|error| self.errors.push(error)).ok();
                let run = Run::stored(newest, parts.into_iter().filter_map(read).map(Arc::new).collect());
                self.lost_parts += self.errors.len() - errors_before;
                self.index_use.add(run.parts().flat_map(|part| part.places()));
                self.rules.replace_runs(queue, table, &[], Some(Arc::new(run)));
            }
            Record::Laned { .. } if self.is_salvage => {}
            _ if self.is_salvage => self.rules.replay_salvaging(record),
            _ => self.rules.replay(record),
        }
    }

    fn page_in(&mut self, page: PageAt) {
        let slots = self.reader.page(page.place).map_err(|error| self.errors.push(error));
        self.rules.page_in(page, slots.unwrap_or_default(), Weak::new());
    }
}
