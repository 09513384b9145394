//! The requests of the Python package, a line of JSON each, and after a zero byte their kernel.
#![no_main]

use std::sync::Arc;

use serde_json::Value;
use trace_fuzz::process::{Deaf, STEP_LIMIT, memory_with};
use trace_fuzz::{halves, save};
use trace_runtime::{Terms, answer_requests};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (requests, kernel) = halves(input);
    let file = save("kernel.ptx", kernel);
    // Whatever file a request names, it gets this one.
    let line = |line: &str| {
        let mut request: Value = serde_json::from_str(line).ok()?;
        if let Some(name) = request.pointer_mut("/launch/file") {
            *name = file.to_str().into();
        }
        Some(format!("{request}\n"))
    };
    let requests: String = String::from_utf8_lossy(requests).lines().filter_map(line).collect();
    let program = "mock".into();
    let terms = Terms { program, step_limit: STEP_LIMIT, threads: 1, wants_launch_files: false };
    _ = answer_requests(requests.as_bytes(), memory_with(&[]), terms, Arc::new(Deaf));
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    trace_fuzz::mutate(data, size, most, seed)
});
