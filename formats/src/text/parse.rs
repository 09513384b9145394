//! The shape of a file: the version line, the header, groups, `repeat` blocks and the seal.

use super::expression::Variables;
use super::line::{Line, Result, error_at, shown, suggestion};
use super::names::{ExpansionBudget, Names, starts_name};
use super::step::Steps;
use super::{DECLARATIONS, STRUCTURE, VERSION, declare, header};
use crate::{AgentId, Group, GroupWriter, Header, MemoryTrace, ReadError, decode, limits};

/// Reads a trace from its text form.
///
/// A line with no `at=` gets a site that holds the line and its number, so findings point into the
/// text.
pub fn parse(text: &str) -> std::result::Result<MemoryTrace, ReadError> {
    parse_bytes(text.as_bytes())
}

/// As [`parse`], for the bytes of a file.
pub(crate) fn parse_bytes(bytes: &[u8]) -> Result<MemoryTrace> {
    check_length(bytes.len())?;
    let text = decode(bytes);
    let mut lines = Statements::new(&text)?;
    let sealed = version(&mut lines)?;
    let mut header = Header::new("text form");
    while let Some(line) = lines.next_if(|line| line.keyword() == "header")? {
        header::read(&line, &mut header)?;
    }
    let mut trace = MemoryTrace::new(header);
    let mut budget = ExpansionBudget::new();
    let mut groups = 0;
    while lines.next.as_ref().is_some_and(|line| !is_seal(line)) {
        read_group(&mut lines, groups, &mut trace, &mut budget)?;
        groups += 1;
    }
    let seal = lines.next_if(is_seal)?;
    match &lines.next {
        Some(line) => Err(line.error("nothing may follow `end trace`")),
        None if sealed && seal.is_none() => {
            Err(lines.error("the file is cut short: `end trace` is missing"))
        }
        None if !sealed && groups == 0 => Err(lines.error("the file declares no agent")),
        None => Ok(trace),
    }
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes > limits::TEXT_BYTES {
        return Err(error_at(
            1,
            "",
            format!("a text of {bytes} bytes; the limit is {}", limits::TEXT_BYTES),
        ));
    }
    Ok(())
}

/// Refuses too many groups, or lines that declare too long a table, before any memory goes to them.
fn check_counts(text: &str) -> Result<()> {
    // A shorter text is parsed in no time.
    if text.len() < limits::LINE_BYTES {
        return Ok(());
    }
    let mut groups = 0;
    let mut declared = [0; DECLARATIONS.len()];
    for (number, line) in (1..).zip(text.lines()) {
        let keyword = line.split_ascii_whitespace().next().unwrap_or_default();
        let (count, limit) = match DECLARATIONS.iter().position(|&known| known == keyword) {
            Some(table) if keyword != "footprint" => (&mut declared[table], table_limit(keyword)),
            _ if keyword == "group" => {
                declared.fill(0);
                (&mut groups, limits::GROUPS)
            }
            _ => continue,
        };
        *count += 1;
        if *count > limit {
            return Err(error_at(
                number,
                "",
                format!("too many `{keyword}` lines; the limit is {limit}"),
            ));
        }
    }
    Ok(())
}

fn table_limit(keyword: &str) -> usize {
    match keyword {
        "agent" => limits::AGENTS,
        "memory" => limits::MEMORIES,
        "queue" => limits::QUEUES,
        _ => limits::TABLE_ENTRIES,
    }
}

/// The statements of a file, with one of look-ahead.
struct Statements<'a> {
    rest: std::iter::Zip<std::ops::RangeFrom<u32>, std::str::Lines<'a>>,
    next: Option<Line<'a>>,
    /// The number of the last line that was handed out.
    last: u32,
}

impl<'a> Statements<'a> {
    fn new(text: &'a str) -> Result<Self> {
        check_counts(text)?;
        let rest = (1..).zip(text.lines());
        let mut lines = Self { rest, next: None, last: 1 };
        lines.next = lines.read()?;
        Ok(lines)
    }

    fn read(&mut self) -> Result<Option<Line<'a>>> {
        let mut lines = self.rest.by_ref().map(|(number, source)| Line::split(number, source));
        lines.find(|line| !line.as_ref().is_ok_and(|line| line.words.is_empty())).transpose()
    }

    fn next_if(&mut self, wanted: impl Fn(&Line) -> bool) -> Result<Option<Line<'a>>> {
        let Some(line) = self.next.take_if(|line| wanted(line)) else { return Ok(None) };
        self.last = line.number;
        self.next = self.read()?;
        Ok(Some(line))
    }

    fn error(&self, problem: impl Into<String>) -> ReadError {
        error_at(self.last, "", problem)
    }
}

fn is_seal(line: &Line) -> bool {
    line.keyword() == "end" && line.words.len() == 2 && line.words[1].bare() == Some("trace")
}

fn is_in_group(line: &Line) -> bool {
    line.keyword() != "group" && !is_seal(line)
}

fn is_declaration(line: &Line) -> bool {
    DECLARATIONS.contains(&line.keyword())
}

/// Reads the version line, if there is one, and says whether the file must end with a seal.
fn version(lines: &mut Statements) -> Result<bool> {
    let Some(line) = lines.next_if(|line| line.keyword() == "trace")? else { return Ok(false) };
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
    trace: &mut MemoryTrace,
    budget: &mut ExpansionBudget,
) -> Result<()> {
    let mut group = Group::new(format!("group {index}"));
    if let Some(line) = lines.next_if(|line| line.keyword() == "group")? {
        let mut arguments = line.arguments();
        group.name = arguments.optional_operand().map_or(group.name, |word| word.value.to_string());
        arguments.finish()?;
    }
    if index >= limits::GROUPS {
        return Err(lines.error(format!("one group too many; the limit is {}", limits::GROUPS)));
    }
    let mut names = Names::new();
    while let Some(line) = lines.next_if(is_declaration)? {
        read_declaration(&line, &mut group, &mut names, budget)?;
    }
    let mut steps = Steps::new(GroupWriter::new(trace, group), names);
    while let Some(line) = lines.next_if(is_in_group)? {
        if matches!(line.keyword(), "agent" | "memory") {
            return Err(
                line.error("agents and memories are declared before their group's first step")
            );
        } else if is_declaration(&line) {
            read_declaration(&line, steps.writer.group_mut(), &mut steps.names, budget)?;
        } else {
            let statement = Statement::read(line, lines, 0)?;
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

/// A step, or a `repeat` block of them.
enum Statement<'a> {
    Step(Line<'a>),
    Repeat { line: Line<'a>, times: usize, counter: String, body: Vec<Statement<'a>> },
}

impl<'a> Statement<'a> {
    fn read(line: Line<'a>, lines: &mut Statements<'a>, depth: usize) -> Result<Self> {
        match line.keyword() {
            "repeat" => Self::read_repeat(line, lines, depth),
            "end" => Err(line.error("this `end` closes no `repeat`")),
            "trace" | "header" => {
                Err(line.error("the version line and then the header come before all else"))
            }
            _ if is_declaration(&line) => {
                Err(line.error("a declaration cannot stand in a `repeat` block"))
            }
            "" => Err(line.error("expected an agent or a keyword")),
            _ => Ok(Self::Step(line)),
        }
    }

    fn read_repeat(line: Line<'a>, lines: &mut Statements<'a>, depth: usize) -> Result<Self> {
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
            let inner = lines
                .next_if(is_in_group)?
                .ok_or_else(|| line.error("this `repeat` has no `end`"))?;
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
            Self::Repeat { times, counter, body, .. } => (0..*times).try_for_each(|round| {
                steps.names.variables.0.push((counter.clone(), round as i128));
                body.iter().try_for_each(|inner| inner.perform(steps, spend))?;
                steps.names.variables.0.pop();
                Ok(())
            }),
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
