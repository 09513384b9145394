//! Tensor maps built on the device: `tensormap.replace` (9.7.9.28) and `tensormap.cp_fenceproxy`
//! (9.7.13.16).

use crate::harness::Memory::Shared;
use crate::harness::{Launch, Ran, WAIT, copy_out, expect_bytes, input, run};
use crate::layouts::swizzle;

/// Describes `in` as 16 rows of 64 words, with a box of 4 rows of 8. The rank is given less one,
/// and the stride in bytes.
const FIELDS: [&str; 13] = [
    "global_address.b64 in",
    "rank.b32 1",
    "elemtype.b32 2",
    "global_dim.b32 0, 64",
    "global_dim.b32 1, 16",
    "global_stride.b64 0, 256",
    "box_dim.b32 0, 8",
    "box_dim.b32 1, 4",
    "element_stride.b32 0, 1",
    "element_stride.b32 1, 1",
    "interleave_layout.b32 0",
    "swizzle_mode.b32 0",
    "fill_mode.b32 0",
];

fn replace(field: &str) -> String {
    let (name, rest) = field.split_once('.').unwrap();
    let (width, operands) = rest.split_once(' ').unwrap();
    let opcode = format!("tensormap.replace.tile.{name}.shared::cta.b1024.{width}");
    format!("@first {opcode} [smem+8192], {operands}; ")
}

/// Builds the map with `changes`, publishes it, and loads the box at column 8 of row 2.
#[track_caller]
fn load(changes: &[&str], bytes: u32) -> Ran {
    let fields: String = FIELDS.iter().chain(changes).map(|field| replace(field)).collect();
    let ran = Launch::warps(1).run(&format!(
        "mad.lo.u32 a, t, 4, smem; st.shared.u32 [a+8192], 0; bar.warp.sync -1;
        {fields} bar.warp.sync -1; add.u64 map, out, 32768;
        tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
            [map], [smem+8192], 128;
        fence.proxy.tensormap::generic.acquire.gpu [map], 128; {};
        @first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
            [smem], [map, {{8, 2}}], [bar]; {WAIT}; {}",
        expect_bytes(bytes),
        copy_out(bytes / 4)
    ));
    assert_eq!(ran.writes(0, "bulk.tensor", Shared(0)), [0..bytes]);
    ran
}

#[test]
fn a_published_map_steers_a_copy() {
    let ran = load(&[], 128);
    assert_eq!(ran.reads(0, "cp_fenceproxy", Shared(0)), [8192..8320]);
    ran.expect_out((0..32).map(|word| input(64 * (2 + word / 8) + 8 + word % 8)));
}

#[test]
fn the_stride_and_the_sizes_can_be_replaced() {
    load(&["global_stride.b64 0, 512"], 128)
        .expect_out((0..32).map(|word| input(128 * (2 + word / 8) + 8 + word % 8)));
    load(&["global_dim.b32 1, 3"], 128)
        .expect_out((0..32).map(|word| if word < 8 { input(136 + word) } else { 0 }));
}

#[test]
fn the_element_type_scales_the_box() {
    for (code, bytes) in [(0, 1), (1, 2), (3, 4), (4, 8), (6, 2), (7, 4), (9, 8), (10, 2)] {
        load(&["box_dim.b32 0, 16", &format!("elemtype.b32 {code}")], 64 * bytes);
    }
}

#[test]
fn the_swizzle_can_be_replaced() {
    for (code, width) in [(1, 32), (2, 64), (3, 128)] {
        let columns = width / 4;
        let size = format!("box_dim.b32 0, {columns}");
        let mode = format!("swizzle_mode.b32 {code}");
        let source = (0..8 * columns).map(|word| swizzle(4 * word, width) / 4);
        load(&[&size, &mode, "box_dim.b32 1, 8"], 8 * width)
            .expect_out(source.map(|word| input(64 * (2 + word / columns) + 8 + word % columns)));
    }
}

#[test]
fn a_traversal_stride_skips_rows() {
    load(&["element_stride.b32 1, 2", "box_dim.b32 1, 8"], 128)
        .expect_out((0..32).map(|word| input(64 * (2 + word / 8 * 2) + 8 + word % 8)));
}

#[test]
fn a_replacement_writes_the_whole_map() {
    let ran = run(&format!("{} mov.u32 c, 0", replace("rank.b32 1")));
    assert_eq!(ran.writes(0, "tensormap.replace", Shared(0)), [8192..8320]);
}
