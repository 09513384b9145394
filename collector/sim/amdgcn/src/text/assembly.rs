//! A whole assembly file, read line by line.

use rustc_hash::FxHashMap;
use trace_sim::Error;

use super::data::Data;
use super::expression::evaluate;
use super::locations::Locations;
use super::metadata::{self, KernelMetadata};
use super::words::{split_comment, split_label, split_word};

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

impl<'t> Statement<'t> {
    /// The symbol that an operand such as `table@rel32@lo+4` names before `marker`.
    pub fn relocated_symbol(&self, marker: &str) -> Option<&'t str> {
        self.text.split_once(marker)?.0.rsplit([' ', '\t', ',']).next()
    }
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
pub struct KernelBlock<'t> {
    pub name: &'t str,
    pub line: u32,
    fields: FxHashMap<&'t str, &'t str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Text,
    Constants,
    Data,
    Variables,
    Other,
}

/// A whole assembly file.
#[derive(Debug, Default)]
pub struct Assembly<'t> {
    /// The target id and its line.
    pub target: Option<(&'t str, u32)>,
    pub statements: Vec<Statement<'t>>,
    pub symbols: FxHashMap<&'t str, Symbol>,
    pub kernels: Vec<KernelBlock<'t>>,
    /// By the kernel's name.
    pub metadata: FxHashMap<String, KernelMetadata>,
    /// The sizes that `.size` and `.comm` give to symbols.
    pub sizes: FxHashMap<&'t str, u64>,
    /// Whether some initialised data lies in a section that a kernel may write.
    pub has_writable_data: bool,
    pub data: Data<'t>,
    pub locations: Locations,
    section: Section,
}

impl<'t> Assembly<'t> {
    pub fn parse(text: &'t str) -> Result<Self, Error> {
        let mut assembly = Self::default();
        let mut lines = (1..).zip(text.lines());
        while let Some((number, line)) = lines.next() {
            let (code, comment) = split_comment(line);
            let end = code.trim_end().len();
            let mut code = code.trim();
            let column = |code: &str| 1 + line[..end - code.len()].chars().count() as u32;
            while let Some((name, rest)) = split_label(code) {
                assembly.label(name).map_err(|problem| Error::at(number, column(code), problem))?;
                code = rest;
            }
            let fault = |problem| Error::at(number, column(code), problem);
            match split_word(code) {
                ("", _) => {}
                (".amdgpu_metadata", _) => {
                    let body = block(&mut lines, ".end_amdgpu_metadata").map_err(fault)?;
                    let kernels = metadata::parse(&body, number + 1)?.into_iter();
                    assembly.metadata.extend(kernels.map(|kernel| (kernel.name.clone(), kernel)));
                }
                (".amdhsa_kernel", name) => {
                    let body = block(&mut lines, ".end_amdhsa_kernel").map_err(fault)?;
                    let fields =
                        body.iter().map(|line| split_word(split_comment(line).0.trim())).collect();
                    assembly.kernels.push(KernelBlock {
                        name: name.trim_matches('"'),
                        line: number,
                        fields,
                    });
                }
                (".amdgcn_target", id) => assembly.target = Some((id.trim_matches('"'), number)),
                (name, value) if value.starts_with('=') => assembly.set(name, &value[1..]),
                // Code that is spelt as data must stop a wave that comes to it.
                (".long" | ".byte" | ".short" | ".quad" | ".inst", _)
                    if assembly.section == Section::Text =>
                {
                    assembly.statement(code, number, column(code)).map_err(fault)?
                }
                (word, rest) if word.starts_with('.') => {
                    assembly.directive(word, rest, comment).map_err(fault)?
                }
                (word, _) if word.starts_with('#') => {}
                _ => assembly.statement(code, number, column(code)).map_err(fault)?,
            }
        }
        Ok(assembly)
    }

    /// The value of an expression that needs no addresses.
    pub fn constant(&self, text: &str) -> Option<i64> {
        evaluate(text, &|name| match self.symbols.get(name)? {
            Symbol::Constant(value) => Some(*value),
            _ => None,
        })
        .ok()?
    }

    /// A field of a kernel's descriptor, named without its `.amdhsa_`.
    pub fn field(&self, kernel: &KernelBlock, name: &str) -> Option<u32> {
        self.constant(kernel.fields.get(&*format!(".amdhsa_{name}"))?)?.try_into().ok()
    }

    fn label(&mut self, name: &'t str) -> Result<(), String> {
        let symbol = match self.section {
            Section::Text => Symbol::Code(self.statements.len()),
            Section::Constants | Section::Data => Symbol::Data(self.data.bytes.len() as u64),
            Section::Variables => Symbol::Variable(self.data.variable_bytes),
            Section::Other => return Ok(()),
        };
        self.has_writable_data |= self.section == Section::Data;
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
        if let Some(symbol) = self.constant(value).map(Symbol::Constant).or(alias) {
            self.symbols.insert(name, symbol);
        }
    }

    /// Reads `name, size`, unless the size needs addresses, as a function's does.
    fn note_size(&mut self, operands: &'t str) {
        let mut operands = operands.split(',');
        let name = operands.next().unwrap_or_default().trim();
        if let Some(size) = operands.next().and_then(|size| self.constant(size)) {
            self.sizes.insert(name, size as u64);
        }
    }

    fn statement(&mut self, text: &'t str, line: u32, column: u32) -> Result<(), String> {
        let (word, _) = split_word(text);
        let is_mnemonic = word
            .trim_start_matches('.')
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || character == '_');
        if text.len() > MAX_INSTRUCTION_BYTES {
            return Err(format!(
                "an instruction may be {MAX_INSTRUCTION_BYTES} bytes long at most"
            ));
        } else if self.statements.len() >= MAX_STATEMENTS {
            return Err(format!("a file may hold {MAX_STATEMENTS} instructions at most"));
        } else if !is_mnemonic {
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
            ".set" | ".equ" => {
                if let Some((name, value)) = rest.split_once(',') {
                    self.set(name.trim(), value);
                }
            }
            ".size" => self.note_size(rest),
            ".comm" | ".lcomm" => {
                let (name, size) = rest.split_once(',').ok_or("expected a name and a size")?;
                self.symbols.insert(name.trim(), Symbol::Variable(self.data.variable_bytes));
                self.data.reserve(size)?;
                self.note_size(rest);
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
            _ if matches!(self.section, Section::Constants | Section::Data) => {
                self.data.directive(word, rest)?
            }
            _ => {}
        }
        Ok(())
    }
}

fn section(name: &str) -> Section {
    match name {
        _ if name.starts_with(".text") => Section::Text,
        _ if name.starts_with(".rodata") => Section::Constants,
        _ if name.starts_with(".data") => Section::Data,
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
