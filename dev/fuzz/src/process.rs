//! A store in RAM with no threads, so that an input always does the same.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use ackq_core::snapshot::Item;
use ackq_core::{ManualClock, Result, Store, Timestamp};
use ackq_embedded::stepped::{Background, Caps, Geometry, MemoryDisk, Setup};
use ackq_embedded::{EmbeddedStore, StorageError};
use futures_util::TryStreamExt;

pub const GEOMETRY: Geometry = Geometry { segment_bytes: 16 << 10, block_bytes: 64 };
pub const START: Timestamp = Timestamp(1_800_000_000_000);
const STEPS_MAX: usize = 2000;

pub struct Process {
    pub store: Arc<EmbeddedStore>,
    pub clock: Arc<ManualClock>,
    background: RefCell<Background>,
}

impl Process {
    pub fn start(disk: Arc<MemoryDisk>) -> Result<Self, StorageError> {
        let clock = Arc::new(ManualClock::new(START));
        let setup = Setup {
            disk,
            clock: clock.clone(),
            geometry: GEOMETRY,
            caps: Caps { resident_bytes: 0, ..Caps::default() },
            keyring: None,
            seed: Some(1),
        };
        let (store, background) = EmbeddedStore::stepped(setup)?;
        Ok(Self { store: Arc::new(store), clock, background: background.into() })
    }

    pub fn empty() -> Self {
        Self::start(Arc::default()).unwrap()
    }

    pub fn finish<T>(&self, future: impl Future<Output = T>) -> T {
        self.try_finish(future, STEPS_MAX).expect("a request is never answered")
    }

    /// None if it still waits after so many steps, as a long poll does.
    pub fn try_finish<T>(&self, future: impl Future<Output = T>, steps: usize) -> Option<T> {
        let mut future = pin!(future);
        for _ in 0..steps {
            match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(value) => return Some(value),
                Poll::Pending => self.step(),
            };
        }
        None
    }

    /// Runs maintenance until it has nothing more to do at this time.
    pub fn settle(&self) {
        assert!((0..STEPS_MAX).any(|_| !self.step() && !self.step()), "the store never comes to rest");
    }

    pub fn export(&self) -> Result<Vec<Item>> {
        self.finish(async { self.store.export(None, false).await?.try_collect().await })
    }

    fn step(&self) -> bool {
        let Background { writer, maintenance, timer } = &mut *self.background.borrow_mut();
        maintenance.step().at_once | writer.step() | timer.step()
    }
}
