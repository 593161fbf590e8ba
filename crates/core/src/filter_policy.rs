//! Which messages a copying subscription takes, in the language of SNS's filter policies. Complaints about a policy
//! have AWS's wording, because clients match on it.

mod candidate;
mod condition;
mod matching;
mod reading;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub(crate) use self::candidate::Candidate;
use self::condition::Condition;
use crate::{Error, FieldError, NewMessage};

/// What a filter looks at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum FilterScope {
    #[default]
    Attributes,
    /// It must be a JSON object, or the message is passed over.
    Body,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct FilterPolicy {
    stored: Stored,
    /// The same for equal policies, which are then judged once.
    id: u128,
    /// The policy with each `$or` multiplied out. A message passes if all the leaves of any one hold.
    alternatives: Vec<Vec<Leaf>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Stored {
    /// As it was given.
    text: String,
    scope: FilterScope,
}

/// A key and its list, of which any one must hold.
#[derive(Debug, Clone)]
struct Leaf {
    /// With dots between the keys that lead to it.
    path: Arc<str>,
    conditions: Arc<[Condition]>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadFilter {
    #[error(
        "a filter on attributes cannot be nested; to look inside a JSON body, set filterScope to \"body\""
    )]
    Nested,
    #[error("{0}")]
    Invalid(String),
}

impl From<BadFilter> for Error {
    fn from(bad: BadFilter) -> Self {
        FieldError::new("filter", bad.to_string()).into()
    }
}

impl FilterPolicy {
    /// None for an empty text or an empty object, which take every message.
    pub fn parse(text: &str, scope: FilterScope) -> Result<Option<Self>, BadFilter> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        let policy = Self::try_from(Stored { text: text.into(), scope })?;
        Ok(policy.alternatives.iter().any(|leaves| !leaves.is_empty()).then_some(policy))
    }

    pub fn text(&self) -> &str {
        &self.stored.text
    }

    pub fn to_json(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    pub fn scope(&self) -> FilterScope {
        self.stored.scope
    }

    /// Whether `text` says the same, however it is laid out.
    pub fn is_same_as(&self, text: &str) -> bool {
        serde_json::from_str::<Value>(text).is_ok_and(|other| other == self.to_json())
    }

    /// From above.
    pub fn memory_bytes(&self) -> u64 {
        let leaves: usize = self.alternatives.iter().map(Vec::len).sum();
        (512 + 16 * self.text().len() + 64 * leaves) as u64
    }

    /// How often it may test each of a message's values.
    pub(crate) fn tests(&self) -> usize {
        self.alternatives.iter().flatten().map(|leaf| leaf.conditions.len()).sum()
    }

    pub(crate) fn id(&self) -> u128 {
        self.id
    }

    pub fn takes(&self, message: &NewMessage) -> bool {
        self.passes(&Candidate::new(message))
    }

    pub(crate) fn passes(&self, candidate: &Candidate<'_>) -> bool {
        let holds = |fields| self.alternatives.iter().any(|leaves| matching::all_hold(leaves, fields));
        candidate.fields(self.scope()).is_some_and(holds)
    }
}

impl PartialEq for FilterPolicy {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for FilterPolicy {}

impl TryFrom<Stored> for FilterPolicy {
    type Error = BadFilter;

    fn try_from(stored: Stored) -> Result<Self, BadFilter> {
        let alternatives = reading::alternatives(&stored.text, stored.scope)?;
        let id = xxhash_rust::xxh3::xxh3_128_with_seed(stored.text.as_bytes(), stored.scope as u64);
        Ok(Self { stored, id, alternatives })
    }
}

impl From<FilterPolicy> for Stored {
    fn from(policy: FilterPolicy) -> Self {
        policy.stored
    }
}
