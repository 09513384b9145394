//! Which accesses each wait proves complete, in each generation.

use crate::harness::{EVERY, GFX942, GFX1030, GFX1100, GFX1201, Target};

#[track_caller]
fn in_flight(target: Target, code: &str) -> u32 {
    target.run(&format!("{code} | {}", target.barrier())).in_flight_at_barrier()
}

fn stores(target: Target, count: u32) -> String {
    let store = target.spell("ds_write_b32", "ds_store_b32");
    (0..count).map(|index| format!("{store} v1, v0 offset:{}\n", 256 * index)).collect()
}

fn wait_for_lds(target: Target, most: u32) -> String {
    match target.generation {
        12 => format!("s_wait_dscnt {most:#x}"),
        _ => format!("s_waitcnt lgkmcnt({most})"),
    }
}

#[test]
fn a_wait_leaves_at_most_its_count_and_a_barrier_waits_for_nothing() {
    for target in EVERY {
        let three = stores(target, 3);
        assert_eq!(in_flight(target, &three), 3);
        for most in 0..5 {
            let code = format!("{three} {}", wait_for_lds(target, most));
            assert_eq!(in_flight(target, &code), most.min(3), "{target:?}");
        }
    }
}

#[test]
fn another_counter_proves_nothing_about_lds() {
    for (target, wait) in [
        (GFX942, "s_waitcnt vmcnt(0) expcnt(0)"),
        (GFX1030, "s_waitcnt_vscnt null, 0x0"),
        (GFX1100, "s_waitcnt vmcnt(0)"),
        (GFX1201, "s_wait_kmcnt 0x0 | s_wait_loadcnt 0x0 | s_wait_storecnt 0x0"),
    ] {
        assert_eq!(in_flight(target, &format!("{} {wait}", stores(target, 3))), 3, "{wait}");
    }
}

#[test]
fn packed_counts_have_their_fields_where_each_generation_puts_them() {
    for (target, wait) in [
        (GFX942, "s_waitcnt 0xc17f"),
        (GFX1030, "s_waitcnt 0xc17f"),
        (GFX1100, "s_waitcnt 0xfc17"),
        (GFX1100, "s_waitcnt_lgkmcnt null, 0x1"),
        (GFX1201, "s_wait_loadcnt_dscnt 0x201"),
        (GFX1201, "s_wait_storecnt_dscnt 0x201"),
    ] {
        assert_eq!(in_flight(target, &format!("{} {wait}", stores(target, 3))), 1, "{wait}");
    }
}

#[test]
fn a_counter_holds_only_so_many() {
    for target in EVERY {
        let most = if target.generation == 9 { 15 } else { 63 };
        assert_eq!(in_flight(target, &stores(target, 70)), most, "{target:?}");
    }
}

#[test]
fn a_permute_takes_a_place_and_a_scalar_load_may_overtake() {
    for target in EVERY {
        let store = stores(target, 1);
        let wait = wait_for_lds(target, 1);
        assert_eq!(in_flight(target, &format!("{store} ds_bpermute_b32 v2, v1, v0 | {wait}")), 0);
        let load = format!("s_load_{} s8, s[4:5], 0x0", target.spell("dword", "b32"));
        assert_eq!(in_flight(target, &format!("{store} {load} | {wait}")), 1);
    }
}

#[test]
fn a_load_into_lds_completes_in_order_with_vector_memory() {
    let copy = "s_mov_b32 m0, 0 | global_load_lds_dword v1, s[4:5]";
    for (then, expected) in [
        ("s_waitcnt lgkmcnt(0)", 1),
        ("s_waitcnt vmcnt(0)", 0),
        ("s_waitcnt vmcnt(1)", 1),
        ("global_load_dword v2, v1, s[4:5] | s_waitcnt vmcnt(1)", 0),
        ("global_store_dword v1, v0, s[6:7] | s_waitcnt vmcnt(1)", 0),
    ] {
        assert_eq!(in_flight(GFX942, &format!("{copy} | {then}")), expected, "{then}");
    }
}

#[test]
fn a_flat_access_to_lds_is_proved_by_the_lds_counter() {
    let store = "s_mov_b64 s[8:9], src_shared_base | v_mov_b32 v4, v1 | v_mov_b32 v5, s9
        flat_store_dword v[4:5], v0";
    assert_eq!(in_flight(GFX942, &format!("{store} | s_waitcnt vmcnt(0)")), 1);
    assert_eq!(in_flight(GFX942, &format!("{store} | s_waitcnt vmcnt(0) lgkmcnt(0)")), 0);
}

#[test]
fn a_register_is_free_once_its_own_counter_proves_its_load() {
    for target in EVERY {
        let word = target.spell("dword", "b32");
        let wait = match target.generation {
            12 => "s_wait_loadcnt 0x1",
            _ => "s_waitcnt vmcnt(1)",
        };
        let ran = target.run(&format!(
            "global_load_{word} v8, v1, s[4:5] | global_load_{word} v9, v1, s[4:5] | {wait}
            v_or_b32 v2, v8, v9"
        ));
        assert_eq!(ran.hazards(), ["v9"], "{target:?}");
    }
    for (wait, hazards) in [("s_wait_dscnt 0x0", 1), ("s_wait_kmcnt 0x0", 0)] {
        let ran = GFX1201.run(&format!("s_load_b32 s8, s[4:5], 0x0 | {wait} | s_mov_b32 s2, s8"));
        assert_eq!(ran.hazards().len(), hazards, "{wait}");
    }
}
