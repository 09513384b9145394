//! The first pass over a group's timings: what the sweep must know before it starts.

use std::ops::{Range, RangeInclusive};

use rustc_hash::FxHashSet;
use trace_formats::{Activity, AgentId, Group, ObjectId, Source, Timing};

use super::Gap;

/// One group of a trace.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub source: &'a dyn Source,
    pub index: usize,
    pub group: &'a Group,
}

#[derive(Default)]
pub struct Survey {
    /// The chunks that hold valid timings.
    pub chunks: Vec<Chunk>,
    /// By agent.
    pub lives: Vec<Life>,
    /// From the group's first cycle to its last.
    pub span: Range<u64>,
    /// Who has a timed signal on which object.
    pub signallers: FxHashSet<(AgentId, ObjectId)>,
    pub has_totals: bool,
    /// The first timing that does not fit the tables, or chunk that cannot be read.
    pub fault: Option<Gap>,
}

pub struct Chunk {
    pub number: usize,
    /// The earliest and the latest cycle at which one of its timings begins.
    pub begins: RangeInclusive<u64>,
}

/// When one agent was seen.
#[derive(Clone, Default)]
pub struct Life {
    /// From its first timing to the end of its last.
    pub span: Option<Range<u64>>,
    /// The end of its last run, if a run ended.
    pub exit: Option<u64>,
}

/// The cycle at which a timing ends, or at which it began if it never ended.
pub fn end_of(timing: &Timing) -> u64 {
    timing.begin.saturating_add(timing.cycles.unwrap_or(0))
}

fn hull(span: Option<Range<u64>>, more: Range<u64>) -> Range<u64> {
    match span {
        Some(span) => span.start.min(more.start)..span.end.max(more.end),
        None => more,
    }
}

impl Input<'_> {
    /// Reads the timings of a chunk that fit the tables. Returns whether there is such a chunk.
    pub fn read_chunk(&self, number: usize, timings: &mut Vec<Timing>) -> (bool, Option<Gap>) {
        let read = self.source.timing_chunk(self.index, number, timings);
        let mut fault = None;
        timings.retain(|timing| {
            let Err(problem) = self.group.validate_timing(timing) else { return true };
            fault.get_or_insert_with(|| format!("timings of {}: {problem}", self.group.name));
            false
        });
        let exists = read == Ok(true);
        let fault = fault.or(read.err().map(|error| error.to_string()));
        (exists, fault.map(|problem| Gap::Damaged { problem }))
    }
}

impl Survey {
    pub fn of(input: Input) -> Self {
        let lives = vec![Life::default(); input.group.agents.len()];
        let mut survey = Self { lives, ..Self::default() };
        let mut timings = Vec::new();
        for number in 0.. {
            let (exists, fault) = input.read_chunk(number, &mut timings);
            survey.fault = survey.fault.or(fault);
            timings.iter().for_each(|timing| survey.add(timing));
            let begins = timings.iter().map(|timing| timing.begin);
            if let Some((first, last)) = begins.clone().min().zip(begins.max()) {
                survey.chunks.push(Chunk { number, begins: first..=last });
            }
            if !exists {
                break;
            }
        }
        let spans = survey.lives.iter().filter_map(|life| life.span.clone());
        survey.span = spans.reduce(|all, span| hull(Some(all), span)).unwrap_or_default();
        survey
    }

    fn add(&mut self, timing: &Timing) {
        let life = &mut self.lives[timing.agent.index()];
        match timing.activity {
            Activity::Total { .. } => {
                self.has_totals = true;
                return;
            }
            Activity::Signal(object) => _ = self.signallers.insert((timing.agent, object)),
            Activity::Run if timing.cycles.is_some() => {
                life.exit = life.exit.max(Some(end_of(timing)));
            }
            _ => {}
        }
        life.span = Some(hull(life.span.take(), timing.begin..end_of(timing)));
    }
}
