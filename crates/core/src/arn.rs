//! Amazon Resource Names.

use std::fmt;

/// Of a request that is signed for none.
pub const REGION_DEFAULT: &str = "us-east-1";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Arn<'a> {
    pub partition: &'a str,
    pub service: &'a str,
    pub region: &'a str,
    pub account: &'a str,
    pub name: &'a str,
}

impl<'a> Arn<'a> {
    pub fn new(service: &'a str, region: &'a str, account: &'a str, name: &'a str) -> Self {
        let partitions = [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov"), ("eusc-", "aws-eusc")];
        let special = partitions.into_iter().find(|(prefix, _)| region.starts_with(prefix));
        Self { partition: special.map_or("aws", |(_, partition)| partition), service, region, account, name }
    }

    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.split(':');
        match [(); 7].map(|()| parts.next()) {
            [Some("arn"), Some(partition), Some(service), Some(region), Some(account), Some(name), None] => {
                Some(Self { partition, service, region, account, name })
            }
            _ => None,
        }
    }
}

impl fmt::Display for Arn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { partition, service, region, account, name } = self;
        write!(f, "arn:{partition}:{service}:{region}:{account}:{name}")
    }
}

pub fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}
