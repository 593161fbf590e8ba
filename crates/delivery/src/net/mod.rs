//! Outgoing connections, and the guard that decides where they may go.

mod address;
mod dial;
mod guard;
pub(crate) mod http;

pub(crate) use address::Address;
pub(crate) use dial::Connection;
pub use dial::{Dialer, Resolver};
pub use guard::{Allowed, Policy};

/// The outer layers of an error only say that a request failed.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
