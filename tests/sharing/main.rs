//! A server that teams share, through the built binary: projects, tokens, limits and monitoring.

#[path = "../support/shell.rs"]
mod shell;
#[path = "../support/mod.rs"]
mod support;

mod limits;
mod monitoring;
mod narrowing;
mod policies;
mod projects;
mod pushes;
mod roles;
mod site;
mod tokens;
mod topics;
