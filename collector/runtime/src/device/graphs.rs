//! Graphs: work with dependencies, which a stream can be given many times.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Work;
use crate::status::{Answer, Status, require};

/// How deeply graphs may lie in graphs.
const MOST_DEPTH: usize = 32;

#[derive(Clone)]
pub(crate) struct Node {
    pub work: Work,
    pub dependencies: Vec<u64>,
    pub is_enabled: bool,
}

/// A graph, or an executable copy of one, whose nodes keep their handles.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    /// By their handles, which rise.
    pub nodes: BTreeMap<u64, Node>,
    depth: usize,
}

impl Graph {
    /// Its nodes, each after those that it depends on and otherwise in the order of their making.
    /// There is none if they form a cycle.
    pub fn in_order(&self) -> Option<Vec<u64>> {
        let mut dependants = FxHashMap::<u64, Vec<u64>>::default();
        for (&handle, node) in &self.nodes {
            node.dependencies.iter().for_each(|&it| dependants.entry(it).or_default().push(handle));
        }
        let mut awaited: FxHashMap<_, _> =
            self.nodes.iter().map(|(&handle, node)| (handle, node.dependencies.len())).collect();
        let roots = self.nodes.keys().copied().filter(|handle| awaited[handle] == 0);
        let mut ready: std::collections::BTreeSet<u64> = roots.collect();
        let mut order = Vec::new();
        while let Some(handle) = ready.pop_first() {
            order.push(handle);
            for dependant in dependants.remove(&handle).unwrap_or_default() {
                let count = awaited.entry(dependant).and_modify(|count| *count -= 1).or_default();
                ready.extend((*count == 0).then_some(dependant));
            }
        }
        (order.len() == self.nodes.len()).then_some(order)
    }

    pub fn node(&mut self, handle: u64) -> Answer<&mut Node> {
        self.nodes.get_mut(&handle).ok_or(Status::INVALID_VALUE)
    }

    /// A copy whose nodes have the handles that `fresh` gives.
    pub fn renumbered(&self, mut fresh: impl FnMut() -> u64) -> Self {
        let handles: FxHashMap<_, _> = self.nodes.keys().map(|&old| (old, fresh())).collect();
        let copy = |(old, node): (&u64, &Node)| {
            let dependencies = node.dependencies.iter().map(|it| handles[it]).collect();
            (handles[old], Node { dependencies, ..node.clone() })
        };
        Self { nodes: self.nodes.iter().map(copy).collect(), depth: self.depth }
    }

    /// Takes the work of `other`, if that has the same shape.
    pub fn update(&mut self, other: &Self) -> bool {
        let mut own_handles = self.nodes.keys().copied();
        let updated = other.renumbered(|| own_handles.next().unwrap_or(0));
        let shape = |graph: &Self| {
            let nodes = graph.nodes.values();
            Vec::from_iter(
                nodes.map(|it| (std::mem::discriminant(&it.work), it.dependencies.clone())),
            )
        };
        let is_alike = other.nodes.len() == self.nodes.len() && shape(&updated) == shape(self);
        if is_alike {
            *self = updated;
        }
        is_alike
    }
}

/// By their handles.
#[derive(Default)]
pub(crate) struct Graphs(pub FxHashMap<u64, Graph>);

impl Graphs {
    pub fn get(&mut self, handle: u64) -> Answer<&mut Graph> {
        self.0.get_mut(&handle).ok_or(Status::INVALID_VALUE)
    }

    pub fn add_node(
        &mut self,
        graph: u64,
        node: u64,
        work: Work,
        dependencies: Vec<u64>,
    ) -> Answer {
        let graph = self.get(graph)?;
        require(dependencies.iter().all(|it| graph.nodes.contains_key(it)), Status::INVALID_VALUE)?;
        if let Work::Graph(child) = &work {
            require(child.depth < MOST_DEPTH && child.in_order().is_some(), Status::INVALID_VALUE)?;
            graph.depth = graph.depth.max(child.depth + 1);
        }
        graph.nodes.insert(node, Node { work, dependencies, is_enabled: true });
        Ok(())
    }

    /// The graph that a node was made in. Its executable copies have later handles.
    pub fn holding(&mut self, node: u64) -> Answer<&mut Graph> {
        let holders = self.0.iter_mut().filter(|(_, graph)| graph.nodes.contains_key(&node));
        holders.min_by_key(|(handle, _)| **handle).map(|(_, it)| it).ok_or(Status::INVALID_VALUE)
    }
}
