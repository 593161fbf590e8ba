//! Real SQS and SNS clients, unmodified, against the built server. `scripts/install-tools` installs them.

mod site;
mod sns;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use http::Method;
use serde_json::{Value, json};
use site::{Site, here, run};
use support::tool;
use tempfile::TempDir;

#[test]
fn botocore_speaks_json() {
    run(Site::guarded().python("python", "every_action.py").env("EXPECTED_PROTOCOL", "json"));
}

#[test]
fn old_botocore_speaks_query() {
    run(Site::guarded().python("python-query", "every_action.py").env("EXPECTED_PROTOCOL", "query"));
}

#[test]
fn boto3_resources_work_with_any_credentials() {
    run(&mut Site::open().python("python", "boto3_resources.py"));
}

#[test]
fn boto3_has_priorities_fairness_and_trace_context() {
    run(&mut Site::guarded().python("python", "scheduling.py"));
}

#[test]
fn boto3_learns_its_account_and_brings_its_own_urls() {
    let outcome =
        |site: Site| serde_json::from_str::<Value>(&run(&mut site.python("python", "identity.py"))).unwrap();
    assert_eq!(
        outcome(Site::open()),
        json!({ "arn": "arn:aws:iam::ACCOUNT:root", "impostor": null, "fixedAccount": null })
    );
    let member = outcome(Site::with_roles(&["create", "send"]));
    assert_eq!(member["arn"], "arn:aws:iam::ACCOUNT:user/app");
    assert!(member["impostor"].as_str().unwrap().starts_with("SignatureDoesNotMatch"), "{member}");
    assert!(member["fixedAccount"].as_str().unwrap().ends_with("not 123456789012."), "{member}");
}

#[test]
fn a_celery_worker_runs_retries_and_countdowns() {
    run(&mut Site::with_roles(&["create", "send", "receive"]).python("python", "celery_tasks.py"));
}

#[test]
fn botocore_retries_a_throttled_send_in_either_protocol() {
    for environment in ["python", "python-query"] {
        let site = Site::with_roles(&["create", "send"]);
        site.as_root(Method::PATCH, "/shop/limits", json!({ "sendsPerSecond": 1 }));
        run(&mut site.python(environment, "throttling.py"));
    }
}

#[test]
fn the_javascript_sdk_and_sqs_consumer_work() {
    let site = Site::guarded();
    run(site.client("node").arg(here("javascript.cjs")).env("NODE_PATH", tool("node/node_modules")));
}

#[test]
fn the_aws_cli_gets_its_message_back_after_a_crash() {
    let mut site = Site::encrypted();
    let aws = |site: &Site, arguments: &[&str]| {
        let mut command = site.client(tool("python/bin/aws"));
        // For SQS, version 1 puts one of AWS's own hosts in place of `AWS_ENDPOINT_URL`; only the flag stops it.
        let output = run(command.args(["--endpoint-url", site.server.url(), "sqs"]).args(arguments));
        serde_json::from_str::<Value>(&output).unwrap_or_default()
    };
    let created = aws(&site, &["create-queue", "--queue-name", "jobs", "--attributes", "KmsMasterKeyId=key"]);
    let url = created["QueueUrl"].as_str().unwrap();
    let sent = aws(&site, &["send-message", "--queue-url", url, "--message-body", "héllo"]);
    site.server.restart();
    let message = aws(&site, &["receive-message", "--queue-url", url])["Messages"][0].take();
    assert_eq!([&message["Body"], &message["MessageId"]], [&json!("héllo"), &sent["MessageId"]]);
    aws(
        &site,
        &[
            "delete-message",
            "--queue-url",
            url,
            "--receipt-handle",
            message["ReceiptHandle"].as_str().unwrap(),
        ],
    );
    let all =
        aws(&site, &["get-queue-attributes", "--queue-url", url, "--attribute-names", "All"])["Attributes"]
            .take();
    assert_eq!([&all["ApproximateNumberOfMessagesNotVisible"], &all["KmsMasterKeyId"]], ["0", "key"]);
}

#[test]
fn opentofu_sees_no_drift() {
    apply_and_plan(&Site::encrypted(), "000000000000");
}

#[test]
fn opentofu_sees_no_drift_in_arns_with_a_fixed_account() {
    apply_and_plan(&Site::open(), "123456789012");
}

fn apply_and_plan(site: &Site, account: &str) {
    site.init_tofu("queues.tf");
    let tofu = |action: &str, flag: &str| run(site.tofu(action).arg(flag).env("TF_VAR_account", account));
    assert!(tofu("apply", "-auto-approve").contains("3 added"));
    assert!(tofu("plan", "-detailed-exitcode").contains("No changes."));
}

#[test]
fn the_python_scripts_pass_their_linters() {
    let cache = TempDir::new().unwrap();
    let lint = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(tool(&format!("python/bin/{program}")));
        command.env("RUFF_NO_CACHE", "true").env("MYPY_CACHE_DIR", cache.path());
        run(command.current_dir(here("")).args(arguments));
    };
    lint("ruff", &["check"]);
    lint("ruff", &["format", "--check"]);
    lint("mypy", &["."]);
}
