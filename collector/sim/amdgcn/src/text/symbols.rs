//! The assembler's symbols.
//!
//! Invariant: a symbol has the value that it has where it is used. So a constant's number is
//! written into each text that names it, at once. A name that is left is a label, or is defined
//! further on and takes its first definition.

use std::borrow::Cow;
use std::cell::Cell;

use rustc_hash::FxHashMap;

use crate::code::words::is_name_character;
use crate::code::{FLAGS, Operand, OperandKind, evaluate};

const MOST_SYMBOLS: usize = 1 << 20;
/// How many definitions one value may go through, in depth and in all.
const MOST_DEPTH: u32 = 64;
const MOST_VISITS: u32 = 1 << 14;

/// What a name stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// The index of a piece of the code.
    Code(usize),
    /// An offset in the initialised data.
    Data(u64),
    /// An offset in the variables that have no initialiser, which the host may have set.
    Variable(u64),
    Constant(i64),
    /// An expression that names labels, or what was not defined yet.
    Deferred(Box<str>),
}

#[derive(Debug, Default)]
pub struct Symbols {
    /// The first definition of each name.
    pub first: FxHashMap<Box<str>, Symbol>,
    /// For each name that has been set again, how often. The `n`th goes by `NAME$$n` in `first`,
    /// and so does the `n`th use of a numeric label.
    versions: FxHashMap<Box<str>, u32>,
    /// The present value of each name that is a constant now.
    constants: FxHashMap<Box<str>, i64>,
}

impl Symbols {
    pub fn is_defined(&self, name: &str) -> bool {
        self.first.contains_key(name)
    }

    pub fn label(&mut self, name: &str, symbol: Symbol) -> Result<(), String> {
        if name.bytes().all(|byte| byte.is_ascii_digit()) {
            let name = self.next_version(name);
            return self.insert(&format!(".L{name}"), symbol);
        }
        self.insert(name, symbol)
    }

    pub fn set(&mut self, name: &str, expression: &str) -> Result<(), String> {
        let expression = self.bind(expression, false);
        let value = self.constant(&expression);
        let symbol = value.map_or_else(|| Symbol::Deferred((*expression).into()), Symbol::Constant);
        match value {
            Some(value) => self.constants.insert(name.into(), value),
            None => self.constants.remove(name),
        };
        match (self.is_defined(name), value) {
            (false, _) => self.insert(name, symbol),
            (true, Some(_)) => Ok(()),
            (true, None) => {
                let name = self.next_version(name);
                self.insert(&name, symbol)
            }
        }
    }

    fn next_version(&mut self, name: &str) -> String {
        let version = self.versions.entry(name.into()).or_default();
        *version += 1;
        format!("{name}$${version}")
    }

    fn insert(&mut self, name: &str, symbol: Symbol) -> Result<(), String> {
        match self.first.insert(name.into(), symbol) {
            _ if self.first.len() > MOST_SYMBOLS => {
                Err(format!("a file may hold {MOST_SYMBOLS} labels at most"))
            }
            Some(_) => Err(format!("the label `{name}` is defined twice")),
            None => Ok(()),
        }
    }

    /// `text` with each symbol as it stands now.
    pub fn bind<'t>(&self, text: &'t str, is_instruction: bool) -> Cow<'t, str> {
        replace_names(text, is_instruction, |name| {
            if let Some(label) =
                name.strip_suffix(['b', 'f']).filter(|it| it.parse::<u32>().is_ok())
            {
                let defined = self.versions.get(label).copied().unwrap_or(0);
                return Some(format!(".L{label}$${}", defined + u32::from(name.ends_with('f'))));
            }
            // A number stays one, though a label has its name.
            let is_number = name.starts_with(|it: char| it.is_ascii_digit());
            let renamed =
                || Some(format!("{name}$${}", self.versions.get(name).filter(|_| !is_number)?));
            self.constants.get(name).map(|&value| spelt(value)).or_else(renamed)
        })
    }

    /// The value of an expression that has been bound, given the addresses of labels.
    pub fn value(&self, text: &str, address: &dyn Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        self.value_within(text, address, MOST_DEPTH, &Cell::new(MOST_VISITS))
    }

    fn value_within(
        &self,
        text: &str,
        address: &dyn Fn(&Symbol) -> Option<i64>,
        depth: u32,
        visits: &Cell<u32>,
    ) -> Option<i64> {
        let symbol = |name: &str| match self.first.get(name)? {
            Symbol::Constant(value) => Some(*value),
            Symbol::Deferred(expression) => {
                visits.set(visits.get().checked_sub(1)?);
                self.value_within(expression, address, depth.checked_sub(1)?, visits)
            }
            label => address(label),
        };
        evaluate(text, &symbol).ok()?
    }

    /// Likewise, if it needs no addresses.
    pub fn constant(&self, text: &str) -> Option<i64> {
        self.value(text, &|_| None)
    }

    /// The value that an expression must have here and now.
    pub fn require(&self, text: &str) -> Result<i64, String> {
        self.constant(&self.bind(text, false)).ok_or_else(|| {
            format!("expected a number that is known here, found `{}`", text.trim().escape_debug())
        })
    }
}

/// A number, as it can stand in any expression.
pub fn spelt(value: i64) -> String {
    if value < 0 { format!("({value})") } else { value.to_string() }
}

/// `text` with the names for which `replacement` has one replaced. An instruction's mnemonic,
/// registers and modifiers are no names.
pub fn replace_names(
    text: &str,
    is_instruction: bool,
    mut replacement: impl FnMut(&str) -> Option<String>,
) -> Cow<'_, str> {
    let mut result = String::new();
    let mut copied = 0;
    let mut at = 0;
    while let Some(skipped) = text[at..].find(is_name_character) {
        let start = at + skipped;
        at = text[start..].find(|it| !is_name_character(it)).map_or(text.len(), |end| start + end);
        let (before, name, after) = (&text[..start], &text[start..at], &text[at..]);
        let is_syntax = || {
            let is_in_brackets = before.matches('[').count() > before.matches(']').count();
            let is_register = Operand::parse(name, &|_| None).is_ok_and(|it| {
                matches!(it.kind, OperandKind::Scalars(_) | OperandKind::Vectors(_))
            });
            start == 0
                || before.trim_end().ends_with("::")
                || after.trim_start().starts_with(':') && !is_in_brackets
                || is_register
                || (name == "off" || FLAGS.contains(&name))
                    && !is_in_brackets
                    && !before.ends_with([':', '('])
        };
        if after.starts_with(['(', '[']) || before.ends_with('@') {
            continue;
        }
        if let Some(new) = replacement(name).filter(|_| !is_instruction || !is_syntax()) {
            result += &text[copied..start];
            result += &new;
            copied = at;
        }
    }
    if copied == 0 { text.into() } else { (result + &text[copied..]).into() }
}
