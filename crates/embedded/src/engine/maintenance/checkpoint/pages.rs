//! One queue's slots in a checkpoint. A page that has not changed is only listed.

use std::iter::Peekable;
use std::sync::Arc;
use std::vec;

use ackq_core::{QueueId, Timestamp};

use super::super::task::Result;
use super::output::{Output, Purpose, Records};
use crate::rules::{
    ByLane, Chunk, Packed, PageAt, PageSummary, PagesSnapshot, Place, Portion, QueueSnapshot, Record,
    resident_until,
};

pub struct PageWriting {
    queue: QueueId,
    is_fifo: bool,
    now: Timestamp,
    portions: Peekable<vec::IntoIter<(Portion, u64)>>,
    pages: PagesSnapshot,
    /// What a restart loads at once. It comes last, so that groups take their turns in the order of their messages.
    resident: Vec<Resident>,
}

enum Resident {
    Page(u64, Place),
    /// One that is part of the checkpoint itself.
    Chunk(Chunk),
}

impl PageWriting {
    pub fn new(queue: &mut QueueSnapshot, now: Timestamp) -> Self {
        Self {
            queue: queue.definition.id,
            is_fifo: queue.definition.is_fifo(),
            now,
            portions: std::mem::take(&mut queue.portions).into_iter().peekable(),
            pages: std::mem::take(&mut queue.pages),
            resident: Vec::new(),
        }
    }

    /// Sees to one page. After the last, it gives the remaining records.
    pub fn step(&mut self, output: &mut Output) -> Result<Option<Records>> {
        match self.portions.next() {
            Some((Portion::PagedOut(summary), _)) => self.keep(summary, output)?,
            Some((Portion::Resident(first), end)) => {
                let number = self.pages.size.number_of(end - 1);
                let (mut chunks, page_end) = (vec![first], self.pages.size.seqs(number).end);
                while let Some((Portion::Resident(chunk), _)) =
                    self.portions.next_if(|(_, end)| *end <= page_end)
                {
                    chunks.push(chunk);
                }
                self.store(number, chunks, output);
            }
            None => return Ok(Some(self.remaining_records())),
        }
        Ok(None)
    }

    fn keep(&mut self, mut summary: Arc<PageSummary>, output: &mut Output) -> Result<()> {
        let from = summary.place;
        if output.victims.hold(from) {
            let bytes = output.read(0, |reader| reader.blob(from))?;
            if let Some(place) = output.store(&bytes, Purpose::Moved) {
                output.pages.push((Some(from), PageAt { queue: self.queue, number: summary.number, place }));
                Arc::make_mut(&mut summary).place = place;
            }
        }
        output.index_use.add([summary.place]);
        output.record(&Record::Paged { queue: self.queue, summary, is_resident: false });
        Ok(())
    }

    fn store(&mut self, number: u64, chunks: Vec<Chunk>, output: &mut Output) {
        let from = self.pages.resident.get(&number).copied();
        let purpose = match from {
            Some(Some(place)) => output.victims.hold(place).then_some(Purpose::Moved),
            Some(None) => Some(if number < self.pages.first_new { Purpose::Changed } else { Purpose::New }),
            None => None,
        };
        let (from, mut slots) = (from.flatten(), Vec::new());
        let stored = purpose.and_then(|purpose| {
            chunks.iter().for_each(|chunk| chunk.copy_into(&mut slots));
            output.store(&Packed::new(&slots).0, purpose)
        });
        let Some(place) = stored.or(from) else {
            return self.resident.extend(chunks.into_iter().map(Resident::Chunk));
        };
        if stored.is_some() && purpose == Some(Purpose::Changed) {
            // They are mostly why it changed. Counted as rewritten, they would put each checkpoint further off.
            let reasons: usize = slots.iter().filter_map(|slot| slot.reason()).map(|text| text.len()).sum();
            output.new_bytes += (reasons as u64).min(place.len.into());
        }
        output.index_use.add([place]);
        output.pages.extend(stored.map(|place| (from, PageAt { queue: self.queue, number, place })));
        let may_stay_out = stored.is_some() && resident_until(&slots, self.is_fifo) <= self.now;
        let ready = may_stay_out.then(|| ByLane::ready(&slots, self.is_fifo, self.now));
        let Some(ready) = ready.filter(|ready| self.pages.lanes.have_room_for(ready, self.pages.lanes_max))
        else {
            return self.resident.push(Resident::Page(number, place));
        };
        ready.iter().for_each(|(lane, _)| _ = self.pages.lanes.set(lane, number, true));
        let summary = Arc::new(PageSummary::of(number, place, &slots, self.now));
        output.record(&Record::Paged { queue: self.queue, summary, is_resident: false });
    }

    fn remaining_records(&mut self) -> Records {
        let (queue, lanes) = (self.queue, std::mem::take(&mut self.pages.lanes));
        let record = move |resident| match resident {
            Resident::Chunk(chunk) => Record::Put { queue, slots: chunk.packed() },
            Resident::Page(number, place) => Record::Paged {
                queue,
                summary: Arc::new(PageSummary::unknown(number, place)),
                is_resident: true,
            },
        };
        let lanes = lanes.into_sorted().map(move |(lane, pages)| Record::Laned { queue, lane, pages });
        Box::new(lanes.chain(std::mem::take(&mut self.resident).into_iter().map(record)))
    }
}
