//! `export` and `import`.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use ackq_core::Keyring;
use ackq_core::snapshot::encrypted::{Decrypter, Encrypter};
use ackq_core::snapshot::file::{Reader, Totals};
use ackq_os::Draft;
use anyhow::{Context as _, Result};
use clap::Args;
use futures_util::stream;
use tokio::sync::{mpsc, oneshot};

use super::key_file::KeyFile;
use crate::context::Context;
use crate::input::Input;
use crate::interrupt::Interrupt;
use crate::output::{Progress, human, note, print};

const CHUNKS_AHEAD: usize = 4;

#[derive(Args)]
pub struct Export {
    /// The file to write, private to you; it is replaced only by a whole export [default: standard output]
    file: Option<PathBuf>,
    /// Make the server refuse all changes until it is restarted, for a move
    #[arg(long)]
    freeze: bool,
    #[command(flatten)]
    key: KeyFile,
}

enum Destination {
    StandardOutput,
    /// A device or a named pipe, which must not be replaced.
    Stream(File),
    File(Draft),
}

impl Export {
    pub async fn run(self, Context { client, project, .. }: &Context) -> Result<()> {
        let path = self.file.as_deref().filter(|path| *path != Path::new("-"));
        let cannot_write = || format!("cannot write {}", path.unwrap_or(Path::new("the export")).display());
        let (interrupt, keyring) = (Interrupt::catch()?, self.key.keyring()?);
        // First, so that a wrong path freezes nothing.
        let mut destination = Destination::open(path).with_context(cannot_write)?;
        let export = interrupt.cuts(client.export(project.as_ref(), self.freeze)).await??;
        if let Some(project) = project {
            note(format!("This export holds only the project {project}."));
        }
        if self.freeze {
            note("The server is frozen: it refuses all changes until it is restarted.");
        }
        let totals = interrupt.cuts(download(export, keyring.as_deref(), &mut destination)).await.flatten();
        let Totals { queues, messages, .. } = totals.with_context(|| match path {
            Some(path) => format!("the export is incomplete, and was not saved as {}", path.display()),
            None => "the export is incomplete; do not keep it".to_owned(),
        })?;
        destination.finish().with_context(cannot_write)?;
        if io::stderr().is_terminal() {
            let place = path.map(|path| format!(" to the file {}", path.display())).unwrap_or_default();
            note(format!("Exported {}{place}.", contents(queues, messages)));
        }
        Ok(())
    }
}

/// Checks the export as an import would, so that nothing on the way can cut it unnoticed.
async fn download(
    mut export: ackq_client::Export,
    keyring: Option<&Keyring>,
    destination: &mut Destination,
) -> Result<Totals> {
    let (progress, mut reader) = (Progress::of_bytes(None), Reader::default());
    let (mut encrypter, header) = keyring.map(Encrypter::new).unzip();
    destination.write(header.unwrap_or_default().as_bytes())?;
    while let Some(chunk) = export.chunk().await? {
        reader.feed(&chunk)?;
        let lines = encrypter.as_mut().map(|encrypter| encrypter.feed(&chunk));
        destination.write(lines.as_ref().map_or(&chunk, |lines| lines.as_bytes()))?;
        progress.inc(chunk.len() as u64);
    }
    Ok(reader.finish()?)
}

fn contents(queues: u64, messages: u64) -> String {
    format!("{} and {}", human::count(queues, "queue"), human::count(messages, "message"))
}

impl Destination {
    fn open(path: Option<&Path>) -> io::Result<Self> {
        let Some(path) = path else {
            ackq_os::private::restrict(same_file::Handle::stdout()?.as_file());
            return Ok(Self::StandardOutput);
        };
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return File::options().write(true).open(path).map(Self::Stream);
        }
        Draft::of(path).map(Self::File)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::StandardOutput => print(bytes),
            Self::Stream(file) => Ok(file.write_all(bytes)?),
            Self::File(draft) => Ok(draft.write_all(bytes)?),
        }
    }

    fn finish(self) -> io::Result<()> {
        if let Self::File(draft) = self { draft.commit() } else { Ok(()) }
    }
}

#[derive(Args)]
pub struct Import {
    /// What `ackq export` wrote [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    key: KeyFile,
}

impl Import {
    pub async fn run(self, Context { client, printer, .. }: &Context) -> Result<()> {
        let keyring = self.key.keyring()?;
        let (mut text, progress) = Input::open(self.file.as_deref())?.into_text_with_progress();
        let (chunk_sender, mut chunks) = mpsc::channel(CHUNKS_AHEAD);
        let (failure_sender, mut read_failure) = oneshot::channel();
        std::thread::spawn(move || {
            let mut decrypter = keyring.as_deref().map(Decrypter::new);
            let mut read = || {
                let mut chunk = Vec::new();
                let goes_on = text.append_to(&mut chunk)?;
                let plain =
                    decrypter.as_mut().map(|decrypter| decrypter.feed(&chunk, !goes_on)).transpose()?;
                anyhow::Ok((plain.unwrap_or(chunk), goes_on))
            };
            loop {
                let (chunk, goes_on) = match read() {
                    Ok(read) => read,
                    // The server refuses an export that lacks its end.
                    Err(error) => return drop(failure_sender.send(error)),
                };
                if chunk_sender.blocking_send(Ok(chunk.into())).is_err() || !goes_on {
                    return;
                }
            }
        });
        let outcome = client.import(stream::poll_fn(move |task| chunks.poll_recv(task))).await;
        drop(progress);
        let imported = outcome.map_err(|error| read_failure.try_recv().unwrap_or(error.into()))?;
        printer.one(&imported, format!("Imported {}.", contents(imported.queues, imported.messages)))
    }
}
