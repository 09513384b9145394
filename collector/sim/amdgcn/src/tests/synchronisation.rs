use trace_formats::{Activity, QueueId};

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
    let code = "ds_read_b32 v1, v0 | ds_read_b32 v2, v0 | ds_bpermute_b32 v3, v0, v0 | \
                s_waitcnt lgkmcnt(2) | s_barrier";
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

#[test]
fn an_endless_loop_stops_at_the_step_limit() {
    let mut run = Run::default();
    run.step_limit = 1000;
    let trace = Trace::of(&load(&text("gfx942", "top: s_branch top"), 64).unwrap(), &run);
    assert!(trace.stop().unwrap().contains("step limit of 1000"));
}

/// The cycles of the stalls that `is_wanted` accepts.
fn stalls(code: &str, is_wanted: fn(Activity) -> bool) -> Vec<Option<u64>> {
    let kernel = load(&text("gfx942", code), 128).unwrap();
    let mut run = Run::default();
    run.timings = true;
    let mut trace = MemoryTrace::new(kernel.header(&run.schedule));
    kernel.run_group(0, &run, &mut trace).unwrap();
    let mut timings = Vec::new();
    trace.timings(0, &mut |more| timings.extend_from_slice(more)).unwrap();
    timings.iter().filter(|timing| is_wanted(timing.activity)).map(|timing| timing.cycles).collect()
}

#[test]
fn the_early_wave_stalls_for_the_late_one() {
    let code = "v_cmp_gt_u32 vcc, 64, v0 | s_cbranch_vccnz meet | s_sleep 1 | meet: s_barrier";
    assert_eq!(stalls(code, |activity| matches!(activity, Activity::Meet(_))), [Some(64), Some(0)]);
}

#[test]
fn a_bank_conflict_delays_its_access_and_those_behind_it() {
    let wait = |stride: u32| {
        let code = format!(
            "v_mul_u32_u24 v1, {stride}, v0 | ds_read_b32 v2, v1 | ds_read_b32 v3, v0 | s_waitcnt 0"
        );
        stalls(&code, |activity| matches!(activity, Activity::Drain(_)))[0].unwrap()
    };
    // Each half of the wave takes 31 passes more. The second read issued 4 cycles later.
    assert_eq!([wait(4), wait(132), wait(128)], [60, 60, 56 + 2 * 31]);
}
