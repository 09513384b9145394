//! PTX kernels from end to end: each flaw beside its repair.

use crate::support::{Scratch, each, findings, items, sample};

/// What every kernel starts with: `t` is the thread, `lead` holds in thread 0 and `low` in warp 0,
/// `own` and `far` are words of `tile` that the thread and its twin in the next warp own.
const PROLOGUE: &str = ".version 8.8\n.target sm_100a\n.address_size 64
.entry test(.param .u64 buffer, .param .align 64 .b8 tensor[128]) {
.reg .pred p, lead, low; .reg .b32 t, r, s, own, far, base, a<8>; .reg .b64 data, map, d;
.shared .align 1024 .b8 tile[16384]; .shared .align 8 .b64 full, free; .shared .b32 word;
mov.u32 t, %tid.x; setp.eq.u32 lead, t, 0; setp.lt.u32 low, t, 32; mov.u32 base, tile;
mad.lo.u32 own, t, 4, base; xor.b32 far, own, 128; ld.param.u64 data, [buffer]; mov.u64 map, tensor;
@lead mbarrier.init.shared.b64 [full], 1; @lead mbarrier.init.shared.b64 [free], 1;
@lead st.shared.u32 [word], 0; fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait;\n";

fn launch(ctas: u32, cluster: u32) -> String {
    format!(
        r#"{{"grid": [{ctas}], "cluster": [{cluster}], "block": [128], "args": [
            {{"name": "data", "type": "ptr", "bytes": 65536}},
            {{"type": "tensormap", "bytes": 65536, "shape": [512, 64], "strides": [64, 1],
              "box": [8, 64],
              "element_bytes": 2, "swizzle_bytes": 128}}]}}"#
    )
}

fn kernel(body: &str, launch: String) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("k.ptx", format!("{PROLOGUE}{body}\nret;\n}}")).write("k.launch.json", launch);
    scratch
}

fn wait(barrier: &str) -> String {
    format!("{{ again: mbarrier.try_wait.parity.shared.b64 p, [{barrier}], 0; @!p bra again; }}")
}

/// Without what stands between `<` and `>` the body has an error of this kind, and with it no
/// finding.
#[track_caller]
fn needs_repair_in(cluster: u32, kind: &str, body: &str) {
    let (before, rest) = body.split_once('<').unwrap();
    let (repair, after) = rest.split_once('>').unwrap();
    let flawed = kernel(&format!("{before}{after}"), launch(cluster, cluster)).json(&["k.ptx"], 1);
    assert!(each(findings(&flawed), "kind").iter().any(|found| found.contains(kind)), "{flawed:#}");
    let repaired =
        kernel(&format!("{before}{repair}{after}"), launch(cluster, cluster)).json(&["k.ptx"], 0);
    assert!(findings(&repaired).is_empty(), "{repaired:#}");
}

#[track_caller]
fn needs_repair(kind: &str, body: &str) {
    needs_repair_in(1, kind, body);
}

const RACE: &str = "-after-";
/// These allocate the first 32 columns of tensor memory, and free them.
const ALLOCATE: &str = "@low tcgen05.alloc.cta_group::1.sync.aligned.b32 [word], 32; bar.sync 0;";
const FREE: &str = "tcgen05.wait::ld.sync.aligned; tcgen05.wait::st.sync.aligned; bar.sync 0;
    @low tcgen05.dealloc.cta_group::1.sync.aligned.b32 0, 32;";
const TILE_DESCRIPTOR: u64 = 64 << 32;

#[test]
fn tritons_late_load_of_the_phase_counter_splits_a_generation() {
    let scratch = Scratch::new();
    let report = scratch.json(&[&sample("nvidia/cluster_rounds.ptx")], 1);
    let kinds = each(findings(&report), "kind");
    assert!(
        kinds.contains(&"split-generation") && kinds.iter().any(|kind| kind.contains(RACE)),
        "{kinds:?}"
    );
    let lines: Vec<_> = findings(&report)
        .iter()
        .flat_map(|found| items(&found["sites"]))
        .map(|site| &site["line"])
        .collect();
    assert!(lines.contains(&&105.into()) && lines.contains(&&131.into()));
    scratch.json(&["--schedules", "200", &sample("nvidia/cluster_rounds.fixed.ptx")], 0);
}

#[test]
fn one_lanes_arrival_does_not_publish_its_neighbours_stores() {
    let hand_over = "@!low bra take; st.shared.u32 [own], t; <bar.warp.sync -1;>
        @lead mbarrier.arrive.shared.b64 _, [full]; ret; take:";
    needs_repair(RACE, &format!("{hand_over} {} ld.shared.u32 r, [far];", wait("full")));
}

#[test]
fn a_small_copy_lasts_until_its_own_group_is_waited_for() {
    needs_repair(
        RACE,
        "cp.async.ca.shared.global [own], [data], 4; cp.async.commit_group; <cp.async.commit_group;>
        cp.async.wait_group 1; bar.sync 0; ld.shared.u32 r, [far];",
    );
}

#[test]
fn a_tensor_copy_moves_its_whole_box() {
    let load = "@lead mbarrier.arrive.expect_tx.shared.b64 _, [full], 1024;
        @lead cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], \
        [map, {0, 0}], [full];
        ld.shared.u32 r, [tile+1024];";
    needs_repair(RACE, &format!("{load} <{}> ld.shared.u32 r, [tile+1020];", wait("full")));
}

#[test]
fn the_word_of_an_allocation_may_be_refilled_after_a_barrier_alone() {
    let allocate = ALLOCATE.replace("[word]", "[tile]");
    let refill = format!(
        "@lead mbarrier.arrive.expect_tx.shared.b64 _, [full], 16;
        @lead cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [data], \
        16, [full]; {}
        @lead cp.async.bulk.global.shared::cta.bulk_group [data+16], [tile], 16;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; {FREE}",
        wait("full")
    );
    let start = format!("{allocate} ld.shared.u32 r, [tile];");
    needs_repair(RACE, &format!("{start} <bar.sync 0;> {refill}"));
    let lacks_fence = |reads: &str| {
        let body = format!("{allocate} {reads} bar.sync 0; {refill}");
        let report = kernel(&body, launch(1, 1)).json(&["k.ptx"], 0);
        each(findings(&report), "kind") == ["missing-proxy-fence"]
    };
    assert!(lacks_fence("ld.shared.u32 r, [tile]; ld.shared.u32 s, [tile+4];"));
    assert!(lacks_fence("ld.shared.u32 s, [tile+4];"));
    assert!(lacks_fence("ld.shared.u32 s, [own];"));
    assert!(!lacks_fence(
        "ld.shared.u32 s, [word]; add.u32 a0, base, 8; ld.shared.u32 r, [a0+-8];"
    ));
}

#[test]
fn a_bulk_store_needs_a_proxy_fence() {
    needs_repair(
        "missing-proxy-fence",
        "st.shared.u32 [own], t; <fence.proxy.async;> bar.sync 0;
        @lead cp.async.bulk.global.shared::cta.bulk_group [data], [tile], 512;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;",
    );
}

fn wgmma() -> String {
    let descriptor = TILE_DESCRIPTOR | 1 << 62;
    format!(
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{a0, a1, a2, a3}}, {{a4, a5, a6, \
         a7}}, {descriptor}, 0, 1, 1, 0;
        wgmma.commit_group.sync.aligned;"
    )
}

#[test]
fn a_wgmma_owns_its_registers_but_lets_them_be_renamed() {
    let wait = "<wgmma.wait_group.sync.aligned 0;>";
    needs_repair("register-hazard", &format!("{} {wait} add.u32 a4, t, 1;", wgmma()));
    needs_repair(
        "register-hazard",
        &format!("{0} {0} mov.b32 r, a0; {wait} add.f32 s, r, r;", wgmma()),
    );
}

#[test]
fn one_thread_may_release_what_its_warpgroup_has_waited_for() {
    let refill = "@lead mbarrier.arrive.expect_tx.shared.b64 _, [full], 1024;
        @lead cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [data], \
        1024, [full];";
    let body = format!("{} <wgmma.wait_group.sync.aligned 0;> {refill} {}", wgmma(), wait("full"));
    needs_repair(RACE, &body);
}

#[test]
fn a_product_of_two_ctas_writes_the_tensor_memory_of_both() {
    let descriptor = TILE_DESCRIPTOR | 2 << 61;
    let m256_n32 = 16 << 24 | 4 << 17;
    let [allocate, free] = [ALLOCATE, FREE].map(|it| it.replace("group::1", "group::2"));
    let body = format!(
        "{allocate}
        mov.u32 r, %cluster_ctarank; or.b32 r, r, t; setp.eq.u32 lead, r, 0; mov.b32 s, 0;
        @lead tcgen05.mma.cta_group::2.kind::f16 [s], {descriptor}, {descriptor}, {m256_n32}, 0;
        @lead \
        tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 \
        [full], 3;
        {{ again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [full], 0;
           mov.u32 r, %cluster_ctarank; setp.eq.and.u32 p, r, 0, !p; @p bra again; }}
        <barrier.cluster.arrive; barrier.cluster.wait;>
        tcgen05.ld.sync.aligned.32x32b.x1.b32 {{r}}, [s+31]; tcgen05.wait::ld.sync.aligned;
        barrier.cluster.arrive; barrier.cluster.wait; {free}"
    );
    needs_repair_in(2, RACE, &body);
}

#[test]
fn a_peer_must_outlive_a_remote_load() {
    needs_repair_in(
        2,
        "access-after-exit",
        "mapa.shared::cluster.u32 s, own, 0; ld.shared::cluster.u32 r, [s]; \
         <barrier.cluster.arrive; barrier.cluster.wait;>",
    );
}

#[test]
fn a_flag_orders_only_through_fences() {
    needs_repair(
        RACE,
        "@!lead bra take; st.shared.u32 [tile], 1; \
         <fence.acq_rel.cta;> st.relaxed.cta.shared.u32 [word], 1; ret;
        take: ld.acquire.cta.shared.u32 r, [word]; setp.eq.u32 p, r, 0; @p bra take; \
        ld.shared.u32 r, [tile];",
    );
}

#[test]
fn a_wait_with_a_backoff_or_a_timeout_is_still_a_hang() {
    needs_repair(
        "wait-never-fires",
        "<@lead mbarrier.arrive.shared.b64 _, [full];>
        again: mbarrier.try_wait.parity.shared.b64 p, [full], 0; @p bra done;
        add.u32 r, r, 1; setp.gt.u32 p, r, 1000000000; @p trap;
        setp.lt.u32 p, r, 16; @p bra again; nanosleep.u32 r; bra again; done:",
    );
}

const ON_DATA: &str = "ld.global.u32 r, [data]; setp.eq.u32 p, r, 0;";

#[test]
fn a_read_that_unknown_data_decides_is_checked() {
    for read in [
        "@p ld.shared.u32 s, [far];",
        "@p bra over; xor.b32 s, own, 128; ld.shared.u32 s, [s]; over:",
        "@p bra other; ld.shared.u32 s, [own]; bra over; other: @!p bra over; \
         ld.shared.u32 s, [far]; over:",
    ] {
        needs_repair(RACE, &format!("{ON_DATA} st.shared.u32 [own], t; <bar.sync 0;> {read}"));
    }
}

#[test]
fn a_rescale_of_tensor_memory_that_unknown_data_decides_is_checked() {
    let load = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {a0}, [s];";
    let store = "tcgen05.st.sync.aligned.32x32b.x1.b32 [s], {t};";
    needs_repair(
        RACE,
        &format!(
            "{ALLOCATE} {ON_DATA} mov.u32 s, 0; @p bra over; \
             {store} over: <tcgen05.wait::st.sync.aligned;> {load} {FREE}"
        ),
    );
}

#[test]
fn what_both_ways_of_an_unknown_branch_agree_on_stays_known() {
    let rescale = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {a0}, [s]; add.u32 a1, a0, 1;
        tcgen05.st.sync.aligned.32x32b.x1.b32 [s], {a1}; \
        mbarrier.try_wait.parity.shared.b64 low, [full], 0;";
    let body = format!(
        "{ON_DATA} mov.u32 s, 0; mov.pred low, 0; @p bra over; {rescale} over:
        <@lead mbarrier.arrive.shared.b64 _, [full];> @low ret; {}",
        wait("full")
    );
    needs_repair("wait-never-fires", &body);
}

#[test]
fn a_compare_and_swap_loop_on_unknown_data_is_an_atomic() {
    needs_repair(
        RACE,
        &format!(
            "{ON_DATA} ld.shared.u32 s, [word]; again: max.u32 a0, s, r; \
             atom.shared.cas.b32 a1, [word], s, a0;
            setp.ne.u32 p, a1, s; mov.u32 s, a1; @p bra again; \
            <bar.sync 0;> ld.shared.u32 a2, [word];"
        ),
    );
}

#[test]
fn a_shuffle_passes_on_what_a_lane_has_acquired() {
    needs_repair(
        RACE,
        "st.shared.u32 [own], t; bar.warp.sync -1; and.b32 s, t, 31; setp.eq.u32 p, s, 0;
        @p atom.acq_rel.cta.shared.add.u32 r, [word], 1; <mov.u32 a0, r;> add.u32 a1, r, 0;
        shfl.sync.idx.b32 a2, a0, 0, 31, -1; shfl.sync.idx.b32 r, a1, 0, 31, -1;
        setp.eq.u32 p, r, 3; @p ld.shared.u32 s, [far];",
    );
}

#[test]
fn a_bulk_store_that_all_lanes_issue_is_one() {
    needs_repair(
        RACE,
        "st.shared.u32 [own], 0; fence.proxy.async; bar.sync 0;
        @!low ret; cp.async.bulk.global.shared::cta.bulk_group [data], [tile], 128; \
         cp.async.bulk.commit_group;
        <cp.async.bulk.wait_group.read 0;> st.shared.u32 [own], t;",
    );
}

#[test]
fn a_multicast_arrival_reaches_each_cta() {
    let arrive = "mov.u32 r, %cluster_ctarank; or.b32 r, r, t; setp.eq.u32 p, r, 0; mov.u32 s, 1; \
         <mov.u32 s, 3;>
        @p mbarrier.arrive.release.cluster.shared::cluster.multicast::cluster::32b.b64 _, [full], \
        1, s;";
    needs_repair_in(
        2,
        "wait-never-fires",
        &format!("{arrive} {} barrier.cluster.arrive; barrier.cluster.wait;", wait("full")),
    );
}

#[test]
fn a_bounded_number_of_tries_is_no_hang() {
    let body = "again: mbarrier.try_wait.parity.shared.b64 p, [full], 0; @p bra done;
        add.u32 r, r, 1; setp.lt.u32 p, r, 1000; @p bra again; done:";
    kernel(body, launch(1, 1)).json(&["k.ptx"], 0);
}

#[test]
fn lanes_at_different_aligned_barriers_are_a_misuse() {
    needs_repair(
        "barrier-misuse",
        "setp.eq.u32 p, t, 5; <mov.pred p, 0;> @p bra other; bar.sync 0; ret; other:\nbar.sync 0;",
    );
}

#[test]
fn what_cannot_be_followed_is_incomplete_and_says_why() {
    let load = ON_DATA;
    for (body, words) in [
        (format!("{load} ld.shared.u32 s, [r];"), "the address depends on the contents of `data`"),
        (
            format!("{load} @p bra over; bar.sync 0; over:"),
            "the branch depends on the contents of `data`",
        ),
        (
            format!("{load} @p bra over; st.shared.u32 [own], t; over:"),
            "the branch depends on the contents of `data`",
        ),
        (
            format!(
                "{load} mov.u32 s, own; again: ld.shared.u32 r, [s]; add.u32 s, s, 4; \
             @p bra again;"
            ),
            "the branch depends",
        ),
        (
            "again: atom.shared.cas.b32 r, [own], 0, 1; setp.ne.u32 p, r, 0; @p bra again;".into(),
            "never written",
        ),
        (
            "tcgen05.commit.cta_group::1.mbarrier::arrive::one.sync_restrict::shared::read::mma::a\
             .b64 [full];"
                .into(),
            "`.sync_restrict",
        ),
        (
            format!(
                "{load} @p bra over; mbarrier.try_wait.parity.shared.b64 low, [full], 1; \
             @!low trap; over:"
            ),
            "the branch depends",
        ),
        ("teleport.shared [own];".into(), "`teleport` is not modelled"),
        ("again: add.u32 r, r, 1; bra again;".into(), "--step-limit"),
        (
            "st.global.u32 [data], 0; again: ld.volatile.global.u32 r, [data]; \
             setp.eq.u32 p, r, 0; @p bra again;"
                .into(),
            "another group may write",
        ),
    ] {
        kernel(&body, launch(2, 1))
            .run(&["--step-limit", "100000", "--no-global-memory", "k.ptx"])
            .exits(3)
            .prints(words);
    }
    kernel(&format!("{load} @p bra over; st.global.u32 [data], t; over:"), launch(1, 1))
        .json(&["k.ptx"], 0);
}

#[test]
fn faults_in_the_text_have_a_position() {
    let line = PROLOGUE.lines().count() + 1;
    for (body, column, words) in [
        ("add.u32 r, r 1;", 14, "expected `,` or `;`, found `1`"),
        ("  bra nowhere;", 3, "`nowhere` is not declared"),
        ("add.u32 r, q7, 1;", 1, "`q7` is not declared"),
        ("/* open", 1, "expected an instruction or `}`, found a comment that never ends"),
        (&"{".repeat(100), 66, "nested too deeply"),
    ] {
        kernel(body, launch(1, 1))
            .run(&["k.ptx"])
            .refuses(&format!("line {line}, column {column}: {words}"));
    }
}

#[test]
fn the_way_a_kernel_is_saved_changes_nothing() {
    let scratch = kernel("st.shared.u32 [own], t;\nld.shared.u32 r, [far];", launch(1, 1));
    let before = scratch.json(&["k.ptx"], 1);
    scratch.write("k.ptx", format!("\u{feff}{}", scratch.read("k.ptx").replace('\n', "\r\n\t")));
    assert_eq!(findings(&scratch.json(&["k.ptx"], 1)), findings(&before));
}

#[test]
fn a_bank_conflict_shows_among_the_stalls() {
    let stalled_cycles = |stride: u32| {
        let body = format!("mad.lo.u32 s, t, {stride}, base;\n@low ld.shared.u32 r, [s];");
        let scratch = kernel(&body, launch(1, 1));
        scratch.run(&["simulate", "k.ptx", "-o", "k.trace.zst"]).exits(0);
        let report = crate::stalls::stalls(&scratch, &["k.trace.zst"], 0);
        let is_load = |row: &&serde_json::Value| row["name"] == "@low ld.shared.u32 r, [s]";
        items(&report["stalls"]).iter().find(is_load).map(|row| row["total"].clone())
    };
    // All 32 lanes use one bank, so there are 31 further passes of 2 cycles.
    assert_eq!(stalled_cycles(128), Some(62.into()));
    assert_eq!(stalled_cycles(132), None);
}
