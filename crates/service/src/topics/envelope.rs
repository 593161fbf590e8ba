//! The JSON object that SNS puts around a message, and the part of it that is signed.

use std::collections::BTreeMap;

use ackq_core::{Attributes, MessageId, Timestamp};
use aws_lc_rs::digest::{Context, Digest, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytestring::ByteString;
use serde::Serialize;

#[derive(Debug, Clone, Copy, Default, Serialize, strum::IntoStaticStr)]
pub enum Kind {
    #[default]
    Notification,
    SubscriptionConfirmation,
    UnsubscribeConfirmation,
}

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Envelope {
    #[serde(rename = "Type")]
    pub kind: Kind,
    pub message_id: MessageId,
    pub sequence_number: Option<String>,
    pub token: Option<String>,
    pub topic_arn: String,
    pub subject: Option<String>,
    pub message: ByteString,
    #[serde(rename = "SubscribeURL")]
    pub subscribe_url: Option<String>,
    pub timestamp: Timestamp,
    /// None for a FIFO topic's, which is not signed.
    pub signature_version: Option<&'static str>,
    pub signature: Option<String>,
    #[serde(rename = "SigningCertURL")]
    pub signing_cert_url: Option<String>,
    #[serde(rename = "UnsubscribeURL")]
    pub unsubscribe_url: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub message_attributes: BTreeMap<String, ShownAttribute>,
    /// The start of its links.
    #[serde(skip)]
    pub server_url: String,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ShownAttribute {
    r#type: String,
    value: String,
}

pub fn shown(attributes: Attributes) -> BTreeMap<String, ShownAttribute> {
    let show = |(name, attribute): (String, ackq_core::Attribute)| {
        let value = attribute.text().map_or_else(|| STANDARD.encode(&attribute.value), str::to_owned);
        (name, ShownAttribute { r#type: attribute.data_type, value })
    };
    attributes.into_iter().map(show).collect()
}

pub fn signature_version(signs_with_sha256: bool) -> &'static str {
    if signs_with_sha256 { "2" } else { "1" }
}

impl Envelope {
    /// Of the signed fields. They are the same for all subscribers that get the same text.
    pub fn digest(&self) -> Digest {
        let hash = if self.signature_version == Some("2") { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY };
        let (mut context, id, time) =
            (Context::new(hash), self.message_id.to_string(), self.timestamp.to_string());
        for (name, value) in [
            ("Message", Some(&*self.message)),
            ("MessageId", Some(&id)),
            ("Subject", self.subject.as_deref()),
            ("SubscribeURL", self.subscribe_url.as_deref()),
            ("Timestamp", Some(&time)),
            ("Token", self.token.as_deref()),
            ("TopicArn", Some(&self.topic_arn)),
            ("Type", Some(self.kind.into())),
        ] {
            for part in value.into_iter().flat_map(|value| [name, "\n", value, "\n"]) {
                context.update(part.as_bytes());
            }
        }
        context.finish()
    }

    pub fn to_text(&self) -> ByteString {
        serde_json::to_string(self).expect("an envelope has only text for keys").into()
    }
}
