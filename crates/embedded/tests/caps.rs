//! At a cap on what it remembers, a store refuses what would add to that, and nothing else.

mod support;

use std::sync::Arc;
use std::time::Duration;

use ackq_core::*;
use ackq_embedded::EmbeddedStore;
use ackq_embedded::stepped::{Background, Caps, Geometry, MemoryDisk, Setup};
use support::finish;

struct Rig {
    store: EmbeddedStore,
    background: Background,
    clock: Arc<ManualClock>,
    queue: Arc<Queue>,
}

impl Rig {
    fn new(caps: Caps) -> Self {
        let (disk, clock) = (Arc::<MemoryDisk>::default(), Arc::new(ManualClock::new(Timestamp(1 << 40))));
        let setup = Setup {
            disk,
            clock: clock.clone(),
            geometry: Geometry::MEMORY,
            caps,
            keyring: None,
            seed: Some(1),
        };
        let (store, mut background) = EmbeddedStore::stepped(setup).unwrap();
        let (project, name) = (ProjectName::default(), "jobs".parse().unwrap());
        let created = store.create_queue(&project, &name, QueueType::Fifo, Settings::default());
        let queue = finish(&mut background, created).unwrap().queue;
        Self { store, background, clock, queue }
    }

    /// Each word is a message's body, group and deduplication ID.
    fn send(&mut self, words: &str, repeat: Option<Repeat>) -> Result<Vec<Sent>> {
        let message = |word: &str| NewMessage {
            group_id: Some(word.into()),
            dedup_id: Some(word.into()),
            ..NewMessage::new(word.to_owned())
        };
        let batch = Batch::new(&self.queue, words.split(' ').map(message).collect(), repeat).unwrap();
        finish(&mut self.background, self.store.send(batch))
    }

    fn receive(&mut self, attempt_id: Option<&str>) -> Result<Vec<String>> {
        let request = Receive { attempt_id: attempt_id.map(Into::into), ..Receive::up_to(10) };
        let messages = finish(&mut self.background, self.store.receive(&self.queue, &request))?;
        Ok(messages.iter().map(|message| message.body.to_string()).collect())
    }

    fn wait(&mut self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
        while self.background.timer.step() {}
    }
}

fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, cap: &str) {
    let error = outcome.unwrap_err();
    assert!(error.code == ErrorCode::QuotaExceeded && error.message.contains(cap), "{error:?}");
}

fn ids(sent: Result<Vec<Sent>>) -> Vec<MessageId> {
    sent.unwrap().iter().map(|sent| sent.message_id).collect()
}

#[test]
fn duplicates_are_answered_at_the_cap_and_new_ids_wait_for_the_window() {
    let mut rig = Rig::new(Caps { dedup: 3, ..Caps::default() });
    let first = ids(rig.send("a b", None));
    assert_refused(rig.send("c d", None), "3 deduplication IDs");
    let last = ids(rig.send("c a c", None));
    assert_eq!(last[1..], [first[0], last[0]]);

    rig.wait(299);
    assert_refused(rig.send("a d", None), "3 deduplication IDs");
    assert_eq!(ids(rig.send("a b", None)), first);
    assert_eq!(rig.receive(None).unwrap(), ["a", "b", "c"]);
    rig.wait(2);
    assert!(rig.send("a d", None).unwrap().iter().all(|sent| !sent.duplicate));
}

#[test]
fn a_known_key_or_a_producer_that_sent_this_hour_goes_on_at_the_cap() {
    let mut rig = Rig::new(Caps { replies: 3, ..Caps::default() });
    let key = |key: &str| Some(Repeat::IdempotencyKey(key.into()));
    let producer = |id: &str, sequence| Some(Repeat::Producer(Producer { id: id.into(), sequence }));
    let first = rig.send("a", key("first"));
    rig.send("b c", producer("known", 1)).unwrap();

    for repeat in [key("second"), producer("new", 1)] {
        assert_refused(rig.send("d", repeat), "3 results");
    }
    assert_refused(rig.send("d e f", producer("known", 2)), "3 results");
    assert_eq!(ids(rig.send("a", key("first"))), ids(first));
    rig.send("d e", producer("known", 2)).unwrap();
    rig.send("f", None).unwrap();
    assert_eq!(rig.receive(None).unwrap(), ["a", "b", "c", "d", "e", "f"]);
}

#[test]
fn a_receive_is_refused_only_for_messages_that_it_would_have_to_remember() {
    let mut rig = Rig::new(Caps { attempts: 2, ..Caps::default() });
    rig.send("a b", None).unwrap();
    for _ in 0..2 {
        assert_eq!(rig.receive(Some("first")).unwrap(), ["a", "b"]);
    }
    assert!(rig.receive(Some("second")).unwrap().is_empty());

    rig.send("c", None).unwrap();
    assert_refused(rig.receive(Some("second")), "2 receive attempts");
    assert_eq!(rig.receive(None).unwrap(), ["c"]);
}
