//! A send: search the queue's runs for its IDs, store it, and wait for the disk.

use std::sync::Arc;

use ackq_core::{Batch, ErrorCode, Result, Sent};

use super::shared::Shared;
use super::state::State;
use crate::rules::Recall;

impl Shared {
    pub async fn send(self: &Arc<Self>, mut batch: Batch) -> Result<Vec<Sent>> {
        let need = self.prepare_send(&mut batch)?;
        loop {
            let recall = match self.start_recall(&batch) {
                Some((recall, pin)) => Box::pin(self.search_runs(&batch, recall, pin)).await?,
                None => Recall::default(),
            };
            let send = |State { rules, log_buffer, .. }: &mut State| {
                let store_body = |id, message: &_| log_buffer.append_message(id, message);
                rules.is_current(&batch, &recall).then(|| rules.send(&batch, &recall, store_body)).transpose()
            };
            let sent = match self.change(need, send).await {
                // A repeat stores nothing, and its sender must not be told that the batch was refused.
                Err(refusal) if matches!(refusal.code, ErrorCode::StorageFull | ErrorCode::Frozen) => {
                    self.with(|state| state.relieve_memory(batch.queue()));
                    let repeat = |State { rules, .. }: &mut State| {
                        let reply = || rules.earlier_reply(&batch, &recall)?.ok_or(refusal);
                        rules.is_current(&batch, &recall).then(reply).transpose()
                    };
                    self.look(repeat).await
                }
                outcome => outcome,
            };
            if let Some(sent) = sent? {
                return Ok(sent);
            }
        }
    }

    fn start_recall(&self, batch: &Batch) -> Option<(Recall, Arc<()>)> {
        let state = Recall::is_needed_for(batch).then(|| self.lock())?;
        Some((state.rules.start_recall(batch)?, state.pin.clone()))
    }

    async fn search_runs(
        self: &Arc<Self>,
        batch: &Batch,
        mut recall: Recall,
        pin: Arc<()>,
    ) -> Result<Recall> {
        let blocks = recall.search(batch);
        recall.finish(self.read_index(blocks, pin).await?);
        Ok(recall)
    }

    /// For the store's threads. It seldom reads anything, since their IDs are new.
    pub fn recall(&self, batch: &Batch) -> Result<Recall> {
        let Some((mut recall, _pin)) = self.start_recall(batch) else { return Ok(Recall::default()) };
        let blocks = recall.search(batch);
        recall.finish(self.reader.whole(&blocks).map_err(|error| self.unreadable(error))?);
        Ok(recall)
    }
}
