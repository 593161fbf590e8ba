//! At its cap on remembered receive attempts, a store refuses what would add to that, and nothing else.

mod support;

use std::sync::Arc;

use ackq_core::*;
use ackq_embedded::EmbeddedStore;
use ackq_embedded::stepped::{Background, Caps, Geometry, MemoryDisk, Setup};
use support::finish;

struct Rig {
    store: EmbeddedStore,
    background: Background,
    queue: Arc<Queue>,
}

impl Rig {
    fn new(caps: Caps) -> Self {
        let (disk, clock) = (Arc::<MemoryDisk>::default(), Arc::new(ManualClock::new(Timestamp(1 << 40))));
        let setup = Setup { disk, clock, geometry: Geometry::MEMORY, caps, keyring: None, seed: Some(1) };
        let (store, mut background) = EmbeddedStore::stepped(setup).unwrap();
        let (project, name) = (ProjectName::default(), "jobs".parse().unwrap());
        let created = store.create_queue(&project, &name, QueueType::Fifo, Settings::default());
        let queue = finish(&mut background, created).unwrap().queue;
        Self { store, background, queue }
    }

    /// Each word is a message's body, group and deduplication ID.
    fn send(&mut self, words: &str) -> Result<Vec<Sent>> {
        let message = |word: &str| NewMessage {
            group_id: Some(word.into()),
            dedup_id: Some(word.into()),
            ..NewMessage::new(word.to_owned())
        };
        let batch = Batch::new(&self.queue, words.split(' ').map(message).collect(), None).unwrap();
        finish(&mut self.background, self.store.send(batch))
    }

    fn receive(&mut self, attempt_id: Option<&str>) -> Result<Vec<String>> {
        let request = Receive { attempt_id: attempt_id.map(Into::into), ..Receive::up_to(10) };
        let messages = finish(&mut self.background, self.store.receive(&self.queue, &request))?;
        Ok(messages.iter().map(|message| message.body.to_string()).collect())
    }
}

fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, cap: &str) {
    let error = outcome.unwrap_err();
    assert!(error.code == ErrorCode::QuotaExceeded && error.message.contains(cap), "{error:?}");
}

#[test]
fn a_receive_is_refused_only_for_messages_that_it_would_have_to_remember() {
    let mut rig = Rig::new(Caps { attempts: 2, ..Caps::default() });
    rig.send("a b").unwrap();
    for _ in 0..2 {
        assert_eq!(rig.receive(Some("first")).unwrap(), ["a", "b"]);
    }
    assert!(rig.receive(Some("second")).unwrap().is_empty());

    rig.send("c").unwrap();
    assert_refused(rig.receive(Some("second")), "2 receive attempts");
    assert_eq!(rig.receive(None).unwrap(), ["c"]);
}
