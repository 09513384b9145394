//! No command replaces a file that cannot be made again, and none leaves one half written.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::support::{RACE, RACY_PTX, Scratch, sample};

/// One file of each sort that the user, a compiler or a device wrote.
fn users_files() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .write("k.ptx", RACY_PTX)
        .write("k.launch.json", r#"{"block": [64]}"#)
        .write("other.ptx", RACY_PTX)
        .write("lone.launch.json", "{\"block\": [64],")
        .write("small.json", r#"{"grid": [1], "block": [64]}"#)
        .write("k.cu", "// The source.\n")
        .write("a.trace.txt", RACE)
        .write("b.trace.txt", RACE)
        .write("run.manifest.json", "{}")
        .write("b.toml", "version = 1\n")
        .write("device.trace.zst", fs::read(sample("h200/wrong_phase.trace.zst")).unwrap())
        .write("device.bin", fs::read(sample("h200/handoff.bin")).unwrap());
    scratch
}

fn contents(scratch: &Scratch) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(scratch.path("")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn a_file_of_another_sort_is_refused_and_nothing_changes() {
    let scratch = users_files();
    let before = contents(&scratch);
    for (line, reason) in [
        ("k.ptx -o k.launch.json", "is a launch file"),
        ("k.ptx -o lone.launch.json", "is a launch file"),
        ("k.ptx -o small.json", "is a launch file"),
        ("k.ptx --launch small.json -o small.json", "is an input"),
        ("k.ptx --format json=new.json --format html=other.ptx", "is a kernel"),
        ("k.ptx -o k.cu", "is source code"),
        ("k.ptx -o run.manifest.json", "is a manifest"),
        ("k.ptx -o b.toml", "is a baseline"),
        (". --format html=a.trace.txt", "is an input"),
        ("k.ptx --baseline b.toml --accept old -o b.toml", "is an input"),
        ("k.ptx --baseline new.toml --accept old -o ./new.toml", "is an input"),
        ("k.ptx -o new --witness ./new", "two outputs"),
        ("--witness k.ptx other.ptx", "is a kernel"),
        ("--witness a.trace.txt b.trace.txt", "is a text trace"),
        ("--witness device.trace.zst k.ptx", "is a collected trace"),
        ("simulate k.ptx -o device.trace.zst", "is a collected trace"),
        ("simulate k.ptx -o k.launch.json", "is a launch file"),
        ("simulate k.ptx --save-buffer a.trace.txt", "is a text trace"),
        ("collect device.bin -o a.trace.txt", "is a text trace"),
        ("dump k.ptx -o a.trace.txt", "is a text trace"),
        ("stalls k.ptx --format csv=device.bin", "is a dump"),
        ("instrument k.ptx -o other.ptx", "is a kernel"),
        ("instrument k.ptx -o lone.ptx", "is a launch file"),
        ("instrument k.ptx -o run.ptx", "is a manifest"),
        ("record k.ptx --save a.trace.txt", "is a text trace"),
        ("record k.ptx -o other.ptx", "is a kernel"),
    ] {
        scratch.run(&words(line)).refuses(reason);
        assert!(contents(&scratch) == before, "{line}");
    }
}

#[cfg(unix)]
#[test]
fn a_link_does_not_hide_what_it_leads_to() {
    let scratch = users_files();
    std::os::unix::fs::symlink("k.ptx", scratch.path("report.txt")).unwrap();
    scratch.run(&["k.ptx", "-o", "report.txt"]).refuses("is an input");
    scratch.run(&["a.trace.txt", "-o", "report.txt"]).refuses("is a kernel");
}

#[test]
fn every_output_replaces_an_earlier_one_of_its_sort() {
    let scratch = users_files();
    let check = "k.ptx -o 1 --format text --format json=2 --format sarif=3 --format junit=4 \
                 --format html=5 --format perfetto=6 --witness 7";
    let stalls = "stalls k.ptx -o 1 --format text --format json=2 --format csv=3 --format hlog=4";
    for (line, status) in [
        (check, 1),
        (stalls, 0),
        ("simulate k.ptx -o 8", 0),
        ("collect device.bin -o 9", 0),
        ("dump k.ptx -o 10", 0),
        ("dump a.trace.txt -o 10", 0),
        ("instrument k.ptx -o traced.ptx", 0),
        ("simulate traced.ptx -o 8 --save-buffer traced.bin", 0),
    ] {
        scratch.run(&words(line)).exits(status);
        scratch.run(&words(line)).exits(status);
    }
    scratch.run(&words("k.ptx --witness 8")).refuses("is a simulated trace");
    scratch.run(&words("simulate k.ptx -o 7")).refuses("is a witness");
}

#[test]
fn a_witness_in_a_checked_folder_is_an_input_unless_it_is_excluded() {
    let scratch = Scratch::new();
    let check = words(". --witness out/w.trace.zst");
    scratch.write("t", RACE).run(&check).exits(1);
    scratch.run(&check).refuses("is an input");
    scratch.write("trace-analyze.toml", "exclude = ['out']").run(&check).exits(1);
}

#[test]
fn runs_that_accept_at_once_keep_every_entry_and_add_none_twice() {
    let scratch = Scratch::new();
    let names = Vec::from_iter((0..8).map(|number| format!("t{number}")));
    names.iter().for_each(|name| _ = scratch.write(name, RACE));
    let start = |name: &String| {
        let mut command = scratch.command(&[name, "--baseline", "b.toml", "--accept", "old"]);
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    for mut run in Vec::from_iter(names.iter().chain(&names).map(start)) {
        assert!(run.wait().unwrap().success());
    }
    assert_eq!(scratch.read("b.toml").matches("[[accept]]").count(), 8);
    scratch.run(&[".", "--baseline", "b.toml"]).exits(0);
}

#[cfg(unix)]
#[test]
fn a_signal_leaves_no_unfinished_file() {
    use std::os::unix::process::ExitStatusExt;

    let endless =
        RACY_PTX.replace("ret;", "again: st.shared.u32 [%r1], %r0; bar.sync 0; bra again;");
    for (name, number) in [("-INT", 2), ("-TERM", 15)] {
        let scratch = Scratch::new();
        let line = "simulate k.ptx -o out/run.trace.zst --step-limit 100000000000";
        let mut run = scratch.write("k.ptx", &endless).command(&words(line)).spawn().unwrap();
        let files = || fs::read_dir(scratch.path("out")).map_or(0, Iterator::count);
        while files() == 0 {
            assert!(run.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        Command::new("sh").args(["-c", &format!("kill {name} {}", run.id())]).status().unwrap();
        assert_eq!(run.wait().unwrap().signal(), Some(number));
        assert_eq!(files(), 0);
    }
}
