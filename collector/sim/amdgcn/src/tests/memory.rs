use proptest::prelude::*;
use trace_formats::{AccessKind, QueueId};

use super::*;

#[test]
fn offsets_count_bytes_or_elements() {
    let trace = Trace::new(
        "gfx942",
        1,
        "ds_read2st64_b64 v[4:7], v0 offset0:1 offset1:3 | v_mov_b32 v1, -4 | \
         ds_write_b16 v1, v0 offset:6",
    );
    let accesses = trace.accesses(0);
    assert_eq!(
        (addresses(accesses[0]), accesses[0].footprint.spans()[0].bytes),
        (vec![512, 1536], 8)
    );
    assert_eq!((addresses(accesses[1]), accesses[1].kind), (vec![2], AccessKind::Write));
}

#[test]
fn values_pass_through_every_memory() {
    let counts = |lane| if lane < 4 { 10 + lane } else { 0 };
    let wait = "s_waitcnt vmcnt(0) lgkmcnt(0)";
    for code in [
        "global_load_dword v1, v2, s[6:7]".into(),
        format!(
            "global_load_dword v3, v2, s[6:7] | {wait} | \
             scratch_store_dword off, v3, off offset:8 | scratch_load_dword v1, off, off offset:8"
        ),
        format!(
            "s_mov_b32 m0, 64 | global_load_lds_dword v2, s[6:7] | {wait} | \
             ds_read_b32 v1, v2 offset:64"
        ),
        format!(
            "global_load_dword v4, v2, s[6:7] | {wait} | v_mov_b32 v3, src_shared_base | \
             flat_store_dword v[2:3], v4 | ds_read_b32 v1, v2"
        ),
    ] {
        assert_lanes("gfx942", &format!("{POINTERS} | {code} | {wait}"), counts);
    }
}

#[test]
fn a_buffer_reads_zero_out_of_range() {
    let code = "s_mov_b64 s[8:9], s[6:7] | s_mov_b64 s[10:11], 8 | \
                buffer_load_dword v1, v2, s[8:11], 0 offen | s_waitcnt vmcnt(0)";
    assert_lanes(
        "gfx942",
        &format!("{POINTERS} | {code}"),
        |lane| if lane < 2 { 10 + lane } else { 0 },
    );
}

#[test]
fn each_word_of_a_wide_buffer_load_is_checked_against_the_range() {
    let code = "s_mov_b64 s[8:9], s[6:7] | s_mov_b64 s[10:11], 8 | \
                buffer_load_dwordx2 v[4:5], v2, s[8:11], 0 offen";
    let second = "s_waitcnt vmcnt(0) | v_mov_b32 v1, v5";
    assert_lanes("gfx942", &format!("{POINTERS} | {code} | {second}"), |lane| {
        if lane == 0 { 11 } else { 0 }
    });
}

#[test]
fn a_load_into_lds_counts_on_the_vector_queue() {
    let trace = Trace::wave(
        "gfx950",
        &format!("{POINTERS} | s_mov_b32 m0, 32 | global_load_lds_dwordx4 v2, s[4:5]"),
    );
    let access = trace.accesses(0)[0];
    assert_eq!((&addresses(access)[..2], access.queue), (&[32, 48][..], Some(QueueId(1))));
    assert_eq!(trace.group.queues[1].wait.as_deref(), Some("s_waitcnt vmcnt(0)"));
}

#[test]
fn atomics_take_effect_lane_by_lane() {
    let code = "v_mov_b32 v2, 0 | ds_write_b32 v2, v2 | v_mov_b32 v3, 2 | \
                ds_add_rtn_u32 v1, v2, v3 | s_waitcnt lgkmcnt(0)";
    assert_lanes("gfx942", code, |lane| 2 * lane);
}

fn hazards(target: &str, code: &str) -> Vec<String> {
    let trace = Trace::wave(target, &format!("{POINTERS} | {code}"));
    let name = |op| {
        if let Op::TouchRegister { register, .. } = op {
            Some(trace.group.texts[register.index()].clone())
        } else {
            None
        }
    };
    trace.ops(0).into_iter().filter_map(name).collect()
}

#[test]
fn a_register_is_owned_until_its_load_is_waited_for() {
    let reads = "ds_read_b32 v3, v2 | ds_read_b32 v4, v2 | s_waitcnt lgkmcnt(1)";
    assert_eq!(hazards("gfx942", &format!("{reads} | v_add_u32 v5, v3, v4")), ["v4"]);
    assert_eq!(
        hazards(
            "gfx942",
            "global_load_dword v3, v2, s[4:5] | s_waitcnt lgkmcnt(0) | v_mov_b32 v3, 0"
        ),
        ["v3"]
    );
    let scalars = "s_load_dword s8, s[4:5], 0 | s_load_dword s9, s[4:5], 0 | \
                   s_waitcnt lgkmcnt(1) | s_mov_b32 s2, s8";
    assert_eq!(hazards("gfx942", scalars), ["s8"]);
    // A store counts on vmcnt before gfx10 only.
    let store = "global_load_dword v3, v2, s[4:5] | global_store_dword v2, v2, s[4:5] | \
                 s_waitcnt vmcnt(1) | v_mov_b32 v4, v3";
    assert_eq!((hazards("gfx942", store).len(), hazards("gfx1030", store).len()), (0, 1));
}

#[test]
fn other_lanes_other_halves_and_later_loads_are_free() {
    for code in [
        "s_mov_b32 exec_lo, 1 | ds_load_b32 v3, v2 | s_mov_b32 exec_lo, 2 | v_mov_b32 v3, 0",
        "ds_load_u16_d16_hi v3, v2 | v_mov_b16 v3.l, 0 | ds_store_b16 v2, v3",
        "ds_load_b32 v3, v2 | ds_load_b32 v3, v2",
    ] {
        assert_eq!(hazards("gfx1100", code), [""; 0], "{code}");
    }
}

const INSTRUCTIONS: [&str; 14] = [
    "ds_read_b32 v4, v2",
    "ds_read2_b32 v[4:5], v3 offset1:16",
    "ds_write_b32 v2, v4",
    "ds_write_b32 v2, v2 offset:1024",
    "ds_read_b32 v3, v2 offset:1024",
    "v_xor_b32 v2, 4, v2",
    "v_add_u32 v3, 8, v2",
    "v_cndmask_b32 v3, v3, v4, s[8:9]",
    "v_mfma_f32_4x4x1_16b_f32 v[4:7], v4, v5, 0",
    "global_load_dword v4, v2, s[4:5]",
    "global_load_lds_dword v2, s[4:5]",
    "s_xor_b64 exec, exec, 12",
    "s_waitcnt vmcnt(1) lgkmcnt(1)",
    "s_barrier",
];

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn dropping_stand_ins_changes_no_access_or_event(
        body in prop::collection::vec(prop::sample::select(&INSTRUCTIONS[..]), 1..12),
    ) {
        let code = format!(
            "{POINTERS} | v_mov_b32 v3, v2 | s_mov_b64 s[8:9], 0 | s_mov_b32 m0, 0x400 | \
             s_mov_b32 s2, 7 | top: {} | s_sub_u32 s2, s2, 1 | s_cbranch_scc0 top",
            body.join(" | ")
        );
        let text = text("gfx942", &code);
        let [plain, fast] = [u64::MAX, 0].map(|steps| {
            let drop_after = |entry: &mut crate::launch::Entry| entry.stand_in_steps = steps;
            let kernel = Kernel::load_with(&text, Path::new("k.s"), &launch_file(128), drop_after);
            Trace::of(&kernel.unwrap(), &Run::default())
        });
        // Which unknown input a stop is blamed on may differ.
        let is_stop = |entry: &Entry| {
            matches!(entry, Entry::Event(Event { op: Op::Unknown { .. }, .. }))
        };
        let [plain, fast] = [plain, fast].map(|trace| {
            trace.streams.concat().into_iter().filter(|entry| !is_stop(entry)).collect::<Vec<_>>()
        });
        prop_assert_eq!(fast, plain);
    }
}
