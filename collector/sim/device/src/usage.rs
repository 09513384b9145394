//! Which lanes use what a load reads.
//!
//! Compilers load more than a program asks for: they widen a load to a whole vector, and turn a
//! conditional one into a load by all lanes and a select. What is thrown away cannot race.
//!
//! [`Gates::find`] follows one register forwards from its load, along every path, through what is
//! computed from it. A *gate* is an instruction that takes the value in only the lanes in which a
//! predicate says so. If all that the value meets is gates, a simulator that can tell those
//! predicates when the load runs knows the lanes that drop it.
//!
//! Invariant: whatever is not proved unused counts as used.

use std::collections::VecDeque;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use trace_formats::Span;

use crate::flow::{Code, Pc};

/// How much one search may do before the value counts as used.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// The pairs of an instruction and a register that it visits.
    visits: usize,
    /// Those among them where the instruction computes with the value.
    computations: usize,
}

impl Effort {
    /// Enough for the selects that stand close behind a load.
    pub const NEAR: Self = Self { visits: 2048, computations: 12 };
    /// Enough for a formula with several inlined functions such as `logf`.
    pub const FAR: Self = Self { visits: 1 << 15, computations: 2048 };
}

/// Instructions, as far as the flow of one value goes.
pub trait ValueFlow: Code {
    /// A register that holds the value, or something computed from it.
    type Holder: Copy + Eq + Hash;

    /// How far a search goes.
    fn effort(&self) -> Effort {
        Effort::NEAR
    }

    /// What instruction `pc` does with `holder`.
    fn pass(&self, pc: Pc, holder: Self::Holder) -> Passage<Self::Holder>;
}

/// What one instruction does with a value.
pub struct Passage<H> {
    /// How it reads the value.
    pub reading: Reading,
    /// Where the value lies afterwards, apart from the result of a gate.
    pub holders: SmallVec<[H; 2]>,
}

/// How an instruction reads a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// It does not.
    None,
    /// Each lane computes a register of its own from it.
    Computes,
    /// It is a gate.
    Gated,
    /// In any other way, or in one that is not known.
    Uses,
}

/// All the gates that a loaded value can come to. With none, nothing uses it.
pub struct Gates<H> {
    /// Each gate, with the register in which the value comes to it.
    pub gates: Vec<(Pc, H)>,
    /// The paths that bring the value to a gate, backwards. `None` is the load.
    predecessors: FxHashMap<Pc, SmallVec<[Option<Pc>; 2]>>,
}

/// Where a register gets the value that it has at some instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// Nothing writes it after the load.
    Unchanged,
    /// From this instruction, on every path.
    At(Pc),
}

impl<H: Copy + Eq + Hash> Gates<H> {
    /// Those of the value that `load` puts in `holder`, unless it may be used in any lane.
    pub fn find(code: &impl ValueFlow<Holder = H>, load: Pc, holder: H) -> Option<Self> {
        let effort = code.effort();
        let mut gates = Vec::new();
        let mut edges = Vec::new();
        let mut computations = 0;
        let mut seen = FxHashSet::default();
        let mut open = VecDeque::from([(None, load + 1, holder)]);
        while let Some((from, pc, holder)) = open.pop_front() {
            edges.push((from, (pc, holder)));
            if pc >= code.instruction_count() || !seen.insert((pc, holder)) {
                continue;
            }
            let Passage { reading, holders } = code.pass(pc, holder);
            match reading {
                Reading::None => {}
                Reading::Computes => computations += 1,
                Reading::Gated => gates.push((pc, holder)),
                Reading::Uses => return None,
            }
            if computations > effort.computations || seen.len() > effort.visits {
                return None;
            }
            for next in code.successors(pc) {
                open.extend(holders.iter().map(|&then| (Some((pc, holder)), next, then)));
            }
        }
        Some(Self { predecessors: paths_to(&gates, edges), gates })
    }

    /// The definition of a register that is read at `pc`, if all paths from the load agree on one.
    /// `writes` says whether an instruction may write it.
    pub fn definition(&self, pc: Pc, writes: impl Fn(Pc) -> bool) -> Option<Definition> {
        let mut found = None;
        let mut seen = FxHashSet::default();
        let mut open = vec![pc];
        while let Some(pc) = open.pop() {
            for &from in self.predecessors.get(&pc)? {
                let definition = match from {
                    None => Definition::Unchanged,
                    Some(from) if writes(from) => Definition::At(from),
                    Some(from) => {
                        open.extend(seen.insert(from).then_some(from));
                        continue;
                    }
                };
                if *found.get_or_insert(definition) != definition {
                    return None;
                }
            }
        }
        found
    }
}

/// An instruction, with the register in which the value comes to it.
type Visit<H> = (Pc, H);

/// The predecessors along those `edges` that lead to one of `gates`.
///
/// A register also holds the value on its way round a loop, until the next trip replaces it. What
/// that trip does to a predicate has no bearing on the gates of this one.
fn paths_to<H: Copy + Eq + Hash>(
    gates: &[Visit<H>],
    edges: Vec<(Option<Visit<H>>, Visit<H>)>,
) -> FxHashMap<Pc, SmallVec<[Option<Pc>; 2]>> {
    let mut sources = FxHashMap::<_, SmallVec<[_; 2]>>::default();
    edges.into_iter().for_each(|(from, to)| sources.entry(to).or_default().push(from));
    let mut predecessors = FxHashMap::<_, SmallVec<_>>::default();
    let mut open = gates.to_vec();
    while let Some(visit) = open.pop() {
        for from in sources.remove(&visit).into_iter().flatten() {
            predecessors.entry(visit.0).or_default().push(from.map(|(pc, _)| pc));
            open.extend(from);
        }
    }
    predecessors
}

/// The parts of `span` that its lane uses. `used` has the lanes that use each of its equal parts.
pub fn used_spans(span: Span, used: &[u64]) -> impl Iterator<Item = Span> {
    let is_used = move |lanes: &u64| lanes >> span.lane & 1 == 1;
    let part_bytes = span.bytes / used.len() as u32;
    let mut offset = span.offset;
    used.chunk_by(move |a, b| is_used(a) == is_used(b)).filter_map(move |run| {
        let part = Span::new(span.lane, offset, part_bytes * run.len() as u32);
        offset = offset.wrapping_add(part.bytes);
        is_used(&run[0]).then_some(part)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_parts_make_one_span() {
        let parts = |lane| used_spans(Span::new(lane, 16, 16), &[3, 1, 0, 3]).collect::<Vec<_>>();
        assert_eq!(parts(0), [Span::new(0, 16, 8), Span::new(0, 28, 4)]);
        assert_eq!(parts(1), [Span::new(1, 16, 4), Span::new(1, 28, 4)]);
        assert_eq!(parts(2), []);
    }
}
