//! What a launch file can state, and what is inferred or left unknown where it states nothing.

use serde_json::{Value, json};

use crate::support::{Scratch, each, findings, items};

pub const HEAD: &str = ".version 8.0 .target sm_90 .address_size 64\n";
const REGISTERS: &str = ".reg .b32 t, r, s; .reg .b64 a, b; .reg .pred p; mov.u32 t, %tid.x;";

/// Every thread writes the word whose index is a sum of all that the launch gives.
const SUM: &str = "
.const .u32 table[4];
.global .u32 _ZN2ns4modeE;
.global .u64 pointer;
.global .u32 preset = 64;
.entry sum(.param .u32 count, .param .align 8 .b8 params[32], .param .u64 unused) {
    .reg .b32 total, part; .reg .b64 a;
    .shared .align 4 .b8 words[1024];
    ld.param.u32 total, [count];
    ld.param.u32 part, [params];       add.u32 total, total, part;
    ld.param.u64 a, [params+16];
    ld.global.u32 part, [a+4];         add.u32 total, total, part;
    ld.const.u32 part, [table+12];     add.u32 total, total, part;
    ld.global.u32 part, [_ZN2ns4modeE]; add.u32 total, total, part;
    ld.global.u64 a, [pointer];
    ld.global.u32 part, [a];           add.u32 total, total, part;
    ld.global.u32 part, [preset];      add.u32 total, total, part;
    mov.u32 part, words;
    mad.lo.u32 total, total, 4, part;
    mov.u32 part, %tid.x;
    st.shared.u32 [total], part;
    ret;
}";

fn with_ptx(declarations: &str, parameters: &str, body: &str) -> Scratch {
    let scratch = Scratch::new();
    let entry = format!(
        ".entry k({parameters}) {{ .shared .align 4 .b8 tile[1024]; {REGISTERS}\n{body}\nret; }}"
    );
    scratch.write("k.ptx", format!("{HEAD}{declarations}\n{entry}"));
    scratch
}

fn with_sum() -> Scratch {
    let scratch = Scratch::with_stored();
    scratch.write("sum.ptx", format!("{HEAD}{SUM}"));
    scratch
}

/// The word that each launch races on.
fn sums(report: &Value) -> Vec<u64> {
    let start = |input: &Value| input["findings"][0]["bytes"]["ranges"][0][0].as_u64().unwrap();
    items(&report["inputs"]).iter().map(|input| start(input) / 4).collect()
}

/// `arguments` has the metadata of each, and `data` follows the code.
pub fn amdgcn(code: &str, descriptor: &str, arguments: &[&str], data: &str) -> String {
    let code = code.replace(" | ", "\n");
    let arguments = Vec::from_iter(arguments.iter().map(|it| format!("{{{it}}}"))).join(", ");
    format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"\nk:\n{code}\ns_endpgm\n\
         .amdhsa_kernel k\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n\
         .amdhsa_group_segment_fixed_size 512\n{descriptor}\n.end_amdhsa_kernel\n{data}\n\
         .amdgpu_metadata\namdhsa.kernels:\n  - .name: k\n    .args: [{arguments}]\n\
         .end_amdgpu_metadata\n"
    )
}

fn template(scratch: &Scratch, kernel: &str) -> Value {
    scratch.run(&["launch-file", kernel]).exits(0).json()
}

#[test]
fn the_stored_list_passes_fields_symbols_and_arguments_by_name() {
    let report = with_sum().json(&["sum.ptx", "--launch", "gpu.v2.json"], 1);
    assert_eq!(sums(&report), [127, 7]);
    assert_eq!(each(items(&report["inputs"]), "config"), ["an object", "named entries"]);
    let assumed = report["inputs"][0]["assumptions"].to_string();
    assert!(assumed.contains("each pointer has its own buffer"), "{assumed}");
    assert!(assumed.contains("the variable `preset` has its initial value"), "{assumed}");
}

#[test]
fn a_printed_launch_file_says_what_its_source_said() {
    let scratch = with_sum();
    let printed = scratch.run(&["launch-file", "sum.ptx", "--launch", "gpu.v2.json"]).exits(0);
    scratch.write("sum.launch.json", printed.stdout);
    assert_eq!(sums(&scratch.json(&["sum.ptx"], 1)), [127, 7]);

    scratch.run(&["instrument", "sum.ptx", "--launch-number", "1"]).exits(0);
    assert_eq!(sums(&scratch.json(&["traced.ptx"], 1)), [127]);
    scratch.run(&["record", "sum.ptx", "--launch-number", "1"]).refuses("`params` is a structure");
}

#[test]
fn a_launch_file_to_fill_in_lists_everything_and_is_valid() {
    let scratch = with_sum();
    // A shell has emptied the file before the command runs.
    scratch.write("sum.launch.json", "");
    let printed = template(&scratch, "sum.ptx");
    assert_eq!(each(items(&printed["args"]), "type"), ["u32", "struct", "ptr"]);
    let symbols = json!({"table": {"bytes": 16}, "_ZN2ns4modeE": {"bytes": 4},
        "pointer": {"bytes": 8}, "preset": null});
    assert_eq!(printed["symbols"], symbols);
    scratch.write("sum.launch.json", printed.to_string());
    scratch.run(&["sum.ptx"]).exits(3).prints("`trace-analyze launch-file` printed");
    scratch.run(&["launch-file", "run.v1.trace.txt"]).refuses("takes PTX or AMDGCN");
}

#[test]
fn a_fault_in_the_new_keys_is_named_at_its_place() {
    let scratch = with_sum();
    let stored = scratch.read("gpu.v2.json");
    for (from, to, words) in [
        ("\"count\": 1", "\"cuont\": 1", "line 7, column 7: `sum` has no parameter `cuont`; the"),
        ("\"count\": 1", "\"count\": 1, \"0\": 2", "the parameter `0` is given twice"),
        ("\"count\": 1", "\"unused\": 1", "line 7, column 7: `unused`: it is not a scalar"),
        ("\"name\": \"count\"", "\"name\": \"n\"", "takes 3, and has no parameter `n`"),
        ("\"bytes\": 32", "\"bytes\": 40", "line 8, column 7: `params` has 40 bytes"),
        ("\"bytes\": 32", "\"bytes\": 20", "offset 8: it ends at 24, past the 20 bytes"),
        ("\"offset\": 0, \"type\": \"i32\"", "\"offset\": 18, \"type\": \"i32\"", "16 and 18 over"),
        ("\"offset\": 0, ", "", "a field has no `offset`"),
        ("\"fields\"", "\"feilds\"", "the nearest is `fields`"),
        ("\"table\"", "\"tabel\"", "line 16, column 7: the kernel's file has no variable `tabel`"),
        ("[0], \"fill\"", "[0, 0, 0, 0, 0], \"fill\"", "given 20 bytes, but the variable has 16"),
        ("\"preset\": null", "\"mode\": {}", "`_ZN2ns4modeE` is given twice"),
        (&stored, "[]", "the list holds no launch"),
    ] {
        scratch.write("sum.launch.json", stored.replacen(from, to, 1));
        let report = scratch.run(&["sum.ptx", "--format", "json"]).json();
        let mut errors = items(&report["inputs"]).iter().filter_map(|it| it["error"].as_str());
        assert!(errors.any(|error| error.contains(words)), "no `{words}` in {report}");
    }
}

#[test]
fn a_structure_needs_no_launch_file_until_it_steers() {
    let parameter = ".param .align 8 .b8 params[16]";
    let stores = "ld.param.u64 a, [params+8]; ld.param.u32 r, [params]; st.global.u32 [a], r;";
    with_ptx("", parameter, &format!("{stores} bar.sync 0;")).run(&["k.ptx"]).exits(0);
    with_ptx("", parameter, &format!("{stores} st.shared.u32 [r], t;"))
        .run(&["k.ptx"])
        .exits(3)
        .prints("unknown bytes of `params`; give its `fields`");
}

/// The threads exchange words, with a barrier only if `r` is 0.
const RACES_UNLESS_ZERO: &str = "mov.u32 s, tile; mad.lo.u32 s, t, 4, s; st.shared.u32 [s], t;
    setp.eq.u32 p, r, 0; @p bar.sync 0; xor.b32 s, s, 128; ld.shared.u32 r, [s];";

#[test]
fn a_variable_that_the_host_may_set_is_not_taken_for_zero() {
    for space in ["global", "const"] {
        let body = format!("ld.{space}.u32 r, [mode]; {RACES_UNLESS_ZERO}");
        let scratch = with_ptx(&format!(".{space} .u32 mode;"), "", &body);
        scratch.run(&["k.ptx"]).exits(3).prints("variable `mode`").prints("under `symbols`");
        for value in [0, 1] {
            let launch = json!({"symbols": {"mode": {"element": "i32", "values": [value]}}});
            scratch.write("k.launch.json", launch.to_string()).run(&["k.ptx"]).exits(value);
        }
    }
}

#[test]
fn state_that_kernels_keep_starts_as_zero_and_is_listed() {
    for (symbol, name, more) in [
        ("lock", "lock", "bar.sync 0; red.global.add.u32 [lock], 0;"),
        ("_ZZ1kvE5calls", "calls", ""),
        ("_ZN4cuda5stateE", "state", ""),
    ] {
        let body = format!("ld.global.u32 r, [{symbol}]; {RACES_UNLESS_ZERO} {more}");
        let scratch = with_ptx(&format!(".global .u32 {symbol};"), "", &body);
        scratch.run(&["k.ptx"]).exits(0).prints(&format!("`{name}` starts as zero"));
    }
}

#[test]
fn amdgcn_takes_symbols_and_fields() {
    let code = "s_load_dwordx2 s[4:5], s[0:1], 8 | s_getpc_b64 s[2:3] \
        | s_add_u32 s2, s2, step@rel32@lo+4 | s_addc_u32 s3, s3, step@rel32@hi+12 \
        | s_load_dword s2, s[2:3], 0 | s_waitcnt 0 | s_load_dword s4, s[4:5], 0 | s_waitcnt 0 \
        | v_mul_lo_u32 v1, v0, s2 | v_add_u32 v1, s4, v1 | ds_write_b32 v1, v0";
    let structure = ".name: params, .offset: 0, .size: 16, .value_kind: by_value";
    for section in [".bss", ".rodata"] {
        let data = format!(".section {section}\nother: .zero 4\nstep: .zero 4\n.size step, 4");
        let scratch = Scratch::new();
        scratch.write("k.s", amdgcn(code, "", &[structure], &data));
        let run = |launch: Value| {
            scratch.write("k.launch.json", launch.to_string()).run(&["k.s", "--block", "128"])
        };
        let args = json!([{"type": "struct", "bytes": 16,
            "fields": [{"offset": 8, "type": "ptr", "bytes": 4, "fill": "zero"}]}]);
        let symbols = |step: u32| json!({"step": {"type": "u32", "value": step}});
        run(json!({"args": args})).exits(3).prints("the variable `step`");
        run(json!({"symbols": symbols(4)})).exits(3).prints("unknown bytes of `params`");
        run(json!({"args": args, "symbols": symbols(4)})).exits(0);
        run(json!({"args": args, "symbols": symbols(0)})).exits(1);
    }
}

#[test]
fn a_kernel_that_reads_two_axes_gets_a_flat_block() {
    let transpose = "mov.u32 r, %tid.y; mad.lo.u32 s, r, 16, t; shl.b32 s, s, 2;
        st.shared.u32 [s], t; bar.sync 0; mad.lo.u32 s, t, 16, r; mov.u32 r, tile;
        mad.lo.u32 s, s, 4, r; ld.shared.u32 r, [s];";
    with_ptx("", "", transpose).run(&["k.ptx"]).exits(0).prints("a block of 16 x 16 threads");
    let ranks = with_ptx("", "", "mov.u32 r, %tid.y; mov.u32 s, %tid.z;");
    assert_eq!(template(&ranks, "k.ptx")["block"], json!([256, 1, 1]));
    ranks.write("k.s", amdgcn("s_barrier", ".amdhsa_system_vgpr_workitem_id 1", &[], ""));
    assert_eq!(template(&ranks, "k.s")["block"], json!([16, 16, 1]));
}

#[test]
fn a_count_is_told_from_a_pointer_by_its_use() {
    let base = "ld.param.u64 b, [base]; cvta.to.global.u64 b, b;";
    for (uses, kind) in [
        ("setp.lt.u64 p, b, a;", "u64"),
        ("add.s64 a, a, -1; shl.b64 a, a, 2; ld.global.u32 r, [b];", "u64"),
        (".reg .b64 c; mad.lo.s64 c, a, 4, b; ld.global.u32 r, [c];", "u64"),
        (".reg .b64 c; add.s64 c, b, a; ld.global.u8 r, [c];", "u64"),
        (".reg .b64 c; add.s64 c, a, 4; setp.lt.u64 p, c, b; ld.u32 r, [c];", "ptr"),
        ("setp.eq.u64 p, a, 0;", "ptr"),
        ("st.global.u64 [b], a;", "ptr"),
        ("cvt.u32.u64 r, a; ld.global.u32 r, [a];", "ptr"),
    ] {
        let body = format!("{base} ld.param.u64 a, [x]; {uses}");
        let scratch = with_ptx("", ".param .u64 base, .param .u64 x", &body);
        let printed = template(&scratch, "k.ptx");
        assert_eq!(each(items(&printed["args"]), "type"), ["ptr", kind], "{uses}");
    }
}

#[test]
fn amdgcn_floats_are_told_by_their_use() {
    let code = "s_load_dwordx4 s[4:7], s[0:1], 0 | s_waitcnt 0 | v_mov_b32 v1, s4 \
        | v_mul_f32_e32 v2, v1, v0 | v_cvt_f32_i32_e32 v2, s5 | v_add_f64 v[2:3], s[6:7], 1.0";
    let by_value =
        |(offset, size)| format!(".offset: {offset}, .size: {size}, .value_kind: by_value");
    let arguments = [(0, 4), (4, 4), (8, 8)].map(by_value);
    let scratch = Scratch::new();
    scratch.write("k.s", amdgcn(code, "", &arguments.each_ref().map(String::as_str), ""));
    assert_eq!(each(items(&template(&scratch, "k.s")["args"]), "type"), ["fp32", "u32", "fp64"]);
}

#[test]
fn an_overrun_of_static_lds_is_not_hidden_by_assumed_dynamic_lds() {
    let code = "v_lshlrev_b32 v1, 2, v0 | ds_write_b32 v1, v0";
    let scratch = Scratch::new();
    scratch.write("k.s", amdgcn(code, "", &[], ""));
    let report = scratch.json(&["k.s", "--block", "256"], 3);
    assert_eq!(each(findings(&report), "kind"), ["out-of-bounds"]);
    assert!(report["inputs"][0]["incomplete"].to_string().contains("--shared-bytes"), "{report}");
    scratch.run(&["k.s", "--block", "256", "--shared-bytes", "0"]).exits(1);
    scratch.run(&["k.s", "--block", "128"]).exits(0);

    let dynamic = ".offset: 0, .size: 4, .value_kind: hidden_dynamic_lds_size";
    scratch.write("k.s", amdgcn(code, "", &[dynamic], "")).run(&["k.s", "--block", "256"]).exits(0);
}

#[test]
fn malloc_gives_fresh_memory_of_unknown_contents() {
    let declarations = ".extern .func (.param .b64 result) malloc(.param .b64 size);
        .extern .func free(.param .b64 pointer);";
    let program = |size: u64, uses: &str| {
        let body = format!(
            "{{ .param .b64 size; .param .b64 result; st.param.b64 [size], {size};
                call.uni (result), malloc, (size); ld.param.b64 a, [result]; }}
             {uses} ld.u32 r, [a]; mov.u32 s, tile; mad.lo.u32 s, r, 4, s; st.shared.u32 [s], t;
             {{ .param .b64 pointer; st.param.b64 [pointer], a; call.uni free, (pointer); }}"
        );
        with_ptx(declarations, "", &body).run(&["k.ptx", "--block", "64"])
    };
    // If two threads shared an address, they would read back one index and race.
    program(4, "st.u32 [a], t; bar.sync 0;").exits(0).prints("`malloc` never fails");
    program(4, "").exits(3).prints("unknown memory from `malloc`");
    program(1 << 35, "").exits(3).prints("over 64 GiB");
}
