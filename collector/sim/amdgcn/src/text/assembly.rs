//! A whole assembly file, read line by line.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use trace_sim::Error;

use super::data::Data;
use super::expansion::{Expansion, column, fault, split_directive};
use super::lines::Line;
use super::macros::unquoted;
use super::symbols::{Symbol, Symbols};
use crate::arch::target::Target;
use crate::code::words::split_label;
use crate::code::{KernelMetadata, Locations, Statement, metadata, split_word};

const MAX_STATEMENTS: usize = 1 << 20;
const MAX_INSTRUCTION_BYTES: usize = 4096;
/// Directives that would move code or data, and are not followed.
const REFUSED: [&str; 5] = [".org", ".incbin", ".subsection", ".reloc", ".amd_kernel_code_t"];

/// Part of the code. Each but the last has its place in the file.
#[derive(Debug)]
pub(super) enum Piece {
    Instruction(Statement),
    /// Code or constants that are spelt as data.
    Bytes(Statement, Vec<u8>),
    Align(u64),
}

/// An `.amdhsa_kernel` block.
#[derive(Debug)]
pub struct KernelBlock {
    pub name: String,
    pub line: u32,
    fields: FxHashMap<String, String>,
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
pub struct Assembly {
    /// The target id and its line.
    target: Option<(String, u32)>,
    pub kernels: Vec<KernelBlock>,
    /// By the kernel's name.
    pub metadata: FxHashMap<String, KernelMetadata>,
    pub(super) pieces: Vec<Piece>,
    pub(super) symbols: Symbols,
    /// The sizes that `.size` and `.comm` give to symbols.
    pub(super) sizes: FxHashMap<String, u64>,
    /// Whether some initialised data lies in a section that a kernel may write.
    pub(super) has_writable_data: bool,
    pub(super) data: Data,
    pub(super) locations: Locations,
    section: Section,
    /// For `.previous`, and then for each `.popsection`.
    earlier_sections: (Section, Vec<Section>),
    /// The name of the section that the last code lies in.
    text_section: String,
}

impl Assembly {
    /// `path` is the file's name. It may include the files below `roots`.
    pub fn parse(text: &str, path: &Path, roots: &[PathBuf]) -> Result<Self, Error> {
        let mut assembly = Self { text_section: ".text".into(), ..Self::default() };
        let mut lines = Expansion::new(text, path, roots);
        // A file may test its target's symbols before it names the target.
        let named = text.lines().find_map(|line| line.trim().strip_prefix(".amdgcn_target"));
        assembly.define_target(named.unwrap_or_default());
        while let Some(line) = lines.next(&assembly.symbols)? {
            let mut code = line.code.trim();
            while let Some((name, rest)) = split_label(code) {
                assembly.label(name).map_err(|problem| fault(&line, code, problem))?;
                code = rest;
            }
            if !lines.expands(&line, code, &assembly.symbols)? {
                assembly.line(&line, code, &mut lines, path)?;
            }
        }
        if assembly.kernels.is_empty() {
            let problem =
                "the file has no `.amdhsa_kernel` block; give the compiler's whole assembly";
            return Err(Error::new(problem));
        }
        Ok(assembly)
    }

    pub fn target(&self) -> Result<Target, Error> {
        let missing = || Error::new("the file has no `.amdgcn_target` directive");
        let (id, line) = self.target.as_ref().ok_or_else(missing)?;
        Target::parse(id).map_err(|problem| Error::at(*line, 1, problem))
    }

    /// A field of a kernel's descriptor, named without its `.amdhsa_`. A value that does not fit
    /// counts as the largest, so that a limit on the field refuses it.
    pub fn field(&self, kernel: &KernelBlock, name: &str) -> Option<u32> {
        Some(self.symbols.constant(kernel.fields.get(name)?)?.try_into().unwrap_or(u32::MAX))
    }

    /// Takes in `code`, with which `line` ends.
    fn line(
        &mut self,
        line: &Line,
        code: &str,
        lines: &mut Expansion,
        path: &Path,
    ) -> Result<(), Error> {
        let at = |problem| fault(line, code, problem);
        match split_directive(code) {
            ("", "") => {}
            (".amdgpu_metadata", _) => {
                let body = block(lines, ".end_amdgpu_metadata", at)?;
                let body: Vec<_> = body.iter().map(|line| &*line.code).collect();
                let kernels = metadata::parse(&body, line.number + 1)?.into_iter();
                self.metadata.extend(kernels.map(|kernel| (kernel.code_name().into(), kernel)));
            }
            (".amdhsa_kernel", name) => {
                let mut fields = FxHashMap::default();
                loop {
                    let unended =
                        || at("the file ends before the `.end_amdhsa_kernel` of this block".into());
                    let field = lines.next(&self.symbols)?.ok_or_else(unended)?;
                    let (name, value) = split_directive(field.code.trim());
                    if name == ".end_amdhsa_kernel" {
                        break;
                    }
                    let name = name.strip_prefix(".amdhsa_").map(String::from);
                    fields.extend(name.zip(Some(self.symbols.bind(value, false).into())));
                }
                let line = main_line(line, lines);
                self.kernels.push(KernelBlock { name: unquoted(name).into(), line, fields });
            }
            (".amdgcn_target", id) => {
                self.target = Some((unquoted(id).into(), main_line(line, lines)));
                self.define_target(id);
            }
            (name, value) if value.starts_with('=') => self.set(name, &value[1..]).map_err(at)?,
            (word, _) if word.starts_with('#') => check_comment(code, path).map_err(at)?,
            (word, rest) if word.starts_with('.') => {
                let word = &word.to_ascii_lowercase();
                let bytes = self.directive(word, rest, &line.comment).map_err(at)?;
                if let Some(data) = bytes {
                    let statement = self.statement(line, code, lines, path).map_err(at)?;
                    // A word that holds an address cannot be decoded, and stops a wave.
                    self.pieces.push(match data.relocations.is_empty() {
                        true => Piece::Bytes(statement, data.bytes),
                        false => Piece::Instruction(Statement {
                            bytes: data.bytes.len() as u8,
                            ..statement
                        }),
                    });
                }
            }
            _ => {
                let mut statement = self.statement(line, code, lines, path).map_err(at)?;
                let bound = self.symbols.bind(&statement.text, true);
                statement.resolved = (*bound != *statement.text).then(|| bound.into());
                self.pieces.push(Piece::Instruction(statement));
            }
        }
        Ok(())
    }

    /// Defines the symbols that the assembler derives from its target.
    fn define_target(&mut self, id: &str) {
        let Ok(target) =
            Target::parse(id.trim().trim_start_matches('"').split('"').next().unwrap_or(id))
        else {
            return;
        };
        let digit = |at: usize| target.name.chars().rev().nth(at).and_then(|it| it.to_digit(16));
        for (name, value) in [
            (".amdgcn.gfx_generation_number", Some(target.generation)),
            (".amdgcn.gfx_generation_minor", digit(1)),
            (".amdgcn.gfx_generation_stepping", digit(0)),
        ] {
            _ = self.symbols.set(name, &value.unwrap_or(0).to_string());
        }
    }

    fn label(&mut self, name: &str) -> Result<(), String> {
        let symbol = match self.section {
            Section::Text => Symbol::Code(self.pieces.len()),
            Section::Constants | Section::Data => Symbol::Data(self.data.bytes.len() as u64),
            Section::Variables => Symbol::Variable(self.data.variable_bytes),
            Section::Other => return Ok(()),
        };
        self.has_writable_data |= self.section == Section::Data;
        self.symbols.label(name, symbol)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match (unquoted(name.trim()), value.trim()) {
            (".", _) => Err("setting `.` is not supported".into()),
            (name, ".") => self.label(name),
            (name, value) => self.symbols.set(name, value),
        }
    }

    /// Reads `name, size`, unless the size needs addresses, as a function's does.
    fn note_size(&mut self, operands: &str) {
        let mut operands = operands.split(',');
        let name = operands.next().unwrap_or_default().trim();
        if let Some(size) = operands.next().and_then(|size| self.symbols.require(size).ok()) {
            self.sizes.insert(name.into(), size as u64);
        }
    }

    fn statement(
        &mut self,
        line: &Line,
        code: &str,
        lines: &Expansion,
        path: &Path,
    ) -> Result<Statement, String> {
        let (word, _) = split_word(code);
        let is_letter = |character: char| character.is_ascii_alphanumeric() || character == '_';
        if code.len() > MAX_INSTRUCTION_BYTES {
            return Err(format!(
                "an instruction may be {MAX_INSTRUCTION_BYTES} bytes long at most"
            ));
        } else if self.pieces.len() >= MAX_STATEMENTS {
            return Err(format!("a file may hold {MAX_STATEMENTS} instructions at most"));
        } else if !word.starts_with('.') && !word.chars().all(is_letter) {
            let word = word.escape_debug();
            return Err(format!("expected an instruction, a label or a directive, found `{word}`"));
        }
        let place = |line: &Line| {
            (
                line.file.as_deref().map_or_else(|| path.display().to_string(), String::from),
                line.number,
            )
        };
        let chain = lines.callers().chain(line.file.is_some().then_some(line)).map(place).collect();
        Ok(Statement {
            text: code.split_whitespace().collect::<Vec<_>>().join(" ").into(),
            line: main_line(line, lines),
            column: if line.file.is_some() { 1 } else { column(line, code) },
            location: self.locations.current_or(chain),
            ..Statement::default()
        })
    }

    /// It returns the bytes that the directive puts among the code.
    fn directive(&mut self, word: &str, rest: &str, comment: &str) -> Result<Option<Data>, String> {
        match word {
            ".text" | ".data" | ".rodata" | ".bss" => self.enter(word, "")?,
            ".section" | ".pushsection" => {
                self.earlier_sections.1.extend((word == ".pushsection").then_some(self.section));
                let (name, flags) = rest.split_once(',').unwrap_or((rest, ""));
                self.enter(unquoted(name.trim()), flags)?
            }
            ".previous" => std::mem::swap(&mut self.section, &mut self.earlier_sections.0),
            ".popsection" => self.section = self.earlier_sections.1.pop().unwrap_or_default(),
            ".file" => self.locations.file(rest),
            ".loc" => self.locations.enter(rest, comment),
            ".set" | ".equ" | ".equiv" => {
                let (name, value) = rest.split_once(',').ok_or("expected a name and a value")?;
                self.set(name, value)?
            }
            ".size" => self.note_size(rest),
            ".comm" | ".lcomm" => {
                let (name, size) = rest.split_once(',').ok_or("expected a name and a size")?;
                self.symbols.label(name.trim(), Symbol::Variable(self.data.variable_bytes))?;
                self.data.reserve(&self.symbols.bind(size, false))?;
                self.note_size(rest);
            }
            ".endm" | ".endmacro" | ".endr" => return Err(format!("`{word}` ends no block")),
            _ if REFUSED.contains(&word) => return Err(format!("`{word}` is not supported")),
            _ if self.section == Section::Other => {}
            _ => return self.data_directive(word, rest),
        }
        Ok(None)
    }

    fn data_directive(&mut self, word: &str, rest: &str) -> Result<Option<Data>, String> {
        let rest =
            &*if rest.starts_with('"') { rest.into() } else { self.symbols.bind(rest, false) };
        match (self.section, word) {
            (Section::Variables, ".zero" | ".space" | ".skip") => self.data.reserve(rest)?,
            (Section::Variables, ".byte" | ".short" | ".long" | ".quad") => {
                self.data.reserve("8")?
            }
            (Section::Variables, _) => {}
            (Section::Text, _) if let Some(alignment) = Data::alignment(word, rest)? => {
                self.pieces.push(Piece::Align(alignment))
            }
            (Section::Text, _) => {
                let mut data = Data::default();
                data.directive(word, rest)?;
                self.data.count_code(data.bytes.len())?;
                return Ok((!data.bytes.is_empty()).then_some(data));
            }
            _ => self.data.directive(word, rest)?,
        }
        Ok(None)
    }

    fn enter(&mut self, name: &str, flags: &str) -> Result<(), String> {
        let has_flag = |flag| flags.split('"').nth(1).is_some_and(|flags| flags.contains(flag));
        self.earlier_sections.0 = self.section;
        self.section = match name {
            _ if name.starts_with(".text") || has_flag('x') => Section::Text,
            _ if name.starts_with(".rodata") => Section::Constants,
            _ if name.starts_with(".data") => Section::Data,
            _ if name.starts_with(".bss") => Section::Variables,
            _ => Section::Other,
        };
        if self.section == Section::Text && self.text_section != name {
            // The pieces lie in the order of the file, which is right only between functions.
            let last = self.pieces.iter().rev().find_map(|piece| match piece {
                Piece::Instruction(statement) => Some(&*statement.text),
                _ => None,
            });
            let ends = ["s_endpgm", "s_setpc", "s_set_pc", "s_branch", "s_trap", "s_code_end", "."];
            if last.is_some_and(|last| !ends.iter().any(|end| last.starts_with(end))) {
                // A wave that runs on from there must not come to the other section's code.
                let end = Statement {
                    text: "s_code_end".into(),
                    line: self.last_line(),
                    ..Statement::default()
                };
                self.pieces.push(Piece::Instruction(end));
            }
            self.text_section = name.into();
        }
        Ok(())
    }

    fn last_line(&self) -> u32 {
        let line = |piece: &Piece| match piece {
            Piece::Instruction(statement) | Piece::Bytes(statement, _) => Some(statement.line),
            Piece::Align(_) => None,
        };
        self.pieces.iter().rev().find_map(line).unwrap_or(1)
    }
}

/// The line of the kernel's own file that `line` is, or that led to it.
fn main_line(line: &Line, lines: &Expansion) -> u32 {
    lines.callers().chain([line]).filter(|it| it.file.is_none()).last().map_or(1, |it| it.number)
}

/// To the assembler a line that starts with `#` is a comment. But clang gives a `.S` file to the C
/// preprocessor first.
fn check_comment(code: &str, path: &Path) -> Result<(), String> {
    let (word, _) = split_directive(code[1..].trim_start());
    let is_directive = ["define", "include", "if", "ifdef", "ifndef"].contains(&word);
    match is_directive && path.extension().is_some_and(|it| it == "S") {
        true => Err("this is for the C preprocessor; expand the file with `clang -E` first".into()),
        false => Ok(()),
    }
}

/// The lines up to the directive `end`.
fn block(
    lines: &mut Expansion,
    end: &str,
    at: impl Fn(String) -> Error,
) -> Result<Vec<Line>, Error> {
    let mut body = Vec::new();
    while let Some(line) = lines.pull()? {
        if line.code.trim_start().starts_with(end) {
            return Ok(body);
        } else if body.len() == MAX_STATEMENTS {
            return Err(at(format!("a block may hold {MAX_STATEMENTS} lines at most")));
        }
        body.push(line);
    }
    Err(at(format!("the file ends before the `{end}` of this block")))
}
