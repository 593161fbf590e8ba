//! `start --queues` with subscriptions and schedules, and `ackq reset`.

use serde_json::{Value, json};

use crate::hook::Hook;
use crate::shell::texts;
use crate::support::{Server, wait_until};

const SECRET: &str = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE=";

/// A server whose next start reads what [`redeclare`] has written.
pub fn start(queues: Value, flags: &[&str]) -> (Server, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    redeclare(&file, queues);
    (Server::start_with(&[&["--queues", &format!("@{}", file.path().display())], flags].concat()), file)
}

pub fn redeclare(file: &tempfile::NamedTempFile, queues: Value) {
    std::fs::write(file, queues.to_string()).unwrap();
}

pub fn all_is_declared_kept_and_reset(flags: &[&str]) {
    let hook = Hook::start();
    let queues = json!([
        { "name": "events", "type": "broadcast", "subscriptions": [
            { "name": "billing", "toQueue": "jobs" },
            { "name": "hook", "webhook": hook.url, "secret": SECRET, "headers": { "X-Key": "1" }, "concurrency": 2 },
            { "name": "live", "ws": "ws://127.0.0.1:1/", "paused": true, "timeoutSeconds": 5 },
        ] },
        { "name": "jobs", "maxReceives": 3, "schedules": [
            { "name": "leap", "cron": "0 0 29 2 *", "timezone": "Europe/Berlin", "message": { "body": "a" } },
        ] },
        { "name": "flows", "subscriptions": [
            { "name": "run", "workflow": "W", "temporal": "http://127.0.0.1:1", "taskQueue": "t", "paused": true },
        ] },
        { "name": "ticks", "schedules": [{ "name": "tick", "cron": "* * * * * *", "message": { "body": "b" } }] },
    ]);
    let (mut server, _file) = start(queues, flags);
    let is_delivered = |server: &Server, body: &str| {
        server.ok(&format!("ackq send events {body}"));
        let request = hook.accept();
        assert!(
            request.body == body && request.headers["x-key"] == "1" && request.is_signed_with(&json!(SECRET))
        );
        assert_eq!(server.bodies("jobs"), [body]);
        server.status_when("events hook", "backlog", 0);
    };
    is_delivered(&server, "first");
    assert_eq!(server.json("ackq subscriptions get events hook")[0]["concurrency"], 2);
    assert_eq!(server.json("ackq subscriptions get flows run")[0]["copy"], false);

    wait_until("a run", || server.json("ackq schedules get ticks tick")[0]["runs"] != 0);
    server.ok("ackq schedules pause ticks tick");
    let state = "ackq schedules list ticks; ackq schedules list jobs; ackq list --output json | jq .revision";
    let (before, audited) = (server.ok(state), server.log().matches("audit").count());
    server.restart();
    assert_eq!((server.ok(state), server.log().matches("audit").count()), (before, audited));

    server
        .ok("ackq create extra; ackq update jobs --delay 1h; ackq subscriptions delete events billing --yes");
    server.run("ackq reset").ends(1, &["6 queues", "project default", "--yes"]);
    server.ok("for n in 1 2 3; do ackq reset --yes & all=\"$all $!\"; done; for one in $all; do wait $one || exit; done");
    assert_eq!(texts(&server.json("ackq list"), "name"), ["events", "flows", "jobs", "jobs-dead", "ticks"]);
    assert_eq!(server.json("ackq schedules get ticks tick")[0]["paused"], false);
    is_delivered(&server, "second");
}

#[test]
fn a_restart_changes_nothing_and_a_reset_makes_all_anew() {
    all_is_declared_kept_and_reset(&[]);
}

#[test]
fn a_changed_file_is_followed_even_if_a_forward_turns_round() {
    let forward =
        |name: &str, to: &str| json!({ "name": name, "subscriptions": [{ "name": "on", "toQueue": to }] });
    let yearly = |cron: &str| json!({ "name": "c", "schedules": [{ "name": "yearly", "cron": cron, "message": { "body": "a" } }] });
    let (mut server, file) = start(json!([forward("a", "b"), forward("b", "c"), yearly("0 0 1 1 *")]), &[]);
    server.ok("ackq create unlisted --fifo");
    redeclare(&file, json!([forward("b", "a"), forward("a", "unlisted"), yearly("0 0 2 1 *")]));
    server.restart();
    assert!(server.json("ackq schedules get c yearly")[0]["nextAt"].as_str().unwrap().contains("-01-02T"));

    server.ok("ackq reset --yes; ackq send b hello");
    wait_until("it is forwarded twice", || server.bodies("unlisted") == ["hello"]);
    assert_eq!(server.json("ackq get unlisted")[0]["type"], "fifo");
}

#[test]
fn a_mistake_is_found_before_the_first_change() {
    let (mut server, _file) = start(
        json!([{ "name": "q", "subscriptions": [{ "name": "old", "toQueue": "r" }] }, { "name": "r" }]),
        &[],
    );
    server.ok("ackq limits --set queues=4");
    server.kill();
    let subscriptions = |list: Value| json!({ "name": "q", "subscriptions": list });
    let schedules = |list: Value| json!({ "name": "q", "schedules": list });
    let hourly = json!({ "name": "s", "cron": "0 * * * *", "message": { "body": "a" } });
    for (entry, words) in [
        (subscriptions(json!([{ "toQueue": "r" }])), "each subscription needs a name"),
        (
            subscriptions(json!([{ "name": "s" }])),
            r#"queue "q": subscription "s": a subscription needs exactly one"#,
        ),
        (subscriptions(json!([{ "name": "s", "toQueue": "absent" }])), "toQueue: there is no queue"),
        (subscriptions(json!([{ "name": "s", "toQueue": "q" }])), "cycle"),
        (subscriptions(json!([{ "name": "s", "toQueue": "r", "concurrency": 0 }])), "concurrency"),
        (
            subscriptions(json!([{ "name": "s", "toQueue": "r" }, { "name": "s", "toQueue": "r" }])),
            "listed twice",
        ),
        (subscriptions(json!([{ "name": "old", "toQueue": "r", "copy": true }])), "copies cannot be changed"),
        (subscriptions(json!([{ "name": "old", "ws": "ws://127.0.0.1:1" }])), "keeps its kind"),
        (subscriptions(json!([{ "name": "s", "toQeue": "r" }])), "[1].subscriptions[0].toQeue"),
        (subscriptions(json!([{ "name": "s", "toQueue": "r", "filter": { "a": [1] } }])), "cop"),
        (
            subscriptions(json!([{ "name": "s", "toQueue": "r", "copy": true, "filter": { "a": 1 } }])),
            r#"subscription "s": filter: "a" must be an object or an array"#,
        ),
        (subscriptions(json!([{ "name": "s", "toQueue": "r", "copy": true, "sns": "raw" }])), "broadcast"),
        (json!({ "name": "t.topic", "type": "standard" }), "only a broadcast queue"),
        (json!({ "name": "t.topic", "contentDedup": true }), "FIFO"),
        (json!({ "name": "r", "subscriptions": [{ "name": "back", "toQueue": "q" }] }), "cycle"),
        (schedules(json!([hourly, hourly])), r#"the schedule "s" is listed twice"#),
        (
            schedules(json!([{ "name": "s", "cron": "0 25 * * *", "message": { "body": "a" } }])),
            r#"schedule "s": cron"#,
        ),
        (
            schedules(
                json!([{ "name": "s", "cron": "0 * * * *", "message": { "body": "a", "dedupId": "d" } }]),
            ),
            "FIFO",
        ),
        (json!({ "name": "more", "maxReceives": 1 }), "limit queues is 4"),
    ] {
        let ran = server.run(&format!(
            "timeout 60 ackq start --port 0 --queues '{}'",
            json!([{ "name": "first" }, entry])
        ));
        assert!(ran.code != Some(0) && ran.stderr.contains(words), "{entry}: {}", ran.stderr);
    }
    server.restart();
    assert_eq!(texts(&server.json("ackq list"), "name"), ["q", "r"]);
}
