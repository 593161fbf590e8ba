//! Runs commands that may ask for pages, and reads those while no lock is held.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ackq_core::{Error, QueueId, Result};
use bytes::Bytes;

use super::shared::Shared;
use super::state::State;
use crate::StorageError;
use crate::rules::{Packed, PageAt, Place};

/// A command keeps resident what it asked for in up to so many rounds, so that it can have several pages at once.
pub const ROUNDS_HELD: u32 = 128;
/// Delays can end faster than their pages are read. A command that has read so many leaves the rest to maintenance.
const DUE_PAGES_MAX: u32 = 256;

/// What a command asked for, and what keeps that in its place.
pub struct Missing {
    pages: Vec<PageAt>,
    pin: Arc<()>,
}

/// Keeps the pages that were read for one command resident.
#[derive(Default)]
pub struct Hold {
    token: Option<Arc<()>>,
    rounds: u32,
}

impl Hold {
    fn next_round(&mut self) -> Arc<()> {
        self.rounds += 1;
        self.token.take_if(|_| self.rounds.is_multiple_of(ROUNDS_HELD));
        self.token.get_or_insert_default().clone()
    }
}

impl Shared {
    /// As [`Self::with`]. If `action` asks for pages it has done nothing, and its outcome means nothing.
    pub fn attempt<T>(&self, action: impl FnOnce(&mut State) -> T) -> Result<T, Missing> {
        self.with(|state| {
            let (outcome, wanted) = (action(state), &mut state.rules.effects.wanted);
            match wanted.is_empty() {
                true => Ok(outcome),
                false => Err(Missing { pages: std::mem::take(wanted), pin: state.pin.clone() }),
            }
        })
    }

    pub async fn page_in(self: &Arc<Self>, missing: Missing, hold: &mut Hold) -> Result<()> {
        let token = hold.next_round();
        // One command may go through a whole queue, and find each page in the system's cache.
        if hold.rounds > 1 {
            tokio::task::yield_now().await;
        }
        for page in missing.pages {
            let bytes = self.read_index(vec![page.place], missing.pin.clone()).await?.remove(0);
            self.make_resident(page, bytes, &token);
        }
        Ok(())
    }

    /// For the store's threads. None if `action` asked for pages, which are then resident.
    pub fn try_with_pages<T>(
        &self,
        hold: &mut Hold,
        action: impl FnOnce(&mut State) -> T,
    ) -> Result<Option<T>> {
        let missing = match self.attempt(action) {
            Ok(outcome) => return Ok(Some(outcome)),
            Err(missing) => missing,
        };
        let token = hold.next_round();
        self.index_reads.fetch_add(missing.pages.len() as u64, Ordering::Relaxed);
        for &page in &missing.pages {
            self.make_resident(page, self.reader.blob(page.place).map_err(|it| self.unreadable(it))?, &token);
        }
        Ok(None)
    }

    /// The same for an action that asks for all its pages at once.
    pub fn with_pages<T>(&self, hold: &mut Hold, mut action: impl FnMut(&mut State) -> T) -> Result<T> {
        loop {
            if let Some(outcome) = self.try_with_pages(hold, &mut action)? {
                return Ok(outcome);
            }
        }
    }

    fn make_resident(&self, page: PageAt, bytes: Bytes, token: &Arc<()>) {
        // Whoever brings a page in takes some out, so that the maintenance thread cannot fall behind.
        self.with(|state| state.rules.page_out_one() && state.rules.page_out_one());
        let slots = Packed(bytes).unpack();
        self.with(|state| {
            state.rules.page_in(page, slots, Arc::downgrade(token));
            state.wakeups.maintenance_has_work |= state.wakeups.maintenance_is_parked;
        });
    }

    /// Waits for the disk, if it must, where that holds up no other request.
    pub async fn read_index(self: &Arc<Self>, places: Vec<Place>, pin: Arc<()>) -> Result<Vec<Bytes>> {
        self.index_reads.fetch_add(places.len() as u64, Ordering::Relaxed);
        let blobs = match self.reader.read_cached(&places) {
            Some(blobs) => blobs.into_iter().collect(),
            None => self.offload(move |shared| Ok((shared.reader.whole(&places), pin).0)).await?,
        };
        blobs.map_err(|error| self.unreadable(error))
    }

    /// For a part of the index that could not be read. No command can do without it, so damage stops the store.
    pub fn unreadable(&self, error: StorageError) -> Error {
        if let StorageError::Damaged { .. } = error {
            self.fail_through(&error);
        }
        error.into()
    }

    /// Lets time take its course in a queue, a little at a time.
    pub async fn catch_up(self: &Arc<Self>, id: QueueId) -> Result<()> {
        let mut hold = Hold::default();
        loop {
            let missing = match self.attempt(|state| state.catch_up(id)) {
                Ok(Ok(true)) => None,
                Ok(outcome) => return outcome.map(drop),
                Err(missing) => Some(missing),
            };
            // Each page is needed for one round, and may be large.
            hold.token = None;
            match missing {
                Some(missing) => Box::pin(self.page_in(missing, &mut hold)).await?,
                None => tokio::task::yield_now().await,
            }
            if hold.rounds >= DUE_PAGES_MAX {
                self.with(|state| (state.lag(id), state.overrun.insert(id)));
            }
        }
    }
}
