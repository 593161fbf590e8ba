//! Live readers of broadcast queues. While any node has one, sends are kept in a table until all have read them,
//! or those that have not are too far behind.

use std::sync::Arc;
use std::time::Duration;

use ackq_core::limits::READER_BACKLOG_MAX;
use ackq_core::*;
use futures_util::{StreamExt, stream};

use crate::database::{call, count, int, only};
use crate::feeds::{Feed, interrupted};
use crate::node::Node;
use crate::page;
use crate::plan::key;

const PAGE_BYTES: i32 = 256 << 10;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

struct Reader {
    node: Arc<Node>,
    queue: QueueId,
    feed: Arc<Feed>,
    number: u64,
}

impl Node {
    pub async fn listen(self: &Arc<Self>, queue: &Queue) -> Result<LivePages> {
        queue.check_can_be_streamed()?;
        let reader = {
            let mut feeds = self.feeds.0.lock();
            let feed = feeds.entry(queue.id).or_default();
            let mut state = feed.state.lock();
            state.readers_made += 1;
            let number = state.readers_made;
            state.cursors.insert(number, None);
            Reader { node: self.clone(), queue: queue.id, feed: feed.clone(), number }
        };
        let (state_id, start) = self.count_readers(queue.id).await?;
        {
            let mut state = reader.feed.state.lock();
            state.state_id = Some(state_id.ok_or_else(interrupted)?);
            state.cursors.entry(reader.number).and_modify(|cursor| *cursor = Some(start));
        }
        let pages =
            stream::try_unfold(reader, |reader| async { Ok(Some((reader.next_page().await?, reader))) });
        Ok(pages.boxed())
    }

    /// Stores how many readers this node has on the queue by then. Gives its state_id, and its next message.
    async fn count_readers(self: &Arc<Self>, queue: QueueId) -> Result<(Option<i64>, u64)> {
        let node = self.clone();
        let rows = self.submit_call(queue, move |plan| {
            plan.queue(queue)?;
            let readers = node.feeds.get(queue).map_or(0, |feed| feed.state.lock().cursors.len());
            Ok(call!("set_readers", key(queue), node.id, readers as i32))
        });
        let row = only(rows.await?)?;
        Ok((row.get("feed"), count(&row, "start")))
    }

    /// `state_id` is given once the node has no reader of the queue left.
    fn recount_readers(self: &Arc<Self>, queue: QueueId, state_id: Option<i64>) {
        self.spawn(|node| async move {
            loop {
                let outcome = match (node.count_readers(queue).await, state_id) {
                    (Err(error), Some(state_id)) if error.code == ErrorCode::QueueNotFound => {
                        node.database.rows(call!("drop_readers", state_id, node.id)).await.map(drop)
                    }
                    (outcome, _) => outcome.map(drop),
                };
                if !outcome.is_err_and(|error| error.code == ErrorCode::Unavailable) {
                    return;
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        });
    }

    /// The queue's messages from `kept_from` up to `next_seq` can be read.
    pub fn advance_feed(self: &Arc<Self>, queue: QueueId, next_seq: u64, kept_from: u64) {
        let Some(feed) = self.feeds.get(queue) else { return };
        let state = &mut *feed.state.lock();
        let has_more = next_seq > state.next_seq;
        state.next_seq = state.next_seq.max(next_seq);
        let (before, in_reach) =
            (state.cut.len(), kept_from.max(next_seq.saturating_sub(READER_BACKLOG_MAX)));
        let slow = state.cursors.extract_if(|_, cursor| cursor.is_some_and(|next| next < in_reach));
        state.cut.extend(slow.map(|(reader, _)| {
            let how_far = if in_reach == kept_from {
                "further behind than the bytes that are kept for live readers".to_owned()
            } else {
                format!("more than {READER_BACKLOG_MAX} messages behind")
            };
            let text = format!("the reader fell {how_far}, and misses what follows");
            (reader, Error::new(ErrorCode::ReaderTooSlow, text))
        }));
        let has_cut = state.cut.len() > before;
        if has_cut {
            state.drop_old_pages();
            self.recount_readers(queue, None);
        }
        if has_more || has_cut {
            feed.changed.notify_waiters();
        }
    }
}

impl Reader {
    async fn next_page(&self) -> Result<Arc<LivePage>> {
        loop {
            let changed = self.feed.changed.notified();
            self.node.check_open()?;
            let (state_id, cursor, next_seq) = {
                let state = self.feed.state.lock();
                let Some(&Some(cursor)) = state.cursors.get(&self.number) else {
                    return Err(state.cut.get(&self.number).cloned().unwrap_or_else(interrupted));
                };
                (state.state_id, cursor, state.next_seq)
            };
            let (is_paused, end) = self.standing();
            if !is_paused && (cursor < next_seq || end.is_some()) {
                let Some(page) = self.page(state_id, cursor).await? else {
                    // The notification that this reader was too slow may not have come yet.
                    self.node.poll_readiness(vec![key(self.queue)]).await?;
                    let cut = self.feed.state.lock().cut.get(&self.number).cloned();
                    return Err(cut.or(end).unwrap_or_else(interrupted));
                };
                let next = cursor + page.messages.len() as u64;
                self.feed.state.lock().cursors.entry(self.number).and_modify(|cursor| *cursor = Some(next));
                return Ok(page);
            }
            end.map_or(Ok(()), Err)?;
            changed.await;
        }
    }

    /// Whether the queue is paused, and what the reader is told once it has read all that is left.
    fn standing(&self) -> (bool, Option<Error>) {
        let catalog = self.node.catalog.read();
        let Ok(queue) = catalog.queue(self.queue) else {
            return (false, Some(Error::new(ErrorCode::QueueNotFound, "the queue was deleted")));
        };
        let frozen = || Error::new(ErrorCode::Unavailable, "the server takes no more messages");
        (queue.settings.paused, catalog.is_frozen.then(frozen))
    }

    /// None if the message `first` is not there.
    async fn page(&self, state_id: Option<i64>, first: u64) -> Result<Option<Arc<LivePage>>> {
        if let Some(page) = self.feed.state.lock().page(first) {
            return Ok(Some(page));
        }
        // A reader that is not polled must hold up nobody, so a task of its own holds the turn.
        let (node, feed) = (self.node.clone(), self.feed.clone());
        tokio::spawn(async move { feed.fetch(&node, state_id, first).await })
            .await
            .map_err(|_| interrupted())?
    }
}

impl Feed {
    async fn fetch(&self, node: &Node, state_id: Option<i64>, first: u64) -> Result<Option<Arc<LivePage>>> {
        let _turn = self.fetching.lock().await;
        if let Some(page) = self.state.lock().page(first) {
            return Ok(Some(page));
        }
        let row = node.database.row(call!("read_broadcasts", state_id, int(first), PAGE_BYTES)).await?;
        let stored = page::read(&row, &node.database.cipher)?;
        if stored.first().is_none_or(|message| message.seq != first) {
            return Ok(None);
        }
        let page = Arc::new(LivePage::new(
            stored.into_iter().map(|stored| page::message(stored, QueueType::Broadcast)).collect(),
        ));
        let mut state = self.state.lock();
        state.pages.insert(first, (page.clone(), row.raw_size_bytes()));
        state.drop_old_pages();
        Ok(Some(page))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut feeds = self.node.feeds.0.lock();
        let mut state = self.feed.state.lock();
        state.cursors.remove(&self.number);
        state.cut.remove(&self.number);
        let is_last = state.cursors.is_empty() && state.cut.is_empty();
        if is_last {
            feeds.remove(&self.queue);
        }
        self.node.recount_readers(self.queue, state.state_id.filter(|_| is_last));
    }
}
