//! Source lines are quoted only from below a root.

use std::fs;

use serde_json::{Value, json};

use crate::support::{RACY_PTX, Ran, Scratch, findings, sample};

const SECRET: &str = "password = 'hunter2'\n";

/// A checkout `repo` with a kernel in `repo/build` that names `source`, and a secret outside it.
fn checkout(source: &str) -> Scratch {
    let scratch = Scratch::new();
    let source = source.replace("SCRATCH/", scratch.path("").to_str().unwrap());
    scratch
        .write("repo/.git/HEAD", "")
        .write("repo/build/k.ptx", RACY_PTX.replace("k.cu", &source))
        .write("repo/src/k.cu", "tile[t] = t;\nsum = tile[63 - t];\n")
        .write("home/secret.py", SECRET.repeat(40));
    scratch
}

fn run_in(scratch: &Scratch, folder: &str, arguments: &[&str]) -> Ran {
    scratch.command(arguments).current_dir(scratch.path(folder)).output().unwrap().into()
}

#[test]
fn an_ordinary_checkout_needs_no_option() {
    for source in ["../src/k.cu", "SCRATCH/repo/src/k.cu"] {
        let scratch = checkout(source);
        for (folder, kernel) in
            [("repo", "build/k.ptx"), ("repo/build", "k.ptx"), ("home", "../repo/build/k.ptx")]
        {
            let ran = run_in(&scratch, folder, &[kernel]).exits(1).prints("tile[t] = t;");
            assert!(!ran.stdout.contains("withheld"), "{}", ran.stdout);
        }
    }
}

#[test]
fn a_file_outside_is_withheld_from_every_output() {
    for source in ["../../home/secret.py", "SCRATCH/home/secret.py"] {
        let scratch = checkout(source);
        for format in ["text", "json", "sarif", "junit", "html"] {
            let ran = run_in(&scratch, "repo", &["build/k.ptx", "--format", format]);
            assert!(!ran.exits(1).prints("withheld").stdout.contains("hunter2"), "{format}");
        }
        let trace = run_in(&scratch, "repo", &["dump", "build/k.ptx"]).exits(0).prints("secret.py");
        assert!(!trace.stdout.contains("hunter2"));
    }
}

#[cfg(unix)]
#[test]
fn a_link_does_not_bring_a_file_inside() {
    let scratch = checkout("link.py");
    let link = scratch.path("repo/build/link.py");
    std::os::unix::fs::symlink("../../home/secret.py", link).unwrap();
    let ran = run_in(&scratch, "repo", &["build/k.ptx"]).prints("not quoted: link.py");
    assert!(!ran.stdout.contains("hunter2"));
}

#[test]
fn the_home_folder_is_a_root_only_for_its_own_files() {
    let scratch = Scratch::new();
    scratch.write("own.py", "own line\n").write(".git/HEAD", "").write("private/secret.py", SECRET);
    let report = |source| {
        let mut command =
            scratch.write("k.ptx", RACY_PTX.replace("k.cu", source)).command(&["k.ptx"]);
        Ran::from(command.env("HOME", scratch.path("")).output().unwrap()).exits(1)
    };
    report("own.py").prints("own line");
    assert!(!report("private/secret.py").prints("withheld").stdout.contains("hunter2"));
}

#[test]
fn an_option_or_a_setting_adds_a_root() {
    let scratch = checkout("SCRATCH/home/secret.py");
    let page = ["build/k.ptx", "--source-root", "../home", "--format", "html"];
    run_in(&scratch, "repo", &page).prints("hunter2").prints("class=\"lanes\"");
    run_in(&scratch, "repo", &["build/k.ptx", "--source-root", "none"]).refuses("no such folder");
    scratch.write("repo/trace-analyze.toml", "source-roots = ['../home']");
    let ran = run_in(&scratch, "repo/build", &["k.ptx"]).prints("hunter2");
    assert!(!ran.stdout.contains("withheld"));
}

/// A scratch folder with `in/run.bin`, whose manifest names `source`.
fn dump_naming(source: &str) -> Scratch {
    let scratch = checkout(source);
    fs::create_dir(scratch.path("in")).unwrap();
    let run = |line: &str| run_in(&scratch, "in", &Vec::from_iter(line.split(' '))).exits(0);
    run("instrument ../repo/build/k.ptx --block 64 -o run.ptx");
    run("simulate run.ptx --save-buffer run.bin");
    scratch
}

fn quote(report: &Value) -> &Value {
    &findings(report)[0]["sites"][0]["source"]["text"]
}

#[test]
fn a_dump_s_sources_are_confined_and_found_below_added_roots() {
    let scratch = dump_naming("../home/secret.py");
    let report = run_in(&scratch, "in", &["run.bin", "--format=json"]).exits(1).json();
    assert_eq!(report["inputs"][0]["withheld"], json!(["../home/secret.py"]));
    assert!(quote(&report).is_null());

    let scratch = dump_naming("/build/machine/src/k.cu");
    let report = run_in(&scratch, "in", &["run.bin", "--format=json", "--source-root=../repo"]);
    assert_eq!(quote(&report.json()), "sum = tile[63 - t];");
}

#[test]
fn a_tensix_program_s_sources_are_confined() {
    let scratch = Scratch::new();
    let copy = |name: &str, to: &str| {
        scratch.write(&format!("{to}{name}"), fs::read(sample(&format!("tensix/{name}"))).unwrap());
    };
    copy("missing_post.launch.json", "in/");
    (0..3).for_each(|core| copy(&format!("elf/missing_post.trisc{core}.elf"), "in/"));
    copy("missing_post.c", "");
    let ran = run_in(&scratch, "in", &["missing_post.launch.json"]).exits(1).prints("withheld");
    assert!(!ran.stdout.contains("// reported"));
    let with_root = ["missing_post.launch.json", "--source-root", "..", "--audit"];
    run_in(&scratch, "in", &with_root).prints("// reported").prints("reason: wait-never-fires");
}
