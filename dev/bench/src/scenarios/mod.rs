mod broadcast;
mod encryption;
mod footprint;
mod jobs;
mod latency;
mod limited;
mod memory;
mod neighbours;
mod postgres;
mod printing;
mod rates;
mod scale;
mod scheduling;
mod tokens;
mod topics;

use anyhow::Result;

use crate::options::{Options, Scenario};
use crate::report::Table;
use crate::server::Server;
use crate::work::Work;

const MIB: f64 = (1 << 20) as f64;

pub async fn run(scenario: Scenario, options: &Options) -> Result<Table> {
    let embedded = async |work: &Work| Server::start_for(options, work).await;
    match scenario {
        Scenario::Throughput => rates::throughput(options).await,
        Scenario::Large => rates::large(options).await,
        Scenario::Fifo => rates::fifo(options).await,
        Scenario::Fair => scheduling::fair(options, embedded).await,
        Scenario::NoisyTenant => scheduling::noisy_tenant(options, embedded).await,
        Scenario::Cancel => scheduling::cancel(options, embedded).await,
        Scenario::Tokens => tokens::against_open(options).await,
        Scenario::Encryption => {
            encryption::against_plain(options, async |kind| Server::start_as(options, kind).await).await
        }
        Scenario::Limited => limited::against_alone(options).await,
        Scenario::Broadcast => broadcast::live_readers(options).await,
        Scenario::Topics => topics::beside_native(options).await,
        Scenario::Latency => latency::send_to_receive(options).await,
        Scenario::Compaction => latency::under_compaction(options).await,
        Scenario::Queued => scale::against_empty(options, scale::Burden::Queued).await,
        Scenario::Delayed => scale::against_empty(options, scale::Burden::Delayed).await,
        Scenario::InFlight => scale::against_empty(options, scale::Burden::InFlight).await,
        Scenario::Groups => scale::against_empty(options, scale::Burden::Groups).await,
        Scenario::Queues => scale::against_empty(options, scale::Burden::Queues).await,
        Scenario::Polls => scale::against_empty(options, scale::Burden::Polls).await,
        Scenario::Neighbours => neighbours::latency(options).await,
        Scenario::Memory => memory::growth(options).await,
        Scenario::Reclaim => footprint::reclaim(options).await,
        Scenario::Idle => footprint::idle(options).await,
        Scenario::Jobs => jobs::beside_subscription(options).await,
        Scenario::Printing => printing::beside_cups_and_libreoffice(options).await,
        Scenario::Postgres => postgres::beside_pgmq(options).await,
        Scenario::PostgresEncryption => {
            encryption::against_plain(options, postgres::nodes_of_kind(options)?).await
        }
        Scenario::PostgresQueued => postgres::against_empty(options, false).await,
        Scenario::PostgresBlocked => postgres::against_empty(options, true).await,
        Scenario::PostgresChurn => postgres::churn(options).await,
        Scenario::PostgresWake => postgres::wake(options).await,
        Scenario::PostgresFair => scheduling::fair(options, postgres::nodes(options)?).await,
        Scenario::PostgresNoisyTenant => scheduling::noisy_tenant(options, postgres::nodes(options)?).await,
        Scenario::PostgresCancel => scheduling::cancel(options, postgres::nodes(options)?).await,
    }
}

/// Measures every subject once a round, so that a drift in the machine's speed falls on all alike. Gives each
/// subject's results.
async fn interleave<S, R>(
    options: &Options,
    subjects: &[S],
    measure: impl AsyncFn(&S) -> Result<R>,
) -> Result<Vec<Vec<R>>> {
    let mut results: Vec<Vec<R>> = subjects.iter().map(|_| Vec::new()).collect();
    for _ in 0..options.runs {
        for (subject, results) in subjects.iter().zip(&mut results) {
            results.push(measure(subject).await?);
        }
    }
    Ok(results)
}

fn median_of<R>(results: &[R], figure: impl Fn(&R) -> f64) -> f64 {
    crate::stats::median(results.iter().map(figure))
}

fn column_medians<const N: usize>(runs: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|column| median_of(runs, |run| run[column]))
}
