//! The text of the schema's functions, types and views.

use std::sync::LazyLock;

use ackq_core::Fingerprint;
use ackq_core::limits::{BATCH_ITEMS_MAX, SEQ_BITS};
use uuid::Uuid;

use crate::cipher::OVERHEAD_BYTES;

const FILES: [&str; 19] = [
    include_str!("../../sql/transaction.sql"),
    include_str!("../../sql/fair.sql"),
    include_str!("../../sql/contents.sql"),
    include_str!("../../sql/state.sql"),
    include_str!("../../sql/move.sql"),
    include_str!("../../sql/fan_out.sql"),
    include_str!("../../sql/send.sql"),
    include_str!("../../sql/choose.sql"),
    include_str!("../../sql/receive.sql"),
    include_str!("../../sql/settle.sql"),
    include_str!("../../sql/inspect.sql"),
    include_str!("../../sql/search.sql"),
    include_str!("../../sql/keys.sql"),
    include_str!("../../sql/schedules.sql"),
    include_str!("../../sql/live.sql"),
    include_str!("../../sql/cluster.sql"),
    include_str!("../../sql/transfer.sql"),
    include_str!("../../sql/maintenance.sql"),
    include_str!("../../sql/encryption.sql"),
];

pub static FUNCTIONS: LazyLock<String> = LazyLock::new(|| {
    constant("batch_items_max", "integer", BATCH_ITEMS_MAX)
        + &constant("seq_bits", "integer", SEQ_BITS)
        + &constant("encryption_bytes", "integer", OVERHEAD_BYTES)
        + &FILES.concat()
});

/// Of [`FUNCTIONS`], whatever its line endings. The schema's is what `functions_digest()` gives.
pub static DIGEST: LazyLock<String> = LazyLock::new(|| {
    let lines: Vec<_> = FUNCTIONS.lines().map(str::as_bytes).collect();
    Uuid::from_bytes(Fingerprint::of(&lines).0).simple().to_string()
});

/// A function that hands one of our values to SQL.
pub fn constant(name: &str, kind: &str, value: impl std::fmt::Display) -> String {
    format!(
        "CREATE FUNCTION {name}() RETURNS {kind} LANGUAGE sql IMMUTABLE AS $$ SELECT '{value}'::{kind} $$;\n"
    )
}
