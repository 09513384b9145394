//! A raw dump of a debug buffer, with its manifest inside.
#![no_main]

use trace_fuzz::{dice, exercise, save};

libfuzzer_sys::fuzz_target!(|input: &[u8]| exercise(&save("dump.bin", input), dice(input)));
