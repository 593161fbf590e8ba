//! What a store keeps so that a copy can be shown as SNS would deliver it.
//!
//! The message is stored once, as it was published. Each copy names its subscriber, and its envelope is made as it is
//! read. The embedded store logs these types by position.

use std::collections::BTreeMap;

use bytestring::ByteString;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::check_range;
use crate::limits::ORIGIN_BYTES_MAX;
use crate::{MessageId, Queue, QueueName, Result, Timestamp};

/// Keys of [`Settings::sqs`](crate::Settings::sqs), on a topic. The first is where it was made.
pub const SNS_REGION: &str = "Region";
pub const SNS_SIGNATURE_VERSION: &str = "SignatureVersion";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum SnsProtocol {
    Sqs,
    Http,
    Https,
    Email,
    EmailJson,
    Sms,
}

/// What the envelopes of one message have in common.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Publication {
    /// A store gives the message this ID. Its copies have others.
    pub id: MessageId,
    /// Left out, the copy's time of sending.
    pub at: Option<Timestamp>,
    /// Left out, `us-east-1`.
    pub region: Option<String>,
    /// Left out, the project's.
    pub account: Option<String>,
    /// How the publisher reached the server.
    pub server_url: Option<String>,
    /// Signature version 2, in place of 1.
    pub signs_with_sha256: bool,
    pub subject: Option<String>,
    /// Set if it has a text for each protocol. Its body is the default, and its attributes are only for filters.
    pub texts: Option<BTreeMap<SnsProtocol, ByteString>>,
}

impl Publication {
    pub fn to(topic: &Queue) -> Self {
        let attributes = &topic.settings.sqs;
        Self {
            // Drawn in this process, since `Uuid::new_v4` asks the kernel each time.
            id: uuid::Builder::from_random_bytes(rand::random()).into_uuid(),
            region: attributes.get(SNS_REGION).cloned(),
            signs_with_sha256: attributes.get(SNS_SIGNATURE_VERSION).is_some_and(|version| version == "2"),
            ..Self::default()
        }
    }

    /// What counts toward the message's size.
    pub fn text_bytes(&self) -> usize {
        self.texts.iter().flat_map(BTreeMap::values).map(|text| text.len()).sum()
    }

    pub fn label_bytes(&self) -> usize {
        [&self.region, &self.account, &self.server_url, &self.subject]
            .into_iter()
            .flatten()
            .map(String::len)
            .sum()
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_range(
            "the size of a publication's subject and addresses",
            self.label_bytes(),
            0..=ORIGIN_BYTES_MAX,
        )
    }
}

/// Whose copy a message is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subscriber {
    pub topic: QueueName,
    /// The end of the subscription's ARN.
    pub id: Uuid,
    pub protocol: SnsProtocol,
    pub is_raw: bool,
    /// In a copy, the number that a FIFO topic gave the message when it was sent there.
    pub topic_seq: Option<u64>,
}
