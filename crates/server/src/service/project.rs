use std::sync::Arc;

use ackq_core::*;
use futures_util::{StreamExt, stream};
use uuid::Uuid;

use super::{DEFAULT_ACCOUNT, Shared};

/// Each lost race means that another update won, so only a great crowd can use these up.
pub(super) const UPDATE_ATTEMPTS_MAX: usize = 1000;

/// One caller's access to one project, for one request. The calls mean what [`Store`]'s do.
#[derive(Clone)]
pub struct Project<'a> {
    pub(super) service: &'a Arc<Shared>,
    pub(super) name: &'a ProjectName,
}

impl Project<'_> {
    pub fn name(&self) -> &ProjectName {
        self.name
    }

    /// Its 12-digit SQS account.
    pub fn account(&self) -> &str {
        DEFAULT_ACCOUNT
    }

    pub async fn queue(&self, name_or_id: &str) -> Result<Arc<Queue>> {
        self.service.store.queue(self.name, name_or_id).await
    }

    /// Makes a queue, or gives the existing one of that name, whatever its type and settings.
    pub async fn create_queue(
        &self,
        name: &QueueName,
        kind: QueueType,
        settings: Settings,
    ) -> Result<Created> {
        // Names are looked up first, so the new queue would take what is meant for the old, even its deletion.
        if name.as_str().parse::<QueueId>().is_ok()
            && let Ok(other) = self.queue(name.as_str()).await
            && other.name != *name
        {
            let text = format!("\"{name}\" is the ID of the queue \"{}\"; choose another name", other.name);
            return Err(Error::invalid(text));
        }
        self.service.store.create_queue(self.name, name, kind, settings).await
    }

    /// Stores what `change` makes of the queue, and asks it again if someone else got there first.
    pub async fn update_queue<E: From<Error>>(
        &self,
        mut queue: Arc<Queue>,
        mut change: impl FnMut(&Queue) -> Result<Settings, E>,
    ) -> Result<Arc<Queue>, E> {
        for _ in 0..UPDATE_ATTEMPTS_MAX {
            let settings = change(&queue)?;
            match self.service.store.update_queue(&queue, settings).await {
                Err(error) if error.code == ErrorCode::Conflict => {}
                outcome => return Ok(outcome?),
            }
            let latest = self.queue(queue.name.as_str()).await?;
            if latest.id != queue.id {
                return Err(Error::queue_not_found(queue.id).into());
            }
            queue = latest;
        }
        Err(Error::new(ErrorCode::Conflict, "others keep changing this queue; try again").into())
    }

    pub async fn list_queues(&self, listing: &Listing) -> Result<Vec<(Arc<Queue>, QueueStats)>> {
        self.service.store.list_queues(self.name, listing).await
    }

    pub async fn stats(&self, queue: &Queue) -> Result<QueueStats> {
        self.service.store.stats(queue).await
    }

    pub async fn delete_queue(&self, queue: &Queue) -> Result<()> {
        let deletion = self.service.store.delete_queue(queue);
        if queue.links.is_empty() {
            deletion.await
        } else {
            self.service.changing_subscriptions(deletion).await
        }
    }

    /// When the server stops, the stream gives what is at hand and ends with an error.
    pub async fn listen(&self, queue: &Queue) -> Result<LivePages> {
        let start = (self.service.store.listen(queue).await?, self.service.clone());
        let pages = stream::try_unfold(start, |(mut pages, service)| async {
            let page = tokio::select! {
                biased;
                page = pages.next() => page.transpose()?,
                _ = service.stopping.wait() => {
                    return Err(Error::new(ErrorCode::Unavailable, "the server is stopping"));
                }
            };
            Ok(page.map(|page| (page, (pages, service))))
        });
        Ok(pages.boxed())
    }

    pub async fn send(&self, batch: Batch) -> Result<Vec<Sent>> {
        self.service.store.send(batch).await
    }

    /// A long poll ends empty when the server stops.
    pub async fn receive(&self, queue: &Queue, request: &Receive) -> Result<Vec<Message>> {
        let claim = self.service.store.receive(queue, request);
        if request.wait.map_or(queue.settings.wait_seconds == 0, |wait| wait.is_zero()) {
            return claim.await;
        }
        tokio::select! {
            biased;
            messages = claim => messages,
            _ = self.service.stopping.wait() => Ok(Vec::new()),
        }
    }

    pub async fn settle(&self, handles: &[Handle], how: &Settlement) -> Result<Vec<Failure>> {
        self.service.store.settle(self.name, handles, how).await
    }

    pub async fn peek(&self, queue: &Queue, filter: &Filter, cursor: Option<u64>) -> Result<Peeked> {
        self.service.store.peek(queue, filter, cursor).await
    }

    pub async fn summarize(&self, queue: &Queue, filter: &Filter) -> Result<Summary> {
        self.service.store.summarize(queue, filter).await
    }

    pub async fn purge(&self, queue: &Queue, filter: &Filter) -> Result<u64> {
        self.service.store.purge(queue, filter).await
    }

    pub async fn start_redrive(&self, queue: &Queue, plan: RedrivePlan) -> Result<Redrive> {
        self.service.store.start_redrive(queue, plan).await
    }

    pub async fn redrives(&self, queue: &Queue) -> Result<Vec<Redrive>> {
        self.service.store.redrives(queue).await
    }

    pub async fn cancel_redrive(&self, queue: &Queue, id: Option<Uuid>) -> Result<Redrive> {
        self.service.store.cancel_redrive(queue, id).await
    }
}
