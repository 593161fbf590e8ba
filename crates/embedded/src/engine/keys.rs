//! Finds, changes or cancels a message by its key.

use std::sync::Arc;

use ackq_core::{Key, Message, Queue, Reschedule, Result, Timestamp};

use super::bodies;
use super::shared::Shared;
use super::space::Need;
use super::state::State;
use crate::rules::Slot;

/// A slot, the time at which it was read, and what keeps its body in place.
type Found = (Slot, Timestamp, Arc<()>);

impl Shared {
    pub async fn find_key(self: &Arc<Self>, queue: &Queue, key: &str) -> Result<Message> {
        let key = Key::new(queue, key)?;
        self.catch_up(queue.id).await?;
        let found = self.look(|state| state.rules.find_key(queue.id, key).map(|slot| pinned(slot, state)));
        self.show(queue, found.await?).await
    }

    pub async fn reschedule(
        self: &Arc<Self>,
        queue: &Queue,
        key: &str,
        change: Reschedule,
    ) -> Result<Message> {
        let key = Key::new(queue, key)?;
        let reschedule =
            |state: &mut State| state.rules.reschedule(queue.id, key, change).map(|slot| pinned(slot, state));
        self.show(queue, self.change(Need::Work, reschedule).await?).await
    }

    pub async fn cancel(self: &Arc<Self>, queue: &Queue, key: &str) -> Result<()> {
        let key = Key::new(queue, key)?;
        self.change(Need::Drain, |state| state.rules.cancel(queue.id, key)).await
    }

    async fn show(self: &Arc<Self>, queue: &Queue, (slot, now, pin): Found) -> Result<Message> {
        let content = self.contents(queue.id, std::slice::from_ref(&slot), pin).await?.pop().flatten();
        Ok(bodies::peeked(&slot, content, queue.kind, now))
    }
}

fn pinned(slot: Slot, state: &State) -> Found {
    (slot, state.rules.now, state.pin.clone())
}
