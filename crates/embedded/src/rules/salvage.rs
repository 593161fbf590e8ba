//! Replay for a log with holes: a message whose queue is unknown gets a queue made for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use ackq_core::*;
use rand::Rng;

use super::packed::Packed;
use super::record::{Grouping, Record};
use super::slot::{Place, Slot};
use super::{Portion, QueueSnapshot, Rules, Snapshot};

impl QueueSnapshot {
    /// A salvage pages nothing out.
    pub fn for_each_resident(&self, mut visit: impl FnMut(&Slot)) {
        for (portion, _) in &self.portions {
            if let Portion::Resident(chunk) = portion {
                chunk.for_each(&mut visit);
            }
        }
    }
}

impl Rules {
    pub fn replay_salvaging(&mut self, record: Record) {
        if let Record::Put { queue, slots } = &record
            && !self.queues.contains_key(queue)
        {
            let could_be_fifo =
                |slot: Slot| slot.group != 0 && slot.priority.is_default() && slot.held_key().is_none();
            self.stand_in(*queue, slots.iter().all(could_be_fifo));
        }
        let arrivals = match &record {
            Record::Copied { to, .. } => to.iter().collect(),
            Record::Distributed { to, .. } => to.iter().map(|share| &share.arrival).collect(),
            _ => Vec::new(),
        };
        for arrival in arrivals {
            if !self.queues.contains_key(&arrival.queue) {
                self.stand_in(arrival.queue, arrival.grouping == Grouping::Fifo);
            }
        }
        self.replay(record);
    }

    pub fn reveal_staged(&mut self) {
        self.replay(Record::ImportEnded { keep: true });
    }

    /// Takes from `older` the wanted messages that are not here, and their queues' settings if those are not.
    pub fn adopt_missing(&mut self, older: Snapshot, is_wanted: impl Fn(&Slot) -> bool) {
        for queue in older.queues {
            let (id, mut slots) = (queue.definition.id, Vec::new());
            queue.for_each_resident(|slot| slots.extend(is_wanted(slot).then(|| slot.clone())));
            match self.queues.get_mut(&id) {
                Some(kept) => slots.retain(|slot| kept.backlog.slots.get(slot.seq).is_none()),
                None if slots.is_empty() => continue,
                None => {}
            }
            let is_known = self.queues.get(&id).is_some_and(|kept| kept.definition.name != stand_in_name(id));
            let Queue { project, name, .. } = &*queue.definition;
            if !is_known && self.named(project, name.as_str()).is_none() {
                self.replay(Record::Defined { definition: queue.definition, staged: false });
            }
            self.replay_salvaging(Record::Put { queue: id, slots: Packed::new(&slots) });
        }
    }

    /// Makes a queue of bodies that no record speaks of, and gives its name.
    pub fn adopt_strays(&mut self, places: Vec<Place>) -> QueueName {
        let (queue, now) = (QueueId::from_bits(self.random.next_u64()), self.now);
        let slot = |(place, seq)| Slot { seq, place, sent_at: now, aged_from: now, ..Slot::default() };
        let slots: Vec<_> = places.into_iter().zip(1..).map(slot).collect();
        self.replay_salvaging(Record::Put { queue, slots: Packed::new(&slots) });
        stand_in_name(queue)
    }

    /// Removes and lists the subscriptions that lack their record or their backlog, since those could be neither
    /// used nor deleted. Queues that no subscription is left to own become ordinary ones, in plain view.
    pub fn drop_broken_subscriptions(&mut self) -> Vec<(QueueName, SubscriptionName)> {
        let (mut dropped, mut records) = (Vec::new(), BTreeSet::new());
        for queue in self.definitions() {
            let is_whole = |link: &Link| {
                self.document(&queue.subscription_document(&link.name, None)).is_some()
                    && link.backlog.iter().all(|name| self.named(&queue.project, name.as_str()).is_some())
            };
            let (links, broken): (Vec<_>, Vec<_>) = queue.links.iter().cloned().partition(is_whole);
            records.extend(links.iter().map(|link| queue.subscription_document(&link.name, None).key));
            if !broken.is_empty() {
                dropped.extend(broken.into_iter().map(|link| (queue.name.clone(), link.name)));
                self.redefine(Queue { links, ..Queue::clone(&queue) });
            }
        }
        self.documents.retain(|(kind, _, key), _| kind != SUBSCRIPTION_KIND || records.contains(key));
        for queue in self.definitions() {
            if queue.owner.is_some() && self.check_deletable(&queue).is_ok() {
                self.redefine(Queue { owner: None, ..Queue::clone(&queue) });
            }
        }
        dropped
    }

    /// Gives a new record, with a new account, to each project that has lost its own, and lists them.
    pub fn restore_projects(&mut self) -> Vec<(ProjectName, Account)> {
        let in_use = self.names.iter().filter(|(_, names)| !names.is_empty()).map(|(project, _)| project);
        let in_use = in_use.chain(self.documents.keys().map(|(_, project, _)| project));
        let lost: BTreeSet<_> =
            in_use.filter(|project| self.check_project(project).is_err()).cloned().collect();
        let restore = |project| {
            let record =
                ProjectDocument { account: Account::from_bits(self.random.next_u64()), created_at: self.now };
            self.replay(Record::Document { document: record.to_document(&project), staged: false });
            (project, record.account)
        };
        lost.into_iter().map(restore).collect()
    }

    fn definitions(&self) -> Vec<Arc<Queue>> {
        self.queues.values().filter(|queue| !queue.staged).map(|queue| queue.definition.clone()).collect()
    }

    fn redefine(&mut self, queue: Queue) {
        self.replay(Record::Defined { definition: Arc::new(queue), staged: false });
    }

    fn stand_in(&mut self, id: QueueId, fifo: bool) {
        let kind = if fifo { QueueType::Fifo } else { QueueType::Standard };
        let definition = Arc::new(Queue::new(
            id,
            ProjectName::default(),
            stand_in_name(id),
            kind,
            Settings::default(),
            self.now,
        ));
        self.replay(Record::Defined { definition, staged: false });
    }
}

fn stand_in_name(id: QueueId) -> QueueName {
    format!("salvaged-{id}").parse().expect("an ID is plain text")
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn a_project_whose_record_is_lost_gets_a_new_one_and_keeps_its_queues() {
        let (mut rules, shop) =
            (Rules::new(SeedableRng::seed_from_u64(1)), "shop".parse::<ProjectName>().unwrap());
        let id = QueueId::from_bits(1);
        rules.redefine(Queue::new(
            id,
            shop.clone(),
            stand_in_name(id),
            QueueType::Standard,
            Settings::default(),
            rules.now,
        ));
        assert!(rules.check_project(&shop).is_err());
        assert_eq!(rules.restore_projects()[0].0, shop);
        assert_eq!((rules.check_project(&shop), rules.usage(&shop).queues), (Ok(()), 1));
        assert_eq!(rules.restore_projects(), []);
    }
}
