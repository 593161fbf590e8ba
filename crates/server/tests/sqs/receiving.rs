use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn parameters_are_held_to_their_ranges() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    for (name, values, reason) in [
        ("MaxNumberOfMessages", [0, 11], "Must be between 1 and 10, if provided."),
        ("WaitTimeSeconds", [-1, 21], "Must be >= 0 and <= 20, if provided."),
        ("VisibilityTimeout", [-1, 43201], "Must be >= 0 and <= 43200, if provided."),
    ] {
        for value in values {
            queue.call("ReceiveMessage", json!({name: value})).await.bad_value(name, value, reason);
        }
    }
}

#[tokio::test]
async fn a_plain_receive_gives_one_bare_message() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let sent = queue.send("a").await;
    queue.send("b").await;
    let messages = queue.receive_with(json!({"ReceiveRequestAttemptId": "ignored here"})).await;
    assert_eq!(bodies(&messages), ["a"]);
    assert_eq!(keys(&messages[0]), ["Body", "MD5OfBody", "MessageId", "ReceiptHandle"]);
    assert_eq!(
        [&messages[0]["MessageId"], &messages[0]["MD5OfBody"]],
        [&sent["MessageId"], &sent["MD5OfMessageBody"]]
    );
}

#[tokio::test]
async fn a_timeout_on_the_call_holds_for_that_delivery_alone() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    queue.send("a").await;
    let first = queue.receive_with(json!({"VisibilityTimeout": 0})).await;
    let second = queue.receive_one().await;
    assert_ne!(first[0]["ReceiptHandle"], second["ReceiptHandle"]);
    sqs.advance(29);
    assert_eq!(queue.counts().await, [0, 1, 0]);
    queue.send("b").await;
    sqs.advance(1);
    assert_eq!(bodies(&queue.receive().await), ["a", "b"]);
}

#[tokio::test]
async fn a_long_poll_returns_with_the_first_message() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs", json!({"ReceiveMessageWaitTimeSeconds": "20"})).await;
    assert!(queue.receive_with(json!({"WaitTimeSeconds": 0})).await.is_empty());
    assert!(queue.receive_with(json!({"WaitTimeSeconds": 1})).await.is_empty());
    let (sent, _) = tokio::join!(queue.receive(), async {
        queue.counts().await;
        queue.send("a").await
    });
    assert_eq!(bodies(&sent), ["a"]);
    let (lapsed, ()) = tokio::join!(queue.receive(), async {
        queue.counts().await;
        sqs.advance(30)
    });
    assert_eq!(bodies(&lapsed), ["a"]);
}

#[tokio::test]
async fn retention_counts_from_the_send_and_takes_messages_in_flight() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs", json!({"VisibilityTimeout": "600"})).await;
    queue.send("a").await;
    queue.send("b").await;
    sqs.advance(59);
    let message = queue.receive_one().await;
    queue.set(json!({"MessageRetentionPeriod": "60"})).await.ok();
    assert_eq!(queue.counts().await, [1, 1, 0]);
    sqs.advance(1);
    assert_eq!(queue.counts().await, [0, 0, 0]);
    queue.delete(&message).await.ok();
    assert_eq!(queue.hide(&message, 5).await.code(), INVALID);
}

#[tokio::test]
async fn system_attributes_come_on_request() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs", json!({"VisibilityTimeout": "0"})).await;
    queue.send("a").await;
    sqs.advance(2);
    queue.receive_one().await;
    sqs.advance(2);
    let expected = json!({
        "SenderId": ACCOUNT,
        "SentTimestamp": format!("{START_SECONDS}000"),
        "ApproximateFirstReceiveTimestamp": format!("{}000", START_SECONDS + 2),
        "ApproximateReceiveCount": "2",
    });
    assert_eq!(
        queue.receive_with(json!({"MessageSystemAttributeNames": ["All"]})).await[0]["Attributes"],
        expected
    );
    let both = json!({"AttributeNames": ["SenderId"], "MessageSystemAttributeNames": ["SentTimestamp", "SequenceNumber"]});
    assert_eq!(keys(&queue.receive_with(both).await[0]["Attributes"]), ["SenderId", "SentTimestamp"]);
    assert!(
        queue.receive_with(json!({"AttributeNames": ["MessageGroupId"]})).await[0]
            .get("Attributes")
            .is_none()
    );
}

#[tokio::test]
async fn user_attributes_are_chosen_by_name_and_digested_as_returned() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs", json!({"VisibilityTimeout": "0"})).await;
    let string = |value| json!({"DataType": "String", "StringValue": value});
    let attributes = json!({"Hello": string("There"), "General": string("Kenobi"), "Help.Me": string("Me")});
    queue.call("SendMessage", json!({"MessageBody": "a", "MessageAttributes": attributes})).await.ok();
    let chosen = async |names| queue.receive_with(json!({"MessageAttributeNames": names})).await.remove(0);
    for everything in ["All", "*", ".*"] {
        assert_eq!(chosen(json!([everything])).await["MessageAttributes"], attributes);
    }
    assert_eq!(keys(&chosen(json!(["Hel.*"])).await["MessageAttributes"]), ["Hello", "Help.Me"]);
    assert_eq!(
        chosen(json!(["Hello", "Absent"])).await["MD5OfMessageAttributes"],
        "a311262e065454b75da111d535b8dacd"
    );
    for nothing in [json!([]), json!(["Hel", "hello", "Hel*"]), json!(["AWS.", "..a"])] {
        assert_eq!(keys(&chosen(nothing).await), ["Body", "MD5OfBody", "MessageId", "ReceiptHandle"]);
    }
}

#[tokio::test]
async fn a_short_poll_is_refused_with_120_000_in_flight() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let thousand = json!({"messages": vec![json!({"body": "a"}); 1000]});
    for _ in 0..120 {
        sqs.native("/queues/jobs/messages", thousand.clone()).await;
        let claim = sqs.http.post(format!("{}/v1/projects/default/queues/jobs/receive", sqs.url));
        answer(claim.json(&json!({"max": 1000}))).await;
    }
    queue.send("more").await;
    let refusal = queue.call("ReceiveMessage", json!({})).await;
    assert_eq!((refusal.status, refusal.code()), (403, "OverLimit"));
    queue.call("ReceiveMessage", json!({"WaitTimeSeconds": 1})).await.ok();
}
