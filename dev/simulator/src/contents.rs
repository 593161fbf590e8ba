//! What a store shows of itself, in the form that the model compares.

use std::collections::{BTreeMap, BTreeSet};

use ackq_core::snapshot::StoredMessage;
use ackq_core::*;
use anyhow::{Result, ensure};

use crate::Tally;
use crate::queues::ARCHIVE;
use crate::schedules::Ticks;

/// What a handle names: a queue, a sequence number and a time of sending.
pub type Place = (QueueId, u64, Timestamp);

/// A snapshot.
#[derive(Default)]
pub struct Contents {
    /// Each message's queue, ID and place, by its number.
    pub messages: BTreeMap<usize, (usize, MessageId, Place)>,
    pub copies: BTreeSet<usize>,
    pub keyed: Vec<(usize, StoredMessage)>,
    /// The archive's latest redrive, and the copies that are in its destination.
    pub replay: Option<Redrive>,
    pub replayed: BTreeSet<usize>,
    pub ticks: Ticks,
    /// How many copies the topic's filter took. Only an audit counts them.
    pub filtered: usize,
    pub damaged: usize,
    pub tag: u64,
    pub has_import: bool,
    pub imported: usize,
}

impl Contents {
    /// Copies are stored together with the progress that counts them. They are purged only between redrives.
    pub fn check_replay(&self) -> Result<()> {
        let (copies, counted) =
            (self.replayed.len() as u64, self.replay.as_ref().map_or(0, |replay| replay.moved));
        let is_running = self.replay.as_ref().is_some_and(|replay| replay.status == RedriveStatus::Running);
        ensure!(
            copies == counted || (copies == 0 && !is_running),
            "a redrive counts {counted} of {copies} copies"
        );
        Ok(())
    }

    pub fn count(&self, tally: &mut Tally) {
        let keys: BTreeSet<_> = self.keyed.iter().map(|(_, message)| &message.key).collect();
        tally.successors += (self.keyed.len() - keys.len()) as u64;
        tally.archived += self.messages.values().filter(|(queue, ..)| *queue == ARCHIVE).count() as u64;
        tally.replayed += self.replayed.len() as u64;
        tally.filtered += self.filtered as u64;
        tally.scheduled += self.ticks.messages.len() as u64;
    }
}

/// The part of a message that its sender gave.
#[derive(PartialEq)]
pub struct Shown<'a> {
    pub body: &'a str,
    attributes: &'a Attributes,
    group: Option<&'a str>,
    key: Option<&'a str>,
    pub priority: Priority,
}

impl<'a> From<&'a NewMessage> for Shown<'a> {
    fn from(NewMessage { body, attributes, group_id, key, priority, .. }: &'a NewMessage) -> Self {
        let priority = priority.unwrap_or_default();
        Self { body, attributes, group: group_id.as_deref(), key: key.as_deref(), priority }
    }
}

impl<'a> From<&'a Message> for Shown<'a> {
    fn from(Message { body, attributes, group_id, key, priority, .. }: &'a Message) -> Self {
        let priority = priority.unwrap_or_default();
        Self { body, attributes, group: group_id.as_deref(), key: key.as_deref(), priority }
    }
}

impl<'a> From<&'a StoredMessage> for Shown<'a> {
    fn from(StoredMessage { body, attributes, group_id, key, priority, .. }: &'a StoredMessage) -> Self {
        Self { body, attributes, group: group_id.as_deref(), key: key.as_deref(), priority: *priority }
    }
}
