//! The characters of XML 1.0, which are also all that AWS allows in a message, and the few that need no escaping anywhere.

use std::borrow::Cow;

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

/// Text that was sent natively may hold what XML cannot.
pub fn replace_forbidden(text: &str) -> Cow<'_, str> {
    match first_forbidden(text.as_bytes()) {
        None => text.into(),
        Some(_) => text.replace(is_forbidden, "\u{fffd}").into(),
    }
}

/// Whether this can be a batch entry's ID, a permission's label or a region.
pub fn is_label(text: &str) -> bool {
    (1..=80).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
