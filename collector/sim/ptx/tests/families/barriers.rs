//! Named barriers and the cluster barrier (9.7.13.1, 9.7.13.3).

use trace_formats::{Op, Order};

use crate::harness::Launch;

#[test]
fn a_barrier_holds_every_warp_until_the_last_has_stored() {
    for barrier in ["bar.sync 0", "barrier.sync 3", "barrier.cta.sync.aligned 15"] {
        let ran = Launch::warps(4).run(&format!(
            "mad.lo.u32 a, t, 4, smem; st.shared.u32 [a], t; {barrier};
            xor.b32 a, a, 508; ld.shared.u32 r, [a]"
        ));
        ran.expect_results(|t| 127 - t);
        assert_eq!(ran.ops(2, barrier), [Op::Meet { expected: None }]);
    }
}

#[test]
fn an_arrival_counts_and_does_not_wait() {
    // Warp 1 produces for warp 0, and warp 2 takes no part.
    let ran = Launch::warps(3).run(
        "shr.u32 a, t, 5; setp.eq.u32 p, a, 1; setp.eq.u32 q, a, 0;
        @p st.shared.u32 [smem], 77; @p bar.arrive 1, 64;
        @q bar.sync 1, 64; @q ld.shared.u32 r, [smem]",
    );
    ran.expect_results(|t| if t < 32 { 77 } else { 0 });
    let arrival = ran.event(1, "bar.arrive");
    let meeting = ran.event(0, "bar.sync");
    assert_eq!(arrival.op, Op::Arrive { expected: Some(64) });
    assert_eq!(meeting.op, Op::Meet { expected: Some(64) });
    assert_eq!(arrival.object, meeting.object);
}

#[test]
fn each_number_and_each_cta_has_its_own_barrier() {
    let ran = Launch::warps(2).ctas(2).run("shr.u32 a, t, 5; bar.sync a, 32");
    let mut objects: Vec<_> =
        (0..4).map(|warp| ran.event(warp, "bar.sync").object.unwrap().index()).collect();
    objects.sort_unstable();
    objects.dedup();
    assert_eq!(objects.len(), 4);
}

#[test]
fn a_barrier_reduces_a_predicate() {
    let select = "selp.u32 r, 1, 0, q";
    for (reduction, below, expected) in [
        ("popc.u32 r, 0, p".to_string(), 40, 40),
        ("popc.u32 r, 0, 64, !p".to_string(), 40, 24),
        (format!("and.pred q, 0, p; {select}"), 63, 0),
        (format!("and.pred q, 0, p; {select}"), 64, 1),
        (format!("or.pred q, 0, p; {select}"), 0, 0),
        (format!("or.pred q, 0, p; {select}"), 1, 1),
    ] {
        Launch::warps(2)
            .run(&format!("setp.lt.u32 p, t, {below}; bar.red.{reduction}"))
            .expect_results(|_| expected);
    }
}

#[test]
fn a_warp_that_has_exited_is_not_waited_for() {
    Launch::warps(2)
        .run("setp.ge.u32 p, t, 32; @p exit; bar.sync 0; mov.u32 r, 1")
        .expect_results(|t| (t < 32).into());
}

#[test]
fn a_barrier_that_is_short_of_threads_never_returns() {
    let ran = Launch::warps(2).try_run("shr.u32 a, t, 5; bar.sync a, 64");
    assert!(!ran.event(0, "bar.sync").returned);
    assert!(!ran.event(1, "bar.sync").returned);
}

#[test]
fn the_cluster_barrier_is_one_object_and_releases_unless_relaxed() {
    for (qualifier, order) in [("", Order::Release), (".relaxed", Order::Relaxed)] {
        let ran = Launch::warps(2)
            .ctas(2)
            .run(&format!("barrier.cluster.arrive{qualifier}; barrier.cluster.wait"));
        let arrival = ran.event(0, "cluster.arrive");
        let wait = ran.event(3, "cluster.wait");
        assert_eq!((arrival.op, arrival.order), (Op::Arrive { expected: None }, order));
        assert_eq!((wait.op, wait.object), (Op::Await, arrival.object));
        assert!(wait.order.acquires());
    }
}
