//! Looks for a policy's leaves in a message.

use std::cell::OnceCell;

use serde_json::Value;

use super::condition::{Condition, is_filled};
use super::reading::KEYS_MAX;
use super::{FilterScope, Leaf};
use crate::{Attribute, NewMessage};

/// A message, parsed at most once for all filters.
pub struct Candidate<'a> {
    message: &'a NewMessage,
    attributes: OnceCell<Option<Value>>,
    body: OnceCell<Option<Value>>,
}

impl<'a> Candidate<'a> {
    pub fn new(message: &'a NewMessage) -> Self {
        Self { message, attributes: OnceCell::new(), body: OnceCell::new() }
    }

    /// An object, or none if no filter of this scope can take the message.
    pub(super) fn fields(&self, scope: FilterScope) -> Option<&Value> {
        let NewMessage { attributes, body, .. } = self.message;
        let field = |(name, attribute): (&String, &Attribute)| Some((name.clone(), value_of(attribute)?));
        match scope {
            FilterScope::Attributes => self.attributes.get_or_init(|| {
                (!attributes.is_empty()).then(|| Value::Object(attributes.iter().filter_map(field).collect()))
            }),
            FilterScope::Body => {
                self.body.get_or_init(|| serde_json::from_str(body).ok().filter(Value::is_object))
            }
        }
        .as_ref()
    }
}

fn value_of(attribute: &Attribute) -> Option<Value> {
    let text = attribute.text()?;
    if attribute.base_type() == "Number" {
        return text.parse::<i64>().map(Value::from).or(text.parse::<f64>().map(Value::from)).ok();
    }
    let list =
        (attribute.data_type == "String.Array").then(|| serde_json::from_str(text).ok().map(Value::Array));
    Some(list.flatten().unwrap_or_else(|| text.into()))
}

/// Some of an alternative's leaves, a bit for each.
type Leaves = usize;

/// Sets of leaves that can hold together, a bit for each set. Leaves that are found in different items of one list
/// do not hold together.
type Outcomes = u32;
const _: () = assert!(1 << KEYS_MAX <= Outcomes::BITS);
const NONE_HOLD: Outcomes = 1;

struct Search<'a> {
    leaves: &'a [Leaf],
    /// Those that have a value anywhere.
    present: Leaves,
}

pub(super) fn all_hold(leaves: &[Leaf], fields: &Value) -> bool {
    let (all, mut search) = ((1 << leaves.len()) - 1, Search { leaves, present: 0 });
    let outcomes = search.within(fields, all, 0);
    let allows_absence =
        |leaf: &Leaf| leaf.conditions.iter().any(|one| matches!(one, Condition::Exists(false)));
    let absent = search.those(all & !search.present, allows_absence);
    sets(outcomes).any(|held| held | absent == all)
}

impl Search<'_> {
    /// The paths of `among` lead to `value` with their first `offset` bytes, which include a last dot.
    fn within(&mut self, value: &Value, among: Leaves, offset: usize) -> Outcomes {
        match value {
            Value::Array(items) => {
                items.iter().fold(NONE_HOLD, |any, item| any | self.within(item, among, offset))
            }
            Value::Object(fields) => fields.iter().fold(NONE_HOLD, |outcomes, (key, inner)| {
                let leads_on = |leaf: &Leaf| {
                    let rest = leaf.path.get(offset..).and_then(|path| path.strip_prefix(key.as_str()));
                    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                };
                match self.those(among, leads_on) {
                    0 => outcomes,
                    onward => together(outcomes, self.within(inner, onward, offset + key.len() + 1)),
                }
            }),
            _ => {
                let here = self.those(among, |leaf| leaf.path.len() < offset);
                self.present |= if is_filled(value) { here } else { 0 };
                1 << self.those(here, |leaf| leaf.conditions.iter().any(|one| one.holds_for(value)))
            }
        }
    }

    fn those(&self, among: Leaves, test: impl Fn(&Leaf) -> bool) -> Leaves {
        let bits = self.leaves.iter().enumerate().map(|(place, leaf)| (1 << place, leaf));
        bits.filter(|(bit, leaf)| among & bit != 0 && test(leaf)).map(|(bit, _)| bit).sum()
    }
}

fn sets(outcomes: Outcomes) -> impl Iterator<Item = Leaves> {
    std::iter::successors(Some(outcomes), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|rest| *rest != 0)
        .map(|rest| rest.trailing_zeros() as Leaves)
}

fn together(left: Outcomes, right: Outcomes) -> Outcomes {
    sets(left).flat_map(|a| sets(right).map(move |b| 1 << (a | b))).fold(0, |all, one| all | one)
}
