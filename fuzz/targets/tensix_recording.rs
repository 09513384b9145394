//! What a host did to a Tenstorrent device, compressed or not.
#![no_main]

use trace_fuzz::{dice, exercise, save};

libfuzzer_sys::fuzz_target!(|input: &[u8]| exercise(&save("run.tthost", input), dice(input)));
