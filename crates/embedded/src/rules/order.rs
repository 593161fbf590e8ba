//! What decides which of a queue's messages is handed out next.

use ackq_core::{MessageState, Priority};

use super::fair_order::FairOrder;
use super::fifo_order::FifoOrder;
use super::lanes::Lane;

pub enum Order {
    Fair(FairOrder),
    Fifo(FifoOrder),
}

/// What happened to one message.
pub struct Change {
    pub seq: u64,
    pub group: u64,
    /// None while it is not in the queue, or is set aside.
    pub before: Option<Listing>,
    pub after: Option<Listing>,
    /// It is not to be handed out, since an earlier message has its key.
    pub is_held_back: bool,
    pub served: bool,
}

#[derive(Clone, Copy)]
pub struct Listing {
    pub state: MessageState,
    pub priority: Priority,
}

impl Change {
    /// Its priority before and after, where it is ready.
    pub fn ready_priorities(&self) -> [Option<Priority>; 2] {
        [self.before, self.after]
            .map(|listing| Some(listing.filter(|it| it.state == MessageState::Ready)?.priority))
    }

    /// The change in the number in flight.
    pub fn in_flight(&self) -> i32 {
        let count = |listing: Option<Listing>| listing.is_some_and(|it| it.state == MessageState::InFlight);
        i32::from(count(self.after)) - i32::from(count(self.before))
    }
}

impl Order {
    pub fn new(fifo: bool) -> Self {
        if fifo { Self::Fifo(FifoOrder::default()) } else { Self::Fair(FairOrder::default()) }
    }

    #[inline]
    pub fn change(&mut self, change: &Change) {
        match self {
            Self::Fair(order) => order.change(change),
            Self::Fifo(order) => order.change(change),
        }
    }

    /// Takes ready messages or stand-ins out of a lane, and then puts others in. Its group keeps its turn.
    pub fn exchange(
        &mut self,
        lane: Lane,
        leaving: impl Iterator<Item = u64>,
        joining: impl Iterator<Item = u64>,
    ) {
        match self {
            Self::Fair(order) => order.exchange(lane, leaving, joining),
            Self::Fifo(order) => order.exchange(lane.group, leaving, joining),
        }
    }

    /// For the groups of messages that are about to change, one after the other.
    pub fn warm(&self, groups: impl Iterator<Item = u64>) {
        match self {
            Self::Fair(order) => order.warm(groups),
            Self::Fifo(order) => order.warm(groups),
        }
    }

    /// `messages` are the resident ones.
    pub fn memory_bytes(&self, messages: u64) -> u64 {
        match self {
            Self::Fair(order) => order.memory_bytes(),
            Self::Fifo(order) => order.memory_bytes(messages),
        }
    }
}
