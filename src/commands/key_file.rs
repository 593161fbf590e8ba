//! `--encryption-key-file`, which every command that reads or writes stored data takes.

use std::path::PathBuf;
use std::sync::Arc;

use ackq_core::{Keyring, Secret};
use anyhow::{Context as _, Result};
use clap::Args;

use crate::input::read_file;

const FILE_BYTES_MAX: usize = 16 << 10;

#[derive(Args)]
pub struct KeyFile {
    /// The key for encryption at rest, as `openssl rand -hex 32` makes it; keys on later lines only decrypt
    #[arg(long, env = "ACKQ_ENCRYPTION_KEY_FILE", value_name = "FILE")]
    encryption_key_file: Option<PathBuf>,
}

impl KeyFile {
    pub fn keyring(&self) -> Result<Option<Arc<Keyring>>> {
        Ok(self.read()?.map(|(_, keyring)| Arc::new(keyring)))
    }

    /// Checked, for a server that may run in another process.
    pub fn text(&self) -> Result<Option<Secret>> {
        Ok(self.read()?.map(|(text, _)| Secret(text)))
    }

    fn read(&self) -> Result<Option<(String, Keyring)>> {
        let Some(path) = &self.encryption_key_file else { return Ok(None) };
        let text = read_file(path, FILE_BYTES_MAX).context("--encryption-key-file")?;
        let keyring =
            Keyring::parse(&text).with_context(|| format!("--encryption-key-file {}", path.display()))?;
        Ok(Some((text, keyring)))
    }
}
