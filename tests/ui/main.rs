//! Drives both web UIs in Chromium, and briefly in Firefox. Each test here runs one file of flows, which starts its own servers.

#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::process::Command;

fn run_flows(file: &str, variables: &[(&str, String)]) {
    run_flows_with(Command::new("node"), file, variables);
}

fn run_flows_with(node: Command, file: &str, variables: &[(&str, String)]) {
    let home = tempfile::tempdir().unwrap();
    let output = support::isolated(node, home.path())
        .args(["--test-reporter=spec", file])
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ui"))
        .env("UI_TEST_BINARY", env!("CARGO_BIN_EXE_ackq"))
        .env("NODE_PATH", support::tool("ui/node_modules"))
        .envs(variables.iter().cloned())
        .output()
        .expect("Node.js 20 or later is on the PATH");
    let [report, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{report}{errors}");
}

#[test]
fn text_is_read_and_shown_exactly() {
    run_flows("format.test.js", &[]);
}

#[test]
fn queues_are_listed_and_managed() {
    run_flows("queues.test.js", &[]);
}

#[test]
fn forms_save_what_was_changed_and_explain_refusals() {
    run_flows("forms.test.js", &[]);
}

#[test]
fn the_generated_types_are_current() {
    run_flows("types.test.js", &[]);
}

#[test]
fn messages_are_read_and_redriven() {
    run_flows("messages.test.js", &[]);
}

#[test]
fn groups_priorities_and_times_are_sent_and_shown() {
    run_flows("lineup.test.js", &[]);
}

#[test]
fn keys_are_looked_up_rescheduled_and_cancelled() {
    run_flows("keys.test.js", &[]);
}

#[test]
fn schedules_are_made_and_watched() {
    run_flows("schedules.test.js", &[]);
}

#[test]
fn archives_are_set_up_searched_and_replayed() {
    run_flows("archives.test.js", &[]);
}

#[cfg(all(unix, feature = "postgres"))]
#[test]
fn archives_are_set_up_searched_and_replayed_on_postgresql() {
    run_flows("archives.test.js", &[("UI_TEST_POSTGRES", ackq_test_postgres::fresh_url())]);
}

#[test]
fn what_destroys_applies_to_what_was_shown() {
    run_flows("losses.test.js", &[]);
}

#[cfg(all(unix, feature = "postgres"))]
#[test]
fn what_destroys_applies_to_what_was_shown_on_postgresql() {
    run_flows("losses.test.js", &[("UI_TEST_POSTGRES", ackq_test_postgres::fresh_url())]);
}

#[test]
fn success_is_reported_only_for_what_happened() {
    run_flows("outcomes.test.js", &[]);
}

#[test]
fn subscriptions_are_made_and_watched() {
    run_flows("subscriptions.test.js", &[]);
}

#[test]
fn filters_and_topics_are_made_and_shown() {
    run_flows("topics.test.js", &[]);
}

#[test]
fn sessions_and_roles_hold() {
    run_flows("access.test.js", &[]);
}

#[test]
fn only_an_allowed_origin_calls_sqs_and_the_api() {
    let sdk = support::tool("node/node_modules/@aws-sdk/client-sqs");
    run_flows("origins.test.js", &[("UI_TEST_SQS_SDK", sdk.display().to_string())]);
}

#[test]
fn the_worker_is_watched_and_configured() {
    run_flows("worker.test.js", &[]);
}

#[test]
fn the_worker_changes_only_what_was_shown() {
    run_flows("worker-changes.test.js", &[]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_worker_is_set_up_in_its_forms() {
    run_flows("worker-setup.test.js", &[]);
}

#[test]
fn events_are_set_up_and_shown() {
    run_flows("worker-events.test.js", &[]);
}

#[test]
fn jobs_are_cancelled_moved_and_reprinted() {
    run_flows("worker-jobs.test.js", &[]);
}

#[cfg(target_os = "linux")]
#[test]
fn printers_are_found_on_a_private_network() {
    let mut node = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/network.sh"));
    node.arg("node");
    run_flows_with(node, "discovery.test.js", &[]);
}

#[test]
fn no_page_is_a_dead_end() {
    run_flows("dead-ends.test.js", &[]);
}

#[test]
fn both_work_in_firefox() {
    run_flows("firefox.test.js", &[]);
}

#[cfg(all(unix, feature = "postgres"))]
#[test]
fn it_works_over_tls_behind_nginx_and_across_nodes() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let variables = [
        ("UI_TEST_POSTGRES", ackq_test_postgres::fresh_url()),
        ("UI_TEST_PEM", made.cert.pem() + &made.signing_key.serialize_pem()),
    ];
    run_flows("deployed.test.js", &variables);
}
