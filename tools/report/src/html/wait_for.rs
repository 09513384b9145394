//! The wait-for graph of a hang: agents point to what they wait on, and that to who could supply
//! it.
//!
//! A supplier is an agent that has signalled the object in the needed direction, or a barrier's
//! absent member.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::{PI, TAU};

use trace_analyzer::timeline::{Action, Interval};
use trace_formats::{AgentId, Event, Group, ObjectId, ObjectKind, Op, SiteId, Until};

use super::lanes::badge;
use super::scene::Scene;
use super::{Text, put};
use crate::words::clipped;

const MOST_NODES: usize = 12;
/// Half the width and height of a node.
const HALF: (f64, f64) = (88.0, 22.0);
const LONGEST_LABEL: usize = 23;

/// Where each agent ended, and who has done what to each object.
#[derive(Default)]
pub struct Ending {
    stuck: BTreeMap<AgentId, Event>,
    exited: BTreeSet<AgentId>,
    /// By object, and by whether they made room or gave.
    suppliers: BTreeMap<(ObjectId, bool), BTreeSet<AgentId>>,
    holders: BTreeMap<ObjectId, AgentId>,
}

impl Ending {
    pub fn add(&mut self, interval: &Interval) {
        let (agent, Action::Event { event, .. }) = (interval.agent, interval.action) else {
            return;
        };
        match (event.op, event.object) {
            _ if !event.returned => _ = self.stuck.entry(agent).or_insert(event),
            (Op::Exit, _) => _ = self.exited.insert(agent),
            (Op::Lock, Some(object)) => _ = self.holders.insert(object, agent),
            (Op::Unlock, Some(object)) => _ = self.holders.remove(&object),
            (
                Op::Wait { .. }
                | Op::WaitPhase { .. }
                | Op::Await
                | Op::Init { .. }
                | Op::Tally { .. },
                _,
            )
            | (_, None) => {}
            (op, Some(object)) => {
                self.suppliers
                    .entry((object, matches!(op, Op::Get { .. } | Op::Receive)))
                    .or_default()
                    .insert(agent);
            }
        }
    }

    fn suppliers(&self, group: &Group, object: ObjectId, wants_room: bool) -> Vec<AgentId> {
        let known = self.suppliers.get(&(object, wants_room)).into_iter().flatten().copied();
        match &group.objects[object.index()].kind {
            ObjectKind::Mutex => self.holders.get(&object).into_iter().copied().collect(),
            ObjectKind::Barrier { members } => {
                let is_there = |agent: &AgentId| {
                    self.stuck.get(agent).is_some_and(|it| it.object == Some(object))
                };
                let members = if members.is_empty() { everyone(group) } else { members.clone() };
                let absent: Vec<_> = members.into_iter().filter(|agent| !is_there(agent)).collect();
                // A barrier with a count may serve only some agents, and those have arrived before.
                let regulars: Vec<_> = known.filter(|agent| absent.contains(agent)).collect();
                if regulars.is_empty() { absent } else { regulars }
            }
            _ => known.collect(),
        }
    }

    /// Agents in the same state are one node.
    fn node(&self, agent: AgentId) -> Node {
        match self.stuck.get(&agent) {
            Some(event) => Node::Stuck(event.site, event.object, wants_room(event)),
            None if self.exited.contains(&agent) => Node::Exited,
            None => Node::Running,
        }
    }
}

fn everyone(group: &Group) -> Vec<AgentId> {
    (0..group.agents.len() as u32).map(AgentId).collect()
}

fn wants_room(wait: &Event) -> bool {
    matches!(wait.op, Op::Send | Op::Wait { until: Until::Room(_) | Until::AtMost(_), .. })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Node {
    Stuck(SiteId, Option<ObjectId>, bool),
    Exited,
    Running,
    /// An object, and whether its waiters want room.
    Object(ObjectId, bool),
}

#[derive(Default)]
struct Graph {
    /// Depth first, so that a cycle goes round the ring in order.
    nodes: Vec<(Node, BTreeSet<AgentId>)>,
    edges: BTreeSet<(usize, usize)>,
    is_cut: bool,
}

impl Graph {
    fn visit(&mut self, scene: &Scene, node: Node, agent: Option<AgentId>) -> Option<usize> {
        if let Some(index) = self.nodes.iter().position(|(known, _)| *known == node) {
            self.nodes[index].1.extend(agent);
            return Some(index);
        }
        self.is_cut |= self.nodes.len() == MOST_NODES;
        let index = Some(self.nodes.len()).filter(|_| !self.is_cut)?;
        self.nodes.push((node, agent.into_iter().collect()));
        let next = match node {
            Node::Stuck(_, Some(object), room) => vec![(Node::Object(object, room), None)],
            Node::Object(object, room) => {
                let suppliers = scene.ending.suppliers(&scene.group, object, room).into_iter();
                suppliers.map(|agent| (scene.ending.node(agent), Some(agent))).collect()
            }
            _ => Vec::new(),
        };
        for (node, agent) in next {
            let to = self.visit(scene, node, agent);
            self.edges.extend(to.map(|to| (index, to)));
        }
        Some(index)
    }
}

pub fn draw(page: &mut String, scene: &Scene) {
    let ending = &scene.ending;
    let mut graph = Graph::default();
    let named = scene.finding.sites.iter().map(|mention| mention.agent);
    for agent in
        named.chain(ending.stuck.keys().copied()).filter(|agent| ending.stuck.contains_key(agent))
    {
        graph.visit(scene, ending.node(agent), Some(agent));
    }
    let count = graph.nodes.len();
    if count < 2 {
        return;
    }
    let radius = (
        if count <= 6 { 270.0 } else { 390.0 },
        if count == 2 { 0.0 } else { 20.0 * count as f64 },
    );
    let turn = |index: usize| PI + TAU * index as f64 / count as f64;
    let centre = |index| {
        (radius.0 * (1.0 + turn(index).cos()) + 100.0, radius.1 * (1.0 + turn(index).sin()) + 36.0)
    };
    let [right, top, bottom] =
        (0..count).map(centre).fold([0.0, f64::MAX, 0.0], |[right, top, bottom], (x, y)| {
            [x.max(right), y.min(top), y.max(bottom)]
        });
    let (width, top, height) =
        ((right + 100.0).round(), (top - 36.0).round(), (bottom - top + 72.0).round());
    put!(
        page,
        "<figure class=\"wait-for\"><div class=\"scroll\"><svg role=\"img\" aria-label=\"The wait-for graph\" "
    );
    put!(
        page,
        "viewBox=\"0 {top} {width} {height}\" width=\"{width}\" style=\"min-width:{}px\">",
        width * 0.75
    );
    for &(from, to) in &graph.edges {
        let is_supply = matches!(graph.nodes[from].0, Node::Object(..));
        edge(page, centre(from), centre(to), is_supply, graph.edges.contains(&(to, from)));
    }
    for index in 0..count {
        node(page, scene, &graph, index, centre(index));
    }
    *page += "</svg></div><figcaption>Who waits for whom. A solid arrow leads from an agent to what it waits on, \
              and a dashed one from there to who could supply it.";
    *page += if graph.is_cut {
        " Further waits are left out.</figcaption></figure>"
    } else {
        "</figcaption></figure>"
    };
}

fn edge(page: &mut String, from: (f64, f64), to: (f64, f64), is_supply: bool, is_mutual: bool) {
    let dx = to.0 - from.0;
    let dy = to.1 - from.1;
    // The part of the line that lies inside a node, and the shift that parts two opposite arrows.
    let inside = ((HALF.0 + 4.0) / dx.abs()).min((HALF.1 + 4.0) / dy.abs());
    let shift = if is_mutual { 9.0 / dx.hypot(dy) } else { 0.0 };
    let at = |part: f64| (from.0 + dx * part + dy * shift, from.1 + dy * part - dx * shift);
    let (x1, y1) = at(inside);
    let (x2, y2) = at(1.0 - inside);
    let (x, y) = at(if is_mutual { 0.42 } else { 0.5 });
    let (class, label) = if is_supply { ("supply", "needs") } else { ("waits", "waits on") };
    put!(page, "<path class=\"arrow {class}\" d=\"M{x1:.0} {y1:.0}L{x2:.0} {y2:.0}\"/>");
    put!(page, "<text class=\"minor halo\" x=\"{x:.0}\" y=\"{:.0}\">{label}</text>", y + 4.0);
}

fn node(page: &mut String, scene: &Scene, graph: &Graph, index: usize, (x, y): (f64, f64)) {
    let (node, agents) = &graph.nodes[index];
    let group = &scene.group;
    let first = agents.first().map_or("", |agent| &group.agents[agent.index()].name);
    let who =
        if agents.len() > 1 { format!("{first} +{} more", agents.len() - 1) } else { first.into() };
    let (class, name, state) = match *node {
        Node::Object(object, room) => {
            let state = match graph.edges.iter().any(|&(from, _)| from == index) || graph.is_cut {
                true if room => "has no room",
                true => "is not ready",
                false => "no signal on record",
            };
            ("signal", group.objects[object.index()].name.clone(), state.into())
        }
        Node::Stuck(site, ..) => {
            let site = &group.sites[site.index()];
            let line = site.line.or(site.source.first().map(|frame| frame.line));
            (
                "wait marked",
                who,
                line.map_or_else(|| "stuck".into(), |line| format!("stuck at line {line}")),
            )
        }
        Node::Exited => ("wait", who, "has exited".into()),
        Node::Running => ("wait", who, "still running".into()),
    };
    let left = x - HALF.0;
    let top = y - HALF.1;
    let round = if class == "signal" { HALF.1 } else { 3.0 };
    put!(
        page,
        "<g class=\"{class}\"><title>{}</title><rect x=\"{left:.0}\" y=\"{top:.0}\" ",
        Text(&name)
    );
    put!(page, "width=\"{}\" height=\"{}\" rx=\"{round}\"/>", 2.0 * HALF.0, 2.0 * HALF.1);
    put!(
        page,
        "<text class=\"verb\" x=\"{x:.0}\" y=\"{:.0}\">{}</text>",
        y - 2.0,
        Text(clipped(&name, LONGEST_LABEL))
    );
    put!(page, "<text class=\"minor\" x=\"{x:.0}\" y=\"{:.0}\">{state}</text></g>", y + 13.0);
    if let Some(place) =
        scene.finding.sites.iter().position(|mention| agents.contains(&mention.agent))
    {
        badge(page, left as usize, top as usize, place + 1);
    }
}
