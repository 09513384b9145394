//! Clauses, which single steps judge.

use proptest::prelude::*;
use trace_formats::Timing;

use super::*;

fn dropping_stand_ins(code: &str) -> Kernel {
    let drop_at_once = |entry: &mut crate::launch::Entry| entry.stand_in_steps = 0;
    let text = text("gfx942", code);
    Kernel::load_with(&text, Path::new("k.s"), &launch_file(128), drop_at_once).unwrap()
}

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

const PIECES: [&str; 22] = [
    "ds_read_b32 v4, v2 | ds_read2_b32 v[6:7], v3 offset1:16",
    "ds_read_b64 v[8:9], v3 offset:512 | ds_read_b32 v10, v2 offset:1024",
    "ds_read_b32 v5, v3",
    "ds_read_b32 v3, v2 offset:1024",
    "ds_write_b32 v2, v4 | ds_write2_b32 v2, v6, v7 offset0:128 offset1:255",
    "ds_write_b32 v2, v20 offset:2048 | ds_write_b32 v2, v21 offset:3072",
    "ds_write_b32 v3, v21",
    "ds_write_b32 v2, v2 offset:1024",
    "v_mfma_f32_4x4x1_16b_f32 v[12:15], v4, v6, v[12:15] | s_nop 7",
    "v_mfma_f32_4x4x1_16b_f32 v[16:19], v8, v10, 0 | s_nop 7",
    "v_mov_b32 v16, v2 | v_mov_b32 v5, v2 | s_nop 7",
    "ds_read_b32 v22, v16",
    "v_mov_b32 v23, v9",
    "v_xor_b32 v2, 4, v2",
    "v_lshlrev_b32 v3, 4, v0",
    "global_load_dword v20, v2, s[4:5]",
    "global_load_lds_dword v2, s[4:5]",
    "s_xor_b64 exec, exec, 12",
    "s_waitcnt lgkmcnt(0)",
    "s_waitcnt vmcnt(0) lgkmcnt(0) | s_barrier",
    "s_waitcnt vmcnt(1) lgkmcnt(1)",
    "s_barrier",
];

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn clauses_record_what_single_steps_do(
        body in prop::collection::vec(prop::sample::select(&PIECES[..]), 1..10),
        step_limit in prop_oneof![100..300u64, Just(10_000)],
    ) {
        let kernel = dropping_stand_ins(&format!(
            "{POINTERS} | v_mov_b32 v3, v2 | s_mov_b32 m0, 0x400 | s_mov_b32 s2, 15 | \
             top: {} | s_sub_u32 s2, s2, 1 | s_cbranch_scc0 top",
            body.join(" | ")
        ));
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
        prop_assert_eq!(fast, plain);
    }
}
