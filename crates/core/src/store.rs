use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytestring::ByteString;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::budget::Hold;
use crate::error::{check_length, check_range};
use crate::limits::*;
use crate::snapshot::{Imported, Items};
use crate::*;

/// Where queues live. A call that changes anything returns only once the change would survive a power cut;
/// the one exception is a claim on a standard queue.
///
/// Calls that take a [`Queue`] act on the queue with that ID, and fail with `QueueNotFound` once it is deleted.
///
/// A project exists if it is `default` or has a [`ProjectDocument`]; nothing can be added to any other, which fails
/// with `ProjectNotFound`. The caps among its [`Limits`] hold for new queues, new subscriptions, sends and claims.
/// Whatever only moves or removes messages, and an import, passes them.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Makes a queue, or gives the existing one of that name, whatever its type and settings.
    /// A dead-letter queue or an archive must exist and have the same type, unless it is the new queue itself.
    async fn create_queue(
        &self,
        project: &ProjectName,
        name: &QueueName,
        kind: QueueType,
        settings: Settings,
    ) -> Result<Created>;

    /// Finds a queue by its name or, failing that, its ID.
    async fn queue(&self, project: &ProjectName, name_or_id: &str) -> Result<Arc<Queue>>;

    /// False only if no queue has an SQS policy. It takes no lock, and so can spare a request a look-up.
    fn may_have_policies(&self) -> bool {
        true
    }

    /// In name order.
    async fn list_queues(
        &self,
        project: &ProjectName,
        listing: &Listing,
    ) -> Result<Vec<(Arc<Queue>, QueueStats)>>;

    async fn stats(&self, queue: &Queue) -> Result<QueueStats>;

    /// Replaces the settings. Fails with `Conflict` if the queue has changed since it was read.
    /// Its backlogs follow, as [`Settings::following`] says.
    async fn update_queue(&self, queue: &Queue, settings: Settings) -> Result<Arc<Queue>>;

    /// Queues that had this as their dead-letter queue keep its name, and deliver as if they had none.
    /// Its subscriptions go with it. A queue that a subscription owns cannot be deleted by itself.
    ///
    /// Like the other deletions, it checks `expected` in the same step, against all the queues that would go.
    async fn delete_queue_if(&self, queue: &Queue, expected: Expected) -> Result<()>;

    async fn delete_queue(&self, queue: &Queue) -> Result<()> {
        self.delete_queue_if(queue, Expected::default()).await
    }

    /// Adds or replaces a subscription's link and its document, and makes a new one's backlog, all at once. The
    /// backlog is FIFO if either end is. Fails with `Conflict` unless the stored document is `expected`, and as
    /// [`check_links`] does.
    async fn subscribe(
        &self,
        queue: &Queue,
        link: Link,
        document: String,
        expected: Option<&str>,
    ) -> Result<()>;

    /// Removes a subscription's link, its document and the queues that it owns, all at once.
    async fn unsubscribe_if(&self, queue: &Queue, name: &SubscriptionName, expected: Expected) -> Result<()>;

    async fn unsubscribe(&self, queue: &Queue, name: &SubscriptionName) -> Result<()> {
        self.unsubscribe_if(queue, name, Expected::default()).await
    }

    /// Every message sent to a broadcast queue from now on, in order. The stream ends only after an error.
    async fn listen(&self, queue: &Queue) -> Result<LivePages>;

    /// One result for each message, in order. The copies that the queue's [`Link`]s ask for are made at once.
    /// Each copy counts toward the cap on messages; a duplicate or a repeated batch needs no room. Where filters gave
    /// its messages different numbers of copies, the reply to a repeat has none.
    ///
    /// A FIFO topic deduplicates and numbers its messages as a FIFO queue does, with subscribers or without.
    /// A copy keeps the [`Subscriber`] of its [`Stop`] wherever it goes later, unless it passes another.
    ///
    /// A message with a key meets the key's later message, unless that is in flight or has no attempt left. If it is
    /// kept, and was handed out before, it gets a new `sent_at`: an earlier handle must not remove what now stands for
    /// this send too. If it is replaced, the new message has its place in the queue and nothing else of it. Copies do
    /// not hold the key.
    async fn send(&self, batch: Batch) -> Result<Vec<Sent>>;

    /// Claims up to `max` messages and 8 MiB, waiting for the first. Dropping the future leaves nothing claimed.
    /// It claims no more than fit the project's cap on messages in flight, and fails if one is ready and none fits.
    /// At the queue's own caps it waits, as if nothing were ready.
    ///
    /// A standard queue chooses each message in turn: the highest priority; of the groups that have one of those, the
    /// one with the fewest in flight; of those, the one that was served longest ago; and its oldest. A group that had
    /// nothing ready or in flight stands just before the one that was served last.
    async fn receive(&self, queue: &Queue, request: &Receive) -> Result<Vec<Message>>;

    /// Does the same to each handle's message, and lists those that it could not be done to.
    async fn settle(
        &self,
        project: &ProjectName,
        handles: &[Handle],
        how: &Settlement,
    ) -> Result<Vec<Failure>>;

    /// Gives up to `filter.limit` messages (at most 1,000 and 8 MiB) after `cursor`, in queue order.
    async fn peek(&self, queue: &Queue, filter: &Filter, cursor: Option<u64>) -> Result<Peeked>;

    async fn summarize(&self, queue: &Queue, filter: &Filter) -> Result<Summary>;

    /// The `most` groups that have the most messages, in [`GroupDepth::order`]. It reads the whole queue's index.
    async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<GroupDepth>>;

    /// The key's later message, as a peek gives it. Fails with `MessageNotFound` if it has none.
    async fn find_key(&self, queue: &Queue, key: &str) -> Result<Message>;

    /// Changes the key's later message, and gives it. Fails with `MessageInFlight` if a send would not meet that.
    /// A new time voids earlier handles, as a send that keeps it does.
    async fn reschedule(&self, queue: &Queue, key: &str, change: Reschedule) -> Result<Message>;

    /// Removes the key's messages that are not in flight. Fails with `MessageInFlight` if that is none.
    async fn cancel(&self, queue: &Queue, key: &str) -> Result<()>;

    /// Adds or replaces a schedule. Fails with `Conflict` unless the stored one is `seen`, which a run changes too.
    ///
    /// When its `next_at` has come, the store does as [`Schedule::fire`] says, in one write. A send that is refused
    /// changes it as [`Schedule::refused`] says.
    async fn put_schedule(&self, queue: &Queue, schedule: Schedule, seen: Option<&Schedule>) -> Result<()>;

    /// Fails with `ScheduleNotFound` if there is none.
    async fn delete_schedule(&self, queue: &Queue, name: &str) -> Result<()>;

    /// Up to `most` in name order, from the name `first` on.
    async fn schedules(&self, queue: &Queue, first: &str, most: usize) -> Result<Vec<Schedule>>;

    async fn schedule(&self, queue: &Queue, name: &str) -> Result<Schedule> {
        let found = self.schedules(queue, name, 1).await?.pop().filter(|found| found.name.as_str() == name);
        found.ok_or_else(|| Error::schedule_not_found(queue, name))
    }

    /// Removes the messages that pass, and says how many. With no filter, or only a bound that nothing has
    /// arrived since, it also clears deduplication.
    async fn purge(&self, queue: &Queue, filter: &Filter) -> Result<u64>;

    /// Starts to move the messages that are in `queue` now. Only one redrive runs on a queue at a time.
    /// One that copies is refused if its copies would pass a cap on what is stored.
    async fn start_redrive(&self, queue: &Queue, plan: RedrivePlan) -> Result<Redrive>;

    /// The last ten, newest first.
    async fn redrives(&self, queue: &Queue) -> Result<Vec<Redrive>>;

    /// Stops the running redrive, which must be `id` if that is given. Fails with `RedriveNotFound` otherwise.
    async fn cancel_redrive(&self, queue: &Queue, id: Option<Uuid>) -> Result<Redrive>;

    /// Sets a metadata document, or removes it if its value is none. Fails with `Conflict` unless the stored value
    /// is `expected`, and for a project's document as [`check_documents`] does.
    async fn put_document(&self, document: Document, expected: Option<&str>) -> Result<()>;

    /// All projects' metadata documents of one kind, by project and key.
    async fn documents(&self, kind: &str) -> Result<Vec<Document>>;

    /// A number that changes whenever a metadata document does, through any process. With `seen`, it waits until
    /// the number is another; without, it gives the present one.
    async fn watch_documents(&self, seen: Option<u64>) -> Result<u64>;

    /// Removes a project's document, queues, messages and metadata documents, all at once.
    async fn delete_project_if(&self, project: &ProjectName, expected: Expected) -> Result<()>;

    async fn delete_project(&self, project: &ProjectName) -> Result<()> {
        self.delete_project_if(project, Expected::default()).await
    }

    /// Removes all of a project's queues, with their messages, subscriptions and schedules, at once. Its other
    /// documents stay.
    async fn empty_project_if(&self, project: &ProjectName, expected: Expected) -> Result<()>;

    /// Claims that have only just lapsed may still count.
    async fn usage(&self, project: &ProjectName) -> Result<Usage>;

    async fn figures(&self) -> Result<Figures>;

    /// Whether it encrypts all that it stores from now on.
    fn is_encrypted(&self) -> bool {
        false
    }

    /// What it keeps in this process's memory, if it counts that. It does not wait for the disk or the database.
    fn memory(&self) -> Option<StoreMemory> {
        None
    }

    /// Everything, or one project, as it is at this moment. With `freeze`, every later change fails with
    /// `Frozen` until the store is opened again.
    async fn export(&self, project: Option<&ProjectName>, freeze: bool) -> Result<Items>;

    /// Adds all of `items` at once when they end, or nothing if one is an error or clashes with what is stored.
    /// The outcome must pass [`check_documents`], and each project [`check_links`] and [`check_names_are_not_ids`].
    async fn import(&self, items: Items) -> Result<Imported>;

    /// The time on the clock that stamps this store's messages and handles.
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    /// This process's place among those that share the store. A change also ends [`Store::watch_documents`].
    fn membership(&self) -> Membership {
        Membership { index: 0, nodes: 1 }
    }

    /// Shows `own` to the other processes that share the store, and gives what each that lives has last shown.
    async fn exchange_reports(&self, _own: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        Ok(Vec::new())
    }

    /// Whether the store can serve requests now. Fails soon, with `Unavailable`, while it is stalled.
    async fn ready(&self) -> Result<()>;

    /// Resolves if the store stops for good, as after a failed sync. The process should then exit.
    async fn failure(&self) -> Error;

    /// Stores what is pending and lets go of the store's files or connections.
    async fn close(&self) -> Result<()>;
}

#[derive(Debug, Clone)]
pub struct Created {
    pub queue: Arc<Queue>,
    pub is_new: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Membership {
    /// Below `nodes`.
    pub index: u32,
    /// How many are alive: at least one.
    pub nodes: u32,
}

impl Membership {
    /// This node's part of `total`, dealt out evenly. `seed` decides which nodes get the odd ones.
    pub fn share_of(self, total: u32, seed: u32) -> u32 {
        let nodes = self.nodes.max(1);
        total / nodes + u32::from((self.index + seed % nodes) % nodes < total % nodes)
    }
}

/// Which queues to list.
#[derive(Debug, Clone, Default)]
pub struct Listing {
    pub prefix: String,
    /// A queue must have each key, and the value too where one is given.
    pub tags: Vec<(String, Option<String>)>,
    /// Only queues whose dead letters go here.
    pub dead_letter_queue: Option<QueueName>,
    /// Only queues whose acknowledged messages go here.
    pub archive_queue: Option<QueueName>,
    /// Only queues with a subscription that forwards here.
    pub to_queue: Option<QueueName>,
    /// Also subscriptions' backlogs and their dead-letter queues.
    pub backlogs: bool,
    /// Only the queues that this queue's subscriptions own.
    pub owner: Option<QueueName>,
    /// Only names after this one.
    pub after: Option<String>,
    /// Only queues that pass this.
    pub only: Option<fn(&Queue) -> bool>,
    pub limit: usize,
}

impl Listing {
    pub fn includes(&self, queue: &Queue) -> bool {
        let (name, settings) = (queue.name.as_str(), &queue.settings);
        let has_tag = |(key, wanted): &(String, Option<String>)| {
            settings.tags.get(key).is_some_and(|value| wanted.as_ref().is_none_or(|wanted| wanted == value))
        };
        name.starts_with(&self.prefix)
            && match &self.owner {
                Some(wanted) => queue.owner.as_ref().is_some_and(|owner| owner.queue == *wanted),
                None => self.backlogs || queue.owner.is_none(),
            }
            && self.after.as_deref().is_none_or(|after| name > after)
            && (self.dead_letter_queue.is_none() || self.dead_letter_queue == settings.dead_letter_queue)
            && (self.archive_queue.is_none() || self.archive_queue == settings.archive_queue)
            && (self.to_queue.is_none() || queue.links.iter().any(|link| link.to == self.to_queue))
            && self.only.is_none_or(|passes| passes(queue))
            && self.tags.iter().all(has_tag)
    }
}

#[derive(Debug, Clone)]
pub struct Receive {
    pub max: usize,
    /// Left out, the queue's.
    pub wait: Option<Duration>,
    /// Left out, the queue's.
    pub visibility_timeout_seconds: Option<u32>,
    /// Serves a FIFO group whose head is ready even while later messages of it are claimed, as SQS does.
    pub overlap_groups: bool,
    /// FIFO queues only: repeated while its messages are still claimed and untouched, it gives them again.
    pub attempt_id: Option<String>,
    /// Fails with `TooManyInFlight` if the queue has this many in flight already.
    pub in_flight_max: Option<u64>,
    /// Made to cover the messages before they are claimed: fewer are if it has room for no more, and the receive waits
    /// if it has room for none. It holds nothing while the receive waits for messages.
    pub memory: Option<Arc<Hold>>,
    /// What each message takes of that besides its stored bytes.
    pub overhead_bytes: u64,
}

impl Receive {
    pub fn up_to(max: usize) -> Self {
        Self {
            max,
            wait: None,
            visibility_timeout_seconds: None,
            overlap_groups: false,
            attempt_id: None,
            in_flight_max: None,
            memory: None,
            overhead_bytes: 512,
        }
    }

    /// Stores call this before they claim anything.
    pub fn check(&self) -> Result<()> {
        check_range("max", self.max, 1..=BATCH_ITEMS_MAX)?;
        check_range("waitSeconds", self.wait.unwrap_or_default().as_secs(), 0..=WAIT_SECONDS_MAX.into())?;
        check_visibility(self.visibility_timeout_seconds.unwrap_or(0))?;
        self.attempt_id.as_ref().map_or(Ok(()), |id| check_length("an attempt ID", id, 1..=ID_CHARS_MAX))
    }
}

fn check_visibility(seconds: u32) -> Result<()> {
    check_range("visibilityTimeoutSeconds", seconds, 0..=VISIBILITY_SECONDS_MAX)
}

/// What the holder of a handle does with its message. Hiding and releasing fail with `HandleExpired` once a release
/// or a later claim has replaced the handle's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Settlement {
    /// Removes the message, or moves it to the queue's archive.
    Acknowledge,
    /// Keeps the message in flight for so long from now; zero makes it ready.
    Hide {
        seconds: u32,
        reason: Option<String>,
        /// On a standard queue, it works even after a release or a later claim, as in SQS.
        any_handle: bool,
    },
    /// Gives the message back. If that was its last counted attempt, it becomes a dead letter at once.
    Release {
        reason: Option<String>,
        /// Left out, the queue's retry delay.
        delay_seconds: Option<u32>,
        counted: bool,
    },
    /// Moves the message to the dead-letter queue now, if a release would work. In a queue that has none, its handle
    /// fails with `InvalidRequest`.
    DeadLetter { reason: Option<String> },
    /// Moves the message, with its ID, to the queue `to`, where it arrives and is copied on as a send would be.
    /// The whole call fails if that queue is missing.
    Forward {
        to: QueueName,
        /// The messages' group, which a store need not be able to tell without reading them.
        group: Option<ByteString>,
        /// The body and the attributes of each handle's message, for the filters on the way.
        contents: Vec<NewMessage>,
    },
}

impl Settlement {
    /// Stores call this before they settle so many handles.
    pub fn check(&self, handles: usize) -> Result<()> {
        check_range("the number of receipt handles", handles, 0..=BATCH_ITEMS_MAX)?;
        match self {
            Self::Acknowledge | Self::DeadLetter { .. } => Ok(()),
            Self::Forward { contents, .. } => {
                check_range("the number of contents", contents.len(), handles..=handles)
            }
            Self::Hide { seconds, .. } => check_visibility(*seconds),
            Self::Release { delay_seconds, .. } => {
                check_range("delaySeconds", delay_seconds.unwrap_or(0), 0..=DELAY_SECONDS_MAX)
            }
        }
    }

    /// Whether, on a standard queue, a handle whose claim was replaced will do.
    pub fn takes_any_handle(&self) -> bool {
        matches!(self, Self::Acknowledge | Self::Forward { .. } | Self::Hide { any_handle: true, .. })
    }

    /// The reason as it is kept: not empty, and cut to its limit.
    pub fn reason(&self) -> Option<&str> {
        let (Self::Hide { reason, .. } | Self::Release { reason, .. } | Self::DeadLetter { reason }) = self
        else {
            return None;
        };
        let reason = reason.as_deref().filter(|reason| !reason.is_empty())?;
        Some(&reason[..reason.floor_char_boundary(REASON_BYTES_MAX)])
    }
}

/// Why one handle of a batch could not be used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub index: usize,
    #[serde(flatten)]
    pub error: Error,
}

#[derive(Debug, Clone, Default)]
pub struct Peeked {
    pub messages: Vec<Message>,
    /// Set when the page is full and the queue goes on.
    pub next_cursor: Option<u64>,
}

pub type LivePages = BoxStream<'static, Result<Arc<LivePage>>>;

/// Messages of a broadcast queue. Readers that keep pace with each other may be given the same page.
#[derive(Debug)]
pub struct LivePage {
    pub messages: Vec<Message>,
    /// Where the first reader leaves the messages' wire form for the others.
    pub encoded: OnceLock<Vec<ByteString>>,
    /// What counts it, once for all the readers that are writing it.
    pub memory: tokio::sync::Mutex<Weak<Hold>>,
}

impl LivePage {
    pub fn new(messages: Vec<Message>) -> Self {
        Self { messages, encoded: OnceLock::new(), memory: Default::default() }
    }
}

/// A metadata document that is kept beside the queues, such as a token or a subscription.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    pub kind: String,
    pub project: ProjectName,
    pub key: String,
    pub value: Option<String>,
}

impl Document {
    /// Stores call this before they keep a document.
    pub fn check(&self) -> Result<()> {
        let bytes = self.kind.len() + self.key.len() + self.value.as_ref().map_or(0, String::len);
        let most = if self.kind == SUBSCRIPTION_KIND { SUBSCRIPTION_BYTES_MAX } else { DOCUMENT_BYTES_MAX };
        check_range("a document's size", bytes, 1..=most)?;
        let Some(text) = &self.value else { return Ok(()) };
        match self.kind.as_str() {
            PROJECT_KIND | LIMITS_KIND if !self.key.is_empty() => {
                Err(Error::invalid(format!("a {} document has no key", self.kind)))
            }
            PROJECT_KIND if self.project.is_default() => {
                Err(Error::invalid("the project \"default\" has no document"))
            }
            PROJECT_KIND => ProjectDocument::from_document(text).map(drop),
            LIMITS_KIND => Limits::from_document(text).map(drop),
            TOKEN_KIND => self.key.parse::<TokenName>().and(TokenDocument::from_document(text)).map(drop),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_of_all_nodes_add_up() {
        let shares =
            |total, seed| [0, 1, 2].map(|index| Membership { index, nodes: 3 }.share_of(total, seed));
        assert_eq!([shares(10, 0), shares(1, 1), shares(2, u32::MAX)], [[4, 3, 3], [0, 0, 1], [1, 1, 0]]);
    }
}
