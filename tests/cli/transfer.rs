//! `export` and `import`.

use crate::lifecycle::mode;
use crate::relay::{Mishap, Relay};
use crate::shell::numbers;
use crate::support::Server;

fn busy_server() -> Server {
    let server = Server::start();
    server.ok("ackq create jobs.fifo --max-receives 2; seq 2000 | ackq send jobs.fifo");
    server
}

#[test]
fn a_frozen_server_moves_through_a_pipe() {
    let (mut old, new) = (busy_server(), Server::start());
    let moved = old.json(&format!("ackq export --freeze | ackq import --port {}", new.port()));
    assert_eq!(moved, [serde_json::json!({ "queues": 2, "messages": 2000 })]);
    assert_eq!(new.ok("ackq peek jobs.fifo --all"), old.ok("ackq peek jobs.fifo --all"));

    let refused = old.run("ackq send jobs.fifo late").ends(1, &["frozen"]);
    assert!(!refused.stderr.contains("trying again"));
    old.restart();
    old.ok("ackq send jobs.fifo late");
}

#[test]
fn an_export_is_private_and_only_a_whole_one_is_imported() {
    let (old, new) = (busy_server(), Server::start());
    old.ok("umask 022; echo > named; ackq export named; ackq export > redirected");
    assert_eq!(["named", "redirected"].map(|file| mode(&old.home().join(file))), [0o600; 2]);

    let import = format!("ackq import --port {}", new.port());
    old.run(&format!("head -n 1000 named | {import}")).ends(1, &["cut"]);
    old.run(&format!("seq 3000000 | {import}")).ends(1, &["export"]);
    assert_eq!(new.ok("ackq list"), "");
    old.ok(&format!("{import} named"));
    assert_eq!(new.bodies("jobs.fifo"), numbers(1..=2000));
}

#[test]
fn a_cut_download_never_replaces_a_good_file() {
    let server = busy_server();
    let good = server.ok("mkdir saved; ackq export saved/backup; cat saved/backup");
    let relay =
        Relay::start(&server, "/v1/export", vec![Mishap::CutReply(100_000), Mishap::CutReply(100_000)]);
    server.run(&format!("ackq export saved/backup --url {}", relay.url)).ends(1, &["incomplete"]);
    server.run(&format!("ackq export --url {}", relay.url)).ends(1, &["incomplete"]);
    assert!(server.ok("cat saved/backup") == good);
    assert_eq!(server.ok("ls -A saved"), "backup\n");
}

#[test]
fn a_wrong_path_freezes_nothing_and_a_link_or_pipe_stays_one() {
    let server = busy_server();
    server.run("ackq export missing/backup --freeze").ends(1, &["cannot write missing/backup"]);
    server.ok("ackq send jobs.fifo more");
    server.ok("touch real; ln -s real link; ackq export link; test -L link; test -s real");
    server.ok("mkfifo pipe; cat pipe > copy & ackq export pipe; wait; test -p pipe; cmp copy real");
}
