//! Global, flat, scratch, buffer and scalar memory, and loads into LDS.

use crate::harness::{EVERY, GFX90A, GFX942, GFX950, GFX1030, GFX1100, GFX1201, OLD, Target};
use crate::harness::{input, registers, strided};
use crate::table::check;

#[test]
fn a_global_load_adds_its_base_its_register_and_a_signed_offset() {
    for target in EVERY {
        for (older, newer, words) in [
            ("dword", "b32", 1),
            ("dwordx2", "b64", 2),
            ("dwordx3", "b96", 3),
            ("dwordx4", "b128", 4),
        ] {
            let load =
                format!("global_load_{} {}", target.spell(older, newer), registers(8, words));
            let last = format!("v{}", 7 + words);
            let code = format!("{load}, v1, s[4:5] offset:8");
            target.expect_in(&last, &code, |lane| input(lane + 1 + words));
        }
        let word = target.spell("dword", "b32");
        let code = format!(
            "v_or_b32 v4, s4, v1 | v_or_b32 v4, 0x100, v4 | v_mov_b32 v5, s5
            global_load_{word} v2, v[4:5], off offset:-16"
        );
        target.expect(&code, |lane| input(60 + lane));
    }
}

#[test]
fn narrow_global_accesses_extend_or_keep_the_rest() {
    let rows = |target: Target, rows: &[(&str, &str)]| {
        let store =
            format!("global_store_{} v1, v(0x8473f281), s[6:7]", target.spell("dword", "b32"));
        for (code, result) in rows {
            check(&format!(
                "[{}]\n{store} | global_{code} v2, v1, s[6:7] => {result}",
                target.name
            ));
        }
    };
    rows(
        GFX1030,
        &[
            ("load_ubyte", "0x81"),
            ("load_sbyte", "0xffffff81"),
            ("load_ushort", "0xf281"),
            ("load_sshort", "0xfffff281"),
            ("load_short_d16", "0x7777:0xf281"),
            ("load_sbyte_d16_hi", "0xff81:0x7777"),
            ("store_byte v1, v(5:6), s[6:7] | global_load_dword", "0x8473f206"),
            ("store_short_d16_hi v1, v(5:6), s[6:7] | global_load_dword", "0x8473:5"),
        ],
    );
    rows(
        GFX1201,
        &[
            ("load_u8", "0x81"),
            ("load_i16", "0xfffff281"),
            ("load_d16_u8", "0x7777:0x81"),
            ("load_d16_hi_b16", "0xf281:0x7777"),
            ("store_d16_hi_b8 v1, v(5:6), s[6:7] | global_load_b32", "0x8473f205"),
        ],
    );
}

#[test]
fn a_buffer_with_no_contents_is_unknown() {
    GFX942.expect_unknown("v2", "global_load_dword v2, v1, s[6:7]");
    GFX942.expect_unknown("s2", "s_load_dword s2, s[6:7], 0x0");
}

#[test]
fn a_flat_address_picks_its_memory_by_aperture() {
    for target in EVERY {
        let word = target.spell("dword", "b32");
        let wait = target.wait();
        let round_trip = |aperture: &str, address: &str| {
            format!(
                "s_mov_b64 s[8:9], {aperture} | v_mov_b32 v4, {address} | v_mov_b32 v5, s9
                flat_store_{word} v[4:5], v0 offset:16 | {wait}
                flat_load_{word} v2, v[4:5] offset:16"
            )
        };
        let shared = round_trip("src_shared_base", "v1");
        let ran = target.run(&shared);
        assert_eq!(ran.writes("flat_store"), [16..16 + 4 * target.lanes]);
        assert_eq!(ran.reads("flat_load"), [16..16 + 4 * target.lanes]);
        target.expect(&shared, |lane| lane);
        // Every lane has its own word at the same private address.
        let private = round_trip("src_private_base", "0");
        assert!(target.run(&private).accesses(0, "flat").is_empty());
        target.expect(&private, |lane| lane);
        let global =
            format!("v_or_b32 v4, s4, v1 | v_mov_b32 v5, s5 | flat_load_{word} v2, v[4:5]");
        target.expect(&global, input);
    }
}

#[test]
fn every_form_of_a_scratch_address_names_the_lanes_own_bytes() {
    for target in [GFX942, GFX1100, GFX1201] {
        let store =
            format!("scratch_store_{} off, v[0:1], off offset:20", target.spell("dwordx2", "b64"));
        let load = format!("scratch_load_{} v2", target.spell("dword", "b32"));
        for address in
            ["off, off offset:24", "v4, off offset:16", "off, s8 offset:12", "v4, s8 offset:4"]
        {
            let code = format!("{store} | v_mov_b32 v4, 8 | s_mov_b32 s8, 12 | {load}, {address}");
            target.expect(&code, |lane| 4 * lane);
        }
    }
}

/// Puts in `s[8:11]` a descriptor of the known buffer. With a stride, `records` counts structures,
/// and without one, bytes.
fn descriptor(target: Target, stride: u32, records: u32) -> String {
    // From gfx10 on, bits 28 and 29 of the last word choose the range check.
    let flags: u32 = match (target.generation, stride) {
        (9, _) => 0x0002_0000,
        (_, 0) => 0x3101_6000,
        _ => 0x1101_6000,
    };
    format!(
        "s_mov_b32 s8, s4 | s_or_b32 s9, s5, {:#x} | s_mov_b32 s10, {records}
        s_mov_b32 s11, {flags:#x} | s_mov_b32 s12, 0",
        stride << 16
    )
}

#[test]
fn a_buffer_load_past_the_range_reads_zero() {
    for target in EVERY {
        let word = target.spell("dword", "b32");
        let load = format!("buffer_load_{word} v2, v1, s[8:11], s12 offen offset:8");
        let code = format!("{} | {load}", descriptor(target, 0, 40));
        target.expect(&code, |lane| if lane < 8 { input(lane + 2) } else { 0 });
    }
}

#[test]
fn a_buffer_address_adds_its_scalar_offset() {
    for target in EVERY {
        let word = target.spell("dword", "b32");
        let start = format!("{} | s_mov_b32 s12, 32", descriptor(target, 0, 1024));
        let load = format!("{start} | buffer_load_{word} v2");
        target.expect(&format!("{load}, v1, s[8:11], s12 offen"), |lane| input(lane + 8));
        target.expect(&format!("{load}, off, s[8:11], s12 offset:4"), |_| input(9));
    }
}

#[test]
fn the_offset_that_compilers_give_a_masked_lane_is_out_of_range() {
    let load = "v_bfrev_b32 v4, 1 | buffer_load_dword v2, v4, s[8:11], 0 offen";
    GFX942.expect(&format!("{} | {load}", descriptor(GFX942, 0, 0x7fff_fffe)), |_| 0);
}

#[test]
fn a_buffer_store_past_the_range_is_dropped() {
    for target in EVERY {
        let word = target.spell("dword", "b32");
        let code = format!(
            "{} | buffer_store_{word} v2, v1, s[8:11], s12 offen
            global_load_{word} v3, v1, s[4:5]",
            descriptor(target, 0, 12)
        );
        target.expect_in("v3", &code, |lane| if lane < 3 { OLD } else { input(lane) });
    }
}

#[test]
fn an_index_counts_structures_and_is_checked_against_their_number() {
    for target in [GFX942, GFX1100] {
        let start = descriptor(target, 16, 5);
        let load = format!("buffer_load_{} v2", target.spell("dword", "b32"));
        let field = |word| move |lane| if lane < 5 { input(4 * lane + word) } else { 0 };
        target.expect(&format!("{start} | {load}, v0, s[8:11], 0 idxen offset:4"), field(1));
        let both = format!("{start} | v_mov_b32 v1, 8 | {load}, v[0:1], s[8:11], 0 idxen offen");
        target.expect(&both, field(2));
    }
}

#[test]
fn scalar_loads_fill_consecutive_registers() {
    check(
        "[gfx942 gfx1030]
        s_load_dword s2, s[4:5], 0x8 => 1002
        s_load_dword s2, s[4:5], s(12) => 1003
        s_load_dword s2, s[4:5], s(12) offset:0x10 => 1007
        s_load_dwordx2 s[2:3], s[4:5], 0x8 => s2=1002 s3=1003
        s_load_dwordx8 s[32:39], s[4:5], 0x0 => s32=1000 s39=1007
        s_load_dwordx16 s[32:47], s[4:5], 0x4 => s47=1016
        [gfx1201]
        s_load_b96 s[32:34], s[4:5], 0x0 => s34=1002
        s_load_b512 s[32:47], s[4:5], 0x4 => s47=1016
        s_load_u8 s2, s[4:5], 0x0 => 0xe8
        s_load_i8 s2, s[4:5], 0x0 => 0xffffffe8
        s_load_u16 s2, s[4:5], 0x4 => 1001",
    );
    let load = format!("{} | s_buffer_load_dword s2, s[8:11]", descriptor(GFX942, 0, 16));
    GFX942.expect_in("s2", &format!("{load}, 0xc"), |_| input(3));
}

#[test]
fn a_scalar_buffer_load_past_the_range_reads_zero() {
    let load = format!("{} | s_buffer_load_dword s2, s[8:11], 0x10", descriptor(GFX942, 0, 16));
    GFX942.expect_in("s2", &load, |_| 0);
}

/// The instruction's offset moves both the source and the destination.
#[test]
fn a_load_into_lds_puts_each_lane_after_the_last_from_m0() {
    for (target, load) in [
        (GFX942, "global_load_lds_dword v4, s[4:5] offset:8"),
        (GFX90A, "global_load_dword v4, s[4:5] offset:8 lds"),
        (GFX942, "buffer_load_dword v4, s[8:11], 0 offen offset:8 lds"),
    ] {
        let code = format!(
            "{} | v_xor_b32 v4, 12, v1 | s_mov_b32 m0, 0x200 | {load} | s_waitcnt vmcnt(0)
            ds_read_b32 v2, v1 offset:520",
            descriptor(target, 0, 1024)
        );
        assert_eq!(target.run(&code).writes(load), [520..776], "{load}");
        target.expect(&code, |lane| input((lane ^ 3) + 2));
    }
}

#[test]
fn a_wide_load_into_lds_gives_each_lane_16_bytes() {
    for words in [3, 4] {
        let code = format!(
            "v_lshlrev_b32 v4, 4, v0 | s_mov_b32 m0, 0 | global_load_lds_dwordx{words} v4, s[4:5]
            s_waitcnt vmcnt(0) | ds_read_b32 v2, v4 offset:8"
        );
        assert_eq!(GFX950.run(&code).writes("load_lds"), strided(0, 64, 16, 4 * words));
        GFX950.expect(&code, |lane| input(4 * lane + 2));
    }
}

#[test]
fn a_load_into_lds_writes_zero_out_of_range_and_nothing_for_an_inactive_lane() {
    let code = format!(
        "{} | ds_write_b32 v1, v2 | s_waitcnt lgkmcnt(0) | s_mov_b32 m0, 0 | s_mov_b64 exec, 14
        buffer_load_dword v1, s[8:11], 0 offen lds | s_waitcnt vmcnt(0) | s_mov_b64 exec, -1
        ds_read_b32 v2, v1",
        descriptor(GFX942, 0, 8)
    );
    assert_eq!(GFX942.run(&code).writes("buffer_load"), [4..16]);
    GFX942.expect(&code, |lane| *[OLD, input(1), 0, 0].get(lane as usize).unwrap_or(&OLD));
}
