//! The errors that AWS's protocols share. Their wording is AWS's, slips of grammar included, because clients match on it.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::RangeInclusive;

use ackq_core::{Error, ErrorCode};

/// A client's text is cut to this length where an error repeats it.
const ECHO_BYTES_MAX: usize = 4096;

pub const NO_ENCRYPTION: &str =
    "This server does not encrypt its store; start it with --encryption-key-file.";

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// A failure as an AWS client is told of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub kind: &'static Kind,
    pub message: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Kind {
    /// The JSON protocol's `__type`.
    pub json_type: &'static str,
    /// The Query protocol's code, which SDKs report in either protocol.
    pub code: &'static str,
    pub status: u16,
}

macro_rules! kinds {
    ($namespace:literal: $($name:ident = $status:literal $json_type:literal $code:literal;)*) => {
        $(pub const $name: &$crate::fault::Kind =
            &$crate::fault::Kind { json_type: concat!($namespace, "#", $json_type), code: $code, status: $status };)*
    };
}
pub(crate) use kinds;

// What the service itself can refuse. Another protocol rewords these as it answers.
kinds! { "com.amazonaws.sqs":
    NO_QUEUE = 400 "QueueDoesNotExist" "AWS.SimpleQueueService.NonExistentQueue";
    NO_SUBSCRIPTION = 404 "ResourceNotFoundException" "ResourceNotFoundException";
    OVER_LIMIT = 403 "OverLimit" "OverLimit";
    THROTTLED = 403 "RequestThrottled" "RequestThrottled";
}

kinds! { "com.amazon.coral.service":
    ACCESS_DENIED = 403 "AccessDeniedException" "AccessDenied";
    INCOMPLETE_SIGNATURE = 400 "IncompleteSignatureException" "IncompleteSignature";
    INTERNAL = 500 "InternalFailure" "InternalFailure";
    INVALID_ACTION = 400 "UnknownOperationException" "InvalidAction";
    INVALID_PARAMETER = 400 "InvalidParameterValueException" "InvalidParameterValue";
    MALFORMED_INPUT = 400 "SerializationException" "MalformedInput";
    MALFORMED_QUERY = 404 "MalformedQueryString" "MalformedQueryString";
    MISSING_CREDENTIALS = 403 "MissingAuthenticationTokenException" "MissingAuthenticationToken";
    MISSING_PARAMETER = 400 "MissingRequiredParameterException" "MissingParameter";
    NO_ACTION = 404 "UnknownOperationException" "UnknownOperationException";
    REQUEST_TIMEOUT = 408 "RequestTimeoutException" "RequestTimeout";
    REQUEST_TOO_LARGE = 413 "RequestEntityTooLargeException" "RequestEntityTooLarge";
    UNAVAILABLE = 503 "ServiceUnavailableException" "ServiceUnavailable";
    UNKNOWN_ACCESS_KEY = 403 "UnrecognizedClientException" "InvalidClientTokenId";
    WRONG_SIGNATURE = 403 "InvalidSignatureException" "SignatureDoesNotMatch";
}

impl Kind {
    pub fn with(&'static self, message: impl Into<String>) -> Fault {
        Fault { kind: self, message: message.into() }
    }

    pub fn is_senders(&self) -> bool {
        self.status < 500
    }
}

impl Fault {
    pub fn invalid(message: impl Into<String>) -> Self {
        INVALID_PARAMETER.with(message)
    }

    pub fn bad_value(parameter: &str, value: impl Display, reason: impl Display) -> Self {
        let value = value.to_string();
        Self::invalid(format!(
            "Value {} for parameter {parameter} is invalid. Reason: {reason}",
            echo(&value)
        ))
    }

    pub fn missing(parameter: &str) -> Self {
        MISSING_PARAMETER.with(format!("The request must contain the parameter {parameter}."))
    }

    pub fn no_queue() -> Self {
        NO_QUEUE.with("The specified queue does not exist.")
    }

    pub fn unknown_access_key() -> Self {
        UNKNOWN_ACCESS_KEY.with("The security token included in the request is invalid.")
    }

    pub fn invalid_action(name: &str) -> Self {
        INVALID_ACTION.with(format!("The action {} is not valid for this endpoint.", echo(name)))
    }

    pub fn because(mut self, reason: &str) -> Self {
        self.message.extend([" Reason: ", reason]);
        self
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match error.code {
            ErrorCode::QueueNotFound | ErrorCode::ProjectNotFound => return Self::no_queue(),
            ErrorCode::SubscriptionNotFound => NO_SUBSCRIPTION,
            ErrorCode::Unauthorized | ErrorCode::Forbidden => ACCESS_DENIED,
            ErrorCode::RequestTooLarge => REQUEST_TOO_LARGE,
            ErrorCode::RequestTimeout => REQUEST_TIMEOUT,
            ErrorCode::NotFound | ErrorCode::MethodNotAllowed => NO_ACTION,
            ErrorCode::TooManyInFlight | ErrorCode::QuotaExceeded => OVER_LIMIT,
            ErrorCode::StorageFull | ErrorCode::Frozen | ErrorCode::Unavailable | ErrorCode::Conflict => {
                UNAVAILABLE
            }
            ErrorCode::RateLimited => THROTTLED,
            ErrorCode::Internal => INTERNAL,
            _ => INVALID_PARAMETER,
        };
        kind.with(error.message)
    }
}

/// A client's text as an error may repeat it.
pub fn echo(text: &str) -> Cow<'_, str> {
    if text.len() <= ECHO_BYTES_MAX {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(ECHO_BYTES_MAX)]).into()
}

/// A parameter that must be there and not empty.
pub fn required<'a>(parameter: &str, value: Option<&'a str>) -> Result<&'a str> {
    value.filter(|value| !value.is_empty()).ok_or_else(|| Fault::missing(parameter))
}

/// A number that may be left out, but not be outside its range.
pub fn within(
    parameter: &str,
    value: Option<i64>,
    range: RangeInclusive<u32>,
    reason: &str,
) -> Result<Option<u32>> {
    let check = |value| {
        let fitting = u32::try_from(value).ok().filter(|value| range.contains(value));
        fitting.ok_or_else(|| Fault::bad_value(parameter, value, reason))
    };
    value.map(check).transpose()
}
