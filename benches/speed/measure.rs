//! Measures one pass over a trace file in a process of its own, so that its peak memory is its own.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use trace_analyzer::{Options, analyze};
use trace_formats::{AgentId, Batch, Source, Step, TraceFile};

/// The argument that makes the benchmark's program run one pass.
pub const CHILD: &str = "--one-pass";

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub events: f64,
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    /// 0 where the system has no `/proc`.
    pub peak_mib: f64,
    pub findings: f64,
    pub lane_accesses: f64,
}

impl Cost {
    /// Millions of events in a CPU second.
    pub fn rate(self) -> f64 {
        self.events / self.cpu_seconds / 1e6
    }
}

/// The quickest of `runs` passes. `pass` is `decode`, `plain`, or a number of jobs.
pub fn best_of(runs: usize, pass: &str, path: &Path) -> Cost {
    let run = |_| {
        let output = Command::new(std::env::current_exe().unwrap())
            .args([CHILD, pass])
            .arg(path)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let numbers: Vec<f64> = String::from_utf8_lossy(&output.stdout)
            .split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect();
        Cost {
            events: numbers[0],
            cpu_seconds: numbers[1],
            wall_seconds: numbers[2],
            peak_mib: numbers[3],
            findings: numbers[4],
            lane_accesses: numbers[5],
        }
    };
    (0..runs).map(run).min_by(|a, b| a.wall_seconds.total_cmp(&b.wall_seconds)).unwrap()
}

pub fn one_pass(pass: &str, path: &Path) {
    let cpu = cpu_time::ProcessTime::now();
    let wall = Instant::now();
    let trace = TraceFile::open(path).unwrap();
    let (events, findings, lane_accesses) = if pass == "decode" {
        (decode(&trace), 0, 0)
    } else {
        let mut options = Options::default();
        options.plain = pass == "plain";
        options.jobs = pass.parse().unwrap_or(1);
        let analysis = analyze(&trace, &options);
        assert_eq!(analysis.incomplete, Vec::<String>::new());
        (analysis.coverage.events, analysis.findings.len(), analysis.coverage.lane_accesses)
    };
    println!(
        "{events} {} {} {} {findings} {lane_accesses}",
        cpu.elapsed().as_secs_f64(),
        wall.elapsed().as_secs_f64(),
        peak_mib().unwrap_or(0.0)
    );
}

/// Looks at every access and event once.
fn decode(trace: &TraceFile) -> u64 {
    let mut events = 0;
    let mut batch = Batch::default();
    for group in 0..trace.group_count() {
        for agent in 0..trace.group(group).unwrap().agents.len() as u32 {
            let mut stream = trace.stream(group, AgentId(agent));
            while stream.next_batch(&mut batch).unwrap() {
                while let Some(step) = batch.next_step().unwrap() {
                    match step {
                        Step::Accesses(ids) => {
                            ids.iter().for_each(|&id| _ = std::hint::black_box(id));
                            events += ids.len();
                        }
                        Step::Event(&event, ticket) => {
                            events += [std::hint::black_box((event, ticket))].len()
                        }
                        _ => events += 1,
                    }
                }
            }
        }
    }
    events as u64
}

fn peak_mib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: f64 = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;
    Some(kib / 1024.0)
}
