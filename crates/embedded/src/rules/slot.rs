//! What the index knows of one message.

use std::sync::Arc;

use ackq_core::{Admitted, Fingerprint, MessageState, Priority, QueueName, Subscriber, Timestamp};
use serde::{Deserialize, Serialize};

use super::group_table::hash_of_group;

/// Where a run of bytes lies in the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub segment: u32,
    pub offset: u32,
    pub len: u32,
}

impl Place {
    pub fn end(self) -> u32 {
        self.offset.wrapping_add(self.len)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Slot {
    pub seq: u64,
    pub place: Place,
    /// How many other slots had this body when it was written. See [`Slot::body_share`].
    pub other_sharers: u16,
    pub sent_at: Timestamp,
    /// Retention counts from here: the send, unless a move started it over.
    pub aged_from: Timestamp,
    /// A hash of the group, or zero. Two groups with one hash would only wait for each other.
    pub group: u64,
    pub priority: Priority,
    /// Hidden until then, or in another queue with the same age; zero if it never was.
    pub visible_at: Timestamp,
    /// The latest claim's token; zero before the first and after a release.
    pub claim: u32,
    pub receives: u32,
    /// Zero before the first receive.
    pub first_received_at: Timestamp,
    pub annotations: Option<Arc<Annotations>>,
}

/// What most messages lack. Neighbours often have the same, and then share it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Annotations {
    pub reason: Option<Arc<str>>,
    pub source: Option<QueueName>,
    /// The part of `receives` that happened in other queues.
    pub receives_elsewhere: u32,
    /// Unless zero, the message's ID is the stored one hashed with this.
    pub id_salt: u64,
    pub damaged: bool,
    /// These four are packed beside the rest, which is as format 1 has it.
    #[serde(skip)]
    pub key: Option<HeldKey>,
    /// It was acknowledged in `source`, at the time that its age counts from.
    #[serde(skip)]
    pub archived: bool,
    /// It is a copy that an archive sent back to its source.
    #[serde(skip)]
    pub replay: bool,
    #[serde(skip)]
    pub subscriber: Option<Arc<Subscriber>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HeldKey {
    pub fingerprint: Fingerprint,
    /// The message's ID, so that a duplicate is answered without reading its body.
    pub id: [u8; 16],
    /// When it, or the first of the messages that it replaced, was sent.
    pub since: Timestamp,
}

impl Slot {
    #[inline]
    pub fn sent(admitted: &Admitted, seq: u64, place: Place, now: Timestamp) -> Self {
        Self {
            seq,
            place,
            sent_at: now,
            aged_from: now,
            group: hash_of_group(admitted.message().group_id.as_deref()),
            priority: admitted.priority(),
            visible_at: admitted.due(now).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn was_received(&self) -> bool {
        self.first_received_at != Timestamp::default()
    }

    /// A message that is set aside gives its key up, or the key could never be used again.
    pub fn held_key(&self) -> Option<&HeldKey> {
        self.annotations.as_ref().filter(|annotations| !annotations.damaged)?.key.as_ref()
    }

    /// Whether it has anything that orders it.
    pub fn is_labelled(&self) -> bool {
        self.group != 0 || !self.priority.is_default() || self.held_key().is_some()
    }

    pub fn is_replay(&self) -> bool {
        self.annotations.as_ref().is_some_and(|annotations| annotations.replay)
    }

    pub fn is_archived(&self) -> bool {
        self.annotations.as_ref().is_some_and(|annotations| annotations.archived)
    }

    pub fn state(&self, now: Timestamp) -> MessageState {
        match (self.visible_at > now, self.claim) {
            _ if self.is_damaged() => MessageState::Damaged,
            (false, _) => MessageState::Ready,
            (true, 0) => MessageState::Delayed,
            (true, _) => MessageState::InFlight,
        }
    }

    /// When it became ready, or will.
    pub fn ready_at(&self) -> Timestamp {
        if self.is_damaged() { Timestamp(u64::MAX) } else { self.aged_from.max(self.visible_at) }
    }

    pub fn is_damaged(&self) -> bool {
        self.annotations.as_ref().is_some_and(|annotations| annotations.damaged)
    }

    pub fn reason(&self) -> Option<&Arc<str>> {
        self.annotations.as_ref()?.reason.as_ref()
    }

    pub fn source(&self) -> Option<&QueueName> {
        self.annotations.as_ref()?.source.as_ref()
    }

    pub fn subscriber(&self) -> Option<&Arc<Subscriber>> {
        self.annotations.as_ref()?.subscriber.as_ref()
    }

    /// The annotations that say which message it is, and so go with it into another queue.
    pub fn identity(&self) -> Annotations {
        Annotations {
            id_salt: self.id_salt(),
            subscriber: self.subscriber().cloned(),
            ..Annotations::default()
        }
    }

    pub fn id_salt(&self) -> u64 {
        self.annotations.as_ref().map_or(0, |annotations| annotations.id_salt)
    }

    /// Counted claims in the queue that it is in now.
    pub fn attempts(&self) -> u32 {
        self.receives
            .saturating_sub(self.annotations.as_ref().map_or(0, |annotations| annotations.receives_elsewhere))
    }

    pub fn annotations_mut(&mut self) -> &mut Annotations {
        Arc::make_mut(self.annotations.get_or_insert_default())
    }

    pub fn set_annotations(&mut self, annotations: Annotations) {
        self.annotations = (annotations != Annotations::default()).then(|| Arc::new(annotations));
    }

    pub fn sharers(&self) -> usize {
        usize::from(self.other_sharers) + 1
    }

    pub fn share_among(&mut self, sharers: usize) {
        self.other_sharers = u16::try_from(sharers - 1).unwrap_or(u16::MAX);
    }

    /// Its part of its body's bytes, so that a shared body counts once. When other sharers have gone it counts for
    /// too little; at worst compaction then moves it sooner than needed, and shares it out anew.
    pub fn body_share(&self) -> u64 {
        match self.other_sharers {
            0 => self.place.len.into(),
            others => self.place.len.div_ceil(u32::from(others) + 1).into(),
        }
    }

    /// A generous estimate of its bytes in a checkpoint. A claim does not change it.
    pub fn weight(&self) -> u64 {
        24 + if self.group == 0 { 0 } else { 9 } + self.annotations_weight()
    }

    pub fn annotations_weight(&self) -> u64 {
        let texts = |annotations: &Annotations| {
            annotations.reason.as_deref().map_or(0, str::len)
                + annotations.source.as_ref().map_or(0, |name| name.as_str().len())
                + annotations.key.map_or(0, |key| size_of_val(&key))
                + annotations.subscriber.as_deref().map_or(0, subscriber_weight)
        };
        self.annotations.as_deref().map_or(0, |annotations| 16 + texts(annotations) as u64)
    }
}

/// With the salt of its copy's ID.
pub fn subscriber_weight(subscriber: &Subscriber) -> usize {
    48 + subscriber.topic.as_str().len()
}
