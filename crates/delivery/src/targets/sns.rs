//! An HTTP endpoint that expects Amazon SNS's requests, and is retried as SNS would.

use std::time::Duration;

use ackq_core::{Attribute, Result};
use async_trait::async_trait;
use http::header::{ACCEPT_ENCODING, USER_AGENT};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::{Endpoint, headers};
use crate::net::http::Poster;
use crate::{Delivery, Outcome, Target};

pub const SNS_MESSAGE_TYPE: &str = "x-amz-sns-message-type";
pub const SNS_MESSAGE_ID: &str = "x-amz-sns-message-id";
pub const SNS_TOPIC_ARN: &str = "x-amz-sns-topic-arn";
pub const SNS_SUBSCRIPTION_ARN: &str = "x-amz-sns-subscription-arn";
pub const SNS_RAW_DELIVERY: &str = "x-amz-sns-rawdelivery";

/// Posts each message's body. Its attributes that are named as SNS's headers become those.
pub struct SnsWebhook {
    poster: Poster,
    headers: HeaderMap,
    content_type: HeaderValue,
    retry_delays: Vec<Duration>,
}

impl SnsWebhook {
    /// A message is rejected once it has failed after the last of `retry_delays`.
    pub fn new(endpoint: Endpoint, content_type: &str, retry_delays: Vec<Duration>) -> Result<Self> {
        let (address, mut headers) = endpoint.check(["http", "https"])?;
        headers.insert(USER_AGENT, HeaderValue::from_static("Amazon Simple Notification Service Agent"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip,deflate"));
        let poster = Poster::new(address, &headers, endpoint.timeout, endpoint.dialer);
        Ok(Self { poster, headers, content_type: headers::value(content_type), retry_delays })
    }
}

#[async_trait]
impl Target for SnsWebhook {
    async fn deliver(&self, delivery: &Delivery) -> Outcome {
        if let Some(reason) = delivery.flaw.clone() {
            return Outcome::Rejected { reason };
        }
        let mut headers = self.headers.clone();
        headers.entry(http::header::CONTENT_TYPE).or_insert_with(|| self.content_type.clone());
        for name in [SNS_MESSAGE_TYPE, SNS_MESSAGE_ID, SNS_TOPIC_ARN, SNS_SUBSCRIPTION_ARN, SNS_RAW_DELIVERY]
        {
            if let Some(text) = delivery.attributes.get(name).and_then(Attribute::text) {
                headers.insert(name, headers::value(text));
            }
        }
        if let Some(text) = &delivery.traceparent {
            headers.insert("traceparent", headers::value(text));
        }
        let uri = self.poster.address().uri.clone();
        let (failure, may_pass) = match self.poster.post(uri, headers, delivery.bytes().clone()).await {
            Ok(reply) if reply.status.is_success() => return Outcome::Delivered,
            Ok(reply) => {
                let may_pass =
                    reply.status.is_server_error() || reply.status == StatusCode::TOO_MANY_REQUESTS;
                (self.poster.refusal(reply), may_pass)
            }
            Err(outcome) => (outcome, true),
        };
        let (Outcome::Down { reason, .. } | Outcome::Failed { reason, .. } | Outcome::Rejected { reason }) =
            failure
        else {
            return failure;
        };
        match self.retry_delays.get(delivery.attempt.saturating_sub(1) as usize).filter(|_| may_pass) {
            Some(&delay) => Outcome::Failed { reason, retry_after: Some(delay) },
            None => Outcome::Rejected { reason },
        }
    }

    /// The delivery policy alone sets the pace.
    fn has_one_destination(&self) -> bool {
        false
    }
}
