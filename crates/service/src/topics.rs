//! Broadcast queues as SNS's topics: finding one, and making its copies into what SNS would deliver.

mod confirmation;
mod delivery_policy;
mod envelope;
mod presenting;
mod rsa;
mod signer;
mod subscribing;

use std::sync::Arc;

use ackq_core::*;

pub(crate) use self::confirmation::Challenge;
pub use self::confirmation::{Confirming, WrongToken};
pub use self::delivery_policy::{DELIVERY_POLICY, DeliveryPolicy, TopicDeliveryPolicy};
pub(crate) use self::presenting::flaw_for_sqs;
pub use self::presenting::{CERTIFICATE_PATH, sequence_number, topic_sequence_number};
pub(crate) use self::signer::Signer;
pub(crate) use self::subscribing::SnsPart;
pub use self::subscribing::{Standing, Terms, TopicSubscription};
use crate::{Project, Service};

impl Service {
    /// In PEM. Anyone may have it.
    pub async fn signing_certificate(&self, name: &str) -> Result<Option<String>> {
        signer::certificate(&*self.0.store, name).await
    }
}

impl Project<'_> {
    /// The queue `NAME.topic`, or else a broadcast queue `NAME`.
    pub async fn topic(&self, name: &str) -> Result<Option<Arc<Queue>>> {
        let own = QueueName::of_topic(name)?;
        if let Some(topic) = self.queue_named(&own).await? {
            return self.screened(topic).map(Some);
        }
        let plain = match name.parse() {
            Ok(name) => self.queue_named(&name).await?.filter(|queue| queue.is_broadcast()),
            Err(_) => None,
        };
        match plain.map(|queue| self.screened(queue)) {
            Some(Ok(topic)) => Ok(Some(topic)),
            // Outside its queues, a narrowed token is told the same whether there is a topic or not.
            _ => self.check_reaches(&own).await.map(|()| None),
        }
    }

    fn screened(&self, queue: Arc<Queue>) -> Result<Arc<Queue>> {
        match self.caller.narrowed() {
            Some(token) => token.screen(queue.name.clone().as_str(), Ok(queue)),
            None => Ok(queue),
        }
    }
}
