use super::*;

/// It swaps the two arguments, so a kernel shows whether it was read. It starts at line 13.
const METADATA: &str = "\t.amdgpu_metadata
---
amdhsa.kernels:
  - .agpr_count:     0
    .args:
      - .name:           !str n
        .offset:         8
        .size:           8
        .type_name:      'float*'
        .value_kind:     global_buffer
      - .name:           !str null
        .offset:         0
        .size:           8
        .value_kind:     global_buffer
    .name:           k
    .reqd_workgroup_size:
      - 64
      - 1
      - 1
amdhsa.printf:
  - '1:1:4:a; // b'
amdhsa.version:
  - 1
  - 2
...

\t.end_amdgpu_metadata
";

/// Reads LDS at the first word of the buffer whose pointer comes first.
fn with_metadata(metadata: &str) -> Result<Kernel, Error> {
    let code = "s_load_dwordx2 s[4:5], s[0:1], 0 | s_waitcnt 0 | s_load_dword s4, s[4:5], 0";
    let read = "s_waitcnt 0\nv_mov_b32 v1, s4\nds_read_u8 v1, v1\ns_endpgm";
    let text = text("gfx942", code).replace("s_endpgm", read);
    load(&(text + metadata), 64)
}

#[track_caller]
fn assert_read(metadata: &str) {
    let trace = Trace::of(&with_metadata(metadata).unwrap(), &Run::default());
    assert_eq!(addresses(trace.accesses(0)[0])[0], 10);
}

fn with_tabs(metadata: &str, width: usize) -> String {
    let indent = |line: &str| {
        let tabs = (line.len() - line.trim_start_matches(' ').len()) / width;
        format!("{}{}\n", "\t".repeat(tabs), &line[tabs * width..])
    };
    metadata.lines().map(indent).collect()
}

#[test]
fn it_is_read_as_llvm_prints_it_and_as_people_leave_it() {
    assert_read(METADATA);
    [8, 4, 2].into_iter().for_each(|width| assert_read(&with_tabs(METADATA, width)));
    assert_read(&METADATA.replace(' ', "\t"));
    assert_read(&METADATA.replace('\n', "\r\n   "));
    assert_read(&METADATA.replace("8\n", "'8' ; bytes\n// size\n"));
    assert_read(&METADATA.replace("    .args", "    .agpr_count: 4\n    .args"));
}

#[test]
fn an_empty_block_is_no_metadata() {
    for body in ["", "---\n...\n", "amdhsa.kernels: []\n", "amdhsa.kernels:\n"] {
        let loaded = with_metadata(&format!(".amdgpu_metadata\n{body}.end_amdgpu_metadata"));
        assert_eq!(loaded.err(), None, "{body}");
    }
}

#[test]
fn a_library_of_kernels_is_read() {
    let arguments = "      - {.offset: 0, .size: 8}\n".repeat(20);
    let others = format!("  - .name: other\n    .args:\n{arguments}").repeat(3000);
    assert_read(&METADATA.replace("amdhsa.printf", &(others + "amdhsa.printf")));
}

#[test]
fn a_bad_offset_is_an_error_at_its_line() {
    for offset in ["eight", "-8", "8.5", "4294967296"] {
        let metadata = METADATA.replace(".offset:         8", &format!(".offset: {offset}"));
        for metadata in [with_tabs(&metadata, 4), metadata] {
            let error = with_metadata(&metadata).err().unwrap();
            assert_eq!(error.line, Some(19), "{error}");
            assert!(error.message.starts_with("in the metadata: "), "{error}");
        }
    }
}

#[test]
fn a_launch_must_fit_it() {
    let one_argument = METADATA.replace("global_buffer\n    .name", "hidden_none\n    .name");
    let error = with_metadata(&one_argument).err().unwrap();
    assert!(error.message.contains("`args` has 2 entries, but `k` takes 1"), "{error}");
}
