//! The steps that are events: each operation with its operands and options.

use super::Steps;
use crate::text::access::{self, KINDS, SCOPES};
use crate::text::closes_stream;
use crate::text::line::{Arguments, Line, Result, Word, shown, suggestion};
use crate::{AccessKind, AgentId, Event, Misused, ObjectId, ObjectKind, Op};
use crate::{Order, Origin, Phase, Promise, Related, Until};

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

impl Steps<'_> {
    pub(super) fn event(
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
