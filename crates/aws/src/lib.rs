//! AWS's protocols, as translations onto the service: `sqs`, `sns` and `sts`. The other modules are what they
//! share: signatures, the Query and JSON encodings, XML and errors.

mod auth;
mod dialect;
mod fault;
mod form;
mod input;
#[cfg(test)]
mod mutation;
mod reply;
mod routing;
mod sigv4;
mod sns;
mod sqs;
mod sts;
mod xml;

pub use routing::AwsService;
pub use sns::SnsApi;
pub use sqs::{BODY_BYTES_MAX, SqsApi, SqsOptions};
pub use sts::StsApi;
