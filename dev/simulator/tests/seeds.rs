use ackq_simulator::{Tally, simulate};

fn run(seeds: std::ops::Range<u64>) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        simulate(seed, None, &mut tally).unwrap();
    }
    tally
}

#[test]
fn a_fixed_set_of_seeds_passes_and_meets_every_kind_of_fault() {
    let tally = run(0..150);
    let Tally {
        power_cuts, process_crashes, crashes_in_recovery, io_errors, full_disks, refused_starts, ..
    } = tally;
    let kinds = [power_cuts, process_crashes, crashes_in_recovery, io_errors, full_disks, refused_starts];
    let found = [
        tally.successors,
        tally.archived,
        tally.replayed,
        tally.scheduled,
        tally.filtered,
        tally.conversions,
        tally.index_reads,
    ];
    assert!(kinds.iter().chain(&found).all(|&count| count > 0), "{tally:?}");
}

#[test]
fn crashes_in_one_checkpoint_after_another_do_not_use_up_the_reserve() {
    assert_eq!(run(353..354).full_disks, 1);
}

#[test]
fn moving_pages_or_bodies_does_not_use_up_the_reserve() {
    for seed in [1_001_943, 2_006_377, 2_006_758, 2_007_938] {
        assert_eq!(run(seed..seed + 1).full_disks, 1);
    }
}

#[test]
fn a_seed_always_runs_the_same_way() {
    assert_eq!(run(7..10), run(7..10));
}

#[test]
fn leaving_out_any_one_sync_is_noticed() {
    let sites = run(0..40).sync_sites;
    assert_eq!(sites.len(), 11, "a sync was added or is never reached: {sites:#?}");
    // Zeroing is synced only so that the file system finishes its work before the writer gets there.
    for site in sites.into_iter().filter(|site| !site.file().ends_with("zeroing.rs")) {
        let failure = (0..3000).find_map(|seed| simulate(seed, Some(site), &mut Tally::default()).err());
        println!(
            "without the sync at {site}: {:#}",
            failure.unwrap_or_else(|| panic!("nothing needs the sync at {site}"))
        );
    }
}

#[test]
fn a_store_whose_messages_expire_one_after_another_shrinks_once_they_have() {
    assert!(run(3048..3049).requests > 0);
}

#[test]
fn a_checkpoint_that_crashes_just_after_an_acknowledgement_leaves_room_for_the_next() {
    assert_eq!(run(4062..4063).full_disks, 1);
}
