//! The names that a group has declared, and the budget for what one line may expand to.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::expression::Variables;
use super::line::{Arguments, Result, Word, shown, suggestion};
use crate::{AgentId, Footprint, Group, MemoryId, ObjectId, QueueId, SiteId, TextId, limits};

pub fn starts_name(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

pub fn continues_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}

/// The names of one kind of thing.
pub struct Table<T> {
    noun: &'static str,
    entries: FxHashMap<String, T>,
}

impl<T: Clone> Table<T> {
    fn new(noun: &'static str) -> Self {
        Self { noun, entries: FxHashMap::default() }
    }

    pub fn declare(&mut self, word: &Word, name: &str, entry: T) -> Result<()> {
        if !name.starts_with(starts_name) || !name.chars().all(continues_name) {
            let rule = "a name is a letter or `_`, then letters, digits, `_` and `-`";
            return Err(word.error(format!("found {}; {rule}", shown(name))));
        }
        match self.entries.insert(name.into(), entry) {
            Some(_) => Err(word.error(format!("{} {} is declared twice", self.noun, shown(name)))),
            None => Ok(()),
        }
    }

    pub fn get(&self, word: &Word, name: &str) -> Result<T> {
        self.entries.get(name).cloned().ok_or_else(|| {
            let hint = suggestion(name, self.entries.keys().map(String::as_str));
            word.error(format!("{} {} is not declared{hint}", self.noun, shown(name)))
        })
    }

    pub fn lookup(&self, name: &str) -> Option<&T> {
        self.entries.get(name)
    }

    /// The entry that `word` names, where `full[i%2]` stands for `full0` or `full1`.
    pub fn find(&self, word: &Word, variables: &Variables) -> Result<T> {
        self.get(word, &indexed(word, &word.value, variables)?)
    }
}

fn indexed<'a>(word: &Word, name: &'a str, variables: &Variables) -> Result<Cow<'a, str>> {
    Ok(match name.strip_suffix(']').and_then(|name| name.split_once('[')) {
        Some((stem, index)) => format!("{stem}{}", variables.part::<u32>(word, index)?).into(),
        None => name.into(),
    })
}

/// The names in a list such as `pack,wave0..4`, of which there may be `limit`.
pub fn list(word: &Word, variables: &Variables, limit: usize) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for item in word.value.split(',') {
        if let Some((first, end)) = item.split_once("..") {
            let stem = first.trim_end_matches(|c: char| c.is_ascii_digit());
            let range = first[stem.len()..].parse::<u32>().ok().zip(end.parse::<u32>().ok());
            let Some((first, end)) = range.filter(|(first, end)| first < end && stem.len() < 256)
            else {
                return Err(word
                    .error(format!("found {}; a range is written like `wave0..4`", shown(item))));
            };
            names.extend((first..end).take(limit + 1).map(|number| format!("{stem}{number}")));
        } else {
            names.push(indexed(word, item, variables)?.into_owned());
        }
        if names.len() > limit {
            return Err(word.error(format!("too many names in a list; the limit is {limit}")));
        }
    }
    Ok(names)
}

/// Everything that a group's lines can refer to.
pub struct Names {
    pub agents: Table<AgentId>,
    pub memories: Table<MemoryId>,
    pub queues: Table<QueueId>,
    pub objects: Table<ObjectId>,
    pub sites: Table<SiteId>,
    pub texts: Table<TextId>,
    pub footprints: Table<Footprint>,
    /// The objects whose events take tickets in the order of the file.
    pub ordered: FxHashSet<ObjectId>,
    pub variables: Variables,
    /// What is left for the lists in declarations, which the group's tables must hold.
    pub budget: ExpansionBudget,
}

impl Names {
    pub fn new() -> Self {
        Self {
            agents: Table::new("agent"),
            memories: Table::new("memory"),
            queues: Table::new("queue"),
            objects: Table::new("object"),
            sites: Table::new("site"),
            texts: Table::new("text"),
            footprints: Table::new("footprint"),
            ordered: FxHashSet::default(),
            variables: Variables::default(),
            budget: ExpansionBudget::new(limits::HELD_STEPS, 0),
        }
    }

    /// The agents in a list, or `all`.
    pub fn agent_list(&self, word: &Word, group: &Group) -> Result<Vec<AgentId>> {
        if word.value == "all" {
            return Ok((0..group.agents.len() as u32).map(AgentId).collect());
        }
        let names = list(word, &self.variables, limits::AGENTS)?;
        names.iter().map(|name| self.agents.get(word, name)).collect()
    }

    pub fn object(&self, arguments: &mut Arguments) -> Result<ObjectId> {
        self.objects.find(arguments.operand("an object")?, &self.variables)
    }

    pub fn queue(&self, word: &Word) -> Result<QueueId> {
        self.queues.find(word, &self.variables)
    }

    pub fn site(&self, word: &Word) -> Result<SiteId> {
        self.sites.find(word, &self.variables)
    }
}

/// What is left of the limits on the things that lists and `repeat` blocks multiply.
pub struct ExpansionBudget {
    steps: Allowance,
    spans: Allowance,
}

struct Allowance {
    noun: &'static str,
    limit: usize,
    spent: usize,
}

impl ExpansionBudget {
    pub fn new(steps: usize, spans: usize) -> Self {
        let allowance = |noun, limit| Allowance { noun, limit, spent: 0 };
        Self { steps: allowance("steps", steps), spans: allowance("spans", spans) }
    }

    pub fn spend(&mut self, word: &Word, steps: usize, spans: usize) -> Result<()> {
        self.steps.spend(word, steps)?;
        self.spans.spend(word, spans)
    }
}

impl Allowance {
    fn spend(&mut self, word: &Word, amount: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(amount);
        let Self { noun, limit, spent } = *self;
        if spent <= limit {
            return Ok(());
        }
        let problem = format!("lists and `repeat` blocks expand to too many {noun}");
        Err(word.error(format!("{problem}; the limit is {limit}")))
    }
}
