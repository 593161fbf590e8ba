use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::quoted;
use crate::limits::{NAME_CHARS_MAX, SUBSCRIPTION_NAME_CHARS_MAX, TOPIC_NAME_CHARS_MAX};
use crate::{Error, Result};

const FIFO_SUFFIX: &str = ".fifo";
const TOPIC_SUFFIX: &str = ".topic";
const DEFAULT_PROJECT: &str = "default";

/// Declares text that its `FromStr` has validated. Given a noun and a length, that takes any plain name.
macro_rules! name_type {
    ($(#[doc = $doc:tt])+ $name:ident, $noun:literal, $chars_max:expr) => {
        name_type!($(#[doc = $doc])+ $name);

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                plain_name($noun, text, $chars_max).map(Self)
            }
        }
    };
    ($(#[doc = $doc:tt])+ $name:ident) => {
        $(#[doc = $doc])+
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(try_from = "String")]
        #[schema(value_type = String)]
        pub struct $name(std::sync::Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                text.parse()
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

pub(crate) use name_type;

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
}

fn plain_name(what: &str, text: &str, chars_max: usize) -> Result<Arc<str>> {
    if is_plain(text) && text.len() <= chars_max {
        return Ok(text.into());
    }
    Err(Error::invalid(format!(
        "{} is not a {what} name: use 1 to {chars_max} letters, digits, '-' and '_'",
        quoted(text)
    )))
}

name_type! {
    /// 1 to 80 letters, digits, `-` and `_`.
    ProjectName, "project", NAME_CHARS_MAX
}

impl ProjectName {
    /// Whether it is the project that always exists.
    pub fn is_default(&self) -> bool {
        self.as_str() == DEFAULT_PROJECT
    }
}

impl Default for ProjectName {
    fn default() -> Self {
        Self(DEFAULT_PROJECT.into())
    }
}

name_type! {
    /// 1 to 80 letters, digits, `-` and `_`.
    TokenName, "token", NAME_CHARS_MAX
}

name_type! {
    /// 1 to 80 letters, digits, `-` and `_`, of which the last five may be `.fifo`. A topic's has up to 256 such,
    /// and then `.topic`.
    QueueName
}

impl QueueName {
    pub fn has_fifo_suffix(&self) -> bool {
        self.0.ends_with(FIFO_SUFFIX)
    }

    /// The name of the queue that holds an SNS topic. No queue of SQS can have it, so the two may share a name.
    pub fn of_topic(topic: &str) -> Result<Self> {
        format!("{topic}{TOPIC_SUFFIX}").parse()
    }

    /// Whether SNS allows a topic of this name.
    pub fn is_topic(topic: &str) -> bool {
        topic.len() <= TOPIC_NAME_CHARS_MAX && is_plain(topic.strip_suffix(FIFO_SUFFIX).unwrap_or(topic))
    }

    pub fn has_topic_suffix(&self) -> bool {
        self.0.ends_with(TOPIC_SUFFIX)
    }

    /// What SNS calls the broadcast queue of this name.
    pub fn topic(&self) -> &str {
        self.0.strip_suffix(TOPIC_SUFFIX).unwrap_or(&self.0)
    }

    pub fn is_fifo_topic(&self) -> bool {
        self.0.strip_suffix(TOPIC_SUFFIX).is_some_and(|topic| topic.ends_with(FIFO_SUFFIX))
    }

    /// A name, or the start of one, without `.fifo` and `.topic`.
    pub fn stem(text: &str) -> &str {
        let text = text.strip_suffix(TOPIC_SUFFIX).unwrap_or(text);
        text.strip_suffix(FIFO_SUFFIX).unwrap_or(text)
    }

    /// The name of the dead-letter queue that is made when none is named.
    pub fn dead_letter_name(&self, fifo: bool) -> Result<Self> {
        self.with_ending("dead", "dead-letter queue", fifo)
    }

    /// The name of the archive that is made when none is named.
    pub fn archive_name(&self, fifo: bool) -> Result<Self> {
        self.with_ending("archive", "archive", fifo)
    }

    fn with_ending(&self, ending: &str, noun: &str, fifo: bool) -> Result<Self> {
        let stem = Self::stem(&self.0);
        format!("{stem}-{ending}{}", if fifo { FIFO_SUFFIX } else { "" }).parse().map_err(|_| {
            Error::invalid(format!("\"{self}\" is too long to take \"-{ending}\": name the {noun} yourself"))
        })
    }
}

impl FromStr for QueueName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_queue = || text.len() <= NAME_CHARS_MAX && is_plain(Self::stem(text));
        if text.strip_suffix(TOPIC_SUFFIX).map_or_else(is_queue, Self::is_topic) {
            return Ok(Self(text.into()));
        }
        Err(Error::invalid(format!(
            "{} is not a queue name: use 1 to {NAME_CHARS_MAX} letters, digits, '-' and '_', \
             with \".fifo\", \".topic\" or \".fifo.topic\" at the end if you like",
            quoted(text)
        )))
    }
}

name_type! {
    /// 1 to 50 letters, digits, `-` and `_`.
    SubscriptionName, "subscription", SUBSCRIPTION_NAME_CHARS_MAX
}

name_type! {
    /// 1 to 80 letters, digits, `-` and `_`.
    ScheduleName, "schedule", NAME_CHARS_MAX
}

/// `que_` and 12 characters. A queue that is deleted and made again has a new one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String)]
pub struct QueueId(u64);

impl QueueId {
    const PREFIX: &str = "que_";
    /// Lower-case base 32 without the letters that are misread.
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    pub(crate) const TEXT_BYTES: usize = 16;

    /// Takes the low 60 of `random`'s bits.
    pub fn from_bits(random: u64) -> Self {
        Self(random & ((1 << 60) - 1))
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    pub(crate) fn to_text(self) -> [u8; Self::TEXT_BYTES] {
        let mut text = *b"que_000000000000";
        for (place, digit) in text[Self::PREFIX.len()..].iter_mut().rev().enumerate() {
            *digit = Self::ALPHABET[(self.0 >> (5 * place)) as usize % 32];
        }
        text
    }

    pub(crate) fn from_text(text: &[u8]) -> Option<Self> {
        let digits = text.strip_prefix(Self::PREFIX.as_bytes()).filter(|digits| digits.len() == 12)?;
        let value = |digit| Self::ALPHABET.iter().position(|known| known == digit);
        digits.iter().try_fold(0, |bits, digit| Some(bits << 5 | value(digit)? as u64)).map(Self)
    }
}

impl fmt::Display for QueueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(str::from_utf8(&self.to_text()).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for QueueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for QueueId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_text(text.as_bytes())
            .ok_or_else(|| Error::invalid(format!("{} is not a queue ID", quoted(text))))
    }
}

impl Serialize for QueueId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for QueueId {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
        } else {
            u64::deserialize(deserializer).map(Self::from_bits)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queue_names_are_plain_and_short() {
        for good in
            ["a", "Orders_2-b", "a.fifo", &"x".repeat(80), "a.fifo.topic", &("x".repeat(256) + ".topic")]
        {
            assert!(good.parse::<QueueName>().is_ok(), "{good}");
        }
        for bad in [
            "",
            ".fifo",
            "a.b",
            "a/b",
            "a b",
            "é",
            "a.fifo.fifo",
            ".topic",
            "a.topic.fifo",
            "a.topic.topic",
            &"x".repeat(81),
        ] {
            assert!(bad.parse::<QueueName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_dead_letter_name_keeps_the_suffix_last() {
        let name = |text: &str, fifo| text.parse::<QueueName>().unwrap().dead_letter_name(fifo).unwrap();
        assert_eq!(name("jobs", false).as_str(), "jobs-dead");
        assert_eq!(name("jobs.fifo", true).as_str(), "jobs-dead.fifo");
        assert_eq!(name("jobs", true).as_str(), "jobs-dead.fifo");
    }

    #[test]
    fn a_queue_id_survives_its_text() {
        assert_eq!(QueueId::from_bits(33).to_string(), "que_000000000011");
        let id = QueueId::from_bits(u64::MAX - 12345);
        assert_eq!(id.to_string().parse(), Ok(id));
        assert!("que_00000000001".parse::<QueueId>().is_err());
    }
}
