//! The requests that come in large batches, read with no allocation for each of their strings. They have the
//! shapes of their namesakes in [`ackq_core::api`].

use ackq_core::{Attributes, NewMessage, Origin, Producer};
use bytestring::ByteString;
use serde::Deserialize;

use crate::json_text::Text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SendRequest<'a> {
    #[serde(borrow)]
    pub messages: Vec<Message<'a>>,
    pub producer: Option<Producer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with a body")]
pub(super) struct Message<'a> {
    #[serde(borrow)]
    body: Text<'a>,
    #[serde(default)]
    attributes: Attributes,
    delay_seconds: Option<u32>,
    group_id: Option<Text<'a>>,
    dedup_id: Option<Text<'a>>,
}

impl Message<'_> {
    pub fn shared_with(self, request: &ByteString) -> NewMessage {
        NewMessage {
            body: self.body.shared_with(request),
            attributes: self.attributes,
            delay_seconds: self.delay_seconds,
            group_id: self.group_id.map(|id| id.shared_with(request)),
            dedup_id: self.dedup_id.map(|id| id.shared_with(request)),
            origin: Origin::default(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct AckRequest<'a> {
    #[serde(borrow)]
    pub receipt_handles: Vec<Text<'a>>,
}
