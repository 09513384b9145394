//! Tensor memory and its instructions (9.7.16). An address there has the lane in its high half and
//! the column in its low half.

use std::ops::Range;

use trace_formats::Op;

use crate::harness::Memory::{Shared, Tensor};
use crate::harness::{CLUSTER_SYNC, Launch, Ran, WAIT, merged, registers, run};
use crate::layouts::{Matrix, WIDTHS, union};

/// The bytes that a trace gives to these cells.
fn cells(lanes: impl IntoIterator<Item = u32>, columns: Range<u32>) -> Vec<Range<u32>> {
    let bytes = 4 * (columns.end - columns.start);
    merged(lanes.into_iter().map(|lane| (2048 * lane + 4 * columns.start, bytes)))
}

/// Runs `code` in four warps of each CTA, with all of tensor memory allocated. `c` is its address,
/// and `b` that of the warp's own 32 lanes.
#[track_caller]
fn with_tensor_memory(ctas: u32, code: &str) -> Ran {
    Launch::warps(4).ctas(ctas).run(&format!(
        "setp.lt.u32 p, t, 32;
        @p tcgen05.alloc.cta_group::{ctas}.sync.aligned.shared::cta.b32 [bar+8], 512;
        {CLUSTER_SYNC}; ld.shared.u32 c, [bar+8]; and.b32 b, t, 96; mad.lo.u32 b, b, 65536, c;
        {code}"
    ))
}

const ALLOCATE: &str = "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32";

#[test]
fn allocations_do_not_overlap() {
    let ran = run(&format!(
        "{ALLOCATE} [smem], 64; {ALLOCATE} [smem+4], 256; bar.sync 0;
        tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;
        ld.shared.v2.u32 {{a, b}}, [smem]; st.global.v2.u32 [out], {{a, b}}"
    ));
    assert_eq!(ran.writes(0, "tcgen05.alloc", Shared(0)), [0..8]);
    let small = ran.out[0].unwrap();
    let large = ran.out[1].unwrap();
    assert!(small + 64 <= large || large + 256 <= small, "{small} {large}");
    assert!(small + 64 <= 512 && large + 256 <= 512, "{small} {large}");
}

#[test]
fn columns_can_be_allocated_again_only_once_they_are_freed() {
    let all = format!("{ALLOCATE} [smem], 512; bar.sync 0; ld.shared.u32 r, [smem]; bar.sync 0");
    let free = "tcgen05.dealloc.cta_group::1.sync.aligned.b32 r, 512";
    run(&format!("{all}; {free}; {all}")).expect_results(|_| 0);
    let events = Launch::warps(1).try_run(&format!("{all}; {all}")).events(0, "alloc");
    assert!(events.last().is_some_and(|wait| !wait.returned));
}

#[test]
fn loads_and_stores_cover_their_shape() {
    // The shape, its registers, and the lanes and columns that it covers.
    for (shape, count, lanes, columns) in [
        ("32x32b.x1", 1, 32, 1),
        ("32x32b.x8", 8, 32, 8),
        ("16x64b.x2", 2, 16, 4),
        ("16x128b.x2", 4, 16, 8),
        ("16x256b.x2", 8, 16, 16),
    ] {
        let data = registers(count);
        for (pack, unpack, factor) in [("", "", 1), (".pack::16b", ".unpack::16b", 2)] {
            let ran = with_tensor_memory(
                1,
                &format!(
                    "tcgen05.st.sync.aligned.{shape}{unpack}.b32 [b+8], {data};
                    tcgen05.wait::st.sync.aligned;
                    tcgen05.ld.sync.aligned.{shape}{pack}.b32 {data}, [b+8]"
                ),
            );
            let expected = cells(64..64 + lanes, 8..8 + factor * columns);
            assert_eq!(ran.writes(2, "tcgen05.st", Tensor(0)), expected, "{shape}{unpack}");
            assert_eq!(ran.reads(2, "tcgen05.ld", Tensor(0)), expected, "{shape}{pack}");
        }
    }
}

#[test]
fn a_split_load_makes_two_accesses() {
    let ran = with_tensor_memory(1, "tcgen05.ld.sync.aligned.16x32bx2.x2.b32 {x0, x1}, [b], 10");
    let expected = union(cells(32..48, 0..2), cells(32..48, 10..12));
    assert_eq!(ran.reads(1, "tcgen05.ld", Tensor(0)), expected);
}

#[test]
fn loads_and_stores_each_have_their_own_wait() {
    let ran = with_tensor_memory(
        1,
        "tcgen05.st.sync.aligned.32x32b.x1.b32 [b], {t};
        tcgen05.ld.sync.aligned.32x32b.x1.b32 {r}, [b+1];
        tcgen05.wait::ld.sync.aligned; tcgen05.wait::st.sync.aligned",
    );
    for (access, wait) in [("tcgen05.ld", "wait::ld"), ("tcgen05.st", "wait::st")] {
        let queue = ran.accesses(0, access, Tensor(0))[0].queue.unwrap();
        assert_eq!(ran.ops(0, wait), [Op::Drain { queue, pending: 0 }]);
    }
    assert_eq!(ran.results, [None; 128]);
}

const A: Matrix = Matrix { start: 0, leading: 256, stride: 1024, width: 128 };
const B: Matrix = Matrix { start: 16384, ..A };

/// The sizes in an instruction descriptor (table 42).
fn shape(m: u32, n: u32) -> u32 {
    (m >> 4) << 24 | (n >> 3) << 17
}

const F32_RESULT: u32 = 1 << 4;
const SPARSE: u32 = 1 << 2;
const TRANSPOSE_A: u32 = 1 << 15;
const TRANSPOSE_B: u32 = 1 << 16;
const UE8M0_SCALES: u32 = 1 << 23;

/// One thread runs `tcgen05.mma{form}`. `d` and `e` describe the matrices, and `a` the
/// instruction.
#[track_caller]
fn multiply(ctas: u32, matrices: [Matrix; 2], descriptor: u32, form: &str) -> Ran {
    let [a, b] = matrices.map(Matrix::tcgen05_descriptor);
    with_tensor_memory(
        ctas,
        &format!(
            "mov.b64 d, {a:#x}; mov.b64 e, {b:#x}; mov.b32 a, {descriptor:#x};
            @leader tcgen05.mma{form}; {CLUSTER_SYNC}"
        ),
    )
}

const DENSE: &str = ".cta_group::1.kind::f16 [c+32], d, e, a, first";
const MMA: &str = "tcgen05.mma";

/// What a product reads of tensor memory, apart from an accumulator below column 256.
fn tensor_operands(ran: &Ran) -> Vec<Range<u32>> {
    let mut reads = ran.reads(0, MMA, Tensor(0));
    reads.retain(|range| range.start % 2048 >= 4 * 256);
    reads
}

#[test]
fn a_product_reads_its_operands_in_each_swizzle_and_writes_m_by_n() {
    for width in WIDTHS {
        let a = Matrix { width, ..A };
        let b = Matrix { width, ..B };
        let ran = multiply(1, [a, b], shape(128, 48) | F32_RESULT, DENSE);
        let expected = union(a.k_major(0..128, 32), b.k_major(0..48, 32));
        assert_eq!(ran.reads(0, MMA, Shared(0)), expected, "{width}");
        assert_eq!(ran.writes(0, MMA, Tensor(0)), cells(0..128, 32..80));
        assert!(ran.access(MMA).async_proxy);
    }
}

#[test]
fn the_descriptor_transposes_each_operand() {
    let a = Matrix { leading: 4096, ..A };
    let b = Matrix { leading: 4096, width: 64, ..B };
    let reads = |transposes| {
        multiply(1, [a, b], shape(128, 48) | F32_RESULT | transposes, DENSE).reads(
            0,
            MMA,
            Shared(0),
        )
    };
    assert_eq!(reads(TRANSPOSE_A), union(a.mn_major(0..128, 16), b.k_major(0..48, 32)));
    assert_eq!(reads(TRANSPOSE_B), union(a.k_major(0..128, 32), b.mn_major(0..48, 16)));
}

#[test]
fn every_dense_kind_is_32_bytes_deep() {
    for (kind, types) in
        [("tf32", F32_RESULT | 2 << 7 | 2 << 10), ("f8f6f4", F32_RESULT), ("i8", 2 << 4)]
    {
        let ran = multiply(1, [A, B], shape(128, 16) | types, &DENSE.replace("f16", kind));
        let expected = union(A.k_major(0..128, 32), B.k_major(0..16, 32));
        assert_eq!(ran.reads(0, MMA, Shared(0)), expected, "{kind}");
    }
}

#[test]
fn sixty_four_rows_take_half_of_each_warps_lanes() {
    let ran = multiply(1, [A, B], shape(64, 16) | F32_RESULT, DENSE);
    assert_eq!(ran.reads(0, MMA, Shared(0)), union(A.k_major(0..64, 32), B.k_major(0..16, 32)));
    assert_eq!(ran.writes(0, MMA, Tensor(0)), cells((0..128).filter(|l| l % 32 < 16), 32..48));
}

#[test]
fn a_weight_stationary_product_folds_its_columns_over_all_lanes() {
    for (m, columns) in [(128, 128), (64, 64), (32, 32)] {
        let ran = multiply(1, [A, B], shape(m, 128) | F32_RESULT, &format!(".ws{DENSE}"));
        assert_eq!(ran.writes(0, MMA, Tensor(0)), cells(0..128, 32..32 + columns), "{m}");
    }
}

#[test]
fn a_pair_of_ctas_shares_the_rows_of_both_operands() {
    for (m, columns) in [(256, 64), (128, 32)] {
        let ran = multiply(2, [A, B], shape(m, 64) | F32_RESULT, &DENSE.replace("::1", "::2"));
        for cta in 0..2 {
            let expected = union(A.k_major(0..m / 2, 32), B.k_major(0..32, 32));
            assert_eq!(ran.reads(0, MMA, Shared(cta)), expected, "{m}");
            assert_eq!(ran.writes(0, MMA, Tensor(cta)), cells(0..128, 32..32 + columns), "{m}");
        }
    }
}

#[test]
fn a_may_come_from_tensor_memory() {
    let form = ".cta_group::1.kind::f16 [c], [c+256], e, a, first";
    let ran = multiply(1, [A, B], shape(128, 16) | F32_RESULT, form);
    assert_eq!(ran.reads(0, MMA, Shared(0)), B.k_major(0..16, 32));
    assert_eq!(tensor_operands(&ran), cells(0..128, 256..264));
}

#[test]
fn disabled_lanes_are_not_written() {
    let form = ".cta_group::1.kind::f16 [c], d, e, a, {0xffff, 0, 0xffffffff, 0}, first";
    let ran = multiply(1, [A, B], shape(128, 16) | F32_RESULT, form);
    assert_eq!(ran.writes(0, MMA, Tensor(0)), cells((16..64).chain(96..128), 0..16));
}

#[test]
fn a_sparse_product_reads_its_metadata_and_b_twice_as_deep() {
    let form = ".sp.cta_group::1.kind::f16 [c], d, e, [c+256], a, first";
    let ran = multiply(1, [A, B], shape(128, 16) | F32_RESULT | SPARSE, form);
    assert_eq!(ran.reads(0, MMA, Shared(0)), union(A.k_major(0..128, 32), B.k_major(0..16, 64)));
    // A row keeps 16 elements, and each has an index of 2 bits.
    assert_eq!(tensor_operands(&ran), cells(0..128, 256..257));
}

/// The scales of 32 rows take a column, and each quarter of the lanes has a copy.
#[test]
fn block_scaling_reads_a_column_of_scales_for_each_32_rows() {
    let e2m1 = 1 << 7 | 1 << 10;
    let form = ".cta_group::1.kind::mxf4nvf4.block_scale.scale_vec::4X
        [c], d, e, a, [c+256], [c+272], first";
    for n in [128, 256] {
        let b = Matrix { width: 32, stride: 256, ..B };
        let ran = multiply(1, [A, b], shape(128, n) | e2m1, form);
        assert_eq!(ran.reads(0, MMA, Shared(0)), union(A.k_major(0..128, 32), b.k_major(0..n, 32)));
        assert_eq!(ran.writes(0, MMA, Tensor(0)), cells(0..128, 0..n));
        let scales = union(cells(0..128, 256..260), cells(0..128, 272..272 + n / 32));
        assert_eq!(tensor_operands(&ran), scales, "{n}");
    }
}

/// A footprint may round a scale's byte up to its cell, which no instruction writes in part.
#[test]
fn narrower_scale_vectors_read_within_the_same_cells() {
    let e2m1 = 1 << 7 | 1 << 10;
    for (kind, vector, types) in [("mxf8f6f4", "1X", 0), ("mxf4", "2X", e2m1)] {
        let form = format!(
            ".cta_group::1.kind::{kind}.block_scale.scale_vec::{vector}
            [c], d, e, a, [c+256], [c+272], first"
        );
        let ran = multiply(1, [A, B], shape(128, 64) | UE8M0_SCALES | types, &form);
        let expected = union(A.k_major(0..128, 32), B.k_major(0..64, 32));
        assert_eq!(ran.reads(0, MMA, Shared(0)), expected, "{kind}");
        let touched = tensor_operands(&ran).into_iter().flatten().map(|byte| (byte / 4 * 4, 4));
        let scales = union(cells(0..128, 256..260), cells(0..128, 272..274));
        assert_eq!(merged(touched), scales, "{kind}");
    }
}

#[test]
fn a_copy_fills_all_lanes_from_its_rows() {
    for (form, rows, bytes) in [
        ("128x256b", 128, 32),
        ("128x128b", 128, 16),
        ("64x128b.warpx2::02_13", 64, 16),
        ("32x128b.warpx4", 32, 16),
    ] {
        for width in [16, 128] {
            let source = Matrix { width, ..A };
            let descriptor = source.tcgen05_descriptor();
            let copy = format!("@leader tcgen05.cp.cta_group::1.{form} [c+16], d");
            let ran = with_tensor_memory(1, &format!("mov.b64 d, {descriptor:#x}; {copy}"));
            let expected = source.k_major(0..rows, bytes);
            assert_eq!(ran.reads(0, "tcgen05.cp", Shared(0)), expected, "{form} {width}");
            let expected = cells(0..128, 16..16 + bytes / 4);
            assert_eq!(ran.writes(0, "tcgen05.cp", Tensor(0)), expected, "{form}");
        }
    }
}

/// The manual gives a shift's columns, and does not settle how many lanes it moves.
#[test]
fn a_shift_writes_32_bytes_of_each_row() {
    let ran = with_tensor_memory(1, "@leader tcgen05.shift.cta_group::1.down [c+16]");
    let writes = ran.writes(0, "tcgen05.shift", Tensor(0));
    assert!(writes.len() >= 31);
    assert!(writes.iter().all(|range| range.start % 2048 == 64 && range.len() == 32));
}

#[test]
fn a_commit_arrives_once_on_each_cta_of_its_mask_after_the_products() {
    let commit = "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster";
    let form = format!(
        "{}; @first mbarrier.init.shared.b64 [bar], 1; {CLUSTER_SYNC}; mov.b16 h, 3;
        @leader {commit}.multicast::cluster.b64 [bar], h; {WAIT}",
        DENSE.replace("::1", "::2")
    );
    let ran = multiply(2, [A, B], shape(256, 32) | F32_RESULT, &form);
    let arrivals = ran.events(0, "tcgen05.commit");
    let owners: Vec<_> = arrivals.iter().map(|arrival| ran.owner(arrival)).collect();
    assert_eq!(owners, [Some(0), Some(1)]);
    for arrival in arrivals {
        assert_eq!(arrival.op, Op::Signal { count: 1, bytes: 0, leave: false });
        assert_eq!(arrival.carries, ran.access(MMA).queue);
    }
}
