//! `cp.async.bulk.tensor` in each mode (5.5, 9.7.9.25.5). Coordinates are innermost first, and the
//! sizes in a launch file outermost first.

use crate::harness::Memory::Shared;
use crate::harness::{CLUSTER_SYNC, Launch, Ran, WAIT, copy_out, expect_bytes, input};
use crate::layouts::swizzle;

const LOAD: &str = "shared::cluster.global.mbarrier::complete_tx::bytes";

/// A tensor of 32 rows of 48 elements, whose rows are 64 elements apart.
fn matrix(rows: u32, columns: u32, swizzle_bytes: u32) -> Launch {
    Launch::warps(1).tensor_map(&format!(
        r#""shape": [32, 48], "strides": [64, 1], "box": [{rows}, {columns}],
        "swizzle_bytes": {swizzle_bytes}"#
    ))
}

fn element(row: u32, column: u32) -> u32 {
    input(64 * row + column)
}

/// Loads to offset 0, which must take exactly `bytes`, and copies the result to `out`.
#[track_caller]
fn load(launch: &Launch, mode: &str, coordinates: &str, offsets: &str, bytes: u32) -> Ran {
    let ran = launch.run(&format!(
        "{}; @first cp.async.bulk.tensor.{mode}.{LOAD} [smem], [map, {{{coordinates}}}], [bar]
        {offsets}; {WAIT}; {}",
        expect_bytes(bytes),
        copy_out(bytes / 4)
    ));
    assert_eq!(ran.writes(0, "bulk.tensor", Shared(0)), [0..bytes]);
    assert_eq!(ran.transfers(0, "bulk.tensor"), [(0, bytes)]);
    assert!(ran.access("bulk.tensor").async_proxy);
    ran
}

#[test]
fn a_box_arrives_row_by_row() {
    load(&matrix(4, 8, 0), "2d.tile", "12, 3", "", 128)
        .expect_out((0..32).map(|word| element(3 + word / 8, 12 + word % 8)));
}

#[test]
fn each_swizzle_permutes_the_chunks_of_a_line() {
    for width in [32, 64, 128] {
        let columns = width / 4;
        let ran = load(&matrix(16, columns, width), "2d", "4, 2", "", 16 * width);
        // The permutation is its own inverse.
        let source = (0..16 * columns).map(|word| swizzle(4 * word, width) / 4);
        ran.expect_out(source.map(|word| element(2 + word / columns, 4 + word % columns)));
    }
}

#[test]
fn a_swizzle_follows_the_shared_address_and_not_the_row() {
    let ran = matrix(1, 32, 128).run(&format!(
        "{}; @first cp.async.bulk.tensor.2d.{LOAD} [smem+384], [map, {{0, 0}}], [bar]; {WAIT};
        mad.lo.u32 a, t, 4, smem; ld.shared.u32 r, [a+384]",
        expect_bytes(128)
    ));
    ran.expect_results(|t| element(0, 4 * [3, 2, 1, 0, 7, 6, 5, 4][t as usize / 4] + t % 4));
}

#[test]
fn what_lies_outside_the_tensor_is_zero_and_still_counts() {
    load(&matrix(4, 8, 0), "2d", "44, 30", "", 128).expect_out((0..32).map(|word| {
        if word / 8 < 2 && word % 8 < 4 { element(30 + word / 8, 44 + word % 8) } else { 0 }
    }));
    load(&matrix(4, 8, 0), "2d", "-4, -1", "", 128).expect_out((0..32).map(|word| {
        if word / 8 >= 1 && word % 8 >= 4 { element(word / 8 - 1, word % 8 - 4) } else { 0 }
    }));
}

#[test]
fn every_rank_has_its_strides() {
    let launch = |keys| Launch::warps(1).tensor_map(keys);
    load(&launch(r#""shape": [512], "strides": [1], "box": [32]"#), "1d", "100", "", 128)
        .expect_out((100..132).map(input));
    let cube = launch(r#""shape": [4, 8, 16], "strides": [256, 16, 1], "box": [2, 4, 4]"#);
    load(&cube, "3d", "8, 3, 1", "", 128).expect_out(
        (0..32).map(|word| input(256 * (1 + word / 16) + 16 * (3 + word / 4 % 4) + 8 + word % 4)),
    );
    let five = launch(
        r#""shape": [2, 2, 2, 2, 8], "strides": [1024, 256, 64, 16, 1], "box": [2, 1, 2, 2, 4]"#,
    );
    load(&five, "5d", "4, 0, 0, 1, 0", "", 128).expect_out((0..32).map(|word| {
        input(1024 * (word / 16) + 256 + 64 * (word / 8 % 2) + 16 * (word / 4 % 2) + 4 + word % 4)
    }));
}

#[test]
fn gather4_brings_four_rows_from_one_column() {
    let rows = [2, 5, 0, 9];
    load(&matrix(1, 8, 0), "2d.tile::gather4", "4, 2, 5, 0, 9", "", 128)
        .expect_out((0..32).map(|word| element(rows[word as usize / 8], 4 + word % 8)));
    let source = (0..128).map(|word| swizzle(4 * word, 128) / 4);
    load(&matrix(1, 32, 128), "2d.tile::gather4", "4, 2, 5, 0, 9", "", 512)
        .expect_out(source.map(|word| element(rows[word as usize / 32], 4 + word % 32)));
}

/// Images of 8 channels, of which a copy takes `pixels`.
fn images(pixels: u32) -> Launch {
    Launch::warps(1).tensor_map(&format!(
        r#""shape": [2, 8, 16, 8], "strides": [1024, 128, 8, 1], "box": [1, 1, {pixels}, 8]"#
    ))
}

#[test]
fn im2col_brings_every_channel_of_each_pixel() {
    load(&images(16), "4d.im2col", "0, 1, 1, 0", ", {1, 1}", 16 * 32);
}

#[test]
fn wide_im2col_adds_its_halo() {
    load(&images(16), "4d.im2col::w", "0, 1, 1, 0", ", {2, 0}", (16 + 2) * 32);
    // This mode takes 128 pixels whatever the map says, and a halo after each 32.
    load(&images(16), "4d.im2col::w::128", "0, 1, 1, 0", ", {2, 0}", (128 + 4 * 2) * 32);
}

#[test]
fn a_store_reads_its_whole_box_in_a_bulk_group() {
    let copy = "cp.async.bulk.tensor";
    for (launch, store, coordinates, bytes) in [
        (matrix(4, 8, 0), format!("{copy}.2d.tile"), "0, 0", 128),
        (matrix(8, 32, 128), format!("{copy}.2d"), "0, 0", 1024),
        (matrix(4, 8, 0), "cp.reduce.async.bulk.tensor.2d.add".into(), "0, 0", 128),
        (matrix(1, 16, 0), format!("{copy}.2d.tile::scatter4"), "0, 7, 1, 3, 2", 256),
        (images(16), format!("{copy}.4d.im2col_no_offs"), "0, 0, 0, 0", 512),
    ] {
        let ran = launch.run(&format!(
            "@first {store}.global.shared::cta.bulk_group [map, {{{coordinates}}}], [smem+1024]"
        ));
        assert_eq!(ran.reads(0, "bulk.tensor", Shared(0)), [1024..1024 + bytes], "{store}");
        assert_eq!(ran.writes(0, "bulk.tensor", Shared(0)), [], "{store}");
        let access = ran.access("bulk.tensor");
        assert!(access.async_proxy && access.queue.is_some(), "{store}");
    }
}

#[test]
fn a_multicast_box_reaches_each_cta() {
    let ran = matrix(4, 8, 0).ctas(2).run(&format!(
        "{}; mov.b16 h, 3;
        @leader cp.async.bulk.tensor.2d.{LOAD}.multicast::cluster [smem], [map, {{0, 1}}], [bar], h;
        {WAIT}; mad.lo.u32 a, t, 4, smem; ld.shared.u32 r, [a]; {CLUSTER_SYNC}",
        expect_bytes(128)
    ));
    assert_eq!(ran.transfers(0, "bulk.tensor"), [(0, 128), (1, 128)]);
    ran.expect_results(|thread| element(1 + thread % 32 / 8, thread % 8));
}

#[test]
fn a_pair_of_ctas_may_signal_one_mbarrier() {
    let ran = matrix(4, 8, 0).ctas(2).run(&format!(
        "{}; mapa.shared::cluster.u32 b, bar, 0;
        @first cp.async.bulk.tensor.2d.{LOAD}.cta_group::2 [smem], [map, {{0, 0}}], [b];
        setp.ne.u32 p, rank, 0; @p bra over; {WAIT}; over: {CLUSTER_SYNC}",
        expect_bytes(256)
    ));
    assert_eq!(ran.writes(1, "bulk.tensor", Shared(1)), [0..128]);
    assert_eq!(ran.transfers(1, "bulk.tensor"), [(0, 128)]);
}

#[test]
fn a_paired_multicast_signals_the_same_side_of_each_pair() {
    let ran = matrix(4, 8, 0).ctas(4).run(&format!(
        "{}; mov.b16 h, 0xa; @leader cp.async.bulk.tensor.2d.{LOAD}.multicast::cluster.cta_group::2
            [smem], [map, {{0, 0}}], [bar], h; {CLUSTER_SYNC}",
        expect_bytes(128)
    ));
    assert_eq!(ran.writes(0, "bulk.tensor", Shared(3)), [0..128]);
    assert_eq!(ran.transfers(0, "bulk.tensor"), [(0, 128), (2, 128)]);
}
