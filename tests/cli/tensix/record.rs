//! `record`, between stand-ins for a tt-metal program and for ttsim.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::code::code;
use super::layouts::{INVENTED, firmware};
use super::metal::{Host, WORMHOLE};
use super::pipelines::{Flaw, pipeline};
use crate::support::{Ran, Scratch};

/// A folder in which `./program script ENDING...` launches a pipeline on `sim/libttsim.so`.
fn workplace(flaw: Flaw) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("script", Host::new(&WORMHOLE, 1).launch(&[pipeline(&WORMHOLE, flaw)]).close());
    scratch.write("stand_in.c", include_str!("stand_in.c")).write("sim/soc_descriptor.yaml", "");
    for flags in [
        &["-o", "program", "-ldl"][..],
        &["-o", "sim/libttsim.so", "-DLIBRARY", "-shared", "-fPIC"],
    ] {
        let mut compiler = Command::new("cc");
        compiler.args(["-std=gnu17", "stand_in.c"]).args(flags).current_dir(scratch.path(""));
        assert!(compiler.status().unwrap().success());
    }
    scratch
}

fn recorder(scratch: &Scratch, options: &[&str], endings: &[&str]) -> Command {
    let mut command =
        scratch.command(&[&["record"], options, &["--", "./program", "script"], endings].concat());
    command.env("TT_METAL_SIMULATOR", "sim/libttsim.so").env("TT_METAL_CACHE", "cache");
    command
}

fn record(scratch: &Scratch, options: &[&str], endings: &[&str]) -> Ran {
    recorder(scratch, options, endings).output().unwrap().into()
}

#[test]
fn each_session_is_forwarded_saved_and_checked() {
    let scratch = workplace(Flaw::None);
    let ran = record(
        &scratch,
        &["--save", "out/a.tthost.zst", "--format", "json"],
        &["closes", "closes"],
    )
    .exits(0);
    assert!(ran.stderr.contains("ttsim ran 14 clocks"), "{ran:?}");
    assert_eq!(ran.json()["inputs"][1]["path"], "out/a.2.tthost.zst");
    scratch.run(&["out/a.tthost.zst"]).exits(0);
    let names = fs::read_dir(scratch.path("out")).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(names.into_iter().all(|name| !name.to_string_lossy().contains("recording")));
}

#[test]
fn kernels_are_found_in_the_cache_by_their_code() {
    let scratch = workplace(Flaw::NoWriteBarrier);
    let [writer, ..] = pipeline(&WORMHOLE, Flaw::NoWriteBarrier);
    scratch.write("cache/7/kernels/writer/1/brisc/brisc.elf", writer.elf(0x4980));
    scratch.write("cache/7/kernels/other/2/brisc/brisc.elf", code().elf(0x4980));
    record(&scratch, &[], &["closes"]).exits(1).prints("write-after-read");
    let list: serde_json::Value =
        serde_json::from_str(&scratch.read("launch.kernels.json")).unwrap();
    assert_eq!(
        (&list[0]["elf"], &list[1]),
        (&"launch.kernels/1.writer.brisc.elf".into(), &().into())
    );
    assert!(scratch.path("launch.kernels/1.writer.brisc.elf").exists());
}

#[test]
fn a_program_that_hangs_or_is_killed_is_still_checked() {
    let scratch = workplace(Flaw::OnePageLess);
    record(&scratch, &["--timeout", "0.1"], &["hangs"]).exits(1).prints("wait-never-fires");
    record(&scratch, &[], &["killed"]).exits(1).prints("wait-never-fires");
    record(&workplace(Flaw::None), &[], &["killed"]).exits(3).prints("did not finish");
}

#[test]
fn an_interrupt_ends_the_program_and_not_the_check() {
    let scratch = workplace(Flaw::OnePageLess);
    let child = recorder(&scratch, &[], &["hangs"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let has_hung = |_| {
        std::thread::sleep(Duration::from_millis(10));
        scratch.path("hanging").exists()
    };
    assert!((0..6000).any(has_hung));
    // The spool is a whole recording already, as it must be if the recorder itself is killed.
    scratch.run(&["."]).exits(1).prints("1.tthost: findings");
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    Ran::from(child.wait_with_output().unwrap()).exits(1).prints("wait-never-fires");
}

#[test]
fn what_is_missing_is_named() {
    let scratch = workplace(Flaw::None);
    record(&scratch, &[], &[]).refuses("never opened the device");
    scratch.write("script", Host::new(&WORMHOLE, 1).close());
    record(&scratch, &[], &["closes"]).refuses("launched no kernel");
    record(&scratch, &[], &["killed"]).refuses("stopped before any launch");
    record(&scratch, &["--ttsim", "none.so"], &[]).refuses("none.so");
    record(&scratch, &["--ttsim", "script"], &[]).refuses("soc_descriptor.yaml");
    scratch
        .run(&["record", "--ttsim", "sim/libttsim.so", "--", "./none"])
        .refuses("cannot run ./none");
    let unnamed = recorder(&scratch, &[], &[]).env_remove("TT_METAL_SIMULATOR").output();
    Ran::from(unnamed.unwrap()).refuses("--ttsim");
}

#[test]
fn a_layout_is_derived_and_saved_and_what_has_none_is_kept() {
    let scratch = workplace(Flaw::None);
    let mut host = Host::new(&INVENTED, 1);
    // The cached file is recognised by its code, which is one jump to itself.
    host.write(0, 0x7000, &[0x6F]);
    scratch.write("script", host.launch(&[pipeline(&INVENTED, Flaw::None)]).close());
    record(&scratch, &[], &["closes"]).refuses("The recording is kept as launch.tthost.zst");
    assert!(scratch.path("launch.tthost.zst").exists());

    scratch.write("cache/7/firmware/brisc/brisc.elf", firmware());
    record(&scratch, &[], &["closes"]).exits(0);
    fs::remove_file(scratch.path("launch.kernels/wh.brisc.elf")).unwrap();
    scratch.run(&["launch.tthost.zst"]).exits(0);
}
