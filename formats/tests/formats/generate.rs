//! Random traces that use the whole model, with awkward names and numbers. They need not make
//! sense.

use fastrand::Rng;
use trace_formats::*;
use trace_formats::{Misused, Promise, Related};

use crate::plain::{PlainGroup, PlainStep, PlainTrace};

/// A trace whose streams have up to `steps` steps each.
pub fn trace(seed: u64, steps: usize) -> PlainTrace {
    let mut dice = Dice(Rng::with_seed(seed));
    let groups = (0..dice.0.usize(1..4)).map(|index| dice.group(index, steps)).collect();
    PlainTrace { header: dice.header(), groups }
}

struct Dice(Rng);

const SCOPES: [Scope; 5] =
    [Scope::Domain, Scope::Cluster, Scope::Device, Scope::System, Scope::Group];

impl Dice {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.bool().then(|| make(self))
    }

    fn some<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.0.usize(..=most)).map(|_| make(self)).collect()
    }

    fn wide(&mut self) -> u64 {
        let any = self.0.u64(..) >> self.0.u32(..64);
        self.pick(&[0, 1, u64::MAX, any, any])
    }

    fn number(&mut self) -> u32 {
        self.wide() as u32
    }

    /// An entry of a table. They all have at least three.
    fn id(&mut self) -> u32 {
        self.0.u32(..3)
    }

    fn text(&mut self) -> String {
        let words = [
            "", "all", "end", "write", "read", "stuck", "none", "w", "w_1", "7", "a b", "a=b", "é",
            "x-y",
        ];
        let marks = [
            "",
            "",
            "",
            "",
            "\"",
            "\\",
            "#",
            "\n",
            "\r",
            "\t",
            "\u{1b}[0m",
            "\u{85}",
            "..",
            "\u{2028}",
            "😀",
        ];
        self.pick(&words).to_owned() + self.pick(&marks)
    }

    fn header(&mut self) -> Header {
        let mut header = Header::new(self.text());
        let Header { target, kernel, file, schedule, vocabulary, knows, .. } = &mut header;
        let Vocabulary { barrier, group_barrier, lane_barrier, proxy_fence, .. } = vocabulary;
        for text in
            [target, kernel, file, schedule, barrier, group_barrier, lane_barrier, proxy_fence]
        {
            *text = self.maybe(Self::text);
        }
        let Vocabulary { release, acquire, private_acquire, device_scope, unpromised, .. } =
            vocabulary;
        for text in [release, acquire, private_acquire, device_scope, unpromised] {
            *text = self.maybe(Self::text);
        }
        for known in [
            &mut knows.synchronisation,
            &mut knows.accesses,
            &mut knows.returns,
            &mut knows.completions,
        ] {
            *known = self.0.bool();
        }
        for list in [&mut header.gaps, &mut header.unchecked, &mut header.assumptions] {
            *list = self.some(2, Self::text);
        }
        header.launched_groups = self.maybe(Self::wide);
        header.checked_groups = self.maybe(Self::wide);
        header.compared_groups = self.maybe(Self::wide);
        header.global_sites = self.maybe(Self::wide);
        header.checked_global_sites = self.maybe(Self::wide);
        let checkable =
            |dice: &mut Self| trace_formats::Checkable::new(dice.number(), dice.number());
        header.checkable = self.maybe(|dice| dice.some(2, checkable));
        let unreached = |dice: &mut Self| {
            trace_formats::Unreached::new(dice.text(), dice.maybe(Self::text), dice.text())
        };
        header.unreached = self.maybe(|dice| dice.some(2, unreached));
        header.time = self.maybe(|dice| {
            let mut time = TimeBase::default();
            time.modelled = dice.0.bool();
            time.hertz = dice.maybe(Self::wide);
            time
        });
        header
    }

    fn group(&mut self, index: usize, steps: usize) -> PlainGroup {
        let tables = self.tables(index);
        let mut stream =
            |agent: &Agent| (self.some(steps, |dice| dice.step(&tables, agent.lanes)), true);
        let streams = tables.agents.iter().map(&mut stream).collect();
        PlainGroup { streams, timings: (self.some(steps, Self::timing), true), tables }
    }

    fn tables(&mut self, index: usize) -> Group {
        let mut group = Group::new(format!("{index}{}", self.text()));
        for _ in 0..3 {
            let mut agent = Agent::new(self.text(), self.pick(&[1, 5, 32, 64]));
            agent.independent_lanes = self.0.bool();
            agent.domain = self.number();
            agent.cluster = self.number();
            agent.device = self.number();
            agent.feeds = self.maybe(|_| AgentId(0));
            group.add_agent(agent);
            let mut memory = Memory::new(self.text(), self.0.u32(..=limits::MEMORY_BYTES));
            memory.owner = self.maybe(Self::number);
            memory.window = self.maybe(|dice| Window::new(dice.wide(), dice.number()));
            memory.unit = self.maybe(Self::text);
            memory.unit_bits = self.number();
            memory.remedy = self.maybe(Self::text);
            memory.tolerance = self.maybe(Self::text);
            group.add_memory(memory);
            let mut queue = Queue::new(self.text());
            queue.wait = self.maybe(Self::text);
            queue.atomic_wait = self.maybe(Self::text);
            queue.in_order = self.0.bool();
            queue.shared = self.0.bool();
            group.add_queue(queue);
            let mut site = Site::new(self.text());
            site.line = self.maybe(Self::number);
            site.source = self.some(2, Self::frame);
            site.instruction = self.maybe(Self::number);
            site.polls = self.0.bool();
            site.guards = self.0.bool();
            site.aligned = self.0.bool();
            site.may_be_atomic = self.0.bool();
            site.passes_allocation = self.0.bool();
            group.add_site(site);
            group.add_text(self.text());
        }
        for kind in self.kinds() {
            let mut object = Object::new(self.text(), kind);
            object.owner = self.maybe(Self::number);
            if matches!(object.kind, ObjectKind::Flag { .. }) {
                object.word =
                    group.memories[1].window.map(|_| Word::new(MemoryId(1), self.number()));
            }
            group.add_object(object);
        }
        group
    }

    fn frame(&mut self) -> Frame {
        let mut frame = Frame::new(self.text(), self.number());
        frame.function = self.maybe(Self::text);
        frame.text = self.maybe(Self::text);
        frame
    }

    fn kinds(&mut self) -> [ObjectKind; 7] {
        [
            ObjectKind::Barrier { members: self.some(3, |dice| AgentId(dice.id())) },
            ObjectKind::PhaseBarrier { count: self.maybe(Self::number) },
            ObjectKind::Semaphore {
                value: self.number(),
                max: self.maybe(Self::number),
                ceiling: self.number(),
            },
            ObjectKind::CircularBuffer {
                pages: self.maybe(Self::number),
                start: self.number(),
                counter_bits: self.0.u32(1..=32),
            },
            ObjectKind::Mailbox { capacity: self.number() },
            ObjectKind::Mutex,
            ObjectKind::Flag { value: self.maybe(Self::wide) },
        ]
    }

    fn timing(&mut self) -> Timing {
        use Activity::*;
        let object = ObjectId(self.id());
        let queue = QueueId(self.id());
        let total = Total { count: self.number() };
        let activity = self.pick(&[
            Run,
            Wait(object),
            Signal(object),
            Meet(object),
            Drain(queue),
            Stall,
            Zone,
            total,
        ]);
        Timing::new(
            AgentId(self.id()),
            SiteId(self.id()),
            activity,
            self.wide(),
            self.maybe(Self::wide),
        )
    }

    fn step(&mut self, tables: &Group, lanes: u32) -> PlainStep {
        if self.0.bool() {
            let access = self.access(lanes);
            let digests =
                self.maybe(|dice| access.footprint.spans().iter().map(|_| dice.number()).collect());
            return PlainStep::Access(access, digests);
        }
        let event = self.event(tables);
        let is_transfer = matches!(event.op, Op::Transfer { .. });
        let accesses =
            [(); 2].map(|()| self.maybe(|dice| dice.access(lanes)).filter(|_| is_transfer));
        PlainStep::Event(event, self.maybe(Self::number), accesses)
    }

    fn footprint(&mut self, lanes: u32) -> Footprint {
        let runs = self.some(3, |dice| {
            let first = dice.0.u32(..lanes);
            let offset = dice.number();
            let stride = dice.pick(&[0, 4, -16, 1 << 30]);
            let end = dice.0.u32(first..=lanes);
            let bytes = dice.pick(&[1, 16, limits::MEMORY_BYTES]);
            let start =
                move |lane: u32| offset.wrapping_add_signed((lane as i32).wrapping_mul(stride));
            (first..end).map(move |lane| Span::new(lane as u8, start(lane), bytes))
        });
        runs.into_iter().flatten().collect()
    }

    fn access(&mut self, lanes: u32) -> Access {
        use Strength::*;
        let kind = self.pick(&[AccessKind::Read, AccessKind::Write]);
        let mut access = Access::new(
            SiteId(self.id()),
            kind,
            MemoryId(self.id()),
            self.number(),
            self.footprint(lanes),
        );
        access.lanes = self.maybe(Self::wide).map_or(access.lanes, Lanes);
        access.queue = self.maybe(Self::id).map(QueueId);
        let atomic = Atomic(self.pick(&SCOPES));
        access.strength = self.pick(&[Plain, Volatile, atomic, atomic]);
        access.route = {
            use Route::*;
            self.pick(&[Cached, Bypassing, Incoherent, Private, Dirty])
        };
        access.async_proxy = self.0.bool();
        access.collective = self.0.bool();
        access.scattered = self.0.bool();
        access
    }

    fn event(&mut self, tables: &Group) -> Event {
        let mut event = Event::new(SiteId(self.id()), self.op());
        event.lanes = Lanes(self.wide());
        event.order =
            self.pick(&[Order::Relaxed, Order::Acquire, Order::Release, Order::AcquireRelease]);
        event.scope = self.pick(&SCOPES);
        event.carries = self.maybe(Self::id).map(QueueId);
        event.promise = self.pick(&[Promise::All, Promise::OwnMemory, Promise::Nothing]);
        let may_return = !matches!(event.op, Op::Request { .. });
        event.returned = !event.op.can_block() || may_return && self.0.bool();
        while tables.validate_event(&event, 0).is_err() {
            event.object = Some(ObjectId(self.0.u32(..tables.objects.len() as u32)));
        }
        event
    }

    fn op(&mut self) -> Op {
        let a = self.number();
        let b = self.number();
        let wide = self.wide();
        let on = self.0.bool();
        let expected = self.maybe(Self::number);
        let value = self.maybe(Self::wide);
        let queue = QueueId(self.id());
        let site = SiteId(self.id());
        let text = TextId(self.id());
        let phase = self.pick(&[Phase::Parity(on), Phase::Token(a)]);
        let until = {
            use Until::*;
            self.pick(&[Any, AtLeast(wide), AtMost(wide), Equal(wide), Not(wide), Room(a)])
        };
        let of = {
            use Misused::*;
            self.pick(&[Instruction, Mask, Lane, Barrier, Fence, Value, Variable, Counter, Request])
        };
        let other = TextId(self.id());
        let related = self.maybe(Self::id).map(|label| Related::new(site, TextId(label)));
        self.pick(&[
            Op::Drain { queue, pending: a },
            Op::Misuse { of, what: text, remedy: other, related, tolerated: on },
            Op::Request { resource: text, wanted: other, found: text, remedy: other },
            Op::SyncLanes,
            Op::Converge,
            Op::Exchange { load: site },
            Op::Fence,
            Op::ProxyFence,
            Op::Arrive { expected },
            Op::Await,
            Op::Meet { expected },
            Op::Init { value: a, depth: b },
            Op::Invalidate,
            Op::Signal { count: a, bytes: b as i32, leave: on },
            Op::Transfer { bytes: a, write: None, read: None },
            Op::WaitPhase { phase, origin: value.map(|value| Origin::new(site, value)) },
            Op::Post { count: a },
            Op::Get { count: a },
            Op::Wait { until, seen: value },
            Op::Send,
            Op::Receive,
            Op::Lock,
            Op::Unlock,
            Op::Store { value },
            Op::Update { value },
            Op::TouchRegister { register: text, owner: site, queue, write: on },
            Op::Diverge { absent: Lanes(wide), at: site },
            Op::Tally { given: a, taken: b },
            Op::WriteBack,
            Op::Settle { queue },
            Op::InvalidateCache,
            Op::Overrun {
                buffer: text,
                offset: wide as i64,
                size: a.into(),
                element_bytes: b as u16,
                write: on,
            },
            Op::ReadUnwritten { buffer: text, offset: wide, element_bytes: b as u16 },
            Op::CannotStart { needed: wide, room: a.into(), certain: on },
            Op::Exit,
            Op::Unknown { reason: text },
            Op::Lost { records: wide },
        ])
    }
}
