//! Rids the folder of what is not encrypted with the present key, after a first key or a new one was given.
//!
//! All the segments that existed then are *stale*. The writer leaves them, a checkpoint follows, compaction copies their
//! bodies, and each is overwritten with zeros before it is reused or removed. This task does the first and the last step.

use super::checkpoint::Checkpointer;
use super::reclaim::Reclaim;
use super::task::{Next, Result, View};
use crate::engine::space::Need;

pub fn step(view: &View, checkpointer: &mut Checkpointer, reclaim: &Reclaim) -> Result<Next> {
    if view.stale_through == 0 {
        return Ok(Next::NEVER);
    }
    if view.segment <= view.stale_through {
        return Ok(leave_segment(view));
    }
    if checkpointer.first_segment() <= view.stale_through || reclaim.has_any_through(view.stale_through) {
        return Ok(Next::NEVER);
    }
    checkpointer.end_conversion(view)?;
    tracing::info!("all of the store is now encrypted with the first key of its file, and needs no other");
    Ok(Next::AT_ONCE)
}

/// One at a time, and with a frame in each, since recovery takes a run of empty segments for the log's end.
fn leave_segment(view: &View) -> Next {
    view.shared.with(|state| {
        let need = Need::Grow(state.geometry.segment() / 2);
        if state.ended.is_some() || !state.space().allows(need) {
            // The allocator is asked as a send would ask it, and looks again by itself if the disk is full.
            state.allocation.asked = state.allocation.asked.max(state.space().floor(need));
            return Next { at_once: state.allocation.shortage.is_none(), ..Next::NEVER };
        }
        state.log_buffer.leave_segment();
        Next::after_sync(state.flush())
    })
}
