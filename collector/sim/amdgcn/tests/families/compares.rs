//! Every relation of the scalar and vector comparisons, in each type.

use std::fmt::Write;

use crate::harness::{EVERY, OLD};
use crate::table::check;

/// Each relation, and whether it holds for less, equal and greater.
const ORDERED: [(&str, [bool; 3]); 6] = [
    ("lt", [true, false, false]),
    ("eq", [false, true, false]),
    ("le", [true, true, false]),
    ("gt", [false, false, true]),
    ("lg", [true, false, true]),
    ("ge", [false, true, true]),
];

/// Operands that are less, equal and greater.
fn pairs<'a>(low: &'a str, high: &'a str) -> [[&'a str; 2]; 3] {
    [[low, high], [high, high], [high, low]]
}

#[test]
fn scalar_comparisons() {
    let mut table = "[gfx942 gfx1201]\n".to_string();
    for (kind, low, high) in [("i32", "-1", "1"), ("u32", "1", "-1")] {
        for (relation, holds) in ORDERED {
            for ([a, b], holds) in pairs(low, high).into_iter().zip(holds.map(u32::from)) {
                writeln!(table, "s_cmp_{relation}_{kind} s({a}), s({b}) => scc={holds}").unwrap();
            }
        }
    }
    check(&table);
}

fn vector_row(relation: &str, kind: &str, [a, b]: [&str; 2], holds: bool) -> String {
    let file = if kind.ends_with("64") { "vv" } else { "v" };
    let mask = -i32::from(holds);
    format!("v_cmp_{relation}_{kind} vcc, {file}({a}), {file}({b}) => {mask}\n")
}

#[test]
fn vector_integer_comparisons() {
    let mut table = "[gfx942]\n".to_string();
    for (kind, low, high) in [
        ("i16", "1:0xffff", "0:1"),
        ("u16", "1:1", "0:0xffff"),
        ("i32", "-1", "1"),
        ("u32", "1", "-1"),
        ("i64", "-1", "0xffffffff"),
        ("u64", "0xffffffff", "-4294967296"),
    ] {
        for (relation, holds) in ORDERED.into_iter().chain([("f", [false; 3]), ("t", [true; 3])]) {
            for (operands, holds) in pairs(low, high).into_iter().zip(holds) {
                table += &vector_row(&relation.replace("lg", "ne"), kind, operands, holds);
            }
        }
    }
    check(&table);
}

#[test]
fn vector_float_comparisons_and_their_negations() {
    let mut table = "[gfx942]\n".to_string();
    for (kind, low, high, nan) in [
        ("f16", "-2.0h", "-1.0h", "nanh"),
        ("f32", "-2.0", "-1.0", "nan"),
        ("f64", "-2.0", "-1.0", "nan"),
    ] {
        for (relation, holds) in ORDERED.into_iter().chain([("o", [true; 3])]) {
            let negation = if relation == "o" { "u".into() } else { format!("n{relation}") };
            let cases = pairs(low, high).into_iter().zip(holds).chain([([nan, high], false)]);
            for (operands, holds) in cases {
                table += &vector_row(relation, kind, operands, holds);
                table += &vector_row(&negation, kind, operands, !holds);
            }
        }
    }
    table += "v_cmp_eq_f32 vcc, v(0.0), v(-0.0) => -1";
    check(&table);
}

/// Rows in which `value` is of the class with this bit, and of no other.
fn class_rows(bit: usize, value: &str) -> String {
    let only = 1 << bit;
    let others = 0x3ff ^ only;
    format!(
        "[gfx942]
        v_cmp_class_f32 vcc, v({value}), v({only}) => -1
        v_cmp_class_f32 vcc, v({value}), v({others}) => 0"
    )
}

#[test]
fn each_class_of_float_has_its_bit() {
    let classes = ["-inf", "-1.0", "0x80000001", "-0.0", "0.0", "1", "1.0", "inf"];
    for (bit, value) in (2..).zip(classes) {
        check(&class_rows(bit, value));
    }
    check(
        "[gfx942]
        v_cmp_class_f32 vcc, v(nan), v(3) => -1
        v_cmp_class_f32 vcc, v(nan), v(0x3fc) => 0
        v_cmp_class_f64 vcc, vv(1), v(0x80) => -1
        v_cmp_class_f16 vcc, v(1), v(0x80) => -1",
    );
}

#[test]
fn signalling_and_quiet_nans_are_different_classes() {
    check(&class_rows(0, "0x7f800001"));
    check(&class_rows(1, "0x7fc00000"));
}

#[test]
fn a_comparison_sets_a_bit_for_each_active_lane() {
    for target in EVERY {
        let [vcc, exec] = ["vcc", "exec"].map(|name| target.mask(name));
        let code = format!(
            "s_mov_b{0} {vcc}, -1 | s_mov_b{0} {exec}, 60 | v_cmp_gt_u32 {vcc}, 4, v0",
            target.lanes
        );
        target.expect_in("vcc_lo", &code, |_| 0b1100);
        let select = format!("v_cmp_lt_u32 {vcc}, 20, v0 | v_cndmask_b32 v2, 0, v1, {vcc}");
        target.expect(&select, |lane| if lane > 20 { 4 * lane } else { 0 });
    }
}

#[test]
fn cmpx_narrows_exec_and_writes_vcc_only_on_gfx9() {
    for target in EVERY {
        let is_gfx9 = target.generation == 9;
        let destination = if is_gfx9 { "vcc, " } else { "" };
        let code = format!("s_mov_b32 vcc_lo, 0 | v_cmpx_gt_u32 {destination}3, v0");
        target.expect(&format!("{code} | v_mov_b32 v2, 1"), |lane| if lane < 3 { 1 } else { OLD });
        target.expect_in("vcc_lo", &code, |_| if is_gfx9 { 7 } else { 0 });
    }
}
