//! The progress bar. It shows only on a terminal, and other output goes above it.

use std::ops::Deref;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;

static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Cleared when dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn of_bytes(total: Option<u64>) -> Self {
        match total {
            Some(_) => Self::show(total, "{wide_bar} {bytes} of {total_bytes}, {eta} left  {msg}"),
            None => Self::show(None, "{spinner} {bytes}  {msg}"),
        }
    }

    pub fn of_messages(total: u64) -> Self {
        Self::show(Some(total), "{wide_bar} {human_pos} of {human_len} messages, {eta} left")
    }

    pub fn set_visible(&self, is_visible: bool) {
        self.set_draw_target(if is_visible {
            ProgressDrawTarget::stderr()
        } else {
            ProgressDrawTarget::hidden()
        });
    }

    fn show(total: Option<u64>, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates above are valid");
        let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
        *SHOWN.lock() = Some(bar.clone());
        Self(bar)
    }
}

impl Deref for Progress {
    type Target = ProgressBar;

    fn deref(&self) -> &ProgressBar {
        &self.0
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        *SHOWN.lock() = None;
    }
}

pub(super) fn above<T>(write: impl FnOnce() -> T) -> T {
    let shown = SHOWN.lock().clone();
    match shown {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}
