//! Reads ahead on a thread. A batch is whatever has gathered when it is asked for: one item from a trickle,
//! and a full one from a flood.

use std::mem;
use std::sync::Arc;

use ackq_core::limits::BATCH_ITEMS_MAX;
use anyhow::Result;
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

/// Even if JSON escapes every byte, the request stays under the API's 8 MiB.
const BATCH_BYTES: usize = 1 << 20;

struct Shared<T> {
    gathered: Mutex<Gathered<T>>,
    emptied: Condvar,
    changed: Notify,
}

struct Gathered<T> {
    items: Vec<T>,
    bytes: usize,
    end: Option<Result<()>>,
}

pub struct Batches<T>(Arc<Shared<T>>);

impl<T: Send + 'static> Batches<T> {
    /// Calls `read` until it gives none or fails. It gives an item and that item's size in bytes.
    pub fn read_ahead(mut read: impl FnMut() -> Result<Option<(T, usize)>> + Send + 'static) -> Self {
        let gathered = Mutex::new(Gathered { items: Vec::new(), bytes: 0, end: None });
        let shared = Arc::new(Shared { gathered, emptied: Condvar::new(), changed: Notify::new() });
        let batches = Self(shared.clone());
        std::thread::spawn(move || {
            let end = loop {
                match read() {
                    Ok(Some((item, bytes))) => shared.add(item, bytes),
                    outcome => break outcome.map(drop),
                }
            };
            shared.gathered.lock().end = Some(end);
            shared.changed.notify_one();
        });
        batches
    }

    /// A failure to read comes after all the items before it.
    pub async fn next(&mut self) -> Result<Option<Vec<T>>> {
        loop {
            {
                let mut gathered = self.0.gathered.lock();
                if !gathered.items.is_empty() {
                    gathered.bytes = 0;
                    self.0.emptied.notify_one();
                    return Ok(Some(mem::take(&mut gathered.items)));
                }
                if let Some(end) = &mut gathered.end {
                    return mem::replace(end, Ok(())).map(|()| None);
                }
            }
            self.0.changed.notified().await;
        }
    }
}

impl<T> Shared<T> {
    fn add(&self, item: T, bytes: usize) {
        let mut gathered = self.gathered.lock();
        self.emptied.wait_while(&mut gathered, |gathered| {
            let count = gathered.items.len();
            count == BATCH_ITEMS_MAX || count > 0 && gathered.bytes + bytes > BATCH_BYTES
        });
        gathered.items.push(item);
        gathered.bytes += bytes;
        if gathered.items.len() == 1 {
            self.changed.notify_one();
        }
    }
}
