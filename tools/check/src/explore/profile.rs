//! How much each instruction did in one run, for comparing runs under different values.

use std::collections::HashMap;
use std::ops::Range;

use trace_formats::{Access, AccessKind, AgentId, Batch, Event, Group, Lanes, ObjectKind, Op};
use trace_formats::{SiteId, Source, Step};

/// What one instruction did in a run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Executions {
    /// The most times that one agent ran it.
    pub trips: u64,
    /// How often it ran, counting each lane.
    pub lane_executions: u64,
    /// The threads that ran it.
    pub threads: u64,
    /// The bytes of its distinct reads.
    pub bytes_read: u64,
    /// Those of them that nothing writes in the whole run.
    pub unwritten_bytes_read: u64,
}

impl Executions {
    /// The share of what it reads that nothing writes.
    pub fn unwritten_share(&self) -> f64 {
        self.unwritten_bytes_read as f64 / self.bytes_read.max(1) as f64
    }
}

/// The executions of each instruction that has a stable id.
#[derive(Default)]
pub(super) struct Profile {
    instructions: HashMap<u32, Executions>,
    /// By name, since a flag's id depends on when a run first meets it.
    flags: HashMap<String, FlagUse>,
}

/// What a run did with one polled word.
#[derive(Default)]
struct FlagUse {
    /// The instructions at which a poll of it never returned.
    stuck_polls: Vec<u32>,
    has_passed_poll: bool,
    /// The most times that one agent wrote it.
    writes: u64,
}

impl Profile {
    /// The profile of the one group of a trace that a simulator has just written.
    pub fn of(source: &dyn Source) -> Self {
        let Ok(group) = source.group(0) else { return Self::default() };
        let mut tally = Tally::new(&group);
        for agent in (0..group.agents.len() as u32).map(AgentId) {
            tally.add_stream(source, agent);
        }
        tally.count_unwritten_reads();
        let mut profile = Self { flags: tally.flags, ..Self::default() };
        for (site, executions) in group.sites.iter().zip(tally.sites) {
            // The copies of an inlined function's instruction may each have a site.
            if let Some(sum) =
                site.instruction.map(|id| profile.instructions.entry(id).or_default())
            {
                sum.trips += executions.trips;
                sum.lane_executions += executions.lane_executions;
                sum.threads = sum.threads.max(executions.threads);
                sum.bytes_read += executions.bytes_read;
                sum.unwritten_bytes_read += executions.unwritten_bytes_read;
            }
        }
        profile
    }

    pub fn executions(&self, instruction: u32) -> Executions {
        self.instructions.get(&instruction).copied().unwrap_or_default()
    }

    /// Whether this run gets past the word that `hung` polls for ever at `instruction`, after as
    /// many rounds. A loop that backs off has several polls, and need not reach that one.
    pub fn passes_poll(&self, hung: &Self, instruction: u32) -> bool {
        let is_passed = |(name, there): (&String, &FlagUse)| match self.flags.get(name) {
            Some(here) => here.has_passed_poll && here.writes >= there.writes,
            // A word that publishes nothing is a flag only where a poll of it hangs.
            None => hung.instructions.iter().all(|(&other, executions)| {
                there.stuck_polls.contains(&other)
                    || self.executions(other).trips >= executions.trips
            }),
        };
        hung.flags.iter().filter(|(_, it)| it.stuck_polls.contains(&instruction)).any(is_passed)
    }
}

struct Tally<'g> {
    group: &'g Group,
    sites: Vec<Executions>,
    /// For each memory, whether each byte is written.
    written: Vec<Vec<bool>>,
    reads: Vec<Access>,
    flags: HashMap<String, FlagUse>,
}

impl<'g> Tally<'g> {
    /// The distinct reads that are kept. They are a sample of a longer run.
    const MOST_READS: usize = 1 << 16;

    fn new(group: &'g Group) -> Self {
        Self {
            group,
            sites: vec![Executions::default(); group.sites.len()],
            written: group.memories.iter().map(|it| vec![false; it.bytes as usize]).collect(),
            reads: Vec::new(),
            flags: HashMap::new(),
        }
    }

    fn add_stream(&mut self, source: &dyn Source, agent: AgentId) {
        let all_lanes = Lanes::first(self.group.agents[agent.index()].lanes).0;
        // For each site, the agent's trips and the lanes that took part in any.
        let mut own = vec![(0, 0); self.sites.len()];
        let mut defined: Vec<(SiteId, Lanes)> = Vec::new();
        let mut flag_writes = vec![0; self.group.objects.len()];
        let mut stream = source.stream(0, agent);
        let mut batch = Batch::default();
        while stream.next_batch(&mut batch).unwrap_or(false) {
            if batch.forgets() {
                defined.clear();
            }
            for access in batch.definitions() {
                defined.push((access.site, access.lanes));
                self.add_definition(access);
            }
            let mut count = |(site, lanes): (SiteId, Lanes)| {
                let lanes = lanes.0 & all_lanes;
                own[site.index()].0 += 1;
                own[site.index()].1 |= lanes;
                self.sites[site.index()].lane_executions += u64::from(lanes.count_ones());
            };
            while let Ok(Some(step)) = batch.next_step() {
                match step {
                    Step::Accesses(ids) => ids.iter().for_each(|&id| count(defined[id as usize])),
                    Step::Store(id, _) => count(defined[id.index()]),
                    Step::Event(event, _) => {
                        count((event.site, event.lanes));
                        note_flag(self.group, event, &mut flag_writes, &mut self.flags);
                    }
                    _ => {}
                }
            }
        }
        for (executions, (trips, lanes)) in self.sites.iter_mut().zip(own) {
            executions.trips = executions.trips.max(trips);
            executions.threads += u64::from(u64::count_ones(lanes));
        }
    }

    fn add_definition(&mut self, access: &Access) {
        if access.kind != AccessKind::Read {
            let written = &mut self.written[access.memory.index()];
            for range in ranges(access, written.len()) {
                written[range].fill(true);
            }
        } else if self.reads.len() < Self::MOST_READS {
            self.reads.push(access.clone());
        }
    }

    fn count_unwritten_reads(&mut self) {
        for read in &self.reads {
            let written = &self.written[read.memory.index()];
            let executions = &mut self.sites[read.site.index()];
            for range in ranges(read, written.len()) {
                executions.bytes_read += range.len() as u64;
                let unwritten = written[range].iter().filter(|&&is_written| !is_written);
                executions.unwritten_bytes_read += unwritten.count() as u64;
            }
        }
    }
}

/// `own_writes` counts the writes of the event's agent to each object.
fn note_flag(
    group: &Group,
    event: &Event,
    own_writes: &mut [u64],
    flags: &mut HashMap<String, FlagUse>,
) {
    let Some(id) = event.object else { return };
    let object = &group.objects[id.index()];
    if !matches!(object.kind, ObjectKind::Flag { .. }) {
        return;
    }
    let flag = flags.entry(object.name.clone()).or_default();
    match event.op {
        Op::Store { .. } | Op::Update { .. } => {
            own_writes[id.index()] += 1;
            flag.writes = flag.writes.max(own_writes[id.index()]);
        }
        _ if event.returned => flag.has_passed_poll = true,
        _ => flag.stuck_polls.extend(group.sites[event.site.index()].instruction),
    }
}

/// The bytes that the active lanes of an access touch in a memory of `size` bytes.
fn ranges(access: &Access, size: usize) -> impl Iterator<Item = Range<usize>> {
    let spans = access.footprint.spans().iter();
    spans.filter(|span| access.lanes.0 & Lanes::only(span.lane).0 != 0).map(move |span| {
        let start = (access.base.wrapping_add(span.offset) as usize).min(size);
        start..(start + span.bytes as usize).min(size)
    })
}
