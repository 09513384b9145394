//! Steps: the lines that start with an agent.

mod event;
mod sites;

use rustc_hash::FxHashMap;

pub use self::event::{MISUSED, ORDERS, PROMISES, depth_key};
use super::access::{self, KINDS, LaneChoice};
use super::line::{Arguments, Line, Result, shown};
use super::names::Names;
use crate::{Access, AccessKind, Activity, AgentId, Event, GroupWriter, Lanes, Op};
use crate::{Site, SiteId, TextId, Timing};

/// Writes the steps of one group.
pub struct Steps<'a> {
    pub writer: GroupWriter<'a>,
    pub names: Names,
    /// The site that each line has been given.
    line_sites: FxHashMap<u32, SiteId>,
    /// The sites that later lines share, by their first words.
    shared_sites: FxHashMap<String, SiteId>,
    quoted_texts: FxHashMap<String, TextId>,
    /// For each agent, whether its stream so far says how it ends.
    closed: Vec<bool>,
}

impl<'a> Steps<'a> {
    pub fn new(writer: GroupWriter<'a>, names: Names) -> Self {
        let closed = vec![false; writer.group().agents.len()];
        Self {
            writer,
            names,
            line_sites: FxHashMap::default(),
            shared_sites: FxHashMap::default(),
            quoted_texts: FxHashMap::default(),
            closed,
        }
    }

    /// Performs `line` for one agent, and returns how many spans it touched.
    pub fn step(&mut self, line: &Line, agent: AgentId) -> Result<usize> {
        let mut arguments = line.arguments();
        let verb = arguments.operand("an operation")?;
        let spans = match verb.value.as_ref() {
            "read" | "write" => self.access(line, agent, verb.choose(&KINDS)?, &mut arguments)?,
            "time" => self.timing(line, agent, &mut arguments).map(|()| 0)?,
            "running" => {
                self.closed[agent.index()] = true;
                0
            }
            _ => self.event(line, agent, verb, &mut arguments)?,
        };
        arguments.finish().map(|()| spans)
    }

    /// Ends the group. An agent whose stream does not say how it ends exits at line `last_line`.
    pub fn finish(mut self, last_line: u32) -> std::io::Result<()> {
        if self.closed.contains(&false) {
            let site = self
                .writer
                .add_site(Site { line: Some(last_line), ..Site::new("(end of the group)") });
            for agent in (0..self.closed.len()).filter(|&agent| !self.closed[agent]) {
                self.writer.event(AgentId(agent as u32), &Event::new(site, Op::Exit));
            }
        }
        self.writer.finish()
    }

    fn number<T: TryFrom<i128>>(
        &self,
        arguments: &mut Arguments,
        key: &'static str,
    ) -> Result<Option<T>> {
        self.names.variables.option(arguments, key)
    }

    fn lane_choice(&self, agent: AgentId, running: Lanes) -> LaneChoice {
        LaneChoice::of_agent(self.writer.group().agents[agent.index()].lanes, running)
    }

    fn check_access(&self, line: &Line, agent: AgentId, access: &Access) -> Result<usize> {
        self.writer
            .group()
            .validate_access(agent, access)
            .map_err(|problem| line.error(problem))?;
        Ok(access.footprint.spans().len())
    }

    fn access(
        &mut self,
        line: &Line,
        agent: AgentId,
        kind: AccessKind,
        arguments: &mut Arguments,
    ) -> Result<usize> {
        let mut access =
            access::read(arguments, &self.names, kind, self.lane_choice(agent, Lanes::ALL))?;
        access.site = self.site(line, arguments)?;
        let digests = access::digests(arguments, &self.names.variables, &access.footprint)?;
        let spans = self.check_access(line, agent, &access)?;
        let id = self.writer.define(agent, access);
        match digests {
            Some(digests) => self.writer.store(agent, id, &digests),
            None => self.writer.access(agent, id),
        }
        self.closed[agent.index()] = false;
        Ok(spans)
    }

    fn timing(&mut self, line: &Line, agent: AgentId, arguments: &mut Arguments) -> Result<()> {
        let word = arguments.operand("an activity")?;
        let activity = match word.value.as_ref() {
            "run" => Activity::Run,
            "wait" => Activity::Wait(self.names.object(arguments)?),
            "signal" => Activity::Signal(self.names.object(arguments)?),
            "meet" => Activity::Meet(self.names.object(arguments)?),
            "drain" => Activity::Drain(self.names.queue(arguments.operand("a queue")?)?),
            "stall" => Activity::Stall,
            "zone" => Activity::Zone,
            "clock-step" => Activity::ClockStep,
            "total" => Activity::Total {
                count: self.names.variables.number(arguments.required("count")?)?,
            },
            other => {
                let expected = "run, wait, signal, meet, drain, stall, zone, total or clock-step";
                return Err(word.error(format!("found {}; expected {expected}", shown(other))));
            }
        };
        let begin = self.names.variables.number(arguments.required("begin")?)?;
        let cycles = self.number(arguments, "cycles")?;
        let site = self.site(line, arguments)?;
        self.writer.timing(Timing::new(agent, site, activity, begin, cycles));
        Ok(())
    }
}
