//! Clauses, which single steps judge.

use proptest::prelude::*;
use trace_formats::Timing;

use super::*;

#[test]
fn a_clause_ends_where_its_kind_changes_or_it_would_wait_for_itself() {
    let code = "ds_read_b32 v4, v2 | ds_read_b32 v5, v2 | \
                ds_read_b32 v6, v4 | ds_read_b32 v7, v2 | \
                ds_write_b32 v2, v8 | ds_write_b32 v3, v9 | ds_write_b32 v3, v9 | s_nop 0 | \
                v_mfma_f32_4x4x1_16b_f32 v[12:15], v8, v9, 0 | s_nop 0 | \
                v_mfma_f32_4x4x1_16b_f32 v[16:19], v8, v9, 0 | ds_read_b32 v20, v2";
    let mut lengths = Vec::new();
    let look = |entry: &mut crate::launch::Entry| {
        let all = entry.program.instructions.iter().enumerate();
        lengths.extend(all.filter_map(|(pc, it)| Some((pc, it.clause.as_ref()?.instructions))));
    };
    Kernel::load_with(&text("gfx942", code), Path::new("k.s"), &launch_file(64), look).unwrap();
    assert_eq!(lengths, [(0, 2), (2, 2), (4, 3), (8, 3)]);
}

/// Fills LDS and `v[20:23]` with unknown data. `v2` and `v3` are addresses, and `v24` is 0.
const START: &str = "global_load_dwordx4 v[20:23], v2, s[4:5] | v_lshlrev_b32 v3, 5, v0 | \
    s_waitcnt vmcnt(0) | ds_write_b128 v3, v[20:23] | ds_write_b128 v3, v[20:23] offset:16 | \
    s_waitcnt lgkmcnt(0) | s_barrier | v_mov_b32 v3, v2 | v_mov_b32 v24, 0 | s_mov_b32 m0, 0x400";

const CLAUSES: [&str; 6] = [
    "ds_read_b32 v4, v2 | ds_read_b32 v6, v3 offset:64",
    "ds_read_b32 v5, v3 offset:512 | ds_read2_b32 v[8:9], v2 offset1:255",
    "ds_write_b32 v2, v20 offset:2048 | ds_write_b32 v3, v21 offset:3072",
    "ds_write_b32 v24, v22 | ds_write_b32 v2, v22 offset:2560",
    "v_mfma_f32_4x4x1_16b_f32 v[12:15], v20, v21, v[12:15] | s_nop 7",
    "v_mfma_f32_4x4x1_16b_f32 v[16:19], v4, v5, 0 | s_nop 7",
];

/// What changes the state that a clause rests on, or shows the state that it leaves.
const OTHERS: [&str; 21] = [
    "v_mov_b32 v4, v2 | v_mov_b32 v16, v2 | s_nop 7",
    "v_mov_b32 v21, v2 | s_nop 7",
    "v_mov_b32 v25, v6 | v_mov_b32 v25, v9",
    "v_mov_b32 v21, v12 | s_nop 7",
    "ds_read_b32 v26, v4",
    "ds_read_b32 v26, v16",
    "ds_write_b32 v24, v12 offset:4",
    "ds_write_b32 v2, v2 offset:512",
    "v_xor_b32 v2, 4, v2",
    "v_lshlrev_b32 v3, 3, v0",
    "global_load_dword v20, v2, s[4:5]",
    "global_load_lds_dword v2, s[4:5] | s_waitcnt vmcnt(0)",
    "s_xor_b64 exec, exec, 12",
    "s_not_b64 exec, exec",
    "v_cmpx_eq_u32 vcc, v23, v2 | s_nop 7",
    "v_cmp_eq_u32 vcc, v23, v2 | s_cbranch_vccz next | \
     v_mfma_f32_4x4x1_16b_f32 v[16:19], v20, v21, 0 | s_nop 7",
    "s_waitcnt lgkmcnt(0)",
    "s_waitcnt lgkmcnt(1)",
    "s_waitcnt vmcnt(0) lgkmcnt(0) | s_barrier",
    "s_barrier",
    "",
];

/// A loop. Some pieces run or are left out only in a late trip, by when clauses run whole.
fn loops() -> impl Strategy<Value = String> {
    let pieces = prop_oneof![prop::sample::select(&CLAUSES[..]), prop::sample::select(&OTHERS[..])];
    let [never, but_once, once] = ["eq_u32 s2, 99", "lg_u32 s2, 3", "eq_u32 s2, 3"].map(Just);
    let skip = prop_oneof![3 => never, 2 => but_once, 1 => once];
    prop::collection::vec((pieces, skip), 2..10).prop_map(|pieces| {
        let body = pieces.iter().enumerate().map(|(index, (piece, skip))| {
            format!("s_cmp_{skip} | s_cbranch_scc1 next | {piece} | next: | ")
                .replace("next", &format!("next{index}"))
        });
        let body = String::from_iter(body);
        format!("s_mov_b32 s2, 9 | top: {body} s_sub_u32 s2, s2, 1 | s_cbranch_scc0 top")
    })
}

#[track_caller]
fn compare_with_single_steps(code: &str, stand_in_steps: u64, step_limit: u64) {
    let text = text("gfx942", &format!("{POINTERS} | {START} | {code}"));
    let adjust = |entry: &mut crate::launch::Entry| entry.stand_in_steps = stand_in_steps;
    let kernel = Kernel::load_with(&text, Path::new("k.s"), &launch_file(128), adjust).unwrap();
    // A wave that may be held takes single steps, although it never comes to that line.
    let [plain, fast] = ["fair+hold0@9999", "fair"].map(|schedule| {
        let mut run = Run::new(schedule.parse().unwrap());
        (run.timings, run.step_limit) = (true, step_limit);
        let mut source = MemoryTrace::new(kernel.header(&run.schedule));
        let steps = kernel.run_group(0, &run, &mut source).unwrap().steps;
        let mut timings = Vec::<Timing>::new();
        source.timings(0, &mut |more| timings.extend(more)).unwrap();
        let Trace { group, streams, digests } = Trace::read(&source);
        (group.texts, streams, digests, timings, steps)
    });
    assert!(fast == plain, "{code}");
}

#[test]
fn known_data_a_join_and_no_lanes_call_for_single_steps() {
    let (loads, product) = (CLAUSES[0], CLAUSES[4]);
    for code in [
        format!(
            "s_mov_b32 s2, 3 | top: {loads} | s_waitcnt lgkmcnt(0) | ds_write_b32 v2, v2 | \
             s_sub_u32 s2, s2, 1 | s_cbranch_scc0 top | ds_read_b32 v26, v4"
        ),
        format!(
            "v_mov_b32 v4, 0 | v_cmp_eq_u32 vcc, v23, v2 | s_cbranch_vccz side | \
             v_mov_b32 v4, 4 | s_nop 0 | s_nop 0 | s_nop 0 | s_branch join | \
             side: {product} | join: {product} | ds_read_b32 v26, v4"
        ),
        "s_mov_b64 exec, 0 | ds_read_b32 v4, v30 | ds_read_b32 v5, v30".into(),
    ] {
        compare_with_single_steps(&code, 0, 10_000);
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn clauses_record_what_single_steps_do(
        code in loops(),
        stand_in_steps in prop_oneof![5 => Just(0), 1 => Just(u64::MAX)],
        step_limit in prop_oneof![5 => Just(10_000), 1 => 100..300u64],
    ) {
        compare_with_single_steps(&code, stand_in_steps, step_limit);
    }
}
