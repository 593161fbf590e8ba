//! Parses requests in bounded memory, with errors that say where the fault is.

use std::collections::BTreeMap;
use std::str::Utf8Error;
use std::sync::LazyLock;

use ackq_core::limits::BATCH_ITEMS_MAX;
use ackq_core::setting::Setting;
use ackq_core::{Error, FieldError, Result, Settings, SubscriptionOptions, clipped, field_error};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Above a full batch of messages with every field and attribute. A value takes far more memory than the two
/// bytes that can spell it, so the size of a body is no bound on what parsing it builds.
const VALUES_MAX: usize = 50_000;
const NOT_AN_OBJECT: &str = "the request's body must be a JSON object, in UTF-8";

/// The body of a request that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

pub(super) fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    parse_text(str::from_utf8(body).map_err(not_utf8)?)
}

/// The fields in which null has a meaning, for each request that refuses it elsewhere.
pub(super) static NULLABLE_IN_QUEUE: LazyLock<Vec<&str>> = LazyLock::new(|| nullable(Settings::declared()));
pub(super) static NULLABLE_IN_SUBSCRIPTION: LazyLock<Vec<&str>> =
    LazyLock::new(|| [nullable(SubscriptionOptions::declared()), vec!["filter"]].concat());
pub(super) const NULLABLE_IN_REDRIVE: &[&str] = &["ratePerSecond"];

fn nullable(declared: &[Setting]) -> Vec<&str> {
    declared.iter().filter(|setting| setting.unset.is_some()).map(|setting| setting.name.as_str()).collect()
}

/// For a request in which a field that is left out selects more, or changes nothing. A null is often a value that a
/// script failed to find, so it must not pass for that. Only in `nullable` does it have a meaning.
pub(super) fn parse_without_nulls<'a, T: Deserialize<'a>>(body: &'a [u8], nullable: &[&str]) -> Result<T> {
    let fields: BTreeMap<String, Option<IgnoredAny>> = parse(body)?;
    match fields.iter().find(|(field, value)| value.is_none() && !nullable.contains(&field.as_str())) {
        Some((field, _)) => {
            Err(FieldError::new(field, "it is null; give it a value, or leave it out").into())
        }
        None => parse(body),
    }
}

pub(super) fn not_utf8(error: Utf8Error) -> Error {
    Error::invalid(format!("{NOT_AN_OBJECT}; it is not UTF-8 at byte {}", error.valid_up_to() + 1))
}

/// An empty body counts as `{}`.
pub(super) fn parse_text<'a, T: Deserialize<'a>>(body: &'a str) -> Result<T> {
    let body = body.strip_prefix('\u{feff}').unwrap_or(body);
    let body = match body.as_bytes().trim_ascii_start() {
        [] => "{}",
        [b'{', ..] => body,
        _ => return Err(Error::invalid(NOT_AN_OBJECT)),
    };
    if has_too_many_values(body.as_bytes()) {
        return Err(Error::invalid(format!(
            "the request has more than {VALUES_MAX} JSON values; a batch holds at most {BATCH_ITEMS_MAX} items"
        )));
    }
    serde_json::from_str(body).map_err(|error| {
        // Tracking the path is slow, so it waits until there is a fault to place.
        let is_json = error.is_data() || serde_json::from_str::<Value>(body).is_ok();
        let placed = is_json.then(|| parse_tracked::<T>(&mut serde_json::Deserializer::from_str(body)));
        placed
            .and_then(Result::err)
            .unwrap_or_else(|| Error::invalid(clipped(&format!("the request is not valid JSON: {error}"))))
    })
}

pub(super) fn parse_tracked<'de, T: Deserialize<'de>>(
    source: impl Deserializer<'de, Error = serde_json::Error>,
) -> Result<T> {
    Ok(field_error::decode(source, &[])?)
}

fn has_too_many_values(body: &[u8]) -> bool {
    let opens_value = |byte: u8| (byte == b',') | (byte == b'[') | (byte == b'{');
    // The count that includes strings is many times quicker, and nearly always settles it.
    if body.len() <= VALUES_MAX || body.iter().filter(|&&byte| opens_value(byte)).count() <= VALUES_MAX {
        return false;
    }
    let (mut in_string, mut escaped) = (false, false);
    let mut openers = body.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        !in_string && opens_value(byte)
    });
    openers.nth(VALUES_MAX).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_inside_strings_is_not_counted() {
        let commas = ",".repeat(VALUES_MAX);
        assert!(!has_too_many_values(format!(r#"{{"a":"\\\"{commas}"}}"#).as_bytes()));
        assert!(has_too_many_values(format!(r#"{{"a":"\\"{commas}}}"#).as_bytes()));
    }
}
