//! The two ways in which SQS names a queue: by URL and by ARN.

use std::fmt;

/// A queue as a client names it. Hosts and regions play no part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address<'a> {
    /// Left out, the caller's own.
    pub account: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Address<'a> {
    /// Reads a URL's last two segments, or a bare name.
    pub fn of_url(url: &'a str) -> Self {
        let path = url.split_once('?').map_or(url, |(path, _)| path);
        let mut segments = path.trim_end_matches('/').rsplit('/');
        Self { name: segments.next().unwrap_or_default(), account: segments.next() }
    }

    /// The queue that a request was sent to, unless it was sent to the service itself.
    pub fn of_path(path: &'a str) -> Option<Self> {
        Some(Self::of_url(path)).filter(|address| address.account.is_some_and(is_account))
    }
}

pub fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Arn<'a> {
    pub partition: &'a str,
    pub region: &'a str,
    pub account: &'a str,
    pub name: &'a str,
}

impl<'a> Arn<'a> {
    pub fn new(region: &'a str, account: &'a str, name: &'a str) -> Self {
        let partitions = [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov"), ("eusc-", "aws-eusc")];
        let special = partitions.into_iter().find(|(prefix, _)| region.starts_with(prefix));
        Self { partition: special.map_or("aws", |(_, partition)| partition), region, account, name }
    }

    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.split(':');
        match [(); 7].map(|()| parts.next()) {
            [Some("arn"), Some(partition), Some("sqs"), Some(region), Some(account), Some(name), None] => {
                Some(Self { partition, region, account, name })
            }
            _ => None,
        }
    }

    pub fn address(self) -> Address<'a> {
        Address { account: Some(self.account), name: self.name }
    }
}

impl fmt::Display for Arn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "arn:{}:sqs:{}:{}:{}", self.partition, self.region, self.account, self.name)
    }
}
