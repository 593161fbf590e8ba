use super::*;

#[tokio::test]
async fn bad_names_and_arns() {
    let server = Sqs::start().await;
    for name in ["", "a.b", "a.topic", "a.fifo", &"x".repeat(257)] {
        server.sns("CreateTopic", &[("Name", name)]).await.is_invalid("Topic Name");
    }
    server.create_topic(&"x".repeat(256)).await.subscribe(&server.standard().await, &[]).await;
    let short = "Reason: An ARN must have at least 6 elements, not 2";
    server.sns("DeleteTopic", &[("TopicArn", "arn:aws")]).await.is_invalid(&format!("TopicArn {short}"));
    server
        .sns("Unsubscribe", &[("SubscriptionArn", "a:b")])
        .await
        .is_invalid(&format!("SubscriptionArn {short}"));
    server
        .sns("Unsubscribe", &[])
        .await
        .is_invalid("SubscriptionArn Reason: no value for required parameter");

    let missing = server.topic("missing");
    server.sns("Unsubscribe", &[("SubscriptionArn", &missing.arn)]).await.is_invalid("SubscriptionId");
    missing.call("Publish", &[("Message", "m")]).await.refuses(404, "NotFound", "Topic does not exist");
    assert_eq!(missing.call("DeleteTopic", &[]).await.status, 200);
    let gone = [("SubscriptionArn", &*format!("{}:{}", missing.arn, uuid::Uuid::nil()))];
    assert_eq!(server.sns("Unsubscribe", &gone).await.status, 200);
    server.sns("GetSubscriptionAttributes", &gone).await.refuses(
        404,
        "NotFound",
        "Subscription does not exist",
    );
    let tags = server.sns("ListTagsForResource", &[("ResourceArn", &missing.arn)]).await;
    tags.refuses(404, "ResourceNotFound", "Resource does not exist");
}

#[tokio::test]
async fn an_arn_must_be_of_the_region_that_a_request_is_signed_for() {
    let server = Sqs::start().await;
    let topic = server.create_topic("news").await;
    let signed = server.form("/", &format!("Action=GetTopicAttributes&TopicArn={}", topic.arn));
    let signature =
        "AWS4-HMAC-SHA256 Credential=a/20300101/eu-west-1/sns/aws4_request, SignedHeaders=host, Signature=0";
    answer(signed.header("authorization", signature).header("x-amz-date", "20300101T000000Z"))
        .await
        .is_invalid("TopicArn");
}

#[tokio::test]
async fn a_subscriptions_attributes_are_refused_alike_by_both_actions() {
    let server = Sqs::start().await;
    let (topic, queue) = (server.create_topic("news").await, server.standard().await);
    let arn = topic.subscribe(&queue, &[]).await;
    for (name, value, what) in [
        ("Colour", "red", "AttributeName"),
        ("RawMessageDelivery", "yes", "RawMessageDelivery: Invalid value [yes]. Must be true or false."),
        (
            "FilterPolicyScope",
            "Body",
            "FilterPolicyScope: Invalid value [Body]. Please use either MessageBody or MessageAttributes",
        ),
        (
            "FilterPolicy",
            r#"{"a":{"b":[1]}}"#,
            "Filter policy scope MessageAttributes does not support nested filter policy",
        ),
        ("FilterPolicy", r#"{"a":1}"#, r#"FilterPolicy: "a" must be an object or an array"#),
        (
            "RedrivePolicy",
            r#"{"deadLetterTargetArn":"dead"}"#,
            "RedrivePolicy: deadLetterTargetArn is an invalid arn",
        ),
    ] {
        let change = [("SubscriptionArn", &*arn), ("AttributeName", name), ("AttributeValue", value)];
        server.sns("SetSubscriptionAttributes", &change).await.is_invalid(what);
        topic
            .try_subscribe("sqs", &queue.arn, &[(name, value)])
            .await
            .is_invalid(&format!("Attributes Reason: {what}"));
    }
    assert_eq!(
        topic.subscribe(&queue, &[("RawMessageDelivery", "False"), ("FilterPolicy", "{}")]).await,
        arn
    );
    let differing = topic.try_subscribe("sqs", &queue.arn, &[("RawMessageDelivery", "true")]).await;
    differing.is_invalid("Attributes Reason: Subscription already exists with different attributes");
    topic.try_subscribe("sqs", &queue.url, &[]).await.is_invalid("SQS endpoint ARN");
    topic
        .try_subscribe("ftp", "x", &[])
        .await
        .is_invalid("Amazon SNS does not support this protocol string: ftp");
    let doubled =
        "Invalid parameter: Endpoint Reason: FIFO SQS Queues can not be subscribed to standard SNS topics";
    topic.try_subscribe("sqs", &server.queue("a.fifo").arn, &[]).await.is_invalid(doubled);
}

#[tokio::test]
async fn bad_messages() {
    let server = Sqs::start().await;
    let topic = server.create_topic("news").await;
    let longest = "x".repeat(256 << 10);
    topic.publish(&longest, &[("Subject", &"é".repeat(100))]).await;
    let structured = |message| [("Message", message), ("MessageStructure", "json")];
    for (parameters, what) in [
        ([("Message", ""), ("Subject", "s")], "Empty message"),
        ([("Message", &(longest + "x")), ("Subject", "s")], "Message too long"),
        ([("Message", "m"), ("Subject", "two\nlines")], "Subject"),
        (structured(r#"{"default":1}"#), "Message Structure - No default entry in JSON message body"),
        (structured("[]"), "Message Structure - JSON message body failed to parse"),
    ] {
        topic.call("Publish", &parameters).await.is_invalid(what);
    }
    let start = "The message attribute 'a'";
    for (name, data_type, field, value, complaint) in [
        (
            "a",
            "String",
            "StringValue",
            "",
            &*format!(
                "{start} must contain non-empty message attribute value for message attribute type 'String'."
            ),
        ),
        (
            "a",
            "Binary.gif",
            "StringValue",
            "v",
            &format!("{start} with type 'Binary.gif' must use field 'Binary'."),
        ),
        (
            "a",
            "String.",
            "StringValue",
            "v",
            &format!(
                "{start} has an invalid message attribute type, the set of supported type prefixes is Binary, Number, and String."
            ),
        ),
        ("a", "Number", "StringValue", "ten", "Could not cast message attribute 'a' value to number."),
        (
            "a.",
            "String",
            "StringValue",
            "v",
            "Invalid message attribute name ending with character '.' was found.",
        ),
        (
            "a..b",
            "String",
            "StringValue",
            "v",
            "Message attribute name can not have successive '.' character.",
        ),
    ] {
        let names = ["Name", "Value.DataType", &format!("Value.{field}")]
            .map(|part| format!("MessageAttributes.entry.1.{part}"));
        let parameters = [("Message", "m"), (&names[0], name), (&names[1], data_type), (&names[2], value)];
        topic.call("Publish", &parameters).await.refuses(400, "ParameterValueInvalid", complaint);
    }
    let untyped = [("Id", "a"), ("Message", "m"), ("MessageAttributes.entry.1.Name", "n")];
    let untyped = untyped.map(|(part, value)| (format!("PublishBatchRequestEntries.member.1.{part}"), value));
    topic.call("PublishBatch", &untyped.each_ref().map(|(name, value)| (&**name, *value))).await.refuses(
        400,
        "ValidationError",
        "1 validation error detected: Value null at 'publishBatchRequestEntries.1.member.messageAttributes.n.member.dataType' \
         failed to satisfy constraint: Member must not be null",
    );
}
