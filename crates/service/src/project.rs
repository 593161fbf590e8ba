use std::borrow::Cow;
use std::sync::Arc;

use ackq_core::budget::Hold;
use ackq_core::*;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::json;
use uuid::Uuid;

use super::access::SERVER;
use super::audit::changed_fields;
use super::directory::Tenant;
use super::{Access, Caller, Client, Shared};

/// Each lost race means that another update won, so only a great crowd can use these up.
pub(super) const UPDATE_ATTEMPTS_MAX: usize = 1000;

/// One caller's access to one project, for one request. The calls mean what [`Store`]'s do, but keep a narrowed
/// token to its queues. A queue that they take must have been found through the same project.
#[derive(Clone)]
pub struct Project<'a> {
    pub(super) service: &'a Arc<Shared>,
    pub(super) tenant: Cow<'a, Arc<Tenant>>,
    pub(super) caller: &'a Caller,
    /// Whose connection the reply goes to.
    pub(super) client: Option<&'a Client>,
}

/// A project, for work that outlasts the request that started it.
pub(super) struct OwnedProject {
    service: Arc<Shared>,
    tenant: Arc<Tenant>,
}

impl OwnedProject {
    pub fn of(project: &Project<'_>) -> Self {
        Self { service: project.service.clone(), tenant: Arc::clone(&project.tenant) }
    }

    pub fn borrow(&self) -> Project<'_> {
        Project { service: &self.service, tenant: Cow::Borrowed(&self.tenant), caller: &SERVER, client: None }
    }
}

impl Project<'_> {
    pub fn name(&self) -> &ProjectName {
        &self.tenant.name
    }

    /// Its 12-digit SQS account.
    pub fn account(&self) -> &str {
        self.tenant.account.as_str()
    }

    /// Checks the caller's roles, and counts the call toward the project's rate. Once for each request.
    pub fn admit(&self, access: Access) -> Result<()> {
        self.caller.permit(access)?;
        match access.rate() {
            Some(rate) if !self.tenant.rates.of(rate).admit(self.service.second()) => {
                let (name, most) = (self.name(), self.tenant.limits.read().get(rate).unwrap_or_default());
                let text = format!("the project \"{name}\" is at its limit {rate} of {most}");
                Err(Error::new(ErrorCode::RateLimited, text))
            }
            _ => Ok(()),
        }
    }

    pub async fn queue(&self, name_or_id: &str) -> Result<Arc<Queue>> {
        let found = self.service.store.queue(self.name(), name_or_id).await;
        match self.caller.narrowed() {
            Some(token) => token.screen(name_or_id, found),
            None => found,
        }
    }

    /// By name alone, and whether the caller reaches it or not.
    pub(super) async fn queue_named(&self, name: &QueueName) -> Result<Option<Arc<Queue>>> {
        match self.service.store.queue(self.name(), name.as_str()).await {
            Ok(queue) => Ok(Some(queue).filter(|queue| queue.name == *name)),
            Err(error) if error.code == ErrorCode::QueueNotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Makes a queue, or gives the existing one of that name, whatever its type and settings.
    pub async fn create_queue(
        &self,
        name: &QueueName,
        kind: QueueType,
        settings: Settings,
    ) -> Result<Created> {
        self.check_reaches(name).await?;
        self.check_destinations(&Settings::default(), &settings).await?;
        // Names are looked up first, so the new queue would take what is meant for the old, even its deletion.
        if name.as_str().parse::<QueueId>().is_ok()
            && let Ok(other) = self.service.store.queue(self.name(), name.as_str()).await
            && other.name != *name
        {
            self.check_reaches(&other.name).await?;
            return Err(Error::name_is_id(name, &other.name));
        }
        let creation = self.service.store.create_queue(self.name(), name, kind, settings);
        self.audit("queue.create", name).detail(kind).of_if(creation, |created| created.is_new).await
    }

    /// Stores what `change` makes of the queue, and asks it again if someone else got there first.
    pub async fn update_queue<E: From<Error>>(
        &self,
        mut queue: Arc<Queue>,
        mut change: impl FnMut(&Queue) -> Result<Settings, E>,
    ) -> Result<Arc<Queue>, E> {
        for _ in 0..UPDATE_ATTEMPTS_MAX {
            let settings = change(&queue)?;
            self.check_destinations(&queue.settings, &settings).await?;
            let fields = changed_fields(&json!(queue.settings), &json!(settings));
            let audit = self.audit("queue.update", &queue.name).detail(fields);
            match audit.of(self.service.store.update_queue(&queue, settings)).await {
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
        match self.caller.narrowed() {
            Some(token) => self.list_covered(token, listing).await,
            None => self.service.store.list_queues(self.name(), listing).await,
        }
    }

    pub async fn stats(&self, queue: &Queue) -> Result<QueueStats> {
        self.service.store.stats(queue).await
    }

    pub async fn delete_queue(&self, queue: &Queue) -> Result<()> {
        self.delete_queue_if(queue, Expected::default()).await
    }

    pub async fn delete_queue_if(&self, queue: &Queue, expected: Expected) -> Result<()> {
        let deletion =
            self.audit("queue.delete", &queue.name).of(self.service.store.delete_queue_if(queue, expected));
        if queue.links.is_empty() { deletion.await } else { self.service.following(deletion).await }
    }

    /// When the server stops, the stream gives what is at hand and ends with an error. A revocation ends it at once.
    pub async fn listen(&self, queue: &Queue) -> Result<LivePages> {
        let start = (self.service.store.listen(queue).await?, OwnedProject::of(self), self.caller.clone());
        let pages = stream::try_unfold(start, |(mut pages, project, caller)| async {
            let page = tokio::select! {
                biased;
                page = caller.until_revoked(pages.next().map(Option::transpose)) => page?,
                _ = project.service.stopping.wait() => {
                    return Err(Error::new(ErrorCode::Unavailable, "the server is stopping"));
                }
            };
            let Some(page) = page else { return Ok(None) };
            let page = project.borrow().present_page(page).await?;
            Ok(Some((page, (pages, project, caller))))
        });
        Ok(pages.boxed())
    }

    pub async fn send(&self, batch: Batch) -> Result<Vec<Sent>> {
        self.service.store.send(batch).await
    }

    /// A long poll ends empty when the server stops, and with an error when its token is revoked.
    pub async fn receive(&self, queue: &Queue, request: &Receive) -> Result<Vec<Message>> {
        let request = &Receive { memory: Some(self.reply_memory()), ..request.clone() };
        let claim = self.service.store.receive(queue, request);
        let mut messages = if request.wait.map_or(queue.settings.wait_seconds == 0, |wait| wait.is_zero()) {
            claim.await?
        } else {
            tokio::select! {
                biased;
                messages = self.caller.until_revoked(claim) => messages?,
                _ = self.service.stopping.wait() => Vec::new(),
            }
        };
        self.present(&mut messages).await.map(|()| messages)
    }

    pub async fn settle(&self, handles: &[Handle], how: &Settlement) -> Result<Vec<Failure>> {
        match self.caller.narrowed() {
            Some(token) if !handles.iter().all(|handle| token.is_known_to_cover(handle.queue)) => {
                Box::pin(self.settle_covered(token, handles, how)).await
            }
            _ => self.service.store.settle(self.name(), handles, how).await,
        }
    }

    pub async fn peek(&self, queue: &Queue, filter: &Filter, cursor: Option<u64>) -> Result<Peeked> {
        // In this order, so that a peek which waits for its turn keeps no memory from receivers.
        let (_turn, memory) = (self.tenant.accounts.scan().await?, self.reply_memory());
        memory.cover(limits::BATCH_BYTES_MAX as u64).await?;
        let mut peeked = self.service.store.peek(queue, filter, cursor).await?;
        self.present(&mut peeked.messages).await.map(|()| peeked)
    }

    pub async fn summarize(&self, queue: &Queue, filter: &Filter) -> Result<Summary> {
        let _turn = self.tenant.accounts.scan().await?;
        self.service.store.summarize(queue, filter).await
    }

    pub async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<GroupDepth>> {
        let _turn = self.tenant.accounts.scan().await?;
        self.service.store.groups(queue, most).await
    }

    /// Fails if more messages pass than are expected. Otherwise gives a filter that no more can come to pass.
    pub async fn pin(&self, queue: &Queue, filter: Filter, expected: Expected) -> Result<Filter> {
        let Some(most) = expected.messages_max else { return Ok(filter) };
        let stats = self.stats(queue).await?;
        let pinned = Filter { before_seq: Some(filter.bound(0..stats.next_seq).end), ..filter };
        if pinned.is_everything_so_far() && pinned.before_seq == Some(stats.next_seq) {
            return expected.check_messages(stats.stored()).map(|()| pinned);
        }
        let total = self.summarize(queue, &pinned).await?.total;
        expected.check_messages(total)?;
        // A message that is there already may come to pass, by a change of its state or its reason.
        Ok(match total {
            0 => Filter { before_seq: Some(0), ..pinned },
            _ => Filter { limit: Some(pinned.limit.unwrap_or(most).min(most)), ..pinned },
        })
    }

    pub async fn purge(&self, queue: &Queue, filter: &Filter) -> Result<u64> {
        let _turn = self.scan_unless_all(filter).await?;
        // A filter may quote a body.
        let audit = self.audit("queue.purge", &queue.name).detail(if filter.is_everything() {
            "all"
        } else if filter.is_everything_so_far() {
            "all up to a bound"
        } else {
            "filtered"
        });
        audit.of(self.service.store.purge(queue, filter)).await
    }

    pub async fn start_redrive(&self, queue: &Queue, plan: RedrivePlan) -> Result<Redrive> {
        self.check_redrive(queue, &plan).await?;
        let _turn = self.scan_unless_all(&plan.filter).await?;
        let to = plan.to.as_ref().map_or("their sources", QueueName::as_str);
        let copies = if plan.copy { "copies " } else { "" };
        let audit = self.audit("redrive.start", &queue.name).detail(format_args!("{copies}to {to}"));
        audit.of(self.service.store.start_redrive(queue, plan)).await
    }

    /// What applies to a whole queue has nothing to search for.
    async fn scan_unless_all(&self, filter: &Filter) -> Result<Option<Hold>> {
        if filter.is_everything() { Ok(None) } else { self.tenant.accounts.scan().await.map(Some) }
    }

    pub async fn redrives(&self, queue: &Queue) -> Result<Vec<Redrive>> {
        self.service.store.redrives(queue).await
    }

    pub async fn cancel_redrive(&self, queue: &Queue, id: Option<Uuid>) -> Result<Redrive> {
        self.audit("redrive.cancel", &queue.name).of(self.service.store.cancel_redrive(queue, id)).await
    }
}
