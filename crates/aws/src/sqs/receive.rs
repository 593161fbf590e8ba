//! ReceiveMessage.

use std::borrow::Cow;
use std::time::Duration;

use ackq_core::limits::{VISIBILITY_SECONDS_MAX, WAIT_SECONDS_MAX};
use ackq_core::{Attribute, Message, Receive};
use ackq_service::topics::sequence_number;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::batch::ENTRIES_MAX;
use super::call::{Arns, Call, Target};
use super::carried;
use super::charset::{self, replace_forbidden};
use super::digest::Digest;
use super::fault::{Result, within};
use super::message_attributes::TRACE_HEADER;
use crate::input::{Few, Text};
use crate::reply::{Names, Reply};

/// Past this many, a short poll of a standard queue is refused.
const IN_FLIGHT_MAX: u64 = 120_000;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request<'a> {
    #[serde(borrow)]
    queue_url: Option<Text<'a>>,
    max_number_of_messages: Option<i64>,
    visibility_timeout: Option<i64>,
    wait_time_seconds: Option<i64>,
    #[serde(default)]
    attribute_names: Few<Text<'a>>,
    #[serde(default)]
    message_system_attribute_names: Few<Text<'a>>,
    #[serde(default)]
    message_attribute_names: Few<Text<'a>>,
    receive_request_attempt_id: Option<String>,
}

pub async fn receive_message(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let mut request: Request = call.input.read()?;
    let target = call.target(request.queue_url.as_deref()).await?;
    let receive = request.checked(&target)?;
    let mut system_names = request.attribute_names.all("AttributeNames")?;
    system_names.extend(request.message_system_attribute_names.all("MessageSystemAttributeNames")?);
    let user_names = request.message_attribute_names.all("MessageAttributeNames")?;

    let mut messages = target.project.receive(&target.queue, &receive).await?;
    let names_sources =
        !system_names.is_empty() && messages.iter().any(|message| message.source_queue.is_some());
    let arns = names_sources.then(|| call.arns(&target.project));
    reply.reserve(messages.iter().map(|message| message.body.len() + 256).sum());
    for message in &mut messages {
        carried::add(message, |name| user_names.iter().any(|asked| &**asked == name));
        message.attributes.retain(|name, _| user_names.iter().any(|pattern| selects(pattern, name)));
        if reply.is_xml() {
            fit_for_xml(message);
        }
    }
    let digests = Digest::of_bodies(messages.iter().map(|message| message.body.as_bytes().as_ref()));
    reply.list(
        Names("Messages", "Message"),
        messages.into_iter().zip(digests),
        |reply, name, (message, digest)| {
            reply.object(name, |reply| {
                write_body(reply, &message, digest);
                if !system_names.is_empty() {
                    let wanted =
                        |name: &str| system_names.iter().any(|asked| ["All", name].contains(&&**asked));
                    let attributes = system_attributes(&message, &target, arns.as_ref());
                    let attributes = attributes.filter(|(name, _)| wanted(name));
                    reply.map(Names("Attributes", "Attribute"), "Name", attributes, |reply, name, value| {
                        match value {
                            SystemValue::Text(text) => reply.text(name, &text),
                            SystemValue::Number(number) => reply.plain(name, number),
                        }
                    });
                }
                write_user_attributes(reply, &message);
            });
        },
    );
    Ok(())
}

impl Request<'_> {
    fn checked(&mut self, Target { queue, .. }: &Target<'_>) -> Result<Receive> {
        let reason = "Must be between 1 and 10, if provided.";
        let max = within("MaxNumberOfMessages", self.max_number_of_messages, 1..=ENTRIES_MAX as u32, reason)?;
        let reason = "Must be >= 0 and <= 20, if provided.";
        let wait = within("WaitTimeSeconds", self.wait_time_seconds, 0..=WAIT_SECONDS_MAX, reason)?;
        let reason = "Must be >= 0 and <= 43200, if provided.";
        let visibility =
            within("VisibilityTimeout", self.visibility_timeout, 0..=VISIBILITY_SECONDS_MAX, reason)?;
        let attempt_id = self.receive_request_attempt_id.take().filter(|_| queue.is_fifo());
        charset::check_id("ReceiveRequestAttemptId", attempt_id.as_deref())?;
        let is_short_poll = wait.unwrap_or(queue.settings.wait_seconds) == 0;
        Ok(Receive {
            wait: wait.map(|seconds| Duration::from_secs(seconds.into())),
            visibility_timeout_seconds: visibility,
            overlap_groups: true,
            attempt_id,
            in_flight_max: (is_short_poll && !queue.is_fifo()).then_some(IN_FLIGHT_MAX),
            ..Receive::up_to(max.unwrap_or(1) as usize)
        })
    }
}

fn selects(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix(".*") {
        Some(prefix) => name.starts_with(prefix),
        None => ["All", "*", name].contains(&pattern),
    }
}

/// This comes before the digests, so that they are those of what the client gets.
fn fit_for_xml(message: &mut Message) {
    if let Cow::Owned(body) = replace_forbidden(&message.body) {
        message.body = body.into();
    }
    for attribute in message.attributes.values_mut() {
        attribute.data_type = replace_forbidden(&attribute.data_type).into_owned();
        if let Some(Cow::Owned(text)) = attribute.text().map(replace_forbidden) {
            attribute.value = text.into_bytes();
        }
    }
}

fn write_body(reply: &mut Reply, message: &Message, digest: Digest) {
    reply.plain("MessageId", message.message_id);
    if let Some(handle) = message.receipt_handle {
        reply.plain("ReceiptHandle", handle);
    }
    reply.plain("MD5OfBody", digest);
    reply.text("Body", &message.body);
}

fn write_user_attributes(reply: &mut Reply, message: &Message) {
    let Some(digest) = Digest::of_attributes(&message.attributes) else { return };
    reply.plain("MD5OfMessageAttributes", digest);
    let write = |reply: &mut Reply, name: &str, attribute: &Attribute| {
        reply.object(name, |reply| {
            match attribute.text() {
                Some(text) => reply.text("StringValue", text),
                None => reply.plain("BinaryValue", Base64Display::new(&attribute.value, &STANDARD)),
            }
            reply.text("DataType", &attribute.data_type);
        });
    };
    reply.map(Names("MessageAttributes", "MessageAttribute"), "Name", &message.attributes, write);
}

enum SystemValue<'a> {
    Text(Cow<'a, str>),
    Number(u128),
}

/// Those that apply to the message.
fn system_attributes<'a>(
    message: &'a Message,
    target: &'a Target<'_>,
    arns: Option<&Arns>,
) -> impl Iterator<Item = (&'static str, SystemValue<'a>)> {
    let text = |text: Option<&'a str>| text.map(|text| SystemValue::Text(text.into()));
    let number = |number: u64| Some(SystemValue::Number(number.into()));
    let first_received_at =
        message.first_received_at.or(message.receipt_handle.map(|handle| handle.claimed_at));
    let dedup_id = match (target.queue.is_fifo(), &message.dedup_id, &message.source_queue) {
        (false, ..) => None,
        (true, Some(id), None) => text(Some(id)),
        // AWS gives a dead letter its own ID here. A native message that has none gets the same.
        (true, ..) => Some(SystemValue::Text(message.message_id.to_string().into())),
    };
    let source_arn =
        arns.zip(message.source_queue.as_ref()).map(|(arns, source)| arns.of(source).to_string());
    let attributes = [
        ("SenderId", text(message.origin.sender.as_deref().or(Some(target.project.account())))),
        ("ApproximateFirstReceiveTimestamp", first_received_at.and_then(|time| number(time.0))),
        ("ApproximateReceiveCount", number(message.receive_count.into())),
        ("SentTimestamp", number(message.sent_at.0)),
        ("SequenceNumber", message.seq.map(|seq| SystemValue::Number(sequence_number(seq)))),
        ("MessageDeduplicationId", dedup_id),
        ("MessageGroupId", text(message.group_id.as_deref())),
        (TRACE_HEADER, text(message.origin.trace_header.as_deref())),
        ("DeadLetterQueueSourceArn", source_arn.map(|arn| SystemValue::Text(arn.into()))),
    ];
    attributes.into_iter().filter_map(|(name, value)| Some((name, value?)))
}
