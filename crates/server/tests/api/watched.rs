//! A store that a test can watch and make fail.

use std::sync::Arc;

use ackq_core::snapshot::{Imported, Items};
use ackq_core::*;
use ackq_embedded::EmbeddedStore;
use ackq_postgres::{Address, PostgresStore};
use tokio::sync::{Mutex, SetOnce, watch};
use uuid::Uuid;

const START: Timestamp = Timestamp(1_800_000_000_000);

pub struct Watched {
    store: Box<dyn Store>,
    /// It starts at 2027-01-15T08:00:00Z.
    pub clock: Arc<ManualClock>,
    /// How many receives are under way.
    pub receives: watch::Sender<usize>,
    pub failure: SetOnce<Error>,
    pub closing: SetOnce<()>,
    /// Whoever holds this keeps the store from closing.
    pub may_close: Mutex<()>,
}

impl Watched {
    /// In memory.
    pub fn new() -> Arc<Self> {
        let clock = Arc::new(ManualClock::new(START));
        Self::around(EmbeddedStore::in_memory(clock.clone()), clock)
    }

    pub async fn on_postgres() -> Arc<Self> {
        let clock = Arc::new(ManualClock::new(START));
        let address = Address::parse(&ackq_test_postgres::fresh_url(), "".as_ref()).unwrap();
        Self::around(PostgresStore::connect(address, Some(clock.clone())).await.unwrap(), clock)
    }

    fn around(store: impl Store, clock: Arc<ManualClock>) -> Arc<Self> {
        Arc::new(Self {
            store: Box::new(store),
            clock,
            receives: watch::Sender::new(0),
            failure: SetOnce::new(),
            closing: SetOnce::new(),
            may_close: Mutex::new(()),
        })
    }

    pub async fn until_receives(&self, count: usize) {
        crate::harness::soon(self.receives.subscribe().wait_for(|&now| now == count)).await.unwrap();
    }
}

struct Receiving<'a>(&'a watch::Sender<usize>);

impl Drop for Receiving<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

macro_rules! store_passing_on {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        #[async_trait::async_trait]
        impl Store for Watched {
            $(async fn $name(&self, $($argument: $type),*) -> Result<$output> {
                self.store.$name($($argument),*).await
            })*

            async fn receive(&self, queue: &Queue, request: &Receive) -> Result<Vec<Message>> {
                self.receives.send_modify(|count| *count += 1);
                let _receiving = Receiving(&self.receives);
                self.store.receive(queue, request).await
            }

            fn now(&self) -> Timestamp {
                self.store.now()
            }

            async fn failure(&self) -> Error {
                self.failure.wait().await.clone()
            }

            async fn close(&self) -> Result<()> {
                self.closing.set(()).unwrap();
                let _allowed = self.may_close.lock().await;
                self.store.close().await
            }
        }
    };
}

store_passing_on! {
    create_queue(project: &ProjectName, name: &QueueName, kind: QueueType, settings: Settings) -> Created;
    queue(project: &ProjectName, name_or_id: &str) -> Arc<Queue>;
    list_queues(project: &ProjectName, listing: &Listing) -> Vec<(Arc<Queue>, QueueStats)>;
    stats(queue: &Queue) -> QueueStats;
    update_queue(queue: &Queue, settings: Settings) -> Arc<Queue>;
    delete_queue_if(queue: &Queue, expected: Expected) -> ();
    subscribe(queue: &Queue, link: Link, record: String, expected: Option<&str>) -> ();
    unsubscribe_if(queue: &Queue, name: &SubscriptionName, expected: Expected) -> ();
    listen(queue: &Queue) -> LivePages;
    send(batch: Batch) -> Vec<Sent>;
    settle(project: &ProjectName, handles: &[Handle], how: &Settlement) -> Vec<Failure>;
    peek(queue: &Queue, filter: &Filter, cursor: Option<u64>) -> Peeked;
    summarize(queue: &Queue, filter: &Filter) -> Summary;
    groups(queue: &Queue, most: usize) -> Vec<GroupDepth>;
    find_key(queue: &Queue, key: &str) -> Message;
    reschedule(queue: &Queue, key: &str, change: Reschedule) -> Message;
    cancel(queue: &Queue, key: &str) -> ();
    put_schedule(queue: &Queue, schedule: Schedule, seen: Option<&Schedule>) -> ();
    delete_schedule(queue: &Queue, name: &str) -> ();
    schedules(queue: &Queue, first: &str, most: usize) -> Vec<Schedule>;
    purge(queue: &Queue, filter: &Filter) -> u64;
    start_redrive(queue: &Queue, plan: RedrivePlan) -> Redrive;
    redrives(queue: &Queue) -> Vec<Redrive>;
    cancel_redrive(queue: &Queue, id: Option<Uuid>) -> Redrive;
    put_document(document: Document, expected: Option<&str>) -> ();
    documents(kind: &str) -> Vec<Document>;
    watch_documents(seen: Option<u64>) -> u64;
    delete_project_if(project: &ProjectName, expected: Expected) -> ();
    empty_project_if(project: &ProjectName, expected: Expected) -> ();
    usage(project: &ProjectName) -> Usage;
    figures() -> Figures;
    export(project: Option<&ProjectName>, freeze: bool) -> Items;
    import(items: Items) -> Imported;
    ready() -> ();
}
