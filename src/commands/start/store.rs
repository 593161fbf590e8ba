//! The choice of store.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ackq_core::budget::MemoryBudget;
use ackq_core::{Clock, Keyring, Store, SystemClock};
use ackq_embedded::{EmbeddedStore, StorageError};
#[cfg(feature = "postgres")]
use ackq_postgres::{Address, PostgresStore};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::commands::repair::explain_refusal;
use crate::failure::usage;

/// A server that was killed a moment ago holds its folder until the system has cleared it away.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const LOCK_POLL: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
pub enum StoreChoice {
    Memory,
    Folder(PathBuf),
    /// The files that the URL names are relative to `folder`, since a detached server runs in another.
    #[cfg(feature = "postgres")]
    Postgres {
        url: String,
        folder: PathBuf,
    },
}

impl StoreChoice {
    pub fn parse(store: &Path) -> Result<Self> {
        let text = store.to_string_lossy().to_ascii_lowercase();
        if text == "memory" {
            return Ok(Self::Memory);
        }
        // No error repeats a URL, since it may hold a password.
        if ["postgres:", "postgresql:"].iter().any(|scheme| text.trim_start().starts_with(scheme)) {
            return Self::postgres(store.to_string_lossy().into_owned());
        }
        let has_settings =
            text.split(' ').any(|word| ["host=", "password="].iter().any(|key| word.starts_with(key)));
        if text.contains("://") || has_settings {
            return Err(usage(
                "--store takes a folder, \"memory\", or a URL such as postgres://USER:PASSWORD@HOST/DATABASE",
            ));
        }
        Ok(Self::Folder(std::path::absolute(store)?))
    }

    #[cfg(feature = "postgres")]
    fn postgres(url: String) -> Result<Self> {
        let folder = std::env::current_dir().unwrap_or_default();
        Address::parse(&url, &folder).map_err(|error| usage(format!("--store: {error}")))?;
        Ok(Self::Postgres { url, folder })
    }

    #[cfg(not(feature = "postgres"))]
    fn postgres(_url: String) -> Result<Self> {
        Err(usage("this ackq was built without the feature \"postgres\""))
    }

    pub async fn open(&self, memory: MemoryBudget, keyring: Option<Arc<Keyring>>) -> Result<Arc<dyn Store>> {
        let clock = Arc::new(SystemClock::default());
        Ok(match self {
            Self::Memory => Arc::new(EmbeddedStore::in_memory(clock).within(memory.store_bytes)),
            Self::Folder(folder) => {
                Arc::new(open_folder(folder, clock, keyring).await?.within(memory.store_bytes))
            }
            #[cfg(feature = "postgres")]
            Self::Postgres { url, folder } => Arc::new(
                PostgresStore::connect_with_keys(Address::parse(url, folder)?, None, keyring)
                    .await?
                    .within(memory.store_bytes),
            ),
        })
    }
}

async fn open_folder(
    folder: &Path,
    clock: Arc<dyn Clock>,
    keyring: Option<Arc<Keyring>>,
) -> Result<EmbeddedStore> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match EmbeddedStore::open_with_keys(folder, clock.clone(), keyring.clone()) {
            Err(StorageError::Locked { .. }) if Instant::now() < deadline => {
                tokio::time::sleep(LOCK_POLL).await
            }
            Err(error @ StorageError::Locked { .. }) => {
                bail!(
                    "{error}\nIf that is your server, it runs already, and `ackq stop` ends it. \
                     A second one needs its own --store."
                )
            }
            outcome => return outcome.map_err(|error| explain_refusal(error, folder)),
        }
    }
}
