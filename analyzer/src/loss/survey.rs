//! Reads every stream of a group once, and counts what survives of each agent's use of each object.

use std::collections::BTreeMap;

use trace_formats::{AccessId, AccessKind, AgentId, Event, ObjectId, ObjectKind, Op, Step, Until};

use crate::cursor::Streams;
use crate::draft::{Names, Point};
use crate::objects::{Operation, is_odd};

/// What an agent gave to an object and took from it, modulo 2^32, as [`Op::Tally`] counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub given: u32,
    pub taken: u32,
}

/// One agent's use of one object.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// Inside the window. An initialisation is left out.
    pub surviving: Counts,
    /// In the whole run, if that is known.
    pub total: Option<Counts>,
    /// Its first and last operation in the window that changes the object.
    pub first: Option<Operation>,
    pub last: Option<Operation>,
    /// Where its tally stands.
    pub tally: Option<Point>,
    /// The parity of its first wait for a phase, returned or not.
    pub first_parity: Option<bool>,
    /// Its waits for phases do not alternate in parity, so they do not take each phase in turn.
    pub repeats_parity: bool,
    /// It is stuck in a [`Op::Meet`], whose arrival `surviving` includes.
    pub is_meeting: bool,
    pub has_transfers: bool,
    /// The least that it gave between two of its waits, of any object, where it gave anything.
    pub least_burst: Option<u32>,
    /// The first thing that it does to memory after its last wait on the object is a write.
    pub writes_after_wait: bool,
}

/// What the streams show of one object.
#[derive(Clone, Debug, Default)]
pub struct ObjectUse {
    pub users: BTreeMap<AgentId, Usage>,
    /// The value and depth of a surviving initialisation.
    pub init: Option<(u32, u32)>,
    /// It starts afresh or changes its count during the run, so totals do not give its state.
    pub is_restarted: bool,
    /// The lanes that complete a generation, if arrivals give a count.
    pub expected: Option<u32>,
    /// Somebody waits for room in it.
    pub has_room_wait: bool,
    /// Somebody waits for a value that a get can bring about.
    pub has_wait_for_gets: bool,
    /// Somebody polls it for an amount that only the polled counter shows.
    pub has_open_poll: bool,
}

/// The outline of one agent's stream.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub losses: u32,
    /// The position at which its window starts.
    pub start: u32,
    pub has_tallies: bool,
    pub exit: Option<Point>,
    /// Its waits that never returned.
    pub stuck: Vec<Operation>,
}

impl Outline {
    /// An agent that is still running may be between a record and the update of its tally.
    pub fn is_at_rest(&self) -> bool {
        self.exit.is_some() || !self.stuck.is_empty()
    }

    fn has_totals(&self) -> bool {
        self.losses == 0 || self.has_tallies
    }
}

#[derive(Debug)]
pub struct Survey<'a> {
    pub names: Names<'a>,
    pub agents: Vec<Outline>,
    pub objects: BTreeMap<ObjectId, ObjectUse>,
}

impl<'a> Survey<'a> {
    /// Nothing if a stream is damaged, which the replay reports.
    pub fn new(streams: Streams<'a>) -> Option<Self> {
        let mut survey =
            Self { names: streams.names, agents: Vec::new(), objects: BTreeMap::new() };
        for agent in streams.names.agent_ids() {
            let mut reader = Reader::default();
            let mut cursor = streams.cursor(agent);
            while cursor.refill().ok()? {
                if cursor.batch.forgets() {
                    reader.kinds.clear();
                }
                reader.kinds.extend(cursor.batch.definitions().iter().map(|access| access.kind));
                while let Some(step) = cursor.batch.next_step().ok()? {
                    match step {
                        Step::Event(&event, _) => reader.read(agent, event, &mut survey.objects),
                        Step::Accesses(&[id, ..]) | Step::Store(AccessId(id), _) => {
                            reader.access(id)
                        }
                        _ => {}
                    }
                }
            }
            for (object, mut usage) in reader.uses {
                if reader.outline.losses == 0 {
                    let init = reader.init_values.get(&object).copied().unwrap_or(0);
                    let given = usage.surviving.given.wrapping_add(init);
                    usage.total = Some(Counts { given, ..usage.surviving });
                }
                survey.objects.entry(object).or_default().users.insert(agent, usage);
            }
            survey.agents.push(reader.outline);
        }
        Some(survey)
    }

    pub fn kind(&self, object: ObjectId) -> &'a ObjectKind {
        &self.names.group.objects[object.index()].kind
    }

    pub fn have_all_exited(&self) -> bool {
        self.agents.iter().all(|agent| agent.exit.is_some())
    }

    /// Whether everything that was done to the object is counted. An agent with no tallies may
    /// have used it in its lost records alone.
    pub fn has_totals(&self, object: &ObjectUse) -> bool {
        self.agents.iter().all(Outline::has_totals)
            && object.users.values().all(|usage| usage.total.is_some())
            && !object.is_restarted
    }

    /// The value that a semaphore, buffer or mailbox was given to start with.
    pub fn initial_value(&self, id: ObjectId, object: &ObjectUse) -> i64 {
        match *self.kind(id) {
            ObjectKind::Semaphore { value, .. } => object.init.map_or(value, |init| init.0).into(),
            _ => 0,
        }
    }

    /// Its depth, if that was declared or its initialisation survives.
    pub fn depth(&self, id: ObjectId, object: &ObjectUse) -> Option<u32> {
        let declared = match *self.kind(id) {
            ObjectKind::Semaphore { max, .. } => max,
            ObjectKind::CircularBuffer { pages, .. } => pages,
            ObjectKind::PhaseBarrier { count } => count,
            ObjectKind::Mailbox { capacity } => Some(capacity),
            _ => None,
        };
        object.init.map(|init| init.1).or(declared)
    }

    /// What all agents together gave and took, less the value of a surviving initialisation.
    pub fn totals(&self, object: &ObjectUse) -> Option<Counts> {
        let sum = object.sum(|usage| usage.total.unwrap_or_default());
        let given = sum.given.wrapping_sub(object.init.map_or(0, |init| init.0));
        self.has_totals(object).then_some(Counts { given, ..sum })
    }
}

impl Counts {
    /// Given less taken. It is right across a wrap, as long as the two are within 2^31.
    pub fn surplus(self) -> i64 {
        (self.given.wrapping_sub(self.taken) as i32).into()
    }
}

impl ObjectUse {
    pub fn sum(&self, counts: impl Fn(&Usage) -> Counts) -> Counts {
        self.users.values().map(counts).fold(Counts::default(), |sum, one| Counts {
            given: sum.given.wrapping_add(one.given),
            taken: sum.taken.wrapping_add(one.taken),
        })
    }

    /// The agents whose counts `plays` accepts.
    pub fn agents(&self, plays: impl Fn(Counts) -> bool) -> Vec<AgentId> {
        let users = self.users.iter().filter(|(_, usage)| plays(usage.known()));
        users.map(|(&agent, _)| agent).collect()
    }
}

impl Usage {
    /// The totals, or else what survives.
    pub fn known(&self) -> Counts {
        self.total.unwrap_or(self.surviving)
    }

    /// Its arrivals at a counting barrier. A run that is killed may lack the tally of the last.
    pub fn arrivals(&self) -> u32 {
        let Counts { given, taken } = self.known();
        given.max(taken.saturating_add(self.is_meeting.into()))
    }
}

/// What an event adds to its agent's tally, an initialisation apart.
pub fn counts_of(event: &Event) -> Counts {
    let given = match event.op {
        Op::Meet { .. } => 1,
        _ if !event.returned => 0,
        Op::Post { count } | Op::Signal { count, .. } => count,
        Op::Arrive { .. } | Op::Send | Op::Unlock | Op::Store { .. } | Op::Update { .. } => 1,
        _ => 0,
    };
    let taken = match event.op {
        _ if !event.returned => 0,
        Op::Get { count } => count,
        Op::Meet { .. } | Op::Await | Op::WaitPhase { .. } | Op::Receive | Op::Lock => 1,
        _ => 0,
    };
    Counts { given, taken }
}

/// The survey of one stream, under way.
#[derive(Default)]
struct Reader {
    outline: Outline,
    position: u32,
    uses: BTreeMap<ObjectId, Usage>,
    init_values: BTreeMap<ObjectId, u32>,
    /// The kind of each access that the stream has defined.
    kinds: Vec<AccessKind>,
    /// The phase barrier of the last wait, until an access follows it.
    awaited: Option<ObjectId>,
    /// What it has given since its last wait. It is unknown before the first wait of a window.
    bursts: Option<BTreeMap<ObjectId, u32>>,
}

impl Reader {
    fn access(&mut self, id: u32) {
        if let Some(usage) = self.awaited.take().and_then(|object| self.uses.get_mut(&object)) {
            usage.writes_after_wait = self.kinds.get(id as usize) == Some(&AccessKind::Write);
        }
    }

    fn count_burst(&mut self, event: &Event) {
        if matches!(event.op, Op::Lost { .. }) {
            self.bursts = None;
        } else if event.op.can_block() && event.object.is_some() {
            for (object, burst) in self.bursts.replace(BTreeMap::new()).into_iter().flatten() {
                let least = &mut self.uses.entry(object).or_default().least_burst;
                *least = Some(least.map_or(burst, |least| least.min(burst)));
            }
        } else if let Op::Signal { count: count @ 1.., .. } = event.op
            && let (Some(bursts), Some(object)) = (&mut self.bursts, event.object)
        {
            let burst = bursts.entry(object).or_default();
            *burst = burst.saturating_add(count);
        }
    }

    fn read(&mut self, agent: AgentId, event: Event, objects: &mut BTreeMap<ObjectId, ObjectUse>) {
        let point = Point { agent, site: event.site, position: self.position };
        let operation = Operation { point, event, ticketed: false };
        if !event.returned {
            self.outline.stuck.push(operation);
        }
        self.count_burst(&event);
        match (event.op, event.object) {
            (Op::Exit, _) => self.outline.exit = Some(point),
            (Op::Lost { .. }, _) => {
                let losses = self.outline.losses + 1;
                self.outline = Outline { losses, start: self.position, ..Outline::default() };
                self.uses.values_mut().for_each(|usage| *usage = Usage::default());
            }
            (Op::Tally { given, taken }, Some(object)) => {
                self.outline.has_tallies = true;
                let usage = self.uses.entry(object).or_default();
                usage.total = Some(Counts { given, taken });
                usage.tally = Some(point);
            }
            (op, Some(object)) => {
                match op {
                    Op::Init { value, .. } => _ = self.init_values.insert(object, value),
                    Op::WaitPhase { .. } => self.awaited = Some(object),
                    Op::Transfer { write: Some(id), .. } => self.access(id.0),
                    _ => {}
                }
                objects.entry(object).or_default().note(op);
                self.uses.entry(object).or_default().note(operation);
                self.position = self.position.saturating_add(event.returned.into());
            }
            _ => {}
        }
    }
}

impl ObjectUse {
    fn note(&mut self, op: Op) {
        match op {
            Op::Init { value, depth } => {
                self.is_restarted |= self.init.is_some();
                self.init = Some((value, depth));
            }
            Op::Signal { leave, .. } => self.is_restarted |= leave,
            Op::Arrive { expected } | Op::Meet { expected } => self.expected = expected,
            Op::Wait { until, .. } => {
                self.has_room_wait |= matches!(until, Until::Room(_));
                self.has_wait_for_gets |= !matches!(until, Until::AtLeast(_) | Until::Not(0));
                self.has_open_poll |= matches!(until, Until::AtLeast(0) | Until::Room(0));
            }
            _ => {}
        }
    }
}

impl Usage {
    fn note(&mut self, operation: Operation) {
        let event = &operation.event;
        match event.op {
            Op::WaitPhase { phase, .. } => {
                let first = *self.first_parity.get_or_insert(is_odd(phase));
                let due = first != (self.surviving.taken % 2 == 1);
                self.repeats_parity |= is_odd(phase) != due;
                self.writes_after_wait = false;
            }
            Op::Meet { .. } => self.is_meeting = !event.returned,
            Op::Transfer { .. } => self.has_transfers = true,
            _ => {}
        }
        let is_change = crate::objects::changes_state(&event.op)
            && !matches!(event.op, Op::Init { .. } | Op::Invalidate | Op::Transfer { .. });
        if is_change && event.returned {
            self.first.get_or_insert(operation);
            self.last = Some(operation);
        }
        let counts = counts_of(event);
        self.surviving.given = self.surviving.given.wrapping_add(counts.given);
        self.surviving.taken = self.surviving.taken.wrapping_add(counts.taken);
    }
}
