//! The arguments that name a subscription and describe it.

use std::path::{Path, PathBuf};

use ackq_core::limits::FILTER_POLICY_BYTES_MAX;
use ackq_core::{FilterScope, QueueName, Secret, SnsDelivery, SubscriptionName, SubscriptionSpec};
use ackq_delivery::net::read_pem;
use ackq_worker::parse_json;
use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::Value;

use crate::commands::declared::Flags;
use crate::failure::usage;
use crate::input::read_file;
use crate::values;

/// With room for its layout and comments, which are not sent.
const FILTER_FILE_BYTES_MAX: usize = 4 * FILTER_POLICY_BYTES_MAX;

#[derive(Args)]
pub struct Which {
    /// The queue's name or ID
    queue: String,
    /// The subscription's name
    #[arg(value_name = "NAME")]
    subscription: String,
}

impl Which {
    pub fn names(&self) -> Result<(QueueName, SubscriptionName)> {
        Ok((self.queue.parse().map_err(usage)?, self.subscription.parse().map_err(usage)?))
    }
}

#[derive(Args)]
pub struct SubscriptionFlags {
    /// POST each message to this http or https URL
    #[arg(long, value_name = "URL", group = "target", help_heading = "Target")]
    webhook: Option<String>,
    /// Send each message to this ws or wss URL
    #[arg(long, value_name = "URL", group = "target", help_heading = "Target")]
    ws: Option<String>,
    /// Start a Temporal workflow of this type for each message
    #[arg(long, value_name = "TYPE", group = "target", help_heading = "Target")]
    workflow: Option<String>,
    /// Put each message into this queue
    #[arg(long, value_name = "QUEUE", group = "target", help_heading = "Target")]
    to_queue: Option<String>,
    /// Stand in for SNS's subscription of this address. No mail is sent, so it stays pending
    #[arg(long, value_name = "ADDRESS", group = "target", help_heading = "Target")]
    email: Option<String>,
    /// Stand in for SNS's subscription of this number. No text is sent: copies wait in the backlog
    #[arg(long, value_name = "NUMBER", group = "target", help_heading = "Target")]
    sms: Option<String>,
    /// Copy only the messages that pass this filter policy, such as {"kind": ["order"]}
    #[arg(long, value_name = "JSON|@FILE", help_heading = "Filter")]
    filter: Option<String>,
    /// What the filter looks at; a body must be a JSON object [default: attributes]
    #[arg(long, value_name = "attributes|body", value_parser = values::word::<FilterScope>, help_heading = "Filter")]
    filter_scope: Option<FilterScope>,
    /// Temporal's HTTP API, such as http://127.0.0.1:7243
    #[arg(long, value_name = "URL", help_heading = "Workflow")]
    temporal: Option<String>,
    /// The task queue that the workflow's workers poll
    #[arg(long, value_name = "NAME", help_heading = "Workflow")]
    task_queue: Option<String>,
    /// Temporal's namespace [default: default]
    #[arg(long, value_name = "NAME", help_heading = "Workflow")]
    namespace: Option<String>,
    /// Deliver a broadcast queue's messages to a webhook or a queue as SNS does. It cannot be added later
    #[arg(long, value_name = "envelope|raw", value_parser = values::word::<SnsDelivery>, help_heading = "Delivery")]
    sns: Option<SnsDelivery>,
    /// Sign a webhook's requests with this: whsec_ and base 64 [default: made, and printed once]
    #[arg(long, allow_hyphen_values = true, help_heading = "Delivery")]
    secret: Option<String>,
    /// Send this header; repeatable. Its value is never shown again
    #[arg(long, value_name = "'NAME: VALUE'", help_heading = "Delivery")]
    header: Vec<String>,
    /// Present the certificate in this PEM file to the target
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    client_cert: Option<PathBuf>,
    /// Its key, which the server keeps and never shows [default: in the certificate's file]
    #[arg(long, value_name = "FILE", requires = "client_cert", help_heading = "TLS")]
    client_key: Option<PathBuf>,
    /// Trust only the authorities in this PEM file for the target [default: the server's]
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    target_ca: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Delivery")]
    declared: Flags<SubscriptionSpec>,
}

impl SubscriptionFlags {
    pub fn into_spec(self) -> Result<SubscriptionSpec> {
        let lines: Vec<_> = self.header.into_iter().map(Secret).collect();
        Ok(SubscriptionSpec {
            webhook: self.webhook,
            ws: self.ws,
            workflow: self.workflow,
            temporal: self.temporal,
            task_queue: self.task_queue,
            namespace: self.namespace,
            to_queue: self.to_queue,
            email: self.email,
            sms: self.sms,
            sns: self.sns,
            filter: self.filter.as_deref().map(filter_in).transpose()?.map(Some),
            filter_scope: self.filter_scope,
            secret: self.secret.map(Secret),
            headers: SubscriptionSpec::parse_headers(&lines).map_err(usage)?,
            client_cert: pem_in(self.client_cert)?,
            client_key: pem_in(self.client_key)?,
            target_ca: pem_in(self.target_ca)?,
            ..*self.declared.0
        })
    }
}

fn filter_in(argument: &str) -> Result<Value> {
    const SHAPE: &str = r#"a JSON object, such as {"kind":["order"]}"#;
    let Some(path) = argument.strip_prefix('@') else {
        return parse_filter("--filter", argument)
            .map_err(|error| usage(format!("{error}\nIt takes @FILE or {SHAPE}.")));
    };
    parse_filter(path, &read_file(Path::new(path), FILTER_FILE_BYTES_MAX)?)
        .map_err(|error| anyhow!("{error}\nIt must hold {SHAPE}."))
}

/// A null or an empty text is often what a script failed to find, and must not pass for no filter.
fn parse_filter(origin: &str, text: &str) -> Result<Value> {
    match parse_json(origin, text)? {
        policy @ Value::Object(_) => Ok(policy),
        // SNS gives a policy as the text of an attribute.
        Value::String(text) => parse_filter(origin, &text),
        _ => Err(anyhow!("{origin} is not an object")),
    }
}

fn pem_in(path: Option<PathBuf>) -> Result<Option<Secret>> {
    path.map(|path| read_pem(&path).map(Secret).map_err(usage)).transpose()
}
