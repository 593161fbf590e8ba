//! The two ways in which SQS names a queue: by URL and by ARN.

use super::dialect::SQS;
use ackq_core::QueueName;
use ackq_core::arn::Arn;

/// What other stand-ins for SQS have in a URL in place of an account.
const NO_ACCOUNT: &str = "queue";

/// A queue as a client names it. Hosts and regions play no part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address<'a> {
    /// Left out, the caller's own.
    pub account: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Address<'a> {
    /// Reads the last two segments of a URL's path, or a bare name.
    pub fn of_url(url: &'a str) -> Self {
        let url = url.split_once('?').map_or(url, |(start, _)| start);
        let path = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/').map_or("", |(_, path)| path),
            None => url,
        };
        let mut segments = path.rsplit('/').filter(|segment| !segment.is_empty());
        let name = segments.next().unwrap_or_default();
        Self { name, account: segments.next().filter(|account| *account != NO_ACCOUNT) }
    }

    pub fn of_arn(arn: Arn<'a>) -> Self {
        Self { account: Some(arn.account), name: arn.name }
    }

    /// The queue that a request was sent to, unless it was sent to the service itself.
    pub fn of_path(path: &'a str) -> Option<Self> {
        Some(Self::of_url(path)).filter(|address| !address.name.is_empty())
    }
}

/// Reads the ARN of a queue.
pub fn queue_arn(text: &str) -> Option<Arn<'_>> {
    Arn::parse(text).filter(|arn| arn.service == SQS.name)
}

/// The same, and its name, if a queue of SQS can have that.
pub fn queue_named_by(text: &str) -> Option<(Arn<'_>, QueueName)> {
    let arn = queue_arn(text)?;
    Some((arn, arn.name.parse().ok().filter(|name: &QueueName| !name.has_topic_suffix())?))
}
