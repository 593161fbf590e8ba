//! The tests that every [`Store`] must pass unchanged, on a clock that they control.
//!
//! A store's crate implements [`Harness`] in a test file and calls [`suite!`] with it.

mod cases;
mod fixture;
mod list;
mod messages;
mod property;

use std::sync::Arc;

use ackq_core::{ManualClock, Store};
use async_trait::async_trait;

#[doc(hidden)]
pub use {fixture::Fixture, list::listed};

/// A place for one store's data, such as a folder. It starts empty, and is removed when this is dropped.
#[async_trait]
pub trait Harness: Send + Sync + 'static {
    fn new() -> Self
    where
        Self: Sized;

    /// Opens the store in this place.
    async fn open(&mut self, clock: Arc<ManualClock>) -> Arc<dyn Store>;

    /// Ends a store that is about to be opened again.
    async fn stop(&mut self, store: &dyn Store) {
        store.close().await.expect("the store should close");
    }
}

/// Expands to one `#[tokio::test]` for each case: `suite!(Memory)`, or `suite!(Folder, durable)`.
///
/// Many cases reopen the store midway; one that is not durable is left open instead. A durable store also
/// gets the cases that mean nothing without a reopen. `suite!(Folder, durable, only filters topics)` leaves out the
/// other files of cases.
#[macro_export]
macro_rules! suite {
    ($harness:ty) => {
        $crate::with_cases!(define_tests, $harness, false);
    };
    ($harness:ty, durable) => {
        $crate::with_cases!(define_tests, $harness, true);
        $crate::with_durable_cases!(define_tests, $harness, true);
    };
    ($harness:ty, durable, only $($topic:ident)+) => {
        macro_rules! if_chosen {
            $(($topic $tests:item) => { $tests };)+
            ($other:ident $tests:item) => {};
        }
        // A name that is no file's does not compile.
        $(#[allow(unused_imports)] use $crate::listed::$topic as _;)+
        $crate::with_cases!(define_chosen_tests, $harness, true);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! define_chosen_tests {
    ($harness:ty, $durable:expr; $($topic:ident $cases:tt)*) => {$(
        if_chosen! { $topic $crate::define_tests! { $harness, $durable; $topic $cases } }
    )*};
}

#[doc(hidden)]
#[macro_export]
macro_rules! define_tests {
    ($harness:ty, $durable:expr; $($topic:ident { $($case:ident)* })*) => {$(
        mod $topic {
            use super::*;
            $(
                #[tokio::test]
                async fn $case() {
                    $crate::Fixture::run::<$harness>($durable, $crate::listed::$topic::$case).await;
                }
            )*
        }
    )*};
}
