//! Makes and changes queues from what a [`QueueSpec`] says of them.

mod declared;

use std::collections::BTreeMap;
use std::sync::Arc;

use ackq_core::*;
use serde_json::json;

use super::{Access, Action, Project};

const ARCHIVE_RETENTION: &str = "archiveRetentionSeconds";

/// A queue as it is to be, checked before anything is stored.
struct Plan {
    name: QueueName,
    kind: QueueType,
    /// With its dead-letter queue and its archive by name.
    spec: QueueSpec,
    settings: Settings,
}

/// A queue that a spec asks for its messages to move to.
struct Destination<'a> {
    noun: &'static str,
    field: &'static str,
    name: &'a QueueName,
    /// Set if the spec only implies it: it is then made with this retention, also if it was deleted since.
    implied: Option<Option<u32>>,
}

impl Plan {
    fn destinations(&self) -> impl Iterator<Item = Destination<'_>> {
        self.dead_letter_queue().into_iter().chain(self.archive())
    }

    /// `maxReceives` alone implies one.
    fn dead_letter_queue(&self) -> Option<Destination<'_>> {
        let name = self.settings.dead_letter_queue.as_ref()?;
        let is_named = self.spec.dead_letter_queue.is_some();
        let is_implied = !is_named
            && self.spec.max_receives.flatten().is_some()
            && self.name.dead_letter_name(self.kind == QueueType::Fifo).is_ok_and(|usual| usual == *name);
        let implied = is_implied.then_some(None);
        (is_named || is_implied).then_some(Destination {
            noun: "dead-letter queue",
            field: "deadLetterQueue",
            name,
            implied,
        })
    }

    /// `archiveRetentionSeconds` alone implies one.
    fn archive(&self) -> Option<Destination<'_>> {
        let name = self.settings.archive_queue.as_ref()?;
        let (is_named, retention) = (self.spec.archive_queue.is_some(), self.spec.archive_retention_seconds);
        let is_implied = !is_named
            && self.name.archive_name(self.kind == QueueType::Fifo).is_ok_and(|usual| usual == *name);
        let implied = is_implied.then_some(retention);
        (is_named || retention.is_some()).then_some(Destination {
            noun: "archive",
            field: "archiveQueue",
            name,
            implied,
        })
    }

    /// The archive whose retention the spec states, and that retention.
    fn archive_retention(&self) -> Option<(&QueueName, u32)> {
        self.settings.archive_queue.as_ref().zip(self.spec.archive_retention_seconds)
    }
}

impl Destination<'_> {
    fn check_kind(&self, kind: QueueType, wanted: QueueType) -> Result<()> {
        if kind == wanted {
            return Ok(());
        }
        let text = format!("its {} \"{}\" must be {wanted}, not {kind}", self.noun, self.name);
        Err(Error::invalid(text).in_field(self.field))
    }
}

impl Project<'_> {
    /// Makes the queue. One that exists must agree with all that `spec` states.
    pub async fn create_from_spec(&self, spec: &QueueSpec) -> Result<Created> {
        let name = name_of(spec)?;
        self.check_reaches(name).await?;
        let existing = self.queue_named(name).await?;
        let kind = QueueType::for_new_queue(name, spec.kind.or(existing.as_ref().map(|queue| queue.kind)))?;
        let plan = self.plan(name, kind, spec, &Settings::for_new(name)).await?;
        let created = match existing {
            Some(queue) => Created { queue, is_new: false },
            None => {
                self.prepare_destinations(&plan, 1).await?;
                self.create_queue(name, kind, plan.settings.clone()).await?
            }
        };
        if created.is_new {
            self.set_archive_retention(&plan).await?;
        } else {
            let plan = Plan { settings: created.queue.settings.clone(), ..plan };
            check_as_asked(&created.queue, &plan.spec, self.present_archive_retention(&plan).await?)?;
            self.create_implied_queues(&plan).await?;
        }
        Ok(created)
    }

    pub async fn update_from_spec(
        &self,
        mut queue: Arc<Queue>,
        spec: &QueueSpec,
        expected: Expected,
    ) -> Result<Arc<Queue>> {
        expected.check_revision(&queue)?;
        let plan = self.plan(&queue.name, queue.kind, spec, &queue.settings).await?;
        self.prepare_destinations(&plan, 0).await?;
        if plan.settings != queue.settings {
            let change = |queue: &Queue| {
                expected.check_revision(queue)?;
                plan.spec.apply(&queue.name, queue.kind, &queue.settings)
            };
            queue = self.update_queue(queue, change).await?;
        }
        self.set_archive_retention(&plan).await.map(|()| queue)
    }

    async fn plan(
        &self,
        name: &QueueName,
        kind: QueueType,
        spec: &QueueSpec,
        current: &Settings,
    ) -> Result<Plan> {
        let mut spec = spec.clone();
        for (field, named) in
            [("deadLetterQueue", &mut spec.dead_letter_queue), ("archiveQueue", &mut spec.archive_queue)]
        {
            if let Some(Some(target)) = named
                && target.as_str().parse::<QueueId>().is_ok()
            {
                *target = self.queue_in(field, target).await?.name.clone();
            }
        }
        Ok(Plan { name: name.clone(), kind, settings: spec.apply(name, kind, current)?, spec })
    }

    /// Makes the implied queues. They would stay behind a later refusal, so all that can be checked is checked first,
    /// with room under the cap for so many `more` queues.
    async fn prepare_destinations(&self, plan: &Plan, more: u64) -> Result<()> {
        for Destination { field, name, implied, .. } in plan.destinations() {
            match implied {
                Some(_) => self.check_reaches(name).await?,
                None => drop(self.queue_in(field, name).await?),
            }
        }
        if let Some((archive, seconds)) = self.archive_to_change(plan).await? {
            self.caller.permit(Access::Administer).map_err(|refusal| {
                let text =
                    format!("the archive \"{}\" exists with another retention: {refusal}", archive.name);
                Error::new(refusal.code, text)
            })?;
            self.check_policy(Action::SetQueueAttributes, &archive)?;
            with_retention(&archive, seconds)?;
        }
        let missing = self.missing_implied_queues(plan).await?.len() as u64;
        if missing + more > 1 {
            let used = self.service.store.usage(self.name()).await?.queues;
            self.tenant.limits.read().check(Limit::Queues, used, missing + more)?;
        }
        self.create_implied_queues(plan).await
    }

    async fn missing_implied_queues<'a>(&self, plan: &'a Plan) -> Result<Vec<&'a QueueName>> {
        let mut missing = Vec::new();
        for Destination { name, implied, .. } in plan.destinations() {
            if implied.is_some() && self.queue_named(name).await?.is_none() {
                missing.push(name);
            }
        }
        Ok(missing)
    }

    async fn create_implied_queues(&self, plan: &Plan) -> Result<()> {
        for Destination { name, implied, .. } in plan.destinations() {
            if let Some(retention_seconds) = implied {
                self.create_queue(name, plan.kind, Settings { retention_seconds, ..Settings::default() })
                    .await?;
            }
        }
        Ok(())
    }

    /// The archive, if the spec states its retention and it exists. The caller must reach it, whoever chose it.
    async fn stated_archive(&self, plan: &Plan) -> Result<Option<Arc<Queue>>> {
        let Some((name, _)) = plan.archive_retention() else { return Ok(None) };
        self.check_reaches(name).await?;
        self.queue_named(name).await
    }

    /// The same, if it has another retention, with the one that it is to have.
    async fn archive_to_change(&self, plan: &Plan) -> Result<Option<(Arc<Queue>, u32)>> {
        let found =
            self.stated_archive(plan).await?.zip(plan.archive()).zip(plan.spec.archive_retention_seconds);
        let Some(((archive, destination), seconds)) = found else { return Ok(None) };
        destination.check_kind(archive.kind, plan.kind)?;
        Ok((archive.settings.retention_seconds != Some(seconds)).then_some((archive, seconds)))
    }

    /// This comes last, since a shorter retention removes messages.
    async fn set_archive_retention(&self, plan: &Plan) -> Result<()> {
        let Some((archive, seconds)) = self.archive_to_change(plan).await? else { return Ok(()) };
        self.caller.permit(Access::Administer)?;
        self.update_queue(archive, |archive| with_retention(archive, seconds)).await.map(drop)
    }

    /// What a repeated creation is compared with. An implied archive that was deleted is about to be made again.
    async fn present_archive_retention(&self, plan: &Plan) -> Result<Option<u32>> {
        Ok(match self.stated_archive(plan).await? {
            Some(archive) => archive.settings.retention_seconds,
            None => plan.archive().and_then(|archive| archive.implied?),
        })
    }

    async fn queue_in(&self, field: &str, name_or_id: &QueueName) -> Result<Arc<Queue>> {
        self.queue_or_hint(name_or_id.as_str()).await.map_err(|error| error.within(field))
    }
}

fn with_retention(archive: &Queue, seconds: u32) -> Result<Settings> {
    let spec = QueueSpec { retention_seconds: Some(Some(seconds)), ..QueueSpec::default() };
    spec.apply(&archive.name, archive.kind, &archive.settings).map_err(|error| {
        Error::from(FieldError::new(ARCHIVE_RETENTION, format!("in \"{}\", {error}", archive.name)))
    })
}

fn name_of(spec: &QueueSpec) -> Result<&QueueName> {
    spec.name.as_ref().ok_or_else(|| Error::invalid("a new queue needs a name").in_field("name"))
}

/// Compares the two as JSON, which gives each setting the name that the client knows it by.
fn check_as_asked(queue: &Queue, spec: &QueueSpec, archive_retention: Option<u32>) -> Result<()> {
    let mut actual = json!(api::QueueReply::new(queue, QueueStats::default()));
    actual[ARCHIVE_RETENTION] = json!(archive_retention);
    // In a creation, a null asks for no number in particular.
    let max_receives = spec.max_receives.filter(Option::is_some);
    let asked = json!(QueueSpec { tags: BTreeMap::new(), max_receives, ..spec.clone() });
    let settings = asked.as_object().into_iter().flatten();
    let settings = settings.map(|(field, asked)| (field.clone(), &actual[field], asked.clone()));
    let tags =
        spec.tags.iter().map(|(key, asked)| (format!("tags.{key}"), &actual["tags"][key], json!(asked)));
    let differences: Vec<_> = settings.chain(tags).filter(|(_, actual, asked)| *actual != asked).collect();
    let Some((first, ..)) = differences.first() else { return Ok(()) };
    let exists = format!("the queue \"{}\" exists", queue.name);
    let described: Vec<_> = differences
        .iter()
        .map(|(field, actual, asked)| format!("{} is {actual}, not {asked}", field.escape_debug()))
        .collect();
    let error = Error::new(ErrorCode::QueueExists, format!("{exists}, and its {}", described.join("; its ")));
    Err(error.with_field(FieldError::new(first, format!("{exists} already, with another value for this"))))
}
