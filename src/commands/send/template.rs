//! Makes a message of a body and the flags, and checks it as the server will. A bad one is then known by its
//! line, and does not take a batch down with it.

use std::collections::HashMap;

use ackq_client::QueueReply;
use ackq_core::{Admitted, Batch, NewMessage, ProjectName, Queue, Settings, Timestamp};
use anyhow::Result;
use clap::Args;
use serde_json::value::RawValue;

use crate::commands::declared::misused_flag;
use crate::failure::usage;
use crate::output::human;

#[derive(Args)]
#[command(next_help_heading = "From each message's JSON")]
pub struct FieldFlags {
    /// Take its group from this field, such as customer or customer.id
    #[arg(long, value_name = "FIELD", conflicts_with = "group")]
    group_by: Option<String>,
    /// Take its key from this field
    #[arg(long, value_name = "FIELD", conflicts_with = "key")]
    key_by: Option<String>,
    /// FIFO: take its deduplication ID from this field
    #[arg(long, value_name = "FIELD", conflicts_with = "dedup_id")]
    dedup_by: Option<String>,
}

pub struct Template {
    queue: Queue,
    shared: NewMessage,
    fields: FieldFlags,
}

/// Each reads as the rest of a sentence about the body.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("is larger than the {} bytes that this queue takes in a message", human::number(*.0 as u64))]
    TooLarge(usize),
    #[error("has no string or number in the field {field:?}, which {flag} names")]
    NoField { field: String, flag: &'static str },
    #[error("cannot be sent: {0}")]
    Refused(ackq_core::Error),
}

impl Template {
    pub fn new(queue: QueueReply, shared: NewMessage, fields: FieldFlags) -> Result<Self> {
        // Hashing each body is left to the server.
        let settings = Settings { content_dedup: false, ..queue.settings };
        let queue =
            Queue::new(queue.id, ProjectName::default(), queue.name, queue.kind, settings, queue.created_at);
        if fields.key_by.is_some() && !queue.is_standard() {
            return Err(usage(format!("--key-by is for standard queues, and {} is not one", queue.name)));
        }
        if fields.dedup_by.is_some() && !queue.is_sequenced() {
            return Err(usage(format!(
                "--dedup-by is for FIFO queues and topics, and {} is not one",
                queue.name
            )));
        }
        if shared.dedup_id.is_some() && !queue.is_sequenced() {
            return Err(usage(
                "--dedup-id is for FIFO queues and topics; on this one --idempotency-key makes a send safe to repeat",
            ));
        }
        let key = shared.key.clone().or(fields.key_by.as_ref().map(|_| "each message's own".into()));
        let sample = Admitted::new(&queue, NewMessage { key, ..shared.clone() }).map_err(misused_flag)?;
        let batch = Batch::of_admitted(&queue, vec![sample]);
        batch.and_then(|batch| batch.check_times(&queue, Timestamp::now())).map_err(misused_flag)?;
        Ok(Self { queue, shared, fields })
    }

    pub fn too_large(&self) -> Unfit {
        Unfit::TooLarge(self.queue.settings.max_message_bytes as usize)
    }

    pub fn fill(&self, body: &str) -> Result<NewMessage, Unfit> {
        let mut message = NewMessage { body: body.into(), ..self.shared.clone() };
        if message.size() > self.queue.settings.max_message_bytes as usize {
            return Err(self.too_large());
        }
        for (field, flag, id) in [
            (&self.fields.group_by, "--group-by", &mut message.group_id),
            (&self.fields.key_by, "--key-by", &mut message.key),
            (&self.fields.dedup_by, "--dedup-by", &mut message.dedup_id),
        ] {
            let Some(field) = field else { continue };
            let text =
                field_text(body, field).ok_or_else(|| Unfit::NoField { field: field.clone(), flag })?;
            *id = Some(text.into());
        }
        Admitted::new(&self.queue, message.clone()).map_err(Unfit::Refused)?;
        Ok(message)
    }
}

/// A field by its name or, failing that, by a path with dots. A number keeps its digits.
fn field_text(json: &str, path: &str) -> Option<String> {
    let fields: HashMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    let Some(value) = fields.get(path).map(|value| value.get()) else {
        return match path.split_once('.')? {
            ("", rest) => field_text(json, rest),
            (outer, rest) => field_text(fields.get(outer)?.get(), rest),
        };
    };
    match value.as_bytes().first()? {
        b'"' => serde_json::from_str(value).ok(),
        b'{' | b'[' | b'n' => None,
        _ => Some(value.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_by_name_or_path() {
        let json =
            r#"{"id": 12345678901234567890123, "a.b": "flat", "user": {"name": "Zo\u00eb"}, "no": null}"#;
        let text = |path| field_text(json, path);
        assert_eq!(
            ["id", "a.b", "user.name", ".user.name"].map(|path| text(path).unwrap()),
            ["12345678901234567890123", "flat", "Zoë", "Zoë"]
        );
        assert_eq!(["no", "user", "missing", "id.more"].map(text), [None, None, None, None]);
    }
}
