//! The built binary on a real kernel: failed syncs, full disks, damaged files, and scarce memory and descriptors.
#![cfg(target_os = "linux")]

mod connection;
mod damage;
mod descriptors;
mod encryption;
mod folder;
mod formats;
mod full_disk;
#[path = "../support/hook.rs"]
mod hook;
mod memory;
#[path = "../support/shell.rs"]
mod shell;
mod snapshots;
#[path = "../support/mod.rs"]
mod support;
mod syncs;
