//! The clients of SNS.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::site::{Site, here, run};
use crate::support::{Process, Server, ackq, tool};

fn every_action(site: &Site, checks_tokens: bool) {
    run(site.python("python", "sns_every_action.py").env("CHECKS_TOKENS", checks_tokens.to_string()));
}

#[test]
fn boto3_calls_every_action_with_any_credentials() {
    every_action(&Site::open(), false);
}

#[test]
fn boto3_calls_every_action_with_a_projects_token() {
    every_action(&Site::guarded_with(&["--allow-push-to", "127.0.0.1"]).for_member(&["admin"]), true);
}

#[test]
fn boto3_calls_every_action_on_postgresql() {
    every_action(&Site::around(Server::start_with(&["--store", &ackq_test_postgres::fresh_url()])), false);
}

#[test]
fn boto3_is_held_to_its_secret_and_to_public_endpoints() {
    run(&mut Site::with_roles(&["admin"]).python("python", "sns_refusals.py"));
}

#[test]
fn a_publish_and_its_certificate_outlast_a_crash() {
    for store in [vec![], vec!["--store", &ackq_test_postgres::fresh_url()]] {
        let mut site = Site::guarded_with(&store);
        run(site.python("python", "sns_crash.py").arg("before"));
        site.server.restart();
        run(site.python("python", "sns_crash.py").arg("after"));
    }
}

/// Writes `ca.pem`, and `cert.pem` and `key.pem` for 127.0.0.1.
fn issue_certificate(folder: &Path) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority);
    for (name, pem) in
        [("ca", authority.pem()), ("cert", certificate.unwrap().pem()), ("key", key.serialize_pem())]
    {
        fs::write(folder.join(format!("{name}.pem")), pem).unwrap();
    }
}

/// The validator fetches certificates only by HTTPS. The server and the script's endpoint show the same one.
#[test]
fn the_javascript_sdk_works_and_the_validator_accepts_signatures() {
    let folder = TempDir::new().unwrap();
    issue_certificate(folder.path());
    let [ca, cert, key] = ["ca", "cert", "key"].map(|name| format!("{}/{name}.pem", folder.path().display()));
    let trusted = ca.clone();
    let launcher = Arc::new(move |home: &Path| {
        let mut command = ackq(home);
        command.env("SSL_CERT_FILE", &trusted);
        command
    });
    let site = Site::around(Server::start_by(launcher, &["--tls-cert", &cert, "--tls-key", &key]));
    let mut node = site.client("node");
    node.envs([("NODE_EXTRA_CA_CERTS", ca), ("TLS_CERT", cert), ("TLS_KEY", key)]);
    run(node.arg(here("sns_javascript.cjs")).env("NODE_PATH", tool("node/node_modules")));
}

#[test]
fn two_celery_workers_both_get_a_broadcast() {
    run(&mut Site::with_roles(&["admin"]).python("python", "celery_broadcast.py"));
}

#[test]
fn opentofu_makes_changes_and_destroys_topics_with_no_drift() {
    let site = Site::open();
    let (output, input) = std::io::pipe().unwrap();
    let _endpoint = Process::spawn(site.python("python", "sns_confirmer.py").stdout(Stdio::from(input)));
    let hook = BufReader::new(output).lines().next().expect("the endpoint did not start").unwrap();

    site.init_tofu("topics.tf");
    let tofu = |action: &str, flag: &str, filtered: &str| {
        run(site.tofu(action).arg(flag).envs([("TF_VAR_hook", &*hook), ("TF_VAR_filtered", filtered)]))
    };
    for (filtered, outcome) in [("true", "13 added, 0 changed"), ("false", "0 added, 2 changed, 0 destroyed")]
    {
        let applied = tofu("apply", "-auto-approve", filtered);
        assert!(applied.contains(outcome), "{applied}");
        assert!(tofu("plan", "-detailed-exitcode", filtered).contains("No changes."));
    }
    assert!(tofu("destroy", "-auto-approve", "false").contains("13 destroyed"));
    assert_eq!(run(site.server.command().args(["list", "--backlogs"])), "");
}
