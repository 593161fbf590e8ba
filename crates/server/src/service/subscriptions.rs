//! Makes, changes and describes subscriptions.

mod ends;
mod forwarder;
mod record;
mod runners;

use std::sync::Arc;

use ackq_core::limits::{NAME_CHARS_MAX, SECRET_OVERLAP_SECONDS};
use ackq_core::*;

use self::record::{Reach, Record, new_secret};
pub(super) use self::runners::Runners;
use super::Project;
use super::project::UPDATE_ATTEMPTS_MAX;

/// A subscription, and the text that it was read from.
struct Found {
    record: Record,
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
        let mut record = self.plan_subscription(&queue.name, spec)?;
        if !queue.links.iter().any(|link| link.name == record.name) {
            let made = (record.is_webhook() && spec.secret.is_none()).then(new_secret);
            record.secret = record.secret.or(made.clone());
            if spec.copy == Some(true) {
                record.backlog = Some(self.backlog_name(queue, &record.name).await?);
            }
            match self.keep(queue, &record, None).await {
                Err(error) if error.code == ErrorCode::Conflict => {}
                Err(error) => return Err(error),
                Ok(()) => {
                    return Ok((
                        SubscriptionReply { secret: made, ..self.describe(queue, record).await? },
                        true,
                    ));
                }
            }
        }
        let existing = self.find_subscription(queue, record.name.as_str()).await?.record;
        if !existing.with(spec).is_ok_and(|asked| asked == existing) {
            let text = format!(
                "the queue \"{}\" has a subscription \"{}\" with other settings; update or delete it",
                queue.name, existing.name
            );
            return Err(Error::new(ErrorCode::SubscriptionExists, text));
        }
        Ok((self.describe(queue, existing).await?, false))
    }

    /// Makes the subscription, or gives the existing one the target and just the headers of `spec`.
    pub(super) async fn declare_subscription(&self, queue: &Queue, spec: &SubscriptionSpec) -> Result<()> {
        let Some(link) = spec.name.as_ref().and_then(|name| queue.link(name.as_str())) else {
            return self.create_subscription(queue, spec).await.map(drop);
        };
        let redeclare = |record: &Record| {
            let mut bare = record.clone();
            bare.headers.clear();
            bare.with(spec)
        };
        self.change_subscription(queue, link.name.as_str(), redeclare).await.map(drop)
    }

    pub(super) fn check_subscription(&self, queue: &QueueName, spec: &SubscriptionSpec) -> Result<()> {
        self.plan_subscription(queue, spec).map(drop)
    }

    /// A new subscription, checked as far as that needs no store.
    fn plan_subscription(&self, queue: &QueueName, spec: &SubscriptionSpec) -> Result<Record> {
        let record = Record::new(queue, spec, self.reach(), self.service.store.now())?;
        ends::target(self, &record, &Arc::default()).map(|_| record)
    }

    pub async fn subscriptions(&self, queue: &Queue) -> Result<Vec<SubscriptionReply>> {
        let mut replies = Vec::new();
        for (_, text) in self.subscription_texts(queue).await? {
            replies.push(self.describe(queue, Record::parse(&text)?).await?);
        }
        Ok(replies)
    }

    pub async fn subscription(&self, queue: &Queue, name: &str) -> Result<SubscriptionReply> {
        self.describe(queue, self.find_subscription(queue, name).await?.record).await
    }

    pub async fn update_subscription(
        &self,
        queue: &Queue,
        name: &str,
        spec: &SubscriptionSpec,
    ) -> Result<SubscriptionReply> {
        let spec = self.resolved(queue.kind, spec).await?;
        self.change_subscription(queue, name, |record| record.with(&spec)).await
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
        let rotate = |record: &Record| {
            let mut rotated = record.with(&spec)?;
            if rotated.secret != record.secret {
                rotated.retired =
                    record.retired_after_rotation(now, now.plus_seconds(SECRET_OVERLAP_SECONDS));
            }
            Ok(rotated)
        };
        Ok(SubscriptionReply { secret: made.clone(), ..self.change_subscription(queue, name, rotate).await? })
    }

    /// Its backlog and that backlog's dead letters go with it.
    pub async fn delete_subscription(&self, queue: &Queue, name: &str) -> Result<()> {
        let name = name.parse().map_err(|_| Error::subscription_not_found(queue, name))?;
        self.service.changing_subscriptions(self.service.store.unsubscribe(queue, &name)).await
    }

    async fn change_subscription(
        &self,
        queue: &Queue,
        name: &str,
        change: impl Fn(&Record) -> Result<Record>,
    ) -> Result<SubscriptionReply> {
        for _ in 0..UPDATE_ATTEMPTS_MAX {
            let Found { record, text } = self.find_subscription(queue, name).await?;
            let mut changed = change(&record)?;
            if changed.destination != record.destination {
                changed.reach = self.reach();
            }
            ends::target(self, &changed, &Arc::default())?;
            let outcome =
                if changed == record { Ok(()) } else { self.keep(queue, &changed, Some(&text)).await };
            match outcome {
                Err(error) if error.code == ErrorCode::Conflict => {}
                Err(error) => return Err(error),
                Ok(()) => return self.describe(queue, changed).await,
            }
        }
        Err(Error::new(ErrorCode::Conflict, "others keep changing this subscription; try again"))
    }

    async fn keep(&self, queue: &Queue, record: &Record, expected: Option<&str>) -> Result<()> {
        let stored = self.service.store.subscribe(queue, record.link(), record.to_text(), expected);
        self.service.changing_subscriptions(stored).await
    }

    /// Where this caller may push to. Every caller is the root, or the user of a server that checks no tokens.
    fn reach(&self) -> Reach {
        Reach::Operator
    }

    /// With its target queue by name, and copying if its queue's type leaves no choice.
    async fn resolved(&self, kind: QueueType, spec: &SubscriptionSpec) -> Result<SubscriptionSpec> {
        let mut spec = spec.clone();
        if let Some(to) = &mut spec.to_queue {
            *to = self.queue_or_hint(to).await.map_err(|error| error.at("toQueue"))?.name.to_string();
        }
        if kind == QueueType::Broadcast {
            spec.copy = Some(true);
        }
        Ok(spec)
    }

    /// `QUEUE--NAME`, with the queue's ID for its name if that would be too long or is taken.
    async fn backlog_name(&self, queue: &Queue, name: &SubscriptionName) -> Result<QueueName> {
        let plain = format!("{}--{name}", queue.name.as_str().trim_end_matches(".fifo"));
        if plain.len() + "-dead".len() <= NAME_CHARS_MAX {
            let plain: QueueName = plain.parse()?;
            let dead = plain.dead_letter_name(false)?;
            if self.queue_named(&plain).await?.is_none() && self.queue_named(&dead).await?.is_none() {
                return Ok(plain);
            }
        }
        format!("{}--{name}", queue.id).parse()
    }

    /// The names and records of the queue's subscriptions, by name.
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
        Ok(Found { record: Record::parse(&text)?, text })
    }

    async fn describe(&self, queue: &Queue, record: Record) -> Result<SubscriptionReply> {
        let source = match &record.backlog {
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
        let progress = self.service.runners.progress(&queue.subscription_record(&record.name, None));
        let mut status = SubscriptionStatus {
            state: if progress.backing_off { SubscriptionState::Down } else { SubscriptionState::Running },
            backlog: stats.counts.total(),
            dead_letters,
            delivered: progress.delivered + stats.passed_on,
            failed: progress.failed,
            last_error: progress.last_error,
            last_error_at: progress.last_error_at,
        };
        if let Destination::Queue { to_queue } = &record.destination
            && self.queue_named(to_queue).await?.is_none()
        {
            (status.state, status.last_error) =
                (SubscriptionState::Down, Some(forwarder::missing_target(to_queue)));
        }
        if record.paused || source.settings.paused {
            status.state = SubscriptionState::Paused;
        }
        Ok(record.into_reply(dead_letter_queue, status, self.service.store.now()))
    }
}
