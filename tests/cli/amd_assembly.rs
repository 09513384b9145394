//! Hand-written assembly is read as the assembler reads it.

use crate::amd_kernel::{Kernel, expect};

/// Two waves exchange words, so all rests on whether `middle` gives a barrier.
fn exchange(middle: &str) -> String {
    format!(
        "v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 256, v1 | ds_write_b32 v1, v0 | \
         s_waitcnt lgkmcnt(0) | \
         {middle} | ds_read_b32 v3, v2"
    )
}

#[track_caller]
fn gives_barrier(middle: &str, does: bool) {
    let verdict = Kernel::new("gfx942", 2, &exchange(middle)).verdict();
    assert_eq!(verdict == "clean", does, "{middle}: {verdict}");
    assert!(does || verdict.contains("-after-"), "{middle}: {verdict}");
}

#[test]
fn every_conditional_chooses_as_the_assembler_does() {
    for (condition, holds) in [
        (".if 2 > 1 && !0", true),
        (".if (1 == 1) + 1", false),
        (".IF(010 - 8)", false),
        (".ifne 0", false),
        (".ifeq 0", true),
        (".iflt -1", true),
        (".ifle 1", false),
        (".ifgt 0", false),
        (".ifge 0", true),
        (".ifdef k", true),
        (".ifndef k", false),
        (".ifb", true),
        (".ifnb", false),
        (".ifc a, a", true),
        (".ifnc a, a", false),
        (".ifeqs \"a\", \"b\"", false),
        (".if .amdgcn.gfx_generation_number == 9", true),
        (".if 0 | .if nonsense | .endif | .elseif 1", true),
        (".if 1 | .else | .error \"no\" | .endif | .if 1 | .elseif 1", false),
    ] {
        gives_barrier(&format!("{condition} | s_barrier | .endif"), holds);
    }
}

#[test]
fn a_symbol_has_the_value_that_it_has_where_it_is_used() {
    gives_barrier(
        ".set on, 1 | s_cmp_eq_u32 on, 0 | .set on, 0 | s_cbranch_scc1 1f | s_barrier | 1:",
        true,
    );
    gives_barrier(
        "on = 0 | s_cmp_eq_u32 on, 0 | on = on + 1 | s_cbranch_scc1 1f | s_barrier | 1:",
        false,
    );
    gives_barrier(
        "s_cmp_eq_u32 later, 5 | s_cbranch_scc1 1f | s_barrier | 1: | later = 5 | later = 6",
        false,
    );
    let wait = |count: u32| {
        format!(
            "N = 1 | offset = 4 | ds_read_b32 v[N], v0 offset:offset | ds_read_b32 v2, v0 | \
             s_waitcnt lgkmcnt((N + 1) * {count} - 1) | v_mov_b32 v3, v1"
        )
    };
    expect("gfx942", 1, &wait(1), "clean");
    expect("gfx942", 1, &wait(2), "register-hazard");
}

#[test]
fn macros_and_repeats_are_expanded() {
    let maybe =
        ".macro maybe on=1, op:req | .if \\on | s_\\op\\()ier | .exitm | .endif | L\\@: | .endm";
    gives_barrier(&format!("{maybe} | maybe , barr"), true);
    gives_barrier(&format!("{maybe} | maybe op=barr, on=0 | maybe 2 - 2 barr"), false);
    gives_barrier(".macro all first, rest:vararg | \\rest | .endm | all 1, s_barrier", true);
    gives_barrier("n = 0 | .rept 3 | n = n + 1 | .endr | .if n == 3 | s_barrier | .endif", true);
    gives_barrier(".rept 0 | s_barrier | .endr", false);
    gives_barrier(".irp it, nop 0, barrier | .ifc \\it, barrier | s_\\it | .endif | .endr", true);
    gives_barrier(
        "n = 0 | .irpc d, 123 | n = 10 * n + \\d | .endr | .ifeq n - 123 | s_barrier | .endif",
        true,
    );
    gives_barrier(".altmacro | .macro m n | .ifc n, 6 | s_barrier | .endif | .endm | m %2*3", true);
    // Only with a backslash are `+` and `@` the numbers of a use.
    gives_barrier(
        ".altmacro | .macro m n | .if n + 1 == 7 | s_barrier | .endif | .endm | m 6",
        true,
    );
}

#[test]
fn comments_hide_what_they_hold() {
    gives_barrier("/* | s_barrier | */", false);
    gives_barrier("/* a ; b */ s_barrier // /* c", true);
    gives_barrier("# s_barrier", false);
}

#[test]
fn instructions_have_their_real_addresses() {
    gives_barrier(".long 0xbf8a0000", true);
    gives_barrier(".byte 0, 0 | .short 0xbf8a", true);
    // A literal, a long encoding and DPP each take two words.
    let three = "s_mov_b32 s4, 1000 | v_add_f32 v4, v0, s4 | v_mov_b32 v5, v0 row_shl:1";
    gives_barrier(&format!("s_branch 6 | {three} | s_barrier"), true);
    gives_barrier(&format!("s_branch 7 | {three} | s_barrier"), false);
    let long = "s_getpc_b64 s[4:5] | s_add_i32 s6, far, 4 | s_add_u32 s4, s4, s6 | \
        s_addc_u32 s5, s5, 0 | s_setpc_b64 s[4:5]";
    gives_barrier(&format!("{long} | s_endpgm | .p2align 6 | far: | s_barrier"), true);
    expect("gfx942", 1, "s_branch 1 | s_mov_b32 s4, 1000", "incomplete");
    expect("gfx942", 1, ".long 0xffffffff", "incomplete");
    expect("gfx942", 1, "v_frobnicate_b32 v0, v0", "incomplete");
}

#[test]
fn a_table_among_the_code_can_be_read() {
    let code = "s_getpc_b64 s[4:5] | from: | s_load_dword s6, s[4:5], table - from | \
        s_waitcnt lgkmcnt(0) | \
                s_cmp_eq_u32 s6, 7 | s_cbranch_scc0 1f | s_barrier | s_branch 1f | table: | \
                .long 7 | 1:";
    gives_barrier(code, true);
    gives_barrier(&code.replace(".long 7", ".long 8"), false);
}

#[test]
fn a_file_is_included_only_from_below_a_source_root() {
    let kernel = Kernel::new("gfx942", 2, &exchange(".include \"lib/sync.inc\" | sync"));
    kernel.scratch.write("lib/sync.inc", ".macro sync\ns_barrier\n.endm\n");
    assert_eq!(kernel.verdict(), "clean");

    let outside = crate::support::Scratch::new();
    outside.write("sync.inc", "s_barrier\n");
    let include = format!(".include \"{}\"", outside.path("sync.inc").display());
    let kernel = Kernel::new("gfx942", 2, &exchange(&include));
    assert!(kernel.error().contains("is not found below the source root"));
    assert_eq!(
        kernel.verdict_with(&["--source-root", outside.path("").to_str().unwrap()]),
        "clean"
    );
}

#[test]
fn what_cannot_be_assembled_is_refused_with_its_line() {
    for (code, problem) in [
        (".macro m | m | .endm | m", "may nest 64 deep"),
        (".rept 1 << 40 | n = 1 | .endr", "lines and 256 MiB at most"),
        (".macro m a | m \\a\\a\\a\\a | .endm | m x", "lines of 65536 bytes at most"),
        (".if unknown | .endif", "line 3, column 1: expected a number that is known here"),
        (".if 1", "line 3, column 1: this conditional has no `.endif`"),
        ("/* open", "line 3, column 1: this comment never ends"),
        (".macro m a:req | .endm | m", "line 5, column 1: the macro needs an argument for `a`"),
        (".include \"k.amdgcn\"", "twice"),
        (".org 64", "`.org` is not supported"),
    ] {
        let error = Kernel::new("gfx942", 1, code).error();
        assert!(error.contains(problem), "{code}: {error}");
    }
}
