//! SQS's queue attributes as a view of a queue's settings.
//!
//! Those that mean nothing to a store are kept in [`Settings::sqs`] under their own names.

use std::ops::RangeInclusive;

use ackq_core::limits::{DAY_SECONDS, MESSAGE_BYTES_MAX, VISIBILITY_SECONDS_MAX, WAIT_SECONDS_MAX};
use ackq_core::{Counts, DedupScope, Queue, QueueType, Settings};
use ackq_service::Service;

use super::call::Arns;
use super::dead_letters::{self, ALLOW_POLICY, REDRIVE_POLICY};
use super::fault::{Fault, INVALID_ATTRIBUTE_NAME, NO_ENCRYPTION, Result, echo};
use super::policy::{self, POLICY};
use super::send::DELAY_SECONDS_MAX;
use crate::input::Pair;

pub const FIFO_QUEUE: &str = "FifoQueue";
const CONTENT_DEDUP: &str = "ContentBasedDeduplication";
const DEDUP_SCOPE: &str = "DeduplicationScope";
const THROUGHPUT_LIMIT: &str = "FifoThroughputLimit";
const KMS_KEY: &str = "KmsMasterKeyId";
const KMS_REUSE: &str = "KmsDataKeyReusePeriodSeconds";
pub const MANAGED_SSE: &str = "SqsManagedSseEnabled";

const RETENTION_SECONDS_DEFAULT: u32 = 4 * DAY_SECONDS;
const RETENTION_SECONDS_MAX: u32 = 14 * DAY_SECONDS;
const KMS_KEY_BYTES_MAX: usize = 2048;

pub fn default_settings() -> Settings {
    Settings { retention_seconds: Some(RETENTION_SECONDS_DEFAULT), ..Settings::default() }
}

/// Every attribute that there is, in AWS's order, with its value if this queue has one.
pub fn read(
    queue: &Queue,
    counts: Counts,
    arns: &Arns,
    service: &Service,
) -> [(&'static str, Option<String>); 21] {
    let settings = &queue.settings;
    let number = |number: u64| Some(number.to_string());
    let kept = |name| settings.sqs.get(name).cloned();
    let kept_or = |name, default: &str| kept(name).or_else(|| Some(default.into()));
    // One may have been stored by an earlier release or an import, and would now be untrue.
    let asked = |name| kept(name).filter(|_| service.accepts_encryption());
    let fifo = |value: &str| queue.is_fifo().then(|| value.to_owned());
    let by_group = settings.dedup_scope == DedupScope::Group;
    let throughput_limit = settings.sqs.get(THROUGHPUT_LIMIT).filter(|_| by_group);
    [
        ("QueueArn", Some(arns.of(&queue.name).to_string())),
        ("ApproximateNumberOfMessages", number(counts.ready)),
        ("ApproximateNumberOfMessagesNotVisible", number(counts.in_flight)),
        ("ApproximateNumberOfMessagesDelayed", number(counts.delayed)),
        ("CreatedTimestamp", number(queue.created_at.0 / 1000)),
        ("LastModifiedTimestamp", number(queue.modified_at.0 / 1000)),
        ("VisibilityTimeout", number(settings.visibility_timeout_seconds.into())),
        ("MaximumMessageSize", number(settings.max_message_bytes.into())),
        // SQS has no way to say "for ever", and any number would be untrue.
        ("MessageRetentionPeriod", settings.retention_seconds.map(|seconds| seconds.to_string())),
        ("DelaySeconds", number(settings.delay_seconds.into())),
        (POLICY, kept(POLICY)),
        (REDRIVE_POLICY, dead_letters::read_redrive_policy(settings, arns)),
        (ALLOW_POLICY, kept(ALLOW_POLICY)),
        ("ReceiveMessageWaitTimeSeconds", number(settings.wait_seconds.into())),
        (KMS_KEY, asked(KMS_KEY)),
        (KMS_REUSE, asked(KMS_KEY).and(kept_or(KMS_REUSE, "300"))),
        (MANAGED_SSE, asked(MANAGED_SSE).or_else(|| Some(service.is_store_encrypted().to_string()))),
        (FIFO_QUEUE, fifo("true")),
        (DEDUP_SCOPE, fifo(if by_group { "messageGroup" } else { "queue" })),
        (THROUGHPUT_LIMIT, fifo(throughput_limit.map_or("perQueue", String::as_str))),
        (CONTENT_DEDUP, fifo(if settings.content_dedup { "true" } else { "false" })),
    ]
}

/// Refuses a FIFO attribute on a standard queue.
pub fn check_applies(name: &str, kind: QueueType) -> Result<()> {
    match name {
        _ if kind == QueueType::Fifo => Ok(()),
        FIFO_QUEUE | CONTENT_DEDUP => Err(unknown(name)),
        DEDUP_SCOPE | THROUGHPUT_LIMIT => Err(INVALID_ATTRIBUTE_NAME
            .with(format!("You can specify the {name} only when FifoQueue is set to true."))),
        _ => Ok(()),
    }
}

pub fn unknown(name: &str) -> Fault {
    INVALID_ATTRIBUTE_NAME.with(format!("Unknown Attribute {}.", echo(name)))
}

/// The value that a request gives to one attribute.
pub fn given<'a>(attributes: &'a [Pair<String>], name: &str) -> Option<&'a str> {
    attributes.iter().rfind(|Pair(key, _)| key == name).map(|Pair(_, value)| value.as_str())
}

/// Lays a request's attributes over `settings`. It does not look whether a dead-letter queue exists.
pub fn apply(
    attributes: &[Pair<String>],
    kind: QueueType,
    settings: &mut Settings,
    service: &Service,
) -> Result<()> {
    if settings.dedup_scope == DedupScope::Queue {
        // A native request may have changed the scope from under it.
        settings.sqs.remove(THROUGHPUT_LIMIT);
    }
    for Pair(name, value) in attributes {
        check_applies(name, kind)?;
        set(name, value, settings)?;
    }
    if settings.sqs.contains_key(THROUGHPUT_LIMIT) && settings.dedup_scope == DedupScope::Queue {
        let reason =
            "To set FifoThroughputLimit to perMessageGroupId, the DeduplicationScope must be messageGroup.";
        return Err(Fault::invalid_attribute(THROUGHPUT_LIMIT).because(reason));
    }
    let sets_kms = given(attributes, KMS_KEY).is_some_and(|key| !key.is_empty());
    let sets_managed =
        given(attributes, MANAGED_SSE).is_some_and(|value| boolean(MANAGED_SSE, value) == Ok(true));
    match (sets_kms, sets_managed) {
        (true, true) => {
            return Err(INVALID_ATTRIBUTE_NAME.with(
                "You can use one type of server-side encryption (SSE) at one time. \
                 You can either enable KMS SSE or SQS SSE.",
            ));
        }
        (true, false) | (false, true) if !service.accepts_encryption() => {
            return Err(
                Fault::invalid_attribute(if sets_kms { KMS_KEY } else { MANAGED_SSE }).because(NO_ENCRYPTION)
            );
        }
        (true, false) => keep(settings, MANAGED_SSE, "false"),
        (false, true) => keep(settings, KMS_KEY, ""),
        (false, false) => {}
    }
    Ok(())
}

fn set(name: &str, value: &str, settings: &mut Settings) -> Result<()> {
    let invalid = || Fault::invalid_attribute(name);
    let number = |range: RangeInclusive<u32>| {
        value.parse().ok().filter(|number| range.contains(number)).ok_or_else(invalid)
    };
    match (name, value) {
        ("VisibilityTimeout", _) => settings.visibility_timeout_seconds = number(0..=VISIBILITY_SECONDS_MAX)?,
        ("DelaySeconds", _) => settings.delay_seconds = number(0..=DELAY_SECONDS_MAX)?,
        ("ReceiveMessageWaitTimeSeconds", _) => settings.wait_seconds = number(0..=WAIT_SECONDS_MAX)?,
        ("MaximumMessageSize", _) => settings.max_message_bytes = number(1024..=MESSAGE_BYTES_MAX as u32)?,
        ("MessageRetentionPeriod", _) => {
            settings.retention_seconds = Some(number(60..=RETENTION_SECONDS_MAX)?)
        }
        (FIFO_QUEUE, _) if boolean(name, value)? => {}
        (FIFO_QUEUE, _) => return Err(invalid().because("Modifying queue type is not supported.")),
        (CONTENT_DEDUP, _) => settings.content_dedup = boolean(name, value)?,
        (DEDUP_SCOPE, "queue") => settings.dedup_scope = DedupScope::Queue,
        (DEDUP_SCOPE, "messageGroup") => settings.dedup_scope = DedupScope::Group,
        (THROUGHPUT_LIMIT, "perQueue") => keep(settings, name, ""),
        (THROUGHPUT_LIMIT, "perMessageGroupId") => keep(settings, name, value),
        (KMS_KEY, _) if value.len() <= KMS_KEY_BYTES_MAX => keep(settings, name, value),
        (DEDUP_SCOPE | THROUGHPUT_LIMIT | KMS_KEY, _) => return Err(invalid()),
        (KMS_REUSE, _) => keep(settings, name, &number(60..=DAY_SECONDS)?.to_string()),
        (MANAGED_SSE, _) => keep(settings, name, &boolean(name, value)?.to_string()),
        (POLICY | ALLOW_POLICY, "") => keep(settings, name, ""),
        (POLICY, _) => keep(settings, name, &policy::checked(value)?),
        (ALLOW_POLICY, _) => keep(settings, name, &dead_letters::checked_allow_policy(value)?),
        (REDRIVE_POLICY, _) => dead_letters::set_redrive_policy(value, settings)?,
        _ => return Err(unknown(name)),
    }
    Ok(())
}

pub fn boolean(name: &str, value: &str) -> Result<bool> {
    value.to_ascii_lowercase().parse().map_err(|_| Fault::invalid_attribute(name))
}

/// Stores a value that only SQS requests read; the empty one removes it.
pub fn keep(settings: &mut Settings, name: &str, value: &str) {
    if value.is_empty() {
        settings.sqs.remove(name);
    } else {
        settings.sqs.insert(name.into(), value.into());
    }
}
