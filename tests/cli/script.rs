//! A new user's first minutes, with the server killed between every two lines.

use serde_json::json;

use crate::lifecycle::Home;
use crate::shell::{json_lines, texts};

#[test]
fn the_first_script_survives_a_crash_after_every_line() {
    let home = Home::new();
    let built =
        |index| format!(r#"{{"reason":"compiler-artifact","package_id":"crate-{index}", "fresh": true}}"#);
    let built: Vec<_> = (0..250).map(built).collect();
    std::fs::write(home.path().join("build.jsonl"), built.join("\n")).unwrap();

    let port = home.detach("--port 0");
    let after_a_crash = |line: &str| {
        home.kill();
        home.detach(&format!("--port {port}"));
        home.run(&format!("export ACKQ_PORT={port}; {line}")).ok()
    };
    assert_eq!(json_lines(&after_a_crash("ackq create builds --max-receives 3"))[0]["maxReceives"], 3);
    assert_eq!(after_a_crash("cat build.jsonl | ackq send builds").lines().count(), 250);
    let acknowledged = after_a_crash("ackq receive builds --max 10 | ackq ack");
    assert_eq!(json_lines(&acknowledged), [json!({ "acknowledged": 10, "failed": [] })]);
    let rest = after_a_crash("ackq receive builds --until-empty --ack --output body");
    assert_eq!(rest.lines().collect::<Vec<_>>(), built[10..]);

    let queues = json_lines(&after_a_crash("ackq list"));
    assert_eq!(texts(&queues, "name"), ["builds", "builds-dead"]);
    assert!(queues.iter().all(|queue| queue["counts"] == json!({ "ready": 0, "inFlight": 0, "delayed": 0 })));
    after_a_crash("ackq stop");
    home.run(&format!("ackq health --port {port}")).ends(1, &["no server answers"]);
}
