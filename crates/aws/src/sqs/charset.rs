//! The characters that SQS allows in messages, which are those of XML 1.0, and in IDs.

use ackq_core::limits::ID_CHARS_MAX;

use super::fault::{Fault, Result};
pub use crate::xml::{first_forbidden, is_label, replace_forbidden};

const ALLOWED: &str = "#x9 | #xA | #xD | #x20 to #xD7FF | #xE000 to #xFFFD | #x10000 to #x10FFFF";

pub fn complaint(code_point: u32, place: &str) -> String {
    format!(
        "Invalid binary character '#x{code_point:X}' was found in the {place}, \
         the set of allowed characters is {ALLOWED}"
    )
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
