use serde_json::{Value, json};

use crate::harness::*;

async fn batch(queue: &Queue<'_>, action: &str, entries: Value) -> Answer {
    queue.call(action, json!({"Entries": entries})).await
}

fn ids(entries: &Value) -> Vec<&str> {
    entries.as_array().unwrap().iter().map(|entry| text(&entry["Id"])).collect()
}

/// The code and message of each entry that failed.
fn faults(reply: &Value) -> Vec<[&str; 2]> {
    reply["Failed"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| [text(&entry["Code"]), text(&entry["Message"])])
        .collect()
}

#[tokio::test]
async fn the_number_and_ids_of_entries_fail_the_whole_request() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let entry = |id: &str| json!({"Id": id, "MessageBody": "a", "ReceiptHandle": "h"});
    let bad_id = "A batch entry id can only contain alphanumeric characters, hyphens and underscores. \
                  It can be at most 80 letters long.";
    for action in ["SendMessageBatch", "DeleteMessageBatch", "ChangeMessageVisibilityBatch"] {
        let empty = format!("There should be at least one {action}RequestEntry in the request.");
        let too_many = "Maximum number of entries per request are 10. You have sent 11.";
        for (entries, code, message) in [
            (vec![], "EmptyBatchRequest", empty.as_str()),
            ((0..11).map(|id| entry(&id.to_string())).collect(), "TooManyEntriesInBatchRequest", too_many),
            (vec![entry("a"), entry("a.b")], "InvalidBatchEntryId", bad_id),
            (vec![entry("")], "InvalidBatchEntryId", bad_id),
            (vec![entry(&"a".repeat(81))], "InvalidBatchEntryId", bad_id),
            (vec![entry("a"), entry("b"), entry("a")], "BatchEntryIdsNotDistinct", "Id a repeated."),
        ] {
            batch(&queue, action, json!(entries)).await.fails(
                400,
                &format!("AWS.SimpleQueueService.{code}"),
                message,
            );
        }
        batch(&queue, action, json!([entry("a"), {}])).await.lacks(&format!("{action}RequestEntry.2.Id"));
    }
    let million = format!(r#"{{"QueueUrl":"jobs","Entries":[{}{{}}]}}"#, "{},".repeat(999_999));
    assert!(sqs.call("SendMessageBatch", million).await.text.contains("You have sent 1000000."));
    assert_eq!(queue.counts().await, [0, 0, 0]);
}

#[tokio::test]
async fn a_batch_holds_one_mebibyte_in_all() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let halves = |extra: usize| json!([{"Id": "a", "MessageBody": "x".repeat(1 << 19)}, {"Id": "b", "MessageBody": "x".repeat((1 << 19) + extra)}]);
    assert_eq!(keys(&batch(&queue, "SendMessageBatch", halves(0)).await.ok()), ["Successful"]);
    let message = "Batch requests cannot be longer than 1048576 bytes. You have sent 1048577 bytes.";
    batch(&queue, "SendMessageBatch", halves(1)).await.fails(
        400,
        "AWS.SimpleQueueService.BatchRequestTooLong",
        message,
    );
}

#[tokio::test]
async fn other_faults_fail_only_their_entry() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs", json!({"MaximumMessageSize": "1024"})).await;
    let entries = json!([
        {"Id": "large", "MessageBody": "x".repeat(1025)},
        {"Id": "one", "MessageBody": "1"},
        {"Id": "control", "MessageBody": "\u{1}"},
        {"Id": "two", "MessageBody": "2"},
    ]);
    let reply = batch(&queue, "SendMessageBatch", entries).await.ok();
    let message =
        "One or more parameters cannot be validated. Reason: Message must be shorter than 1024 bytes.";
    assert_eq!(
        reply["Failed"][0],
        json!({"Id": "large", "SenderFault": true, "Code": INVALID, "Message": message})
    );
    assert_eq!(reply["Failed"][1]["Code"], "InvalidMessageContents");
    assert_eq!(ids(&reply["Successful"]), ["one", "two"]);
    let stored = queue.receive().await;
    assert_eq!(bodies(&stored), ["1", "2"]);
    assert_eq!(reply["Successful"][1]["MessageId"], stored[1]["MessageId"]);
}

#[tokio::test]
async fn some_faults_have_other_words_in_an_entry() {
    let sqs = Sqs::start().await;
    let entries = json!([
        {"Id": "a"},
        {"Id": "b", "MessageBody": ""},
        {"Id": "c", "MessageBody": "c", "MessageDeduplicationId": "c"},
    ]);
    let reply = batch(&sqs.standard().await, "SendMessageBatch", entries).await.ok();
    assert_eq!(keys(&reply), ["Failed"]);
    let expected = [
        [
            "MissingParameter",
            "The request must contain the parameter SendMessageBatchRequestEntry.1.MessageBody.",
        ],
        ["EmptyValue", "No Value Found for SendMessageBatchRequestEntry.2.MessageBody."],
        [INVALID, "The request include parameter that is not valid for this queue type"],
    ];
    assert_eq!(faults(&reply), expected);
}

#[tokio::test]
async fn a_fifo_batch_needs_its_ids_and_keeps_its_order() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs.fifo", json!({"FifoQueue": "true"})).await;
    let entry =
        |id| json!({"Id": id, "MessageBody": id, "MessageGroupId": "g", "MessageDeduplicationId": id});
    for (left_out, message) in [
        ("MessageGroupId", "The request must contain the parameter MessageGroupId."),
        (
            "MessageDeduplicationId",
            "The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly",
        ),
    ] {
        let mut lacking = entry("b");
        lacking[left_out].take();
        batch(&queue, "SendMessageBatch", json!([entry("a"), lacking])).await.fails(400, INVALID, message);
    }
    batch(&queue, "SendMessageBatch", json!(["z", "a", "m"].map(entry))).await.ok();
    assert_eq!(bodies(&queue.receive().await), ["z", "a", "m"]);
}

#[tokio::test]
async fn each_handle_of_a_batch_has_its_own_outcome() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    for body in ["a", "b", "c", "d"] {
        queue.send(body).await;
    }
    let handles: Vec<_> =
        queue.receive().await.iter().map(|message| message["ReceiptHandle"].clone()).collect();
    let entries = json!([{"Id": "bad", "ReceiptHandle": "?"}, {"Id": "a", "ReceiptHandle": handles[0]}]);
    let deleted = batch(&queue, "DeleteMessageBatch", entries).await.ok();
    assert_eq!(deleted["Successful"], json!([{"Id": "a"}]));
    assert_eq!(deleted["Failed"][0]["Code"], "ReceiptHandleIsInvalid");

    let entries = json!([
        {"Id": "b", "ReceiptHandle": handles[1], "VisibilityTimeout": 5},
        {"Id": "bad", "ReceiptHandle": handles[1], "VisibilityTimeout": -1},
        {"Id": "a", "ReceiptHandle": handles[0], "VisibilityTimeout": 5},
        {"Id": "c", "ReceiptHandle": handles[2], "VisibilityTimeout": 10},
        {"Id": "d", "ReceiptHandle": handles[3]},
    ]);
    let changed = batch(&queue, "ChangeMessageVisibilityBatch", entries).await.ok();
    assert_eq!(
        (ids(&changed["Successful"]), ids(&changed["Failed"])),
        (vec!["b", "c"], vec!["bad", "a", "d"])
    );
    let gone = "Message does not exist or is not available for visibility timeout change";
    let no_timeout = "The request must contain the parameter ChangeMessageVisibilityBatchRequestEntry.5.VisibilityTimeout.";
    assert_eq!(faults(&changed)[1..], [["ReceiptHandleIsInvalid", gone], ["MissingParameter", no_timeout]]);
    for expected in [vec![], vec!["b"], vec!["c"]] {
        assert_eq!(bodies(&queue.receive().await), expected);
        sqs.advance(5);
    }
}

#[tokio::test]
async fn a_query_batch_repeats_its_entries_with_no_wrapper() {
    let sqs = Sqs::start().await;
    sqs.standard().await.send("a").await;
    let handle = sqs.queue("jobs").receive_one().await["ReceiptHandle"].take();
    let form = format!(
        "Action=DeleteMessageBatch&QueueUrl=jobs\
         &DeleteMessageBatchRequestEntry.1.Id=a&DeleteMessageBatchRequestEntry.1.ReceiptHandle={}\
         &DeleteMessageBatchRequestEntry.99999999.Id=b&DeleteMessageBatchRequestEntry.99999999.ReceiptHandle=h",
        text(&handle)
    );
    assert_eq!(
        sqs.query("/", &form).await.element("DeleteMessageBatchResult"),
        "<DeleteMessageBatchResultEntry><Id>a</Id></DeleteMessageBatchResultEntry>\
         <BatchResultErrorEntry><Id>b</Id><SenderFault>true</SenderFault><Code>ReceiptHandleIsInvalid</Code>\
         <Message>The input receipt handle &quot;h&quot; is not a valid receipt handle.</Message></BatchResultErrorEntry>"
    );
}
