//! The messages that are published, alike in both protocols, and filters that take them all.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::wire::template::{NUMBER_DIGITS, Template};
use crate::wire::{http, native, sns};

/// Each has a name, a type and a value.
const ATTRIBUTES: [[&str; 3]; 2] = [["event", "String", "order.paid"], ["total", "Number", "129.5"]];
const BEFORE_NUMBER: &str = r#"{"event":"order.paid","order":"A-"#;
const AFTER_NUMBER: &str = concat!(
    r#"","at":"2026-03-14T09:26:53Z","total":129.5,"currency":"EUR","customer":{"id":48213,"country":"DE"},"#,
    r#""items":[{"sku":"mug-blue","count":2},{"sku":"kettle","count":1}],"note":""#
);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Filters {
    None,
    Attributes,
    Body,
}

impl Filters {
    /// A scope and a policy. No two subscriptions have the same one, which the server would judge only once.
    pub fn of_subscription(self, number: u64) -> Option<(&'static str, Value)> {
        let (event, total) =
            (json!(["order.refunded", "order.paid"]), json!([{ "numeric": ["<", 1000 + number] }]));
        match self {
            Self::None => None,
            Self::Attributes => Some(("MessageAttributes", json!({ "event": event, "total": total }))),
            Self::Body => {
                let customer = json!({ "country": ["FR", "DE"] });
                Some(("MessageBody", json!({ "event": event, "total": total, "customer": customer })))
            }
        }
    }
}

/// An order with a gap for its number. Its note pads it to `bytes`.
fn add_body(template: &mut Template, bytes: usize, escaped: impl Fn(&str) -> String) {
    let padding = bytes.saturating_sub(BEFORE_NUMBER.len() + NUMBER_DIGITS + AFTER_NUMBER.len() + 2);
    let note = String::from_iter("Leave it at the door. ".chars().cycle().take(padding));
    template.text(&escaped(BEFORE_NUMBER)).number().text(&escaped(&format!("{AFTER_NUMBER}{note}\"}}")));
}

pub fn native_send(address: SocketAddr, queue: &str, batch: usize, bytes: usize) -> Template {
    let attributes = Value::from_iter(ATTRIBUTES.map(|[name, kind, value]| match kind {
        "String" => (name, json!(value)),
        _ => (name, json!({ "type": kind, "value": value })),
    }));
    let mut template = Template::default();
    template.text(r#"{"messages":["#);
    for index in 0..batch {
        template.text(if index == 0 { "" } else { "," }).text(r#"{"body":""#);
        add_body(&mut template, bytes, |text| text.replace('"', "\\\""));
        template.text(&format!(r#"","attributes":{attributes}}}"#));
    }
    template.text("]}");
    let head = native::head(address, &format!("/queues/{queue}/messages"));
    template.prepend(&http::framing(&head, template.bytes.len()));
    template
}

pub fn publish(address: SocketAddr, topic_arn: &str, batch: usize, bytes: usize) -> Template {
    let mut template = Template::default();
    template.text(&sns::form(if batch > 1 { "PublishBatch" } else { "Publish" }, &[("TopicArn", topic_arn)]));
    for index in 1..=batch {
        let mut entry = String::new();
        if batch > 1 {
            entry = format!("PublishBatchRequestEntries.member.{index}.");
            template.text(&format!("&{entry}Id={index}"));
        }
        add_body(template.text(&format!("&{entry}Message=")), bytes, sns::encoded);
        for (place, [name, kind, value]) in (1..).zip(ATTRIBUTES) {
            let start = format!("&{entry}MessageAttributes.entry.{place}");
            template.text(&format!(
                "{start}.Name={name}{start}.Value.DataType={kind}{start}.Value.StringValue={value}"
            ));
        }
    }
    template.prepend(&http::framing(&sns::head(address), template.bytes.len()));
    template
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_protocols_carry_the_same_json_of_the_asked_size() {
        let address = "127.0.0.1:1".parse().unwrap();
        let [native, form] =
            [native_send(address, "q", 2, 256), publish(address, "t", 2, 256)].map(|mut template| {
                template.refill(&mut fastrand::Rng::new(), || 42);
                http::request_body(&template.bytes).unwrap().unwrap().to_vec()
            });
        let last = "PublishBatchRequestEntries.member.2.Message";
        let (_, body) = form_urlencoded::parse(&form).find(|(name, _)| name == last).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&native).unwrap()["messages"][1]["body"], *body);
        assert_eq!(serde_json::from_str::<Value>(&body).unwrap()["order"], "A-00000042");
        assert_eq!(body.len(), 256);
    }
}
