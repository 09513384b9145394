//! The forms of `mbarrier` (9.7.13.15).

use trace_formats::{Op, Order, Phase, Scope};

use crate::harness::{CLUSTER_SYNC, Launch, WAIT, run};

/// Whether the current phase is odd after one thread has run `steps`, with `|` between them, on
/// an mbarrier that expects `count` arrivals.
#[track_caller]
fn is_odd(count: u32, steps: &str) -> bool {
    let steps: String = steps.split(" | ").map(|step| format!("mbarrier.{step}; ")).collect();
    let ran = run(&format!(
        "@!first exit; mbarrier.init.shared.b64 [bar], {count}; {steps}
        mbarrier.test_wait.parity.shared.b64 p, [bar], 0; selp.u32 r, 1, 0, p"
    ));
    ran.results[0].unwrap() == 1
}

const ARRIVE: &str = "arrive.shared.b64 _, [bar]";

#[test]
fn a_phase_ends_with_its_last_arrival() {
    assert!(!is_odd(2, ARRIVE));
    assert!(is_odd(2, &format!("{ARRIVE} | {ARRIVE}")));
    assert!(is_odd(3, &format!("{ARRIVE}, 3")));
    assert!(!is_odd(3, &format!("{ARRIVE}, 3 | {ARRIVE}, 3")));
}

#[test]
fn a_phase_also_waits_for_its_bytes() {
    let expect = "expect_tx.relaxed.cta.shared.b64 [bar], 32";
    let both = "arrive.expect_tx.shared.b64 _, [bar], 32";
    let complete = "complete_tx.relaxed.cta.shared.b64 [bar]";
    assert!(!is_odd(1, &format!("{expect} | {ARRIVE}")));
    assert!(is_odd(1, &format!("{expect} | {ARRIVE} | {complete}, 32")));
    assert!(!is_odd(1, &format!("{both} | {complete}, 16")));
    assert!(is_odd(1, &format!("{both} | {complete}, 16 | {complete}, 16")));
    assert!(is_odd(1, &format!("{complete}, 32 | {both}")));
}

#[test]
fn a_dropped_arrival_counts_now_and_is_not_expected_again() {
    let first_phase = format!("arrive_drop.shared.b64 _, [bar] | {ARRIVE}");
    assert!(is_odd(2, &first_phase));
    assert!(!is_odd(2, &format!("{first_phase} | {ARRIVE}")));
}

#[test]
fn a_second_life_starts_at_phase_zero() {
    assert!(!is_odd(1, &format!("{ARRIVE} | inval.shared.b64 [bar] | init.shared.b64 [bar], 1")));
}

#[test]
fn a_wait_for_parity_one_passes_on_a_new_barrier() {
    let ran = run("@!first exit; mbarrier.init.shared.b64 [bar], 1;
        mbarrier.try_wait.parity.shared.b64 p, [bar], 1; selp.u32 r, 1, 0, p");
    assert_eq!(ran.results[0], Some(1));
    let wait = ran.event(0, "try_wait");
    assert!(matches!(wait.op, Op::WaitPhase { phase: Phase::Parity(true), .. }));
    assert_eq!(wait.order, Order::Acquire);
}

#[test]
fn the_default_scope_does_not_cover_a_store_to_another_cta() {
    let ran = Launch::warps(1).ctas(2).run(&format!(
        "@first mbarrier.init.shared.b64 [bar], 1; {CLUSTER_SYNC};
        xor.b32 c, rank, 1; mapa.shared::cluster.u32 a, smem, c; mapa.shared::cluster.u32 b, bar, c;
        @first st.shared::cluster.u32 [a], t; @first mbarrier.arrive.shared::cluster.b64 _, [b];
        {WAIT}; {CLUSTER_SYNC}"
    ));
    assert_eq!(ran.event(0, "mbarrier.arrive").scope, Scope::Domain);
    assert_eq!(ran.event(0, "try_wait").scope, Scope::Domain);
}

#[test]
fn a_state_names_its_phase_and_the_arrivals_pending_before_it() {
    let ran = run("@!first exit; mbarrier.init.shared.b64 [bar], 5;
        mbarrier.arrive.noComplete.shared.b64 d, [bar], 2; mbarrier.pending_count.b64 a, d;
        mbarrier.test_wait.shared.b64 p, [bar], d; selp.u32 b, 1, 0, p;
        mbarrier.arrive.shared.b64 _, [bar], 3;
        mbarrier.test_wait.shared.b64 p, [bar], d; selp.u32 c, 1, 0, p;
        st.global.v4.u32 [out], {a, b, c, r}");
    ran.expect_out([5, 0, 1]);
}

#[test]
fn each_form_records_its_counts() {
    let signal = |count, bytes, leave| Op::Signal { count, bytes, leave };
    for (form, op, order) in [
        ("arrive.shared.b64 _, [bar], 3", signal(3, 0, false), Order::Release),
        ("arrive.relaxed.cta.shared.b64 _, [bar]", signal(1, 0, false), Order::Relaxed),
        ("arrive.expect_tx.shared.b64 _, [bar], 48", signal(1, 48, false), Order::Release),
        ("arrive_drop.shared.b64 _, [bar], 2", signal(2, 0, true), Order::Release),
        ("expect_tx.relaxed.cta.shared.b64 [bar], 48", signal(0, 48, false), Order::Relaxed),
        ("complete_tx.relaxed.cta.shared.b64 [bar], 48", signal(0, -48, false), Order::Relaxed),
        ("inval.shared.b64 [bar]", Op::Invalidate, Order::Relaxed),
    ] {
        let ran = run(&format!("@!first exit; mbarrier.init.shared.b64 [bar], 9; mbarrier.{form}"));
        assert_eq!(ran.ops(0, "mbarrier.init"), [Op::Init { value: 0, depth: 9 }]);
        let event = ran.event(0, form);
        assert_eq!((event.op, event.order), (op, order), "{form}");
    }
}

#[test]
fn every_lane_arrives_at_another_cta() {
    let ran = Launch::warps(1).ctas(2).run(&format!(
        "@first mbarrier.init.shared.b64 [bar], 32; {CLUSTER_SYNC};
        xor.b32 a, rank, 1; mapa.shared::cluster.u32 a, bar, a;
        mbarrier.arrive.release.cluster.shared::cluster.b64 _, [a]; {WAIT}; {CLUSTER_SYNC}"
    ));
    let arrival = ran.event(0, "mbarrier.arrive");
    assert_eq!(arrival.op, Op::Signal { count: 32, bytes: 0, leave: false });
    assert_eq!((ran.owner(&arrival), arrival.scope), (Some(1), Scope::Group));
    assert_eq!(arrival.object, ran.event(1, "try_wait").object);
}

#[test]
fn a_wait_for_a_phase_that_cannot_end_never_returns() {
    let ran = Launch::warps(1).try_run(&format!(
        "@first mbarrier.init.shared.b64 [bar], 33; bar.sync 0; mbarrier.{ARRIVE}; {WAIT}"
    ));
    assert!(!ran.event(0, "try_wait").returned);
}
