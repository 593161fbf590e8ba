//! Pages out what is stored and not in use, and reads the pages that queues need to catch up with the time.

use ackq_core::QueueId;

use super::task::{Next, View};
use crate::engine::paging::Hold;
use crate::engine::state::State;

const PAGES_PER_STEP: u32 = 16;
const ROUNDS_PER_TURN: u32 = 4;

#[derive(Default)]
pub struct Paging {
    /// Lagging queues take turns.
    last_served: Option<QueueId>,
}

impl Paging {
    pub fn step(&mut self, view: &View) -> Next {
        Self::page_out(view).or(self.catch_up(view))
    }

    fn page_out(view: &View) -> Next {
        if (0..PAGES_PER_STEP).all(|_| view.shared.with(|state| state.rules.page_out_one())) {
            return Next::AT_ONCE;
        }
        // A page that a claim keeps resident for long is no reason to wake an idle store.
        let soon = view.shared.lock().rules.next_page_out().filter(|at| *at <= view.now.plus_seconds(1));
        soon.map_or(Next::NEVER, Next::at)
    }

    fn catch_up(&mut self, view: &View) -> Next {
        self.last_served = {
            let lagging = &view.shared.lock().lagging;
            lagging.iter().find(|&&id| Some(id) > self.last_served).or(lagging.first()).copied()
        };
        let (Some(id), mut hold) = (self.last_served, Hold::default()) else { return Next::NEVER };
        for _ in 0..ROUNDS_PER_TURN {
            match view.shared.try_with_pages(&mut hold, |state| has_caught_up(state, id)) {
                Ok(Some(true)) => break,
                Ok(_) => {}
                Err(_) => return Next::at(view.now.plus_seconds(1)),
            }
        }
        Next::AT_ONCE
    }
}

fn has_caught_up(state: &mut State, id: QueueId) -> bool {
    let has_caught_up = state.rules.require_due(id).and_then(|()| state.catch_up(id)) == Ok(false);
    if has_caught_up {
        state.lagging.remove(&id);
        state.overrun.remove(&id);
        state.rules.effects.touched.push(id);
    }
    has_caught_up
}
