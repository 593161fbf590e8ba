//! A node's copy of all queues' definitions and metadata documents.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use ackq_core::*;
use serde::{Deserialize, Serialize};
use tokio_postgres::Row;
use uuid::Uuid;

use crate::cipher::Cipher;
use crate::page::column;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    /// It is stored without its links, so that a change of one does not write them all. Format 1 left them in.
    Queue(Arc<Queue>),
    Link(QueueId, Link),
    Document(Document),
}

/// A queue's entries in the catalog, and in a listing or a scrape of all queues.
const QUEUE_BYTES: u64 = 4 << 10;

fn memory_bytes(queue: &Queue) -> u64 {
    QUEUE_BYTES + 4 * queue.settings.text_bytes() + queue.links.iter().map(Link::memory_bytes).sum::<u64>()
}

pub fn queue_key(id: QueueId) -> Uuid {
    Uuid::from_u64_pair(0, id.bits())
}

fn link_key(queue: QueueId, link: &SubscriptionName) -> Uuid {
    Uuid::from_bytes(Fingerprint::of(&[&queue.bits().to_le_bytes(), link.as_str().as_bytes()]).0)
}

pub fn document_key(Document { kind, project, key, .. }: &Document) -> Uuid {
    Uuid::from_bytes(Fingerprint::of(&[kind.as_bytes(), project.as_str().as_bytes(), key.as_bytes()]).0)
}

#[derive(Default)]
pub struct Catalog {
    pub version: i64,
    pub is_frozen: bool,
    /// Each with the version that last changed it.
    entries: HashMap<Uuid, (Entry, i64)>,
    /// Those that are entries of their own.
    links: BTreeMap<QueueId, BTreeMap<SubscriptionName, Link>>,
    projects: BTreeMap<ProjectName, Project>,
    documents: BTreeMap<String, BTreeMap<(ProjectName, String), Document>>,
}

#[derive(Default)]
struct Project {
    queues: BTreeMap<QueueName, Arc<Queue>>,
    /// Only of queues and subscriptions.
    usage: Usage,
    limits: Limits,
    memory_bytes: u64,
}

/// What `read_catalog` gave.
pub struct Reading {
    pub version: i64,
    pub is_frozen: bool,
    pub is_whole: bool,
    entries: Vec<(Uuid, Option<Entry>, i64)>,
}

impl Reading {
    pub fn new(row: &Row, cipher: &Cipher) -> Result<Self> {
        let read = |entry| cipher.decrypt_json("entry", entry);
        let entries = column::<Option<&[u8]>>(row, "entries").zip(column(row, "stamps"));
        let entries = column(row, "keys")
            .zip(entries)
            .map(|(key, (entry, stamp))| Ok((key, entry.map(read).transpose()?, stamp)));
        Ok(Self {
            version: row.get("version"),
            is_frozen: row.get("is_frozen"),
            is_whole: row.get("is_whole"),
            entries: entries.collect::<Result<_>>()?,
        })
    }
}

impl Catalog {
    /// Gives the entries that changed, as they were and as they are.
    pub fn take_in(&mut self, mut reading: Reading) -> Vec<Entry> {
        if reading.is_whole {
            *self = Self::default();
        }
        (self.version, self.is_frozen) = (reading.version, reading.is_frozen);
        // All removals come first, since a name may have passed from one queue to another.
        let mut changed: Vec<_> =
            reading.entries.iter().filter_map(|(key, ..)| Some(self.entries.remove(key)?.0)).collect();
        changed.iter().for_each(|entry| self.unlist(entry));
        // A change of a link always comes with one of its queue, which then finds it listed.
        reading.entries.sort_by_key(|(_, entry, _)| matches!(entry, Some(Entry::Queue(_))));
        for (key, entry, stamp) in reading.entries {
            let Some(mut entry) = entry else { continue };
            if let Entry::Queue(queue) = &mut entry
                && let Some(links) = self.links.get(&queue.id)
            {
                Arc::make_mut(queue).links = links.values().cloned().collect();
            }
            self.list(&entry);
            changed.push(entry.clone());
            self.entries.insert(key, (entry, stamp));
        }
        changed
    }

    fn list(&mut self, entry: &Entry) {
        match entry {
            Entry::Queue(queue) => {
                let project = self.projects.entry(queue.project.clone()).or_default();
                project.queues.insert(queue.name.clone(), queue.clone());
                project.usage += usage_of(queue);
                project.memory_bytes += memory_bytes(queue);
            }
            Entry::Link(queue, link) => {
                self.links.entry(*queue).or_default().insert(link.name.clone(), link.clone());
            }
            Entry::Document(document @ Document { kind, project, key, value }) => {
                if let (LIMITS_KIND, Some(text)) = (kind.as_str(), value) {
                    self.projects.entry(project.clone()).or_default().limits =
                        Limits::from_document(text).unwrap_or_default();
                }
                let of_kind = self.documents.entry(kind.clone()).or_default();
                of_kind.insert((project.clone(), key.clone()), document.clone());
            }
        }
    }

    fn unlist(&mut self, entry: &Entry) {
        match entry {
            Entry::Queue(queue) => {
                let project = self.projects.entry(queue.project.clone()).or_default();
                project.queues.remove(&queue.name);
                project.usage -= usage_of(queue);
                project.memory_bytes -= memory_bytes(queue);
            }
            Entry::Link(queue, link) => {
                let links = self.links.entry(*queue).or_default();
                links.remove(&link.name);
                if links.is_empty() {
                    self.links.remove(queue);
                }
            }
            Entry::Document(Document { kind, project, key, .. }) => {
                if kind == LIMITS_KIND {
                    self.projects.entry(project.clone()).or_default().limits = Limits::default();
                }
                self.documents.entry(kind.clone()).or_default().remove(&(project.clone(), key.clone()));
            }
        }
    }

    /// The entries to write, or to remove, so that a queue has just these links.
    pub fn link_changes(&self, queue: QueueId, links: &[Link]) -> Vec<(Uuid, Option<Entry>)> {
        let stored = self.links.get(&queue);
        let names: HashSet<_> = links.iter().map(|link| &link.name).collect();
        let removed = stored.into_iter().flat_map(BTreeMap::keys).filter(|name| !names.contains(name));
        let written =
            links.iter().filter(|link| stored.and_then(|stored| stored.get(&link.name)) != Some(link));
        let written =
            written.map(|link| (link_key(queue, &link.name), Some(Entry::Link(queue, link.clone()))));
        removed.map(|name| (link_key(queue, name), None)).chain(written).collect()
    }

    /// The queue, and the version that last changed it.
    pub fn stamped(&self, id: QueueId) -> Result<(&Arc<Queue>, i64)> {
        match self.entries.get(&queue_key(id)) {
            Some((Entry::Queue(queue), stamp)) => Ok((queue, *stamp)),
            _ => Err(Error::queue_not_found(id)),
        }
    }

    pub fn queue(&self, id: QueueId) -> Result<&Arc<Queue>> {
        Ok(self.stamped(id)?.0)
    }

    pub fn named(&self, project: &ProjectName, name: &str) -> Option<&Arc<Queue>> {
        self.projects.get(project)?.queues.get(name)
    }

    pub fn find(&self, project: &ProjectName, name_or_id: &str) -> Result<&Arc<Queue>> {
        let by_id = || self.queue(name_or_id.parse().ok()?).ok().filter(|queue| queue.project == *project);
        self.named(project, name_or_id).or_else(by_id).ok_or_else(|| Error::queue_not_found(name_or_id))
    }

    /// In name order.
    pub fn queues_of(&self, project: &ProjectName) -> impl Iterator<Item = &Arc<Queue>> + use<'_> {
        self.projects.get(project).into_iter().flat_map(|project| project.queues.values())
    }

    pub fn all_queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.projects.values().flat_map(|project| project.queues.values())
    }

    pub fn documents(&self, kind: &str) -> impl Iterator<Item = &Document> + use<'_> {
        self.documents.get(kind).into_iter().flat_map(BTreeMap::values)
    }

    pub fn all_documents(&self) -> impl Iterator<Item = &Document> {
        self.documents.values().flat_map(BTreeMap::values)
    }

    pub fn limits(&self, project: &ProjectName) -> Limits {
        self.projects.get(project).map(|project| project.limits).unwrap_or_default()
    }

    /// Only of queues and subscriptions.
    pub fn usage(&self, project: &ProjectName) -> Usage {
        self.projects.get(project).map(|project| project.usage).unwrap_or_default()
    }

    pub fn memory_uses(&self) -> impl Iterator<Item = (&ProjectName, u64)> {
        self.projects.iter().map(|(name, project)| (name, project.memory_bytes))
    }

    pub fn has_project_document(&self, project: &ProjectName) -> bool {
        let key = (project.clone(), String::new());
        self.documents.get(PROJECT_KIND).is_some_and(|documents| documents.contains_key(&key))
    }

    pub fn check_project(&self, project: &ProjectName) -> Result<()> {
        if project.is_default() || self.has_project_document(project) {
            Ok(())
        } else {
            Err(Error::project_not_found(project))
        }
    }

    pub fn check_not_frozen(&self) -> Result<()> {
        if self.is_frozen { Err(frozen()) } else { Ok(()) }
    }
}

impl Definitions for Catalog {
    fn definition(&self, project: &ProjectName, name: &QueueName) -> Option<&Arc<Queue>> {
        self.named(project, name.as_str())
    }

    fn document(&self, like: &Document) -> Option<&str> {
        self.documents.get(&like.kind)?.get(&(like.project.clone(), like.key.clone()))?.value.as_deref()
    }
}

pub fn frozen() -> Error {
    Error::new(
        ErrorCode::Frozen,
        "an export froze the service; it takes changes again once all its nodes have stopped and one starts",
    )
}

fn usage_of(queue: &Queue) -> Usage {
    Usage {
        queues: queue.owner.is_none().into(),
        subscriptions: queue.links.len() as u64,
        ..Usage::default()
    }
}
