//! A group of tiles and their host, run under one schedule.

mod ending;
mod host;
mod network;

use std::borrow::Cow;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use trace_formats::{Agent, AgentId, Group, GroupWriter, Memory, Sink};
use trace_sim::{Run, Scheduler};

use crate::arch::{Arch, CoreId, THREAD_NAMES, Xy};
use crate::far::FarMemory;
use crate::input::images::Images;
use crate::input::launch_file::BootSemaphore;
use crate::input::recording::Recording;
use crate::tile::{DEST_BYTES, Role, Tile, Turn};
use crate::trace::{Sites, Tracer};
use host::Host;

/// The most instructions in one turn.
const TURN: u64 = 4096;
/// Under the fair schedule, the cycles by which an agent may be ahead of the slowest that can run.
const SKEW: u64 = 32;

/// What a program starts from.
#[derive(Debug)]
pub enum Start {
    /// One tile, whose cores run the resident images with no firmware.
    Bare(Vec<BootSemaphore>),
    Recorded(Recording),
}

/// What all runs of a program share.
#[derive(Debug)]
pub struct Setting {
    pub arch: &'static Arch,
    pub start: Start,
    pub images: Images,
    pub far: FarMemory,
    /// The words that a first run found to be flags, so that others know before the first store.
    pub flag_words: FxHashMap<Xy, BTreeSet<u32>>,
}

pub struct Machine<'a> {
    setting: &'a Setting,
    pub tiles: Vec<Tile>,
    positions: FxHashMap<Xy, usize>,
    /// The tile and role of each agent but the host, which comes last.
    agents: Vec<(usize, Role)>,
    host: Option<Host<'a>>,
    pub trace: Tracer<'a>,
    /// Owned in the run that learns what kernels write there.
    pub far: Cow<'a, FarMemory>,
    /// The pairs of tiles of which one has touched the other's L1.
    pub links: BTreeSet<(Xy, Xy)>,
    /// Why a launch message made no sense.
    pub bad_launch: Option<String>,
}

impl<'a> Machine<'a> {
    pub fn new(
        setting: &'a Setting,
        places: &[Xy],
        sites: Sites<'a>,
        run: &Run,
        sink: &'a mut dyn Sink,
    ) -> Self {
        let mut group = Group::new(group_name(setting, places));
        let mut agents = Vec::new();
        let mut tiles: Vec<_> = places.iter().map(|&xy| new_tile(setting, xy)).collect();
        for (index, tile) in tiles.iter_mut().enumerate() {
            tile.l1_memory = group.add_memory(Memory::new(tile.name("L1"), tile.l1.len()));
            tile.dest_memory = group.add_memory(Memory::new(tile.name("Dest"), DEST_BYTES));
            let exists = |core: &CoreId| match setting.start {
                Start::Bare(_) => {
                    core.thread().is_some() || setting.images.resident[core.index()].is_some()
                }
                Start::Recorded(_) => true,
            };
            let cores =
                CoreId::ALL.into_iter().filter(exists).map(|core| (Role::Core(core), core.name()));
            for (role, name) in cores.chain((0..).map(Role::Thread).zip(THREAD_NAMES)) {
                let name = if places.len() > 1 { tile.name(name) } else { name.into() };
                tile.status[role.index()].agent = group.add_agent(Agent::new(name, 1));
                agents.push((index, role));
            }
        }
        let host = match &setting.start {
            Start::Recorded(recording) => {
                Some(Host::new(group.add_agent(Agent::new("the host", 1)), recording))
            }
            Start::Bare(_) => None,
        };
        let trace = Tracer::new(
            GroupWriter::new(sink, group),
            sites,
            run.timings && run.schedule.is_fair(),
        );
        let positions = places.iter().copied().zip(0..).collect();
        let far = Cow::Borrowed(&setting.far);
        Self {
            setting,
            tiles,
            positions,
            agents,
            host,
            trace,
            far,
            links: BTreeSet::new(),
            bad_launch: None,
        }
    }

    fn turn(&mut self, tile: usize) -> Turn<'_, 'a> {
        Turn::new(&mut self.tiles[tile], &mut self.trace)
    }

    fn power_on(&mut self) {
        let setting = self.setting;
        (0..self.tiles.len()).for_each(|tile| self.turn(tile).power_on());
        let Start::Bare(semaphores) = &setting.start else { return };
        for boot in semaphores {
            let semaphore = &mut self.tiles[0].semaphores[boot.index];
            semaphore.value = boot.value;
            semaphore.max = Some(boot.max);
        }
        for (core, image) in CoreId::ALL.into_iter().zip(setting.images.resident) {
            image
                .into_iter()
                .for_each(|image| self.turn(0).start_program(core, &setting.images.files[image]));
        }
    }

    /// Runs until nobody can, and records how every agent ended.
    pub fn run(&mut self, run: &Run) {
        self.power_on();
        let agents = self.agents.len() + usize::from(self.host.is_some());
        let mut scheduler = Scheduler::new(&run.schedule, agents);
        let mut steps = 0;
        let mut horizon = if run.schedule.is_fair() { SKEW } else { u64::MAX };
        while !self.trace.has_failed() {
            if steps >= run.step_limit {
                return self.end_early(&run.step_limit_reason());
            }
            if let Some(agent) =
                scheduler.pick(|agent| self.trace.cycle(agent) < horizon && self.may_run(agent))
            {
                steps += self.take_turn(agent, TURN.min(horizon - self.trace.cycle(agent)));
                continue;
            }
            let waiting = (0..agents as u32).map(AgentId);
            let cycle =
                |agent| if self.may_run(agent) { Some(self.trace.cycle(agent)) } else { None };
            match waiting.filter_map(cycle).min() {
                Some(slowest) => horizon = slowest + SKEW,
                None if self.agents.iter().any(|&(tile, role)| self.tiles[tile].insist(role)) => {}
                None => return self.end(),
            }
        }
    }

    #[inline]
    fn may_run(&mut self, agent: AgentId) -> bool {
        match self.agents.get(agent.index()) {
            Some(&(tile, role)) => self.tiles[tile].may_run(role),
            None => self.host_may_run(),
        }
    }

    /// Returns how many instructions it ran.
    fn take_turn(&mut self, agent: AgentId, budget: u64) -> u64 {
        let Some(&(tile, role)) = self.agents.get(agent.index()) else {
            self.run_host();
            return 0;
        };
        let mut turn = self.turn(tile);
        let steps = turn.run(role, budget);
        if let Some(request) = turn.request
            && let Err(stop) = self.carry(tile, &request)
        {
            self.tiles[tile].status[role.index()].stop = Some((request.who, stop));
        }
        steps
    }
}

fn new_tile(setting: &Setting, xy: Xy) -> Tile {
    let suffix =
        if matches!(setting.start, Start::Bare(_)) { String::new() } else { format!(" of {xy}") };
    Tile::new(xy, setting.arch, suffix, setting.flag_words.get(&xy).cloned().unwrap_or_default())
}

fn group_name(setting: &Setting, places: &[Xy]) -> String {
    match (&setting.start, places) {
        (Start::Recorded(_), [only]) => only.to_string(),
        (Start::Recorded(_), [first, .., last]) => {
            format!("{} tiles, from {first} to {last}", places.len())
        }
        _ => "the tile".into(),
    }
}
