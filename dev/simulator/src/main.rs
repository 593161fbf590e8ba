use ackq_simulator::{Tally, simulate};
use clap::Parser;

/// Runs seeds of the simulator, one after another, until it has been through enough crashes.
#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 100_000)]
    crashes: u64,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
}

fn main() -> anyhow::Result<()> {
    let Arguments { crashes, first_seed } = Arguments::parse();
    let (mut tally, mut seed) = (Tally::default(), first_seed);
    while tally.crashes() < crashes {
        simulate(seed, None, &mut tally)?;
        seed += 1;
    }
    let Tally { power_cuts, process_crashes, crashes_in_recovery, io_errors, requests, .. } = tally;
    let Tally { full_disks, bit_flips, refused_starts, index_reads, .. } = tally;
    println!("seeds {first_seed} to {} passed, with {requests} requests", seed.saturating_sub(1));
    println!(
        "{power_cuts} power cuts and {process_crashes} process crashes, {crashes_in_recovery} of them in recovery"
    );
    println!("{io_errors} failed I/O calls, {full_disks} full disks, {index_reads} reads of pages and runs");
    println!("{bit_flips} flipped bits, of which {refused_starts} stopped the store and were salvaged");
    Ok(())
}
