use proptest::prelude::*;

use super::table::Table;
use super::{decode, length};
use crate::arch::opcodes::{Family, Opcode};
use crate::arch::processors::PROCESSORS;
use crate::arch::target::Target;
use crate::tests::seeded;

fn text(target: &str, words: &[u32]) -> String {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let decoded = decode(&bytes, &Target::parse(target).unwrap());
    assert_eq!(decoded.bytes, bytes.len(), "{}", decoded.text);
    decoded.text
}

#[test]
fn every_row_of_every_table_is_read_and_has_a_meaning() {
    for (name, ..) in PROCESSORS {
        let table = Table::of(&Target::parse(name).unwrap());
        assert!(table.rows().count() > 1000, "{name}");
        table.rows().for_each(|row| assert_ne!(row.opcode.mnemonic, "", "{}", row.mnemonic));
    }
}

/// Whatever can order, block or fault is modelled, or stops its wave. These are all the rest.
#[test]
fn only_hints_and_modes_of_floats_have_no_effect() {
    let idle = Opcode::all().filter(|opcode| opcode.family == Family::NoEffect);
    let mut operations: Vec<_> =
        idle.map(|it| it.operation).filter(|it| !it.contains("prefetch")).collect();
    operations.sort_unstable();
    operations.dedup();
    assert_eq!(
        operations.join(" "),
        "atc_probe atc_probe_buffer clause clrexcp dcache_inv dcache_inv_vol dcache_wb \
         dcache_wb_vol decperflevel delay_alu denorm_mode gl1_inv icache_inv incperflevel nop \
         pipeflush round_mode sendmsg setprio setprio_inc_wg ttracedata ttracedata_imm \
         version wait_bvhcnt wait_expcnt wait_samplecnt wait_xcnt waitcnt_expcnt wakeup \
         wakeup_barrier"
    );
}

#[test]
fn a_scaled_product_is_one_instruction() {
    assert_eq!(
        text("gfx950", &[0xd3ac_6000, 0x0003_118c, 0xd3ad_8c00, 0x8402_1148]),
        "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[72:75], v[8:11], a[0:3], v140, v136 \
         op_sel_hi:[0,0,0] cbsz:4 blgp:4"
    );
    let high = text("gfx950", &[0xd3ac_6000, 0x1803_118c, 0xd3ad_8c00, 0x8402_1148]);
    assert!(high.contains("op_sel_hi:[1,1,0]"), "{high}");
}

/// The words are those that `llvm-mc` gives for the text.
#[test]
fn each_format_is_decoded() {
    for (target, words, wanted) in [
        ("gfx942", &[0x8601_ff02, 0x0000_1234][..], "s_and_b32 s1, s2, 0x1234"),
        ("gfx942", &[0xbf8c_4271], "s_waitcnt vmcnt(17) lgkmcnt(2)"),
        ("gfx942", &[0xb880_0901], "s_getreg_b32 s0, hwreg(HW_REG_MODE, 4, 2)"),
        ("gfx942", &[0xc006_4100, 0x0400_0010], "s_load_dwordx2 s[4:5], s[0:1], s2 offset:0x10"),
        ("gfx942", &[0xd1cb_8200, 0x23c0_0501], "v_fma_f32 v0, -v1, |s2|, 0.5 clamp"),
        ("gfx942", &[0xd119_0200, 0x0002_0501], "v_add_co_u32_e64 v0, s[2:3], v1, v2"),
        (
            "gfx942",
            &[0x7e00_02fa, 0xaf01_1201],
            "v_mov_b32_dpp v0, v1 row_shr:2 row_mask:0xa bank_mask:0xf",
        ),
        (
            "gfx90a",
            &[0x7e00_02f9, 0x0005_0101],
            "v_mov_b32_sdwa v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_PAD src0_sel:WORD_1",
        ),
        (
            "gfx942",
            &[0xd3cd_8000, 0x1402_0900],
            "v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], a[4:5], a[0:3]",
        ),
        ("gfx942", &[0xda6e_0901, 0x0000_0002], "ds_read2_b32 a[0:1], v2 offset0:1 offset1:9"),
        ("gfx942", &[0xd87a_101f, 0x0000_0001], "ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,4)"),
        (
            "gfx942",
            &[0xdd09_9ff8, 0x007f_0102],
            "global_atomic_add v0, v[2:3], v1, off offset:-8 sc0",
        ),
        ("gfx950", &[0xe05d_9000, 0x8002_0001], "buffer_load_dwordx4 v1, s[8:11], 0 offen sc1 lds"),
        ("gfx1030", &[0xdc70_4004, 0x007d_0201], "scratch_store_dword v1, v2, off offset:4"),
        (
            "gfx1100",
            &[0xca24_00ff, 0x0000_0702, 0x0000_0100],
            "v_dual_mov_b32 v0, 0x100 :: v_dual_and_b32 v1, v2, v3",
        ),
        ("gfx1100", &[0x6501_0501], "v_add_f16_e32 v0.h, v1.l, v2.h"),
        (
            "gfx1201",
            &[0xee05_0002, 0x0018_0000, 0x0000_0001],
            "global_load_b32 v0, v1, s[2:3] th:TH_LOAD_NT scope:SCOPE_DEV",
        ),
        ("gfx1250", &[0xbe80_01fe, 0x2345_6789, 0x0000_0001], "s_mov_b64 s[0:1], 0x123456789"),
        (
            "gfx1250",
            &[0xee18_8002, 0x0000_0000, 0x0000_1001],
            "global_load_async_to_lds_b128 v0, v1, s[2:3] offset:16",
        ),
        ("gfx1250", &[0xd071_0001, 0x7c00_0000, 0x7c7c_0400], "tensor_load_to_lds s[0:3], s[4:11]"),
    ] {
        assert_eq!(text(target, words), wanted);
        assert_eq!(
            length(wanted, &|_| None, &Target::parse(target).unwrap()),
            4 * words.len(),
            "{wanted}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn any_words_are_decoded_into_text_that_is_read(
        target in prop::sample::select(&["gfx950", "gfx1030", "gfx1100", "gfx1250"][..]),
        format in 0x28..0x40u32,
        words in any::<[[u32; 2]; 4]>(),
    ) {
        let mut words = words.map(|[a, b]| a & b);
        words[0] |= if format < 0x2c { 0 } else { format << 26 };
        let code = format!(".long {}", words.map(|word| word.to_string()).join(", "));
        let kernel = crate::tests::load(&crate::tests::text(target, &code), 3);
        prop_assert!(kernel.is_ok(), "{:?}", kernel.err());
    }
}
