//! The values that instructions compute, read back from global memory.

use trace_formats::MemoryTrace;
use trace_sim::{LaunchFile, Run, Simulator};
use trace_sim_ptx::Kernel;

/// Runs a kernel whose only argument is a buffer, and returns its first 64-bit words where they are
/// known.
fn run(text: &str, threads: u32, words: u64) -> Vec<Option<u64>> {
    let launch = format!(
        r#"{{"block": [{threads}], "args": [{{"type": "ptr", "bytes": 1048576, "fill": 0}}]}}"#
    );
    let kernel =
        Kernel::load(text, "test.ptx".as_ref(), &LaunchFile::parse(&launch).unwrap()).unwrap();
    let mut trace = MemoryTrace::new(kernel.header(&Run::default().schedule));
    let memory = kernel.run_to_memory(0, &Run::default(), &mut trace).unwrap();
    let word = |index| memory.read_number(kernel.launch().address(0) + 8 * index, 8);
    (0..words).map(word).map(|(value, taint)| taint.is_known().then_some(value)).collect()
}

/// What each thread of one warp leaves in `h`, `r`, `d` or `p`. `t` is its number, and `out` the
/// buffer.
fn lanes_with(functions: &str, body: &str) -> Vec<Option<u64>> {
    let text = format!(
        ".version 8.8 .target sm_100a .address_size 64 {functions}
        .entry test(.param .u64 buffer) {{
            .reg .pred p, q; .reg .b16 h; .reg .b32 r, s, t, u; .reg .b64 d, e, out;
            .shared .align 128 .b8 tile[1024];
            mov.u32 t, %tid.x; ld.param.u64 out, [buffer];
            {body};
            cvt.u64.u16 e, h; or.b64 d, d, e; cvt.u64.u32 e, r; or.b64 d, d, e; @p or.b64 d, d, 1;
            mad.wide.u32 out, t, 8, out; st.global.u64 [out], d;
        }}"
    );
    run(&text, 32, 32)
}

#[track_caller]
fn expect_lanes(body: &str, expected: impl Fn(u64) -> u64) {
    assert_eq!(lanes_with("", body), (0..32).map(expected).map(Some).collect::<Vec<_>>(), "{body}");
}

fn checksum(results: &[Option<u64>]) -> Option<String> {
    let add = |sum: u64, result: &Option<u64>| {
        Some(sum.rotate_left(7).wrapping_mul(31).wrapping_add((*result)?))
    };
    results.iter().try_fold(0, add).map(|sum| format!("{sum:016x}"))
}

#[test]
fn compiled_c_gives_what_it_gives_on_the_host() {
    let expected = include_str!("host/expected.txt");
    let results =
        run(include_str!("host/functions.ptx"), 1024, 1024 * expected.lines().count() as u64);
    for (line, results) in expected.lines().zip(results.chunks(1024)) {
        assert_eq!(checksum(results).as_deref(), line.split(' ').nth(1), "{line}");
    }
}

/// The checksums come from an H200, through `device/record.py`.
#[test]
fn instructions_give_what_they_give_on_a_gpu() {
    let lines =
        include_str!("device/instructions.txt").lines().map(|line| line.split_once(' ').unwrap());
    let differs = |(sum, body): &(&str, &str)| {
        let results =
            run(&include_str!("device/frame.ptx").replace("INSTRUCTIONS", body), 1024, 3 * 1024);
        checksum(&results).as_deref() != Some(sum)
    };
    assert_eq!(lines.filter(differs).map(|(_, body)| body).collect::<Vec<_>>(), [""; 0]);
}

/// Forms that C does not reach. The results are worked out from the manual's definitions.
#[test]
fn instructions_give_what_the_manual_says() {
    let cases: &[(&str, u64)] = &[
        ("add.sat.s32 r, 0x7ffffff0, 100", 0x7fff_ffff),
        ("add.s16x2 r, 0x0001ffff, 0x00020001", 0x0003_0000),
        ("max.relu.s16x2 r, 0xfff00005, 0xfff10003", 5),
        ("mul24.hi.u32 r, 0xff800000, 0x800000", 0x4000_0000),
        ("mad.hi.sat.s32 r, 0x7fffffff, 0x7fffffff, 0x7fffffff", 0x7fff_ffff),
        ("sad.s32 r, -3, 4, 10", 17),
        ("dp4a.s32.u32 r, 0xff020304, 0xff010101, 1000", 754),
        ("dp2a.hi.u32.s32 r, 0x00020003, 0xff040000, 0", 10),
        ("sub.cc.u32 s, 0, 1; subc.u32 r, 5, 1", 3),
        ("mad.lo.cc.u32 s, -1, -1, -1; madc.hi.u32 r, -1, -1, 0", 0xffff_ffff),
        ("shl.b32 r, 1, 32", 0),
        ("shr.s32 r, -8, 99", 0xffff_ffff),
        ("shf.l.clamp.b32 r, 0x11, 0x22, 40", 0x11),
        ("shf.r.wrap.b32 r, 0x10, 0x3, 36", 0x3000_0001),
        ("bfe.s32 r, 0x80000000, 28, 10", 0xffff_fff8),
        ("bfe.u32 r, -1, 4, 0", 0),
        ("bfi.b32 r, 0xff, 0, 28, 8", 0xf000_0000),
        ("bfind.s32 r, -256", 7),
        ("bfind.shiftamt.u64 r, 1", 63),
        ("brev.b32 r, 6", 0x6000_0000),
        ("fns.b32 r, 0xaaaaaaaa, 2, 1", 3),
        ("fns.b32 r, 0xaaaaaaaa, 2, -1", 1),
        ("szext.wrap.s32 r, 0x1f0, 41", 0xffff_fff0),
        ("bmsk.clamp.b32 r, 30, 40", 0xc000_0000),
        ("lop3.b32 r, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a),
        ("lop3.or.b32 r|p, 0xf0, 0xcc, 0xaa, 0x80, q", 0x81),
        ("lop3.and.b32 _|p, 0xf0, 0xcc, 0xaa, 0x80, q", 0),
        ("prmt.b32 r, 0x33228100, 0x77665544, 0x7941", 0x77ff_4481),
        ("prmt.b32.b4e r, 0x33221100, 0x77665544, 1", 0x6677_0011),
        ("setp.lo.u32 q|p, -1, 0", 1),
        ("setp.ltu.and.f32 p, 0f7fc00000, 0f00000000, !q", 1),
        ("set.gt.f32.s32 r, 1, -1", 0x3f80_0000),
        ("set.lt.u32.f16x2 r, 0x3c004000, 0x40003c00", 0xffff_0000),
        ("slct.u32.s32 r, 1, 2, -1", 2),
        ("cvt.sat.u8.s32 r, 300", 255),
        ("cvt.s8.s32 r, 0x180", 0xffff_ff80),
        ("cvt.pack.sat.s8.s32.b32 r, 200, -200, 0x12345678", 0x5678_7f80),
        ("cvt.rni.s32.f32 r, 2.5", 2),
        ("cvt.rmi.s32.f32 r, -0.25", 0xffff_ffff),
        ("cvt.rzi.u32.f32 r, -5.0", 0),
        ("cvt.rzi.s64.f32 d, 0f7fc00000", 1 << 63),
        ("cvt.rz.f32.u32 r, -1", 0x4f7f_ffff),
        ("cvt.rn.f16x2.f32 r, 1.0, -2.0", 0x3c00_c000),
        ("cvt.rn.relu.bf16.f32 h, -1.0", 0),
        ("cvt.rn.satfinite.e4m3x2.f32 h, 1000.0, 1.0", 0x7e38),
        ("cvt.rna.tf32.f32 r, 0f3f801000", 0x3f80_2000),
        ("add.rp.f32 r, 1.0, 0f00000001", 0x3f80_0001),
        ("add.ftz.f32 r, 0f00000001, 0f00000001", 0),
        ("div.rz.f64 d, 1.0, 10.0", 0x3fb9_9999_9999_9999),
        ("fma.rn.sat.f16x2 r, 0x40003800, 0x40003800, 0", 0x3c00_3400),
        ("min.f32 r, 0f7fc00000, 2.0", 0x4000_0000),
        ("max.NaN.f32 r, 0f7fc00000, 2.0", 0x7fff_ffff),
        ("testp.subnormal.f32 p, 0f00000001", 1),
        ("mov.b64 e, {1, 2}; mov.b64 {_, r}, e", 2),
        (
            "mov.u32 s, tile; cvt.u64.u32 e, s; cvta.shared.u64 e, e; st.u32 [e+4], 7; \
             ld.shared.u32 r, [tile+4]",
            7,
        ),
        ("st.shared.u8 [tile], 0x80; ld.shared.s8 h, [tile]", 0xff80),
    ];
    for &(body, expected) in cases {
        expect_lanes(body, |_| expected);
    }
}

#[test]
fn lanes_exchange_values() {
    expect_lanes("shfl.sync.bfly.b32 r, t, 5, 31, -1", |lane| lane ^ 5);
    expect_lanes("shfl.sync.down.b32 r, t, 3, 0x181f, -1", |lane| {
        if lane % 8 < 5 { lane + 3 } else { lane }
    });
    expect_lanes("shfl.sync.up.b32 s|p, t, 3, 0, -1", |lane| (lane >= 3).into());
    expect_lanes("setp.lt.u32 q, t, 4; vote.sync.ballot.b32 r, !q, -1", |_| 0xffff_fff0);
    expect_lanes("and.b32 s, t, 1; match.any.sync.b32 r, s, -1", |lane| 0x5555_5555 << (lane & 1));
    expect_lanes("and.b32 s, t, 16; shl.b32 s, 0xffff, s; redux.sync.max.u32 r, t, s", |lane| {
        lane | 15
    });
    expect_lanes("elect.sync _|p, -1", |lane| (lane == 0).into());
    expect_lanes("atom.global.add.u32 r, [out+512], 2", |lane| 2 * lane);
}

#[test]
fn lanes_part_and_meet_again() {
    expect_lanes(
        "loop: add.u32 s, s, 1; setp.lt.u32 q, s, t; @q bra loop; activemask.b32 r",
        |_| 0xffff_ffff,
    );
    let two_shuffles =
        "setp.lt.u32 q, t, 16; @q bra low; shfl.sync.bfly.b32 r, t, 16, 31, -1; bra end;
        low: shfl.sync.bfly.b32 r, t, 16, 31, -1; end:";
    expect_lanes(two_shuffles, |lane| lane ^ 16);
    let under_lock = "st.shared.v2.u32 [tile], {0, 0}; bar.warp.sync -1;
        spin: atom.shared.cas.b32 s, [tile], 0, 1; setp.ne.u32 q, s, 0; @q bra spin;
        ld.shared.u32 r, [tile+4]; add.u32 s, r, 1; st.shared.u32 [tile+4], s; \
        atom.shared.exch.b32 s, [tile], 0";
    expect_lanes(under_lock, |lane| lane);
}

#[test]
fn matrices_move_through_shared_memory() {
    let body = "mad.lo.u32 s, t, 0x20002, 0x10000; mov.u32 u, tile; mad.lo.u32 u, t, 16, u;
        stmatrix.sync.aligned.m8n8.x1.shared.b16 [u], {s}; \
        ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {r}, [u]";
    let element = |row: u64, column: u64| 8 * row + column;
    expect_lanes(body, |lane| {
        element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16
    });
}

#[test]
fn recursive_calls_keep_their_own_registers() {
    let sum = ".func (.reg .b32 total) sum(.reg .b32 n) { .reg .pred done; .reg .b32 less;
        mov.u32 total, 0; setp.eq.u32 done, n, 0; @done ret;
        sub.u32 less, n, 1; call (total), sum, (less); add.u32 total, total, n; }";
    let expected: Vec<_> = (0..32).map(|lane| Some(lane * (lane + 1) / 2)).collect();
    assert_eq!(lanes_with(sum, "call (r), sum, (t)"), expected);
}

#[test]
fn what_depends_on_the_unknown_is_unknown() {
    let load = "ld.shared.u32 s, [tile]; setp.eq.u32 q, s, 0;";
    for body in [
        "add.u32 r, s, 1",
        "@q mov.u32 r, 1",
        "@q bra over; mov.u32 r, 1; over:",
        "vadd.u32.u32.u32 r, t, t",
    ] {
        assert_eq!(lanes_with("", &format!("{load} {body}")), [None; 32], "{body}");
    }
    expect_lanes(
        &format!("{load} and.b32 r, s, 0; @q bra over; mov.u32 u, 1; over: selp.b64 d, 5, 6, p"),
        |_| 6,
    );
}
