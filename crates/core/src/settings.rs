use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{check_length, check_range};
use crate::limits::*;
use crate::setting::Kind::*;
use crate::setting::{Setting, SettingValue, UNBOUNDED, declare_settings};
use crate::subscription::one_or_many;
use crate::{
    Backoff, Error, FieldError, QueueName, QueueType, Result, ScheduleSpec, Secret, SubscriptionSpec,
};

pub(crate) const MAX_RECEIVES_DEFAULT: u32 = 5;
/// The key of a queue's policy in [`Settings::sqs`].
pub const SQS_POLICY: &str = "Policy";

const STANDARD: &[QueueType] = &[QueueType::Standard];
const FIFO: &[QueueType] = &[QueueType::Fifo];
/// Those that keep their messages.
const KEEPING: &[QueueType] = &[QueueType::Standard, QueueType::Fifo];

declare_settings! {
    pub struct Settings {
        #[schema(required)]
        pub tags: BTreeMap<String, String>,
        /// SQS or SNS attributes that mean nothing to a store, such as policies. The HTTP API leaves them out.
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        #[schema(ignore)]
        pub sqs: BTreeMap<String, String>,
    }

    /// What a request says of a queue: all that it leaves out stays as it is, or takes its default. A null for
    /// `deadLetterQueue` or `maxReceives` removes both, but beside a `deadLetterQueue` it asks for the default number.
    pub struct QueueSpec {
        /// Needed to create a queue. It cannot be changed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub name: Option<QueueName>,
        /// It cannot be changed. A name that ends in `.fifo` implies `fifo`, and one that ends in `.topic` implies `broadcast`.
        #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
        pub kind: Option<QueueType>,
        /// Merged into the queue's tags; a null value removes its key.
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        pub tags: BTreeMap<String, Option<String>>,
        /// Sets the retention of the archive. Without an `archiveQueue`, it makes one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub archive_retention_seconds: Option<u32>,
        /// These five are for `start --queues`, not for requests: see [`Self::take_subscriptions`].
        #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
        #[schema(ignore)]
        pub webhook: Vec<String>,
        #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
        #[schema(ignore)]
        pub ws: Vec<String>,
        #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
        #[schema(ignore)]
        pub header: Vec<Secret>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        #[schema(ignore)]
        pub subscriptions: Vec<SubscriptionSpec>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        #[schema(ignore)]
        pub schedules: Vec<ScheduleSpec>,
    }

    settings {
        /// How long a claim lasts.
        visibility_timeout_seconds: u32 = 30,
            Setting::new("Visibility timeout", Duration).flag("visibility-timeout").range(0..=VISIBILITY_SECONDS_MAX);
        /// How long after its send a message expires.
        retention_seconds: Option<u32> = None,
            Setting::new("Retention", Duration).flag("retention").range(MINUTE_SECONDS..=UNBOUNDED).unset("keep");
        /// How long a new message waits before it is ready.
        delay_seconds: u32 = 0,
            Setting::new("Delay", Duration).flag("delay").range(0..=DELAY_SECONDS_MAX).only_on(KEEPING);
        /// How long a receive waits for a message.
        wait_seconds: u32 = 0,
            Setting::new("Receive wait", Duration).flag("wait").range(0..=WAIT_SECONDS_MAX).used_on(KEEPING);
        /// Where a message goes when its receives are used up.
        dead_letter_queue: Option<QueueName> = None,
            Setting::new("Dead-letter queue", Queue).flag("dead-letter-queue").only_on(KEEPING);
        /// How many claims make a message a dead letter. Alone, it makes a dead-letter queue; with one, it is 5
        /// unless given.
        max_receives: Option<u32> = None,
            Setting::new("Max receives", Number).flag("max-receives").range(1..=MAX_RECEIVES_MAX);
        /// Where a message goes when it is acknowledged.
        archive_queue: Option<QueueName> = None,
            Setting::new("Archive", Queue).flag("archive-queue").only_on(KEEPING);
        /// How many messages may be in flight at once. Receives wait for room.
        max_in_flight: Option<u32> = None,
            Setting::new("Max in flight", Number).flag("max-in-flight").range(1..=IN_FLIGHT_CAP_MAX).only_on(KEEPING);
        /// The same for each named group.
        max_in_flight_per_group: Option<u32> = None,
            Setting::new("Max in flight per group", Number)
                .flag("max-in-flight-per-group").range(1..=IN_FLIGHT_CAP_MAX).only_on(STANDARD);
        /// How long a released message waits. It doubles with each failure.
        retry_delay: RetryDelay = RetryDelay { min_seconds: 10, max_seconds: 15 * MINUTE_SECONDS },
            Setting::new("Retry delay", DurationRange).flag("retry-delay").range(0..=DELAY_SECONDS_MAX);
        /// The largest message, with its attributes. A queue whose name ends in `.topic` starts with 256 KiB.
        max_message_bytes: u32 = MESSAGE_BYTES_MAX as u32,
            Setting::new("Max message size", Size).flag("max-message-size").range(1024..=MESSAGE_BYTES_MAX as u32);
        /// How long a deduplication ID is remembered.
        dedup_window_seconds: u32 = 5 * MINUTE_SECONDS,
            Setting::new("Deduplication window", Duration).flag("dedup-window").range(1..=DAY_SECONDS).only_on(FIFO);
        /// Where a deduplication ID counts.
        dedup_scope: DedupScope = DedupScope::Queue,
            Setting::new("Deduplicate within", Choice).flag("dedup-scope").choices(&["queue", "group"]).only_on(FIFO);
        /// Take a repeated body for a duplicate.
        content_dedup: bool = false,
            Setting::new("Deduplicate by content", Switch).flag("content-dedup").only_on(FIFO);
        /// Sends go on; nothing is handed out.
        paused: bool = false,
            Setting::new("Paused", Switch);
    }
}

/// How long a released message waits: it doubles with each failure, with jitter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RetryDelay {
    pub min_seconds: u32,
    pub max_seconds: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DedupScope {
    #[default]
    Queue,
    Group,
}

impl SettingValue for DedupScope {}

impl SettingValue for RetryDelay {
    fn check(&self, setting: &Setting) -> Result<(), FieldError> {
        self.min_seconds.check(setting).map_err(|error| error.under("minSeconds"))?;
        self.max_seconds.check(setting).map_err(|error| error.under("maxSeconds"))?;
        if self.min_seconds > self.max_seconds {
            return Err(FieldError::new("maxSeconds", "the longest delay cannot be shorter than the first"));
        }
        Ok(())
    }
}

impl Settings {
    /// What a new queue has where nothing else is asked for. A topic takes what SNS would.
    pub fn for_new(name: &QueueName) -> Self {
        let usual = Self::default();
        if name.has_topic_suffix() {
            Self { max_message_bytes: TOPIC_MESSAGE_BYTES_DEFAULT, ..usual }
        } else {
            usual
        }
    }

    /// Stores call this before they keep settings.
    pub fn check(&self, name: &QueueName, kind: QueueType) -> Result<()> {
        if name.is_fifo_topic() {
            // It has a FIFO queue's deduplication, and the rest of a broadcast queue's settings.
            let Self { dedup_window_seconds, dedup_scope, content_dedup, .. } = Self::default();
            Self { dedup_window_seconds, dedup_scope, content_dedup, ..self.clone() }
                .check_declared(Some(kind))?;
        }
        self.check_declared(Some(kind).filter(|_| !name.is_fifo_topic()))?;
        // On a broadcast queue the number is for the backlogs, which have dead-letter queues of their own.
        if kind != QueueType::Broadcast && self.dead_letter_queue.is_some() != self.max_receives.is_some() {
            let problem = "a dead-letter queue and a number of receives are set, or removed, together";
            return Err(FieldError::new("deadLetterQueue", problem).into());
        }
        self.check_tags().map_err(|error| error.in_field("tags"))?;
        let sqs_bytes = self.sqs.iter().map(|(name, value)| name.len() + value.len()).sum();
        check_range("the size of a queue's SQS attributes", sqs_bytes, 0..=DOCUMENT_BYTES_MAX)
    }

    fn check_tags(&self) -> Result<()> {
        check_range("the number of tags", self.tags.len(), 0..=TAGS_MAX)?;
        self.tags.iter().try_for_each(|(key, value)| {
            check_length("a tag's key", key, 1..=TAG_KEY_CHARS_MAX)?;
            check_length("a tag's value", value, 0..=TAG_VALUE_CHARS_MAX)
        })
    }

    /// The size of the parts that have no fixed one.
    pub fn text_bytes(&self) -> u64 {
        self.tags.iter().chain(&self.sqs).map(|(key, value)| (key.len() + value.len()) as u64).sum()
    }

    /// Only native requests meet this rule: AWS accepts such a delay, so an SQS request may set one.
    pub(crate) fn check_outlives_delay(&self, seconds: u32, blamed: &str) -> Result<()> {
        let Some(retention) = self.retention_seconds.filter(|retention| seconds > *retention) else {
            return Ok(());
        };
        let error = Error::invalid(format!(
            "a delay of {seconds} s is longer than the queue's retention of {retention} s, \
             so the message would expire unseen"
        ));
        let problem = "the delay is longer than the queue's retention, so a message would expire unseen";
        Err(error.with_field(FieldError::new(blamed, problem)))
    }
}

impl RetryDelay {
    /// The wait after the `failures`th failure: `min` doubled for each earlier one, less up to a fifth by
    /// `jitter` (0 to 1), and never outside `min..=max`.
    pub fn millis(self, failures: u32, jitter: f64) -> u64 {
        let seconds = |count: u32| std::time::Duration::from_secs(count.into());
        // From a minimum of zero, the first retry is at once and the doubling starts at a second.
        let (first, doublings) = match self.min_seconds {
            0 if failures > 1 => (1, failures - 2),
            min => (min, failures.saturating_sub(1)),
        };
        let full = Backoff::doubled(seconds(first), doublings, seconds(self.max_seconds)).as_millis() as u64;
        (full - (full as f64 * jitter / 5.0) as u64).max(u64::from(self.min_seconds) * 1000)
    }
}

impl QueueSpec {
    /// Whether applying this to `current` names a dead-letter queue that the caller has to make.
    pub fn implies_dead_letter_queue(&self, current: &Settings) -> bool {
        self.max_receives.flatten().is_some()
            && self.dead_letter_queue.is_none()
            && current.dead_letter_queue.is_none()
    }

    /// The checked settings of the queue `name` once this is laid over `current`.
    pub fn apply(&self, name: &QueueName, kind: QueueType, current: &Settings) -> Result<Settings> {
        if self.name.as_ref().is_some_and(|asked| asked != name) {
            return Err(Error::invalid("a queue's name cannot be changed").in_field("name"));
        }
        if self.kind.is_some_and(|asked| asked != kind) {
            return Err(Error::invalid(format!(
                "\"{name}\" is a {kind} queue, and its type cannot be changed"
            ))
            .in_field("type"));
        }
        if !(self.webhook.is_empty() && self.ws.is_empty() && self.header.is_empty()) {
            return Err(Error::invalid(
                "webhook, ws and header are for `ackq start --queues`; make a subscription instead",
            ));
        }
        if !(self.subscriptions.is_empty() && self.schedules.is_empty()) {
            return Err(Error::invalid(
                "subscriptions and schedules are for `ackq start --queues`; make each through its own route",
            ));
        }
        let is_broadcast = kind == QueueType::Broadcast;
        let dead_letter_queue = if self.implies_dead_letter_queue(current) && !is_broadcast {
            Some(
                name.dead_letter_name(kind == QueueType::Fifo)
                    .map_err(|error| error.in_field("maxReceives"))?,
            )
        } else {
            let kept = || current.dead_letter_queue.clone().filter(|_| self.max_receives != Some(None));
            self.dead_letter_queue.clone().unwrap_or_else(kept)
        };
        if self.dead_letter_queue.is_some() && dead_letter_queue.as_ref() == Some(name) {
            return Err(
                Error::invalid("a queue cannot be its own dead-letter queue").in_field("deadLetterQueue")
            );
        }
        let kept_max_receives = current.max_receives.filter(|_| is_broadcast || dead_letter_queue.is_some());
        let max_receives = self.max_receives.unwrap_or(kept_max_receives);
        let max_receives = max_receives.or(dead_letter_queue.as_ref().map(|_| MAX_RECEIVES_DEFAULT));
        let mut tags = current.tags.clone();
        for (key, value) in &self.tags {
            match value {
                Some(value) => tags.insert(key.clone(), value.clone()),
                None => tags.remove(key),
            };
        }
        let archive_queue = self.archive_queue(name, kind, current)?;
        let settings =
            Settings { dead_letter_queue, max_receives, archive_queue, tags, ..current.with(self) };
        settings.check(name, kind)?;
        if self.delay_seconds.is_some() || self.retention_seconds.is_some() {
            let blamed = if self.delay_seconds.is_some() { "delaySeconds" } else { "retentionSeconds" };
            settings.check_outlives_delay(settings.delay_seconds, blamed)?;
        }
        Ok(settings)
    }

    fn archive_queue(
        &self,
        name: &QueueName,
        kind: QueueType,
        current: &Settings,
    ) -> Result<Option<QueueName>> {
        const RETENTION: &str = "archiveRetentionSeconds";
        let named = self.archive_queue.clone().unwrap_or_else(|| current.archive_queue.clone());
        if named.as_ref() == Some(name) {
            return Err(Error::invalid("a queue cannot be its own archive").in_field("archiveQueue"));
        }
        let Some(seconds) = self.archive_retention_seconds else { return Ok(named) };
        check_range(RETENTION, seconds, MINUTE_SECONDS..=UNBOUNDED)?;
        if kind == QueueType::Broadcast {
            return Err(FieldError::new(RETENTION, "it is for standard and FIFO queues only").into());
        }
        if self.archive_queue == Some(None) {
            return Err(FieldError::new(RETENTION, "it cannot be set while the archive is removed").into());
        }
        let implied =
            || name.archive_name(kind == QueueType::Fifo).map_err(|error| error.in_field(RETENTION));
        named.map_or_else(implied, Ok).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(spec: QueueSpec, current: &Settings) -> Result<Settings> {
        spec.apply(&"jobs".parse().unwrap(), QueueType::Standard, current)
    }

    #[test]
    fn the_dead_letter_settings_imply_each_other() {
        let made =
            apply(QueueSpec { max_receives: Some(Some(3)), ..Default::default() }, &Settings::default())
                .unwrap();
        assert_eq!((made.dead_letter_queue.clone(), made.max_receives), ("jobs-dead".parse().ok(), Some(3)));

        let named = QueueSpec { dead_letter_queue: Some("failed".parse().ok()), ..Default::default() };
        assert_eq!(apply(named.clone(), &Settings::default()).unwrap().max_receives, Some(5));
        assert_eq!(apply(named, &made).unwrap().max_receives, Some(3));

        let removed =
            apply(QueueSpec { dead_letter_queue: Some(None), ..Default::default() }, &made).unwrap();
        assert_eq!(removed, Settings::default());
        assert_eq!(apply(QueueSpec { max_receives: Some(None), ..Default::default() }, &made), Ok(removed));
    }

    #[test]
    fn a_setting_that_a_stored_definition_lacks_has_its_default() {
        let read: Settings = serde_json::from_str(r#"{"delaySeconds": 7}"#).unwrap();
        assert_eq!(read, Settings { delay_seconds: 7, ..Settings::default() });
    }

    #[test]
    fn each_declaration_agrees_with_its_field() {
        let defaults = serde_json::json!(Settings::default());
        for setting in Settings::declared() {
            assert_eq!(defaults.get(&setting.name), Some(&setting.default), "{}", setting.name);
            for choice in setting.choices {
                serde_json::from_value::<QueueSpec>(serde_json::json!({ &setting.name: choice })).unwrap();
            }
        }
    }

    #[test]
    fn a_refusal_names_its_field_and_its_bounds() {
        for (json, field, bounds) in [
            (r#"{"waitSeconds":21}"#, "waitSeconds", (Some(0), Some(20))),
            (r#"{"retentionSeconds":59}"#, "retentionSeconds", (Some(60), None)),
            (r#"{"maxReceives":0}"#, "maxReceives", (Some(1), Some(1_000_000))),
            (r#"{"retryDelay":{"minSeconds":2,"maxSeconds":1}}"#, "retryDelay.maxSeconds", (None, None)),
            (r#"{"dedupScope":"group"}"#, "dedupScope", (None, None)),
            (r#"{"tags":{"":"a"}}"#, "tags", (None, None)),
        ] {
            let error = apply(serde_json::from_str(json).unwrap(), &Settings::default()).unwrap_err();
            let blamed = error.field.unwrap();
            assert_eq!((blamed.field.as_str(), (blamed.min, blamed.max)), (field, bounds));
        }
    }

    #[test]
    fn a_delay_may_not_outlast_the_retention() {
        let spec =
            QueueSpec { delay_seconds: Some(61), retention_seconds: Some(Some(60)), ..Default::default() };
        assert!(apply(spec, &Settings::default()).unwrap_err().message.contains("retention"));
    }

    #[test]
    fn the_retry_delay_doubles_inside_its_bounds() {
        let delay = RetryDelay { min_seconds: 10, max_seconds: 60 };
        assert_eq!([1, 2, 3, 4, 999].map(|n| delay.millis(n, 0.0)), [10_000, 20_000, 40_000, 60_000, 60_000]);
        assert_eq!([1, 2, 999].map(|n| delay.millis(n, 1.0)), [10_000, 16_000, 48_000]);
        let eager = RetryDelay { min_seconds: 0, max_seconds: 3 };
        assert_eq!([1, 2, 3, 4].map(|n| eager.millis(n, 0.0)), [0, 1000, 2000, 3000]);
    }
}
