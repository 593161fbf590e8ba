//! Replay for a log with holes: a message whose queue is unknown gets a queue made for it.

use std::sync::Arc;

use ackq_core::{ProjectName, Queue, QueueId, QueueName, QueueType, Settings};
use rand::Rng;

use super::record::Record;
use super::slot::{Packed, Place, Slot};
use super::{Image, Rules};

impl Rules {
    pub fn replay_salvaging(&mut self, record: Record) {
        if let Record::Put { queue, slots } = &record
            && !self.queues.contains_key(queue)
        {
            self.stand_in(*queue, slots.iter().any(|slot| slot.group != 0));
        }
        if let Record::Copied { to, .. } = &record {
            for arrival in to {
                if !self.queues.contains_key(&arrival.queue) {
                    self.stand_in(arrival.queue, arrival.fifo);
                }
            }
        }
        self.replay(record);
    }

    pub fn reveal_staged(&mut self) {
        self.replay(Record::ImportEnded { keep: true });
    }

    /// Takes from `older` the wanted messages that are not here, and their queues' settings if those are not.
    pub fn adopt_missing(&mut self, older: Image, is_wanted: impl Fn(Place) -> bool) {
        for queue in older.queues {
            let (id, mut slots) = (queue.definition.id, Vec::new());
            for chunk in &queue.chunks {
                chunk.for_each(|slot| slots.extend(is_wanted(slot.place).then(|| slot.clone())));
            }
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
