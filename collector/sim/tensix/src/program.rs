//! A loaded program: its groups, which are sets of tiles or the runs of a sweep, and their traces.

use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::Arc;

use trace_device::run::Stores;
use trace_device::timing::Clock;
use trace_device::{DeviceMemory, Discard};
use trace_formats::{Header, Sink, Unreached, buffer};
use trace_sim::internal::{OtherPath, outcome, run_options};
use trace_sim::{Error, Outcome, Run, Schedule, Simulator};

use crate::arch::Xy;
use crate::coverage::Coverage;
use crate::input::images::Images;
use crate::input::l1_words::Inputs;
use crate::input::launch_file::{self, BareMetal};
use crate::input::recording::{self, Recording};
use crate::machine::{Boot, Setup, TileGroup, Workload};
use crate::survey::{DryRun, Survey, run_to_end};
use crate::trace::Sites;
use crate::{input, paths};

const UNUSED_SYNC: &str = "only a `tensix_sync` orders these, and a store can overtake its load; \
    use the loaded value before that store";
const UNHARVESTED: &str = "workers are named by their physical positions, which are taken to be \
    those of a chip with no harvested rows, as in ttsim";

/// A launch file with its ELF files, or a recorded tt-metal launch.
#[derive(Debug)]
pub struct Program {
    name: String,
    workload: Arc<Workload>,
    groups: Vec<Plan>,
    coverage: Coverage,
    unreached: Vec<Unreached>,
    has_physical_names: bool,
}

/// How one group runs.
#[derive(Debug)]
struct Plan {
    tiles: Vec<Xy>,
    inputs: Inputs,
    survey: Arc<Survey>,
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
        let combinations = match &workload.boot {
            Boot::BareMetal(_, sweep) => sweep.combinations(),
            Boot::Recorded(_) => vec![Inputs::default()],
        };
        let workload = Arc::new(workload);
        let runs = combinations.into_iter().map(|inputs| {
            let run = DryRun::of(&workload, &inputs, step_limit);
            Ok((inputs, run.map_err(|message| Error::new(message).in_file(path))?))
        });
        Self::of_runs(name, &workload, runs)
    }

    fn of_runs(
        name: String,
        workload: &Arc<Workload>,
        runs: impl IntoIterator<Item = Result<(Inputs, DryRun), Error>>,
    ) -> Result<Self, Error> {
        let mut groups = Vec::new();
        let mut coverage = Coverage::default();
        let mut has_physical_names = false;
        for run in runs {
            let (inputs, run) = run?;
            coverage.merge(run.coverage);
            has_physical_names |= run.has_physical_names;
            let survey = Arc::new(run.survey);
            let plan = |tiles| Plan { tiles, inputs: inputs.clone(), survey: survey.clone() };
            groups.extend(run.groups.into_iter().map(plan));
        }
        let unreached = coverage.unreached(&workload.images);
        Ok(Self {
            name,
            workload: workload.clone(),
            groups,
            coverage,
            unreached,
            has_physical_names,
        })
    }

    fn setup<'a>(&'a self, Plan { tiles, inputs, survey }: &'a Plan) -> Setup<'a> {
        Setup { workload: &self.workload, survey, inputs, positions: tiles }
    }

    /// Runs every tile, records nothing, and returns what each is left with.
    pub fn snapshots(&self, run: &Run) -> Vec<Snapshot> {
        let options = run_options(run, Stores::All);
        let mut snapshots = Vec::new();
        for plan in &self.groups {
            let mut sink = Discard;
            let sites = Some(Sites::without_lines());
            let mut machine = TileGroup::new(self.setup(plan), sites, &options, &mut sink);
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
        let sites = Some(Sites::new(&self.workload.images));
        let machine =
            TileGroup::new(self.setup(&self.groups[index as usize]), sites, &options, sink);
        let group = run_to_end(machine, &options, log.map(|log| log as _));
        inspect(group.machine());
        group.finish(&DeviceMemory::default()).map(outcome)
    }
}

fn read_workload(path: &Path) -> Result<Workload, Error> {
    if input::is_json(path)? {
        let BareMetal { arch, images, semaphores, sweep } = launch_file::read(path)?;
        return Ok(Workload { arch, boot: Boot::BareMetal(semaphores, sweep), images });
    }
    let recording = Recording::read(path)?;
    let arch = recording.arch;
    let images = Images::of_recording(path, arch)?;
    Ok(Workload { arch, boot: Boot::Recorded(recording), images })
}

/// The first debug buffer in a tile's L1.
fn debug_buffer(l1: &[u8]) -> Option<&[u8]> {
    let mut starts = (0..l1.len())
        .step_by(buffer::RECORD_BYTES)
        .map(|start| &l1[start..])
        .filter(|rest| rest.starts_with(&buffer::MAGIC));
    starts.find_map(|rest| rest.get(..buffer::Layout::parse(rest).ok()?.bytes() as usize))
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
        header.unreached = Some(self.unreached.clone());
        header.vocabulary.unpromised = Some(UNUSED_SYNC.into());
        header.unchecked.push("address counters, and the SFPU's flags and settings".into());
        if let Some(recording) = self.workload.recording() {
            header.unchecked.push("the host's reads".into());
            header.assumptions.extend(recording.layout.releases.map(|releases| {
                format!("no firmware gives the launch layout, and that of ttnn {releases} fits")
            }));
            header.assumptions.push(
                "buffer pages are an approximation: an unpack or a pack is taken to touch the page \
                 that it is pointed at, and the last one all others that are popped or pushed"
                    .into(),
            );
            let gap = "the recorded program did not finish, so its later launches are missing";
            header.gaps.extend(recording.is_cut_short.then(|| gap.into()));
            let gap = || format!("the program also launches on another chip; {}", input::ONE_CHIP);
            header.gaps.extend(recording.drives_other_chips.then(gap));
        } else {
            header.assumptions.push(
                "an unpack or a pack is taken to touch the first 16 bytes of its tile in L1".into(),
            );
        }
        header.assumptions.extend(self.has_physical_names.then(|| UNHARVESTED.into()));
        let mut time = Clock::time_base();
        time.hertz = Some(self.workload.arch.hertz);
        header.time = schedule.is_fair().then_some(time);
        header
    }

    fn group_count(&self) -> u64 {
        self.groups.len() as u64
    }

    fn other_paths(&self) -> Vec<OtherPath> {
        let path = |(inputs, mut run): (Inputs, DryRun)| {
            // What only other groups have is not reached by being absent here.
            run.coverage.merge(self.coverage.clone());
            let condition = inputs.choices.join(" and ");
            let program = Self::of_runs(self.name.clone(), &self.workload, [Ok((inputs, run))]);
            Some(OtherPath { condition, simulator: Box::new(program.ok()?) })
        };
        let starts = self.groups.iter().map(|plan| (&plan.tiles[..], &plan.inputs));
        paths::find(&self.workload, starts).into_iter().filter_map(path).collect()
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
