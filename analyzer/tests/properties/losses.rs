//! Cuts the head off each agent's stream, as a ring that wraps does, and checks what is left.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use trace_analyzer::{Analysis, Grade, Kind, Options, Severity, analyze};

use crate::protocols::{self, Family};
use crate::schedules::Step;

const AGENTS: usize = 4;

/// One step in the text form, with what it adds to its agent's tally.
#[derive(Clone, Default)]
struct Line {
    agent: usize,
    text: String,
    tally: Option<(String, [u32; 2])>,
    /// It is one of the two accesses of the planted race.
    is_racy: bool,
}

/// A program's steps, in an order in which they can run.
#[derive(Default)]
struct Run {
    declarations: String,
    lines: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    /// The slot is released before it is read.
    EarlyRelease,
    /// The slot is announced before it is written.
    EarlyPost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Protocol {
    Semaphores,
    Buffer,
    Phases,
    Copies,
    Mailboxes,
    Barrier,
}

const PROTOCOLS: [Protocol; 6] = [
    Protocol::Semaphores,
    Protocol::Buffer,
    Protocol::Phases,
    Protocol::Copies,
    Protocol::Mailboxes,
    Protocol::Barrier,
];

/// Slots that one agent fills and others read, round after round.
struct Channel {
    id: usize,
    protocol: Protocol,
    depth: u32,
    producer: usize,
    consumers: Vec<usize>,
    flaw: Option<(Flaw, u32)>,
}

impl Run {
    fn step(&mut self, agent: usize, verb: &str, object: &str, options: &str) {
        let counts = match verb {
            "post" | "signal" | "send" | "unlock" => [1, 0],
            "get" | "receive" | "lock" => [0, 1],
            "wait" if options.starts_with("parity") => [0, 1],
            "meet" => [1, 1],
            _ => [0, 0],
        };
        let tally = (counts != [0, 0]).then(|| (object.to_owned(), counts));
        self.lines.push(Line {
            agent,
            text: format!("{verb} {object} {options}"),
            tally,
            is_racy: false,
        });
    }

    /// The trace of the first `length` lines, less the first `cuts[agent]` of each agent's.
    fn text(&self, length: usize, cuts: &[usize], tallies: Tallies) -> String {
        let mut text = format!("agent a0..{}\nmemory m\n{}", cuts.len(), self.declarations);
        for (agent, &cut) in cuts.iter().enumerate() {
            let is_own = |line: &&Line| line.agent == agent;
            let own: Vec<_> = self.lines[..length].iter().filter(is_own).collect();
            let mut steps: Vec<_> = own.iter().skip(cut).map(|line| line.text.clone()).collect();
            if cut > 0 {
                steps.insert(0, format!("lost records={cut}"));
            }
            let mut sums = BTreeMap::<&str, [u32; 2]>::new();
            for (object, [given, taken]) in own.iter().filter_map(|line| line.tally.as_ref()) {
                let sum = sums.entry(object).or_default();
                *sum = [sum[0] + given, sum[1] + taken];
            }
            for (object, [given, taken]) in
                sums.into_iter().filter(|_| cut > 0 && tallies == Tallies::Kept)
            {
                steps.push(format!("tally {object} given={given} taken={taken}"));
            }
            let can_block = |line: &Line| {
                ["wait", "meet", "receive"].iter().any(|verb| line.text.starts_with(verb))
            };
            steps.push(match self.lines[length..].iter().find(is_own) {
                None => "done".into(),
                Some(next) if can_block(next) => format!("{} stuck", next.text),
                Some(_) => "running".into(),
            });
            for step in steps {
                let site = if step.contains(" m ") {
                    format!(" at={}", &step[..1])
                } else {
                    String::new()
                };
                writeln!(text, "a{agent} {step}{site}").unwrap();
            }
        }
        text
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tallies {
    Kept,
    Absent,
}

impl Channel {
    fn random(id: usize, rng: &mut Rng) -> Self {
        let protocol = PROTOCOLS[rng.usize(..PROTOCOLS.len())];
        let producer = id % AGENTS;
        let consumers = match protocol {
            Protocol::Barrier => AGENTS - 1,
            Protocol::Phases | Protocol::Copies => rng.usize(1..AGENTS),
            _ => 1,
        };
        let consumers = (1..=consumers).map(|step| (producer + step) % AGENTS).collect();
        let depth = if protocol == Protocol::Barrier { 1 } else { rng.u32(1..4) };
        Self { id, protocol, depth, producer, consumers, flaw: None }
    }

    fn declarations(&self) -> String {
        let Self { id, depth, .. } = self;
        match self.protocol {
            Protocol::Semaphores => {
                format!("semaphore f{id} max={depth}\nsemaphore e{id} value={depth} max={depth}\n")
            }
            Protocol::Buffer => format!("circular-buffer f{id} pages={depth}\n"),
            Protocol::Mailboxes => format!("mailbox f{id},e{id} capacity={depth}\n"),
            Protocol::Barrier => format!("barrier f{id}\n"),
            Protocol::Phases | Protocol::Copies => {
                let full = format!("phase-barrier f{id}_0..{depth} count=1\n");
                full + &format!("phase-barrier e{id}_0..{depth} count={}\n", self.consumers.len())
            }
        }
    }

    fn round(&self, round: u32, run: &mut Run) {
        let Self { id, depth, producer, .. } = *self;
        let slot = round % depth;
        let lap = round / depth;
        let bytes = format!("{}:4", 16 * id as u32 + 4 * slot);
        let flaw = self.flaw.filter(|&(_, at)| at == round).map(|(flaw, _)| flaw);
        let follows_early_release = self.flaw
            == round.checked_sub(depth).map(|at| (Flaw::EarlyRelease, at))
            && self.flaw.is_some();
        let access = |run: &mut Run, agent, verb: &str, is_racy| {
            run.lines.push(Line { agent, text: format!("{verb} m {bytes}"), tally: None, is_racy });
        };
        let write = |run: &mut Run| {
            access(run, producer, "write", flaw == Some(Flaw::EarlyPost) || follows_early_release)
        };
        let suffix = match self.protocol {
            Protocol::Phases | Protocol::Copies => format!("{id}_{slot}"),
            _ => id.to_string(),
        };
        let full = &format!("f{suffix}");
        let empty = &format!("e{suffix}");
        if self.protocol == Protocol::Barrier {
            let meet = |run: &mut Run| (0..AGENTS).for_each(|it| run.step(it, "meet", full, ""));
            write(run);
            if flaw != Some(Flaw::EarlyPost) {
                meet(run);
            }
            for &consumer in &self.consumers {
                access(run, consumer, "read", flaw.is_some() && consumer == self.consumers[0]);
            }
            if flaw != Some(Flaw::EarlyRelease) {
                meet(run);
            }
            return;
        }

        match self.protocol {
            Protocol::Semaphores => {
                ["wait", "get"].into_iter().for_each(|verb| run.step(producer, verb, empty, ""))
            }
            Protocol::Buffer => run.step(producer, "wait", full, "room=1"),
            Protocol::Mailboxes if lap == 0 => {}
            Protocol::Mailboxes => run.step(producer, "receive", empty, ""),
            _ => run.step(producer, "wait", empty, &format!("parity={}", lap + 1)),
        }
        if self.protocol == Protocol::Copies {
            run.step(producer, "signal", full, "bytes=4");
            run.step(producer, "transfer", full, &format!("write m {bytes}"));
            run.lines.last_mut().unwrap().is_racy = follows_early_release;
        } else {
            write(run);
            let verb = match self.protocol {
                Protocol::Phases => "signal",
                Protocol::Mailboxes => "send",
                _ => "post",
            };
            run.step(producer, verb, full, "");
            let end = run.lines.len();
            if flaw == Some(Flaw::EarlyPost) {
                run.lines.swap(end - 2, end - 1);
            }
        }
        for &consumer in &self.consumers {
            match self.protocol {
                Protocol::Semaphores => {
                    ["wait", "get"].into_iter().for_each(|verb| run.step(consumer, verb, full, ""))
                }
                Protocol::Buffer => run.step(consumer, "wait", full, ""),
                Protocol::Mailboxes => run.step(consumer, "receive", full, ""),
                _ => run.step(consumer, "wait", full, &format!("parity={lap}")),
            }
            let flaw = flaw.filter(|_| consumer == self.consumers[0]);
            access(run, consumer, "read", flaw.is_some());
            match self.protocol {
                Protocol::Semaphores => run.step(consumer, "post", empty, ""),
                Protocol::Buffer => run.step(consumer, "get", full, ""),
                Protocol::Mailboxes => run.step(consumer, "send", empty, ""),
                _ => run.step(consumer, "signal", empty, ""),
            }
            let end = run.lines.len();
            if flaw == Some(Flaw::EarlyRelease) {
                run.lines.swap(end - 2, end - 1);
            }
        }
    }
}

const SITES: &str = "site w write line=1\nsite t copy line=2\nsite r read line=3\n";

/// One to three channels in a loop. If `flaw` is given, the first has it in one round.
fn pipeline(rng: &mut Rng, flaw: Option<Flaw>) -> Run {
    let rounds = rng.u32(12..40);
    let mut channels: Vec<_> = (0..rng.usize(1..4)).map(|id| Channel::random(id, rng)).collect();
    channels[0].flaw = flaw.map(|flaw| (flaw, rng.u32(..rounds - 3)));
    let declarations = channels.iter().map(Channel::declarations).collect::<String>() + SITES;
    let mut run = Run { declarations, lines: Vec::new() };
    (0..rounds).for_each(|round| channels.iter().for_each(|it| it.round(round, &mut run)));
    for channel in channels.iter().filter(|channel| channel.protocol == Protocol::Mailboxes) {
        (0..channel.depth)
            .for_each(|_| run.step(channel.producer, "receive", &format!("e{}", channel.id), ""));
    }
    run
}

/// Up to `share` of each agent's lines. At least one agent loses something.
fn cuts(run: &Run, length: usize, agents: usize, share: f64, rng: &mut Rng) -> Vec<usize> {
    let count = |agent| run.lines[..length].iter().filter(|line| line.agent == agent).count();
    let mut cut = |agent| (count(agent) as f64 * share * rng.f64()).round() as usize;
    let mut cuts: Vec<_> = (0..agents).map(&mut cut).collect();
    let first = run.lines[0].agent;
    cuts[first] = cuts[first].max(1);
    cuts
}

fn check(text: &str) -> Analysis {
    let trace = trace_formats::text::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    analyze(&trace, &Options::default())
}

fn has_error(analysis: &Analysis) -> bool {
    analysis.findings.iter().any(|finding| finding.severity == Severity::Error)
}

#[test]
fn a_safe_pipeline_gets_no_error_and_is_not_clean() {
    let mut warned = BTreeMap::new();
    for seed in crate::seeds(150) {
        let rng = &mut Rng::with_seed(seed);
        let run = pipeline(rng, None);
        let all = run.lines.len();
        assert_eq!(check(&run.text(all, &[0; AGENTS], Tallies::Absent)).findings, [], "{seed}");
        // A run is killed just before a step that can be taken, and never halfway into a meeting.
        let is_between = |&length: &usize| !run.lines[length - 1].text.starts_with("meet");
        let killed = (rng.usize(all / 2..all)..all).find(is_between).unwrap_or(all);
        for (ending, length) in [("finished", all), ("killed", killed)] {
            for tallies in [Tallies::Kept, Tallies::Absent] {
                let mut text = run.text(length, &cuts(&run, length, AGENTS, 1.0, rng), tallies);
                // The counts go too, as when initialisations are lost.
                if seed % 2 == 0 && text.matches(" lost ").count() == AGENTS {
                    text = text.replace(" count=", " # ");
                }
                let analysis = check(&text);
                assert!(!has_error(&analysis), "seed {seed}\n{text}\n{analysis:#?}");
                assert!(!analysis.gaps.is_empty(), "seed {seed}");
                *warned.entry((ending, tallies)).or_insert(0) +=
                    u32::from(!analysis.findings.is_empty());
            }
        }
    }
    println!("safe runs with a warning, of {}: {warned:?}", crate::seeds(150).end);
}

#[test]
fn most_races_inside_the_windows_are_found() {
    let mut inside = 0;
    let mut found = BTreeMap::new();
    for seed in crate::seeds(300) {
        let rng = &mut Rng::with_seed(seed);
        let flaw = if rng.bool() { Flaw::EarlyRelease } else { Flaw::EarlyPost };
        let run = pipeline(rng, Some(flaw));
        let all = run.lines.len();
        let cuts = cuts(&run, all, AGENTS, 0.5, rng);
        let survives = |index: usize| {
            let agent = run.lines[index].agent;
            run.lines[..index].iter().filter(|line| line.agent == agent).count() >= cuts[agent]
        };
        let whole = check(&run.text(all, &[0; AGENTS], Tallies::Absent));
        let Some(race) = whole.findings.first() else { continue };
        let kind =
            if flaw == Flaw::EarlyRelease { Kind::WriteAfterRead } else { Kind::ReadAfterWrite };
        *found.entry("whole runs: flawed").or_insert(0) += 1;
        *found.entry("whole runs: named as planted").or_insert(0) += u32::from(race.kind == kind);
        if !(0..all).filter(|&index| run.lines[index].is_racy).all(survives) {
            continue;
        }
        inside += 1;
        for (name, tallies) in [("with tallies", Tallies::Kept), ("without", Tallies::Absent)] {
            let findings = check(&run.text(all, &cuts, tallies)).findings;
            let race = findings.iter().find(|finding| finding.kind.is_race());
            *found.entry(name).or_insert(0) += u32::from(race.is_some());
            *found.entry("as an error").or_insert(0) +=
                u32::from(race.is_some_and(|race| race.severity == Severity::Error));
        }
    }
    println!("of {inside} races whose two accesses survive, found: {found:?}");
    assert!(3 * found["as an error"] > 2 * inside, "{inside}: {found:?}");
    assert!(10 * found["whole runs: named as planted"] > 9 * found["whole runs: flawed"]);
}

/// These programs are short and irregular, and enumeration says which are safe.
#[test]
fn a_safe_irregular_program_gets_no_error_and_is_not_clean() {
    let families =
        [Family::OneToOne, Family::SharedSemaphores, Family::PhaseBarriers, Family::Mutexes];
    let mut safe = 0;
    for seed in crate::seeds(1000) {
        let rng = &mut Rng::with_seed(seed);
        let family = families[seed as usize % families.len()];
        let program = protocols::program(family, rng);
        let truth = program.explore(rng);
        let is_safe = !protocols::has_split(&truth)
            && truth.races.is_empty()
            && truth.gets_at_zero.is_empty()
            && truth.posts_past_max.is_empty();
        if !is_safe {
            continue;
        }
        let mut run = Run { declarations: SITES.into(), lines: Vec::new() };
        for (object, depth) in program.depths.into_iter().enumerate() {
            run.declarations += &match family {
                Family::PhaseBarriers => format!("phase-barrier o{object} count={depth}\n"),
                Family::Mutexes => format!("mutex o{object}\n"),
                _ => format!("semaphore o{object} max={depth}\n"),
            };
        }
        for (agent, steps) in program.agents.iter().enumerate() {
            steps.iter().for_each(|&step| render(&mut run, agent, step));
        }
        let all = run.lines.len();
        let agents = program.agents.len();
        // What is safe may still end out of balance, which is drift with or without a loss.
        let is_balanced = !has_error(&check(&run.text(all, &vec![0; agents], Tallies::Absent)));
        for tallies in [Tallies::Kept, Tallies::Absent] {
            let text = run.text(all, &cuts(&run, all, agents, 0.6, rng), tallies);
            let mut analysis = check(&text);
            analysis.findings.retain(|it| {
                is_balanced || (it.kind, it.grade) != (Kind::PostGetDrift, Grade::Observed)
            });
            assert!(!has_error(&analysis), "seed {seed}\n{text}\n{analysis:#?}");
            assert!(!analysis.gaps.is_empty(), "seed {seed}");
        }
        safe += 1;
    }
    println!("{safe} safe programs");
    assert!(safe > 0);
}

fn render(run: &mut Run, agent: usize, step: Step) {
    let (verb, object, options) = match step {
        Step::Read(byte) => return run.step(agent, "read", "m", &format!("{byte}:1")),
        Step::Write(byte) => return run.step(agent, "write", "m", &format!("{byte}:1")),
        Step::Post(object) => ("post", object, ""),
        Step::Get(object) => ("get", object, ""),
        Step::WaitFull(object) => ("wait", object, ""),
        Step::WaitRoom(object) => ("wait", object, "room=1"),
        Step::Arrive(object) => ("signal", object, ""),
        Step::WaitParity(object, false) => ("wait", object, "parity=0"),
        Step::WaitParity(object, true) => ("wait", object, "parity=1"),
        Step::Lock(object) => ("lock", object, ""),
        Step::Unlock(object) => ("unlock", object, ""),
    };
    run.step(agent, verb, &format!("o{object}"), options);
}
