//! The actions that make, find, describe, change, empty and delete a queue.

use ackq_core::{Counts, Filter, Queue, QueueName, QueueType, Settings};
use ackq_service::Service;
use serde::Deserialize;
use serde_json::Value;

use super::address::Address;
use super::call::{Arns, Call};
use super::dead_letters::{self, REDRIVE_POLICY};
use super::fault::{Fault, QUEUE_EXISTS, Result, echo};
use super::queue_attributes::{self as attributes, FIFO_QUEUE, MANAGED_SSE};
use super::{policy, tags};
use crate::input::{Few, Pair, QueueOnly, Scalar};
use crate::reply::{Names, Reply};

const NAME_RULE: &str =
    "Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length";
const NO_NAME: &str = "Value for parameter QueueName is invalid. Reason: Must specify a queue name.";
const FIFO_NAME_RULE: &str = "The name of a FIFO queue can only include alphanumeric characters, hyphens, or \
    underscores, must end with .fifo suffix and be 1 to 80 in length.";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CreateRequest {
    queue_name: Option<String>,
    #[serde(default)]
    attributes: Few<Pair<Scalar>>,
    #[serde(default, alias = "tags")]
    tags: Few<Pair<String>>,
}

pub async fn create_queue(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let request: CreateRequest = call.input.read()?;
    let given = as_text(request.attributes)?;
    let asks_fifo = attributes::given(&given, FIFO_QUEUE).map(|value| attributes::boolean(FIFO_QUEUE, value));
    let asks_fifo = asks_fifo.transpose()?;
    let bad_name = || Fault::invalid(if asks_fifo == Some(true) { FIFO_NAME_RULE } else { NAME_RULE });
    let name = request.queue_name.ok_or_else(|| Fault::invalid(NO_NAME))?;
    let name = name.parse().ok().filter(|name: &QueueName| !name.has_topic_suffix()).ok_or_else(bad_name)?;

    let project = call.own_project().await?;
    let existing =
        call.find(Address { account: None, name: name.as_str() }).await?.map(|target| target.queue);
    let kind = match (asks_fifo, name.has_fifo_suffix()) {
        // A FIFO queue that was made natively needs no suffix.
        (None | Some(true), _) if existing.as_ref().is_some_and(|queue| queue.is_fifo()) => QueueType::Fifo,
        (Some(true), true) => QueueType::Fifo,
        (None | Some(false), false) => QueueType::Standard,
        _ => return Err(bad_name()),
    };
    let mut settings = attributes::default_settings();
    if let Some(queue) = &existing {
        settings.dedup_scope = queue.settings.dedup_scope;
    }
    attributes::apply(&given, kind, &mut settings, &call.api.service)?;
    policy::check_enforceable(&project, &given)?;
    tags::merge(&request.tags.all("tags")?, &name, &mut settings)?;
    let queue = match existing {
        Some(queue) => {
            if let Some(policy) = attributes::given(&given, REDRIVE_POLICY) {
                dead_letters::check_owner(call, &project, policy).await?;
            }
            queue
        }
        None => {
            if let Some(waiting) = &call.api.waiting {
                waiting.check_name_is_free(project.name(), &name)?;
            }
            if let Some(policy) = attributes::given(&given, REDRIVE_POLICY) {
                dead_letters::check_target(call, &project, &name, kind, policy).await?;
            }
            project.create_queue(&name, kind, settings.clone()).await?.queue
        }
    };
    // Even a queue that was not there a moment ago may be someone else's.
    check_as_given(
        &queue,
        &Queue { kind, settings, ..Queue::clone(&queue) },
        &given,
        &call.arns(&project),
        &call.api.service,
    )?;
    reply.text("QueueUrl", &call.url(&project, &name));
    Ok(())
}

fn as_text(attributes: Few<Pair<Scalar>>) -> Result<Vec<Pair<String>>> {
    let decode = |Pair(name, Scalar(bytes))| match String::from_utf8(bytes) {
        Ok(text) => Ok(Pair(name, text)),
        Err(_) => Err(Fault::invalid_attribute(&echo(&name))),
    };
    attributes.all("Attributes")?.into_iter().map(decode).collect()
}

/// Compares the attributes that the request gave, as they read back.
fn check_as_given(
    actual: &Queue,
    asked: &Queue,
    given: &[Pair<String>],
    arns: &Arns,
    service: &Service,
) -> Result<()> {
    // One dead-letter queue has many ARNs, in any region and perhaps with a fixed account.
    let redrive = |queue: &Queue| (queue.settings.dead_letter_queue.clone(), queue.settings.max_receives);
    let has_same_redrive = redrive(actual) == redrive(asked);
    // On AWS a queue that never said otherwise is encrypted, so a program may ask for that later.
    let leaves_encryption_open = !actual.settings.sqs.contains_key(MANAGED_SSE);
    let [actual, asked] =
        [actual, asked].map(|queue| attributes::read(queue, Counts::default(), arns, service));
    let as_json = |value: &Option<String>| serde_json::from_str::<Value>(value.as_ref()?).ok();
    for ((name, actual), (_, asked)) in actual.iter().zip(&asked) {
        let same = actual == asked
            || (*name == REDRIVE_POLICY && has_same_redrive)
            || (*name == MANAGED_SSE && leaves_encryption_open)
            || as_json(actual).is_some_and(|actual| Some(actual) == as_json(asked));
        // The reuse period reads back only beside a key, which this request need not repeat.
        if !same && attributes::given(given, name).is_some_and(|given| Some(given) != actual.as_deref()) {
            return Err(QUEUE_EXISTS.with(format!(
                "A queue already exists with the same name and a different value for attribute {name}"
            )));
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct UrlRequest {
    #[serde(rename = "QueueName")]
    name: Option<String>,
    #[serde(rename = "QueueOwnerAWSAccountId")]
    account: Option<String>,
}

pub async fn get_queue_url(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let request: UrlRequest = call.input.read()?;
    let address = Address {
        account: request.account.as_deref().filter(|account| !account.is_empty()),
        name: request
            .name
            .as_deref()
            .filter(|name| !name.is_empty())
            .ok_or_else(|| Fault::invalid(NO_NAME))?,
    };
    let target = call.permitted(call.require(address, Fault::no_queue).await?)?;
    reply.text("QueueUrl", &call.url(&target.project, &target.queue.name));
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AttributesRequest {
    queue_url: Option<String>,
    #[serde(default)]
    attribute_names: Few<String>,
    #[serde(default)]
    attributes: Few<Pair<Scalar>>,
}

pub async fn get_queue_attributes(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let request: AttributesRequest = call.input.read()?;
    let target = call.target(request.queue_url.as_deref()).await?;
    let names = request.attribute_names.all("AttributeNames")?;
    let counts = target.project.stats(&target.queue).await?.counts;
    let all = attributes::read(&target.queue, counts, &call.arns(&target.project), &call.api.service);
    for name in names.iter().filter(|name| *name != "All") {
        attributes::check_applies(name, target.queue.kind)?;
        if !all.iter().any(|(known, _)| known == name) {
            return Err(attributes::unknown(name));
        }
    }
    let wanted =
        all.into_iter().filter(|(name, _)| names.iter().any(|asked| asked == "All" || asked == name));
    let set = wanted.filter_map(|(name, value)| Some((name, value?)));
    reply.map(Names("Attributes", "Attribute"), "Name", set, |reply, name, value| reply.text(name, &value));
    Ok(())
}

pub async fn set_queue_attributes(call: &Call<'_>) -> Result<()> {
    let request: AttributesRequest = call.input.read()?;
    let target = call.target(request.queue_url.as_deref()).await?;
    let (queue, given) = (&target.queue, as_text(request.attributes)?);
    if given.is_empty() {
        return Err(Fault::missing("Attribute.Name"));
    }
    policy::check_enforceable(&target.project, &given)?;
    if let Some(policy) = attributes::given(&given, REDRIVE_POLICY) {
        dead_letters::check_target(call, &target.project, &queue.name, queue.kind, policy).await?;
    }
    let changed = target
        .update(|settings: &mut Settings| attributes::apply(&given, queue.kind, settings, &call.api.service))
        .await?;
    if let Some(waiting) = &call.api.waiting
        && changed.settings.dedup_scope != queue.settings.dedup_scope
    {
        waiting.note_scope_change(queue);
    }
    Ok(())
}

pub async fn purge_queue(call: &Call<'_>) -> Result<()> {
    let target = call.target(call.input.read::<QueueOnly>()?.queue_url.as_deref()).await?;
    if let Some(waiting) = &call.api.waiting {
        waiting.begin_purge(&target.queue)?;
    }
    target.project.purge(&target.queue, &Filter::default()).await?;
    Ok(())
}

pub async fn delete_queue(call: &Call<'_>) -> Result<()> {
    let target = call.target(call.input.read::<QueueOnly>()?.queue_url.as_deref()).await?;
    target.project.delete_queue(&target.queue).await?;
    if let Some(waiting) = &call.api.waiting {
        waiting.note_deletion(&target.queue);
    }
    Ok(())
}
