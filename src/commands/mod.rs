//! The commands, each with its flags beside its code.

mod consume;
mod create;
mod declared;
mod filters;
mod groups;
mod key_file;
mod keys;
mod limits;
mod losses;
mod manual;
mod message_flags;
mod peek;
mod profiles;
mod projects;
mod purge;
mod queues;
mod receipts;
mod receive;
mod redrive;
mod repair;
mod reset;
mod schedules;
mod send;
mod server;
mod service;
mod settings;
mod start;
mod subscriptions;
mod tokens;
mod transfer;
mod whereabouts;
mod worker;

use ackq_os::service::Role;
use anyhow::Result;
use clap::{CommandFactory, Subcommand};

pub use self::service::adopt_home;
use crate::cli::{Cli, QueueArg, examples};
use crate::context::Context;
use crate::output::print;

#[derive(Subcommand)]
pub enum Command {
    /// Run the server
    #[command(after_help = examples(start::EXAMPLES))]
    Start(Box<start::Start>),
    #[command(flatten)]
    Client(Box<ClientCommand>),
    /// Save, list and forget ways to reach a server
    #[command(subcommand, after_help = examples(profiles::EXAMPLES))]
    Profiles(profiles::Profiles),
    /// Run jobs from SQS, Service Bus, Pub/Sub or ackq: print them, or hand them to a command
    #[command(subcommand, after_help = examples(worker::EXAMPLES))]
    Worker(worker::Worker),
    /// Run the server or the worker as a Windows service
    #[command(subcommand, after_help = examples(service::EXAMPLES))]
    Service(service::Service),
    /// Verify a stopped store, and list any damage by file and offset
    #[command(after_help = examples(repair::CHECK_EXAMPLES))]
    Check(repair::Check),
    /// Copy what is readable in a stopped store to a new one, and list what is not
    #[command(after_help = examples(repair::SALVAGE_EXAMPLES))]
    Salvage(repair::Salvage),
    /// Print a shell's completion script
    #[command(after_help = examples("source <(ackq completions bash)"))]
    Completions { shell: clap_complete::Shell },
    /// Print the help of every command, or write it as man pages
    #[command(after_help = examples(manual::EXAMPLES))]
    Manual(manual::Manual),
}

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Ask the server to finish its requests and exit, and wait until it has
    #[command(after_help = examples("ackq stop\nackq stop --url http://queues.example:8420 --yes"))]
    Stop(server::Stop),
    /// Exit 0 if the server is ready
    #[command(after_help = examples("ackq health"))]
    Health,
    /// Make a queue
    #[command(after_help = examples(create::EXAMPLES))]
    Create(create::Create),
    /// Change a queue's settings
    #[command(after_help = examples(queues::UPDATE_EXAMPLES))]
    Update(queues::Update),
    /// Stop handing out a queue's messages; sends go on
    #[command(after_help = examples("ackq pause jobs"))]
    Pause(QueueArg),
    /// Hand out a paused queue's messages again
    #[command(after_help = examples("ackq resume jobs"))]
    Resume(QueueArg),
    /// Show a queue's settings and counts
    #[command(after_help = examples("ackq get jobs\nackq get jobs | jq .counts.ready"))]
    Get(QueueArg),
    /// List queues with their counts
    #[command(after_help = examples("ackq list\nackq list --prefix orders --tag team=shop"))]
    List(queues::List),
    /// Delete a queue and its messages
    #[command(after_help = examples("ackq delete jobs --yes"))]
    Delete(queues::Delete),
    /// Remove a queue's messages, or those that pass the filters
    #[command(after_help = examples(purge::EXAMPLES))]
    Purge(purge::Purge),
    /// Delete all of a project's queues, and make those of `start --queues` again; tokens and limits stay
    #[command(after_help = examples("ackq reset --yes\nackq reset --project ci --yes"))]
    Reset(reset::Reset),
    /// Send a message, or a stream of them from standard input or a file
    #[command(after_help = examples(send::EXAMPLES))]
    Send(send::Send),
    /// Change when the waiting message with a key is due, or its priority
    #[command(after_help = examples(keys::RESCHEDULE_EXAMPLES))]
    Reschedule(keys::Reschedule),
    /// Remove the waiting message with a key
    #[command(after_help = examples("ackq cancel reminders trial-ends/42"))]
    Cancel(keys::Which),
    /// Claim messages and print them, deleting nothing without --ack; or listen to a broadcast queue
    #[command(after_help = examples(receive::EXAMPLES))]
    Receive(receive::Receive),
    /// Acknowledge messages, which deletes or archives them
    #[command(after_help = examples("ackq ack \"$HANDLE\"\nackq receive jobs --max 10 | ackq ack"))]
    Ack(receipts::Receipts),
    /// Give claimed messages back, to be tried again or as dead letters
    #[command(after_help = examples(receipts::RELEASE_EXAMPLES))]
    Release(receipts::Release),
    /// Keep a claimed message for longer, or release it
    #[command(after_help = examples(receipts::CHANGE_VISIBILITY_EXAMPLES))]
    ChangeVisibility(receipts::ChangeVisibility),
    /// Look at messages, changing nothing
    #[command(after_help = examples(peek::EXAMPLES))]
    Peek(peek::Peek),
    /// List the groups that have the most messages in a queue
    #[command(after_help = examples("ackq groups jobs\nackq groups jobs --limit 5"))]
    Groups(groups::Groups),
    /// Move dead letters back to where they came from, or replay an archive
    #[command(after_help = examples(redrive::EXAMPLES))]
    Redrive(redrive::Redrive),
    /// Run a command once for each message; exit 0 acknowledges it
    #[command(after_help = examples(consume::EXAMPLES))]
    Consume(consume::Consume),
    /// Have the server send a message at set times
    #[command(subcommand, after_help = examples(schedules::EXAMPLES))]
    Schedules(schedules::Schedules),
    /// Have the server push a queue's messages somewhere
    #[command(subcommand, after_help = examples(subscriptions::EXAMPLES))]
    Subscriptions(subscriptions::Subscriptions),
    /// Make, list and delete projects
    #[command(subcommand, after_help = examples(projects::EXAMPLES))]
    Projects(projects::Projects),
    /// Make, list and revoke a project's tokens
    #[command(subcommand, after_help = examples(tokens::EXAMPLES))]
    Tokens(tokens::Tokens),
    /// Show a project's rate limits and caps beside their use, or change them
    #[command(after_help = examples(limits::EXAMPLES))]
    Limits(limits::Limits),
    /// Save the whole server, or the project that --project names, as JSON Lines
    #[command(after_help = examples("ackq export backup.jsonl\nackq export --freeze | gzip > move.jsonl.gz"))]
    Export(transfer::Export),
    /// Add all that an export holds, or nothing
    #[command(after_help = examples("ackq import backup.jsonl\ngunzip < move.jsonl.gz | ackq import"))]
    Import(transfer::Import),
}

pub fn run(Cli { command, global }: Cli) -> Result<()> {
    let global = match command.home_of() {
        Some(role) => global.for_role(role)?,
        None => global,
    };
    match command {
        Command::Start(start) => start.run(&global),
        Command::Client(command) => {
            // Connections and renewals run on the worker, so they go on while this thread waits on a pipe.
            let runtime =
                tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            let outcome = runtime.block_on(command.run(&mut Context::new(global)?));
            runtime.shutdown_background();
            outcome
        }
        Command::Profiles(profiles) => profiles.run(&global),
        Command::Worker(worker) => worker.run(&global),
        Command::Service(service) => service.run(&global),
        Command::Check(check) => check.run(&global),
        Command::Salvage(salvage) => salvage.run(&global),
        Command::Manual(manual) => manual.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ackq", &mut script);
            print(script)
        }
    }
}

impl Command {
    /// Whose files it works on.
    fn home_of(&self) -> Option<Role> {
        match self {
            Self::Start(start) if start.needs_home() => Some(Role::Server),
            Self::Check(check) if check.needs_home() => Some(Role::Server),
            Self::Salvage(salvage) if salvage.needs_home() => Some(Role::Server),
            Self::Worker(worker::Worker::Convert) => None,
            Self::Worker(_) => Some(Role::Worker),
            _ => None,
        }
    }
}

impl ClientCommand {
    async fn run(self, context: &mut Context) -> Result<()> {
        match self {
            Self::Stop(stop) => stop.run(context).await,
            Self::Health => server::health(context).await,
            Self::Create(create) => create.run(context).await,
            Self::Update(update) => update.run(context).await,
            Self::Pause(queue) => queues::set_paused(context, queue.as_str(), true).await,
            Self::Resume(queue) => queues::set_paused(context, queue.as_str(), false).await,
            Self::Get(queue) => queues::get(context, queue.as_str()).await,
            Self::List(list) => list.run(context).await,
            Self::Delete(delete) => delete.run(context).await,
            Self::Purge(purge) => purge.run(context).await,
            Self::Reset(reset) => reset.run(context).await,
            Self::Send(send) => send.run(context).await,
            Self::Reschedule(reschedule) => reschedule.run(context).await,
            Self::Cancel(which) => keys::cancel(context, which).await,
            Self::Receive(receive) => receive.run(context).await,
            Self::Ack(handles) => receipts::acknowledge(context, handles).await,
            Self::Release(release) => release.run(context).await,
            Self::ChangeVisibility(change) => change.run(context).await,
            Self::Peek(peek) => peek.run(context).await,
            Self::Groups(groups) => groups.run(context).await,
            Self::Redrive(redrive) => redrive.run(context).await,
            Self::Consume(consume) => consume.run(context).await,
            Self::Schedules(command) => command.run(context).await,
            Self::Subscriptions(command) => command.run(context).await,
            Self::Projects(command) => command.run(context).await,
            Self::Tokens(command) => command.run(context).await,
            Self::Limits(limits) => limits.run(context).await,
            Self::Export(export) => export.run(context).await,
            Self::Import(import) => import.run(context).await,
        }
    }
}
