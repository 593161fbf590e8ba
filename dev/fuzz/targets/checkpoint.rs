//! A checkpoint's pieces, pages, runs and directory, through a check, a salvage, a start and use.
#![no_main]

use ackq_fuzz::plant;
use ackq_fuzz::stored::Part;

libfuzzer_sys::fuzz_target!(init: plant("checkpoint", [Part::Checkpoint.seed()]), |input: &[u8]| Part::Checkpoint.fuzz(input));
