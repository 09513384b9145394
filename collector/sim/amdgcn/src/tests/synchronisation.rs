use trace_formats::{Activity, QueueId, Until};
use trace_sim::Schedule;

use super::*;

const MEET: Op = Op::Meet { expected: None };

fn drain(pending: u32) -> Op {
    Op::Drain { queue: QueueId(0), pending }
}

#[test]
fn a_barrier_proves_nothing_complete() {
    assert_eq!(
        Trace::wave("gfx942", "ds_read_b32 v1, v0 | s_barrier").ops(0),
        [MEET, drain(0), Op::Exit]
    );
}

#[test]
fn a_wait_counts_operations_and_a_drain_counts_accesses() {
    let code = "ds_read_b32 v1, v0 | ds_read_b32 v2, v0 | ds_bpermute_b32 v3, v0, v0 | s_waitcnt lgkmcnt(2) | s_barrier";
    assert_eq!(Trace::wave("gfx942", code).ops(0)[0], drain(1));
}

#[test]
fn a_full_counter_completes_its_oldest() {
    let code = format!("{}s_barrier", "ds_write_b32 v0, v0 | ".repeat(20));
    assert_eq!(Trace::wave("gfx942", &code).ops(0)[0], drain(15));
    assert_eq!(Trace::wave("gfx1100", &code).ops(0)[0], MEET);
}

#[test]
fn a_wave_that_has_ended_is_not_waited_for() {
    let trace = Trace::new(
        "gfx942",
        128,
        "v_cmp_gt_u32 vcc, 64, v0 | s_cbranch_vccz end | s_barrier | end:",
    );
    assert_eq!((trace.ops(0), trace.ops(1)), (vec![MEET, Op::Exit], vec![Op::Exit]));
}

#[test]
fn a_split_barrier_needs_its_signal() {
    let both = Trace::new("gfx1201", 64, "s_barrier_signal -1 | s_barrier_wait -1");
    assert_eq!(both.ops(1), [Op::Arrive { expected: None }, Op::Await, Op::Exit]);
    let stuck = Trace::new("gfx1201", 64, "s_barrier_wait -1").events(0);
    assert_eq!((stuck[0].op, stuck[0].returned), (Op::Await, false));
}

/// Wave 0 writes a parcel and sets the flag to `value`. Wave 1 waits for 1, doing `meanwhile`.
fn handoff(value: u32, meanwhile: &str) -> Kernel {
    let code = format!(
        "v_mov_b32 v1, 0 | s_mov_b32 s2, 0 | ds_write_b32 v1, v1 | s_waitcnt lgkmcnt(0) | s_barrier | v_cmp_gt_u32 vcc, 64, v0 | \
         s_cbranch_vccz spin | v_mov_b32 v2, {value} | ds_write_b32 v1, v2 offset:4 | ds_write_b32 v1, v2 | s_endpgm | \
         spin: ds_read_b32 v2, v1 | {meanwhile} | s_waitcnt lgkmcnt(0) | v_cmp_ne_u32 vcc, 1, v2 | s_cbranch_vccnz spin"
    );
    load(&text("gfx942", &code), 128).unwrap()
}

#[test]
fn a_polled_word_is_a_flag_whoever_runs_first() {
    for (schedule, meanwhile) in
        Schedule::series().take(6).flat_map(|s| [(s, "s_nop 0"), (s, "s_add_u32 s2, s2, 1")])
    {
        let trace = Trace::of(&handoff(1, meanwhile), &Run::new(schedule));
        let store = trace
            .events(0)
            .into_iter()
            .find(|event| event.op == Op::Store { value: Some(1) })
            .unwrap();
        assert_eq!(store.carries, Some(QueueId(0)));
        assert!(
            trace.ops(1).contains(&Op::Wait { until: Until::Any, seen: Some(1) }),
            "{schedule}"
        );
        assert_eq!((trace.accesses(0).len(), trace.accesses(1).len()), (1, 0));
    }
}

#[test]
fn a_spin_that_nobody_ends_is_stuck() {
    let last = *Trace::of(&handoff(2, "s_nop 0"), &Run::default()).events(1).last().unwrap();
    assert_eq!((last.op, last.returned), (Op::Wait { until: Until::Not(2), seen: Some(2) }, false));
}

#[test]
fn a_loop_bound_that_is_read_again_is_no_flag() {
    let code = "v_mov_b32 v1, 0 | v_mov_b32 v2, 0x200 | ds_write_b32 v1, v2 | s_mov_b32 s2, 0 | top: ds_read_b32 v2, v1 | \
                s_add_u32 s2, s2, 1 | s_waitcnt lgkmcnt(0) | v_cmp_lt_u32 vcc, s2, v2 | s_cbranch_vccnz top";
    assert_eq!(Trace::wave("gfx942", code).accesses(0).len(), 513);
}

#[test]
fn an_endless_loop_stops_at_the_step_limit() {
    let mut run = Run::default();
    run.step_limit = 1000;
    let trace = Trace::of(&load(&text("gfx942", "top: s_branch top"), 64).unwrap(), &run);
    assert!(trace.stop().unwrap().contains("step limit of 1000"));
}

#[test]
fn the_early_wave_stalls_for_the_late_one() {
    let code = "v_cmp_gt_u32 vcc, 64, v0 | s_cbranch_vccnz meet | s_sleep 1 | meet: s_barrier";
    let kernel = load(&text("gfx942", code), 128).unwrap();
    let mut run = Run::default();
    run.timings = true;
    let mut trace = MemoryTrace::new(kernel.header(&run.schedule));
    let mut stalls = Vec::new();
    kernel.run_group(0, &run, &mut trace).unwrap();
    trace
        .timings(0, &mut |timings| {
            stalls.extend(
                timings
                    .iter()
                    .filter(|t| matches!(t.activity, Activity::Meet(_)))
                    .map(|t| t.cycles),
            )
        })
        .unwrap();
    assert_eq!(stalls, [Some(64), Some(0)]);
}
