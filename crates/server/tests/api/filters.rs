//! The filters of copying subscriptions. Their language is tested where it is written.

use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::harness::*;

on_both_stores!(
    every_type_of_queue_filters_for_queues_and_webhooks,
    a_filter_is_changed_and_removed,
    a_backlog_keeps_what_the_filter_took_when_it_was_sent,
    each_forward_of_a_chain_has_its_own_say,
    a_moved_message_meets_the_filters_of_the_queue_that_it_enters,
    a_mistake_is_blamed_on_its_field_and_changes_nothing,
);

/// Four orders, whose bodies are their totals in objects.
fn orders() -> Value {
    let order = |total: u32, region: &str| json!({ "body": body(total), "attributes": { "region": region } });
    json!([order(5, "eu"), order(50, "us"), order(500, "eu"), order(5000, "us")])
}

fn body(total: u32) -> String {
    json!({ "order": { "total": total } }).to_string()
}

fn in_europe() -> Value {
    json!({ "region": ["eu"] })
}

fn large() -> Value {
    json!({ "order": { "total": [{ "numeric": [">", 100] }] } })
}

/// `subscription` is `QUEUE/NAME`.
fn route(subscription: &str) -> String {
    format!("queues/{}", subscription.replace('/', "/subscriptions/"))
}

async fn change(server: &Running, subscription: &str, spec: Value) -> Answer {
    server.tell(&format!("PATCH {}", route(subscription)), spec).await
}

async fn until_passed_over(server: &Running, subscription: &str, count: u64) {
    server
        .until(&format!("GET {}", route(subscription)), |reply| reply["status"]["passedOver"] == count)
        .await;
}

async fn until_holds(server: &Running, queue: &str, totals: &[u32]) {
    let line = format!("GET queues/{queue}/messages");
    let page = server.until(&line, |page| page["messages"].as_array().unwrap().len() >= totals.len()).await;
    assert_eq!(
        column(&page["messages"], "body"),
        Value::from_iter(totals.iter().copied().map(body)),
        "{queue}"
    );
}

async fn every_type_of_queue_filters_for_queues_and_webhooks(server: Running) {
    for kind in ["broadcast", "standard", "fifo"] {
        let (mut eu_hook, mut large_hook) = (Endpoint::new().await, Endpoint::new().await);
        let subscriptions = json!([
            { "name": "eu", "copy": true, "toQueue": "eu", "filter": in_europe() },
            { "name": "large", "copy": true, "toQueue": "large", "filter": large(), "filterScope": "body" },
            { "name": "eu-hook", "copy": true, "webhook": eu_hook.url, "concurrency": 1, "filter": in_europe() },
            { "name": "large-hook", "copy": true, "webhook": large_hook.url, "concurrency": 1,
              "filter": large(), "filterScope": "body" },
        ]);
        server
            .declare(json!([{ "name": "jobs", "type": kind }, { "name": "eu" }, { "name": "large" }]))
            .await
            .unwrap();
        for spec in subscriptions.as_array().unwrap() {
            server.tell("POST queues/jobs/subscriptions", spec).await.json(201);
        }
        assert_eq!(
            column(&server.post(orders()).await.ok()["messages"], "copies"),
            json!([2, 0, 4, 2]),
            "{kind}"
        );
        assert_eq!(server.send(&["neither JSON nor attributes"]).await["messages"][0]["copies"], 0);

        for (name, hook, totals) in [("eu", &mut eu_hook, [5, 500]), ("large", &mut large_hook, [500, 5000])]
        {
            until_holds(&server, name, &totals).await;
            for total in totals {
                hook.expect(&body(total), 200).await;
            }
            until_passed_over(&server, &format!("jobs/{name}"), 3).await;
            until_passed_over(&server, &format!("jobs/{name}-hook"), 3).await;
            assert_eq!(server.counts(&format!("jobs--{name}-hook-dead")).await, [0; 3]);
        }
        assert_eq!(server.counts("jobs").await[0], if kind == "broadcast" { 0 } else { 5 });
        let metric =
            r#"ackq_subscription_passed_over_total{project="default",queue="jobs",subscription="eu"} 3"#;
        assert!(server.ask("GET /metrics").await.text.lines().any(|line| line == metric));
        for queue in ["jobs", "eu", "large"] {
            assert_eq!(server.ask(&format!("DELETE queues/{queue}")).await.status, 204);
        }
    }
}

async fn a_filter_is_changed_and_removed(server: Running) {
    server.declare(json!([{ "name": "jobs", "type": "broadcast" }, { "name": "next" }])).await.unwrap();
    let create = async |filter: Value| {
        server
            .tell(
                "POST queues/jobs/subscriptions",
                json!({ "name": "s", "toQueue": "next", "filter": filter }),
            )
            .await
    };
    let filter_of = |reply: Value| pick(&reply, ["filter", "filterScope"]);
    let takes = async |totals: &[u32]| {
        server.post(orders()).await.ok();
        until_holds(&server, "next", totals).await;
        server.ask("POST queues/next/purge").await.ok();
    };
    assert_eq!(
        filter_of(create(json!("{ \"region\":\n[\"eu\"] }")).await.json(201)),
        json!([in_europe(), "attributes"])
    );
    create(in_europe()).await.ok();
    create(json!({ "region": ["us"] })).await.is_error(409, "subscription_exists", "other settings");
    takes(&[5, 500]).await;

    let to_body = change(&server, "jobs/s", json!({ "filterScope": "body" })).await.ok();
    assert_eq!(filter_of(to_body), json!([in_europe(), "body"]));
    takes(&[]).await;
    change(&server, "jobs/s", json!({ "filter": large() })).await.ok();
    assert_eq!(
        filter_of(change(&server, "jobs/s", json!({ "concurrency": 3 })).await.ok()),
        json!([large(), "body"])
    );
    takes(&[500, 5000]).await;

    assert_eq!(
        filter_of(change(&server, "jobs/s", json!({ "filter": null })).await.ok()),
        json!([null, null])
    );
    takes(&[5, 50, 500, 5000]).await;
    until_passed_over(&server, "jobs/s", 8).await;
}

async fn a_backlog_keeps_what_the_filter_took_when_it_was_sent(server: Running) {
    let held = json!({ "name": "s", "toQueue": "next", "paused": true, "filter": in_europe() });
    let queues =
        json!([{ "name": "jobs", "type": "broadcast", "subscriptions": [held] }, { "name": "next" }]);
    server.declare(queues).await.unwrap();
    server.post(orders()).await.ok();
    until_holds(&server, "jobs--s", &[5, 500]).await;
    change(&server, "jobs/s", json!({ "filter": { "region": ["us"] }, "paused": false })).await.ok();
    until_holds(&server, "next", &[5, 500]).await;
    until_passed_over(&server, "jobs/s", 2).await;
}

async fn each_forward_of_a_chain_has_its_own_say(server: Running) {
    let first = json!({ "name": "s", "toQueue": "middle", "filter": in_europe() });
    let second =
        json!({ "name": "s", "toQueue": "last", "copy": true, "filter": large(), "filterScope": "body" });
    let queues = json!([
        { "name": "jobs", "type": "broadcast", "subscriptions": [first] },
        { "name": "middle", "subscriptions": [second] },
        { "name": "last" },
    ]);
    server.declare(queues).await.unwrap();
    server.post(orders()).await.ok();
    until_holds(&server, "last", &[500]).await;

    // Now the second filter is met by the first subscription's loop, and not by the send.
    change(&server, "jobs/s", json!({ "paused": true })).await.ok();
    server.post(orders()).await.ok();
    until_passed_over(&server, "middle/s", 1).await;
    change(&server, "jobs/s", json!({ "paused": false })).await.ok();
    until_holds(&server, "middle", &[5, 500, 5, 500]).await;
    until_holds(&server, "last", &[500, 500]).await;
    until_passed_over(&server, "jobs/s", 4).await;
    until_passed_over(&server, "middle/s", 2).await;
}

async fn a_moved_message_meets_the_filters_of_the_queue_that_it_enters(server: Running) {
    let subscriptions = json!([
        { "name": "eu", "toQueue": "eu", "filter": in_europe() },
        { "name": "large", "toQueue": "large", "filter": large(), "filterScope": "body" },
    ]);
    let queues = json!([
        { "name": "jobs", "type": "fifo", "subscriptions": [{ "name": "s", "toQueue": "router" }] },
        { "name": "router", "type": "broadcast", "subscriptions": subscriptions },
        { "name": "eu", "type": "fifo" },
        { "name": "large", "type": "fifo" },
    ]);
    server.declare(queues).await.unwrap();
    server.post(orders()).await.ok();
    until_holds(&server, "large", &[500, 5000]).await;
    until_holds(&server, "eu", &[5, 500]).await;
    assert_eq!(server.counts("jobs").await, [0; 3]);
}

async fn a_mistake_is_blamed_on_its_field_and_changes_nothing(server: Running) {
    let subscriptions = json!([
        { "name": "moves", "toQueue": "next" },
        { "name": "copies", "toQueue": "next", "copy": true, "filter": large(), "filterScope": "body" },
    ]);
    server
        .declare(json!([{ "name": "jobs", "subscriptions": subscriptions }, { "name": "next" }]))
        .await
        .unwrap();
    let before = server.ask("GET queues/jobs/subscriptions").await.ok();
    let huge = json!({ "a": ["x".repeat(256 << 10)] });
    for (name, spec, field, naming) in [
        ("moves", json!({ "filter": in_europe() }), "filter", "cop"),
        ("copies", json!({ "filter": { "region": "eu" } }), "filter", "must be an object or an array"),
        ("copies", json!({ "filter": "{\"region\"" }), "filter", "failed to parse JSON"),
        ("copies", json!({ "filter": [in_europe()] }), "filter", "object"),
        ("copies", json!({ "filter": huge }), "filter", "262144 bytes"),
        ("copies", json!({ "filterScope": "attributes" }), "filter", "cannot be nested"),
        ("copies", json!({ "filterScope": "headers" }), "filterScope", "attributes"),
        ("copies", json!({ "filterScope": null }), "filterScope", "null"),
    ] {
        let refused = change(&server, &format!("jobs/{name}"), spec).await;
        refused.is_invalid(naming);
        assert_eq!(refused.json(400)["error"]["field"], field, "{naming}");
    }
    let consuming = json!({ "name": "new", "toQueue": "next", "filter": in_europe() });
    server.tell("POST queues/jobs/subscriptions", consuming).await.is_invalid("cop");
    assert_eq!(server.ask("GET queues/jobs/subscriptions").await.ok(), before);
}
