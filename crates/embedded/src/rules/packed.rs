//! The compact form in which slots are logged and kept cold. This is the disk format.

use std::sync::Arc;

use ackq_core::{Fingerprint, Priority, Subscriber, Timestamp};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::slot::{Annotations, HeldKey, Place, Slot};

const STEP_BYTES_MIN: usize = 6;

/// Slots in order, each as its difference from the one before: about 7 bytes for a waiting message.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Packed(pub Bytes);

#[derive(Serialize, Deserialize)]
struct Step {
    seq: u64,
    segment: i32,
    offset: i32,
    /// The other sharers are in the upper half.
    len: u64,
    sent_at: i64,
    rest: Option<Rest>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Rest {
    lane: Lane,
    /// Times are counted from the send.
    aged_from: i64,
    visible_at: Option<i64>,
    /// The token, the count and the first time.
    claims: Option<(u32, u32, Option<i64>)>,
    annotations: NotesStep,
}

/// The group's hash, and the priority if that is not the default.
#[derive(Default, PartialEq, Serialize, Deserialize)]
enum Lane {
    #[default]
    Plain,
    Group([u8; 8]),
    Priority(Priority),
    Both([u8; 8], Priority),
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
enum NotesStep {
    #[default]
    None,
    Same,
    New(Arc<Annotations>),
    /// With the key, whether it is archived, and whether it is a replay.
    Extended(Box<Annotations>, Option<HeldKey>, bool, bool),
    /// Nothing but a key.
    Key(HeldKey),
    /// With whether it is archived, and whether it is a replay. A copy holds no key.
    Subscribed(Box<Annotations>, Arc<Subscriber>, bool, bool),
}

/// As one run of bytes, which is copied at once where an array is read a byte at a time.
impl Serialize for HeldKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = [0; 40];
        bytes[..16].copy_from_slice(&self.fingerprint.0);
        bytes[16..32].copy_from_slice(&self.id);
        bytes[32..].copy_from_slice(&self.since.0.to_le_bytes());
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for HeldKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = |bytes: &[u8]| {
            let (fingerprint, rest) = bytes.split_first_chunk()?;
            let (id, since) = rest.split_first_chunk()?;
            let since = Timestamp(u64::from_le_bytes(since.try_into().ok()?));
            Some(Self { fingerprint: Fingerprint(*fingerprint), id: *id, since })
        };
        read(<&[u8]>::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("not a key"))
    }
}

impl Packed {
    pub fn new<'a>(slots: impl IntoIterator<Item = &'a Slot>) -> Self {
        let (origin, slots) = (Slot::default(), slots.into_iter());
        let mut bytes = Vec::with_capacity(16 + slots.size_hint().0 * 8);
        let mut before = &origin;
        for slot in slots {
            crate::encode_into(&mut bytes, &step(before, slot));
            before = slot;
        }
        Self(bytes.into_boxed_slice().into())
    }

    pub fn byte_len(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn unpack(&self) -> Vec<Slot> {
        let mut slots = Vec::with_capacity((self.0.len() / STEP_BYTES_MIN).min(256));
        slots.extend(self.iter());
        slots
    }

    /// Reads one slot, and builds none of those before it.
    pub fn find(&self, seq: u64) -> Option<Slot> {
        let (mut bytes, mut before, mut last_notes) = (&self.0[..], Slot::default(), NotesStep::None);
        loop {
            let mut step: Step;
            (step, bytes) = postcard::take_from_bytes(bytes).ok()?;
            let mut notes = step.rest.as_mut().map(|rest| &mut rest.annotations);
            if let Some(own) = notes.take_if(|notes| !matches!(notes, NotesStep::Same)) {
                last_notes = std::mem::take(own);
            }
            let found = before.seq.wrapping_add(step.seq);
            if found >= seq {
                step.rest.iter_mut().for_each(|rest| rest.annotations = std::mem::take(&mut last_notes));
                return (found == seq).then(|| follow(&before, step));
            }
            (before.seq, before.place, before.sent_at) = step.head_after(&before);
        }
    }

    /// Ends early at bytes that are not a slot, which checksums rule out.
    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        let (mut bytes, mut before) = (&self.0[..], Slot::default());
        std::iter::from_fn(move || {
            let (step, rest) = postcard::take_from_bytes(bytes).ok()?;
            (bytes, before) = (rest, follow(&before, step));
            Some(before.clone())
        })
    }
}

impl Step {
    /// What the next step is counted from.
    fn head_after(&self, before: &Slot) -> (u64, Place, Timestamp) {
        let place = Place {
            segment: before.place.segment.wrapping_add_signed(self.segment),
            offset: before.place.end().wrapping_add_signed(self.offset),
            len: self.len as u32,
        };
        (
            before.seq.wrapping_add(self.seq),
            place,
            Timestamp(before.sent_at.0.wrapping_add_signed(self.sent_at)),
        )
    }
}

fn step(before: &Slot, slot: &Slot) -> Step {
    let after_send = |time: Timestamp| time.0.wrapping_sub(slot.sent_at.0) as i64;
    let if_set = |time: Timestamp| (time.0 != 0).then(|| after_send(time));
    let claims = (slot.claim, slot.receives, if_set(slot.first_received_at));
    let rest = Rest {
        lane: match (slot.group, slot.priority) {
            (0, Priority::DEFAULT) => Lane::Plain,
            (0, priority) => Lane::Priority(priority),
            (group, Priority::DEFAULT) => Lane::Group(group.to_le_bytes()),
            (group, priority) => Lane::Both(group.to_le_bytes(), priority),
        },
        aged_from: after_send(slot.aged_from),
        visible_at: if_set(slot.visible_at),
        claims: (claims != (0, 0, None)).then_some(claims),
        annotations: match &slot.annotations {
            None => NotesStep::None,
            Some(_) if slot.annotations == before.annotations => NotesStep::Same,
            Some(all) if let Some(subscriber) = &all.subscriber => NotesStep::Subscribed(
                Box::new(Annotations::clone(all)),
                subscriber.clone(),
                all.archived,
                all.replay,
            ),
            Some(all) => match (all.key, all.archived, all.replay) {
                (None, false, false) => NotesStep::New(all.clone()),
                (Some(key), ..) if **all == only(key) => NotesStep::Key(key),
                (key, archived, replay) => {
                    NotesStep::Extended(Box::new(Annotations::clone(all)), key, archived, replay)
                }
            },
        },
    };
    Step {
        seq: slot.seq.wrapping_sub(before.seq),
        segment: slot.place.segment.wrapping_sub(before.place.segment) as i32,
        offset: slot.place.offset.wrapping_sub(before.place.end()) as i32,
        len: u64::from(slot.place.len) | u64::from(slot.other_sharers) << 32,
        sent_at: slot.sent_at.0.wrapping_sub(before.sent_at.0) as i64,
        rest: (rest != Rest::default()).then_some(rest),
    }
}

fn only(key: HeldKey) -> Annotations {
    Annotations { key: Some(key), ..Annotations::default() }
}

fn follow(before: &Slot, step: Step) -> Slot {
    let (seq, place, sent_at) = step.head_after(before);
    let after_send = |millis| Timestamp(sent_at.0.wrapping_add_signed(millis));
    let rest = step.rest.unwrap_or_default();
    let (claim, receives, first_received_at) = rest.claims.unwrap_or_default();
    let (group, priority) = match rest.lane {
        Lane::Plain => Default::default(),
        Lane::Group(group) => (group, Priority::DEFAULT),
        Lane::Priority(priority) => (Default::default(), priority),
        Lane::Both(group, priority) => (group, priority),
    };
    Slot {
        seq,
        place,
        other_sharers: (step.len >> 32) as u16,
        sent_at,
        aged_from: after_send(rest.aged_from),
        group: u64::from_le_bytes(group),
        priority,
        visible_at: rest.visible_at.map(after_send).unwrap_or_default(),
        claim,
        receives,
        first_received_at: first_received_at.map(after_send).unwrap_or_default(),
        annotations: match rest.annotations {
            NotesStep::None => None,
            NotesStep::Same => before.annotations.clone(),
            NotesStep::New(annotations) => Some(annotations),
            NotesStep::Extended(rest, key, archived, replay) => {
                Some(Arc::new(Annotations { key, archived, replay, ..*rest }))
            }
            NotesStep::Key(key) => Some(Arc::new(only(key))),
            NotesStep::Subscribed(rest, subscriber, archived, replay) => {
                Some(Arc::new(Annotations { subscriber: Some(subscriber), archived, replay, ..*rest }))
            }
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_slots_survive_packing() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut number = move || if random.bool() { 0 } else { random.u64(..) >> random.u32(0..64) };
        let mut slot = |seq| Slot {
            seq,
            place: Place { segment: number() as u32, offset: number() as u32, len: number() as u32 },
            other_sharers: number() as u16,
            sent_at: Timestamp(number()),
            aged_from: Timestamp(number()),
            group: number(),
            priority: Priority::try_from(number() as i64 % 10).unwrap_or_default(),
            visible_at: Timestamp(number()),
            claim: number() as u32,
            receives: number() as u32,
            first_received_at: Timestamp(number()),
            annotations: (number() > 0).then(|| {
                let since = Timestamp(number());
                let key = (number() > 0).then_some(HeldKey {
                    fingerprint: Fingerprint([1; 16]),
                    id: [2; 16],
                    since,
                });
                let subscriber = (key.is_none() && number() > 0).then(|| {
                    Arc::new(Subscriber {
                        topic: "news.topic".parse().unwrap(),
                        id: uuid::Uuid::from_u64_pair(1, number() % 2),
                        protocol: ackq_core::SnsProtocol::Https,
                        is_raw: number() > 0,
                        topic_seq: Some(number()).filter(|seq| *seq > 0),
                    })
                });
                Arc::new(Annotations {
                    subscriber,
                    id_salt: number() % 2,
                    key,
                    archived: number() > 0,
                    replay: number() > 0,
                    ..Annotations::default()
                })
            }),
        };
        let slots: Vec<_> = (0..2000).map(|index| slot(index * 3)).collect();
        let packed = Packed::new(&slots);
        assert_eq!(packed.iter().collect::<Vec<_>>(), slots);
        for slot in slots.iter().take(300) {
            assert_eq!((packed.find(slot.seq).as_ref(), packed.find(slot.seq + 1)), (Some(slot), None));
        }
    }

    #[test]
    fn a_waiting_message_takes_seven_bytes() {
        let sent_at = Timestamp(1_800_000_000_000);
        let slot = |index: u32| Slot {
            seq: 5_000_000 + u64::from(index),
            place: Place { segment: 900, offset: 60 + index * 280, len: 280 },
            sent_at,
            aged_from: sent_at,
            ..Slot::default()
        };
        let slots: Vec<_> = (0..256).map(slot).collect();
        assert_eq!(Packed::new(&slots).0.len() / 256, 7);
    }
}
