//! The vocabulary of ackq: names, settings, messages, handles and errors, with their validation and JSON
//! shapes, and the [`Store`] trait that every store implements.

pub mod api;
pub mod arn;
mod attribute;
mod backoff;
mod batch;
pub mod budget;
mod clock;
mod cron;
mod definitions;
mod error;
mod expected;
pub mod field_error;
mod figures;
mod filter;
mod filter_policy;
mod group_depth;
mod handle;
pub mod json_text;
mod key;
mod keyring;
pub mod limits;
mod link;
mod message;
mod name;
mod priority;
mod project;
mod queue;
mod quota;
mod redrive;
mod route;
mod schedule;
mod screening;
pub mod setting;
mod settings;
pub mod snapshot;
mod store;
mod subscription;
mod token;
mod topic;
mod trace;

pub use attribute::{Attribute, Attributes, is_decimal};
pub use backoff::Backoff;
pub use batch::{Admitted, Batch, Fingerprint, GROUP_DEFAULT, KeyUse, Producer, Repeat, RepeatGuard};
pub use clock::{Clock, ManualClock, Reading, SystemClock, Timestamp};
pub use definitions::Definitions;
pub use error::{Error, ErrorCode, Result, check_range, clipped, quoted, root_cause};
pub use expected::Expected;
pub use field_error::FieldError;
pub use figures::{Figures, Histogram, IndexFigures, Latencies, StoreMemory, Use};
pub use filter::{Filter, Summary, SummaryRow};
pub use filter_policy::{BadFilter, FilterPolicy, FilterScope};
pub use group_depth::GroupDepth;
pub use handle::Handle;
pub use key::{Key, OnConflict, Reschedule, fingerprint_of_key};
pub use keyring::{KeyId, Keyring, Undecryptable, missing_key};
pub use link::{Link, SUBSCRIPTION_KIND, check_links};
pub use message::{Message, MessageId, MessageState, NewMessage, Origin, Sent};
pub use name::{ProjectName, QueueId, QueueName, ScheduleName, SubscriptionName, TokenName};
pub use priority::{Priority, PriorityCounts};
pub use project::{
    Account, PROJECT_KIND, ProjectDocument, ProjectReply, ProjectRequest, ProjectsReply, check_documents,
    check_names_are_not_ids,
};
pub use queue::{Counts, Lineup, Owner, Queue, QueueStats, QueueType, ScheduleCounts, Totals};
pub use quota::{LIMITS_KIND, Limit, LimitUse, Limits, LimitsReply, LimitsRequest, Usage};
pub use redrive::{Redrive, RedriveFailure, RedrivePace, RedrivePlan, RedriveStatus};
pub use route::{Hindrances, Stop, filters_on, route};
pub use schedule::{Firing, Schedule, ScheduleReply, ScheduleSpec, SchedulesReply};
pub use screening::{Passage, Selection, Verdicts};
pub use settings::{DedupScope, QueueSpec, RetryDelay, SQS_POLICY, Settings};
pub use store::{
    Created, Document, Failure, Listing, LivePage, LivePages, Membership, Peeked, Receive, Settlement, Store,
};
pub use subscription::{
    Destination, RotateSecretRequest, Secret, SnsDelivery, SubscriptionOptions, SubscriptionReply,
    SubscriptionSpec, SubscriptionState, SubscriptionStatus, SubscriptionsReply,
};
pub use token::{
    Identity, QueuePattern, Role, TOKEN_KIND, TokenDocument, TokenReply, TokenRequest, TokensReply,
};
pub use topic::{Publication, SNS_REGION, SNS_SIGNATURE_VERSION, SnsProtocol, Subscriber};
pub use trace::is_traceparent;
