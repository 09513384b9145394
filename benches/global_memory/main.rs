//! What checking global memory costs: on a large grid, on a grid barrier, and on ordinary kernels.
//! It fails if a row passes its bound, and needs Linux.
//!
//! `cargo bench --bench global_memory -- FOLDER...` takes the ordinary kernels from those folders.

#[path = "../long_run/cost.rs"]
mod cost;

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use cost::{Cost, run};
use serde_json::{Value, json};

const RUNS: usize = 3;
const MOST_MIB: f64 = 256.0;
/// For ordinary kernels, against `--no-global-memory`.
const MOST_RATIO: f64 = 1.3;

struct Row {
    name: &'static str,
    kernel: &'static str,
    launch: Value,
    status: i32,
    most_seconds: f64,
    most_mib: f64,
}

/// Blocks of 256 threads whose tiles lie `step` elements apart.
fn streaming(name: &'static str, step: u32, status: i32) -> Row {
    let buffer = json!({"type": "ptr", "element": "fp32", "bytes": 1_024_000_000});
    let args = json!({"source": buffer, "target": buffer, "step": step});
    let launch = json!({"grid": [1_000_000], "block": [256], "args": args});
    let kernel = include_str!("streaming.ptx");
    Row { name, kernel, launch, status, most_seconds: 5.0, most_mib: MOST_MIB }
}

fn grid_barrier() -> Row {
    let args = json!({
        "data": {"type": "ptr", "element": "i32", "bytes": 2 * 4 * 132 * 256},
        "arrivals": {"type": "ptr", "element": "i32", "values": [0]},
        "rounds": 10,
    });
    Row {
        name: "A grid barrier over 132 blocks of 256 threads, passed 10 times",
        kernel: include_str!("grid_barrier.ptx"),
        launch: json!({"grid": [132], "block": [256], "cooperative": true, "args": args}),
        status: 0,
        most_seconds: 10.0,
        most_mib: f64::INFINITY,
    }
}

fn quickest(costs: impl Iterator<Item = Cost>) -> Cost {
    costs.min_by(|a, b| a.cpu_seconds.total_cmp(&b.cpu_seconds)).unwrap()
}

fn passes(row: Row) -> bool {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.ptx"), row.kernel).unwrap();
    fs::write(folder.path().join("k.launch.json"), row.launch.to_string()).unwrap();
    let cost = quickest((0..RUNS).map(|_| run(folder.path(), &["k.ptx"], row.status)));
    println!("| {} | {:.2} s, {:.0} MiB |", row.name, cost.cpu_seconds, cost.peak_mib);
    cost.cpu_seconds <= row.most_seconds && cost.peak_mib <= row.most_mib
}

/// Some of the kernels must have errors, as some samples do.
fn ordinary_kernels_pass(folders: &[&str]) -> bool {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let check = |options: &[&str]| run(root, &[&["--no-config"], options, folders].concat(), 1);
    // The two take turns, so that a change in the machine's load meets both.
    let (with, without): (Vec<_>, Vec<_>) =
        (0..RUNS).map(|_| (check(&[]), check(&["--no-global-memory"]))).unzip();
    let [with, without] = [with, without].map(|costs| quickest(costs.into_iter()).cpu_seconds);
    let ratio = with / without;
    println!("| Ordinary kernels | {with:.2} s against {without:.2} s without: {ratio:.2} times |");
    ratio <= MOST_RATIO
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let mut folders: Vec<_> = arguments.iter().map(String::as_str).collect();
    if folders.is_empty() {
        folders = vec!["samples/amd", "samples/nvidia"];
    }
    println!("| Work | CPU time and peak memory |\n|---|---|");
    let rows = [
        streaming("A streaming kernel of a million blocks", 256, 0),
        streaming("The same with tiles that overlap by one element, which is found", 255, 1),
        grid_barrier(),
    ];
    let results = rows.map(passes);
    let has_passed = ordinary_kernels_pass(&folders) && !results.contains(&false);
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
