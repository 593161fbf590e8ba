//! The rows that copies share, and those that subscriptions take.

use std::sync::Arc;
use std::time::Duration;

use ackq_conformance::Harness;
use ackq_core::*;

use crate::tables::Site;

fn long() -> NewMessage {
    NewMessage::new("x".repeat(10_000))
}

impl Site {
    /// Adds a copying subscription, and gives its backlog.
    async fn copy(&self, queue: &Queue, name: &str) -> Arc<Queue> {
        let link = Link::new(name.parse().unwrap(), Some(name.parse().unwrap()), None);
        self.store.subscribe(queue, link, "document".into(), None).await.unwrap();
        self.store.queue(&queue.project, name).await.unwrap()
    }

    async fn claim(&self, queue: &Queue, count: usize) -> Vec<Message> {
        let claimed = self.store.receive(queue, &Receive::up_to(count)).await.unwrap();
        assert!(claimed.iter().all(|message| message.body == long().body));
        claimed
    }

    async fn forward(&self, messages: &[Message], to: &Queue) {
        let contents = vec![long(); messages.len()];
        self.settle(messages, Settlement::Forward { to: to.name.clone(), group: None, contents }).await;
    }

    /// Waits until the sweep has nothing left to look at, and so many contents remain.
    async fn until_contents(&self, count: usize) {
        let counts =
            ["trash", "releases", "contents"].map(|table| format!("(SELECT count(*) FROM $.{table})"));
        self.until(&format!("SELECT {}", counts.join(", ")), &format!("0|0|{count}")).await;
    }
}

#[tokio::test]
async fn only_a_long_body_with_several_copies_is_shared() {
    let site = Site::new().await;
    let topic = site.queue("topic", QueueType::Broadcast).await;
    let stored = "SELECT (SELECT count(*) FROM $.contents), sum(length(body)) FROM $.messages";
    let first = site.copy(&topic, "first").await;
    site.send(&topic, long(), 1).await;
    site.copy(&topic, "second").await;
    site.send(&topic, NewMessage::new("short"), 1).await;
    assert_eq!(site.sql(stored), "0|10010");
    site.send(&topic, long(), 1).await;
    assert_eq!(site.sql(stored), "1|10010");
    site.forward(&site.claim(&first, 1).await, &topic).await;
    assert_eq!(site.sql(stored), "2|10");
}

#[tokio::test]
async fn a_shared_body_is_freed_with_its_last_copy_however_that_goes() {
    let site = Site::new().await;
    let topic = site.queue("topic", QueueType::Broadcast).await;
    let (first, last) = (site.copy(&topic, "first").await, site.copy(&topic, "last").await);
    let brief = Settings { retention_seconds: Some(60), ..last.settings.clone() };
    let last = site.store.update_queue(&last, brief).await.unwrap();
    for ending in ["acknowledgement", "expiry", "filtered purge", "purge", "deletion"] {
        site.send(&topic, long(), 1).await;
        site.settle(&site.claim(&first, 1).await, Settlement::Acknowledge).await;
        site.until_contents(1).await;
        let some = Filter { contains: Some("x".into()), ..Filter::default() };
        match ending {
            "acknowledgement" => site.settle(&site.claim(&last, 1).await, Settlement::Acknowledge).await,
            "expiry" => site.clock.advance(Duration::from_secs(60)),
            "filtered purge" => assert_eq!(site.store.purge(&last, &some).await, Ok(1)),
            "purge" => assert_eq!(site.store.purge(&last, &Filter::default()).await, Ok(1)),
            _ => site.store.delete_queue(&topic).await.unwrap(),
        }
        site.until_contents(0).await;
    }
}

#[tokio::test]
async fn sweeps_free_no_body_that_is_on_its_way_to_another_queue() {
    const MESSAGES: usize = 20;
    let site = Site::new().await;
    let topic = site.queue("topic", QueueType::Broadcast).await;
    let (mut from, other) = (site.copy(&topic, "first").await, site.copy(&topic, "other").await);
    let mut to = site.queue("second", QueueType::Standard).await;
    site.send(&topic, long(), MESSAGES).await;
    site.store.purge(&other, &Filter::default()).await.unwrap();
    let sweeps = site.in_schema(
        "DO 'BEGIN WHILE EXISTS (SELECT FROM states WHERE is_broadcast) LOOP PERFORM sweep(0, 0, 0); COMMIT; END LOOP; END'",
    );
    let sweeping = tokio::task::spawn_blocking(sweeps);
    for round in 0..30 {
        if round % 3 == 0 {
            let plan = RedrivePlan { to: Some(to.name.clone()), copy: true, ..RedrivePlan::default() };
            site.store.start_redrive(&from, plan).await.unwrap();
            site.until("SELECT count(*) FROM $.redrives WHERE status = 'running'", "0").await;
            site.store.purge(&from, &Filter::default()).await.unwrap();
        } else {
            for _ in 0..MESSAGES {
                site.forward(&site.claim(&from, 1).await, &to).await;
            }
        }
        std::mem::swap(&mut from, &mut to);
    }
    site.until_contents(MESSAGES).await;
    assert_eq!(site.claim(&from, MESSAGES).await.len(), MESSAGES);
    site.store.delete_queue(&topic).await.unwrap();
    sweeping.await.unwrap();
    site.until_contents(0).await;
}

#[tokio::test]
async fn a_change_of_one_subscription_writes_no_other_and_reaches_every_node() {
    let mut site = Site::new().await;
    let other_node = site.schema.open(site.clock.clone()).await;
    let topic = site.queue("topic", QueueType::Broadcast).await;
    let written = "SELECT sum(length(entry)) FROM $.catalog WHERE stamp = (SELECT version FROM $.cluster)";
    let mut sizes = Vec::new();
    for number in 10..30 {
        site.copy(&topic, &format!("s{number}")).await;
        sizes.push(site.sql(written).parse::<usize>().unwrap());
    }
    assert!(sizes[19] < sizes[0] + 10, "{sizes:?}");
    other_node.unsubscribe(&topic, &"s20".parse().unwrap()).await.unwrap();
    let seen = site.store.queue(&topic.project, "topic").await.unwrap();
    assert_eq!((seen.links.len(), &seen), (19, &other_node.queue(&topic.project, "topic").await.unwrap()));
    site.store.delete_queue(&topic).await.unwrap();
    assert_eq!(site.sql("SELECT count(entry) FROM $.catalog"), "0");
}

#[tokio::test]
async fn links_that_format_1_kept_inside_their_queue_last_through_a_change() {
    let mut site = Site::new().await;
    let topic = site.queue("topic", QueueType::Broadcast).await;
    site.copy(&topic, "gone").await;
    site.copy(&topic, "kept").await;
    let whole = serde_json::json!({ "queue": site.store.queue(&topic.project, "topic").await.unwrap() });
    site.store.close().await.unwrap();
    site.sql(&format!(
        r#"DELETE FROM $.catalog WHERE entry LIKE '{{"link"%';
        UPDATE $.catalog SET entry = '{whole}' WHERE entry LIKE '{{"queue"%"name":"topic"%'"#
    ));
    assert_eq!(site.sql(r#"SELECT count(*) FROM $.catalog WHERE entry LIKE '%"backlog":"%'"#), "1");

    site.store = site.schema.open(site.clock.clone()).await;
    site.store.unsubscribe(&topic, &"gone".parse().unwrap()).await.unwrap();
    site.copy(&topic, "new").await;
    let seen = site.schema.open(site.clock.clone()).await.queue(&topic.project, "topic").await.unwrap();
    assert_eq!(Vec::from_iter(seen.links.iter().map(|link| link.name.as_str())), ["kept", "new"]);
}
