use std::sync::Arc;
use std::time::Duration;

use ackq_conformance::Harness;
use ackq_core::snapshot::{Item, StoredMessage};
use ackq_core::*;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::Schema;

pub struct Site {
    pub schema: Schema,
    pub clock: Arc<ManualClock>,
    pub store: Arc<dyn Store>,
}

impl Site {
    pub async fn new() -> Self {
        let (mut schema, clock) = (Schema::new(), Arc::new(ManualClock::new(Timestamp(1_900_000_000_000))));
        Self { store: schema.open(clock.clone()).await, schema, clock }
    }

    /// `$` stands for the schema.
    pub fn sql(&self, text: &str) -> String {
        ackq_test_postgres::shared().sql(&text.replace('$', self.schema_name()))
    }

    fn schema_name(&self) -> &str {
        self.schema.0.rsplit('=').next().unwrap()
    }

    /// One statement for another thread to run. It may commit.
    pub fn in_schema(&self, text: &'static str) -> impl FnOnce() -> String + use<> {
        let server = ackq_test_postgres::shared();
        let url = format!("{}?options=-csearch_path%3D{}", server.url(), self.schema_name());
        move || server.sql_at(&url, text)
    }

    pub async fn until(&self, query: &str, expected: &str) {
        for _ in 0..600 {
            if self.sql(query) == expected {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(self.sql(query), expected);
    }

    pub async fn queue(&self, name: &str, kind: QueueType) -> Arc<Queue> {
        let (project, name) = (ProjectName::default(), name.parse().unwrap());
        self.store.create_queue(&project, &name, kind, Settings::default()).await.unwrap().queue
    }

    pub async fn send(&self, queue: &Queue, message: NewMessage, count: usize) {
        for first in (0..count).step_by(1000) {
            let messages = vec![message.clone(); (count - first).min(1000)];
            self.store.send(Batch::new(queue, messages, None).unwrap()).await.unwrap();
        }
    }

    pub async fn settle(&self, messages: &[Message], how: Settlement) {
        let handles: Vec<_> = messages.iter().filter_map(|message| message.receipt_handle).collect();
        assert_eq!(self.store.settle(&ProjectName::default(), &handles, &how).await, Ok(vec![]));
    }

    /// Sends a message, lets one claim lapse, releases the next and acknowledges the third.
    async fn cycle(&self, queue: &Queue, message: &NewMessage) {
        self.send(queue, message.clone(), 1).await;
        let claim = async || self.store.receive(queue, &Receive::up_to(1)).await.unwrap();
        assert_eq!(claim().await.len(), 1);
        self.clock.advance(Duration::from_secs(30));
        self.settle(
            &claim().await,
            Settlement::Release { reason: None, delay_seconds: Some(0), counted: true },
        )
        .await;
        self.settle(&claim().await, Settlement::Acknowledge).await;
        self.store.stats(queue).await.unwrap();
    }
}

fn in_group(group: &str) -> NewMessage {
    NewMessage { group_id: Some(group.into()), ..NewMessage::new("body") }
}

#[tokio::test]
async fn no_request_walks_a_backlog_though_its_plans_were_made_on_empty_tables() {
    let (plain, delay_seconds) = (NewMessage::new("body"), Some(86_400));
    let backlog = [NewMessage { delay_seconds, ..plain.clone() }, plain.clone()];
    assert_walks_none(QueueType::Standard, plain, &backlog).await;
    assert_walks_none(QueueType::Fifo, in_group("free"), &[in_group("blocked")]).await;
    let keyed = NewMessage { key: Some("key".into()), priority: Some(Priority::HIGHEST), ..in_group("free") };
    let backlog =
        [in_group("capped"), NewMessage { delay_seconds, ..in_group("free") }, NewMessage::new("body")];
    assert_walks_none(QueueType::Standard, keyed, &backlog).await;
}

/// The first message of the backlog that is ready stays in flight.
async fn assert_walks_none(kind: QueueType, message: NewMessage, backlog: &[NewMessage]) {
    const EACH: usize = 5000;
    const CYCLES: usize = 20;
    let site = Site::new().await;
    let queue = site.queue("jobs", kind).await;
    if queue.is_standard() {
        let settings = Settings { max_in_flight_per_group: Some(1), ..Settings::default() };
        site.store.update_queue(&queue, settings).await.unwrap();
    }
    site.sql("ALTER TABLE $.messages SET (autovacuum_enabled = off)");
    site.cycle(&queue, &message).await;
    site.sql("VACUUM ANALYZE $.messages, $.groups, $.runs, $.standings");
    site.cycle(&queue, &message).await;
    for waiting in backlog {
        site.send(&queue, waiting.clone(), EACH).await;
    }
    let for_hours = Receive { visibility_timeout_seconds: Some(40_000), ..Receive::up_to(1) };
    site.store.receive(&queue, &for_hours).await.unwrap();
    for _ in 0..CYCLES {
        site.cycle(&queue, &message).await;
    }
    // A backend reports its counts at the latest when it ends.
    site.store.close().await.unwrap();
    let of_messages = "FROM pg_stat_user_tables WHERE relid = '$.messages'::regclass";
    site.until(&format!("SELECT n_tup_del {of_messages}"), &(2 + CYCLES).to_string()).await;
    let read: usize =
        site.sql(&format!("SELECT seq_tup_read + idx_tup_fetch {of_messages}")).parse().unwrap();
    // A send may read its own rows again, and the plain queue passes its delayed messages once.
    assert!(read < (backlog.len() + 1) * EACH, "{read} rows were read");
}

#[tokio::test]
async fn a_groups_spent_messages_become_dead_letters_a_batch_at_a_time() {
    let site = Site::new().await;
    let (queue, dead) =
        (site.queue("jobs", QueueType::Standard).await, site.queue("dead", QueueType::Standard).await);
    let settings =
        Settings { dead_letter_queue: Some(dead.name.clone()), max_receives: Some(1), ..Settings::default() };
    site.store.update_queue(&queue, settings).await.unwrap();
    site.send(&queue, in_group("a"), 1001).await;
    site.store.receive(&queue, &Receive::up_to(1000)).await.unwrap();
    site.clock.advance(Duration::from_secs(30));
    assert_eq!(site.store.receive(&queue, &Receive::up_to(1)).await.unwrap()[0].receive_count, 1);
    let moves = "SELECT count(*), count(DISTINCT xmin::text) FROM $.messages WHERE source = 'jobs'";
    assert_eq!(site.sql(moves), "1000|1");
}

#[tokio::test]
async fn whatever_is_deleted_outdated_or_abandoned_leaves_no_row() {
    let site = Site::new().await;
    let (plain, ordered) =
        (site.queue("plain", QueueType::Standard).await, site.queue("ordered", QueueType::Fifo).await);
    let (kept, topic) =
        (site.queue("kept", QueueType::Fifo).await, site.queue("topic", QueueType::Broadcast).await);
    let steps = site.queue("steps.fifo.topic", QueueType::Broadcast).await;
    let reader = site.store.listen(&topic).await.unwrap();
    site.send(&topic, in_group("a"), 10).await;
    site.send(&plain, in_group("a"), 6000).await;
    site.store.receive(&plain, &Receive::up_to(5)).await.unwrap();
    for queue in [&ordered, &kept, &steps] {
        let message = NewMessage { dedup_id: Some("id".into()), ..in_group("a") };
        let batch = Batch::new(queue, vec![message], Some(Repeat::IdempotencyKey("key".into())));
        site.store.send(batch.unwrap()).await.unwrap();
    }
    let attempt = Receive { attempt_id: Some("attempt".into()), ..Receive::up_to(1) };
    site.settle(&site.store.receive(&kept, &attempt).await.unwrap(), Settlement::Acknowledge).await;
    let (name, cron) = (Some("nightly".parse().unwrap()), Some("@yearly".into()));
    let spec = ScheduleSpec { name, cron, message: Some(in_group("a")), ..ScheduleSpec::default() };
    site.store.put_schedule(&plain, spec.create(&plain, site.store.now()).unwrap(), None).await.unwrap();
    let exported: Vec<_> = site.store.export(None, false).await.unwrap().collect().await;

    for queue in [&plain, &ordered, &topic] {
        site.store.delete_queue(queue).await.unwrap();
    }
    drop(reader);
    let of_plain = exported
        .into_iter()
        .skip_while(|item| !matches!(item, Ok(Item::Queue { definition, .. }) if definition.id == plain.id));
    let cut = stream::iter(of_plain.take(5000).chain([Err(Error::invalid("cut short"))]).collect::<Vec<_>>());
    assert_eq!(site.store.import(cut.boxed()).await, Err(Error::invalid("cut short")));
    site.clock.advance(Duration::from_secs(3 * 86_400));
    let tables =
        "messages runs groups standings schedules dedup replies attempts readers broadcasts trash states"
            .split(' ');
    let counts: Vec<_> = tables.map(|table| format!("(SELECT count(*) FROM $.{table})")).collect();
    site.until(&format!("SELECT {}", counts.join(", ")), "0|0|0|0|0|0|0|0|0|0|0|2").await;
}

#[tokio::test]
async fn a_sweep_that_leaves_nothing_to_do_has_reached_every_queue() {
    let site = Site::new().await;
    for number in 0..30 {
        let queue = site.queue(&format!("ordered-{number}"), QueueType::Fifo).await;
        site.send(&queue, NewMessage { dedup_id: Some("id".into()), ..in_group("a") }, 1).await;
    }
    site.store.close().await.unwrap();
    assert_eq!(site.sql("SELECT count(*) FROM $.dedup"), "30");
    let tomorrow = site.store.now().plus_seconds(86_400).0;
    let sweep = format!(
        "SET search_path = $; DO 'BEGIN PERFORM pg_advisory_lock(change_lock(), 1); END'; SELECT sweep({tomorrow}, 0, 0)"
    );
    site.until(&sweep, "f").await;
    assert_eq!(site.sql("SELECT count(*) FROM $.dedup"), "0");
}

#[tokio::test]
async fn a_nul_is_text_like_any_other() {
    let (site, text) = (Site::new().await, "a\0'\\".to_owned());
    let queue = site.queue("ordered", QueueType::Fifo).await;
    let tagged = Settings { tags: [(text.clone(), text.clone())].into(), ..Settings::default() };
    let queue = site.store.update_queue(&queue, tagged.clone()).await.unwrap();
    let message =
        NewMessage { dedup_id: Some(text.as_str().into()), body: text.clone().into(), ..in_group(&text) };
    site.send(&queue, message, 1).await;
    let claimed = site.store.receive(&queue, &Receive::up_to(1)).await.unwrap();
    site.settle(&claimed, Settlement::Hide { seconds: 0, reason: Some(text.clone()), any_handle: false })
        .await;
    let [group, contains, error_contains] = [(); 3].map(|()| Some(text.clone()));
    let peeked =
        site.store.peek(&queue, &Filter { group, contains, error_contains, ..Filter::default() }, None).await;
    assert_eq!(peeked.unwrap().messages[0].dedup_id.as_deref(), Some(&*text));
    assert_eq!(site.store.queue(&queue.project, "ordered").await.unwrap().settings, tagged);
}

#[tokio::test]
async fn an_imported_message_that_is_damaged_stays_aside_and_blocks_no_group() {
    for kind in [QueueType::Standard, QueueType::Fifo] {
        let site = Site::new().await;
        let now = site.store.now();
        let queue = Queue::new(
            QueueId::from_bits(1),
            ProjectName::default(),
            "q".parse().unwrap(),
            kind,
            Settings::default(),
            now,
        );
        let message = |seq, damaged| {
            let group_id = Some("a".into());
            Item::Message(Box::new(StoredMessage {
                seq,
                damaged,
                group_id,
                sent_at: now,
                ..StoredMessage::default()
            }))
        };
        let items = [
            Item::Queue { definition: Box::new(queue.clone()), next_seq: 3, expired: 0 },
            message(1, true),
            message(2, false),
        ];
        site.store.import(stream::iter(items.clone()).map(Ok).boxed()).await.unwrap();
        let exported: Vec<_> = site.store.export(None, false).await.unwrap().try_collect().await.unwrap();
        assert_eq!(exported, items);
        assert_eq!(site.store.receive(&queue, &Receive::up_to(5)).await.unwrap().len(), 1);
        let stats = site.store.stats(&queue).await.unwrap();
        assert_eq!((stats.damaged, stats.counts), (1, Counts { in_flight: 1, ..Counts::default() }));
        let damaged = Filter { state: Some(MessageState::Damaged), ..Filter::default() };
        assert_eq!(site.store.purge(&queue, &damaged).await, Ok(1));
    }
}

#[tokio::test]
async fn a_send_that_finds_the_disk_full_fails_alone() {
    let site = Site::new().await;
    let queue = site.queue("plain", QueueType::Standard).await;
    site.send(&queue, in_group("a"), 2).await;
    let (one, batch) = (Receive::up_to(1), Batch::new(&queue, vec![in_group("a")], None).unwrap());
    let claimed = site.store.receive(&queue, &one).await.unwrap();
    site.sql(
        "CREATE FUNCTION $.no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER no_room BEFORE INSERT ON $.messages EXECUTE FUNCTION $.no_room()",
    );
    let (sent, (), received) = tokio::join!(
        site.store.send(batch),
        site.settle(&claimed, Settlement::Acknowledge),
        site.store.receive(&queue, &one),
    );
    assert_eq!((sent.unwrap_err().code, received.unwrap().len()), (ErrorCode::StorageFull, 1));
    assert!(site.store.figures().await.unwrap().is_full);
}
