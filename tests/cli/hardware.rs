//! What a real GPU recorded keeps its verdict.

use crate::support::{Scratch, each, findings, sample};

#[test]
fn each_recording_from_the_h200_shows_its_flaw() {
    for (name, status, kinds) in [
        ("cluster_rounds.trace.zst", 1, &["write-after-read", "split-generation"][..]),
        ("cluster_rounds.fixed.trace.zst", 0, &[]),
        ("wrong_phase.trace.zst", 1, &["wait-never-fires"]),
        ("too_few_bytes.trace.zst", 1, &["post-get-drift"]),
        ("handoff.bin", 1, &["write-after-read"]),
        ("handoff.fixed.bin", 0, &[]),
    ] {
        let report = Scratch::new().json(&[&sample(&format!("h200/{name}"))], status);
        assert_eq!(each(findings(&report), "kind"), kinds, "{name}");
    }
}
