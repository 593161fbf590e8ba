//! The commands that decide what runs next, against a node on PostgreSQL.

use crate::support::Server;

#[test]
fn they_work_as_on_the_embedded_store() {
    let node = Server::start_with(&["--store", &ackq_test_postgres::fresh_url()]);
    crate::ordering::priorities_and_groups_decide_the_order(&node);
    crate::keys::a_key_names_one_waiting_message(&node);
    crate::schedules::a_schedule_sends_until_it_is_paused(&node);
    crate::archives::a_message_is_traced_and_replayed(&node);

    node.ok("ackq create racing; for n in $(seq 50); do ackq send racing $n --key k --on-conflict replace & done; wait");
    assert_eq!(node.counts("racing"), [1, 0, 0]);
}

#[test]
fn declarations_and_resets_work_as_on_the_embedded_store() {
    crate::declared::all_is_declared_kept_and_reset(&["--store", &ackq_test_postgres::fresh_url()]);
}

#[test]
fn filters_work_as_on_the_embedded_store() {
    crate::filters::a_filter_holds_through_a_crash_and_a_move(&["--store", &ackq_test_postgres::fresh_url()]);
}

#[test]
fn topics_are_declared_as_on_the_embedded_store() {
    crate::topics::topics_are_declared_kept_and_reset(&["--store", &ackq_test_postgres::fresh_url()]);
}
