//! What the hardware keeps of a counting barrier.

use trace_formats::{AgentId, Group, Op};

use crate::draft::counted;

#[derive(Clone, Copy, Debug, Hash)]
pub struct Participant {
    lanes: u32,
    /// It is a member, and has not exited.
    pub awaited: bool,
    /// The generation of its last arrival.
    pub arrived: Option<u32>,
}

#[derive(Clone, Debug, Hash)]
pub struct State {
    pub participants: Vec<Participant>,
    pub member_lanes: u32,
    pub generation: u32,
    /// The lanes that have arrived in this generation.
    pub arrivals: u32,
    /// The count that its first arrival gave.
    pub expected: Option<u32>,
    /// The live members that have not arrived in it.
    pub absent: u32,
    live: u32,
}

impl State {
    pub fn new(group: &Group, members: &[AgentId]) -> Self {
        let participant = |agent: &trace_formats::Agent| Participant {
            lanes: agent.lanes,
            awaited: members.is_empty(),
            arrived: None,
        };
        let mut participants: Vec<_> = group.agents.iter().map(participant).collect();
        members.iter().for_each(|member| participants[member.index()].awaited = true);
        let awaited = || participants.iter().filter(|participant| participant.awaited);
        let live = awaited().count() as u32;
        let member_lanes = awaited().map(|participant| participant.lanes).sum();
        Self {
            participants,
            member_lanes,
            generation: 0,
            arrivals: 0,
            expected: None,
            absent: live,
            live,
        }
    }

    #[inline]
    pub fn has_arrived(&self, agent: AgentId) -> bool {
        self.participants[agent.index()].arrived == Some(self.generation)
    }

    #[inline]
    pub fn allows(&self, agent: AgentId, op: &Op) -> bool {
        !matches!(op, Op::Await) || !self.has_arrived(agent)
    }

    #[inline(always)]
    pub fn step(&mut self, agent: AgentId, op: &Op) {
        let is_absent = self.participants[agent.index()].awaited && !self.has_arrived(agent);
        let participant = &mut self.participants[agent.index()];
        match *op {
            Op::Arrive { expected } | Op::Meet { expected } => {
                self.expected = if self.arrivals == 0 { expected } else { self.expected };
                self.arrivals = self.arrivals.saturating_add(participant.lanes);
                participant.arrived = Some(self.generation);
            }
            Op::Exit => self.live -= u32::from(std::mem::take(&mut participant.awaited)),
            _ => return,
        }
        self.absent -= u32::from(is_absent);
        let is_complete = self.expected.map_or(self.absent == 0, |count| self.arrivals >= count);
        if self.arrivals > 0 && is_complete {
            self.generation = self.generation.wrapping_add(1);
            self.arrivals = 0;
            self.absent = self.live;
        }
    }

    pub fn describe(&self) -> String {
        match self.expected {
            _ if self.arrivals == 0 => format!("generation {}, nobody there", self.generation),
            Some(expected) => {
                format!(
                    "generation {}, {} of {expected} threads there",
                    self.generation, self.arrivals
                )
            }
            None => format!(
                "generation {}, {} missing",
                self.generation,
                counted(self.absent, "member")
            ),
        }
    }
}
