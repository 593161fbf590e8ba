//! Publish and PublishBatch.

use std::collections::BTreeMap;
use std::sync::Arc;

use ackq_core::limits::{ID_CHARS_MAX, ORIGIN_BYTES_MAX};
use ackq_core::{Admitted, Batch, NewMessage, Origin, Publication, Queue, Sent, SnsProtocol, Timestamp};
use ackq_service::topics::topic_sequence_number;
use bytestring::ByteString;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::call::{Call, Topic, place_of, topic_arn};
use super::fault::*;
use super::message_attributes;
use crate::form::Fields;
use crate::reply::Reply;
use crate::sqs::{TRACE_ID, carried};

const ENTRIES_MAX: usize = 10;
const ENTRY_ID_CHARS_MAX: usize = 80;
const SUBJECT_CHARS_MAX: usize = 100;

pub async fn publish(call: &Call<'_>, fields: &Fields<'_>, reply: &mut Reply) -> Result<()> {
    let parameter = match (fields.text("TopicArn"), fields.text("TargetArn")) {
        _ if fields.text("PhoneNumber").is_some() => {
            return Err(bad("PhoneNumber Reason: ackq sends no SMS"));
        }
        (Some(_), _) => "TopicArn",
        (None, Some(target)) if target.contains(":endpoint/") => {
            return Err(bad("TargetArn Reason: No endpoint found for the target arn specified"));
        }
        (None, Some(_)) => "TargetArn",
        (None, None) => return Err(absent("TopicArn or TargetArn")),
    };
    let arn = topic_arn(parameter, fields.text(parameter))?;
    let draft = Draft::read(fields, None)?;
    let topic = call.find(arn, parameter).await?.ok_or_else(Fault::no_queue)?;
    if draft.message.size() > topic.queue.settings.max_message_bytes as usize {
        return Err(bad("Message too long"));
    }
    let batch = Batch::of_admitted(&topic.queue, vec![draft.admit(call, &topic)?])?;
    topic.project.send(batch).await?.iter().for_each(|sent| write_sent(reply, sent));
    Ok(())
}

pub async fn publish_batch(call: &Call<'_>, fields: Fields<'_>, reply: &mut Reply) -> Result<()> {
    let entries = fields.items("PublishBatchRequestEntries", "member")?;
    let ids = entry_ids(&entries)?;
    let arn = fields.text("TopicArn").map(str::to_owned);
    let topic = call.topic_named("TopicArn", arn.as_deref()).await?;
    let drafts = entries.iter().zip(1..).map(|(entry, number)| Draft::read(entry, Some(number)));
    let drafts: Vec<_> = drafts.collect::<Result<_>>()?;
    if drafts.iter().map(|draft| draft.message.size()).sum::<usize>()
        > topic.queue.settings.max_message_bytes as usize
    {
        return Err(
            BATCH_TOO_LONG.with("The length of all the messages put together is more than the limit.")
        );
    }
    let messages = drafts.into_iter().map(|draft| draft.admit(call, &topic)).collect::<Result<_>>()?;
    // Its many parts are cheaper to free while they are still in the cache than after the sync.
    drop(fields);
    let sent = topic.project.send(Batch::of_admitted(&topic.queue, messages)?).await?;
    reply.reserve(128 * sent.len());
    reply.object("Failed", |_| {});
    reply.members("Successful", ids.into_iter().zip(&sent), |reply, (id, sent)| {
        reply.text("Id", &id);
        write_sent(reply, sent);
    });
    Ok(())
}

fn entry_ids(entries: &[&Fields<'_>]) -> Result<Vec<String>> {
    if entries.is_empty() {
        return Err(EMPTY_BATCH.with("The batch request doesn't contain any entries."));
    }
    if entries.len() > ENTRIES_MAX {
        return Err(TOO_MANY_ENTRIES.with("The batch request contains more entries than permissible."));
    }
    let mut ids = Vec::with_capacity(entries.len());
    for (entry, number) in entries.iter().zip(1..) {
        let id = entry
            .text("Id")
            .ok_or_else(|| null_member(&format!("publishBatchRequestEntries.{number}.member.id")))?;
        let refusal = |why| {
            INVALID_BATCH_ID.with(format!("The Id of a batch entry in the batch request {why}: {}", echo(id)))
        };
        if id.len() > ENTRY_ID_CHARS_MAX {
            return Err(refusal("is too long"));
        }
        if !crate::xml::is_label(id) {
            return Err(refusal("contains an impermissible character"));
        }
        if ids.iter().any(|earlier| earlier == id) {
            return Err(
                BATCH_IDS_NOT_DISTINCT.with("Two or more batch entries in the request have the same Id.")
            );
        }
        ids.push(id.to_owned());
    }
    Ok(ids)
}

fn write_sent(reply: &mut Reply, sent: &Sent) {
    reply.plain("MessageId", sent.message_id);
    if let Some(seq) = sent.seq {
        reply.plain("SequenceNumber", topic_sequence_number(seq));
    }
}

/// A message as it was given, checked as far as that needs no topic.
struct Draft<'a> {
    message: NewMessage,
    subject: Option<&'a str>,
    is_structured: bool,
}

impl<'a> Draft<'a> {
    /// `entry` is its number in its batch.
    fn read(fields: &'a Fields<'_>, entry: Option<usize>) -> Result<Self> {
        let subject = fields.text("Subject");
        let is_fit = |text: &str| {
            (1..=SUBJECT_CHARS_MAX).contains(&text.chars().count()) && !text.contains(char::is_control)
        };
        if !subject.is_none_or(is_fit) {
            return Err(bad("Subject"));
        }
        let body =
            fields.text("Message").filter(|text| !text.is_empty()).ok_or_else(|| bad("Empty message"))?;
        let id = |name| match fields.text(name) {
            Some(id)
                if !(1..=ID_CHARS_MAX).contains(&id.len())
                    || !id.bytes().all(|byte| byte.is_ascii_graphic()) =>
            {
                Err(bad(format_args!(
                    "{name} Reason: {name} can only include alphanumeric and punctuation characters. 1 to 128 in length."
                )))
            }
            id => Ok(id.map(ByteString::from)),
        };
        let message = NewMessage {
            attributes: message_attributes::read(fields, entry)?,
            group_id: id("MessageGroupId")?,
            dedup_id: id("MessageDeduplicationId")?,
            ..NewMessage::new(body)
        };
        // Clients send `string`, or nothing, for a plain message.
        Ok(Self { message, subject, is_structured: fields.text("MessageStructure") == Some("json") })
    }

    fn admit(self, call: &Call<'_>, topic: &Topic<'_>) -> Result<Admitted> {
        let Self { mut message, subject, is_structured } = self;
        check_fifo_ids(&message, &topic.queue)?;
        let mut texts = None;
        if is_structured {
            // Of the whole, which is not what is stored.
            let content_id = || hex::encode(Sha256::digest(&*message.body)).into();
            message.dedup_id =
                message.dedup_id.take().or(topic.queue.settings.content_dedup.then(content_id));
            let (default, others) = split_structure(&message.body)?;
            (message.body, texts) = (default, Some(others));
        }
        message.priority = carried::take_priority(&mut message.attributes, &topic.queue)?;
        message.traceparent = carried::traceparent(&message.attributes, &call.head.headers);
        let trace_header = call.head.headers.get(TRACE_ID).and_then(|header| header.to_str().ok());
        let trace_header =
            trace_header.filter(|text| (1..=ORIGIN_BYTES_MAX).contains(&text.len())).map(ByteString::from);
        let Publication { region, account, server_url, .. } = place_of(call.api, call.head, topic.arn);
        let publication = Publication {
            at: Some(Timestamp::now()),
            region,
            account: account.filter(|account| account != topic.project.account()),
            server_url,
            subject: subject.map(Into::into),
            texts,
            ..Publication::to(&topic.queue)
        };
        message.origin = Origin { sender: None, trace_header, publication: Some(Arc::new(publication)) };
        Ok(Admitted::new(&topic.queue, message)?)
    }
}

fn check_fifo_ids(message: &NewMessage, topic: &Queue) -> Result<()> {
    Err(bad(match (topic.is_sequenced(), &message.group_id, &message.dedup_id) {
        (true, None, _) => "The MessageGroupId parameter is required for FIFO topics",
        (true, _, None) if !topic.settings.content_dedup => {
            "The topic should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly"
        }
        (false, _, Some(_)) => {
            "MessageDeduplicationId Reason: The request includes MessageDeduplicationId parameter that is not valid for \
             this topic type"
        }
        _ => return Ok(()),
    }))
}

/// The default text, and those of the protocols that have their own.
fn split_structure(body: &str) -> Result<(ByteString, BTreeMap<SnsProtocol, ByteString>)> {
    let all: Map<String, Value> = serde_json::from_str(body)
        .map_err(|_| bad("Message Structure - JSON message body failed to parse"))?;
    let default = all.get("default").and_then(Value::as_str);
    let default = default.ok_or_else(|| bad("Message Structure - No default entry in JSON message body"))?;
    let own = |(protocol, text): (&String, &Value)| Some((protocol.parse().ok()?, text.as_str()?.into()));
    Ok((default.into(), all.iter().filter_map(own).collect()))
}
