//! Which of AWS's services a request on the one port is for.

use http::request::Parts;

use crate::reply::Format;
use crate::sigv4::Signature;
use crate::sns::{SNS, SnsApi};
use crate::sts::STS;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AwsService {
    Sqs,
    Sns,
    Sts,
}

impl AwsService {
    /// A signature names its service. Without one, only the parameters tell.
    pub fn of(head: &Parts, body: &[u8]) -> Self {
        if Format::of(head) == Format::Json {
            return Self::Sqs;
        }
        if SnsApi::certificate_name(head).is_some() {
            return Self::Sns;
        }
        if let Ok(signature) = Signature::read(head) {
            let named = [(SNS.name, Self::Sns), (STS.name, Self::Sts)];
            let found = named.into_iter().find(|(name, _)| signature.service() == Some(name));
            return found.map_or(Self::Sqs, |(_, service)| service);
        }
        let tell = |pair: &[u8]| match pair {
            b"Version=2012-11-05" => Some(Self::Sqs),
            b"Action=GetCallerIdentity" => Some(Self::Sts),
            _ => SnsApi::is_marked_by(pair).then_some(Self::Sns),
        };
        let forms = [head.uri.query().unwrap_or_default().as_bytes(), body];
        forms.into_iter().flat_map(crate::form::pairs).find_map(tell).unwrap_or(Self::Sqs)
    }
}
