//! The limits that hold on every store and through both protocols.

use std::time::Duration;

pub const MINUTE_SECONDS: u32 = 60;
pub const HOUR_SECONDS: u32 = 60 * MINUTE_SECONDS;
pub const DAY_SECONDS: u32 = 24 * HOUR_SECONDS;

/// A body plus its attributes' names, types and values.
pub const MESSAGE_BYTES_MAX: usize = 1 << 20;
pub const TOPIC_MESSAGE_BYTES_DEFAULT: u32 = 256 << 10;
pub const ATTRIBUTES_MAX: usize = 10;
/// SNS takes more than SQS, for its envelopes and filters.
pub const PUBLISHED_ATTRIBUTES_MAX: usize = 100;
pub const ATTRIBUTE_NAME_CHARS_MAX: usize = 256;
pub const BATCH_ITEMS_MAX: usize = 1000;
pub const BATCH_BYTES_MAX: usize = 8 << 20;

pub const NAME_CHARS_MAX: usize = 80;
/// As SNS has it, so without `.topic`.
pub const TOPIC_NAME_CHARS_MAX: usize = 256;
/// Short enough that a queue's ID and this make the name of a backlog's dead-letter queue.
pub const SUBSCRIPTION_NAME_CHARS_MAX: usize = 50;
/// Group, deduplication and producer IDs.
pub const ID_CHARS_MAX: usize = 128;
pub const IDEMPOTENCY_KEY_CHARS_MAX: usize = 200;
pub const KEY_CHARS_MAX: usize = 256;
/// A longer reason is cut, not refused: a release must not fail over its explanation.
pub const REASON_BYTES_MAX: usize = 2048;
/// A sender's name or a trace header.
pub const ORIGIN_BYTES_MAX: usize = 4096;
pub const FILTER_TEXT_BYTES_MAX: usize = 4096;
/// One subscription's filter, and those of all the subscriptions of a queue, whose definition holds them.
pub const FILTER_POLICY_BYTES_MAX: usize = 256 << 10;
pub const QUEUE_FILTER_BYTES_MAX: usize = 1 << 20;

pub const TAGS_MAX: usize = 50;
pub const TAG_KEY_CHARS_MAX: usize = 128;
pub const TAG_VALUE_CHARS_MAX: usize = 256;
/// All the attributes that a queue keeps for SQS, or one metadata document.
pub const DOCUMENT_BYTES_MAX: usize = 64 << 10;
/// With room for a filter, escaped.
pub const SUBSCRIPTION_BYTES_MAX: usize = DOCUMENT_BYTES_MAX + 2 * FILTER_POLICY_BYTES_MAX;

pub const VISIBILITY_SECONDS_MAX: u32 = 12 * HOUR_SECONDS;
pub const DELAY_SECONDS_MAX: u32 = 365 * DAY_SECONDS;
pub const WAIT_SECONDS_MAX: u32 = 20;
pub const MAX_RECEIVES_MAX: u32 = 1_000_000;
/// The first, and the most retries that a delivery policy can ask for.
pub const SNS_ATTEMPTS_MAX: u32 = 101;
pub const IN_FLIGHT_CAP_MAX: u32 = 1_000_000_000;

/// Of one queue.
pub const SCHEDULES_MAX: usize = 100_000;
pub const SCHEDULE_MESSAGE_BYTES_MAX: usize = 64 << 10;
/// A run that was refused is tried again after this long.
pub const SCHEDULE_RETRY_SECONDS: u32 = 10;

/// How long an idempotency key, or an idle producer's last batch, is remembered.
pub const IDEMPOTENCY_SECONDS: u32 = 2 * DAY_SECONDS;
pub const RECEIVE_ATTEMPT_SECONDS: u32 = 5 * MINUTE_SECONDS;
/// Bounds an imported queue's counters, and leaves it more numbers than it can ever use.
pub const SEQ_MAX: u64 = 1 << (SEQ_BITS - 1);
/// Every sequence number fits in so many, which leaves a store the rest of a word for the priority.
pub const SEQ_BITS: u32 = 59;
/// How many of a queue's redrives are remembered.
pub const REDRIVES_KEPT: usize = 10;
/// A summary adds up the rows past this many into one.
pub const SUMMARY_ROWS_MAX: usize = 1000;

/// The subscriptions that one send can reach: its queue's, and those of every queue that they lead to.
pub const FAN_OUT_MAX: usize = 2000;
/// A live reader that is more messages behind than this is disconnected.
pub const READER_BACKLOG_MAX: u64 = 200_000;
pub const READER_BACKLOG_BYTES_MAX: u64 = 256 << 20;
/// After a rotation, the old secret signs beside the new for this long.
pub const SECRET_OVERLAP_SECONDS: u32 = DAY_SECONDS;

/// A step of the wall clock, while running, that no time server would make by way of correction.
pub const STEP_SUSPECT: Duration = Duration::from_secs(HOUR_SECONDS as u64);
/// After a longer time without a server, the clock may be wrong instead.
pub const DOWNTIME_SUSPECT: Duration = Duration::from_secs(DAY_SECONDS as u64);
/// Expiry cannot be undone, so after either an operator gets this long to stop a server whose clock is wrong.
pub const EXPIRY_HOLD_SECONDS: u32 = 10 * MINUTE_SECONDS;

/// In one project.
pub const TOKENS_MAX: usize = 1000;
/// The names and prefixes that one token is narrowed to.
pub const TOKEN_PATTERNS_MAX: usize = 100;
