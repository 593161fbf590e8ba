//! Writes the replies that hold a whole batch. They are what serde makes of [`SendReply`] and [`MessagesReply`],
//! but sooner: it would search every name and ID for characters to escape.
//!
//! [`SendReply`]: ackq_core::api::SendReply
//! [`MessagesReply`]: ackq_core::api::MessagesReply

use std::io::Write;

use ackq_core::json_text::write_string;
use ackq_core::{Message, MessageId, Priority, Sent, Timestamp};
use bytes::Bytes;
use serde::Serialize;

/// About what a reply spends on a sent message, and on a received one besides its texts.
const SENT_BYTES: usize = 72;
const MESSAGE_BYTES: usize = 272;

pub(super) fn sent(messages: &[Sent]) -> Bytes {
    let mut out = Out::listing(SENT_BYTES * messages.len());
    for &Sent { message_id, seq, duplicate, copies } in messages {
        out.open_message(message_id);
        out.optional(r#","seq":"#, seq);
        out.optional(r#","duplicate":"#, duplicate.then_some(true));
        out.optional(r#","copies":"#, copies);
        out.push("}");
    }
    out.finish(None)
}

pub(super) fn page(messages: &[Message], next_cursor: Option<u64>) -> Bytes {
    let ids = |message: &Message| {
        [&message.group_id, &message.dedup_id, &message.key, &message.traceparent]
            .map(|id| id.as_deref().map_or(0, str::len))
    };
    let size =
        |message: &Message| message.body.len() * 9 / 8 + ids(message).iter().sum::<usize>() + MESSAGE_BYTES;
    let mut out = Out::listing(messages.iter().map(size).sum());
    // Neighbours were mostly sent together.
    let mut last_time: Option<(Timestamp, String)> = None;
    for message in messages {
        out.open_message(message.message_id);
        out.text(r#","body":"#, Some(&message.body));
        out.optional(r#","attributes":"#, Some(&message.attributes));
        if let Some(handle) = &message.receipt_handle {
            write!(out.0, r#","receiptHandle":"{handle}""#).expect("a vector takes any text");
        }
        out.optional(r#","state":"#, message.state);
        out.optional(r#","receiveCount":"#, Some(message.receive_count));
        last_time.take_if(|(time, _)| *time != message.sent_at);
        let (_, time) = last_time.get_or_insert_with(|| (message.sent_at, message.sent_at.to_string()));
        out.text(r#","sentAt":"#, Some(time));
        out.optional(r#","deliverAt":"#, message.deliver_at);
        out.priority(message.priority);
        out.text(r#","groupId":"#, message.group_id.as_deref());
        out.text(r#","dedupId":"#, message.dedup_id.as_deref());
        out.text(r#","key":"#, message.key.as_deref());
        out.text(r#","traceparent":"#, message.traceparent.as_deref());
        out.optional(r#","seq":"#, message.seq);
        out.optional(r#","sourceQueue":"#, message.source_queue.as_ref());
        out.text(r#","lastError":"#, message.last_error.as_deref());
        out.optional(r#","acknowledgedAt":"#, message.acknowledged_at);
        out.push("}");
    }
    out.finish(next_cursor)
}

struct Out(Vec<u8>);

impl Out {
    fn listing(bytes: usize) -> Self {
        let mut out = Self(Vec::with_capacity(bytes + 64));
        out.push(r#"{"messages":["#);
        out
    }

    fn open_message(&mut self, id: MessageId) {
        if self.0.last() != Some(&b'[') {
            self.push(",");
        }
        self.push(r#"{"messageId":""#);
        self.push(id.hyphenated().encode_lower(&mut MessageId::encode_buffer()));
        self.push("\"");
    }

    fn push(&mut self, json: &str) {
        self.0.extend_from_slice(json.as_bytes());
    }

    fn text(&mut self, opening: &str, text: Option<&str>) {
        if let Some(text) = text {
            self.push(opening);
            write_string(&mut self.0, text);
        }
    }

    /// Every message of a standard queue has one, and it is one digit.
    fn priority(&mut self, priority: Option<Priority>) {
        if let Some(priority) = priority {
            let mut field = *br#","priority":0"#;
            field[field.len() - 1] += priority.get();
            self.0.extend_from_slice(&field);
        }
    }

    fn optional(&mut self, opening: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.push(opening);
            serde_json::to_writer(&mut self.0, &value).expect("a reply has only text for keys");
        }
    }

    fn finish(mut self, next_cursor: Option<u64>) -> Bytes {
        self.push("]");
        self.optional(r#","nextCursor":"#, next_cursor.map(|cursor| cursor.to_string()));
        self.push("}\n");
        self.0.into()
    }
}

#[cfg(test)]
mod tests {
    use ackq_core::api::{MessagesReply, SendReply};
    use ackq_core::{Attribute, Handle, MessageState, QueueId};

    use super::*;

    fn assert_is_serdes(written: Bytes, reply: impl Serialize) {
        assert_eq!(str::from_utf8(&written).unwrap(), serde_json::to_string(&reply).unwrap() + "\n");
    }

    /// One for each choice of which fields are set.
    fn subsets(fields: u32) -> impl Iterator<Item = impl Fn(u32) -> bool> {
        (0..1 << fields).map(|bits: u32| move |field: u32| bits >> field & 1 == 1)
    }

    #[test]
    fn a_sends_reply_is_what_serde_writes() {
        let one = |has: &dyn Fn(u32) -> bool| Sent {
            message_id: MessageId::from_u128(0xabc),
            seq: has(0).then_some(u64::MAX),
            duplicate: has(1),
            copies: has(2).then_some(0),
        };
        let messages: Vec<_> = subsets(3).map(|has| one(&has)).collect();
        assert_is_serdes(sent(&messages), SendReply { messages });
    }

    #[test]
    fn a_page_is_what_serde_writes() {
        let (queue, at) = (QueueId::from_bits(7), Timestamp(1_800_000_000_000));
        let one = |has: &dyn Fn(u32) -> bool| Message {
            message_id: MessageId::from_u128(0xabc),
            body: if has(0) { "[\"é\\\n".into() } else { "".into() },
            attributes: has(1)
                .then(|| ("name".into(), Attribute::string("\"".to_owned())))
                .into_iter()
                .collect(),
            sent_at: at.plus_millis(has(2).into()),
            receipt_handle: has(3).then_some(Handle { queue, seq: 1, sent_at: at, claimed_at: at, claim: 2 }),
            state: has(4).then_some(MessageState::InFlight),
            receive_count: 3,
            group_id: has(5).then(|| "a \"group\"".into()),
            dedup_id: has(6).then(|| "id\t".into()),
            seq: has(7).then_some(9),
            source_queue: has(8).then(|| "jobs".parse().unwrap()),
            last_error: has(9).then(|| "line\nbreak".into()),
            deliver_at: has(10).then_some(at.plus_seconds(1)),
            priority: has(11).then(|| if has(0) { Priority::LOWEST } else { Priority::HIGHEST }),
            key: has(12).then(|| "a \"key\"".into()),
            traceparent: has(13).then(|| "00-ab-cd-01".into()),
            acknowledged_at: has(14).then_some(at.plus_seconds(2)),
            first_received_at: Some(at),
            origin: Default::default(),
            subscriber: None,
        };
        let messages: Vec<_> = subsets(15).map(|has| one(&has)).collect();
        assert_is_serdes(
            page(&messages, Some(12)),
            MessagesReply { messages, next_cursor: Some("12".into()) },
        );
        assert_is_serdes(page(&[], None), MessagesReply { messages: Vec::new(), next_cursor: None });
    }
}
