//! The queue that a subscription's delivery loop claims from.

use std::sync::Arc;
use std::time::Duration;

use ackq_core::budget::{self, Hold};
use ackq_core::*;
use ackq_delivery::{Claim, Delivery, LEASE_SECONDS_MIN, Source, SourceError};
use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::document::SubscriptionDocument;
use super::forwarder::Runs;
use crate::Project;
use crate::budgets::SMALL_BYTES;
use crate::project::OwnedProject;
use crate::topics::{SnsPart, flaw_for_sqs};

/// A longer one would only keep messages waiting after a crash.
const LEASE_SECONDS_MAX: u32 = 30;
/// Between looks for room under the cap on messages in flight.
const ROOM_PAUSE_MIN: Duration = Duration::from_millis(5);
const ROOM_PAUSE_MAX: Duration = Duration::from_secs(1);

/// What a delivery takes in memory besides its message and its connection.
const DELIVERY_BYTES: u64 = 4 << 10;
/// A claim that takes so much longer than it was asked to wait is waiting for memory, and starts over.
const CLAIM_PATIENCE: Duration = Duration::from_secs(20);

pub struct QueueSource {
    project: OwnedProject,
    queue: Arc<Queue>,
    /// Set if the target may take a run at once.
    runs: Option<Arc<Runs>>,
    memory: Arc<budget::Account>,
    /// Its messages move on as they are stored.
    forwards: bool,
    sns: Option<SnsPart>,
}

#[derive(Clone)]
pub struct Receipt {
    handle: Handle,
    /// Messages that were claimed together may share a buffer, so they give their memory back together.
    _memory: Arc<Hold>,
    /// The forward that takes the place of a dead letter, if its subscription has a redrive policy.
    redrive: Option<Arc<Settlement>>,
}

impl QueueSource {
    pub fn new(
        project: &Project<'_>,
        queue: Arc<Queue>,
        document: &SubscriptionDocument,
        runs: Option<Arc<Runs>>,
    ) -> Self {
        Self {
            forwards: document.link().to.is_some(),
            sns: document.sns.clone(),
            project: OwnedProject::of(project),
            queue,
            runs,
            memory: project.tenant.accounts.deliveries.member(SMALL_BYTES),
        }
    }

    /// Waits for room as it does for messages. The loop's own deliveries often fill the cap, which is no outage.
    async fn receive(&self, max: usize, wait: Duration, memory: Arc<Hold>) -> Result<Vec<Message>> {
        let (end, mut backoff) = (Instant::now() + wait, Backoff::new(ROOM_PAUSE_MIN, ROOM_PAUSE_MAX));
        let mut request = Receive {
            visibility_timeout_seconds: Some(self.lease_seconds()),
            memory: Some(memory),
            overhead_bytes: DELIVERY_BYTES,
            ..Receive::up_to(max)
        };
        loop {
            request.wait = Some(end.saturating_duration_since(Instant::now()));
            let pause = backoff.next_pause();
            match self.project.borrow().service.store.receive(&self.queue, &request).await {
                Err(error) if error.code == ErrorCode::QuotaExceeded && Instant::now() + pause < end => {
                    sleep(pause).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Looks again, since a message may come between a confirmation and this loop's restart.
    async fn unconfirmed(&self) -> Result<Option<SnsPart>> {
        let is_pending = self.sns.as_ref().is_some_and(|sns| !sns.standing.is_confirmed());
        let Some(Owner { queue, subscription }) = self.queue.owner.as_ref().filter(|_| is_pending) else {
            return Ok(None);
        };
        let project = self.project.borrow();
        let document =
            project.subscription_document(&*project.queue(queue.as_str()).await?, subscription).await?;
        Ok(document.and_then(|document| document.sns).or_else(|| self.sns.clone()))
    }

    /// Turns messages into what the target is to be given.
    async fn claims(&self, mut messages: Vec<Message>, memory: &Arc<Hold>) -> Result<Vec<Claim<Receipt>>> {
        let project = self.project.borrow();
        let redrive_to = self.sns.as_ref().and_then(|sns| sns.redrive_to.as_ref());
        let unconfirmed = self.unconfirmed().await?;
        let look = |message: &Message| {
            if unconfirmed.as_ref().is_some_and(|sns| sns.withholds(message)) {
                return (
                    None,
                    Some("the endpoint has not confirmed the subscription, or has ended it".into()),
                    None,
                );
            }
            // A confirmation is no copy, and does not belong in the subscriber's queue.
            let redrive = redrive_to.filter(|_| message.subscriber.is_some()).map(|to| {
                let content = NewMessage {
                    attributes: message.attributes.clone(),
                    ..NewMessage::new(message.body.clone())
                };
                Arc::new(Settlement::Forward {
                    to: to.clone(),
                    group: message.group_id.clone(),
                    contents: vec![content],
                })
            });
            match (&self.sns, self.forwards) {
                (None, _) => (redrive, None, None),
                (Some(_), true) => (redrive, flaw_for_sqs(message), None),
                (Some(_), false) => (redrive, None, project.push_headers(message)),
            }
        };
        let findings: Vec<_> = messages.iter().map(look).collect();
        if !self.forwards {
            project.present(&mut messages).await?;
        }
        let claim = |(message, (redrive, flaw, headers)): (Message, (_, _, Option<Attributes>))| {
            let Claim { delivery, receipt: handle, is_ordered } = Claim::of_message(message)?;
            let delivery = Delivery { flaw, attributes: headers.unwrap_or(delivery.attributes), ..delivery };
            Some(Claim {
                delivery,
                receipt: Receipt { handle, _memory: memory.clone(), redrive },
                is_ordered,
            })
        };
        Ok(messages.into_iter().zip(findings).filter_map(claim).collect())
    }

    /// If its queue is missing, the message is left to become a dead letter of the backlog's own.
    async fn redrive(&self, receipt: &Receipt) -> Result<()> {
        let Some(forward) = &receipt.redrive else { return Ok(()) };
        match self.project.borrow().settle(&[receipt.handle], forward).await {
            Err(error) if error.code != ErrorCode::QueueNotFound => Err(error),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Source for QueueSource {
    type Receipt = Receipt;

    fn lease_seconds(&self) -> u32 {
        self.queue.settings.visibility_timeout_seconds.clamp(LEASE_SECONDS_MIN, LEASE_SECONDS_MAX)
    }

    fn is_capped(&self) -> bool {
        let Settings { max_in_flight, max_in_flight_per_group, .. } = self.queue.settings;
        // A run moves at once, so none of it waits.
        self.runs.is_none() && max_in_flight.or(max_in_flight_per_group).is_some()
    }

    /// Frameworks answer 422 for any body that they cannot read, as during a deployment. SNS gives up all the same.
    fn gives_up_on_rejection(&self) -> bool {
        self.sns.is_some()
    }

    async fn claim(&self, max: usize, wait: Duration) -> Result<Vec<Claim<Receipt>>, SourceError> {
        let memory = Arc::new(self.memory.hold(0));
        let receive = timeout(wait + CLAIM_PATIENCE, self.receive(max, wait, memory.clone()));
        let messages = receive.await.unwrap_or(Ok(Vec::new())).map_err(source_error)?;
        let claims = self.claims(messages, &memory).await.map_err(source_error)?;
        self.runs.iter().for_each(|runs| runs.note(claims.iter().map(|claim| &claim.delivery)));
        Ok(claims)
    }

    async fn settle(&self, receipts: &[Receipt], how: &Settlement) -> Result<Vec<Failure>, SourceError> {
        if let Settlement::DeadLetter { .. } = how {
            let outcomes = join_all(receipts.iter().map(|receipt| self.redrive(receipt))).await;
            outcomes.into_iter().collect::<Result<()>>().map_err(source_error)?;
        }
        let handles: Vec<_> = receipts.iter().map(|receipt| receipt.handle).collect();
        self.project.borrow().settle(&handles, how).await.map_err(source_error)
    }
}

fn source_error(Error { code, message, .. }: Error) -> SourceError {
    if code == ErrorCode::QueueNotFound { SourceError::Gone(message) } else { SourceError::Away(message) }
}
