//! A file system that is really full: a small tmpfs, in a mount namespace of the test's own.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use tempfile::TempDir;

use crate::connection::{Connection, PER_MEBIBYTE, bulky, mebibyte, number_of, numbers_in};
use crate::shell::{Running, run, shell};
use crate::support::{Server, wait_until};

struct SmallDisk {
    /// The working folder of the process that holds the namespace, which is a way in from outside it.
    path: PathBuf,
    _holder: Running,
    mount_point: TempDir,
}

impl SmallDisk {
    fn new(mebibytes: u32) -> Self {
        let mount_point = TempDir::new().unwrap();
        let inside =
            format!("mount -t tmpfs -o size={mebibytes}m small $PWD && cd $PWD && echo $$ && exec cat");
        let script = format!("exec unshare --map-root-user --mount sh -c '{inside}' 2>&1");
        let mut holder = Running::start(shell(mount_point.path(), &script));
        let line = holder.line();
        let pid: u32 = line.parse().unwrap_or_else(|_| panic!("this test needs user namespaces: {line}"));
        Self { path: format!("/proc/{pid}/cwd").into(), _holder: holder, mount_point }
    }

    fn store(&self) -> String {
        format!("{}/data", self.path.display())
    }

    fn serve(&self) -> Server {
        Server::start_with(&["--store", &self.store(), "--queues", r#"[{"name":"jobs"}]"#])
    }

    fn free_bytes(&self) -> u64 {
        let stats = rustix::fs::statvfs(&self.path).unwrap();
        stats.f_bavail * stats.f_frsize
    }

    /// Gives every last block to another file.
    fn crowd(&self) {
        let mut other = File::options().create(true).append(true).open(self.path.join("other")).unwrap();
        assert_eq!(io::copy(&mut io::repeat(1), &mut other).unwrap_err().kind(), ErrorKind::StorageFull);
    }
}

/// Sends until it is refused, and says how many mebibytes were accepted.
fn fill(server: &Server) -> usize {
    let mut connection = Connection::to(server);
    let mut answers = (0..).map(|index| (index, connection.send("jobs", &mebibyte(index))));
    let (accepted, refusal) = answers.find(|(_, answer)| answer.status != 200).unwrap();
    refusal.says_try_later(507, &["storage_full", "disk is full", "No space left on device"]);
    accepted
}

/// Tries each again until it is accepted, as a client would.
fn send_patiently(server: &Server, mebibytes: std::ops::Range<usize>) {
    let mut connection = Connection::to(server);
    for bodies in mebibytes.map(mebibyte) {
        wait_until("a send is accepted", || connection.send("jobs", &bodies).status == 200);
    }
}

#[test]
fn a_full_disk_refuses_sends_restarts_drains_and_gives_its_space_back() {
    let disk = SmallDisk::new(96);
    let mut server = disk.serve();
    let accepted = fill(&server);
    assert!(accepted >= 48, "only {accepted} MiB fit");
    disk.crowd();

    // Now its log cannot be written either.
    server.restart_after(&format!("exec 2> {}/server.log", disk.path.display()));
    let (mut connection, body) = (Connection::to(&server), bulky(0).replace(['<', '>'], "x").repeat(16));
    connection.send("jobs", &mebibyte(accepted)).says_try_later(507, &["storage_full"]);
    let json = "x-amz-target: AmazonSQS.SendMessage\r\ncontent-type: application/x-amz-json-1.0\r\n";
    for (headers, request) in [
        (json, format!(r#"{{"QueueUrl":"jobs","MessageBody":"{body}"}}"#)),
        ("", format!("Action=SendMessage&QueueUrl=jobs&MessageBody={body}")),
    ] {
        let refusal = connection.request("POST /", headers, &request).unwrap();
        refusal.says_try_later(503, &["ServiceUnavailable", "disk is full"]);
    }

    assert_eq!(connection.drain("jobs", |_| false), numbers_in(accepted));
    wait_until("the file system has space again", || disk.free_bytes() >= 24 << 20);
    send_patiently(&server, 0..accepted * 3 / 4);
    assert_eq!(server.counts("jobs"), [(accepted * 3 / 4 * PER_MEBIBYTE) as u64, 0, 0]);
}

#[test]
fn a_scattered_few_do_not_keep_a_disk_full() {
    let disk = SmallDisk::new(80);
    let mut server = disk.serve();
    let accepted = fill(&server);
    disk.crowd();
    let is_kept = |number: usize| number.is_multiple_of(25);
    assert_eq!(Connection::to(&server).drain("jobs", is_kept), numbers_in(accepted));
    send_patiently(&server, accepted..accepted + accepted / 2);

    server.restart();
    let kept = server.ok("ackq peek jobs --state in-flight --all --output body");
    let expected: Vec<_> = numbers_in(accepted).into_iter().filter(|number| is_kept(*number)).collect();
    assert_eq!(kept.lines().map(number_of).collect::<Vec<_>>(), expected);
}

#[test]
fn sends_resume_when_another_file_gives_the_space_back() {
    let disk = SmallDisk::new(128);
    let server = disk.serve();
    disk.crowd();
    let accepted = fill(&server);
    assert!(server.log().contains("sends will be refused until there is space"), "{}", server.log());
    server.ok("ackq health");

    fs::remove_file(disk.path.join("other")).unwrap();
    send_patiently(&server, accepted..accepted + 16);
    assert_eq!(Connection::to(&server).drain("jobs", |_| false), numbers_in(accepted + 16));
    wait_until("the log says so", || server.log().contains("the store has space again"));
}

#[test]
fn a_first_start_with_no_space_says_so_and_spoils_nothing() {
    let disk = SmallDisk::new(64);
    disk.crowd();
    let start = format!("ackq start --port 0 --store {}", disk.store());
    run(shell(disk.mount_point.path(), &start)).ends(1, &["No space left on device"]);
    fs::remove_file(disk.path.join("other")).unwrap();
    disk.serve().ok("ackq send jobs hello");
}
