//! What the fuzz targets share. Under `cfg(fuzzing)` the log's checksums always pass.

pub mod aws;
mod process;
pub mod sample;
pub mod stored;

use std::fs;
use std::path::Path;

pub use process::Process;

/// Gives a target its first inputs. They are made anew at each run, so they follow the formats.
pub fn plant(target: &str, seeds: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in seeds.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}
