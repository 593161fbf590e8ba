//! Subscriptions that take only some messages.

use std::sync::Arc;

use futures_util::future::join_all;

use super::broadcasts::hear;
use super::copies::{copy, copy_with, forward_all, relink};
use super::prelude::*;
use super::projects::{assert_capped, set_limit};
use super::repeats::send_as;
use super::snapshots::exported_copy;

fn policy(text: &str, scope: FilterScope) -> Option<Arc<FilterPolicy>> {
    FilterPolicy::parse(text, scope).unwrap().map(Arc::new)
}

/// Takes the words that have any of these letters.
pub(super) fn with_any_of(letters: &str) -> Option<Arc<FilterPolicy>> {
    let items: Vec<_> = letters.chars().map(|letter| format!(r#"{{"wildcard":"*{letter}*"}}"#)).collect();
    policy(&format!(r#"{{"word":[{}]}}"#, items.join(",")), FilterScope::Attributes)
}

/// With its body as an attribute too.
pub(super) fn labelled(mut message: NewMessage) -> NewMessage {
    message.attributes.insert("word".into(), Attribute::string(&*message.body));
    message
}

fn words(words: &str) -> Vec<NewMessage> {
    words.split(' ').map(plain).map(labelled).collect()
}

async fn filtered(t: &Fixture, queue: &Queue, letters: &str, to: Option<&Queue>) -> Arc<Queue> {
    copy_with(t, queue, letters, to, |link| link.filter = with_any_of(letters)).await
}

fn copies(sent: &[Sent]) -> Vec<Option<u32>> {
    sent.iter().map(|sent| sent.copies).collect()
}

/// How many went straight on, and how many its filter passed over.
async fn passed(t: &Fixture, backlog: &Queue) -> [u64; 2] {
    let stats = t.stats(backlog).await;
    [stats.passed_on, stats.passed_over]
}

pub async fn each_subscription_gets_its_own_selection_and_counts_the_rest(t: &mut Fixture) {
    let (topic, target) = (t.queue(Broadcast).await, t.queue(Fifo).await);
    let (a, b) = (filtered(t, &topic, "a", None).await, filtered(t, &topic, "b", Some(&target)).await);
    let z = filtered(t, &topic, "z", Some(&target)).await;
    let sent = t.send_all(&topic, words("a1 x b1 ab x x x x x a2")).await;
    assert_eq!(copies(&sent), [1, 0, 1, 2, 0, 0, 0, 0, 0, 1].map(Some));
    assert_eq!(copies(&t.send_all(&topic, words("x")).await), [Some(0)]);
    assert_eq!([passed(t, &a).await, passed(t, &b).await, passed(t, &z).await], [[0, 8], [2, 9], [0, 11]]);
    assert_eq!(t.store.stats(&target).await.unwrap().totals.sent, 2);

    t.reopen().await;
    for t in [&exported_copy(t).await, t] {
        t.send_all(&topic, words("z1 a3")).await;
        assert_eq!([t.drain(&a).await, t.drain(&target).await], ["a1 ab a2 a3", "b1 ab z1"]);
        assert_eq!(t.store.usage(&t.project).await.unwrap().bytes, 0);
    }
}

pub async fn a_filter_on_the_body_passes_over_what_is_no_json_object(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    let large = policy(r#"{"order":{"total":[{"numeric":[">",9]}]}}"#, FilterScope::Body);
    let backlog = copy_with(t, &queue, "large", None, |link| link.filter = large).await;
    t.send(&queue, r#"{"order":{"total":9}} {"order":{"total":10}} 10 {"order""#).await;
    assert_eq!((&*t.held(&backlog).await, t.counts(&queue).await), (r#"{"order":{"total":10}}"#, [4, 0, 0]));
}

pub async fn filters_in_a_chain_narrow_each_other_and_hold_for_live_readers(t: &mut Fixture) {
    let (topic, inner, target) =
        (t.queue(Broadcast).await, t.queue(Broadcast).await, t.queue(Standard).await);
    filtered(t, &topic, "a", Some(&inner)).await;
    let second = filtered(t, &inner, "b", Some(&target)).await;
    filtered(t, &topic, "c", Some(&target)).await;
    let mut reader = t.store.listen(&inner).await.unwrap();
    assert_eq!(copies(&t.send_all(&topic, words("b a abc c ab")).await), [0, 1, 3, 1, 2].map(Some));
    assert_eq!((&*bodies(&hear(&mut reader, 3).await), passed(t, &second).await), ("a abc ab", [2, 1]));
    drop(reader);
    t.reopen().await;
    assert_eq!(t.take(&target).await, "abc ab abc c");
}

pub async fn sends_that_race_keep_their_own_verdicts(t: &mut Fixture) {
    let topic = t.queue(Broadcast).await;
    let backlog = filtered(t, &topic, "a", None).await;
    let batches = ["a", "x x x", "x a x", "a a a a a", "x"].repeat(8);
    let replies = join_all(batches.iter().map(|batch| t.send_all(&topic, words(batch)))).await;
    for (batch, sent) in batches.iter().zip(replies) {
        assert_eq!(copies(&sent), Vec::from_iter(batch.split(' ').map(|word| Some((word == "a").into()))));
    }
    assert_eq!((t.held(&backlog).await, passed(t, &backlog).await), (["a"; 56].join(" "), [0, 48]));
}

pub async fn a_batch_is_judged_by_the_filter_of_the_moment_that_it_is_stored(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    let unlinked = Batch::new(&queue, words("a1 b1"), None).unwrap();
    let backlog = filtered(t, &queue, "a", None).await;
    t.store.send(unlinked).await.unwrap();
    relink(t, &queue, "a", |link| link.filter = with_any_of("b")).await;
    t.send_all(&queue, words("a2 b2")).await;
    relink(t, &queue, "a", |link| link.filter = None).await;
    t.reopen().await;
    t.send_all(&queue, words("a3 b3")).await;
    assert_eq!(t.held(&backlog).await, "a1 b2 a3 b3");
}

pub async fn a_duplicate_is_neither_copied_nor_passed_over(t: &mut Fixture) {
    let (ordered, keyed) = (t.queue(Fifo).await, t.queue(Standard).await);
    let marks: [fn(&str) -> NewMessage; 2] =
        [|word| with_dedup_id(word, word), |word| plain(word).keyed(word)];
    for ((queue, letters), mark) in [(&ordered, "a"), (&keyed, "ab")].into_iter().zip(marks) {
        let backlog = filtered(t, queue, letters, None).await;
        let sent = t.send_all(queue, "x x a1 a1 y a2".split(' ').map(mark).map(labelled)).await;
        assert_eq!(copies(&sent), [Some(0), None, Some(1), None, Some(0), Some(1)]);
        assert_eq!(copies(&t.send_all(queue, ["x", "a1"].map(mark).map(labelled)).await), [None; 2]);
        assert_eq!(passed(t, &backlog).await, [0, 2]);
        t.reopen().await;
        assert_eq!([t.held(queue).await, t.held(&backlog).await], ["x a1 y a2", "a1 a2"]);
    }
}

pub async fn a_repeat_reports_its_copies_only_if_all_had_as_many(t: &mut Fixture) {
    let topic = t.queue(Broadcast).await;
    let backlog = filtered(t, &topic, "a", None).await;
    for (batch, expected) in [("a1 a2", Some(1)), ("a3 x", None), ("x y", Some(0))] {
        let send = async |t: &Fixture| {
            send_as(t, &topic, Repeat::IdempotencyKey(batch.replace(' ', "-")), words(batch)).await.unwrap()
        };
        let first = send(t).await;
        t.reopen().await;
        assert_eq!(
            send(t).await,
            Vec::from_iter(first.iter().map(|sent| Sent { copies: expected, ..*sent }))
        );
    }
    assert_eq!(t.held(&backlog).await, "a1 a2 a3");
}

pub async fn only_the_copies_that_are_made_count_toward_a_cap(t: &mut Fixture) {
    let topic = t.queue(Broadcast).await;
    let (a, b) = (filtered(t, &topic, "a", None).await, filtered(t, &topic, "b", None).await);
    set_limit(t, Limit::StoredMessages, 3).await;
    set_limit(t, Limit::StoredBytes, 1000).await;
    assert_capped(t.try_send(&topic, words("ab x ab")).await, Limit::StoredMessages);
    assert_capped(t.try_send(&topic, words(&"a".repeat(600))).await, Limit::StoredBytes);
    assert_eq!(passed(t, &a).await, [0, 0]);
    t.send_all(&topic, words(&format!("ab {} a", "x".repeat(2000)))).await;
    t.send_all(&topic, words("x")).await;
    assert_capped(t.try_send(&topic, words("b")).await, Limit::StoredMessages);
    assert_eq!([t.held(&a).await, t.held(&b).await], ["ab a", "ab"]);
}

pub async fn forwarded_messages_are_judged_by_their_own_contents(t: &mut Fixture) {
    let (first, second, topic) = (t.queue(Standard).await, t.queue(Standard).await, t.queue(Broadcast).await);
    let (backlog, all) = (filtered(t, &topic, "a", None).await, copy(t, &topic, "all", None).await);
    t.send_all(&first, words("a1 x1 a2 x2")).await;
    t.send_all(&second, words("x3 a3")).await;
    let ([a1, x1, a2, x2], [x3, a3]) = (t.claim(&first).await, t.claim(&second).await);
    t.ack(&a1).await;
    let messages = [a1, x3, x2, a3, a2, x1];
    let failures = t.settle_all(&messages.each_ref().map(handle), forward_all(&messages, &topic)).await;
    assert_eq!((&failures[..], passed(t, &backlog).await), (&[(0, MessageNotFound)][..], [0, 3]));
    t.reopen().await;
    let held = t.held(&backlog).await;
    // Messages of different queues have no order among them.
    assert!(held == "a2 a3" || held == "a3 a2", "{held}");
    assert_eq!(t.counts(&all).await, [5, 0, 0]);
}

pub async fn a_pending_subscription_gets_nothing_and_counts_nothing(t: &mut Fixture) {
    let topic = t.queue(Broadcast).await;
    let backlog = filtered(t, &topic, "a", None).await;
    relink(t, &topic, "a", |link| link.pending = true).await;
    t.reopen().await;
    assert_eq!(copies(&t.send_all(&topic, words("a1 x")).await), [Some(0); 2]);
    relink(t, &topic, "a", |link| link.pending = false).await;
    t.send_all(&topic, words("a2")).await;
    assert_eq!((&*t.held(&backlog).await, passed(t, &backlog).await), ("a2", [0, 0]));
}
