use ackq_core::api::PurgeReply;
use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::filters::FilterFlags;
use crate::cli::QueueArg;
use crate::context::Context;
use crate::output::{confirm, human};

pub const EXAMPLES: &str = "\
ackq purge jobs --yes
ackq purge jobs-dead --error-contains 'no such user' --dry-run";

#[derive(Args)]
pub struct Purge {
    #[command(flatten)]
    queue: QueueArg,
    /// Only count what would go
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    filters: FilterFlags,
}

impl Purge {
    pub async fn run(self, Context { client, printer, .. }: &Context) -> Result<()> {
        let (queue, filter) = (self.queue.as_str(), self.filters.into_filter()?);
        if self.dry_run || !self.yes {
            let total = if filter.is_everything() {
                let stats = client.queue(queue).await?.stats;
                stats.counts.total() + stats.damaged
            } else {
                client.summary(queue, &filter).await?.total
            };
            let removal = format!("remove {} from {queue}", human::count(total, "message"));
            if self.dry_run {
                return printer
                    .one(&json!({ "dryRun": true, "total": total }), format!("This would {removal}."));
            }
            confirm(&removal, total == 0)?;
        }
        let purged = client.purge(queue, &filter).await?;
        printer
            .one(&PurgeReply { purged }, format!("Removed {} from {queue}.", human::count(purged, "message")))
    }
}
