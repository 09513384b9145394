//! What bulk stores and reductions leave in global memory (9.7.9.25).

use crate::harness::*;

/// Each word of shared memory holds its number as this type, and so does the image behind it.
fn numbered(ty: &str) -> Vec<u8> {
    (0..1024).flat_map(|word| (encode(ty, word.into()) as u32).to_le_bytes()).collect()
}

/// Runs `copy`, and expects `word` of its number in each of the first 256 words of the image.
fn check(ty: &str, copy: &str, word: impl Fn(usize) -> usize) {
    let expected = (0..256).map(|at| vec![encode(ty, word(at) as f64)]).collect();
    Run { shared: vec![numbered(ty)], ..Run::new(vec![vec![]; 256], expected) }.check(&format!(
        "@!leader bra stored; {copy}; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
        stored: bar.sync 0; mad.wide.u32 d, t, 4, image; ld.global.b32 o0, [d]"
    ));
}

#[test]
fn a_bulk_store_copies_and_a_reduction_combines() {
    let operands = "[image], [tile+2048], 64";
    let first = |new: fn(usize) -> usize| move |at| if at < 16 { new(at) } else { at };
    let store = format!("cp.async.bulk.global.shared::cta.bulk_group {operands}");
    check("s32", &store, first(|at| 512 + at));
    for (operation, ty, new) in [
        ("add.f32", "f32", (|at| 512 + 2 * at) as fn(usize) -> usize),
        ("min.s32", "s32", |at| at),
        ("xor.b32", "s32", |_| 512),
    ] {
        let reduce = "cp.reduce.async.bulk.global.shared::cta.bulk_group";
        check(ty, &format!("{reduce}.{operation} {operands}"), first(new));
    }
}

#[test]
fn a_tensor_store_undoes_the_swizzle_and_is_clipped_to_its_tensor() {
    // Floats in 6 rows of 24, which lie 32 apart; a box of 8 rows of 16, swizzled by 64 bytes.
    let fields = [
        ("rank", "", 1),
        ("elemtype", "", 7),
        ("swizzle_mode", "", 2),
        ("global_dim", "0,", 24),
        ("global_dim", "1,", 6),
        ("global_stride", "0,", 128),
        ("box_dim", "0,", 16),
        ("box_dim", "1,", 8),
    ];
    let replace = |(field, ordinal, value)| {
        format!("tensormap.replace.tile.{field}.global.b1024.b64 [map], {ordinal} {value};")
    };
    let map = format!(
        ".global .align 128 .b8 map[128];
        tensormap.replace.tile.global_address.global.b1024.b64 [map], image; {}",
        fields.map(replace).concat()
    );
    for (instruction, operation, kept) in [("cp", "", 0), ("cp.reduce", ".add", 1)] {
        let copy = format!(
            "{map} {instruction}.async.bulk.tensor.2d.global.shared::cta{operation}.bulk_group
            [map, {{12, 2}}], [tile+2048]"
        );
        check("f32", &copy, |at| match (at / 32, at % 32) {
            (row @ 2..6, column @ 12..24) => {
                let byte = (row - 2) * 64 + (column - 12) * 4;
                kept * at + 512 + (byte ^ (byte / 128 % 4 * 16)) / 4
            }
            _ => at,
        });
    }
}
