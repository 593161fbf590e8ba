use std::time::Duration;

use ackq_client::{Client, Error, ReceiveRequest, Release};
use ackq_core::{Failure, Handle, Settlement};
use ackq_delivery::{Claim, Source, SourceError};
use async_trait::async_trait;

/// A server's queue, as the delivery loop claims from it.
pub struct RemoteQueue {
    pub client: Client,
    pub name: String,
    pub lease_seconds: u32,
}

#[async_trait]
impl Source for RemoteQueue {
    type Receipt = Handle;

    fn lease_seconds(&self) -> u32 {
        self.lease_seconds
    }

    async fn claim(&self, max: usize, wait: Duration) -> Result<Vec<Claim<Handle>>, SourceError> {
        let request = ReceiveRequest {
            max: Some(max as u32),
            wait_seconds: Some(wait.as_secs() as u32),
            visibility_timeout_seconds: Some(self.lease_seconds),
        };
        let messages = self.client.receive(&self.name, &request).await.map_err(judge)?;
        Ok(messages.into_iter().filter_map(Claim::of_message).collect())
    }

    async fn settle(&self, handles: &[Handle], how: &Settlement) -> Result<Vec<Failure>, SourceError> {
        let outcome = match how {
            Settlement::Acknowledge => self.client.ack(handles).await,
            Settlement::Hide { seconds, reason } => {
                self.client.change_visibility(handles, *seconds, reason.as_deref()).await
            }
            Settlement::Release { reason, delay_seconds, counted } => {
                let release =
                    Release { reason: reason.clone(), delay_seconds: *delay_seconds, uncounted: !counted };
                self.client.release(handles, &release).await
            }
            Settlement::Forward { .. } => Err(Error::Invalid("only the server forwards messages".into())),
        };
        outcome.map_err(judge)
    }
}

/// A server that is frozen or failing may be replaced, so only a refusal of the request itself is final.
fn judge(error: Error) -> SourceError {
    match error {
        Error::Invalid(_) | Error::Refused { status: ..500, .. } if !error.is_transient() => {
            SourceError::Gone(error.to_string())
        }
        _ => SourceError::Away(error.to_string()),
    }
}
