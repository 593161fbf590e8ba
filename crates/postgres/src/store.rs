//! Starts and stops a node, and is the [`Store`] trait on it.

use std::sync::Arc;
use std::time::Duration;

use ackq_core::snapshot::{Imported, Items};
use ackq_core::*;
use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::cipher::Cipher;
use crate::database::{Address, Database, Event, Fault, call, closed, count, int, migrate};
use crate::heartbeat::row;
use crate::lane::Admission;
use crate::node::Node;
use crate::plan::SHARDS;
use crate::timeline::Timeline;

/// For the last transactions, and again for telling the other nodes.
const CLOSE_TIME_MAX: Duration = Duration::from_secs(5);

/// One node of a queue service whose state is all in PostgreSQL.
pub struct PostgresStore {
    node: Arc<Node>,
    lanes: TaskTracker,
    heartbeat: TaskTracker,
}

impl PostgresStore {
    /// Makes or upgrades the schema. The store goes by the database's clock, unless one is given.
    pub async fn connect(address: Address, clock: Option<Arc<dyn Clock>>) -> Result<Self> {
        Self::connect_with_keys(address, clock, None).await
    }

    /// With keys it encrypts what it stores, and the nodes that lack its first key stop.
    pub async fn connect_with_keys(
        address: Address,
        clock: Option<Arc<dyn Clock>>,
        keyring: Option<Arc<Keyring>>,
    ) -> Result<Self> {
        let ((events, heard), place) = (mpsc::unbounded_channel(), address.to_string());
        Self::start(Database::new(address, Cipher::new(keyring), events)?, heard, clock).await.map_err(
            |fault| {
                let cause = fault.cause();
                let advice = if cause.contains("TLS handshake") {
                    "\nName the server's authority with ?sslrootcert=FILE, or choose another sslmode."
                } else {
                    ""
                };
                Error::new(
                    ErrorCode::Unavailable,
                    format!("cannot use PostgreSQL at {place}: {cause}{advice}"),
                )
            },
        )
    }

    /// Keeps what this node holds in memory within `bytes`, by refusing what would add to it.
    #[must_use]
    pub fn within(self, bytes: u64) -> Self {
        self.node.memory_bytes_max.store(bytes, std::sync::atomic::Ordering::Relaxed);
        *self.node.admission.lock() = Admission::within(bytes);
        self
    }

    async fn start(
        database: Database,
        heard: mpsc::UnboundedReceiver<Event>,
        clock: Option<Arc<dyn Clock>>,
    ) -> Result<Self, Fault> {
        let mut connection = database.connect().await?;
        migrate(&connection, &database.address.schema, &database.cipher).await?;
        let latest = Timestamp(count(&row(connection.rows(call!("read_clock")).await?)?, "latest"));
        let wall = Timestamp(count(&row(connection.rows(call!("wall_clock")).await?)?, "wall_clock"));
        let node = Arc::new(Node::new(database, Timeline::resume(clock.clone(), wall, latest)));
        node.present_keys(&mut connection).await?;
        connection.rows(call!("start_node", int(node.now().0))).await?;
        node.join(&mut connection).await?;

        if let Some(clock) = clock {
            let node = Arc::downgrade(&node);
            clock.on_move(Box::new(move || {
                let Some(node) = node.upgrade() else { return };
                for signal in
                    [&node.long_polls.set_timer, &node.catch_up_now, &node.redrive_now, &node.fire_now]
                {
                    signal.notify_one();
                }
            }));
        }
        let (lanes, heartbeat) = (TaskTracker::new(), TaskTracker::new());
        (0..SHARDS).for_each(|lane| _ = lanes.spawn(node.clone().run_lane(lane)));
        node.spawn(|node| heartbeat.track_future(node.keep_beating(connection)));
        node.spawn(|node| node.keep_listening(heard));
        node.spawn(Node::keep_notifying);
        node.spawn(Node::keep_timing);
        node.spawn(Node::keep_polling);
        node.spawn(Node::keep_catching_up);
        node.spawn(Node::keep_redriving);
        node.spawn(Node::keep_firing);
        node.spawn(Node::keep_sweeping);
        node.spawn(Node::keep_vacuuming);
        node.spawn(Node::keep_logging);
        if node.database.cipher.has_key() {
            node.spawn(Node::keep_converting);
        }
        lanes.close();
        heartbeat.close();
        Ok(Self { node, lanes, heartbeat })
    }

    fn stop(&self) {
        self.node.closed.cancel();
        self.node.lanes.iter().for_each(|lane| lane.shut());
        self.node.wake_all();
    }
}

impl Drop for PostgresStore {
    fn drop(&mut self) {
        self.stop();
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn create_queue(
        &self,
        project: &ProjectName,
        name: &QueueName,
        kind: QueueType,
        settings: Settings,
    ) -> Result<Created> {
        self.node.create(project, name, kind, settings).await
    }

    async fn queue(&self, project: &ProjectName, name_or_id: &str) -> Result<Arc<Queue>> {
        self.node.look(|catalog| catalog.find(project, name_or_id).cloned()).await
    }

    async fn list_queues(
        &self,
        project: &ProjectName,
        listing: &Listing,
    ) -> Result<Vec<(Arc<Queue>, QueueStats)>> {
        self.node.list(project, listing).await
    }

    async fn stats(&self, queue: &Queue) -> Result<QueueStats> {
        self.node.stats(queue.id).await
    }

    async fn update_queue(&self, queue: &Queue, settings: Settings) -> Result<Arc<Queue>> {
        self.node.update(queue, settings).await
    }

    async fn delete_queue_if(&self, queue: &Queue, expected: Expected) -> Result<()> {
        self.node.delete(queue.id, expected).await
    }

    async fn subscribe(
        &self,
        queue: &Queue,
        link: Link,
        document: String,
        expected: Option<&str>,
    ) -> Result<()> {
        self.node.subscribe(queue.id, link, document, expected).await
    }

    async fn unsubscribe_if(&self, queue: &Queue, name: &SubscriptionName, expected: Expected) -> Result<()> {
        self.node.unsubscribe(queue.id, name, expected).await
    }

    async fn listen(&self, queue: &Queue) -> Result<LivePages> {
        self.node.listen(queue).await
    }

    async fn send(&self, batch: Batch) -> Result<Vec<Sent>> {
        self.node.send(batch, None).await
    }

    async fn receive(&self, queue: &Queue, request: &Receive) -> Result<Vec<Message>> {
        self.node.receive(queue, request).await
    }

    async fn settle(
        &self,
        project: &ProjectName,
        handles: &[Handle],
        how: &Settlement,
    ) -> Result<Vec<Failure>> {
        self.node.settle(project, handles, how).await
    }

    async fn peek(&self, queue: &Queue, filter: &Filter, cursor: Option<u64>) -> Result<Peeked> {
        self.node.peek(queue, filter, cursor).await
    }

    async fn summarize(&self, queue: &Queue, filter: &Filter) -> Result<Summary> {
        self.node.summarize(queue, filter).await
    }

    async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<GroupDepth>> {
        self.node.groups(queue, most).await
    }

    async fn find_key(&self, queue: &Queue, key: &str) -> Result<Message> {
        self.node.find_key(queue, Key::new(queue, key)?).await
    }

    async fn reschedule(&self, queue: &Queue, key: &str, change: Reschedule) -> Result<Message> {
        self.node.reschedule(queue, Key::new(queue, key)?, change).await
    }

    async fn cancel(&self, queue: &Queue, key: &str) -> Result<()> {
        self.node.cancel(queue.id, Key::new(queue, key)?).await
    }

    async fn put_schedule(&self, queue: &Queue, schedule: Schedule, seen: Option<&Schedule>) -> Result<()> {
        schedule.check()?;
        self.node.put_schedule(queue.id, &schedule, seen).await.inspect(|()| self.node.fire_now.notify_one())
    }

    async fn delete_schedule(&self, queue: &Queue, name: &str) -> Result<()> {
        self.node.delete_schedule(queue, name).await
    }

    async fn schedules(&self, queue: &Queue, first: &str, most: usize) -> Result<Vec<Schedule>> {
        self.node.schedules(queue.id, first, most).await
    }

    async fn purge(&self, queue: &Queue, filter: &Filter) -> Result<u64> {
        self.node.purge(queue.id, filter).await
    }

    async fn start_redrive(&self, queue: &Queue, plan: RedrivePlan) -> Result<Redrive> {
        self.node.start_redrive(queue.id, plan).await
    }

    async fn redrives(&self, queue: &Queue) -> Result<Vec<Redrive>> {
        Ok(self.node.redrives(queue.id).await?.into_iter().rev().map(|task| task.progress).collect())
    }

    async fn cancel_redrive(&self, queue: &Queue, id: Option<Uuid>) -> Result<Redrive> {
        self.node.cancel_redrive(queue, id).await
    }

    async fn put_document(&self, document: Document, expected: Option<&str>) -> Result<()> {
        self.node.put_document(document, expected).await
    }

    async fn documents(&self, kind: &str) -> Result<Vec<Document>> {
        self.node.look(|catalog| Ok(catalog.documents(kind).cloned().collect())).await
    }

    async fn watch_documents(&self, seen: Option<u64>) -> Result<u64> {
        self.node.look(|_| Ok(())).await?;
        let mut revision = self.node.revision.subscribe();
        let changed = revision.wait_for(|&revision| Some(revision) != seen);
        let changed = self.node.closed.run_until_cancelled(changed).await;
        changed.and_then(Result::ok).map(|revision| *revision).ok_or_else(closed)
    }

    async fn delete_project_if(&self, project: &ProjectName, expected: Expected) -> Result<()> {
        self.node.delete_project(project, expected).await
    }

    async fn empty_project_if(&self, project: &ProjectName, expected: Expected) -> Result<()> {
        self.node.empty_project(project, expected).await
    }

    async fn usage(&self, project: &ProjectName) -> Result<Usage> {
        self.node.usage(project).await
    }

    async fn figures(&self) -> Result<Figures> {
        self.node.figures().await
    }

    fn is_encrypted(&self) -> bool {
        self.node.database.cipher.has_key()
    }

    fn memory(&self) -> Option<StoreMemory> {
        Some(self.node.memory_figures())
    }

    async fn export(&self, project: Option<&ProjectName>, freeze: bool) -> Result<Items> {
        self.node.export(project, freeze).await
    }

    async fn import(&self, items: Items) -> Result<Imported> {
        self.node.import(items).await
    }

    fn now(&self) -> Timestamp {
        self.node.now()
    }

    fn membership(&self) -> Membership {
        *self.node.membership.lock()
    }

    async fn exchange_reports(&self, own: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let cipher = &self.node.database.cipher;
        let exchange = call!("exchange_reports", self.node.id, cipher.encrypt("report", own));
        let others = self.node.database.rows(exchange).await?;
        others.iter().map(|row| Ok(cipher.decrypt("report", row.get(0))?.into_owned())).collect()
    }

    async fn ready(&self) -> Result<()> {
        self.node.ready().await
    }

    async fn failure(&self) -> Error {
        self.node.failure.wait().await.clone()
    }

    async fn close(&self) -> Result<()> {
        self.stop();
        self.heartbeat.wait().await;
        _ = timeout(CLOSE_TIME_MAX, self.lanes.wait()).await;
        // Every change is committed before its reply, so nothing is lost if this fails.
        let leave = call!("stop_node", self.node.id, int(self.node.now().0));
        _ = timeout(CLOSE_TIME_MAX, self.node.database.rows(leave)).await;
        self.node.database.set_away(true);
        self.node.log_expiries();
        Ok(())
    }
}
