//! Shapes of input on which a careless algorithm grows with the square of the size.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::measure::best_of;

/// The larger input of each shape is this many times the smaller.
const FACTOR: usize = 8;
const RUNS: usize = 3;

/// Writes an input of some size into a folder, and gives the arguments that check it.
type Shape = fn(&Path, usize) -> Vec<String>;

/// Each shape with its smaller size.
const SHAPES: &[(&str, Shape, usize)] = &[
    ("growth: unrolled stencil, racy", stencil, 40),
    ("growth: sites with no barrier, racy", no_barrier, 50),
    ("growth: sites on one word, racy", racy_sites, 1000),
    ("growth: branches", branches, 1000),
    ("growth: exits", exits, 500),
    ("growth: accepted inputs", accepted_inputs, 500),
    ("growth: agents, racy", racy_agents, 128),
];

const WIDE: &str = "growth: 64 accesses of 64 MiB";

pub fn run(path: &Path, wants: impl Fn(&str) -> bool) {
    for &(name, shape, size) in SHAPES.iter().filter(|row| wants(row.0)) {
        let [small, large] = [size, FACTOR * size].map(|size| seconds(shape, size));
        println!(
            "{name}: {FACTOR} times the size takes {:.1} times the time, {large:.2} s",
            large / small
        );
    }
    if wants(WIDE) {
        let text = "agent a,b\nmemory m0..64 bytes=67108864\nrepeat 64\n\
                    all write m[i] 0:67108864\nend";
        let trace = trace_formats::text::parse(text).unwrap();
        let header = trace_formats::Source::header(&trace);
        let mut file = trace_formats::TraceWriter::create(path, header).unwrap();
        trace_formats::copy(&trace, &mut file).unwrap();
        file.commit().unwrap();
        let cost = best_of(RUNS, "1", path);
        println!("{WIDE}: {:.2} s and {:.0} MiB", cost.cpu_seconds, cost.peak_mib);
    }
}

fn command(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trace-analyze"));
    command.current_dir(folder).args(["--no-config", "-j1"]);
    command
}

/// The quickest of a few runs of the whole command, on one core.
fn seconds(shape: Shape, size: usize) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let arguments = shape(folder.path(), size);
    let run = |_| {
        let start = std::time::Instant::now();
        let output = command(folder.path()).args(&arguments).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
        start.elapsed().as_secs_f64()
    };
    (0..RUNS).map(run).fold(f64::MAX, f64::min)
}

fn trace(folder: &Path, text: &str) -> Vec<String> {
    fs::write(folder.join("shape.trace.txt"), text).unwrap();
    vec!["shape.trace.txt".into()]
}

/// A kernel of 256 threads. `%r4` is a thread's own word, and `%r5` is one of another warp.
fn kernel(folder: &Path, body: impl Iterator<Item = String>) -> Vec<String> {
    let mut text = String::from(
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry shape() {
        .reg .b32 %r<9>;\n.reg .pred %p<2>;\n.shared .align 4 .b8 words[4096];
        mov.u32 %r1, %tid.x;\nshl.b32 %r2, %r1, 2;\nmov.u32 %r3, words;\nadd.u32 %r4, %r3, %r2;
        xor.b32 %r5, %r2, 128;\nadd.u32 %r5, %r5, %r3;\n",
    );
    body.for_each(|line| writeln!(text, "{line}").unwrap());
    fs::write(folder.join("shape.ptx"), text + "END:\nret;\n}\n").unwrap();
    ["shape.ptx", "--block", "256"].map(String::from).into()
}

const STORE: &str = "st.shared.u32 [%r4], %r1;";

fn stencil(folder: &Path, steps: usize) -> Vec<String> {
    let step = |step: usize| {
        let from = 2048 * (step % 2);
        let left = format!("ld.shared.u32 %r6, [%r4+{from}];");
        let right = format!("ld.shared.u32 %r7, [%r4+{}];", from + 8);
        let store = format!("st.shared.u32 [%r4+{}], %r6;", 2052 - from);
        format!("{left}\n{right}\nadd.u32 %r6, %r6, %r7;\n{store}\nbar.warp.sync -1;")
    };
    kernel(folder, (0..steps).map(step))
}

fn no_barrier(folder: &Path, sites: usize) -> Vec<String> {
    kernel(folder, (0..sites).map(|_| format!("{STORE}\nld.shared.u32 %r6, [%r5];")))
}

fn branches(folder: &Path, count: usize) -> Vec<String> {
    let branch =
        |at| format!("setp.lt.u32 %p1, %r1, {};\n@%p1 bra L{at};\n{STORE}\nL{at}:", at % 200);
    kernel(folder, (0..count).map(branch))
}

fn exits(folder: &Path, count: usize) -> Vec<String> {
    let exit = |at| format!("setp.eq.u32 %p1, %r1, {};\n@%p1 bra END;\n{STORE}", 5000 + at);
    kernel(folder, (0..count).map(exit))
}

const RACE: &str = "a write m 0:4\nb read m 0:4\n";

fn racy_sites(folder: &Path, sites: usize) -> Vec<String> {
    trace(folder, &format!("agent a,b\nmemory m\n{}", RACE.repeat(sites)))
}

fn racy_agents(folder: &Path, agents: usize) -> Vec<String> {
    let body = "repeat 4\nall write m 4*lane:4 value=agent\nall read m 4*lane:4\nend";
    trace(folder, &format!("agent a0..{agents} lanes=32\nmemory m\n{body}"))
}

fn accepted_inputs(folder: &Path, inputs: usize) -> Vec<String> {
    fs::create_dir(folder.join("inputs")).unwrap();
    for input in 0..inputs {
        let path = folder.join(format!("inputs/{input}.trace.txt"));
        fs::write(path, format!("agent a,b\nmemory m\n{RACE}")).unwrap();
    }
    let arguments = ["inputs", "--baseline", "baseline.toml"];
    command(folder).args(arguments).args(["--accept", "benchmark"]).output().unwrap();
    arguments.map(String::from).into()
}
