//! Message move tasks, which are redrives that give each message a new ID and age.

use ackq_core::limits::REDRIVES_KEPT;
use ackq_core::{ErrorCode, Listing, Redrive, RedriveFailure, RedrivePlan, RedriveStatus};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::json;

use super::address::{Address, queue_arn};
use super::call::{Call, Target};
use super::fault::{Fault, NO_QUEUE, NO_RESOURCE, Result, required, within};
use crate::reply::{Names, Reply};
use ackq_core::arn::Arn;

const RATE_MAX: u32 = 500;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    source_arn: Option<String>,
    destination_arn: Option<String>,
    max_number_of_messages_per_second: Option<i64>,
    max_results: Option<i64>,
    task_handle: Option<String>,
}

/// As base 64 of its JSON, this is what a client cancels a task with.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskHandle {
    task_id: String,
    source_arn: String,
}

fn write_handle(reply: &mut Reply, task: &Redrive, source: Arn<'_>) {
    let text = format!(r#"{{"taskId":"{}","sourceArn":{}}}"#, task.id, json!(source.to_string()));
    reply.plain("TaskHandle", STANDARD.encode(text));
}

pub async fn start(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let request: Request = call.input.read()?;
    let rate_per_second = request.max_number_of_messages_per_second.map(checked_rate).transpose()?;
    let (arn, source) = find(call, "SourceArn", request.source_arn.as_deref()).await?;
    let senders =
        Listing { dead_letter_queue: Some(source.queue.name.clone()), limit: 1, ..Listing::default() };
    if source.project.list_queues(&senders).await?.is_empty() {
        return Err(Fault::invalid("Source queue must be configured as a Dead Letter Queue."));
    }
    let mut plan = RedrivePlan { rate_per_second, as_new: true, ..RedrivePlan::default() };
    if let Some(destination) = request.destination_arn.as_deref().filter(|arn| !arn.is_empty()) {
        let (_, Target { queue, .. }) = find(call, "DestinationArn", Some(destination)).await?;
        if queue.project != source.queue.project {
            return Err(not_found("DestinationArn"));
        }
        if queue.id == source.queue.id {
            return Err(Fault::invalid("Source queue arn and destination queue arn cannot be the same."));
        }
        if queue.kind != source.queue.kind {
            return Err(Fault::invalid(
                "The source queue and destination queue must be of the same queue type.",
            ));
        }
        plan.to = Some(queue.name.clone());
    }
    let task = source.project.start_redrive(&source.queue, plan).await.map_err(|error| match error.code {
        ErrorCode::RedriveRunning => Fault::invalid(
            "There is already a task running. Only one active task is allowed for a source queue arn at a given time.",
        ),
        _ => error.into(),
    })?;
    write_handle(reply, &task, arn);
    Ok(())
}

fn checked_rate(rate: i64) -> Result<u32> {
    u32::try_from(rate).ok().filter(|rate| (1..=RATE_MAX).contains(rate)).ok_or_else(|| {
        Fault::invalid("Value for parameter MaxNumberOfMessagesPerSecond is invalid.")
            .because("You must enter a number that's between 1 and 500.")
    })
}

pub async fn list(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let request: Request = call.input.read()?;
    let reason = "Must be between 1 and 10, if provided.";
    let count = within("MaxResults", request.max_results, 1..=REDRIVES_KEPT as u32, reason)?.unwrap_or(1);
    let (arn, source) = find(call, "SourceArn", request.source_arn.as_deref()).await?;
    let tasks = source.project.redrives(&source.queue).await?;
    let names = Names("Results", "ListMessageMoveTasksResultEntry");
    if tasks.is_empty() {
        reply.empty_list(names);
    }
    reply.list(names, tasks.iter().take(count as usize), |reply, name, task| {
        reply.object(name, |reply| write_task(reply, task, arn));
    });
    Ok(())
}

fn write_task(reply: &mut Reply, task: &Redrive, source: Arn<'_>) {
    let status = match task.status {
        RedriveStatus::Running => "RUNNING",
        RedriveStatus::Completed => "COMPLETED",
        RedriveStatus::Cancelled => "CANCELLED",
        RedriveStatus::Failed => "FAILED",
    };
    if task.status == RedriveStatus::Running {
        write_handle(reply, task, source);
    }
    reply.plain("Status", status);
    reply.text("SourceArn", &source.to_string());
    if let Some(name) = &task.to {
        reply.text("DestinationArn", &Arn { name: name.as_str(), ..source }.to_string());
    }
    if let Some(rate) = task.rate_per_second {
        reply.literal("MaxNumberOfMessagesPerSecond", rate);
    }
    reply.literal("ApproximateNumberOfMessagesMoved", task.moved);
    reply.literal("ApproximateNumberOfMessagesToMove", task.total);
    match task.failure.as_ref().filter(|_| task.status == RedriveStatus::Failed) {
        Some(RedriveFailure::DestinationMissing { .. }) => reply.plain("FailureReason", NO_QUEUE.code),
        Some(RedriveFailure::NoSource) => reply.plain("FailureReason", "CouldNotDetermineMessageSource"),
        None => {}
    }
    reply.literal("StartedTimestamp", task.started_at.0);
}

pub async fn cancel(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let request: Request = call.input.read()?;
    let decoded = STANDARD.decode(required("TaskHandle", request.task_handle.as_deref())?).ok();
    let handle = decoded.and_then(|json| serde_json::from_slice::<TaskHandle>(&json).ok());
    let handle = handle
        .filter(|handle| queue_arn(&handle.source_arn).is_some())
        .ok_or_else(|| Fault::invalid("Value for parameter TaskHandle is invalid."))?;
    let (_, source) = find(call, "SourceArn", Some(&handle.source_arn)).await?;
    let tasks = source.project.redrives(&source.queue).await?;
    let task = tasks.iter().find(|task| handle.task_id.parse() == Ok(task.id));
    let id = task.ok_or_else(|| NO_RESOURCE.with("Task does not exist."))?.id;
    let task =
        source.project.cancel_redrive(&source.queue, Some(id)).await.map_err(|error| match error.code {
            ErrorCode::RedriveNotFound => Fault::invalid("Only active tasks can be cancelled."),
            _ => error.into(),
        })?;
    reply.literal("ApproximateNumberOfMessagesMoved", task.moved);
    Ok(())
}

async fn find<'a, 'b>(
    call: &Call<'a>,
    parameter: &str,
    text: Option<&'b str>,
) -> Result<(Arn<'b>, Target<'a>)> {
    let text = required(parameter, text)?;
    let arn = queue_arn(text).ok_or_else(|| {
        let shape = "arn:<partition>:<service>:<region>:<account-id>:<resource-id>";
        Fault::invalid(format!("You must use this format to specify the {parameter}: {shape}"))
    })?;
    let target = call.require(Address::of_arn(arn), || not_found(parameter)).await?;
    Ok((arn, if parameter == "SourceArn" { call.permitted(target)? } else { target }))
}

fn not_found(parameter: &str) -> Fault {
    NO_RESOURCE.with(format!("The resource that you specified for the {parameter} parameter doesn't exist."))
}
