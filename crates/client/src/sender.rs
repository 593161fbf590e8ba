use ackq_core::{NewMessage, Producer, Sent};

use crate::{Client, Result, Retry};

/// A stream of batches to one queue. Each is stored once and in order, however often it has to be sent.
#[derive(Debug)]
pub struct Sender {
    client: Client,
    queue: String,
    retry: Retry,
    producer: Producer,
}

impl Client {
    pub fn sender(&self, queue: &str, retry: Retry) -> Sender {
        let producer = Producer { id: format!("{:032x}", rand::random::<u128>()), sequence: 0 };
        Sender { client: self.clone(), queue: queue.to_owned(), retry, producer }
    }
}

impl Sender {
    /// Returns once the batch is stored. If the retries run out, it is stored whole or not at all, and
    /// which of the two is unknown.
    pub async fn send(&mut self, messages: &[NewMessage]) -> Result<Vec<Sent>> {
        self.producer.sequence += 1;
        self.retry.run(|| self.client.send_as(&self.queue, messages, self.producer.clone())).await
    }
}
