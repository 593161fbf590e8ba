//! A store that pages out all it can, beside one that keeps its whole index in memory. Nobody can tell them apart.

mod support;

use std::sync::Arc;
use std::time::Duration;

use ackq_core::*;
use ackq_embedded::EmbeddedStore;
use ackq_embedded::stepped::{Background, Caps, Disk, Geometry, MemoryDisk, Setup, check_disk};
use fastrand::Rng;
use futures_util::TryStreamExt;
use support::finish;

/// Its pages span eight messages.
const SMALL: Geometry = Geometry { segment_bytes: 64 << 10, block_bytes: 512 };

struct Twin {
    store: EmbeddedStore,
    background: Background,
    disk: Arc<MemoryDisk>,
}

impl Twin {
    fn open(disk: Arc<MemoryDisk>, pages: bool, clock: &Arc<ManualClock>) -> Self {
        let caps = Caps { resident_bytes: 0, is_log_in_memory: !pages, ..Caps::default() };
        let geometry = if pages { SMALL } else { Geometry { segment_bytes: 1 << 20, ..Geometry::MEMORY } };
        let setup = Setup { caps, seed: Some(1), ..Setup::new(disk.clone(), geometry, clock.clone()) };
        let (store, background) = EmbeddedStore::stepped(setup).unwrap();
        Self { store, background, disk }
    }

    fn rest(&mut self) {
        let Background { writer, maintenance, timer } = &mut self.background;
        let mut idle_rounds = 0;
        while idle_rounds < 3 {
            let was_busy = maintenance.step().at_once | writer.step() | timer.step();
            idle_rounds = if was_busy { 0 } else { idle_rounds + 1 };
        }
    }
}

struct Pair {
    twins: [Twin; 2],
    clock: Arc<ManualClock>,
    random: Rng,
    queues: Vec<Arc<Queue>>,
    handles: Vec<Handle>,
    sends: u64,
}

impl Pair {
    fn new(seed: u64) -> Self {
        let clock = Arc::new(ManualClock::new(Timestamp(1 << 40)));
        let twins = [true, false].map(|pages| Twin::open(Arc::default(), pages, &clock));
        let mut pair = Self {
            twins,
            clock,
            random: Rng::with_seed(seed),
            queues: Vec::new(),
            handles: Vec::new(),
            sends: 0,
        };
        let retrying = |dead: &str| Settings {
            dead_letter_queue: Some(dead.parse().unwrap()),
            max_receives: Some(2),
            max_in_flight_per_group: (dead == "dead").then_some(3),
            retention_seconds: Some(3000),
            ..Settings::default()
        };
        for (name, kind, settings) in [
            ("dead", QueueType::Standard, Settings::default()),
            ("dead.fifo", QueueType::Fifo, Settings::default()),
            ("jobs", QueueType::Standard, retrying("dead")),
            ("jobs.fifo", QueueType::Fifo, retrying("dead.fifo")),
        ] {
            let (project, name) = (ProjectName::default(), name.parse().unwrap());
            let created: Result<_> = pair.both(async |store| {
                Ok(store.create_queue(&project, &name, kind, settings.clone()).await?.queue)
            });
            pair.queues.push(created.unwrap());
        }
        pair
    }

    #[track_caller]
    fn both<T: PartialEq + std::fmt::Debug>(&mut self, call: impl AsyncFn(&EmbeddedStore) -> T) -> T {
        let [paging, resident] =
            self.twins.each_mut().map(|twin| finish(&mut twin.background, call(&twin.store)));
        assert_eq!(paging, resident);
        paging
    }

    fn act(&mut self, sending: u32) {
        let queue =
            self.queues[if self.random.u32(..6) == 0 { 0 } else { 2 } + self.random.usize(..2)].clone();
        match self.random.u32(..100 + sending) {
            0..35 => self.receive(&queue),
            35..70 => self.settle(),
            70..80 => self.pass(),
            80..88 => _ = self.both(async |store| store.stats(&queue).await),
            88..94 => {
                let filter = Filter { limit: Some(self.random.u64(1..20)), ..self.filter() };
                let cursor = Some(self.random.u64(..500));
                _ = self
                    .both(async |store| store.peek(&queue, &filter, cursor).await.map(|page| page.messages));
            }
            94 => {
                let filter = Filter { limit: Some(30), ..self.filter() };
                _ = self.both(async |store| store.purge(&queue, &filter).await);
            }
            95 => {
                let dead = self.queues[self.random.usize(..2)].clone();
                _ = self.both(async |store| store.start_redrive(&dead, RedrivePlan::default()).await);
                self.twins.iter_mut().for_each(Twin::rest);
            }
            96 => _ = self.both(async |store| store.groups(&queue, 5).await),
            97..100 => {
                let key = format!("key-{}", self.random.u32(..5));
                _ = self.both(async |store| store.cancel(&queue, &key).await);
            }
            _ => self.send(&queue),
        }
    }

    fn filter(&mut self) -> Filter {
        Filter { group: self.random.bool().then(|| self.group()), ..Filter::default() }
    }

    /// Some groups are far larger than others, so that they are served from different pages.
    fn group(&mut self) -> String {
        self.random.u32(1..1000).ilog2().to_string()
    }

    fn send(&mut self, queue: &Queue) {
        self.sends += 1;
        let earlier = self.random.u64(..=self.sends);
        let number = if self.random.u32(..4) == 0 { earlier } else { self.sends };
        // A repeat has the same content.
        let fresh = std::mem::replace(&mut self.random, Rng::with_seed(number));
        let messages: Vec<_> = (0..self.random.u32(1..12)).map(|_| self.message(queue, number)).collect();
        let repeat = match number % 3 {
            0 => None,
            1 => Some(Repeat::IdempotencyKey(number.to_string())),
            _ => Some(Repeat::Producer(Producer { id: (number % 40).to_string(), sequence: number })),
        };
        self.random = fresh;
        _ = self.both(async |store| store.send(Batch::new(queue, messages.clone(), repeat.clone())?).await);
    }

    fn message(&mut self, queue: &Queue, number: u64) -> NewMessage {
        let mut message = NewMessage::new(format!("{number:0$}", self.random.usize(..400)));
        message.group_id = (queue.is_fifo() || self.random.bool()).then(|| self.group().into());
        if queue.is_fifo() {
            message.dedup_id = Some(self.random.u64(..2000).to_string().into());
        } else {
            message.priority = self.random.bool().then(|| Priority::try_from(self.random.i64(4..7)).unwrap());
            message.delay_seconds = (self.random.u32(..4) == 0).then(|| self.random.u32(..1500));
            message.key =
                (self.random.u32(..60) == 0).then(|| format!("key-{}", self.random.u32(..5)).into());
        }
        message
    }

    fn receive(&mut self, queue: &Queue) {
        let request =
            Receive { overlap_groups: self.random.bool(), ..Receive::up_to(self.random.usize(1..=10)) };
        let messages = self.both(async |store| store.receive(queue, &request).await).unwrap();
        self.handles.extend(messages.iter().filter_map(|message| message.receipt_handle));
    }

    fn settle(&mut self) {
        let count = self.random.usize(1..=8).min(self.handles.len());
        let mut take = || match self.random.usize(..self.handles.len()) {
            at if self.random.u32(..10) == 0 => self.handles[at],
            at => self.handles.swap_remove(at),
        };
        let handles: Vec<_> = (0..count).map(|_| take()).collect();
        let (reason, delay_seconds) = (Some(format!("failure {count}")), Some(self.random.u32(..100)));
        let how = match self.random.u32(..3) {
            0 => Settlement::Release { reason, delay_seconds, counted: true },
            _ => Settlement::Acknowledge,
        };
        _ = self.both(async |store| store.settle(&ProjectName::default(), &handles, &how).await);
    }

    fn pass(&mut self) {
        self.clock.advance(Duration::from_secs(self.random.u64(..20)));
        self.twins.iter_mut().for_each(Twin::rest);
    }

    fn compare_everything(&mut self) {
        for queue in self.queues.clone() {
            self.both(async |store| store.stats(&queue).await).unwrap();
        }
        self.both(async |store| {
            let items: Vec<_> = store.export(None, false).await.unwrap().try_collect().await.unwrap();
            let is_kept = |item: &&snapshot::Item| matches!(item, snapshot::Item::Message(_));
            items.iter().filter(is_kept).cloned().collect::<Vec<_>>()
        });
    }

    fn reopened(self) -> Self {
        let reopen = |(mut twin, pages): (Twin, bool)| {
            twin.rest();
            assert!(check_disk(twin.disk.clone(), None).unwrap().problems.is_empty());
            Twin::open(twin.disk, pages, &self.clock)
        };
        let [paging, resident] = self.twins;
        Self { twins: [(paging, true), (resident, false)].map(reopen), ..self }
    }
}

#[test]
fn every_answer_is_the_same_whether_the_index_is_paged_out_or_not() {
    for seed in 0..12 {
        let mut pair = Pair::new(seed);
        for sending in [100, 10, 60, 0] {
            (0..1000).for_each(|_| pair.act(sending));
            pair.compare_everything();
        }
        let Twin { store, background, .. } = &mut pair.twins[0];
        let reads = finish(background, store.figures()).unwrap().index.unwrap().reads;
        assert!(reads > 300, "seed {seed} read only {reads} pages and blocks");

        // Groups take new turns after a restart, so receives may differ from here on.
        let mut pair = pair.reopened();
        pair.compare_everything();
        for _ in 0..200 {
            let queue = pair.queues[2 + pair.random.usize(..2)].clone();
            pair.send(&queue);
            pair.pass();
        }
        pair.compare_everything();
    }
}

#[test]
fn a_damaged_body_that_a_peek_finds_in_a_paged_out_page_is_set_aside() {
    let Pair { twins: [mut twin, _], queues, clock, .. } = Pair::new(0);
    for number in 0..400 {
        let message = NewMessage::new(format!("<{number}>{:2000}", ""));
        finish(&mut twin.background, twin.store.send(Batch::new(&queues[0], vec![message], None).unwrap()))
            .unwrap();
    }
    twin.rest();
    for name in twin.disk.list().unwrap() {
        let file = twin.disk.open(&name).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(&mut bytes, 0).unwrap();
        if let Some(at) = bytes.windows(5).position(|text| text == b"<20> ") {
            file.write_at(b"?", at as u64).unwrap();
        }
    }
    let Twin { store, mut background, .. } = Twin::open(twin.disk, true, &clock);
    let mut peek =
        |filter| finish(&mut background, store.peek(&queues[0], &filter, None)).unwrap().messages.len();
    assert_eq!(peek(Filter { limit: Some(30), ..Filter::default() }), 30);
    assert_eq!(peek(Filter { state: Some(MessageState::Damaged), ..Filter::default() }), 1);
}
