use serde_json::{Value, json};

use crate::harness::*;

async fn send_as(queue: &Queue<'_>, group: &str, id: &str) -> Answer {
    queue
        .call(
            "SendMessage",
            json!({"MessageBody": "a", "MessageGroupId": group, "MessageDeduplicationId": id}),
        )
        .await
}

/// Whether two groups may use the deduplication ID `id` side by side.
async fn is_scoped_by_group(queue: &Queue<'_>, id: &str) -> bool {
    send_as(queue, "one", id).await.ok()["MessageId"] != send_as(queue, "two", id).await.ok()["MessageId"]
}

#[tokio::test]
async fn a_send_needs_good_ids() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs.fifo", json!({"FifoQueue": "true"})).await;
    queue
        .call("SendMessage", json!({"MessageBody": "a", "MessageDeduplicationId": "d"}))
        .await
        .lacks("MessageGroupId");
    queue.call("SendMessage", json!({"MessageBody": "a", "MessageGroupId": "g"})).await.fails(
        400,
        INVALID,
        "The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly",
    );
    let rule = "can only include alphanumeric and punctuation characters. 1 to 128 in length.";
    for bad in ["", "a b", "é", &"a".repeat(129)] {
        send_as(&queue, bad, "d").await.bad_value("MessageGroupId", bad, &format!("MessageGroupId {rule}"));
        send_as(&queue, "g", bad).await.bad_value(
            "MessageDeduplicationId",
            bad,
            &format!("MessageDeduplicationId {rule}"),
        );
    }
    let punctuation: String = ('!'..='~').collect();
    send_as(&queue, &punctuation, &"a".repeat(128)).await.ok();
    assert_eq!(queue.receive_one().await["Attributes"]["MessageGroupId"], punctuation);
}

#[tokio::test]
async fn only_the_queue_can_delay() {
    let sqs = Sqs::start().await;
    let queue = sqs.fifo().await;
    queue.set(json!({"DelaySeconds": "5"})).await.ok();
    let send = async |delay| {
        queue
            .call("SendMessage", json!({"MessageBody": "a", "MessageGroupId": "g", "DelaySeconds": delay}))
            .await
    };
    send(2).await.bad_value(
        "DelaySeconds",
        2,
        "The request include parameter that is not valid for this queue type.",
    );
    send(0).await.ok();
    assert_eq!(queue.counts().await, [0, 0, 1]);
}

#[tokio::test]
async fn a_repeat_answers_as_the_first_did_for_five_minutes() {
    let sqs = Sqs::start().await;
    let queue = sqs.fifo().await;
    let first = queue.send_to("g", "abc").await;
    let message = queue.receive_one().await;
    let content_id = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(message["Attributes"]["MessageDeduplicationId"], content_id);
    assert_eq!(message["Attributes"]["SequenceNumber"], first["SequenceNumber"]);
    queue.delete(&message).await.ok();
    sqs.advance(299);
    assert_eq!(queue.send_to("g", "abc").await, first);
    assert_eq!(send_as(&queue, "g", content_id).await.ok()["MessageId"], first["MessageId"]);
    assert_eq!(queue.counts().await, [0, 0, 0]);

    sqs.advance(1);
    let later = queue.send_to("g", "abc").await;
    let numbers = [&first, &later].map(|sent| text(&sent["SequenceNumber"]));
    assert!(numbers[0] < numbers[1] && numbers.iter().all(|number| number.len() == 20), "{numbers:?}");
    queue.call("PurgeQueue", json!({})).await.ok();
    assert_ne!(queue.send_to("g", "abc").await["MessageId"], later["MessageId"]);
}

#[tokio::test]
async fn a_changed_scope_applies_at_once() {
    let sqs = Sqs::start().await;
    let queue = sqs.fifo().await;
    assert!(!is_scoped_by_group(&queue, "before").await);
    queue.set(json!({"DeduplicationScope": "messageGroup"})).await.ok();
    assert!(is_scoped_by_group(&queue, "after").await);
}

#[tokio::test]
async fn in_strict_mode_a_changed_scope_applies_a_minute_late() {
    let sqs = Sqs::strict().await;
    let queue = sqs.fifo().await;
    for (scope, by_group) in [("messageGroup", true), ("queue", false)] {
        queue.set(json!({"DeduplicationScope": scope})).await.ok();
        assert_eq!(queue.attributes().await["DeduplicationScope"], scope);
        sqs.advance(59);
        assert_eq!(is_scoped_by_group(&queue, &format!("{scope}-soon")).await, !by_group);
        sqs.advance(1);
        assert_eq!(is_scoped_by_group(&queue, &format!("{scope}-late")).await, by_group);
    }
}

async fn three_in_flight<'a>(sqs: &'a Sqs) -> (Queue<'a>, Vec<Value>) {
    let queue = sqs.fifo().await;
    for body in ["1", "2", "3"] {
        queue.send_to("g", body).await;
    }
    let messages = queue.receive().await;
    (queue, messages)
}

#[tokio::test]
async fn a_group_yields_the_visible_run_at_its_head() {
    let sqs = Sqs::start().await;
    let (queue, messages) = three_in_flight(&sqs).await;
    queue.hide(&messages[1], 100).await.ok();
    sqs.advance(30);
    assert_eq!(bodies(&queue.receive().await), ["1"]);
}

#[tokio::test]
async fn a_hidden_head_shuts_its_group() {
    let sqs = Sqs::start().await;
    let (queue, messages) = three_in_flight(&sqs).await;
    for message in &messages[1..] {
        queue.hide(message, 0).await.ok();
    }
    assert!(queue.receive().await.is_empty());
    assert_eq!(queue.counts().await, [2, 1, 0]);
}

#[tokio::test]
async fn a_group_opens_when_its_last_claim_is_settled() {
    let sqs = Sqs::start().await;
    let (queue, messages) = three_in_flight(&sqs).await;
    queue.send_to("g", "4").await;
    for message in &messages {
        assert!(queue.receive().await.is_empty());
        queue.delete(message).await.ok();
    }
    queue.delete(&queue.receive_one().await).await.ok();
    queue.send_to("g", "5").await;
    assert_eq!(bodies(&queue.receive().await), ["5"]);
}

#[tokio::test]
async fn a_receive_empties_one_group_before_the_next() {
    let sqs = Sqs::start().await;
    let queue = sqs.fifo().await;
    for body in ["a1", "b1", "a2", "c1", "b2"] {
        queue.send_to(&body[..1], body).await;
    }
    assert_eq!(bodies(&queue.receive_with(json!({"MaxNumberOfMessages": 3})).await), ["a1", "a2", "b1"]);
    assert_eq!(bodies(&queue.receive().await), ["c1"]);
}

#[tokio::test]
async fn the_group_served_longest_ago_goes_first() {
    let sqs = Sqs::start().await;
    let queue = sqs.fifo().await;
    for body in ["a1", "a2", "b1", "b2"] {
        queue.send_to(&body[..1], body).await;
    }
    for expected in ["a1", "b1", "a2", "b2"] {
        let message = queue.receive_one().await;
        assert_eq!(message["Body"], expected);
        queue.delete(&message).await.ok();
    }
}

#[tokio::test]
async fn a_repeated_attempt_gives_the_same_handles_and_restarts_their_timeout() {
    let sqs = Sqs::start().await;
    let queue = sqs.fifo().await;
    queue.send_to("g", "a").await;
    let attempt = async |id| queue.receive_with(json!({"ReceiveRequestAttemptId": id})).await;
    let first = attempt("try").await;
    sqs.advance(20);
    assert_eq!((first.len(), &attempt("try").await), (1, &first));
    sqs.advance(20);
    assert!(attempt("other").await.is_empty());
    queue.hide(&first[0], 99).await.ok();
    assert!(attempt("try").await.is_empty());
    assert_eq!(queue.call("ReceiveMessage", json!({"ReceiveRequestAttemptId": "a b"})).await.code(), INVALID);
}

#[tokio::test]
async fn a_long_poll_wakes_for_a_freed_group() {
    let sqs = Sqs::start().await;
    let queue = sqs.fifo().await;
    queue.send_to("g", "1").await;
    let first = queue.receive_one().await;
    queue.send_to("g", "2").await;
    let (woken, _) = tokio::join!(queue.receive_with(json!({"WaitTimeSeconds": 20})), async {
        queue.counts().await;
        queue.delete(&first).await.ok()
    });
    assert_eq!(bodies(&woken), ["2"]);
}
