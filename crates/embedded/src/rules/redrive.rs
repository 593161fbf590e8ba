use std::collections::BTreeMap;
use std::ops::Range;

use ackq_core::*;
use rand::{Rng, RngExt};
use uuid::Uuid;

use super::Rules;
use super::record::{Move, Record, RedriveTask};

impl Rules {
    /// Checks all that can be checked before the messages are counted.
    pub fn check_redrive(&self, id: QueueId, plan: &RedrivePlan) -> Result<()> {
        plan.check()?;
        let source = &self.queue(id)?.definition;
        self.check_redrive_target(source, plan)?;
        if self.redriving.contains(&id) {
            return Err(Error::redrive_running(&source.name));
        }
        Ok(())
    }

    /// The `total` messages that pass the plan's filter lie within `seqs`.
    pub fn start_redrive(
        &mut self,
        queue: QueueId,
        plan: RedrivePlan,
        seqs: Range<u64>,
        total: u64,
    ) -> Result<Redrive> {
        self.check_redrive(queue, &plan)?;
        let copies = if plan.copy { total } else { 0 };
        self.ledgers[self.queues[&queue].ledger].check(Limit::StoredMessages, copies)?;
        let id = uuid::Builder::from_random_bytes(self.random.random()).into_uuid();
        let progress = plan.progress(id, total, self.now);
        let task = RedriveTask { progress: progress.clone(), plan, next_seq: seqs.start, end_seq: seqs.end };
        self.emit(Record::Redrive { queue, task: Box::new(task) });
        Ok(progress)
    }

    pub fn redrives(&self, id: QueueId) -> Result<Vec<Redrive>> {
        Ok(self.queue(id)?.redrives.iter().rev().map(|task| task.progress.clone()).collect())
    }

    pub fn running_redrives(&self) -> impl Iterator<Item = (QueueId, &RedriveTask)> {
        self.redriving.iter().filter_map(|&id| Some((id, self.running_redrive(id, None)?)))
    }

    pub fn running_redrive(&self, queue: QueueId, id: Option<Uuid>) -> Option<&RedriveTask> {
        let task = self.queue(queue).ok()?.redrives.back()?;
        (task.progress.status == RedriveStatus::Running && id.is_none_or(|id| id == task.progress.id))
            .then_some(task)
    }

    pub fn cancel_redrive(&mut self, queue: QueueId, id: Option<Uuid>) -> Result<Redrive> {
        let name = &self.queue(queue)?.definition.name;
        let mut task = self.running_redrive(queue, id).ok_or_else(|| Error::redrive_not_found(name))?.clone();
        task.progress.status = RedriveStatus::Cancelled;
        let progress = task.progress.clone();
        self.emit(Record::Redrive { queue, task: Box::new(task) });
        Ok(progress)
    }

    /// Moves `seqs`, which are all that pass the filter before `next_seq`.
    pub fn advance_redrive(&mut self, queue: QueueId, id: Uuid, seqs: &[u64], next_seq: u64) -> Result<()> {
        let Some(mut task) = self.running_redrive(queue, Some(id)).cloned() else { return Ok(()) };
        self.require_in(queue, seqs)?;
        let source = self.queues[&queue].definition.clone();
        let failure_before = task.progress.failure.clone();
        let mut moves = BTreeMap::<QueueId, Vec<u64>>::new();
        task.next_seq = next_seq;
        for &seq in seqs {
            let slot = self.queue_mut(queue).ok().and_then(|queue| queue.backlog.slots.get(seq));
            let Some(slot) = slot.filter(|slot| !slot.is_damaged()) else { continue };
            let origin = slot.source().cloned();
            match self.redrive_destination(&source, &task.plan, origin.as_ref()) {
                Ok(to) => moves.entry(to).or_default().push(seq),
                Err(failure) => task.progress.failure = Some(failure),
            }
        }
        for (to, seqs) in moves {
            task.progress.moved += seqs.len() as u64;
            let kind = if task.plan.copy {
                Move::Copy
            } else if task.plan.as_new {
                Move::RedriveAsNew(self.random.next_u64().max(1))
            } else {
                Move::Redrive
            };
            self.move_messages(queue, seqs, to, kind);
        }
        let Redrive { moved, total, failure, .. } = &task.progress;
        if moved >= total || next_seq >= task.end_seq || (failure.is_some() && task.plan.to.is_some()) {
            task.progress.status =
                if failure.is_some() { RedriveStatus::Failed } else { RedriveStatus::Completed };
        } else if *failure == failure_before {
            self.emit(Record::RedriveAdvanced { queue, next_seq, moved: *moved });
            return Ok(());
        }
        self.emit(Record::Redrive { queue, task: Box::new(task) });
        Ok(())
    }
}
