//! A group of tiles and their host, as a machine for the device's run loop.
//!
//! Tensix has no grid, parameters or global memory, so it uses none of the device's `Module`,
//! `Launch` and `DeviceMemory`. A recording holds many launches, which the chip's own firmware
//! starts, and a group is a set of tiles that nothing outside can reach: it never parks.

mod ending;
mod host;
mod network;

use std::io;

use trace_device::DeviceMemory;
use trace_device::run::{AgentState, Ending, Machine, RunOptions, Turn};
use trace_formats::{Agent, AgentId, Group, GroupWriter, Sink};

use self::ending::End;
pub use self::host::Host;
pub use self::network::Network;
use crate::arch::{Arch, CoreId, THREAD_NAMES, Xy};
use crate::coverage::Coverage;
use crate::execute::{self, boot};
use crate::external::Traffic;
use crate::input::images::Images;
use crate::input::l1_words::{Inputs, Sweep};
use crate::input::launch_file::BootSemaphore;
use crate::input::layout::Layout;
use crate::input::recording::Recording;
use crate::survey::Survey;
use crate::tile::Tile;
use crate::tile::agents::Processor;
use crate::tile::provenance::Provenance;
use crate::trace::{Sites, TileName, Tracer};

/// Under the fair schedule, the cycles by which an agent may be ahead of the slowest that can run.
const SKEW: u64 = 32;

/// What a program starts from.
#[derive(Debug)]
pub enum Boot {
    /// One tile, whose cores run the resident images with no firmware.
    BareMetal(Vec<BootSemaphore>, Sweep),
    Recorded(Recording),
}

/// What all runs of a program share.
#[derive(Debug)]
pub struct Workload {
    pub arch: &'static Arch,
    pub boot: Boot,
    pub images: Images,
}

/// Tiles that run together, and what they start from.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub workload: &'a Workload,
    pub survey: &'a Survey,
    pub inputs: &'a Inputs,
    pub positions: &'a [Xy],
}

impl Workload {
    pub fn recording(&self) -> Option<&Recording> {
        match &self.boot {
            Boot::Recorded(recording) => Some(recording),
            Boot::BareMetal(..) => None,
        }
    }

    /// The agents of each tile, with their names.
    fn processors(&self) -> impl Iterator<Item = (Processor, &'static str)> {
        // A TRISC with no program is still the core that its thread waits for.
        let exists = |core: &CoreId| {
            self.recording().is_some()
                || core.thread().is_some()
                || self.images.resident[core.index()].is_some()
        };
        let cores = CoreId::ALL.into_iter().filter(exists);
        let threads = (0..).map(Processor::Thread).zip(THREAD_NAMES);
        cores.map(|core| (Processor::Core(core), core.name())).chain(threads)
    }

    fn group_name(&self, positions: &[Xy], inputs: &Inputs) -> String {
        match (&self.boot, positions) {
            (Boot::Recorded(_), [only]) => only.to_string(),
            (Boot::Recorded(_), [first, .., last]) => {
                format!("{} tiles, from {first} to {last}", positions.len())
            }
            _ if inputs.choices.is_empty() => "the tile".into(),
            _ => format!("the run where {}", inputs.choices.join(" and ")),
        }
    }
}

/// An agent other than the host.
#[derive(Clone, Copy)]
struct TileAgent {
    /// An index into the group's tiles.
    tile: usize,
    processor: Processor,
}

pub struct TileGroup<'a> {
    pub tiles: Vec<Tile>,
    /// By their ids. The host comes after them.
    agents: Vec<TileAgent>,
    pub host: Option<Host<'a>>,
    pub network: Network<'a>,
    pub tracer: Tracer<'a>,
    /// No agent runs at or past this cycle. Only the fair schedule sets one.
    horizon: u64,
    /// The agent at which the run loop gave up.
    abandoned: Option<AgentId>,
}

impl<'a> TileGroup<'a> {
    /// The tiles, powered on. With no `sites` it is a dry run, which learns what a survey holds.
    pub fn new(
        Setup { workload, survey, inputs, positions }: Setup<'a>,
        sites: Option<Sites<'a>>,
        options: &RunOptions,
        sink: &'a mut dyn Sink,
    ) -> Self {
        let arch = workload.arch;
        let layout = workload.recording().map_or(Layout::table(arch)[0], |it| it.layout);
        let mut group = Group::new(workload.group_name(positions, inputs));
        let mut agents = Vec::new();
        let mut tiles = Vec::new();
        for &xy in positions {
            let name = TileName(workload.recording().map(|_| xy));
            let mut tile = Tile::new(name, arch, layout.flags_end, &mut group);
            if let Some((flag_words, sharing)) = survey.tiles.get(&xy) {
                tile.l1.flag_words.clone_from(flag_words);
                tile.sharing = *sharing;
            }
            for (processor, part) in workload.processors() {
                let agent_name = if positions.len() > 1 { name.qualify(part) } else { part.into() };
                tile.agents.set_id(processor, group.add_agent(Agent::new(agent_name, 1)));
                agents.push(TileAgent { tile: tiles.len(), processor });
            }
            for thread in 0..THREAD_NAMES.len() {
                let core = tile.agents.id(Processor::Core(CoreId::of_thread(thread)));
                group.agents[core.index()].feeds = Some(tile.agents.id(Processor::Thread(thread)));
            }
            tiles.push(tile);
        }
        let host = workload.recording().map(|recording| {
            let agent = group.add_agent(Agent::new("the host", 1));
            Host::new(agent, recording, &workload.images, inputs)
        });
        let is_fair = options.schedule.is_fair();
        let is_dry = sites.is_none();
        let mut network = Network::new(workload, survey, positions, &mut group);
        let sites = sites.unwrap_or_else(Sites::without_lines);
        let mut tracer = Tracer::new(GroupWriter::new(sink, group), sites);
        tracer.records_timings = options.timings && is_fair;
        if is_dry {
            tracer.coverage = Some(Coverage::default());
            network.traffic = Some(Traffic::default());
            network.external.to_mut();
        }
        tiles.iter_mut().for_each(|tile| boot::power_on(tile, &mut tracer));
        if let Boot::BareMetal(semaphores, _) = &workload.boot {
            start_bare_metal(&mut tiles[0], &mut tracer, &workload.images, semaphores);
            state_inputs(&mut tiles[0], inputs, is_dry);
        }
        Self {
            tiles,
            agents,
            host,
            network,
            tracer,
            horizon: if is_fair { SKEW } else { u64::MAX },
            abandoned: None,
        }
    }

    /// Whether every agent has got as far as it can.
    pub fn is_at_rest(&mut self) -> bool {
        let is_over = |&TileAgent { tile, processor }: &TileAgent| {
            let tile = &mut self.tiles[tile];
            !tile.may_run(processor) && !matches!(End::of(tile, processor), End::Abandoned(_))
        };
        self.agents.iter().all(is_over)
    }

    /// Whether some agent waits for ever.
    pub fn is_stuck(&self) -> bool {
        let end = |agent: &TileAgent| End::of(&self.tiles[agent.tile], agent.processor);
        self.agents.iter().any(|agent| matches!(end(agent), End::Stuck))
    }

    /// Whether an agent could run if there were no horizon.
    #[inline]
    fn may_run(&mut self, agent: AgentId) -> bool {
        match self.agents.get(agent.index()) {
            Some(&TileAgent { tile, processor }) => self.tiles[tile].may_run(processor),
            None => self.host.as_ref().is_some_and(|host| host.may_run(&self.tiles, &self.network)),
        }
    }
}

fn state_inputs(tile: &mut Tile, inputs: &Inputs, is_dry: bool) {
    let Some(provenance) = &mut tile.l1.provenance else { return };
    provenance.reads_zeros = is_dry;
    for &(address, value) in &inputs.words {
        tile.l1.ram.store(address, 4, value);
        provenance.note_stated(address);
    }
}

fn start_bare_metal(
    tile: &mut Tile,
    tracer: &mut Tracer,
    images: &Images,
    preset: &[BootSemaphore],
) {
    tile.l1.provenance = Some(Provenance::new(tile.arch.l1_bytes));
    for semaphore in preset {
        tile.semaphores.preset(semaphore.index, semaphore.value, semaphore.max);
    }
    for (core, image) in CoreId::ALL.into_iter().zip(images.resident) {
        if let Some(image) = image {
            boot::start_bare_metal(tile, tracer, core, &images.files[image]);
        }
    }
}

impl Machine for TileGroup<'_> {
    fn agent_count(&self) -> usize {
        self.agents.len() + usize::from(self.host.is_some())
    }

    #[inline]
    fn can_run(&mut self, agent: AgentId) -> bool {
        self.tracer.cycle(agent) < self.horizon && self.may_run(agent)
    }

    fn take_turn(&mut self, agent: AgentId, turn: &mut Turn) {
        let Self { tiles, tracer, network, host, .. } = self;
        let Some(&TileAgent { tile, processor }) = self.agents.get(agent.index()) else {
            return host.iter_mut().for_each(|host| host.run(tiles, network, tracer));
        };
        // An instruction takes at least a cycle.
        let budget = self.horizon - tracer.cycle(agent);
        execute::take_turn(&mut tiles[tile], tracer, processor, budget, turn);
        let host_step = host.as_ref().map_or(0, Host::position);
        if let Some(request) = tiles[tile].noc.outgoing.take()
            && let Err(stop) = network.deliver(tiles, tracer, host_step, tile, &request)
        {
            tiles[tile].agents.stop(processor, request.who, stop);
        }
    }

    /// Moves the horizon on, or else forces one agent past a stop that the hardware would pass.
    fn break_stall(&mut self, _: &mut Turn) -> bool {
        let agents = (0..self.agent_count() as u32).map(AgentId);
        let cycle_if_ready = |agent| self.may_run(agent).then(|| self.tracer.cycle(agent));
        if let Some(slowest) = agents.filter_map(cycle_if_ready).min() {
            debug_assert!(slowest >= self.horizon);
            self.horizon = slowest + SKEW;
            return true;
        }
        // A thread goes on at once, long before a core's poll would time out.
        let is_thread = |agent: &&TileAgent| matches!(agent.processor, Processor::Thread(_));
        let mut agents = self.agents.iter().filter(is_thread).chain(&self.agents);
        agents.any(|agent| self.tiles[agent.tile].agents.force(agent.processor))
    }

    /// No core polls device memory.
    fn wake_pollers(&mut self) {}

    fn state(&self, agent: AgentId) -> AgentState {
        if self.abandoned == Some(agent) {
            return AgentState::Abandoned;
        }
        let Some(&TileAgent { tile, processor }) = self.agents.get(agent.index()) else {
            let has_more = self.host.as_ref().is_some_and(|host| host.next_step().is_some());
            return if has_more { AgentState::Active } else { AgentState::Exited };
        };
        match End::of(&self.tiles[tile], processor) {
            End::Running | End::Stuck => AgentState::Active,
            End::Exit => AgentState::Exited,
            End::Abandoned(_) => AgentState::Abandoned,
        }
    }

    fn abandon(&mut self, agent: AgentId, reason: &str) {
        let who = match self.agents.get(agent.index()) {
            Some(&TileAgent { tile, processor }) => Some(self.tiles[tile].issuer(processor)),
            None => self.host.as_ref().map(|host| host.issuer("host write")),
        };
        who.into_iter().for_each(|who| self.tracer.abandon(who, reason));
        self.abandoned = Some(agent);
    }

    fn must_stop(&self) -> bool {
        self.tracer.has_failed()
    }

    fn finish(mut self: Box<Self>, ending: Ending, _: &DeviceMemory) -> io::Result<bool> {
        // Stops say how agents ended only once nobody can run.
        if self.abandoned.is_none() {
            // A wait that never held an instruction back must not look like a message left over.
            for &TileAgent { tile, processor } in &self.agents {
                let tile = &mut self.tiles[tile];
                if let Processor::Thread(thread) = processor {
                    let who = tile.issuer(processor).labelled("end");
                    execute::receive_stores(tile, &mut self.tracer, who, thread);
                }
            }
            let agents = self.agents.iter().map(|agent| (&self.tiles[agent.tile], agent.processor));
            ending::record(agents, self.host.as_ref(), ending, &mut self.tracer);
        }
        // Cores branch on what they poll, so any schedule may record other events.
        self.tracer.finish().map(|()| true)
    }
}
