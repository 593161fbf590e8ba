//! One checkpoint while it is being written.

use super::super::task::{Next, Result, View};
use super::output::{Output, Records, Victims};
use super::pages::PageWriting;
use super::runs::RunWriting;
use crate::log::{Checkpoint, Position};
use crate::rules::{Place, QueueSnapshot, Table};

pub struct Writing {
    pub replay_from: Position,
    pub output: Output,
    job: Option<Job>,
    later_jobs: Box<dyn Iterator<Item = Job> + Send>,
    pieces: Vec<Place>,
    directory: Option<Place>,
    /// The log's tail when it began.
    tail_before: u64,
    last_frame: u64,
}

pub enum Progress {
    Waits(Next),
    OutOfRoom,
    /// All of it is synced.
    Stored(Checkpoint),
}

enum Job {
    Records(Records),
    Pages(Box<PageWriting>),
    Runs(Box<RunWriting>),
}

impl Writing {
    pub fn start(view: &View, victims: Victims) -> Self {
        let (replay_from, snapshot) =
            view.shared.with(|state| (state.log_buffer.cut(), state.rules.snapshot_for_checkpoint()));
        let (now, segment_bytes, memory_bytes) = (snapshot.now, view.space.geometry.segment(), view.memory.1);
        let jobs = move |mut queue: QueueSnapshot| {
            let pages = Job::Pages(Box::new(PageWriting::new(&mut queue, now)));
            let runs =
                Table::ALL.map(|table| RunWriting::new(&queue, table, now, segment_bytes, memory_bytes));
            let runs = runs.into_iter().flatten().map(|runs| Job::Runs(Box::new(runs)));
            [pages].into_iter().chain(runs).chain([Job::Records(Box::new(queue.into_last_records()))])
        };
        let (catalog, queues) = snapshot.into_catalog();
        Self {
            replay_from,
            output: Output::new(view.shared.clone(), victims),
            job: Some(Job::Records(Box::new(catalog))),
            later_jobs: Box::new(queues.into_iter().flat_map(jobs)),
            pieces: Vec::new(),
            directory: None,
            tail_before: view.space.tail,
            last_frame: 0,
        }
    }

    pub fn step(&mut self, view: &View) -> Result<Progress> {
        // One piece to a frame keeps frames quick. It hurries only if the rest of the log outruns it.
        let is_behind =
            view.is_short || view.space.tail.saturating_sub(self.tail_before) > 2 * self.output.bytes;
        let may_hurry = is_behind && self.directory.is_none() && !view.shared.lock().writer_is_behind();
        if self.last_frame > view.synced && !may_hurry {
            return Ok(Progress::Waits(Next::after_sync(self.last_frame)));
        }
        if let Some(directory) = self.directory {
            let (last_frame, bytes) = (self.last_frame, self.output.bytes - self.output.new_bytes);
            return Ok(Progress::Stored(Checkpoint { directory, last_frame, bytes }));
        }
        // Padding must stay a small part of what is written, however few blocks a segment has.
        let step_bytes = view.piece_bytes().max(2 * u64::from(view.space.geometry.block_bytes));
        let (bytes_before, work_before) = (self.output.bytes, self.output.work());
        while self.job.is_some() && self.output.work() - work_before < step_bytes {
            self.advance()?;
        }
        if self.job.is_none() && self.output.piece.is_empty() {
            crate::encode_into(&mut self.output.piece, &self.pieces);
            let Some(directory) = self.output.store_piece() else { return Ok(Progress::OutOfRoom) };
            self.directory = Some(directory);
        } else if self.job.is_none() || self.output.piece.len() as u64 >= view.piece_bytes() {
            let Some(piece) = self.output.store_piece() else { return Ok(Progress::OutOfRoom) };
            self.pieces.push(piece);
        }
        if self.output.bytes > bytes_before {
            self.last_frame = view.shared.with(|state| state.flush());
        }
        Ok(Progress::Waits(Next::AT_ONCE))
    }

    fn advance(&mut self) -> Result<()> {
        let rest = match &mut self.job {
            Some(Job::Pages(pages)) => pages.step(&mut self.output)?,
            Some(Job::Runs(runs)) => runs.step(&mut self.output)?,
            Some(Job::Records(records)) => {
                match records.next() {
                    Some(record) => self.output.record(&record),
                    None => self.job = self.later_jobs.next(),
                }
                None
            }
            None => None,
        };
        if let Some(records) = rest {
            self.job = Some(Job::Records(records));
        }
        Ok(())
    }
}
