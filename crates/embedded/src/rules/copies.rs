//! How a record of copies changes each queue that it names.

use std::sync::Arc;

use ackq_core::Subscriber;

use super::Rules;
use super::group_table::or_default_group;
use super::record::{Grouping, Share};
use super::slot::{Annotations, Slot};

impl Rules {
    pub(super) fn put_copies(&mut self, slots: &[Slot], are_numbered: bool, share: &Share) {
        let (Share { arrival, selection, subscriber }, now) = (share, self.now);
        let mut copies = Vec::<Slot>::with_capacity(selection.count(slots.len()));
        let selected = slots.iter().enumerate().filter(|(place, _)| selection.has(*place));
        for ((_, slot), seq) in selected.zip(arrival.first_seq..=u64::MAX) {
            let group = match arrival.grouping {
                Grouping::Dropped => 0,
                Grouping::Fifo => or_default_group(slot.group),
                Grouping::Kept => slot.group,
            };
            let mut copy =
                Slot { seq, group, visible_at: slot.visible_at.max(arrival.visible_at), ..slot.clone() };
            if let Some(subscriber) = subscriber {
                let own = subscribed(slot, subscriber, are_numbered);
                let shared =
                    copies.last().and_then(|last| last.annotations.clone()).filter(|last| **last == own);
                copy.annotations = Some(shared.unwrap_or_else(|| Arc::new(own)));
            }
            copies.push(copy);
        }
        self.change(arrival.queue, |queue, total| queue.put_all(copies, now, total));
    }
}

pub(super) fn subscribed(slot: &Slot, subscriber: &Arc<Subscriber>, is_numbered: bool) -> Annotations {
    let (high, low) = subscriber.id.as_u64_pair();
    let subscriber = match is_numbered && subscriber.topic.is_fifo_topic() {
        true => Arc::new(Subscriber { topic_seq: Some(slot.seq), ..Subscriber::clone(subscriber) }),
        false => subscriber.clone(),
    };
    Annotations {
        id_salt: slot.id_salt() ^ high ^ low,
        subscriber: Some(subscriber),
        ..Annotations::default()
    }
}
