//! Accepted findings, and inputs that must fail.

use std::fs;

use crate::support::{CLEAN, LOSSY, RACE, Ran, Scratch, findings};

fn check(scratch: &Scratch, input: &str) -> Ran {
    scratch.run(&[input, "--baseline", "ci/baseline.toml"])
}

fn accept(scratch: &Scratch, input: &str) {
    scratch.run(&[input, "--baseline", "ci/baseline.toml", "--accept", "known upstream"]).exits(0);
}

#[test]
fn an_entry_survives_moved_lines_renamed_registers_and_other_schedules() {
    let scratch = Scratch::with_kernel();
    accept(&scratch, "gemm.amdgcn");
    let kernel = scratch.read("gemm.amdgcn").replace(".LBB0_0:", ".LBB0_0:\n\ts_nop 0\n\ts_nop 0");
    scratch.write("gemm.amdgcn", format!("; a\n; b\n{}", kernel.replace("s17", "s99")));
    assert!(
        !check(&scratch, "gemm.amdgcn").exits(0).prints("known upstream").stdout.contains("stale")
    );
    scratch
        .run(&["gemm.amdgcn", "--baseline", "ci/baseline.toml", "--schedule", "random3"])
        .exits(0);
}

#[test]
fn a_second_race_in_the_same_kernel_fails() {
    let scratch = Scratch::with_kernel();
    accept(&scratch, "gemm.amdgcn");
    // The first barrier of the kernel guards the first tile.
    scratch.write("gemm.amdgcn", scratch.read("gemm.amdgcn").replacen("s_barrier", "s_nop 0", 1));
    check(&scratch, "gemm.amdgcn").exits(1);
}

#[test]
fn findings_that_share_a_fingerprint_are_counted() {
    let scratch = Scratch::new();
    let round = "all meet bar\na write lds 0..4\nb read lds 0..4\n";
    let trace = |rounds| {
        format!("agent a,b\nmemory lds\nbarrier bar\n{}all meet bar\n", round.repeat(rounds))
    };
    accept(scratch.write("t", trace(2)), "t");
    assert!(scratch.read("ci/baseline.toml").contains("count = 2"));
    let report = scratch.write("t", trace(3)).json(&["t", "--baseline", "ci/baseline.toml"], 1);
    assert_eq!(findings(&report).iter().filter(|finding| finding["accepted"].is_null()).count(), 1);
    check(scratch.write("t", trace(1)), "t").exits(0).prints("stale: the baseline accepts 2");
}

#[test]
fn an_entry_covers_its_own_input_and_follows_a_renamed_kernel() {
    let scratch = Scratch::new();
    let trace = format!("header kernel=gemm\n{RACE}");
    accept(scratch.write("old", &trace), "old");
    check(scratch.write("new", &trace), "new").exits(1).prints("for another input");
    fs::remove_file(scratch.path("old")).unwrap();
    check(&scratch, "new").exits(0);
}

#[test]
fn an_entry_is_stale_only_where_the_run_could_have_seen_it() {
    let scratch = Scratch::new();
    accept(scratch.write("t", RACE).write("other", CLEAN), "t");
    assert!(!check(&scratch, "other").exits(0).stdout.contains("stale"));
    assert!(!check(scratch.write("t", LOSSY), "t").exits(3).stdout.contains("stale"));
    check(scratch.write("t", CLEAN), "t").exits(0).prints("stale: ");
}

#[test]
fn accepting_keeps_what_the_file_already_says() {
    let scratch = Scratch::new();
    scratch
        .write("ci/baseline.toml", "\u{feff}# Ask before adding.\r\nversion = 1")
        .write("a", RACE)
        .write("b", RACE);
    accept(&scratch, "a");
    accept(&scratch, ".");
    let text = scratch.read("ci/baseline.toml");
    assert!(
        text.starts_with("# Ask before adding.") && text.matches("[[accept]]").count() == 2,
        "{text}"
    );
    check(&scratch, ".").exits(0);
}

#[test]
fn an_input_that_must_fail_passes_only_while_it_does() {
    let scratch = Scratch::new();
    scratch.write(
        "ci/baseline.toml",
        "version = 1\n[[must-fail]]\ninput = '../t'\nreason = 'the reproducer'\n",
    );
    check(scratch.write("t", RACE), "t").exits(0).prints("must fail: the reproducer");
    check(scratch.write("t", CLEAN), "t").exits(1).prints("no error was found");
    scratch.write("ci/baseline.toml", scratch.read("ci/baseline.toml") + "kind = 'bad-init'");
    check(scratch.write("t", RACE), "t").exits(1).prints("no bad-init error");
}

#[test]
fn a_malformed_baseline_is_an_error() {
    let scratch = Scratch::new();
    check(scratch.write("t", CLEAN), "t").refuses("ci/baseline.toml: No such file");
    for (text, words) in [
        ("version = 2", "this release reads version 1"),
        ("version = 1\n[[accept]]\nfingerprint = 'f'", "line 2, column 1: missing field `reason`"),
        (
            "version = 1\n[[accept]]\nfingerprint = 'f'\nreason = ' '",
            "line 4, column 10: the reason is empty",
        ),
        ("version = 1\n[[accept]]\nfingreprint = 'f'", "the nearest is `fingerprint`"),
        ("version = 1\n[[accept", "line 2"),
    ] {
        check(scratch.write("ci/baseline.toml", text), "t").refuses(words);
    }
}

/// A kernel whose threads store to, and load from, the arrays `s` and `u`, in this order.
/// `S`, `U` store, `s`, `u` load, `|` is a barrier and `.` a line that does nothing.
fn write_kernel(scratch: &Scratch, steps: &str, info: LineInfo) {
    let mut ptx = String::from(
        ".version 8.0\n.target sm_80\n.address_size 64\n.file 1 \"k.cu\"\n\
         .visible .entry k() .reqntid 64 {\n.reg .b32 %r<8>;\n\
         .shared .align 4 .b8 s[256];\n.shared .align 4 .b8 u[256];\nmov.u32 %r0, %tid.x;\n\
         mov.u32 %r1, s;\nmad.lo.u32 %r1, %r0, 4, %r1;\nxor.b32 %r2, %r1, 128;\n\
         mov.u32 %r3, u;\nmad.lo.u32 %r3, %r0, 4, %r3;\nxor.b32 %r4, %r3, 128;\n",
    );
    let mut source = String::new();
    for (step, line) in steps.chars().zip(1..) {
        let (code, instruction) = match step {
            'S' => ("s[t] = t;", "st.shared.u32 [%r1], %r0;"),
            's' => ("v += s[t ^ 32];", "ld.shared.u32 %r5, [%r2];"),
            'U' => ("u[t] = t;", "st.shared.u32 [%r3], %r0;"),
            'u' => ("v += u[t ^ 32];", "ld.shared.u32 %r6, [%r4];"),
            '|' => ("__syncthreads();", "bar.sync 0;"),
            _ => ("", "mov.u32 %r7, 0;"),
        };
        if info != LineInfo::None {
            ptx += &format!(".loc 1 {line} 0\n");
        }
        ptx += &format!("{instruction}\n");
        source += &format!("{code}\n");
    }
    scratch.write("k.ptx", ptx + "ret;\n}\n");
    scratch.write(if info == LineInfo::Source { "k.cu" } else { "unused" }, source);
}

#[derive(Clone, Copy, PartialEq)]
enum LineInfo {
    None,
    Numbers,
    Source,
}

#[test]
fn an_entry_hides_only_the_race_that_was_accepted() {
    for info in [LineInfo::None, LineInfo::Numbers, LineInfo::Source] {
        let scratch = Scratch::new();
        let after = |steps| {
            write_kernel(&scratch, steps, info);
            check(&scratch, "k.ptx")
        };
        write_kernel(&scratch, "Ss|U|u", info);
        accept(&scratch, "k.ptx");
        assert!(!after("...S..s|U|u").exits(0).stdout.contains("stale"));
        // A race on the other array merges into the accepted finding.
        after("SUsu").exits(1).prints("for other sites");
        // So does a copy of the racing line.
        after("Sss|U|u").exits(1);
        // The race is repaired, and one with its fingerprint is added.
        after("S|s|Uu").exits(1).prints("stale: ");
    }
}

#[test]
fn an_entry_holds_where_the_source_is_missing_or_newer_than_the_kernel() {
    let scratch = Scratch::new();
    write_kernel(&scratch, "Ss", LineInfo::Source);
    accept(&scratch, "k.ptx");
    check(scratch.write("k.cu", format!("int a;\n{}", scratch.read("k.cu"))), "k.ptx").exits(0);
    fs::remove_file(scratch.path("k.cu")).unwrap();
    check(&scratch, "k.ptx").exits(0);
}

#[test]
fn races_past_the_cap_are_never_accepted() {
    let scratch = Scratch::new();
    let trace = |races: u32| {
        let race = |it| format!("a write m {0}:4\nb read m {0}:4\nall meet x\n", 4 * it);
        format!("agent a,b\nmemory m\nbarrier x\n{}", String::from_iter((0..races).map(race)))
    };
    let accepting = ["t", "--baseline", "ci/baseline.toml", "--accept", "old"];
    scratch.write("t", trace(300)).run(&accepting).exits(1).prints("no baseline accepts this");
    check(scratch.write("t", trace(600)), "t").exits(1);

    let fingerprint = findings(&scratch.json(&["t"], 1))[0]["fingerprint"].clone();
    let entry = format!("[[accept]]\nfingerprint = {fingerprint}\ncount = 999\nreason = 'old'");
    check(scratch.write("ci/baseline.toml", format!("version = 1\n{entry}")), "t").exits(1);
}

#[test]
fn an_input_that_must_fail_and_is_gone_fails_the_run() {
    let scratch = Scratch::new();
    let entry = "version = 1\n[[must-fail]]\ninput = '../runs/hang'\nreason = 'the reproducer'\n";
    scratch.write("ci/baseline.toml", entry).write("runs/t", CLEAN);
    check(&scratch, "runs").exits(1).prints("runs/hang: findings").prints("it is gone");
}

#[test]
fn a_stored_baseline_with_extents_still_accepts() {
    let scratch = Scratch::with_stored();
    let arguments = ["run.v1.trace.txt", "--baseline", "baseline.v1.covers.toml"];
    assert!(!scratch.run(&arguments).exits(0).prints("accepted: ").stdout.contains("stale"));
}

#[test]
fn entries_that_hold_a_race_s_former_kind_still_match_it() {
    // The consumer frees the slot before it reads it.
    let trace = "agent producer,consumer\nmemory lds\n\
                 semaphore full max=1\nsemaphore free value=1 max=1\nrepeat 4\n\
                 producer wait free\nproducer get free\nproducer write lds 0:64\n\
                 producer post full\nconsumer wait full\nconsumer get full\n\
                 consumer post free\nconsumer read lds 0:64\nend\n";
    let scratch = Scratch::new();
    scratch.write("t", trace);
    for table in ["[[accept]]\nfingerprint = 'e92186027036576a'", "[[must-fail]]"] {
        let entry = format!("{table}\ninput = '../t'\nkind = 'read-after-write'\nreason = 'old'");
        scratch.write("ci/baseline.toml", format!("version = 1\n{entry}"));
        assert!(!check(&scratch, "t").exits(0).prints("accepted: ").stdout.contains("stale"));
    }
}
