//! How a thread waits for the store's lock.
//!
//! A large batch holds it for longer than a mutex spins. Linux tends to wake a sleeper on its waker's core, where
//! the two then take turns for milliseconds while another core is idle. So a waiter stays awake for a while, and
//! offers its core to any other thread that has work.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{hint, thread};

use parking_lot::{Mutex, MutexGuard};

/// Longer than most commands hold the lock, and than a call to the kernel takes.
const SPIN_TIME: Duration = Duration::from_micros(5);
const AWAKE_TIME: Duration = Duration::from_millis(1);
/// Any more sleep at once, so that a busy lock cannot use up every core of a large machine.
const AWAKE_MAX: u32 = 2;

#[derive(Default)]
pub struct Contention {
    waiters: AtomicU32,
}

impl Contention {
    pub fn lock<'a, T>(&self, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
        mutex.try_lock().or_else(|| self.wait_awake(mutex)).unwrap_or_else(|| mutex.lock())
    }

    #[cold]
    fn wait_awake<'a, T>(&self, mutex: &'a Mutex<T>) -> Option<MutexGuard<'a, T>> {
        let (began, has_place) = (Instant::now(), self.waiters.fetch_add(1, Relaxed) < AWAKE_MAX);
        let mut guard = None;
        while has_place && guard.is_none() {
            match began.elapsed() {
                waited if waited < SPIN_TIME => hint::spin_loop(),
                waited if waited < AWAKE_TIME => thread::yield_now(),
                _ => break,
            }
            guard = mutex.try_lock();
        }
        self.waiters.fetch_sub(1, Relaxed);
        guard
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_gives_up_its_place_when_it_goes_to_sleep() {
        let (contention, mutex) = (Contention::default(), Mutex::new(()));
        let _held = contention.lock(&mutex);
        assert!(contention.wait_awake(&mutex).is_none());
        assert_eq!(contention.waiters.load(Relaxed), 0);
    }

    #[test]
    fn more_waiters_than_may_stay_awake_all_get_their_turn() {
        let (contention, count) = (Contention::default(), Mutex::new(0));
        thread::scope(|scope| {
            for _ in 0..3 * AWAKE_MAX {
                scope.spawn(|| (0..1000).for_each(|_| *contention.lock(&count) += 1));
            }
        });
        assert_eq!((count.into_inner(), contention.waiters.into_inner()), (3000 * AWAKE_MAX, 0));
    }
}
