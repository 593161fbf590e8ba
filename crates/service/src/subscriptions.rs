//! Makes, changes and describes subscriptions.

mod destination;
mod document;
mod forwarder;
mod reports;
mod runners;
mod source;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use ackq_core::limits::{NAME_CHARS_MAX, SECRET_OVERLAP_SECONDS};
use ackq_core::snapshot::{Item, Items};
use ackq_core::*;
use futures_util::StreamExt;

pub(super) use self::document::SubscriptionDocument;
use self::document::{Reach, new_secret};
use self::runners::Counted;
pub(super) use self::runners::Runners;
use super::access::Who;
use super::audit::changed_fields;
use super::project::UPDATE_ATTEMPTS_MAX;
use super::{Access, Project};

/// A subscription, and the text that it was read from.
pub(super) struct Found {
    document: SubscriptionDocument,
    text: String,
}

impl Project<'_> {
    /// Also says whether it is new. One that exists must agree with all that `spec` states.
    pub async fn create_subscription(
        &self,
        queue: &Queue,
        spec: &SubscriptionSpec,
    ) -> Result<(SubscriptionReply, bool)> {
        let spec = &self.resolved(queue.kind, spec).await?;
        let mut document = self.plan_subscription(queue, spec)?;
        if !queue.links.iter().any(|link| link.name == document.name) {
            let made = (document.has_secret() && spec.secret.is_none()).then(new_secret);
            document.secret = document.secret.or(made.clone());
            if spec.copy == Some(true) {
                document.backlog = Some(self.backlog_name(queue, &document.name).await?);
            }
            match self.keep(queue, &document, None).await {
                Err(error) if error.code == ErrorCode::Conflict => {}
                Err(error) => return Err(error),
                Ok(()) => {
                    return Ok((
                        SubscriptionReply { secret: made, ..self.describe(queue, document).await? },
                        true,
                    ));
                }
            }
        }
        let existing = self.find_subscription(queue, document.name.as_str()).await?.document;
        if !existing.with(spec).is_ok_and(|asked| asked == existing) {
            let text = format!(
                "the queue \"{}\" has a subscription \"{}\" with other settings; update or delete it",
                queue.name, existing.name
            );
            return Err(Error::new(ErrorCode::SubscriptionExists, text).in_field("name"));
        }
        Ok((self.describe(queue, existing).await?, false))
    }

    /// Makes the subscription, or lays `spec` over the existing one.
    pub(super) async fn declare_subscription(&self, queue: &Queue, spec: &SubscriptionSpec) -> Result<()> {
        let Some(link) = spec.name.as_ref().and_then(|name| queue.link(name.as_str())) else {
            return self.create_subscription(queue, spec).await.map(drop);
        };
        self.change_subscription(queue, link.name.as_str(), |document| document.redeclared(spec))
            .await
            .map(drop)
    }

    /// Finds what would fail [`Self::declare_subscription`], and says where the subscription leads. The queue need not
    /// exist yet.
    pub(super) async fn check_declared_subscription(
        &self,
        queue: &Queue,
        spec: &SubscriptionSpec,
    ) -> Result<Link> {
        let mut document = self.plan_subscription(queue, spec)?;
        if queue.link(document.name.as_str()).is_some() {
            document =
                self.find_subscription(queue, document.name.as_str()).await?.document.redeclared(spec)?;
        }
        queue.subscription_document(&document.name, Some(document.to_text())).check()?;
        Ok(document.link())
    }

    /// A new subscription, checked as far as that needs no store.
    pub(super) fn plan_subscription(
        &self,
        queue: &Queue,
        spec: &SubscriptionSpec,
    ) -> Result<SubscriptionDocument> {
        if spec.sms.is_some() && self.service.root_token.is_some() {
            let text = "ackq sends no SMS, so a server that checks tokens refuses a subscription by SMS";
            return Err(Error::invalid(text).in_field("sms"));
        }
        let document = SubscriptionDocument::new(queue, spec, self.reach(), self.service.store.now())?;
        self.check_target(&document).map(|()| document)
    }

    fn check_target(&self, document: &SubscriptionDocument) -> Result<()> {
        let target = target::target(self, document, &Arc::default());
        target.map(drop).map_err(|error| error.in_field(document.destination.field()))
    }

    pub async fn subscriptions(&self, queue: &Queue) -> Result<Vec<SubscriptionReply>> {
        let mut replies = Vec::new();
        for document in self.subscription_documents(queue).await? {
            replies.push(self.describe(queue, document).await?);
        }
        Ok(replies)
    }

    /// The subscriptions of `queues`, given all stored `documents`. One that is just being deleted is left out.
    /// They are for metrics, whose counters must not fall when another node stops.
    pub(super) async fn subscriptions_among(
        &self,
        queues: &[(Arc<Queue>, QueueStats)],
        documents: &[Document],
    ) -> Result<Vec<SubscriptionReply>> {
        let own = documents.iter().filter(|document| document.project == *self.name());
        let texts: BTreeMap<_, _> =
            own.filter_map(|document| Some((&document.key, document.value.as_ref()?))).collect();
        let mut replies = Vec::new();
        for (queue, _) in queues {
            for link in &queue.links {
                let text = texts.get(&queue.subscription_document(&link.name, None).key);
                let Some(Ok(document)) = text.map(|text| SubscriptionDocument::parse(text)) else { continue };
                match self.describe_counting(queue, document, Counted::ThisNode).await {
                    Err(error) if error.code == ErrorCode::Unavailable => return Err(error),
                    described => replies.extend(described),
                }
            }
        }
        Ok(replies)
    }

    pub async fn subscription(&self, queue: &Queue, name: &str) -> Result<SubscriptionReply> {
        self.describe(queue, self.find_subscription(queue, name).await?.document).await
    }

    pub async fn update_subscription(
        &self,
        queue: &Queue,
        name: &str,
        spec: &SubscriptionSpec,
    ) -> Result<SubscriptionReply> {
        let spec = self.resolved(queue.kind, spec).await?;
        self.change_subscription(queue, name, |document| document.with(&spec)).await
    }

    /// The secret that it replaces goes on signing beside it for a day.
    pub async fn rotate_secret(
        &self,
        queue: &Queue,
        name: &str,
        given: Option<Secret>,
    ) -> Result<SubscriptionReply> {
        let made = given.is_none().then(new_secret);
        let spec = SubscriptionSpec { secret: given.or(made.clone()), ..SubscriptionSpec::default() };
        let now = self.service.store.now();
        let rotate = |document: &SubscriptionDocument| {
            let mut rotated = document.with(&spec)?;
            if rotated.secret != document.secret {
                rotated.retired =
                    document.retired_after_rotation(now, now.plus_seconds(SECRET_OVERLAP_SECONDS));
            }
            Ok(rotated)
        };
        Ok(SubscriptionReply { secret: made.clone(), ..self.change_subscription(queue, name, rotate).await? })
    }

    /// Its backlog and that backlog's dead letters go with it.
    pub async fn delete_subscription(&self, queue: &Queue, name: &str, expected: Expected) -> Result<()> {
        let name = name.parse().map_err(|_| Error::subscription_not_found(queue, name))?;
        let audit = self.audit("subscription.delete", format!("{}/{name}", queue.name));
        self.service.following(audit.of(self.service.store.unsubscribe_if(queue, &name, expected))).await
    }

    async fn change_subscription(
        &self,
        queue: &Queue,
        name: &str,
        change: impl Fn(&SubscriptionDocument) -> Result<SubscriptionDocument>,
    ) -> Result<SubscriptionReply> {
        self.describe(queue, self.change_document(queue, name, change).await?).await
    }

    /// `change` is asked again if someone else got there first.
    pub(super) async fn change_document<E: From<Error>>(
        &self,
        queue: &Queue,
        name: &str,
        change: impl Fn(&SubscriptionDocument) -> Result<SubscriptionDocument, E>,
    ) -> Result<SubscriptionDocument, E> {
        for _ in 0..UPDATE_ATTEMPTS_MAX {
            let found = self.find_subscription(queue, name).await?;
            let mut changed = change(&found.document)?;
            self.check_may_change(&found.document, &changed).await?;
            if changed.url() != found.document.url() {
                changed.reach = self.reach();
            }
            // One whose address is no longer allowed can still be paused.
            if changed != found.document.paused() {
                self.check_target(&changed)?;
            }
            let outcome = if changed == found.document {
                Ok(())
            } else {
                self.keep(queue, &changed, Some(&found)).await
            };
            match outcome {
                Err(error) if error.code == ErrorCode::Conflict => {}
                Err(error) => return Err(error.into()),
                Ok(()) => return Ok(changed),
            }
        }
        Err(Error::new(ErrorCode::Conflict, "others keep changing this subscription; try again").into())
    }

    /// A project's token may pace a push that the operator made, but not decide where or what it sends: the target may
    /// be one that the token could not name. A narrowed token may only hold back what goes beyond its queues.
    async fn check_may_change(
        &self,
        before: &SubscriptionDocument,
        after: &SubscriptionDocument,
    ) -> Result<()> {
        self.check_sns_reach(Some(before), after).await?;
        if let Destination::Queue { to_queue } = &after.destination {
            let is_held_back =
                after.options.paused && (&before.filter, &before.sns) == (&after.filter, &after.sns);
            return if is_held_back { Ok(()) } else { self.check_reaches(to_queue).await };
        }
        let is_same_push = before.destination == after.destination
            && before.headers == after.headers
            && before.tls == after.tls
            && before.secret == after.secret
            && before.filter == after.filter
            && before.link().subscriber == after.link().subscriber;
        if is_same_push || self.may_retarget(before) {
            return Ok(());
        }
        let text = format!(
            "the server's operator set where the subscription \"{}\" pushes, so only the root token may change its \
             target, headers, secret, certificates or filter; make another subscription instead",
            before.name
        );
        Err(Error::new(ErrorCode::Forbidden, text))
    }

    pub(super) fn may_retarget(&self, document: &SubscriptionDocument) -> bool {
        self.caller.permit(Access::Administer).is_ok()
            && (document.reach != Reach::Operator || self.reach() == Reach::Operator)
    }

    /// Gives an imported subscription no more reach than one that this caller made.
    pub(super) fn confine_imports(&self, items: Items) -> Items {
        if self.reach() == Reach::Operator {
            return items;
        }
        let confine = |mut item| {
            if let Item::Document(Document { kind, value: Some(text), .. }) = &mut item
                && kind == SUBSCRIPTION_KIND
            {
                let mut document =
                    SubscriptionDocument::parse(text).map_err(|error| Error::invalid(error.message))?;
                document.reach = Reach::Public;
                *text = document.to_text();
            }
            Ok(item)
        };
        items.map(move |item| item.and_then(confine)).boxed()
    }

    pub(super) async fn keep(
        &self,
        queue: &Queue,
        document: &SubscriptionDocument,
        replaced: Option<&Found>,
    ) -> Result<()> {
        let subject = format!("{}/{}", queue.name, document.name);
        let audit = match replaced {
            Some(Found { document: before, .. }) => self
                .audit("subscription.update", subject)
                .detail(changed_fields(&serde_json::json!(before), &serde_json::json!(document))),
            None => self.audit("subscription.create", subject).detail(document.target_for_log()),
        };
        if document.sns.as_ref().is_some_and(|sns| !sns.is_raw) {
            // Now, since a receive must work on a store that is full or frozen.
            self.service.signer.key(&*self.service.store).await?;
        }
        let expected = replaced.map(|found| found.text.as_str());
        let stored = self.service.store.subscribe(queue, document.link(), document.to_text(), expected);
        self.service.following(audit.of(stored)).await
    }

    /// Where this caller may push to.
    fn reach(&self) -> Reach {
        match self.caller.who {
            Who::Token(_) => Reach::Public,
            Who::Anyone if self.service.is_exposed => Reach::Public,
            Who::Anyone | Who::Root | Who::Server => Reach::Operator,
        }
    }

    /// With its target queue by name, and copying if its queue's type leaves no choice.
    async fn resolved(&self, kind: QueueType, spec: &SubscriptionSpec) -> Result<SubscriptionSpec> {
        let mut spec = spec.clone();
        if let Some(to) = &mut spec.to_queue {
            *to = self.queue_or_hint(to).await.map_err(|error| error.within("toQueue"))?.name.to_string();
        }
        if kind == QueueType::Broadcast {
            spec.copy = Some(true);
        }
        Ok(spec)
    }

    /// `QUEUE--NAME`, with the queue's ID for its name if that would be too long or is taken.
    pub(super) async fn backlog_name(&self, queue: &Queue, name: &SubscriptionName) -> Result<QueueName> {
        let plain = format!("{}--{name}", QueueName::stem(queue.name.as_str()));
        if plain.len() + "-dead".len() <= NAME_CHARS_MAX {
            let plain: QueueName = plain.parse()?;
            let dead = plain.dead_letter_name(false)?;
            if self.queue_named(&plain).await?.is_none() && self.queue_named(&dead).await?.is_none() {
                return Ok(plain);
            }
        }
        format!("{}--{name}", queue.id).parse()
    }

    /// The names and documents of the queue's subscriptions, by name.
    async fn subscription_texts(&self, queue: &Queue) -> Result<Vec<(String, String)>> {
        let prefix = format!("{}/", queue.id);
        let own = |Document { project, key, value, .. }| {
            Some((key.strip_prefix(&prefix)?.to_owned(), value?)).filter(|_| project == queue.project)
        };
        Ok(self.service.store.documents(SUBSCRIPTION_KIND).await?.into_iter().filter_map(own).collect())
    }

    async fn find_subscription(&self, queue: &Queue, name: &str) -> Result<Found> {
        let found = self.subscription_texts(queue).await?.into_iter().find(|(found, _)| found == name);
        let (_, text) = found.ok_or_else(|| Error::subscription_not_found(queue, name))?;
        Ok(Found { document: SubscriptionDocument::parse(&text)?, text })
    }

    /// By name.
    pub(super) async fn subscription_documents(&self, queue: &Queue) -> Result<Vec<SubscriptionDocument>> {
        self.subscription_texts(queue)
            .await?
            .iter()
            .map(|(_, text)| SubscriptionDocument::parse(text))
            .collect()
    }

    pub(super) async fn subscription_document(
        &self,
        queue: &Queue,
        name: &SubscriptionName,
    ) -> Result<Option<SubscriptionDocument>> {
        match self.find_subscription(queue, name.as_str()).await {
            Err(error) if error.code == ErrorCode::SubscriptionNotFound => Ok(None),
            found => Ok(Some(found?.document)),
        }
    }

    async fn describe(&self, queue: &Queue, document: SubscriptionDocument) -> Result<SubscriptionReply> {
        self.describe_counting(queue, document, Counted::AllNodes).await
    }

    async fn describe_counting(
        &self,
        queue: &Queue,
        document: SubscriptionDocument,
        counted: Counted,
    ) -> Result<SubscriptionReply> {
        let source = match &document.backlog {
            Some(backlog) => self.queue(backlog.as_str()).await?,
            None => Arc::new(queue.clone()),
        };
        let dead_letter_queue = source.settings.dead_letter_queue.clone();
        let dead_letters = match &dead_letter_queue {
            Some(name) if let Some(dead) = self.queue_named(name).await? => {
                self.stats(&dead).await?.counts.total()
            }
            _ => 0,
        };
        let stats = self.stats(&source).await?;
        let progress =
            self.service.runners.report(&queue.subscription_document(&document.name, None), counted);
        // A loop learns only at its next probe that its messages are gone.
        let is_down = progress.is_broken || (progress.is_down && stats.counts.total() > 0);
        let mut status = SubscriptionStatus {
            state: if is_down { SubscriptionState::Down } else { SubscriptionState::Running },
            backlog: stats.counts.total(),
            dead_letters,
            delivered: progress.delivered + stats.passed_on,
            failed: progress.failed,
            passed_over: stats.passed_over,
            last_error: progress.last_error,
            last_error_at: progress.last_error_at,
        };
        if let Destination::Queue { to_queue } = &document.destination
            && self.queue_named(to_queue).await?.is_none()
        {
            (status.state, status.last_error) =
                (SubscriptionState::Down, Some(forwarder::missing_target(to_queue, document.sns.is_some())));
        }
        // It may have been imported, or made before the server had a token.
        if matches!(document.destination, Destination::Sms { .. }) && self.service.root_token.is_some() {
            (status.state, status.last_error) = (SubscriptionState::Down, Some("ackq sends no SMS".into()));
        }
        if document.is_pending() {
            status.state = SubscriptionState::Pending;
        }
        if document.options.paused || source.settings.paused {
            status.state = SubscriptionState::Paused;
        }
        let shows_url = self.may_retarget(&document);
        Ok(document.into_reply(shows_url, dead_letter_queue, status, self.service.store.now()))
    }
}
