//! Reads assembly text into statements, symbols, data and kernel descriptors. It knows no opcode.

mod data;
mod expression;
mod locations;
mod metadata;
mod operand;

use rustc_hash::FxHashMap;
use trace_sim::Error;

pub use self::data::Data;
pub use self::expression::evaluate;
pub use self::locations::Locations;
pub use self::metadata::{ArgumentInfo, KernelInfo};
pub use self::operand::{Argument, Operand, split_operands};

const MAX_STATEMENTS: usize = 1 << 20;
const MAX_INSTRUCTION_BYTES: usize = 4096;

/// One instruction as written.
#[derive(Clone, Copy, Debug)]
pub struct Statement<'t> {
    pub text: &'t str,
    pub line: u32,
    pub column: u32,
    /// An entry of [`Locations`].
    pub location: usize,
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// The index of an instruction.
    Code(usize),
    /// An offset in the initialised data.
    Data(u64),
    /// An offset in the variables that have no initialiser, which the host may have set.
    Variable(u64),
    Constant(i64),
}

/// An `.amdhsa_kernel` block.
#[derive(Debug)]
pub struct Descriptor<'t> {
    pub name: &'t str,
    pub line: u32,
    fields: FxHashMap<&'t str, &'t str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Text,
    Data,
    Variables,
    Other,
}

/// A whole assembly file.
#[derive(Debug, Default)]
pub struct Module<'t> {
    /// The target id and its line.
    pub target: Option<(&'t str, u32)>,
    pub statements: Vec<Statement<'t>>,
    pub symbols: FxHashMap<&'t str, Symbol>,
    pub descriptors: Vec<Descriptor<'t>>,
    pub metadata: Vec<KernelInfo>,
    pub data: Data<'t>,
    pub locations: Locations,
    section: Section,
}

pub fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.' | '$')
}

/// Splits a line into its code and its comment.
fn split_comment(line: &str) -> (&str, &str) {
    let mut quoted = false;
    let mut escaped = false;
    for (at, byte) in line.bytes().enumerate() {
        if !quoted && (byte == b';' || line.as_bytes()[at..].starts_with(b"//")) {
            return (&line[..at], &line[at + 1..]);
        }
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
    }
    (line, "")
}

/// Splits off the first word.
pub fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

fn split_label(code: &str) -> Option<(&str, &str)> {
    let (name, rest) = match code.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => code.split_at(code.find(|character| !is_name_character(character))?),
    };
    Some((name, rest.strip_prefix(':').filter(|_| !name.is_empty())?.trim_start()))
}

impl<'t> Module<'t> {
    pub fn parse(text: &'t str) -> Result<Self, Error> {
        let mut module = Self::default();
        let mut lines = (1..).zip(text.lines());
        while let Some((number, line)) = lines.next() {
            let (code, comment) = split_comment(line);
            let end = code.trim_end().len();
            let mut code = code.trim();
            let column = |code: &str| 1 + line[..end - code.len()].chars().count() as u32;
            while let Some((name, rest)) = split_label(code) {
                module.label(name).map_err(|problem| Error::at(number, column(code), problem))?;
                code = rest;
            }
            let fault = |problem| Error::at(number, column(code), problem);
            match split_word(code) {
                ("", _) => {}
                (".amdgpu_metadata", _) => {
                    let body = block(&mut lines, ".end_amdgpu_metadata").map_err(fault)?;
                    module.metadata = metadata::parse(&body);
                }
                (".amdhsa_kernel", name) => {
                    let body = block(&mut lines, ".end_amdhsa_kernel").map_err(fault)?;
                    let fields =
                        body.iter().map(|line| split_word(split_comment(line).0.trim())).collect();
                    module.descriptors.push(Descriptor {
                        name: name.trim_matches('"'),
                        line: number,
                        fields,
                    });
                }
                (".amdgcn_target", id) => module.target = Some((id.trim_matches('"'), number)),
                (name, value) if value.starts_with('=') => module.set(name, &value[1..]),
                // Code that is spelt as data must stop a wave that comes to it.
                (".long" | ".byte" | ".short" | ".quad" | ".inst", _)
                    if module.section == Section::Text =>
                {
                    module.statement(code, number, column(code)).map_err(fault)?
                }
                (word, rest) if word.starts_with('.') => {
                    module.directive(word, rest, comment).map_err(fault)?
                }
                (word, _) if word.starts_with('#') => {}
                _ => module.statement(code, number, column(code)).map_err(fault)?,
            }
        }
        Ok(module)
    }

    /// The value of an expression that needs no addresses.
    pub fn constant(&self, text: &str) -> Option<i64> {
        evaluate(text, &|name| match self.symbols.get(name)? {
            Symbol::Constant(value) => Some(*value),
            _ => None,
        })
        .ok()?
    }

    /// A field of a descriptor, named without its `.amdhsa_`.
    pub fn field(&self, descriptor: &Descriptor, name: &str) -> Option<u32> {
        self.constant(descriptor.fields.get(&*format!(".amdhsa_{name}"))?)?.try_into().ok()
    }

    fn label(&mut self, name: &'t str) -> Result<(), String> {
        let symbol = match self.section {
            Section::Text => Symbol::Code(self.statements.len()),
            Section::Data => Symbol::Data(self.data.bytes.len() as u64),
            Section::Variables => Symbol::Variable(self.data.variable_bytes),
            Section::Other => return Ok(()),
        };
        match self.symbols.insert(name, symbol) {
            _ if self.symbols.len() > MAX_STATEMENTS => {
                Err(format!("a file may hold {MAX_STATEMENTS} labels at most"))
            }
            Some(_) => Err(format!("the label `{name}` is defined twice")),
            None => Ok(()),
        }
    }

    fn set(&mut self, name: &'t str, value: &str) {
        let alias = self.symbols.get(value.trim()).copied();
        self.symbols.extend(
            self.constant(value).map(Symbol::Constant).or(alias).map(|symbol| (name, symbol)),
        );
    }

    fn statement(&mut self, text: &'t str, line: u32, column: u32) -> Result<(), String> {
        let (word, _) = split_word(text);
        if text.len() > MAX_INSTRUCTION_BYTES {
            return Err(format!(
                "an instruction may be {MAX_INSTRUCTION_BYTES} bytes long at most"
            ));
        } else if self.statements.len() >= MAX_STATEMENTS {
            return Err(format!("a file may hold {MAX_STATEMENTS} instructions at most"));
        } else if !word
            .trim_start_matches('.')
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || character == '_')
        {
            return Err(format!(
                "expected an instruction, a label or a directive, found `{}`",
                word.escape_debug()
            ));
        }
        self.statements.push(Statement { text, line, column, location: self.locations.current() });
        Ok(())
    }

    fn directive(&mut self, word: &'t str, rest: &'t str, comment: &str) -> Result<(), String> {
        match word {
            ".text" | ".data" | ".rodata" | ".bss" => self.section = section(word),
            ".section" => self.section = section(rest.trim_start_matches('"')),
            ".file" => self.locations.file(rest),
            ".loc" => self.locations.enter(rest, comment),
            ".set" | ".equ" => rest
                .split_once(',')
                .into_iter()
                .for_each(|(name, value)| self.set(name.trim(), value)),
            ".comm" | ".lcomm" => {
                let (name, size) = rest.split_once(',').ok_or("expected a name and a size")?;
                self.symbols.insert(name.trim(), Symbol::Variable(self.data.variable_bytes));
                self.data.reserve(size)?;
            }
            ".macro" | ".rept" | ".irp" | ".if" | ".ifdef" | ".ifndef" | ".include" => {
                return Err(format!(
                    "`{word}` is not supported; expand the file with `llvm-mc` first"
                ));
            }
            ".zero" | ".space" if self.section == Section::Variables => self.data.reserve(rest)?,
            ".byte" | ".short" | ".long" | ".quad" if self.section == Section::Variables => {
                self.data.reserve("8")?
            }
            _ if self.section == Section::Data => self.data.directive(word, rest)?,
            _ => {}
        }
        Ok(())
    }
}

fn section(name: &str) -> Section {
    match name {
        _ if name.starts_with(".text") => Section::Text,
        _ if name.starts_with(".rodata") || name.starts_with(".data") => Section::Data,
        _ if name.starts_with(".bss") => Section::Variables,
        _ => Section::Other,
    }
}

/// The lines up to the directive `end`.
fn block<'t>(
    lines: &mut impl Iterator<Item = (u32, &'t str)>,
    end: &str,
) -> Result<Vec<&'t str>, String> {
    let mut body = Vec::new();
    for (_, line) in lines {
        if line.trim_start().starts_with(end) {
            return Ok(body);
        } else if body.len() == MAX_STATEMENTS {
            return Err(format!("a block may hold {MAX_STATEMENTS} lines at most"));
        }
        body.push(line);
    }
    Err(format!("the file ends before the `{end}` of this block"))
}
