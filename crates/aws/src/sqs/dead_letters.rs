//! The two attributes that join a queue to its dead-letter queue: RedrivePolicy and RedriveAllowPolicy.

use ackq_core::{QueueName, QueueType, Settings};
use ackq_service::Project;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::address::{Address, queue_arn};
use super::call::{Arns, Call};
use super::fault::{Fault, Result, echo};
use super::queue_attributes::keep;
use ackq_core::arn::Arn;

pub const REDRIVE_POLICY: &str = "RedrivePolicy";
pub const ALLOW_POLICY: &str = "RedriveAllowPolicy";
/// Also where [`Settings::sqs`] keeps the ARN as it was given, so that its region and account read back unchanged.
const TARGET_ARN: &str = "deadLetterTargetArn";
const MAX_RECEIVE_COUNT: &str = "maxReceiveCount";
const NO_TARGET: &str = "Dead letter target does not exist.";
/// Many times the longest valid policy of either kind.
const POLICY_BYTES_MAX: usize = 8192;
const SOURCES_MAX: usize = 10;

pub fn read_redrive_policy(settings: &Settings, arns: &Arns) -> Option<String> {
    let name = settings.dead_letter_queue.as_ref()?;
    let given = settings.sqs.get(TARGET_ARN).and_then(|arn| queue_arn(arn));
    let arn = given.filter(|arn| arn.name == name.as_str()).unwrap_or(arns.of(name));
    Some(json!({ TARGET_ARN: arn.to_string(), MAX_RECEIVE_COUNT: settings.max_receives? }).to_string())
}

pub fn set_redrive_policy(text: &str, settings: &mut Settings) -> Result<()> {
    if text.is_empty() {
        (settings.dead_letter_queue, settings.max_receives) = (None, None);
        keep(settings, TARGET_ARN, "");
        return Ok(());
    }
    let refuse = |reason: &str| Fault::bad_value(REDRIVE_POLICY, text, reason);
    let policy: Map<String, Value> =
        parse(text).ok_or_else(|| refuse("Redrive policy is not a valid JSON map."))?;
    let part = |key| {
        policy
            .get(key)
            .ok_or_else(|| refuse(&format!("Redrive policy does not contain mandatory attribute: {key}.")))
    };
    let (count, arn) = (part(MAX_RECEIVE_COUNT)?, part(TARGET_ARN)?);
    if policy.len() > 2 {
        return Err(refuse(
            "Only following attributes are supported: [deadLetterTargetArn, maxReceiveCount].",
        ));
    }
    let count = count.as_str().map_or_else(|| count.to_string(), str::to_owned);
    let max_receives = count.parse().ok().filter(|count| (1..=1000).contains(count)).ok_or_else(|| {
        let count = echo(&count);
        refuse(&format!(
            "Invalid value for maxReceiveCount: {count}, valid values are from 1 to 1000 both inclusive."
        ))
    })?;
    let arn =
        arn.as_str().and_then(queue_arn).ok_or_else(|| refuse("Invalid value for deadLetterTargetArn."))?;
    settings.dead_letter_queue = Some(arn.name.parse().map_err(|_| refuse(NO_TARGET))?);
    settings.max_receives = Some(max_receives);
    keep(settings, TARGET_ARN, &arn.to_string());
    Ok(())
}

/// Gives the queue that the redrive policy `text` names, unless it is empty. That must be one of the project's.
pub async fn check_owner(call: &Call<'_>, project: &Project<'_>, text: &str) -> Result<Option<QueueName>> {
    let mut asked = Settings::default();
    set_redrive_policy(text, &mut asked)?;
    if let Some(arn) = asked.sqs.get(TARGET_ARN).and_then(|arn| queue_arn(arn))
        && !call.is_account_of(project, arn.account).await?
    {
        let fault =
            Fault::bad_value(REDRIVE_POLICY, text, "Dead-letter target owner should be same as the source.");
        return Err(call.blame_account(arn.account, fault).await?);
    }
    Ok(asked.dead_letter_queue)
}

/// Checks that the queue `source` may send its dead letters where the redrive policy `text` says.
pub async fn check_target(
    call: &Call<'_>,
    project: &Project<'_>,
    source: &QueueName,
    kind: QueueType,
    text: &str,
) -> Result<()> {
    let Some(name) = check_owner(call, project, text).await? else { return Ok(()) };
    let refuse = |reason: &str| Err(Fault::bad_value(REDRIVE_POLICY, text, reason));
    let Some(target) = call.find(Address { account: Some(project.account()), name: name.as_str() }).await?
    else {
        return if name == *source { Ok(()) } else { refuse(NO_TARGET) };
    };
    if target.queue.kind != kind {
        return refuse("Dead-letter queue must be same type of queue as the source.");
    }
    let allowed = target.queue.settings.sqs.get(ALLOW_POLICY).and_then(|text| parse::<AllowPolicy>(text));
    if let Some(policy) = allowed
        && !policy.allows(call, project, source).await?
    {
        return refuse(&format!(
            "Queue {source} does not have permission to use the dead-letter queue {name}."
        ));
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AllowPolicy {
    redrive_permission: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_queue_arns: Option<Vec<String>>,
}

impl AllowPolicy {
    fn sources(&self) -> impl ExactSizeIterator<Item = Option<Arn<'_>>> {
        self.source_queue_arns.as_deref().unwrap_or_default().iter().map(|arn| queue_arn(arn))
    }

    async fn allows(&self, call: &Call<'_>, project: &Project<'_>, source: &QueueName) -> Result<bool> {
        let named: Vec<_> = self.sources().flatten().filter(|arn| arn.name == source.as_str()).collect();
        for arn in named {
            if call.is_account_of(project, arn.account).await? {
                return Ok(true);
            }
        }
        Ok(self.redrive_permission == "allowAll")
    }
}

/// The policy as it is kept.
pub fn checked_allow_policy(text: &str) -> Result<String> {
    let refuse = |reason: &str| {
        Fault::bad_value(
            ALLOW_POLICY,
            text,
            format_args!("Amazon SQS can't create the redrive allow policy. {reason}"),
        )
    };
    let policy: AllowPolicy =
        parse(text).ok_or_else(|| refuse("It must be a JSON map with a redrivePermission."))?;
    let reason = match (policy.redrive_permission.as_str(), policy.sources().len()) {
        ("byQueue", 0) => {
            "When you specify the byQueue permission type, you must also specify one or more sourceQueueArns values."
        }
        ("byQueue", count) if count > SOURCES_MAX => "You can specify up to 10 sourceQueueArns values.",
        ("byQueue", _) if policy.sources().any(|arn| arn.is_none()) => "Invalid value for sourceQueueArns.",
        ("allowAll" | "denyAll", 1..) => "Only the byQueue permission type takes sourceQueueArns values.",
        ("byQueue" | "allowAll" | "denyAll", _) => return Ok(json!(policy).to_string()),
        _ => return Err(Fault::invalid_attribute(ALLOW_POLICY)),
    };
    Err(refuse(reason))
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    (text.len() <= POLICY_BYTES_MAX).then(|| serde_json::from_str(text).ok())?
}
