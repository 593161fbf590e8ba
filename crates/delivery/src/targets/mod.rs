//! The targets. A constructor checks all that it is given and opens nothing, so it also serves to validate.

mod command;
mod headers;
mod signature;
mod sns;
mod webhook;
mod websocket;
mod workflow;

use std::time::Duration;

use ackq_core::Result;
pub use command::Command;
use http::HeaderMap;
pub use signature::SigningKey;
pub use sns::{
    SNS_MESSAGE_ID, SNS_MESSAGE_TYPE, SNS_RAW_DELIVERY, SNS_SUBSCRIPTION_ARN, SNS_TOPIC_ARN, SnsWebhook,
};
pub use webhook::Webhook;
pub use websocket::WebSocket;
pub use workflow::{Workflow, WorkflowSpec};

use crate::net::{Address, Dialer};

/// Where a target on the network is, and how it is reached. It holds secrets, and so has no `Debug`.
#[derive(Clone)]
pub struct Endpoint {
    /// A user and password in it become basic authentication.
    pub url: String,
    /// Names and values, for each request or handshake.
    pub headers: Vec<(String, String)>,
    /// How long the peer may take over one message.
    pub timeout: Duration,
    pub dialer: Dialer,
}

impl Endpoint {
    fn check(&self, schemes: [&str; 2]) -> Result<(Address, HeaderMap)> {
        let address = Address::parse(&self.url, schemes)?;
        self.dialer.admit(&address)?;
        let headers = headers::fixed(&self.headers, &address).map_err(|error| error.in_field("headers"))?;
        Ok((address, headers))
    }
}

/// JSON is passed on as such; anything else is text.
fn is_json(body: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(body).is_ok()
}
