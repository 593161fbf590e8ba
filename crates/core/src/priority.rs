use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Index, IndexMut};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::{Error, Result, quoted};

/// From 1 to 9. A standard queue hands out the higher first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct Priority(u8);

impl Priority {
    pub const DEFAULT: Self = Self(5);
    pub const LOWEST: Self = Self(1);
    pub const HIGHEST: Self = Self(9);

    pub const fn get(self) -> u8 {
        self.0
    }

    /// The highest first.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> + Clone {
        (Self::LOWEST.0..=Self::HIGHEST.0).rev().map(Self)
    }

    /// Zero for the highest, so that what is served first sorts first.
    pub fn rank(self) -> u8 {
        Self::HIGHEST.0 - self.0
    }

    pub fn is_default(&self) -> bool {
        *self == Self::DEFAULT
    }

    /// As a message shows it. In a queue that it orders nothing in, that is only if it was given one.
    pub fn shown(self, is_standard: bool) -> Option<Self> {
        (is_standard || !self.is_default()).then_some(self)
    }

    fn refusal(given: impl fmt::Display) -> Error {
        Error::invalid(format!("a priority is a whole number from 1 to 9, not {given}"))
    }
}

impl Default for Priority {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl TryFrom<i64> for Priority {
    type Error = Error;

    fn try_from(number: i64) -> Result<Self> {
        Self::all().find(|level| i64::from(*level) == number).ok_or_else(|| Self::refusal(number))
    }
}

impl From<Priority> for i64 {
    fn from(priority: Priority) -> Self {
        priority.0.into()
    }
}

impl FromStr for Priority {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse::<i64>().map_err(|_| Self::refusal(quoted(text)))?.try_into()
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PartialSchema for Priority {
    fn schema() -> RefOr<Schema> {
        let number = ObjectBuilder::new().schema_type(Type::Integer);
        let bounded = number.minimum(Some(Self::LOWEST.0)).maximum(Some(Self::HIGHEST.0));
        bounded.description(Some("A standard queue hands out the higher first.")).into()
    }
}

impl ToSchema for Priority {}

/// A number of messages for each priority. In JSON, an object of those that have any.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, u64>", into = "BTreeMap<String, u64>")]
pub struct PriorityCounts(pub [u64; Priority::HIGHEST.0 as usize]);

impl PriorityCounts {
    /// Those that have any, the highest first.
    pub fn levels(self) -> impl Iterator<Item = (Priority, u64)> + Clone {
        Priority::all().zip(self.0).filter(|(_, count)| *count > 0)
    }
}

impl Index<Priority> for PriorityCounts {
    type Output = u64;

    fn index(&self, priority: Priority) -> &u64 {
        &self.0[usize::from(priority.rank())]
    }
}

impl IndexMut<Priority> for PriorityCounts {
    fn index_mut(&mut self, priority: Priority) -> &mut u64 {
        &mut self.0[usize::from(priority.rank())]
    }
}

impl From<PriorityCounts> for BTreeMap<String, u64> {
    fn from(counts: PriorityCounts) -> Self {
        counts.levels().map(|(priority, count)| (priority.to_string(), count)).collect()
    }
}

impl TryFrom<BTreeMap<String, u64>> for PriorityCounts {
    type Error = Error;

    fn try_from(levels: BTreeMap<String, u64>) -> Result<Self> {
        let mut counts = Self::default();
        for (priority, count) in levels {
            counts[priority.parse()?] = count;
        }
        Ok(counts)
    }
}
