//! Declarations: the lines that fill a group's tables.

use super::line::{Arguments, Line, Result, Word, shown};
use super::names::{self, Names};
use super::{access, is_keyword};
use crate::{Agent, Frame, Group, Memory, Object, ObjectKind, Queue, Site, Window, limits};

const STEPS_PER_NAME: usize = 8;

/// Applies a declaration, which may declare a list of names. That counts against the `budget` of
/// the file, and against that of the group, whose tables are held.
pub fn declare(
    line: &Line,
    group: &mut Group,
    names: &mut Names,
    budget: &mut names::ExpansionBudget,
) -> Result<()> {
    let word = line.arguments().operand("a name")?;
    let labels = names::list(word, &names.variables, limits::QUEUES)?;
    for label in &labels {
        if labels.len() > 1 {
            // Each copy holds the line's texts again, and an agent costs more than a step.
            let steps = STEPS_PER_NAME + line.statement().len() / 64;
            names.budget.spend(word, steps, 0).map_err(|_| {
                let limit = limits::HELD_STEPS / STEPS_PER_NAME;
                word.error(format!(
                    "lists declare too many names; the limit is {limit}, and less on long lines"
                ))
            })?;
            budget.spend(word, steps, 0)?;
        }
        let mut arguments = line.arguments();
        arguments.operand("a name")?;
        let mut declaration = Declaration { word, label, arguments, group, names };
        let (entries, limit) = match line.keyword() {
            "agent" => (declaration.agent()?, limits::AGENTS),
            "memory" => (declaration.memory()?, limits::MEMORIES),
            "queue" => (declaration.queue()?, limits::QUEUES),
            "site" => (declaration.site()?, limits::TABLE_ENTRIES),
            "text" => (declaration.text()?, limits::TABLE_ENTRIES),
            "footprint" if labels.len() > 1 => return Err(word.error("a footprint has one name")),
            "footprint" => (declaration.footprint()?, usize::MAX),
            kind => (declaration.object(kind)?, limits::TABLE_ENTRIES),
        };
        declaration.arguments.finish()?;
        if entries > limit {
            return Err(
                word.error(format!("one `{}` too many; the limit is {limit}", line.keyword()))
            );
        }
    }
    Ok(())
}

/// Applies a `source` line, which adds a frame to a site.
pub fn source(line: &Line, group: &mut Group, names: &Names) -> Result<()> {
    let mut arguments = line.arguments();
    let site = names.site(arguments.operand("a site")?)?;
    let file = arguments.operand("a file")?.value.to_string();
    let mut frame = Frame::new(file, names.variables.number(arguments.required("line")?)?);
    frame.function = arguments.string("function");
    frame.text = arguments.string("text");
    group.sites[site.index()].source.push(frame);
    arguments.finish()
}

/// The declaration of one name. Each method adds it, and returns the size of its table.
struct Declaration<'a> {
    word: &'a Word<'a>,
    label: &'a str,
    arguments: Arguments<'a>,
    group: &'a mut Group,
    names: &'a mut Names,
}

impl Declaration<'_> {
    fn name(&mut self) -> String {
        self.arguments.string("name").unwrap_or_else(|| self.label.into())
    }

    fn number<T: TryFrom<i128>>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.names.variables.option(&mut self.arguments, key)
    }

    /// The value of `key=`, which must lie in `least..=most`.
    fn bounded(&mut self, key: &'static str, least: u32, most: u32) -> Result<Option<u32>> {
        let Some(word) = self.arguments.option(key) else { return Ok(None) };
        match self.names.variables.number(word)? {
            value if (least..=most).contains(&value) => Ok(Some(value)),
            value => Err(word.error(format!("`{key}` is {value}; {least} to {most} are allowed"))),
        }
    }

    fn agent(&mut self) -> Result<usize> {
        if is_keyword(self.label) {
            return Err(self
                .word
                .error(format!("{} is a keyword, so no agent can have it", shown(self.label))));
        }
        let mut agent =
            Agent::new(self.name(), self.bounded("lanes", 1, limits::LANES)?.unwrap_or(1));
        agent.independent_lanes = self.arguments.switch("independent");
        agent.domain = self.number("domain")?.unwrap_or(0);
        agent.cluster = self.number("cluster")?.unwrap_or(0);
        agent.device = self.number("device")?.unwrap_or(0);
        agent.feeds = self.number("feeds")?.map(crate::AgentId);
        self.names.agents.declare(self.word, self.label, self.group.add_agent(agent))?;
        Ok(self.group.agents.len())
    }

    fn memory(&mut self) -> Result<usize> {
        let bytes = self.bounded("bytes", 0, limits::MEMORY_BYTES)?.unwrap_or(1 << 16);
        let mut memory = Memory::new(self.name(), bytes);
        memory.owner = self.number("owner")?;
        memory.reads_zero_from = self.number("reads-zero-from")?;
        memory.unit = self.arguments.string("unit");
        memory.unit_bits = self.number("unit-bits")?.unwrap_or(0);
        memory.remedy = self.arguments.string("remedy");
        memory.tolerance = self.arguments.string("tolerance");
        if self.arguments.switch("global") {
            let offset = self.number("offset")?.unwrap_or(0);
            memory.window = Some(Window::new(offset, self.number("element")?.unwrap_or(0)));
        }
        self.names.memories.declare(self.word, self.label, self.group.add_memory(memory))?;
        Ok(self.group.memories.len())
    }

    fn queue(&mut self) -> Result<usize> {
        let mut queue = Queue::new(self.name());
        queue.wait = self.arguments.string("wait");
        queue.atomic_wait = self.arguments.string("atomic-wait");
        queue.in_order = self.arguments.switch("in-order");
        queue.shared = self.arguments.switch("shared");
        self.names.queues.declare(self.word, self.label, self.group.add_queue(queue))?;
        Ok(self.group.queues.len())
    }

    fn site(&mut self) -> Result<usize> {
        let mut site =
            Site::new(self.arguments.operand("the instruction, in quotes")?.value.as_ref());
        site.line = self.number("line")?;
        site.instruction = self.number("instruction")?;
        if let Some(address) = self.number("address")? {
            let symbol = self.arguments.string("symbol").unwrap_or_default();
            site.address =
                Some(crate::CodeAddress::new(address, symbol, self.number("offset")?.unwrap_or(0)));
        }
        site.rounds = self.arguments.switch("rounds");
        site.polls = self.arguments.switch("polls");
        site.guards = self.arguments.switch("guards");
        site.aligned = self.arguments.switch("aligned");
        site.may_be_atomic = self.arguments.switch("may-be-atomic");
        site.passes_allocation = self.arguments.switch("passes-allocation");
        self.names.sites.declare(self.word, self.label, self.group.add_site(site))?;
        Ok(self.group.sites.len())
    }

    fn text(&mut self) -> Result<usize> {
        let text = self.arguments.operand("the text, in quotes")?.value.as_ref();
        self.names.texts.declare(self.word, self.label, self.group.add_text(text))?;
        Ok(self.group.texts.len())
    }

    fn footprint(&mut self) -> Result<usize> {
        let word = self.arguments.operand("a footprint")?;
        let lanes = self.names.variables.lanes_option(&mut self.arguments, "lanes")?;
        let spans =
            access::spans(word, &self.names.variables, access::LaneChoice::declared(lanes))?;
        self.names.footprints.declare(self.word, self.label, spans.into_iter().collect())?;
        Ok(0)
    }

    fn object(&mut self, kind: &str) -> Result<usize> {
        let mut object = Object::new(self.name(), self.object_kind(kind)?);
        object.owner = self.number("owner")?;
        if kind == "flag" {
            object.word = self.global_word()?;
        }
        let id = self.group.add_object(object);
        if self.arguments.switch("ordered") {
            self.names.ordered.insert(id);
        }
        self.names.objects.declare(self.word, self.label, id)?;
        Ok(self.group.objects.len())
    }

    fn global_word(&mut self) -> Result<Option<crate::Word>> {
        let Some(word) = self.arguments.option("in") else { return Ok(None) };
        let memory = self.names.memories.find(word, &self.names.variables)?;
        if self.group.memories[memory.index()].window.is_none() {
            return Err(word.error(format!("{} is not `global`", shown(&word.value))));
        }
        Ok(Some(crate::Word::new(memory, self.number("address")?.unwrap_or(0))))
    }

    fn object_kind(&mut self, kind: &str) -> Result<ObjectKind> {
        Ok(match kind {
            "barrier" => {
                let members = self.arguments.option("members").filter(|word| word.value != "all");
                let members =
                    members.map(|word| self.names.agent_list(word, self.group)).transpose()?;
                ObjectKind::Barrier { members: members.unwrap_or_default() }
            }
            "phase-barrier" => ObjectKind::PhaseBarrier { count: self.number("count")? },
            "semaphore" => ObjectKind::Semaphore {
                value: self.number("value")?.unwrap_or(0),
                max: self.number("max")?,
                ceiling: self.number("ceiling")?.unwrap_or(u32::MAX),
            },
            "circular-buffer" => ObjectKind::CircularBuffer {
                pages: self.number("pages")?,
                start: self.number("start")?.unwrap_or(0),
                counter_bits: self.bounded("counter-bits", 1, 32)?.unwrap_or(32),
            },
            "mailbox" => ObjectKind::Mailbox { capacity: self.number("capacity")?.unwrap_or(1) },
            "mutex" => ObjectKind::Mutex,
            _ => ObjectKind::Flag {
                value: match self.arguments.option("value") {
                    Some(word) if word.value == "?" => None,
                    Some(word) => Some(self.names.variables.number(word)?),
                    None => Some(0),
                },
            },
        })
    }
}
