//! What the state takes in memory, and how much of it each project may have.
//!
//! The figures are estimates from above, made from the state alone, so a store that fits before a restart fits after it.

use ackq_core::budget::{fair_allowance, short_of_memory};
use ackq_core::limits::REASON_BYTES_MAX;
use ackq_core::{ProjectName, QueueId, Result, StoreMemory, Use};

use super::projects::{Footprint, Ledger, LedgerPlace};
use super::slot::Slot;
use super::{QueueState, Rules};

/// An empty queue's tables, besides its definition.
const QUEUE_BYTES: u64 = 3 << 10;
/// A chunk's entries in the trees that find it.
const CHUNK_BYTES: u64 = 400;
/// A slot's annotations while its chunk is open.
const ANNOTATIONS_BYTES_MAX: u64 = REASON_BYTES_MAX as u64 + 256;
/// Each claim keeps at most one page resident. A few long ones must not stop a queue from draining.
const CLAIMS_ALWAYS_PAGED_IN: u64 = 16;

/// Sends stop early enough that there is memory for working off what they have left.
#[derive(Clone, Copy)]
pub enum Growth {
    Send,
    /// Claims, failure reasons, copies in a forward, and management.
    Work,
}

impl QueueState {
    pub(super) fn measure(&self) -> Footprint {
        let (slots, states, disk_use) = (&self.backlog.slots, &self.backlog.states, &self.backlog.disk_use);
        let (pages, paged_out) = (&self.backlog.pages, self.backlog.pages.paged_out);
        let messages = states.counts().total() + states.damaged - paged_out.messages;
        let annotations_bytes = disk_use.annotations_bytes - paged_out.annotations_bytes;
        // A chunk that is partly drained keeps some of its room.
        let open_slots =
            (slots.open_chunks() << pages.size.chunk_bits()).min(4 * messages) + slots.picked_room();
        let open_annotations = (4 * annotations_bytes).min(open_slots * ANNOTATIONS_BYTES_MAX);
        // A slot's weight has room for its claims, which must not be refused for the few bytes that they add.
        let packed =
            slots.packed_bytes().max(disk_use.index_bytes - paged_out.index_bytes - annotations_bytes);
        let hidden_bytes = states.hidden_memory_bytes();
        let bytes = QUEUE_BYTES
            + self.link_bytes
            + CHUNK_BYTES * slots.chunk_count()
            + packed
            + open_slots * size_of::<Slot>() as u64
            + open_annotations
            + states.order.memory_bytes(messages)
            + hidden_bytes
            + states.keys.memory_bytes()
            + paged_out.memory_bytes
            + pages.lanes.memory_bytes()
            + self.feed_bytes;
        Footprint {
            bytes,
            hidden_bytes,
            page_bytes: pages.stored_bytes,
            listing_bytes: pages.listing_bytes(),
        }
    }
}

impl Rules {
    /// Fails with `StorageFull` if the project has all the memory that it may for this.
    pub fn check_memory(&self, project: &ProjectName, growth: Growth) -> Result<()> {
        self.check_ledger_memory(&self.ledgers.of(project), growth)
    }

    pub(super) fn check_ledger_memory(&self, ledger: &Ledger, growth: Growth) -> Result<()> {
        if self.has_memory_to_spare() {
            return Ok(());
        }
        let (used, allowance) = (self.memory_of(ledger), self.memory_allowance(ledger));
        let most = match growth {
            Growth::Send => allowance,
            Growth::Work => allowance + allowance / 8,
        };
        if used < most && self.memory_bytes() < self.caps.memory_bytes {
            return Ok(());
        }
        Err(short_of_memory(
            used,
            allowance,
            "its queues; nothing was stored. Receivers can go on, and make room",
        ))
    }

    /// Only time frees idempotency entries, so they leave a quarter to the sends that add none.
    pub(super) fn check_memory_for_idempotency(&self, ledger: &Ledger) -> Result<()> {
        if self.has_memory_to_spare() {
            return Ok(());
        }
        let (used, most) = (self.weigh(ledger.idempotency.bytes, 0), self.memory_allowance(ledger) / 4 * 3);
        if used < most {
            return Ok(());
        }
        let what = "deduplication IDs and idempotency keys; nothing was stored. There is room once some are out of date";
        Err(short_of_memory(used, most, what))
    }

    /// Fails if the project is past its memory through claims and delays, and goes on adding to them. Those that it
    /// had already do not stop it, since a delay may last a year and an allowance may shrink.
    pub(super) fn check_memory_to_claim(&mut self, place: LedgerPlace, id: QueueId) -> Result<()> {
        if self.check_ledger_memory(&self.ledgers[place], Growth::Work).is_ok() {
            return Ok(());
        }
        self.free_memory(&self.queue(id)?.definition.project.clone());
        let Ledger { hidden_bytes, hidden_bytes_least, .. } = &mut self.ledgers[place];
        let least = *hidden_bytes_least.insert(hidden_bytes_least.unwrap_or(u64::MAX).min(*hidden_bytes));
        let ledger = &self.ledgers[place];
        let (used, allowance) = (self.weigh(ledger.hidden_bytes, 0), self.memory_allowance(ledger));
        let most = (allowance / 16).max(self.weigh(least, 0) + allowance / 64);
        if used <= most || self.check_ledger_memory(ledger, Growth::Work).is_ok() {
            return Ok(());
        }
        let what = "messages that are claimed or delayed; there is room once some are acknowledged or due";
        Err(short_of_memory(used, most, what))
    }

    /// Fails if the project is past its memory, and the queue has claims whose end will let it page something out.
    pub(super) fn check_memory_to_page_in(&self, id: QueueId) -> Result<()> {
        let queue = self.queue(id)?;
        let (ledger, claims) = (&self.ledgers[queue.ledger], queue.backlog.states.counts().in_flight);
        if claims < CLAIMS_ALWAYS_PAGED_IN || self.check_ledger_memory(ledger, Growth::Work).is_ok() {
            return Ok(());
        }
        let what = "its queues; there is room for more claims once some messages are acknowledged";
        Err(short_of_memory(self.memory_of(ledger), self.memory_allowance(ledger), what))
    }

    /// Lets go of what a project's queues keep only for speed, or because nobody has looked at them.
    pub fn free_memory(&mut self, project: &ProjectName) {
        for id in self.queues_to_sweep(project) {
            self.wake_due(id);
            self.change(id, |queue, _| queue.backlog.slots.pack_all_but_tail());
        }
    }

    /// The same for all queues, their outdated idempotency entries and their stored pages. A log has no record of these, so its replay
    /// would otherwise take more memory than the state ever had.
    pub fn catch_up_in_replay(&mut self) {
        for id in self.queues.keys().copied().collect::<Vec<_>>() {
            while self.wake_due(id) {}
            self.change(id, |queue, _| queue.backlog.slots.pack_all_but_tail());
            let (definition, now) = (self.queues[&id].definition.clone(), self.now);
            self.change_idempotency(id, |idempotency| {
                idempotency.evict(&definition.settings, now, usize::MAX);
            });
        }
        while self.page_out_one() {}
        self.effects.touched.clear();
    }

    pub fn memory_bytes(&self) -> u64 {
        self.weigh(self.ledgers.memory_bytes, self.disk_use.body_bytes)
    }

    pub fn memory_figures(&self) -> StoreMemory {
        let of_project = |(name, ledger): (&ProjectName, &Ledger)| {
            (name.clone(), Use { used: self.memory_of(ledger), most: self.memory_allowance(ledger) })
        };
        let whole = Use { used: self.memory_bytes(), most: self.memory_for_sends() };
        StoreMemory { whole, projects: self.ledgers.by_project().map(of_project).collect() }
    }

    /// The rest is for work, and for the share of a project that is made when the others have taken everything.
    fn memory_for_sends(&self) -> u64 {
        self.caps.memory_bytes / 5 * 4
    }

    /// Half of all is in no project's share, and idempotency entries may take three quarters of an allowance. Below
    /// that, no project can be refused.
    fn has_memory_to_spare(&self) -> bool {
        self.memory_bytes() < self.memory_for_sends() / 8 * 3
    }

    fn memory_allowance(&self, ledger: &Ledger) -> u64 {
        self.allowance(self.memory_for_sends(), ledger, |ledger| self.memory_of(ledger))
    }

    /// A project's fair part of something that all of them share.
    pub(super) fn allowance(&self, capacity: u64, ledger: &Ledger, used: impl Fn(&Ledger) -> u64) -> u64 {
        let uses = self.ledgers.all().iter().map(&used);
        fair_allowance(capacity, self.ledgers.projects, used(ledger), uses)
    }

    fn memory_of(&self, ledger: &Ledger) -> u64 {
        self.weigh(ledger.memory_bytes, ledger.usage.bytes)
    }

    /// A log in memory also has the bodies, the gaps between them, and several checkpoints.
    fn weigh(&self, index_bytes: u64, body_bytes: u64) -> u64 {
        if self.caps.is_log_in_memory { 4 * index_bytes + 2 * body_bytes } else { index_bytes }
    }
}
