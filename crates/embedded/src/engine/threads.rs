//! The three background threads, and how they sleep. An idle store wakes none of them.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use ackq_core::{Error, ErrorCode, Timestamp};
use parking_lot::{Condvar, MutexGuard};

use super::Chores;
use super::keeper::Keeper;
use super::shared::Shared;
use super::state::State;

pub struct Threads {
    shared: Arc<Shared>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub fn start(Chores { writer, keeper, ticker }: Chores) -> Self {
        let shared = ticker.0.clone();
        let handles = vec![
            spawn("ackq-writer", &shared, |_| writer.run()),
            spawn("ackq-keeper", &shared, |shared| keep(shared, keeper)),
            spawn("ackq-ticker", &shared, |shared| tick(shared, ticker)),
        ];
        Self { shared, handles }
    }
}

impl Drop for Threads {
    /// Returns once all that was appended is on disk.
    fn drop(&mut self) {
        self.shared.end(Error::new(ErrorCode::Unavailable, "the server is stopping"));
        self.handles.drain(..).for_each(|thread| _ = thread.join());
    }
}

fn spawn(
    name: &'static str,
    shared: &Arc<Shared>,
    run: impl FnOnce(&Shared) + Send + 'static,
) -> JoinHandle<()> {
    let shared = shared.clone();
    let guarded = move || {
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(&shared))).is_err() {
            shared.fail(format_args!("its thread {name} panicked"));
        }
    };
    thread::Builder::new().name(name.into()).spawn(guarded).expect("a process can start three threads")
}

fn keep(shared: &Shared, mut keeper: Keeper) {
    loop {
        let next = keeper.step();
        let mut state = shared.lock();
        if state.ended.is_some() {
            return;
        }
        if next.at_once {
            continue;
        }
        (state.sleepers.keeper_awaits_frame, state.sleepers.keeper_dormant) =
            (next.frame, next.time.is_none());
        let missed = next.frame.is_some_and(|frame| frame <= state.synced)
            || (next.time.is_none() && state.journal.last_frame() != state.sleepers.keeper_saw.0);
        if !missed && !state.sleepers.keeper_has_work {
            sleep(&shared.keeper_bell, &mut state, next.time);
        }
    }
}

/// Keeps time apart from the keeper, so that a long poll's wake-up never waits for the disk.
pub struct Ticker(pub(super) Arc<Shared>);

impl Ticker {
    /// Attends to one queue whose time has come, and says whether there was one.
    pub fn step(&self) -> bool {
        self.0.with(|state| state.ended.is_none() && state.tick())
    }
}

fn tick(shared: &Shared, ticker: Ticker) {
    loop {
        while ticker.step() {}
        let mut state = shared.lock();
        if state.ended.is_some() {
            return;
        }
        let due = state.watches.next_due();
        state.sleepers.ticker_until = due;
        sleep(&shared.ticker_bell, &mut state, due);
    }
}

fn sleep(bell: &Condvar, state: &mut MutexGuard<'_, State>, until: Option<Timestamp>) {
    match until.map(|until| until.since(state.timeline.now())) {
        Some(time) if time.is_zero() => {}
        Some(time) => _ = bell.wait_for(state, time),
        None => bell.wait(state),
    }
}
