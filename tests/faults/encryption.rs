//! A store with a key: what its files show, how it gets its first key and a new one, and what happens without it.

use std::fs;

use crate::folder::{flip_a_bit, overwrite};
use crate::support::{Server, wait_until};

/// Stores the word `private` in each kind of place.
const FILL: &str = "ackq create jobs; ackq create news --broadcast
    ackq send jobs private-body --attribute note=private-attribute --key private-key
    ackq receive jobs | ackq release --reason private-reason --delay 0s
    ackq schedules create jobs nightly --cron '0 3 * * *' private-schedule
    ackq subscriptions create news hook --webhook http://127.0.0.1:1/private-path --secret private-secret";
const FINGERPRINT: &str = "cksum data/ackq-* data/ackq.root";

impl Server {
    /// Each digit stands for a key of that digit alone.
    fn write_keys(&self, digits: &str) {
        self.write(
            "key",
            digits.chars().map(|digit| digit.to_string().repeat(64) + "\n").collect::<String>(),
        );
    }

    fn restart_with_keys(&mut self, digits: &str) {
        self.write_keys(digits);
        self.restart_after("export ACKQ_ENCRYPTION_KEY_FILE=key");
    }

    fn wait_for_conversion(&self) {
        let metrics = || reqwest::blocking::get(format!("{}/metrics", self.url())).unwrap().text().unwrap();
        wait_until("the store is converted", || metrics().contains("\nackq_store_unconverted_bytes 0\n"));
    }

    fn files_with(&self, text: &str) -> String {
        self.run(&format!("grep -rlaF '{text}' data")).stdout
    }

    #[track_caller]
    fn assert_is_filled(&self) {
        let message = &self.json("ackq peek jobs")[0];
        let shown =
            [&message["body"], &message["attributes"]["note"], &message["key"], &message["lastError"]];
        assert_eq!(shown, ["private-body", "private-attribute", "private-key", "private-reason"]);
    }
}

/// Stopped, and encrypted from its first write with the key `1`.
fn encrypted_store() -> Server {
    let mut server = Server::start();
    server.restart_with_keys("1");
    server.ok(FILL);
    server.stop();
    server
}

#[test]
fn a_new_store_shows_nothing_in_its_files() {
    let mut server = encrypted_store();
    assert_eq!(server.files_with("private") + &server.files_with("jobs"), "");
    server.restart_with_keys("1");
    server.assert_is_filled();
}

#[test]
fn a_plain_store_is_converted_while_it_serves_and_again_for_a_new_key() {
    let mut server = Server::start();
    server.ok(FILL);
    server.send_past_a_checkpoint(36);
    let bulk = server.ok("ackq peek bulk --all | cksum");
    assert_ne!(server.files_with("private-body"), "");
    for (during, after) in [("1", "1"), ("21", "2")] {
        // The first start is killed in the midst of it.
        for _ in 0..2 {
            server.restart_with_keys(during);
            server.ok("ackq send jobs private-meanwhile");
        }
        server.wait_for_conversion();
        assert_eq!(server.files_with("private"), "");
        server.restart_with_keys(after);
        server.assert_is_filled();
        assert_eq!(server.ok("ackq peek bulk --all | cksum"), bulk);
    }
    assert_eq!(server.counts("jobs"), [5, 0, 0]);
}

#[test]
fn a_missing_or_wrong_key_is_refused_and_changes_nothing() {
    let mut server = encrypted_store();
    let before = server.ok(FINGERPRINT);
    server.write_keys("2");
    for command in ["start --port 0", "check", "salvage --to copy"] {
        let run = |flag| server.run(&format!("timeout 60 ackq {command} {flag}"));
        run("").ends(1, &["is encrypted; give its key with --encryption-key-file"]);
        run("--encryption-key-file key").ends(1, &["needs the encryption key with the ID"]);
        run("--encryption-key-file none").ends(1, &["--encryption-key-file", "cannot open none"]);
    }
    assert_eq!(server.ok(&format!("test ! -e copy; {FINGERPRINT}")), before);

    // As Windows PowerShell saves it.
    let saved = format!("\u{feff}{}\r\n", "1".repeat(64));
    server.write("key", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    server.restart_after("export ACKQ_ENCRYPTION_KEY_FILE=key");
    server.assert_is_filled();
}

#[test]
fn a_salvage_finds_bodies_with_no_root_and_no_records_and_encrypts_its_copy() {
    let mut server = encrypted_store();
    server.run("ackq check --encryption-key-file key").ends(0, &["is sound"]);
    let segment = server.segment(1);
    let bytes = fs::read(&segment).unwrap();
    // The frame of the send is the first that has blobs.
    let frame = bytes.chunks(4096).position(|block| block[40..44] != [0; 4]).unwrap() as u64 * 4096;
    flip_a_bit(&segment, frame);
    overwrite(&server.file("ackq.root"), 0, &[0; 8192]);
    server.run("ackq salvage --to copy").ends(1, &["is encrypted"]);
    let salvaged =
        server.run("ackq salvage --to copy --encryption-key-file key").ends(1, &["whose queue is not known"]);
    server.ok("rm -r data; mv copy data");
    assert_eq!(server.files_with("private"), "");
    server.restart_with_keys("1");
    let queue = salvaged.stderr.split('"').find(|name| name.starts_with("salvaged-")).unwrap();
    assert_eq!(server.bodies(queue), ["private-body"]);
}

#[test]
fn an_export_can_be_encrypted() {
    let (source, target) = (Server::start(), Server::start());
    source.write_keys("1");
    source.ok(&format!("{FILL}; ackq export backup --encryption-key-file key; ! grep -q private backup"));
    target.write("backup", fs::read(source.home().join("backup")).unwrap());
    target.run("ackq import backup").ends(1, &["the export is encrypted", "--encryption-key-file"]);
    target.write_keys("2");
    target.run("ackq import backup --encryption-key-file key").ends(1, &["needs the encryption key"]);
    target.write_keys("21");
    target.run("sed '$d' backup | ackq import --encryption-key-file key").ends(1, &["cut short"]);
    target.ok("ackq import backup --encryption-key-file key");
    target.assert_is_filled();
}
