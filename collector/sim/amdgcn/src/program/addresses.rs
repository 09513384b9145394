//! The addresses that code computes from its own: those of calls, long branches and constants.
//!
//! They are found by running the scalar instructions that follow an `s_getpc`.

use trace_device::flow::Pc;

use super::parse::Parser;
use crate::arch::opcodes::{Family, Opcode};
use crate::arch::registers::{Input, RegisterRange};
use crate::arch::target::Target;
use crate::code::{Statement, split_word};
use crate::isa::Op;
use crate::isa::control::Control;
use crate::state::register_file::RegisterFile;
use crate::state::value::Scalar64;

/// How far an address is followed. Compilers schedule other work into its sum.
const NEAR_INSTRUCTIONS: usize = 32;

/// Where an instruction can lead.
pub enum Lead {
    None,
    /// A branch or a call to a fixed address.
    Jump(u64),
    /// A call to an address in registers.
    Call,
    /// It starts to compute this address.
    Address(u64),
}

/// What becomes of the result of an `s_getpc`.
#[derive(Default)]
pub struct Computed {
    /// The first other address that its registers hold.
    pub address: Option<u64>,
    /// The index of the jump that takes them, and its target.
    pub jump: Option<(usize, u64)>,
}

/// An instruction whose branches have addresses in place of instructions as their targets.
fn unlinked(statement: &Statement, target: &Target) -> Option<Op> {
    let parser = Parser { target, pc_at: &|address| Some(address as Pc) };
    Some(parser.instruction(statement, 0).ok()?.op)
}

fn is_control(statement: &Statement) -> bool {
    let mnemonic = split_word(statement.code()).0;
    mnemonic.starts_with('s') && Opcode::named(mnemonic).family == Family::Control
}

pub fn lead(statements: &[Statement], index: usize, target: &Target) -> Lead {
    let statement = &statements[index];
    match is_control(statement).then(|| unlinked(statement, target)).flatten() {
        Some(Op::Control(Control::Jump(address))) => Lead::Jump(address as u64),
        Some(Op::Control(Control::Branch(branch))) => Lead::Jump(branch.target as u64),
        Some(Op::Control(Control::Indirect { address: Input::Constant(address), .. })) => {
            Lead::Jump(address)
        }
        Some(Op::Control(Control::Indirect { link: Some(_), .. })) => Lead::Call,
        Some(Op::Control(Control::GetAddress(result))) => {
            let computed = follow(statements, index, result, target);
            computed.jump.map(|it| it.1).or(computed.address).map_or(Lead::None, Lead::Address)
        }
        _ => Lead::None,
    }
}

/// Whether a wave can go on to what lies after this instruction.
pub fn falls_through(statement: &Statement, target: &Target) -> bool {
    !matches!(
        unlinked(statement, target),
        Some(Op::Control(
            Control::End | Control::Trap | Control::Jump(_) | Control::Indirect { link: None, .. }
        ))
    )
}

/// Follows the `s_getpc` at `index`, whose result is `pair`.
pub fn follow(
    statements: &[Statement],
    mut index: usize,
    pair: RegisterRange,
    target: &Target,
) -> Computed {
    let mut computed = Computed::default();
    let own = statements[index].end();
    let mut registers = RegisterFile::new(target.all_lanes(), 0);
    registers.set_scalars(pair, Scalar64::known(own));
    let known = |value: Scalar64| (value.unknown == 0).then_some(value.bits);
    for _ in 0..NEAR_INSTRUCTIONS {
        index += 1;
        let parser = Parser { target, pc_at: &|address| Some(address as Pc) };
        let Some(Ok(instruction)) = statements.get(index).map(|it| parser.instruction(it, 0))
        else {
            break;
        };
        let writes = instruction.writes(target);
        match instruction.op {
            Op::Scalar(op) if op.execute(&mut registers).is_ok() => {}
            Op::Control(Control::Branch(branch))
                if let Some(condition) =
                    Some(branch.condition(&registers)).filter(|it| it.unknown == 0) =>
            {
                if branch.direction(condition) == crate::state::wave::Direction::Taken {
                    let landing =
                        statements.partition_point(|it| it.address < branch.target as u64);
                    index = landing.saturating_sub(1);
                }
            }
            Op::Control(Control::Indirect { address, link: None, .. }) => {
                computed.jump = known(registers.number(address)).map(|address| (index, address));
                break;
            }
            Op::Control(_) | Op::Unsupported => break,
            _ => registers.forget_scalars(writes),
        }
        // The sum is whole once its high word is written.
        let value = known(registers.number(Input::Scalars(pair))).filter(|&value| value != own);
        if pair.scalar_slots().last().is_some_and(|high| writes.contains(high)) {
            computed.address = computed.address.or(value);
        }
    }
    computed
}
