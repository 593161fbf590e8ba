//! `ackq subscriptions`.

mod flags;
pub mod show;

use ackq_core::{
    Destination, Expected, FilterScope, Secret, SubscriptionReply, SubscriptionSpec, SubscriptionState,
};
use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use self::flags::{SubscriptionFlags, Which};
use super::declared::blame_flags;
use super::losses::{owned_queues, unless_yes};
use crate::cli::{QueueArg, examples};
use crate::context::Context;
use crate::failure::{one_value_each, usage};
use crate::output::{Printer, confirm, human, note};

pub const EXAMPLES: &str = "\
ackq subscriptions create orders billing --webhook https://billing.example/orders
ackq subscriptions list orders";

const CREATE_EXAMPLES: &str = r#"ackq subscriptions create orders billing --webhook https://billing.example/orders --header 'X-Key: 123'
ackq subscriptions create orders screen --copy --ws wss://screen.example/feed
ackq subscriptions create orders audit --copy --to-queue audit
ackq subscriptions create orders eu --copy --to-queue eu-orders --filter '{"region": ["eu"]}'
ackq subscriptions create events.topic jobs --to-queue jobs --sns envelope
ackq subscriptions create orders ship --workflow Ship --temporal http://127.0.0.1:7243 --task-queue shop"#;

const UPDATE_EXAMPLES: &str = "\
ackq subscriptions update orders billing --rate 50 --timeout 1m
ackq subscriptions update orders audit --filter @large.json --filter-scope body
ackq subscriptions update orders billing --webhook https://new.example/orders --remove-header X-Key";

#[derive(Subcommand)]
pub enum Subscriptions {
    /// Push a queue's messages to a webhook, a WebSocket, a workflow or another queue
    #[command(after_help = examples(CREATE_EXAMPLES))]
    Create {
        #[command(flatten)]
        which: Which,
        /// Take a copy of each new message, and leave the message itself in the queue
        #[arg(long)]
        copy: bool,
        #[command(flatten)]
        flags: SubscriptionFlags,
    },
    /// List a queue's subscriptions with their status
    #[command(after_help = examples("ackq subscriptions list orders"))]
    List(QueueArg),
    /// Show a subscription's settings and status
    #[command(after_help = examples("ackq subscriptions get orders billing | jq .status"))]
    Get(Which),
    /// Change a subscription's address or settings; its backlog stays
    #[command(after_help = examples(UPDATE_EXAMPLES))]
    Update {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        flags: SubscriptionFlags,
        /// Copy every message again
        #[arg(long, conflicts_with_all = ["filter", "filter_scope"], help_heading = "Filter")]
        remove_filter: bool,
        /// Stop sending this header; repeatable
        #[arg(long, value_name = "NAME", help_heading = "Delivery")]
        remove_header: Vec<String>,
        /// Stop presenting a certificate, and forget its key
        #[arg(long, conflicts_with = "client_cert", help_heading = "TLS")]
        remove_client_cert: bool,
        /// Trust the server's own authorities again
        #[arg(long, conflicts_with = "target_ca", help_heading = "TLS")]
        remove_target_ca: bool,
    },
    /// Stop delivering; messages wait
    #[command(after_help = examples("ackq subscriptions pause orders billing"))]
    Pause(Which),
    /// Deliver again, starting with what has waited
    #[command(after_help = examples("ackq subscriptions resume orders billing"))]
    Resume(Which),
    /// Give a webhook a new signing secret; the old one signs too for 24 hours
    #[command(after_help = examples("ackq subscriptions rotate-secret orders billing"))]
    RotateSecret {
        #[command(flatten)]
        which: Which,
        /// The new secret: whsec_ and base 64 [default: made, and printed once]
        #[arg(long, allow_hyphen_values = true)]
        secret: Option<String>,
    },
    /// Delete a subscription, and the copies that wait for it
    #[command(after_help = examples("ackq subscriptions delete orders billing"))]
    Delete {
        #[command(flatten)]
        which: Which,
        /// Do not ask, even if copies would go
        #[arg(long, short)]
        yes: bool,
    },
}

impl Subscriptions {
    pub async fn run(self, context: &mut Context) -> Result<()> {
        let Context { client, printer, .. } = &*context;
        match self {
            Self::Create { which, copy, flags } => {
                create(context, &which, SubscriptionSpec { copy: copy.then_some(true), ..flags.into_spec()? })
                    .await
            }
            Self::List(queue) => list(context, queue.as_str()).await,
            Self::Get(which) => {
                let (queue, name) = which.names()?;
                print(printer, &client.subscription(queue.as_str(), name.as_str()).await?)
            }
            Self::Update {
                which,
                flags,
                remove_filter,
                remove_header,
                remove_client_cert,
                remove_target_ca,
            } => {
                let mut spec = flags.into_spec()?;
                if remove_filter {
                    // The server would keep the scope for the next filter, where nothing shows it.
                    (spec.filter, spec.filter_scope) = (Some(None), Some(FilterScope::default()));
                }
                let set = spec.headers.keys().map(|name| (name.to_lowercase(), true));
                let removed = remove_header.iter().map(|name| (name.to_lowercase(), false));
                one_value_each("the header", set.chain(removed))?;
                spec.headers.extend(remove_header.into_iter().map(|name| (name, None)));
                let blank = || Secret(String::new());
                spec.client_cert = spec.client_cert.or(remove_client_cert.then(blank));
                spec.target_ca = spec.target_ca.or(remove_target_ca.then(blank));
                if spec == SubscriptionSpec::default() {
                    return Err(usage(
                        "name something to change; `ackq subscriptions update --help` lists it",
                    ));
                }
                print(printer, &update(context, &which, spec).await?)
            }
            Self::Pause(which) => set_paused(context, &which, true).await,
            Self::Resume(which) => set_paused(context, &which, false).await,
            Self::RotateSecret { which, secret } => {
                let (queue, name) = which.names()?;
                let rotated = client.rotate_secret(queue.as_str(), name.as_str(), secret.map(Secret)).await;
                print(printer, &rotated.map_err(blame_flags)?)
            }
            Self::Delete { which, yes } => delete(context, &which, yes).await,
        }
    }
}

fn print(printer: &Printer, subscription: &SubscriptionReply) -> Result<()> {
    printer.one(subscription, show::describe(subscription))?;
    if subscription.secret.is_some() {
        printer.remark(show::SECRET_SHOWN_ONCE);
    }
    Ok(())
}

async fn create(
    Context { client, printer, .. }: &Context,
    which: &Which,
    spec: SubscriptionSpec,
) -> Result<()> {
    let (queue, name) = which.names()?;
    let targets = [&spec.webhook, &spec.ws, &spec.workflow, &spec.to_queue, &spec.email, &spec.sms];
    if targets.iter().all(|target| target.is_none()) {
        return Err(usage("give one of --webhook, --ws, --workflow, --to-queue, --email and --sms"));
    }
    if spec.filter_scope.is_some() && spec.filter.is_none() {
        return Err(usage("--filter-scope needs --filter"));
    }
    if spec.workflow.is_some() && (spec.temporal.is_none() || spec.task_queue.is_none()) {
        return Err(usage("--workflow needs --temporal and --task-queue"));
    }
    let spec = SubscriptionSpec { name: Some(name), ..spec };
    let (subscription, is_new) =
        client.create_subscription(queue.as_str(), &spec).await.map_err(blame_flags)?;
    let SubscriptionReply { name, queue, .. } = &subscription;
    match (is_new, subscription.copy) {
        (false, _) => printer.remark(format!("{name} exists already.")),
        (true, _) if let Some(caveat) = caveat(&subscription) => {
            note(format!("Created {name}. It {caveat}."))
        }
        (true, true) => {
            let which = if subscription.filter.is_some() { " that passes its filter" } else { "" };
            printer.remark(format!("Created {name}. It gets a copy of each message sent from now on{which}."))
        }
        (true, false) => note(format!(
            "Created {name}. It consumes the messages of {queue}, those already there too; one made with --copy \
             would leave them."
        )),
    }
    print(printer, &subscription)
}

/// Why it delivers nothing, even while it is not paused.
fn caveat(subscription: &SubscriptionReply) -> Option<String> {
    match (&subscription.destination, &subscription.backlog_queue) {
        (Destination::Email { .. }, _) => {
            Some("stays pending and gets no copies, since ackq sends no mail".into())
        }
        (Destination::Sms { .. }, Some(backlog)) => {
            Some(format!("sends no texts; its copies wait in {backlog}"))
        }
        _ => (subscription.status.state == SubscriptionState::Pending)
            .then(|| "gets no copies until its endpoint confirms it".into()),
    }
}

async fn list(Context { client, printer, .. }: &mut Context, queue: &str) -> Result<()> {
    let subscriptions = client.subscriptions(queue).await?;
    if subscriptions.is_empty() {
        printer.remark(format!("{queue} has no subscriptions; `ackq subscriptions create` makes one."));
    }
    printer.rows(&subscriptions, show::row)
}

async fn update(context: &Context, which: &Which, spec: SubscriptionSpec) -> Result<SubscriptionReply> {
    let (queue, name) = which.names()?;
    context.client.update_subscription(queue.as_str(), name.as_str(), &spec).await.map_err(blame_flags)
}

async fn set_paused(context: &Context, which: &Which, paused: bool) -> Result<()> {
    let spec = SubscriptionSpec { paused: Some(paused), ..SubscriptionSpec::default() };
    let subscription = update(context, which, spec).await?;
    let state = match paused {
        true => "is paused, and its messages wait".into(),
        false => caveat(&subscription).unwrap_or("delivers messages".into()),
    };
    context.printer.one(&subscription, format!("{} {state}.", subscription.name))
}

async fn delete(Context { client, printer, .. }: &Context, which: &Which, yes: bool) -> Result<()> {
    let (queue, name) = which.names()?;
    let ackq_client::QueueReply { id, revision, .. } = client.queue(queue.as_str()).await?;
    let subscription = client.subscription(queue.as_str(), name.as_str()).await?;
    let owned = owned_queues(client, &subscription.queue).await?;
    let own = owned
        .iter()
        .filter(|queue| queue.owner.as_ref().is_some_and(|owner| owner.subscription == subscription.name));
    let copies: u64 = own.map(|queue| queue.stats.stored()).sum();
    if copies > 0 {
        confirm(&format!("delete {name} and its {}", human::count(copies, "undelivered message")), yes)?;
    }
    // Without a question there is nothing to go stale, and a script may delete several at once.
    let shown = Expected { messages_max: Some(copies), revision: (copies > 0).then_some(revision) };
    client.delete_subscription_if(&id.to_string(), name.as_str(), unless_yes(shown, yes)).await?;
    let deleted = json!({ "name": name, "queue": subscription.queue, "deleted": true });
    printer.one(&deleted, format!("Deleted {name}."))
}
