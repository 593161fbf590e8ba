//! Nodes with keys: the conformance cases that touch encrypted values, and what a conversion must not miss.

use std::path::Path;
use std::sync::Arc;

use ackq_conformance::{Harness, suite};
use ackq_core::snapshot::Item;
use ackq_core::*;
use ackq_postgres::{Address, PostgresStore};
use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::Schema;
use crate::tables::Site;

const KEYS_MAX: usize = 4;
const IS_CONVERTED: &str = "SELECT unconverted_bytes = 0, cardinality(key_ids) FROM $.cluster";

async fn open(schema: &Schema, clock: Arc<ManualClock>, keys: &[usize]) -> Arc<dyn Store> {
    let file: String = keys.iter().map(|key| format!("{key:064x}\n")).collect();
    let (address, keyring) =
        (Address::parse(&schema.0, Path::new("")).unwrap(), Keyring::parse(&file).unwrap());
    Arc::new(PostgresStore::connect_with_keys(address, Some(clock), Some(keyring.into())).await.unwrap())
}

/// A case's first reopenings each bring a new key, so conversions run beneath it.
pub struct Rotating(Schema, Vec<usize>);

#[async_trait]
impl Harness for Rotating {
    fn new() -> Self {
        Self(Schema::new(), Vec::new())
    }

    async fn open(&mut self, clock: Arc<ManualClock>) -> Arc<dyn Store> {
        if self.1.len() < KEYS_MAX {
            self.1.insert(0, self.1.len());
        }
        open(&self.0, clock, &self.1).await
    }
}

suite!(
    Rotating, durable,
    only archives broadcasts caps copies copying_redrives dead_letters documents filters inspection redrives
    rescheduling schedules snapshots topics
);

impl Site {
    async fn reopen_with(&mut self, keys: &[usize]) {
        self.store.close().await.unwrap();
        self.store = open(&self.schema, self.clock.clone(), keys).await;
    }
}

#[tokio::test]
async fn what_a_live_reader_has_yet_to_read_is_converted_too() {
    let mut site = Site::new().await;
    site.reopen_with(&[1, 2]).await;
    let topic = site.queue("topic", QueueType::Broadcast).await;
    let newer = open(&site.schema, site.clock.clone(), &[2, 1]).await;
    let mut reader = newer.listen(&topic).await.unwrap();
    site.send(&topic, NewMessage::new("unread"), 1).await;
    site.store.close().await.unwrap();
    site.until(IS_CONVERTED, "t|1").await;
    assert_eq!(
        site.sql(
            "SELECT encode(substring(body FROM 2 FOR 4), 'hex') = sole_key_id FROM $.broadcasts, $.cluster"
        ),
        "t"
    );
    assert_eq!(reader.next().await.unwrap().unwrap().messages[0].body, "unread");
}

#[tokio::test]
async fn an_altered_row_is_refused_and_keeps_its_key_needed_until_it_is_purged() {
    let mut site = Site::new().await;
    site.reopen_with(&[1]).await;
    let (sound, altered) =
        (site.queue("sound", QueueType::Standard).await, site.queue("altered", QueueType::Standard).await);
    site.send(&altered, NewMessage::new("a"), 1).await;
    site.sql("UPDATE $.messages SET body = body || 'b'");
    site.send(&sound, NewMessage::new("x".repeat(600_000)), 5).await;
    site.reopen_with(&[2, 1]).await;
    site.until("SELECT unconverted_bytes, cardinality(key_ids) FROM $.cluster", "39|2").await;
    let everything = Filter::default();
    assert_eq!(site.store.peek(&altered, &everything, None).await.unwrap_err().code, ErrorCode::Internal);
    assert_eq!(site.store.purge(&altered, &everything).await, Ok(1));
    site.until(IS_CONVERTED, "t|1").await;
    site.reopen_with(&[2]).await;
    assert_eq!(site.store.peek(&sound, &everything, None).await.unwrap().messages[4].body.len(), 600_000);
}

#[tokio::test]
async fn an_import_that_began_without_a_key_stores_nothing_once_there_is_one() {
    let (source, site) = (Site::new().await, Site::new().await);
    source.send(&*source.queue("jobs", QueueType::Standard).await, NewMessage::new("plain"), 1).await;
    let mut items: Vec<Item> = source.store.export(None, false).await.unwrap().try_collect().await.unwrap();
    let (last, (go_on, waiting)) = (items.pop().unwrap(), tokio::sync::oneshot::channel());
    let items = stream::iter(items).chain(stream::once(async { waiting.await.map(|()| last).unwrap() }));
    let bring_a_key = async {
        site.until("SELECT count(*) FROM $.states", "1").await;
        let keyed = open(&site.schema, site.clock.clone(), &[1]).await;
        go_on.send(()).unwrap();
        keyed
    };
    let (imported, _keyed) = tokio::join!(site.store.import(items.map(Ok).boxed()), bring_a_key);
    assert_eq!(imported.unwrap_err().code, ErrorCode::Unavailable);
    assert_eq!(site.sql("SELECT count(*) FROM $.messages"), "0");
}

#[tokio::test]
async fn a_filter_on_text_keeps_its_limit_over_many_steps_of_plain_and_encrypted_rows() {
    let mut site = Site::new().await;
    let queue = site.queue("jobs", QueueType::Standard).await;
    for round in 0..4 {
        if round == 2 {
            site.reopen_with(&[1]).await;
        }
        site.send(&queue, NewMessage::new("hay"), 1100).await;
        site.send(&queue, NewMessage::new("a needle"), 2).await;
    }
    let needles = |limit| Filter { contains: Some("needle".into()), limit, ..Filter::default() };
    assert_eq!(site.store.summarize(&queue, &needles(None)).await.unwrap().total, 8);
    let first = site.store.peek(&queue, &needles(Some(3)), None).await.unwrap();
    let rest = site.store.peek(&queue, &needles(None), first.next_cursor).await.unwrap();
    assert_eq!((first.messages.len(), rest.messages.len(), rest.next_cursor), (3, 5, None));
    assert_eq!(site.store.purge(&queue, &needles(Some(5))).await, Ok(5));
    assert_eq!(site.store.purge(&queue, &needles(None)).await, Ok(3));
    assert_eq!(site.store.stats(&queue).await.unwrap().counts.ready, 4400);
}
