use serde_json::json;

use crate::harness::*;

const GONE: &str = "Message does not exist or is not available for visibility timeout change.";

#[tokio::test]
async fn a_malformed_or_foreign_handle_is_invalid() {
    let sqs = Sqs::start().await;
    let (queue, other) = (sqs.standard().await, sqs.create("other", json!({})).await);
    other.send("a").await;
    for message in [json!({"ReceiptHandle": "garbage"}), other.receive_one().await] {
        let expected =
            format!("The input receipt handle {} is not a valid receipt handle.", message["ReceiptHandle"]);
        queue.delete(&message).await.fails(404, "ReceiptHandleIsInvalid", &expected);
        queue.hide(&message, 0).await.fails(404, "ReceiptHandleIsInvalid", &expected);
    }
    assert_eq!(other.counts().await, [0, 1, 0]);
    assert!(queue.delete(&json!({"ReceiptHandle": "é".repeat(500_000)})).await.text.len() < 5000);
    queue.call("DeleteMessage", json!({})).await.lacks("ReceiptHandle");
}

#[tokio::test]
async fn any_handle_of_a_standard_message_works() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    queue.send("a").await;
    let first = queue.receive_one().await;
    sqs.advance(30);
    queue.hide(&first, 5).await.ok();
    assert_eq!(queue.counts().await, [0, 1, 0]);
    sqs.advance(5);
    queue.receive_one().await;
    queue.hide(&first, 0).await.ok();
    assert_eq!(queue.counts().await, [1, 0, 0]);
    for _ in 0..2 {
        queue.delete(&first).await.ok();
        assert_eq!(queue.counts().await, [0, 0, 0]);
    }
    queue.hide(&first, 5).await.bad_value("ReceiptHandle", text(&first["ReceiptHandle"]), GONE);
}

#[tokio::test]
async fn only_the_current_handle_of_a_fifo_message_works() {
    let sqs = Sqs::start().await;
    let queue = sqs.fifo().await;
    queue.send_to("g", "a").await;
    let first = queue.receive_one().await;
    let has_expired = async || {
        for refusal in [queue.delete(&first).await, queue.hide(&first, 5).await] {
            refusal.bad_value(
                "ReceiptHandle",
                text(&first["ReceiptHandle"]),
                "The receipt handle has expired.",
            );
        }
    };
    sqs.advance(30);
    has_expired().await;
    let second = queue.receive_one().await;
    has_expired().await;
    queue.hide(&second, 100).await.ok();
    sqs.advance(99);
    queue.delete(&second).await.ok();
    queue.delete(&second).await.ok();
    assert_eq!(queue.counts().await, [0, 0, 0]);
}

#[tokio::test]
async fn a_new_timeout_counts_from_the_call_and_is_then_forgotten() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    queue.send("a").await;
    let message = queue.receive_one().await;
    sqs.advance(20);
    queue.hide(&message, 100).await.ok();
    for (seconds, expected) in [(99, 0), (1, 1), (30, 1)] {
        sqs.advance(seconds);
        assert_eq!(queue.receive().await.len(), expected);
    }
}

#[tokio::test]
async fn one_delivery_stays_hidden_for_twelve_hours_at_most() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    queue.send("a").await;
    let message = queue.receive_one().await;
    queue.hide(&message, 43200).await.ok();
    sqs.advance(200);
    queue.hide(&message, 43000).await.ok();
    let reason = "Total VisibilityTimeout for the message is beyond the limit [43200 seconds]";
    queue.hide(&message, 43001).await.bad_value("VisibilityTimeout", 43001, reason);
    for seconds in [-1, 43201] {
        assert_eq!(queue.hide(&message, seconds).await.code(), INVALID);
    }
    let no_timeout = json!({"ReceiptHandle": message["ReceiptHandle"]});
    queue.call("ChangeMessageVisibility", no_timeout).await.lacks("VisibilityTimeout");
}
