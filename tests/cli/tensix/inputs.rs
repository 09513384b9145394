//! Inputs that cannot be run get a message that names the fault.

use std::fs;

use super::code::*;
use super::metal::*;
use crate::support::Scratch;

fn idle() -> Scratch {
    launch("wormhole", [code(), code(), code()])
}

fn recording() -> Vec<u8> {
    Host::new(&WORMHOLE, 1).launch(&[on_brisc(code())]).close()
}

#[test]
fn a_wrong_launch_file_is_refused() {
    for (right, wrong, message) in [
        ("wormhole", "quasar", "Quasar is not supported"),
        ("wormhole", "wormhol", "the nearest is `wormhole`"),
        ("semaphores", "semaphore", "the nearest is `semaphores`"),
        ("\"programs\"", "\"program\"", "the nearest is `programs`"),
        ("trisc2", "trisk2", "the nearest is `trisc2`"),
        ("\"index\": 2", "\"index\": 8", "semaphores 0 to 7"),
        ("1.elf", "none.elf", "none.elf"),
    ] {
        let scratch = idle();
        scratch.write("k.launch.json", scratch.read("k.launch.json").replace(right, wrong));
        scratch.run(&["k.launch.json"]).refuses(message);
    }
}

#[test]
fn a_launch_file_may_be_saved_in_any_way() {
    let scratch = idle();
    scratch.write(
        "k.txt",
        format!("\u{feff}\r\n\t{}", scratch.read("k.launch.json").replace(", ", ",\r\n\t")),
    );
    scratch.run(&["k.txt"]).exits(0);
}

#[test]
fn a_wrong_elf_file_is_refused() {
    let elf = code().elf(0x20000);
    let with = |at: usize, byte| [&elf[..at], &[byte], &elf[at + 1..]].concat();
    for (bytes, message) in [
        (with(18, 62), "1.elf: the ELF file is for x86-64"),
        (with(4, 2), "for 64-bit RISC-V"),
        (with(36, 1), "compressed instructions"),
        ([&elf, &b"tt_llk_blackhole/llk_pack.h"[..]].concat(), "built for blackhole"),
        (elf[..90].to_vec(), "inside a segment"),
        (code().elf(0x8000_0000), "in neither L1 nor"),
        (code().store(4, 4).elf(0x10000), "overlaps another core's"),
        (b"#!/bin/sh".to_vec(), "not an ELF file"),
    ] {
        idle().write("1.elf", bytes).run(&["k.launch.json"]).refuses(message);
    }
}

#[test]
fn a_wrong_recording_is_refused() {
    let whole = recording();
    let with = |at: usize, byte| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    let mut moved = Host::new(&WORMHOLE, 1);
    moved.write(0, WORMHOLE.go, &[0x8000_0000]);
    for (bytes, message) in [
        (whole[..whole.len() - 16].to_vec(), "the recording is cut"),
        (whole[..whole.len() / 2].to_vec(), "the recording is cut"),
        (with(8, 2), "version 2"),
        (with(12, 1), "the header says blackhole, but the host drives a wormhole device"),
        (with(12, 2), "Quasar is not supported"),
        (with(16, 9), "record 0 has kind 9"),
        (Host::new(&WORMHOLE, 1).close(), "launched no kernel"),
        (moved.close(), "only the layouts of ttnn 0.69.0 to 0.81.1 are known"),
    ] {
        Scratch::new().write("k.tthost", bytes).run(&["k.tthost"]).refuses(message);
    }
}

/// A pipeline whose writer pops a page that is still being sent. Never regenerate it.
#[test]
fn a_recording_of_version_1_still_opens() {
    let stored = include_bytes!("pipeline.v1.tthost.zst");
    Scratch::new()
        .write("k.tthost.zst", stored)
        .run(&["k.tthost.zst"])
        .exits(1)
        .prints("write-after-read");
}

#[test]
fn a_saved_trace_gives_the_verdict_of_its_run() {
    let scratch = launch("wormhole", [code().store(0x50000, 1), code().load(0x50000), code()]);
    scratch.run(&["simulate", "k.launch.json", "-o", "k.trace.zst"]).exits(0);
    fs::remove_file(scratch.path("0.elf")).unwrap();
    scratch.run(&["k.trace.zst"]).exits(1).prints("math core (TRISC1)");
}
