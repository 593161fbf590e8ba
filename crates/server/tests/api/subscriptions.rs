use ackq_server::Bounds;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::harness::*;

const HOOK: &str = "queues/jobs/subscriptions/hook";

async fn subscribe(server: &Running, mut spec: Value) -> Answer {
    spec["name"] = json!("hook");
    server.tell("POST queues/jobs/subscriptions", spec).await
}

async fn until_status(server: &Running, field: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    server.until(&format!("GET {HOOK}"), |reply| reply["status"][field] == value).await["status"].take()
}

#[tokio::test]
async fn a_secret_is_shown_once_and_a_headers_value_never() {
    let (server, mut endpoint) = (Running::with_jobs(Bounds::default()).await, Endpoint::new().await);
    let webhook = endpoint.url.replace("//", "//me:hunter2@");
    let spec = json!({ "webhook": webhook, "headers": { "X-Key": "hunter2, too" } });
    let made = subscribe(&server, spec.clone()).await;
    let secret = made.json(201)["secret"].as_str().unwrap().to_owned();
    assert!(secret.starts_with("whsec_") && !made.text.contains("hunter2"));
    assert_eq!((&made.json(201)["headers"], &made.json(201)["copy"]), (&json!(["X-Key"]), &json!(false)));
    let moved = server.tell(&format!("PATCH {HOOK}"), json!({ "webhook": "http://127.0.0.1:1" })).await;
    moved.is_invalid("not carried over");
    let rotated = server.ask(&format!("POST {HOOK}/rotate-secret")).await;
    assert!(rotated.ok()["secret"].is_string() && rotated.ok()["previousSecretUntil"].is_string());
    let (again, listed) = (subscribe(&server, spec).await, server.ask("GET queues/jobs/subscriptions").await);
    assert_eq!((again.status, column(&listed.ok()["subscriptions"], "name")), (200, json!(["hook"])));
    assert!(
        ![&again, &listed]
            .iter()
            .any(|answer| answer.text.contains("whsec_") || answer.text.contains("hunter2"))
    );

    server.send(&["hello"]).await;
    let headers = endpoint.expect("hello", 200).await;
    assert_eq!(headers["x-key"], "hunter2, too");
    assert_eq!(headers["webhook-signature"].to_str().unwrap().split(' ').count(), 2);
    until_status(&server, "backlog", 0).await;
    until_status(&server, "delivered", 1).await;
}

#[tokio::test]
async fn a_copy_that_fails_is_a_dead_letter_of_its_backlog_and_can_be_redriven() {
    let (server, mut endpoint) = (Running::new().await, Endpoint::new().await);
    server
        .tell("POST queues", json!({ "name": "jobs", "type": "broadcast", "maxReceives": 1 }))
        .await
        .json(201);
    let made = subscribe(&server, json!({ "webhook": endpoint.url })).await.json(201);
    assert_eq!((&made["copy"], &made["deadLetterQueue"]), (&json!(true), &json!("jobs--hook-dead")));
    assert_eq!(column(&server.ask("GET queues").await.ok()["queues"], "name"), json!(["jobs"]));
    let all = server.ask("GET queues?backlogs=true").await.ok();
    assert_eq!(all["queues"][1]["owner"], json!({ "queue": "jobs", "subscription": "hook" }));
    server.ask("DELETE queues/jobs--hook").await.is_invalid("delete the subscription");

    server.send(&["hello"]).await;
    endpoint.expect("hello", 500).await;
    let status = until_status(&server, "deadLetters", 1).await;
    assert!(status["failed"] == 1 && status["lastError"].as_str().unwrap().contains("500"), "{status}");
    server.ask("POST queues/jobs--hook-dead/redrive").await.ok();
    endpoint.expect("hello", 204).await;
    assert_eq!(server.ask(&format!("DELETE {HOOK}")).await.status, 204);
    server.ask(&format!("GET {HOOK}")).await.is_error(404, "subscription_not_found", "hook");
    assert_eq!(server.ask("GET queues/jobs--hook").await.status, 404);
}

#[tokio::test]
async fn a_pause_and_a_new_address_hold_from_the_reply_on() {
    let (server, old, mut new) =
        (Running::with_jobs(Bounds::default()).await, Endpoint::new().await, Endpoint::new().await);
    subscribe(&server, json!({ "webhook": old.url })).await.json(201);
    let paused = server.tell(&format!("PATCH {HOOK}"), json!({ "paused": true })).await.ok();
    assert_eq!(paused["status"]["state"], "paused");
    server.send(&["held"]).await;
    server.tell(&format!("PATCH {HOOK}"), json!({ "paused": false, "webhook": new.url })).await.ok();
    assert_eq!(new.expect("held", 200).await["ackq-attempt"], "1");
    assert!(old.calls.is_empty());
}

#[tokio::test]
async fn a_forward_waits_for_its_deleted_target_and_says_so() {
    for copy in [false, true] {
        let server = Running::new().await;
        server.declare(json!([{ "name": "jobs", "type": "fifo" }, { "name": "next" }])).await.unwrap();
        subscribe(&server, json!({ "toQueue": "next", "copy": copy })).await.json(201);
        let back =
            server.tell("POST queues/next/subscriptions", json!({ "name": "back", "toQueue": "jobs" })).await;
        back.is_invalid("jobs to next to jobs");
        server.send(&["a", "b"]).await;
        until_status(&server, "delivered", 2).await;
        assert_eq!(
            (server.counts("jobs").await[0], server.counts("next").await[0]),
            (2 * u64::from(copy), 2)
        );

        server.ask("DELETE queues/next").await;
        server.send(&["c", "d"]).await;
        let status = until_status(&server, "state", "down").await;
        assert!(
            status["backlog"] == 2 && status["lastError"].as_str().unwrap().contains("deleted"),
            "{status}"
        );
        server.declare(json!([{ "name": "next" }])).await.unwrap();
        until_status(&server, "backlog", 0).await;
        assert_eq!(
            column(&server.ask("GET queues/next/messages").await.ok()["messages"], "body"),
            json!(["c", "d"])
        );
    }
}

#[tokio::test]
async fn a_message_sent_through_sqs_is_copied() {
    let server = Running::new().await;
    server.declare(json!([{ "name": "jobs", "type": "broadcast" }, { "name": "next" }])).await.unwrap();
    subscribe(&server, json!({ "toQueue": "next" })).await.json(201);
    let sent = server.ask("GET /000000000000/jobs?Action=SendMessage&MessageBody=hello").await;
    assert_eq!((sent.status, server.counts("next").await), (200, [1, 0, 0]), "{}", sent.text);
    let received = server.ask("GET /000000000000/jobs?Action=ReceiveMessage").await;
    assert!(received.status == 400 && received.text.contains("broadcast"), "{}", received.text);
}

#[tokio::test]
async fn a_stop_waits_for_a_delivery_and_an_import_starts_the_subscription_again() {
    let (server, mut endpoint) = (Running::with_jobs(Bounds::default()).await, Endpoint::new().await);
    subscribe(&server, json!({ "webhook": endpoint.url, "copy": true })).await.json(201);
    let export = server.ask("GET /v1/export").await.text;
    server.send(&["last"]).await;
    let call = soon(endpoint.calls.recv()).await.unwrap();
    let may_close = server.store.may_close.lock().await;
    server.ask("POST /v1/shutdown").await.json(202);
    assert!(!server.store.closing.initialized());
    call.status.send(200).unwrap();
    soon(server.store.closing.wait()).await;
    let store: &dyn ackq_core::Store = &*server.store;
    let backlog = store.queue(&Default::default(), "jobs--hook").await.unwrap();
    assert_eq!(store.stats(&backlog).await.unwrap().counts.total(), 0);
    drop(may_close);

    let other = Running::new().await;
    other.tell("POST /v1/import", export).await.ok();
    other.send(&["moved"]).await;
    endpoint.expect("moved", 200).await;
}

#[tokio::test]
async fn declared_queues_get_and_keep_their_webhooks() {
    let (server, mut endpoint) = (Running::new().await, Endpoint::new().await);
    let wrong = json!([{ "name": "first" }, { "name": "jobs", "webhook": "ftp://localhost" }]);
    assert!(server.declare(wrong).await.unwrap_err().message.contains("http://"));
    assert_eq!(server.ask("GET queues").await.ok()["queues"], json!([]));
    for header in ["X-Old: 1", "X-New: a, b"] {
        server
            .declare(json!([{ "name": "jobs", "webhook": endpoint.url, "header": [header] }]))
            .await
            .unwrap();
    }
    assert_eq!(server.ask("GET queues/jobs").await.ok()["type"], "broadcast");
    assert_eq!(server.send(&["hello"]).await["messages"][0]["copies"], 1);
    let headers = endpoint.expect("hello", 200).await;
    assert!(headers["x-new"] == "a, b" && !headers.contains_key("x-old"));
}

#[tokio::test]
async fn mistakes_are_named_and_make_nothing() {
    let (server, endpoint) = (Running::with_jobs(Bounds::default()).await, Endpoint::new().await);
    let url = &endpoint.url;
    for (spec, naming) in [
        (json!({}), "exactly one of"),
        (json!({ "webhook": url, "toQueue": "jobs" }), "exactly one of"),
        (json!({ "workflow": "Ship" }), "taskQueue"),
        (json!({ "ws": url, "copy": true }), "ws://"),
        (json!({ "webhook": url, "concurrency": 0 }), "concurrency"),
        (json!({ "webhook": url, "headers": { "Content-Length": "1" } }), "Content-Length"),
        (json!({ "toQueue": "jobs", "secret": "x" }), "only a webhook"),
        (json!({ "toQueue": "jobs", "copy": true }), "cycle"),
    ] {
        subscribe(&server, spec).await.is_invalid(naming);
    }
    assert_eq!(column(&server.ask("GET queues?backlogs=true").await.ok()["queues"], "name"), json!(["jobs"]));
    subscribe(&server, json!({ "webhook": url })).await.json(201);
    subscribe(&server, json!({ "webhook": url, "copy": true })).await.is_error(
        409,
        "subscription_exists",
        "hook",
    );
    server.tell(&format!("PATCH {HOOK}"), json!({ "toQueue": "jobs" })).await.is_invalid("kind of target");
    server.tell("POST queues", json!({ "name": "other", "webhook": url })).await.is_invalid("--queues");
}
