//! The store's estimate of its memory, beside what it really allocates.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use ackq_core::*;
use ackq_embedded::EmbeddedStore;
use ackq_embedded::stepped::{Background, Caps, Files, Geometry, Setup};
use futures_util::future::try_join_all;
use support::finish;
use tempfile::TempDir;

const LIMIT: u64 = 20 << 20;
/// The log's buffers, which the server's budget has a fixed part for.
const BUFFERS: i64 = 3 << 20;
/// Those of a restart, which reads whole segments, and of a frame with a page of long reasons.
const PEAK_BUFFERS: i64 = 24 << 20;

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
        let (disk, caps) =
            (Files::for_writing(folder.path()).unwrap().0, Caps { resident_bytes: 0, ..Caps::default() });
        let setup = Setup {
            disk: Arc::new(disk),
            clock: clock.clone(),
            geometry: Geometry::DISK,
            caps,
            keyring: None,
            seed: Some(1),
        };
        let (store, background) = EmbeddedStore::stepped(setup).unwrap();
        Self { store: store.within(LIMIT), background, clock, folder, sent: 0 }
    }

    fn reopen(self) -> Self {
        let Self { store, background, clock, folder, sent } = self;
        drop((store, background));
        Self { sent, ..Self::open(folder, clock) }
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

    fn send_first(&mut self, queue: &Queue, message: impl Fn(u64) -> NewMessage) -> Sent {
        let batch = Batch::new(queue, vec![message(0)], None).unwrap();
        finish(&mut self.background, self.store.send(batch)).unwrap().remove(0)
    }

    /// Gives each ready message a long reason of its own.
    fn fail_all(&mut self, queue: &Queue) {
        while let handles @ [_, ..] = &self.receive(queue, 50).unwrap()[..] {
            let (store, project) = (&self.store, &queue.project);
            let release = |&handle: &Handle| {
                let reason = Some(format!("{:2000}", handle.seq));
                let how = Settlement::Release { reason, delay_seconds: Some(600), counted: true };
                async move { store.settle(project, &[handle], &how).await }
            };
            finish(&mut self.background, try_join_all(handles.iter().map(release))).unwrap();
        }
    }

    fn ready(&mut self, queue: &Queue) -> u64 {
        finish(&mut self.background, self.store.stats(queue)).unwrap().counts.ready
    }

    fn index(&mut self) -> IndexFigures {
        finish(&mut self.background, self.store.figures()).unwrap().index.unwrap()
    }

    fn step(&mut self) -> bool {
        let Background { writer, maintenance, .. } = &mut self.background;
        writer.step() | maintenance.step().at_once | writer.step()
    }

    fn rest(&mut self) {
        while self.step() {}
    }

    /// Fills the log with nothing that lasts until there has been a checkpoint, and gives its size as the root has it.
    fn checkpoint(&mut self) -> u64 {
        type Place = (u32, u32, u64);
        type Root = (u64, (u32, u32), u64, Place, Option<(Place, u64, u64)>);
        let path = self.folder.path().join("ackq.root");
        let read = || postcard::from_bytes::<Root>(&std::fs::read(&path).unwrap()[20..]).unwrap().4;
        self.rest();
        let (ballast, before) = (self.queue("default", "ballast", QueueType::Standard), read());
        while read() == before {
            self.send_first(&ballast, |_| NewMessage::new("x".repeat(250_000)));
            self.drain(&ballast);
            while read() == before && self.step() {}
        }
        read().unwrap().2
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
    fn check(&mut self) {
        self.rest();
        self.background.writer.seal();
        let ((now, peak), estimate) = (ALLOCATED.get(), self.store.memory().unwrap().whole.used as i64);
        assert!(now - BUFFERS <= estimate && estimate <= 4 * now, "{now} bytes, estimated at {estimate}");
        assert!(peak - PEAK_BUFFERS <= LIMIT as i64, "{peak} bytes at the peak");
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
    NewMessage { delay_seconds: Some(1000 + number as u32 % 1000), ..plain(number) }
}

/// A page with a key stays resident.
fn with_own_key(number: u64) -> NewMessage {
    NewMessage { key: Some(number.to_string().into()), ..plain(number) }
}

fn delayed_with_own_key(number: u64) -> NewMessage {
    NewMessage { key: with_own_key(number).key, ..with_own_delay(number) }
}

#[test]
fn a_full_store_refuses_sends_starts_again_and_drains() {
    let in_small_groups = |number| in_own_group(number / 4);
    let kinds: [(_, &dyn Fn(u64) -> NewMessage); 4] = [
        (QueueType::Standard, &in_own_group),
        (QueueType::Standard, &delayed_with_own_key),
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
        rig.wait(2000);
        assert_eq!(rig.drain(&queue), sent);
        assert!(rig.store.memory().unwrap().whole.used < 100_000);
        rig.send(&queue, message).unwrap();
    }
}

/// The bytes that are allocated for each further thing, when `add` adds a thousand at a time.
fn growth(kind: QueueType, thousands: u64, mut add: impl FnMut(&mut Rig, &Queue)) -> f64 {
    let mut rig = Rig::new();
    let queue = rig.queue("default", "jobs", kind);
    let mut allocated = Vec::new();
    for thousands in [thousands / 2, thousands] {
        (0..thousands - 10).for_each(|_| add(&mut rig, &queue));
        rig.check();
        // After a restart, only the newest page and the entries that were too few for a run are resident. Five thousand
        // are enough, unless a checkpoint comes among them.
        let mut least = i64::MAX;
        for _ in 0..2 {
            (0..5).for_each(|_| add(&mut rig, &queue));
            rig.checkpoint();
            rig = rig.reopen();
            least = least.min(ALLOCATED.get().0);
        }
        allocated.push(least);
    }
    (allocated[1] - allocated[0]) as f64 / (1000 * thousands) as f64
}

#[test]
fn a_waiting_message_takes_less_than_half_a_byte_and_a_time_of_its_own_no_more() {
    for message in [plain, with_own_delay] {
        let bytes = growth(QueueType::Standard, 256, |rig, queue| _ = rig.send(queue, message).unwrap());
        assert!(bytes < 0.5, "{bytes}");
    }
}

#[test]
fn a_message_in_one_of_many_groups_takes_less_than_two_bytes() {
    let message = |number: u64| in_own_group(fastrand::Rng::with_seed(number).u64(..500));
    let bytes = growth(QueueType::Standard, 256, |rig, queue| _ = rig.send(queue, message).unwrap());
    assert!(bytes < 2.0, "{bytes}");
}

#[test]
fn a_fifo_message_with_its_deduplication_id_takes_less_than_four_bytes() {
    let message =
        |number| NewMessage { group_id: in_own_group(number % 100).group_id, ..with_own_id(number) };
    let bytes = growth(QueueType::Fifo, 256, |rig, queue| {
        assert!(rig.send(queue, message).unwrap().iter().all(|sent| !sent.duplicate));
        assert!(rig.send_first(queue, message).duplicate);
    });
    assert!(bytes < 4.0, "{bytes}");
}

#[test]
fn a_message_with_an_idempotency_key_takes_less_than_four_bytes() {
    let bytes = growth(QueueType::Standard, 100, |rig, queue| {
        let Rig { store, background, sent, .. } = rig;
        let send = |number: u64| {
            store.send(
                Batch::new(queue, vec![plain(0)], Some(Repeat::IdempotencyKey(number.to_string()))).unwrap(),
            )
        };
        for _ in 0..40 {
            *sent += 25;
            finish(background, try_join_all((*sent - 25..*sent).map(send))).unwrap();
        }
        assert_eq!(finish(background, send(0)), finish(background, send(0)));
    });
    assert!(bytes < 4.0, "{bytes}");
}

#[test]
fn a_failure_reason_takes_nothing() {
    let bytes = growth(QueueType::Standard, 20, |rig, queue| {
        rig.send(queue, plain).unwrap();
        rig.fail_all(queue);
        rig.rest();
    });
    assert!(bytes < 1.0, "{bytes}");
}

#[test]
fn reasons_that_are_added_to_stored_pages_do_not_put_off_the_next_checkpoint() {
    let mut rig = Rig::new();
    let queue = rig.queue("default", "jobs", QueueType::Standard);
    rig.send(&queue, plain).unwrap();
    (0..2).for_each(|_| _ = rig.send(&queue, with_own_delay).unwrap());
    rig.checkpoint();
    rig.rest();
    rig.fail_all(&queue);
    let counted = rig.checkpoint();
    assert!(counted < 100_000, "{counted}");
}

#[test]
fn reasons_stay_on_disk_when_their_delays_end() {
    let mut rig = Rig::new();
    let queue = rig.queue("default", "jobs", QueueType::Standard);
    for _ in 0..30 {
        rig.send(&queue, plain).unwrap();
        rig.fail_all(&queue);
        rig.rest();
    }
    rig.clock.advance(Duration::from_secs(600));
    assert_eq!(rig.ready(&queue), 30_000);
    rig.check();
}

#[test]
fn a_receive_does_not_wait_for_all_of_the_pages_in_which_delays_have_ended() {
    let mut rig = Rig::new();
    let queue = rig.queue("default", "jobs", QueueType::Standard);
    (0..400).for_each(|_| _ = rig.send(&queue, with_own_delay).unwrap());
    rig.checkpoint();
    let mut rig = rig.reopen();
    rig.clock.advance(Duration::from_secs(1000));
    assert_eq!(rig.receive(&queue, 1).unwrap().len(), 1);
    assert!(rig.index().reads < 300, "{:?}", rig.index());
    rig.rest();
    assert_eq!(rig.ready(&queue), 399);
}

#[test]
fn a_checkpoint_writes_only_what_has_changed() {
    let mut rig = Rig::new();
    let queue = rig.queue("default", "jobs", QueueType::Standard);
    (0..600).for_each(|_| _ = rig.send(&queue, plain).unwrap());
    rig.checkpoint();
    rig.receive(&queue, 10).unwrap();
    let (written, index) = (rig.checkpoint(), rig.index());
    // Most of it is the pages whose bodies compaction has moved.
    assert!(index.disk_bytes > 3_000_000 && written < index.disk_bytes / 5, "{written} bytes of {index:?}");
}

#[test]
fn past_the_memory_a_failure_still_counts_and_says_that_its_reason_was_not_kept() {
    let mut rig = Rig::new();
    let queue = rig.queue("default", "jobs", QueueType::Standard);
    (0..20).for_each(|_| _ = rig.send(&queue, with_own_key).unwrap());
    rig.fail_all(&queue);
    rig.check();
    assert_eq!(rig.fill(&queue, plain, "for its queues"), 0);
    let summary = finish(&mut rig.background, rig.store.summarize(&queue, &Filter::default())).unwrap();
    assert!(
        summary.groups[0].last_error.as_ref().unwrap().contains("not kept, because the server was short")
    );
    assert!(summary.total == 20_000 && summary.groups[0].count < 17_000, "{}", summary.groups[0].count);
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
    rig.fill(&queue, delayed_with_own_key, "for its queues");
    rig.queue("shop", "jobs", QueueType::Standard);
    assert_eq!(rig.drain(&queue), 20_000);
}

#[test]
fn a_receiver_that_keeps_a_claim_on_every_page_is_stopped_within_the_limit() {
    let mut rig = Rig::new();
    let queue = rig.queue("default", "jobs", QueueType::Standard);
    (0..900).for_each(|_| _ = rig.send(&queue, plain).unwrap());
    let mut kept = Vec::new();
    let refusal = loop {
        match rig.receive(&queue, 1000) {
            Ok(handles) => {
                let (first, rest) = handles.split_first().unwrap();
                let delay_seconds = Some(1 + kept.len() as u32);
                rig.settle(
                    &queue,
                    rest,
                    &Settlement::Release { reason: None, delay_seconds, counted: false },
                );
                kept.push(*first);
            }
            Err(refusal) => break refusal,
        }
    };
    assert!(refusal.message.contains("acknowledged"), "{refusal}");
    rig.check();
    rig.settle(&queue, &kept, &Settlement::Acknowledge);
    rig.rest();
    assert_eq!(rig.receive(&queue, 1000).unwrap().len(), 1000);
}
