//! Sends dumps of 10 and 100 million records through `collect`, the check and `stalls`, and fails
//! if a step's memory is not flat or its time not linear. It needs Linux, and 2 GiB of disk.
//!
//! Each time is the best of three runs, or with `--once` that of one.

mod cost;
mod dump;

use std::path::Path;
use std::process::ExitCode;

use cost::{Cost, run};

const MOST_MIB: f64 = 256.0;
/// For ten times the records.
const MOST_RATIO: f64 = 11.0;

const STEPS: [(&str, &[&str]); 4] = [
    ("collect", &["collect", "run.bin"]),
    ("check the dump", &["run.bin"]),
    ("check the trace", &["run.trace.zst"]),
    ("stalls", &["stalls", "run.trace.zst"]),
];

fn main() -> ExitCode {
    let [short, long] = [10_000_000, 100_000_000].map(|records: u64| {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let rounds = records.div_ceil(u64::from(dump::AGENTS) * dump::TURN_RECORDS);
        let capacity = (rounds * dump::TURN_RECORDS + 1).next_power_of_two();
        dump::write(&folder.path().join("run.bin"), rounds, capacity as u32).unwrap();
        folder
    });
    println!("| Step | 10 million records | 100 million | Ratio of times |\n|---|---|---|---|");
    let repeats = if std::env::args().any(|it| it == "--once") { 1 } else { 3 };
    let mut has_passed = true;
    for (name, arguments) in STEPS {
        // The sizes take turns, so that a change in the machine's load meets both.
        let both = |_| [mean_of_ten(short.path(), arguments), run(long.path(), arguments, 0)];
        let runs: Vec<_> = (0..repeats).map(both).collect();
        let [short, long] = [0, 1].map(|size| Cost {
            cpu_seconds: runs.iter().map(|run| run[size].cpu_seconds).fold(f64::MAX, f64::min),
            peak_mib: runs.iter().map(|run| run[size].peak_mib).fold(0.0, f64::max),
        });
        let ratio = long.cpu_seconds / short.cpu_seconds;
        let cell = |cost: &Cost| format!("{:.2} s, {:.0} MiB", cost.cpu_seconds, cost.peak_mib);
        println!("| {name} | {} | {} | {ratio:.1} |", cell(&short), cell(&long));
        has_passed &= ratio <= MOST_RATIO && long.peak_mib < MOST_MIB;
    }
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Ten short runs last as long as one long one. The best single run would catch a quick moment of
/// a shared machine that no long run can, and so raise the ratio.
fn mean_of_ten(folder: &Path, arguments: &[&str]) -> Cost {
    let costs: Vec<_> = (0..10).map(|_| run(folder, arguments, 0)).collect();
    Cost {
        cpu_seconds: costs.iter().map(|it| it.cpu_seconds).sum::<f64>() / 10.0,
        peak_mib: costs.iter().map(|it| it.peak_mib).fold(0.0, f64::max),
    }
}
