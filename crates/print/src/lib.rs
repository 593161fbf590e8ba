//! Print jobs: their format, their documents and the printers. [`Printers::print`] takes a job as far as it can
//! go, and may be called again after any verdict or a crash: the job's [`Record`] says what is left to do.

mod check;
mod config;
mod cups;
mod discovery;
mod document;
mod envelope;
mod expiry;
mod fallback;
mod fault;
mod health;
mod http;
mod installed;
mod job;
mod moves;
mod pages;
mod plan;
mod preview;
mod printer;
mod printers;
mod record;
mod run;
mod send;
mod stop;
mod test_page;
mod withdraw;

pub use check::{Capabilities, PrinterCheck};
pub use config::{Config, DocumentsConfig, Language, Mistake, Outbound, PrinterConfig};
pub use discovery::{DISCOVERY_SECONDS, DiscoveredPrinter};
pub use document::convert;
pub use envelope::job_in;
pub use expiry::expiry_in;
pub use fault::Fault;
pub use health::{Kind, PrinterState, Reason, State, Supply};
pub use moves::keep_only_downloads;
pub use preview::Preview;
pub use printers::{Printers, Shared};
pub use record::{Progress, Record};
pub use run::{Outcome, Wait};

/// For `dev/fuzz`. Each module with a parser of its own gives this a function.
#[cfg(fuzzing)]
pub struct Parsers;
