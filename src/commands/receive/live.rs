//! `ackq receive` on a broadcast queue.

use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::time::timeout;

use super::Receive;
use crate::context::Context;
use crate::failure::usage;
use crate::interrupt::Interrupt;
use crate::output::messages::Fate;
use crate::output::{human, note, print};

pub async fn read(flags: &Receive, context: &mut Context, queue: &str) -> Result<()> {
    if flags.until_empty && flags.wait.is_none() {
        return Err(usage(format!(
            "{queue} is a broadcast queue, which keeps nothing to empty; stop with --limit or --wait"
        )));
    }
    let limit = flags.limit.or(flags.max.filter(|_| !flags.follow).map(u64::from)).unwrap_or(u64::MAX);
    let wait = flags.wait.filter(|_| !flags.follow);
    let wait = wait.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
    let mut reader = context.first_request(|| context.client.listen(queue)).await?;
    let interrupt = Interrupt::catch()?;
    context.printer.prefer_bodies();
    note(format!("Listening to {queue}."));

    let mut printed = 0;
    while printed < limit {
        let Ok(Ok(outcome)) = interrupt.cuts(timeout(wait, reader.next())).await else { break };
        // To connect again would skip what was sent meanwhile, and nobody could tell.
        let ended = || format!("the live stream ended after {}", human::count(printed, "message"));
        let mut messages = outcome.with_context(ended)?;
        messages.truncate(usize::try_from(limit - printed).unwrap_or(usize::MAX));
        print(context.printer.render_messages(&messages, Fate::Goes)?.concat())?;
        printed += messages.len() as u64;
    }
    Ok(())
}
