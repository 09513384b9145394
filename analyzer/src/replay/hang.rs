//! Tells a hang as one finding: the waits that started it, and those that are stuck in consequence.
//!
//! In the wait-for graph, a wait points to the waits of the agents that could end it. A *root* is a
//! wait that everything it reaches can reach in turn: it lies in a knot (Holt, "Some Deadlock
//! Properties of Computer Systems", 1972), or its suppliers are gone. No repair elsewhere can free
//! a root, so the roots started the hang.

use trace_formats::{AgentId, Op, SiteId, Until};

use crate::draft::{Names, Point, locate};
use crate::fix::Advice;
use crate::objects::{Obstacle, Operation};
use crate::{Finding, Grade, Kind, Role};

/// How many instructions of each sort a report lists.
const MOST_LISTED: usize = 8;

pub struct Blocked {
    pub wait: Operation,
    pub obstacle: Obstacle,
}

/// An agent's end.
pub struct Exit {
    pub point: Point,
    /// Its last operation on an object, if that is known.
    pub after: Option<SiteId>,
}

struct Graph<'a> {
    names: Names<'a>,
    blocked: &'a [Blocked],
    exits: &'a [Exit],
    edges: Vec<Vec<usize>>,
}

/// A hang is `suspected` where the waits are known and the states that hold them back are not.
pub fn finding(names: Names, blocked: &[Blocked], exits: &[Exit], grade: Grade) -> Finding {
    debug_assert!(!blocked.is_empty());
    let supplies = |from: &Blocked, to: &Blocked| {
        from.obstacle.suppliers.contains(&to.wait.point.agent) && !std::ptr::eq(from, to)
    };
    let edges = blocked
        .iter()
        .map(|from| (0..blocked.len()).filter(|&to| supplies(from, &blocked[to])).collect())
        .collect();
    Graph { names, blocked, exits, edges }.finding(grade)
}

impl Graph<'_> {
    /// For each wait that can be reached from `start`, the one before it on a shortest path.
    fn paths_from(&self, start: usize) -> Vec<Option<usize>> {
        let mut before = vec![None; self.blocked.len()];
        let mut queue = std::collections::VecDeque::from([start]);
        while let Some(from) = queue.pop_front() {
            for &to in &self.edges[from] {
                if before[to].is_none() {
                    before[to] = Some(from);
                    queue.push_back(to);
                }
            }
        }
        before
    }

    fn finding(&self, grade: Grade) -> Finding {
        let names = self.names;
        let count = self.blocked.len();
        let paths: Vec<_> = (0..count).map(|start| self.paths_from(start)).collect();
        let is_root = |from: usize| {
            (0..count).all(|to| paths[from][to].is_none() || paths[to][from].is_some())
        };
        let (mut roots, mut rest): (Vec<_>, Vec<_>) = (0..count).partition(|&index| is_root(index));
        // A phase that lacks only bytes has had all that its producer meant to give it.
        let lacks_bytes = |index: &mut usize| {
            matches!(self.blocked[*index].obstacle.hint, Some(Advice::ExpectDeliveredBytes { .. }))
        };
        if roots.iter().all(|&index| self.blocked[index].obstacle.suppliers.is_empty()) {
            roots.extend(rest.extract_if(.., lacks_bytes));
        }
        roots.sort_by_key(|&index| self.rank(index, paths[index][index].is_some()));
        // Where nothing shows who should end a wait, a better explained one is the likelier start.
        let is_explained = |index: &usize| !self.blocked[*index].obstacle.suppliers.is_empty();
        if is_explained(&roots[0]) {
            rest.extend(roots.extract_if(.., |index| !is_explained(index)));
        }
        // No supplier can end a wait for more than there is room for, so all else follows from it.
        let excess = (0..count).find_map(|index| match self.blocked[index].obstacle.hint {
            Some(Advice::FitInDepth { wanted, depth }) => Some((index, wanted, depth)),
            _ => None,
        });
        if let Some((index, ..)) = excess {
            roots = vec![index];
            rest = (0..count).filter(|&other| other != index).collect();
        }

        let first = &self.blocked[roots[0]];
        // With the states lost, the graph holds every supplier, so a cycle in it would blame by
        // chance.
        let cycle = self.cycle(roots[0], &paths[roots[0]]).filter(|_| grade == Grade::Observed);
        let cycle = cycle.filter(|_| excess.is_none());
        let message = match &cycle {
            _ if grade != Grade::Observed => format!(
                "the run was slow or hung: it ended with {} in waits",
                names.agents((0..count).map(|index| self.agent(index)))
            ),
            Some(cycle) => format!(
                "deadlock: {} wait for each other",
                names.agents(cycle.iter().map(|&index| self.agent(index)))
            ),
            None if let Some((_, wanted, depth)) = excess => format!(
                "{} waits for {wanted} pages of {}, which has only {depth}",
                names.agent(first.wait.point.agent),
                self.object(roots[0])
            ),
            None => {
                format!(
                    "{} waits for ever on {}{}",
                    names.agent(first.wait.point.agent),
                    self.object(roots[0]),
                    self.departure(&first.obstacle).unwrap_or_default()
                )
            }
        };
        let holders = cycle.as_ref().and_then(|cycle| self.holders(cycle));
        let of_locks = holders.is_some().then_some(Advice::LockInOneOrder);
        let mut draft = names
            .draft(Kind::WaitNeverFires, grade, message)
            .notes(cycle.map(|cycle| self.draw(&cycle)))
            .notes(holders.into_iter().flatten());
        for alike in self.by_instruction(&roots).iter().take(MOST_LISTED) {
            let Blocked { wait, obstacle } = &self.blocked[alike[0]];
            let label = format!(
                "{} on {} for {}",
                self.who_waits(alike),
                self.object(alike[0]),
                obstacle.expected
            );
            let found = format!("{}: found {}", self.object(alike[0]), obstacle.found);
            let story = [found].into_iter().chain(self.suppliers(&self.blocked[alike[0]]));
            draft = draft.at(Role::Wait, wait.point, label).note(Vec::from_iter(story).join("; "));
            draft.finding.also_known_as(names.key("site", [wait.point.site]));
        }
        for alike in self.by_instruction(&rest).iter().take(MOST_LISTED) {
            let label =
                format!("in consequence, {} on {}", self.who_waits(alike), self.object(alike[0]));
            draft = draft.at(Role::Blocked, self.blocked[alike[0]].wait.point, label);
        }
        draft.finding.notes.dedup();
        let hint = roots.iter().find_map(|&index| self.hint(&self.blocked[index]));
        draft.fix(of_locks.or(hint).unwrap_or(Advice::ReachEverySide))
    }

    /// Who holds each word, if all in the cycle spin until another agent's write is undone.
    fn holders(&self, cycle: &[usize]) -> Option<Vec<String>> {
        let holder = |&index: &usize| {
            let Blocked { wait, obstacle } = &self.blocked[index];
            let spins = matches!(wait.event.op, Op::Wait { until: Until::Not(_), .. });
            match (&obstacle.hint, &obstacle.suppliers[..]) {
                (Some(Advice::CheckStoredValue { store }), &[holder]) if spins => Some(format!(
                    "{} holds {}, which it took at {}",
                    self.names.agent(holder),
                    self.object(index),
                    locate(store)
                )),
                _ => None,
            }
        };
        cycle.iter().map(holder).collect()
    }

    /// Ends the headline where the only supplier has exited.
    fn departure(&self, obstacle: &Obstacle) -> Option<String> {
        let [supplier] = obstacle.suppliers[..] else { return None };
        self.exits.iter().find(|exit| exit.point.agent == supplier)?;
        Some(format!(
            ": {} has exited after {}",
            self.names.agent(supplier),
            obstacle.supplied.as_ref()?
        ))
    }

    /// A producer with the wrong first parity starves its consumer, which then waits on another
    /// phase barrier. With no such wait, nothing suggests that this one was meant to pass at once.
    fn hint(&self, blocked: &Blocked) -> Option<Advice> {
        let is_starved = |other: &Blocked| {
            matches!(other.wait.event.op, Op::WaitPhase { .. })
                && other.wait.event.object != blocked.wait.event.object
        };
        match &blocked.obstacle.hint {
            Some(Advice::SwapFirstParity) if !self.blocked.iter().any(is_starved) => {
                Some(Advice::ReachTheArrival)
            }
            hint => hint.clone(),
        }
    }

    /// Sorts the likeliest start of the hang first.
    fn rank(&self, index: usize, is_in_cycle: bool) -> impl Ord + use<> {
        let Blocked { wait, obstacle } = &self.blocked[index];
        let is_plain_edge = matches!(wait.event.op, Op::Receive | Op::Await);
        // Of two first waits that nobody has signalled, the producer's has fewer agents.
        let is_alike = |it: &&Blocked| it.wait.event.site == wait.event.site;
        let alike = matches!(obstacle.hint, Some(Advice::SwapFirstParity))
            .then(|| self.blocked.iter().filter(is_alike).count());
        (obstacle.suppliers.is_empty(), is_plain_edge, !is_in_cycle, alike, wait.point.agent)
    }

    fn cycle(&self, start: usize, before: &[Option<usize>]) -> Option<Vec<usize>> {
        let back = std::iter::successors(before[start], |&at| before[at].filter(|_| at != start));
        let mut cycle: Vec<_> = back.collect();
        cycle.reverse();
        cycle.iter().any(|&index| self.agent(index) != self.agent(start)).then_some(cycle)
    }

    fn draw(&self, cycle: &[usize]) -> String {
        let steps = cycle.iter().map(|&index| {
            format!("{} -[{}]-> ", self.names.agent(self.agent(index)), self.object(index))
        });
        format!("cycle: {}{}", steps.collect::<String>(), self.names.agent(self.agent(cycle[0])))
    }

    /// Groups the waits that share an instruction and an object.
    fn by_instruction(&self, waits: &[usize]) -> Vec<Vec<usize>> {
        let key = |index: usize| {
            (self.blocked[index].wait.event.site, self.blocked[index].wait.event.object)
        };
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for &index in waits {
            match groups.iter_mut().find(|group| key(group[0]) == key(index)) {
                Some(group) => group.push(index),
                None => groups.push(vec![index]),
            }
        }
        groups
    }

    /// Who could have ended a wait, and where they are.
    fn suppliers(&self, Blocked { wait, obstacle }: &Blocked) -> Option<String> {
        if matches!(wait.event.op, Op::Request { .. }) {
            return None;
        } else if !obstacle.suppliers.is_empty() {
            return Some(format!(
                "it could have come from {}",
                self.whereabouts(&obstacle.suppliers)
            ));
        }
        let waits_too = |agent: AgentId| {
            let mut waits = self.blocked.iter().map(|other| other.wait);
            waits.any(|it| it.point.agent == agent && it.event.object == wait.event.object)
        };
        let others: Vec<_> = self.names.agent_ids().filter(|&agent| !waits_too(agent)).collect();
        Some(match others.is_empty() {
            true => "no other agent has ever supplied it".into(),
            false => format!("no other agent has ever supplied it: {}", self.whereabouts(&others)),
        })
    }

    fn whereabouts(&self, agents: &[AgentId]) -> String {
        let locate = |site| self.names.locate(site);
        let mut places: Vec<(String, Vec<AgentId>)> = Vec::new();
        for &agent in agents {
            let wait = self.blocked.iter().find(|other| other.wait.point.agent == agent);
            let exit = self.exits.iter().find(|exit| exit.point.agent == agent);
            let place = match (wait, exit) {
                (Some(other), _) => format!("stuck at {}", locate(other.wait.point.site)),
                (None, Some(&Exit { point, after: Some(after) })) => {
                    format!("exited at {}, after {}", locate(point.site), locate(after))
                }
                (None, Some(exit)) => format!("exited at {}", locate(exit.point.site)),
                (None, None) => "lost".into(),
            };
            match places.iter_mut().find(|(known, _)| *known == place) {
                Some((_, agents)) => agents.push(agent),
                None => places.push((place, vec![agent])),
            }
        }
        let listed = places.into_iter().take(MOST_LISTED);
        let listed =
            listed.map(|(place, agents)| format!("{} ({place})", self.names.agents(agents)));
        Vec::from_iter(listed).join(", ")
    }

    fn agent(&self, index: usize) -> AgentId {
        self.blocked[index].wait.point.agent
    }

    fn who_waits(&self, waits: &[usize]) -> String {
        let is_one = waits.iter().all(|&index| self.agent(index) == self.agent(waits[0]));
        format!(
            "{} wait{}",
            self.names.agents(waits.iter().map(|&index| self.agent(index))),
            if is_one { "s" } else { "" }
        )
    }

    fn object(&self, index: usize) -> &str {
        let event = &self.blocked[index].wait.event;
        match (event.object, event.op) {
            (Some(object), _) => self.names.object(object),
            (None, Op::Request { resource, .. }) => self.names.text(resource),
            _ => "a barrier of its lanes",
        }
    }
}
