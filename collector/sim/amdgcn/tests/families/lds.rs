//! `ds_*` loads and stores.

use crate::harness::{EVERY, GFX942, GFX950, GFX1100, OLD, merged, registers, strided};
use crate::table::check;

/// Puts addresses that are 32 bytes apart in `v4`.
const SPREAD: &str = "v_lshlrev_b32 v4, 5, v0";

#[test]
fn each_width_touches_its_own_bytes() {
    for target in EVERY {
        let load = target.spell("ds_read", "ds_load");
        let store = target.spell("ds_write", "ds_store");
        for (loaded, bytes) in
            [("u8", 1), ("i16", 2), ("b32", 4), ("b64", 8), ("b96", 12), ("b128", 16)]
        {
            let data = registers(8, u32::div_ceil(bytes, 4));
            let ran = target.run(&format!(
                "{SPREAD} | {store}_b{} v4, {data} offset:4096
                {load}_{loaded} {data}, v4 offset:16",
                8 * bytes
            ));
            assert_eq!(ran.writes(store), strided(4096, target.lanes, 32, bytes), "{loaded}");
            assert_eq!(ran.reads(load), strided(16, target.lanes, 32, bytes), "{loaded}");
        }
    }
}

#[test]
fn two_offsets_count_elements_or_strides_of_64() {
    for target in [GFX942, GFX1100] {
        let load = target.spell("ds_read2", "ds_load_2addr");
        let store = target.spell("ds_write2", "ds_store_2addr");
        for (form, stride) in [("", 1), (target.spell("st64", "_stride64"), 64)] {
            for words in [1, 2] {
                let bytes = 4 * words;
                let suffix = format!("{form}_b{}", 32 * words);
                let [first, second] = [8, 10].map(|first| registers(first, words));
                let both = registers(12, 2 * words);
                let ran = target.run(&format!(
                    "v_lshlrev_b32 v4, 6, v0
                    {store}{suffix} v4, {first}, {second} offset0:2 offset1:5
                    {load}{suffix} {both}, v4 offset1:3"
                ));
                let at = |offsets: [u32; 2]| {
                    let lanes = 0..target.lanes;
                    merged(
                        lanes.flat_map(|l| offsets.map(|o| (64 * l + o * stride * bytes, bytes))),
                    )
                };
                assert_eq!(ran.writes(store), at([2, 5]), "{suffix}");
                assert_eq!(ran.reads(load), at([0, 3]), "{suffix}");
            }
        }
    }
}

#[test]
fn each_of_two_addresses_has_its_own_data() {
    let code = format!(
        "{SPREAD} | ds_write2_b32 v4, v0, v1 offset0:1 offset1:3
        ds_read2_b32 v[2:3], v4 offset0:3 offset1:1"
    );
    GFX942.expect_in("v2", &code, |lane| 4 * lane);
    GFX942.expect_in("v3", &code, |lane| lane);
}

#[test]
fn narrow_accesses_extend_or_keep_the_rest_of_the_register() {
    check(
        "[gfx942 gfx1030]
        ds_write_b32 v1, v(0x8473f201) | ds_read_u8 v2, v1 offset:1 => 0xf2
        ds_write_b32 v1, v(0x8473f201) | ds_read_i8 v2, v1 offset:1 => 0xfffffff2
        ds_write_b32 v1, v(0x8473f201) | ds_read_u16 v2, v1 offset:2 => 0x8473
        ds_write_b32 v1, v(0x8473f201) | ds_read_i16 v2, v1 offset:2 => 0xffff8473
        ds_write_b32 v1, v2 | ds_write_b8 v1, v(0x1234) | ds_read_b32 v2, v1 => 0x77777734
        ds_write_b32 v1, v2 | ds_write_b8_d16_hi v1, v(5:6) | ds_read_b32 v2, v1 => 0x77777705
        ds_write_b32 v1, v2 | ds_write_b16_d16_hi v1, v(5:6) | ds_read_b32 v2, v1 => 0x7777:5
        [gfx1100]
        ds_store_b32 v1, v(0x8473f201) | ds_load_u16_d16 v2, v1 => 0x7777:0xf201
        ds_store_b32 v1, v(0x8473f201) | ds_load_u16_d16_hi v2, v1 => 0xf201:0x7777
        ds_store_b32 v1, v(0x8473f281) | ds_load_i8_d16 v2, v1 => 0x7777:0xff81
        ds_store_b32 v1, v(0x8473f281) | ds_load_u8_d16_hi v2, v1 => 0x81:0x7777",
    );
}

#[test]
fn addtid_takes_its_address_from_m0_and_the_lane() {
    let code =
        "s_mov_b32 m0, 64 | ds_write_addtid_b32 v0 offset:8 | ds_read_addtid_b32 v2 offset:8";
    let ran = GFX942.run(code);
    assert_eq!([ran.writes("addtid"), ran.reads("addtid")], [[72..328], [72..328]]);
    GFX942.expect(code, |lane| lane);
}

#[test]
fn inactive_lanes_neither_load_nor_store() {
    let code = "s_mov_b64 exec, 6 | ds_write_b32 v1, v0 | ds_read_b32 v2, v1";
    assert_eq!(GFX942.run(code).writes("ds_write"), [4..12]);
    GFX942.expect(code, |lane| if (1..3).contains(&lane) { lane } else { OLD });
}

#[test]
fn a_transposing_load_reads_at_each_lanes_own_address() {
    for (form, bytes) in [("b64_tr_b4", 8), ("b64_tr_b8", 8), ("b64_tr_b16", 8), ("b96_tr_b6", 12)]
    {
        let code = format!("{SPREAD} | ds_read_{form} {}, v4 offset:64", registers(8, bytes / 4));
        assert_eq!(GFX950.run(&code).reads("_tr_"), strided(64, 64, 32, bytes), "{form}");
        GFX950.expect_unknown("v9", &code);
    }
}

#[test]
fn what_nothing_has_written_is_unknown() {
    GFX942.expect_unknown("v2", "ds_write_b16 v1, v0 | ds_read_b32 v2, v1");
}
