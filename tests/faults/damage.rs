//! Stored bytes that change or vanish, and what a start, `check` and `salvage` make of them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::connection::{Connection, PER_MEBIBYTE, numbers_in};
use crate::folder::{flip_a_bit, offset_of, overwrite};
use crate::shell::{json_lines, texts};
use crate::support::Server;

const BLOCK_BYTES: u64 = 4096;
const BULK_MEBIBYTES: usize = 36;
const BODIES: [&str; 3] = ["first-body", "second-body", "third-body"];

/// Stopped, with each of three messages in a frame of its own.
fn small_store(queue: &str) -> Server {
    let mut server = Server::start();
    server.ok(&format!(
        "ackq create {queue}; for body in {}; do ackq send {queue} $body; done",
        BODIES.join(" ")
    ));
    server.stop();
    server
}

/// Stopped, with bodies in five segments and a checkpoint in the fifth.
fn large_store() -> Server {
    let mut server = Server::start();
    server.send_past_a_checkpoint(BULK_MEBIBYTES);
    server.stop();
    server
}

/// Gives the place that the refusal names, which must be in `file`.
#[track_caller]
fn refused_offset(server: &Server, file: &Path) -> u64 {
    let place = format!("{} is damaged at offset ", file.display());
    let refusal = server.try_start().ends(1, &[&place, "`ackq check ", "`ackq salvage "]).stderr;
    refusal.split_once(&place).unwrap().1.split(':').next().unwrap().parse().unwrap()
}

/// What a command lists, which must include something at this place.
#[track_caller]
fn problems(server: &Server, command: &str, file: &Path, offset: u64) -> Vec<Value> {
    let listed = json_lines(&server.run(&format!("ackq {command}")).ends(1, &["problem"]).stdout);
    let is_there =
        |problem: &Value| file.ends_with(problem["file"].as_str().unwrap()) && problem["offset"] == offset;
    assert!(listed.iter().any(is_there), "{command} lists nothing at {offset}: {listed:?}");
    listed
}

/// Has `check` and `salvage` report the place, and serves the copy. Gives what the salvage listed.
#[track_caller]
fn salvage(server: &mut Server, file: &Path, offset: u64) -> Vec<Value> {
    let fingerprint = "find data -printf '%p %T@\\n' | sort; cksum data/*";
    let before = server.ok(fingerprint);
    problems(server, "check data", file, offset);
    let listed = problems(server, "salvage data --to copy", file, offset);
    assert_eq!(server.ok(fingerprint), before);
    assert_eq!(server.ok("ackq check copy; mv data damaged; mv copy data"), "");
    server.restart();
    listed
}

#[test]
fn a_sound_store_passes_and_is_copied_whole() {
    let mut server = small_store("jobs");
    assert_eq!(server.run("ackq check data").ends(0, &["sound: 1 queue and 3 messages"]).stdout, "");
    server
        .run("ackq salvage data --to copy && rm -r data && mv copy data")
        .ends(0, &["1 queue and 3 messages"]);
    server.restart();
    assert_eq!(server.bodies("jobs"), BODIES);
}

#[test]
fn a_torn_tail_is_trimmed() {
    let mut server = small_store("jobs");
    server.restart();
    Connection::to(&server).send("jobs", &["torn".repeat(4000)]).ok();
    server.kill();
    // Only the frame's first block reached the disk.
    let (file, frame) =
        (server.segment(1), offset_of(&server.segment(1), "torn").unwrap() / BLOCK_BYTES * BLOCK_BYTES);
    overwrite(&file, frame + BLOCK_BYTES, &[0; 1 << 16]);

    let note = format!("unfinished write at offset {frame}");
    server.run("ackq check data").ends(0, &[&note]);
    server.restart();
    assert!(server.log().contains(&note), "{}", server.log());
    server.ok("ackq send jobs after");
    server.restart();
    assert_eq!(server.bodies("jobs"), [&BODIES[..], &["after"]].concat());
}

#[test]
fn damage_to_a_frames_header_or_records_stops_a_start_and_costs_no_body() {
    // The last frame of a stopped store must not pass for a torn one.
    for (body, is_in_header) in [(BODIES[1], true), (BODIES[1], false), (BODIES[2], true), (BODIES[2], false)]
    {
        let mut server = small_store("jobs");
        let (file, at) = (server.segment(1), offset_of(&server.segment(1), body).unwrap());
        let offset = if is_in_header { at / BLOCK_BYTES * BLOCK_BYTES } else { at + body.len() as u64 };
        flip_a_bit(&file, offset + 1);
        assert_eq!(refused_offset(&server, &file), offset);

        salvage(&mut server, &file, offset);
        let mut bodies: Vec<_> =
            texts(&server.json("ackq list"), "name").iter().flat_map(|queue| server.bodies(queue)).collect();
        bodies.sort();
        assert_eq!(bodies, BODIES);
    }
}

#[test]
fn a_detached_start_points_to_the_repair_tools_too() {
    let server = small_store("jobs");
    fs::remove_file(server.file("ackq.root")).unwrap();
    server
        .run("ackq start --detach --port 0")
        .ends(1, &["ackq.root is damaged", "`ackq check ", "`ackq salvage "]);
}

#[test]
fn one_damaged_copy_of_the_root_is_mended_and_two_are_salvaged() {
    let mut server = small_store("jobs");
    let root = server.file("ackq.root");
    flip_a_bit(&root, BLOCK_BYTES + 24);
    problems(&server, "check data", &root, BLOCK_BYTES);
    server.restart();
    server.stop();
    server.ok("ackq check data");

    [24, BLOCK_BYTES + 24].into_iter().for_each(|offset| flip_a_bit(&root, offset));
    assert_eq!(refused_offset(&server, &root), 0);
    salvage(&mut server, &root, 0);
    assert_eq!(server.bodies("jobs"), BODIES);
}

#[test]
fn damage_to_the_checkpoint_stops_a_start_and_costs_no_message() {
    let mut server = large_store();
    let file = server.segment(5);
    let at = offset_of(&file, r#""name":"bulk""#).unwrap();
    flip_a_bit(&file, at);
    let offset = refused_offset(&server, &file);
    assert!((at - 100..at).contains(&offset), "{offset} is not just before {at}");
    salvage(&mut server, &file, offset);
    let mut numbers = Connection::to(&server).drain("bulk", |_| false);
    numbers.sort();
    assert_eq!(numbers, numbers_in(BULK_MEBIBYTES));
}

#[test]
fn damage_to_the_checkpoint_costs_no_copy_of_a_shared_body() {
    let mut server = Server::start();
    server.ok("ackq create a; ackq create b; ackq subscriptions create a s --copy --to-queue b");
    server.ok("seq 40000 | ackq send a");
    server.send_past_a_checkpoint(BULK_MEBIBYTES);
    server.stop();
    // The checkpoint's first piece holds the definitions, and some of the slots of one of the two queues.
    let has_checkpoint = |file: &PathBuf| file.exists() && offset_of(file, r#""name":"bulk""#).is_some();
    let file = (2..10).map(|number| server.segment(number)).rfind(has_checkpoint).unwrap();
    flip_a_bit(&file, offset_of(&file, r#""name":"bulk""#).unwrap());
    let offset = refused_offset(&server, &file);
    salvage(&mut server, &file, offset);
    for queue in ["a", "b"] {
        assert_eq!(server.json(&format!("ackq get {queue}"))[0]["counts"]["ready"], 40_000, "{queue}");
    }
}

#[test]
fn a_subscription_whose_making_is_damaged_is_named_and_can_be_made_again() {
    let subscribe = "ackq subscriptions create a s --copy --to-queue b";
    // The first change repeats the subscription's link, and the second its record too. Neither repeats its backlog.
    for change in ["update a --tag k=v", "subscriptions pause a s"] {
        let mut server = Server::start();
        server.ok(&format!("ackq create a; ackq create b; {subscribe}"));
        server.ok("ackq send a acknowledged; ackq receive a --ack; ackq receive b --ack");
        server.ok(&format!("ackq {change}; ackq send a kept"));
        server.stop();
        flip_a_bit(&server.segment(1), offset_of(&server.segment(1), "a--s-dead").unwrap());
        server.run("ackq salvage data --to copy").ends(1, &[r#"the subscription "s" of "a" is lost"#]);
        server.ok("rm -r data; mv copy data");
        server.restart();

        let queues = texts(&server.json("ackq list"), "name");
        assert_eq!(queues.iter().flat_map(|queue| server.bodies(queue)).collect::<Vec<_>>(), ["kept"; 2]);
        assert_eq!(server.ok("ackq subscriptions list a"), "");
        server.ok(subscribe);
        assert_eq!(server.json("ackq send a again")[0]["copies"], 1);
    }
}

/// Each message is either in the copy or on the list.
fn assert_accounted_for(server: &Server, listed: &[Value]) {
    let lost = listed.iter().filter_map(|problem| problem["seq"].as_u64()).map(|seq| seq as usize - 1);
    let mut numbers = Connection::to(server).drain("bulk", |_| false);
    assert!(numbers.len() >= (BULK_MEBIBYTES - 8) * PER_MEBIBYTE);
    numbers.extend(lost);
    numbers.sort();
    assert_eq!(numbers, numbers_in(BULK_MEBIBYTES));
}

#[test]
fn a_missing_segment_stops_a_start_and_its_messages_are_listed() {
    let mut server = large_store();
    let file = server.segment(2);
    fs::remove_file(&file).unwrap();
    assert_eq!(refused_offset(&server, &file), 0);
    let listed = salvage(&mut server, &file, 0);
    assert_accounted_for(&server, &listed);
}

#[test]
fn bodies_past_the_end_of_an_old_segment_are_set_aside() {
    let mut server = large_store();
    let file = server.segment(2);
    File::options().write(true).open(&file).unwrap().set_len(4 << 20).unwrap();
    let listed = json_lines(&server.run("ackq check data").ends(1, &[]).stdout);
    assert!(listed.iter().all(|problem| problem["offset"].as_u64().unwrap() > (4 << 20) - (65 << 10)));
    server.restart();
    assert_accounted_for(&server, &listed);
    assert_eq!(server.json("ackq get bulk")[0]["damaged"], listed.len());
}

#[test]
fn a_log_that_is_cut_short_stops_a_start() {
    let mut server = small_store("jobs");
    let (file, cut) =
        (server.segment(1), offset_of(&server.segment(1), BODIES[2]).unwrap() / BLOCK_BYTES * BLOCK_BYTES);
    File::options().write(true).open(&file).unwrap().set_len(cut).unwrap();
    assert_eq!(refused_offset(&server, &file), cut);
    salvage(&mut server, &file, cut);
    assert_eq!(server.bodies("jobs"), BODIES[..2]);
}

/// Gives the offset of the message's stored bytes, which start with a checksum, an ID and its labels.
fn damage_second_body(server: &Server, queue: &str) -> u64 {
    let at = offset_of(&server.segment(1), BODIES[1]).unwrap();
    flip_a_bit(&server.segment(1), at);
    let listed = json_lines(&server.run("ackq check data").ends(1, &["1 problem", "2 messages"]).stdout);
    let offset = listed[0]["offset"].as_u64().unwrap();
    assert!((at - 50..at).contains(&offset), "{offset} is not just before {at}");
    assert_eq!([&listed[0]["queue"], &listed[0]["seq"]], [&json!(queue), &json!(2)]);
    offset
}

#[test]
fn a_damaged_body_is_set_aside_in_plain_view_and_blocks_nothing() {
    for queue in ["jobs", "jobs.fifo"] {
        let mut server = small_store(queue);
        let place = format!(
            "{} is damaged at offset {}",
            server.segment(1).display(),
            damage_second_body(&server, queue)
        );
        server.restart();
        let delivered = server.json(&format!("for turn in 1 2 3; do ackq receive {queue} --ack; done"));
        assert_eq!(texts(&delivered, "body"), [BODIES[0], BODIES[2]]);
        assert!(server.log().contains(&place), "{}", server.log());

        server.restart();
        for command in [format!("ackq get {queue}"), "ackq list".into()] {
            assert_eq!(server.json(&command)[0]["damaged"], 1);
            assert!(server.ok(&format!("{command} --output table")).to_lowercase().contains("damaged"));
        }
        let shown = server.json(&format!("ackq peek {queue} --state damaged"));
        assert_eq!(texts(&shown, "body"), [""]);
        assert!(texts(&shown, "lastError")[0].contains(&place), "{shown:?}");

        let purged =
            server.json(&format!("ackq send {queue} kept >&2; ackq purge {queue} --state damaged --yes"));
        assert_eq!((purged, server.bodies(queue)), (vec![json!({ "purged": 1 })], vec!["kept".to_owned()]));
        server.stop();
        server.ok("ackq check data");
    }
}

#[test]
fn a_salvage_leaves_out_a_damaged_body_and_says_which() {
    let mut server = small_store("jobs");
    let (file, offset) = (server.segment(1), damage_second_body(&server, "jobs"));
    let table = server.run("ackq check data --output table").ends(1, &[]).stdout;
    let words: Vec<_> = table.split_whitespace().collect();
    assert_eq!(words[..6], ["FILE", "OFFSET", "QUEUE", "SEQ", "PROBLEM", "data/ackq-0000000001.log"]);
    assert_eq!(salvage(&mut server, &file, offset).len(), 1);
    assert_eq!(server.bodies("jobs"), [BODIES[0], BODIES[2]]);
}

#[test]
fn a_closed_pipe_does_not_make_a_check_pass() {
    let server = small_store("jobs");
    damage_second_body(&server, "jobs");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(server.shell("ackq check data").stdout(writer).output().unwrap().status.code(), Some(1));
}
