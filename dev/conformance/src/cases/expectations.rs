//! Changes that destroy apply to what their caller saw.

use super::prelude::*;

fn copying(subscription: &str) -> Link {
    let backlog = Some(name(&format!("{subscription}-backlog")));
    Link::new(name(subscription), backlog, None)
}

pub async fn a_deletion_counts_the_messages_of_all_that_goes_with_it(t: &mut Fixture) {
    t.project = t.other_project().await;
    let (queue, elsewhere) = t.pair(Standard, 1).await;
    for subscription in ["a", "b"] {
        t.store.subscribe(&queue, copying(subscription), "{}".into(), None).await.unwrap();
    }
    let find = async |name| t.store.queue(&t.project, name).await.unwrap();
    let (backlog, own_dead) = (find("a-backlog").await, find("a-backlog-dead").await);
    t.send_all(&queue, [message("claimed"), delayed("late", 60)]).await;
    t.claim::<1>(&queue).await;
    t.send(&own_dead, "x").await;
    // Its dead letters now go to a queue that stays, and the one that it owns still goes.
    t.update(&backlog, dead_letters_to(&elsewhere.name, 1)).await;
    t.send(&elsewhere, "p q r s").await;

    let (a, at_most) = (name("a"), Expected::at_most);
    assert_eq!(code(t.store.delete_project_if(&t.project, at_most(10)).await), Conflict);
    assert_eq!(code(t.store.delete_queue_if(&queue, at_most(6)).await), Conflict);
    let refusal = t.store.unsubscribe_if(&queue, &a, at_most(2)).await.unwrap_err();
    assert!(refusal.code == Conflict && refusal.message.contains("now 3, not 2"), "{refusal}");
    t.reopen().await;
    assert_eq!(t.store.usage(&t.project).await.unwrap().messages, 11);

    t.store.unsubscribe_if(&queue, &a, at_most(3)).await.unwrap();
    t.store.delete_queue_if(&queue, at_most(4)).await.unwrap();
    t.store.delete_project_if(&t.project, at_most(5)).await.unwrap();
    assert_eq!(code(t.store.stats(&elsewhere).await), QueueNotFound);
}

pub async fn a_deletion_is_refused_once_the_queue_has_changed(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    let seen = |queue: &Queue| Expected { revision: Some(queue.revision), ..Expected::default() };
    t.store.subscribe(&queue, copying("a"), "{}".into(), None).await.unwrap();
    assert_eq!(code(t.store.delete_queue_if(&queue, seen(&queue)).await), Conflict);
    assert_eq!(code(t.store.unsubscribe_if(&queue, &name("a"), seen(&queue)).await), Conflict);
    let subscribed = t.store.queue(&t.project, queue.name.as_str()).await.unwrap();
    t.store.unsubscribe_if(&queue, &name("a"), seen(&subscribed)).await.unwrap();
    let changed = t.update(&queue, |settings| settings.delay_seconds = 1).await;
    t.store.delete_queue_if(&queue, seen(&changed)).await.unwrap();
}

pub async fn of_a_send_and_the_deletion_of_an_empty_queue_only_one_succeeds(t: &mut Fixture) {
    for round in 0..20 {
        let queue = t.queue(Standard).await;
        let send = t.store.send(Batch::new(&queue, vec![message("a")], None).unwrap());
        let delete = t.store.delete_queue_if(&queue, Expected::at_most(0));
        let (sent, deleted) = if round % 2 == 0 {
            tokio::join!(send, delete)
        } else {
            let (deleted, sent) = tokio::join!(delete, send);
            (sent, deleted)
        };
        assert_ne!(sent.is_ok(), deleted.is_ok(), "{sent:?} {deleted:?}");
    }
}

pub async fn a_bounded_purge_leaves_later_arrivals(t: &mut Fixture) {
    let queue = t.queue(Fifo).await;
    let so_far = async |t: &Fixture| {
        let before_seq = Some(t.store.stats(&queue).await.unwrap().next_seq);
        Filter { before_seq, ..Filter::default() }
    };
    let nothing = so_far(t).await;
    t.send(&queue, "a b").await;
    let first_two = so_far(t).await;
    t.send_one(&queue, with_dedup_id("c", "once")).await;
    t.reopen().await;
    assert_eq!(t.store.purge(&queue, &nothing).await, Ok(0));
    assert_eq!(t.store.purge(&queue, &first_two).await, Ok(2));
    assert!(t.send_one(&queue, with_dedup_id("c", "once")).await.duplicate);
    assert_eq!(t.held(&queue).await, "c");

    // With nothing to leave, it is a whole purge.
    assert_eq!(t.store.purge(&queue, &so_far(t).await).await, Ok(1));
    assert!(!t.send_one(&queue, with_dedup_id("c", "once")).await.duplicate);
    assert_eq!(t.store.purge(&queue, &first_two).await, Ok(0));
}

pub async fn an_id_with_a_limit_reaches_each_copy(t: &mut Fixture) {
    let (queue, target) = (t.queue(Standard).await, t.queue(Standard).await);
    for subscription in ["a", "b"] {
        let link = Link { to: Some(target.name.clone()), ..copying(subscription) };
        t.store.subscribe(&queue, link, "{}".into(), None).await.unwrap();
    }
    let queue = t.store.queue(&t.project, queue.name.as_str()).await.unwrap();
    let id = vec![t.send(&queue, "twice other").await[0].message_id];
    assert_eq!(t.store.purge(&target, &Filter { id, limit: Some(2), ..Filter::default() }).await, Ok(2));
    assert_eq!(t.held(&target).await, "other other");
}

pub async fn a_bounded_redrive_leaves_older_messages_that_died_later(t: &mut Fixture) {
    let (queue, dead) = t.pair(Standard, 1).await;
    t.send_all(&queue, [delayed("old", 5), message("shown")]).await;
    t.fail_all(&queue, "broken").await;
    let before_seq = Some(t.store.stats(&dead).await.unwrap().next_seq);
    t.advance(5);
    t.fail_all(&queue, "broken").await;
    let filter = Filter { before_seq, error_equals: Some("broken".into()), ..Filter::default() };
    assert_eq!(t.redrive(&dead, RedrivePlan { filter, ..RedrivePlan::default() }).await.moved, 1);
    assert_eq!([t.held(&queue).await, t.held(&dead).await], ["shown", "old"]);
}
