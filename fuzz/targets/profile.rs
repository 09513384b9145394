//! A profiler's file or a watcher log, and after a zero byte the wave file beside it.
#![no_main]

use trace_fuzz::{check, dice, halves, options, save, stalls};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (profile, wave) = halves(input);
    save("se0_sm0_sl0_wv0.json", wave);
    let path = save("code.json", profile);
    if check(&path, &options(), dice(input)).inputs[0].error.is_none() {
        stalls(&path, dice(input));
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    trace_fuzz::mutate(data, size, most, seed)
});
