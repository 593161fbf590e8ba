//! What is worked out before a command that makes copies: the room that it needs, and the verdicts of the filters on its
//! way. The filters run outside the lock.

use ackq_core::{Batch, ProjectName, Result, Settlement, Verdicts};

use super::shared::Shared;
use super::space::Need;
use super::state::own_bytes;
use crate::rules::Outlook;

impl Shared {
    pub fn prepare_send(&self, batch: &mut Batch) -> Result<Need> {
        if !batch.fans_out() {
            return Ok(Need::Grow(own_bytes(batch)));
        }
        let Outlook { index_bytes, filters, .. } = self.lock().rules.outlook(batch.queue())?;
        batch.judge(&filters);
        // One more, for the list of queues in the record.
        Ok(Need::Grow(own_bytes(batch) + index_bytes * (batch.messages().len() as u64 + 1)))
    }

    /// Empty for any other settlement.
    pub fn prepare_forward(&self, project: &ProjectName, how: &Settlement) -> Result<(Outlook, Verdicts)> {
        let Settlement::Forward { to, contents, .. } = how else { return Ok(Default::default()) };
        let outlook = self.lock().rules.forward_outlook(project, to)?;
        let verdicts = Verdicts::new(&outlook.filters, contents.iter());
        Ok((outlook, verdicts))
    }
}
