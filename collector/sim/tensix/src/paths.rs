//! Looks for arguments that take a program the other way round its synchronisation.
//!
//! A branch is never forced, since its condition may be tied to those of the other cores. Instead
//! one word of L1 that the program was given is changed at a time, so the cores that share it
//! agree. Words that only such a run loads are changed in turn. A path is kept if its dry run
//! differs from all before in which instructions on semaphores and mutexes ran, in the values that
//! are left, or in whether it hangs.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashSet;

use crate::arch::{CoreId, Xy};
use crate::input::l1_words::Inputs;
use crate::machine::{Boot, Workload};
use crate::memory::Word;
use crate::riscv;
use crate::survey::DryRun;
use crate::tile::Tile;
use crate::tile::agents::Processor;
use crate::tile::arguments::{Argument, ArgumentId};
use crate::trace::Code;

/// From one group.
const MOST_PATHS: usize = 16;
/// In all. A run counts once for every `TILES_PER_TRY` tiles.
const MOST_TRIES: usize = 512;
const TILES_PER_TRY: usize = 4;
/// A changed word may be a count, and must not make a run endless.
const STEP_LIMIT: u64 = 1 << 20;
/// A recording also has firmware, and many launches.
const RECORDING_STEP_LIMIT: u64 = 1 << 23;

/// What tells two paths apart.
#[derive(PartialEq)]
struct Course {
    reached: FxHashSet<(Code, u32)>,
    semaphores: Vec<u32>,
    is_stuck: bool,
}

impl Course {
    fn of(run: &DryRun) -> Self {
        let values = |tile: &Tile| std::array::from_fn::<_, 8, _>(|it| tile.semaphores.value(it));
        let semaphores = run.tiles.iter().flat_map(values).collect();
        Self { reached: run.coverage.reached.clone(), semaphores, is_stuck: run.is_stuck }
    }
}

/// An argument to change, in a run that loads it.
struct Lead {
    base: Inputs,
    tile: Xy,
    argument: Argument,
}

struct Search<'w> {
    workload: &'w Workload,
    tries: usize,
    seen: FxHashSet<ArgumentId>,
    known: Vec<Course>,
    paths: Vec<(Inputs, DryRun)>,
}

/// Inputs near those of the groups `starts`, each with the dry run of its one group. Their choices
/// say how they differ.
pub fn find<'s>(
    workload: &Workload,
    starts: impl Iterator<Item = (&'s [Xy], &'s Inputs)>,
) -> Vec<(Inputs, DryRun)> {
    let mut search = Search {
        workload,
        tries: 0,
        seen: FxHashSet::default(),
        known: Vec::new(),
        paths: Vec::new(),
    };
    for (tiles, stated) in starts {
        if search.tries < MOST_TRIES {
            search.explore(tiles, stated);
        }
    }
    search.paths
}

impl Search<'_> {
    fn explore(&mut self, tiles: &[Xy], stated: &Inputs) {
        let Some(first) = self.run(tiles, stated) else { return };
        let most_paths = self.paths.len() + MOST_PATHS;
        let mut base = with_zeros(stated.clone(), &first);
        let mut leads = VecDeque::from(self.new_leads(&base, &first));
        self.known.push(Course::of(&first));
        if base.words.len() > stated.words.len() && first.is_at_rest && self.paths.is_empty() {
            base.choices.push("the words that nothing wrote are 0".into());
            self.paths.push((base, first));
        }
        while let Some(lead) = leads.pop_front() {
            for value in self.values_for(tiles, &lead) {
                let inputs = self.changed(&lead, Word::new(value));
                let Some(run) = self.try_run(tiles, &inputs).filter(|run| run.is_at_rest) else {
                    continue;
                };
                let inputs = with_zeros(inputs, &run);
                leads.extend(self.new_leads(&inputs, &run));
                let course = Course::of(&run);
                if !self.known.contains(&course) {
                    self.known.push(course);
                    self.paths.push((inputs, run));
                }
                if self.paths.len() == most_paths {
                    return;
                }
            }
        }
    }

    fn run(&self, tiles: &[Xy], inputs: &Inputs) -> Option<DryRun> {
        let limit = self.workload.recording().map_or(STEP_LIMIT, |_| RECORDING_STEP_LIMIT);
        let run = DryRun::of_tiles(self.workload, tiles, inputs, limit).ok()?;
        Some(DryRun { groups: vec![tiles.to_vec()], ..run })
    }

    /// A run, while there are tries left.
    fn try_run(&mut self, tiles: &[Xy], inputs: &Inputs) -> Option<DryRun> {
        self.tries += tiles.len().div_ceil(TILES_PER_TRY);
        if self.tries <= MOST_TRIES { self.run(tiles, inputs) } else { None }
    }

    /// The arguments that `run` is the first to load.
    fn new_leads(&mut self, base: &Inputs, run: &DryRun) -> Vec<Lead> {
        let mut leads = Vec::new();
        for tile in &run.tiles {
            let given = loaded_inputs(tile).map(|address| {
                let word = base.words.iter().rfind(|word| word.0 == address);
                let value = word.map_or(0, |word| word.1.bits);
                ((0, address), Argument { launch: 0, address, value })
            });
            let recorded = tile.arguments.loaded.iter().map(|(&id, &argument)| (id, argument));
            for (id, argument) in given.chain(recorded) {
                let fits = base.launch.is_none_or(|launch| launch == (tile.xy, argument.launch));
                if fits && self.seen.len() < MOST_TRIES && self.seen.insert(id) {
                    leads.push(Lead { base: base.clone(), tile: tile.xy, argument });
                }
            }
        }
        leads
    }

    /// With the word unknown, each core stops at the first thing that depends on it.
    fn values_for(&mut self, tiles: &[Xy], lead: &Lead) -> BTreeSet<u32> {
        let inputs = self.changed(lead, Word::UNKNOWN);
        let steered = self.try_run(tiles, &inputs).filter(|run| !run.is_at_rest);
        let tile = steered.iter().flat_map(|run| &run.tiles).find(|tile| tile.xy == lead.tile);
        tile.map(|tile| candidates(tile, lead.argument.value)).unwrap_or_default()
    }

    fn changed(&self, Lead { base, tile, argument }: &Lead, value: Word) -> Inputs {
        let Argument { launch, address, .. } = *argument;
        let name = match &self.workload.boot {
            Boot::BareMetal(_, sweep) => sweep.name_of(address),
            Boot::Recorded(_) => {
                format!("the argument at {address:#x} in launch {launch} of {tile}")
            }
        };
        let mut inputs = Inputs { launch: Some((*tile, launch)), ..base.clone() };
        inputs.words.push((address, value));
        inputs.choices.retain(|choice| !choice.starts_with(&format!("{name} is ")));
        inputs.choices.push(format!("{name} is {}", value.bits));
        inputs
    }
}

/// The words that a launch file's program has loaded and not written.
fn loaded_inputs(tile: &Tile) -> impl Iterator<Item = u32> {
    tile.l1.provenance.iter().flat_map(|it| &it.loaded_inputs).copied()
}

/// States the zeros that a dry run has read where nothing was stated.
fn with_zeros(mut inputs: Inputs, run: &DryRun) -> Inputs {
    let stated: FxHashSet<_> = inputs.words.iter().map(|word| word.0).collect();
    let unstated = run.tiles.iter().flat_map(loaded_inputs).filter(|it| !stated.contains(it));
    inputs.words.extend(unstated.map(|address| (address, Word::new(0))));
    inputs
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
