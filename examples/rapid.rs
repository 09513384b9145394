//! A small producer: converts a RAPID trace of a Java program, in STD or RapidBin form.
//!
//! ```text
//! cargo run --release --example rapid -- IN OUT.trace.zst
//! ```
//!
//! Threads become agents and variables become bytes, in the order in which they first appear.
//! Locks, forks and joins become releases and acquires of flags; a mutex would not do, because some
//! public traces acquire a lock that is held. An access's line is its number in the input, and its
//! text is the event in STD form, so a report can be compared with RAPID's own answers.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use trace_formats::{
    Access, AccessKind, Agent, AgentId, Event, Footprint, Group, GroupWriter, Header, Memory,
    MemoryId,
};
use trace_formats::{Object, ObjectId, ObjectKind, Op, Order, Site, SiteId, TraceWriter, Until};

/// One event of the input: `thread|operation(operand)|location`.
struct Record {
    thread: String,
    operation: String,
    operand: String,
    location: String,
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [input, output] = &arguments[..] else { bail!("usage: rapid IN OUT.trace.zst") };
    let name = Path::new(input).display().to_string();
    let bytes = std::fs::read(input).with_context(|| name.clone())?;
    let records = if bytes.contains(&0) {
        read_binary(&bytes)
    } else {
        read_text(&trace_formats::decode(&bytes))
    };
    let records = records.with_context(|| name.clone())?;

    let mut header = Header::new("rapid example");
    header.file = Some(name);
    let mut trace = TraceWriter::create(Path::new(output), &header)?;
    convert(&records, &mut trace)?;
    Ok(trace.commit()?)
}

fn read_text(text: &str) -> Result<Vec<Record>> {
    let record = |line: &str| {
        let [thread, action, location] = line.trim().split('|').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (operation, operand) =
            action.trim_end_matches(')').split_once('(').unwrap_or((action, ""));
        Some(Record {
            thread: thread.into(),
            operation: operation.into(),
            operand: operand.into(),
            location: location.into(),
        })
    };
    let lines = text.trim_end().lines().enumerate();
    lines
        .map(|(index, line)| {
            record(line).with_context(|| {
                format!("line {}: expected thread|operation(operand)|location", index + 1)
            })
        })
        .collect()
}

fn read_binary(bytes: &[u8]) -> Result<Vec<Record>> {
    const HEADER_BYTES: usize = 18;
    const OPERATIONS: [(&str, &str); 10] = [
        ("acq", "L"),
        ("rel", "L"),
        ("r", "V"),
        ("w", "V"),
        ("fork", "T"),
        ("join", "T"),
        ("begin", ""),
        ("end", ""),
        ("req", "L"),
        ("branch", ""),
    ];
    let (header, body) =
        bytes.split_first_chunk::<HEADER_BYTES>().context("the file ends inside its header")?;
    let declared =
        header.last_chunk().map_or(0, |count| u64::from_be_bytes(*count) & u64::MAX >> 1);
    let (words, rest) = body.as_chunks::<8>();
    ensure!(
        rest.is_empty() && words.len() as u64 == declared,
        "byte 10: the header declares {declared} events, and {} follow",
        words.len()
    );
    let record = |(index, word): (usize, &[u8; 8])| {
        let field =
            |from: u32, to: u32| u64::from_be_bytes(*word) >> from & ((1 << (to - from)) - 1);
        let unknown = || format!("byte {}: unknown operation", HEADER_BYTES + 8 * index);
        let (operation, prefix) = OPERATIONS.get(field(10, 14) as usize).with_context(unknown)?;
        let thread = format!("T{}", field(0, 10));
        let operand = format!("{prefix}{}", field(14, 48));
        Ok(Record {
            thread,
            operation: (*operation).into(),
            operand,
            location: field(48, 63).to_string(),
        })
    };
    words.iter().enumerate().map(record).collect()
}

/// Numbers names in the order in which they first appear.
fn number<'a>(names: impl Iterator<Item = &'a String>) -> HashMap<&'a str, u32> {
    let mut numbers = HashMap::new();
    for name in names {
        let next = numbers.len() as u32;
        numbers.entry(name.as_str()).or_insert(next);
    }
    numbers
}

fn convert(records: &[Record], sink: &mut dyn trace_formats::Sink) -> Result<()> {
    let threads = number(records.iter().map(|record| &record.thread));
    let variables = number(
        records
            .iter()
            .filter(|record| matches!(&*record.operation, "r" | "w"))
            .map(|record| &record.operand),
    );

    // Agents and memories are declared first. Sites and objects may be added as they come.
    let mut group = Group::new("program");
    group.agents = vec![Agent::new("", 1); threads.len()];
    threads.iter().for_each(|(&name, &index)| group.agents[index as usize].name = name.into());
    group.add_memory(Memory::new("the heap", variables.len() as u32));
    let mut out =
        Output { writer: GroupWriter::new(sink, group), flags: HashMap::new(), site: SiteId(0) };

    let mut running = None;
    for (index, Record { thread, operation, operand, location }) in records.iter().enumerate() {
        let mut site = Site::new(format!("{thread}|{operation}({operand})|{location}"));
        site.line = Some(index as u32 + 1);
        out.site = out.writer.add_site(site);
        let agent = AgentId(threads[thread.as_str()]);
        // A trace has no global order. This one has, and keeping it makes the first race the file's
        // first.
        if let Some(previous) = running.replace(agent).filter(|&previous| previous != agent) {
            out.edge(previous, agent, "the order of the file", Order::Relaxed);
        }
        let other = || {
            [operand.clone(), format!("T{operand}")]
                .iter()
                .find_map(|name| threads.get(name.as_str()))
                .map(|&index| AgentId(index))
        };
        match operation.as_str() {
            "r" => out.access(agent, AccessKind::Read, variables[operand.as_str()]),
            "w" => out.access(agent, AccessKind::Write, variables[operand.as_str()]),
            "rel" => out.flag(agent, &format!("lock {operand}"), RELEASE, Order::Release),
            "acq" => out.flag(agent, &format!("lock {operand}"), ACQUIRE, Order::Acquire),
            "fork" => other()
                .into_iter()
                .for_each(|child| out.edge(agent, child, "fork", Order::AcquireRelease)),
            "join" => other()
                .into_iter()
                .for_each(|child| out.edge(child, agent, "join", Order::AcquireRelease)),
            "begin" | "end" | "req" | "branch" => {}
            _ => bail!("event {}: unknown operation `{operation}`", index + 1),
        }
    }
    // An agent with no exit counts as still running, and the trace would be incomplete.
    (0..threads.len() as u32)
        .for_each(|agent| out.writer.event(AgentId(agent), &Event::new(out.site, Op::Exit)));
    Ok(out.writer.finish()?)
}

const RELEASE: Op = Op::Store { value: None };
const ACQUIRE: Op = Op::Wait { until: Until::Any, seen: None };

struct Output<'a> {
    writer: GroupWriter<'a>,
    flags: HashMap<String, ObjectId>,
    /// The record being converted.
    site: SiteId,
}

impl Output<'_> {
    fn access(&mut self, agent: AgentId, kind: AccessKind, address: u32) {
        let id = self.writer.define(
            agent,
            Access::new(self.site, kind, MemoryId(0), address, Footprint::range(0, 1)),
        );
        self.writer.access(agent, id);
    }

    fn flag(&mut self, agent: AgentId, name: &str, op: Op, order: Order) {
        let new = || self.writer.add_object(Object::new(name, ObjectKind::Flag { value: None }));
        let mut event =
            Event::on(*self.flags.entry(name.into()).or_insert_with(new), self.site, op);
        event.order = order;
        // The ticket tells the replay which release an acquire saw.
        self.writer.event_in_order(agent, &event);
    }

    fn edge(&mut self, from: AgentId, to: AgentId, name: &str, order: Order) {
        self.flag(from, name, RELEASE, order);
        self.flag(to, name, ACQUIRE, order);
    }
}

#[cfg(test)]
mod tests {
    use trace_formats::MemoryTrace;

    use super::*;

    /// The lines of the two accesses of each race.
    fn races(records: &[Record]) -> Vec<[Option<u32>; 2]> {
        let mut trace = MemoryTrace::new(Header::new("test"));
        convert(records, &mut trace).unwrap();
        let analysis = trace_analyzer::analyze(&trace, &Default::default());
        assert!(analysis.incomplete.is_empty());
        analysis.findings.iter().map(|race| [1, 0].map(|side| race.sites[side].site.line)).collect()
    }

    #[test]
    fn forks_and_locks_order_accesses() {
        let text = "T1|w(x)|0\nT1|fork(2)|0\nT2|acq(m)|0\nT2|w(x)|0\nT2|rel(m)|0\n\
                    T2|w(y)|0\nT1|acq(m)|0\nT1|r(x)|0\nT1|r(y)|0\n";
        assert_eq!(races(&read_text(text).unwrap()), [[Some(6), Some(9)]]);
    }

    #[test]
    fn a_binary_word_is_split_into_its_fields() {
        let bytes =
            [&[0; 10][..], &1u64.to_be_bytes(), &2_814_749_767_585_800u64.to_be_bytes()].concat();
        let Record { thread, operation, operand, location } = &read_binary(&bytes).unwrap()[0];
        assert_eq!([thread, operation, operand, location], ["T8", "fork", "T29", "10"]);
        assert!(read_binary(&bytes[..20]).is_err());
    }
}
