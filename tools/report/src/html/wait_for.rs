//! The wait-for graph of a hang: agents point to what they wait on, and that to who could supply
//! it.

use std::collections::BTreeSet;
use std::f64::consts::{PI, TAU};

use trace_analyzer::Finding;
use trace_check::exhibits::{FinalState, Need, Scene};
use trace_formats::{AgentId, ObjectId, SiteId};

use super::markup::{Markup, prose};
use super::svg::{Canvas, Figure, Position, Shape};
use crate::words::clipped;

const MOST_NODES: usize = 12;
const HALF_WIDTH: f64 = 88.0;
const HALF_HEIGHT: f64 = 22.0;
/// From the outermost centres to the picture's edges.
const SIDE_MARGIN: f64 = 100.0;
const TOP_MARGIN: f64 = 36.0;
const LONGEST_LABEL: usize = 23;
const CAPTION: &str = "Who waits for whom. A solid arrow leads from an agent to what it waits on, \
                       and a dashed one from there to who could supply it.";

/// Agents in the same state are one node.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Node {
    Stuck(SiteId, Option<ObjectId>, Need),
    Exited,
    Running,
    Object(ObjectId, Need),
}

impl Node {
    fn of(agent: AgentId, state: &FinalState) -> Self {
        match state.stuck.get(&agent) {
            Some(wait) => Self::Stuck(wait.site, wait.object, Need::of(wait)),
            None if state.exited.contains(&agent) => Self::Exited,
            None => Self::Running,
        }
    }
}

struct Graph<'a> {
    scene: &'a Scene,
    /// Depth first, so that a cycle goes round the ring in order.
    nodes: Vec<(Node, BTreeSet<AgentId>)>,
    edges: BTreeSet<(usize, usize)>,
    is_cut: bool,
}

pub fn draw(finding: &Finding, scene: &Scene) -> Option<Markup> {
    let graph = Graph::new(finding, scene);
    if graph.nodes.len() < 2 {
        return None;
    }
    let mut canvas = Canvas::default();
    for &(from, to) in &graph.edges {
        graph.draw_edge(&mut canvas, from, to);
    }
    for index in 0..graph.nodes.len() {
        graph.draw_node(&mut canvas, finding, index);
    }
    let centres = || (0..graph.nodes.len()).map(|index| graph.centre(index));
    let right = centres().map(|it| it.x).fold(0.0, f64::max);
    let top = centres().map(|it| it.y).fold(f64::MAX, f64::min);
    let bottom = centres().map(|it| it.y).fold(0.0, f64::max);
    let cut = if graph.is_cut { " Further waits are left out." } else { "" };
    Some(Markup::of(&Figure {
        class: "wait-for",
        label: "The wait-for graph",
        top: (top - TOP_MARGIN).round(),
        width: (right + SIDE_MARGIN).round(),
        height: (bottom - top + 2.0 * TOP_MARGIN).round(),
        canvas,
        caption: prose(&format!("{CAPTION}{cut}")),
    }))
}

impl<'a> Graph<'a> {
    fn new(finding: &Finding, scene: &'a Scene) -> Self {
        let mut graph = Self { scene, nodes: Vec::new(), edges: BTreeSet::new(), is_cut: false };
        let state = &scene.final_state;
        let named = finding.sites.iter().map(|mention| mention.agent);
        let agents = named.chain(state.stuck.keys().copied());
        for agent in agents.filter(|agent| state.stuck.contains_key(agent)) {
            graph.visit(Node::of(agent, state), Some(agent));
        }
        graph
    }

    fn visit(&mut self, node: Node, agent: Option<AgentId>) -> Option<usize> {
        if let Some(index) = self.nodes.iter().position(|(known, _)| *known == node) {
            self.nodes[index].1.extend(agent);
            return Some(index);
        }
        self.is_cut |= self.nodes.len() == MOST_NODES;
        let index = Some(self.nodes.len()).filter(|_| !self.is_cut)?;
        self.nodes.push((node, agent.into_iter().collect()));
        let state = &self.scene.final_state;
        let next = match node {
            Node::Stuck(_, Some(object), need) => vec![(Node::Object(object, need), None)],
            Node::Object(object, need) => {
                let suppliers = state.suppliers(&self.scene.group, object, need).into_iter();
                suppliers.map(|agent| (Node::of(agent, state), Some(agent))).collect()
            }
            _ => Vec::new(),
        };
        for (node, agent) in next {
            let to = self.visit(node, agent);
            self.edges.extend(to.map(|to| (index, to)));
        }
        Some(index)
    }

    /// Nodes lie on an ellipse, clockwise from its left end.
    fn centre(&self, index: usize) -> Position {
        // The widest still fits a window of 720 pixels, so a larger graph grows downwards.
        let (count, across, down) = match self.nodes.len() {
            2 => (2, 270.0, 0.0),
            count @ ..=6 => (count, 270.0, 20.0 * count as f64),
            count @ 7..=10 => (count, 310.0, 22.0 * count as f64),
            _ => (MOST_NODES, 310.0, 360.0),
        };
        let angle = PI + TAU * index as f64 / count as f64;
        let x = across * (1.0 + angle.cos()) + SIDE_MARGIN;
        Position::new(x, down * (1.0 + angle.sin()) + TOP_MARGIN)
    }

    fn draw_edge(&self, canvas: &mut Canvas, from: usize, to: usize) {
        let start = self.centre(from);
        let dx = self.centre(to).x - start.x;
        let dy = self.centre(to).y - start.y;
        // The part of the line that lies inside a node.
        let inside = ((HALF_WIDTH + 4.0) / dx.abs()).min((HALF_HEIGHT + 4.0) / dy.abs());
        // Two opposite arrows are shifted apart.
        let is_mutual = self.edges.contains(&(to, from));
        let shift = if is_mutual { 9.0 / dx.hypot(dy) } else { 0.0 };
        let at = |part: f64| {
            Position::new(start.x + dx * part + dy * shift, start.y + dy * part - dx * shift)
        };
        let (class, label) = match self.nodes[from].0 {
            Node::Object(..) => ("arrow supply", "needs"),
            _ => ("arrow waits", "waits on"),
        };
        canvas.path(class, format!("M{}L{}", at(inside), at(1.0 - inside)));
        let middle = at(if is_mutual { 0.42 } else { 0.5 });
        canvas.label("minor halo", Position::new(middle.x, middle.y + 4.0), label);
    }

    fn draw_node(&self, canvas: &mut Canvas, finding: &Finding, index: usize) {
        let (node, agents) = &self.nodes[index];
        let (class, radius) = match node {
            Node::Object(..) => ("signal", HALF_HEIGHT),
            Node::Stuck(..) => ("wait marked", 3.0),
            Node::Exited | Node::Running => ("wait", 3.0),
        };
        let Position { x, y } = self.centre(index);
        let corner = Position::new(x - HALF_WIDTH, y - HALF_HEIGHT);
        let width = 2.0 * HALF_WIDTH;
        let height = 2.0 * HALF_HEIGHT;
        let name = self.name(index);
        let mut shapes = Canvas::default();
        shapes.add(Shape::Rectangle { class: "", corner, width, height, radius });
        shapes.label("verb", Position::new(x, y - 2.0), &clipped(&name, LONGEST_LABEL));
        shapes.label("minor", Position::new(x, y + 13.0), &self.state(index));
        canvas.group(class, &[&name], shapes);
        if let Some(mention) = finding.sites.iter().position(|it| agents.contains(&it.agent)) {
            canvas.add(Shape::Badge { at: corner, number: mention + 1 });
        }
    }

    fn name(&self, index: usize) -> String {
        let group = &self.scene.group;
        let (node, agents) = &self.nodes[index];
        let first = agents.first().map_or("", |agent| &group.agents[agent.index()].name);
        match node {
            Node::Object(object, _) => group.objects[object.index()].name.clone(),
            _ if agents.len() > 1 => format!("{first} +{} more", agents.len() - 1),
            _ => first.into(),
        }
    }

    fn state(&self, index: usize) -> String {
        let may_have_suppliers = self.is_cut || self.edges.iter().any(|&(from, _)| from == index);
        match self.nodes[index].0 {
            Node::Object(..) if !may_have_suppliers => "no signal on record".into(),
            Node::Object(_, Need::Room) => "has no room".into(),
            Node::Object(..) => "is not ready".into(),
            Node::Stuck(site, ..) => {
                let site = &self.scene.group.sites[site.index()];
                let line = site.line.or(site.source.first().map(|frame| frame.line));
                line.map_or_else(|| "stuck".into(), |line| format!("stuck at line {line}"))
            }
            Node::Exited => "has exited".into(),
            Node::Running => "still running".into(),
        }
    }
}
