//! The characters that SQS allows in messages, which are those of XML 1.0, and in IDs.

use std::borrow::Cow;

use ackq_core::limits::ID_CHARS_MAX;

use super::fault::{Fault, Result};

const ALLOWED: &str = "#x9 | #xA | #xD | #x20 to #xD7FF | #xE000 to #xFFFD | #x10000 to #x10FFFF";

fn is_forbidden(character: char) -> bool {
    matches!(character, '\0'..='\u{8}' | '\u{b}' | '\u{c}' | '\u{e}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}')
}

/// The first code point that a message may not hold; for bytes that are not UTF-8, the first of them.
pub fn first_forbidden(bytes: &[u8]) -> Option<u32> {
    // With no early exit this loop is vectorised, and it settles most messages.
    if bytes.iter().fold(true, |plain, byte| plain & matches!(byte, b' '..=0x7f | b'\t' | b'\n' | b'\r')) {
        return None;
    }
    let chunk = bytes.utf8_chunks().next()?;
    if let Some(character) = chunk.valid().chars().find(|&character| is_forbidden(character)) {
        return Some(character.into());
    }
    match bytes[chunk.valid().len()..] {
        [] => None,
        // JSON's escape for half of a surrogate pair arrives in this form.
        [0xed, high, low, ..] => Some(0xd000 | u32::from(high & 0x3f) << 6 | u32::from(low & 0x3f)),
        [byte, ..] => Some(byte.into()),
    }
}

pub fn complaint(code_point: u32, place: &str) -> String {
    format!(
        "Invalid binary character '#x{code_point:X}' was found in the {place}, \
         the set of allowed characters is {ALLOWED}"
    )
}

/// Text that was sent natively may hold what XML cannot.
pub fn replace_forbidden(text: &str) -> Cow<'_, str> {
    match first_forbidden(text.as_bytes()) {
        None => text.into(),
        Some(_) => text.replace(is_forbidden, "\u{fffd}").into(),
    }
}

/// Checks a group, deduplication or receive-attempt ID.
pub fn check_id(parameter: &str, id: Option<&str>) -> Result<()> {
    match id {
        Some(id)
            if !(1..=ID_CHARS_MAX).contains(&id.len()) || !id.bytes().all(|byte| byte.is_ascii_graphic()) =>
        {
            let reason = "can only include alphanumeric and punctuation characters. 1 to 128 in length.";
            Err(Fault::bad_value(parameter, id, format_args!("{parameter} {reason}")))
        }
        _ => Ok(()),
    }
}

/// Whether this can be a batch entry's ID or a permission's label.
pub fn is_label(text: &str) -> bool {
    (1..=80).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
