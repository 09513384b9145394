//! The calls that a stand-in library forwards, as a script, and after a zero byte a module.
#![no_main]

use trace_fuzz::halves;
use trace_fuzz::process::run_script;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (script, image) = halves(input);
    run_script(&String::from_utf8_lossy(script), image);
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    trace_fuzz::mutate(data, size, most, seed)
});
