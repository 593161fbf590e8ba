//! SNS's topics and subscriptions, as the HTTP API has them.

use serde_json::{Value, json};

use crate::harness::*;

on_both_stores!(
    a_fifo_topic_numbers_and_deduplicates,
    a_queue_gets_the_envelope_or_the_bare_message,
    email_stays_pending_and_sms_waits_in_its_backlog,
    a_topic_with_the_longest_name_has_subscriptions,
);

async fn publish(server: &Running, topic: &str, message: Value) -> Value {
    let line = format!("POST queues/{topic}/messages");
    server.tell(&line, json!({ "messages": [message] })).await.ok()["messages"][0].take()
}

async fn subscribe(server: &Running, topic: &str, spec: Value) -> Answer {
    server.tell(&format!("POST queues/{topic}/subscriptions"), spec).await
}

async fn a_fifo_topic_numbers_and_deduplicates(server: Running) {
    let settings = json!({ "name": "t.fifo.topic", "dedupScope": "group", "dedupWindowSeconds": 60 });
    assert_eq!(server.tell("POST queues", settings).await.json(201)["type"], "broadcast");
    server.declare(json!([{ "name": "t.topic" }, { "name": "next.fifo" }])).await.unwrap();
    server.tell("PATCH queues/t.topic", json!({ "contentDedup": true })).await.is_invalid("FIFO");
    subscribe(&server, "t.fifo.topic", json!({ "name": "s", "toQueue": "next.fifo" })).await.json(201);

    let send = async |group: &str| {
        publish(&server, "t.fifo.topic", json!({ "body": group, "groupId": group, "dedupId": "d" })).await
    };
    let (first, repeat, other) = (send("a").await, send("a").await, send("b").await);
    assert_eq!(
        pick(&repeat, ["messageId", "seq", "duplicate"]),
        json!([first["messageId"], first["seq"], true])
    );
    assert!(other["seq"].as_u64().unwrap() > first["seq"].as_u64().unwrap());
    server.advance(61);
    send("a").await;
    assert_eq!(column(&server.peek("next.fifo").await, "groupId"), json!(["a", "b", "a"]));
}

async fn a_queue_gets_the_envelope_or_the_bare_message(server: Running) {
    server.declare(json!([{ "name": "jobs.topic" }, { "name": "jobs" }, { "name": "plain" }])).await.unwrap();
    let spec = json!({ "name": "s", "toQueue": "jobs", "sns": "envelope", "filter": { "kind": ["order"] } });
    assert_eq!(subscribe(&server, "jobs.topic", spec).await.json(201)["sns"], "envelope");
    subscribe(&server, "jobs.topic", json!({ "name": "plain", "toQueue": "plain" })).await.json(201);
    let message = json!({ "body": "a \"quote\"", "attributes": { "kind": "order" } });
    let sent = publish(&server, "jobs.topic", message.clone()).await;
    publish(&server, "jobs.topic", json!({ "body": "passed over" })).await;
    let to_raw = json!({ "sns": "raw" });
    server.tell("PATCH queues/jobs.topic/subscriptions/s", &to_raw).await.ok();
    publish(&server, "jobs.topic", message.clone()).await;

    let (peeked, claimed) = (server.peek("jobs").await, server.claim().await);
    assert_eq!(column(&peeked, "body"), column(&claimed, "body"));
    let envelope: Value = serde_json::from_str(claimed[0]["body"].as_str().unwrap()).unwrap();
    assert_eq!(
        pick(&envelope, ["Type", "MessageId", "Message", "TopicArn"]),
        json!([
            "Notification",
            sent["messageId"],
            message["body"],
            "arn:aws:sns:us-east-1:000000000000:jobs"
        ])
    );
    assert_eq!(column(&claimed, "attributes"), json!([{}, message["attributes"]]));
    assert_eq!(claimed[1]["body"], message["body"]);

    server.tell("PATCH queues/jobs.topic/subscriptions/plain", &to_raw).await.is_invalid("sns");
    let of_a_queue = json!({ "name": "s", "toQueue": "plain", "copy": true, "sns": "raw" });
    subscribe(&server, "jobs", of_a_queue).await.is_invalid("broadcast");
    let socket = json!({ "name": "socket", "ws": "ws://127.0.0.1:1", "sns": "raw" });
    subscribe(&server, "jobs.topic", socket).await.is_invalid("only to a webhook");
}

async fn email_stays_pending_and_sms_waits_in_its_backlog(server: Running) {
    server.declare(json!([{ "name": "t.topic" }])).await.unwrap();
    let mail =
        subscribe(&server, "t.topic", json!({ "name": "mail", "email": "ops@shop.example" })).await.json(201);
    assert_eq!([&mail["email"], &mail["status"]["state"]], ["ops@shop.example", "pending"]);
    let text =
        subscribe(&server, "t.topic", json!({ "name": "text", "sms": "+15555550100" })).await.json(201);
    assert_eq!(publish(&server, "t.topic", json!({ "body": "hello" })).await["copies"], 1);
    assert_eq!(column(&server.peek(text["backlogQueue"].as_str().unwrap()).await, "body"), json!(["hello"]));

    let metrics = server.ask("GET /metrics").await.text;
    for (name, value) in [("mail", 1), ("text", 0)] {
        let labels = format!(r#"project="default",queue="t.topic",subscription="{name}""#);
        assert!(metrics.contains(&format!("ackq_subscription_pending{{{labels}}} {value}\n")), "{metrics}");
    }
}

async fn a_topic_with_the_longest_name_has_subscriptions(server: Running) {
    let name = format!("{}.topic", "t".repeat(256));
    server.tell("POST queues", json!({ "name": format!("t{name}") })).await.is_invalid("name");
    server.declare(json!([{ "name": name }, { "name": "jobs" }])).await.unwrap();
    let spec = json!({ "name": "s".repeat(50), "toQueue": "jobs", "sns": "raw" });
    subscribe(&server, &name, spec).await.json(201);
    publish(&server, &name, json!({ "body": "hello" })).await;
    assert_eq!(column(&server.claim().await, "body"), json!(["hello"]));
    assert_eq!(server.ask(&format!("DELETE queues/{name}")).await.status, 204);
}
