//! SNS's delivery policies: how an HTTP subscription is retried, paced and labelled.

use std::time::Duration;

use ackq_core::limits::{HOUR_SECONDS, SNS_ATTEMPTS_MAX};
use ackq_core::{Error, Result, check_range, clipped, quoted};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The attribute's name, on a topic and on a subscription.
pub const DELIVERY_POLICY: &str = "DeliveryPolicy";
const CONTENT_TYPE_DEFAULT: &str = "text/plain; charset=UTF-8";
const CONTENT_TYPES: [&str; 2] = ["text/plain", "application/json"];
const RAW_CONTENT_TYPES: [&str; 10] = [
    "application/atom+xml",
    "application/octet-stream",
    "application/soap+xml",
    "application/x-www-form-urlencoded",
    "application/xhtml+xml",
    "application/xml",
    "text/css",
    "text/csv",
    "text/html",
    "text/xml",
];

/// A subscription's. It reads back with a null for each part that is unset.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct DeliveryPolicy {
    healthy_retry_policy: Option<Retries>,
    sickly_retry_policy: Option<Retries>,
    throttle_policy: Option<Throttle>,
    request_policy: Option<Request>,
    guaranteed: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct TopicDeliveryPolicy {
    http: Defaults,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Defaults {
    default_healthy_retry_policy: Option<Retries>,
    default_sickly_retry_policy: Option<Retries>,
    disable_subscription_overrides: bool,
    default_throttle_policy: Option<Throttle>,
    default_request_policy: Option<Request>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Retries {
    min_delay_target: Option<u32>,
    max_delay_target: Option<u32>,
    num_retries: Option<u32>,
    num_max_delay_retries: Option<u32>,
    num_no_delay_retries: Option<u32>,
    num_min_delay_retries: Option<u32>,
    backoff_function: Option<Backoff>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Backoff {
    #[default]
    Linear,
    Arithmetic,
    Geometric,
    Exponential,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Throttle {
    max_receives_per_second: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Request {
    header_content_type: String,
}

fn read<T: DeserializeOwned + Default>(text: Option<&str>) -> Result<T> {
    let parse =
        |text| serde_json::from_str(text).map_err(|error| Error::invalid(clipped(&error.to_string())));
    text.map_or(Ok(T::default()), parse)
}

fn to_text(policy: &impl Serialize) -> String {
    serde_json::to_string(policy).expect("a policy has only text for keys")
}

impl TopicDeliveryPolicy {
    pub fn parse(text: Option<&str>) -> Result<Self> {
        let policy: Self = read(text)?;
        DeliveryPolicy::default().under(&policy).check(false).map(|()| policy)
    }

    /// With every default filled in.
    pub fn effective_text(&self) -> String {
        let DeliveryPolicy { healthy_retry_policy, request_policy, .. } =
            DeliveryPolicy::default().under(self);
        let http = Defaults {
            default_healthy_retry_policy: healthy_retry_policy,
            default_request_policy: request_policy,
            ..self.http.clone()
        };
        to_text(&Self { http })
    }
}

impl DeliveryPolicy {
    pub fn parse(text: Option<&str>, is_raw: bool) -> Result<Self> {
        let policy: Self = read(text)?;
        policy.check(is_raw).map(|()| policy)
    }

    pub fn to_text(&self) -> String {
        to_text(self)
    }

    /// The policy in force: what this leaves unset is the topic's, or else the default.
    pub fn under(self, TopicDeliveryPolicy { http: topic }: &TopicDeliveryPolicy) -> Self {
        let own = if topic.disable_subscription_overrides { Self::default() } else { self };
        let retries = own.healthy_retry_policy.or(topic.default_healthy_retry_policy).unwrap_or_default();
        let request = own.request_policy.or(topic.default_request_policy.clone());
        Self {
            healthy_retry_policy: Some(retries.filled()),
            throttle_policy: own.throttle_policy.or(topic.default_throttle_policy),
            request_policy: request.or(Some(Request { header_content_type: CONTENT_TYPE_DEFAULT.into() })),
            ..own
        }
    }

    pub(crate) fn content_type(&self) -> &str {
        self.request_policy.as_ref().map_or(CONTENT_TYPE_DEFAULT, |request| &request.header_content_type)
    }

    pub(crate) fn rate_per_second(&self) -> Option<u32> {
        self.throttle_policy?.max_receives_per_second
    }

    pub(crate) fn retry_delays(&self) -> Vec<Duration> {
        let seconds = self.healthy_retry_policy.unwrap_or_default().delay_seconds();
        seconds.map(|seconds| Duration::from_secs(seconds.into())).collect()
    }

    fn check(&self, is_raw: bool) -> Result<()> {
        self.healthy_retry_policy.unwrap_or_default().check()?;
        check_range("maxReceivesPerSecond", self.rate_per_second().unwrap_or(1), 1..=1_000_000)?;
        let given = self.content_type().to_ascii_lowercase();
        let bare =
            given.strip_suffix("charset=utf-8").map_or(&*given, |rest| rest.trim_end_matches([';', ' ']));
        if CONTENT_TYPES.contains(&bare) || (is_raw && RAW_CONTENT_TYPES.contains(&bare)) {
            return Ok(());
        }
        let rule = if RAW_CONTENT_TYPES.contains(&bare) { "needs raw delivery" } else { "is not supported" };
        Err(Error::invalid(format!("the headerContentType {} {rule}", quoted(self.content_type()))))
    }
}

impl Retries {
    /// The least and the greatest delay.
    fn bounds(self) -> (u32, u32) {
        (self.min_delay_target.unwrap_or(20), self.max_delay_target.unwrap_or(20))
    }

    /// How many there are in all; and at once, at the least delay, and at the greatest.
    fn counts(self) -> (u32, [u32; 3]) {
        let phases = [self.num_no_delay_retries, self.num_min_delay_retries, self.num_max_delay_retries];
        (self.num_retries.unwrap_or(3), phases.map(Option::unwrap_or_default))
    }

    fn filled(self) -> Self {
        let ((least, greatest), (all, [at_once, at_least, at_greatest])) = (self.bounds(), self.counts());
        Self {
            min_delay_target: Some(least),
            max_delay_target: Some(greatest),
            num_retries: Some(all),
            num_max_delay_retries: Some(at_greatest),
            num_no_delay_retries: Some(at_once),
            num_min_delay_retries: Some(at_least),
            backoff_function: Some(self.backoff_function.unwrap_or_default()),
        }
    }

    fn check(self) -> Result<()> {
        let ((least, greatest), (all, phases)) = (self.bounds(), self.counts());
        check_range("maxDelayTarget", greatest, 1..=HOUR_SECONDS)?;
        check_range("minDelayTarget", least, 1..=greatest)?;
        check_range("numRetries", all, 0..=SNS_ATTEMPTS_MAX - 1)?;
        let phases = phases.into_iter().fold(0, u32::saturating_add);
        check_range(
            "the sum of numNoDelayRetries, numMinDelayRetries and numMaxDelayRetries",
            phases,
            0..=all,
        )?;
        check_range(
            "the total time of the retries, in seconds,",
            self.delay_seconds().sum(),
            0..=HOUR_SECONDS,
        )
    }

    /// AWS gives the four curves only as a picture. These have its ends and its order, from the slowest to rise.
    fn delay_seconds(self) -> impl Iterator<Item = u32> {
        let ((least, greatest), (all, [at_once, at_least, at_greatest])) = (self.bounds(), self.counts());
        let steps = all - at_once - at_least - at_greatest;
        let backing_off = (0..steps).map(move |step| {
            let (part, span) = (f64::from(step) / f64::from(steps.max(2) - 1), f64::from(greatest - least));
            let above_least = match self.backoff_function.unwrap_or_default() {
                Backoff::Linear => span * part,
                Backoff::Arithmetic => span * part * part,
                Backoff::Geometric => {
                    f64::from(least) * ((f64::from(greatest) / f64::from(least)).powf(part) - 1.0)
                }
                Backoff::Exponential => (span + 1.0).powf(part) - 1.0,
            };
            least + above_least.round() as u32
        });
        let same = |seconds, count: u32| std::iter::repeat_n(seconds, count as usize);
        same(0, at_once).chain(same(least, at_least)).chain(backing_off).chain(same(greatest, at_greatest))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn delays(retries: Value) -> Result<Vec<u64>> {
        let policy =
            DeliveryPolicy::parse(Some(&json!({ "healthyRetryPolicy": retries }).to_string()), false)?;
        Ok(policy.retry_delays().iter().map(Duration::as_secs).collect())
    }

    #[test]
    fn retries_go_through_their_four_phases() {
        assert_eq!(delays(json!({})), Ok(vec![20; 3]));
        for (function, middle) in [("linear", 51), ("arithmetic", 27), ("geometric", 14), ("exponential", 11)]
        {
            let retries = json!({
                "minDelayTarget": 2, "maxDelayTarget": 100, "numRetries": 7, "backoffFunction": function,
                "numNoDelayRetries": 2, "numMinDelayRetries": 1, "numMaxDelayRetries": 1,
            });
            assert_eq!(delays(retries), Ok(vec![0, 0, 2, 2, middle, 100, 100]));
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (retries, cause) in [
            (json!({"minDelayTarget": 21}), "minDelayTarget"),
            (json!({"numRetries": 101}), "numRetries"),
            (json!({"numNoDelayRetries": u32::MAX, "numMinDelayRetries": 1}), "the sum"),
            (json!({"numRetries": 100, "maxDelayTarget": 60}), "total time"),
            (json!({"numRetry": 1}), "numRetry"),
        ] {
            assert!(delays(retries).unwrap_err().message.contains(cause), "{cause}");
        }
    }

    #[test]
    fn a_subscription_has_its_topics_parts_unless_it_may_set_its_own() {
        let own =
            DeliveryPolicy::parse(Some(r#"{"throttlePolicy":{"maxReceivesPerSecond":1}}"#), false).unwrap();
        for (is_fixed, rate) in [(false, 1), (true, 9)] {
            let topic = json!({"http": {
                "defaultThrottlePolicy": {"maxReceivesPerSecond": 9},
                "defaultHealthyRetryPolicy": {"numRetries": 1},
                "disableSubscriptionOverrides": is_fixed,
            }});
            let policy = own.clone().under(&TopicDeliveryPolicy::parse(Some(&topic.to_string())).unwrap());
            assert_eq!((policy.rate_per_second(), policy.retry_delays().len()), (Some(rate), 1));
        }
    }
}
