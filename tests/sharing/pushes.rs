//! Who may push where. Subscriptions are paused unless their target is a listener of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::shell::{run, shell};
use crate::site::*;
use crate::support::{ackq, wait_until};

const HOOK: &str = "PATCH queues/jobs/subscriptions/hook";

fn subscribe(user: &User, mut request: Value) -> Answer {
    request["name"] = "hook".into();
    user.call("POST queues/jobs/subscriptions", request)
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn accept(listener: &TcpListener) -> String {
    answer(listener, "204 No Content", "")
}

/// Answers one push, and gives its body, which must end in a line break.
fn answer(listener: &TcpListener, status: &str, text: &str) -> String {
    let mut accepted = None;
    wait_until("a push arrives", || {
        accepted = listener.accept().ok();
        accepted.is_some()
    });
    let (mut stream, _) = accepted.unwrap();
    stream.set_nonblocking(false).unwrap();
    let body = BufReader::new(&stream).lines().map(Result::unwrap).skip_while(|line| !line.is_empty()).nth(1);
    stream.write_all(format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{text}").as_bytes()).unwrap();
    body.unwrap()
}

#[test]
fn a_token_cannot_push_to_this_machine_by_address_or_by_name() {
    let (site, (listener, port)) = (Site::new(), listen());
    site.root.create("jobs");
    let admin = site.root.grant("team", "admin", "");
    for mut target in [
        json!({ "webhook": format!("http://127.0.0.1:{port}/") }),
        json!({ "webhook": format!("https://127.0.0.1:{port}/") }),
        json!({ "webhook": format!("http://localhost:{port}/") }),
        json!({ "webhook": format!("https://localhost:{port}/") }),
        json!({ "ws": format!("wss://127.0.0.1:{port}/") }),
        json!({ "workflow": "W", "temporal": format!("http://127.0.0.1:{port}"), "taskQueue": "t" }),
    ] {
        target["paused"] = true.into();
        subscribe(&admin, target).fails(403, "forbidden", "--allow-push-to");
    }
    assert!(listener.accept().is_err());
}

#[test]
fn allow_push_to_opens_an_address_to_tokens() {
    let (site, (listener, port)) = (Site::with(&["--allow-push-to", "127.0.0.1"]), listen());
    site.root.create("jobs");
    let admin = site.root.grant("team", "admin", "");
    subscribe(&admin, json!({ "webhook": format!("http://127.0.0.1:{port}/") })).is(201);
    admin.send("jobs", "hello\n").is(200);
    assert_eq!(accept(&listener), "hello");
    admin.call(HOOK, json!({ "webhook": format!("http://127.0.0.2:{port}/"), "paused": true })).is(403);
}

#[test]
fn an_open_server_that_others_can_reach_treats_its_users_as_tokens() {
    let home = TempDir::new().unwrap();
    let script = "ip link set lo up
        ackq start --detach --host 0.0.0.0 --no-auth --allow-push-to 127.0.0.2 >&2
        ackq create allowed --webhook http://127.0.0.2:1/ >&2
        ackq create refused --webhook http://127.0.0.3:1/";
    // It is exposed only to a network of its own, and ends with the script.
    let isolated =
        format!("PATH=$PATH:/usr/sbin unshare --map-root-user --net --pid --kill-child sh -ec '{script}'");
    run(shell(home.path(), &isolated)).ends(1, &["127.0.0.3", "--allow-push-to"]);
}

#[test]
fn a_tokens_push_stops_once_its_address_is_no_longer_allowed() {
    let (mut site, (listener, port)) = (Site::new(), listen());
    let mut allowing = ackq(site.server.home());
    allowing.env("ACKQ_ALLOW_PUSH_TO", "127.0.0.1");
    site.server.restart_as(allowing);
    site.root.create("jobs");
    let admin = site.root.grant("team", "admin", "");
    subscribe(&admin, json!({ "webhook": format!("http://127.0.0.1:{port}/") })).is(201);
    site.server.restart();
    admin.send("jobs", "b").is(200);
    wait_until("the address is refused", || {
        let status = admin.ask("GET queues/jobs/subscriptions/hook").is(200)["status"].take();
        status["state"] == "down" && status["lastError"].to_string().contains("--allow-push-to")
    });
    assert!(listener.accept().is_err() && admin.ready("jobs") == 1);
    admin.call(HOOK, json!({ "paused": true })).is(200);
}

#[test]
fn a_token_may_pace_the_operators_push_and_cannot_take_it_over() {
    let (site, (listener, port)) = (Site::new(), listen());
    site.root.create("jobs");
    let (admin, url) = (site.root.grant("team", "admin", ""), format!("http://127.0.0.1:{port}/in"));
    subscribe(
        &site.root,
        json!({ "webhook": url, "headers": { "X-Key": "k" }, "copy": true, "paused": true }),
    )
    .is(201);
    for change in [
        json!({ "filter": { "a": [1] } }),
        json!({ "webhook": format!("{url}/../admin") }),
        json!({ "webhook": "https://hook.invalid/", "headers": { "X-Key": null } }),
        json!({ "headers": { "X-Key": "mine" } }),
        json!({ "headers": { "X-Other": "mine" } }),
        json!({ "secret": "mine" }),
    ] {
        admin.call(HOOK, change).fails(403, "forbidden", "only the root token");
    }
    admin.ask("POST queues/jobs/subscriptions/hook/rotate-secret").is(403);
    admin.call(HOOK, json!({ "paused": false, "concurrency": 1 })).is(200);
    admin.send("jobs", "hello\n").is(200);
    assert_eq!(accept(&listener), "hello");
}

#[test]
fn the_operator_widens_a_tokens_push_only_by_giving_its_url() {
    let site = Site::new();
    site.root.create("jobs");
    let admin = site.root.grant("team", "admin", "");
    let workflow =
        json!({ "workflow": "W", "temporal": "https://temporal.invalid", "taskQueue": "t", "paused": true });
    subscribe(&admin, workflow).is(201);
    site.root.call(HOOK, json!({ "taskQueue": "other" })).is(200);
    admin.call(HOOK, json!({ "taskQueue": "still-mine" })).is(200);
    site.root.call(HOOK, json!({ "temporal": "http://127.0.0.1:0" })).is(200);
    admin.call(HOOK, json!({ "taskQueue": "t" })).is(403);
}

#[test]
fn an_outage_is_logged_with_its_project_and_without_the_targets_words() {
    let (site, (listener, port)) = (Site::new(), listen());
    site.root.create("jobs");
    let origin = format!("http://127.0.0.1:{port}");
    subscribe(&site.root, json!({ "webhook": origin })).is(201);
    site.root.send("jobs", "hush\n").is(200);
    answer(&listener, "503 Service Unavailable", "cannot take: hush");
    answer(&listener, "204 No Content", "");
    let log = site.server.log();
    let line: Value =
        log.lines().find(|line| line.contains("waits for its target")).unwrap().parse().unwrap();
    assert_eq!(line["project"], "shop");
    assert_eq!(line["reason"], format!("{origin} answered 503 Service Unavailable"));
    let status = site.root.ask("GET queues/jobs/subscriptions/hook").is(200)["status"].take();
    assert!(text(&status["lastError"]).ends_with("cannot take: hush"));
}

#[test]
fn a_push_that_fills_the_cap_on_messages_in_flight_has_no_error() {
    let (site, (listener, port)) = (Site::new(), listen());
    site.root.create("jobs");
    site.root.call("PATCH limits", json!({ "inFlightMessages": 1 })).is(200);
    (0..3).for_each(|_| _ = site.root.send("jobs", "b\n").is(200));
    subscribe(&site.root, json!({ "webhook": format!("http://127.0.0.1:{port}/") })).is(201);
    (0..3).for_each(|_| _ = accept(&listener));
    let status = site.root.ask("GET queues/jobs/subscriptions/hook").is(200)["status"].take();
    assert_eq!(status["lastError"], Value::Null);
}

#[test]
fn subscriptions_are_listed_in_pages() {
    let site = Site::new();
    site.root.create("jobs copies");
    for name in ["b", "a-1", "a", "c"] {
        site.root
            .call("POST queues/jobs/subscriptions", json!({ "name": name, "toQueue": "copies" }))
            .is(201);
    }
    let page = |query: &str| {
        let route = format!("GET queues/jobs/subscriptions?{query}");
        json!([site.root.names(&route, "subscriptions"), site.root.ask(&route).is(200)["nextCursor"]])
    };
    assert_eq!(["limit=2", "limit=2&cursor=a-1"].map(page), [json!(["a a-1", "a-1"]), json!(["b c", null])]);
    site.root.ask("GET queues/jobs/subscriptions?limit=0").fails(400, "invalid_request", "limit");
}

#[test]
fn only_who_may_change_a_url_sees_more_than_its_origin() {
    let (site, (listener, port)) = (Site::with(&["--allow-push-to", "127.0.0.1"]), listen());
    site.root.call("POST queues", json!({ "name": "jobs", "maxReceives": 1 })).is(201);
    let (reader, admin) = (site.root.grant("reader", "read", ""), site.root.grant("team", "admin", ""));
    let origin = format!("http://127.0.0.1:{port}");
    let url = format!("{origin}/in/hush1?key=hush2");
    subscribe(&admin, json!({ "webhook": url })).is(201);
    let seen = |user: &User| user.ask("GET queues/jobs/subscriptions/hook").is(200)["webhook"].take();
    assert_eq!([seen(&reader), seen(&admin)], [&*origin, &*url]);

    admin.send("jobs", "b\n").is(200);
    answer(&listener, "404 Not Found", "Cannot POST /in/hush1?key=hush2, or %2Fin%2F hush1");
    wait_until("it is a dead letter", || reader.ready("jobs-dead") == 1);
    for route in ["queues/jobs/subscriptions", "queues/jobs-dead/messages", "queues/jobs-dead/summary"] {
        let reply = reader.ask(&format!("GET {route}")).text;
        assert!(reply.contains("Cannot POST") && !reply.contains("hush"), "{reply}");
    }
    assert!(!reader.ask("GET /metrics").text.contains("hush"));

    let url = format!("{origin}/operators");
    site.root.call(HOOK, json!({ "webhook": url })).is(200);
    assert_eq!([seen(&admin), seen(&site.root)], [&*origin, &*url]);
    assert_eq!(admin.call(HOOK, json!({ "paused": true })).is(200)["webhook"], origin);
}

#[test]
fn an_import_gets_no_more_reach_than_its_caller() {
    let home = TempDir::new().unwrap();
    let script = "ip link set lo up
        ackq start --detach --store memory >&2
        ackq create jobs --webhook http://127.0.0.3:1/ >&2
        ackq start --detach --host 0.0.0.0 --port 8500 --no-auth >&2
        ackq export | ackq import --port 8500 >&2
        ackq subscriptions get jobs webhook --port 8500";
    let isolated =
        format!("PATH=$PATH:/usr/sbin unshare --map-root-user --net --pid --kill-child sh -ec '{script}'");
    let imported: Value = run(shell(home.path(), &isolated)).ok().parse().unwrap();
    assert_eq!(imported["status"]["state"], "down");
    assert!(text(&imported["status"]["lastError"]).contains("--allow-push-to"), "{imported}");
}
