//! The suite's clock starts twenty seconds before a whole minute.

use futures_util::future::join_all;

use super::copies::copy;
use super::keys::{keep, replace};
use super::prelude::*;
use super::projects::set_limit;
use super::snapshots::{export, exported_copy, items};

pub(super) fn spec(schedule: &str, cron: &str, message: NewMessage) -> ScheduleSpec {
    let (name, cron) = (Some(name(schedule)), Some(cron.into()));
    ScheduleSpec { name, cron, message: Some(message), ..ScheduleSpec::default() }
}

pub(super) async fn add_schedule(t: &Fixture, queue: &Queue, spec: ScheduleSpec) -> Schedule {
    let schedule = spec.create(queue, t.now()).unwrap();
    t.store.put_schedule(queue, schedule.clone(), None).await.unwrap();
    schedule
}

pub(super) async fn each_minute(t: &Fixture, queue: &Queue, schedule: &str, message: NewMessage) -> Schedule {
    add_schedule(t, queue, spec(schedule, "* * * * *", message)).await
}

async fn change(t: &Fixture, queue: &Queue, schedule: &str, spec: ScheduleSpec) {
    let current = t.store.schedule(queue, schedule).await.unwrap();
    t.store.put_schedule(queue, spec.apply(queue, &current, t.now()).unwrap(), Some(&current)).await.unwrap();
}

fn pausing(paused: bool) -> ScheduleSpec {
    ScheduleSpec { paused: Some(paused), ..ScheduleSpec::default() }
}

/// Waits until it has run or skipped so often.
pub(super) async fn await_runs(t: &Fixture, queue: &Queue, schedule: &str, count: u64) -> Schedule {
    let read = async || t.store.schedule(queue, schedule).await.unwrap();
    eventually(count, async || read().await.runs + read().await.skipped).await;
    read().await
}

/// Moves the clock, and waits until the store has run what was due, as a schedule that is due last of all shows. The runs
/// of one round may end in any order, so it takes a second such schedule, which only a later round can find.
async fn pass(t: &mut Fixture, seconds: u32) {
    let witness = t.queue(Standard).await;
    for (name, seconds) in [("first", seconds), ("second", 0)] {
        let schedule = spec(name, "@yearly", plain("seen")).create(&witness, t.now()).unwrap();
        let next_at = Some(t.now().plus_seconds(seconds));
        t.store.put_schedule(&witness, Schedule { next_at, ..schedule }, None).await.unwrap();
        t.advance(seconds);
        await_runs(t, &witness, name, 1).await;
    }
    t.store.delete_queue(&witness).await.unwrap();
}

async fn names(t: &Fixture, queue: &Queue, first: &str, most: usize) -> String {
    let listed = t.store.schedules(queue, first, most).await.unwrap();
    listed.iter().map(|schedule| schedule.name.as_str()).collect::<Vec<_>>().join(" ")
}

pub async fn it_sends_its_message_at_each_time_once_across_reopens(t: &mut Fixture) {
    for kind in KINDS {
        let (queue, message) = (t.queue(kind).await, NewMessage { origin: Origin::default(), ..elaborate() });
        let mut schedule = each_minute(t, &queue, "s", message.clone()).await;
        for runs in 1..=3 {
            let due = schedule.next_at.unwrap();
            t.reopen_after(|t| t.advance_millis(due.0 - t.now().0 - 1)).await;
            assert_eq!(t.store.schedule(&queue, "s").await.as_ref(), Ok(&schedule));
            let poll = t.long_poll(&queue).await;
            t.advance_millis(1);
            let [got] = poll.outcome().await.unwrap().try_into().unwrap();
            assert_content(&got, &message);
            assert_eq!(got.sent_at, due);
            let (next_at, revision) = (Some(due.plus_seconds(60)), schedule.revision + 1);
            schedule = Schedule { next_at, last_run_at: Some(due), runs, revision, ..schedule };
            assert_eq!(
                t.store.schedule(&queue, "s").await.as_ref(),
                Ok(&schedule),
                "it changes in the same write"
            );
            t.ack(&got).await;
        }
        t.reopen().await;
        pass(t, 1).await;
        assert_eq!(t.held(&queue).await, "");
    }
}

pub async fn after_downtime_one_run_stands_for_all(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    each_minute(t, &queue, "s", plain("tick")).await;
    t.reopen_after(|t| t.advance(14 * DAY_SECONDS)).await;
    assert_eq!(await_runs(t, &queue, "s", 1).await.next_at, Some(t.now().plus_seconds(20)));
    t.reopen().await;
    pass(t, 19).await;
    assert_eq!(t.held(&queue).await, "tick");
}

/// The day and the time, in UTC, of the first three runs in Berlin after `start`.
async fn runs_in_berlin(t: &mut Fixture, cron: &str, start: &str) -> Vec<String> {
    let mut t = t.another().await;
    t.advance_millis(name::<Timestamp>(start).0 - t.now().0);
    let queue = t.queue(Standard).await;
    let spec = ScheduleSpec { timezone: Some("Europe/Berlin".into()), ..spec("s", cron, plain("tick")) };
    let mut schedule = add_schedule(&t, &queue, spec).await;
    for runs in 1..=3 {
        t.advance_millis(schedule.next_at.unwrap().0 - t.now().0);
        schedule = await_runs(&t, &queue, "s", runs).await;
        t.reopen().await;
    }
    t.peek(&queue).await.iter().map(|message| message.sent_at.to_string()[8..16].to_owned()).collect()
}

/// 02:00 becomes 03:00 at 01:00 UTC.
pub async fn a_time_that_the_clocks_skip_runs_as_they_change(t: &mut Fixture) {
    let daily = runs_in_berlin(t, "30 2 * * *", "2030-03-30T00:00:00Z").await;
    assert_eq!(daily, ["30T01:30", "31T01:00", "01T00:30"]);
    let hourly = runs_in_berlin(t, "30 * * * *", "2030-03-31T00:00:00Z").await;
    assert_eq!(hourly, ["31T00:30", "31T01:30", "31T02:30"]);
}

/// 03:00 becomes 02:00 at 01:00 UTC.
pub async fn a_time_that_the_clocks_repeat_runs_once(t: &mut Fixture) {
    let daily = runs_in_berlin(t, "30 2 * * *", "2030-10-26T00:00:00Z").await;
    assert_eq!(daily, ["26T00:30", "27T00:30", "28T01:30"]);
    let hourly = runs_in_berlin(t, "30 * * * *", "2030-10-27T00:00:00Z").await;
    assert_eq!(hourly, ["27T00:30", "27T01:30", "27T02:30"]);
}

pub async fn with_a_key_a_run_is_skipped_only_while_the_last_one_waits(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    each_minute(t, &queue, "s", keep("tick")).await;
    let next_minute = async |t: &Fixture, minutes| {
        t.advance(60);
        let Schedule { runs, skipped, .. } = await_runs(t, &queue, "s", minutes).await;
        (runs, skipped, t.counts(&queue).await)
    };
    assert_eq!(next_minute(t, 1).await, (1, 0, [1, 0, 0]));
    assert_eq!(next_minute(t, 2).await, (1, 1, [1, 0, 0]));
    let running = t.receive_with(&queue, &hidden_for(1000, 1)).await.remove(0);
    assert_eq!(next_minute(t, 3).await, (2, 1, [1, 1, 0]));
    t.reopen().await;
    assert_eq!(next_minute(t, 4).await, (2, 2, [1, 1, 0]));
    t.ack(&running).await;
    assert_eq!(t.drain(&queue).await, "tick");
    assert_eq!(next_minute(t, 5).await, (3, 2, [1, 0, 0]));
}

pub async fn a_run_that_replaces_is_never_skipped(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    t.send_one(&queue, keep("old")).await;
    each_minute(t, &queue, "s", replace("tick").at_priority(9).after(5)).await;
    t.advance(20);
    assert_eq!(await_runs(t, &queue, "s", 1).await.runs, 1);
    let [left] = t.peek(&queue).await.try_into().unwrap();
    assert_eq!(
        (&*left.body, left.priority, left.deliver_at),
        ("tick", Some(level(9)), Some(START.plus_seconds(25)))
    );
}

pub async fn of_two_that_share_a_key_and_a_time_one_is_skipped(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    for schedule in ["a", "b"] {
        each_minute(t, &queue, schedule, keep("tick")).await;
    }
    t.advance(20);
    let runs = await_runs(t, &queue, "a", 1).await.runs + await_runs(t, &queue, "b", 1).await.runs;
    assert_eq!((runs, &*t.held(&queue).await), (1, "tick"));
}

pub async fn a_refused_run_is_owed_and_tried_again(t: &mut Fixture) {
    t.project = t.other_project().await;
    let queue = t.queue(Standard).await;
    add_schedule(t, &queue, spec("s", "47 * * * *", plain(&"x".repeat(2000)))).await;
    let await_refusal = async |t: &Fixture, seconds, cause: &str| {
        t.advance(seconds);
        let read = async || t.store.schedule(&queue, "s").await.unwrap();
        eventually(Some(t.now().plus_seconds(SCHEDULE_RETRY_SECONDS)), async || read().await.next_at).await;
        let Schedule { runs, last_run_at, last_error, .. } = read().await;
        assert!(last_error.as_ref().is_some_and(|error| error.contains(cause)), "{last_error:?}");
        assert_eq!((runs, last_run_at, t.stats(&queue).await.schedules.failing), (0, None, 1));
    };
    t.update(&queue, |settings| settings.max_message_bytes = 1024).await;
    await_refusal(t, 20, "1024").await;
    t.update(&queue, |settings| settings.max_message_bytes = 4096).await;
    set_limit(t, Limit::StoredMessages, 1).await;
    t.send(&queue, "blocking").await;
    t.reopen().await;
    await_refusal(t, SCHEDULE_RETRY_SECONDS, Limit::StoredMessages.name()).await;

    assert_eq!(t.drain(&queue).await, "blocking");
    t.advance(SCHEDULE_RETRY_SECONDS);
    let ran = await_runs(t, &queue, "s", 1).await;
    assert_eq!((ran.last_error, ran.next_at), (None, Some(START.plus_seconds(HOUR_SECONDS + 20))));
    assert_eq!((t.counts(&queue).await, t.stats(&queue).await.schedules.failing), ([1, 0, 0], 0));
}

pub async fn a_paused_one_owes_nothing_when_it_resumes(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    each_minute(t, &queue, "s", plain("tick")).await;
    change(t, &queue, "s", pausing(true)).await;
    pass(t, 300).await;
    t.reopen().await;
    assert_eq!(t.stats(&queue).await.schedules, ScheduleCounts { total: 1, paused: 1, failing: 0 });
    change(t, &queue, "s", pausing(false)).await;
    pass(t, 19).await;
    assert_eq!((&*t.held(&queue).await, t.stats(&queue).await.schedules.paused), ("", 0));
    t.advance(1);
    await_runs(t, &queue, "s", 1).await;
}

pub async fn a_change_takes_effect_at_once(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    each_minute(t, &queue, "later", plain("later")).await;
    add_schedule(t, &queue, spec("sooner", "@yearly", plain("old"))).await;
    change(t, &queue, "later", spec("later", "@yearly", plain("later"))).await;
    change(t, &queue, "sooner", spec("sooner", "45 * * * * *", plain("new"))).await;
    t.advance(5);
    await_runs(t, &queue, "sooner", 1).await;
    pass(t, 30).await;
    assert_eq!(t.held(&queue).await, "new");
}

pub async fn a_change_needs_the_stored_schedule_which_a_run_changes_too(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    let new = spec("s", "* * * * *", plain("tick")).create(&queue, t.now()).unwrap();
    assert_eq!(code(t.store.put_schedule(&queue, new.clone(), Some(&new)).await), Conflict);
    let race = join_all((0..8).map(|_| t.store.put_schedule(&queue, new.clone(), None))).await;
    assert!(race.into_iter().filter_map(Result::err).map(|error| error.code).eq([Conflict; 7]));
    t.advance(20);
    let ran = await_runs(t, &queue, "s", 1).await;
    t.reopen().await;
    assert_eq!(code(t.store.put_schedule(&queue, new.clone(), Some(&new)).await), Conflict);
    let oversized = Schedule { message: plain(&"x".repeat(SCHEDULE_MESSAGE_BYTES_MAX + 1)), ..ran.clone() };
    assert_eq!(code(t.store.put_schedule(&queue, oversized, Some(&ran)).await), MessageTooLarge);
    assert_eq!(t.store.schedule(&queue, "s").await, Ok(ran));
}

pub async fn a_run_is_a_send_like_any_other(t: &mut Fixture) {
    let (topic, fifo) = (t.queue(Broadcast).await, t.queue(Fifo).await);
    let paused =
        t.queue_with(Standard, |settings| (settings.paused, settings.delay_seconds) = (true, 100)).await;
    for queue in [&topic, &paused] {
        each_minute(t, queue, "s", plain("tick")).await;
    }
    each_minute(t, &fifo, "s", with_dedup_id("tick", "id")).await;
    let backlogs = [copy(t, &topic, "hook", None).await, copy(t, &paused, "audit", None).await];
    for runs in [1, 2] {
        t.advance(60);
        for queue in [&topic, &paused, &fifo] {
            await_runs(t, queue, "s", runs).await;
        }
    }
    assert_eq!(t.store.stats(&paused).await.unwrap().totals.sent, 2);
    t.reopen().await;
    assert_eq!([t.held(&backlogs[0]).await, t.held(&backlogs[1]).await], ["tick tick"; 2]);
    assert_eq!((t.counts(&paused).await, &*t.held(&fifo).await), ([0, 0, 2], "tick"));
}

pub async fn a_purge_leaves_schedules_and_a_deletion_ends_them(t: &mut Fixture) {
    let (queue, doomed) = (t.queue(Standard).await, t.queue(Standard).await);
    for (queue, schedule) in [(&queue, "kept"), (&queue, "deleted"), (&doomed, "kept")] {
        each_minute(t, queue, schedule, plain(schedule)).await;
    }
    t.store.purge(&queue, &Filter::default()).await.unwrap();
    t.store.delete_schedule(&queue, "deleted").await.unwrap();
    for schedule in ["deleted", "", "not a name"] {
        assert_eq!(code(t.store.delete_schedule(&queue, schedule).await), ScheduleNotFound);
        assert_eq!(code(t.store.schedule(&queue, schedule).await), ScheduleNotFound);
    }
    t.store.delete_queue(&doomed).await.unwrap();
    let remade = t.create(doomed.name.as_str(), Standard, Settings::default()).await;
    for expected in ["kept", "kept kept"] {
        pass(t, 60).await;
        assert_eq!([t.held(&queue).await, names(t, &queue, "", 10).await], [expected, "kept"]);
        assert_eq!((t.stats(&remade).await, &*names(t, &remade, "", 10).await), (QueueStats::default(), ""));
        t.reopen().await;
    }
}

pub async fn they_are_listed_in_pages_in_name_order(t: &mut Fixture) {
    let (queue, other) = (t.queue(Standard).await, t.queue(Standard).await);
    for schedule in ["job-2", "a_b", "Job", "job-10", "a-c"] {
        each_minute(t, &queue, schedule, plain("tick")).await;
    }
    each_minute(t, &other, "job-3", plain("tick")).await;
    t.reopen().await;
    for (first, most, expected) in [
        ("", 10, "Job a-c a_b job-10 job-2"),
        ("", 2, "Job a-c"),
        ("a_b", 2, "a_b job-10"),
        ("job-11", 10, "job-2"),
        ("k", 10, ""),
    ] {
        assert_eq!(names(t, &queue, first, most).await, expected);
    }
    assert_eq!(t.stats(&queue).await.schedules.total, 5);
}

pub async fn very_many_that_are_due_together_each_run_once(t: &mut Fixture) {
    const COUNT: usize = 1500;
    let queue = t.queue(Standard).await;
    let model = spec("s", "* * * * *", plain("tick")).create(&queue, t.now()).unwrap();
    let numbered = |number| Schedule { name: name(&format!("s{number}")), ..model.clone() };
    let mut exported = export(t, None).await;
    exported.extend((0..COUNT).map(|number| snapshot::Item::Schedule(Box::new(numbered(number)))));
    let mut t = t.another().await;
    t.store.import(items(exported)).await.unwrap();
    t.advance(20);
    t.reopen().await;
    eventually([COUNT as u64, 0, 0], async || t.counts(&queue).await).await;
    let schedules = t.store.schedules(&queue, "", COUNT).await.unwrap();
    assert_eq!(schedules.iter().filter(|schedule| schedule.runs == 1).count(), COUNT);
}

pub async fn an_export_carries_them_and_they_go_on(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    each_minute(t, &queue, "s", plain("tick").at_priority(7)).await;
    add_schedule(t, &queue, ScheduleSpec { paused: Some(true), ..spec("idle", "@daily", keep("never")) })
        .await;
    t.advance(20);
    await_runs(t, &queue, "s", 1).await;
    let copy = exported_copy(t).await;
    assert_eq!(copy.store.schedules(&queue, "", 10).await, t.store.schedules(&queue, "", 10).await);
    assert_eq!(copy.stats(&queue).await, t.stats(&queue).await);
    copy.advance(60);
    await_runs(&copy, &queue, "s", 2).await;
    assert_eq!(copy.take(&queue).await, "tick tick");
}

pub async fn an_imported_one_that_cannot_run_fails_alone(t: &mut Fixture) {
    let queue = t.queue(Standard).await;
    let good = each_minute(t, &queue, "s", plain("tick")).await;
    let mut exported = export(t, None).await;
    let lost = Schedule { name: name("lost"), timezone: "Atlantis/Capital".into(), ..good };
    exported.push(snapshot::Item::Schedule(Box::new(lost)));
    let target = t.another().await;
    assert!(target.store.import(items(exported[1..].to_vec())).await.is_err(), "a schedule needs a queue");
    target.store.import(items(exported)).await.unwrap();
    target.advance(20);
    await_runs(&target, &queue, "s", 1).await;
    eventually(1, async || target.stats(&queue).await.schedules.failing).await;
    assert_eq!(target.held(&queue).await, "tick");
}
