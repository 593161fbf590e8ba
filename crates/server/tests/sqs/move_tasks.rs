use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::harness::*;

const NOT_FOUND: &str = "ResourceNotFoundException";

/// Makes the queue `name`, and sends `count` messages through it to `dead`.
async fn poison<'a>(sqs: &'a Sqs, name: &str, dead: &Queue<'_>, count: usize) -> Queue<'a> {
    let source = sqs.create(name, dead.as_target(1)).await;
    for number in 0..count {
        source.send(&format!("{name}{number}")).await;
    }
    for _ in 0..2 {
        source.receive_with(json!({"MaxNumberOfMessages": 10, "VisibilityTimeout": 0})).await;
    }
    source
}

async fn start(sqs: &Sqs, parameters: Value) -> Answer {
    sqs.call("StartMessageMoveTask", parameters).await
}

async fn cancel(sqs: &Sqs, handle: &str) -> Answer {
    sqs.call("CancelMessageMoveTask", json!({"TaskHandle": handle})).await
}

/// The newest task, once its `field` is `value`.
async fn task_with(sqs: &Sqs, dead: &Queue<'_>, field: &str, value: Value) -> Value {
    eventually(async || {
        let mut listed = sqs.call("ListMessageMoveTasks", json!({"SourceArn": dead.arn})).await.ok();
        Some(listed["Results"][0].take()).filter(|task| task[field] == value)
    })
    .await
}

#[tokio::test]
async fn messages_go_back_to_their_own_sources_as_new_ones() {
    let sqs = Sqs::start().await;
    let dead = sqs.create("dead", json!({})).await;
    let (first, second) = (poison(&sqs, "a", &dead, 2).await, poison(&sqs, "b", &dead, 1).await);
    let before = dead.receive_with(json!({"VisibilityTimeout": 0})).await.remove(0);
    sqs.advance(7);
    start(&sqs, json!({"SourceArn": dead.arn})).await.ok();
    let expected = json!({
        "Status": "COMPLETED",
        "SourceArn": dead.arn,
        "ApproximateNumberOfMessagesMoved": 3,
        "ApproximateNumberOfMessagesToMove": 3,
        "StartedTimestamp": (START_SECONDS + 7) * 1000,
    });
    assert_eq!(task_with(&sqs, &dead, "Status", json!("COMPLETED")).await, expected);
    let back = first.receive().await;
    assert_eq!((bodies(&back), bodies(&second.receive().await)), (vec!["a0", "a1"], vec!["b0"]));
    assert_ne!(back[0]["MessageId"], before["MessageId"]);
    let attributes = &back[0]["Attributes"];
    assert_eq!(
        [&attributes["ApproximateReceiveCount"], &attributes["SentTimestamp"]],
        ["1", "1900000007000"]
    );
    assert!(attributes.get("DeadLetterQueueSourceArn").is_none());
}

#[tokio::test]
async fn a_slow_task_can_be_watched_and_cancelled() {
    let sqs = Sqs::start().await;
    let (dead, to) = (sqs.create("dead", json!({})).await, sqs.create("to", json!({})).await);
    poison(&sqs, "a", &dead, 4).await;
    let slowly = json!({"SourceArn": dead.arn, "DestinationArn": to.arn, "MaxNumberOfMessagesPerSecond": 1});
    let handle = start(&sqs, slowly.clone()).await.ok()["TaskHandle"].take();
    let decoded = String::from_utf8(STANDARD.decode(text(&handle)).unwrap()).unwrap();
    assert_eq!(
        [&decoded[..11], &decoded[47..]],
        [r#"{"taskId":""#, &format!(r#"","sourceArn":"{}"}}"#, dead.arn)]
    );
    let message = "There is already a task running. Only one active task is allowed for a source queue arn at a given time.";
    start(&sqs, slowly).await.fails(400, INVALID, message);

    sqs.advance(1);
    eventually(async || (to.counts().await[0] > 0).then_some(())).await;
    let running = task_with(&sqs, &dead, "Status", json!("RUNNING")).await;
    assert_eq!([&running["TaskHandle"], &running["DestinationArn"]], [&handle, &json!(to.arn)]);
    assert_eq!(running["MaxNumberOfMessagesPerSecond"], 1);
    let moved = cancel(&sqs, text(&handle)).await.ok()["ApproximateNumberOfMessagesMoved"].as_u64().unwrap();
    assert!((1..=2).contains(&moved), "{moved} moved in a second");
    assert!(task_with(&sqs, &dead, "Status", json!("CANCELLED")).await.get("TaskHandle").is_none());
    sqs.advance(10);
    assert_eq!([to.counts().await[0], dead.counts().await[0]], [moved, 4 - moved]);
    cancel(&sqs, text(&handle)).await.fails(400, INVALID, "Only active tasks can be cancelled.");

    start(&sqs, json!({"SourceArn": dead.arn})).await.ok();
    task_with(&sqs, &dead, "Status", json!("COMPLETED")).await;
    for (parameters, statuses) in [
        (json!({"SourceArn": dead.arn}), vec!["COMPLETED"]),
        (json!({"SourceArn": dead.arn, "MaxResults": 10}), vec!["COMPLETED", "CANCELLED"]),
    ] {
        let listed = sqs.call("ListMessageMoveTasks", parameters).await.ok();
        assert_eq!(
            listed["Results"].as_array().unwrap().iter().map(|task| &task["Status"]).collect::<Vec<_>>(),
            statuses
        );
    }
}

#[tokio::test]
async fn a_task_fails_when_its_destination_goes() {
    let sqs = Sqs::start().await;
    let (dead, to) = (sqs.create("dead", json!({})).await, sqs.create("to", json!({})).await);
    poison(&sqs, "a", &dead, 4).await;
    start(&sqs, json!({"SourceArn": dead.arn, "DestinationArn": to.arn, "MaxNumberOfMessagesPerSecond": 1}))
        .await
        .ok();
    to.call("DeleteQueue", json!({})).await.ok();
    sqs.advance(2);
    let task = task_with(&sqs, &dead, "Status", json!("FAILED")).await;
    assert_eq!(task["FailureReason"], NO_QUEUE);
    assert_eq!(task["ApproximateNumberOfMessagesMoved"], 4 - dead.counts().await[0]);
}

#[tokio::test]
async fn bad_requests_name_what_is_wrong() {
    let sqs = Sqs::start().await;
    let (dead, fifo, absent) =
        (sqs.create("dead", json!({})).await, sqs.fifo().await, sqs.queue("absent").arn);
    let no_such =
        |parameter| format!("The resource that you specified for the {parameter} parameter doesn't exist.");
    let plain = json!({"SourceArn": dead.arn});
    start(&sqs, plain.clone()).await.fails(
        400,
        INVALID,
        "Source queue must be configured as a Dead Letter Queue.",
    );
    poison(&sqs, "a", &dead, 1).await;
    start(&sqs, json!({})).await.lacks("SourceArn");
    start(&sqs, json!({"SourceArn": absent})).await.fails(404, NOT_FOUND, &no_such("SourceArn"));
    let nowhere = json!({"SourceArn": dead.arn, "DestinationArn": absent});
    start(&sqs, nowhere).await.fails(404, NOT_FOUND, &no_such("DestinationArn"));
    let no_arn = "You must use this format to specify the SourceArn: \
                  arn:<partition>:<service>:<region>:<account-id>:<resource-id>";
    let other_type = "The source queue and destination queue must be of the same queue type.";
    let same = "Source queue arn and destination queue arn cannot be the same.";
    let bad_rate = "Value for parameter MaxNumberOfMessagesPerSecond is invalid. \
                    Reason: You must enter a number that's between 1 and 500.";
    for (bad, message) in [
        (json!({"SourceArn": "dead"}), no_arn),
        (json!({"SourceArn": dead.arn, "DestinationArn": fifo.arn}), other_type),
        (json!({"SourceArn": dead.arn, "DestinationArn": dead.arn}), same),
        (json!({"SourceArn": dead.arn, "MaxNumberOfMessagesPerSecond": 0}), bad_rate),
        (json!({"SourceArn": dead.arn, "MaxNumberOfMessagesPerSecond": 501}), bad_rate),
    ] {
        start(&sqs, bad).await.fails(400, INVALID, message);
    }
    assert_eq!(sqs.call("ListMessageMoveTasks", plain).await.ok(), json!({"Results": []}));
    assert_eq!(
        sqs.call("ListMessageMoveTasks", json!({"SourceArn": dead.arn, "MaxResults": 11})).await.code(),
        INVALID
    );

    let handle =
        |arn: &str| STANDARD.encode(json!({"taskId": uuid::Uuid::max(), "sourceArn": arn}).to_string());
    cancel(&sqs, "nonsense").await.fails(400, INVALID, "Value for parameter TaskHandle is invalid.");
    cancel(&sqs, &handle(&absent)).await.fails(404, NOT_FOUND, &no_such("SourceArn"));
    cancel(&sqs, &handle(&dead.arn)).await.fails(404, NOT_FOUND, "Task does not exist.");
}
