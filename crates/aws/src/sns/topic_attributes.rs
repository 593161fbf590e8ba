//! A topic's attributes, as its queue's settings.

use std::collections::BTreeMap;

use ackq_core::arn::Arn;
use ackq_core::limits::MESSAGE_BYTES_MAX;
use ackq_core::limits::TOPIC_MESSAGE_BYTES_DEFAULT;
use ackq_core::{DedupScope, QueueName, SNS_SIGNATURE_VERSION, SQS_POLICY as POLICY, Settings};
use ackq_service::Project;
use ackq_service::topics::{DELIVERY_POLICY, TopicDeliveryPolicy};
use serde_json::{Map, Value};

use super::call::Call;
use super::fault::{NO_ENCRYPTION, Result, bad};
use super::permissions;

pub const FIFO_TOPIC: &str = "FifoTopic";
pub const DATA_PROTECTION_POLICY: &str = "DataProtectionPolicy";
const ARCHIVE_POLICY: &str = "ArchivePolicy";
const CONTENT_DEDUP: &str = "ContentBasedDeduplication";
const DISPLAY_NAME: &str = "DisplayName";
const KMS_KEY: &str = "KmsMasterKeyId";
const MESSAGE_SIZE: &str = "MaximumMessageSize";
const THROUGHPUT_SCOPE: &str = "FifoThroughputScope";
const TRACING: &str = "TracingConfig";

const POLICY_BYTES_MAX: usize = 30 << 10;
const DISPLAY_NAME_CHARS_MAX: usize = 100;
const PLAIN_BYTES_MAX: usize = 2048;

pub fn boolean(name: &str, value: &str) -> Result<bool> {
    let complaint = |_| bad(format_args!("{name}: Invalid value [{value}]. Must be true or false."));
    value.to_ascii_lowercase().parse().map_err(complaint)
}

/// None for an empty text or an empty object, which remove a policy.
pub fn json_object(name: &str, text: &str) -> Result<Option<Map<String, Value>>> {
    if text.len() > POLICY_BYTES_MAX {
        return Err(bad(format_args!("{name}: it is longer than {POLICY_BYTES_MAX} bytes")));
    }
    let parse = || {
        serde_json::from_str(text).map_err(|error| bad(format_args!("{name}: failed to parse JSON. {error}")))
    };
    Ok((!text.is_empty()).then(parse).transpose()?.filter(|object: &Map<_, _>| !object.is_empty()))
}

/// Where it has no effect, such a policy is for a stand-in to keep, and for a real server to refuse.
pub fn inert_policy<'a>(call: &Call<'_>, name: &str, text: &'a str) -> Result<&'a str> {
    match json_object(name, text)? {
        Some(_) if call.are_tokens_checked() => Err(bad(format_args!(
            "{name}: ackq does not apply it, so a server that checks tokens refuses it"
        ))),
        Some(_) => Ok(text),
        None => Ok(""),
    }
}

/// An empty value removes it.
pub fn keep(attributes: &mut BTreeMap<String, String>, name: &str, value: &str) {
    match value {
        "" => attributes.remove(name),
        _ => attributes.insert(name.into(), value.into()),
    };
}

/// Such as `SQSSuccessFeedbackRoleArn`, which say where AWS logs deliveries.
fn is_feedback(name: &str) -> bool {
    let rest = ["Application", "Firehose", "HTTP", "Lambda", "SQS"]
        .iter()
        .find_map(|start| name.strip_prefix(start));
    matches!(rest, Some("SuccessFeedbackRoleArn" | "SuccessFeedbackSampleRate" | "FailureFeedbackRoleArn"))
}

/// Who sets attributes, and of which topic.
pub struct Setter<'a> {
    pub call: &'a Call<'a>,
    pub project: &'a Project<'a>,
    pub name: &'a QueueName,
}

impl Setter<'_> {
    pub fn set(&self, settings: &mut Settings, name: &str, mut value: &str) -> Result<()> {
        let is_fifo = self.name.is_fifo_topic();
        let require = |holds: bool, rule: &str| match holds {
            true => Ok(()),
            false => Err(bad(format_args!("{name}: Invalid value [{value}]. {rule}"))),
        };
        let fifo_only = |is_set: bool| require(is_fifo || !is_set, "It can only be set for FIFO topics.");
        match name {
            CONTENT_DEDUP => {
                settings.content_dedup = boolean(name, value)?;
                return fifo_only(settings.content_dedup);
            }
            THROUGHPUT_SCOPE => {
                fifo_only(!value.is_empty())?;
                require(matches!(value, "" | "Topic" | "MessageGroup"), "Must be Topic or MessageGroup.")?;
                settings.dedup_scope =
                    if value == "MessageGroup" { DedupScope::Group } else { DedupScope::Queue };
            }
            MESSAGE_SIZE => {
                let bytes =
                    if value.is_empty() { TOPIC_MESSAGE_BYTES_DEFAULT } else { value.parse().unwrap_or(0) };
                require(
                    (1024..=MESSAGE_BYTES_MAX).contains(&(bytes as usize)),
                    "Must be from 1024 to 1048576.",
                )?;
                settings.max_message_bytes = bytes;
            }
            POLICY => {
                value = json_object(name, value)?.map_or("", |_| value);
                if let Some(reason) = self.project.unenforceable_part(value) {
                    return Err(bad(format_args!("Policy: {reason}.")));
                }
            }
            DELIVERY_POLICY => {
                value = json_object(name, value)?.map_or("", |_| value);
                let checked = TopicDeliveryPolicy::parse(Some(value).filter(|text| !text.is_empty()));
                checked.map_err(|error| bad(format_args!("{name}: {error}")))?;
            }
            ARCHIVE_POLICY => {
                fifo_only(json_object(name, value)?.is_some())?;
                value = inert_policy(self.call, name, value)?;
            }
            SNS_SIGNATURE_VERSION => require(matches!(value, "" | "1" | "2"), "Must be 1 or 2.")?,
            TRACING => {
                require(matches!(value, "" | "PassThrough" | "Active"), "Must be PassThrough or Active.")?
            }
            DISPLAY_NAME => {
                require(value.chars().count() <= DISPLAY_NAME_CHARS_MAX, "It has at most 100 characters.")?
            }
            KMS_KEY if !value.is_empty() && !self.call.api.service.accepts_encryption() => {
                return Err(bad(format_args!("{name}: {NO_ENCRYPTION}")));
            }
            _ if name == KMS_KEY || is_feedback(name) => {
                require(value.len() <= PLAIN_BYTES_MAX, "It is too long.")?
            }
            _ => return Err(bad("AttributeName")),
        }
        keep(&mut settings.sqs, name, value);
        Ok(())
    }

    pub fn set_data_protection_policy(&self, settings: &mut Settings, text: &str) -> Result<()> {
        keep(
            &mut settings.sqs,
            DATA_PROTECTION_POLICY,
            inert_policy(self.call, DATA_PROTECTION_POLICY, text)?,
        );
        Ok(())
    }
}

/// As `GetTopicAttributes` gives them, less the counts.
pub fn read<'a>(settings: &'a Settings, name: &QueueName, arn: Arn<'_>) -> BTreeMap<&'a str, String> {
    let delivery = TopicDeliveryPolicy::parse(settings.sqs.get(DELIVERY_POLICY).map(String::as_str));
    let mut values = BTreeMap::from([
        ("TopicArn", arn.to_string()),
        ("Owner", arn.account.into()),
        (DISPLAY_NAME, String::new()),
        (POLICY, permissions::default_policy(arn).to_string()),
        ("EffectiveDeliveryPolicy", delivery.unwrap_or_default().effective_text()),
    ]);
    let is_shown = |name: &str| {
        [ARCHIVE_POLICY, DELIVERY_POLICY, DISPLAY_NAME, KMS_KEY, POLICY, SNS_SIGNATURE_VERSION, TRACING]
            .contains(&name)
            || is_feedback(name)
    };
    let kept = settings.sqs.iter().filter(|(name, _)| is_shown(name));
    values.extend(kept.map(|(name, value)| (name.as_str(), value.clone())));
    // These two can be changed natively too, so the settings say what they are.
    if settings.sqs.contains_key(MESSAGE_SIZE) || settings.max_message_bytes != TOPIC_MESSAGE_BYTES_DEFAULT {
        values.insert(MESSAGE_SIZE, settings.max_message_bytes.to_string());
    }
    if settings.sqs.contains_key(THROUGHPUT_SCOPE) || settings.dedup_scope == DedupScope::Group {
        values.insert(
            THROUGHPUT_SCOPE,
            if settings.dedup_scope == DedupScope::Group { "MessageGroup" } else { "Topic" }.into(),
        );
    }
    if name.is_fifo_topic() {
        values.extend([(FIFO_TOPIC, true.to_string()), (CONTENT_DEDUP, settings.content_dedup.to_string())]);
    }
    values
}

/// The same with the defaults that are not read back, so that one which is given explicitly agrees.
pub fn in_effect<'a>(settings: &'a Settings, name: &QueueName, arn: Arn<'_>) -> BTreeMap<&'a str, String> {
    let mut values = BTreeMap::from([
        (SNS_SIGNATURE_VERSION, "1".into()),
        (TRACING, "PassThrough".into()),
        (THROUGHPUT_SCOPE, "Topic".into()),
        (MESSAGE_SIZE, TOPIC_MESSAGE_BYTES_DEFAULT.to_string()),
        (DATA_PROTECTION_POLICY, settings.sqs.get(DATA_PROTECTION_POLICY).cloned().unwrap_or_default()),
    ]);
    values.extend(read(settings, name, arn));
    values
}
