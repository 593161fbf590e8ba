//! The part of a message that never changes, as the payload of its blob.

use std::sync::Arc;

use ackq_core::{Attribute, Attributes, MessageId, NewMessage, Origin, Publication};
use bytes::Bytes;
use bytestring::ByteString;
use serde::{Deserialize, Serialize};

/// `Text` is `str` when writing. It is read as bytes, which are stored alike, and checked once on the way out.
#[derive(Serialize, Deserialize)]
pub struct Envelope<'a, Text> {
    id: [u8; 16],
    #[serde(borrow)]
    extras: Extras<'a, Text>,
    body: Text,
}

#[derive(Serialize, Deserialize)]
enum Extras<'a, Text> {
    None,
    Labels(#[serde(borrow)] Labels<'a, Text>),
    /// With the key and the trace context.
    All(#[serde(borrow)] Labels<'a, Text>, Option<Text>, Option<Text>),
    Published(#[serde(borrow)] Labels<'a, Text>, Option<Text>, Option<Text>, Arc<Publication>),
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
        let extras = match (message.key.as_deref(), message.traceparent.as_deref()) {
            (key, traceparent) if let Some(publication) = &message.origin.publication => {
                Extras::Published(labels, key, traceparent, publication.clone())
            }
            _ if !any => Extras::None,
            (None, None) => Extras::Labels(labels),
            (key, traceparent) => Extras::All(labels, key, traceparent),
        };
        Self { id: id.into_bytes(), extras, body: &message.body }
    }

    /// At least as long as the message's envelope.
    pub fn bytes_max(message: &NewMessage) -> usize {
        48 + message.size()
            + 7 * message.attributes.len()
            + texts(message).flatten().map(str::len).sum::<usize>()
            + message.origin.publication.as_ref().map_or(0, |publication| 80 + publication.label_bytes())
    }
}

impl Envelope<'_, &[u8]> {
    /// The length of the envelope that `bytes` start with, if they look like one.
    pub fn len_at_start(bytes: &[u8]) -> Option<usize> {
        postcard::take_from_bytes::<Envelope<&[u8]>>(bytes).ok().map(|(_, rest)| bytes.len() - rest.len())
    }
}

fn texts(message: &NewMessage) -> impl Iterator<Item = Option<&str>> {
    let NewMessage {
        group_id, dedup_id, key, traceparent, origin: Origin { sender, trace_header, .. }, ..
    } = message;
    [group_id, dedup_id, key, traceparent, sender, trace_header].into_iter().map(Option::as_deref)
}

/// An envelope that was read back. Its texts share the buffer that it was read into.
#[derive(Default)]
pub struct Content {
    pub id: MessageId,
    pub body: ByteString,
    pub attributes: Attributes,
    pub group: Option<ByteString>,
    pub dedup_id: Option<ByteString>,
    pub key: Option<ByteString>,
    pub traceparent: Option<ByteString>,
    pub origin: Origin,
}

impl Content {
    pub fn decode(payload: &Bytes) -> Option<Self> {
        let Envelope::<&[u8]> { id, extras, body } = postcard::from_bytes(payload).ok()?;
        let (labels, key, traceparent, publication) = match extras {
            Extras::None => Default::default(),
            Extras::Labels(labels) => (labels, None, None, None),
            Extras::All(labels, key, traceparent) => (labels, key, traceparent, None),
            Extras::Published(labels, key, traceparent, publication) => {
                (labels, key, traceparent, Some(publication))
            }
        };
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
            key: label(key)?,
            traceparent: label(traceparent)?,
            origin: Origin {
                sender: label(labels.sender)?,
                trace_header: label(labels.trace_header)?,
                publication,
            },
        })
    }
}
