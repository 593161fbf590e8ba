//! The queues' schedules, and which is due next.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use ackq_core::limits::SCHEDULES_MAX;
use ackq_core::*;

use super::Rules;
use super::recall::Recall;
use super::record::Record;
use super::slot::Place;

/// One queue's.
#[derive(Default)]
pub struct Schedules {
    /// Each with its weight.
    by_name: BTreeMap<ScheduleName, (Arc<Schedule>, u64)>,
    pub counts: ScheduleCounts,
}

impl Schedules {
    pub fn all(&self) -> impl Iterator<Item = &Arc<Schedule>> {
        self.by_name.values().map(|(schedule, _)| schedule)
    }

    fn get(&self, name: &str) -> Option<&Arc<Schedule>> {
        self.by_name.get(name).map(|(schedule, _)| schedule)
    }
}

impl Rules {
    pub fn put_schedule(
        &mut self,
        queue: QueueId,
        schedule: Schedule,
        seen: Option<&Schedule>,
    ) -> Result<()> {
        schedule.check()?;
        let schedules = &self.queue(queue)?.schedules;
        Schedule::check_unchanged(schedules.get(schedule.name.as_str()).map(Arc::as_ref), seen)?;
        if seen.is_none() && schedules.by_name.len() >= SCHEDULES_MAX {
            return Err(Error::too_many_schedules());
        }
        self.emit(Record::Scheduled { queue, schedule: Arc::new(schedule) });
        Ok(())
    }

    pub fn delete_schedule(&mut self, id: QueueId, name: &str) -> Result<()> {
        let queue = self.queue(id)?;
        let schedule =
            queue.schedules.get(name).ok_or_else(|| Error::schedule_not_found(&queue.definition, name))?;
        self.emit(Record::Unscheduled { queue: id, name: schedule.name.clone() });
        Ok(())
    }

    pub fn schedules(&self, id: QueueId, first: &str, most: usize) -> Result<Vec<Arc<Schedule>>> {
        let from_first =
            self.queue(id)?.schedules.by_name.range::<str, _>((Bound::Included(first), Bound::Unbounded));
        Ok(from_first.take(most).map(|(_, (schedule, _))| schedule.clone()).collect())
    }

    pub fn next_firing(&self) -> Option<Timestamp> {
        self.firings.first().map(|(at, ..)| *at)
    }

    pub fn due_schedule(&self) -> Option<(Arc<Queue>, Arc<Schedule>)> {
        let (_, id, name) = self.firings.first().filter(|(at, ..)| *at <= self.now)?;
        let queue = self.queue(*id).ok()?;
        Some((queue.definition.clone(), queue.schedules.get(name.as_str())?.clone()))
    }

    /// Sends the message and stores the next time together, unless the schedule has changed since it was `seen`.
    pub fn fire(
        &mut self,
        queue: QueueId,
        seen: &Schedule,
        Firing { mut after, batch }: Firing,
        recall: &Recall,
        store_body: impl FnMut(MessageId, &NewMessage) -> Place,
    ) {
        let stored = self.queue(queue).ok().and_then(|queue| queue.schedules.get(seen.name.as_str()));
        if Schedule::check_unchanged(stored.map(Arc::as_ref), Some(seen)).is_err() {
            return;
        }
        if let Some(Err(refusal)) = batch.map(|batch| self.send(&batch, recall, store_body)) {
            after = seen.refused(&refusal, self.now).after;
        }
        self.emit(Record::Scheduled { queue, schedule: Arc::new(after) });
    }

    /// Sets or removes one. Those of a staged queue are listed as due once it is shown.
    pub(super) fn keep_schedule(&mut self, id: QueueId, name: ScheduleName, schedule: Option<Arc<Schedule>>) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let Schedules { by_name, counts } = &mut queue.schedules;
        let after = schedule.map(|schedule| (schedule.clone(), schedule.weight()));
        let before = match after.clone() {
            Some(after) => by_name.insert(name.clone(), after),
            None => by_name.remove(&name),
        };
        if let Some((schedule, _)) = &before {
            counts.paused -= u64::from(schedule.paused);
            counts.failing -= u64::from(schedule.last_error.is_some());
            schedule.next_at.map(|at| self.firings.remove(&(at, id, name.clone())));
        }
        if let Some((schedule, _)) = &after {
            counts.paused += u64::from(schedule.paused);
            counts.failing += u64::from(schedule.last_error.is_some());
            self.firings.extend(schedule.next_at.filter(|_| !queue.staged).map(|at| (at, id, name)));
        }
        counts.total = by_name.len() as u64;
        let (place, [before, after]) =
            (queue.ledger, [before, after].map(|kept| kept.map_or(0, |kept| kept.1)));
        self.book_catalog(place, before, after);
    }

    /// For a queue that has just been shown.
    pub(super) fn list_firings(&mut self, id: QueueId) {
        let due = |schedule: &Arc<Schedule>| Some((schedule.next_at?, id, schedule.name.clone()));
        self.firings.extend(self.queues[&id].schedules.all().filter_map(due));
    }

    pub(super) fn drop_schedules(&mut self, id: QueueId) {
        let all = self.queues.get(&id).into_iter().flat_map(|queue| queue.schedules.by_name.keys());
        for name in all.cloned().collect::<Vec<_>>() {
            self.keep_schedule(id, name, None);
        }
    }
}
