//! Subscriptions as a store sees them: backlogs, copies and forwarding.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::prelude::*;
use super::repeats::send_keyed;

fn link(subscription: &str, copies: bool, to: Option<&Queue>) -> Link {
    let backlog = copies.then(|| name(&format!("{subscription}-backlog")));
    Link::new(name(subscription), backlog, to.map(|to| to.name.clone()))
}

async fn try_link(t: &Fixture, queue: &Queue, link: Link) -> Result<()> {
    t.store.subscribe(queue, link, "document".into(), None).await
}

/// Adds a copying subscription, and gives its backlog.
pub async fn copy(t: &Fixture, queue: &Queue, subscription: &str, to: Option<&Queue>) -> Arc<Queue> {
    copy_with(t, queue, subscription, to, |_| {}).await
}

pub async fn copy_with(
    t: &Fixture,
    queue: &Queue,
    subscription: &str,
    to: Option<&Queue>,
    set: impl FnOnce(&mut Link),
) -> Arc<Queue> {
    let mut link = link(subscription, true, to);
    set(&mut link);
    try_link(t, queue, link).await.unwrap();
    t.store.queue(&t.project, &format!("{subscription}-backlog")).await.unwrap()
}

pub async fn relink(t: &Fixture, queue: &Queue, subscription: &str, change: impl FnOnce(&mut Link)) {
    let queue = t.store.queue(&t.project, queue.name.as_str()).await.unwrap();
    let mut link = queue.link(subscription).unwrap().clone();
    change(&mut link);
    t.store.subscribe(&queue, link, "document".into(), Some("document")).await.unwrap();
}

pub fn forward(message: &Message, to: &Queue) -> Settlement {
    forward_all(std::slice::from_ref(message), to)
}

pub fn forward_all(messages: &[Message], to: &Queue) -> Settlement {
    let content = |message: &Message| NewMessage {
        attributes: message.attributes.clone(),
        ..NewMessage::new(message.body.clone())
    };
    let contents = messages.iter().map(content).collect();
    Settlement::Forward { to: to.name.clone(), group: messages[0].group_id.clone(), contents }
}

async fn names(t: &Fixture, backlogs: bool) -> String {
    let listing = Listing { limit: 1000, backlogs, ..Listing::default() };
    let queues = t.store.list_queues(&t.project, &listing).await.unwrap();
    queues.iter().map(|(queue, _)| queue.name.as_str()).collect::<Vec<_>>().join(" ")
}

async fn documents(t: &Fixture) -> usize {
    t.store.documents(SUBSCRIPTION_KIND).await.unwrap().len()
}

pub async fn each_later_send_is_copied_whole_and_each_copy_lives_alone(t: &mut Fixture) {
    for kind in KINDS {
        let queue = t.queue(kind).await;
        assert_eq!(t.send(&queue, "early").await[0].copies, None);
        let first = copy(t, &queue, &format!("first-{kind}"), None).await;
        let second = copy(t, &queue, &format!("second-{kind}"), None).await;
        let sent = t.send_one(&queue, elaborate()).await;
        assert_eq!((sent.copies, first.kind), (Some(2), kind));
        t.reopen().await;
        let [message] = t.claim(&first).await;
        t.ack(&message).await;
        assert_eq!(t.store.purge(&queue, &Filter::default()).await, Ok(2));
        t.reopen().await;
        let [message] = t.claim(&second).await;
        assert_content(&message, &elaborate());
        assert_eq!((message.message_id, message.receive_count), (sent.message_id, 1));
        assert_eq!(t.counts(&first).await, [0; 3]);
    }
}

pub async fn a_repeat_is_not_copied_again_and_reports_the_same_copies(t: &mut Fixture) {
    let queue = t.queue(Fifo).await;
    let backlog = copy(t, &queue, "hook", None).await;
    let sent = t.send_all(&queue, [with_dedup_id("a1", "id"), with_dedup_id("a2", "id")]).await;
    assert_eq!([sent[0].copies, sent[1].copies], [Some(1), None]);
    let first = send_keyed(t, &queue, "key", "b").await;
    t.reopen().await;
    assert_eq!(send_keyed(t, &queue, "key", "b").await, first);
    assert_eq!((first.unwrap()[0].copies, &*t.held(&backlog).await), (Some(1), "a1 b"));
}

pub async fn copies_go_straight_through_a_chain_of_any_types(t: &mut Fixture) {
    let (topic, inner) = (t.queue(Broadcast).await, t.queue(Broadcast).await);
    let (ordered, plain) = (t.queue(Fifo).await, t.queue(Standard).await);
    let passed = copy(t, &topic, "inner", Some(&inner)).await;
    copy(t, &inner, "ordered", Some(&ordered)).await;
    copy(t, &ordered, "plain", Some(&plain)).await;
    copy(t, &topic, "again", Some(&plain)).await;
    let sent = t.send_all(&topic, [message("a1"), message("a2"), NewMessage::new("loose")]).await;
    assert_eq!(sent[0].copies, Some(3));
    assert_eq!(t.stats(&passed).await, QueueStats { passed_on: 3, ..QueueStats::default() });
    t.reopen().await;
    assert_eq!(t.held(&plain).await, "a1 a2 loose a1 a2 loose");
    let ([head], [other]) = (t.claim(&ordered).await, t.claim(&ordered).await);
    assert_eq!((&*head.body, &*other.body, other.group_id.as_deref()), ("a1", "loose", Some("default")));
    assert_eq!((&*t.take(&ordered).await, t.counts(&topic).await), ("", [0; 3]));
}

pub async fn a_copy_waits_out_the_longest_delay_on_its_way(t: &mut Fixture) {
    let (queue, topic) = (t.queue(Standard).await, t.queue(Broadcast).await);
    let slow = t.queue_with(Standard, |settings| settings.delay_seconds = 20).await;
    copy(t, &queue, "slow", Some(&slow)).await;
    let before_topic = copy(t, &queue, "topic", Some(&topic)).await;
    t.send_all(&queue, [delayed("short", 10), delayed("long", 30)]).await;
    t.advance(10);
    assert_eq!((t.counts(&slow).await, t.counts(&before_topic).await), ([0, 0, 2], [1, 0, 1]));
    t.advance(10);
    assert_eq!(t.take(&slow).await, "short");
}

pub async fn copies_wait_in_order_while_the_link_is_held_or_its_queue_is_missing(t: &mut Fixture) {
    let (topic, target) = (t.queue(Broadcast).await, t.queue(Fifo).await);
    let backlog = copy(t, &topic, "on", Some(&target)).await;
    let hold = async |held| relink(t, &topic, "on", |link| link.held = held).await;
    hold(true).await;
    t.send(&topic, "a1").await;
    hold(false).await;
    t.send(&topic, "a2").await;
    for message in t.claim::<2>(&backlog).await {
        t.settle(&message, forward(&message, &target)).await.unwrap();
    }
    t.send(&topic, "a3").await;
    assert_eq!((backlog.kind, &*t.held(&target).await), (Fifo, "a1 a2 a3"));

    t.store.delete_queue(&target).await.unwrap();
    assert_eq!(t.send(&topic, "a4").await[0].copies, Some(1));
    let [waiting] = t.claim(&backlog).await;
    let refused = t.store.settle(&t.project, &[handle(&waiting)], &forward(&waiting, &target)).await;
    assert_eq!((code(refused), &*t.held(&backlog).await), (QueueNotFound, "a4"));
}

pub async fn a_forward_moves_the_message_once_and_counts_as_a_send(t: &mut Fixture) {
    let (queue, target) = (t.queue(Standard).await, t.queue(Fifo).await);
    let backlog = copy(t, &target, "hook", None).await;
    let sent = t.send_grouped(&queue, "a1 b1 a2").await;
    for message in t.claim::<3>(&queue).await {
        let twice = forward_all(&[message.clone(), message.clone()], &target);
        assert_eq!(t.settle_all(&[handle(&message); 2], twice).await, []);
        assert_eq!(t.settle(&message, forward(&message, &target)).await, Err(MessageNotFound));
    }
    t.reopen().await;
    assert_eq!((t.counts(&queue).await, &*t.held(&backlog).await), ([0; 3], "a1 b1 a2"));
    let [first] = t.claim(&target).await;
    assert_eq!((first.message_id, first.receive_count), (sent[0].message_id, 1));
    assert_eq!(t.take(&target).await, "b1");
}

pub async fn cycles_and_too_wide_a_fan_out_are_refused(t: &mut Fixture) {
    let (a, b, c) = (t.queue(Standard).await, t.queue(Standard).await, t.queue(Broadcast).await);
    try_link(t, &a, link("ab", false, Some(&b))).await.unwrap();
    copy(t, &b, "bc", Some(&c)).await;
    for to in [&a, &b, &c] {
        let error = try_link(t, &c, link("back", true, Some(to))).await.unwrap_err();
        assert!(error.message.contains("cycle"), "{error}");
    }
    // Each way to a subscription counts, so few make the limit.
    let (d, ways, ends) = (t.queue(Broadcast).await, 37, 53);
    assert_eq!(2 + ways * (1 + ends), FAN_OUT_MAX);
    let mut last = None;
    for number in 0..ends {
        last = Some(copy(t, &d, &format!("end{number}"), None).await);
    }
    for number in 0..ways {
        copy(t, &c, &format!("way{number}"), Some(&d)).await;
    }
    assert_eq!(code(try_link(t, &c, link("over", true, None)).await), InvalidRequest);
    assert_eq!(documents(t).await, 2 + ways + ends);
    assert_eq!(t.send(&c, "a b c").await[2].copies, Some((ways * ends) as u32));
    t.reopen().await;
    assert_eq!(t.take(&last.unwrap()).await, vec!["a b c"; ways].join(" "));
}

pub async fn a_long_body_lasts_as_long_as_any_of_its_copies(t: &mut Fixture) {
    let (queue, body) = (t.queue(Standard).await, "x".repeat(20_000));
    let (first, second) = (copy(t, &queue, "first", None).await, copy(t, &queue, "second", None).await);
    let message = NewMessage { body: body.clone().into(), ..elaborate() }.replacing("key");
    t.send_all(&queue, [message.clone(), plain("short"), message.clone()]).await;
    assert_content(&t.store.find_key(&queue, "key").await.unwrap(), &message);
    assert_eq!(t.drain(&queue).await.len(), body.len() + " short".len());
    t.store.unsubscribe(&queue, &name("first")).await.unwrap();
    t.reopen().await;
    assert_eq!(code(t.store.stats(&first).await), QueueNotFound);
    assert_eq!(t.held(&second).await, format!("{body} short {body}"));
    assert_content(&t.peek(&second).await[2], &message);
}

pub async fn a_subscription_comes_and_goes_whole(t: &mut Fixture) {
    let queue = t.create("jobs", Standard, Settings::default()).await;
    let taken = t.create("c-backlog-dead", Standard, Settings::default()).await;
    let backlog = copy(t, &queue, "a", None).await;
    copy(t, &queue, "b", None).await;
    assert_eq!(code(try_link(t, &queue, link("c", true, None)).await), QueueExists);
    assert_eq!(code(try_link(t, &queue, link("a", true, None)).await), Conflict);
    t.store.delete_queue(&taken).await.unwrap();
    assert_eq!(code(try_link(t, &queue, link("c", true, Some(&taken))).await), QueueNotFound);
    assert_eq!(code(try_link(t, &queue, link("c", true, Some(&backlog))).await), InvalidRequest);
    assert_eq!(code(try_link(t, &backlog, link("c", true, None)).await), InvalidRequest);
    assert_eq!(code(t.store.delete_queue(&backlog).await), InvalidRequest);

    t.store.unsubscribe(&queue, &name("a")).await.unwrap();
    assert_eq!(code(t.store.unsubscribe(&queue, &name("a")).await), SubscriptionNotFound);
    t.reopen().await;
    assert_eq!((&*names(t, false).await, documents(t).await), ("jobs", 1));
    assert_eq!(names(t, true).await, "b-backlog b-backlog-dead jobs");
    t.store.delete_queue(&queue).await.unwrap();
    t.reopen().await;
    assert_eq!((&*names(t, true).await, documents(t).await), ("", 0));
}

pub async fn a_backlog_follows_its_queues_settings_and_has_its_own_dead_letters(t: &mut Fixture) {
    let topic = t.queue_with(Broadcast, |settings| settings.max_receives = Some(1)).await;
    let backlog = copy(t, &topic, "hook", None).await;
    let dead = t.store.queue(&t.project, "hook-backlog-dead").await.unwrap();
    t.send(&topic, "a").await;
    t.fail_all(&backlog, "500").await;
    assert_eq!(t.held(&dead).await, "a");
    t.redrive(&dead, RedrivePlan::default()).await;
    t.update(&backlog, |settings| settings.max_receives = Some(9)).await;
    t.update(&topic, |settings| settings.paused = true).await;
    assert_eq!((&*t.take(&backlog).await, &*t.held(&backlog).await), ("", "a"));
    assert_eq!(t.update(&backlog, |_| {}).await.settings.max_receives, Some(9));
}

pub async fn an_export_carries_subscriptions_and_an_import_refuses_a_cycle(t: &mut Fixture) {
    let (topic, target) = (t.queue(Broadcast).await, t.queue(Standard).await);
    let backlog = copy(t, &topic, "hook", None).await;
    copy(t, &topic, "on", Some(&target)).await;
    t.send(&topic, "a").await;
    let items: Vec<_> = t.store.export(None, false).await.unwrap().try_collect().await.unwrap();
    let mut circular = items.clone();
    for item in &mut circular {
        if let snapshot::Item::Queue { definition, .. } = item
            && definition.id == target.id
        {
            definition.links.push(link("back", false, Some(&topic)));
        }
    }
    let other = t.another().await;
    assert_eq!(code(other.store.import(stream::iter(circular).map(Ok).boxed()).await), InvalidRequest);
    other.store.import(stream::iter(items).map(Ok).boxed()).await.unwrap();
    other.send(&topic, "b").await;
    assert_eq!([other.held(&backlog).await, other.held(&target).await], ["a b", "a b"]);
    assert_eq!(documents(&other).await, 2);
}
