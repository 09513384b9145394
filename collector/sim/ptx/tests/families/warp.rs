//! Shuffles, votes, matches, reductions and elections (9.7.9.6, 9.7.13.9 to 9.7.13.14).

use trace_formats::{Lanes, Op};

use crate::harness::run;

#[track_caller]
fn expect(code: &str, expected: impl Fn(u32) -> u32) {
    run(code).expect_results(expected);
}

#[test]
fn shuffles_stay_within_their_segment() {
    // Bits 8 to 12 of the third operand are the segment mask, and bits 0 to 4 the clamp.
    expect("shfl.sync.idx.b32 r, t, 35, 31, -1", |_| 3);
    expect("shfl.sync.idx.b32 r, t, 10, 0x181f, -1", |t| t / 8 * 8 + 2);
    expect("shfl.sync.up.b32 r, t, 2, 0, -1", |t| if t >= 2 { t - 2 } else { t });
    expect("shfl.sync.up.b32 r, t, 2, 0x1000, -1", |t| if t % 16 >= 2 { t - 2 } else { t });
    expect("shfl.sync.down.b32 r, t, 5, 31, -1", |t| if t < 27 { t + 5 } else { t });
    expect("shfl.sync.down.b32 r, t, 1, 0x1c1f, -1", |t| if t % 4 < 3 { t + 1 } else { t });
    // A butterfly may read an earlier segment, but not a later one.
    expect("shfl.sync.bfly.b32 r, t, 8, 0x181f, -1", |t| t & !8);
}

#[test]
fn a_shuffle_says_whether_its_source_was_in_range() {
    expect("shfl.sync.down.b32 a|p, t, 5, 31, -1; selp.u32 r, 1, 0, p", |t| (t < 27).into());
}

#[test]
fn votes_count_the_members() {
    for (below, all, any, uniform) in [(0, 0, 0, 1), (5, 0, 1, 0), (32, 1, 1, 1)] {
        for (mode, expected) in [("all", all), ("any", any), ("uni", uniform)] {
            let vote = format!("vote.sync.{mode}.pred p, q, -1; selp.u32 r, 1, 0, p");
            expect(&format!("setp.lt.u32 q, t, {below}; {vote}"), |_| expected);
        }
    }
    expect("setp.lt.u32 p, t, 8; setp.ge.u32 q, t, 4; @p vote.sync.ballot.b32 r, q, 0xff", |t| {
        if t < 8 { 0xf0 } else { 0 }
    });
}

#[test]
fn match_finds_the_lanes_with_the_same_value() {
    expect("shr.u32 a, t, 2; match.any.sync.b32 r, a, -1", |t| 0xf << (t / 4 * 4));
    expect("shr.u32 a, t, 4; mov.b64 d, {rank, a}; match.any.sync.b64 r, d, -1", |t| {
        0xffff << (t / 16 * 16)
    });
    expect("match.all.sync.b32 r, rank, -1", |_| u32::MAX);
    expect("match.all.sync.b32 r, t, -1", |_| 0);
    expect("match.all.sync.b32 a|p, rank, -1; selp.u32 r, 1, 2, p", |_| 1);
    expect("match.all.sync.b32 a|p, t, -1; selp.u32 r, 1, 2, p", |_| 2);
}

#[test]
fn redux_reduces_over_the_warp() {
    // The lanes hold -3 to 28.
    for (operation, expected) in [
        ("add.s32", 400),
        ("min.s32", -3),
        ("max.s32", 28),
        ("min.u32", 0),
        ("max.u32", -1),
        ("and.b32", 0),
        ("or.b32", -1),
        ("xor.b32", -32),
    ] {
        expect(&format!("sub.s32 a, t, 3; redux.sync.{operation} r, a, -1"), |_| expected as u32);
    }
    let floats = "sub.s32 a, 3, t; cvt.rn.f32.s32 a, a";
    expect(&format!("{floats}; redux.sync.max.f32 r, a, -1"), |_| 3f32.to_bits());
    expect(&format!("{floats}; redux.sync.max.abs.f32 r, a, -1"), |_| 28f32.to_bits());
}

#[test]
fn elect_picks_one_member_and_tells_all_which() {
    let ran = run("setp.ge.u32 q, t, 16; @!q bra over; elect.sync r|p, 0xffff0000;
        @p red.global.add.u32 [out], 1; @p st.global.u32 [out+4], t; over: mov.u32 c, 0");
    let elected = ran.out[1].unwrap();
    assert_eq!(ran.out[0], Some(1));
    assert!(elected >= 16);
    ran.expect_results(|t| if t < 16 { 0 } else { elected });
}

#[test]
fn activemask_leaves_out_lanes_that_are_guarded_off() {
    expect("setp.lt.u32 p, t, 3; @p activemask.b32 r", |t| if t < 3 { 7 } else { 0 });
}

#[test]
fn only_the_warp_barrier_orders_its_lanes() {
    let ran = run("setp.lt.u32 p, t, 8; @p bar.warp.sync 0xff; shfl.sync.idx.b32 r, t, 0, 31, -1");
    let barrier = ran.event(0, "bar.warp.sync");
    assert_eq!((barrier.op, barrier.lanes), (Op::SyncLanes, Lanes(0xff)));
    assert_eq!(ran.ops(0, "shfl"), []);
}
