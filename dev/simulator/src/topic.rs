//! A FIFO topic with two subscribers, of which one has a filter. Nothing but a retention removes their copies.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ackq_core::snapshot::{Item, StoredMessage};
use ackq_core::*;
use anyhow::{Context, Result, ensure};

use crate::queues::RETENTION_SECONDS;

const NAME: &str = "news.fifo.topic";
/// Each is also the name of its backlog.
const SUBSCRIPTIONS: [&str; 2] = ["news-all", "news-marked"];
const FILTER: &str = r#"{"marked":[true]}"#;

/// Makes the topic and its subscriptions, or finds them.
pub async fn open_topic(store: &dyn Store) -> ackq_core::Result<Arc<Queue>> {
    let (project, name) = (ProjectName::default(), NAME.parse()?);
    let settings = Settings { retention_seconds: Some(RETENTION_SECONDS), ..Settings::default() };
    let topic = store.create_queue(&project, &name, QueueType::Broadcast, settings).await?.queue;
    for (index, name) in SUBSCRIPTIONS.into_iter().enumerate().filter(|(_, name)| topic.link(name).is_none())
    {
        let filter = FilterPolicy::parse(FILTER, FilterScope::Body)?.filter(|_| index == 1).map(Arc::new);
        let subscriber = Some(Arc::new(subscriber(&topic.name, index, None)));
        let link = Link { filter, subscriber, ..Link::new(name.parse()?, Some(name.parse()?), None) };
        store.subscribe(&topic, link, String::new(), None).await?;
    }
    store.queue(&project, NAME).await
}

fn subscriber(topic: &QueueName, index: usize, topic_seq: Option<u64>) -> Subscriber {
    let id = MessageId::from_u128(index as u128 + 1);
    Subscriber { topic: topic.clone(), id, protocol: SnsProtocol::Sqs, is_raw: false, topic_seq }
}

/// Whether it is the topic, or a queue of one of its subscriptions.
pub fn is_of_topic(queue: &Queue) -> bool {
    queue.owner.as_ref().map_or(&queue.name, |owner| &owner.queue).as_str() == NAME
}

struct Published {
    is_marked: bool,
    /// No later than the store's time of its send.
    sent_after: Timestamp,
    /// The highest number that the topic was known to have given before it was sent.
    follows: u64,
    /// Set once it is known to be stored.
    seq: Option<u64>,
}

/// Each subscription's copies: the topic's number by the message's.
type Copies = [BTreeMap<usize, u64>; SUBSCRIPTIONS.len()];

#[derive(Default)]
pub struct Topic {
    published: Vec<Published>,
    last_seq: u64,
}

impl Topic {
    /// Gives the numbers of new messages, of which the filter takes those that are marked.
    pub fn publishing(&mut self, marks: Vec<bool>, wall: Timestamp) -> Range<usize> {
        let (first, follows) = (self.published.len(), self.last_seq);
        let new = |is_marked| Published { is_marked, sent_after: wall, follows, seq: None };
        self.published.extend(marks.into_iter().map(new));
        first..self.published.len()
    }

    pub fn content(&self, number: usize) -> NewMessage {
        let is_marked = self.published[number].is_marked;
        let mut message = NewMessage::new(format!(r#"{{"number":{number},"marked":{is_marked}}}"#));
        let id = MessageId::from_u128(number as u128);
        message.origin.publication = Some(Arc::new(Publication { id, ..Publication::default() }));
        message
    }

    pub fn answered(&mut self, numbers: Range<usize>, reply: &[Sent]) -> Result<()> {
        for (number, sent) in numbers.zip(reply) {
            let copies = 1 + u32::from(self.published[number].is_marked);
            ensure!(sent.copies == Some(copies), "publication {number} got {:?} copies", sent.copies);
            self.note_stored(number, sent.seq.context("a publication has no number")?)?;
        }
        Ok(())
    }

    fn note_stored(&mut self, number: usize, seq: u64) -> Result<()> {
        let published = &mut self.published[number];
        ensure!(*published.seq.get_or_insert(seq) == seq, "publication {number} has two numbers");
        ensure!(seq > published.follows, "publication {number} got an old number");
        self.last_seq = self.last_seq.max(seq);
        Ok(())
    }

    /// Checks all that must hold of any snapshot.
    pub fn copies(&self, items: &[Item]) -> Result<Copies> {
        let (mut copies, mut subscription) = (Copies::default(), None);
        for item in items {
            match (item, subscription) {
                (Item::Queue { definition, .. }, _) => {
                    subscription = SUBSCRIPTIONS.iter().position(|name| *name == definition.name.as_str());
                }
                (Item::Message(copy), Some(index)) if !copy.damaged => {
                    let (number, seq) = self.identify(copy, index)?;
                    ensure!(
                        copies[index].insert(number, seq).is_none(),
                        "publication {number} was copied twice"
                    );
                }
                _ => {}
            }
        }
        Ok(copies)
    }

    fn identify(&self, copy: &StoredMessage, index: usize) -> Result<(usize, u64)> {
        let id = copy.publication.as_ref().context("a copy has lost its publication")?.id;
        let number = id.as_u128() as usize;
        let is_as_sent = number < self.published.len() && copy.body == self.content(number).body;
        ensure!(
            is_as_sent && copy.message_id != id,
            "the copy of publication {number} is not as it was made"
        );
        ensure!(index == 0 || self.published[number].is_marked, "publication {number} got past the filter");
        let own = copy.subscriber.as_deref().context("a copy has lost its subscriber")?;
        ensure!(*own == subscriber(&NAME.parse()?, index, own.topic_seq), "a copy has another's subscriber");
        Ok((number, own.topic_seq.context("a copy has lost its number")?))
    }

    /// Compares all with a snapshot that was taken while no request was running. Gives how many the filter took.
    pub fn audit(&mut self, items: &[Item], horizon: Timestamp, may_be_damaged: bool) -> Result<usize> {
        let [all, marked] = self.copies(items)?;
        all.iter().chain(&marked).try_for_each(|(&number, &seq)| self.note_stored(number, seq))?;
        for (number, published) in self.published.iter().enumerate() {
            let is_judged = horizon < published.sent_after.plus_seconds(RETENTION_SECONDS) && !may_be_damaged;
            let has_all = all.contains_key(&number) && marked.contains_key(&number) == published.is_marked;
            ensure!(
                has_all || published.seq.is_none() || !is_judged,
                "a copy of publication {number} is lost"
            );
        }
        Ok(marked.len())
    }
}
