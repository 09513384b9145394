//! Gives a file's code and data their addresses, and writes those into its instructions.

use std::path::Path;

use rustc_hash::FxHashMap;
use trace_device::{Contents, DeviceMemory, Purpose, Taint, Variable};
use trace_sim::Error;

use super::assembly::{Assembly, Piece};
use super::symbols::{Symbol, replace_names, spelt};
use crate::arch::addresses::{BUFFERS_END, CODE, SCRATCH_BUFFER, WINDOW_BYTES};
use crate::arch::opcodes::{Family, Opcode};
use crate::arch::target::Target;
use crate::code::{FileData, FileVariable, Listing, Start, Statement, place_code};
use crate::code::{split_operands, split_word};
use crate::encoding;

/// A file that lies in device memory.
pub struct Placed {
    pub assembly: Assembly,
    pub data: FileData,
    /// The address of each piece of the code, and of its end.
    pieces: Vec<u64>,
    /// The addresses of the initialised data, and of the variables that have no initialiser.
    initialised: u64,
    variables: u64,
    /// The address of the pointer to each symbol that is reached through the global offset table.
    offset_table: FxHashMap<String, u64>,
}

/// Allocates some of a module's data, in a window of its own while there are any.
fn place(
    memory: &mut DeviceMemory,
    name: &str,
    bytes: u64,
    contents: Contents,
) -> Result<u64, Error> {
    let in_window = |window: u64| {
        let reserved = window * WINDOW_BYTES..(window + 1) * WINDOW_BYTES;
        memory.allocate_at(reserved, name, bytes, contents.clone(), Purpose::Module)
    };
    (BUFFERS_END / WINDOW_BYTES..SCRATCH_BUFFER / WINDOW_BYTES)
        .take_while(|_| bytes > 0)
        .find_map(in_window)
        .or_else(|| memory.allocate(name, bytes, contents, Purpose::Module))
        .ok_or_else(|| Error::new(format!("device memory has no room for {name}")))
}

fn write_address(memory: &mut DeviceMemory, at: u64, bytes: usize, address: Option<i64>) {
    let taint = if address.is_some() { Taint::KNOWN } else { Taint::OUTSIDE };
    memory.write(at, &address.unwrap_or(0).to_le_bytes()[..bytes], taint);
}

/// The symbol that an operand such as `table@rel32@lo+4` names before `marker`.
fn relocated_symbol<'t>(code: &'t str, marker: &str) -> Option<&'t str> {
    code.split_once(marker)?.0.rsplit([' ', ',', '(']).next()
}

impl Placed {
    pub fn new(assembly: Assembly, memory: &mut DeviceMemory) -> Result<Self, Error> {
        let target = assembly.target()?;
        let mut offsets = vec![0u64];
        for piece in &assembly.pieces {
            let start = offsets[offsets.len() - 1];
            offsets.push(match piece {
                Piece::Instruction(statement) if statement.bytes > 0 => {
                    start + u64::from(statement.bytes)
                }
                Piece::Instruction(statement) => {
                    let constant = |name: &str| assembly.symbols.constant(name);
                    start + encoding::length(statement.code(), &constant, &target) as u64
                }
                Piece::Bytes(_, bytes) => start + bytes.len() as u64,
                Piece::Align(alignment) => start.next_multiple_of(*alignment),
            });
        }
        let image = &assembly.data;
        let contents = Contents::new(&image.bytes[..], []);
        let mut placed = Self {
            initialised: place(memory, "the file's data", image.bytes.len() as u64, contents)?,
            variables: place(
                memory,
                "the file's variables",
                image.variable_bytes,
                Contents::unknown(),
            )?,
            pieces: offsets,
            assembly,
            data: FileData::default(),
            offset_table: FxHashMap::default(),
        };
        placed.place_code(memory)?;
        placed.relocate(memory)?;
        placed.data.variables = placed.list_variables();
        placed.data.allocator =
            FileData::ALLOCATOR.map(|it| placed.value(it, 0).map(|at| at as u64));
        placed.data.writable.push(placed.variables);
        placed
            .data
            .writable
            .extend(placed.assembly.has_writable_data.then_some(placed.initialised));
        Ok(placed)
    }

    /// What is spelt as data among the code can be read, if a label leads to it.
    fn place_code(&mut self, memory: &mut DeviceMemory) -> Result<(), Error> {
        let is_bytes = |piece: &Piece| matches!(piece, Piece::Bytes(..));
        let bytes = self.pieces[self.pieces.len() - 1];
        let mut symbols = self.assembly.symbols.first.values();
        let has_table = symbols.any(|it| {
            let Symbol::Code(index) = *it else { return false };
            self.assembly.pieces.get(index).is_some_and(is_bytes)
        });
        let start = if has_table { place_code(memory, bytes)? } else { CODE };
        self.pieces.iter_mut().for_each(|address| *address += start);
        if has_table {
            let name = "the file's code";
            memory.allocate_at(
                start..start + bytes,
                name,
                bytes,
                Contents::unknown(),
                Purpose::Module,
            );
            for (piece, &address) in self.assembly.pieces.iter().zip(&self.pieces) {
                if let Piece::Bytes(_, bytes) = piece {
                    memory.write(address, bytes, Taint::KNOWN);
                }
            }
        }
        Ok(())
    }

    fn relocate(&mut self, memory: &mut DeviceMemory) -> Result<(), Error> {
        let code = self.pieces[0]..self.pieces[self.pieces.len() - 1];
        for relocation in &self.assembly.data.relocations {
            let value = self.value(&relocation.expression, 0);
            write_address(
                memory,
                self.initialised + relocation.offset as u64,
                relocation.bytes,
                value,
            );
            self.data.functions.extend(value.map(|it| it as u64).filter(|it| code.contains(it)));
        }
        let indirect = self.assembly.pieces.iter().filter_map(|piece| match piece {
            Piece::Instruction(statement) => relocated_symbol(statement.code(), "@gotpcrel"),
            _ => None,
        });
        let bytes = 8 * indirect.clone().count() as u64;
        let table = place(memory, "the global offset table", bytes, Contents::unknown())?;
        for name in indirect {
            let next = table + 8 * self.offset_table.len() as u64;
            let entry = *self.offset_table.entry(name.into()).or_insert(next);
            write_address(memory, entry, 8, self.value(name, 0));
        }
        Ok(())
    }

    /// The file's variables, by address. One with no `.size` lasts until the next.
    fn list_variables(&self) -> Vec<FileVariable> {
        let image = &self.assembly.data;
        let mut variables = Vec::new();
        for (name, symbol) in &self.assembly.symbols.first {
            let (start, offset, end) = match *symbol {
                Symbol::Data(offset) => (self.initialised, offset, image.bytes.len() as u64),
                Symbol::Variable(offset) => (self.variables, offset, image.variable_bytes),
                _ => continue,
            };
            variables
                .push(Variable { name: name.to_string(), addresses: start + offset..start + end });
        }
        variables.sort_by(|a, b| (a.addresses.start, &a.name).cmp(&(b.addresses.start, &b.name)));
        let starts: Vec<_> = variables.iter().map(|variable| variable.addresses.start).collect();
        variables.retain(|variable| !variable.name.starts_with(".L"));
        let describe = |mut variable: Variable| {
            let Variable { name, addresses } = &mut variable;
            let stated =
                self.assembly.sizes.get(name).map(|&it| addresses.start.saturating_add(it));
            let next = starts.get(starts.partition_point(|&start| start <= addresses.start));
            addresses.end = addresses.end.min(stated.or(next.copied()).unwrap_or(u64::MAX));
            let start = match self.assembly.symbols.first[&**name] {
                Symbol::Data(at) if image.is_zero(at..addresses.end - self.initialised) => {
                    Start::Zeros
                }
                Symbol::Data(_) => Start::Initialised,
                _ => Start::Unknown,
            };
            FileVariable { variable, start }
        };
        variables.into_iter().map(describe).collect()
    }

    /// The address of a label of the code.
    pub fn label(&self, name: &str) -> Option<u64> {
        match self.assembly.symbols.first.get(name)? {
            Symbol::Code(index) => Some(self.pieces[*index]),
            _ => None,
        }
    }

    /// The value of an expression, if every label lay `shift` bytes further on.
    fn value(&self, expression: &str, shift: u64) -> Option<i64> {
        let address = |symbol: &Symbol| match *symbol {
            Symbol::Code(index) => Some(self.pieces[index]),
            Symbol::Data(offset) => Some(self.initialised + offset),
            Symbol::Variable(offset) => Some(self.variables + offset),
            _ => None,
        };
        self.assembly.symbols.value(expression, &|it| Some((address(it)? + shift) as i64))
    }

    /// The file's code as `target` runs it.
    pub fn listing(&self, target: &Target, path: &Path) -> Result<Listing, Error> {
        let pieces = &self.assembly.pieces;
        let mut is_labelled = vec![false; pieces.len() + 1];
        for symbol in self.assembly.symbols.first.values() {
            if let Symbol::Code(index) = *symbol {
                is_labelled[index] = true;
            }
        }
        let mut statements = Vec::with_capacity(pieces.len());
        let mut index = 0;
        while let Some(piece) = pieces.get(index) {
            let mut end = index + 1;
            match piece {
                Piece::Instruction(statement) => statements.push(self.resolve(statement, index)?),
                Piece::Bytes(..) => {
                    while matches!(pieces.get(end), Some(Piece::Bytes(..))) && !is_labelled[end] {
                        end += 1;
                    }
                    self.decode(index..end, target, &mut statements)
                }
                Piece::Align(_) => {}
            }
            index = end;
        }
        Ok(Listing::new(statements, self.assembly.locations.clone(), path))
    }

    /// Decodes a run of data among the code.
    fn decode(
        &self,
        run: std::ops::Range<usize>,
        target: &Target,
        statements: &mut Vec<Statement>,
    ) {
        let parts = self.assembly.pieces[run.clone()].iter().filter_map(|piece| match piece {
            Piece::Bytes(statement, bytes) => Some((statement, bytes)),
            _ => None,
        });
        let (written, bytes): (Vec<_>, Vec<_>) = parts.unzip();
        let bytes: Vec<u8> = bytes.into_iter().flatten().copied().collect();
        let starts = &self.pieces[run];
        let mut at = 0;
        while at < bytes.len() {
            let decoded = encoding::decode(&bytes[at..], target);
            let address = starts[0] + at as u64;
            let written = written[starts.partition_point(|&start| start <= address) - 1];
            let length = decoded.bytes.min(bytes.len() - at);
            let text = decoded.text.into();
            statements.push(Statement { text, address, bytes: length as u8, ..written.clone() });
            at += length;
        }
    }

    /// An instruction with its address, and with numbers for its labels.
    fn resolve(&self, written: &Statement, index: usize) -> Result<Statement, Error> {
        let [address, end] = [index, index + 1].map(|it| self.pieces[it]);
        let mut statement = Statement { address, bytes: (end - address) as u8, ..written.clone() };
        let (mnemonic, rest) = split_word(written.code());
        let opcode = Opcode::named(mnemonic);
        let is_branch = opcode.family == Family::Control
            && (opcode.operation.contains("branch") || opcode.operation.starts_with("call"));
        let mut names_a_symbol = is_branch;
        replace_names(rest, false, |name| {
            names_a_symbol |= !name.starts_with(|it: char| it.is_ascii_digit())
                && self.assembly.symbols.is_defined(name);
            None
        });
        if !names_a_symbol || mnemonic.starts_with('.') {
            return Ok(statement);
        }
        let mut code = String::from(mnemonic);
        let mut rest = rest;
        let operands = split_operands(rest).0;
        for (position, operand) in operands.iter().enumerate() {
            let is_target = is_branch && position + 1 == operands.len();
            let value = match is_target {
                true => Some(self.branch_offset(operand, &statement)?),
                false => self.literal(operand, &mut statement),
            };
            let Some((value, (before, after))) = value.zip(rest.split_once(operand)) else {
                continue;
            };
            code += &format!(" {before}{}", spelt(value));
            rest = after;
        }
        let code = format!("{code} {rest}");
        let constant = |name: &str| self.assembly.symbols.constant(name).map(spelt);
        statement.resolved = Some(replace_names(&code, true, constant).into());
        Ok(statement)
    }

    /// The operand of a branch, in words from its end. That of a label has bit 32 set, so that it
    /// is not cut to 16 bits.
    fn branch_offset(&self, operand: &str, branch: &Statement) -> Result<i64, Error> {
        let here = |name: &str| (name == ".").then(|| format!("{}", branch.address));
        let expression = replace_names(operand, false, here);
        match [0, WINDOW_BYTES].map(|shift| self.value(&expression, shift)) {
            [Some(value), shifted] if shifted == Some(value) && *expression == *operand => {
                Ok(value)
            }
            [Some(address), _] => {
                Ok(1 << 32 | (address.wrapping_sub(branch.end() as i64) >> 2) & 0xffff_ffff)
            }
            _ => {
                let before = branch.text.rfind(operand).unwrap_or(0) as u32;
                let problem = format!("the label `{operand}` is not defined");
                Err(Error::at(branch.line, branch.column + before, problem))
            }
        }
    }

    /// The value of an operand that names labels, such as `table@rel32@lo+4`.
    fn literal(&self, operand: &str, statement: &mut Statement) -> Option<i64> {
        let literal = statement.address as i64 + 4;
        let Some((name, rest)) = operand.split_once('@') else {
            let [value, shifted] = [0, WINDOW_BYTES].map(|shift| self.value(operand, shift));
            let value = value.filter(|_| self.assembly.symbols.constant(operand).is_none())?;
            if shifted == Some(value) {
                return Some(value);
            }
            // An address that nothing qualifies is taken from that of the literal.
            statement.refers_to = Some(value as u64);
            return Some(value.wrapping_sub(literal) & 0xffff_ffff);
        };
        let address = self.value(name, 0);
        statement.refers_to = address.map(|it| it as u64);
        let (kind, addend) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
        let (kind, half) = kind.trim().split_once('@').unwrap_or((kind.trim(), ""));
        let value = match kind {
            "rel32" | "rel64" => address?.wrapping_sub(literal),
            "gotpcrel32" | "gotpcrel" => *self.offset_table.get(name)? as i64 - literal,
            "abs32" | "abs64" => address?,
            _ => return None,
        };
        let value = value.wrapping_add(self.assembly.symbols.constant(&format!("0{addend}"))?);
        Some(match half {
            "hi" => value >> 32 & 0xffff_ffff,
            "lo" => value & 0xffff_ffff,
            _ => value,
        })
    }
}
