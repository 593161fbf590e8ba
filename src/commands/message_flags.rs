//! What `send` and `schedules` can say of a message besides its body.

use std::collections::HashSet;

use ackq_core::{Attribute, NewMessage, OnConflict, Priority, Timestamp};
use anyhow::Result;
use clap::Args;

use crate::failure::usage;
use crate::output::{human, note};
use crate::values;

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Message")]
pub struct MessageFlags {
    /// The group; a standard queue is fair to each, and a FIFO queue or topic keeps order within each
    #[arg(long, value_name = "ID")]
    group: Option<String>,
    /// How long until the message is ready
    #[arg(long, value_name = "DURATION", value_parser = values::seconds)]
    delay: Option<u32>,
    /// From 1 to 9; a standard queue hands out the higher first [default: 5]
    #[arg(long, value_name = "N")]
    priority: Option<Priority>,
    /// Only one message with this key waits at a time; reschedule and cancel find it by the key
    #[arg(long, allow_negative_numbers = true)]
    key: Option<String>,
    /// If a message with the key is waiting: keep that one, or replace it [default: keep]
    #[arg(long, value_name = "keep|replace", value_parser = values::word::<OnConflict>)]
    on_conflict: Option<OnConflict>,
    /// With replace: it is due at most so long after the first of the messages that it replaces was sent
    #[arg(long, value_name = "DURATION", value_parser = values::delay)]
    max_wait: Option<u32>,
    /// Add an attribute; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    attribute: Vec<(String, String)>,
}

impl MessageFlags {
    /// `message`, with what the flags state in place of its own.
    pub fn over(self, message: NewMessage) -> Result<NewMessage> {
        let mut names = HashSet::new();
        if let Some((name, _)) = self.attribute.iter().find(|(name, _)| !names.insert(name)) {
            return Err(usage(format!("--attribute gives {name:?} twice, and an attribute has one value")));
        }
        let on_conflict = self.on_conflict.or(message.on_conflict);
        let replaces = on_conflict == Some(OnConflict::Replace);
        if self.max_wait.is_some() && !replaces {
            return Err(usage("--max-wait bounds a debounce, so it needs --on-conflict replace"));
        }
        let kept = message.attributes.iter().filter(|(name, _)| !names.contains(name));
        let kept = kept.map(|(name, value)| (name.clone(), value.clone()));
        let given =
            self.attribute.iter().map(|(name, value)| (name.clone(), Attribute::string(value.clone())));
        Ok(NewMessage {
            attributes: kept.chain(given).collect(),
            group_id: self.group.map(Into::into).or(message.group_id),
            delay_seconds: self.delay.or(message.delay_seconds),
            priority: self.priority.or(message.priority),
            key: self.key.map(Into::into).or(message.key),
            on_conflict,
            max_wait_seconds: self.max_wait.or(message.max_wait_seconds).filter(|_| replaces),
            ..message
        })
    }
}

/// A time that has passed is allowed, but is often a slip of the day or the zone.
pub fn note_if_passed(at: Option<Timestamp>) {
    if let Some(at) = at.filter(|at| *at < Timestamp::now()) {
        note(format!("--at {} has passed, so it means now.", human::time(at)));
    }
}
