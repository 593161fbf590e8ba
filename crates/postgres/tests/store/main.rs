//! The conformance suite on a real PostgreSQL, and what is particular to its tables.

mod bounds;
mod encrypted;
mod fan_out;
mod tables;

use std::path::Path;
use std::sync::Arc;

use ackq_conformance::{Harness, suite};
use ackq_core::{ManualClock, Store};
use ackq_postgres::{Address, PostgresStore};
use async_trait::async_trait;

pub struct Schema(String);

#[async_trait]
impl Harness for Schema {
    fn new() -> Self {
        Self(ackq_test_postgres::fresh_url())
    }

    async fn open(&mut self, clock: Arc<ManualClock>) -> Arc<dyn Store> {
        let address = Address::parse(&self.0, Path::new("")).unwrap();
        Arc::new(PostgresStore::connect(address, Some(clock)).await.unwrap())
    }
}

suite!(Schema, durable);
