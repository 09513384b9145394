//! PTX, and after a zero byte its launch file. Some inputs are also instrumented.
#![no_main]

use trace_collector::instrument::{Probes, instrument, launch_file};
use trace_fuzz::{dice, exercise, options, save_kernel};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = save_kernel("kernel.ptx", input);
    let options = options();
    let dice = dice(input);
    exercise(&path, dice);
    if (dice >> 24).is_multiple_of(4) {
        _ = instrument(&path, &options.launch, &options.groups, &Probes::default())
            .map(|kernel| launch_file(&kernel.launch));
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    trace_fuzz::mutate(data, size, most, seed)
});
