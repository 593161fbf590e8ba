//! Parses requests in bounded memory, with errors that say where the fault is.

use ackq_core::limits::BATCH_ITEMS_MAX;
use ackq_core::{Error, Result, clipped};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// Above a full batch of messages with every field and attribute. A value takes far more memory than the two
/// bytes that can spell it, so the size of a body is no bound on what parsing it builds.
const VALUES_MAX: usize = 50_000;

/// The body of a request that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

/// An empty body counts as `{}`.
pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let body = match body.trim_ascii_start() {
        [] => b"{}",
        [b'{', ..] => body,
        _ => return Err(Error::invalid("the request's body must be a JSON object, in UTF-8")),
    };
    if has_too_many_values(body) {
        return Err(Error::invalid(format!(
            "the request has more than {VALUES_MAX} JSON values; a batch holds at most {BATCH_ITEMS_MAX} items"
        )));
    }
    serde_json::from_slice(body).map_err(|error| {
        // Tracking the path is slow, so it waits until there is a fault to place.
        let placed =
            error.is_data().then(|| parse_tracked::<T>(&mut serde_json::Deserializer::from_slice(body)));
        placed
            .and_then(Result::err)
            .unwrap_or_else(|| Error::invalid(clipped(&format!("the request is not valid JSON: {error}"))))
    })
}

pub(super) fn parse_tracked<'de, T: Deserialize<'de>>(source: impl Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(source).map_err(|error| Error::invalid(clipped(&error.to_string())))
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
