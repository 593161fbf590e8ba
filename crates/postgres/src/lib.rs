//! The store for several nodes, on PostgreSQL.
//!
//! The rules for messages are the functions in `sql/`. A node gathers waiting requests into transactions
//! (`lane`, `commit`), caches the queues' definitions (`catalog`), and tells the other nodes what they wait for
//! (`notifications`).

mod catalog;
mod cipher;
mod commit;
mod conversion;
mod database;
mod feeds;
mod health;
mod heartbeat;
mod lane;
mod live;
mod long_polls;
mod maintenance;
mod memory;
mod node;
mod notifications;
mod page;
mod plan;
mod read_limits;
mod requests;
mod route;
mod store;
mod timeline;

pub use database::Address;
pub use store::PostgresStore;
