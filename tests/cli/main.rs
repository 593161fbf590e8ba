//! The command line, end to end: the built binary against itself as the server.
#![cfg(unix)]

mod dead_letters;
mod lifecycle;
mod queues;
mod receive;
mod relay;
mod script;
mod send;
mod shell;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod transfer;
mod usage;
