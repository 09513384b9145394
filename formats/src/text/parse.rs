//! The shape of a file: the version line, the header, groups, `repeat` blocks and the seal.

use std::io;

use tempfile::{SpooledData, SpooledTempFile};

use super::expression::Variables;
use super::line::{Line, Result, shown, suggestion};
use super::names::{ExpansionBudget, Names, starts_name};
use super::statements::{RawLine, Statements};
use super::step::Steps;
use super::{DECLARATIONS, STRUCTURE, VERSION, declare, header};
use crate::container::Storage;
use crate::{AgentId, Group, GroupWriter, Header, MemoryTrace, ReadError, Sink};
use crate::{TraceFile, TraceWriter, limits};

/// A converted text stays in memory up to this size, and then moves to a temporary file.
const HELD_BYTES: usize = 1 << 24;

/// Reads a trace from its text form into memory, so what it may expand to is limited.
/// [`open`](super::open) takes a text of any length.
///
/// A line with no `at=` gets a site that holds the line and its number, so findings point into the
/// text.
pub fn parse(text: &str) -> std::result::Result<MemoryTrace, ReadError> {
    let budget = ExpansionBudget::new(limits::HELD_STEPS, limits::HELD_SPANS);
    read(&Storage::Held(text.into()), budget, |header| Ok(MemoryTrace::new(header)))
}

/// Converts a text to a container as it reads it, so that its length costs no memory.
pub(crate) fn convert(bytes: &Storage) -> Result<TraceFile> {
    let budget = ExpansionBudget::new(limits::EXPANDED_STEPS, limits::EXPANDED_SPANS);
    let begin = |header| TraceWriter::new(SpooledTempFile::new(HELD_BYTES), &header);
    let container = match read(bytes, budget, begin)?.finish().map_err(failed)?.into_inner() {
        SpooledData::InMemory(held) => Storage::Held(held.into_inner()),
        SpooledData::OnDisk(file) => Storage::map(&file).map_err(failed)?,
    };
    TraceFile::new(container)
}

fn failed(error: io::Error) -> ReadError {
    ReadError::Io(format!("converting the text in a temporary file: {error}"))
}

fn read<S: Sink>(
    bytes: &Storage,
    mut budget: ExpansionBudget,
    begin: impl FnOnce(Header) -> io::Result<S>,
) -> Result<S> {
    let mut lines = Statements::new(bytes)?;
    let sealed = version(&mut lines)?;
    let mut header = Header::new("text form");
    while let Some(line) = lines.next_if(|line| line.keyword() == "header") {
        header::read(&line.split()?, &mut header)?;
    }
    let mut sink = begin(header).map_err(|problem| lines.error(problem.to_string()))?;
    let mut groups = 0;
    while lines.next.as_ref().is_some_and(|line| !line.is_seal()) {
        read_group(&mut lines, groups, &mut sink, &mut budget)?;
        groups += 1;
    }
    let seal = lines.next_if(RawLine::is_seal);
    match &lines.next {
        Some(line) => Err(line.error("nothing may follow `end trace`")),
        None if sealed && seal.is_none() => {
            Err(lines.error("the file is cut short: `end trace` is missing"))
        }
        None if !sealed && groups == 0 => Err(lines.error("the file declares no agent")),
        None => Ok(sink),
    }
}

/// Reads the version line, if there is one, and says whether the file must end with a seal.
fn version(lines: &mut Statements) -> Result<bool> {
    let Some(line) = lines.next_if(|line| line.keyword() == "trace") else { return Ok(false) };
    let line = line.split()?;
    let mut arguments = line.arguments();
    let word = arguments.operand("a version")?;
    let version: u32 = Variables::default().number(word)?;
    if !(1..=VERSION).contains(&version) {
        let problem =
            format!("the text form has version {version}, and this release reads up to {VERSION}");
        return Err(word.error(problem + "; install a newer trace-analyze"));
    }
    let sealed = arguments.switch("sealed");
    arguments.finish().map(|()| sealed)
}

fn read_group(
    lines: &mut Statements,
    index: usize,
    sink: &mut dyn Sink,
    budget: &mut ExpansionBudget,
) -> Result<()> {
    let mut group = Group::new(format!("group {index}"));
    if let Some(line) = lines.next_if(|line| line.keyword() == "group") {
        let line = line.split()?;
        let mut arguments = line.arguments();
        group.name = arguments.optional_operand().map_or(group.name, |word| word.value.to_string());
        arguments.finish()?;
    }
    if index >= limits::GROUPS {
        return Err(lines.error(format!("one group too many; the limit is {}", limits::GROUPS)));
    }
    let mut names = Names::new();
    while let Some(line) = lines.next_if(RawLine::is_declaration) {
        read_declaration(&line.split()?, &mut group, &mut names, budget)?;
    }
    let mut steps = Steps::new(GroupWriter::new(sink, group), names);
    while !steps.writer.has_failed()
        && let Some(line) = lines.next_if(RawLine::is_in_group)
    {
        if matches!(line.keyword(), "agent" | "memory") {
            return Err(
                line.error("agents and memories are declared before their group's first step")
            );
        } else if line.is_declaration() {
            read_declaration(&line.split()?, steps.writer.group_mut(), &mut steps.names, budget)?;
        } else {
            let body = rest_of_block(&line, lines)?;
            let statement = Statement::read(line.split()?, &mut body.iter(), 0)?;
            let word = &statement.line().words[0];
            let size = statement.size(&steps);
            budget.spend(word, if size > 1 { size } else { 0 }, 0)?;
            statement.perform(&mut steps, &mut |spans| {
                budget.spend(word, 0, if size > 1 { spans } else { 0 })
            })?;
        }
    }
    steps.finish(lines.last).map_err(|problem| lines.error(problem.to_string()))
}

fn read_declaration(
    line: &Line,
    group: &mut Group,
    names: &mut Names,
    budget: &mut ExpansionBudget,
) -> Result<()> {
    match line.keyword() {
        "source" => declare::source(line, group, names),
        _ => declare::declare(line, group, names, budget),
    }
}

/// The lines up to the `end` of a `repeat` block, or as many as its group has. A step has none.
fn rest_of_block(first: &RawLine, lines: &mut Statements) -> Result<Vec<RawLine>> {
    let mut body = Vec::new();
    let mut depth = usize::from(first.keyword() == "repeat");
    while (1..=limits::NESTING).contains(&depth)
        && let Some(line) = lines.next_if(RawLine::is_in_group)
    {
        if body.len() == limits::BLOCK_LINES {
            let limit = limits::BLOCK_LINES;
            return Err(first.error(format!("this block is too long; the limit is {limit} lines")));
        }
        depth += usize::from(line.keyword() == "repeat");
        depth -= usize::from(line.keyword() == "end");
        body.push(line);
    }
    Ok(body)
}

type Body<'a> = std::slice::Iter<'a, RawLine>;

/// A step, or a `repeat` block of them.
enum Statement<'a> {
    Step(Line<'a>),
    Repeat { line: Line<'a>, times: usize, counter: String, body: Vec<Statement<'a>> },
}

impl<'a> Statement<'a> {
    fn read(line: Line<'a>, lines: &mut Body<'a>, depth: usize) -> Result<Self> {
        match line.keyword() {
            "repeat" => Self::read_repeat(line, lines, depth),
            "end" => Err(line.error("this `end` closes no `repeat`")),
            "trace" | "header" => {
                Err(line.error("the version line and then the header come before all else"))
            }
            keyword if DECLARATIONS.contains(&keyword) => {
                Err(line.error("a declaration cannot stand in a `repeat` block"))
            }
            "" => Err(line.error("expected an agent or a keyword")),
            _ => Ok(Self::Step(line)),
        }
    }

    fn read_repeat(line: Line<'a>, lines: &mut Body<'a>, depth: usize) -> Result<Self> {
        if depth == limits::NESTING {
            return Err(line.error(format!(
                "`repeat` blocks nest too deeply; the limit is {}",
                limits::NESTING
            )));
        }
        let mut arguments = line.arguments();
        let times = Variables::default().number(arguments.operand("a count")?)?;
        let counter = match arguments.optional_operand() {
            None => "i".into(),
            Some(word) => {
                let name = word.value.as_ref();
                let is_plain = name.starts_with(starts_name)
                    && name.chars().all(|c| c.is_alphanumeric() || c == '_');
                if !is_plain || name == "lane" || name == "agent" {
                    return Err(word.error(format!("{} cannot name a counter", shown(name))));
                }
                name.into()
            }
        };
        arguments.finish()?;
        let mut body = Vec::new();
        loop {
            let inner = lines.next().ok_or_else(|| line.error("this `repeat` has no `end`"))?;
            let inner = inner.split()?;
            if inner.keyword() == "end" {
                inner.arguments().finish()?;
                return Ok(Self::Repeat { line, times, counter, body });
            }
            body.push(Self::read(inner, lines, depth + 1)?);
        }
    }

    fn line(&self) -> &Line<'a> {
        let (Self::Step(line) | Self::Repeat { line, .. }) = self;
        line
    }

    /// How many steps it expands to. It is known beforehand, so that too many are refused at once.
    fn size(&self, steps: &Steps) -> usize {
        match self {
            Self::Step(line) if line.keyword() == "all" => steps.writer.group().agents.len().max(1),
            Self::Step(line) if line.keyword().contains("..") => {
                agents(line, steps).map_or(steps.writer.group().agents.len(), |agents| agents.len())
            }
            Self::Step(line) => line.keyword().split(',').count(),
            Self::Repeat { times, body, .. } => {
                let round =
                    body.iter().map(|inner| inner.size(steps)).fold(0, usize::saturating_add);
                round.max(1).saturating_mul(*times)
            }
        }
    }

    /// Performs the statement, and tells `spend` of the spans of each step.
    fn perform(&self, steps: &mut Steps, spend: &mut dyn FnMut(usize) -> Result<()>) -> Result<()> {
        match self {
            Self::Step(line) => agents(line, steps)?.into_iter().try_for_each(|agent| {
                steps.names.variables.0.push(("agent".into(), agent.0.into()));
                let spans = steps.step(line, agent)?;
                steps.names.variables.0.pop();
                // A long line costs as much to read again as spans do to store.
                spend(spans.max(line.statement().len() / 16))
            }),
            Self::Repeat { times, counter, body, .. } => {
                for round in 0..*times {
                    if body.is_empty() || steps.writer.has_failed() {
                        break;
                    }
                    steps.names.variables.0.push((counter.clone(), round as i128));
                    body.iter().try_for_each(|inner| inner.perform(steps, spend))?;
                    steps.names.variables.0.pop();
                }
                Ok(())
            }
        }
    }
}

/// The agents that a step starts with. A word that is none of them may be a misspelt keyword.
fn agents(line: &Line, steps: &Steps) -> Result<Vec<AgentId>> {
    steps.names.agent_list(&line.words[0], steps.writer.group()).map_err(|error| {
        let hint = suggestion(line.keyword(), DECLARATIONS.into_iter().chain(STRUCTURE));
        if hint.is_empty() || error.to_string().ends_with('?') {
            return error;
        }
        line.error(format!("{} is neither an agent nor a keyword{hint}", shown(line.keyword())))
    })
}
