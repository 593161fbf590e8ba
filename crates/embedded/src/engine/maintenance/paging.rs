//! Pages out what is stored and not in use, and reads the pages that queues need to catch up with the time.

use super::task::{Next, View};
use crate::engine::paging::Hold;

const PAGES_PER_STEP: u32 = 16;

#[derive(Default)]
pub struct Paging {
    hold: Hold,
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
        let is_idle = view.shared.try_with_pages(&mut self.hold, |state| {
            let Some(&id) = state.lagging.first() else { return true };
            if state.catch_up(id) == Ok(false) {
                state.lagging.remove(&id);
                state.rules.effects.touched.push(id);
            }
            false
        });
        match is_idle {
            Ok(Some(true)) => {
                self.hold = Hold::default();
                Next::NEVER
            }
            Ok(_) => Next::AT_ONCE,
            Err(_) => Next::at(view.now.plus_seconds(1)),
        }
    }
}
