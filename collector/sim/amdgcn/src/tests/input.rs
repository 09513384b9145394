use proptest::prelude::*;

use super::*;

fn error(text: &str) -> String {
    load(text, 64).err().unwrap().to_string()
}

#[test]
fn faults_have_a_position() {
    assert_eq!(
        error(&text("gfx942", "  v_mov_b32 v[3:, 0")),
        "k.s: line 3, column 13: `v[3:, 0` is not a register"
    );
    assert_eq!(
        error(&text("gfx942", "s_nop 0 | s_branch away")),
        "k.s: line 4, column 10: the label `away` is not defined"
    );
    assert!(
        error(&text("gfx803", "s_nop 0"))
            .starts_with("k.s: line 1, column 1: the target `gfx803` is not supported")
    );
    assert!(
        error(&text("gfx942", "s_nop 0").replace(".end_amdhsa_kernel", ""))
            .contains("line 5, column 1: the file ends")
    );
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let plain = text("gfx942", "ds_write_b32 v0, v0 offset:4 | s_barrier");
    let saved = format!("\u{feff}{}", plain.trim_end().replace('\n', "\r\n").replace(' ', "\t"));
    let [plain, saved] =
        [plain, saved].map(|text| Trace::of(&load(&text, 64).unwrap(), &Run::default()));
    assert_eq!((plain.group, plain.streams), (saved.group, saved.streams));
}

#[test]
fn inlined_lines_lead_back_to_the_users() {
    let code = ".file 1 \"lib\" \"sum.py\" | .file 2 \"src\" \"mine.py\" | \
                .loc 1 7 2 ; sum.py:7:2 @[ mine.py:30:4 ] | s_barrier";
    let trace = Trace::wave("gfx942", code);
    let frames: Vec<_> =
        trace.group.sites[0].source.iter().map(|frame| (frame.file.as_str(), frame.line)).collect();
    assert_eq!(frames, [("src/mine.py", 30), ("lib/sum.py", 7)]);
}

const MNEMONICS: [&str; 24] = [
    "s_mov_b64",
    "s_and_saveexec_b64",
    "s_bfe_i64",
    "s_movreld_b32",
    "s_load_dwordx16",
    "s_setpc_b64",
    "s_waitcnt",
    "s_cvt_hi_f32_f16",
    "v_mov_b64",
    "v_pk_fma_f32",
    "v_fma_mixhi_f16",
    "v_cmpx_lt_i64",
    "v_addc_co_u32",
    "v_movrelsd_b32",
    "v_readlane_b32",
    "v_permlane16_swap_b32",
    "v_cvt_f32_ubyte3",
    "v_mfma_f32",
    "ds_write2_b64",
    "ds_cmpst_rtn_b64",
    "ds_swizzle_b32",
    "buffer_load_dword",
    "flat_atomic_swap",
    "scratch_store_dwordx4",
];
const OPERANDS: [&str; 16] = [
    "v0",
    "v0.h",
    "a255",
    "v[0:1]",
    "v[252:255]",
    "s0",
    "s[0:1]",
    "s[0:3]",
    "exec",
    "m0",
    "null",
    "-1",
    "off",
    "-|v0|",
    "0 offset:-1",
    "v0 lds",
];

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_operands_end_in_an_error_a_stop_or_an_exit(
        mnemonic in prop::sample::select(&MNEMONICS[..]),
        operands in prop::collection::vec(prop::sample::select(&OPERANDS[..]), 0..6),
    ) {
        let code = format!("{mnemonic} {}", operands.join(", "));
        if let Ok(kernel) = load(&text("gfx942", &code), 3) {
            let last = Trace::of(&kernel, &Run::default()).ops(0).pop();
            prop_assert!(matches!(last, Some(Op::Exit | Op::Unknown { .. })), "{last:?}");
        }
    }
}
