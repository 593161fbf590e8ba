//! The HTTP API, its guards and its bounds, on a server in this process and over real sockets.

mod archives;
mod bad_input;
mod bounds;
mod endpoint;
mod expectations;
mod filters;
mod guards;
mod harness;
mod keys;
mod messages;
mod nodes;
mod openapi;
mod ordering;
mod queues;
mod schedules;
mod stopping;
mod streams;
mod subscriptions;
mod topics;
mod traces;
mod transfer;
mod watched;
