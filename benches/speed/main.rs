//! The benchmark: generates its workloads, and times the analyzer beside ThreadSanitizer, the
//! plain per-byte detector and decoding alone. `cargo bench --bench speed -- WORD` runs the rows
//! whose name has that word.

#[path = "../long_run/cost.rs"]
mod cost;
mod growth;
mod kernels;
mod measure;
mod sanitizer;
mod values;
mod workloads;

use std::path::{Path, PathBuf};

use measure::{Cost, best_of};
use workloads::{Generator, Size};

const RUNS: usize = 3;
/// The speed of a shared machine drifts, so cores are compared in pairs of runs, by the median.
const PAIRS: usize = 25;
const ONE_GROUP: Size = Size { groups: 1, rounds: 0, unrolled: 1, racy: false };

/// Each workload with its rounds, and the fraction of them that the plain detector gets.
const RATES: &[(&str, Generator, u32, u32)] = &[
    ("regular GEMM", workloads::regular_gemm, 40_000, 400),
    ("irregular GEMM", workloads::irregular_gemm, 10_000, 100),
    ("no barrier", workloads::no_barrier, 10_000, 100),
    ("pipeline of 3", workloads::pipeline_of_3, 200_000, 100),
    ("pipeline of 64", workloads::pipeline_of_64, 6_000, 100),
    ("random scatter", workloads::scatter, 600, 1),
];

const REAL_PIPELINE: &str = "mbarriers from PTX";

struct Bench {
    path: PathBuf,
    filter: Option<String>,
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [child, pass, path] = &arguments[..]
        && child == measure::CHILD
    {
        return measure::one_pass(pass, Path::new(path));
    }
    let folder = tempfile::tempdir().unwrap();
    let bench = Bench {
        path: folder.path().join("run.trace.zst"),
        filter: arguments.into_iter().find(|word| !word.starts_with('-')),
    };
    sanitizer::rows(&|name| bench.wants(name));
    values::rows(&|name| bench.wants(name));
    bench.rates();
    bench.simulators();
    bench.scaling();
    growth::run(&bench.path, |name| bench.wants(name));
}

impl Bench {
    fn wants(&self, name: &str) -> bool {
        self.filter.as_ref().is_none_or(|word| name.contains(word))
    }

    fn measure(&self, generator: Generator, size: Size, pass: &str) -> Cost {
        workloads::write(&self.path, generator, size);
        let cost = best_of(RUNS, pass, &self.path);
        assert_eq!(cost.findings > 0.0, size.racy, "the verdict is wrong");
        cost
    }

    fn rates(&self) {
        println!(
            "{:20} {:>10} {:>9} {:>11} {:>12} {:>12}",
            "workload", "Mevents/s", "x plain", "of decoding", "racy / clean", "bytes/event"
        );
        for &(name, generator, rounds, fraction) in RATES.iter().filter(|row| self.wants(row.0)) {
            let plain =
                self.measure(generator, Size { rounds: rounds / fraction, ..ONE_GROUP }, "plain");
            let racy = self.measure(generator, Size { rounds, racy: true, ..ONE_GROUP }, "1");
            let clean = self.measure(generator, Size { rounds, ..ONE_GROUP }, "1");
            self.print_rates(name, clean, plain, racy);
        }
        if self.wants(REAL_PIPELINE) {
            let measure = |sample, rounds, pass| {
                kernels::write(&self.path, sample, rounds);
                best_of(RUNS, pass, &self.path)
            };
            let plain = measure(kernels::RING, 500, "plain");
            let racy = measure(kernels::RACY_RING, 50_000, "1");
            let clean = measure(kernels::RING, 50_000, "1");
            assert!(racy.findings > 0.0 && clean.findings == 0.0, "the verdict is wrong");
            self.print_rates(REAL_PIPELINE, clean, plain, racy);
        }
    }

    fn simulators(&self) {
        let rows = [
            ("simulating the ping-pong GEMM", kernels::PING_PONG),
            ("simulating a matmul, AMDGCN", kernels::AMDGCN_GEMM),
            ("simulating a matmul, PTX", kernels::PTX_GEMM),
        ];
        for (name, sample) in rows.into_iter().filter(|row| self.wants(row.0)) {
            let seconds = (0..RUNS)
                .map(|_| kernels::write(&self.path, sample, 10_000))
                .fold(f64::MAX, f64::min);
            let lane_accesses = best_of(1, "1", &self.path).lane_accesses;
            println!("{name}: {:.0} million lane accesses a second", lane_accesses / seconds / 1e6);
        }
    }

    /// Prints a row. The file holds the clean trace.
    fn print_rates(&self, name: &str, clean: Cost, plain: Cost, racy: Cost) {
        let rate = clean.rate();
        let decoding = best_of(RUNS, "decode", &self.path).rate();
        let bytes = self.path.metadata().unwrap().len() as f64 / clean.events;
        println!(
            "{name:20} {rate:10.2} {:9.1} {:11.2} {:12.2} {bytes:12.3}",
            rate / plain.rate(),
            rate / decoding,
            racy.rate() / rate
        );
    }

    fn scaling(&self) {
        let gemm = |size| self.measure(workloads::regular_gemm, size, "1");
        let long = Size { rounds: 20_000, ..ONE_GROUP };
        let many = Size { groups: 50, rounds: 200, ..ONE_GROUP };
        let wide = Size { rounds: 2_000, unrolled: 2, ..ONE_GROUP };
        let tenfold = [
            ("ten times the events", long, Size { rounds: 10 * long.rounds, ..long }),
            ("ten times the groups", many, Size { groups: 10 * many.groups, ..many }),
            ("ten times the sites", wide, Size { unrolled: 10 * wide.unrolled, ..wide }),
        ];
        for (name, small, large) in tenfold.into_iter().filter(|row| self.wants(row.0)) {
            let small = gemm(small);
            let large = gemm(large);
            println!(
                "{name}: {:.1} times the time, {:.0} MiB against {:.0}",
                large.cpu_seconds / small.cpu_seconds,
                large.peak_mib,
                small.peak_mib
            );
        }
        if self.wants("two cores") {
            gemm(Size { groups: 100, ..many });
            let seconds = |jobs| best_of(1, jobs, &self.path).wall_seconds;
            let mut ratios: Vec<_> = (0..PAIRS).map(|_| seconds("1") / seconds("2")).collect();
            ratios.sort_by(f64::total_cmp);
            println!("two cores against one: {:.2} times", ratios[PAIRS / 2]);
        }
        let billions: [(&str, Generator); 2] = [
            ("a billion events", workloads::regular_gemm),
            ("a billion events and a loner", workloads::gemm_with_loner),
        ];
        for (name, generator) in billions.into_iter().filter(|row| self.wants(row.0)) {
            workloads::write(&self.path, generator, Size { rounds: 1_900_000, ..ONE_GROUP });
            let cost = best_of(1, "1", &self.path);
            println!(
                "{name}: {:.0} million in {:.1} s and {:.0} MiB",
                cost.events / 1e6,
                cost.cpu_seconds,
                cost.peak_mib
            );
        }
    }
}
