//! Steps: the lines that start with an agent.

use rustc_hash::FxHashMap;

use super::access::{self, KINDS, LaneChoice, SCOPES};
use super::closes_stream;
use super::line::{Arguments, Line, Result, Word, shown, suggestion};
use super::names::Names;
use crate::{
    Access, AccessKind, Activity, AgentId, Event, GroupWriter, Lanes, ObjectId, ObjectKind, Op,
};
use crate::{Misused, Promise, Related};
use crate::{Order, Origin, Phase, Site, SiteId, TextId, Timing, Until, limits};

pub const ORDERS: [(&str, Order); 4] = [
    ("relaxed", Order::Relaxed),
    ("acquire", Order::Acquire),
    ("release", Order::Release),
    ("acquire-release", Order::AcquireRelease),
];

pub const PROMISES: [(&str, Promise); 3] =
    [("all", Promise::All), ("own-memory", Promise::OwnMemory), ("nothing", Promise::Nothing)];

pub const MISUSED: [(&str, Misused); 10] = [
    ("instruction", Misused::Instruction),
    ("mask", Misused::Mask),
    ("lane", Misused::Lane),
    ("barrier", Misused::Barrier),
    ("fence", Misused::Fence),
    ("value", Misused::Value),
    ("variable", Misused::Variable),
    ("counter", Misused::Counter),
    ("register", Misused::Register),
    ("request", Misused::Request),
];

const ON_OBJECTS: &str = "arrive await meet init invalidate signal transfer wait post get send \
    receive lock unlock store update tally";
const OTHERS: &str = "read write drain sync-lanes fence proxy-fence touch-register diverge done \
    converge exchange exit unknown lost running time write-back settle invalidate-cache overrun \
    read-unwritten cannot-start misuse request";

/// How much of its line a site holds.
const QUOTED_BYTES: usize = 1 << 16;

/// Writes the steps of one group.
pub struct Steps<'a> {
    pub writer: GroupWriter<'a>,
    pub names: Names,
    /// The site that each line has been given.
    line_sites: FxHashMap<u32, SiteId>,
    /// The sites that later lines share, by their first words.
    shared_sites: FxHashMap<String, SiteId>,
    quoted_texts: FxHashMap<String, TextId>,
    /// For each agent, whether its stream so far says how it ends.
    closed: Vec<bool>,
}

impl<'a> Steps<'a> {
    pub fn new(writer: GroupWriter<'a>, names: Names) -> Self {
        let closed = vec![false; writer.group().agents.len()];
        Self {
            writer,
            names,
            line_sites: FxHashMap::default(),
            shared_sites: FxHashMap::default(),
            quoted_texts: FxHashMap::default(),
            closed,
        }
    }

    /// Performs `line` for one agent, and returns how many spans it touched.
    pub fn step(&mut self, line: &Line, agent: AgentId) -> Result<usize> {
        let mut arguments = line.arguments();
        let verb = arguments.operand("an operation")?;
        let spans = match verb.value.as_ref() {
            "read" | "write" => self.access(line, agent, verb.choose(&KINDS)?, &mut arguments)?,
            "time" => self.timing(line, agent, &mut arguments).map(|()| 0)?,
            "running" => {
                self.closed[agent.index()] = true;
                0
            }
            _ => self.event(line, agent, verb, &mut arguments)?,
        };
        arguments.finish().map(|()| spans)
    }

    /// Ends the group. An agent whose stream does not say how it ends exits at line `last_line`.
    pub fn finish(mut self, last_line: u32) -> std::io::Result<()> {
        if self.closed.contains(&false) {
            let site = self
                .writer
                .add_site(Site { line: Some(last_line), ..Site::new("(end of the group)") });
            for agent in (0..self.closed.len()).filter(|&agent| !self.closed[agent]) {
                self.writer.event(AgentId(agent as u32), &Event::new(site, Op::Exit));
            }
        }
        self.writer.finish()
    }

    /// The site that `at=` names, or else the line's own.
    fn site(&mut self, line: &Line, arguments: &mut Arguments) -> Result<SiteId> {
        if let Some(word) = arguments.option("at") {
            return self.names.site(word);
        }
        let label = arguments.option("label");
        if let Some(&site) = self.line_sites.get(&line.number) {
            return Ok(site);
        }
        if label.is_none() && self.line_sites.len() >= limits::LINE_SITES && self.can_share(line) {
            return self.shared_site(line);
        }
        let statement = line.statement();
        let site =
            self.add_site(line, &statement[..statement.floor_char_boundary(QUOTED_BYTES)])?;
        self.line_sites.insert(line.number, site);
        label.map_or(Ok(()), |word| self.names.sites.declare(word, &word.value, site))?;
        Ok(site)
    }

    /// Two stores of one site are judged more mildly than two of different sites. So stores share
    /// one only if a single thread makes them, each complete before the next.
    fn can_share(&self, line: &Line) -> bool {
        let agent = self.names.agents.lookup(line.keyword());
        let is_one_thread =
            agent.is_some_and(|it| !self.writer.group().agents[it.index()].independent_lanes);
        let is_queued = line.words.iter().any(|word| word.key == Some("queue"));
        let stores = line.words[1..].iter().any(|word| word.bare() == Some("write"));
        !stores || is_one_thread && !is_queued && line.words[1].bare() == Some("write")
    }

    fn shared_site(&mut self, line: &Line) -> Result<SiteId> {
        let words: Vec<_> = line.words.iter().take(3).map_while(Word::bare).collect();
        let words = words.join(" ");
        if let Some(&site) = self.shared_sites.get(&words) {
            return Ok(site);
        }
        let site =
            self.add_site(line, &format!("{words} ... (this line, or a later one like it)"))?;
        self.shared_sites.insert(words, site);
        Ok(site)
    }

    fn add_site(&mut self, line: &Line, text: &str) -> Result<SiteId> {
        let limit = limits::TABLE_ENTRIES;
        if self.writer.group().sites.len() >= limit - 1 {
            let advice = "declare sites and name them with `at=`";
            return Err(line.error(format!("one site too many; the limit is {limit}, so {advice}")));
        }
        Ok(self.writer.add_site(Site { line: Some(line.number), ..Site::new(text) }))
    }

    /// A text in quotes, or the name of a declared one.
    fn text(&mut self, word: &Word) -> TextId {
        if let Some(&text) = self.names.texts.lookup(&word.value).filter(|_| !word.quoted) {
            return text;
        }
        let entry = self.quoted_texts.entry(word.value.to_string());
        *entry.or_insert_with_key(|text| self.writer.add_text(text.as_str()))
    }

    fn number<T: TryFrom<i128>>(
        &self,
        arguments: &mut Arguments,
        key: &'static str,
    ) -> Result<Option<T>> {
        self.names.variables.option(arguments, key)
    }

    fn lane_choice(&self, agent: AgentId, running: Lanes) -> LaneChoice {
        LaneChoice::of_agent(self.writer.group().agents[agent.index()].lanes, running)
    }

    fn check_access(&self, line: &Line, agent: AgentId, access: &Access) -> Result<usize> {
        self.writer
            .group()
            .validate_access(agent, access)
            .map_err(|problem| line.error(problem))?;
        Ok(access.footprint.spans().len())
    }

    fn access(
        &mut self,
        line: &Line,
        agent: AgentId,
        kind: AccessKind,
        arguments: &mut Arguments,
    ) -> Result<usize> {
        let mut access =
            access::read(arguments, &self.names, kind, self.lane_choice(agent, Lanes::ALL))?;
        access.site = self.site(line, arguments)?;
        let digests = access::digests(arguments, &self.names.variables, &access.footprint)?;
        let spans = self.check_access(line, agent, &access)?;
        let id = self.writer.define(agent, access);
        match digests {
            Some(digests) => self.writer.store(agent, id, &digests),
            None => self.writer.access(agent, id),
        }
        self.closed[agent.index()] = false;
        Ok(spans)
    }

    fn timing(&mut self, line: &Line, agent: AgentId, arguments: &mut Arguments) -> Result<()> {
        let word = arguments.operand("an activity")?;
        let activity = match word.value.as_ref() {
            "run" => Activity::Run,
            "wait" => Activity::Wait(self.names.object(arguments)?),
            "signal" => Activity::Signal(self.names.object(arguments)?),
            "meet" => Activity::Meet(self.names.object(arguments)?),
            "drain" => Activity::Drain(self.names.queue(arguments.operand("a queue")?)?),
            "stall" => Activity::Stall,
            "zone" => Activity::Zone,
            "clock-step" => Activity::ClockStep,
            "total" => Activity::Total {
                count: self.names.variables.number(arguments.required("count")?)?,
            },
            other => {
                let expected = "run, wait, signal, meet, drain, stall, zone, total or clock-step";
                return Err(word.error(format!("found {}; expected {expected}", shown(other))));
            }
        };
        let begin = self.names.variables.number(arguments.required("begin")?)?;
        let cycles = self.number(arguments, "cycles")?;
        let site = self.site(line, arguments)?;
        self.writer.timing(Timing::new(agent, site, activity, begin, cycles));
        Ok(())
    }

    fn event(
        &mut self,
        line: &Line,
        agent: AgentId,
        verb: &Word,
        arguments: &mut Arguments,
    ) -> Result<usize> {
        let name = verb.value.as_ref();
        let on_object = ON_OBJECTS.split(' ').any(|known| known == name);
        let object = on_object.then(|| self.names.object(arguments)).transpose()?;
        let clauses: Vec<_> =
            std::iter::from_fn(|| (name == "transfer").then(|| arguments.last_clause())?).collect();
        let op = match object {
            Some(object) => self.object_op(name, object, arguments)?,
            None => self.plain_op(verb, arguments)?,
        };
        let mut event = Event { object, ..Event::new(self.site(line, arguments)?, op) };
        self.event_options(&mut event, arguments)?;
        let spans = if name == "transfer" {
            self.transfer(line, agent, &mut event, arguments, clauses)?
        } else {
            0
        };
        self.writer
            .group()
            .validate_event(&event, usize::MAX)
            .map_err(|problem| verb.error(problem))?;
        match self.number(arguments, "ticket")? {
            Some(ticket) => self.writer.event_with_ticket(agent, &event, Some(ticket)),
            None if object.is_some_and(|object| self.names.ordered.contains(&object)) => {
                self.writer.event_in_order(agent, &event);
            }
            None => self.writer.event(agent, &event),
        }
        self.closed[agent.index()] = closes_stream(&event);
        Ok(spans)
    }

    fn event_options(&self, event: &mut Event, arguments: &mut Arguments) -> Result<()> {
        event.lanes = self.names.variables.lanes_option(arguments, "lanes")?.unwrap_or(event.lanes);
        event.order =
            arguments.option("order").map_or(Ok(event.order), |word| word.choose(&ORDERS))?;
        event.scope =
            arguments.option("scope").map_or(Ok(event.scope), |word| word.choose(&SCOPES))?;
        event.carries =
            arguments.option("carries").map(|word| self.names.queue(word)).transpose()?;
        event.promise =
            arguments.option("promise").map_or(Ok(event.promise), |word| word.choose(&PROMISES))?;
        event.returned = !arguments.switch("stuck");
        Ok(())
    }

    /// Completes a transfer from its `write` and `read` clauses, and returns how many spans they
    /// have.
    fn transfer(
        &mut self,
        line: &Line,
        agent: AgentId,
        event: &mut Event,
        arguments: &mut Arguments,
        clauses: Vec<Arguments>,
    ) -> Result<usize> {
        let mut write = None;
        let mut read = None;
        let mut spans = 0;
        let mut covered = None;
        for mut clause in clauses.into_iter().rev() {
            let word = clause.operand("`read` or `write`")?;
            let role = word.choose(&KINDS)?;
            let kind = clause.option("kind").map_or(Ok(role), |word| word.choose(&KINDS))?;
            let mut access =
                access::read(&mut clause, &self.names, kind, self.lane_choice(agent, event.lanes))?;
            access.site =
                clause.option("at").map_or(Ok(event.site), |word| self.names.site(word))?;
            clause.finish()?;
            spans += self.check_access(line, agent, &access)?;
            covered.get_or_insert(
                access.footprint.spans().iter().map(|span| i128::from(span.bytes)).sum(),
            );
            let slot = if role == AccessKind::Write { &mut write } else { &mut read };
            if slot.replace(self.writer.define(agent, access)).is_some() {
                return Err(word.error(format!("`{}` is given twice", word.value)));
            }
        }
        let bytes = self
            .number(arguments, "bytes")?
            .or(covered.and_then(|bytes: i128| bytes.try_into().ok()));
        event.op = Op::Transfer {
            bytes: bytes.ok_or_else(|| arguments.missing("`bytes=`"))?,
            write,
            read,
        };
        Ok(spans)
    }

    fn plain_op(&mut self, verb: &Word, arguments: &mut Arguments) -> Result<Op> {
        Ok(match verb.value.as_ref() {
            "drain" => Op::Drain {
                queue: self.names.queue(arguments.operand("a queue")?)?,
                pending: self.number(arguments, "pending")?.unwrap_or(0),
            },
            "sync-lanes" => Op::SyncLanes,
            "converge" => Op::Converge,
            "exchange" => Op::Exchange { load: self.names.site(arguments.required("load")?)? },
            "fence" => Op::Fence,
            "proxy-fence" => Op::ProxyFence,
            "touch-register" => Op::TouchRegister {
                register: self.text(arguments.operand("a register")?),
                owner: self.names.site(arguments.required("owner")?)?,
                queue: self.names.queue(arguments.required("queue")?)?,
                write: arguments.switch("write"),
            },
            "diverge" => {
                let absent = arguments.required("absent")?;
                let absent = self.names.variables.lanes(absent, &absent.value)?;
                Op::Diverge { absent, at: self.names.site(arguments.required("other")?)? }
            }
            "write-back" => Op::WriteBack,
            "settle" => Op::Settle { queue: self.names.queue(arguments.operand("a queue")?)? },
            "invalidate-cache" => Op::InvalidateCache,
            "overrun" => Op::Overrun {
                buffer: self.text(arguments.operand("a buffer")?),
                offset: self.names.variables.number(arguments.required("offset")?)?,
                size: self.names.variables.number(arguments.required("size")?)?,
                element_bytes: self.number(arguments, "element")?.unwrap_or(0),
                write: arguments.switch("write"),
            },
            "read-unwritten" => Op::ReadUnwritten {
                buffer: self.text(arguments.operand("a buffer")?),
                offset: self.names.variables.number(arguments.required("offset")?)?,
                element_bytes: self.number(arguments, "element")?.unwrap_or(0),
            },
            "cannot-start" => Op::CannotStart {
                needed: self.names.variables.number(arguments.required("needed")?)?,
                room: self.names.variables.number(arguments.required("room")?)?,
                certain: arguments.switch("certain"),
            },
            "misuse" => self.misuse(arguments)?,
            "request" => Op::Request {
                resource: self.text(arguments.operand("a resource, in quotes")?),
                wanted: self.text(arguments.required("wanted")?),
                found: self.text(arguments.required("found")?),
                remedy: self.text(arguments.required("remedy")?),
            },
            "done" | "exit" => Op::Exit,
            "unknown" => {
                Op::Unknown { reason: self.text(arguments.operand("a reason, in quotes")?) }
            }
            "lost" => Op::Lost { records: self.number(arguments, "records")?.unwrap_or(0) },
            other => {
                let hint = suggestion(other, ON_OBJECTS.split(' ').chain(OTHERS.split(' ')));
                return Err(verb.error(format!("{} is not an operation{hint}", shown(other))));
            }
        })
    }

    fn misuse(&mut self, arguments: &mut Arguments) -> Result<Op> {
        let of = arguments.operand("what is misused")?.choose(&MISUSED)?;
        let what = self.text(arguments.operand("what happens, in quotes")?);
        let remedy = self.text(arguments.required("remedy")?);
        let related = match arguments.option("other") {
            Some(word) => {
                Some(Related::new(self.names.site(word)?, self.text(arguments.required("there")?)))
            }
            None => None,
        };
        Ok(Op::Misuse { of, what, remedy, related, tolerated: arguments.switch("tolerated") })
    }

    fn object_op(&self, verb: &str, object: ObjectId, arguments: &mut Arguments) -> Result<Op> {
        let kind = &self.writer.group().objects[object.index()].kind;
        Ok(match verb {
            "arrive" => Op::Arrive { expected: self.number(arguments, "expected")? },
            "await" => Op::Await,
            "meet" => Op::Meet { expected: self.number(arguments, "expected")? },
            "init" => Op::Init {
                value: self.number(arguments, "value")?.unwrap_or(0),
                depth: self.names.variables.number(arguments.required(depth_key(kind))?)?,
            },
            "invalidate" => Op::Invalidate,
            "signal" => Op::Signal {
                count: self.number(arguments, "count")?.unwrap_or(1),
                bytes: self.number(arguments, "bytes")?.unwrap_or(0),
                leave: arguments.switch("leave"),
            },
            "transfer" => Op::Transfer { bytes: 0, write: None, read: None },
            "wait" if matches!(kind, ObjectKind::PhaseBarrier { .. }) => {
                self.wait_phase(arguments)?
            }
            "wait" => Op::Wait {
                until: self.until(kind, arguments)?,
                seen: self.number(arguments, "seen")?,
            },
            "post" => Op::Post { count: self.number(arguments, "count")?.unwrap_or(1) },
            "get" => Op::Get { count: self.number(arguments, "count")?.unwrap_or(1) },
            "send" => Op::Send,
            "receive" => Op::Receive,
            "lock" => Op::Lock,
            "unlock" => Op::Unlock,
            "tally" => Op::Tally {
                given: self.number(arguments, "given")?.unwrap_or(0),
                taken: self.number(arguments, "taken")?.unwrap_or(0),
            },
            "store" => Op::Store { value: self.number(arguments, "value")? },
            _ => Op::Update { value: self.number(arguments, "value")? },
        })
    }

    fn wait_phase(&self, arguments: &mut Arguments) -> Result<Op> {
        let phase = match self.number(arguments, "token")? {
            Some(token) => Phase::Token(token),
            None => Phase::Parity(
                self.names.variables.number::<i128>(arguments.required("parity")?)? & 1 == 1,
            ),
        };
        let origin = match arguments.option("origin") {
            Some(word) => Some(Origin::new(
                self.names.site(word)?,
                self.number(arguments, "loaded")?.unwrap_or(0),
            )),
            None => None,
        };
        Ok(Op::WaitPhase { phase, origin })
    }

    fn until(&self, kind: &ObjectKind, arguments: &mut Arguments) -> Result<Until> {
        type Condition = (&'static str, fn(u64) -> Until);
        const CONDITIONS: [Condition; 4] = [
            ("at-least", Until::AtLeast),
            ("at-most", Until::AtMost),
            ("equal", Until::Equal),
            ("not", Until::Not),
        ];
        for (key, condition) in CONDITIONS {
            if let Some(value) = self.number(arguments, key)? {
                return Ok(condition(value));
            }
        }
        Ok(match self.number(arguments, "room")? {
            Some(room) => Until::Room(room),
            None if arguments.switch("any") || matches!(kind, ObjectKind::Flag { .. }) => {
                Until::Any
            }
            None => Until::AtLeast(1),
        })
    }
}

/// What `init` calls the depth: the same key as the object's declaration.
pub fn depth_key(kind: &ObjectKind) -> &'static str {
    match kind {
        ObjectKind::Semaphore { .. } => "max",
        ObjectKind::CircularBuffer { .. } => "pages",
        _ => "count",
    }
}
