//! Short ways to write the messages that cases send.

use ackq_core::*;

pub const TRACEPARENT: &str = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";

/// It has no group, priority or key, and so takes a store's fastest path.
pub fn plain(word: &str) -> NewMessage {
    NewMessage::new(word)
}

/// Its group is its first letter.
pub fn message(word: &str) -> NewMessage {
    plain(word).in_group(&word[..1])
}

/// Each word as a message: plain for a standard queue, so that their order holds, and otherwise in its group.
pub fn words_for(queue: &Queue, words: &str) -> Vec<NewMessage> {
    words.split(' ').map(if queue.is_standard() { plain } else { message }).collect()
}

pub fn delayed(word: &str, seconds: u32) -> NewMessage {
    plain(word).after(seconds)
}

pub fn with_dedup_id(word: &str, id: &str) -> NewMessage {
    NewMessage { dedup_id: Some(id.into()), ..message(word) }
}

/// A message that uses every field which both types of queue take.
pub fn elaborate() -> NewMessage {
    let attributes = [
        ("text", Attribute::string("snø ☃")),
        ("count", Attribute { data_type: "Number.int".into(), value: b"42".to_vec() }),
        ("blob", Attribute { data_type: "Binary".into(), value: vec![0, 255, 10] }),
    ];
    NewMessage {
        attributes: attributes.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        group_id: Some("tenant 7".into()),
        traceparent: Some(TRACEPARENT.into()),
        origin: Origin {
            sender: Some("sender".into()),
            trace_header: Some("Root=1-abc".into()),
            publication: None,
        },
        ..NewMessage::new("\u{feff}a \"line\"\r\n\0\u{ffff}🦀")
    }
}

#[track_caller]
pub fn assert_content(got: &Message, sent: &NewMessage) {
    assert_eq!((&got.body, &got.attributes, &got.origin), (&sent.body, &sent.attributes, &sent.origin));
    assert_eq!((&got.group_id, &got.key, &got.traceparent), (&sent.group_id, &sent.key, &sent.traceparent));
    assert_eq!(got.priority.unwrap_or_default(), sent.priority.unwrap_or_default());
}

pub fn level(number: i64) -> Priority {
    number.try_into().unwrap()
}

pub trait MessageOptions {
    fn in_group(self, group: &str) -> Self;
    fn at_priority(self, number: i64) -> Self;
    fn after(self, seconds: u32) -> Self;
    fn due_at(self, time: Timestamp) -> Self;
    /// A message that waits with this key is kept.
    fn keyed(self, key: &str) -> Self;
    fn replacing(self, key: &str) -> Self;
}

impl MessageOptions for NewMessage {
    fn in_group(self, group: &str) -> Self {
        Self { group_id: Some(group.into()), ..self }
    }

    fn at_priority(self, number: i64) -> Self {
        Self { priority: Some(level(number)), ..self }
    }

    fn after(self, seconds: u32) -> Self {
        Self { delay_seconds: Some(seconds), ..self }
    }

    fn due_at(self, time: Timestamp) -> Self {
        Self { deliver_at: Some(time), ..self }
    }

    fn keyed(self, key: &str) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    fn replacing(self, key: &str) -> Self {
        Self { on_conflict: Some(OnConflict::Replace), ..self.keyed(key) }
    }
}
