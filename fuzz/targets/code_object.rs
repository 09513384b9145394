//! AMD machine code: a code object, a bundle, a host program or a wheel.
#![no_main]

use trace_fuzz::{dice, exercise, save};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    save("kernel.launch.json", b"{}");
    exercise(&save("kernel.co", input), dice(input));
});
