//! From one passing run of a small random program, the rules predict what enumeration finds.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use trace_analyzer::{Finding, Grade, Kind, Options, Severity, analyze, write_witness};
use trace_formats::*;

use crate::schedules::{At, OBJECTS, Possibilities, Program, Step};

const AGENTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    OneToOne,
    SharedSemaphores,
    PhaseBarriers,
    Mutexes,
}

/// A protocol that is often right, with a few steps dropped, doubled or swapped.
pub fn program(family: Family, rng: &mut Rng) -> Program {
    let mut agents = vec![Vec::new(); AGENTS];
    let depths = [rng.u32(1..3), rng.u32(1..3)];
    let pairs = [(0, 1), [(1, 0), (1, 2), (2, 0)][rng.usize(..3)]];
    let mut rounds = [0; OBJECTS];
    for turn in 0..rng.usize(2..6) {
        let object = if rng.u8(..4) == 0 { rng.usize(..OBJECTS) } else { turn % OBJECTS };
        let (mut from, mut to) = pairs[object];
        let slot = object as u32 * 2 + rounds[object] % depths[object];
        match family {
            Family::OneToOne | Family::SharedSemaphores => {
                if family == Family::SharedSemaphores && rng.u8(..3) == 0 {
                    *if rng.u8(..3) == 0 { &mut to } else { &mut from } = AGENTS - from - to;
                }
                agents[from].extend([
                    Step::WaitRoom(object),
                    Step::Write(slot),
                    Step::Post(object),
                ]);
                agents[to].extend([Step::WaitFull(object), Step::Read(slot), Step::Get(object)]);
            }
            Family::PhaseBarriers => {
                agents[from].extend([Step::Write(slot), Step::Arrive(object)]);
                agents[AGENTS - from - to]
                    .extend((depths[object] == 2).then_some(Step::Arrive(object)));
                for agent in (0..AGENTS).filter(|&agent| agent == to || rng.u8(..3) > 0) {
                    agents[agent].push(Step::WaitParity(object, rounds[object] % 2 == 1));
                }
                agents[to].push(Step::Read(slot));
            }
            Family::Mutexes => {
                let mutexes = &[[0, 1], [1, 0]][usize::from(rng.u8(..4) == 0)][..rng.usize(1..3)];
                let agent = &mut agents[rng.usize(..AGENTS)];
                agent.extend(mutexes.iter().map(|&mutex| Step::Lock(mutex)));
                agent.extend(mutexes.iter().map(|&mutex| Step::Unlock(mutex)));
            }
        }
        rounds[object] += 1;
    }
    for _ in 0..if family == Family::Mutexes { 0 } else { rng.usize(..3) } {
        let steps = &mut agents[rng.usize(..AGENTS)];
        let Some(index) = (steps.len() > 1).then(|| rng.usize(1..steps.len())) else { continue };
        match rng.u8(..4) {
            0 => steps.insert(index, steps[index]),
            1 => steps.swap(index - 1, index),
            _ => drop(steps.remove(index - rng.usize(..2))),
        }
    }
    Program { agents, depths }
}

/// Records one schedule. Step `index` of an agent is on line `100 * agent + index`.
fn record(family: Family, program: &Program, schedule: &[usize], tickets: bool) -> MemoryTrace {
    let mut group = Group::new("group");
    group.agents = (0..AGENTS).map(|agent| Agent::new(format!("agent {agent}"), 1)).collect();
    group.add_memory(Memory::new("memory", 8));
    for (number, depth) in program.depths.into_iter().enumerate() {
        let kind = match family {
            Family::PhaseBarriers => ObjectKind::PhaseBarrier { count: Some(depth) },
            Family::Mutexes => ObjectKind::Mutex,
            _ => ObjectKind::Semaphore { value: 0, max: Some(depth), ceiling: 15 },
        };
        group.add_object(Object::new(format!("object {number}"), kind));
    }
    let mut trace = MemoryTrace::new(Header::new("test"));
    let mut writer = GroupWriter::new(&mut trace, group);
    let mut next = [0; AGENTS];
    for &actor in schedule {
        let agent = AgentId(actor as u32);
        let step = program.agents[actor][next[actor]];
        let mut site = Site::new(format!("{step:?}"));
        site.line = Some((100 * actor + next[actor]) as u32);
        let site = writer.add_site(site);
        next[actor] += 1;
        let (object, op) = match step {
            Step::Read(byte) | Step::Write(byte) => {
                let kind =
                    if step == Step::Read(byte) { AccessKind::Read } else { AccessKind::Write };
                let id = writer.define(
                    agent,
                    Access::new(site, kind, MemoryId(0), byte, Footprint::range(0, 1)),
                );
                writer.access(agent, id);
                continue;
            }
            Step::Post(object) => (object, Op::Post { count: 1 }),
            Step::Get(object) => (object, Op::Get { count: 1 }),
            Step::WaitFull(object) => (object, Op::Wait { until: Until::AtLeast(1), seen: None }),
            Step::WaitRoom(object) => (object, Op::Wait { until: Until::Room(1), seen: None }),
            Step::Arrive(object) => (object, Op::Signal { count: 1, bytes: 0, leave: false }),
            Step::WaitParity(object, odd) => {
                (object, Op::WaitPhase { phase: Phase::Parity(odd), origin: None })
            }
            Step::Lock(object) => (object, Op::Lock),
            Step::Unlock(object) => (object, Op::Unlock),
        };
        let event = Event::on(ObjectId(object as u32), site, op);
        if tickets { writer.event_in_order(agent, &event) } else { writer.event(agent, &event) }
    }
    let end = writer.add_site(Site::new("exit"));
    (0..AGENTS as u32).for_each(|agent| writer.event(AgentId(agent), &Event::new(end, Op::Exit)));
    writer.finish().unwrap();
    trace
}

fn at(finding: &Finding, mention: usize) -> At {
    let line = finding.sites[mention].site.line.unwrap() as usize;
    (line / 100, line % 100)
}

/// Whether enumeration shows what a finding graded `possible` claims.
fn is_feasible(finding: &Finding, truth: &Possibilities) -> bool {
    let step = at(finding, 0);
    match finding.kind {
        Kind::PostGetDrift => {
            truth.gets_at_zero.contains(&step) || truth.posts_past_max.contains(&step)
        }
        Kind::WaitNeverFires => truth.stuck.contains(&step),
        Kind::SplitGeneration => {
            truth.stuck.contains(&step) || !truth.phases.is_empty() && has_split(truth)
        }
        kind => {
            kind.is_race()
                && truth.races.contains(&[step.min(at(finding, 1)), step.max(at(finding, 1))])
        }
    }
}

pub fn has_split(truth: &Possibilities) -> bool {
    !truth.stuck.is_empty() || truth.phases.values().any(|phases| phases.len() > 1)
}

fn check(family: Family, seed: u64, count: &mut impl FnMut(&'static str)) {
    let rng = &mut Rng::with_seed(seed);
    let program = program(family, rng);
    let truth = program.explore(rng);
    let Some(schedule) = &truth.passing else { return count("no schedule passes") };
    let trace = record(family, &program, schedule, rng.bool());
    let analysis = analyze(&trace, &Options::default());
    let case = || format!("seed {seed}\n{program:?}\n{truth:?}\n{analysis:?}");
    assert!(analysis.incomplete.is_empty(), "{}", case());

    let errors = || analysis.findings.iter().filter(|finding| finding.severity == Severity::Error);
    for finding in errors().filter(|finding| finding.grade == Grade::Possible) {
        assert!(is_feasible(finding, &truth), "infeasible: {}; {}", finding.message, case());
        count("findings graded possible, all feasible");
        if finding.witness.is_some() {
            let mut replayed = MemoryTrace::new(Header::new("witness"));
            write_witness(&trace, finding, &mut replayed).unwrap();
            let shown = analyze(&replayed, &Options::default());
            assert!(
                shown.findings.iter().any(|finding| finding.severity == Severity::Error),
                "{shown:?}\n{}",
                case()
            );
        }
    }
    let breaks_protocol =
        has_split(&truth) || !truth.gets_at_zero.is_empty() || !truth.posts_past_max.is_empty();
    let racy_bytes = |races: &BTreeSet<[At; 2]>| -> BTreeSet<u64> {
        let byte = |&[(agent, index), _]: &[At; 2]| match program.agents[agent][index] {
            Step::Read(byte) | Step::Write(byte) => u64::from(byte),
            _ => unreachable!("only accesses race"),
        };
        races.iter().map(byte).collect()
    };
    let found: BTreeSet<u64> = errors()
        .flat_map(|finding| finding.bytes.clone())
        .flat_map(|bytes| bytes.ranges)
        .flatten()
        .collect();
    let is_missed = if breaks_protocol {
        errors().all(|finding| finding.kind.is_race())
    } else {
        found != racy_bytes(&truth.races)
    };
    assert!(!is_missed || family == Family::SharedSemaphores, "missed: {}", case());
    let is_flawed = breaks_protocol || !truth.races.is_empty();
    count(match (is_flawed, errors().next().is_some()) {
        (true, true) if is_missed => "flawed, found in part",
        (true, true) => "flawed, found",
        (true, false) => "flawed, missed",
        (false, true) => "safe but unbalanced, reported as drift",
        (false, false) if analysis.findings.is_empty() => "safe, quiet",
        (false, false) => "safe, with a warning",
    });
    assert!(
        is_flawed
            || errors()
                .all(|finding| (finding.kind, finding.grade)
                    == (Kind::PostGetDrift, Grade::Observed)),
        "{}",
        case()
    );
}

#[test]
fn predictions_agree_with_enumeration() {
    let families = [
        Family::OneToOne,
        Family::SharedSemaphores,
        Family::PhaseBarriers,
        Family::OneToOne,
        Family::PhaseBarriers,
        Family::Mutexes,
    ];
    let mut counts = BTreeMap::new();
    for seed in crate::seeds(3000) {
        let family = families[seed as usize % families.len()];
        check(family, seed, &mut |outcome| *counts.entry((family, outcome)).or_insert(0) += 1);
    }
    counts.iter().for_each(|((family, outcome), count)| println!("{family:?}: {count} {outcome}"));
    for family in families {
        assert!(
            counts.contains_key(&(family, "flawed, found"))
                && counts.contains_key(&(family, "safe, quiet")),
            "{family:?}"
        );
    }
}
