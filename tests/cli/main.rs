//! The command line, end to end: the built binary against itself as the server.
#![cfg(unix)]

mod access;
mod archives;
mod bad_messages;
mod broadcast;
mod client_certs;
mod consume;
mod dead_letters;
mod declared;
mod filters;
mod forwarding;
#[path = "../support/hook.rs"]
mod hook;
mod keys;
mod lifecycle;
#[cfg(feature = "postgres")]
mod on_postgres;
mod ordering;
mod profiles;
mod push;
mod queues;
mod receive;
mod relay;
mod schedules;
mod script;
mod send;
#[path = "../support/shell.rs"]
mod shell;
#[path = "../support/mod.rs"]
mod support;
mod temporal;
mod terminal;
mod tls;
#[path = "../support/tls_front.rs"]
mod tls_front;
mod topics;
mod transfer;
mod usage;
