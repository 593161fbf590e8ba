//! Projects, their caps, and the figures that monitoring reads.

use std::time::Duration;

use ackq_core::snapshot::Item;
use futures_util::future::join_all;
use tokio::time::timeout;

use super::prelude::*;
use super::repeats::send_keyed;
use super::snapshots::{export, items};

pub(super) async fn set_limit(t: &Fixture, limit: Limit, value: u64) {
    let stored = t.store.documents(LIMITS_KIND).await.unwrap().pop().and_then(|document| document.value);
    let limits = stored.as_deref().map_or_else(Limits::default, |text| Limits::from_document(text).unwrap());
    let limits = limits.with(&LimitsRequest([(limit, Some(value))].into())).unwrap();
    t.store.put_document(limits.to_document(&t.project), stored.as_deref()).await.unwrap();
}

#[track_caller]
pub(super) fn assert_capped<T>(result: Result<T>, limit: Limit) {
    let error = result.err().expect("the call should be refused");
    assert!(error.code == QuotaExceeded && error.message.contains(limit.name()), "{error:?}");
}

async fn try_send(t: &Fixture, queue: &Queue, words: &str) -> Result<Vec<Sent>> {
    t.try_send(queue, words_for(queue, words)).await
}

async fn copy_from(t: &Fixture, queue: &Queue, subscription: &str) -> Result<()> {
    let backlog = Some(name(&format!("{subscription}-backlog")));
    let link = Link::new(name(subscription), backlog, None);
    t.store.subscribe(queue, link, "document".into(), None).await
}

async fn usage(t: &Fixture) -> Usage {
    t.store.usage(&t.project).await.unwrap()
}

fn token(project: &ProjectName, token: &str, seed: u8) -> Document {
    let request = TokenRequest { name: name(token), roles: vec![Role::Send], queues: Vec::new() };
    TokenDocument::new(&request, START, || seed).unwrap().to_document(project, &request.name)
}

pub async fn nothing_is_kept_for_a_project_that_does_not_exist(t: &mut Fixture) {
    let nowhere = name("nowhere");
    let queue =
        Queue::new(QueueId::from_bits(1), name("nowhere"), name("q"), Standard, Settings::default(), START);
    let queue = Item::Queue { definition: Box::new(queue), next_seq: 1, expired: 0 };
    let codes = [
        code(t.store.create_queue(&nowhere, &name("q"), Standard, Settings::default()).await),
        code(t.store.put_document(token(&nowhere, "ci", 1), None).await),
        code(t.store.import(items(vec![queue])).await),
        code(t.store.import(items(vec![Item::Document(token(&nowhere, "ci", 1))])).await),
        code(t.store.delete_project(&nowhere).await),
        code(t.store.delete_project(&t.project).await),
    ];
    assert_eq!(codes, [ProjectNotFound; 6]);
    assert_eq!(export(t, None).await, []);
}

pub async fn accounts_and_access_keys_are_unique(t: &mut Fixture) {
    let with_account = |project: &str, account: &str| {
        ProjectDocument { account: name(account), created_at: START }.to_document(&name(project))
    };
    let race =
        ["a", "b", "c"].map(|project| t.store.put_document(with_account(project, "123456789012"), None));
    assert_eq!(join_all(race).await.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    for account in ["123456789012", "000000000000"] {
        assert_eq!(code(t.store.put_document(with_account("d", account), None).await), ProjectExists);
        let import = t.store.import(items(vec![Item::Document(with_account("d", account))]));
        assert_eq!(code(import.await), ProjectExists);
    }
    t.store.put_document(token(&t.project, "first", 1), None).await.unwrap();
    let twin = Item::Document(token(&t.project, "second", 1));
    assert_eq!(code(t.store.import(items(vec![twin])).await), TokenExists);
    let newer = document(LIMITS_KIND, "default", "", Some(r#"{"version":2,"set":{}}"#));
    assert_eq!(code(t.store.import(items(vec![Item::Document(newer)])).await), InvalidRequest);
}

pub async fn deleting_a_project_takes_all_of_it_and_nothing_else(t: &mut Fixture) {
    let ours = t.queue(Standard).await;
    t.send(&ours, "kept").await;
    let before = export(t, None).await;
    t.project = t.other_project().await;
    let (queue, idle) = (t.queue(Fifo).await, t.queue(Standard).await);
    copy_from(t, &queue, "audit").await.unwrap();
    t.send(&queue, "a b").await;
    t.store.put_document(token(&t.project, "ci", 1), None).await.unwrap();
    set_limit(t, Limit::Queues, 0).await;
    let poll = t.long_poll(&idle).await;

    t.store.delete_project(&t.project).await.unwrap();
    assert_eq!(code(poll.outcome().await), QueueNotFound);
    assert_eq!(code(try_send(t, &queue, "late").await), QueueNotFound);
    t.reopen().await;
    assert_eq!(export(t, None).await, before);
    t.other_project().await;
    assert_eq!(usage(t).await, Usage::default());
    t.create(queue.name.as_str(), Fifo, Settings::default()).await;
}

pub async fn emptying_a_project_leaves_its_tokens_and_limits(t: &mut Fixture) {
    let ours = t.queue(Standard).await;
    copy_from(t, &ours, "audit").await.unwrap();
    t.send(&ours, "kept").await;
    t.project = t.other_project().await;
    t.store.put_document(token(&t.project, "ci", 1), None).await.unwrap();
    set_limit(t, Limit::Queues, 2).await;
    let before = export(t, None).await;
    let (queue, idle) = (t.queue(Fifo).await, t.queue(Standard).await);
    copy_from(t, &queue, "audit").await.unwrap();
    t.send(&queue, "a b").await;
    let poll = t.long_poll(&idle).await;

    assert_eq!(code(t.store.empty_project_if(&t.project, Expected::at_most(3)).await), Conflict);
    t.store.empty_project_if(&t.project, Expected::at_most(4)).await.unwrap();
    assert_eq!(code(poll.outcome().await), QueueNotFound);
    t.reopen().await;
    assert_eq!((export(t, None).await, usage(t).await), (before, Usage::default()));
    t.store.empty_project_if(&t.project, Expected::at_most(0)).await.unwrap();
    assert_eq!(code(t.store.empty_project_if(&name("nowhere"), Expected::default()).await), ProjectNotFound);
}

pub async fn usage_follows_every_change(t: &mut Fixture) {
    let (queue, dead) = t.pair(Standard, 1).await;
    copy_from(t, &queue, "audit").await.unwrap();
    t.send_all(&queue, [message("a"), message("b"), message(&"c".repeat(5000)), delayed("d", 600)]).await;
    let [acknowledged, failed, _held] = t.claim(&queue).await;
    let counts = |usage: Usage| [usage.queues, usage.subscriptions, usage.messages, usage.in_flight];
    assert_eq!(counts(usage(t).await), [2, 1, 8, 3]);
    t.ack(&acknowledged).await;
    t.settle(&failed, failure("broken")).await.unwrap();
    let before = usage(t).await;
    assert!(counts(before) == [2, 1, 7, 1] && before.bytes >= 5000, "{before:?}");
    t.reopen().await;
    assert_eq!(counts(usage(t).await), counts(before));
    t.advance(30);
    assert_eq!(usage(t).await.in_flight, 0);
    t.store.unsubscribe(&queue, &name("audit")).await.unwrap();
    t.store.purge(&dead, &Filter::default()).await.unwrap();
    assert_eq!(counts(usage(t).await), [2, 0, 2, 0]);
    t.store.delete_queue(&queue).await.unwrap();
    assert_eq!(usage(t).await, Usage { queues: 1, ..Usage::default() });
    assert_eq!(t.store.usage(&t.other_project().await).await, Ok(Usage::default()));
}

pub async fn the_caps_on_queues_and_subscriptions_hold_in_a_race(t: &mut Fixture) {
    set_limit(t, Limit::Queues, 2).await;
    t.reopen().await;
    let queue = t.queue(Standard).await;
    let names = ["a", "b", "c", "d"].map(name);
    let race = names.iter().map(|name| t.store.create_queue(&t.project, name, Standard, Settings::default()));
    let refused: Vec<_> = join_all(race).await.into_iter().filter(Result::is_err).collect();
    assert_eq!(refused.len(), 3);
    refused.into_iter().for_each(|refusal| assert_capped(refusal, Limit::Queues));
    assert!(
        !t.store.create_queue(&t.project, &queue.name, Standard, Settings::default()).await.unwrap().is_new
    );
    t.store.create_queue(&t.other_project().await, &queue.name, Standard, Settings::default()).await.unwrap();
    copy_from(t, &queue, "first").await.unwrap();

    set_limit(t, Limit::Subscriptions, 1).await;
    assert_capped(copy_from(t, &queue, "second").await, Limit::Subscriptions);
    let link = t.store.queue(&t.project, queue.name.as_str()).await.unwrap().links[0].clone();
    t.store.subscribe(&queue, link, "changed".into(), Some("document")).await.unwrap();
}

pub async fn a_batch_over_the_cap_on_messages_is_refused_whole_and_draining_goes_on(t: &mut Fixture) {
    let (queue, dead) = t.pair(Fifo, 1).await;
    set_limit(t, Limit::StoredMessages, 3).await;
    let first = send_keyed(t, &queue, "key", "a").await.unwrap();
    t.send_one(&queue, with_dedup_id("b", "id")).await;
    assert_capped(try_send(t, &queue, "c d").await, Limit::StoredMessages);
    let race = join_all(["c", "c", "c"].map(|word| try_send(t, &queue, word))).await;
    assert_eq!(race.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(send_keyed(t, &queue, "key", "a").await, Ok(first));
    assert!(t.send_one(&queue, with_dedup_id("b", "id")).await.duplicate);

    set_limit(t, Limit::StoredMessages, 1).await;
    t.fail_all(&queue, "broken").await;
    assert_eq!(t.redrive(&dead, RedrivePlan::default()).await.moved, 3);
    for message in t.claim::<3>(&queue).await {
        t.ack(&message).await;
    }
    copy_from(t, &queue, "audit").await.unwrap();
    let queue = t.store.queue(&t.project, queue.name.as_str()).await.unwrap();
    assert_capped(try_send(t, &queue, "copied").await, Limit::StoredMessages);
    t.send(&dead, "fits").await;
}

pub async fn the_cap_on_bytes_frees_as_messages_go(t: &mut Fixture) {
    let (queue, large) = (t.queue(Standard).await, "x".repeat(6000));
    set_limit(t, Limit::StoredBytes, 10_000).await;
    t.send(&queue, &large).await;
    assert_capped(try_send(t, &queue, &large).await, Limit::StoredBytes);
    t.send(&queue, "small").await;
    t.ack(&t.claim::<1>(&queue).await[0]).await;
    t.send(&queue, &large).await;
}

pub async fn receives_stop_at_the_cap_on_messages_in_flight(t: &mut Fixture) {
    let (first, second, empty) = (t.queue(Standard).await, t.queue(Fifo).await, t.queue(Standard).await);
    set_limit(t, Limit::InFlightMessages, 3).await;
    t.send(&first, "a b").await;
    t.send(&second, "c d e f").await;
    let [held, _] = t.claim(&first).await;
    assert_eq!(t.receive_with(&second, &hidden_for(600, 10)).await.len(), 1);
    assert_capped(t.store.receive(&second, &Receive::up_to(1)).await, Limit::InFlightMessages);
    assert_eq!(t.take(&empty).await, "");
    t.ack(&held).await;
    assert_eq!(t.receive_with(&second, &hidden_for(600, 10)).await.len(), 1);
    t.advance(30);
    assert_eq!(t.receive(&second, 10).await.len(), 1, "a claim that lapsed in another queue makes room");
}

pub async fn every_change_of_a_small_record_ends_a_watch(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    for change in
        ["put", "subscribe", "unsubscribe", "import", "project", "delete project", "again", "delete"]
    {
        let seen = t.store.watch_documents(None).await.unwrap();
        let store = t.store.clone();
        let watch = tokio::spawn(async move { store.watch_documents(Some(seen)).await });
        tokio::task::yield_now().await;
        match change {
            "put" => set_limit(t, Limit::Queues, 5).await,
            "subscribe" | "again" => copy_from(t, &queue, "audit").await.unwrap(),
            "unsubscribe" => t.store.unsubscribe(&queue, &name("audit")).await.unwrap(),
            "import" => {
                _ = t.store.import(items(vec![Item::Document(token(&t.project, "ci", 1))])).await.unwrap()
            }
            "project" => _ = t.other_project().await,
            "delete project" => t.store.delete_project(&name("other")).await.unwrap(),
            _ => t.store.delete_queue(&queue).await.unwrap(),
        }
        assert_ne!(t.store.watch_documents(None).await.unwrap(), seen, "{change}");
        assert_ne!(timeout(Duration::from_secs(60), watch).await.expect(change).unwrap().unwrap(), seen);
    }
}

pub async fn an_import_refuses_a_name_that_is_another_queues_id(t: &mut Fixture) {
    let resident = t.queue(Standard).await;
    let waiting = t.create(&QueueId::from_bits(7).to_string(), Standard, Settings::default()).await;
    let queue = |id, queue: String| {
        let definition =
            Box::new(Queue { id: QueueId::from_bits(id), name: name(&queue), ..(*waiting).clone() });
        Item::Queue { definition, next_seq: 1, expired: 0 }
    };
    for clashing in [
        vec![queue(1, resident.id.to_string())],
        vec![queue(7, "plain".into())],
        vec![queue(1, QueueId::from_bits(2).to_string()), queue(2, "plain".into())],
    ] {
        assert_eq!(code(t.store.import(items(clashing)).await), InvalidRequest);
    }
    assert_eq!(usage(t).await.queues, 2);
}

pub async fn totals_count_what_happened_once(t: &mut Fixture) {
    let (queue, dead) = t.pair(Fifo, 1).await;
    copy_from(t, &queue, "audit").await.unwrap();
    let queue = t.store.queue(&t.project, queue.name.as_str()).await.unwrap();
    t.send_all(&queue, [with_dedup_id("a", "id"), with_dedup_id("a", "id"), message("b"), message("c")])
        .await;
    let [done, failed, _] = t.claim(&queue).await;
    t.settle_all(&[handle(&done); 2], Settlement::Acknowledge).await;
    t.ack(&done).await;
    t.settle(&failed, failure("broken")).await.unwrap();
    let backlog = t.store.queue(&t.project, "audit-backlog").await.unwrap();
    for (queue, [sent, acknowledged, dead_lettered]) in
        [(queue, [3, 1, 1]), (backlog, [3, 0, 0]), (dead, [0; 3])]
    {
        assert_eq!(t.store.stats(&queue).await.unwrap().totals, Totals { sent, acknowledged, dead_lettered });
    }
    let figures = t.store.figures().await.unwrap();
    assert!(figures.syncs.count() > 0 && figures.disk_bytes > 0 && !figures.is_full, "{figures:?}");
}
