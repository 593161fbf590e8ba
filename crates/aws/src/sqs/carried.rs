//! A message's priority and trace context, which SQS has no parameters for and carries as message attributes.

use ackq_core::limits::ATTRIBUTES_MAX;
use ackq_core::{Attribute, Attributes, Message, Priority, Queue, is_traceparent};
use bytestring::ByteString;
use http::HeaderMap;

use super::fault::{Fault, Result, echo};

const PRIORITY: &str = "ackq.priority";
/// The header's name, and the attribute's as OpenTelemetry's instrumentations write and ask for it.
const TRACEPARENT: &str = "traceparent";
/// A receive may add these to ten others, and its caller may send them all on.
pub const NAMES: [&str; 2] = [PRIORITY, TRACEPARENT];

/// Takes it out of the attributes, whose numbers have been trimmed.
pub fn take_priority(attributes: &mut Attributes, queue: &Queue) -> Result<Option<Priority>> {
    let Some(attribute) = attributes.remove(PRIORITY) else { return Ok(None) };
    let refusal = |rule: &str| Fault::invalid(format!("Message (user) attribute '{PRIORITY}' must {rule}."));
    let Some(text) = attribute.text().filter(|_| attribute.base_type() == "Number") else {
        return Err(refusal("be of type 'Number'"));
    };
    let priority: Priority =
        text.parse().map_err(|_| refusal(&format!("be a whole number from 1 to 9, not {}", echo(text))))?;
    if queue.is_sequenced() && !priority.is_default() {
        return Err(refusal("be 5 or left out, since a FIFO queue keeps its order"));
    }
    Ok(Some(priority))
}

/// The attribute's, which is this message's own, or else the request's. A value that is malformed is ignored, as the
/// recommendation says.
pub fn traceparent(attributes: &Attributes, headers: &HeaderMap) -> Option<ByteString> {
    let of_request = || headers.get(TRACEPARENT)?.to_str().ok().filter(|text| is_traceparent(text));
    own_traceparent(attributes).or_else(of_request).map(ByteString::from)
}

/// The same. The attribute stays if there is room, as on AWS.
pub fn take_traceparent(attributes: &mut Attributes, headers: &HeaderMap) -> Option<ByteString> {
    let found = traceparent(attributes, headers);
    if attributes.len() > ATTRIBUTES_MAX && own_traceparent(attributes).is_some() {
        attributes.remove(TRACEPARENT);
    }
    found
}

fn own_traceparent(attributes: &Attributes) -> Option<&str> {
    attributes.get(TRACEPARENT)?.text().filter(|text| is_traceparent(text))
}

/// Adds them to a received message. The trace context goes only to a caller that `names` it, since a sender's HTTP
/// client may add that header unasked, and `All` would then give programs an attribute that AWS does not.
pub fn add(message: &mut Message, names: impl Fn(&str) -> bool) {
    if let Some(priority) = message.priority.filter(|priority| !priority.is_default()) {
        let attribute = Attribute { data_type: "Number".into(), value: priority.to_string().into() };
        message.attributes.insert(PRIORITY.into(), attribute);
    }
    if let Some(text) = message.traceparent.as_deref().filter(|_| names(TRACEPARENT)) {
        message.attributes.entry(TRACEPARENT.into()).or_insert_with(|| Attribute::string(text));
    }
}
