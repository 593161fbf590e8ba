//! Where a checkpoint's records, pages and runs go, and what the rules are told of them once it has ended.

use std::collections::BTreeSet;
use std::sync::Arc;

use ackq_core::QueueId;

use super::super::task::Result;
use crate::engine::index_use::IndexUse;
use crate::engine::shared::Shared;
use crate::engine::space::Need;
use crate::engine::state::State;
use crate::log::Reader;
use crate::rules::{PageAt, Place, Record, Rules, Run, Table};

pub type Records = Box<dyn Iterator<Item = Record> + Send>;

/// The segments that pages and runs are to leave.
pub struct Victims {
    pub segments: BTreeSet<u32>,
    pub stale_through: u32,
    /// They were chosen so that all fit, and no move is to be given up halfway.
    pub have_room: bool,
}

impl Victims {
    pub fn hold(&self, place: Place) -> bool {
        place.segment <= self.stale_through || self.segments.contains(&place.segment)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// No checkpoint has stored these entries or slots, or it merges them.
    New,
    /// Some of the slots have changed since one did.
    Changed,
    Moved,
}

pub struct Replacement {
    pub queue: QueueId,
    pub table: Table,
    pub old: Vec<Arc<Run>>,
    pub new: Option<Arc<Run>>,
}

pub struct Output {
    pub victims: Victims,
    /// The records that are not yet in the log.
    pub piece: Vec<u8>,
    /// All that is.
    pub bytes: u64,
    /// The part of that which says nothing of the next checkpoint's size.
    pub new_bytes: u64,
    pub index_use: IndexUse,
    /// Each with its earlier place.
    pub pages: Vec<(Option<Place>, PageAt)>,
    pub runs: Vec<Replacement>,
    read_bytes: u64,
    shared: Arc<Shared>,
}

impl Output {
    pub fn new(shared: Arc<Shared>, victims: Victims) -> Self {
        let (piece, index_use, pages, runs) = Default::default();
        Self { victims, piece, bytes: 0, new_bytes: 0, index_use, pages, runs, read_bytes: 0, shared }
    }

    /// The bytes that it has read and made so far.
    pub fn work(&self) -> u64 {
        self.read_bytes + self.bytes + self.piece.len() as u64
    }

    pub fn record(&mut self, record: &Record) {
        crate::encode_into(&mut self.piece, record);
    }

    /// What the last checkpoint stored stays in its place until this one has ended, so it needs no pin.
    pub fn read<T>(&mut self, bytes: u64, read: impl Fn(&Reader) -> Result<T>) -> Result<T> {
        self.read_bytes += bytes;
        self.shared.with_descriptor(|_| read(&self.shared.reader))
    }

    /// None if there is no room.
    pub fn store_piece(&mut self) -> Option<Place> {
        let piece = std::mem::take(&mut self.piece);
        self.append(&piece, |state| fits(state, &piece))
    }

    /// For a page, or a blob of a run. Those may outlast many checkpoints, so on a full disk they get none of the reserve,
    /// unless moving them frees more.
    pub fn store(&mut self, bytes: &[u8], purpose: Purpose) -> Option<Place> {
        let has_room = purpose == Purpose::Moved && self.victims.have_room;
        let place = self.append(bytes, |state| {
            let is_growth = purpose != Purpose::Moved && state.allocation.shortage.is_some();
            let need = if is_growth { Need::Grow } else { Need::Compact };
            state.space().allows(need(bytes.len() as u64)) || (has_room && fits(state, bytes))
        })?;
        self.new_bytes += if purpose == Purpose::Changed { 0 } else { place.len.into() };
        Some(place)
    }

    fn append(&mut self, bytes: &[u8], has_room: impl FnOnce(&State) -> bool) -> Option<Place> {
        let place = self.shared.with(|state| {
            // On a full disk, the room that a crash's unfinished checkpoint took is needed for the next.
            if state.allocation.shortage.is_some() {
                state.log_buffer.cut_after_records();
            }
            (state.ended.is_none() && has_room(state)).then(|| state.log_buffer.append_blob(bytes))
        })?;
        self.bytes += u64::from(place.len);
        Some(place)
    }

    /// For when the root points at the checkpoint.
    pub fn hand_over(self, rules: &mut Rules) -> IndexUse {
        rules.note_stored_pages(self.pages);
        for Replacement { queue, table, old, new } in self.runs {
            rules.replace_runs(queue, table, &old, new);
            rules.effects.garbage.push(Box::new(old));
        }
        self.index_use
    }
}

fn fits(state: &State, blob: &[u8]) -> bool {
    state.log_buffer.free_bytes() >= 2 * blob.len() as u64 + 4 * u64::from(state.geometry.block_bytes)
}
