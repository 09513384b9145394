//! Holds the rules for global memory to chapter 8 of the PTX manual, on random litmus programs.
//!
//! [`Model`] is that chapter as relations between operations, with no clocks. A program is one
//! interleaving, in which each read sees the last write.
//!
//! A trace does not tell `fence.sc` from `fence.acq_rel`. So nothing may be reported that is
//! ordered if the fences are the first, and nothing missed without an excuse if they are the
//! second.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;
use trace_analyzer::{Analysis, Options, Severity, analyze};

const SCOPES: [&str; 4] = ["domain", "cluster", "device", "system"];
const SYSTEM: usize = 3;
const WORDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verb {
    Load,
    Store,
    Atom,
    Red,
    Fence,
    Barrier,
}

#[derive(Clone, Copy, Debug)]
struct Op {
    thread: usize,
    verb: Verb,
    word: usize,
    /// An index of [`SCOPES`], or none if it is weak.
    scope: Option<usize>,
    acquires: bool,
    releases: bool,
}

impl Op {
    fn reads(&self) -> bool {
        matches!(self.verb, Verb::Load | Verb::Atom)
    }

    fn writes(&self) -> bool {
        matches!(self.verb, Verb::Store | Verb::Atom | Verb::Red)
    }

    fn is_access(&self) -> bool {
        self.reads() || self.writes()
    }

    fn is_update(&self) -> bool {
        matches!(self.verb, Verb::Atom | Verb::Red)
    }

    fn bypasses(&self) -> bool {
        self.is_update() || self.verb == Verb::Load && self.scope > Some(0)
    }
}

#[derive(Clone, Debug)]
struct Program {
    /// Each thread's block, cluster and device.
    places: Vec<[usize; 3]>,
    ops: Vec<Op>,
}

impl Program {
    /// A chain of hand-overs from thread to thread, with random operations thrown in.
    fn random(rng: &mut Rng, hops: usize) -> Self {
        let mut places = vec![[0; 3]];
        for thread in 1..rng.usize(2..=4) {
            let mut place = places[thread - 1];
            place[..[0, 1, 2, 2, 2, 2, 3][rng.usize(..7)]].fill(thread);
            places.push(place);
        }
        let mut program = Self { places, ops: Vec::new() };
        let usual_scope = rng.usize(1..=SYSTEM);
        let mut thread = rng.usize(..program.places.len());
        let mut add = |program: &mut Self, thread, verbs: &[Verb], word, percent| {
            if rng.u8(..100) < percent {
                program.add(rng, thread, verbs, word, usual_scope);
            }
            if rng.u8(..12) == 0 {
                let verbs = [Verb::Load, Verb::Store, Verb::Atom, Verb::Red, Verb::Fence];
                let [thread, word] = [program.places.len(), WORDS].map(|count| rng.usize(..count));
                program.add(rng, thread, &verbs, word, usual_scope);
            }
            rng.usize(..60)
        };
        for hop in 0..hops {
            let flag = 2 + hop % 2;
            let next = add(&mut program, thread, &[Verb::Store, Verb::Load], hop % 2, 90);
            thread = program.maybe_meet(thread, next);
            let next = add(&mut program, thread, &[Verb::Fence], 0, 50);
            thread = program.maybe_meet(thread, next);
            let next = add(&mut program, thread, &[Verb::Store, Verb::Atom, Verb::Red], flag, 100);
            add(&mut program, next % 2, &[Verb::Store, Verb::Atom, Verb::Red], flag, 20);
            thread = (thread + 1 + next % (program.places.len() - 1)) % program.places.len();
            add(&mut program, thread, &[Verb::Load, Verb::Atom, Verb::Load, Verb::Red], flag, 100);
            let next = add(&mut program, thread, &[Verb::Load], flag, 15);
            thread = program.maybe_meet(thread, next);
            let next = add(&mut program, thread, &[Verb::Fence], 0, 50);
            add(&mut program, thread, &[Verb::Store, Verb::Load], next % 2, 90);
        }
        program
    }

    /// Words 0 and 1 are data, and their accesses are mostly weak. The others are flags.
    fn add(&mut self, rng: &mut Rng, thread: usize, verbs: &[Verb], word: usize, usual: usize) {
        let verb = verbs[rng.usize(..verbs.len())];
        let can_be_weak = matches!(verb, Verb::Load | Verb::Store);
        let is_weak = can_be_weak && (word < 2) == (rng.u8(..10) > 0);
        let scope = (!is_weak).then(|| if rng.u8(..4) == 0 { rng.usize(..4) } else { usual });
        let acquires = !is_weak && !matches!(verb, Verb::Store | Verb::Red) && rng.u8(..3) > 0;
        let releases = !is_weak && verb != Verb::Load && rng.u8(..3) > 0;
        self.ops.push(Op { thread, verb, word, scope, acquires, releases });
    }

    /// For one `dice` in six, a barrier of the thread's block. Returns who goes on.
    fn maybe_meet(&mut self, thread: usize, dice: usize) -> usize {
        let block: Vec<_> = self.block_of(thread).collect();
        if dice >= 10 || block.len() == 1 {
            return thread;
        }
        let verb = Verb::Barrier;
        self.ops.push(Op { thread, verb, word: 0, scope: None, acquires: false, releases: false });
        block[dice % block.len()]
    }

    fn block_of(&self, thread: usize) -> impl Iterator<Item = usize> {
        (0..self.places.len()).filter(move |&other| self.distance(thread, other) == 0)
    }

    /// The narrowest scope that includes both threads.
    fn distance(&self, a: usize, b: usize) -> usize {
        (0..3).find(|&level| self.places[a][level] == self.places[b][level]).unwrap_or(SYSTEM)
    }

    /// The trace that a simulator would write. Operation `n` has the site `site_of(n)`, whose line
    /// is that number.
    fn text(&self, site_of: impl Fn(usize) -> usize) -> String {
        let mut text = "memory m bytes=64 global\n".to_owned();
        for (thread, [domain, cluster, device]) in self.places.iter().enumerate() {
            _ = writeln!(text, "agent t{thread} domain={domain} cluster={cluster} device={device}");
        }
        for thread in 0..self.places.len() {
            let members: Vec<_> = self.block_of(thread).map(|it| format!("t{it}")).collect();
            _ = writeln!(text, "barrier b{thread} members={}", members.join(","));
        }
        for word in 0..WORDS {
            _ = writeln!(text, "flag f{word} in=m address={} value=? ordered", 4 * word);
        }
        for site in (0..self.ops.len()).map(&site_of).collect::<BTreeSet<_>>() {
            _ = writeln!(text, "site s{site} op{site} line={site}");
        }
        for (index, op) in self.ops.iter().enumerate() {
            for step in self.steps(op) {
                _ = writeln!(text, "{step} at=s{}", site_of(index));
            }
        }
        text
    }

    fn steps(&self, op: &Op) -> Vec<String> {
        let Op { thread, word, .. } = *op;
        let scope = SCOPES[op.scope.unwrap_or(0)];
        let order = |acquires, releases| match (acquires, releases) {
            (true, true) => "acquire-release",
            (true, false) => "acquire",
            (false, true) => "release",
            (false, false) => "relaxed",
        };
        let event =
            |what: &str, order: &str| format!("t{thread} {what} order={order} scope={scope}");
        if op.verb == Verb::Fence {
            return vec![event("fence", order(op.acquires, op.releases))];
        } else if op.verb == Verb::Barrier {
            let block = self.places[thread][0];
            return self.block_of(thread).map(|it| format!("t{it} meet b{block}")).collect();
        }
        let kind = if op.writes() { "write" } else { "read" };
        let strength = op.scope.map_or(String::new(), |_| format!(" atomic={scope}"));
        let route = if op.bypasses() { "bypassing" } else { "cached" };
        let access = format!("t{thread} {kind} m {}:4{strength} route={route}", 4 * word);
        let wait = event(&format!("wait f{word}"), order(op.acquires, false));
        let verb = if op.is_update() { "update" } else { "store" };
        let write = event(&format!("{verb} f{word}"), order(false, op.releases));
        let wait = (op.reads() && op.scope.is_some()).then_some(wait);
        wait.into_iter().chain([access]).chain(op.writes().then_some(write)).collect()
    }

    /// The same program with all but its weak loads made to acquire and release at system scope.
    fn promoted(&self) -> Self {
        let promote = |op: &Op| match op.scope.is_some() || op.writes() {
            true => Op { scope: Some(SYSTEM), acquires: true, releases: true, ..*op },
            false => *op,
        };
        Self { places: self.places.clone(), ops: self.ops.iter().map(promote).collect() }
    }
}

/// The relations of the manual, between the positions of a program.
struct Model<'a> {
    program: &'a Program,
    /// Base causality order.
    base: Vec<Vec<bool>>,
}

impl<'a> Model<'a> {
    fn new(program: &'a Program) -> Self {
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
    fn races_with_sc_fences(program: &'a Program) -> BTreeSet<(usize, usize)> {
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

    fn morally_strong(&self, a: usize, b: usize) -> bool {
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
    fn causes(&self, a: usize, b: usize) -> bool {
        let is_strong_read = |read: usize| self.op(read).reads() && self.op(read).scope.is_some();
        let is_observed =
            |read| is_strong_read(read) && self.observes(a, read) && self.base[read][b];
        self.base[a][b] || (a..b).any(is_observed)
    }

    fn conflict(&self, a: usize, b: usize) -> bool {
        let [x, y] = [self.op(a), self.op(b)];
        x.is_access() && y.is_access() && x.word == y.word && (x.writes() || y.writes())
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let count = self.program.ops.len();
        (0..count).flat_map(move |a| (a + 1..count).map(move |b| (a, b)))
    }

    fn races(&self) -> BTreeSet<(usize, usize)> {
        let is_race =
            |&(a, b): &_| self.conflict(a, b) && !self.morally_strong(a, b) && !self.causes(a, b);
        self.pairs().filter(is_race).collect()
    }

    /// Whether a row of the table in `docs/global-memory.md` may let this race pass. Each needs a
    /// chain of flags from one access to the other.
    fn may_be_excused(&self, promoted: &Self, (a, b): (usize, usize)) -> bool {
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

fn check(text: &str, plain: bool) -> Analysis {
    let mut options = Options::default();
    options.plain = plain;
    let analysis = analyze(&trace_formats::text::parse(text).unwrap(), &options);
    assert_eq!(analysis.gaps, [], "{text}");
    analysis
}

/// The lines of the pairs that are reported with this severity, or a worse one.
fn reported(analysis: &Analysis, severity: Severity) -> BTreeSet<(usize, usize)> {
    let findings = analysis.findings.iter().filter(|finding| finding.severity <= severity);
    let pairs = findings.flat_map(|finding| &finding.pairs);
    pairs
        .map(|pair| (pair.first.line.unwrap() as usize, pair.second.line.unwrap() as usize))
        .collect()
}

#[test]
fn races_are_those_of_the_ptx_memory_model() {
    let [mut ordered, mut unordered, mut weakly_ordered, mut excused, mut by_sc] = [0; 5];
    for seed in crate::seeds(3000) {
        let mut rng = Rng::with_seed(seed);
        let hops = rng.usize(1..=3);
        let program = Program::random(&mut rng, hops);
        let text = program.text(|index| index);
        let analysis = check(&text, true);
        let errors = reported(&analysis, Severity::Error);
        let all = reported(&analysis, Severity::Warning);

        let model = Model::new(&program);
        let races = model.races();
        let sure_races = Model::races_with_sc_fences(&program);
        by_sc += races.difference(&sure_races).count();
        let false_alarms: Vec<_> = all.difference(&sure_races).collect();
        assert!(false_alarms.is_empty(), "seed {seed}: {false_alarms:?} do not race\n{text}");
        let strongest = program.promoted();
        let promoted = Model::new(&strongest);
        for &(a, b) in &races {
            if model.may_be_excused(&promoted, (a, b)) && !all.contains(&(a, b)) {
                excused += 1;
            } else if promoted.base[a][b] {
                assert!(all.contains(&(a, b)), "seed {seed}: {a} and {b} race\n{text}");
                weakly_ordered += 1;
            } else {
                assert!(errors.contains(&(a, b)), "seed {seed}: {a} and {b} are an error\n{text}");
                unordered += 1;
            }
        }
        let is_ordered =
            |&(a, b): &_| model.conflict(a, b) && !model.morally_strong(a, b) && model.causes(a, b);
        ordered += model.pairs().filter(is_ordered).count();
    }
    println!(
        "{ordered} ordered, {unordered} unordered, {weakly_ordered} weakly, {excused} excused"
    );
    assert!(by_sc > 0, "the order of fences never mattered");
    assert!(5 * ordered > unordered, "too few programs synchronise");
    assert!(weakly_ordered > 2 * excused, "the excuses leave too little to test");
}

#[test]
fn forgetting_old_accesses_loses_no_racing_byte() {
    let racing_bytes = |analysis: Analysis| -> BTreeSet<u64> {
        analysis
            .findings
            .into_iter()
            .filter_map(|it| it.bytes)
            .flat_map(|it| it.ranges)
            .flatten()
            .collect()
    };
    let mut outcomes = BTreeSet::new();
    for seed in crate::seeds(60) {
        let mut rng = Rng::with_seed(seed);
        // A long run under a lock, which is safe but for its last few operations.
        let mut program = Program::random(&mut rng, 1);
        let tail = std::mem::take(&mut program.ops);
        for _ in 0..80 {
            let thread = rng.usize(..program.places.len());
            let lock = Op {
                thread,
                verb: Verb::Atom,
                word: 3,
                scope: Some(SYSTEM),
                acquires: true,
                releases: true,
            };
            let verb = [Verb::Load, Verb::Store][rng.usize(..2)];
            let data = Op {
                verb,
                word: rng.usize(..2),
                scope: None,
                acquires: false,
                releases: false,
                ..lock
            };
            program.ops.extend([lock, data, lock]);
        }
        program.ops.extend(tail);
        let text = program.text(|index| index % 12);
        let bytes = racing_bytes(check(&text, true));
        assert_eq!(racing_bytes(check(&text, false)), bytes, "seed {seed}");
        outcomes.insert(bytes);
    }
    assert!(outcomes.len() > 3);
}
