//! The whole command beside ThreadSanitizer, on each kind of trace. It needs GCC and Linux.

use std::fmt::Write as _;
use std::fs;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::cost::{Cost, run};

const RUNS: usize = 5;
const TRACE: &str = "run.trace.zst";
const TILES: u32 = 20_000;
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Writes the trace into a folder, and says what that cost.
type Producer = fn(&Path, bool) -> Cost;

/// The name, what is counted, whether it races, and the least ratio that is aimed at.
const ROWS: [(&str, Producer, &str, bool, Option<f64>); 8] = [
    ("ping-pong GEMM", ping_pong, "lane_accesses", false, Some(100.0)),
    ("ping-pong GEMM, racy", ping_pong, "lane_accesses", true, Some(100.0)),
    ("mbarrier ring", ring, "events", false, Some(0.6)),
    ("mbarrier ring, racy", ring, "events", true, None),
    ("scatter", scatter, "lane_accesses", false, Some(1.0)),
    ("scatter, racy now and then", scatter, "lane_accesses", true, None),
    ("scatter, racy throughout", scatter_with_no_order, "lane_accesses", true, None),
    ("locks", locks, "events", false, Some(0.1)),
];

pub fn rows(wanted: &dyn Fn(&str) -> bool) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut yardstick = None;
    for (name, produce, unit, racy, least) in ROWS {
        let name = format!("beside ThreadSanitizer: {name}");
        if !wanted(&name) {
            continue;
        }
        let yardstick = *yardstick.get_or_insert_with(|| sanitizer_rate(folder));
        let making = produce(folder, racy);
        let check =
            || run(folder, &["--no-config", "--format", "json=out.json", TRACE], racy.into());
        let costs: Vec<_> = (0..RUNS).map(|_| check()).collect();
        let report: Value =
            serde_json::from_slice(&fs::read(folder.join("out.json")).unwrap()).unwrap();
        let work = report["inputs"][0]["coverage"][unit].as_f64().unwrap();
        let ratio = work / median(costs.iter().map(|it| it.cpu_seconds)) / yardstick;
        let aim = least.map_or(String::new(), |least| {
            format!(" ({least}: {})", if ratio >= least { "met" } else { "missed" })
        });
        println!(
            "{name}: {ratio:.3} times{aim}, {:.0} MiB; making the trace {:.3} times, {:.0} MiB",
            costs[0].peak_mib,
            work / making.cpu_seconds / yardstick,
            making.peak_mib
        );
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The accesses that ThreadSanitizer checks in a CPU second.
fn sanitizer_rate(folder: &Path) -> f64 {
    let program = folder.join("yardstick");
    let mut gcc = Command::new("gcc");
    gcc.args([
        "-O2",
        "-fsanitize=thread",
        "-pthread",
        &format!("{ROOT}/benches/speed/yardstick.c"),
    ]);
    let built = gcc.arg("-o").arg(&program).status();
    assert!(built.is_ok_and(|it| it.success()), "this needs gcc with -fsanitize=thread");
    let once = |_| {
        // Its runtime cannot map its shadow memory under some kernels' address randomisation.
        let output = Command::new("setarch").arg("-R").arg(&program).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).trim().parse().unwrap()
    };
    let rate = median((0..RUNS).map(once));
    println!("ThreadSanitizer: {:.0} million accesses a second", rate / 1e6);
    rate
}

fn simulate(folder: &Path, kernel: &str, options: &[&str]) -> Cost {
    run(folder, &[&["simulate", &format!("{ROOT}/{kernel}"), "-o", TRACE], options].concat(), 0)
}

fn ping_pong(folder: &Path, racy: bool) -> Cost {
    let launch = fs::read(format!("{ROOT}/samples/amd/pingpong.launch.json")).unwrap();
    let mut launch: Value = serde_json::from_slice(&launch).unwrap();
    for argument in launch["args"].as_array_mut().unwrap() {
        match argument["name"].as_str() {
            Some("k") => argument["value"] = json!(64 * TILES),
            Some("a" | "b") => argument["bytes"] = json!(128 * 64 * 4 * TILES),
            _ => {}
        }
    }
    fs::write(folder.join("long.json"), launch.to_string()).unwrap();
    let kernel = if racy { "pingpong" } else { "pingpong.fixed" };
    simulate(folder, &format!("samples/amd/{kernel}.amdgcn"), &["--launch", "long.json"])
}

fn ring(folder: &Path, racy: bool) -> Cost {
    let kernel = if racy { "ring_sum" } else { "ring_sum.fixed" };
    simulate(folder, &format!("samples/nvidia/{kernel}.ptx"), &["--arg", "tiles=100000"])
}

fn scatter(folder: &Path, racy: bool) -> Cost {
    scatter_with(folder, if racy { "racy=1" } else { "racy=0" })
}

fn scatter_with_no_order(folder: &Path, _: bool) -> Cost {
    scatter_with(folder, "racy=4096")
}

fn scatter_with(folder: &Path, racy: &str) -> Cost {
    let options = ["--block", "256", "--arg", "rounds=30000", "--arg", racy];
    simulate(folder, "benches/speed/scatter.ptx", &options)
}

/// Eight scalar agents take 32 mutexes at random. Each section touches four of its mutex's words
/// and two of its agent's. It is written as text.
fn locks(folder: &Path, _: bool) -> Cost {
    let mut rng = Rng::with_seed(1);
    let mut text = "agent t0..8\nmemory m\nmutex l0..32 ordered\nsite s x\nsite a y\n".to_owned();
    for _ in 0..200_000 {
        let agent = rng.u32(..8);
        let mutex = rng.u32(..32);
        _ = writeln!(text, "t{agent} lock l{mutex} at=s");
        for step in 0..6 {
            let own = 4096 + 256 * agent + rng.u32(..256);
            let word = if step < 4 { 64 * mutex + rng.u32(..64) } else { own };
            _ = writeln!(text, "t{agent} {} m {}:4 at=a", ["read", "write"][step % 2], 4 * word);
        }
        _ = writeln!(text, "t{agent} unlock l{mutex} at=s");
    }
    fs::write(folder.join("locks.trace.txt"), text).unwrap();
    run(folder, &["collect", "locks.trace.txt", "-o", TRACE], 0)
}
