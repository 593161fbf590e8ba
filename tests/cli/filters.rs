//! `--filter` on a subscription.

use serde_json::json;

use crate::hook::Hook;
use crate::support::{Server, wait_until};

const QUEUES: &str = r#"[{"name":"orders"}, {"name":"next"}]"#;
const CREATE: &str = "ackq subscriptions create orders s --copy --to-queue next";
const UPDATE: &str = "ackq subscriptions update orders s";

pub fn a_filter_holds_through_a_crash_and_a_move(flags: &[&str]) {
    let (mut old, new, hook) = (Server::start_with(flags), Server::start(), Hook::start());
    old.ok("ackq create orders; ackq create next");
    old.ok(&format!(r#"{CREATE} --filter '{{"region": ["eu"]}}'"#));
    let on_body = r#"--filter '{"n": [{"numeric": [">", 1]}]}' --filter-scope body"#;
    old.ok(&format!("ackq subscriptions create orders hook --copy --webhook {} {on_body}", hook.url));
    old.ok("ackq subscriptions pause orders hook");
    let send = r#"ackq send orders '{"n":1}' --attribute region=eu; ackq send orders '{"n":2}' --attribute region=us"#;
    old.ok(send);
    old.restart();
    old.ok(send);
    assert_eq!(old.bodies("next"), [r#"{"n":1}"#; 2]);

    old.ok(&format!("ackq export | ackq import --port {}", new.port()));
    let filters = "ackq subscriptions list orders | jq -c '[.filter, .filterScope]'";
    assert_eq!(new.ok(filters), old.ok(filters));
    new.ok(send);
    assert_eq!(new.bodies("next"), [r#"{"n":1}"#; 3]);
    assert_eq!(new.bodies("orders--hook"), [r#"{"n":2}"#; 3]);
    new.ok("ackq subscriptions resume orders hook");
    assert_eq!([(); 3].map(|()| hook.accept().body), [r#"{"n":2}"#; 3]);
    new.status_when("orders hook", "passedOver", 1);
}

#[test]
fn a_filter_holds_on_the_embedded_store() {
    a_filter_holds_through_a_crash_and_a_move(&[]);
}

#[test]
fn a_filter_is_shown_changed_and_removed() {
    let server = Server::start_with(&["--queues", QUEUES]);
    server.ok(&format!(r#"{CREATE} --filter '{{"kind": ["a", "\u009b2J"]}}'"#));
    server.ok("for kind in a b c; do ackq send orders $kind --attribute kind=$kind; done");
    let words = |script: &str| server.ok(script).split_whitespace().collect::<Vec<_>>().join(" ");
    let (get, list) = ("ackq subscriptions get orders s -o table", "ackq subscriptions list orders -o table");
    for (script, phrase) in [
        (get, r#"Filter {"kind":["a","\u009b2J"]} Filter scope attributes"#),
        (get, "Delivered 1 Passed over 2"),
        (list, "DELIVERED PASSED OVER"),
        (list, r#"attributes {"kind":["a","\u009b2J"]} running 0 1 2"#),
    ] {
        assert!(words(script).contains(phrase), "{}", words(script));
    }

    server.ok(&format!(r#"{UPDATE} --filter '{{"id": [9007199254740993]}}' --filter-scope BODY"#));
    server.ok(r#"echo '{"id":9007199254740992} {"id":9007199254740993}' | ackq send orders"#);
    server.ok(&format!("{UPDATE} --remove-filter; ackq send orders any"));
    wait_until("the last is copied", || server.bodies("next").len() >= 3);
    assert_eq!(server.bodies("next"), ["a", r#"{"id":9007199254740993}"#, "any"]);
    assert!(!words(get).contains("Filter"));
    assert_eq!(server.json(&format!(r#"{UPDATE} --filter '{{"a": [1]}}'"#))[0]["filterScope"], "attributes");
}

#[test]
fn a_filters_file_is_read_as_it_was_saved() {
    let server = Server::start_with(&["--queues", QUEUES]);
    let (policy, typed) =
        (json!({ "city": ["Köln"] }), "{\r\n\t// Ours\r\n\t\"city\": [\"Köln\",],\r\n}\r\n");
    let marked = format!("\u{feff}{typed}");
    let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let from_sns = json!(policy.to_string()).to_string();
    server.ok(CREATE);
    for bytes in [typed.as_bytes(), marked.as_bytes(), &utf16, from_sns.as_bytes()] {
        server.write("my filter.json", bytes);
        for source in ["'@my filter.json'", "@- < 'my filter.json'"] {
            assert_eq!(server.json(&format!("{UPDATE} --filter {source}"))[0]["filter"], policy);
            server.ok(&format!("{UPDATE} --remove-filter"));
        }
    }
    for (bytes, naming) in [
        (&b""[..], "is empty"),
        (b"null", "not an object"),
        (b"{\"city\": [\"K\xf6ln\"]}", "UTF-8"),
        (b"{\"a\": [1],\n\"a\": [2]}", "line 2, a: it is given twice"),
    ] {
        server.write("bad.json", bytes);
        server.run(&format!("{UPDATE} --filter @bad.json")).ends(1, &["bad.json", naming]);
    }
}

#[test]
fn a_mistake_is_told_in_the_words_of_the_flags() {
    let server = Server::start_with(&["--queues", QUEUES]);
    for (flags, naming) in [
        ("--filter ''", "--filter is empty"),
        ("--filter filter.json", "It takes @FILE or a JSON object"),
        (r#"--filter '{"a": "b"}'"#, r#"--filter: "a" must be an object or an array"#),
        (r#"--filter '{"a": {"b": [1]}}'"#, "needs --filter-scope body"),
        ("--filter-policy '{}'", "it is --filter,"),
        ("--filter-scope body", "--filter-scope needs --filter"),
        ("--filter '{}' --filter-scope headers", "attributes"),
    ] {
        server.run(&format!("{CREATE} {flags}")).ends(2, &[naming]);
    }
    let consuming = r#"ackq subscriptions create orders s --to-queue next --filter '{"a": [1]}'"#;
    server.run(consuming).ends(2, &["--filter: ", "cop"]);
    assert_eq!(server.ok("ackq subscriptions list orders"), "");
}
