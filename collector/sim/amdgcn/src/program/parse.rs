//! Turns the text of one instruction into an operation.

use smallvec::SmallVec;
use trace_device::flow::Pc;
use trace_sim::Error;

use super::code::Instruction;
use crate::arch::opcodes::Opcode;
use crate::arch::target::Target;
use crate::code::{Operand, Statement, split_operands, split_word};
use crate::isa::{self, Operands};

pub struct Parser<'a> {
    pub target: &'a Target,
    /// The instruction at an address.
    pub pc_at: &'a dyn Fn(u64) -> Option<Pc>,
}

impl Parser<'_> {
    /// `high_bits` are those that `s_set_vgpr_msb` has set.
    pub fn instruction(&self, statement: &Statement, high_bits: u8) -> Result<Instruction, Error> {
        let raised =
            |register: u16, role: u8| register % 256 + 256 * u16::from(high_bits >> (2 * role) & 3);
        self.moved(statement, (high_bits != 0).then_some(raised))
    }

    /// Likewise, with its registers moved as [`Operands::move_registers`] says.
    pub fn moved(
        &self,
        statement: &Statement,
        place: Option<impl Fn(u16, u8) -> u16>,
    ) -> Result<Instruction, Error> {
        let halves = statement.code().splitn(2, "::").map(|half| self.operands(statement, half));
        let mut halves =
            halves.collect::<Result<SmallVec<[_; 2]>, _>>().map_err(|(operand, problem)| {
                let before = &statement.text[..statement.text.rfind(operand).unwrap_or(0)];
                Error::at(statement.line, statement.column + before.chars().count() as u32, problem)
            })?;
        if let Some(place) = &place {
            // Which operands are results shows only once they are decoded.
            let mut trial = halves.clone();
            isa::decode(&mut trial);
            halves
                .iter_mut()
                .zip(&trial)
                .for_each(|(half, roles)| half.move_registers(roles, place));
        }
        if !halves.iter().all(Operands::has_real_registers) {
            let problem =
                format!("{} does not have the registers of this instruction", self.target.name);
            return Err(Error::at(statement.line, statement.column, problem));
        }
        let op = isa::decode(&mut halves);
        let uses = halves.iter().flat_map(Operands::uses).collect();
        Ok(Instruction::new(halves[0].opcode, op, uses, self.target))
    }

    /// Parses an instruction, or one half of a dual one.
    fn operands<'s>(
        &'s self,
        statement: &Statement,
        text: &'s str,
    ) -> Result<Operands<'s>, (&'s str, String)> {
        let (mnemonic, rest) = split_word(text.trim());
        let opcode = Opcode::named(mnemonic);
        let (operands, modifiers) =
            if isa::has_free_text(opcode) { Default::default() } else { split_operands(rest) };
        let parse = |text| Operand::parse(text, &|_| None).map_err(|problem| (text, problem));
        let parsed = operands.into_iter().map(parse).collect::<Result<_, _>>()?;
        let mut operands = Operands::new(opcode, rest, parsed, modifiers, self.target);
        operands.end = statement.end();
        operands.pc_at = self.pc_at;
        Ok(operands)
    }
}
