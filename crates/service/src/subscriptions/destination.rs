//! Where a subscription's messages go: how a request names that, and how much of it is shown.

use ackq_core::*;
use url::Url;

/// What a reply shows for a URL's user and password.
pub const HIDDEN: &str = "***";
/// What SNS shows for its password.
pub const HIDDEN_IN_SNS: &str = "****";
const EMAIL_BYTES_MAX: usize = 254;
/// As E.164 has it.
const PHONE_DIGITS: std::ops::RangeInclusive<usize> = 2..=15;

pub fn destination(spec: &SubscriptionSpec, current: Option<&Destination>) -> Result<Destination> {
    let kept = match current {
        Some(Destination::Workflow { workflow, temporal, task_queue, namespace }) => {
            [workflow, temporal, task_queue, namespace].map(Some)
        }
        _ => [None; 4],
    };
    let mut parts = [&spec.workflow, &spec.temporal, &spec.task_queue, &spec.namespace].map(Clone::clone);
    let names_workflow = parts.iter().any(Option::is_some);
    parts.iter_mut().zip(kept).for_each(|(part, kept)| *part = part.take().or(kept.cloned()));
    let workflow = || match parts {
        [Some(workflow), Some(temporal), Some(task_queue), namespace] => {
            let namespace = namespace.unwrap_or_else(|| "default".into());
            Ok(Destination::Workflow { workflow, temporal, task_queue, namespace })
        }
        _ => Err(Error::invalid("workflow, temporal and taskQueue are given together")),
    };
    let queue = |to: &String| to.parse().map_err(|error: Error| error.in_field("toQueue"));
    let given = [
        spec.webhook.clone().map(|webhook| Ok(Destination::Webhook { webhook })),
        spec.ws.clone().map(|ws| Ok(Destination::WebSocket { ws })),
        names_workflow.then(workflow),
        spec.to_queue.as_ref().map(|to| Ok(Destination::Queue { to_queue: queue(to)? })),
        spec.email.clone().map(|email| Ok(Destination::Email { email })),
        spec.sms.clone().map(|sms| Ok(Destination::Sms { sms })),
    ];
    let mut given = given.into_iter().flatten();
    let asked = match (given.next().or(current.cloned().map(Ok)), given.next()) {
        (Some(only), None) => only?,
        _ => {
            return Err(Error::invalid(
                "a subscription needs exactly one of webhook, ws, workflow, toQueue, email and sms",
            ));
        }
    };
    if current.is_some_and(|current| std::mem::discriminant(current) != std::mem::discriminant(&asked)) {
        return Err(Error::invalid("a subscription keeps its kind of target; make another"));
    }
    Ok(asked)
}

pub fn url_of(destination: &Destination) -> Option<Url> {
    match destination {
        Destination::Webhook { webhook: url }
        | Destination::WebSocket { ws: url }
        | Destination::Workflow { temporal: url, .. } => Url::parse(url).ok(),
        Destination::Queue { .. } | Destination::Email { .. } | Destination::Sms { .. } => None,
    }
}

/// A URL's user and password become a header, and so are as secret as any other.
pub fn hide_credentials(text: &mut String) {
    if let Ok(mut url) = Url::parse(text)
        && (!url.username().is_empty() || url.password().is_some())
        && url.set_password(None).and(url.set_username(HIDDEN)).is_ok()
    {
        *text = url.into();
    }
}

pub fn protocol_of(destination: &Destination) -> Option<SnsProtocol> {
    match destination {
        Destination::Queue { .. } => Some(SnsProtocol::Sqs),
        Destination::Email { .. } => Some(SnsProtocol::Email),
        Destination::Sms { .. } => Some(SnsProtocol::Sms),
        Destination::Webhook { .. } if url_of(destination).is_some_and(|url| url.scheme() == "https") => {
            Some(SnsProtocol::Https)
        }
        Destination::Webhook { .. } => Some(SnsProtocol::Http),
        Destination::WebSocket { .. } | Destination::Workflow { .. } => None,
    }
}

pub fn check_email(text: &str) -> Result<()> {
    let has_parts = text.rsplit_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty());
    if has_parts
        && text.len() <= EMAIL_BYTES_MAX
        && !text.contains(|letter: char| letter.is_whitespace() || letter.is_control())
    {
        return Ok(());
    }
    Err(FieldError::new("email", format!("{} is not an email address", quoted(text))).into())
}

/// Single dots, dashes and slashes may stand between its digits.
pub fn check_phone_number(text: &str) -> Result<()> {
    let runs = || text.strip_prefix('+').unwrap_or(text).split(['.', '-', '/']);
    let are_digits = runs().all(|run| !run.is_empty() && run.bytes().all(|byte| byte.is_ascii_digit()));
    if are_digits && PHONE_DIGITS.contains(&runs().map(str::len).sum()) {
        return Ok(());
    }
    Err(FieldError::new("sms", format!("{} is not a phone number such as +15555550100", quoted(text))).into())
}
