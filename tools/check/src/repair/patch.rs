//! Changes to a kernel's text. All count lines in the input, so any subset of them applies.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::listing::{Instruction, Listing};

/// What a change is. Those at one place go there in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sort {
    /// A register that another change needs, with its first value.
    Declaration,
    /// A lower count in a wait.
    Tightening,
    /// A wider scope or a stronger order.
    Strengthening,
    /// Another count, parity or instruction in a handshake.
    Correction,
    WaitStates,
    Wait,
    Fence,
    /// The missing arrival of a handshake.
    Arrival,
    /// The missing wait of a split barrier.
    Await,
    /// A loop that waits for a phase of an mbarrier.
    PhaseWait,
    LaneBarrier,
    Barrier,
    GroupBarrier,
    Move,
    Removal,
}

impl Sort {
    /// Of two repairs the lighter wins, whatever their modelled times.
    pub fn weight(self) -> u32 {
        match self {
            Self::Declaration | Self::Tightening | Self::Strengthening | Self::Correction => 1,
            Self::WaitStates | Self::Wait => 2,
            Self::Fence | Self::Arrival | Self::Await | Self::PhaseWait | Self::Move => 3,
            Self::LaneBarrier => 4,
            Self::Barrier => 6,
            Self::Removal => 8,
            Self::GroupBarrier => 9,
        }
    }

    /// Whether it only rules out orders, so that each run with it is a run of the input too.
    pub fn only_orders(self) -> bool {
        !matches!(self, Self::Correction | Self::Arrival | Self::Move | Self::Removal)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    /// Instructions, with `; ` between them, go before the line. In PTX they may stand in braces,
    /// with registers and labels of their own.
    Insert(String),
    /// A part of the line gives way to another.
    Replace(String, String),
    /// This other line goes before it.
    Bring(u32),
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Change {
    pub line: u32,
    pub sort: Sort,
    pub action: Action,
}

impl Change {
    pub fn insert(place: u32, sort: Sort, text: impl Into<String>) -> Self {
        Self { line: place, sort, action: Action::Insert(text.into()) }
    }

    pub fn replace(line: u32, sort: Sort, old: &str, new: impl Into<String>) -> Self {
        Self { line, sort, action: Action::Replace(old.into(), new.into()) }
    }

    pub fn rewrite(instruction: &Instruction, sort: Sort, new: impl Into<String>) -> Self {
        Self::replace(instruction.line, sort, instruction.text, new)
    }

    pub fn remove(line: u32) -> Self {
        Self { line, sort: Sort::Removal, action: Action::Remove }
    }

    /// The text that it puts in.
    pub fn text(&self) -> Option<&str> {
        match &self.action {
            Action::Insert(text) | Action::Replace(_, text) => Some(text),
            _ => None,
        }
    }

    /// The same change, putting in another text.
    pub fn with_text(&self, text: String) -> Self {
        match &self.action {
            Action::Replace(old, _) => Self::replace(self.line, self.sort, old, text),
            _ => Self::insert(self.line, self.sort, text),
        }
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line;
        let tidy = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        match &self.action {
            // The diff shows how its operands are worked out.
            Action::Insert(text) if text.starts_with('{') => {
                let mut statements = text.split("; ");
                let main = statements.find(|it| it.contains("mbarrier")).unwrap_or(text);
                match main.split_once(": ") {
                    Some((_, poll)) => write!(f, "add a loop on `{poll}` before line {line}"),
                    None => write!(f, "add `{main}` before line {line}"),
                }
            }
            Action::Insert(text) => write!(f, "add `{}` before line {line}", tidy(text)),
            Action::Replace(old, new) => {
                write!(f, "change `{}` to `{}` on line {line}", tidy(old), tidy(new))
            }
            Action::Bring(moved) => write!(f, "move line {moved} to before line {line}"),
            Action::Remove => write!(f, "remove line {line}"),
        }
    }
}

pub fn weight(patch: &[Change]) -> u32 {
    patch.iter().map(|change| change.sort.weight()).sum()
}

/// Where a line of an edited text comes from.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// That line of the input, or for a new one the line that it precedes.
    pub line: u32,
    /// The index of the change that added it.
    pub added_by: Option<usize>,
}

pub struct Edited {
    pub text: String,
    origins: Vec<Origin>,
}

impl Edited {
    pub fn new(listing: &Listing, patch: &[Change]) -> Self {
        let mut by_line = BTreeMap::<_, Vec<_>>::new();
        for (index, change) in patch.iter().enumerate() {
            by_line.entry(change.line).or_default().push((change, index));
        }
        by_line.values_mut().for_each(|changes| changes.sort());
        let rewritten = |line: u32| {
            let changes = by_line.get(&line).into_iter().flatten();
            changes.fold(listing.line(line).to_owned(), |text, (change, _)| match &change.action {
                Action::Replace(old, new) => text.replacen(old, new, 1),
                Action::Remove => String::new(),
                _ => text,
            })
        };
        let mut edited = Self { text: String::new(), origins: Vec::new() };
        for line in 1..=listing.count() {
            for &(change, index) in by_line.get(&line).into_iter().flatten() {
                match &change.action {
                    Action::Insert(text) => {
                        for instruction in text.split("; ") {
                            for new in new_lines(listing, line, instruction).split_inclusive('\n') {
                                edited.push(new, line, Some(index));
                            }
                        }
                    }
                    &Action::Bring(moved) => edited.push(&rewritten(moved), moved, None),
                    _ => {}
                }
            }
            if patch.iter().all(|change| change.action != Action::Bring(line)) {
                edited.push(&rewritten(line), line, None);
            }
        }
        edited
    }

    fn push(&mut self, text: &str, line: u32, added_by: Option<usize>) {
        if !text.is_empty() {
            self.text += text;
            self.origins.push(Origin { line, added_by });
        }
    }

    pub fn origin(&self, line: u32) -> Option<Origin> {
        self.origins.get((line as usize).checked_sub(1)?).copied()
    }
}

/// `instruction`, indented like the code at `place`. A brace has a line of its own.
fn new_lines(listing: &Listing, place: u32, instruction: &str) -> String {
    let near = listing.within((place..=listing.count()).chain((1..place).rev())).next();
    let model = listing.line(near.map_or(place, |it| it.line));
    let indent = &model[..model.len() - model.trim_start_matches([' ', '\t']).len()];
    match instruction.strip_prefix("{ ") {
        Some(first) => format!("{indent}{{\n{indent}{first};\n"),
        None if instruction == "}" || !listing.is_ptx() => format!("{indent}{instruction}\n"),
        None => format!("{indent}{instruction};\n"),
    }
}

#[cfg(test)]
mod tests {
    use trace_collector::launches::Language;

    use super::*;

    #[test]
    fn changes_at_one_place_keep_their_order_and_every_line_its_origin() {
        let listing = Listing::new("  a 1;\n  b;\n  c;\n  d;\n", Language::Ptx);
        let patch = [
            Change { line: 3, sort: Sort::Move, action: Action::Bring(1) },
            Change::insert(3, Sort::Barrier, "x; y"),
            Change::insert(3, Sort::Wait, "w"),
            Change::replace(1, Sort::Correction, "1", "2"),
            Change::remove(4),
        ];
        let edited = Edited::new(&listing, &patch);
        assert_eq!(edited.text, "  b;\n  w;\n  x;\n  y;\n  a 2;\n  c;\n");
        let origins = Vec::from_iter(edited.origins.iter().map(|it| (it.line, it.added_by)));
        assert_eq!(
            origins,
            [(2, None), (3, Some(2)), (3, Some(1)), (3, Some(1)), (1, None), (3, None)]
        );
    }
}
