//! Spells the immediates that have a syntax of their own.

use super::Bits;
use super::table::Table;
use crate::arch::counts::{DEPENDENCIES, wait_counts};
use crate::arch::target::Target;

/// The immediate of a scalar instruction, in the way that the table names.
pub fn spell(spelling: &str, bits: Bits, target: &Target) -> Option<String> {
    let value = bits.field(0, 16);
    Some(match spelling {
        "decimal" => value.to_string(),
        "number" if value <= 64 => value.to_string(),
        "number" | "hex" => format!("{value:#x}"),
        "message" => bits.field(0, 8).to_string(),
        "hwreg" => hardware_register(bits, target),
        "waitcnt" => named_counts(&wait_counts(value, target.generation), ""),
        "depctr" => {
            let count = |&(name, first, width)| (name, bits.field(first, width), (1 << width) - 1);
            named_counts(&DEPENDENCIES.each_ref().map(count), "depctr_")
        }
        "gpr_idx" => {
            // `s_set_gpr_idx_on` has its mode in the field of a second source.
            let first = if bits.field(23, 9) == 0x17e { 8 } else { 0 };
            let names = (first..).zip(["SRC0", "SRC1", "SRC2", "DST"]);
            let set: Vec<_> = names.filter(|it| bits.has(it.0)).map(|it| it.1).collect();
            format!("gpr_idx({})", set.join(","))
        }
        _ => return None,
    })
}

/// Each count has its name, its value and the value that waits for nothing.
fn named_counts(counts: &[(&str, u32, u32)], prefix: &str) -> String {
    let waits_for_nothing = counts.iter().all(|it| it.1 == it.2);
    let shown = counts.iter().filter(|it| waits_for_nothing || it.1 != it.2);
    Vec::from_iter(shown.map(|(name, count, _)| format!("{prefix}{name}({count})"))).join(" ")
}

fn hardware_register(bits: Bits, target: &Target) -> String {
    let number = bits.field(0, 6);
    let name = Table::of(target).register_name(number).map_or(number.to_string(), String::from);
    match (bits.field(6, 5), bits.field(11, 5) + 1) {
        (0, 32) => format!("hwreg({name})"),
        (first, count) => format!("hwreg({name}, {first}, {count})"),
    }
}

/// The offset of a `ds_swizzle_b32`.
pub fn swizzle(bits: Bits) -> String {
    let [and, or, xor] = [0, 5, 10].map(|first| bits.field(first, 5));
    let group = 32 - and;
    match bits.field(8, 8) {
        0x80 => {
            let [a, b, c, d] = [0, 2, 4, 6].map(|first| bits.field(first, 2));
            format!("swizzle(QUAD_PERM,{a},{b},{c},{d})")
        }
        0x81.. => bits.field(0, 16).to_string(),
        _ if (and, or) == (31, 0) && xor.is_power_of_two() => format!("swizzle(SWAP,{xor})"),
        _ if (and, or) == (31, 0) && xor > 0 && (xor + 1).is_power_of_two() => {
            format!("swizzle(REVERSE,{})", xor + 1)
        }
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
            format!("swizzle(BROADCAST,{group},{or})")
        }
        _ => {
            let letter = |bit: u32| {
                let [of_0, of_1] = [0, 31].map(|lane| ((lane & and | or) ^ xor) >> bit & 1);
                ['0', 'p', 'i', '1'][(2 * of_0 + of_1) as usize]
            };
            format!("swizzle(BITMASK_PERM,\"{}\")", String::from_iter((0..5).rev().map(letter)))
        }
    }
}
