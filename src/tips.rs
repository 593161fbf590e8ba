//! Tips for the commands and flags that a newcomer guesses, where the nearest spelling would mislead.

use clap::error::{ContextKind, ContextValue, ErrorKind};

pub fn add_to(mut error: clap::Error) -> clap::Error {
    if let Some(tip) = for_error(&error) {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn for_error(error: &clap::Error) -> Option<&'static str> {
    let word = match error.kind() {
        ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand),
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg),
        _ => None,
    };
    // Only the usage line tells which command refused it: "Usage: ackq worker run [OPTIONS]".
    let usage = error.get(ContextKind::Usage)?.to_string();
    let command = usage.split_whitespace().skip(2).take_while(|word| word.starts_with(char::is_lowercase));
    tip(&command.collect::<Vec<_>>().join(" "), &word?.to_string())
}

fn tip(command: &str, word: &str) -> Option<&'static str> {
    let is_flag = word.starts_with('-');
    Some(match (command, word) {
        ("", "serve" | "server" | "run") => "`ackq start` runs the server",
        ("", "status" | "info") => "`ackq health` checks the server, and `ackq list` shows the queues",
        ("", "queue" | "queues") => "the commands for queues are list, create, get, update and delete",
        ("", "publish" | "push" | "put" | "enqueue") => "`ackq send QUEUE BODY` sends a message",
        ("", "topic" | "topics" | "sns") | ("create", "--topic") => {
            "a topic is a broadcast queue: `ackq create NAME.topic` makes one, and `ackq list` shows it"
        }
        ("", "cron") => "`ackq schedules create` sends a message at the times of a cron expression",
        ("", "nack" | "reject") => "`ackq release` gives messages back",
        ("", "replay") => "`ackq redrive ARCHIVE --copy` sends archived messages again",
        ("", "log" | "logs") => "a detached server logs to server.log in its home",
        ("", "version") => "`ackq --version` prints it",
        ("update", "--type" | "--fifo" | "--broadcast") => "a queue's type never changes; create another",
        ("send", _) if !is_flag => "the body is one argument, so put quotes around it",
        ("schedules create" | "schedules update", _) if !is_flag => {
            "the cron expression and the body are one argument each, so put quotes around them"
        }
        ("consume" | "worker queues add", _) if !is_flag => "put -- before the command to run",
        ("worker", "start" | "stop") | ("worker run", "--detach" | "-d") => {
            "`ackq worker run` runs until Ctrl-C or SIGTERM; a service keeps it in the background"
        }
        (_, "--name") if command.starts_with("subscriptions ") => {
            "--name could mean either, so give the queue and then the subscription's name as arguments"
        }
        (_, "--filter-policy") if command.starts_with("subscriptions ") => {
            "it is --filter, with JSON or @FILE"
        }
        (_, "--token-file") => "only `ackq start` has it; here, set ACKQ_TOKEN to the file's text",
        (_, "--host") => "only `ackq start` has it; here, name the server with --url",
        _ => return None,
    })
}
