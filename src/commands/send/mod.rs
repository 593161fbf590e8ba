//! `ackq send`.

mod reader;
mod template;

use std::env;
use std::path::{Path, PathBuf};

use ackq_client::{Error as ClientError, Sender};
use ackq_core::{ErrorCode, NewMessage, QueueType, Sent, Timestamp, quoted};
use anyhow::{Context as _, Result, bail};
use clap::Args;

use self::reader::{Item, Reader, Rejects};
use self::template::{FieldFlags, Template};
use super::message_flags::{MessageFlags, note_if_passed};
use crate::context::Context;
use crate::failure::usage;
use crate::input::{Batches, Framing, Input};
use crate::interrupt::Interrupt;
use crate::output::{Cell, PipeClosed, Printer, Progress, human, note};
use crate::values;

pub const EXAMPLES: &str = r#"ackq send jobs '{"task":"resize"}' --delay 10m --attribute size=small
ackq send reminders '{"user":42}' --at 'tomorrow 09:00' --key trial-ends/42 --priority 7
ackq send reindex doc-7 --key doc-7 --on-conflict replace --delay 30s --max-wait 5m
cargo build --message-format json | ackq send builds
tail -f app.log | ackq send logs --lines
ackq send orders.fifo --file orders.jsonl --group-by customer --dedup-by id --rejects bad.jsonl"#;

const NO_INPUT: &str = "The input was empty, so nothing was sent.";
/// A pipe's progress shows only past this many, since the program that fills it may be drawing its own.
const FLOOD_MESSAGES: u64 = 10_000;

#[derive(Args)]
pub struct Send {
    /// The queue's name or ID
    #[arg(required_unless_present = "name", allow_negative_numbers = true)]
    queue: Option<String>,
    /// The message; without it, each JSON value of the input is one, with its text kept as written
    #[arg(allow_negative_numbers = true)]
    body: Option<String>,
    /// The queue, in place of the first argument
    #[arg(long, value_name = "QUEUE", conflicts_with = "body")]
    name: Option<String>,
    /// Makes the send safe to repeat for 48 hours (one message only)
    #[arg(long, value_name = "KEY", value_parser = values::idempotency_key)]
    idempotency_key: Option<String>,
    #[command(flatten)]
    message: MessageFlags,
    /// When the message is ready: a local time (22:15, "tomorrow 09:00", "2030-01-31 22:15"), or RFC 3339
    #[arg(long, value_name = "WHEN", value_parser = values::future, conflicts_with = "delay", help_heading = "Message")]
    at: Option<Timestamp>,
    /// FIFO: a repeat of this ID is accepted and not stored (one message only)
    #[arg(long, value_name = "ID", help_heading = "Message")]
    dedup_id: Option<String>,
    #[command(flatten)]
    fields: FieldFlags,
    #[command(flatten)]
    input: InputFlags,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Input")]
struct InputFlags {
    /// Read this file, not standard input
    #[arg(long)]
    file: Option<PathBuf>,
    /// Each line that is not blank is a message
    #[arg(long, conflicts_with = "raw")]
    lines: bool,
    /// The whole input is one message
    #[arg(long)]
    raw: bool,
    /// Add bad input to this file and go on; the exit code is then 1
    #[arg(long, value_name = "FILE", conflicts_with_all = ["raw", "idempotency_key", "dedup_id"])]
    rejects: Option<PathBuf>,
}

impl Send {
    pub async fn run(self, context: &mut Context) -> Result<()> {
        let (queue, body) = match self.name {
            Some(name) => (name, self.queue),
            None => (self.queue.unwrap_or_default(), self.body),
        };
        queue.parse::<ackq_core::QueueName>().map_err(usage)?;
        if body.is_some() && self.input != InputFlags::default() {
            return Err(usage(
                "--file, --lines, --raw and --rejects are for input; leave them out, or the BODY",
            ));
        }
        let only_one = match (&self.idempotency_key, &self.dedup_id) {
            (Some(_), _) => Some("--idempotency-key is for one message, and the input has more"),
            (_, Some(_)) => Some("--dedup-id is for one message, and the input has more; see --dedup-by"),
            _ => None,
        };
        let dedup_id = self.dedup_id.map(Into::into);
        let shared =
            self.message.over(NewMessage { deliver_at: self.at, dedup_id, ..NewMessage::default() })?;
        join_trace(context);
        let definition = context.first_request(|| context.client.queue(&queue)).await?;
        let is_broadcast = definition.kind == QueueType::Broadcast;
        let template = Template::new(definition, shared, self.fields)?;
        note_if_passed(self.at);

        let framing = if self.input.lines { Framing::Lines } else { Framing::Json };
        let open = || Input::open(self.input.file.as_deref());
        let message = match (body, only_one) {
            (Some(body), _) => {
                note_if_meant_as_input(&body);
                Some(template.fill(&body).map_err(|why| anyhow::anyhow!("the message {why}"))?)
            }
            (None, _) if self.input.raw => reader::whole(open()?, &template)?,
            (None, Some(refusal)) => {
                Reader::new(open()?.into_text(), framing, template, None).only(refusal)?
            }
            (None, None) => {
                let input = open()?;
                let rejects = self.input.rejects.map(|path| Rejects::open(path, &input)).transpose()?;
                let (text, progress) = input.into_text_with_progress();
                let reader = Reader::new(text, framing, template, rejects);
                return stream(context, &queue, reader, progress, is_broadcast).await;
            }
        };
        let Some(message) = message else {
            note(NO_INPUT);
            return Ok(());
        };
        send_one(context, &queue, message, self.idempotency_key, is_broadcast).await
    }
}

/// OpenTelemetry hands a process its trace context in this variable.
fn join_trace(context: &mut Context) {
    if let Ok(traceparent) = env::var("TRACEPARENT") {
        context.client = context.client.in_trace(traceparent.trim());
    }
}

/// Other programs, and `start --queues`, read the input that such a word names.
fn note_if_meant_as_input(body: &str) {
    if body == "-" {
        note("The body is the text \"-\". To send standard input, leave it out.");
    } else if let Some(path) = body.strip_prefix('@').filter(|path| Path::new(path).is_file()) {
        note(format!("The body is the text {body:?}. To send what the file holds, use --file {path}."));
    }
}

async fn send_one(
    context: &mut Context,
    queue: &str,
    message: NewMessage,
    key: Option<String>,
    is_broadcast: bool,
) -> Result<()> {
    let Context { client, printer, retry, .. } = context;
    let messages = [message];
    let sent = match key {
        Some(key) => retry.run(|| client.send_with_key(queue, &messages, &key)).await?,
        None => client.sender(queue, retry.clone()).send(&messages).await?,
    };
    printer.rows(&sent, row)?;
    if let Some(key) = messages[0].key.as_deref().filter(|_| sent.iter().any(|sent| sent.duplicate)) {
        note(format!(
            "Nothing was stored: a message with the key {} is waiting, and the ID is that one's. \
             --on-conflict replace would take its place.",
            quoted(key)
        ));
    }
    note_unheard(queue, sent.iter().filter(|sent| is_unheard(sent, is_broadcast)).count() as u64);
    Ok(())
}

/// Any other type of queue keeps a message of which it made no copy.
fn is_unheard(sent: &Sent, is_broadcast: bool) -> bool {
    is_broadcast && sent.copies == Some(0) && !sent.duplicate
}

fn note_unheard(queue: &str, count: u64) {
    if count > 0 {
        note(format!(
            "No copies of {} were made: {queue} is a broadcast queue, keeps nothing, and had no reader or \
             subscription that would take {}.",
            human::count(count, "message"),
            if count == 1 { "it" } else { "them" }
        ));
    }
}

/// How far a stream has come.
#[derive(Default)]
struct Tally {
    sent: u64,
    duplicates: u64,
    unheard: u64,
    last_line: u64,
}

async fn stream(
    context: &mut Context,
    queue: &str,
    mut reader: Reader,
    progress: Progress,
    is_broadcast: bool,
) -> Result<()> {
    progress.set_visible(progress.length().is_some());
    let sender = context.client.sender(queue, context.retry.clone());
    let batches = Batches::read_ahead(move || Ok(reader.next()?.map(|item| item.with_size())));
    let mut tally = Tally::default();
    let outcome = pump(batches, sender, &mut context.printer, &progress, &mut tally, is_broadcast).await;
    drop(progress);
    let Tally { sent, duplicates, unheard, last_line } = tally;
    let mut summary = format!("Sent {} to {queue}", human::count(sent, "message"));
    if duplicates > 0 {
        summary += &format!(" ({} not stored again)", human::count(duplicates, "duplicate"));
    }
    match outcome {
        Err(_) if sent > 0 => note(format!("{summary}, the last from line {last_line}.")),
        Err(_) => note(format!("{summary}.")),
        Ok(()) if sent == 0 => note(NO_INPUT),
        Ok(()) => context.printer.remark(format!("{summary}.")),
    }
    note_unheard(queue, unheard);
    outcome
}

async fn pump(
    mut batches: Batches<Item>,
    mut sender: Sender,
    printer: &mut Printer,
    progress: &Progress,
    tally: &mut Tally,
    is_broadcast: bool,
) -> Result<()> {
    let interrupt = Interrupt::catch()?;
    let mut is_heard = true;
    // What is left of a batch, of which a cap may let only a part through at a time.
    let (mut line_numbers, mut messages): (Vec<_>, Vec<_>) = Default::default();
    loop {
        if messages.is_empty() {
            let Some(batch) = interrupt.cuts(batches.next()).await?? else { return Ok(()) };
            (line_numbers, messages) = batch.into_iter().map(|item| (item.line, item.message)).unzip();
        }
        let (first_line, last_line) = (line_numbers[0], line_numbers[messages.len() - 1]);
        let lines = || match first_line == last_line {
            true => format!("line {first_line}"),
            false => format!("lines {first_line} to {last_line}"),
        };
        let in_doubt = || format!("{} may or may not have been stored", lines());
        let sent = match interrupt.hurries(sender.send_what_fits(&messages)).await.with_context(in_doubt)? {
            // A repeat needs no room, so a cap's refusal shows that no earlier try was stored either.
            Err(error @ ClientError::Refused { code, .. })
                if code == ErrorCode::QuotaExceeded || !error.is_transient() =>
            {
                return Err(error).context(format!("the server refused {}", lines()));
            }
            outcome => outcome.with_context(in_doubt)?,
        };
        if (tally.sent..tally.sent + sent.len() as u64).contains(&FLOOD_MESSAGES) {
            progress.set_visible(true);
        }
        tally.sent += sent.len() as u64;
        tally.duplicates += sent.iter().filter(|sent| sent.duplicate).count() as u64;
        tally.unheard += sent.iter().filter(|sent| is_unheard(sent, is_broadcast)).count() as u64;
        tally.last_line = line_numbers.drain(..sent.len()).next_back().unwrap_or(tally.last_line);
        messages.drain(..sent.len());
        progress.set_message(format!("{} sent", human::number(tally.sent)));
        match if is_heard { printer.rows(&sent, row) } else { Ok(()) } {
            // That nobody reads the results is no reason to leave the input half sent.
            Err(error) if error.is::<PipeClosed>() => is_heard = false,
            Err(error) => bail!(error),
            Ok(()) => {}
        }
    }
}

pub fn row(sent: &Sent) -> Vec<Cell> {
    vec![
        Cell::text("MESSAGE ID", sent.message_id.to_string()),
        Cell::number("SEQ", sent.seq),
        Cell::number("COPIES", sent.copies.map(u64::from)),
        Cell::text("NOTE", if sent.duplicate { "a duplicate, not stored again" } else { "" }),
    ]
}
