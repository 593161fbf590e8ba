//! SQS's two protocols and SNS over raw HTTP, against a memory store whose clock the tests move.

mod addresses;
mod attributes;
mod batches;
mod dead_letters;
mod fifo;
mod handles;
pub mod harness;
mod move_tasks;
mod native;
mod permissions;
mod protocols;
mod queues;
mod receiving;
mod scheduling;
mod sending;
mod sns;
