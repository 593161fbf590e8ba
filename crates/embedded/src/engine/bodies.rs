//! Joins slots with their bodies, and sets aside a message whose body is damaged.

use std::sync::Arc;

use ackq_core::snapshot::StoredMessage;
use ackq_core::{GROUP_DEFAULT, Message, MessageId, MessageState, QueueId, QueueType, Result, Timestamp};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::paging::Hold;
use super::shared::Shared;
use super::state::State;
use crate::StorageError;
use crate::log::{Blobs, Content, Reader};
use crate::rules::{Place, Slot};

pub fn places(slots: &[Slot]) -> Vec<Place> {
    slots.iter().map(|slot| slot.place).collect()
}

/// The content of each slot's blob, with the ID that the message has now.
pub fn contents<'a>(
    reader: &'a Reader,
    slots: &'a [Slot],
    blobs: Blobs,
) -> impl Iterator<Item = Result<Content, StorageError>> + 'a {
    slots.iter().zip(blobs).map(|(slot, blob)| {
        let mut content =
            Content::decode(&blob?).ok_or_else(|| reader.damaged(slot.place, "are not a message"))?;
        if slot.id_salt() != 0 {
            let bits = xxh3_128_with_seed(content.id.as_bytes(), slot.id_salt());
            content.id = uuid::Builder::from_random_bytes(bits.to_le_bytes()).into_uuid();
        }
        // A copy in a FIFO queue shares the body of a message that needed no group.
        if slot.group != 0 && content.group.is_none() {
            content.group = Some(GROUP_DEFAULT.into());
        }
        Ok(content)
    })
}

impl Shared {
    /// None for a damaged body, whose message is then set aside.
    fn open_blobs(&self, queue: QueueId, slots: &[Slot], blobs: Blobs) -> Vec<Option<Content>> {
        let sound = |(content, slot): (Result<Content, StorageError>, &Slot)| {
            let set_aside = |damage| {
                self.with_pages(&mut Hold::default(), |state| {
                    let is_resident = state.rules.require([(queue, slot.seq)]);
                    is_resident.map(|()| state.set_aside(queue, slot.seq, slot.place, &damage))
                })
            };
            content.map_err(set_aside).ok()
        };
        contents(&self.reader, slots, blobs).zip(slots).map(sound).collect()
    }

    /// Waits for the disk, if it must, where that holds up no other request.
    pub async fn contents(
        self: &Arc<Self>,
        queue: QueueId,
        slots: &[Slot],
        pin: Arc<()>,
    ) -> Result<Vec<Option<Content>>> {
        let places = places(slots);
        let blobs = match self.reader.read_cached(&places) {
            Some(blobs) => blobs,
            None => self.offload(move |shared| Ok((shared.reader.read(&places)?, pin).0)).await?,
        };
        Ok(self.open_blobs(queue, slots, blobs))
    }

    /// May wait for the disk.
    pub fn read_contents(&self, queue: QueueId, slots: &[Slot]) -> Result<Vec<Option<Content>>> {
        Ok(self.open_blobs(queue, slots, self.reader.read(&places(slots))?))
    }
}

impl State {
    pub fn set_aside(&mut self, queue: QueueId, seq: u64, place: Place, damage: &StorageError) {
        if self.may_maintain() && self.rules.set_aside(queue, seq, place, &damage.to_string()) {
            self.flush();
            let name =
                self.rules.queue(queue).map(|queue| queue.definition.name.to_string()).unwrap_or_default();
            tracing::error!("{damage}; the message is set aside: see `ackq peek {name} --state damaged`");
        }
    }
}

/// With no content, its body is damaged.
pub fn peeked(slot: &Slot, content: Option<Content>, kind: QueueType, now: Timestamp) -> Message {
    let state = if content.is_some() { slot.state(now) } else { MessageState::Damaged };
    let deliver_at = (state != MessageState::Damaged).then(|| slot.ready_at());
    Message { state: Some(state), deliver_at, ..message(slot, content.unwrap_or_default(), kind) }
}

/// With no handle and no state yet.
pub fn message(slot: &Slot, content: Content, kind: QueueType) -> Message {
    Message {
        message_id: content.id,
        body: content.body,
        attributes: content.attributes,
        receipt_handle: None,
        state: None,
        receive_count: slot.receives,
        sent_at: slot.sent_at,
        group_id: content.group,
        dedup_id: content.dedup_id,
        deliver_at: None,
        priority: slot.priority.shown(kind == QueueType::Standard),
        key: content.key,
        traceparent: content.traceparent,
        acknowledged_at: slot.is_archived().then_some(slot.aged_from),
        seq: (kind == QueueType::Fifo).then_some(slot.seq),
        source_queue: slot.source().cloned(),
        last_error: slot.reason().map(|reason| reason.to_string()),
        first_received_at: if_set(slot.first_received_at),
        origin: content.origin,
        subscriber: slot.subscriber().cloned(),
    }
}

/// A message that was set aside counts as sound again if its body can be read after all.
pub fn stored_message(slot: &Slot, content: Option<Content>) -> StoredMessage {
    let content = content.unwrap_or_default();
    StoredMessage {
        damaged: content.id == MessageId::nil(),
        message_id: content.id,
        seq: slot.seq,
        body: content.body,
        attributes: content.attributes,
        group_id: content.group.map(Into::into),
        dedup_id: content.dedup_id.map(Into::into),
        priority: slot.priority,
        key: content.key,
        key_since: slot.held_key().map(|key| key.since),
        traceparent: content.traceparent,
        archived: slot.is_archived(),
        replay: slot.is_replay(),
        sender: content.origin.sender,
        trace_header: content.origin.trace_header,
        publication: content.origin.publication,
        subscriber: slot.subscriber().cloned(),
        sent_at: slot.sent_at,
        aged_from: (slot.aged_from != slot.sent_at).then_some(slot.aged_from),
        hidden_until: if_set(slot.visible_at),
        claim: (slot.claim != 0).then_some(slot.claim),
        receive_count: slot.receives,
        receives_elsewhere: slot.receives - slot.attempts(),
        first_received_at: if_set(slot.first_received_at),
        source_queue: slot.source().cloned(),
        last_error: slot.reason().map(|reason| reason.to_string()),
    }
}

fn if_set(time: Timestamp) -> Option<Timestamp> {
    (time != Timestamp::default()).then_some(time)
}
