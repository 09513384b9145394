//! A settings file, a baseline, or the metadata and after a zero byte the IR of a kernel in
//! Triton's cache.
#![no_main]

use trace_check::{Baseline, Settings};
use trace_fuzz::{check, dice, halves, options, save};

const TRACE: &[u8] = include_bytes!("../../samples/traces/write-after-write/example.trace.txt");
const KERNEL: &[u8] = include_bytes!("../../samples/nvidia/cluster_rounds.ptx");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let (metadata, ir @ [_, ..]) = halves(input) {
        save("kernel.json", metadata);
        save("kernel.ttir", ir);
        _ = trace_collector::open(&save("kernel.ptx", KERNEL), &options().launch, 1);
        return;
    }
    let path = save("trace-analyze.toml", input);
    _ = Settings::read(&path).map(|settings| (settings.options(), settings.baseline()));
    if let Ok(baseline) = Baseline::read(&path) {
        let mut options = options();
        options.baseline = Some(baseline);
        let mut report = check(&save("run.trace.txt", TRACE), &options, dice(input));
        _ = Baseline::extended(&path, &mut report, "known");
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    trace_fuzz::mutate(data, size, most, seed)
});
