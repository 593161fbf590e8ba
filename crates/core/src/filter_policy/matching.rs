//! Looks for a policy's leaves in a message.

use super::Leaf;
use super::candidate::{Node, Shape};
use super::condition::{Condition, is_filled};
use super::reading::KEYS_MAX;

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

pub(super) fn all_hold(leaves: &[Leaf], fields: &Node<'_>) -> bool {
    let (all, mut search) = ((1 << leaves.len()) - 1, Search { leaves, present: 0 });
    let outcomes = search.within(fields, all, 0);
    let allows_absence =
        |leaf: &Leaf| leaf.conditions.iter().any(|one| matches!(one, Condition::Exists(false)));
    let absent = search.those(all & !search.present, allows_absence);
    sets(outcomes).any(|held| held | absent == all)
}

impl Search<'_> {
    /// The paths of `among` lead to `node` with their first `offset` bytes, which include a last dot.
    fn within(&mut self, node: &Node<'_>, among: Leaves, offset: usize) -> Outcomes {
        match node.shape() {
            Shape::List(items) => {
                items.iter().fold(NONE_HOLD, |any, item| any | self.within(item, among, offset))
            }
            Shape::Object(fields) => fields.iter().fold(NONE_HOLD, |outcomes, (key, inner)| {
                let leads_on = |leaf: &Leaf| {
                    let rest = leaf.path.as_bytes().get(offset..).and_then(|path| path.strip_prefix(&**key));
                    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"."))
                };
                match self.those(among, leads_on) {
                    0 => outcomes,
                    onward => together(outcomes, self.within(inner, onward, offset + key.len() + 1)),
                }
            }),
            Shape::Unseen => NONE_HOLD,
            Shape::Single(value) => {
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
