//! Branches, calls and exits (9.7.12).

use crate::harness::Memory::Shared;
use crate::harness::{Launch, run};

const FUNCTIONS: &str = "
    .func (.param .b32 result) twice(.param .b32 value) { .reg .b32 v;
        ld.param.b32 v, [value]; add.u32 v, v, v; st.param.b32 [result], v; ret; }
    .func (.param .b32 result) square(.param .b32 value) { .reg .b32 v;
        ld.param.b32 v, [value]; mul.lo.u32 v, v, v; st.param.b32 [result], v; ret; }
    .func (.param .b32 result) difference(.param .align 4 .b8 pair[8]) { .reg .b32 v, w;
        ld.param.b32 v, [pair]; ld.param.b32 w, [pair+4]; sub.u32 v, v, w;
        st.param.b32 [result], v; ret; }
    .func (.reg .b32 result) fibonacci(.reg .b32 n) { .reg .pred small; .reg .b32 m, v;
        mov.u32 result, n; setp.lt.u32 small, n, 2; @small ret;
        sub.u32 m, n, 1; call (v), fibonacci, (m);
        sub.u32 m, n, 2; call (result), fibonacci, (m); add.u32 result, result, v; ret; }
    .func put(.reg .b64 pointer) { st.u16 [pointer], 1; ret; }
    .extern .func elsewhere();";

fn with_functions() -> Launch {
    Launch::warps(1).declare(FUNCTIONS)
}

#[test]
fn each_lane_takes_its_own_number_of_rounds() {
    run("mov.u32 a, 0; round: add.u32 r, r, a; add.u32 a, a, 1; setp.le.u32 p, a, t; @p bra round")
        .expect_results(|t| t * (t + 1) / 2);
}

#[test]
fn brx_picks_a_label_by_index() {
    run("rem.u32 a, t, 3; table: .branchtargets zero, one, two; brx.idx a, table;
        zero: add.u32 r, r, 100; one: add.u32 r, r, 10; two: add.u32 r, r, 1")
    .expect_results(|t| [111, 11, 1][t as usize % 3]);
}

#[test]
fn a_call_passes_parameters_and_structures() {
    let call = "{ .param .align 4 .b8 given[8]; .param .b32 got; st.param.b32 [given], 100;
        st.param.b32 [given+4], t; call.uni (got), difference, (given); ld.param.b32 r, [got]; }
        mov.u32 c, 0";
    with_functions().run(call).expect_results(|t| 100 - t);
}

#[test]
fn lanes_call_different_functions_through_a_pointer() {
    let call = "mov.u64 d, twice; mov.u64 e, square; setp.lt.u32 p, t, 10; selp.b64 d, d, e, p;
        { .param .b32 given; .param .b32 got; st.param.b32 [given], t;
        shape: .callprototype (.param .b32 _) _ (.param .b32 _);
        call (got), d, (given), shape; ld.param.b32 r, [got]; } mov.u32 c, 0";
    with_functions().run(call).expect_results(|t| if t < 10 { 2 * t } else { t * t });
}

#[test]
fn a_function_may_call_itself_twice() {
    with_functions()
        .run("rem.u32 a, t, 7; call (r), fibonacci, (a)")
        .expect_results(|t| [0, 1, 1, 2, 3, 5, 8][t as usize % 7]);
}

#[test]
fn an_access_in_a_function_is_recorded() {
    let ran =
        with_functions().run("cvta.shared.u64 d, tile; mad.wide.u32 d, t, 2, d; call put, (d)");
    assert_eq!(ran.writes(0, "st.u16", Shared(0)), [0..64]);
}

#[test]
fn a_thread_that_exits_does_no_more() {
    run("setp.ge.u32 p, t, 4; @p exit; mov.u32 r, 9").expect_results(|t| if t < 4 { 9 } else { 0 });
}

#[test]
fn what_cannot_be_followed_stops_the_warp() {
    for code in ["trap", "call elsewhere", "ld.shared.u32 a, [smem]; st.shared.u32 [a], t"] {
        assert_eq!(with_functions().try_run(code).stops().len(), 1, "{code}");
    }
}
