use std::collections::BTreeMap;

use ackq_core::*;
use hashbrown::HashSet;
use rand::RngExt;

use super::Rules;
use super::record::{Hiding, Move, Record};
use super::slot::Slot;

/// Marks a message as in flight without being any handle's claim.
const NOBODYS_CLAIM: u32 = u32::MAX;

impl Rules {
    pub fn settle(
        &mut self,
        project: &ProjectName,
        handles: &[Handle],
        how: &Settlement,
        verdicts: &Verdicts,
    ) -> Result<Vec<Failure>> {
        self.require(handles.iter().map(|handle| (handle.queue, handle.seq)))?;
        let (mut failures, mut held) = (Vec::new(), Vec::with_capacity(handles.len()));
        for (index, handle) in handles.iter().enumerate() {
            let found = self.slot_of(project, handle, how).cloned();
            match found.and_then(|slot| self.check_may_give_up(handle.queue, how).map(|()| slot)) {
                Ok(slot) => held.push((handle, slot)),
                Err(error) if error.code == ErrorCode::MessageNotFound && *how == Settlement::Acknowledge => {
                }
                Err(error) => failures.push(Failure { index, error }),
            }
        }
        if *how != Settlement::Acknowledge {
            // A handle that is listed twice must not refund two attempts, or forward two messages.
            let mut seen = HashSet::new();
            held.retain(|(handle, _)| seen.insert((handle.queue, handle.seq)));
        }
        match how {
            Settlement::Acknowledge => self.remove_held(&held, true),
            Settlement::Forward { to, group, contents } => {
                let (routes, visible_at) = self.forward_routes(project, to, contents, verdicts)?;
                if !held.is_empty() {
                    let places: Vec<_> =
                        held.iter().filter_map(|(handle, _)| handles.element_offset(handle)).collect();
                    self.remove_held(&held, false);
                    self.forward(&held, group.as_deref(), routes.among(&places), visible_at);
                }
            }
            _ if held.is_empty() => {}
            _ => self.hide(&held, how),
        }
        Ok(failures)
    }

    fn remove_held(&mut self, held: &[(&Handle, Slot)], may_archive: bool) {
        for run in held.chunk_by(|a, b| a.0.queue == b.0.queue) {
            let queue = run[0].0.queue;
            let mut seqs: Vec<_> = run.iter().map(|(handle, _)| handle.seq).collect();
            seqs.sort_unstable();
            seqs.dedup();
            self.tally(queue, |totals| totals.acknowledged += seqs.len() as u64);
            if may_archive && let Some(to) = self.archive(&self.queues[&queue].definition) {
                let through = self.expired_through(queue);
                let is_lost = |slot: &Slot| {
                    slot.is_damaged() || through.is_some_and(|through| slot.aged_from <= through)
                };
                let lost: HashSet<_> =
                    run.iter().filter(|(_, slot)| is_lost(slot)).map(|(_, slot)| slot.seq).collect();
                let archived = seqs.extract_if(.., |seq| !lost.contains(seq)).collect();
                self.move_messages(queue, archived, to, Move::Archive);
            }
            if !seqs.is_empty() {
                self.emit(Record::Removed { queue, seqs, expired: false });
            }
        }
    }

    fn check_may_give_up(&self, id: QueueId, how: &Settlement) -> Result<()> {
        let Settlement::DeadLetter { .. } = how else { return Ok(()) };
        let queue = &self.queues[&id].definition;
        self.last_attempt(queue).map(drop).ok_or_else(|| Error::no_dead_letter_queue(&queue.name))
    }

    fn slot_of(&mut self, project: &ProjectName, handle: &Handle, how: &Settlement) -> Result<&Slot> {
        let (now, expired_through) = (self.now, self.expired_through(handle.queue));
        let queue = self.queue_mut(handle.queue).ok().filter(|queue| queue.definition.project == *project);
        let queue = queue.ok_or_else(|| Error::queue_not_found(handle.queue))?;
        let slot = queue.backlog.slots.get(handle.seq).filter(|slot| slot.sent_at == handle.sent_at);
        let slot = slot.ok_or_else(Error::message_not_found)?;
        if expired_through.is_some_and(|through| slot.aged_from <= through) {
            // Its expiry is not logged yet, and may never be, so an acknowledgement has to remove it.
            return if *how == Settlement::Acknowledge { Ok(slot) } else { Err(Error::message_not_found()) };
        }
        let works = if queue.definition.is_fifo() {
            slot.claim == handle.claim && slot.visible_at > now
        } else {
            // If the message was never received, a crash lost the handle's claim, and nothing has replaced it.
            how.takes_any_handle() || slot.claim == handle.claim || !slot.was_received()
        };
        if works { Ok(slot) } else { Err(Error::handle_expired()) }
    }

    fn hide(&mut self, held: &[(&Handle, Slot)], how: &Settlement) {
        let mut messages = Vec::with_capacity(held.len());
        let mut dead = BTreeMap::<_, Vec<u64>>::new();
        // One jitter for the batch keeps what was released together in order.
        let jitter = self.random.random::<f64>();
        for (handle, slot) in held {
            let definition = &self.queues[&handle.queue].definition;
            let mut hiding =
                Hiding { queue: handle.queue, seq: slot.seq, until: self.now, claim: 0, refund: false };
            match *how {
                Settlement::Acknowledge | Settlement::Forward { .. } => {}
                Settlement::Hide { seconds, .. } => {
                    hiding.until = self.now.plus_seconds(seconds);
                    hiding.claim = if slot.claim == 0 { NOBODYS_CLAIM } else { slot.claim };
                }
                Settlement::DeadLetter { .. } => {
                    if let Some((_, to)) = self.last_attempt(definition).filter(|_| !slot.is_damaged()) {
                        dead.entry((handle.queue, to)).or_default().push(slot.seq);
                    }
                }
                Settlement::Release { delay_seconds, counted, .. } => {
                    hiding.refund = !counted && slot.claim == handle.claim;
                    hiding.until = match delay_seconds {
                        Some(seconds) => self.now.plus_seconds(seconds),
                        None if counted => self
                            .now
                            .plus_millis(definition.settings.retry_delay.millis(slot.attempts(), jitter)),
                        None => self.now,
                    };
                    let spent = self.last_attempt(definition).filter(|(most, _)| slot.attempts() >= *most);
                    if let Some((_, to)) = spent.filter(|_| counted && !slot.is_damaged()) {
                        dead.entry((handle.queue, to)).or_default().push(slot.seq);
                    }
                }
            }
            messages.push(hiding);
        }
        self.emit(Record::Hidden { messages, reason: how.reason().map(Into::into) });
        let kind = if matches!(how, Settlement::DeadLetter { .. }) { Move::GiveUp } else { Move::DeadLetter };
        for ((queue, to), mut seqs) in dead {
            seqs.sort_unstable();
            self.move_messages(queue, seqs, to, kind);
        }
    }
}
