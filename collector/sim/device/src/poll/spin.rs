//! Tells loops that only wait from loops that get somewhere.
//!
//! An instruction of the loop is *steady* if it has the same operands in every round, for as long
//! as the polls read the same. A steady branch always goes the way that was seen. Any other branch
//! may go either way, so the loop holds its threads only if no such way leads to an effect.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::{Code, Pc};

/// What an instruction does beyond its own registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing that another agent could notice: arithmetic, a sleep, a wait for a counter, a trap.
    None,
    /// It chooses among its successors.
    Branch,
    /// It reads a clock, so its result differs each time.
    ReadsClock,
    /// It touches memory, synchronises or exits.
    Other,
}

/// Code whose instructions say which registers they use. Implicit ones count too.
pub trait Dataflow: Code {
    /// Names a register.
    type Register: Copy + Eq + std::hash::Hash;

    /// The registers that instruction `pc` reads, with its predicate or mask.
    fn inputs(&self, pc: Pc) -> impl Iterator<Item = Self::Register>;

    /// The registers that it writes.
    fn outputs(&self, pc: Pc) -> impl Iterator<Item = Self::Register>;

    /// Whether it may leave its outputs as they were, under a predicate or a mask.
    fn is_conditional(&self, pc: Pc) -> bool;

    /// What else it does.
    fn effect(&self, pc: Pc) -> Effect;
}

/// Whether a thread that has just gone round `path` will stay in that loop for as long as its polls
/// read the same. Counters and clocks may choose how it backs off, or lead it to a trap.
pub fn never_leaves(code: &(impl Dataflow + ?Sized), path: &[Pc]) -> bool {
    let on_path: FxHashSet<Pc> = path.iter().copied().collect();
    let is_quiet = |pc: Pc| pc < code.instruction_count() && code.effect(pc) != Effect::Other;
    // The instructions off the path that a later round may run. Each adds writers of registers, so
    // fewer instructions may be steady, and more ways may open.
    let mut detours = FxHashSet::default();
    let mut has_choices = false;
    loop {
        let body = LoopBody::new(code, on_path.union(&detours).copied(), has_choices);
        let steady = body.steady(path);
        let varying = || path.iter().copied().filter(|pc| !steady.contains(pc));
        if !varying().all(is_quiet) {
            return false;
        }
        let branches = varying().filter(|&pc| code.effect(pc) == Effect::Branch);
        let mut open: Vec<Pc> = branches.flat_map(|pc| code.successors(pc)).collect();
        let mut has_grown = !open.is_empty() && !has_choices;
        has_choices |= !open.is_empty();
        while let Some(pc) = open.pop() {
            if on_path.contains(&pc) || !detours.insert(pc) {
                continue;
            } else if !is_quiet(pc) {
                return false;
            }
            has_grown = true;
            open.extend(code.successors(pc));
        }
        if !has_grown {
            return true;
        }
    }
}

/// The instructions that some round of a loop may run.
struct LoopBody<'c, C: Dataflow + ?Sized> {
    code: &'c C,
    writers: FxHashMap<C::Register, Vec<Pc>>,
    predecessors: FxHashMap<Pc, Vec<Pc>>,
    /// Rounds may take different ways.
    has_choices: bool,
}

impl<'c, C: Dataflow + ?Sized> LoopBody<'c, C> {
    fn new(code: &'c C, instructions: impl Iterator<Item = Pc>, has_choices: bool) -> Self {
        let mut writers = FxHashMap::<_, Vec<Pc>>::default();
        let mut predecessors = FxHashMap::<_, Vec<Pc>>::default();
        for pc in instructions {
            for output in code.outputs(pc) {
                writers.entry(output).or_default().push(pc);
            }
            for next in code.successors(pc) {
                predecessors.entry(next).or_default().push(pc);
            }
        }
        Self { code, writers, predecessors, has_choices }
    }

    /// The steady instructions of `path`. This is a least fixed point, so one that depends on its
    /// own earlier result, as a counter does, is not among them.
    fn steady(&self, path: &[Pc]) -> FxHashSet<Pc> {
        let candidates: Vec<_> =
            path.iter().filter_map(|&pc| Some((pc, self.sources(pc)?))).collect();
        let mut steady = FxHashSet::default();
        loop {
            let count = steady.len();
            for (pc, sources) in &candidates {
                if sources.iter().all(|source| steady.contains(source)) {
                    steady.insert(*pc);
                }
            }
            if steady.len() == count {
                return steady;
            }
        }
    }

    /// The instructions of the loop that `pc` takes its operands from, unless a clock or the way
    /// round the loop decides its result.
    fn sources(&self, pc: Pc) -> Option<Vec<Pc>> {
        if self.code.effect(pc) == Effect::ReadsClock {
            return None;
        }
        let mut sources = Vec::new();
        for input in self.code.inputs(pc) {
            let writers = self.writers.get(&input).map_or(&[][..], Vec::as_slice);
            if writers.len() <= 1 {
                sources.extend(writers);
            } else if let Some(writer) = self.only_reaching_writer(pc, input) {
                sources.push(writer);
            } else if self.has_choices {
                return None;
            } else {
                sources.extend(writers);
            }
        }
        Some(sources)
    }

    /// The one instruction of the loop whose write of `register` can reach `pc`.
    fn only_reaching_writer(&self, pc: Pc, register: C::Register) -> Option<Pc> {
        let mut open = vec![pc];
        let mut seen = FxHashSet::default();
        let mut found = None;
        while let Some(pc) = open.pop() {
            let predecessors = self.predecessors.get(&pc).into_iter().flatten();
            for &earlier in predecessors.filter(|&&earlier| seen.insert(earlier)) {
                let writes = self.code.outputs(earlier).any(|output| output == register);
                if writes && found.replace(earlier).is_some() {
                    return None;
                }
                if !writes || self.code.is_conditional(earlier) {
                    open.push(earlier);
                }
            }
        }
        found
    }
}
