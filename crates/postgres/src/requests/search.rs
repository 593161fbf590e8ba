//! Finding and counting the messages that pass a filter.

use std::ops::Range;

use ackq_core::limits::SUMMARY_ROWS_MAX;
use ackq_core::snapshot::StoredMessage;
use ackq_core::*;
use tokio_postgres::Row;

use super::tally::Tally;
use crate::cipher::Cipher;
use crate::database::{Call, call, count, int};
use crate::node::Node;
use crate::page::{self, unreadable};
use crate::plan::key;
use crate::read_limits::wait_for_permit;

/// How many messages one step of a search gives at most.
const STEP_MESSAGES: usize = 2000;
/// When the node looks for a filter's texts itself, a step reads at least so many messages, unless they have so many bytes.
const SIFTED_MESSAGES_MIN: u64 = 200;
const SIFTED_BYTES_MAX: u64 = 4 << 20;

/// Walks a queue a stretch at a time, so that no statement runs long.
pub struct Search<'a> {
    pub queue: QueueId,
    pub filter: &'a Filter,
    pub seqs: Range<u64>,
    /// How many more may pass.
    pub left: u64,
    /// With bodies, attributes and reasons.
    pub with_content: bool,
    pub with_reasons: bool,
    /// Leaves out messages that are set aside.
    pub is_sound: bool,
    /// Leaves out an archive's replays of its own messages.
    pub skips_replays: bool,
    /// The sizes of all that have passed.
    pub bytes: u64,
    /// A step ends with the message that takes it to this.
    pub bytes_max: u64,
    /// The time of the last step.
    pub now: Timestamp,
}

impl<'a> Search<'a> {
    pub fn new(queue: QueueId, filter: &'a Filter, seqs: Range<u64>) -> Self {
        let left = filter.limit.unwrap_or(u64::MAX);
        Self {
            queue,
            filter,
            seqs: filter.bound(seqs),
            left,
            with_content: false,
            with_reasons: false,
            is_sound: false,
            skips_replays: false,
            bytes: 0,
            bytes_max: u64::MAX,
            now: Timestamp::default(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.seqs.is_empty() || self.left == 0
    }

    /// Whether the node must look for the filter's texts, since the database sees only what is encrypted.
    fn sifts(&self, cipher: &Cipher) -> bool {
        let Filter { contains, error_contains, error_equals, .. } = self.filter;
        cipher.has_key() && (contains.is_some() || error_contains.is_some() || error_equals.is_some())
    }

    pub fn call(&self, now: Timestamp, cipher: &Cipher) -> Call<'a> {
        let sifts = self.sifts(cipher);
        let with_content = self.with_content || sifts && self.filter.contains.is_some();
        let most = if sifts { self.left.max(SIFTED_MESSAGES_MIN) } else { self.left };
        let bytes_max =
            if sifts && with_content { self.bytes_max.min(SIFTED_BYTES_MAX) } else { self.bytes_max };
        let search = call!(
            "search",
            key(self.queue),
            int(self.seqs.start),
            int(self.seqs.end),
            most.min(STEP_MESSAGES as u64) as i32,
            int(bytes_max),
            with_content,
            self.with_reasons || sifts,
            self.is_sound,
            self.skips_replays,
        );
        filtered(search, self.filter, now, !sifts)
    }

    /// Moves past what [`Self::call`] found, and gives that.
    pub fn advance(&mut self, row: &Row, cipher: &Cipher) -> Result<Vec<StoredMessage>> {
        let resume = row.get::<_, Option<i64>>("resume").ok_or_else(|| Error::queue_not_found(self.queue))?;
        let (sifts, mut found) = (self.sifts(cipher), Vec::new());
        self.seqs.start = resume as u64;
        for (stored, size) in page::read(row, cipher)?.into_iter().zip(page::column::<i32>(row, "sizes")) {
            if self.left == 0 {
                self.seqs.start = stored.seq;
                break;
            }
            if !sifts || has_texts(&stored, self.filter) {
                (self.bytes, self.left) = (self.bytes + size as u64, self.left - 1);
                found.push(stored);
            }
        }
        Ok(found)
    }

    /// The next that pass, perhaps none. None at the end.
    pub async fn step(&mut self, node: &Node) -> Result<Option<Vec<StoredMessage>>> {
        if self.is_done() {
            return Ok(None);
        }
        let project = node.catalog.read().queue(self.queue)?.project.clone();
        let _turn = node.searches.take(&project).await?;
        self.now = node.now();
        let row = node.database.row(self.call(self.now, &node.database.cipher)).await?;
        self.advance(&row, &node.database.cipher).map(Some)
    }
}

impl Node {
    /// The database groups and cuts, in one statement that may take long.
    pub async fn summarize(&self, queue: &Queue, filter: &Filter) -> Result<Summary> {
        filter.check()?;
        if self.database.cipher.has_key() {
            return self.tally(queue, filter).await;
        }
        let [before_seq, most] = [filter.before_seq, filter.limit].map(|bound| bound.map(int));
        let summary = call!("summarize", key(queue.id), before_seq, most, SUMMARY_ROWS_MAX as i32);
        let mut rows = self.scan(queue, |now| filtered(summary, filter, now, true)).await?.into_iter();
        let total = count(&rows.next().ok_or_else(|| Error::queue_not_found(queue.id))?, "count");
        let group = |row: Row| {
            let reason = row.get::<_, Option<Vec<u8>>>("reason").map(String::from_utf8);
            Ok(SummaryRow {
                source_queue: row.get::<_, Option<&str>>("source").map(str::parse).transpose()?,
                last_error: reason.transpose().map_err(unreadable)?,
                count: count(&row, "count"),
            })
        };
        let groups: Vec<_> = rows.map(group).collect::<Result<_>>()?;
        Ok(Summary { total, other: total - groups.iter().map(|row| row.count).sum::<u64>(), groups })
    }

    async fn tally(&self, queue: &Queue, filter: &Filter) -> Result<Summary> {
        let _turns = self.turn_to_scan(queue).await?;
        let mut search = Search { with_reasons: true, ..self.search(queue.id, filter).await? };
        let mut tally = Tally::default();
        while let Some(found) = search.step(self).await? {
            found.into_iter().for_each(|stored| tally.add(stored.source_queue, stored.last_error));
        }
        Ok(tally.summary())
    }

    pub async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<GroupDepth>> {
        let most = most.min(i32::MAX as usize) as i32;
        let rows = self.scan(queue, |now| call!("deepest_groups", key(queue.id), most, int(now.0))).await?;
        let depth = |row: Row| {
            let [ready, in_flight, delayed, oldest] =
                ["ready", "in_flight", "delayed", "oldest"].map(|name| count(&row, name));
            let group_id = row.get::<_, Option<Vec<u8>>>("group_id").map(String::from_utf8);
            Ok(GroupDepth {
                group_id: group_id.transpose().map_err(unreadable)?,
                counts: Counts { ready, in_flight, delayed },
                oldest_age_seconds: self.now().since(Timestamp(oldest)).as_secs(),
            })
        };
        rows.into_iter().map(depth).collect()
    }

    /// Runs a statement that reads a whole queue, once that has caught up with the time.
    async fn scan<'a>(&self, queue: &Queue, call: impl FnOnce(Timestamp) -> Call<'a>) -> Result<Vec<Row>> {
        let _turns = self.turn_to_scan(queue).await?;
        self.stats(queue.id).await?;
        Ok(self.database.slow_rows(call(self.now())).await?)
    }

    async fn turn_to_scan(&self, queue: &Queue) -> Result<impl Sized> {
        let (of_projects, of_all) = &self.summaries;
        Ok((of_projects.take(&queue.project).await?, wait_for_permit(of_all.acquire()).await?))
    }
}

fn has_texts(stored: &StoredMessage, filter: &Filter) -> bool {
    let reason = stored.last_error.as_deref().unwrap_or_default();
    filter.contains.as_deref().is_none_or(|text| stored.body.contains(text))
        && filter.error_contains.as_deref().is_none_or(|text| reason.contains(text))
        && filter.exact_error().is_none_or(|text| reason == text)
}

/// Adds the last arguments of a function that hands them to `passing`, with or without the texts of bodies and reasons.
fn filtered<'a>(mut call: Call<'a>, filter: &'a Filter, now: Timestamp, with_texts: bool) -> Call<'a> {
    let Filter { id, state, group, contains, error_contains, since, until, .. } = filter;
    let bytes = |text: &'a Option<String>| text.as_deref().map(str::as_bytes);
    let state = state.map(<&str>::from);
    let passing = call!(
        "passing",
        int(now.0),
        Some(id).filter(|ids| !ids.is_empty()),
        state,
        bytes(group),
        bytes(contains).filter(|_| with_texts),
        filter.exact_source(),
        bytes(error_contains).filter(|_| with_texts),
        filter.exact_error().map(str::as_bytes).filter(|_| with_texts),
        since.map(|since| int(since.0)),
        until.map(|until| int(until.0)),
    );
    call.arguments.extend(passing.arguments);
    call
}
