//! What stores keep for SNS: publications, subscribers, and the order of FIFO topics.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::broadcasts::hear;
use super::copies::{copy, copy_with, forward, relink};
use super::filters::{labelled, with_any_of};
use super::prelude::*;
use super::snapshots::exported_copy;

fn subscriber(topic: &Queue, number: u128) -> Subscriber {
    let id = MessageId::from_u128(number);
    Subscriber { topic: topic.name.clone(), id, protocol: SnsProtocol::Sqs, is_raw: false, topic_seq: None }
}

async fn subscribe(t: &Fixture, topic: &Queue, number: u128, to: Option<&Queue>) -> Arc<Queue> {
    let subscriber = Some(Arc::new(subscriber(topic, number)));
    copy_with(t, topic, &format!("s{number}"), to, |link| link.subscriber = subscriber).await
}

/// The topic as it is with its subscriptions.
async fn current(t: &Fixture, topic: &Queue) -> Arc<Queue> {
    t.store.queue(&t.project, topic.name.as_str()).await.unwrap()
}

/// A message that uses every field of a publication. A store may keep a long body in another way.
fn published(id: u128, body_bytes: usize) -> NewMessage {
    let mut message =
        NewMessage { body: format!("{}end", "é".repeat(body_bytes / 2)).into(), ..elaborate() };
    message.origin.publication = Some(Arc::new(Publication {
        id: MessageId::from_u128(id),
        at: Some(START),
        region: Some("eu-north-1".into()),
        account: Some("123456789012".into()),
        server_url: Some("http://localhost:8420".into()),
        signs_with_sha256: true,
        subject: Some("a \"subject\"".into()),
        texts: Some([(SnsProtocol::Sqs, "two\nlines".into())].into()),
    }));
    message
}

async fn only(t: &Fixture, queue: &Queue) -> Message {
    let [message] = t.peek(queue).await.try_into().expect("the queue should hold one message");
    message
}

pub async fn each_subscribers_copy_names_it_and_has_an_id_of_its_own(t: &mut Fixture) {
    let topic = t.create("news.topic", Broadcast, Settings::default()).await;
    let target = t.queue(Standard).await;
    subscribe(t, &topic, 1, Some(&target)).await;
    let (backlog, native) = (subscribe(t, &topic, 2, None).await, copy(t, &topic, "native", None).await);
    for (id, body_bytes) in [(7, 0), (8, 20_000)] {
        let message = published(id, body_bytes);
        let sent = t.send_one(&topic, message.clone()).await;
        assert_eq!((sent.message_id.as_u128(), sent.seq, sent.copies), (id, None, Some(3)));
        let expected = [(&target, Some(1)), (&backlog, Some(2)), (&native, None)];
        let mut ids = Vec::new();
        for (queue, _) in expected {
            ids.push(only(t, queue).await.message_id);
        }
        assert_eq!((BTreeSet::from_iter(&ids).len(), ids[2]), (3, sent.message_id));

        t.reopen().await;
        for t in [&exported_copy(t).await, t] {
            for ((queue, number), id) in expected.iter().zip(&ids) {
                assert_eq!(t.peek_with(queue, containing("end")).await.len(), 1);
                let [got] = t.claim(queue).await;
                assert_content(&got, &message);
                let subscriber = number.map(|number| subscriber(&topic, number));
                assert_eq!((got.subscriber.as_deref(), got.message_id), (subscriber.as_ref(), *id));
                t.ack(&got).await;
            }
        }
    }
}

pub async fn a_plain_send_to_subscribers_is_published_under_the_id_that_it_is_told(t: &mut Fixture) {
    let topic = t.queue(Broadcast).await;
    let backlog = subscribe(t, &topic, 1, None).await;
    let sent = t.send(&*current(t, &topic).await, "a b").await;
    let copies: [_; 2] = t.claim(&backlog).await;
    assert_ne!(copies[0].message_id, copies[1].message_id);
    assert_eq!(copies.map(|copy| copy.origin.publication.unwrap().id), [0, 1].map(|at| sent[at].message_id));
}

pub async fn a_copy_keeps_its_subscriber_and_its_content_wherever_it_goes(t: &mut Fixture) {
    let topic = t.queue(Broadcast).await;
    let (backlog, other) = (subscribe(t, &topic, 1, None).await, subscribe(t, &topic, 2, None).await);
    let dead = t.store.queue(&t.project, "s1-backlog-dead").await.unwrap();
    let ((target, archive), replay) = (t.archived(Standard).await, t.queue(Standard).await);
    let onward = copy(t, &target, "onward", None).await;
    let message = published(7, 20_000);
    t.send_one(&topic, message.clone()).await;
    t.store.purge(&other, &Filter::default()).await.unwrap();
    let check = async |t: &Fixture, queue: &Queue| {
        let got = only(t, queue).await;
        assert_content(&got, &message);
        assert_eq!(got.subscriber.as_deref(), Some(&subscriber(&topic, 1)));
        got.message_id
    };

    let [first] = t.claim(&backlog).await;
    t.settle(&first, giving_up("400")).await.unwrap();
    assert_eq!(check(t, &dead).await, first.message_id);
    t.redrive(&dead, RedrivePlan::default()).await;
    let [second] = t.claim(&backlog).await;
    t.settle(&second, forward(&second, &target)).await.unwrap();
    t.reopen().await;
    t.serve(&target).await.unwrap();
    t.redrive(&archive, as_copies(to(&replay))).await;
    t.reopen().await;
    for queue in [&onward, &archive, &replay] {
        assert_eq!(check(t, queue).await, first.message_id);
    }
    t.redrive(&replay, RedrivePlan { as_new: true, ..to(&target) }).await;
    assert_ne!(check(&exported_copy(t).await, &target).await, first.message_id);
}

pub async fn a_later_subscriber_takes_the_place_of_an_earlier_one(t: &mut Fixture) {
    let (topic, inner) = (t.queue(Broadcast).await, t.queue(Broadcast).await);
    let outer = subscribe(t, &topic, 1, Some(&inner)).await;
    let (later, native) = (subscribe(t, &inner, 2, None).await, copy(t, &inner, "native", None).await);
    let mut reader = t.store.listen(&inner).await.unwrap();
    for is_held in [false, true] {
        relink(t, &topic, "s1", |link| link.held = is_held).await;
        let message = published(7 + u128::from(is_held), 20_000);
        let sent = t.send_one(&topic, message.clone()).await;
        if is_held {
            let [waiting] = t.claim(&outer).await;
            t.settle(&waiting, forward(&waiting, &inner)).await.unwrap();
        }
        let ([second], [first]) = (t.claim(&later).await, t.claim(&native).await);
        let heard = hear(&mut reader, 1).await.remove(0);
        assert_eq!(BTreeSet::from([sent.message_id, first.message_id, second.message_id]).len(), 3);
        for (got, expected) in [(first, (&topic, 1)), (heard, (&topic, 1)), (second, (&inner, 2))] {
            assert_content(&got, &message);
            assert_eq!(got.subscriber.as_deref(), Some(&subscriber(expected.0, expected.1)));
        }
    }
}

pub async fn too_many_attributes_keep_a_raw_copy_in_its_backlog(t: &mut Fixture) {
    let (topic, target) = (t.queue(Broadcast).await, t.queue(Standard).await);
    let (enveloped, raw) =
        (subscribe(t, &topic, 1, Some(&target)).await, subscribe(t, &topic, 2, Some(&target)).await);
    let as_raw = Arc::new(Subscriber { is_raw: true, ..subscriber(&topic, 2) });
    relink(t, &topic, "s2", |link| link.subscriber = Some(as_raw)).await;
    let with = |count: usize| {
        let attributes = (0..count).map(|number| (format!("a{number}"), Attribute::string("x"))).collect();
        NewMessage { attributes, body: count.to_string().into(), ..published(count as u128, 0) }
    };
    tokio::join!(t.send_one(&topic, with(ATTRIBUTES_MAX)), t.send_one(&topic, with(ATTRIBUTES_MAX + 1)));
    t.reopen().await;
    let held = [t.held(&target).await, t.held(&raw).await, t.held(&enveloped).await];
    // Either send may be first, and a copy does not overtake one that waits.
    assert!(held == ["10 10 11", "11", ""] || held == ["11 10", "11 10", ""], "{held:?}");
}

pub async fn a_subscribers_queue_need_not_exist_yet(t: &mut Fixture) {
    let (topic, target) = (t.queue(Broadcast).await, t.queue(Standard).await);
    t.store.delete_queue(&target).await.unwrap();
    let backlog = subscribe(t, &topic, 1, Some(&target)).await;
    t.send(&topic, "early").await;
    assert_eq!(t.drain(&backlog).await, "early");
    let target = t.create(target.name.as_str(), Standard, Settings::default()).await;
    t.send(&topic, "late").await;
    assert_eq!(t.held(&target).await, "late");
}

pub async fn a_fifo_topic_deduplicates_and_numbers_with_nobody_listening(t: &mut Fixture) {
    let topic = t.create("steps.fifo.topic", Broadcast, Settings::default()).await;
    let sent = t.send_all(&topic, [with_dedup_id("a1", "1"), with_dedup_id("a2", "1"), message("a3")]).await;
    let as_duplicate = Sent { duplicate: true, copies: None, ..sent[0] };
    assert_eq!((sent[1], sent[0].copies), (as_duplicate, Some(0)));
    assert!(sent[0].seq.is_some() && sent[0].seq < sent[2].seq);
    let last = t.send(&topic, "a4").await[0];
    assert!(sent[2].seq < last.seq);

    t.reopen().await;
    for t in [&exported_copy(t).await, t] {
        t.advance_almost(topic.settings.dedup_window_seconds);
        assert_eq!(t.send_one(&topic, with_dedup_id("a5", "1")).await, as_duplicate);
        t.advance_millis(1);
        let fresh = t.send_one(&topic, with_dedup_id("a6", "1")).await;
        assert!(!fresh.duplicate && last.seq < fresh.seq, "{fresh:?}");
    }
}

pub async fn a_fifo_topics_copies_carry_its_numbers(t: &mut Fixture) {
    let topic = t.create("steps.fifo.topic", Broadcast, Settings::default()).await;
    t.send(&topic, "a0 a0").await;
    let (ordered, plain) = (t.queue(Fifo).await, t.queue(Standard).await);
    subscribe(t, &topic, 1, Some(&ordered)).await;
    let backlog = subscribe(t, &topic, 2, Some(&plain)).await;
    relink(t, &topic, "s2", |link| (link.filter, link.held) = (with_any_of("b"), true)).await;
    let mut reader = t.store.listen(&topic).await.unwrap();
    let sent =
        t.send_all(&topic, "a1 a1 b1 a2".split(' ').map(|word| labelled(with_dedup_id(word, word)))).await;
    assert_eq!(bodies(&hear(&mut reader, 3).await), "a1 b1 a2");
    assert_eq!(sent.iter().map(|sent| sent.copies).collect::<Vec<_>>(), [Some(2), None, Some(3), Some(2)]);
    drop(reader);

    t.reopen().await;
    let [waiting] = t.claim(&backlog).await;
    t.settle(&waiting, forward(&waiting, &plain)).await.unwrap();
    for t in [&exported_copy(t).await, t] {
        let numbers = async |queue| {
            Vec::from_iter(t.peek(queue).await.into_iter().map(|copy| copy.subscriber.unwrap().topic_seq))
        };
        assert_eq!(numbers(&ordered).await, [0, 2, 3].map(|at| sent[at].seq));
        assert_eq!(numbers(&plain).await, [sent[2].seq]);
        let [head] = t.claim(&ordered).await;
        assert_eq!((head.group_id.as_deref(), head.dedup_id.as_deref()), (Some("a"), Some("a1")));
        assert_eq!((backlog.kind, &*t.take(&ordered).await), (Fifo, "b1"));
    }
}
