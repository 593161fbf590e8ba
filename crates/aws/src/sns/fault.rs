//! SNS's own errors, beside the shared ones.

use std::fmt::Display;

use super::action::Action;
pub use crate::fault::*;

kinds! { "com.amazonaws.sns":
    AUTHORIZATION = 403 "AuthorizationErrorException" "AuthorizationError";
    BAD_PARAMETER = 400 "InvalidParameterException" "InvalidParameter";
    BAD_VALUE = 400 "InvalidParameterValueException" "ParameterValueInvalid";
    BATCH_IDS_NOT_DISTINCT = 400 "BatchEntryIdsNotDistinctException" "BatchEntryIdsNotDistinct";
    BATCH_TOO_LONG = 400 "BatchRequestTooLongException" "BatchRequestTooLong";
    EMPTY_BATCH = 400 "EmptyBatchRequestException" "EmptyBatchRequest";
    INTERNAL_ERROR = 500 "InternalErrorException" "InternalError";
    INVALID_BATCH_ID = 400 "InvalidBatchEntryIdException" "InvalidBatchEntryId";
    NOT_FOUND = 404 "NotFoundException" "NotFound";
    NO_RESOURCE = 404 "ResourceNotFoundException" "ResourceNotFound";
    RATE_EXCEEDED = 429 "ThrottledException" "Throttled";
    TOO_MANY_ENTRIES = 400 "TooManyEntriesInBatchRequestException" "TooManyEntriesInBatchRequest";
    TOO_MANY_SUBSCRIPTIONS = 403 "SubscriptionLimitExceededException" "SubscriptionLimitExceeded";
    TOO_MANY_TAGS = 400 "TagLimitExceededException" "TagLimitExceeded";
    TOO_MANY_TOPICS = 403 "TopicLimitExceededException" "TopicLimitExceeded";
    VALIDATION = 400 "ValidationException" "ValidationError";
}

const START: &str = "Invalid parameter: ";

pub fn bad(what: impl Display) -> Fault {
    BAD_PARAMETER.with(format!("{START}{}", echo(&what.to_string())))
}

pub fn absent(parameter: &str) -> Fault {
    bad(format_args!("{parameter} Reason: no value for required parameter"))
}

/// `path` is as AWS's validator spells it.
pub fn null_member(path: &str) -> Fault {
    VALIDATION.with(format!(
        "1 validation error detected: Value null at '{}' failed to satisfy constraint: Member must not be null",
        echo(path)
    ))
}

/// As an attribute's fault is worded in a request that gives several.
pub fn among_attributes(fault: Fault) -> Fault {
    match fault.message.strip_prefix(START) {
        Some(what) => bad(format_args!("Attributes Reason: {what}")),
        None => fault,
    }
}

pub fn no_subscription() -> Fault {
    NOT_FOUND.with("Subscription does not exist")
}

/// Gives the service's refusals the codes that SNS has for them.
pub fn reworded(Fault { kind, message }: Fault, action: Option<Action>) -> Fault {
    use Action::*;
    match action {
        Some(TagResource | UntagResource | ListTagsForResource) if kind == NO_QUEUE => {
            NO_RESOURCE.with("Resource does not exist")
        }
        _ if kind == NO_QUEUE => NOT_FOUND.with("Topic does not exist"),
        _ if kind == NO_SUBSCRIPTION => no_subscription(),
        Some(CreateTopic) if kind == OVER_LIMIT => TOO_MANY_TOPICS.with(message),
        Some(Subscribe) if kind == OVER_LIMIT => TOO_MANY_SUBSCRIPTIONS.with(message),
        _ if kind == INVALID_PARAMETER => bad(message),
        _ if kind == ACCESS_DENIED => AUTHORIZATION.with(message),
        _ if kind == THROTTLED => RATE_EXCEEDED.with(message),
        _ if kind == INTERNAL => INTERNAL_ERROR.with(message),
        _ => kind.with(message),
    }
}
