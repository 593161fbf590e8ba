//! A published message's attributes.

use ackq_core::limits::{ATTRIBUTE_NAME_CHARS_MAX, PUBLISHED_ATTRIBUTES_MAX};
use ackq_core::{Attribute, Attributes, is_decimal};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::fault::{BAD_VALUE, Result, echo, null_member};
use crate::form::Fields;

/// `entry` is the message's number in its batch.
pub fn read(message: &Fields<'_>, entry: Option<usize>) -> Result<Attributes> {
    let given = message.items("MessageAttributes", "entry")?;
    if given.len() > PUBLISHED_ATTRIBUTES_MAX {
        let count = given.len();
        return Err(BAD_VALUE.with(format!(
            "Number of message attributes [{count}] exceeds the allowed maximum [{PUBLISHED_ATTRIBUTES_MAX}]."
        )));
    }
    let read = |attribute: &Fields<'_>| {
        // Some clients write a map's usual `key` and `value` here.
        let name = attribute.text("Name").or(attribute.text("key")).unwrap_or_default();
        let value = attribute.part("Value").or(attribute.part("value"));
        check_name(name)?;
        let Some((value, data_type)) = value.and_then(|value| Some((value, value.text("DataType")?))) else {
            let start = entry.map(|number| format!("publishBatchRequestEntries.{number}.member."));
            return Err(null_member(&format!(
                "{}messageAttributes.{name}.member.dataType",
                start.unwrap_or_default()
            )));
        };
        Ok((name.to_owned(), read_value(name, data_type, value)?))
    };
    given.into_iter().map(read).collect()
}

fn read_value(name: &str, data_type: &str, value: &Fields<'_>) -> Result<Attribute> {
    let refuse = |rest: &str| Err(BAD_VALUE.with(format!("The message attribute '{name}' {}", echo(rest))));
    let (base, label) = data_type.split_once('.').unwrap_or((data_type, "none"));
    if !matches!(base, "Binary" | "Number" | "String") || label.is_empty() {
        return refuse(
            "has an invalid message attribute type, the set of supported type prefixes is Binary, Number, and String.",
        );
    }
    let (text, binary) = (value.text("StringValue"), value.text("BinaryValue"));
    let (field, own, other) =
        if base == "Binary" { ("Binary", binary, text) } else { ("String", text, binary) };
    let value = match (own, other) {
        (None, Some(_)) => return refuse(&format!("with type '{data_type}' must use field '{field}'.")),
        (None | Some(""), _) => {
            return refuse(&format!(
                "must contain non-empty message attribute value for message attribute type '{data_type}'."
            ));
        }
        (Some(encoded), _) if base == "Binary" => match STANDARD.decode(encoded) {
            Ok(bytes) => bytes,
            Err(_) => return refuse("has a binary value that is not base 64."),
        },
        (Some(number), _) if base == "Number" && !is_decimal(number) => {
            return Err(BAD_VALUE.with(format!("Could not cast message attribute '{name}' value to number.")));
        }
        (Some(text), _) => text.into(),
    };
    Ok(Attribute { data_type: data_type.into(), value })
}

fn check_name(name: &str) -> Result<()> {
    let starts_with =
        |start: &str| name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
    let stray =
        name.chars().find(|letter| !letter.is_ascii_alphanumeric() && !matches!(letter, '_' | '-' | '.'));
    Err(BAD_VALUE.with(match stray {
        _ if name.is_empty() => "The request must contain non-empty message attribute name.".into(),
        _ if name.len() > ATTRIBUTE_NAME_CHARS_MAX => "Length of message attribute name must be less than 256 bytes.".into(),
        Some(letter) => format!(
            "Invalid non-alphanumeric character '#x{:X}' was found in the message attribute name. Can only include \
             alphanumeric characters, hyphens, underscores, or dots.",
            u32::from(letter)
        ),
        None if name.starts_with('.') => "Invalid message attribute name starting with character '.' was found.".into(),
        None if name.ends_with('.') => "Invalid message attribute name ending with character '.' was found.".into(),
        None if name.contains("..") => "Message attribute name can not have successive '.' character.".into(),
        // AWS has attributes of its own for SMS and mobile push.
        None if (starts_with("AWS.") || starts_with("Amazon.")) && !starts_with("AWS.SNS.") && !starts_with("AWS.MM.") => {
            "Message attribute names starting with 'AWS.' or 'Amazon.' are reserved for use by Amazon.".into()
        }
        None => return Ok(()),
    }))
}
