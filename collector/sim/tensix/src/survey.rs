//! The dry run: it runs all tiles once, to learn what later runs must know from their start.
//!
//! Tiles that never touch each other's L1, nor the same bytes outside, cannot race. So each
//! connected set is a group of its own.

use std::collections::BTreeSet;
use std::io;

use rustc_hash::FxHashMap;
use trace_device::run::{Neighbours, RunOptions, RunningGroup};
use trace_device::{DeviceMemory, Discard};
use trace_formats::limits;

use crate::arch::Xy;
use crate::coverage::Coverage;
use crate::external::{Area, ExternalMemory};
use crate::input::l1_words::Inputs;
use crate::input::recording::HostStep;
use crate::machine::{Host, Setup, TileGroup, Workload};
use crate::tile::Tile;
use crate::tile::agents::Processor;
use crate::tile::memories::Sharing;

#[derive(Debug, Default)]
pub struct Survey {
    /// For each tile, the words of L1 that are flags, and the registers that agents share.
    pub tiles: FxHashMap<Xy, (BTreeSet<u32>, Sharing)>,
    pub external: ExternalMemory,
    /// The areas of outside memory that are checked.
    pub contested: BTreeSet<Area>,
}

pub struct DryRun {
    pub survey: Survey,
    pub groups: Vec<Vec<Xy>>,
    pub coverage: Coverage,
    /// The tiles as it leaves them.
    pub tiles: Vec<Tile>,
    /// Every agent has got as far as it can.
    pub is_at_rest: bool,
    pub is_stuck: bool,
    /// A request has named workers by their physical positions.
    pub has_physical_names: bool,
}

pub fn run_to_end<'a>(
    machine: TileGroup<'a>,
    options: &'a RunOptions,
    log: Option<&'a mut dyn io::Write>,
) -> RunningGroup<'a, TileGroup<'a>> {
    let mut group = RunningGroup::new(Box::new(machine), options, Neighbours::None);
    if let Some(log) = log {
        group.log_to(log);
    }
    group.resume(&mut DeviceMemory::default());
    group
}

impl DryRun {
    /// `step_limit` is that of one tile.
    pub fn of(workload: &Workload, inputs: &Inputs, step_limit: u64) -> Result<Self, String> {
        let positions: Vec<_> = match workload.recording() {
            Some(recording) => recording.launched.iter().copied().collect(),
            None => vec![Xy::default()],
        };
        Self::of_tiles(workload, &positions, inputs, step_limit)
    }

    /// Runs only some tiles.
    pub fn of_tiles(
        workload: &Workload,
        positions: &[Xy],
        inputs: &Inputs,
        step_limit: u64,
    ) -> Result<Self, String> {
        let mut options = RunOptions::dry(step_limit);
        options.step_limit = options.step_limit.saturating_mul(positions.len() as u64);
        let start = Survey { external: written_by_host(workload), ..Survey::default() };
        let setup = Setup { workload, survey: &start, inputs, positions };
        let mut sink = Discard;
        let machine = TileGroup::new(setup, None, &options, &mut sink);
        let mut machine = *run_to_end(machine, &options, None).into_machine();
        if let Some(refusal) = machine.host.as_mut().and_then(|host| host.refusal.take()) {
            return Err(refusal);
        }
        machine.network.end_launch(&mut machine.tracer);
        let traffic = machine.network.traffic.take().unwrap_or_default();
        let is_at_rest = machine.is_at_rest();
        let is_whole = is_at_rest && !machine.host.as_ref().is_some_and(Host::launches_more);
        // What did not run may talk to any tile, and a tile cut off from its partner would seem to
        // hang.
        let groups = match is_whole {
            true => connected(positions, machine.network.links.union(&traffic.links)),
            false => vec![positions.to_vec()],
        };
        let limit = (limits::AGENTS - 1) / Processor::COUNT;
        if let Some(largest) = groups.iter().map(Vec::len).find(|&tiles| tiles > limit) {
            return Err(format!("{largest} tiles talk to each other; the limit is {limit}"));
        }
        let is_stuck = machine.is_stuck();
        let has_physical_names = machine.network.has_physical_names;
        let learnt = |tile: &Tile| (tile.xy, (tile.l1.flag_words.clone(), tile.sharing));
        let survey = Survey {
            tiles: machine.tiles.iter().map(learnt).collect(),
            external: machine.network.external.into_owned(),
            contested: traffic.contested,
        };
        let coverage = machine.tracer.coverage.unwrap_or_default();
        Ok(Self {
            survey,
            groups,
            coverage,
            tiles: machine.tiles,
            is_at_rest,
            is_stuck,
            has_physical_names,
        })
    }
}

fn written_by_host(workload: &Workload) -> ExternalMemory {
    let mut external = ExternalMemory::default();
    let Some(recording) = workload.recording() else { return external };
    for (index, step) in recording.steps.iter().enumerate() {
        if let HostStep::Write { tile, address, data } = step
            && !recording.launched.contains(tile)
        {
            let tile = workload.arch.canonical(*tile, 0);
            external.write(tile, *address, data.len() as u32, index, Some(data.start));
        }
    }
    external
}

/// Splits `tiles` into the sets that `links` join.
fn connected<'l>(tiles: &[Xy], links: impl Iterator<Item = &'l (Xy, Xy)>) -> Vec<Vec<Xy>> {
    let mut groups: Vec<_> = tiles.iter().map(|&tile| vec![tile]).collect();
    for (a, b) in links {
        let joined = groups
            .extract_if(.., |group| group.contains(a) || group.contains(b))
            .flatten()
            .collect();
        groups.push(joined);
    }
    groups.iter_mut().for_each(|group| group.sort());
    groups.sort();
    groups
}
