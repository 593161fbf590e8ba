use serde_json::json;

use crate::site::*;
use crate::support::wait_until;

/// The root, and an admin of `a-*` and `solo`.
fn site() -> (Site, User) {
    let site = Site::new();
    site.root.create("a a-1 a-2 a-dead payroll solo solo-2");
    let narrowed = site.root.grant("team", "admin", "solo a-*");
    (site, narrowed)
}

#[test]
fn it_sees_only_its_queues_and_cannot_tell_which_others_exist() {
    let (site, user) = site();
    assert_eq!(user.names("GET queues", "queues"), "a-1 a-2 a-dead solo");
    assert_eq!(user.names("GET queues?prefix=a-d", "queues"), "a-dead");
    assert_eq!(user.names("GET queues?limit=2&cursor=a-2", "queues"), "a-dead solo");
    assert_eq!(user.ask("GET queues?limit=3").is(200)["nextCursor"], "a-dead");
    assert_eq!(user.sqs("ListQueues", json!({})).is(200)["QueueUrls"].as_array().unwrap().len(), 4);
    let id = |queue: &str| site.root.ask(&format!("GET queues/{queue}")).is(200)["id"].take();
    for queue in ["payroll", "payrol", "solo-2", text(&id("payroll"))] {
        user.send(queue, "b").fails(403, "forbidden", "narrowed to a-*, solo");
        user.call("POST queues", json!({ "name": queue })).is(403);
    }
    user.send(text(&id("solo")), "b").is(200);
    assert!(!user.ask("GET queues/a-payroll").text.contains("did you mean"));
    assert!(!user.ask("GET /metrics").text.contains("payroll"));
}

#[test]
fn a_handle_of_another_queue_fails_alone() {
    let (site, user) = site();
    let handles = ["payroll", "solo"].map(|queue| {
        site.root.send(queue, "b").is(200);
        site.root.claim(queue)["receiptHandles"][0].take()
    });
    let failed =
        user.call("POST receipts/ack", json!({ "receiptHandles": handles })).is(200)["failed"].take();
    assert_eq!(json!([failed[0]["index"], failed[0]["code"], failed[1]]), json!([0, "forbidden", null]));
    let in_flight =
        |queue| site.root.ask(&format!("GET queues/{queue}")).is(200)["counts"]["inFlight"].take();
    assert_eq!(["payroll", "solo"].map(in_flight), [1, 0]);
}

#[test]
fn it_cannot_send_dead_letters_elsewhere() {
    let (site, user) = site();
    let policy = json!({ "RedrivePolicy": json!({ "deadLetterTargetArn": arn("payroll"), "maxReceiveCount": 1 }).to_string() });
    for answer in [
        user.call("POST queues", json!({ "name": "a-new", "deadLetterQueue": "payroll" })),
        user.call("PATCH queues/a-1", json!({ "deadLetterQueue": "payroll" })),
        user.call("PATCH queues/solo", json!({ "maxReceives": 1 })),
        user.sqs("CreateQueue", json!({ "QueueName": "a-new", "Attributes": policy })),
        user.sqs("SetQueueAttributes", json!({ "QueueUrl": "a-1", "Attributes": policy })),
    ] {
        answer.is(403);
    }
    assert_eq!(site.root.names("GET queues", "queues"), "a a-1 a-2 a-dead payroll solo solo-2");
    user.call("PATCH queues/a-1", json!({ "maxReceives": 1 })).is(200);
    site.root.call("PATCH queues/solo", json!({ "deadLetterQueue": "payroll" })).is(200);
    user.call("PATCH queues/solo", json!({ "waitSeconds": 1 })).is(200);
}

#[test]
fn it_cannot_redrive_elsewhere_by_name_or_by_source() {
    let (site, user) = site();
    for source in ["a-1", "payroll"] {
        site.root
            .call(&format!("PATCH queues/{source}"), json!({ "deadLetterQueue": "a-dead", "maxReceives": 1 }))
            .is(200);
    }
    let redrive = |request| user.call("POST queues/a-dead/redrive", request);
    redrive(json!({})).fails(403, "forbidden", "name a destination");
    site.root.fail_one("a-1");
    site.root.fail_one("payroll");
    site.root.call("PATCH queues/payroll", json!({ "deadLetterQueue": null })).is(200);
    for answer in [
        redrive(json!({})),
        redrive(json!({ "to": "payroll" })),
        redrive(json!({ "source": "payroll" })),
        user.sqs("StartMessageMoveTask", json!({ "SourceArn": arn("a-dead") })),
        user.sqs(
            "StartMessageMoveTask",
            json!({ "SourceArn": arn("a-dead"), "DestinationArn": arn("payroll") }),
        ),
    ] {
        answer.is(403);
    }
    redrive(json!({ "source": "a-1" })).is(200);
    wait_until("its own message is back", || user.ready("a-1") == 1);
    assert_eq!([site.root.ready("payroll"), user.ready("a-dead")], [0, 1]);

    user.ask("POST queues/a-dead/purge").is(200);
    user.fail_one("a-1");
    assert_eq!(redrive(json!({})).is(200)["total"], 1);
}

#[test]
fn it_cannot_archive_elsewhere_or_change_an_archive_out_of_reach() {
    let (site, user) = site();
    let id = site.root.ask("GET queues/payroll").is(200)["id"].take();
    site.root.call("PATCH queues/a-2", json!({ "archiveQueue": "payroll" })).is(200);
    for (route, request) in [
        ("POST queues", json!({ "name": "a-new", "archiveQueue": "payroll" })),
        ("PATCH queues/a-1", json!({ "archiveQueue": id })),
        ("PATCH queues/a-1", json!({ "archiveQueue": "missing" })),
        ("PATCH queues/solo", json!({ "archiveRetentionSeconds": 60 })),
        ("PATCH queues/a-2", json!({ "archiveRetentionSeconds": 60, "maxReceives": 1 })),
        ("POST queues", json!({ "name": "a-2", "archiveRetentionSeconds": 60 })),
    ] {
        user.call(route, request).fails(403, "forbidden", "narrowed");
    }
    assert_eq!(site.root.names("GET queues", "queues"), "a a-1 a-2 a-dead payroll solo solo-2");
    assert!(site.root.ask("GET queues/payroll").is(200)["retentionSeconds"].is_null());
    user.call("PATCH queues/a-2", json!({ "waitSeconds": 1 })).is(200);
    user.call("PATCH queues/a-1", json!({ "archiveRetentionSeconds": 60 })).is(200);
}

#[test]
fn it_cannot_replay_a_shared_archive_into_other_queues() {
    let (site, user) = site();
    for source in ["a-1", "payroll"] {
        site.root.call(&format!("PATCH queues/{source}"), json!({ "archiveQueue": "a-2" })).is(200);
    }
    assert_eq!(user.names("GET queues?archiveQueue=a-2", "queues"), "a-1");
    let replay = |request| user.call("POST queues/a-2/redrive", request);
    replay(json!({ "copy": true })).fails(403, "forbidden", "name a destination");
    for source in ["a-1", "payroll"] {
        site.root.send(source, "b").is(200);
        site.root.call("POST receipts/ack", site.root.claim(source)).is(200);
    }
    site.root.call("PATCH queues/payroll", json!({ "archiveQueue": null })).is(200);
    for field in ["to", "source", "contains"] {
        replay(json!({ "copy": true, field: if field == "contains" { "b" } else { "payroll" } })).is(403);
    }
    replay(json!({ "copy": true, "source": "a-1" })).is(200);
    wait_until("its own message is back", || user.ready("a-1") == 1);
    assert_eq!([site.root.ready("payroll"), user.ready("a-2")], [0, 2]);
}

#[test]
fn it_cannot_forward_elsewhere_or_read_another_queues_backlog() {
    let (site, user) = site();
    let subscribe = |user: &User, queue: &str, name: &str, to: &str| {
        let request = json!({ "name": name, "toQueue": to, "copy": true });
        user.call(&format!("POST queues/{queue}/subscriptions"), request)
    };
    subscribe(&user, "solo", "out", "payroll").is(403);
    subscribe(&user, "payroll", "in", "solo").is(403);
    subscribe(&user, "solo", "own", "a-1").is(201);
    user.call("PATCH queues/solo/subscriptions/own", json!({ "toQueue": "payroll" })).is(403);
    user.ask("GET queues/solo--own-dead/messages").is(200);

    subscribe(&site.root, "solo", "out", "payroll").is(201);
    user.call("PATCH queues/solo/subscriptions/out", json!({ "paused": true })).is(200);
    user.call("PATCH queues/solo/subscriptions/out", json!({ "paused": false })).is(403);
    user.call("PATCH queues/solo/subscriptions/out", json!({ "filter": { "a": [1] } })).is(403);
    user.call("PATCH queues/solo/subscriptions/own", json!({ "filter": { "a": [1] } })).is(200);

    // This backlog's name matches the token's prefix, and it holds the messages of a queue that does not.
    assert_eq!(subscribe(&site.root, "a", "all", "payroll").is(201)["backlogQueue"], "a--all");
    user.ask("GET queues/a--all/messages").is(403);
    user.call("POST queues", json!({ "name": "a--all" })).is(403);
    user.call("PATCH queues/a-1", json!({ "deadLetterQueue": "a--all" })).is(403);
    assert!(!user.names("GET queues?backlogs=true", "queues").contains("a--all"));
}

#[test]
fn it_lists_its_backlogs_whatever_their_names() {
    let site = Site::new();
    site.root.create("jobs.fifo jobs--taken jobs2");
    let backlogs =
        [("jobs.fifo", "plain"), ("jobs.fifo", "taken"), ("jobs2", "other")].map(|(queue, name)| {
            let request =
                json!({ "name": name, "webhook": "https://hook.invalid/", "copy": true, "paused": true });
            site.root.call(&format!("POST queues/{queue}/subscriptions"), request).is(201)["backlogQueue"]
                .take()
        });
    let [plain, by_id, _] = backlogs.each_ref().map(text);
    assert_eq!(
        site.root.grant("team", "read", "jobs.fifo").names("GET queues?backlogs=true", "queues"),
        format!("{plain} {plain}-dead jobs.fifo {by_id} {by_id}-dead")
    );
}
