use futures_util::future::join_all;

use super::*;
use crate::harness::bodies;

#[tokio::test]
async fn a_topic_and_a_queue_share_a_name_and_sqs_sees_only_the_queue() {
    let server = Sqs::start().await;
    let (queue, topic) = (server.standard().await, server.create_topic("jobs").await);
    topic.subscribe(&queue, &[("RawMessageDelivery", "true")]).await;
    let id = topic.publish("m", &[]).await;
    let message = queue.receive_one().await;
    assert!(message["Body"] == "m" && message["MessageId"] != id, "{message}");
    assert_eq!(server.call("ListQueues", json!({})).await.ok()["QueueUrls"], json!([queue.url]));
    assert_eq!(
        server.queue("jobs.topic").call("DeleteQueue", json!({})).await.code(),
        crate::harness::NO_QUEUE
    );
    assert_eq!(server.try_create("other.topic", json!({})).await.code(), crate::harness::INVALID);
    assert_eq!(topic.call("DeleteTopic", &[]).await.status, 200);
    assert_eq!(server.native_get("/queues?backlogs=true").await["queues"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_broadcast_queue_is_a_topic_and_its_subscriptions_are_raw() {
    let server = Sqs::start().await;
    let (queue, topic) = (server.standard().await, server.topic("news"));
    server.native("/queues", json!({"name": "news", "type": "broadcast"})).await;
    server.native("/queues/news/subscriptions", json!({"name": "work", "toQueue": "jobs"})).await;
    assert_eq!(server.sns("ListTopics", &[]).await.element("TopicArn"), topic.arn);
    let arn = topic.subscribe(&queue, &[("RawMessageDelivery", "true")]).await;
    assert_eq!(server.sns("ListSubscriptions", &[]).await.element("SubscriptionArn"), arn);
    topic.publish("bare", &[]).await;
    let change =
        [("SubscriptionArn", &*arn), ("AttributeName", "RawMessageDelivery"), ("AttributeValue", "false")];
    assert_eq!(server.sns("SetSubscriptionAttributes", &change).await.status, 200);
    let sent = server.native("/queues/news/messages", json!({"messages": [{"body": "wrapped"}]})).await;

    let messages = queue.receive().await;
    let wrapped = envelope(&messages[1]);
    assert_eq!((bodies(&messages)[0], text(&wrapped["Message"])), ("bare", "wrapped"));
    assert_eq!(wrapped["MessageId"], sent["messages"][0]["messageId"]);
    assert_eq!(
        wrapped["UnsubscribeURL"],
        format!("{}/?Action=Unsubscribe&SubscriptionArn={arn}", server.url)
    );
}

#[tokio::test]
async fn an_envelope_is_the_same_in_a_peek_a_second_receive_and_after_a_move_task() {
    let server = Sqs::start().await;
    let dead = server.create("dead", json!({})).await;
    let (queue, topic) = (server.create("jobs", dead.as_target(1)).await, server.create_topic("news").await);
    let arn = topic.subscribe(&queue, &[]).await;
    topic.publish("a \"quoted\"\nline", &[("Subject", "s")]).await;
    // Neither the topic nor the subscription is needed to make it.
    assert_eq!(server.sns("Unsubscribe", &[("SubscriptionArn", &arn)]).await.status, 200);
    assert_eq!(topic.call("DeleteTopic", &[]).await.status, 200);
    let peeked = server.native_get("/queues/jobs/messages").await["messages"][0].take();
    let first = queue.receive_one().await;
    assert_eq!((&peeked["body"], &peeked["messageId"]), (&first["Body"], &first["MessageId"]));

    server.advance(31);
    assert!(queue.receive().await.is_empty());
    server.call("StartMessageMoveTask", json!({"SourceArn": dead.arn})).await.ok();
    assert_eq!(next_message(&queue).await["Body"], first["Body"]);
}

#[tokio::test]
async fn a_live_reader_of_a_subscribed_queue_gets_the_envelope() {
    let server = Sqs::start().await;
    server.native("/queues", json!({"name": "live", "type": "broadcast"})).await;
    let topic = server.create_topic("news").await;
    topic.subscribe(&server.queue("live"), &[]).await;
    let request = server.http.get(format!("{}/v1/projects/default/queues/live/stream", server.url));
    let (mut stream, mut events) = (request.send().await.unwrap(), String::new());
    let id = topic.publish("m", &[]).await;
    while !events.contains("sentAt") {
        events += str::from_utf8(&stream.chunk().await.unwrap().unwrap()).unwrap();
    }
    assert!(events.contains(&format!(r#"\"MessageId\":\"{id}\""#)), "{events}");
}

#[tokio::test]
async fn programs_that_subscribe_at_once_get_one_subscription() {
    let server = Sqs::start().await;
    let queue = server.standard().await;
    let arns =
        join_all((0..8).map(async |_| server.create_topic("news").await.subscribe(&queue, &[]).await)).await;
    assert!(arns.iter().all(|arn| *arn == arns[0]), "{arns:?}");
    server.topic("news").publish("m", &[]).await;
    assert_eq!(queue.counts().await, [1, 0, 0]);
}

#[tokio::test]
async fn an_arn_with_a_fixed_account_reaches_the_default_project() {
    let server = Sqs::start().await;
    let (queue, made) = (server.standard().await, server.create_topic("news").await);
    let fixed = |arn: &str| arn.replace(ACCOUNT, "123456789012");
    let topic = Topic { arn: fixed(&made.arn), ..made };
    assert_eq!(topic.try_subscribe("sqs", &fixed(&queue.arn), &[]).await.status, 200);
    assert_eq!(topic.call("ListSubscriptionsByTopic", &[]).await.element("Endpoint"), fixed(&queue.arn));
    topic.publish("m", &[]).await;
    assert_eq!(envelope(&queue.receive_one().await)["TopicArn"], topic.arn);

    server.create_project("111111111111").await;
    let foreign = topic.try_subscribe("sqs", &queue.arn.replace(ACCOUNT, "111111111111"), &[]).await;
    foreign.is_invalid(
        "Endpoint Reason: the queue must be in the topic's account 000000000000, not 111111111111",
    );
}

#[tokio::test]
async fn a_page_of_subscriptions_goes_on_in_the_middle_of_a_topic() {
    let server = Sqs::start().await;
    for name in ["a", "b", "c"] {
        let topic = server.create_topic(name).await;
        for number in 0..40 {
            topic.subscribe(&server.queue(&format!("q{number}")), &[("RawMessageDelivery", "true")]).await;
        }
    }
    let first = server.sns("ListSubscriptions", &[]).await;
    let second = server.sns("ListSubscriptions", &[("NextToken", first.element("NextToken"))]).await;
    assert_eq!([first.count("member"), second.count("member"), second.count("NextToken")], [100, 20, 0]);
    assert!(!first.text.contains(second.element("SubscriptionArn")));
    server.sns("ListTopics", &[("NextToken", "x")]).await.is_invalid("NextToken");
}

#[tokio::test]
async fn a_topic_made_natively_has_the_size_limit_of_sns_and_hides_its_namesake() {
    let server = Sqs::start().await;
    server.native("/queues", json!({"name": "news", "type": "broadcast"})).await;
    server.native("/queues", json!({"name": "news.topic"})).await;
    assert_eq!(server.sns("ListTopics", &[]).await.count("TopicArn"), 1);
    let long = "x".repeat((256 << 10) + 1);
    server.topic("news").call("Publish", &[("Message", &long)]).await.is_invalid("Message too long");
    let unnamed = server.sns("Publish", &[("TopicArn", ""), ("Message", "m")]).await;
    unnamed.is_invalid("TopicArn Reason: An ARN must have at least 6 elements, not 1");
}
