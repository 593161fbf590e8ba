//! Turns a policy's text into its alternatives, within SNS's limits.

use serde_json::{Map, Value};

use super::condition::{Condition, OPERATORS};
use super::{BadFilter, FilterScope, Leaf};
use crate::clipped;
use crate::limits::FILTER_POLICY_BYTES_MAX;

pub(super) const KEYS_MAX: usize = 5;
const COMPLEXITY_MAX: usize = 150;
const WILDCARD_POINTS_MAX: usize = 100;

#[derive(Clone)]
struct Alternative {
    leaves: Vec<Leaf>,
    /// The product, over its leaves, of the list's length and its depth.
    complexity: usize,
}

struct Reader {
    scope: FilterScope,
    wildcard_points: usize,
}

fn invalid(text: impl AsRef<str>) -> BadFilter {
    BadFilter::Invalid(clipped(text.as_ref()))
}

fn too_complex() -> BadFilter {
    invalid("Filter policy is too complex")
}

pub(super) fn alternatives(text: &str, scope: FilterScope) -> Result<Vec<Vec<Leaf>>, BadFilter> {
    if text.len() > FILTER_POLICY_BYTES_MAX {
        return Err(invalid(format!("Filter policy can not be larger than {FILTER_POLICY_BYTES_MAX} bytes")));
    }
    let policy: Value =
        serde_json::from_str(text).map_err(|error| invalid(format!("failed to parse JSON. {error}")))?;
    let policy = policy.as_object().ok_or_else(|| invalid("Filter is not an object"))?;
    let all = Reader { scope, wildcard_points: 0 }.object(policy, "", 1)?;
    Ok(all.into_iter().map(|alternative| alternative.leaves).collect())
}

impl Reader {
    fn object(
        &mut self,
        policy: &Map<String, Value>,
        start: &str,
        depth: usize,
    ) -> Result<Vec<Alternative>, BadFilter> {
        let mut all = vec![Alternative { leaves: Vec::new(), complexity: 1 }];
        for (key, value) in policy {
            let own = match (branches(key, value), value) {
                (Some(branches), _) => self.any_of(branches, start, depth)?,
                (None, Value::Array(items)) => vec![self.leaf(format!("{start}{key}"), items, depth)?],
                (None, Value::Object(_)) if self.scope == FilterScope::Attributes => {
                    return Err(BadFilter::Nested);
                }
                (None, Value::Object(inner)) if inner.is_empty() => {
                    return Err(invalid("Empty objects are not allowed"));
                }
                (None, Value::Object(inner)) => self.object(inner, &format!("{start}{key}."), depth + 1)?,
                (None, _) => return Err(invalid(format!("\"{key}\" must be an object or an array"))),
            };
            all = both(&all, &own)?;
        }
        Ok(all)
    }

    fn any_of(
        &mut self,
        branches: Vec<&Map<String, Value>>,
        start: &str,
        depth: usize,
    ) -> Result<Vec<Alternative>, BadFilter> {
        let mut all = Vec::new();
        for branch in branches {
            all.extend(self.object(branch, start, depth)?);
            if all.len() > COMPLEXITY_MAX {
                return Err(too_complex());
            }
        }
        Ok(all)
    }

    fn leaf(&mut self, path: String, items: &[Value], depth: usize) -> Result<Alternative, BadFilter> {
        if items.is_empty() {
            return Err(invalid("Empty arrays are not allowed"));
        }
        let conditions: Vec<_> =
            items.iter().map(Condition::read).collect::<Result<_, _>>().map_err(invalid)?;
        if conditions.iter().any(Condition::has_wildcard) {
            let points = || conditions.iter().map(Condition::wildcard_points).filter(|points| *points > 0);
            self.wildcard_points += points().sum::<usize>() * points().count();
        }
        if self.wildcard_points > WILDCARD_POINTS_MAX {
            return Err(too_complex());
        }
        let leaves = vec![Leaf { path: path.into(), conditions: conditions.into() }];
        Ok(Alternative { leaves, complexity: items.len() * depth })
    }
}

/// None where `$or` is a key like any other.
fn branches<'a>(key: &str, value: &'a Value) -> Option<Vec<&'a Map<String, Value>>> {
    let items = value.as_array().filter(|items| key == "$or" && items.len() >= 2)?;
    let is_policy = |branch: &&Map<String, Value>| {
        !branch.is_empty() && !branch.keys().any(|key| OPERATORS.contains(&key.as_str()))
    };
    items.iter().map(|item| item.as_object().filter(is_policy)).collect()
}

/// The limits are checked first, so that no policy is multiplied out past them.
fn both(left: &[Alternative], right: &[Alternative]) -> Result<Vec<Alternative>, BadFilter> {
    let keys = |side: &[Alternative]| side.iter().map(|one| one.leaves.len()).max().unwrap_or(0);
    if keys(left) + keys(right) > KEYS_MAX {
        return Err(invalid(format!("Filter policy can not have more than {KEYS_MAX} keys")));
    }
    let complexity = |side: &[Alternative]| side.iter().map(|one| one.complexity).sum::<usize>();
    if complexity(left).saturating_mul(complexity(right)) > COMPLEXITY_MAX {
        return Err(too_complex());
    }
    let joined = |(a, b): (&Alternative, &Alternative)| Alternative {
        leaves: [&a.leaves[..], &b.leaves].concat(),
        complexity: a.complexity * b.complexity,
    };
    Ok(left.iter().flat_map(|a| right.iter().map(move |b| (a, b))).map(joined).collect())
}
