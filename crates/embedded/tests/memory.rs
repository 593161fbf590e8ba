//! The store's estimate of its memory, beside what it really allocates.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use ackq_core::*;
use ackq_embedded::EmbeddedStore;
use ackq_embedded::stepped::{Background, Caps, Files, Geometry, Setup};
use support::finish;
use tempfile::TempDir;

const LIMIT: u64 = 20 << 20;
/// The log's buffers, which the server's budget has a fixed part for.
const BUFFERS: i64 = 3 << 20;

thread_local! {
    /// Now, and at most. A stepped store does everything on its test's thread.
    static ALLOCATED: Cell<(i64, i64)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: i64) {
    let (now, peak) = ALLOCATED.get();
    ALLOCATED.set((now + change, peak.max(now + change)));
}

#[allow(unsafe_code)]
// SAFETY: both calls are passed on as they are.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as i64));
        unsafe { System.dealloc(pointer, layout) }
    }
}

struct Rig {
    store: EmbeddedStore,
    background: Background,
    clock: Arc<ManualClock>,
    folder: TempDir,
    sent: u64,
}

impl Rig {
    fn new() -> Self {
        ALLOCATED.set((0, 0));
        Self::open(TempDir::new().unwrap(), Arc::new(ManualClock::new(Timestamp(1 << 40))))
    }

    fn open(folder: TempDir, clock: Arc<ManualClock>) -> Self {
        let (disk, caps) = (Files::for_writing(folder.path()).unwrap().0, Caps::default());
        let geometry = Geometry { segment_bytes: 4 << 20, ..Geometry::DISK };
        let setup = Setup {
            disk: Arc::new(disk),
            clock: clock.clone(),
            geometry,
            caps,
            keyring: None,
            seed: Some(1),
        };
        let (store, background) = EmbeddedStore::stepped(setup).unwrap();
        Self { store: store.within(LIMIT), background, clock, folder, sent: 0 }
    }

    fn reopen(self) -> Self {
        let Self { store, background, clock, folder, .. } = self;
        drop((store, background));
        Self::open(folder, clock)
    }

    fn queue(&mut self, project: &str, name: &str, kind: QueueType) -> Arc<Queue> {
        let (project, name): (ProjectName, _) = (project.parse().unwrap(), name.parse().unwrap());
        if !project.is_default() {
            let record = ProjectDocument { account: Account::from_bits(7), created_at: Timestamp(1) };
            finish(&mut self.background, self.store.put_document(record.to_document(&project), None))
                .unwrap();
        }
        finish(&mut self.background, self.store.create_queue(&project, &name, kind, Settings::default()))
            .unwrap()
            .queue
    }

    fn send(&mut self, queue: &Queue, message: impl Fn(u64) -> NewMessage) -> Result<Vec<Sent>> {
        self.sent += 1000;
        let batch = Batch::new(queue, (self.sent - 1000..self.sent).map(message).collect(), None).unwrap();
        finish(&mut self.background, self.store.send(batch))
    }

    /// Sends until it is refused, and says how many were taken.
    #[track_caller]
    fn fill(&mut self, queue: &Queue, message: impl Fn(u64) -> NewMessage, cause: &str) -> u64 {
        let before = self.sent;
        let refusal = std::iter::repeat_with(|| self.send(queue, &message)).find_map(Result::err).unwrap();
        assert!(refusal.code == ErrorCode::StorageFull && refusal.message.contains(cause), "{refusal}");
        self.sent - before - 1000
    }

    fn receive(&mut self, queue: &Queue, max: usize) -> Result<Vec<Handle>> {
        let messages = finish(&mut self.background, self.store.receive(queue, &Receive::up_to(max)))?;
        Ok(messages.iter().filter_map(|message| message.receipt_handle).collect())
    }

    fn settle(&mut self, queue: &Queue, handles: &[Handle], how: &Settlement) {
        assert_eq!(finish(&mut self.background, self.store.settle(&queue.project, handles, how)), Ok(vec![]));
    }

    fn drain(&mut self, queue: &Queue) -> u64 {
        let mut drained = 0;
        while let handles @ [_, ..] = &self.receive(queue, 1000).unwrap()[..] {
            self.settle(queue, handles, &Settlement::Acknowledge);
            drained += handles.len() as u64;
        }
        drained
    }

    fn wait(&mut self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
        while self.background.timer.step() {}
    }

    /// The estimate covers what is allocated without wasting the limit, and the limit was never passed.
    #[track_caller]
    fn check(&self) {
        let ((now, peak), estimate) = (ALLOCATED.get(), self.store.memory().unwrap().whole.used as i64);
        assert!(now - BUFFERS <= estimate && estimate <= 4 * now, "{now} bytes, estimated at {estimate}");
        assert!(peak - BUFFERS <= LIMIT as i64, "{peak} bytes at the peak");
    }
}

fn plain(_: u64) -> NewMessage {
    NewMessage::new("x")
}

fn in_own_group(number: u64) -> NewMessage {
    NewMessage { group_id: Some(number.to_string().into()), ..plain(number) }
}

fn with_own_id(number: u64) -> NewMessage {
    NewMessage { dedup_id: Some(number.to_string().into()), ..plain(number) }
}

fn with_own_delay(number: u64) -> NewMessage {
    NewMessage { delay_seconds: Some(1 + number as u32 % 1000), ..plain(number) }
}

#[test]
fn a_full_store_refuses_sends_starts_again_and_drains() {
    let in_small_groups = |number| in_own_group(number / 4);
    let in_few_groups = |number| in_own_group(number % 100);
    let with_own_key =
        |number: u64| NewMessage { key: Some(number.to_string().into()), ..with_own_delay(number) };
    let kinds: [(_, &dyn Fn(u64) -> NewMessage); 7] = [
        (QueueType::Standard, &in_own_group),
        (QueueType::Standard, &in_few_groups),
        (QueueType::Standard, &with_own_key),
        (QueueType::Standard, &plain),
        (QueueType::Standard, &with_own_delay),
        (QueueType::Fifo, &in_own_group),
        (QueueType::Fifo, &in_small_groups),
    ];
    for (kind, message) in kinds {
        let mut rig = Rig::new();
        let queue = rig.queue("default", "jobs", kind);
        let sent = rig.fill(&queue, message, "for its queues");
        rig.check();
        let mut rig = rig.reopen();
        rig.check();
        rig.wait(1000);
        assert_eq!(rig.drain(&queue), sent);
        assert!(rig.store.memory().unwrap().whole.used < 100_000);
        rig.send(&queue, message).unwrap();
    }
}

#[test]
fn remembered_ids_leave_room_for_other_sends_and_take_no_more_at_a_restart() {
    let mut rig = Rig::new();
    let (fifo, other) =
        (rig.queue("default", "ids", QueueType::Fifo), rig.queue("default", "jobs", QueueType::Standard));
    for _ in 0..3 {
        rig.wait(301);
        let send_and_drain = || rig.send(&fifo, with_own_id).map(|_| rig.drain(&fifo));
        let refusal = std::iter::repeat_with(send_and_drain).find_map(Result::err).unwrap();
        assert!(refusal.code == ErrorCode::StorageFull && refusal.message.contains("deduplication IDs"));
    }
    rig.check();
    let last = rig.sent - 1001;
    assert!(rig.send(&fifo, |_| with_own_id(last)).unwrap().iter().all(|sent| sent.duplicate));
    rig.send(&other, plain).unwrap();
    rig.reopen().check();
}

#[test]
fn past_the_memory_a_failure_still_counts_and_says_that_its_reason_was_not_kept() {
    let mut rig = Rig::new();
    let queue = rig.queue("default", "jobs", QueueType::Standard);
    (0..20).for_each(|_| _ = rig.send(&queue, plain).unwrap());
    let mut number = 0;
    while let handles @ [_, ..] = &rig.receive(&queue, 1000).unwrap()[..] {
        for some in handles.chunks(50) {
            let (store, project) = (&rig.store, &queue.project);
            let release = |&handle| {
                number += 1;
                let reason = Some(format!("{number:2000}"));
                let how = Settlement::Release { reason, delay_seconds: Some(600), counted: true };
                async move { store.settle(project, &[handle], &how).await }
            };
            finish(&mut rig.background, futures_util::future::try_join_all(some.iter().map(release)))
                .unwrap();
        }
    }
    rig.check();
    assert_eq!(rig.fill(&queue, plain, "for its queues"), 0);
    let summary = finish(&mut rig.background, rig.store.summarize(&queue, &Filter::default())).unwrap();
    assert!(
        summary.groups[0].last_error.as_ref().unwrap().contains("not kept, because the server was short")
    );
    assert!(summary.total == 20_000 && summary.groups[0].count < 15_000, "{}", summary.groups[0].count);
    rig.wait(600);
    assert_eq!(rig.drain(&queue), 20_000);
}

#[test]
fn a_project_that_has_taken_all_it_may_leaves_others_their_share() {
    let mut rig = Rig::new();
    let greedy = rig.queue("default", "jobs", QueueType::Fifo);
    let most = rig.fill(&greedy, in_own_group, "for its queues");
    let late = rig.queue("shop", "jobs", QueueType::Fifo);
    let share = rig.fill(&late, in_own_group, "for its queues");
    assert!((most / 5..most / 3).contains(&share), "{share} beside {most}");
    rig.check();
    assert_eq!([rig.drain(&late), rig.drain(&greedy)], [share, most]);
}

#[test]
fn a_project_whose_allowance_shrinks_below_its_delayed_messages_can_still_drain_the_ready_ones() {
    let mut rig = Rig::new();
    let queue = rig.queue("default", "jobs", QueueType::Standard);
    (0..20).for_each(|_| _ = rig.send(&queue, plain).unwrap());
    rig.fill(&queue, with_own_delay, "for its queues");
    rig.queue("shop", "jobs", QueueType::Standard);
    assert_eq!(rig.drain(&queue), 20_000);
}

#[test]
fn a_receiver_that_delays_every_message_is_stopped_within_the_limit() {
    let mut rig = Rig::new();
    let queue = rig.queue("default", "jobs", QueueType::Standard);
    (0..150).for_each(|_| _ = rig.send(&queue, plain).unwrap());
    rig.fill(&queue, with_own_delay, "for its queues");
    let refusal = loop {
        match rig.receive(&queue, 1000) {
            Ok(handles) => {
                assert!(!handles.is_empty());
                for (handle, seconds) in handles.into_iter().zip(1..) {
                    let how =
                        Settlement::Release { reason: None, delay_seconds: Some(seconds), counted: false };
                    rig.settle(&queue, &[handle], &how);
                }
            }
            Err(refusal) => break refusal,
        }
    };
    assert!(refusal.message.contains("claimed or delayed"), "{refusal}");
    rig.check();
}
