//! A loaded program, and the dry run that splits its tiles into groups.
//!
//! Tiles that never touch each other's L1 cannot race, so each connected set is a group of its own.

use std::collections::BTreeSet;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;

use trace_device::run::{Neighbours, RunOptions, RunningGroup, Stores};
use trace_device::timing::Clock;
use trace_device::{DeviceMemory, Discard};
use trace_formats::{Header, Sink, buffer, limits};
use trace_sim::internal::{outcome, run_options};
use trace_sim::{Error, Outcome, Run, Schedule, Simulator};

use crate::arch::Xy;
use crate::external::ExternalMemory;
use crate::input::images::Images;
use crate::input::launch_file::{self, BareMetal};
use crate::input::recording::{self, HostStep, Recording};
use crate::machine::{Boot, TileGroup, Workload};
use crate::tile::agents::Processor;
use crate::trace::Sites;

/// A launch file with its ELF files, or a recorded tt-metal launch.
#[derive(Debug)]
pub struct Program {
    name: String,
    workload: Workload,
    groups: Vec<Vec<Xy>>,
}

// A run changes nothing in it but caches, whose entries are added whole.
impl UnwindSafe for Program {}
impl RefUnwindSafe for Program {}

/// One tile after a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its x and y on the NoC. The tile of a launch file is at 0, 0.
    pub tile: (u8, u8),
    /// What each thread executed, after MOP and replay expansion and without NOPs.
    pub instructions: [Vec<u32>; 3],
}

impl Program {
    /// Reads a launch file or a recording, which it tells apart by their contents. A dry run finds
    /// its groups, within the `step_limit` of the runs to come.
    pub fn load(path: &Path, step_limit: u64) -> Result<Self, Error> {
        let workload = read_workload(path).map_err(|error| error.in_file(path))?;
        let name = recording::name_of(path);
        let name = name.trim_end_matches(".json").trim_end_matches(".launch").to_owned();
        let mut program = Self { name, workload, groups: Vec::new() };
        program.dry_run(step_limit).map_err(|message| Error::new(message).in_file(path))?;
        Ok(program)
    }

    /// Runs all tiles once, to learn which talk to which, what they poll and what they overwrite.
    fn dry_run(&mut self, step_limit: u64) -> Result<(), String> {
        let tiles = match self.workload.recording() {
            Some(recording) => recording.launched.iter().copied().collect(),
            None => vec![Xy::default()],
        };
        let mut options = RunOptions::dry(step_limit);
        options.step_limit = options.step_limit.saturating_mul(tiles.len() as u64);
        let no_images = Images::default();
        let mut sink = Discard;
        let sites = Sites::new(&no_images);
        let mut machine = TileGroup::new(&self.workload, &tiles, sites, &options, &mut sink);
        machine.network.external.to_mut();
        let mut machine = run_to_end(machine, &options, None).into_machine();
        if let Some(refusal) = machine.host.as_mut().and_then(|host| host.refusal.take()) {
            return Err(refusal);
        }
        // What did not run may talk to any tile, and a tile cut off from its partner would seem to
        // hang.
        self.groups = match machine.has_run_all() {
            true => connected(&tiles, &machine.network.links),
            false => vec![tiles],
        };
        let flag_words =
            machine.tiles.drain(..).map(|tile| (tile.xy, tile.l1.flag_words)).collect();
        let external = std::mem::take(machine.network.external.to_mut());
        drop(machine);
        self.workload.flag_words = flag_words;
        self.workload.external = external;
        let limit = (limits::AGENTS - 1) / Processor::COUNT;
        match self.groups.iter().map(Vec::len).max() {
            Some(largest) if largest > limit => {
                Err(format!("{largest} tiles talk to each other; the limit is {limit}"))
            }
            _ => Ok(()),
        }
    }

    /// Runs every tile, records nothing, and returns what each is left with.
    pub fn snapshots(&self, run: &Run) -> Vec<Snapshot> {
        let options = run_options(run, Stores::All);
        let no_images = Images::default();
        let mut snapshots = Vec::new();
        for tiles in &self.groups {
            let mut sink = Discard;
            let sites = Sites::new(&no_images);
            let mut machine = TileGroup::new(&self.workload, tiles, sites, &options, &mut sink);
            for thread in machine.tiles.iter_mut().flat_map(|tile| &mut tile.threads) {
                thread.history = Some(Vec::new());
            }
            let machine = run_to_end(machine, &options, None).into_machine();
            snapshots.extend(machine.tiles.into_iter().map(|tile| Snapshot {
                tile: (tile.xy.0, tile.xy.1),
                instructions: tile.threads.map(|thread| thread.history.unwrap_or_default()),
            }));
        }
        snapshots.sort_by_key(|snapshot| snapshot.tile);
        snapshots
    }

    /// Runs a group into `sink`. `inspect` sees its tiles as the run leaves them.
    fn trace_group(
        &self,
        index: u64,
        run: &Run,
        sink: &mut dyn Sink,
        log: Option<&mut dyn io::Write>,
        inspect: impl FnOnce(&TileGroup),
    ) -> io::Result<Outcome> {
        let options = run_options(run, Stores::All);
        let tiles = &self.groups[index as usize];
        let sites = Sites::new(&self.workload.images);
        let machine = TileGroup::new(&self.workload, tiles, sites, &options, sink);
        let group = run_to_end(machine, &options, log.map(|log| log as _));
        inspect(group.machine());
        group.finish(&DeviceMemory::default()).map(outcome)
    }
}

fn run_to_end<'a>(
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

fn read_workload(path: &Path) -> Result<Workload, Error> {
    let flag_words = Default::default();
    let mut external = ExternalMemory::default();
    if crate::input::is_json(path)? {
        let BareMetal { arch, images, semaphores } = launch_file::read(path)?;
        let boot = Boot::BareMetal(semaphores);
        return Ok(Workload { arch, boot, images, external, flag_words });
    }
    let recording = Recording::read(path)?;
    let arch = recording.arch;
    for (index, step) in recording.steps.iter().enumerate() {
        if let HostStep::Write { tile, address, data } = step
            && !recording.launched.contains(tile)
        {
            let tile = arch.canonical(*tile, 0);
            external.write(tile, *address, data.len() as u32, index, Some(data.start));
        }
    }
    let images = Images::of_recording(path, arch)?;
    Ok(Workload { arch, boot: Boot::Recorded(recording), images, external, flag_words })
}

/// The first debug buffer in a tile's L1.
fn debug_buffer(l1: &[u8]) -> Option<&[u8]> {
    let mut starts = (0..l1.len())
        .step_by(buffer::RECORD_BYTES)
        .map(|start| &l1[start..])
        .filter(|rest| rest.starts_with(&buffer::MAGIC));
    starts.find_map(|rest| rest.get(..buffer::Layout::parse(rest).ok()?.bytes() as usize))
}

/// Splits `tiles` into the sets that `links` join.
fn connected(tiles: &[Xy], links: &BTreeSet<(Xy, Xy)>) -> Vec<Vec<Xy>> {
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

impl Simulator for Program {
    fn header(&self, schedule: &Schedule) -> Header {
        let mut header =
            Header::new(concat!("trace-analyze ", env!("CARGO_PKG_VERSION"), " Tensix model"));
        header.target = Some(self.workload.arch.name.into());
        header.kernel = Some(self.name.clone());
        header.schedule = Some(schedule.to_string());
        header.launched_groups = Some(self.group_count());
        header.assumptions.clone_from(&self.workload.images.notes);
        header.unchecked.push("configuration registers".into());
        if let Some(recording) = self.workload.recording() {
            header.unchecked.push("DRAM, and the L1 of tiles that run no kernel".into());
            header.assumptions.push(
                "buffer pages are an approximation: an unpack is taken to read the pages popped \
                 after it, and a pack to write the pages pushed after it"
                    .into(),
            );
            let gap = "the recorded program did not finish, so its later launches are missing";
            header.gaps.extend(recording.is_cut_short.then(|| gap.into()));
        } else {
            header.assumptions.push(
                "an unpack or a pack is taken to touch the first 16 bytes of its tile in L1".into(),
            );
        }
        let mut time = Clock::time_base();
        time.hertz = Some(self.workload.arch.hertz);
        header.time = schedule.is_fair().then_some(time);
        header
    }

    fn group_count(&self) -> u64 {
        self.groups.len() as u64
    }

    fn run_group(&self, index: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Outcome> {
        self.trace_group(index, run, sink, None, |_| {})
    }

    fn run_group_for_buffer(
        &self,
        index: u64,
        run: &Run,
        sink: &mut dyn Sink,
        dump: &mut Vec<u8>,
    ) -> io::Result<()> {
        let add_buffers = |machine: &TileGroup| {
            let buffers = machine.tiles.iter().filter_map(|tile| debug_buffer(tile.l1.ram.bytes()));
            dump.extend(buffers.flatten());
        };
        self.trace_group(index, run, sink, None, add_buffers).map(drop)
    }

    fn run_group_with_log(
        &self,
        index: u64,
        run: &Run,
        sink: &mut dyn Sink,
        log: &mut dyn io::Write,
    ) -> io::Result<Outcome> {
        self.trace_group(index, run, sink, Some(log), |_| {})
    }
}
