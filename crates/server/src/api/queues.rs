//! The routes that manage queues and their redrives.

use ackq_core::api::{QueueReply, QueuesReply, RedriveRequest};
use ackq_core::{Error, ErrorCode, Listing, Queue, RedrivePlan, Result};
use ackq_service::{Action, Project};
use serde_json::{Map, Value};

use super::json;
use super::query::{Parameter, Query};
use super::reply::Reply;

pub(super) async fn create(project: &Project<'_>, body: &[u8]) -> Result<Reply> {
    let created = project.create_from_spec(&json::parse(body)?).await?;
    Ok(describe(project, &created.queue).await?.created_if(created.is_new))
}

pub(super) async fn list(project: &Project<'_>, query: &Query) -> Result<Reply> {
    let limit = query.page_size()?;
    let tag = |text: &str| match text.split_once('=') {
        Some((key, value)) => (key.to_owned(), Some(value.to_owned())),
        None => (text.to_owned(), None),
    };
    let listing = Listing {
        prefix: query.get(Parameter::Prefix)?.unwrap_or_default(),
        tags: query.all(Parameter::Tag).map(tag).collect(),
        backlogs: query.get(Parameter::Backlogs)?.unwrap_or(false),
        owner: query.get(Parameter::Owner)?,
        dead_letter_queue: query.get(Parameter::DeadLetterQueue)?,
        archive_queue: query.get(Parameter::ArchiveQueue)?,
        to_queue: query.get(Parameter::ToQueue)?,
        after: query.get(Parameter::Cursor)?,
        // The one too many shows whether another page follows.
        limit: limit + 1,
        only: None,
    };
    let found = project.list_queues(&listing).await?;
    let next_cursor = (found.len() > limit).then(|| found[limit - 1].0.name.to_string());
    let queues = found.iter().take(limit).map(|(queue, stats)| QueueReply::new(queue, *stats)).collect();
    Ok(Reply::json(&QueuesReply { queues, next_cursor }))
}

pub(super) async fn get(project: &Project<'_>, queue: &str) -> Result<Reply> {
    let queue = project.queue_or_hint(queue).await?;
    describe(project, &queue).await
}

pub(super) async fn update(project: &Project<'_>, queue: &str, query: &Query, body: &[u8]) -> Result<Reply> {
    let queue = project.queue_for(Action::SetQueueAttributes, queue).await?;
    let spec = json::parse_without_nulls(body, &json::NULLABLE_IN_QUEUE)?;
    let updated = project.update_from_spec(queue, &spec, query.expected()?).await?;
    describe(project, &updated).await
}

pub(super) async fn delete(project: &Project<'_>, queue: &str, query: &Query) -> Result<Reply> {
    let queue = project.queue_for(Action::DeleteQueue, queue).await?;
    project.delete_queue_if(&queue, query.expected()?).await?;
    Ok(Reply::NoContent)
}

pub(super) async fn start_redrive(
    project: &Project<'_>,
    queue: &str,
    query: &Query,
    body: &[u8],
) -> Result<Reply> {
    let RedriveRequest { to, rate_per_second, copy, filter } = parse_redrive(body)?;
    let queue = project.queue_for(Action::StartMessageMoveTask, queue).await?;
    let to = match to {
        Some(to) => Some(project.queue_or_hint(&to).await.map_err(|error| error.within("to"))?.name.clone()),
        None => None,
    };
    let filter = project.pin(&queue, filter, query.expected()?).await?;
    let plan = RedrivePlan { to, rate_per_second, filter, as_new: false, copy: copy.unwrap_or(false) };
    Ok(Reply::json(&project.start_redrive(&queue, plan).await?))
}

pub(super) async fn latest_redrive(project: &Project<'_>, queue: &str) -> Result<Reply> {
    let queue = project.queue_for(Action::ListMessageMoveTasks, queue).await?;
    let none = || Error::new(ErrorCode::RedriveNotFound, format!("\"{}\" has had no redrive", queue.name));
    project.redrives(&queue).await?.first().map(Reply::json).ok_or_else(none)
}

pub(super) async fn cancel_redrive(project: &Project<'_>, queue: &str, query: &Query) -> Result<Reply> {
    let queue = project.queue_for(Action::CancelMessageMoveTask, queue).await?;
    Ok(Reply::json(&project.cancel_redrive(&queue, query.get(Parameter::IfId)?).await?))
}

async fn describe(project: &Project<'_>, queue: &Queue) -> Result<Reply> {
    Ok(Reply::json(&QueueReply::new(queue, project.stats(queue).await?)))
}

/// The filter is parsed apart from the rest, since a fault in a flattened field comes without its path.
fn parse_redrive(body: &[u8]) -> Result<RedriveRequest> {
    let fields: Map<String, Value> = json::parse_without_nulls(body, json::NULLABLE_IN_REDRIVE)?;
    let (own, filter): (Map<_, _>, Map<_, _>) =
        fields.into_iter().partition(|(field, _)| matches!(field.as_str(), "to" | "ratePerSecond" | "copy"));
    Ok(RedriveRequest { filter: json::parse_tracked(filter)?, ..json::parse_tracked(own)? })
}
