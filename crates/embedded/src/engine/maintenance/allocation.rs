//! Keeps segments ready ahead of the writer: reused ones first, then new ones, and no more than are needed.

use ackq_core::Timestamp;
use ackq_os::in_use;

use super::checkpoint::Checkpointer;
use super::reclaim::Reclaim;
use super::task::{Next, Result, View};
use super::zeroing::{Zeroing, write_zeros};
use crate::StorageError;
use crate::engine::space::Need;
use crate::log::Name;

/// Ready beyond the reserve, so that a send does not have to wait for a file to be made.
const SEGMENTS_AHEAD: u64 = 2;
const REMOVAL_RETRY_SECONDS: u32 = 10;

#[derive(Default)]
pub struct Allocator {
    /// After the disk was found full.
    grow_again_at: Timestamp,
    /// Free segments that another program had open, which on Windows keeps them from being removed.
    held_open: Vec<u32>,
    remove_again_at: Timestamp,
}

impl Allocator {
    pub fn step(
        &mut self,
        view: &View,
        checkpointer: &mut Checkpointer,
        reclaim: &mut Reclaim,
        zeroing: &mut Zeroing,
    ) -> Result<Next> {
        let segment = view.space.geometry.segment();
        let (asked, last, in_shortage) = view.shared.with(|state| {
            state.allocation.asked =
                if state.allocation.asked > view.space.free { state.allocation.asked } else { 0 };
            (state.allocation.asked, state.log_buffer.last_segment, state.allocation.shortage.is_some())
        });
        if last == 0 && asked == 0 {
            return Ok(Next::NEVER);
        }
        if last > 0 && checkpointer.mark_as_used(view)? {
            return Ok(Next::AT_ONCE);
        }
        let wanted = asked.max(view.space.floor(Need::Grow(0)) + SEGMENTS_AHEAD * segment);
        // A busy store keeps what one checkpoint frees, since it will fill that before the next.
        let most = wanted + segment + if view.is_quiet { 0 } else { checkpointer.interval(view) + segment };

        let may_remove = view.now >= self.remove_again_at;
        if let Some(free) = reclaim.take_free().or_else(|| self.held_open.pop_if(|_| may_remove)) {
            view.shared.reader.close(free);
            if free <= view.stale_through {
                Self::erase(view, free)?;
            }
            if view.space.free + segment <= most
                && view.shared.folder.rename(Name::Segment(free), Name::Segment(last + 1)).is_ok()
            {
                Self::offer(view, last + 1)?;
            } else {
                match self.remove(view, free) {
                    Ok(true) => {}
                    Ok(false) => self.held_open.insert(0, free),
                    Err(cause) => tracing::warn!("{cause}"),
                }
            }
            self.grow_again_at = Timestamp::default();
            return Ok(Next::AT_ONCE);
        }
        if view.space.free < wanted {
            return if view.now < self.grow_again_at {
                Ok(Next::at(self.grow_again_at))
            } else {
                self.grow(view, last, zeroing)
            };
        }
        if in_shortage {
            view.shared.with(|state| (state.allocation.shortage, state.allocation.exhausted) = (None, false));
            tracing::info!("the store has space again");
        }
        match view.space.free > most {
            true if may_remove => self.give_up(view, last, wanted, zeroing),
            false if self.held_open.is_empty() => Ok(Next::NEVER),
            _ => Ok(Next::at(self.remove_again_at)),
        }
    }

    /// A reused segment would keep much of what it held, and a removed one might come back after a power cut.
    fn erase(view: &View, segment: u32) -> Result<()> {
        let file = view.shared.with_descriptor(|folder| folder.open(Name::Segment(segment)))?;
        write_zeros(&file, 0..view.space.geometry.segment_bytes)?;
        file.sync()
    }

    /// False if another program has it open.
    fn remove(&mut self, view: &View, segment: u32) -> Result<bool> {
        match view.shared.folder.remove(Name::Segment(segment)) {
            Err(StorageError::Io { cause, .. }) if in_use::explains(&cause) => {
                self.remove_again_at = view.now.plus_seconds(REMOVAL_RETRY_SECONDS);
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }

    fn grow(&mut self, view: &View, last: u32, zeroing: &mut Zeroing) -> Result<Next> {
        let (folder, geometry) = (&view.shared.folder, view.space.geometry);
        let file = match view.shared.with_descriptor(|folder| folder.start_file(geometry.segment())) {
            Ok(file) => file,
            Err(cause) => return Ok(self.note_shortage(view, &cause)),
        };
        // The writer is in the first segment before there is any chance to zero it.
        if last == 0 && folder.0.gains_from_zeroing() {
            _ = write_zeros(&file, 0..geometry.segment_bytes);
        }
        file.sync()?;
        drop(file);
        if let Err(cause) = folder.rename(Name::Unfinished, Name::Segment(last + 1)) {
            return Ok(self.note_shortage(view, &cause));
        }
        if last > 0 && folder.0.gains_from_zeroing() {
            zeroing.unwritten.insert(last + 1);
        }
        Self::offer(view, last + 1)?;
        Ok(Next::AT_ONCE)
    }

    /// Lets the log buffer use a file that was just given this number.
    fn offer(view: &View, segment: u32) -> Result<()> {
        view.shared.with_descriptor(|folder| folder.sync())?;
        view.shared
            .with(|state| (state.log_buffer.last_segment, state.allocation.exhausted) = (segment, false));
        view.shared.room.notify_waiters();
        Ok(())
    }

    fn note_shortage(&mut self, view: &View, cause: &StorageError) -> Next {
        let reason = match cause {
            StorageError::Io { cause, .. } => cause.to_string(),
            other => other.to_string(),
        };
        self.grow_again_at = view.now.plus_seconds(1);
        let earlier = view.shared.with(|state| {
            state.allocation.asked = 0;
            state.allocation.shortage.replace(reason)
        });
        view.shared.room.notify_waiters();
        if earlier.is_some() {
            return Next::at(self.grow_again_at);
        }
        tracing::warn!("{cause}; sends will be refused until there is space, and receiving goes on");
        Next::AT_ONCE
    }

    fn give_up(&mut self, view: &View, last: u32, wanted: u64, zeroing: &mut Zeroing) -> Result<Next> {
        let is_spare = view.shared.with(|state| {
            let is_spare = state.log_buffer.free_bytes() >= wanted + state.geometry.segment();
            state.log_buffer.last_segment -= u32::from(is_spare);
            is_spare
        });
        if is_spare && !self.remove(view, last)? {
            view.shared.with(|state| state.log_buffer.last_segment = last);
        } else if is_spare {
            zeroing.unwritten.remove(&last);
            // Segments go one by one from the end, or a crash could leave a gap, which means damage.
            view.shared.with_descriptor(|folder| folder.sync())?;
        }
        Ok(Next::AT_ONCE)
    }
}
