use super::*;

/// Of the topic's only subscription.
pub async fn dead_letter(server: &Sqs, topic: &str) -> Value {
    let listed = server.native_get(&format!("/queues/{topic}.topic/subscriptions")).await;
    let path = format!("/queues/{}/messages", text(&listed["subscriptions"][0]["deadLetterQueue"]));
    eventually(async || server.native_get(&path).await["messages"].get(0).cloned()).await
}

fn redrive_to(queue: &Queue<'_>) -> String {
    json!({ "deadLetterTargetArn": queue.arn }).to_string()
}

#[tokio::test]
async fn a_message_for_a_missing_queue_waits_as_a_dead_letter_and_can_be_redriven() {
    let server = Sqs::start().await;
    let topic = server.create_topic("news").await;
    topic.subscribe(&server.queue("jobs"), &[("RedrivePolicy", &redrive_to(&server.queue("missing")))]).await;
    let id = topic.publish("m", &[]).await;
    let letter = dead_letter(&server, "news").await;
    assert!(text(&letter["lastError"]).contains("\"jobs\" does not exist"), "{letter}");

    let queue = server.standard().await;
    server.native(&format!("/queues/{}-dead/redrive", text(&letter["sourceQueue"])), json!({})).await;
    let message = next_message(&queue).await;
    assert_eq!((&message["Body"], text(&envelope(&message)["MessageId"])), (&letter["body"], &*id));
}

#[tokio::test]
async fn dead_letters_cannot_be_sent_round_to_their_topic() {
    let server = Sqs::start().await;
    let (dead, topic) = (server.standard().await, server.create_topic("news").await);
    server.native("/queues/jobs/subscriptions", json!({"name": "back", "toQueue": "news.topic"})).await;
    let refused =
        topic.try_subscribe("sqs", &server.queue("gone").arn, &[("RedrivePolicy", &redrive_to(&dead))]).await;
    assert!(refused.status == 400 && refused.text.contains("cycle"), "{}", refused.text);
}

#[tokio::test]
async fn a_fifo_dead_letter_keeps_its_group_and_its_deduplication_id() {
    let server = Sqs::start().await;
    let (dead, topic) = (server.fifo().await, server.create_topic("news.fifo").await);
    let standard = redrive_to(&server.queue("standard"));
    topic.try_subscribe("sqs", &server.queue("gone.fifo").arn, &[("RedrivePolicy", &standard)]).await.is_invalid(
        "Attributes Reason: RedrivePolicy: must use a FIFO queue as DLQ for a FIFO Subscription to a FIFO Topic.",
    );
    topic.subscribe(&server.queue("gone.fifo"), &[("RedrivePolicy", &redrive_to(&dead))]).await;
    for id in ["1", "2", "3"] {
        topic.publish(id, &[("MessageGroupId", "g"), ("MessageDeduplicationId", id)]).await;
    }
    for id in ["1", "2", "3"] {
        let message = next_message(&dead).await;
        let shown = ["MessageGroupId", "MessageDeduplicationId", "ApproximateReceiveCount"];
        assert_eq!(shown.map(|name| text(&message["Attributes"][name])), ["g", id, "1"]);
        assert_eq!(envelope(&message)["SequenceNumber"], format!("1000000000000000{id}000"));
        dead.delete(&message).await.ok();
    }
}

#[tokio::test]
async fn eleven_attributes_fail_raw_delivery_alone() {
    let server = Sqs::start().await;
    let (raw, topic) = (server.fifo().await, server.create_topic("news.fifo").await);
    topic.subscribe(&raw, &[("RawMessageDelivery", "true")]).await;
    let mut form = format!("Action=PublishBatch&TopicArn={}", topic.arn);
    for (entry, attributes) in [(1, 10), (2, 11), (3, 0)] {
        let start = format!("&PublishBatchRequestEntries.member.{entry}");
        form.extend(
            ["Id", "Message", "MessageDeduplicationId"].map(|part| format!("{start}.{part}={entry}")),
        );
        form += &format!("{start}.MessageGroupId=g");
        for number in 1..=attributes {
            let parts = [&*format!("Name=a{number}"), "Value.DataType=Number", "Value.StringValue=1"];
            form.extend(parts.map(|part| format!("{start}.MessageAttributes.entry.{number}.{part}")));
        }
    }
    assert_eq!(server.query("/", &form).await.count("MessageId"), 3);
    let letter = dead_letter(&server, "news.fifo").await;
    assert!(
        letter["body"] == "2" && text(&letter["lastError"]).contains("at most 10 attributes"),
        "{letter}"
    );
    eventually(async || (raw.counts().await == [2, 0, 0]).then_some(())).await;
    assert_eq!(crate::harness::bodies(&raw.receive().await), ["1", "3"]);
}
