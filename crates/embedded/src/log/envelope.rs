//! The part of a message that never changes, as the payload of its blob.

use ackq_core::{Attribute, Attributes, MessageId, NewMessage, Origin};
use bytes::Bytes;
use bytestring::ByteString;
use serde::{Deserialize, Serialize};

/// `Text` is `str` when writing. It is read as bytes, which are stored alike, and checked once on the way out.
#[derive(Serialize, Deserialize)]
pub struct Envelope<'a, Text> {
    id: [u8; 16],
    #[serde(borrow)]
    labels: Option<Labels<'a, Text>>,
    body: Text,
}

#[derive(Default, Serialize, Deserialize)]
struct Labels<'a, Text> {
    /// Name, type and value.
    #[serde(borrow)]
    attributes: Vec<(&'a str, &'a str, &'a [u8])>,
    group: Option<Text>,
    dedup_id: Option<Text>,
    sender: Option<Text>,
    trace_header: Option<Text>,
}

impl<'a> Envelope<'a, &'a str> {
    pub fn new(id: MessageId, message: &'a NewMessage) -> Self {
        let attribute = |(name, attribute): (&'a String, &'a Attribute)| {
            (&**name, &*attribute.data_type, &*attribute.value)
        };
        let labels = Labels {
            attributes: message.attributes.iter().map(attribute).collect(),
            group: message.group_id.as_deref(),
            dedup_id: message.dedup_id.as_deref(),
            sender: message.origin.sender.as_deref(),
            trace_header: message.origin.trace_header.as_deref(),
        };
        let any = !labels.attributes.is_empty() || texts(message).any(|text| text.is_some());
        Self { id: id.into_bytes(), labels: any.then_some(labels), body: &message.body }
    }

    /// At least as long as the message's envelope.
    pub fn bytes_max(message: &NewMessage) -> usize {
        40 + message.size()
            + 7 * message.attributes.len()
            + texts(message).flatten().map(str::len).sum::<usize>()
    }
}

impl Envelope<'_, &[u8]> {
    /// The length of the envelope that `bytes` start with, if they look like one.
    pub fn len_at_start(bytes: &[u8]) -> Option<usize> {
        postcard::take_from_bytes::<Envelope<&[u8]>>(bytes).ok().map(|(_, rest)| bytes.len() - rest.len())
    }
}

fn texts(message: &NewMessage) -> impl Iterator<Item = Option<&str>> {
    let Origin { sender, trace_header } = &message.origin;
    [message.group_id.as_deref(), message.dedup_id.as_deref(), sender.as_deref(), trace_header.as_deref()]
        .into_iter()
}

/// An envelope that was read back. Its texts share the buffer that it was read into.
#[derive(Default)]
pub struct Content {
    pub id: MessageId,
    pub body: ByteString,
    pub attributes: Attributes,
    pub group: Option<ByteString>,
    pub dedup_id: Option<ByteString>,
    pub origin: Origin,
}

impl Content {
    pub fn decode(payload: &Bytes) -> Option<Self> {
        let Envelope::<&[u8]> { id, labels, body } = postcard::from_bytes(payload).ok()?;
        let labels = labels.unwrap_or_default();
        let text = |bytes| ByteString::try_from(payload.slice_ref(bytes)).ok();
        let label = |bytes: Option<_>| bytes.map_or(Some(None), |bytes| text(bytes).map(Some));
        let attribute = |(name, data_type, value): (&str, &str, &[u8])| {
            (name.to_owned(), Attribute { data_type: data_type.to_owned(), value: value.to_owned() })
        };
        Some(Self {
            id: MessageId::from_bytes(id),
            body: text(body)?,
            attributes: labels.attributes.into_iter().map(attribute).collect(),
            group: label(labels.group)?,
            dedup_id: label(labels.dedup_id)?,
            origin: Origin { sender: label(labels.sender)?, trace_header: label(labels.trace_header)? },
        })
    }
}
