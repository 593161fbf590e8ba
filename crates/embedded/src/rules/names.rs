//! One project's queues by name.

use std::collections::BTreeMap;
use std::ops::Bound;

use ackq_core::{QueueId, QueueName};
use hashbrown::HashMap;

#[derive(Default)]
pub struct Names {
    ordered: BTreeMap<QueueName, QueueId>,
    /// Every request looks up a name, and among thousands the tree would read dozens of others to find it.
    hashed: HashMap<QueueName, QueueId>,
}

impl Names {
    pub fn get(&self, name: &str) -> Option<QueueId> {
        self.hashed.get(name).copied()
    }

    pub fn insert(&mut self, name: &QueueName, id: QueueId) {
        self.ordered.insert(name.clone(), id);
        self.hashed.insert(name.clone(), id);
    }

    /// Leaves the name alone if another queue has it by now.
    pub fn remove(&mut self, name: &QueueName, id: QueueId) {
        if self.hashed.get(name) == Some(&id) {
            self.ordered.remove(name);
            self.hashed.remove(name);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ordered.is_empty()
    }

    /// In the order of their names.
    pub fn ids(&self) -> impl Iterator<Item = &QueueId> {
        self.ordered.values()
    }

    pub fn from(&self, first: &str) -> impl Iterator<Item = (&QueueName, &QueueId)> {
        self.ordered.range::<str, _>((Bound::Included(first), Bound::Unbounded))
    }
}
