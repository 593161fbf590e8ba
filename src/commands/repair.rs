//! `check` and `salvage`, which read a stopped store's folder and need no server.

use std::path::{Path, PathBuf};

use ackq_core::{ProjectName, QueueName};
use ackq_embedded::{Problem, Report, StorageError};
use anyhow::{Result, anyhow, bail};
use clap::Args;
use serde::Serialize;

use super::key_file::KeyFile;
use super::start::STORE_FOLDER;
use crate::cli::Global;
use crate::output::{Cell, PipeClosed, Printer, human, note};

pub const CHECK_EXAMPLES: &str = "\
ackq check
ackq check /var/lib/ackq/data | jq -r .file | sort -u";

pub const SALVAGE_EXAMPLES: &str = "\
ackq salvage /var/lib/ackq/data --to /var/lib/ackq-salvaged > lost.jsonl
ackq start --store /var/lib/ackq-salvaged";

#[derive(Args)]
pub struct Check {
    /// The store's folder, if the server was started with --store [default: <home>/data]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    key: KeyFile,
}

#[derive(Args)]
pub struct Salvage {
    #[command(flatten)]
    from: Check,
    /// A new or empty folder for the copy
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

impl Check {
    pub fn needs_home(&self) -> bool {
        self.folder.is_none()
    }

    fn folder(&self, global: &Global) -> Result<PathBuf> {
        self.folder.clone().map_or_else(|| Ok(global.home()?.join(STORE_FOLDER)), Ok)
    }

    pub fn run(self, global: &Global) -> Result<()> {
        let folder = self.folder(global)?;
        let report = ackq_embedded::check(&folder, self.key.keyring()?)?;
        list_problems(&report, global)?;
        let folder = folder.display();
        if !report.problems.is_empty() {
            let (problems, readable) = (problem_count(&report), contents(&report));
            bail!(
                "{folder} has {problems}; {readable} were read whole\n\
                 `ackq salvage {folder} --to NEW_DIR` copies what is readable to a new store."
            );
        }
        note(format!("{folder} is sound: {}.", contents(&report)));
        Ok(())
    }
}

impl Salvage {
    pub fn needs_home(&self) -> bool {
        self.from.needs_home()
    }

    pub fn run(self, global: &Global) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let from = self.from.folder(global)?;
        let report = runtime.block_on(ackq_embedded::salvage(&from, &self.to, self.from.key.keyring()?))?;
        list_problems(&report, global)?;
        let to = self.to.display();
        note(format!("Copied {} to {to}; `ackq start --store {to}` serves them.", contents(&report)));
        if !report.problems.is_empty() {
            bail!("{} has {}; what was damaged is not copied", from.display(), problem_count(&report));
        }
        Ok(())
    }
}

/// Why a server cannot open the store in `folder`, and the way on if that is damage.
pub fn explain_refusal(error: StorageError, folder: &Path) -> anyhow::Error {
    let folder = folder.display();
    match error {
        StorageError::Damaged { .. } => anyhow!(
            "{error}\n`ackq check {folder}` lists all the damage, and \
             `ackq salvage {folder} --to NEW_DIR` copies what is readable to a new store."
        ),
        other => other.into(),
    }
}

#[derive(Serialize)]
struct Row<'a> {
    file: Option<String>,
    offset: Option<u64>,
    problem: String,
    #[serde(flatten)]
    message: Option<LostMessage<'a>>,
}

#[derive(Serialize)]
struct LostMessage<'a> {
    project: &'a ProjectName,
    queue: &'a QueueName,
    seq: u64,
}

impl<'a> Row<'a> {
    fn new(Problem { damage, message }: &'a Problem) -> Self {
        let message = message.as_ref().map(|(project, queue, seq)| LostMessage { project, queue, seq: *seq });
        match damage {
            StorageError::Damaged { path, offset, what } => Self {
                file: Some(path.display().to_string()),
                offset: Some(*offset),
                problem: what.clone(),
                message,
            },
            other => Self { file: None, offset: None, problem: other.to_string(), message },
        }
    }

    fn cells(&self) -> Vec<Cell> {
        let message = self.message.as_ref();
        let project = message.map(|message| message.project).filter(|name| **name != ProjectName::default());
        vec![
            Cell::text("FILE", self.file.as_deref().unwrap_or_default()),
            Cell::number("OFFSET", self.offset),
            Cell::text("PROJECT", project.map_or("", ProjectName::as_str)),
            Cell::text("QUEUE", message.map_or("", |message| message.queue.as_str())),
            Cell::number("SEQ", message.map(|message| message.seq)),
            Cell::text("PROBLEM", &self.problem),
        ]
    }
}

fn list_problems(report: &Report, global: &Global) -> Result<()> {
    let rows: Vec<_> = report.problems.iter().map(Row::new).collect();
    match Printer::new(global.output).rows(&rows, Row::cells) {
        // The exit code must tell of damage even if nobody reads the list.
        Err(error) if error.is::<PipeClosed>() => {}
        outcome => outcome?,
    }
    report.notes.iter().for_each(|text| note(format!("note: {text}")));
    Ok(())
}

fn contents(report: &Report) -> String {
    format!("{} and {}", human::count(report.queues, "queue"), human::count(report.messages, "message"))
}

fn problem_count(report: &Report) -> String {
    human::count(report.problems.len() as u64, "problem")
}
