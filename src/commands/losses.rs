//! What a deletion or a shorter retention would take with it.

use ackq_client::{Client, QueueQuery, QueueReply};
use ackq_core::{ErrorCode, Expected, QueueName, QueueSpec, QueueType, Settings};
use anyhow::Result;

use super::declared::misused_flag;
use super::queues::each_page;
use crate::output::{confirm, human};

/// An answer covers what its question showed, and no question means nothing to lose. `--yes` covers anything.
pub fn unless_yes(shown: Expected, yes: bool) -> Expected {
    if yes { Expected::default() } else { shown }
}

/// The backlogs of the queue's subscriptions, and the dead-letter queues that were made with them.
pub async fn owned_queues(client: &Client, name: &QueueName) -> Result<Vec<QueueReply>> {
    all(client, QueueQuery { owner: Some(name.clone()), ..QueueQuery::default() }).await
}

pub async fn users_of_dead_letter_queue(client: &Client, name: &QueueName) -> Result<Vec<QueueName>> {
    let query = QueueQuery { dead_letter_queue: Some(name.clone()), backlogs: true, ..QueueQuery::default() };
    names(client, query).await
}

pub async fn users_of_archive(client: &Client, name: &QueueName) -> Result<Vec<QueueName>> {
    names(client, QueueQuery { archive_queue: Some(name.clone()), backlogs: true, ..QueueQuery::default() })
        .await
}

/// The queues with a subscription that forwards to this one.
pub async fn forwarders(client: &Client, name: &QueueName) -> Result<Vec<QueueName>> {
    names(client, QueueQuery { to_queue: Some(name.clone()), ..QueueQuery::default() }).await
}

pub fn confirm_retention(queue: &QueueReply, seconds: u32, yes: bool) -> Result<()> {
    // What will be refused anyway is not worth a question.
    let settings = Settings { retention_seconds: Some(seconds), ..Default::default() };
    settings.check(&queue.name, queue.kind).map_err(misused_flag)?;
    let is_shorter = queue.settings.retention_seconds.is_none_or(|current| seconds < current);
    let Some(oldest) = queue.stats.oldest_age_seconds.filter(|_| is_shorter) else { return Ok(()) };
    let consequence = format!(
        "drop each message of {} once it is {} old (it holds {}, the oldest {} old)",
        queue.name,
        human::duration(seconds.into()),
        human::number(queue.stats.counts.total()),
        human::age(oldest)
    );
    confirm(&consequence, yes)
}

/// The same for the archive that `spec` gives a retention, if there is such a queue already.
pub async fn confirm_archive_retention(
    client: &Client,
    (name, kind, settings): (&QueueName, QueueType, &Settings),
    spec: &QueueSpec,
    yes: bool,
) -> Result<()> {
    let Some(seconds) = spec.archive_retention_seconds else { return Ok(()) };
    let Some(archive) = spec.apply(name, kind, settings).map_err(misused_flag)?.archive_queue else {
        return Ok(());
    };
    match client.queue(archive.as_str()).await {
        Err(error) if error.code() == Some(ErrorCode::QueueNotFound) => Ok(()),
        found => confirm_retention(&found?, seconds, yes),
    }
}

/// Such as `jobs and 2 other queues`.
pub fn first_and_others(names: &[QueueName]) -> Option<String> {
    names.split_first().map(|(first, others)| match others.len() as u64 {
        0 => first.to_string(),
        count => format!("{first} and {}", human::count(count, "other queue")),
    })
}

async fn names(client: &Client, query: QueueQuery) -> Result<Vec<QueueName>> {
    Ok(all(client, query).await?.into_iter().map(|queue| queue.name).collect())
}

async fn all(client: &Client, query: QueueQuery) -> Result<Vec<QueueReply>> {
    let mut queues = Vec::new();
    each_page(client, query, |page| {
        queues.extend_from_slice(page);
        Ok(())
    })
    .await?;
    Ok(queues)
}
