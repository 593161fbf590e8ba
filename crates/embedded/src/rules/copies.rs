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
        self.change(arrival.queue, |queue, total| {
            let mut copies = Vec::<Slot>::with_capacity(selection.count(slots.len()));
            let selected = slots.iter().enumerate().filter(|(place, _)| selection.has(*place));
            for ((_, slot), seq) in selected.zip(arrival.first_seq..=u64::MAX) {
                let group = match arrival.grouping {
                    Grouping::Dropped => 0,
                    Grouping::Fifo => or_default_group(slot.group),
                    Grouping::Kept => slot.group,
                };
                let annotations = match subscriber {
                    Some(to) => Some(subscribed(slot, to, are_numbered, &mut queue.last_subscribed)),
                    None => slot.annotations.clone(),
                };
                let visible_at = slot.visible_at.max(arrival.visible_at);
                copies.push(Slot { seq, group, visible_at, annotations, ..*slot });
            }
            queue.put_all(copies, now, total);
        });
    }
}

/// The annotations of a subscriber's copy. They are mostly those of the `last` copy, and then shared with it.
pub(super) fn subscribed(
    slot: &Slot,
    subscriber: &Arc<Subscriber>,
    is_numbered: bool,
    last: &mut Option<Arc<Annotations>>,
) -> Arc<Annotations> {
    let numbered = (is_numbered && subscriber.topic.is_fifo_topic())
        .then(|| Arc::new(Subscriber { topic_seq: Some(slot.seq), ..Subscriber::clone(subscriber) }));
    let (subscriber, (high, low)) = (numbered.as_ref().unwrap_or(subscriber), subscriber.id.as_u64_pair());
    let id_salt = slot.id_salt() ^ high ^ low;
    last.take_if(|last| last.id_salt != id_salt || last.subscriber.as_ref() != Some(subscriber));
    let new =
        || Arc::new(Annotations { id_salt, subscriber: Some(subscriber.clone()), ..Annotations::default() });
    last.get_or_insert_with(new).clone()
}
