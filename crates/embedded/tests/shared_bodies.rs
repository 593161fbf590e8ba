//! What copies and live readers cost on disk.

use std::sync::Arc;
use std::time::Duration;

use ackq_core::*;
use ackq_embedded::EmbeddedStore;
use ackq_embedded::stepped::{Disk, Geometry, MemoryDisk};
use futures_util::StreamExt;

const SEGMENT_BYTES: u32 = 256 << 10;
const BODY_BYTES: usize = 16 << 10;

struct Rig {
    store: EmbeddedStore,
    disk: Arc<MemoryDisk>,
    clock: Arc<ManualClock>,
}

impl Rig {
    fn new() -> Self {
        let (disk, clock) = (Arc::<MemoryDisk>::default(), Arc::new(ManualClock::new(Timestamp(1 << 40))));
        let geometry = Geometry { segment_bytes: SEGMENT_BYTES, ..Geometry::MEMORY };
        Self { store: EmbeddedStore::on_disk(disk.clone(), geometry, clock.clone()).unwrap(), disk, clock }
    }

    async fn queue(&self, name: &str, kind: QueueType) -> Arc<Queue> {
        let (project, name) = (ProjectName::default(), name.parse().unwrap());
        self.store.create_queue(&project, &name, kind, Settings::default()).await.unwrap().queue
    }

    /// Each of `count` messages lies alone in a segment that is otherwise dead.
    async fn scatter(&self, topic: &Queue, count: usize) {
        let ballast = self.queue("ballast", QueueType::Standard).await;
        for number in 0..count {
            for (queue, messages) in [(topic, 1), (&ballast, 15)] {
                let batch = Batch::new(queue, vec![NewMessage::new(body(number)); messages], None);
                self.store.send(batch.unwrap()).await.unwrap();
            }
            self.store.purge(&ballast, &Filter::default()).await.unwrap();
        }
    }

    async fn until_files_at_most(&self, most: usize) {
        let shrunk = async {
            while self.disk.list().unwrap().len() > most {
                self.clock.advance(Duration::from_secs(1));
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), shrunk).await.expect("the folder should shrink");
    }
}

fn body(number: usize) -> String {
    format!("{number:04}").repeat(BODY_BYTES / 4)
}

#[tokio::test]
async fn a_body_with_many_copies_costs_its_own_bytes_once() {
    let rig = Rig::new();
    let topic = rig.queue("topic", QueueType::Broadcast).await;
    for number in 0..30 {
        let name = format!("s{number}");
        let link = Link::new(name.parse().unwrap(), name.parse().ok(), None);
        rig.store.subscribe(&topic, link, String::new(), None).await.unwrap();
    }
    rig.scatter(&topic, 64).await;
    rig.until_files_at_most(24).await;
    for name in ["s0", "s29"] {
        let backlog = rig.store.queue(&topic.project, name).await.unwrap();
        let messages = rig.store.receive(&backlog, &Receive::up_to(100)).await.unwrap();
        assert!(messages.iter().map(|message| message.body.to_string()).eq((0..64).map(body)));
    }
}

#[tokio::test]
async fn a_slow_readers_bodies_stay_until_it_has_read_them() {
    let rig = Rig::new();
    let topic = rig.queue("topic", QueueType::Broadcast).await;
    let mut reader = rig.store.listen(&topic).await.unwrap();
    rig.scatter(&topic, 64).await;
    let mut heard = Vec::new();
    while heard.len() < 64 {
        heard.extend(
            reader.next().await.unwrap().unwrap().messages.iter().map(|message| message.body.to_string()),
        );
    }
    assert!(heard.into_iter().eq((0..64).map(body)));
    rig.until_files_at_most(16).await;
}
