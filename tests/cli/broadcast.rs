//! `send` and `receive` on a broadcast queue.

use rustix::process::Signal;

use crate::shell::{Running, json_lines, numbers, texts};
use crate::support::{Server, wait_until};

fn server_with_readers<const N: usize>(flags: [&str; N]) -> (Server, [Running; N]) {
    let server = Server::start();
    server.ok("ackq create news --broadcast");
    let readers = flags.map(|flags| server.spawn(&format!("ackq receive news {flags}")));
    wait_until("all listen", || server.json("ackq get news")[0]["readers"] == N);
    (server, readers)
}

#[test]
fn every_reader_gets_every_message_in_order_while_another_is_stuck() {
    let (server, [all, few, stuck]) =
        server_with_readers(["--limit 20000", "--limit 2 -o json", "--limit 20000"]);
    stuck.signal(Signal::STOP);
    assert_eq!(server.json("seq 20000 | ackq send news")[0]["copies"], 3);
    assert_eq!(all.finish().ok().lines().collect::<Vec<_>>(), numbers(1..=20000));
    assert_eq!(texts(&json_lines(&few.finish().ok()), "body"), ["1", "2"]);
    stuck.signal(Signal::CONT);
    assert_eq!(stuck.finish().ok().lines().collect::<Vec<_>>(), numbers(1..=20000));
}

#[test]
fn a_send_says_when_nobody_got_it() {
    let (server, []) = server_with_readers([]);
    server.run("ackq send news one").ends(0, &["No copies of 1 message"]);
    server.run("seq 3 | ackq send news").ends(0, &["No copies of 3 messages"]);
    assert_eq!(server.ok("ackq receive news --wait 1"), "");
    server.run("ackq receive news --until-empty").ends(2, &["--limit or --wait"]);
    server.run("ackq consume news -- cat").ends(1, &["--to-queue"]);
}

#[test]
fn only_an_interrupt_ends_a_reader_quietly() {
    let (mut server, [mut interrupted, mut cut]) = server_with_readers(["", ""]);
    assert_eq!(server.run(r"printf 'two\nlines' | ackq send news --raw").stderr, "");
    for reader in [&mut interrupted, &mut cut] {
        assert_eq!([reader.line(), reader.line()], ["two", "lines"]);
    }
    interrupted.signal(Signal::INT);
    interrupted.finish().ok();
    server.kill();
    cut.finish().ends(1, &["the live stream ended after 1 message"]);

    let (server, [orphan]) = server_with_readers([""]);
    server.ok("ackq delete news");
    orphan.finish().ends(1, &["the live stream ended", "news"]);
}
