//! SendMessage and SendMessageBatch.

use ackq_core::limits::{ATTRIBUTES_MAX, MESSAGE_BYTES_MAX, ORIGIN_BYTES_MAX};
use ackq_core::{Admitted, Batch, NewMessage, Origin, Queue, Sent};
use ackq_service::Action;
use ackq_service::topics::sequence_number;
use bytestring::ByteString;
use http::HeaderName;
use serde::Deserialize;

use super::call::Call;
use super::digest::Digest;
use super::fault::{BATCH_TOO_LONG, EMPTY_VALUE, Fault, INVALID_CONTENTS, Result, within};
use super::message_attributes::{self, Given, TRACE_HEADER};
use super::{batch, carried, charset};
use crate::input::{Content, Text};
use crate::reply::Reply;

pub const DELAY_SECONDS_MAX: u32 = 900;
pub const TRACE_ID: HeaderName = HeaderName::from_static("x-amzn-trace-id");
const WRONG_QUEUE_TYPE: &str = "The request include parameter that is not valid for this queue type";

/// A single send, which has `queue_url`, or an entry of a batch, which has `id`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Outgoing<'a> {
    #[serde(borrow)]
    queue_url: Option<Text<'a>>,
    id: Option<Text<'a>>,
    message_body: Option<Content<'a>>,
    delay_seconds: Option<i64>,
    #[serde(default)]
    message_attributes: Given,
    #[serde(default)]
    message_system_attributes: Given,
    message_group_id: Option<String>,
    message_deduplication_id: Option<String>,
}

/// Of the message as it was sent, which is what the sender compares them with.
struct Digests {
    body: Digest,
    attributes: Option<Digest>,
    system_attributes: Option<Digest>,
}

pub async fn send_message(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let outgoing: Outgoing = call.input.read()?;
    let target = call.target(outgoing.queue_url.as_deref()).await?;
    let digest = Digest::of_body(outgoing.body());
    let (admitted, digests) = outgoing.admit(call, &target.queue, digest, "are invalid")?;
    for sent in target.project.send(Batch::of_admitted(&target.queue, vec![admitted])?).await? {
        write_sent(reply, &sent, &digests);
    }
    Ok(())
}

pub async fn send_message_batch(call: &Call<'_>, reply: &mut Reply) -> Result<()> {
    let request: batch::Request<Outgoing> = call.input.read()?;
    let target = call.target(request.queue_url.as_deref()).await?;
    let entries = batch::entries(Action::SendMessageBatch, request.entries, |entry| entry.id.as_deref())?;
    let bytes: usize = entries.iter().map(Outgoing::size).sum();
    if bytes > MESSAGE_BYTES_MAX {
        return Err(BATCH_TOO_LONG.with(format!(
            "Batch requests cannot be longer than {MESSAGE_BYTES_MAX} bytes. You have sent {bytes} bytes."
        )));
    }
    for entry in &entries {
        entry.check_has_fifo_ids(&target.queue).map_err(|fault| Fault::invalid(fault.message))?;
    }

    let mut messages = Vec::with_capacity(entries.len());
    let mut outcomes = Vec::with_capacity(entries.len());
    let digests = Digest::of_bodies(entries.iter().map(Outgoing::body));
    for (index, (mut entry, digest)) in entries.into_iter().zip(digests).enumerate() {
        let id = entry.id.take();
        let checked = entry.check_as_entry(index, &target.queue);
        let admitted = checked.and_then(|()| entry.admit(call, &target.queue, digest, "cannot be validated"));
        let outcome = admitted.map(|(admitted, digests)| {
            messages.push(admitted);
            (messages.len() - 1, digests)
        });
        outcomes.push((id, outcome));
    }
    let sent = match messages.is_empty() {
        true => Vec::new(),
        false => target.project.send(Batch::of_admitted(&target.queue, messages)?).await?,
    };
    reply.reserve(160 * outcomes.len());
    let outcomes = outcomes.iter().map(|(id, outcome)| (id.as_deref().unwrap_or_default(), outcome));
    batch::write_outcomes(reply, "SendMessageBatchResultEntry", outcomes, |reply, (index, digests)| {
        write_sent(reply, &sent[*index], digests);
    });
    Ok(())
}

impl Outgoing<'_> {
    fn body(&self) -> &[u8] {
        self.message_body.as_ref().map_or(&[], |body| &body.0)
    }

    fn size(&self) -> usize {
        self.body().len() + message_attributes::size(&self.message_attributes)
    }

    fn check_has_fifo_ids(&self, queue: &Queue) -> Result<()> {
        if queue.is_fifo() && self.message_group_id.is_none() {
            return Err(Fault::missing("MessageGroupId"));
        }
        if queue.is_fifo() && self.message_deduplication_id.is_none() && !queue.settings.content_dedup {
            return Err(Fault::invalid(
                "The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId \
                 provided explicitly",
            ));
        }
        Ok(())
    }

    /// The faults that AWS reports differently for a batch's entry than for a single send.
    fn check_as_entry(&self, index: usize, queue: &Queue) -> Result<()> {
        let parameter = || batch::parameter(Action::SendMessageBatch, index, "MessageBody");
        let body = self.message_body.as_ref().ok_or_else(|| Fault::missing(&parameter()))?;
        if body.0.is_empty() {
            return Err(EMPTY_VALUE.with(format!("No Value Found for {}.", parameter())));
        }
        if !queue.is_fifo() && self.message_deduplication_id.is_some() {
            return Err(Fault::invalid(WRONG_QUEUE_TYPE));
        }
        Ok(())
    }

    /// Checks the parameters whose rules depend on the type of queue, and gives the delay.
    fn check_for_queue(&self, queue: &Queue) -> Result<Option<u32>> {
        charset::check_id("MessageGroupId", self.message_group_id.as_deref())?;
        charset::check_id("MessageDeduplicationId", self.message_deduplication_id.as_deref())?;
        let reason = "DelaySeconds must be >= 0 and <= 900.";
        let delay = within("DelaySeconds", self.delay_seconds, 0..=DELAY_SECONDS_MAX, reason)?;
        match (queue.is_fifo(), delay, &self.message_deduplication_id) {
            (true, Some(seconds @ 1..), _) => {
                Err(Fault::bad_value("DelaySeconds", seconds, format_args!("{WRONG_QUEUE_TYPE}.")))
            }
            (false, _, Some(id)) => {
                Err(Fault::bad_value("MessageDeduplicationId", id, format_args!("{WRONG_QUEUE_TYPE}.")))
            }
            _ => self.check_has_fifo_ids(queue).map(|()| delay),
        }
    }

    /// AWS words the refusal of a large message in two ways; `too_large` is the part that differs.
    fn admit(
        mut self,
        call: &Call<'_>,
        queue: &Queue,
        digest: Digest,
        too_large: &str,
    ) -> Result<(Admitted, Digests)> {
        let limit = queue.settings.max_message_bytes;
        if self.size() > limit as usize {
            return Err(Fault::invalid(format!(
                "One or more parameters {too_large}. Reason: Message must be shorter than {limit} bytes."
            )));
        }
        let body = read_body(call, self.message_body.take().unwrap_or_default())?;
        let delay_seconds = self.check_for_queue(queue)?;
        let mut attributes = message_attributes::read_user(self.message_attributes)?;
        let system_attributes = message_attributes::read_system(self.message_system_attributes)?;
        let digests = Digests {
            body: digest,
            attributes: Digest::of_attributes(&attributes),
            system_attributes: Digest::of_attributes(&system_attributes),
        };
        message_attributes::trim_numbers(&mut attributes);
        let priority = carried::take_priority(&mut attributes, queue)?;
        let traceparent = carried::take_traceparent(&mut attributes, &call.head.headers);
        if attributes.len() > ATTRIBUTES_MAX {
            return Err(message_attributes::too_many(attributes.len()));
        }
        let trace_header = match system_attributes.get(TRACE_HEADER) {
            Some(attribute) => attribute.text(),
            None => call.head.headers.get(TRACE_ID).and_then(|header| header.to_str().ok()),
        };
        let trace_header = trace_header.filter(|text| (1..=ORIGIN_BYTES_MAX).contains(&text.len()));
        let message = NewMessage {
            body,
            attributes,
            delay_seconds,
            priority,
            traceparent,
            group_id: self.message_group_id.map(Into::into),
            dedup_id: self.message_deduplication_id.map(Into::into),
            // A message with no sender reads back as sent by its account, so that costs no storage.
            origin: Origin { trace_header: trace_header.map(ByteString::from), ..Origin::default() },
            ..NewMessage::default()
        };
        let admitted = match &call.api.waiting {
            Some(waiting) => Admitted::with_dedup_scope(queue, message, waiting.scope_in_force(queue)),
            None => Admitted::new(queue, message),
        };
        Ok((admitted?, digests))
    }
}

fn read_body(call: &Call<'_>, body: Content<'_>) -> Result<ByteString> {
    if body.0.is_empty() {
        return Err(Fault::missing("MessageBody"));
    }
    if let Some(code_point) = charset::first_forbidden(&body.0) {
        return Err(INVALID_CONTENTS.with(charset::complaint(code_point, "message body")));
    }
    ByteString::try_from(call.input.share(body)).map_err(|error| INVALID_CONTENTS.with(error.to_string()))
}

fn write_sent(reply: &mut Reply, sent: &Sent, digests: &Digests) {
    reply.plain("MessageId", sent.message_id);
    reply.plain("MD5OfMessageBody", digests.body);
    if let Some(digest) = digests.attributes {
        reply.plain("MD5OfMessageAttributes", digest);
    }
    if let Some(digest) = digests.system_attributes {
        reply.plain("MD5OfMessageSystemAttributes", digest);
    }
    if let Some(seq) = sent.seq {
        reply.plain("SequenceNumber", sequence_number(seq));
    }
}
