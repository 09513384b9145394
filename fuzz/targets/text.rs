//! The text form of a trace.
#![no_main]

use trace_fuzz::{dice, exercise, save};

libfuzzer_sys::fuzz_target!(|input: &[u8]| exercise(&save("run.trace.txt", input), dice(input)));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    trace_fuzz::mutate(data, size, most, seed)
});
