//! A subscription, as a person reads it.

use ackq_core::{Destination, Secret, SnsDelivery, SubscriptionOptions, SubscriptionReply};
use serde_json::json;

use crate::commands::declared;
use crate::output::{Cell, human};

pub const SECRET_SHOWN_ONCE: &str = "Keep the signing secret: it is not shown again.";
/// A filter can be far longer than a screen. The JSON output has all of it.
const FILTER_COLUMNS_IN_ROW: usize = 40;
const FILTER_COLUMNS_MAX: usize = 2000;

pub fn row(subscription: &SubscriptionReply) -> Vec<Cell> {
    let SubscriptionReply { status, filter, filter_scope, .. } = subscription;
    let scope = filter_scope.unwrap_or_default();
    let filter =
        filter.as_ref().map(|filter| human::cut(&format!("{scope} {filter}"), FILTER_COLUMNS_IN_ROW));
    vec![
        Cell::text("NAME", subscription.name.as_str()),
        Cell::text("MODE", if subscription.copy { "copies" } else { "consumes" }),
        Cell::text("TARGET", target(&subscription.destination)),
        Cell::text("SNS", subscription.sns.map(|form| form.to_string()).unwrap_or_default()),
        Cell::text("FILTER", filter.unwrap_or_default()),
        Cell::text("STATE", status.state.to_string()),
        Cell::number("BACKLOG", status.backlog),
        Cell::number("DELIVERED", status.delivered),
        Cell::number("PASSED OVER", passed_over(subscription)),
        Cell::number("FAILED", status.failed),
        Cell::number("DEAD", (status.dead_letters > 0).then_some(status.dead_letters)),
        Cell::reason("LAST ERROR", status.last_error.clone().unwrap_or_default()),
    ]
}

pub fn describe(subscription: &SubscriptionReply) -> String {
    let SubscriptionReply { status, headers, queue, filter, .. } = subscription;
    let mode = match subscription.copy {
        true if filter.is_some() => format!("takes a copy of each message of {queue} that passes its filter"),
        true => format!("takes a copy of each message of {queue}"),
        false => format!("consumes the messages of {queue}"),
    };
    let backlog = subscription.backlog_queue.as_ref().unwrap_or(queue);
    let dead_letters = subscription.dead_letter_queue.as_ref();
    let dead_letters = dead_letters.map(|name| format!("{}, in {name}", human::number(status.dead_letters)));
    let last_error = status.last_error.as_ref().zip(status.last_error_at);
    let identity = [
        ("Name", Some(subscription.name.to_string())),
        ("Mode", Some(mode)),
        ("Target", Some(target(&subscription.destination))),
        ("As SNS", subscription.sns.map(|form| sns_form(form).into())),
        ("Filter", filter.as_ref().map(|filter| human::cut(&filter.to_string(), FILTER_COLUMNS_MAX))),
        ("Filter scope", subscription.filter_scope.map(|scope| scope.to_string())),
        ("Signing secret", subscription.secret.clone().map(|Secret(secret)| secret)),
        (
            "Old secret",
            subscription.previous_secret_until.map(|end| format!("signs too until {}", human::time(end))),
        ),
        ("Headers", (!headers.is_empty()).then(|| headers.join(", "))),
        ("Client certificate", subscription.has_client_cert.then(|| "presented to the target".into())),
        ("Target's authority", subscription.has_target_ca.then(|| "a private one".into())),
    ];
    let options = declared::rows(SubscriptionOptions::declared(), json!(subscription.options));
    let progress = [
        ("State", Some(status.state.to_string())),
        ("Backlog", Some(format!("{}, in {backlog}", human::number(status.backlog)))),
        (
            "Dead letters",
            Some(dead_letters.unwrap_or("no queue for them; a failing message keeps coming back".into())),
        ),
        ("Delivered", Some(human::number(status.delivered))),
        ("Passed over", passed_over(subscription).map(human::number)),
        ("Failed attempts", Some(human::number(status.failed))),
        ("Last error", last_error.map(|(error, at)| format!("{}  {error}", human::time(at)))),
        ("Created", Some(human::time(subscription.created_at))),
    ];
    let fields = identity.into_iter().chain(options).chain(progress);
    human::details(&fields.filter_map(|(name, value)| Some((name, value?))).collect::<Vec<_>>())
}

/// The count outlasts a filter that was removed.
fn passed_over(SubscriptionReply { filter, status, .. }: &SubscriptionReply) -> Option<u64> {
    (filter.is_some() || status.passed_over > 0).then_some(status.passed_over)
}

fn sns_form(form: SnsDelivery) -> &'static str {
    match form {
        SnsDelivery::Envelope => "envelope: each message inside SNS's JSON",
        SnsDelivery::Raw => "raw: each message as it was published",
    }
}

fn target(destination: &Destination) -> String {
    match destination {
        Destination::Webhook { webhook: url } | Destination::WebSocket { ws: url } => url.clone(),
        Destination::Workflow { workflow, temporal, task_queue, namespace } => {
            format!("workflow {workflow} on {namespace}/{task_queue} at {temporal}")
        }
        Destination::Queue { to_queue } => format!("queue {to_queue}"),
        Destination::Email { email } => format!("email to {email}"),
        Destination::Sms { sms } => format!("SMS to {sms}"),
    }
}
