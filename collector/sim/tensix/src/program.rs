//! A loaded program, and the first run that splits its tiles into groups.
//!
//! Tiles that never touch each other's L1 cannot race, so each connected set is a group of its own.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use trace_formats::{Header, Sink, TimeBase, buffer, limits};
use trace_sim::{Discard, Error, Outcome, Run, Schedule, Simulator};

use crate::arch::Xy;
use crate::far::FarMemory;
use crate::input::images::Images;
use crate::input::recording::{self, Recording, Step};
use crate::input::{self, launch_file};
use crate::machine::{Machine, Setting, Start};
use crate::tile::Role;
use crate::trace::Sites;

/// A launch file with its ELF files, or a recorded tt-metal launch.
#[derive(Debug)]
pub struct Program {
    name: String,
    setting: Setting,
    groups: Vec<Vec<Xy>>,
}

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
        let mut program = Self::read(path).map_err(|error| error.in_file(path))?;
        program.survey(step_limit).map_err(|message| Error::new(message).in_file(path))?;
        Ok(program)
    }

    fn read(path: &Path) -> Result<Self, Error> {
        let flag_words = Default::default();
        let mut far = FarMemory::default();
        let name = recording::name_of(path)
            .trim_end_matches(".json")
            .trim_end_matches(".launch")
            .to_owned();
        if input::is_json(path)? {
            let (arch, images, semaphores) = launch_file::read(path)?;
            let setting = Setting { arch, start: Start::Bare(semaphores), images, far, flag_words };
            return Ok(Self { name, setting, groups: vec![vec![Xy::default()]] });
        }
        let recording = Recording::read(path)?;
        let arch = recording.arch;
        let tiles = recording.launched.iter().copied().collect();
        for (index, step) in recording.steps.iter().enumerate() {
            if let Step::Write { tile, address, data } = step
                && !recording.launched.contains(tile)
            {
                far.write(
                    arch.canonical(*tile, 0),
                    *address,
                    data.len() as u32,
                    index,
                    Some(data.start),
                );
            }
        }
        let images = Images::of_recording(path, arch)?;
        let setting = Setting { arch, start: Start::Recorded(recording), images, far, flag_words };
        Ok(Self { name, setting, groups: vec![tiles] })
    }

    /// Runs all tiles once, to learn which talk to which, what they poll and what they overwrite.
    fn survey(&mut self, step_limit: u64) -> Result<(), String> {
        let no_images = Images::default();
        let mut sink = Discard;
        let mut run = Run::dry(step_limit);
        let tiles = &self.groups[0];
        run.step_limit = run.step_limit.saturating_mul(tiles.len() as u64);
        let mut machine =
            Machine::new(&self.setting, tiles, Sites::new(&no_images), &run, &mut sink);
        machine.far.to_mut();
        machine.run(&run);
        if let Some(message) = machine.bad_launch {
            return Err(message);
        }
        // What did not run may talk to any tile, and a tile cut off from its partner would seem to
        // hang.
        let groups = if machine.has_run_all() {
            connected(tiles, &machine.links)
        } else {
            vec![tiles.clone()]
        };
        let flag_words = machine.tiles.into_iter().map(|tile| (tile.xy, tile.flag_words)).collect();
        let far = Cow::into_owned(machine.far);
        drop(machine.trace);
        self.groups = groups;
        self.setting.flag_words = flag_words;
        self.setting.far = far;
        let largest = self.groups.iter().map(Vec::len).max();
        let limit = (limits::AGENTS - 1) / Role::COUNT;
        match largest.filter(|&largest| largest > limit) {
            Some(largest) => {
                Err(format!("{largest} tiles talk to each other; the limit is {limit}"))
            }
            None => Ok(()),
        }
    }

    /// Runs every tile, records nothing, and returns what each is left with.
    pub fn snapshots(&self, run: &Run) -> Vec<Snapshot> {
        let no_images = Images::default();
        let mut snapshots = Vec::new();
        for tiles in &self.groups {
            let mut sink = Discard;
            let mut machine =
                Machine::new(&self.setting, tiles, Sites::new(&no_images), run, &mut sink);
            machine
                .tiles
                .iter_mut()
                .flat_map(|tile| &mut tile.threads)
                .for_each(|t| t.log = Some(Vec::new()));
            machine.run(run);
            snapshots.extend(machine.tiles.into_iter().map(|tile| Snapshot {
                tile: (tile.xy.0, tile.xy.1),
                instructions: tile.threads.map(|thread| thread.log.unwrap_or_default()),
            }));
        }
        snapshots.sort_by_key(|snapshot| snapshot.tile);
        snapshots
    }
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
        header.target = Some(self.setting.arch.name.into());
        header.kernel = Some(self.name.clone());
        header.schedule = Some(schedule.to_string());
        header.launched_groups = Some(self.group_count());
        header.assumptions.clone_from(&self.setting.images.notes);
        header.unchecked.push("configuration registers".into());
        if let Start::Recorded(recording) = &self.setting.start {
            header.unchecked.push("DRAM, and the L1 of tiles that run no kernel".into());
            header.assumptions.push(
                "buffer pages are an approximation: an unpack is taken to read the pages popped after it, \
                 and a pack to write the pages pushed after it"
                    .into(),
            );
            let gap = "the recorded program did not finish, so its later launches are missing";
            header.gaps.extend(recording.abandoned.then(|| gap.into()));
        } else {
            header.assumptions.push(
                "an unpack or a pack is taken to touch the first 16 bytes of its tile in L1".into(),
            );
        }
        let mut time = TimeBase::default();
        time.modelled = true;
        time.hertz = Some(self.setting.arch.hertz);
        header.time = schedule.is_fair().then_some(time);
        header
    }

    fn group_count(&self) -> u64 {
        self.groups.len() as u64
    }

    fn run_group(&self, index: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Outcome> {
        let tiles = &self.groups[index as usize];
        let sites = Sites::new(&self.setting.images);
        let mut machine = Machine::new(&self.setting, tiles, sites, run, sink);
        machine.run(run);
        machine.trace.finish().map(|()| Outcome::new(true))
    }

    fn run_group_for_buffer(
        &self,
        index: u64,
        run: &Run,
        sink: &mut dyn Sink,
        dump: &mut Vec<u8>,
    ) -> io::Result<()> {
        let tiles = &self.groups[index as usize];
        let sites = Sites::new(&self.setting.images);
        let mut machine = Machine::new(&self.setting, tiles, sites, run, sink);
        machine.run(run);
        dump.extend(machine.tiles.iter().filter_map(|tile| debug_buffer(&tile.l1.bytes)).flatten());
        machine.trace.finish()
    }
}
