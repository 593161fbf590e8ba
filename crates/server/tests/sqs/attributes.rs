use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_new_queue_reads_back_as_on_aws() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let mut expected = json!({
        "QueueArn": queue.arn,
        "ApproximateNumberOfMessages": "0",
        "ApproximateNumberOfMessagesNotVisible": "0",
        "ApproximateNumberOfMessagesDelayed": "0",
        "CreatedTimestamp": START_SECONDS.to_string(),
        "LastModifiedTimestamp": START_SECONDS.to_string(),
        "VisibilityTimeout": "30",
        "MaximumMessageSize": "1048576",
        "MessageRetentionPeriod": "345600",
        "DelaySeconds": "0",
        "ReceiveMessageWaitTimeSeconds": "0",
        "SqsManagedSseEnabled": "false",
    });
    assert_eq!(queue.attributes().await, expected);

    let fifo = sqs.create("jobs.fifo", json!({"FifoQueue": "true"})).await;
    expected["QueueArn"] = json!(fifo.arn);
    expected["FifoQueue"] = json!("true");
    expected["ContentBasedDeduplication"] = json!("false");
    expected["DeduplicationScope"] = json!("queue");
    expected["FifoThroughputLimit"] = json!("perQueue");
    assert_eq!(fifo.attributes().await, expected);

    sqs.advance(9);
    queue.set(json!({"DelaySeconds": "1"})).await.ok();
    let changed = queue.attributes().await;
    assert_eq!(changed["CreatedTimestamp"], START_SECONDS.to_string());
    assert_eq!(changed["LastModifiedTimestamp"], (START_SECONDS + 9).to_string());
}

#[tokio::test]
async fn numbers_are_held_to_their_ranges() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs", json!({"KmsMasterKeyId": "key"})).await;
    for (name, least, most) in [
        ("VisibilityTimeout", 0, 43200),
        ("DelaySeconds", 0, 900),
        ("ReceiveMessageWaitTimeSeconds", 0, 20),
        ("MaximumMessageSize", 1024, 1048576),
        ("MessageRetentionPeriod", 60, 1209600),
        ("KmsDataKeyReusePeriodSeconds", 60, 86400),
    ] {
        for good in [least, most].map(|number: i32| number.to_string()) {
            queue.set(json!({name: good})).await.ok();
            assert_eq!(queue.attributes().await[name], good);
        }
        for bad in [&(least - 1).to_string(), &(most + 1).to_string(), "", "1.5", "many"] {
            let message = format!("Invalid value for the parameter {name}.");
            queue.set(json!({name: bad})).await.fails(400, "InvalidAttributeValue", &message);
            sqs.try_create("new", json!({name: bad})).await.fails(400, "InvalidAttributeValue", &message);
        }
    }
}

#[tokio::test]
async fn a_delay_may_outlast_the_retention() {
    let sqs = Sqs::start().await;
    let queue = sqs.create("jobs", json!({"DelaySeconds": "900", "MessageRetentionPeriod": "60"})).await;
    queue.send("a").await;
    queue.call("SendMessage", json!({"MessageBody": "b", "DelaySeconds": 61})).await.ok();
    assert_eq!(queue.counts().await, [0, 0, 2]);
}

#[tokio::test]
async fn unknown_names_are_refused_and_unset_ones_skipped() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let get = async |names| queue.call("GetQueueAttributes", json!({"AttributeNames": names})).await;
    assert_eq!(
        get(json!(["Policy", "DelaySeconds"])).await.ok(),
        json!({"Attributes": {"DelaySeconds": "0"}})
    );
    assert_eq!(get(json!(["RedrivePolicy"])).await.ok(), json!({}));
    get(json!(["All", "Colour"])).await.fails(400, "InvalidAttributeName", "Unknown Attribute Colour.");
    for name in ["Colour", "QueueArn", "All", "deadLetterTargetArn"] {
        let refusal = queue.set(json!({"DelaySeconds": "9", name: "1"})).await;
        refusal.fails(400, "InvalidAttributeName", &format!("Unknown Attribute {name}."));
    }
    assert_eq!(queue.attributes().await["DelaySeconds"], "0");
}

#[tokio::test]
async fn fifo_attributes_belong_to_fifo_queues() {
    let sqs = Sqs::start().await;
    let (standard, fifo) = (sqs.standard().await, sqs.fifo().await);
    let only_fifo = |name| format!("You can specify the {name} only when FifoQueue is set to true.");
    for (name, value, message) in [
        ("FifoQueue", "false", "Unknown Attribute FifoQueue.".into()),
        ("ContentBasedDeduplication", "true", "Unknown Attribute ContentBasedDeduplication.".into()),
        ("DeduplicationScope", "queue", only_fifo("DeduplicationScope")),
        ("FifoThroughputLimit", "perQueue", only_fifo("FifoThroughputLimit")),
    ] {
        standard.set(json!({name: value})).await.fails(400, "InvalidAttributeName", &message);
        sqs.try_create("new", json!({name: value})).await.fails(400, "InvalidAttributeName", &message);
    }

    fifo.set(json!({"FifoQueue": "true", "ContentBasedDeduplication": "False"})).await.ok();
    assert_eq!(fifo.attributes().await["ContentBasedDeduplication"], "false");
    let message = "Invalid value for the parameter FifoQueue. Reason: Modifying queue type is not supported.";
    fifo.set(json!({"FifoQueue": "false"})).await.fails(400, "InvalidAttributeValue", message);
    for bad in [
        json!({"FifoThroughputLimit": "perMessageGroupId"}),
        json!({"DeduplicationScope": "group"}),
        json!({"ContentBasedDeduplication": "yes"}),
    ] {
        assert_eq!(fifo.set(bad).await.code(), "InvalidAttributeValue");
    }
    fifo.set(json!({"FifoThroughputLimit": "perMessageGroupId", "DeduplicationScope": "messageGroup"}))
        .await
        .ok();
    let all = fifo.attributes().await;
    assert_eq!(
        [&all["FifoThroughputLimit"], &all["DeduplicationScope"]],
        ["perMessageGroupId", "messageGroup"]
    );
    assert_eq!(fifo.set(json!({"DeduplicationScope": "queue"})).await.code(), "InvalidAttributeValue");
}

#[tokio::test]
async fn the_two_kinds_of_encryption_exclude_each_other() {
    let sqs = Sqs::start().await;
    let queue = sqs.standard().await;
    let after = async |attributes| {
        queue.set(attributes).await.ok();
        let names = ["KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds", "SqsManagedSseEnabled"];
        queue.call("GetQueueAttributes", json!({"AttributeNames": names})).await.ok()["Attributes"].take()
    };
    let with_key = json!({"KmsMasterKeyId": "alias/k", "KmsDataKeyReusePeriodSeconds": "300", "SqsManagedSseEnabled": "false"});
    assert_eq!(after(json!({"KmsMasterKeyId": "alias/k"})).await, with_key);
    assert_eq!(after(json!({"KmsMasterKeyId": ""})).await, json!({"SqsManagedSseEnabled": "false"}));
    assert_eq!(after(json!({"KmsMasterKeyId": "alias/k"})).await, with_key);
    assert_eq!(after(json!({"SqsManagedSseEnabled": "True"})).await, json!({"SqsManagedSseEnabled": "true"}));
    queue.set(json!({"KmsMasterKeyId": "alias/k", "SqsManagedSseEnabled": "true"})).await.fails(
        400,
        "InvalidAttributeName",
        "You can use one type of server-side encryption (SSE) at one time. You can either enable KMS SSE or SQS SSE.",
    );
}
