//! Loads, stores, address conversions and fences (9.7.9, 9.7.13.4).

use trace_formats::{Op, Scope, Strength};

use crate::harness::Memory::Shared;
use crate::harness::{CLUSTER_SYNC, Launch, input, run, strided};

#[test]
fn each_width_touches_its_own_bytes() {
    let forms = [
        ("u8", "x0", 1),
        ("u16", "x0", 2),
        ("u32", "x0", 4),
        ("u64", "d", 8),
        ("v2.u32", "{x0, x1}", 8),
        ("v4.u8", "{x0, x1, x2, x3}", 4),
        ("v4.u32", "{x0, x1, x2, x3}", 16),
        ("v2.u64", "{d, e}", 16),
    ];
    for (form, data, bytes) in forms {
        let ran = run(&format!(
            "mad.lo.u32 a, t, 32, smem; ld.shared.{form} {data}, [a+64];
            st.shared.{form} [a+2048], {data}"
        ));
        assert_eq!(ran.reads(0, "ld.shared", Shared(0)), strided(64, 32, 32, bytes), "{form}");
        assert_eq!(ran.writes(0, "st.shared", Shared(0)), strided(2048, 32, 32, bytes), "{form}");
    }
}

#[test]
fn a_false_guard_means_no_access() {
    let ran = run("mad.lo.u32 a, t, 4, smem; setp.ge.u32 p, t, 30; @p st.shared.u32 [a], t");
    assert_eq!(ran.writes(0, "st.shared", Shared(0)), [120..128]);
}

#[test]
fn memory_is_little_endian_and_narrow_loads_extend_by_type() {
    for (load, expected) in [
        ("u8 r, [smem+1]", 0xf2),
        ("s8 r, [smem+1]", 0xffff_fff2),
        ("u16 r, [smem+2]", 0x8473),
        ("s16 r, [smem+2]", 0xffff_8473),
    ] {
        run(&format!("st.shared.u32 [smem], 0x8473f201; ld.shared.{load}"))
            .expect_results(|_| expected);
    }
}

#[test]
fn global_constant_and_local_memory_hold_their_values() {
    run("mad.wide.u32 d, t, 8, in; ld.global.nc.v2.u32 {a, r}, [d]")
        .expect_results(|t| input(2 * t + 1));
    let tables = ".const .u32 fixed[3] = {5, 6, 7}; .global .u32 loose[2] = {80, 90};";
    Launch::warps(1)
        .declare(tables)
        .run("ld.const.u32 a, [fixed+8]; ld.global.u32 b, [loose+4]; add.u32 r, a, b")
        .expect_results(|_| 97);
    run(".local .align 4 .b8 own[8]; st.local.u32 [own+4], t; cvta.local.u64 d, own;
        ld.u32 r, [d+4]")
    .expect_results(|t| t);
}

#[test]
fn a_generic_address_reaches_shared_memory() {
    let ran = run("cvta.shared.u64 d, tile; mad.wide.u32 d, t, 4, d; st.u32 [d+16], t;
        cvta.to.shared.u64 e, d; ld.shared.u32 r, [e+16]");
    assert_eq!(ran.writes(0, "st.u32", Shared(0)), [16..144]);
    ran.expect_results(|t| t);
}

#[test]
fn isspacep_tells_the_windows_apart() {
    for (space, of_tile, of_buffer) in
        [("shared", 1, 0), ("shared::cluster", 1, 0), ("global", 0, 1), ("local", 0, 0)]
    {
        run(&format!(
            "cvta.shared.u64 d, tile; isspacep.{space} p, d; isspacep.{space} q, in;
            selp.u32 a, 2, 0, p; selp.u32 b, 1, 0, q; or.b32 r, a, b"
        ))
        .expect_results(|_| 2 * of_tile + of_buffer);
    }
}

#[test]
fn mapa_reaches_the_same_offset_in_another_cta() {
    let next = "add.u32 b, rank, 1; and.b32 b, b, 3";
    for store in [
        "mapa.shared::cluster.u32 a, smem, b; @first st.shared::cluster.u32 [a+8], rank",
        "cvta.shared.u64 d, tile; mapa.u64 d, d, b; @first st.u32 [d+8], rank",
    ] {
        let ran = Launch::warps(1).ctas(4).run(&format!(
            "{CLUSTER_SYNC}; {next}; {store}; {CLUSTER_SYNC}; ld.shared.u32 r, [smem+8]"
        ));
        ran.expect_results(|thread| (thread / 32 + 3) % 4);
        assert_eq!(ran.writes(1, "+8], rank", Shared(2)), [8..12]);
        assert_eq!(ran.writes(1, "+8], rank", Shared(1)), []);
    }
}

#[test]
fn getctarank_undoes_mapa() {
    let launch = Launch::warps(1).ctas(4);
    launch.run("getctarank.shared::cluster.u32 r, smem").expect_results(|thread| thread / 32);
    launch
        .run("mapa.shared::cluster.u32 a, bar, 3; getctarank.shared::cluster.u32 r, a")
        .expect_results(|_| 3);
}

#[test]
fn st_bulk_writes_zeros() {
    let ran = run("mad.lo.u32 a, t, 4, smem; st.shared.u32 [a], 7; bar.warp.sync -1;
        @first st.bulk.weak.shared::cta [smem+16], 64, 0; bar.warp.sync -1; ld.shared.u32 r, [a]");
    assert_eq!(ran.writes(0, "st.bulk", Shared(0)), [16..80]);
    ran.expect_results(|t| if (4..20).contains(&t) { 0 } else { 7 });
}

#[test]
fn qualifiers_give_an_access_its_strength() {
    for (qualifiers, strength) in [
        ("weak", Strength::Plain),
        ("volatile", Strength::Volatile),
        ("relaxed.cta", Strength::Atomic(Scope::Domain)),
        ("release.cluster", Strength::Atomic(Scope::Group)),
    ] {
        let ran = run(&format!("@first st.{qualifiers}.shared.u32 [smem], t"));
        assert_eq!(ran.access("[smem], t").strength, strength, "{qualifiers}");
    }
}

#[test]
fn fences_keep_their_scope() {
    for (fence, scope) in [
        ("fence.acq_rel.cta", Scope::Domain),
        ("membar.cta", Scope::Domain),
        ("fence.sc.cluster", Scope::Group),
    ] {
        let event = run(fence).event(0, fence);
        assert_eq!((event.op, event.scope), (Op::Fence, scope), "{fence}");
    }
    for fence in ["fence.proxy.async", "fence.proxy.async.shared::cta"] {
        assert_eq!(run(fence).ops(0, fence), [Op::ProxyFence], "{fence}");
    }
}

#[test]
fn special_registers_place_a_thread() {
    let launch = Launch::warps(2).ctas(2).clusters(3);
    let expect = |name: &str, expected: fn(u32) -> u32| {
        launch.run(&format!("mov.u32 r, %{name}")).expect_results(expected);
    };
    expect("laneid", |thread| thread % 32);
    expect("ntid.x", |_| 64);
    expect("ctaid.x", |thread| thread / 64);
    expect("nctaid.x", |_| 6);
    expect("nclusterid.x", |_| 3);
    expect("cluster_nctarank", |_| 2);
    expect("lanemask_lt", |thread| (1 << (thread % 32)) - 1);
    expect("lanemask_ge", |thread| u32::MAX << (thread % 32));
}
