//! SNS's topics and subscriptions, from the command line.

use serde_json::{Value, json};

use crate::declared::{redeclare, start};
use crate::hook::Hook;
use crate::shell::{json_lines, texts};
use crate::support::{Server, wait_until};

/// What a person sees, with single spaces.
fn table(server: &Server, command: &str) -> String {
    server.ok(&format!("{command} -o table")).split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn topics_are_declared_kept_and_reset(flags: &[&str]) {
    let queues = |kind: &str| {
        json!([
            { "name": "jobs.topic", "subscriptions": [
                { "name": "jobs", "toQueue": "jobs", "sns": "envelope", "filter": { "kind": [kind] } },
                { "name": "hook", "webhook": "http://127.0.0.1:1/", "sns": "raw", "paused": true },
                { "name": "mail", "email": "ops@shop.example" },
                { "name": "text", "sms": "+15555550100", "filter": "{\"n\": [1]}", "filterScope": "body" },
            ] },
            { "name": "steps.fifo.topic", "contentDedup": true, "subscriptions": [
                { "name": "steps", "toQueue": "steps.fifo", "sns": "raw" },
            ] },
            { "name": "jobs" },
            { "name": "steps.fifo" },
        ])
    };
    let (mut server, file) = start(queues("a"), flags);
    let is_delivered = |server: &Server, kind: &str| {
        server.ok(r#"ackq send jobs.topic '{"n":1}' --attribute kind=a; ackq send jobs.topic '{"n":2}' --attribute kind=b"#);
        let envelopes = json_lines(&server.bodies("jobs").join("\n"));
        let kinds: Vec<_> =
            envelopes.iter().map(|envelope| &envelope["MessageAttributes"]["kind"]["Value"]).collect();
        assert_eq!(kinds, [kind]);
        let text = server.json("ackq subscriptions get jobs.topic text");
        assert_eq!(server.bodies(&texts(&text, "backlogQueue")[0]), [r#"{"n":1}"#]);
        server.status_when("jobs.topic mail", "state", "pending");
        server.ok("echo 1 2 1 | ackq send steps.fifo.topic --group g");
        assert_eq!(server.bodies("steps.fifo"), ["1", "2"]);
    };
    is_delivered(&server, "a");

    let state =
        "ackq subscriptions list jobs.topic | jq 'del(.status)'; ackq list | jq .revision; ackq peek jobs";
    let (before, audited) = (server.ok(state), server.log().matches("audit").count());
    server.restart();
    assert_eq!((server.ok(state), server.log().matches("audit").count()), (before, audited));
    assert_eq!(server.json("ackq send steps.fifo.topic 2 --group g")[0]["duplicate"], true);

    redeclare(&file, queues("b"));
    server.restart();
    assert_eq!(server.json("ackq subscriptions get jobs.topic jobs")[0]["filter"], json!({ "kind": ["b"] }));
    server.ok("ackq create extra.topic; ackq subscriptions update jobs.topic jobs --remove-filter --sns raw");
    server.ok("ackq reset --yes");
    assert_eq!(
        texts(&server.json("ackq list"), "name"),
        ["jobs", "jobs.topic", "steps.fifo", "steps.fifo.topic"]
    );
    is_delivered(&server, "b");
}

#[test]
fn topics_are_declared_on_the_embedded_store() {
    topics_are_declared_kept_and_reset(&[]);
}

#[test]
fn a_fifo_topic_has_groups_and_deduplication() {
    let server = Server::start();
    server.ok("ackq create t.topic; ackq create t.fifo.topic --dedup-window 1m");
    server.ok("ackq update t.fifo.topic --dedup-scope group --content-dedup");
    let shown = table(&server, "ackq get t.fifo.topic");
    assert!(shown.contains("Type broadcast SNS topic t.fifo"), "{shown}");
    assert!(shown.contains("window 1m Deduplicate within group Deduplicate by content true"), "{shown}");
    assert!(!table(&server, "ackq get t.topic").contains("Dedup"));

    let reader = server.spawn("ackq receive t.fifo.topic --limit 2 -o json");
    wait_until("it listens", || server.json("ackq get t.fifo.topic")[0]["readers"] == 1);
    let lines = r#"echo '{"to":"a","id":1} {"to":"a","id":1} {"to":"b","id":1}'"#;
    let sent = server.run(&format!("{lines} | ackq send t.fifo.topic --group-by to --dedup-by id"));
    assert_eq!(sent.stderr, "");
    let seqs: Vec<_> = json_lines(&sent.ok()).iter().map(|sent| sent["seq"].as_u64().unwrap()).collect();
    assert!(seqs[0] == seqs[1] && seqs[1] < seqs[2], "{seqs:?}");
    assert_eq!(texts(&json_lines(&reader.finish().ok()), "groupId"), ["a", "b"]);
    assert_eq!(server.json("ackq send t.fifo.topic x --group a --dedup-id 1")[0]["duplicate"], true);

    server.run("ackq send t.topic x --dedup-id 1").ends(2, &["FIFO queues and topics"]);
    server.run("ackq update t.topic --content-dedup").ends(2, &["--content-dedup"]);
    server.run("ackq create u.fifo.topic --fifo").ends(2, &["only a broadcast queue"]);
}

#[test]
fn a_topic_is_known_by_its_name() {
    let server = Server::start();
    let long = format!("{}.topic", "t".repeat(256));
    server.ok(&format!("ackq create {long}; ackq create orders.topic; ackq create next"));
    server.ok(&format!("ackq subscriptions create {long} s --to-queue next; ackq send {long} hello"));
    assert_eq!(server.bodies("next"), ["hello"]);
    assert!(table(&server, "ackq list").contains(&format!("{long} broadcast")));
    server.run("ackq send orders hello").ends(1, &[r#"did you mean "orders.topic"?"#]);
    server.run("ackq topics").ends(2, &["ackq create NAME.topic"]);
    assert_eq!(server.run("ackq create hooks.topic --webhook http://127.0.0.1:1").ends(0, &[]).stderr, "");
}

#[test]
fn the_subscriptions_of_sns_say_what_they_do() {
    let server = Server::start_with(&["--queues", r#"[{"name":"t.topic"}, {"name":"next"}]"#]);
    let create = |flags: &str| server.run(&format!("ackq subscriptions create t.topic {flags}"));
    create("mail --email ops@shop.example").ends(0, &["stays pending", "no mail"]);
    let text = create("text --sms +15555550100");
    let backlog: Value = json_lines(&text.stdout).remove(0)["backlogQueue"].take();
    text.ends(0, &["sends no texts", backlog.as_str().unwrap()]);
    create("next --to-queue next --sns envelope").ok();
    create("both --email ops@shop.example --sms +15555550100").ends(2, &["--email", "--sms"]);
    create("socket --ws ws://127.0.0.1:1 --sns raw").ends(2, &["--sns: "]);

    let listed = table(&server, "ackq subscriptions list t.topic");
    for phrase in
        ["email to ops@shop.example", "pending", "SMS to +15555550100", "queue next envelope running"]
    {
        assert!(listed.contains(phrase), "{listed}");
    }
    assert!(table(&server, "ackq subscriptions update t.topic next --sns raw").contains("As SNS raw"));
    assert!(table(&server, "ackq subscriptions resume t.topic mail").starts_with("mail stays pending"));
}

#[test]
fn a_subscription_that_sns_made_is_pending_until_it_is_confirmed() {
    let (server, hook) = (Server::start(), Hook::start());
    let curl = "curl -sS --fail-with-body --noproxy '*'";
    let sns = |form: &str| server.ok(&format!("{curl} $ACKQ_URL -d 'Version=2010-03-31&{form}'"));
    sns("Action=CreateTopic&Name=t");
    let (topic, url) = ("TopicArn=arn:aws:sns:us-east-1:000000000000:t", &hook.url);
    let filter = r#"Attributes.entry.1.key=FilterPolicy&Attributes.entry.1.value={"kind":["a"]}"#;
    sns(&format!("Action=Subscribe&{topic}&Protocol=http&Endpoint={url}&{filter}"));
    let listed = table(&server, "ackq subscriptions list t.topic");
    assert!(listed.contains(&format!(r#"{url} envelope attributes {{"kind":["a"]}} pending"#)), "{listed}");
    let which = format!("t.topic {}", texts(&server.json("ackq subscriptions list t.topic"), "name")[0]);
    assert!(
        table(&server, &format!("ackq subscriptions resume {which}")).contains("until its endpoint confirms")
    );
    server.run("ackq send t.topic early --attribute kind=a").ends(0, &["No copies"]);

    let next = |field: &str| texts(&json_lines(&hook.accept().body), field).remove(0);
    server.ok(&format!("{curl} '{}'", next("SubscribeURL")));
    server.ok("ackq send t.topic other --attribute kind=b; ackq send t.topic wanted --attribute kind=a");
    assert_eq!(next("Message"), "wanted");
    assert_eq!(server.status_when(&which, "state", "running")["passedOver"], 1);
}

#[test]
fn a_server_that_checks_tokens_refuses_sms() {
    let mut server = Server::start_with(&["--token", "root", "--queues", r#"[{"name":"t.topic"}]"#]);
    let create = "ackq --token root subscriptions create t.topic s";
    server.run(&format!("{create} --sms +15555550100")).ends(2, &["--sms: ", "token"]);
    server.ok(&format!("{create} --email ops@shop.example"));
    server.kill();
    let queues = json!([{ "name": "t.topic", "subscriptions": [{ "name": "text", "sms": "+15555550100" }] }]);
    server
        .run(&format!("timeout 60 ackq start --port 0 --token root --queues '{queues}'"))
        .ends(1, &["SMS", "checks tokens"]);
}
