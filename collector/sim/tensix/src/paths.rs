//! Looks for inputs that take a launch file's program the other way round its synchronisation.
//!
//! A branch is never forced, since its condition may be tied to those of the other cores. Instead
//! one word of L1 that the program was given is changed at a time, so every path is one that a host
//! could ask for. A path is kept if its dry run differs from all before in which instructions on
//! semaphores and mutexes ran, in the values that are left, or in whether it hangs.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::arch::CoreId;
use crate::input::l1_words::{Inputs, Sweep};
use crate::machine::Workload;
use crate::memory::Word;
use crate::riscv;
use crate::survey::DryRun;
use crate::tile::Tile;
use crate::tile::agents::Processor;
use crate::trace::Code;

const MOST_PATHS: usize = 16;
const MOST_TRIES: usize = 256;
/// A changed word may be a count, and must not make a run endless.
const STEP_LIMIT: u64 = 1 << 20;

/// What tells two paths apart.
#[derive(PartialEq)]
struct Course {
    reached: FxHashSet<(Code, u32)>,
    semaphores: Vec<u32>,
    is_stuck: bool,
}

impl Course {
    fn of(run: &DryRun) -> Self {
        let semaphores = (0..8).map(|index| run.tiles[0].semaphores.value(index)).collect();
        Self { reached: run.coverage.reached.clone(), semaphores, is_stuck: run.is_stuck }
    }
}

/// Inputs near `stated`, each with its dry run. Their choices say how they differ.
pub fn find(workload: &Workload, sweep: &Sweep, stated: &Inputs) -> Vec<(Inputs, DryRun)> {
    let run = |inputs: &Inputs| DryRun::of(workload, inputs, STEP_LIMIT).ok();
    let Some(first) = run(stated) else { return Vec::new() };
    let loaded = first.tiles[0].l1.provenance.iter().flat_map(|it| &it.loaded_inputs);
    let loaded: Vec<_> = loaded.copied().take(MOST_TRIES).collect();
    // The dry run has read zeros where nothing is stated.
    let value_of = |address| stated.words.iter().find(|word| word.0 == address).map(|it| it.1.bits);
    let mut base = stated.clone();
    base.words
        .extend(loaded.iter().filter(|&&it| value_of(it).is_none()).map(|&it| (it, Word::new(0))));
    let with = |address: u32, value: Word| {
        let mut inputs = base.clone();
        inputs.words.push((address, value));
        inputs.choices = vec![format!("{} is {}", sweep.name_of(address), value.bits)];
        inputs
    };
    let mut known = vec![Course::of(&first)];
    let mut paths = Vec::new();
    if base.words.len() > stated.words.len() && first.is_whole {
        let choices = vec!["the words that nothing wrote are 0".into()];
        paths.push((Inputs { choices, ..base.clone() }, first));
    }
    let tries = loaded.iter().flat_map(|&address| {
        // With the word unknown, each core stops at the first thing that depends on it.
        let steered = run(&with(address, Word::UNKNOWN)).filter(|run| !run.is_whole);
        let own = value_of(address).unwrap_or(0);
        let values = steered.map(|run| candidates(&run.tiles[0], own)).unwrap_or_default();
        values.into_iter().map(move |value| (address, value))
    });
    for (address, value) in tries.take(MOST_TRIES) {
        let inputs = with(address, Word::new(value));
        let Some(run) = run(&inputs).filter(|run| run.is_whole) else { continue };
        let course = Course::of(&run);
        if !known.contains(&course) {
            known.push(course);
            paths.push((inputs, run));
        }
        if paths.len() == MOST_PATHS {
            break;
        }
    }
    paths
}

/// Values in place of `own`: 0, 1, and those next to it or to what a stopped core compares with.
fn candidates(tile: &Tile, own: u32) -> BTreeSet<u32> {
    let stopped =
        CoreId::ALL.into_iter().filter(|&it| tile.agents.is_abandoned(Processor::Core(it)));
    let bounds = stopped.flat_map(|core| {
        let cpu = &tile.cores[core.index()].cpu;
        let branch = tile.fetch(cpu.pc).filter(|&it| riscv::branch_target(cpu.pc, it).is_some());
        branch.into_iter().flat_map(riscv::sources).filter_map(|register| cpu.read(register).get())
    });
    let near = bounds.chain([own]).flat_map(|it| [it.saturating_sub(1), it, it.saturating_add(1)]);
    near.chain([0, 1]).filter(|&value| value != own).collect()
}
