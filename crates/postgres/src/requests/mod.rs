//! The store's calls, a file for each kind.

mod change;
mod export;
mod import;
mod inspect;
mod keys;
mod manage;
mod receive;
mod redrive;
mod schedules;
mod search;
mod send;
mod settle;
mod tally;
