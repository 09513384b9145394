//! A file's instructions, decoded once.
//!
//! Every instruction is taken to be 4 bytes long, which is enough to give labels addresses that
//! calls, long branches and tables can compute with.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use trace_sim::{Contents, Error, Global, Taint};

use crate::isa::control::Control;
use crate::isa::{self, Op, Operands, Use};
use crate::machine::registers::RegisterSet;
use crate::target::Target;
use crate::text::{
    Argument, Module, Operand, Statement, Symbol, evaluate, split_operands, split_word,
};

/// It fits 47 bits, because gfx12 code sign-extends the program counter from 48.
const CODE: u64 = 0x7e00_4000_0000;

pub fn code_address(index: usize) -> u64 {
    CODE + 4 * index as u64
}

/// The instruction at `address`, which may be past the last.
pub fn code_index(address: u64) -> usize {
    (address.wrapping_sub(CODE) / 4).min(u32::MAX.into()) as usize
}

pub struct Instruction {
    pub op: Op,
    pub line: u32,
    /// Modelled cycles until the wave's next instruction.
    pub cycles: u32,
    /// The registers of `uses`, as the words of a [`RegisterSet`] that are not 0.
    pub touches: SmallVec<[(usize, u64); 4]>,
    pub uses: Box<[Use]>,
    pub text: Box<str>,
    pub location: usize,
}

pub struct Program {
    pub instructions: Vec<Instruction>,
    /// How many instructions have a place in a wave's cache of accesses.
    pub lds_instructions: usize,
}

/// Gives symbols their addresses.
struct Linker<'m, 't> {
    module: &'m Module<'t>,
    data: u64,
    variables: u64,
    /// The address of the pointer to each symbol that is reached through the global offset table.
    offset_table: FxHashMap<&'t str, u64>,
}

impl Program {
    /// Decodes `module`, and places its data in `global`.
    pub fn link(module: &Module, target: &Target, global: &mut Global) -> Result<Self, Error> {
        let linker = Linker::new(module, global);
        let decode = |(index, statement)| linker.decode(index, statement, target);
        let mut instructions: Vec<_> =
            module.statements.iter().enumerate().map(decode).collect::<Result<_, _>>()?;
        let mut lds_instructions = 0;
        for (index, instruction) in instructions.iter_mut().enumerate() {
            match &mut instruction.op {
                Op::Control(Control::Indirect { label, .. }) => {
                    *label = linker.long_branch_target(index)
                }
                Op::Lds(lds) => {
                    (lds.cache, lds_instructions) = (lds_instructions, lds_instructions + 1)
                }
                _ => {}
            }
        }
        Ok(Self { instructions, lds_instructions })
    }

    pub fn any(&self, test: impl Fn(&Op) -> bool) -> bool {
        self.instructions.iter().any(|instruction| test(&instruction.op))
    }
}

impl<'m, 't> Linker<'m, 't> {
    fn new(module: &'m Module<'t>, global: &mut Global) -> Self {
        let image = &module.data;
        let data =
            global.allocate(image.bytes.len() as u64, Contents::known(image.bytes.clone(), None));
        let variables = global.allocate(image.variable_bytes, Contents::Unknown);
        let mut linker = Self { module, data, variables, offset_table: FxHashMap::default() };
        for &(offset, size, expression) in &image.relocations {
            let value = evaluate(expression, &|name| linker.address(name)).ok().flatten();
            write_address(global, data + offset as u64, size, value);
        }
        let table = global.allocate(1 << 32, Contents::Unknown);
        for statement in &module.statements {
            if let Some((before, _)) = statement.text.split_once("@gotpcrel") {
                let name = before.rsplit([' ', '\t', ',']).next().unwrap_or_default();
                let next = table + 8 * linker.offset_table.len() as u64;
                write_address(
                    global,
                    *linker.offset_table.entry(name).or_insert(next),
                    8,
                    linker.address(name),
                );
            }
        }
        linker
    }

    fn address(&self, name: &str) -> Option<i64> {
        Some(match *self.module.symbols.get(name)? {
            Symbol::Code(index) => code_address(index) as i64,
            Symbol::Data(offset) => (self.data + offset) as i64,
            Symbol::Variable(offset) => (self.variables + offset) as i64,
            Symbol::Constant(value) => value,
        })
    }

    /// The value of an operand such as `table@rel32@lo+4` in instruction `index`.
    fn relocation(&self, text: &str, index: usize) -> Option<i64> {
        let (name, rest) = text.split_once('@')?;
        let (kind, rest) = rest.split_once('@')?;
        let high = rest.starts_with("hi");
        let addend = self.module.constant(&format!("0{}", rest.get(2..)?))?;
        // The addend counts the literal of the low half's instruction, which takes no room here.
        let literal = code_address(index) as i64 + if high { 8 } else { 4 };
        let value = match kind {
            "rel32" => self.address(name)?.wrapping_sub(literal),
            "gotpcrel32" => *self.offset_table.get(name)? as i64 - literal,
            "abs32" => self.address(name)?,
            _ => return None,
        };
        Some(value.wrapping_add(addend) >> if high { 32 } else { 0 } & 0xffff_ffff)
    }

    /// The label in the `(.LBB0_3-.Lpost_getpc0)` that a long branch at `index` was computed from.
    fn long_branch_target(&self, index: usize) -> Option<usize> {
        self.module.statements[index.saturating_sub(4)..index].iter().find_map(|statement| {
            match self
                .module
                .symbols
                .get(statement.text.split_once("-.Lpost_getpc")?.0.rsplit('(').next()?)?
            {
                Symbol::Code(target) => Some(*target),
                _ => None,
            }
        })
    }

    /// Parses an instruction, or one half of a dual one.
    fn operands<'s>(
        &self,
        index: usize,
        text: &'s str,
        target: &'s Target,
    ) -> Result<Operands<'s>, (&'s str, String)> {
        let (mnemonic, rest) = split_word(text.trim());
        let (operands, modifiers) =
            if isa::has_free_text(mnemonic) { Default::default() } else { split_operands(rest) };
        let mut arguments = Vec::new();
        for text in operands {
            let mut argument = Argument::parse(text, &|name| self.address(name))
                .map_err(|problem| (text, problem))?;
            if let Some(value) = self.relocation(text, index) {
                argument.operand = Operand::Integer(value);
            } else if argument.operand == Operand::Other && mnemonic.contains("branch") {
                return Err((text, format!("the label `{text}` is not defined")));
            }
            arguments.push(argument);
        }
        Ok(Operands::new(mnemonic, rest, arguments, modifiers, target))
    }

    fn decode(
        &self,
        index: usize,
        statement: &Statement,
        target: &Target,
    ) -> Result<Instruction, Error> {
        let halves = statement.text.splitn(2, "::").map(|half| self.operands(index, half, target));
        let mut halves = halves.collect::<Result<Vec<_>, _>>().map_err(|(operand, problem)| {
            let before = &statement.text[..statement.text.rfind(operand).unwrap_or(0)];
            Error::at(statement.line, statement.column + before.chars().count() as u32, problem)
        })?;
        let op = isa::decode(&mut halves);
        let uses: Box<[Use]> = halves.iter().flat_map(Operands::uses).collect();
        let mut touches = RegisterSet::default();
        uses.iter().flat_map(|used| used.slots.clone()).for_each(|slot| touches.insert(slot));
        let touches = touches.0.into_iter().enumerate().filter(|&(_, bits)| bits != 0).collect();
        let text = statement.text.split_whitespace().collect::<Vec<_>>().join(" ").into();
        let line = statement.line;
        let location = statement.location;
        let cycles = op.cycles(target);
        Ok(Instruction { op, line, cycles, touches, uses, text, location })
    }
}

fn write_address(global: &mut Global, at: u64, size: usize, address: Option<i64>) {
    let taint = if address.is_some() { Taint::KNOWN } else { Taint::OUTSIDE };
    global.write(at, &address.unwrap_or(0).to_le_bytes()[..size], taint);
}
