//! Input past a limit gets one short message that states the limit.

use std::fs::{self, File};

use crate::support::{CLEAN, Scratch, sample};

const MIB: usize = 1 << 20;
const PTX: &str = ".version 8.0\n.target sm_90\n.entry k() {\n.reg .b32 r;\n";
const AMDGCN: &str = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"\n";

/// Writes a file that starts with `start` and goes on with zeros, which take no room on the disk.
fn write_long(scratch: &Scratch, start: &[u8], bytes: usize) {
    let file = File::options().write(true).open(scratch.write("long", start).path("long")).unwrap();
    file.set_len(bytes as u64).unwrap();
}

#[test]
fn a_large_file_of_any_kind_is_refused() {
    let scratch = Scratch::with_stored();
    scratch.write("t", CLEAN);
    let stored = |name| fs::read(scratch.path(name)).unwrap();
    let table = fs::read(sample("profiles/stats.csv")).unwrap();
    for (start, arguments, mebibytes) in [
        (PTX.into(), &["long"][..], 64),
        (AMDGCN.into(), &["long"], 64),
        (stored("dump.v1.bin"), &["long"], 4096),
        (stored("tensix.v1.launch.json"), &["long"], 16),
        (table, &["long"], 1024),
        (vec![], &["gpu.v1.ptx", "--launch", "long"], 16),
        (vec![], &["collect", "dump.v1.bin", "--manifest", "long"], 64),
        (vec![], &["t", "--config", "long"], 4),
        (vec![], &["t", "--baseline", "long"], 4),
    ] {
        write_long(&scratch, &start, mebibytes * MIB + 1);
        scratch
            .run(arguments)
            .refuses(&format!("long: the file is too large; the limit is {mebibytes} MiB"));
    }
}

#[test]
fn a_long_line_is_refused_before_the_rest_is_read() {
    let scratch = Scratch::new();
    for start in [CLEAN.into(), fs::read_to_string(sample("profiles/stats.csv")).unwrap()] {
        write_long(&scratch, start.as_bytes(), 1000 * MIB);
        scratch.run(&["long"]).refuses(&format!(
            "line {}, column 1: the line is too long",
            start.lines().count() + 1
        ));
    }
}

#[test]
fn a_zstd_frame_may_not_ask_for_a_large_window() {
    let frame = [0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, 1, 0, 0];
    Scratch::new()
        .write("run.trace.zst", frame)
        .run(&["run.trace.zst"])
        .refuses("the limit is 128 MiB");
}

#[test]
fn deep_or_endless_text_is_refused() {
    let scratch = Scratch::new();
    let labels: String = (0..=MIB).map(|number| format!("l{number}:")).collect();
    let row = |address: u64| format!("{address:08x}: 0000 0000 0000 0000\n");
    let stars: String = (1..6).map(|number| format!("*\n{}", row(number << 28))).collect();
    let cores: String = (0..3000)
        .map(|x| format!(",{{\"proc\":\"B\",\"sx\":{x},\"sy\":0,\"timestamp\":0,\"type\":\"\"}}"))
        .collect();
    for (text, words) in [
        (format!("{PTX}mov.u32 r, {}", "a[".repeat(MIB)), "expected a whole number"),
        (format!("{PTX}add{};", ".a".repeat(MIB)), "too many qualifiers"),
        (format!("{PTX}add {}", "r,".repeat(MIB)), "too many statements and operands"),
        (format!("{AMDGCN}{labels}"), "1048576 labels at most"),
        (format!("{AMDGCN}.amdgpu_metadata{}", "\n".repeat(MIB + 9)), "1048576 lines at most"),
        (format!("00000000: 5452 4143 4542 5546\n{}{stars}", row(8)), "`*` stands for too much"),
        ("group\n".repeat(MIB + 1), "line 1048577, column 1: too many `group` lines"),
        (format!("[{}]", &cores[1..]), "too many cores; the limit is 2048"),
    ] {
        scratch.write("input", text).run(&["input"]).refuses(words);
    }
}

#[test]
fn a_launch_file_is_measured_before_it_is_built() {
    let scratch = Scratch::with_stored();
    for (text, words) in [
        (r#"{"args": [{"values": [{}]}]}"#.into(), "column 23: invalid type: map"),
        (format!("{{\"args\": {}", "[".repeat(MIB)), "column 35: nested too deeply"),
        (format!("{{\"grid\": [{}", "1,".repeat(2 * MIB)), "too many values"),
        (format!("{{\"{}\": 1}}", "k".repeat(MIB)), "kk ... kk"),
    ] {
        scratch.write("gpu.v1.launch.json", text).run(&["gpu.v1.ptx"]).refuses(words);
    }
}

#[test]
fn a_recording_that_would_fill_the_memory_is_refused() {
    let scratch = Scratch::new();
    let header = b"TTHOST\r\n\x01\0\0\0\0\0\0\0";
    let write = |bytes: u32, address: u64| {
        [&[1, 0, 0, 0], &bytes.to_le_bytes()[..], &address.to_le_bytes()].concat()
    };
    write_long(&scratch, &[header, &write(u32::MAX, 0)[..]].concat(), 64);
    scratch.run(&["long"]).refuses("the limit is 2048 MiB");
    write_long(&scratch, header, 512 * MIB);
    scratch.run(&["long"]).refuses("too many records");
    let to_every_tile =
        [write(8, 0x1_1FC0_0000), (0x200_0FFF_u64 << 16).to_le_bytes().into()].concat();
    let multicasts = [header, &to_every_tile[..], &write(0, 1 << 32).repeat(MIB / 8)].concat();
    scratch
        .write("long", multicasts)
        .run(&["long"])
        .refuses("too often; the limit is 4194304 times");
}

#[test]
fn the_step_limit_also_ends_the_dry_run_of_a_kernel_that_polls() {
    let code = "v_mov_b32 v1, 0\nagain:\nv_add_u32 v0, 1, v0\nds_wrxchg_rtn_b32 v2, v1, \
        v0\ns_branch again";
    let kernel = format!("{AMDGCN}k:\n{code}\n.amdhsa_kernel k\n.end_amdhsa_kernel\n");
    let ran =
        Scratch::new().write("k.s", kernel).run(&["k.s", "--block", "1", "--step-limit", "5000"]);
    ran.exits(3).prints("step limit of 5000");
}

#[test]
fn a_text_trace_has_no_limit_on_its_lines() {
    let scratch = Scratch::new();
    // These take more than the sites that a group may have, unless the later ones share some.
    let steps = "a write m 0:4\na read m 4:4\n".repeat(MIB / 2 + 1);
    scratch.write("long.trace.txt", format!("agent a,b\nmemory m\n{steps}b write m 4:4\n"));
    scratch.run(&["collect", "long.trace.txt", "-o", "run.trace.zst"]).exits(0);
    let report = scratch.run(&["run.trace.zst"]).exits(1).stdout;
    assert!(report.contains("1,048,581 events") && report.contains(":1048581:"), "{report}");

    scratch.write("bomb.trace.txt", "agent a\nrepeat 1000000000\na fence\nend");
    scratch.run(&["bomb.trace.txt"]).refuses("line 2, column 1: lists and `repeat` blocks expand");
}
