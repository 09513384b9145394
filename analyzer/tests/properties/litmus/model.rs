//! Chapter 8 of the PTX manual, as relations between operations.

use std::collections::BTreeSet;

use super::program::{Op, Program, Verb};

/// The relations of the manual, between the positions of a program.
pub struct Model<'a> {
    program: &'a Program,
    /// Base causality order.
    pub base: Vec<Vec<bool>>,
}

impl<'a> Model<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self::with_fence_order(program, &[])
    }

    /// `fences` are those that are `fence.sc`, in their Fence-SC order (8.9.3).
    fn with_fence_order(program: &'a Program, fences: &[usize]) -> Self {
        let count = program.ops.len();
        let mut model = Self { program, base: Vec::new() };
        let edge = |a, b| a < b && (model.program_order(a, b) || model.synchronises(a, b));
        let mut base: Vec<Vec<_>> =
            (0..count).map(|a| (0..count).map(|b| edge(a, b)).collect()).collect();
        for (rank, &a) in fences.iter().enumerate() {
            fences[rank + 1..].iter().for_each(|&b| base[a][b] |= model.morally_strong(a, b));
        }
        for between in 0..count {
            for (a, b) in (0..count).flat_map(|a| (0..count).map(move |b| (a, b))) {
                base[a][b] |= base[a][between] && base[between][b];
            }
        }
        model.base = base;
        model
    }

    /// The pairs that race under some Fence-SC order, if up to three fences are `fence.sc`. An
    /// order may not contradict causality (8.10.2), nor put a read before the write that it reads
    /// (8.10.6).
    pub fn races_with_sc_fences(program: &'a Program) -> BTreeSet<(usize, usize)> {
        let is_full = |op: &Op| op.verb == Verb::Fence && op.acquires && op.releases;
        let positions = 0..program.ops.len();
        let fences: Vec<_> =
            positions.clone().filter(|&it| is_full(&program.ops[it])).take(3).collect();
        let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
        let orders: BTreeSet<Vec<_>> = orders
            .iter()
            .map(|order| order.iter().filter_map(|&it| fences.get(it).copied()).collect())
            .collect();
        let models = orders.iter().map(|order| Self::with_fence_order(program, order));
        let is_possible = |model: &Self| {
            positions.clone().all(|it| {
                !model.base[it][it] && model.source(it).is_none_or(|write| !model.base[it][write])
            })
        };
        models.filter(is_possible).flat_map(|model| model.races()).collect()
    }

    /// The write that a read takes its value from, unless the two race. A `red` returns none.
    fn source(&self, read: usize) -> Option<usize> {
        let op = self.op(read);
        (0..read)
            .rfind(|&it| op.reads() && self.op(it).writes() && self.op(it).word == op.word)
            .filter(|&write| self.morally_strong(write, read))
    }

    fn op(&self, position: usize) -> Op {
        self.program.ops[position]
    }

    /// A barrier stands in the program of every thread of its block.
    fn program_order(&self, a: usize, b: usize) -> bool {
        let [x, y] = [self.op(a), self.op(b)];
        let is_barrier = [x.verb, y.verb].contains(&Verb::Barrier);
        a < b
            && (x.thread == y.thread
                || is_barrier && self.program.distance(x.thread, y.thread) == 0)
    }

    pub fn morally_strong(&self, a: usize, b: usize) -> bool {
        let [x, y] = [self.op(a), self.op(b)];
        let distance = self.program.distance(x.thread, y.thread);
        x.thread == y.thread || x.scope >= Some(distance) && y.scope >= Some(distance)
    }

    /// Observation order, directly or through atomics.
    fn observes(&self, write: usize, read: usize) -> bool {
        let op = self.op(read);
        let source = (0..read).rfind(|&it| self.op(it).writes() && self.op(it).word == op.word);
        let Some(source) = source.filter(|_| op.reads() || op.is_update()) else { return false };
        self.morally_strong(source, read)
            && (source == write || self.op(source).is_update() && self.observes(write, source))
    }

    /// A release pattern from `first` to `write`.
    fn is_release_pattern(&self, first: usize, write: usize) -> bool {
        let [head, tail] = [self.op(first), self.op(write)];
        let fits = head.verb == Verb::Fence || head.writes() && head.word == tail.word;
        let is_in_order = first <= write && head.thread == tail.thread;
        head.releases && fits && is_in_order && tail.writes() && tail.scope.is_some()
    }

    /// An acquire pattern from `read` to `last`. A `red` forms none.
    fn is_acquire_pattern(&self, read: usize, last: usize) -> bool {
        let [head, tail] = [self.op(read), self.op(last)];
        let fits = tail.verb == Verb::Fence || tail.reads() && head.word == tail.word;
        let is_in_order = read <= last && head.thread == tail.thread;
        tail.acquires && fits && is_in_order && head.reads() && head.scope.is_some()
    }

    fn synchronises(&self, a: usize, b: usize) -> bool {
        let mut writes = (a..b).filter(|&write| self.is_release_pattern(a, write));
        let is_read = |write| {
            (write..=b).any(|read| self.is_acquire_pattern(read, b) && self.observes(write, read))
        };
        self.morally_strong(a, b) && writes.any(is_read)
    }

    /// Causality order. The manual also lets a weak load observe through its own thread's `red`,
    /// but that load then races with the write itself.
    pub fn causes(&self, a: usize, b: usize) -> bool {
        let is_strong_read = |read: usize| self.op(read).reads() && self.op(read).scope.is_some();
        let is_observed =
            |read| is_strong_read(read) && self.observes(a, read) && self.base[read][b];
        self.base[a][b] || (a..b).any(is_observed)
    }

    pub fn conflict(&self, a: usize, b: usize) -> bool {
        let [x, y] = [self.op(a), self.op(b)];
        x.is_access() && y.is_access() && x.word == y.word && (x.writes() || y.writes())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let count = self.program.ops.len();
        (0..count).flat_map(move |a| (a + 1..count).map(move |b| (a, b)))
    }

    pub fn races(&self) -> BTreeSet<(usize, usize)> {
        let is_race =
            |&(a, b): &_| self.conflict(a, b) && !self.morally_strong(a, b) && !self.causes(a, b);
        self.pairs().filter(is_race).collect()
    }

    /// Whether a row of the table in `docs/global-memory.md` may let this race pass. Each needs a
    /// chain of flags from one access to the other.
    pub fn may_be_excused(&self, promoted: &Self, (a, b): (usize, usize)) -> bool {
        let ops = &self.program.ops;
        // A later write to its word stands for a strong write that a strong read has observed.
        let is_observed = |read: usize| {
            let op = self.op(read);
            op.reads() && op.scope.is_some() && op.word == ops[a].word && promoted.base[read][b]
        };
        let is_followed_up =
            |it: &Op| it.writes() && (it.thread, it.word) == (ops[a].thread, ops[a].word);
        let is_strong = ops[a].scope.is_some() || ops[a + 1..b].iter().any(is_followed_up);
        if ops[a].writes() && is_strong && (a..b).any(is_observed) {
            return true;
        }
        let is_relayed =
            self.program.places.len() > 2 || ops.iter().any(|it| it.verb == Verb::Barrier);
        let has_fence = (a..b).any(|it| ops[it].verb == Verb::Fence && ops[it].scope > Some(0));
        // That is an error of its own, and the chain is judged as if it were mended.
        let has_weak_flag = self.pairs().any(|(x, y)| {
            let is_link = ops[x].writes() && ops[y].scope.is_some() && ops[y].verb != Verb::Store;
            y < b && is_link && self.conflict(x, y) && !self.morally_strong(x, y)
        });
        promoted.base[a][b] && (ops[b].bypasses() || has_fence && is_relayed || has_weak_flag)
    }
}
