//! What requests and replies say of a subscription.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use utoipa::ToSchema;

use crate::limits::HOUR_SECONDS;
use crate::setting::Kind::*;
use crate::setting::{Setting, declare_settings};
use crate::{Error, FilterScope, QueueName, QueueSpec, Result, SubscriptionName, Timestamp};

/// Text that must stay out of logs and errors: it has no `Display`, and `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}

declare_settings! {
    /// How a subscription delivers, whatever its target.
    pub struct SubscriptionOptions {}

    /// What a request says of a subscription: all that it leaves out stays as it is, or takes its default.
    /// A new one needs one of `webhook`, `ws`, `workflow`, `toQueue`, `email` and `sms`, and keeps that kind of target.
    #[serde_with::skip_serializing_none]
    pub struct SubscriptionSpec {
        /// Needed to create a subscription. It cannot be changed.
        pub name: Option<SubscriptionName>,
        /// An `http` or `https` URL.
        pub webhook: Option<String>,
        /// A `ws` or `wss` URL.
        pub ws: Option<String>,
        /// A Temporal workflow's type. It needs `temporal` and `taskQueue`.
        pub workflow: Option<String>,
        /// The URL of the Temporal server.
        pub temporal: Option<String>,
        pub task_queue: Option<String>,
        /// `default` when left out.
        pub namespace: Option<String>,
        /// A queue's name or ID.
        pub to_queue: Option<String>,
        /// An address. No mail is sent, so the subscription stays pending.
        pub email: Option<String>,
        /// A phone number. No text is sent: copies wait in the backlog. A server that checks tokens refuses it.
        pub sms: Option<String>,
        /// Makes a webhook or a queue of a broadcast queue get what SNS would deliver. It can be changed, but not
        /// added later.
        pub sns: Option<SnsDelivery>,
        /// A filter policy in SNS's language, or its JSON as text. Only for a subscription that copies. Null removes it.
        #[serde(with = "serde_with::rust::double_option")]
        #[schema(value_type = Option<Object>)]
        pub filter: Option<Option<Value>>,
        /// `attributes` when left out.
        pub filter_scope: Option<FilterScope>,
        /// Takes a copy of each message instead of consuming it, as all do on a broadcast queue. It cannot be changed.
        pub copy: Option<bool>,
        /// Signs a webhook's requests. A new webhook without one is given one.
        pub secret: Option<Secret>,
        /// Merged into the subscription's headers; a null value removes its name. Values are never shown again.
        #[serde(deserialize_with = "header_map", skip_serializing_if = "BTreeMap::is_empty")]
        #[schema(value_type = BTreeMap<String, Option<String>>)]
        pub headers: BTreeMap<String, Option<Secret>>,
        /// In PEM, the certificate that is presented to the target. An empty text removes it and its key.
        pub client_cert: Option<Secret>,
        /// In PEM, its key, unless `clientCert` holds that too. The two are given together, and never shown again.
        pub client_key: Option<Secret>,
        /// In PEM, the authorities that are trusted for the target in place of the system's. An empty text removes them.
        pub target_ca: Option<Secret>,
    }

    settings {
        /// How many deliveries run at once; a FIFO group has one at a time. To a WebSocket or a queue, the default
        /// is 100.
        concurrency: u32 = 10,
            Setting::new("Concurrency", Number).flag("concurrency").range(1..=1000);
        /// The most deliveries to start in a second.
        rate_per_second: Option<u32> = None,
            Setting::new("Messages a second", Number).flag("rate").range(1..=1_000_000);
        /// How long the target may take over a message.
        timeout_seconds: u32 = 30,
            Setting::new("Timeout", Duration).flag("timeout").range(1..=HOUR_SECONDS);
        /// Messages wait, and none is delivered.
        paused: bool = false,
            Setting::new("Paused", Switch);
    }
}

impl SubscriptionOptions {
    pub fn check(&self) -> Result<()> {
        self.check_declared(None)
    }
}

/// What an SNS subscriber gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum SnsDelivery {
    /// The message inside a JSON object that names its topic.
    Envelope,
    Raw,
}

/// Where a subscription's messages go.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Destination {
    Webhook {
        webhook: String,
    },
    WebSocket {
        ws: String,
    },
    #[serde(rename_all = "camelCase")]
    Workflow {
        workflow: String,
        temporal: String,
        task_queue: String,
        namespace: String,
    },
    #[serde(rename_all = "camelCase")]
    Queue {
        to_queue: QueueName,
    },
    Email {
        email: String,
    },
    Sms {
        sms: String,
    },
}

impl Destination {
    /// The field of a request that gives its address.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Webhook { .. } => "webhook",
            Self::WebSocket { .. } => "ws",
            Self::Workflow { .. } => "temporal",
            Self::Queue { .. } => "toQueue",
            Self::Email { .. } => "email",
            Self::Sms { .. } => "sms",
        }
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionReply {
    pub name: SubscriptionName,
    pub queue: QueueName,
    #[serde(flatten)]
    pub destination: Destination,
    pub copy: bool,
    /// Given if it delivers as SNS does.
    pub sns: Option<SnsDelivery>,
    #[schema(value_type = Option<Object>)]
    pub filter: Option<Value>,
    /// Given beside a filter.
    pub filter_scope: Option<FilterScope>,
    /// Only in the reply to the request that had the server make it.
    pub secret: Option<Secret>,
    /// Until when the secret before the last rotation signs too.
    pub previous_secret_until: Option<Timestamp>,
    /// Their names alone.
    pub headers: Vec<String>,
    /// Left out when false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_client_cert: bool,
    /// Left out when false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_target_ca: bool,
    #[serde(flatten)]
    pub options: SubscriptionOptions,
    /// Where a copying subscription's messages wait. Deleting the subscription deletes it, and its dead letters.
    pub backlog_queue: Option<QueueName>,
    /// The backlog's or, for a consuming subscription, the queue's own.
    pub dead_letter_queue: Option<QueueName>,
    pub status: SubscriptionStatus,
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionStatus {
    pub state: SubscriptionState,
    /// Messages that are still to be delivered, in any state.
    pub backlog: u64,
    pub dead_letters: u64,
    /// Since the server started.
    pub delivered: u64,
    /// Failed attempts since the server started.
    pub failed: u64,
    /// Messages that its filter did not take. The embedded store counts them since the server started.
    pub passed_over: u64,
    pub last_error: Option<String>,
    pub last_error_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum SubscriptionState {
    #[default]
    Running,
    Paused,
    /// Its target cannot be reached. Messages wait, and spend no attempts.
    Down,
    /// Its endpoint has not confirmed it, or has unsubscribed. It gets no copies.
    Pending,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionsReply {
    /// By name.
    pub subscriptions: Vec<SubscriptionReply>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RotateSecretRequest {
    /// Left out, the server makes one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
}

impl SubscriptionSpec {
    /// Reads lines of the form `Name: value`. A comma is part of its value.
    pub fn parse_headers(lines: &[Secret]) -> Result<BTreeMap<String, Option<Secret>>> {
        let mut headers = BTreeMap::<String, _>::new();
        for Secret(line) in lines {
            let (name, value) = line.split_once(':').ok_or_else(|| {
                Error::invalid("a header is written \"Name: value\", and one of these has no colon")
            })?;
            if headers.keys().any(|known| known.eq_ignore_ascii_case(name.trim())) {
                return Err(Error::invalid("two headers have the same name; join their values with a comma"));
            }
            headers.insert(name.trim().to_owned(), Some(Secret(value.trim().to_owned())));
        }
        Ok(headers)
    }
}

impl QueueSpec {
    /// Takes out `webhook`, `ws` and `header`, and gives the copying subscriptions that they stand for:
    /// `webhook`, `webhook-2` and so on, and the same for `ws`.
    pub fn take_subscriptions(&mut self) -> Result<Vec<SubscriptionSpec>> {
        let headers = SubscriptionSpec::parse_headers(&std::mem::take(&mut self.header))?;
        let mut specs = Vec::new();
        for (stem, urls) in [("webhook", &mut self.webhook), ("ws", &mut self.ws)] {
            for (url, number) in urls.drain(..).zip(1..) {
                let name = if number == 1 { stem.to_owned() } else { format!("{stem}-{number}") };
                let (webhook, ws) = if stem == "ws" { (None, Some(url)) } else { (Some(url), None) };
                let (name, headers) = (Some(name.parse()?), headers.clone());
                specs.push(SubscriptionSpec {
                    name,
                    webhook,
                    ws,
                    headers,
                    copy: Some(true),
                    ..Default::default()
                });
            }
        }
        if specs.is_empty() && !headers.is_empty() {
            return Err(Error::invalid("a header needs a webhook or a ws to be sent to"));
        }
        Ok(specs)
    }
}

/// The parser's own complaint would quote the value.
fn header_map<'de, D: Deserializer<'de>>(source: D) -> Result<BTreeMap<String, Option<Secret>>, D::Error> {
    BTreeMap::deserialize(source)
        .map_err(|_| de::Error::custom("it must be an object of names and text values"))
}

pub(crate) fn one_or_many<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    source: D,
) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "it must be text, or a list of texts")]
    enum Given<T> {
        One(T),
        Many(Vec<T>),
    }
    Ok(match Given::deserialize(source)? {
        Given::One(one) => vec![one],
        Given::Many(many) => many,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queues_urls_become_named_copying_subscriptions() {
        let text = r#"{"webhook":["http://a","http://b"],"ws":"ws://c","header":["Accept: a, b:c"]}"#;
        let mut queue: QueueSpec = serde_json::from_str(text).unwrap();
        let specs = queue.take_subscriptions().unwrap();
        let names: Vec<_> = specs.iter().map(|spec| spec.name.as_ref().unwrap().as_str()).collect();
        assert_eq!(names, ["webhook", "webhook-2", "ws"]);
        assert_eq!(specs[2].headers["Accept"], Some(Secret("a, b:c".into())));
        assert_eq!(queue, QueueSpec::default());
    }

    #[test]
    fn no_complaint_quotes_a_header() {
        let misplaced = serde_json::from_str::<SubscriptionSpec>(r#"{"headers":"Key: hunter2"}"#);
        let unsplit = SubscriptionSpec::parse_headers(&[Secret("Key hunter2".into())]);
        assert!(!format!("{:?} {:?}", misplaced.unwrap_err(), unsplit.unwrap_err()).contains("hunter2"));
    }
}
