//! AMDGCN assembly, and after a zero byte its launch file.
#![no_main]

use trace_fuzz::{dice, exercise, save_kernel};

libfuzzer_sys::fuzz_target!(|input: &[u8]| exercise(
    &save_kernel("kernel.amdgcn", input),
    dice(input)
));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    trace_fuzz::mutate(data, size, most, seed)
});
