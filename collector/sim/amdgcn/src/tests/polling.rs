use trace_formats::{QueueId, Until};
use trace_sim::Schedule;

use super::*;

const UNIFORM_LATCH: &str = "s_cbranch_vccz spin";
const DIVERGENT_LATCH: &str =
    "s_or_b64 s[8:9], vcc, s[8:9] | s_andn2_b64 exec, exec, s[8:9] | s_cbranch_execnz spin";
const COUNT: &str = "s_add_u32 s3, s3, 1";

/// Wave 0 writes a parcel and sets the flag to `value`. Wave 1 waits for 1, doing `meanwhile`.
fn handoff(value: u32, meanwhile: &str, latch: &str) -> String {
    format!(
        "v_mov_b32 v1, 0 | v_mov_b32 v3, 0 | s_mov_b32 s3, 0 | s_mov_b64 s[8:9], 0 | \
         ds_write_b32 v1, v1 | s_waitcnt lgkmcnt(0) | s_barrier | v_cmp_gt_u32 vcc, 64, v0 | \
         s_cbranch_vccz spin | v_mov_b32 v2, {value} | ds_write_b32 v1, v2 offset:4 | \
         ds_write_b32 v1, v2 | s_endpgm | spin: {meanwhile} | ds_read_b32 v2, v1 | \
         s_waitcnt lgkmcnt(0) | v_cmp_eq_u32 vcc, 1, v2 | {latch} | out:"
    )
}

fn last_of_waiter(code: &str) -> (Op, bool) {
    let mut run = Run::default();
    run.step_limit = 100_000;
    let trace = Trace::of(&load(&text("gfx942", code), 128).unwrap(), &run);
    trace.events(1).last().map(|event| (event.op, event.returned)).unwrap()
}

#[test]
fn a_polled_word_is_a_flag_whoever_runs_first() {
    for schedule in Schedule::series().take(6) {
        for meanwhile in ["s_nop 0", COUNT] {
            let kernel = load(&text("gfx942", &handoff(1, meanwhile, UNIFORM_LATCH)), 128).unwrap();
            let trace = Trace::of(&kernel, &Run::new(schedule));
            let sets = |event: &Event| event.op == Op::Store { value: Some(1) };
            assert_eq!(trace.events(0).into_iter().find(sets).unwrap().carries, Some(QueueId(0)));
            let sees = Op::Wait { until: Until::Any, seen: Some(1) };
            assert!(trace.ops(1).contains(&sees), "{schedule}");
            assert_eq!((trace.accesses(0).len(), trace.accesses(1).len()), (1, 0));
        }
    }
}

#[test]
fn a_flag_is_found_in_a_group_that_alone_uses_it() {
    let code = format!(
        "s_cmp_eq_u32 s2, 1 | s_cbranch_scc0 out | \
                        {}",
        handoff(1, "", UNIFORM_LATCH)
    );
    let launch = LaunchFile::parse(r#"{"grid": [2], "block": [128], "shared_bytes": 8}"#).unwrap();
    let kernel = Kernel::load(&text("gfx942", &code), Path::new("k.s"), &launch).unwrap();
    let flags_of = |index| {
        let mut trace = MemoryTrace::new(kernel.header(&Schedule::default()));
        kernel.run_group(index, &Run::default(), &mut trace).unwrap();
        trace.group(0).unwrap().objects.len() - 1
    };
    assert_eq!([0, 1].map(flags_of), [0, 1]);
}

#[test]
fn a_spin_that_nobody_ends_is_stuck_however_it_counts_or_backs_off() {
    let backs_off = format!(
        "{COUNT} | s_cmp_lt_u32 s3, 1000 | s_cbranch_scc1 on | s_sleep 8 | \
                             on:"
    );
    let traps = format!("{COUNT} | s_cmp_lt_u32 s3, -1 | s_cbranch_scc1 on | s_trap 2 | on:");
    for meanwhile in ["s_nop 0", "s_sleep 1", COUNT, "v_add_u32 v3, 1, v3", &backs_off, &traps] {
        for latch in [UNIFORM_LATCH, DIVERGENT_LATCH] {
            let never_returns = (Op::Wait { until: Until::Not(2), seen: Some(2) }, false);
            let code = handoff(2, meanwhile, latch);
            assert_eq!(last_of_waiter(&code), never_returns, "{meanwhile} | {latch}");
        }
    }
}

/// Each keeps its count where an operand does not show it.
#[test]
fn a_spin_with_a_timeout_is_not_stuck() {
    let leave = "v_cmp_lt_u32 vcc, s3, v3 | s_cbranch_vccnz out";
    for timeout in [
        "s_addk_i32 s3, 1 | s_cmpk_eq_u32 s3, 900 | s_cbranch_scc1 out".into(),
        format!("s_movk_i32 s3, 900 | v_mov_b32 v4, 0x01 | v_dot4c_i32_i8 v3, v4, v4 | {leave}"),
        "v_add_u32 v3, 1, v3 | v_cmpx_gt_u32 vcc, 900, v3 | s_cbranch_execz out".into(),
        format!(
            "s_cmp_eq_u32 s3, 0 | s_cbranch_scc0 on | scratch_store_dword off, v1, off | \
             on: s_movk_i32 s3, 900 | scratch_load_dword v3, off, off | s_waitcnt vmcnt(0) | \
             v_add_u32 v3, 1, v3 | scratch_store_dword off, v3, off | {leave}"
        ),
    ] {
        for latch in [UNIFORM_LATCH, DIVERGENT_LATCH] {
            let code = handoff(2, &format!("s_sleep 1 | {timeout}"), latch);
            assert_eq!(last_of_waiter(&code), (Op::Exit, true), "{timeout} | {latch}");
        }
    }
}

#[test]
fn a_loop_bound_that_is_read_again_is_no_flag() {
    let code = "v_mov_b32 v1, 0 | v_mov_b32 v2, 0x200 | ds_write_b32 v1, v2 | s_mov_b32 s2, 0 | \
                top: ds_read_b32 v2, v1 | s_add_u32 s2, s2, 1 | s_waitcnt lgkmcnt(0) | \
                v_cmp_lt_u32 vcc, s2, v2 | s_cbranch_vccnz top";
    assert_eq!(Trace::wave("gfx942", code).accesses(0).len(), 513);
}

#[test]
fn only_a_loop_that_branches_on_a_load_costs_a_dry_run() {
    let may_poll = |body: &str| {
        let mut may_poll = false;
        let code = format!("top: ds_read_b32 v2, v1 | s_waitcnt 0 | {body} top");
        let ask = |entry: &mut crate::launch::Entry| may_poll = entry.may_poll();
        Kernel::load_with(&text("gfx942", &code), Path::new("k.s"), &launch_file(64), ask).unwrap();
        may_poll
    };
    assert!(may_poll("v_cmp_eq_u32 vcc, 0, v2 | s_cbranch_vccnz"));
    assert!(!may_poll("v_cmp_eq_u32 vcc, 0, v2 | s_barrier | s_cbranch_vccnz"));
    assert!(!may_poll("v_add_co_u32 v3, vcc, v3, v2 | v_cmp_eq_u32 vcc, 0, v1 | s_cbranch_vccnz"));
}
