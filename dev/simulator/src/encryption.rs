//! The keys of a store that an operator encrypts, and whose key they rotate, between its lives.

use std::sync::Arc;

use ackq_core::{Keyring, Store};
use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::process::Process;
use crate::run::Run;

const KEYS_MAX: usize = 8;
/// Every queue's definition has this, in the log and in each checkpoint.
const PLAIN_TEXT: &[u8] = br#""project":"default""#;
/// Encrypted bytes start with so many that name their key and their process.
const RUN_BYTES: usize = 12;

pub struct Keys {
    /// None for a seed whose store stays plain.
    random: Option<Rng>,
    /// The present one first.
    lines: Vec<String>,
    /// What marks the writes of each process that had the present key.
    own_marks: Vec<Vec<u8>>,
    /// The same for earlier keys and for plain writes.
    stale_marks: Vec<Vec<u8>>,
    /// The store has said that it needs the present key alone.
    is_converted: bool,
}

impl Keys {
    pub fn new(seed: u64) -> Self {
        let random = (seed % 3 == 1).then(|| Rng::with_seed(!seed));
        Self {
            random,
            lines: Vec::new(),
            own_marks: Vec::new(),
            stale_marks: vec![PLAIN_TEXT.into()],
            is_converted: false,
        }
    }

    /// Now and then adds a key, also while the last is still being taken up.
    pub fn before_life(&mut self) {
        let Some(random) = &mut self.random else { return };
        if random.u32(..5) == 0 && self.lines.len() < KEYS_MAX {
            self.lines.insert(0, format!("{:064x}", random.u128(..)));
            self.stale_marks.append(&mut self.own_marks);
            self.is_converted = false;
        }
    }

    /// For one process.
    pub fn keyring(&mut self) -> Option<Arc<Keyring>> {
        let keyring = Keyring::parse(&self.lines.join("\n")).ok()?;
        self.own_marks.push(keyring.encrypt(&[], &[])[..RUN_BYTES].into());
        Some(Arc::new(keyring))
    }
}

impl Run<'_> {
    /// Once the store says that the earlier keys can go, they do.
    pub fn note_conversion(&mut self, process: &Process) -> Result<()> {
        if self.keys.lines.is_empty() || self.keys.is_converted {
            return Ok(());
        }
        if process.finish(process.store.figures())?.is_ok_and(|figures| figures.unconverted_bytes == Some(0))
        {
            self.keys.lines.truncate(1);
            self.keys.is_converted = true;
            self.tally.conversions += 1;
        }
        Ok(())
    }

    /// For a store that is drained and at rest.
    pub fn check_conversion_has_ended(&mut self, process: &Process) -> Result<()> {
        self.note_conversion(process)?;
        ensure!(self.keys.lines.is_empty() || self.keys.is_converted, "a conversion never ends");
        self.check_nothing_is_stale()
    }

    pub fn check_nothing_is_stale(&self) -> Result<()> {
        let device = self.disk.0.lock();
        let mut marks = self.keys.stale_marks.iter().filter(|_| self.keys.is_converted);
        ensure!(
            !marks.any(|mark| device.holds(mark)),
            "a converted store has bytes that are plain, or under an old key"
        );
        Ok(())
    }
}
