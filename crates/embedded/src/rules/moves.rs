//! Moves messages between queues: as dead letters, to an archive, or by a redrive. No body is copied.

use ackq_core::{Queue, QueueId, Timestamp};

use super::Rules;
use super::record::{Move, Record};
use super::slot::{Annotations, Slot};

const SPENT: &str = "it was received too often without being acknowledged";
const GIVEN_UP: &str = "its receiver gave up on it";

impl Rules {
    pub(super) fn move_messages(&mut self, queue: QueueId, seqs: Vec<u64>, to: QueueId, kind: Move) {
        if matches!(kind, Move::DeadLetter | Move::GiveUp) {
            self.tally(queue, |totals| totals.dead_lettered += seqs.len() as u64);
        }
        let first_seq = self.queues[&to].next_seq;
        self.emit(Record::Moved { queue, seqs, to, first_seq, at: self.now, kind });
    }

    pub(super) fn carry(
        &mut self,
        from: QueueId,
        seqs: Vec<u64>,
        to: QueueId,
        first_seq: u64,
        at: Timestamp,
        kind: Move,
    ) {
        // Were the destination missing, the messages would be in neither queue.
        let (Some(source), Some(target)) = (self.queues.get(&from), self.queues.get(&to)) else { return };
        let (source, target, now) = (source.definition.clone(), target.definition.clone(), self.now);
        let mut moved = Vec::with_capacity(seqs.len());
        self.change(from, |queue, total| {
            for (seq, new_seq) in seqs.into_iter().zip(first_seq..=u64::MAX) {
                let slot = if matches!(kind, Move::Copy) {
                    queue.backlog.update(seq, now, total, |slot| slot.share_among(2 * slot.sharers()));
                    queue.backlog.slots.get(seq).cloned()
                } else {
                    queue.backlog.remove(seq, total)
                };
                moved.extend(slot.map(|slot| arrival(slot, new_seq, &source, &target, at, kind)));
            }
        });
        self.change(to, |queue, total| queue.put_all(moved, now, total));
    }
}

/// A message as it enters another queue. It no longer holds its key.
fn arrival(slot: Slot, seq: u64, source: &Queue, target: &Queue, at: Timestamp, kind: Move) -> Slot {
    // One that is taken out of an archive may be the last that is left of its message.
    let replay = slot.is_replay() && !slot.is_archived();
    let mut annotations = Annotations { replay, ..slot.identity() };
    let Slot { place, other_sharers, sent_at, group, priority, .. } = slot;
    // A redrive starts retention over, or it could hand old messages straight to the expiry.
    let mut arrived =
        Slot { seq, place, other_sharers, sent_at, aged_from: at, group, priority, ..Slot::default() };
    if matches!(kind, Move::DeadLetter | Move::GiveUp | Move::Archive) {
        annotations.reason = slot.reason().cloned();
        (annotations.source, annotations.receives_elsewhere) = (Some(source.name.clone()), slot.receives);
        (arrived.receives, arrived.first_received_at) = (slot.receives, slot.first_received_at);
    }
    match kind {
        Move::DeadLetter | Move::GiveUp => {
            let stock_reason = if matches!(kind, Move::GiveUp) { GIVEN_UP } else { SPENT };
            annotations.reason.get_or_insert_with(|| stock_reason.into());
            if !source.is_fifo() {
                (arrived.aged_from, arrived.visible_at) = (slot.aged_from, at);
            }
        }
        Move::Archive => annotations.archived = true,
        Move::Redrive => {}
        Move::Copy => annotations.replay |= slot.is_archived() && slot.source() == Some(&target.name),
        Move::RedriveAsNew(salt) => (annotations.id_salt, arrived.sent_at) = (salt, at),
    }
    arrived.set_annotations(annotations);
    arrived
}
