//! Dense and sparse `wgmma` (9.7.15). Each warp reads its own 16 rows of A, and all of B.

use trace_formats::Op;

use crate::harness::Memory::Shared;
use crate::harness::{Launch, Ran, registers};
use crate::layouts::{Matrix, WIDTHS, union};

const COMMIT: &str = "wgmma.commit_group.sync.aligned";
const A_IN_REGISTERS: &str = "{x12, x13, x14, x15}";

/// Runs one product with N = 16 and the descriptors of `a` and `b` in `d` and `e`.
fn multiply(form: &str, a: Matrix, b: Matrix, operands: &str) -> Ran {
    Launch::warps(4).run(&format!(
        "mov.b64 d, {:#x}; mov.b64 e, {:#x}; mov.u32 c, 0x44444444; wgmma.fence.sync.aligned;
        wgmma.mma_async.{form} {}, {operands}; {COMMIT}; wgmma.wait_group.sync.aligned 0",
        a.wgmma_descriptor(),
        b.wgmma_descriptor(),
        registers(8)
    ))
}

const HALVES: &str = "sync.aligned.m64n16k16.f32.f16.f16";

#[test]
fn k_major_operands_follow_their_descriptors_in_each_swizzle() {
    for width in WIDTHS {
        let a = Matrix::spread(1024, width);
        let b = Matrix::spread(16384, width);
        let ran = multiply(HALVES, a, b, "d, e, 1, 1, 1, 0, 0");
        for warp in 0..4 {
            let expected = union(a.k_major(16 * warp..16 * warp + 16, 32), b.k_major(0..16, 32));
            assert_eq!(ran.reads(warp as usize, "mma_async", Shared(0)), expected, "{width}");
        }
        let access = ran.access("mma_async");
        assert!(access.async_proxy && access.collective);
    }
}

#[test]
fn a_step_along_k_stays_inside_the_swizzled_lines() {
    let b = Matrix::spread(1024 + 32, 128);
    let ran = multiply(HALVES, b, b, &format!("{A_IN_REGISTERS}, e, 1, 1, 1, 0"));
    let reads = ran.reads(0, "mma_async", Shared(0));
    // Chunks 2 and 3 of each line, which lines 2 and 3 move to chunks 0 and 1.
    assert_eq!(reads[..4], [1056..1088, 1184..1216, 1280..1312, 1408..1440]);
    assert_eq!(reads, b.k_major(0..16, 32));
}

#[test]
fn mn_major_operands_follow_their_descriptors_in_each_swizzle() {
    for width in WIDTHS {
        let a = Matrix { start: 0, leading: 2048, stride: 1024, width };
        let a = if width == 16 { Matrix::spread(0, width) } else { a };
        let b = Matrix { start: 16384, ..a };
        let only_a = multiply(HALVES, a, b, "d, e, 1, 1, 1, 1, 0");
        let both = multiply(HALVES, a, b, "d, e, 1, 1, 1, 1, 1");
        for warp in 0..4 {
            let rows = a.mn_major(16 * warp..16 * warp + 16, 16);
            let reads = |ran: &Ran| ran.reads(warp as usize, "mma_async", Shared(0));
            assert_eq!(reads(&only_a), union(rows.clone(), b.k_major(0..16, 32)), "{width}");
            assert_eq!(reads(&both), union(rows, b.mn_major(0..16, 16)), "{width}");
        }
    }
}

#[test]
fn every_type_is_32_bytes_deep() {
    let a = Matrix::spread(0, 128);
    let b = Matrix::spread(16384, 64);
    for (form, scales) in [
        ("k16.f32.bf16.bf16", "1, 1, 1, 0, 0"),
        ("k8.f32.tf32.tf32", "1, 1, 1"),
        ("k32.f32.e4m3.e5m2", "1, 1, 1"),
        ("k32.s32.s8.u8", "1"),
        ("k256.s32.b1.b1.and.popc", "1"),
    ] {
        let ran = multiply(&format!("sync.aligned.m64n16{form}"), a, b, &format!("d, e, {scales}"));
        let expected = union(a.k_major(16..32, 32), b.k_major(0..16, 32));
        assert_eq!(ran.reads(1, "mma_async", Shared(0)), expected, "{form}");
    }
}

#[test]
fn a_sparse_product_reads_b_twice_as_deep_as_a() {
    let form = "sp.sync.aligned.m64n16k32.f32.f16.f16";
    for width in [16, 64, 128] {
        let a = Matrix::spread(0, width);
        let b = Matrix::spread(16384, width);
        let ran = multiply(form, a, b, "d, e, c, 0, 1, 1, 1, 0, 0");
        let expected = union(a.k_major(32..48, 32), b.k_major(0..16, 64));
        assert_eq!(ran.reads(2, "mma_async", Shared(0)), expected, "{width}");
    }
    let b = Matrix::spread(0, 32);
    let ran = multiply(form, b, b, &format!("{A_IN_REGISTERS}, e, c, 0, 1, 1, 1, 1"));
    assert_eq!(ran.reads(2, "mma_async", Shared(0)), b.mn_major(0..16, 32));
}

/// Commits a product into `x0` to `x3`, and then one into `x4` to `x7`.
fn two_groups(then: &str) -> Ran {
    let product = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16";
    let operands = format!("{A_IN_REGISTERS}, e, 1, 1, 1, 0");
    Launch::warps(4).run(&format!(
        "mov.b64 e, {:#x}; wgmma.fence.sync.aligned;
        {product} {{x0, x1, x2, x3}}, {operands}; {COMMIT};
        {product} {{x4, x5, x6, x7}}, {operands}; {COMMIT}; {then}",
        Matrix::spread(0, 128).wgmma_descriptor()
    ))
}

#[test]
fn a_wait_leaves_the_newest_groups_and_their_registers() {
    let ran = two_groups("wgmma.wait_group.sync.aligned 1; add.f32 r, x0, x0; sub.f32 a, x4, x4");
    let queue = ran.access("mma_async").queue.unwrap();
    assert!(ran.ops(0, "wait_group").contains(&Op::Drain { queue, pending: 1 }));
    assert_eq!(ran.ops(0, "add.f32"), []);
    assert!(matches!(ran.ops(0, "sub.f32")[..], [Op::TouchRegister { write: false, .. }]));
    assert_eq!(ran.results, [None; 128]);
}
