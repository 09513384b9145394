//! Finds the stores whose data is the result of arithmetic on floats. Lanes that sum in
//! different orders may each store their copy of the sum.

use rustc_hash::FxHashMap;
use trace_device::float::{self, Format};
use trace_device::flow::Pc;

use super::Program;
use crate::arch::registers::VECTORS;

/// How far before a store its data may be computed.
const NEAR_INSTRUCTIONS: usize = 128;
/// The instructions that pass on their last vector source, by how their names start.
const MOVES: [&str; 4] = ["v_mov_b", "v_cndmask_b", "v_readlane_b", "v_readfirstlane_b"];

pub(super) fn rounded_stores(program: &Program) -> FxHashMap<Pc, &'static Format> {
    let format = |pc: Pc| {
        let data = program.instructions[pc].op.transfer()?.store_data()?;
        format_before(program, pc, data.registers[0].first.into())
    };
    (0..program.instructions.len()).filter_map(|pc| Some((pc, format(pc)?))).collect()
}

/// The format of what the last instruction before `store` to write `slot` computes.
fn format_before(program: &Program, store: Pc, mut slot: usize) -> Option<&'static Format> {
    for pc in (store.saturating_sub(NEAR_INSTRUCTIONS)..store).rev() {
        let uses = &program.instructions[pc].uses;
        if !uses.iter().any(|used| used.is_write && used.slots.contains(&slot)) {
            continue;
        }
        let mnemonic = program.listing.instructions[pc].text.split(' ').next()?;
        if !MOVES.iter().any(|it| mnemonic.starts_with(it)) {
            return result_format(mnemonic);
        }
        let sources = || uses.iter().filter(|used| !used.is_write).map(|used| used.slots.start);
        slot = sources().rfind(|&slot| slot < VECTORS).or_else(|| sources().next())?;
    }
    None
}

/// That of a mnemonic such as `v_cvt_f16_f32`, if all its types are floats.
fn result_format(mnemonic: &str) -> Option<&'static Format> {
    let tokens = || mnemonic.strip_prefix("v_").unwrap_or_default().split('_');
    let has_integers = tokens().any(|it| ["i16", "u16", "i32", "u32"].contains(&it));
    tokens().find_map(float::named).filter(|it| !has_integers && it.arithmetic_bytes().is_some())
}
