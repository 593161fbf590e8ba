use std::time::Duration;

use ackq_core::budget::MemoryBudget;
use ackq_delivery::net::Allowed;

/// What the service needs to know of the server around it.
pub struct Config {
    /// Without one, nothing is checked.
    pub root_token: Option<String>,
    /// Other machines can reach the server's port.
    pub is_exposed: bool,
    /// Set if they can reach it through a proxy.
    pub public_url: Option<String>,
    /// Of the address that it listens on.
    pub own_url: String,
    /// Where a project's token may push to, besides public addresses.
    pub allow_push_to: Vec<Allowed>,
    /// The sizes of the pools that projects share.
    pub memory: MemoryBudget,
    /// How long a request waits for room in a pool.
    pub patience: Duration,
}
