//! The queues, subscriptions and schedules that the server is started with.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use ackq_core::limits::SCHEDULES_MAX;
use ackq_core::*;

use super::{Plan, name_of, with_retention};
use crate::Project;

/// One queue of the list, and what it is to have.
struct Entry {
    plan: Plan,
    subscriptions: Vec<SubscriptionSpec>,
    schedules: Vec<ScheduleSpec>,
}

/// All of the project's queues, as they will be.
type Outcome = BTreeMap<QueueName, Queue>;

impl Project<'_> {
    /// Makes or updates all that `specs` list. A mistake in any of them is found before the first change.
    /// Gives a list that makes the same in an empty project.
    pub(crate) async fn declare_queues(&self, specs: &[QueueSpec]) -> Result<Vec<QueueSpec>> {
        if specs.is_empty() {
            return Ok(Vec::new());
        }
        let (mut entries, mut names) = (Vec::new(), BTreeSet::new());
        for spec in specs {
            let name = name_of(spec)?;
            check_listed_once(&mut names, "queue", name)?;
            entries.push(self.read_entry(name, spec.clone()).await.map_err(within("queue", name))?);
        }
        let outcome = self.check_entries(&mut entries).await?;
        self.store_entries(&entries, &outcome).await?;
        Ok(self_contained(&entries, &outcome))
    }

    /// A new queue with a `webhook` or a `ws`, whose type is neither given nor implied by its name, broadcasts.
    async fn read_entry(&self, name: &QueueName, mut spec: QueueSpec) -> Result<Entry> {
        let mut subscriptions = spec.take_subscriptions()?;
        let broadcasts = !subscriptions.is_empty() && !name.has_fifo_suffix();
        subscriptions.append(&mut spec.subscriptions);
        let schedules = std::mem::take(&mut spec.schedules);
        let plan = match self.queue_named(name).await? {
            Some(queue) => self.plan(name, queue.kind, &spec, &queue.settings).await?,
            None => {
                let kind = spec.kind.or(broadcasts.then_some(QueueType::Broadcast));
                self.plan(name, QueueType::for_new_queue(name, kind)?, &spec, &Settings::for_new(name))
                    .await?
            }
        };
        Ok(Entry { plan, subscriptions, schedules })
    }

    async fn check_entries(&self, entries: &mut [Entry]) -> Result<Outcome> {
        check_one_retention_each(entries)?;
        let stored = self.all_queues(Listing { backlogs: true, ..Listing::default() }).await?;
        let mut outcome: Outcome =
            stored.iter().map(|(queue, _)| (queue.name.clone(), Queue::clone(queue))).collect();
        let blank = |name: &QueueName, kind| {
            let (id, now) = (QueueId::from_bits(rand::random()), self.service.store.now());
            Queue::new(id, self.name().clone(), name.clone(), kind, Settings::default(), now)
        };
        for Entry { plan, .. } in &*entries {
            let queue = outcome.entry(plan.name.clone()).or_insert_with(|| blank(&plan.name, plan.kind));
            queue.settings = plan.settings.clone();
        }
        for Entry { plan, .. } in &*entries {
            for implied in plan.destinations().filter(|destination| destination.implied.is_some()) {
                outcome.entry(implied.name.clone()).or_insert_with(|| blank(implied.name, plan.kind));
            }
        }
        let (new_queues, links_before) = (outcome.len() - stored.len(), count_links(&outcome));
        for entry in entries {
            let name = entry.plan.name.clone();
            self.check_entry(entry, &mut outcome).await.map_err(within("queue", &name))?;
        }
        check_links(outcome.values())?;

        self.service.refresh().await?;
        let used = self.service.store.usage(self.name()).await?;
        let limits = *self.tenant.limits.read();
        for (limit, used, more) in [
            (Limit::Queues, used.queues, new_queues),
            (Limit::Subscriptions, used.subscriptions, count_links(&outcome) - links_before),
        ] {
            if more > 0 {
                limits.check(limit, used, more as u64)?;
            }
        }
        Ok(outcome)
    }

    /// Adds its links to `outcome`, and has each subscription name its target queue by name.
    async fn check_entry(&self, entry: &mut Entry, outcome: &mut Outcome) -> Result<()> {
        let Entry { plan, subscriptions, schedules } = entry;
        for destination in plan.destinations() {
            let target = self.queue_to_be(outcome, destination.name.as_str()).await;
            destination
                .check_kind(target.map_err(|error| error.within(destination.field))?.kind, plan.kind)?;
        }
        if let Some((archive, seconds)) = plan.archive_retention() {
            with_retention(&outcome[archive], seconds)?;
        }
        let mut queue = outcome[&plan.name].clone();
        let mut names = BTreeSet::new();
        for spec in subscriptions {
            let name = spec.name.clone().ok_or_else(|| Error::invalid("each subscription needs a name"))?;
            check_listed_once(&mut names, "subscription", &name)?;
            let link = self.check_declared_link(&queue, spec, outcome).await;
            queue = queue.relinked(&name, Some(link.map_err(within("subscription", &name))?));
        }
        check_range("the number of schedules", schedules.len(), 0..=SCHEDULES_MAX)?;
        let mut names = BTreeSet::new();
        for spec in schedules {
            let name = spec.name.as_ref().ok_or_else(|| Error::invalid("each schedule needs a name"))?;
            check_listed_once(&mut names, "schedule", name)?;
            spec.create(&queue, self.service.store.now()).map_err(within("schedule", name))?;
        }
        outcome.insert(plan.name.clone(), queue);
        Ok(())
    }

    async fn check_declared_link(
        &self,
        queue: &Queue,
        spec: &mut SubscriptionSpec,
        outcome: &Outcome,
    ) -> Result<Link> {
        queue.check_unowned("subscribed to")?;
        if let Some(to) = &mut spec.to_queue {
            let target = self.queue_to_be(outcome, to).await.map_err(|error| error.within("toQueue"))?;
            target.check_unowned("forwarded to")?;
            *to = target.name.to_string();
        }
        if queue.is_broadcast() {
            spec.copy = Some(true);
        }
        self.check_declared_subscription(queue, spec).await
    }

    async fn queue_to_be(&self, outcome: &Outcome, name_or_id: &str) -> Result<Queue> {
        match name_or_id.parse::<QueueName>().ok().and_then(|name| outcome.get(&name)) {
            Some(queue) => Ok(queue.clone()),
            None => self.queue_or_hint(name_or_id).await.map(|queue| Queue::clone(&queue)),
        }
    }

    async fn store_entries(&self, entries: &[Entry], outcome: &Outcome) -> Result<()> {
        // All queues come first and their links after, so that neither order nor cycles matter.
        for Entry { plan, .. } in entries {
            let unlinked = Settings {
                dead_letter_queue: None,
                max_receives: None,
                archive_queue: None,
                ..plan.settings.clone()
            };
            self.create_queue(&plan.name, plan.kind, unlinked).await?;
        }
        for Entry { plan, .. } in entries {
            self.create_implied_queues(plan).await?;
        }
        for Entry { plan, .. } in entries {
            let queue = self.queue(plan.name.as_str()).await?;
            let update = self.update_from_spec(queue, &plan.spec, Expected::default());
            update.await.map_err(within("queue", &plan.name))?;
        }
        // From the far end, so that a forward which is turned round never meets its old self in a cycle.
        let mut ordered = Vec::from_iter(entries);
        ordered.sort_by_cached_key(|entry| longest_forward(outcome, &entry.plan.name));
        for Entry { plan, subscriptions, .. } in ordered {
            for spec in subscriptions {
                let queue = self.queue(plan.name.as_str()).await?;
                self.declare_subscription(&queue, spec).await.map_err(within("queue", &plan.name))?;
            }
        }
        // Last, so that a run finds every subscription.
        for Entry { plan, schedules, .. } in entries {
            for spec in schedules {
                let queue = self.queue(plan.name.as_str()).await?;
                self.declare_schedule(&queue, spec).await.map_err(within("queue", &plan.name))?;
            }
        }
        Ok(())
    }
}

/// The entries with their types, and one more for each queue that they send to and do not list.
fn self_contained(entries: &[Entry], outcome: &Outcome) -> Vec<QueueSpec> {
    let mut specs = BTreeMap::new();
    for Entry { plan, subscriptions, schedules } in entries {
        let (subscriptions, schedules) = (subscriptions.clone(), schedules.clone());
        let spec = QueueSpec { kind: Some(plan.kind), subscriptions, schedules, ..plan.spec.clone() };
        specs.insert(plan.name.clone(), spec);
    }
    for Entry { plan, subscriptions, .. } in entries {
        let named = plan.destinations().filter(|destination| destination.implied.is_none());
        let forwards = subscriptions.iter().filter_map(|spec| spec.to_queue.as_ref()?.parse().ok());
        for name in named.map(|destination| destination.name.clone()).chain(forwards) {
            let kind = outcome.get(&name).map(|queue| queue.kind);
            specs.entry(name.clone()).or_insert(QueueSpec { name: Some(name), kind, ..QueueSpec::default() });
        }
    }
    specs.into_values().collect()
}

/// In steps. The outcome must have passed [`check_links`].
fn longest_forward(outcome: &Outcome, name: &QueueName) -> usize {
    let links = outcome.get(name).into_iter().flat_map(|queue| &queue.links);
    links.filter_map(|link| Some(1 + longest_forward(outcome, link.to.as_ref()?))).max().unwrap_or(0)
}

fn count_links(outcome: &Outcome) -> usize {
    outcome.values().map(|queue| queue.links.len()).sum()
}

/// Of two retentions for one archive, the shorter would remove messages at each start, whichever came last.
fn check_one_retention_each(entries: &[Entry]) -> Result<()> {
    let plans = || entries.iter().map(|entry| &entry.plan);
    let own = plans().filter_map(|plan| Some((&plan.name, plan.spec.retention_seconds?)));
    let mut retentions: BTreeMap<_, _> = own.collect();
    for (name, seconds) in plans().filter_map(Plan::archive_retention) {
        if *retentions.entry(name).or_insert(Some(seconds)) != Some(seconds) {
            return Err(Error::invalid(format!("the archive \"{name}\" is given two different retentions")));
        }
    }
    Ok(())
}

fn check_listed_once(seen: &mut BTreeSet<String>, noun: &str, name: impl Display) -> Result<()> {
    if seen.insert(name.to_string()) {
        return Ok(());
    }
    Err(Error::invalid(format!("the {noun} \"{name}\" is listed twice")))
}

fn within(noun: &str, name: impl Display) -> impl FnOnce(Error) -> Error {
    move |error| error.at(format_args!("{noun} \"{name}\""))
}
