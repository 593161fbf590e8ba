//! Nodes with a key: what the database sees, how it gets its first key and a new one, and which nodes it refuses.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use ackq_test_postgres::{Postgres, fresh_database_url, shared};
use serde_json::json;

use crate::Api;
use crate::shell::Ran;
use crate::support::{Server, ackq, wait_until};

/// Stores the word `private` in each kind of place. The body in `left` and `right` is large enough to be shared.
const FILL: &str =
    "set -e; for queue in jobs left right; do ackq create $queue; done; ackq create news --broadcast
    ackq send jobs private-body --attribute note=private-attribute --key private-key
    ackq receive jobs | ackq release --reason private-reason --delay 0s
    ackq schedules create jobs nightly --cron '0 3 * * *' private-schedule
    ackq redrive jobs --to left --contains private-plan
    ackq subscriptions create news left --to-queue left; ackq subscriptions create news right --to-queue right
    ackq subscriptions create news hook --webhook http://127.0.0.1:1/private-path --secret private-secret
    ackq send news private-$(printf %09000d 7) --attribute note=private-shared";
/// How `pg_dump` and PostgreSQL's log write `private` in a `bytea`.
const PRIVATE_IN_HEX: &str = "70726976617465";

impl Server {
    /// Each digit stands for a key of that digit alone.
    fn with_keys(store: &str, digits: &'static str) -> Self {
        Self::start_by(Arc::new(|home| keyed(home, digits)), &["--store", store])
    }

    fn restart_with_keys(&mut self, digits: &str) {
        self.restart_as(keyed(self.home(), digits));
    }

    /// Starts one more node, which is expected to exit.
    fn try_start(&self, store: &str, digits: &str) -> Ran {
        self.write("other.key", key_file(digits));
        let flag = if digits.is_empty() { "" } else { "--encryption-key-file other.key" };
        self.run(&format!("timeout 60 ackq start --port 0 --store '{store}' {flag}"))
    }

    fn unconverted_bytes(&self) -> Option<u64> {
        let metrics = Api::new().0.get(format!("{}/metrics", self.url())).send().unwrap().text().unwrap();
        metrics.lines().find_map(|line| line.strip_prefix("ackq_store_unconverted_bytes ")?.parse().ok())
    }

    fn wait_for_conversion(&self) {
        wait_until("the database is converted", || self.unconverted_bytes() == Some(0));
    }

    #[track_caller]
    fn assert_is_filled(&self) {
        let message = &self.json("ackq peek jobs --contains private-b --error-contains private-r")[0];
        let shown =
            [&message["body"], &message["attributes"]["note"], &message["key"], &message["lastError"]];
        assert_eq!(shown, ["private-body", "private-attribute", "private-key", "private-reason"]);
        assert_eq!(self.bodies("right"), [format!("private-{:09000}", 7)]);
        assert!(self.ok("ackq schedules list jobs").contains("private-schedule"));
        assert!(self.ok("ackq subscriptions list news").contains("private-path"));
        self.ok("ackq export | grep -q private-plan");
    }
}

fn key_file(digits: &str) -> String {
    digits.chars().map(|digit| digit.to_string().repeat(64) + "\n").collect()
}

fn keyed(home: &std::path::Path, digits: &str) -> std::process::Command {
    let (mut command, file) = (ackq(home), home.join(format!("{digits}.key")));
    if !digits.is_empty() {
        std::fs::write(&file, key_file(digits)).unwrap();
        command.env("ACKQ_ENCRYPTION_KEY_FILE", file);
    }
    command
}

fn shows_private(text: &str) -> bool {
    text.contains("private") || text.contains(PRIVATE_IN_HEX)
}

fn dump(url: &str) -> String {
    shared().run("pg_dump", &["--data-only", url])
}

fn sql(url: &str, text: &str) -> String {
    shared().sql_at(url, &format!("SET search_path = ackq; {text}"))
}

#[test]
fn neither_a_dump_nor_the_statement_log_shows_plain_text_or_the_key() {
    let database = Postgres::start(&["log_statement = all"]);
    let [a, b] = [(); 2].map(|()| Server::with_keys(&database.url(), "1"));
    a.ok("ackq create live --broadcast");
    let mut reader = b.spawn("ackq receive live --follow");
    wait_until("the reader listens", || database.sql("SELECT count(*) FROM ackq.readers") == "1");
    a.ok(&format!("{FILL}; ackq send live private-broadcast"));
    assert!(reader.line().contains("private-broadcast"));
    b.assert_is_filled();
    b.ok("ackq purge left --contains private-0 --yes");
    assert_eq!(a.counts("left"), [0, 0, 0]);
    wait_until("nodes have reported", || database.sql("SELECT count(report) > 0 FROM ackq.nodes") == "t");

    let (dump, log) = (database.run("pg_dump", &[&database.url()]), database.log());
    assert!(log.contains("SELECT * FROM send(") && log.contains("'\\xff"), "the log has parameters");
    for text in [dump, log] {
        assert!(!shows_private(&text) && !text.contains(&"1".repeat(64)));
    }
}

#[test]
fn a_node_without_the_key_is_refused_or_stops_and_harms_nothing() {
    let url = fresh_database_url();
    let mut plain = Server::with_keys(&url, "");
    plain.ok(FILL);
    let mut first = Server::with_keys(&url, "1");
    assert_eq!(plain.wait().code(), Some(1));
    assert!(plain.log().contains("the database is encrypted; give its key with --encryption-key-file"));
    first.wait_for_conversion();

    let before = sql(&url, "SELECT * FROM cluster");
    first
        .try_start(&url, "")
        .ends(1, &["the database is encrypted; give its key with --encryption-key-file"]);
    first.try_start(&url, "2").ends(1, &["the database needs the encryption key with the ID"]);
    assert_eq!(sql(&url, "SELECT * FROM cluster"), before);
    first.assert_is_filled();

    // A node that has yet to learn of the key can neither send nor claim.
    let digest = sql(&url, "SELECT functions_digest()");
    sql(
        &url,
        &format!(
            "SET ackq.functions_digest = '{digest}'; DO 'BEGIN PERFORM take_locks(''{{}}''); RAISE ''let in''; \
        EXCEPTION WHEN operator_intervention THEN END'"
        ),
    );

    let mut second = Server::with_keys(&url, "21");
    assert_eq!(first.wait().code(), Some(1));
    assert!(first.log().contains("the database needs the encryption key with the ID"));
    second.wait_for_conversion();
    second.try_start(&url, "12").ends(1, &["was replaced by a rotation"]);
    second.assert_is_filled();

    // Nor does a refused node of another build replace the functions.
    second.kill();
    sql(
        &url,
        "CREATE OR REPLACE FUNCTION functions_digest() RETURNS text LANGUAGE sql AS $$ SELECT 'another' $$",
    );
    second.try_start(&url, "1").ends(1, &["needs the encryption key"]);
    assert_eq!(sql(&url, "SELECT functions_digest()"), "another");
}

/// Runs `test` while messages keep moving between `here` and `there`, through whichever node is up.
fn while_moving(urls: &[String], test: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (api, is_over) = (Api::new(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let ways = urls.iter().flat_map(|url| [(url, "here", "there"), (url, "there", "here")]);
            for (url, from, to) in ways.cycle().take_while(|_| !is_over.load(SeqCst)) {
                api.post(
                    url,
                    &format!("/queues/{from}/redrives"),
                    json!({"to": to, "filter": {"limit": 200}}),
                );
            }
        });
        let _stop = Stop(&is_over);
        test();
    });
}

#[test]
fn two_nodes_convert_and_rotate_through_kills_while_messages_move() {
    const MESSAGES: usize = 10_000;
    let url = fresh_database_url();
    let [mut a, mut b] = [(); 2].map(|()| Server::with_keys(&url, ""));
    a.ok(&format!(
        "{FILL}; ackq create here; ackq create there; seq -f private-%g {MESSAGES} | ackq send here --lines"
    ));
    let used = sql(&url, "ANALYZE messages, contents, catalog; SELECT sum(bytes) FROM usage");
    assert!(shows_private(&dump(&url)));
    assert!(!shows_private(&sql(&url, "SELECT most_common_vals, histogram_bounds FROM pg_stats")));
    let keys_of_bodies = || {
        sql(
            &url,
            "SELECT count(DISTINCT CASE WHEN body >= '\\xff' THEN substring(body FOR 5) ELSE '' END) FROM messages WHERE body <> ''",
        )
    };

    while_moving(&[a.url().into(), b.url().into()], || {
        a.restart_with_keys("1");
        b.restart_with_keys("1");
        wait_until("the conversion has begun", || keys_of_bodies() == "2");
        a.restart_with_keys("1");
        b.restart_with_keys("1");
        b.wait_for_conversion();
        assert!(!shows_private(&dump(&url)));

        a.restart_with_keys("12");
        b.restart_with_keys("12");
        a.restart_with_keys("21");
        wait_until("a node says why nothing is converted", || {
            (a.log() + &b.log()).contains("still encrypts with the key")
        });
        assert!([&a, &b].iter().all(|node| node.unconverted_bytes() > Some(0)));
        a.ok("ackq create mixed; ackq send mixed private-new");
        b.ok("ackq send mixed private-old");
        assert_eq!(b.bodies("mixed"), ["private-new", "private-old"]);
        a.try_start(&url, "2").ends(1, &["needs the encryption key"]);
        b.restart_with_keys("21");
        a.wait_for_conversion();
        assert_eq!(keys_of_bodies(), "1");
        a.restart_with_keys("2");
        b.restart_with_keys("2");
    });

    wait_until("no redrive runs", || {
        sql(&url, "SELECT count(*) FROM redrives WHERE status = 'running'") == "0"
    });
    b.assert_is_filled();
    assert_eq!(a.ok("ackq receive mixed --until-empty --ack --output body"), "private-new\nprivate-old\n");
    let bodies = "for queue in here there; do ackq peek $queue --all --output body; done | sort | cksum";
    assert_eq!(a.ok(bodies), a.ok(&format!("seq -f private-%g {MESSAGES} | sort | cksum")));
    assert_eq!(sql(&url, "SELECT sum(bytes) FROM usage"), used);
    assert!(!shows_private(&dump(&url)));
}
