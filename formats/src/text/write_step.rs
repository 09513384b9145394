//! Prints streams and timings.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::access::{KINDS, ROUTES, SCOPES};
use super::closes_stream;
use super::step::{MISUSED, ORDERS, PROMISES, depth_key};
use super::write::invalid;
use super::write_tables::{Keyed, Labels, switch, unless};
use crate::{
    Access, AccessKind, Activity, AgentId, Batch, Event, Footprint, Group, Lanes, Op, Order, Phase,
};
use crate::{QueueId, Scope, Span, Step, Stream, Strength, Timing, Until};

/// A footprint whose text is longer than this is declared once and then named.
const INLINE_CHARACTERS: usize = 32;
/// The spans of named footprints at which their names are forgotten, which bounds memory.
const REMEMBERED_SPANS: usize = 1 << 20;

/// Prints the steps of one group.
pub struct StepPrinter<'a> {
    group: &'a Group,
    labels: &'a Labels,
    footprints: FxHashMap<Footprint, usize>,
    remembered_spans: usize,
    declared_footprints: usize,
}

/// An access that a stream has defined, with all its words after `read` or `write`.
struct Defined {
    kind: AccessKind,
    spans: usize,
    words: String,
}

fn word_for<T: PartialEq>(choices: &[(&'static str, T)], value: T) -> &'static str {
    choices.iter().find(|(_, choice)| *choice == value).expect("every value has a word").0
}

impl<'a> StepPrinter<'a> {
    pub fn new(group: &'a Group, labels: &'a Labels) -> Self {
        Self {
            group,
            labels,
            footprints: FxHashMap::default(),
            remembered_spans: 0,
            declared_footprints: 0,
        }
    }

    pub fn stream(
        &mut self,
        agent: AgentId,
        stream: &mut dyn Stream,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let label = &self.labels.agents[agent.index()];
        let mut batch = Batch::default();
        let mut defined = Vec::new();
        let mut closed = false;
        while stream.next_batch(&mut batch).map_err(invalid)? {
            if batch.forgets() {
                defined.clear();
            }
            for access in batch.definitions() {
                self.group.validate_access(agent, access).map_err(invalid)?;
                defined.push(self.define(access, out)?);
            }
            let find = |id: u32| {
                defined
                    .get(id as usize)
                    .ok_or_else(|| invalid(format!("access {id} is not declared")))
            };
            while let Some(step) = batch.next_step().map_err(invalid)? {
                closed = matches!(step, Step::Event(event, _) if closes_stream(event));
                match step {
                    Step::Accesses(ids) => ids.iter().try_for_each(|&id| {
                        let access = find(id)?;
                        writeln!(out, "{label} {} {}", word_for(&KINDS, access.kind), access.words)
                    })?,
                    Step::Store(id, digests) => store(label, find(id.0)?, digests, out)?,
                    Step::Event(event, ticket) => {
                        self.group.validate_event(event, defined.len()).map_err(invalid)?;
                        self.event(label, event, ticket, &defined, out)?;
                    }
                }
            }
        }
        if closed { Ok(()) } else { writeln!(out, "{label} running") }
    }

    pub fn timing(&self, timing: &Timing, out: &mut impl Write) -> io::Result<()> {
        self.group.validate_timing(timing).map_err(invalid)?;
        write!(out, "{} time ", self.labels.agents[timing.agent.index()])?;
        let objects = &self.labels.objects;
        match timing.activity {
            Activity::Run => write!(out, "run"),
            Activity::Wait(object) => write!(out, "wait {}", objects[object.index()]),
            Activity::Signal(object) => write!(out, "signal {}", objects[object.index()]),
            Activity::Meet(object) => write!(out, "meet {}", objects[object.index()]),
            Activity::Drain(queue) => write!(out, "drain {}", self.queue(queue)),
            Activity::Stall => write!(out, "stall"),
            Activity::Zone => write!(out, "zone"),
            Activity::Total { count } => write!(out, "total count={count}"),
            Activity::ClockStep => write!(out, "clock-step"),
        }?;
        writeln!(
            out,
            " begin={}{} at=s{}",
            timing.begin,
            Keyed("cycles", timing.cycles),
            timing.site.0
        )
    }

    fn queue(&self, queue: QueueId) -> &str {
        &self.labels.queues[queue.index()]
    }

    /// The word for a footprint. A long one is declared first, if it is new.
    fn footprint(&mut self, footprint: &Footprint, out: &mut impl Write) -> io::Result<String> {
        if let Some(number) = self.footprints.get(footprint) {
            return Ok(format!("f{number}"));
        }
        let text = spans(footprint.spans());
        if text.len() <= INLINE_CHARACTERS {
            return Ok(text);
        }
        if self.remembered_spans > REMEMBERED_SPANS {
            self.footprints.clear();
            self.remembered_spans = 0;
        }
        let number = self.declared_footprints;
        self.declared_footprints += 1;
        self.remembered_spans += footprint.spans().len();
        self.footprints.insert(footprint.clone(), number);
        writeln!(out, "footprint f{number} {text}")?;
        Ok(format!("f{number}"))
    }

    fn define(&mut self, access: &Access, out: &mut impl Write) -> io::Result<Defined> {
        let footprint = self.footprint(&access.footprint, out)?;
        let strength = match access.strength {
            Strength::Plain => String::new(),
            Strength::Volatile => " volatile".into(),
            Strength::Atomic(scope) => format!(" atomic={}", word_for(&SCOPES, scope)),
        };
        let words = format!(
            "{} {footprint} base={:#x}{}{}{strength}{}{}{}{} at=s{}",
            self.labels.memories[access.memory.index()],
            access.base,
            Keyed(
                "active",
                (access.lanes != access.footprint.lanes()).then(|| lanes(access.lanes))
            ),
            Keyed("queue", access.queue.map(|queue| self.queue(queue))),
            switch(" async", access.async_proxy),
            switch(" collective", access.collective),
            switch(" scattered", access.scattered),
            unless("route", word_for(&ROUTES, access.route), "cached"),
            access.site.0,
        );
        Ok(Defined { kind: access.kind, spans: access.footprint.spans().len(), words })
    }

    fn event(
        &self,
        agent: &str,
        event: &Event,
        ticket: Option<u32>,
        defined: &[Defined],
        out: &mut impl Write,
    ) -> io::Result<()> {
        let (verb, operands) = self.operation(event);
        write!(out, "{agent} {verb}")?;
        event
            .object
            .map_or(Ok(()), |object| write!(out, " {}", self.labels.objects[object.index()]))?;
        write!(
            out,
            "{operands}{}{}{}{}{}{}{} at=s{}",
            Keyed("lanes", (event.lanes != Lanes::ALL).then(|| lanes(event.lanes))),
            Keyed(
                "order",
                (event.order != Order::AcquireRelease).then(|| word_for(&ORDERS, event.order))
            ),
            Keyed("scope", (event.scope != Scope::Group).then(|| word_for(&SCOPES, event.scope))),
            Keyed("carries", event.carries.map(|queue| self.queue(queue))),
            unless("promise", word_for(&PROMISES, event.promise), "all"),
            Keyed("ticket", ticket),
            switch(" stuck", !event.returned),
            event.site.0,
        )?;
        if let Op::Transfer { write, read, .. } = event.op {
            for (role, id) in [(AccessKind::Write, write), (AccessKind::Read, read)] {
                let Some(access) = id.map(|id| &defined[id.index()]) else { continue };
                let role = word_for(&KINDS, role);
                let kind = word_for(&KINDS, access.kind);
                write!(out, " {role} {}{}", access.words, unless("kind", kind, role))?;
            }
        }
        writeln!(out)
    }

    /// The verb of an event, and what follows its object.
    fn operation(&self, event: &Event) -> (&'static str, String) {
        let bare = |verb| (verb, String::new());
        match event.op {
            Op::Drain { queue, pending } => {
                ("drain", format!(" {}{}", self.queue(queue), unless("pending", pending, 0)))
            }
            Op::SyncLanes => bare("sync-lanes"),
            Op::Converge => bare("converge"),
            Op::Exchange { load } => ("exchange", format!(" load=s{}", load.0)),
            Op::Fence => bare("fence"),
            Op::ProxyFence => bare("proxy-fence"),
            Op::Arrive { expected } => ("arrive", Keyed("expected", expected).to_string()),
            Op::Await => bare("await"),
            Op::Meet { expected } => ("meet", Keyed("expected", expected).to_string()),
            Op::Init { value, depth } => {
                let key = event
                    .object
                    .map_or("count", |id| depth_key(&self.group.objects[id.index()].kind));
                ("init", format!("{} {key}={depth}", unless("value", value, 0)))
            }
            Op::Invalidate => bare("invalidate"),
            Op::Signal { count, bytes, leave } => {
                let count = unless("count", count, 1);
                let bytes = unless("bytes", bytes, 0);
                ("signal", format!("{count}{bytes}{}", switch(" leave", leave)))
            }
            Op::Transfer { bytes, .. } => ("transfer", format!(" bytes={bytes}")),
            Op::WaitPhase { phase, origin } => {
                let phase = match phase {
                    Phase::Parity(odd) => format!(" parity={}", u8::from(odd)),
                    Phase::Token(token) => format!(" token={token}"),
                };
                let origin =
                    origin.map(|origin| format!("s{} loaded={}", origin.site.0, origin.value));
                ("wait", format!("{phase}{}", Keyed("origin", origin)))
            }
            Op::Post { count } => ("post", unless("count", count, 1).to_string()),
            Op::Get { count } => ("get", unless("count", count, 1).to_string()),
            Op::Wait { until, seen } => {
                ("wait", format!(" {}{}", condition(until), Keyed("seen", seen)))
            }
            Op::Send => bare("send"),
            Op::Receive => bare("receive"),
            Op::Lock => bare("lock"),
            Op::Unlock => bare("unlock"),
            Op::Store { value } => ("store", Keyed("value", value).to_string()),
            Op::Update { value } => ("update", Keyed("value", value).to_string()),
            Op::TouchRegister { register, owner, queue, write } => {
                let queue = self.queue(queue);
                let write = switch(" write", write);
                (
                    "touch-register",
                    format!(" t{} owner=s{} queue={queue}{write}", register.0, owner.0),
                )
            }
            Op::Diverge { absent, at } => {
                ("diverge", format!(" absent={} other=s{}", lanes(absent), at.0))
            }
            Op::Tally { given, taken } => ("tally", format!(" given={given} taken={taken}")),
            Op::WriteBack => bare("write-back"),
            Op::Settle { queue } => ("settle", format!(" {}", self.queue(queue))),
            Op::InvalidateCache => bare("invalidate-cache"),
            Op::Overrun { buffer, offset, size, element_bytes, write } => {
                let element = unless("element", element_bytes, 0);
                let write = switch(" write", write);
                ("overrun", format!(" t{} offset={offset} size={size}{element}{write}", buffer.0))
            }
            Op::ReadUnwritten { buffer, offset, element_bytes } => {
                let element = unless("element", element_bytes, 0);
                ("read-unwritten", format!(" t{} offset={offset}{element}", buffer.0))
            }
            Op::CannotStart { needed, room, certain } => {
                let certain = switch(" certain", certain);
                ("cannot-start", format!(" needed={needed} room={room}{certain}"))
            }
            Op::Misuse { of, what, remedy, related, tolerated } => {
                let of = word_for(&MISUSED, of);
                let other = related.map(|it| format!("s{} there=t{}", it.site.0, it.label.0));
                let rest = format!("{}{}", Keyed("other", other), switch(" tolerated", tolerated));
                ("misuse", format!(" {of} t{} remedy=t{}{rest}", what.0, remedy.0))
            }
            Op::Request { resource, wanted, found, remedy } => {
                let keys = format!("wanted=t{} found=t{} remedy=t{}", wanted.0, found.0, remedy.0);
                ("request", format!(" t{} {keys}", resource.0))
            }
            Op::Exit => bare("done"),
            Op::Unknown { reason } => ("unknown", format!(" t{}", reason.0)),
            Op::Lost { records } => ("lost", unless("records", records, 0).to_string()),
        }
    }
}

fn store(agent: &str, access: &Defined, digests: &[u32], out: &mut impl Write) -> io::Result<()> {
    if digests.len() != access.spans {
        return Err(invalid(format!(
            "a store has {} digests for {} spans",
            digests.len(),
            access.spans
        )));
    }
    let digest = |&digest: &u32| if digest == 0 { "?".into() } else { format!("{digest:#x}") };
    let digests = list(digests.iter().map(digest).collect());
    writeln!(out, "{agent} {} {} digests={digests}", word_for(&KINDS, access.kind), access.words)
}

fn condition(until: Until) -> String {
    match until {
        Until::Any => "any".into(),
        Until::AtLeast(value) => format!("at-least={value}"),
        Until::AtMost(value) => format!("at-most={value}"),
        Until::Equal(value) => format!("equal={value}"),
        Until::Not(value) => format!("not={value}"),
        Until::Room(value) => format!("room={value}"),
    }
}

fn list(items: Vec<String>) -> String {
    if items.is_empty() { "none".into() } else { items.join(",") }
}

fn lane_range(first: u8, count: usize) -> String {
    if count == 1 { first.to_string() } else { format!("{first}..{}", usize::from(first) + count) }
}

fn lanes(lanes: Lanes) -> String {
    let lanes: Vec<u8> = lanes.iter().collect();
    list(lanes.chunk_by(|a, b| a + 1 == *b).map(|run| lane_range(run[0], run.len())).collect())
}

/// Spans as text, with one item for each run of neighbouring lanes at an even stride.
fn spans(mut spans: &[Span]) -> String {
    let mut items = Vec::new();
    while let [first, rest @ ..] = spans {
        let stride =
            rest.first().map_or(0, |second| i64::from(second.offset) - i64::from(first.offset));
        let follows = |(span, steps): &(&Span, i64)| {
            i64::from(span.lane) == i64::from(first.lane) + steps
                && i64::from(span.offset) == i64::from(first.offset) + steps * stride
                && span.bytes == first.bytes
        };
        let count = match 1 + rest.iter().zip(1..).take_while(follows).count() {
            2 if stride != 0 => 1,
            count => count,
        };
        let start = match i64::from(first.offset) - stride * i64::from(first.lane) {
            _ if count == 1 || stride == 0 => first.offset.to_string(),
            0 => format!("{stride}*lane"),
            at_lane_0 => format!("{stride}*lane{at_lane_0:+}"),
        };
        items.push(format!("{}@{start}:{}", lane_range(first.lane, count), first.bytes));
        spans = &spans[count..];
    }
    list(items)
}
