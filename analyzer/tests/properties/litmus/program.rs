//! Random litmus programs, and the trace that a simulator would write of each.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;

const SCOPES: [&str; 4] = ["domain", "cluster", "device", "system"];
pub const SYSTEM: usize = 3;
const WORDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Load,
    Store,
    Atom,
    Red,
    Fence,
    Barrier,
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub thread: usize,
    pub verb: Verb,
    pub word: usize,
    /// An index of [`SCOPES`], or none if it is weak.
    pub scope: Option<usize>,
    pub acquires: bool,
    pub releases: bool,
}

impl Op {
    pub fn reads(&self) -> bool {
        matches!(self.verb, Verb::Load | Verb::Atom)
    }

    pub fn writes(&self) -> bool {
        matches!(self.verb, Verb::Store | Verb::Atom | Verb::Red)
    }

    pub fn is_access(&self) -> bool {
        self.reads() || self.writes()
    }

    pub fn is_update(&self) -> bool {
        matches!(self.verb, Verb::Atom | Verb::Red)
    }

    pub fn bypasses(&self) -> bool {
        self.is_update() || self.verb == Verb::Load && self.scope > Some(0)
    }
}

#[derive(Clone, Debug)]
pub struct Program {
    /// Each thread's block, cluster and device.
    pub places: Vec<[usize; 3]>,
    pub ops: Vec<Op>,
}

impl Program {
    /// A chain of hand-overs from thread to thread, with random operations thrown in.
    pub fn random(rng: &mut Rng, hops: usize) -> Self {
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
    pub fn distance(&self, a: usize, b: usize) -> usize {
        (0..3).find(|&level| self.places[a][level] == self.places[b][level]).unwrap_or(SYSTEM)
    }

    /// The trace that a simulator would write. Operation `n` has the site `site_of(n)`, whose line
    /// is that number.
    pub fn text(&self, site_of: impl Fn(usize) -> usize) -> String {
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
    pub fn promoted(&self) -> Self {
        let promote = |op: &Op| match op.scope.is_some() || op.writes() {
            true => Op { scope: Some(SYSTEM), acquires: true, releases: true, ..*op },
            false => *op,
        };
        Self { places: self.places.clone(), ops: self.ops.iter().map(promote).collect() }
    }
}
