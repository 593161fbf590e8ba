//! Making, changing, listing, emptying and deleting queues.

use serde_json::{Value, json};

use crate::shell::{numbers, texts};
use crate::support::Server;

#[track_caller]
fn assert_has(queue: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&queue[field], value, "{field}");
    }
}

#[test]
fn every_setting_has_a_flag() {
    let server = Server::start();
    server.ok("ackq create failed --fifo");
    let created = server.json(
        "ackq create --name orders.fifo --visibility-timeout 15m --delay 90 --wait 20s --retention 7d \
         --max-message-size 256KiB --dead-letter-queue failed --max-receives 2 --retry-delay 1s..1h \
         --content-dedup --dedup-scope group --dedup-window 12h --tag team=shop --tag url=a=b,c",
    );
    let expected = json!({
        "type": "fifo", "visibilityTimeoutSeconds": 900, "delaySeconds": 90, "waitSeconds": 20,
        "retentionSeconds": 604_800, "maxMessageBytes": 262_144, "deadLetterQueue": "failed", "maxReceives": 2,
        "retryDelay": { "minSeconds": 1, "maxSeconds": 3600 }, "contentDedup": true, "dedupScope": "group",
        "dedupWindowSeconds": 43_200, "tags": { "team": "shop", "url": "a=b,c" },
    });
    assert_has(&created[0], expected);

    let id = created[0]["id"].as_str().unwrap();
    let updated = server.json(&format!(
        "ackq update {id} --retention keep --no-dead-letter-queue --content-dedup=false --untag url"
    ));
    let expected = json!({
        "retentionSeconds": null, "deadLetterQueue": null, "maxReceives": null, "contentDedup": false,
        "tags": { "team": "shop" }, "delaySeconds": 90,
    });
    assert_has(&updated[0], expected);
}

#[test]
fn creating_again_succeeds_only_with_the_same_settings() {
    let server = Server::start();
    let ids = texts(&server.json("ackq create jobs --delay 5; ackq create jobs --delay 5"), "id");
    assert_eq!(ids[0], ids[1]);
    server.run("ackq create jobs --delay 6").ends(1, &["--delay", "ackq update"]);
    server.run("ackq get jbos").ends(1, &["did you mean \"jobs\""]);
}

#[test]
fn a_paused_queue_takes_messages_and_gives_none() {
    let server = Server::start();
    server.ok("ackq create jobs; ackq pause jobs; ackq send jobs hi");
    assert_eq!(server.run("ackq receive jobs").ends(0, &["ackq resume jobs"]).stdout, "");
    assert_eq!(server.ok("ackq resume jobs >&2; ackq receive jobs --output body"), "hi\n");
}

#[test]
fn a_list_is_filtered_and_goes_past_a_page() {
    let queue =
        |index: u32| json!({ "name": format!("q{index:04}"), "tags": { "rest": (index % 500).to_string() } });
    let queues = Value::from_iter((0..1100).map(queue)).to_string();
    let server = Server::start_with(&["--store", "memory", "--queues", &queues]);
    let names = |flags: &str| texts(&server.json(&format!("ackq list {flags}")), "name");
    assert_eq!(names("--tag rest").len(), 1100);
    assert_eq!(names("--tag rest=7"), ["q0007", "q0507", "q1007"]);
    assert_eq!(names("--prefix q0 --tag rest=7"), ["q0007", "q0507"]);
    assert_eq!(server.run("ackq list | head -n 1 > /dev/null").stderr, "");
}

#[test]
fn losing_messages_needs_yes_and_losing_none_does_not() {
    let server = Server::start();
    server.ok("ackq create jobs; ackq purge jobs; ackq update jobs --retention 1d; seq 3 | ackq send jobs");
    server.ok("ackq update jobs --retention 2d; ackq purge jobs --contains 9");
    for command in ["delete jobs", "purge jobs", "update jobs --retention 1h"] {
        server.run(&format!("echo y | ackq {command}")).ends(1, &["--yes", " 3"]);
    }
    assert_eq!(server.counts("jobs"), [3, 0, 0]);
    server.ok(
        "ackq update jobs --retention 1h --yes; ackq delete jobs --yes; ackq create jobs; ackq delete jobs",
    );
    assert_eq!(server.ok("ackq list"), "");
}

#[test]
fn peek_and_purge_choose_by_the_same_filters() {
    let server = Server::start();
    server.ok("ackq create jobs; seq 1200 | ackq send jobs; ackq send jobs late --delay 1h --group g; ackq receive jobs");
    let peek = |flags: &str| texts(&server.json(&format!("ackq peek jobs {flags}")), "body");
    assert_eq!(peek(""), numbers(1..=10));
    assert_eq!(peek("--limit 1100"), numbers(1..=1100));
    assert_eq!(peek("--all --since 1h").len(), 1201);
    assert_eq!(peek("--since 2999-01-01"), [""; 0]);
    assert_eq!(
        [peek("--state in-flight"), peek("--state delayed"), peek("--group g")],
        [["1"], ["late"], ["late"]]
    );
    let ids = texts(&server.json("ackq peek jobs"), "messageId");
    assert_eq!(peek(&format!("--id {} --id {}", ids[2], ids[4])), ["3", "5"]);

    assert_eq!(server.json("ackq purge jobs --contains 119 --limit 4 --dry-run")[0]["total"], 4);
    assert_eq!(server.counts("jobs"), [1199, 1, 1]);
    assert_eq!(server.json("ackq purge jobs --contains 119 --limit 4 --yes"), [json!({ "purged": 4 })]);
    assert_eq!(peek("--contains 119 --limit 1"), ["1192"]);
    assert_eq!(server.json("ackq purge jobs --yes"), [json!({ "purged": 1197 })]);
}
