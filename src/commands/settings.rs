//! A queue's settings: as flags, and as a person reads them.

use ackq_client::QueueReply;
use ackq_core::{Owner, PriorityCounts, QueueSpec, QueueType, ScheduleCounts, Settings};
use clap::Args;
use serde_json::json;

use super::declared::{self, Flags};
use crate::failure::one_value_each;
use crate::output::human;
use crate::values;

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingFlags {
    #[command(flatten)]
    declared: Flags<QueueSpec>,
    /// Keep acknowledged messages for so long, in QUEUE-archive or the queue that --archive-queue names
    #[arg(long, value_name = "DURATION", value_parser = values::retention)]
    archive: Option<u32>,
    /// Set a tag; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    tag: Vec<(String, String)>,
}

impl SettingFlags {
    pub fn into_spec(self) -> anyhow::Result<QueueSpec> {
        one_value_each("the tag", self.tag.clone())?;
        let tags = self.tag.into_iter().map(|(key, value)| (key, Some(value))).collect();
        Ok(QueueSpec { tags, archive_retention_seconds: self.archive, ..*self.declared.0 })
    }
}

pub fn describe(queue: &QueueReply) -> String {
    let QueueReply { settings, stats, .. } = queue;
    let [ready, in_flight, delayed] =
        [stats.counts.ready, stats.counts.in_flight, stats.counts.delayed].map(human::number);
    let keeps = queue.kind != QueueType::Broadcast;
    let if_any = |count| (count > 0).then(|| human::number(count));
    let status = [
        ("Name", Some(queue.name.to_string())),
        ("ID", Some(queue.id.to_string())),
        ("Type", Some(queue.kind.to_string())),
        ("SNS topic", queue.name.has_topic_suffix().then(|| queue.name.topic().into())),
        ("Subscription", queue.owner.as_ref().map(owner)),
        ("Paused", settings.paused.then(|| "yes: sends go on, and nothing is handed out".into())),
        ("Messages", keeps.then(|| format!("{ready} ready, {in_flight} in flight, {delayed} delayed"))),
        ("Ready by priority", stats.lineup.and_then(|lineup| priorities(lineup.ready_by_priority))),
        ("Active groups", stats.lineup.and_then(|lineup| if_any(lineup.active_groups))),
        ("With a key", stats.lineup.and_then(|lineup| if_any(lineup.keyed))),
        ("Schedules", schedules(stats.schedules)),
        ("Live readers", stats.readers.map(|count| human::number(count.into()))),
        ("Oldest", stats.oldest_age_seconds.map(human::age)),
        ("Oldest ready", stats.oldest_ready_age_seconds.map(human::age)),
        ("Expired", if_any(stats.expired)),
        ("Damaged", if_any(stats.damaged)),
    ];
    // A FIFO topic has the settings that are a FIFO queue's alone.
    let applying = Settings::declared().iter().filter(|setting| {
        setting.types.contains(&queue.kind)
            || (queue.name.is_fifo_topic() && setting.types == [QueueType::Fifo])
    });
    let rest = [
        ("Tags", (!settings.tags.is_empty()).then(|| tags(queue))),
        ("Created", Some(human::time(queue.created_at))),
    ];
    let fields = status.into_iter().chain(declared::rows(applying, json!(settings))).chain(rest);
    human::details(&fields.filter_map(|(name, value)| Some((name, value?))).collect::<Vec<_>>())
}

/// None while all have the default.
fn priorities(ready: PriorityCounts) -> Option<String> {
    let levels = ready.levels().map(|(priority, count)| format!("{} at {priority}", human::number(count)));
    ready.levels().any(|(priority, _)| !priority.is_default()).then(|| levels.collect::<Vec<_>>().join(", "))
}

fn schedules(ScheduleCounts { total, paused, failing }: ScheduleCounts) -> Option<String> {
    let states =
        [(total.saturating_sub(paused + failing), "active"), (paused, "paused"), (failing, "failing")];
    let states = states
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, state)| format!("{} {state}", human::number(*count)));
    (total > 0).then(|| states.collect::<Vec<_>>().join(", "))
}

pub fn owner(Owner { queue, subscription }: &Owner) -> String {
    format!("{queue}/{subscription}")
}

pub fn tags(queue: &QueueReply) -> String {
    queue.settings.tags.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}
