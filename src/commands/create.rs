//! `ackq create`.

use std::time::Duration;

use ackq_client::QueueReply;
use ackq_core::{QueueName, QueueSpec, QueueType, Secret, Settings, SubscriptionReply, SubscriptionSpec};
use ackq_delivery::net::{Dialer, Policy};
use ackq_delivery::targets::{Endpoint, WebSocket, Webhook};
use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::declared::{blame_flags, misused_flag};
use super::losses::confirm_archive_retention;
use super::settings::{SettingFlags, describe};
use super::subscriptions::show;
use crate::cli::QueueArg;
use crate::context::Context;
use crate::failure::usage;
use crate::output::note;
use crate::values;

pub const EXAMPLES: &str = "\
ackq create jobs --max-receives 3 --visibility-timeout 5m
ackq create imports --max-in-flight-per-group 5 --archive 7d
ackq create orders.fifo --content-dedup --tag team=shop
ackq create events --broadcast
ackq create payments.fifo.topic --content-dedup
ackq create alerts --webhook https://chat.example/hook --header 'Authorization: Bearer 123'";

#[derive(Args)]
pub struct Create {
    #[command(flatten)]
    queue: QueueArg,
    /// The queue's type; a name that ends in .fifo implies fifo, and one that ends in .topic broadcast [default: standard]
    #[arg(long = "type", value_name = "standard|fifo|broadcast", value_parser = values::word::<QueueType>)]
    kind: Option<QueueType>,
    /// Short for --type fifo
    #[arg(long, conflicts_with = "kind")]
    fifo: bool,
    /// Short for --type broadcast: it keeps nothing, and gives each message to every reader and subscription
    #[arg(long, conflicts_with_all = ["kind", "fifo"])]
    broadcast: bool,
    /// POST a copy of each message to this URL; repeatable. Without a type, it implies --broadcast
    #[arg(long, value_name = "URL")]
    webhook: Vec<String>,
    /// Send a copy of each message to this WebSocket; repeatable. Without a type, it implies --broadcast
    #[arg(long, value_name = "URL")]
    ws: Vec<String>,
    /// A header for every --webhook and --ws; repeatable. Its value is never shown again
    #[arg(long, value_name = "'NAME: VALUE'")]
    header: Vec<String>,
    /// Shorten the retention of an archive that exists without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    settings: SettingFlags,
}

#[derive(Serialize)]
struct Created {
    #[serde(flatten)]
    queue: QueueReply,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subscriptions: Vec<SubscriptionReply>,
}

impl Create {
    pub async fn run(self, Context { client, printer, .. }: &Context) -> Result<()> {
        let name: QueueName = self.queue.as_str().parse()?;
        let mut spec = QueueSpec {
            kind: self
                .kind
                .or(self.fifo.then_some(QueueType::Fifo))
                .or(self.broadcast.then_some(QueueType::Broadcast)),
            webhook: self.webhook,
            ws: self.ws,
            header: self.header.into_iter().map(Secret).collect(),
            ..self.settings.into_spec()?
        };
        let wanted = spec.take_subscriptions().map_err(usage)?;
        wanted.iter().try_for_each(check)?;
        if !wanted.is_empty() && spec.kind.is_none() && !(name.has_fifo_suffix() || name.has_topic_suffix()) {
            spec.kind = Some(QueueType::Broadcast);
            note(
                "--webhook and --ws imply --broadcast, so the queue itself keeps nothing; --type says otherwise.",
            );
        }
        // Repeated, a creation changes nothing.
        if spec.archive_retention_seconds.is_some() && client.queue(name.as_str()).await.is_err() {
            let kind = QueueType::for_new_queue(&name, spec.kind).map_err(misused_flag)?;
            confirm_archive_retention(client, (&name, kind, &Settings::default()), &spec, self.yes).await?;
        }

        let (queue, is_new) = client.create_queue(name.as_str(), spec).await.map_err(blame_flags)?;
        printer.remark(if is_new { format!("Created {name}.") } else { format!("{name} exists already.") });
        let mut created = Created { queue, subscriptions: Vec::new() };
        let subscribing = async {
            for spec in &wanted {
                created.subscriptions.push(client.create_subscription(name.as_str(), spec).await?.0);
            }
            Ok(())
        };
        let outcome = subscribing.await;

        // Even after a failure, since the secrets of those that were made cannot be had again.
        let parts =
            created.subscriptions.iter().map(|subscription| format!("\n{}", show::describe(subscription)));
        printer.one(&created, describe(&created.queue) + &parts.collect::<String>())?;
        if created.subscriptions.iter().any(|subscription| subscription.secret.is_some()) {
            printer.remark(show::SECRET_SHOWN_ONCE);
        }
        outcome
            .map_err(|error| blame_flags(error).context(format!("{name} exists, but lacks a subscription")))
    }
}

/// Finds a bad URL or header before anything is made.
fn check(spec: &SubscriptionSpec) -> Result<()> {
    let header = |(name, value): (&String, &Option<Secret>)| Some((name.clone(), value.clone()?.0));
    let endpoint = |url: &String| Endpoint {
        url: url.clone(),
        headers: spec.headers.iter().filter_map(header).collect(),
        timeout: Duration::ZERO,
        dialer: Dialer::new(Policy::NotLinkLocal),
    };
    spec.webhook
        .iter()
        .try_for_each(|url| Webhook::new(endpoint(url), Vec::new()).map(drop))
        .map_err(usage)?;
    spec.ws.iter().try_for_each(|url| WebSocket::new(endpoint(url)).map(drop)).map_err(usage)
}
