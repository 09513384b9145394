//! The rows on computing values: programs under `run`, and a Triton script. Each checks its own
//! results, and each time is that of the whole command.

mod program;

use std::cell::LazyCell;
use std::path::Path;
use std::process::Command;

use self::program::{COMMAND, Program, thread_instructions};

const RUNS: usize = 3;
/// The speed of a shared machine drifts, so cores are compared in pairs of runs, by the median.
const PAIRS: usize = 15;
const SIDE: usize = 512;
/// Each product, with the depth that one trip of its loop sums.
const PRODUCTS: [(&str, usize); 2] = [("naive", 4), ("tiled", 16)];
const TARGETS: [&str; 4] = ["sm_80", "sm_90", "sm_100", "gfx942"];
/// There is no such launch, so all are computed and none is checked.
const ONLY_COMPUTE: &str = "--launch-number=1000000000";

type Row = fn(&Program);

/// Prints the rows whose names are `wanted`.
pub fn rows(wanted: &dyn Fn(&str) -> bool) {
    let program = LazyCell::new(Program::build);
    let rows: [(&str, Row); 4] = [
        ("values: scalar product", scalar_product),
        ("values: two cores", two_cores),
        ("values: small kernel", small_kernel),
        ("values: memory", memory),
    ];
    for (name, row) in rows.into_iter().filter(|row| wanted(row.0)) {
        match &*program {
            Some(program) => row(program),
            None => println!("{name}: not measured; it needs `cc`, and x86-64 Linux with glibc"),
        }
    }
    if wanted("values: Triton matmul") {
        triton_matmul();
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

fn cpu_seconds(program: &Program, options: &[&str], arguments: &str) -> f64 {
    (0..RUNS).map(|_| program.run(options, arguments).cpu_seconds).fold(f64::MAX, f64::min)
}

fn scalar_product(program: &Program) {
    for (kernel, depth) in PRODUCTS {
        let millions = (SIDE * SIDE * thread_instructions(kernel, SIDE / depth)) as f64 / 1e6;
        let rate = |options| millions / cpu_seconds(program, options, &format!("{kernel} {SIDE}"));
        let computed = rate(&[ONLY_COMPUTE]);
        println!(
            "scalar fp32 product, {kernel}: {computed:.0} million thread instructions a CPU second \
             (at least 400: {}), and {:.0} with its check",
            verdict(computed >= 400.0),
            rate(&[]),
        );
    }
}

fn two_cores(program: &Program) {
    let seconds = |jobs| program.run(&[ONLY_COMPUTE, jobs], &format!("tiled {SIDE}")).wall_seconds;
    // Two virtual cores may be threads of one real core. Runs that share nothing show their limit.
    let two_runs = || {
        std::thread::scope(|scope| {
            let other = scope.spawn(|| seconds("--jobs=1"));
            seconds("--jobs=1").max(other.join().unwrap())
        })
    };
    let pair = |_| {
        let [shared, alone, apart] = [seconds("--jobs=2"), seconds("--jobs=1"), two_runs()];
        (alone / shared, 2.0 * alone / apart)
    };
    let (ratios, limits): (Vec<_>, Vec<_>) = (0..PAIRS).map(pair).unzip();
    let [ratio, limit] = [ratios, limits].map(|mut all| {
        all.sort_by(f64::total_cmp);
        all[PAIRS / 2]
    });
    println!(
        "computing a grid, two cores against one: {ratio:.2} times (at least 1.7: {}); two \
         separate runs gain {limit:.2}",
        verdict(ratio >= 1.7)
    );
}

/// What each further group or launch adds. The budget lets every group of both be checked.
fn small_kernel(program: &Program) {
    const COUNT: usize = 2000;
    let milliseconds = |arguments: String| 1e3 * cpu_seconds(program, &[], &arguments);
    let start = milliseconds("small 1 1".into());
    let [group, launch] = [format!("small {COUNT} 1"), format!("small 1 {COUNT}")]
        .map(|arguments| (milliseconds(arguments) - start) / (COUNT - 1) as f64);
    println!(
        "a small kernel, computed and checked: {group:.3} CPU ms a group (at most 0.1: {}), \
         {launch:.2} a launch (at most 1: {}), and {start:.0} to start",
        verdict(group <= 0.1),
        verdict(launch <= 1.0)
    );
}

fn memory(program: &Program) {
    for (what, arguments) in [
        ("2,000 and 20,000 launches", ["small 1 2000", "small 1 20000"]),
        ("40,000 and 400,000 groups on one word", ["count 40000", "count 400000"]),
        ("a grid that rewrites 16 and 128 MiB", ["small 16384 1", "small 131072 1"]),
    ] {
        let [less, more] = arguments.map(|arguments| program.run(&[], arguments).peak_mib);
        println!("peak memory under `run`, {what}: {less:.0} and {more:.0} MiB");
    }
}

/// What `matmul.py` prints for these targets.
fn matmul_seconds(python: &Path, targets: &[&str]) -> Vec<f64> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut command = Command::new(python);
    command.arg(root.join("benches/speed/values/matmul.py")).args(targets);
    command.env("PYTHONPATH", root.join("tools/python")).env("TRACE_ANALYZE", COMMAND);
    // Idle threads of NumPy's would count against the interpreter.
    let output = command.env("OMP_NUM_THREADS", "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().map(|line| line.parse().unwrap()).collect()
}

fn triton_matmul() {
    let python = std::env::var_os("PYTHON").unwrap_or("python3".into());
    let probe = Command::new(&python).args(["-c", "import numpy, torch, triton"]).output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        return println!(
            "Triton matmul: not measured; run `pip install numpy torch triton`, or set PYTHON to \
             a Python that has them"
        );
    }
    let interpreted = matmul_seconds(python.as_ref(), &[])[0];
    for (target, seconds) in TARGETS.iter().zip(matmul_seconds(python.as_ref(), &TARGETS)) {
        println!(
            "Triton matmul for {target}, computed and checked: {seconds:.2} CPU s, {:.2} times the \
             interpreter's {interpreted:.2} (at most 2: {})",
            seconds / interpreted,
            verdict(seconds <= 2.0 * interpreted)
        );
    }
}
