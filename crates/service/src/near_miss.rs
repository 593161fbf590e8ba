//! Suggests the queue that a mistyped name was meant for.

use std::sync::Arc;

use ackq_core::limits::TOPIC_NAME_CHARS_MAX;
use ackq_core::{Error, ErrorCode, Listing, Queue, QueueName, Result};

use super::Project;

/// How many names are compared from the start of the list, and again from around the mistyped one.
const CANDIDATES_MAX: usize = 200;

impl Project<'_> {
    /// As [`Project::queue`], with a near miss named in the error.
    pub async fn queue_or_hint(&self, name_or_id: &str) -> Result<Arc<Queue>> {
        match self.queue(name_or_id).await {
            // Boxed, so that the rare case does not enlarge every request's future.
            Err(error) if error.code == ErrorCode::QueueNotFound => {
                Err(match Box::pin(self.near_miss(name_or_id)).await {
                    Some(name) => Error::new(error.code, format!("{error}; did you mean \"{name}\"?")),
                    None => error,
                })
            }
            found => found,
        }
    }

    async fn near_miss(&self, asked: &str) -> Option<QueueName> {
        if QueueName::stem(asked).len() > TOPIC_NAME_CHARS_MAX {
            return None;
        }
        let mut listing = Listing { limit: CANDIDATES_MAX, ..Listing::default() };
        let mut queues = self.list_queues(&listing).await.ok()?;
        if queues.len() == CANDIDATES_MAX {
            listing.prefix = asked[..asked.floor_char_boundary(asked.len() * 2 / 3)].to_owned();
            queues.extend(self.list_queues(&listing).await.ok()?);
        }
        let near = queues.iter().filter_map(|(queue, _)| Some((distance(asked, &queue.name)?, &queue.name)));
        near.min().map(|(_, name)| name.clone())
    }
}

/// The number of slips between two names, if they are few. Letter case, `.fifo` and `.topic` count for nothing.
fn distance(asked: &str, name: &QueueName) -> Option<usize> {
    let stem = |text: &str| QueueName::stem(text).to_ascii_lowercase();
    let (asked, name) = (stem(asked), stem(name.as_str()));
    let slips_max = (asked.len() / 3).min(3);
    if asked.len().abs_diff(name.len()) > slips_max {
        return None;
    }
    Some(strsim::osa_distance(&asked, &name)).filter(|&slips| slips <= slips_max)
}
