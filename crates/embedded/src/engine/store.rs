//! The [`Store`] trait, as calls on the rules.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ackq_core::snapshot::{Imported, Items};
use ackq_core::*;
use async_trait::async_trait;
use uuid::Uuid;

use super::EmbeddedStore;
use super::recovery::segment_numbers;
use super::space::Need;
use super::state::State;
use crate::rules::Growth;

#[async_trait]
impl Store for EmbeddedStore {
    async fn create_queue(
        &self,
        project: &ProjectName,
        name: &QueueName,
        kind: QueueType,
        settings: Settings,
    ) -> Result<Created> {
        // Programs make their queues at each start, which has to work on a full disk too.
        settings.check(name, kind)?;
        if let Some(queue) = self.shared.look(|state| Ok(state.rules.named_queue(project, name))).await? {
            return Ok(Created { queue, is_new: false });
        }
        self.shared
            .change(Need::Work, |state| {
                state.check_index_may_grow(1)?;
                state.rules.check_memory(project, Growth::Work)?;
                state.rules.create(project, name, kind, settings.clone())
            })
            .await
    }

    async fn queue(&self, project: &ProjectName, name_or_id: &str) -> Result<Arc<Queue>> {
        self.shared.lock().rules.find(project, name_or_id).cloned()
    }

    fn may_have_policies(&self) -> bool {
        self.shared.has_had_policy.load(Ordering::Acquire)
    }

    async fn list_queues(
        &self,
        project: &ProjectName,
        listing: &Listing,
    ) -> Result<Vec<(Arc<Queue>, QueueStats)>> {
        let queues = self.shared.lock().rules.list(project, listing);
        let mut listed = Vec::with_capacity(queues.len());
        for queue in queues {
            self.shared.catch_up(queue.id).await?;
            listed.extend(self.shared.with(|state| state.rules.stats(queue.id)).map(|stats| (queue, stats)));
        }
        self.shared.look(|_| Ok(listed)).await
    }

    async fn stats(&self, queue: &Queue) -> Result<QueueStats> {
        self.shared.catch_up(queue.id).await?;
        self.shared.look(|state| state.rules.stats(queue.id)).await
    }

    async fn update_queue(&self, queue: &Queue, settings: Settings) -> Result<Arc<Queue>> {
        self.shared.catch_up(queue.id).await?;
        let update = |state: &mut State| {
            if settings.text_bytes() > queue.settings.text_bytes() {
                state.rules.check_memory(&queue.project, Growth::Work)?;
            }
            state.rules.update(queue, settings.clone())
        };
        self.shared.change(Need::Work, update).await
    }

    async fn delete_queue_if(&self, queue: &Queue, expected: Expected) -> Result<()> {
        self.shared.change(Need::Drain, |state| state.rules.delete(queue.id, expected)).await
    }

    async fn subscribe(
        &self,
        queue: &Queue,
        link: Link,
        record: String,
        expected: Option<&str>,
    ) -> Result<()> {
        self.shared
            .change(Need::Work, |state| {
                state
                    .check_index_may_grow(record.len().saturating_sub(expected.map_or(0, str::len)) as u64)?;
                if expected.is_none() {
                    state.rules.check_memory(&queue.project, Growth::Work)?;
                }
                state.rules.subscribe(queue.id, link.clone(), record.clone(), expected)
            })
            .await
    }

    async fn unsubscribe_if(&self, queue: &Queue, name: &SubscriptionName, expected: Expected) -> Result<()> {
        self.shared.change(Need::Drain, |state| state.rules.unsubscribe(queue.id, name, expected)).await
    }

    async fn listen(&self, queue: &Queue) -> Result<LivePages> {
        self.shared.listen(queue)
    }

    async fn send(&self, batch: Batch) -> Result<Vec<Sent>> {
        self.shared.send(batch).await
    }

    async fn receive(&self, queue: &Queue, request: &Receive) -> Result<Vec<Message>> {
        self.shared.receive(queue, request).await
    }

    async fn settle(
        &self,
        project: &ProjectName,
        handles: &[Handle],
        how: &Settlement,
    ) -> Result<Vec<Failure>> {
        how.check(handles.len())?;
        let need = if *how == Settlement::Acknowledge { Need::Drain } else { Need::Work };
        let (outlook, verdicts) = self.shared.prepare_forward(project, how)?;
        self.shared
            .change(need, |state| {
                let how = &*state.affordable(project, how);
                if outlook.queues > 1 {
                    state.rules.check_memory(project, Growth::Work)?;
                }
                let bytes_each = outlook.index_bytes + how.reason().map_or(0, str::len) as u64;
                state.check_index_may_grow(bytes_each * handles.len() as u64)?;
                state.rules.settle(project, handles, how, &verdicts)
            })
            .await
    }

    async fn peek(&self, queue: &Queue, filter: &Filter, cursor: Option<u64>) -> Result<Peeked> {
        self.shared.peek(queue, filter, cursor).await
    }

    async fn summarize(&self, queue: &Queue, filter: &Filter) -> Result<Summary> {
        self.shared.summarize(queue.id, filter).await
    }

    async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<GroupDepth>> {
        self.shared.group_depths(queue.id, most).await
    }

    async fn find_key(&self, queue: &Queue, key: &str) -> Result<Message> {
        self.shared.find_key(queue, key).await
    }

    async fn reschedule(&self, queue: &Queue, key: &str, change: Reschedule) -> Result<Message> {
        self.shared.reschedule(queue, key, change).await
    }

    async fn cancel(&self, queue: &Queue, key: &str) -> Result<()> {
        self.shared.cancel(queue, key).await
    }

    async fn put_schedule(&self, queue: &Queue, schedule: Schedule, seen: Option<&Schedule>) -> Result<()> {
        // A schedule has to be pausable on a full disk too.
        let grows = seen.is_none_or(|seen| schedule.message.size() > seen.message.size());
        let growth = if grows { schedule.weight() } else { 0 };
        let put = |state: &mut State| {
            state.check_index_may_grow(growth)?;
            if grows {
                state.rules.check_memory(&queue.project, Growth::Send)?;
            }
            state.rules.put_schedule(queue.id, schedule.clone(), seen)
        };
        self.shared.change(Need::Work, put).await
    }

    async fn delete_schedule(&self, queue: &Queue, name: &str) -> Result<()> {
        self.shared.change(Need::Drain, |state| state.rules.delete_schedule(queue.id, name)).await
    }

    async fn schedules(&self, queue: &Queue, first: &str, most: usize) -> Result<Vec<Schedule>> {
        let shared = self.shared.look(|state| state.rules.schedules(queue.id, first, most)).await?;
        Ok(shared.into_iter().map(Arc::unwrap_or_clone).collect())
    }

    async fn purge(&self, queue: &Queue, filter: &Filter) -> Result<u64> {
        self.shared.purge(queue.id, filter).await
    }

    async fn start_redrive(&self, queue: &Queue, plan: RedrivePlan) -> Result<Redrive> {
        self.shared.start_redrive(queue.id, plan).await
    }

    async fn redrives(&self, queue: &Queue) -> Result<Vec<Redrive>> {
        self.shared.look(|state| state.rules.redrives(queue.id)).await
    }

    async fn cancel_redrive(&self, queue: &Queue, id: Option<Uuid>) -> Result<Redrive> {
        self.shared.change(Need::Work, |state| state.rules.cancel_redrive(queue.id, id)).await
    }

    async fn put_document(&self, document: Document, expected: Option<&str>) -> Result<()> {
        // A token has to be revocable on a full disk too.
        let need = if document.value.is_some() { Need::Work } else { Need::Drain };
        self.shared
            .change(need, |state| {
                state.check_index_may_grow(document.value.as_ref().map_or(0, String::len) as u64)?;
                state.rules.put_document(document.clone(), expected)
            })
            .await
    }

    async fn documents(&self, kind: &str) -> Result<Vec<Document>> {
        self.shared.look(|state| Ok(state.rules.documents(|stored, _| stored == kind))).await
    }

    async fn watch_documents(&self, seen: Option<u64>) -> Result<u64> {
        let mut revisions = self.shared.lock().documents_revision.subscribe();
        let revision = revisions.wait_for(|&revision| Some(revision) != seen).await;
        Ok(*revision.expect("the store holds the sender"))
    }

    async fn delete_project_if(&self, project: &ProjectName, expected: Expected) -> Result<()> {
        self.shared.change(Need::Drain, |state| state.rules.delete_project(project, expected)).await
    }

    async fn empty_project_if(&self, project: &ProjectName, expected: Expected) -> Result<()> {
        self.shared.change(Need::Drain, |state| state.rules.empty_project(project, expected)).await
    }

    async fn usage(&self, project: &ProjectName) -> Result<Usage> {
        let usage = |state: &mut State| {
            let usage = state.rules.usage(project);
            Ok(Usage { bytes: usage.bytes + state.unread_bytes(project), ..usage })
        };
        self.shared.look(usage).await
    }

    async fn figures(&self) -> Result<Figures> {
        self.shared
            .offload(|shared| {
                let files = shared.folder.list()?;
                let (segments, size) = (segment_numbers(&files), shared.geometry.segment());
                let state = shared.lock();
                let is_full = state.allocation.shortage.is_some() && !state.space().allows(Need::Grow(0));
                // It is not over until the root says so.
                let stale = (segments.range(..=state.stale_through).count() as u64)
                    .max((state.stale_through > 0).into());
                Ok(Figures {
                    syncs: shared.syncs.read(),
                    disk_bytes: segments.len() as u64 * size,
                    unconverted_bytes: shared.codec.keyring.is_some().then_some(stale * size),
                    is_full,
                    index: Some(IndexFigures {
                        disk_bytes: state.rules.stored_index_bytes(),
                        reads: shared.index_reads.load(Ordering::Relaxed),
                    }),
                })
            })
            .await
    }

    fn is_encrypted(&self) -> bool {
        self.shared.codec.keyring.is_some()
    }

    fn memory(&self) -> Option<StoreMemory> {
        Some(self.shared.lock().rules.memory_figures())
    }

    async fn export(&self, project: Option<&ProjectName>, freeze: bool) -> Result<Items> {
        self.shared.export(project, freeze).await
    }

    async fn import(&self, items: Items) -> Result<Imported> {
        self.shared.import(items).await
    }

    fn now(&self) -> Timestamp {
        self.shared.with(|state| state.rules.now)
    }

    async fn ready(&self) -> Result<()> {
        self.shared.lock().check_takes_changes()?;
        self.shared.check_is_not_stalled()
    }

    async fn failure(&self) -> Error {
        self.shared.failure.wait().await.clone()
    }

    async fn close(&self) -> Result<()> {
        let running = self.running.lock().take();
        self.shared
            .offload(move |shared| {
                drop(running);
                shared.failure.get().cloned().map_or(Ok(()), Err)
            })
            .await
    }
}
