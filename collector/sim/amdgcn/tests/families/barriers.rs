//! The workgroup barrier, whole and split.

use trace_formats::Op;

use crate::harness::{EVERY, GFX942, GFX1201};

#[test]
fn a_barrier_holds_every_wave_until_the_last_has_stored() {
    for target in EVERY {
        let last = 4 * target.lanes - 1;
        let code = format!(
            "{} v1, v0 | {} | {} | v_xor_b32 v4, {}, v1 | {} v2, v4",
            target.spell("ds_write_b32", "ds_store_b32"),
            target.wait(),
            target.barrier(),
            4 * last,
            target.spell("ds_read_b32", "ds_load_b32"),
        );
        assert_eq!(target.values(4, &code, "v2"), Ok(Some((0..=last).rev().collect())));
        let expected = match target.generation {
            12 => vec![Op::Arrive { expected: None }, Op::Await],
            _ => vec![Op::Meet { expected: None }],
        };
        assert_eq!(target.run_waves(4, &code).ops(3, "s_barrier"), expected);
    }
}

#[test]
fn arrivals_pair_by_count_wherever_they_are_and_whatever_exec_is() {
    let code = "v_readfirstlane_b32 s8, v0 | s_cmp_eq_u32 s8, 0 | s_cbranch_scc1 reader
        ds_write_b32 v1, v0 | s_waitcnt lgkmcnt(0) | s_mov_b64 exec, 0 | s_barrier | s_branch end
        reader: | s_barrier | ds_read_b32 v2, v1 offset:256 | end:";
    let values = GFX942.values(2, code, "v2").unwrap().unwrap();
    assert_eq!(values[..64], (64..128).collect::<Vec<_>>());
}

#[test]
fn an_access_after_the_signal_is_not_published_by_it() {
    let ran = GFX1201.run_waves(
        2,
        "ds_store_b32 v1, v0 | s_barrier_signal -1 | s_wait_dscnt 0x0 | s_barrier_wait -1",
    );
    assert_eq!(ran.in_flight_at_barrier(), 1);
}

#[test]
fn one_wave_learns_that_it_signalled_first() {
    let code = "s_barrier_signal_isfirst -1 | s_barrier_wait -1";
    let values = GFX1201.values(4, code, "scc").unwrap().unwrap();
    assert_eq!(values.iter().sum::<u32>(), 32);
}
