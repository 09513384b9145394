//! The fast detector, the screen, the plain detector and a model with no clocks find the same
//! bytes.

use std::collections::BTreeSet;

use fastrand::Rng;
use trace_analyzer::{Analysis, Kind, Options, analyze};
use trace_formats::*;

use crate::Detector::{self, Fast, Plain, Screen};
use crate::sets::{Knowledge, Sets};

const LANES: u8 = 4;

#[derive(Clone)]
enum Action {
    Access(usize, Access, Option<u32>),
    Drain(usize, Lanes, u32, u32),
    SyncLanes(usize, Lanes),
    ProxyFence(usize, Lanes),
    Barrier,
    /// A release by some lanes of one agent, acquired by some lanes of another.
    Handoff((usize, Lanes), (usize, Lanes)),
    /// A copy on a phase barrier, which some lanes of some agent wait for after this many more
    /// actions.
    Copy(usize, Access, (usize, Lanes), usize),
}

struct Shape {
    agents: usize,
    independent: bool,
    bytes: u32,
    sites: u32,
    proxies: bool,
}

impl Shape {
    fn random(rng: &mut Rng, bytes: u32) -> Self {
        Self {
            agents: rng.usize(1..4),
            independent: rng.bool(),
            bytes,
            sites: 6,
            proxies: rng.u8(..3) == 0,
        }
    }

    fn access(&self, rng: &mut Rng) -> Access {
        let site = rng.u32(..self.sites);
        let width = 1 << (site % 3);
        let stride = rng.u32(..9);
        let lanes = Lanes(rng.u64(1..1 << LANES));
        let footprint =
            lanes.iter().map(|lane| Span::new(lane, u32::from(lane) * stride, width)).collect();
        let kind = if site.is_multiple_of(2) { AccessKind::Write } else { AccessKind::Read };
        let mut access =
            Access::new(SiteId(site), kind, MemoryId(0), rng.u32(..self.bytes - 32), footprint);
        access.queue = [None, None, Some(QueueId(0)), Some(QueueId(1))][rng.usize(..4)];
        access.async_proxy = self.proxies && access.queue == Some(QueueId(1));
        access.strength =
            if rng.u8(..8) == 0 { Strength::Atomic(Scope::Group) } else { Strength::Plain };
        access
    }

    fn action(&self, rng: &mut Rng) -> Vec<Action> {
        let mut party = || {
            (
                rng.usize(..self.agents),
                if rng.bool() { Lanes::ALL } else { Lanes(rng.u64(1..1 << LANES)) },
            )
        };
        let (agent, lanes) = party();
        let other = party();
        vec![match rng.u8(..12) {
            0..4 => {
                let access = |access: Access| {
                    let value = (access.site == SiteId(0)).then_some(1 + agent as u32 / 2);
                    Action::Access(agent, access, value)
                };
                return (0..rng.usize(1..4)).map(|_| self.access(rng)).map(access).collect();
            }
            4 | 5 => Action::Drain(agent, lanes, rng.u32(..2), rng.u32(..3) / 2),
            6 => Action::SyncLanes(agent, lanes),
            7 if self.proxies => Action::ProxyFence(agent, lanes),
            8 if self.proxies => {
                let footprint = Footprint::range(0, 16);
                let mut access = Access::new(
                    SiteId(self.sites),
                    AccessKind::Write,
                    MemoryId(0),
                    rng.u32(..self.bytes - 16),
                    footprint,
                );
                access.async_proxy = true;
                Action::Copy(agent, access, other, rng.usize(..3))
            }
            7..10 => Action::Handoff((agent, lanes), other),
            _ => Action::Barrier,
        }]
    }

    /// Runs the actions, in the model too if there is one.
    fn trace(&self, actions: &[Action], mut sets: Option<&mut Sets>) -> MemoryTrace {
        let mut group = Group::new("group");
        for agent in 0..self.agents {
            let mut agent = Agent::new(format!("agent {agent}"), LANES.into());
            agent.independent_lanes = self.independent;
            group.add_agent(agent);
        }
        group.add_memory(Memory::new("memory", self.bytes));
        group.queues = vec![Queue::new("ordered"), Queue::new("unordered")];
        group.queues[0].in_order = true;
        group.sites = (0..=self.sites).map(|site| Site::new(format!("site {site}"))).collect();
        let barrier =
            group.add_object(Object::new("barrier", ObjectKind::Barrier { members: Vec::new() }));
        let flag = group.add_object(Object::new("flag", ObjectKind::Flag { value: None }));

        let mut trace = MemoryTrace::new(Header::new("test"));
        let mut writer = GroupWriter::new(&mut trace, group);
        let mut model = |step: &mut dyn FnMut(&mut Sets)| sets.as_deref_mut().map_or((), step);
        let mut copies: Vec<(usize, ObjectId, (usize, Lanes), Knowledge)> = Vec::new();
        for (now, action) in actions.iter().enumerate() {
            let emit = |writer: &mut GroupWriter, (agent, lanes): (usize, Lanes), object, op| {
                let mut event = Event::new(SiteId(self.sites), op);
                event.lanes = lanes;
                event.object = object;
                writer.event_in_order(AgentId(agent as u32), &event);
            };
            match *action {
                Action::Access(agent, ref access, value) => {
                    let id = writer.define(AgentId(agent as u32), access.clone());
                    match value {
                        Some(value) => writer.store(
                            AgentId(agent as u32),
                            id,
                            &vec![value.try_into().ok(); access.footprint.spans().len()],
                        ),
                        None => writer.access(AgentId(agent as u32), id),
                    }
                    model(&mut |sets| sets.access(agent, access, value));
                }
                Action::Drain(agent, lanes, queue, pending) => {
                    emit(
                        &mut writer,
                        (agent, lanes),
                        None,
                        Op::Drain { queue: QueueId(queue), pending },
                    );
                    model(&mut |sets| sets.drain(agent, lanes, queue, pending as usize));
                }
                Action::SyncLanes(agent, lanes) => {
                    emit(&mut writer, (agent, lanes), None, Op::SyncLanes);
                    model(&mut |sets| sets.acquire(agent, lanes, &sets.release(agent, lanes)));
                }
                Action::ProxyFence(agent, lanes) => {
                    emit(&mut writer, (agent, lanes), None, Op::ProxyFence);
                    model(&mut |sets| sets.proxy_fence(agent, lanes));
                }
                Action::Barrier => {
                    (0..self.agents).for_each(|agent| {
                        emit(
                            &mut writer,
                            (agent, Lanes::ALL),
                            Some(barrier),
                            Op::Meet { expected: None },
                        )
                    });
                    model(&mut |sets| {
                        let mut all = Knowledge::default();
                        (0..self.agents)
                            .for_each(|agent| all.add(&sets.release(agent, Lanes::ALL)));
                        (0..self.agents).for_each(|agent| sets.acquire(agent, Lanes::ALL, &all));
                    });
                }
                Action::Handoff(from, to) => {
                    emit(&mut writer, from, Some(flag), Op::Store { value: None });
                    emit(&mut writer, to, Some(flag), Op::Wait { until: Until::Any, seen: None });
                    model(&mut |sets| sets.acquire(to.0, to.1, &sets.release(from.0, from.1)));
                }
                Action::Copy(agent, ref access, waiter, delay) => {
                    let phase = writer.add_object(Object::new(
                        format!("phase {now}"),
                        ObjectKind::PhaseBarrier { count: Some(1) },
                    ));
                    let write = Some(writer.define(AgentId(agent as u32), access.clone()));
                    emit(
                        &mut writer,
                        (agent, Lanes(1)),
                        Some(phase),
                        Op::Transfer { bytes: 16, write, read: None },
                    );
                    let mut arrive = Event::on(
                        phase,
                        SiteId(self.sites),
                        Op::Signal { count: 1, bytes: 16, leave: false },
                    );
                    arrive.order = Order::Relaxed;
                    writer.event_in_order(AgentId(agent as u32), &arrive);
                    let mut delivered = Knowledge::default();
                    model(&mut |sets| delivered = sets.transfer(agent, access));
                    copies.push((now + delay, phase, waiter, delivered));
                }
            }
            for (_, phase, waiter, delivered) in copies.extract_if(.., |copy| copy.0 == now) {
                emit(
                    &mut writer,
                    waiter,
                    Some(phase),
                    Op::WaitPhase { phase: Phase::Parity(false), origin: None },
                );
                model(&mut |sets| sets.acquire(waiter.0, waiter.1, &delivered));
            }
        }
        (0..self.agents as u32).for_each(|agent| {
            writer.event(AgentId(agent), &Event::new(SiteId(self.sites), Op::Exit))
        });
        writer.finish().unwrap();
        trace
    }
}

/// The bytes that race, and those that lack a proxy fence.
fn bytes_at_fault(trace: &MemoryTrace, detector: Detector) -> [BTreeSet<u64>; 2] {
    let options = detector.options();
    let Analysis { mut findings, incomplete, .. } = analyze(trace, &options);
    findings.retain(|finding| finding.kind != Kind::AccessAfterExit);
    assert_eq!(incomplete, Vec::<String>::new());
    [false, true].map(|fence| {
        let findings =
            findings.iter().filter(|finding| (finding.kind == Kind::MissingProxyFence) == fence);
        findings
            .flat_map(|finding| finding.bytes.clone().expect("only memory is at fault").ranges)
            .flatten()
            .collect()
    })
}

/// A byte that races may also lack a fence against an older execution, which only the model keeps.
fn faults([racy, unfenced]: [BTreeSet<u64>; 2]) -> [BTreeSet<u64>; 2] {
    [racy.clone(), &unfenced - &racy]
}

#[test]
fn loops_agree_with_sets_of_accesses() {
    let mut racy = 0;
    let mut clean = 0;
    for seed in crate::seeds(1500) {
        let rng = &mut Rng::with_seed(seed);
        let bytes = [48, 96, 256][rng.usize(..3)];
        let shape = Shape::random(rng, bytes);
        let body: Vec<_> = (0..rng.usize(2..14)).flat_map(|_| shape.action(rng)).collect();
        let actions: Vec<_> = std::iter::repeat_n(body, rng.usize(1..5)).flatten().collect();
        let mut sets = Sets::new(shape.agents, LANES.into(), shape.independent, vec![true, false]);
        let trace = shape.trace(&actions, Some(&mut sets));
        *if sets.racy.is_empty() { &mut clean } else { &mut racy } += 1;
        let expected = faults([sets.racy, sets.unfenced]);
        assert_eq!(faults(bytes_at_fault(&trace, Plain)), expected, "plain, seed {seed}");
        assert_eq!(faults(bytes_at_fault(&trace, Fast)), expected, "fast, seed {seed}");
        assert_eq!(faults(bytes_at_fault(&trace, Screen)), expected, "screen, seed {seed}");
    }
    assert!(racy > clean / 5 && clean > racy / 5, "{racy} racy and {clean} clean programs");
}

/// Long enough that the fast detector sweeps, and that streams forget their definitions.
#[test]
fn long_irregular_runs_agree_with_the_plain_detector() {
    for seed in 0..crate::seeds(1500).end / 250 {
        let rng = &mut Rng::with_seed(seed);
        let shape = Shape { proxies: false, ..Shape::random(rng, 1 << 14) };
        let body: Vec<_> = (0..40).flat_map(|_| shape.action(rng)).collect();
        let mut actions = Vec::new();
        for _ in 0..400 {
            actions.extend(body.iter().filter(|_| rng.u8(..16) > 0).cloned());
            actions.extend((0..40).flat_map(|_| shape.action(rng)));
        }
        // A late copy needs to know of every access that no fence has followed.
        let late = Shape { proxies: seed % 2 == 0, ..shape };
        actions.extend((0..100).flat_map(|_| late.action(rng)));
        let trace = late.trace(&actions, None);
        let expected = faults(bytes_at_fault(&trace, Plain));
        assert!(!expected[0].is_empty(), "seed {seed}");
        assert_eq!(faults(bytes_at_fault(&trace, Fast)), expected, "seed {seed}");
        assert_eq!(faults(bytes_at_fault(&trace, Screen)), expected, "screen, seed {seed}");
    }
}

#[test]
fn a_race_is_found_after_the_plain_detector_has_taken_over() {
    let shape = Shape { agents: 2, independent: false, bytes: 1 << 22, sites: 2, proxies: false };
    let access = |site, kind, base| {
        let footprint = (0..64).map(|piece| Span::new(0, 4096 * piece, 1)).collect();
        Access::new(SiteId(site), kind, MemoryId(0), base, footprint)
    };
    let reads = (0..20_000).map(|number| {
        Action::Access(
            0,
            access(1, AccessKind::Read, number % 2048 + number / 2048 * 64 * 4096),
            None,
        )
    });
    let write =
        Access::new(SiteId(0), AccessKind::Write, MemoryId(0), 2047, Footprint::range(0, 2));
    let actions: Vec<_> = reads.chain([Action::Access(1, write, None)]).collect();
    assert_eq!(
        bytes_at_fault(&shape.trace(&actions, None), Fast),
        [BTreeSet::from([2047]), BTreeSet::new()]
    );
}

/// Each copy of an unrolled loop has sites of its own, and one of them lacks its drain.
#[test]
fn a_race_in_an_unrolled_loop_is_told_by_the_sites_of_its_copy() {
    for flawed in 0..24 {
        let mut text = String::from(
            "agent wave0..2 lanes=4\nmemory lds bytes=64\nqueue q in-order\nbarrier b\nrepeat 3\n",
        );
        for copy in 0..24 {
            text +=
                "all write lds 32*agent+4*lane:4\nall write lds 32*agent+16+4*lane:4\nall meet b\n";
            text += "all read lds 32*(1-agent)+4*lane:4 queue=q\n";
            text += "all read lds 32*(1-agent)+16+4*lane:4 queue=q\n";
            text += if copy == flawed {
                "all drain q pending=1\nall meet b\n"
            } else {
                "all drain q\nall meet b\n"
            };
        }
        let trace = trace_formats::text::parse(&(text + "end\nall drain q\nall done\n")).unwrap();
        let [fast, plain] = [false, true].map(|plain| {
            let mut options = Options::default();
            options.plain = plain;
            let findings = analyze(&trace, &options).findings;
            findings
                .into_iter()
                .flat_map(|finding| finding.sites)
                .map(|mention| mention.site.line)
                .collect::<Vec<_>>()
        });
        assert!(fast.contains(&Some(10 + 7 * flawed)), "{flawed}: {fast:?}");
        assert_eq!(fast, plain);
    }
}
