//! Code objects, bundles, host programs and wheels. They are put together here byte by byte, so the
//! tests need no compiler. `tools/opcodes/tests` has those that LLVM makes.

use std::io::{Cursor, Write};

use serde_json::Value;

use crate::support::Scratch;

const GFX942: u32 = 0x4c;
const GFX90A: u32 = 0x3f;
const GFX803: u32 = 0x2a;
const BARRIER: u32 = 0xbf8a_0000;
const NOP: u32 = 0xbf80_0000;
const SIZES: [&str; 4] = ["--block", "128", "--grid", "1"];

/// Two waves exchange words through LDS, with `middle` between the write and the read.
fn exchange(middle: u32) -> Vec<u32> {
    let write = [0x2402_0082, 0x2a04_02ff, 0x100, 0xd81a_0000, 1, 0xbf8c_c07f];
    [&write[..], &[middle, 0xd86c_0000, 0x0300_0002, 0xbf81_0000]].concat()
}

fn bytes<const N: usize>(fields: [(u64, usize); N]) -> Vec<u8> {
    fields
        .into_iter()
        .flat_map(|(value, size)| value.to_le_bytes().into_iter().take(size))
        .collect()
}

/// Each section has its name, type, flags, address and contents. The last holds their names.
fn elf(machine: u64, flags: u32, sections: &[(&str, u64, u64, u64, Vec<u8>)]) -> Vec<u8> {
    let names =
        format!("\0{}\0.names\0", Vec::from_iter(sections.iter().map(|it| it.0)).join("\0"));
    let all = [sections, &[(".names", 3, 0, 0, names.clone().into_bytes())]].concat();
    let mut file = vec![0; 64];
    let mut table = vec![0; 64];
    for (index, (name, kind, flags, address, contents)) in all.iter().enumerate() {
        let name = names.find(&format!("{name}\0")).unwrap() as u64;
        let (link, entry) = if *kind == 2 { (index as u64 + 2, 24) } else { (0, 0) };
        let (offset, size) = (file.len() as u64, contents.len() as u64);
        table.extend(bytes([
            (name, 4),
            (*kind, 4),
            (*flags, 8),
            (*address, 8),
            (offset, 8),
            (size, 8),
        ]));
        table.extend(bytes([(link, 4), (0, 4), (8, 8), (entry, 8)]));
        file.extend(contents);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let count = all.len() as u64;
    let kind = bytes([
        (3, 2),
        (machine, 2),
        (1, 4),
        (0, 8),
        (0, 8),
        (file.len() as u64, 8),
        (flags.into(), 4),
    ]);
    let sizes = bytes([(64, 2), (0, 4), (64, 2), (count + 1, 2), (count, 2)]);
    file.splice(..64, [&b"\x7fELF\x02\x01\x01\x40\x03\0\0\0\0\0\0\0"[..], &kind, &sizes].concat());
    [file, table].concat()
}

fn code_object(processor: u32, name: &str, code: &[u32]) -> Vec<u8> {
    let mut descriptor = bytes([(1024, 8), (0, 8), (0x1000 - 0x200, 8)]);
    descriptor.resize(64, 0);
    let symbol = |name, kind, section, address| {
        bytes([(name, 4), (kind, 2), (section, 2), (address, 8), (0, 8)])
    };
    let symbols =
        [vec![0; 24], symbol(1, 0x12, 2, 0x1000), symbol(2 + name.len() as u64, 0x11, 1, 0x200)];
    let sections = [
        (".rodata", 1, 2, 0x200, descriptor),
        (".text", 1, 6, 0x1000, code.iter().flat_map(|word| word.to_le_bytes()).collect()),
        (".symtab", 2, 0, 0, symbols.concat()),
        (".strtab", 3, 0, 0, format!("\0{name}\0{name}.kd\0").into_bytes()),
    ];
    elf(224, processor, &sections)
}

fn bundle(objects: &[Vec<u8>]) -> Vec<u8> {
    let mut file = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &bytes([(objects.len() as u64, 8)])].concat();
    let mut offset = 256;
    for object in objects {
        file.extend(bytes([(offset, 8), (object.len() as u64, 8), (1, 8), (b'x'.into(), 1)]));
        offset += object.len() as u64;
    }
    file.resize(256, 0);
    [file, objects.concat()].concat()
}

fn compressed(bundle: &[u8], stated_size: usize) -> Vec<u8> {
    let stream = zstd::encode_all(bundle, 1).unwrap();
    let header =
        bytes([(3, 2), (1, 2), (32 + stream.len() as u64, 8), (stated_size as u64, 8), (0, 8)]);
    [&b"CCOB"[..], &header, &stream].concat()
}

/// A program with three bundles: `racy` for two targets, `clean`, and code that is too old.
fn host_program() -> Vec<u8> {
    let racy = [GFX90A, GFX942].map(|it| code_object(it, "racy", &exchange(NOP)));
    let clean = bundle(&[code_object(GFX942, "clean", &exchange(BARRIER))]);
    let old = bundle(&[code_object(GFX803, "old", &exchange(NOP))]);
    let section = [bundle(&racy), vec![0; 40], compressed(&clean, clean.len()), old].concat();
    elf(62, 0, &[(".hip_fatbin", 1, 2, 0, section)])
}

fn verdicts(report: &Value) -> Vec<String> {
    let each = |input: &Value| {
        format!(
            "{} {}",
            input["launch"].as_str().unwrap_or("-"),
            input["verdict"].as_str().unwrap()
        )
    };
    report["inputs"].as_array().unwrap().iter().map(each).collect()
}

#[test]
fn a_finding_in_a_code_object_has_its_offset_and_its_neighbours() {
    let scratch = Scratch::new();
    scratch.write("racy.co", code_object(GFX942, "k", &exchange(NOP)));
    scratch.write("clean.co", code_object(GFX942, "k", &exchange(BARRIER)));
    scratch.run(&[&["clean.co"], &SIZES[..]].concat()).exits(0);
    let text = scratch.run(&[&["racy.co"], &SIZES[..]].concat()).exits(1).stdout;
    for wanted in ["k+0xc", "+0x000c  ds_write_b32 v1, v0", "+0x0014  s_waitcnt lgkmcnt(0)"] {
        assert!(text.contains(wanted), "{text}");
    }
    let report = scratch.json(&[&["racy.co"], &SIZES[..]].concat(), 1);
    let sites = report["inputs"][0]["findings"][0]["sites"].as_array().unwrap();
    let write = sites.iter().find(|site| site["role"] == "write").unwrap();
    assert_eq!(
        write["address"],
        serde_json::json!({"address": 0x100c, "symbol": "k", "offset": 12})
    );

    scratch.run(&[&["simulate", "racy.co", "-o", "run.trace.zst"], &SIZES[..]].concat());
    scratch.write("run.trace.txt", scratch.run(&["dump", "run.trace.zst"]).exits(0).stdout);
    assert!(scratch.run(&["run.trace.txt"]).exits(1).stdout.contains("+0x000c  ds_write_b32"));
}

#[test]
fn every_kernel_of_a_program_is_checked_unless_some_are_chosen() {
    let scratch = Scratch::new();
    scratch.write("program", host_program());
    let check = |options: &[&str], status| {
        verdicts(&scratch.json(&[&["program"], options, &SIZES[..]].concat(), status))
    };
    assert_eq!(
        check(&[], 1),
        ["racy (gfx90a) findings", "racy (gfx942) findings", "clean (gfx942) clean"]
    );
    assert_eq!(
        check(&["--arch", "gfx942", "--kernel", "*a*"], 1),
        ["racy (gfx942) findings", "clean (gfx942) clean"]
    );
    assert_eq!(check(&["--kernel", "clean"], 0), ["- clean"]);
    assert!(
        scratch
            .run(&["program", "--kernel", "clean"])
            .stdout
            .contains("the file's code for gfx803")
    );
    assert!(
        scratch.run(&["program", "--arch", "gfx1100"]).exits(2).says("only for gfx90a, gfx942")
    );
    assert_eq!(
        scratch.run(&["kernels", "program"]).stdout,
        "gfx90a\tracy\ngfx942\tracy\ngfx942\tclean\n"
    );
    assert!(
        scratch
            .run(&["kernels", "program", "--disassemble"])
            .stdout
            .contains("0x1018  +0x0018  s_barrier\n")
    );
}

#[test]
fn a_wheel_and_a_folder_give_the_binaries_that_they_hold() {
    let mut wheel = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let files = [
        ("lib/a.co", code_object(GFX942, "k", &exchange(BARRIER))),
        ("lib/b.co", code_object(GFX942, "k", &exchange(NOP))),
        ("lib/host.so", elf(62, 0, &[(".text", 1, 6, 0, vec![0; 8])])),
        ("lib/notes.txt", b"text".to_vec()),
    ];
    let scratch = Scratch::new();
    for (name, contents) in &files {
        wheel.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        wheel.write_all(contents).unwrap();
        scratch.write(name, contents);
    }
    scratch.write("lib.whl", wheel.finish().unwrap().into_inner());
    let check =
        |options: &[&str], status| verdicts(&scratch.json(&[options, &SIZES[..]].concat(), status));
    assert_eq!(check(&["lib.whl"], 1), ["k (lib/a.co) clean", "k (lib/b.co) findings"]);
    assert_eq!(check(&["lib.whl", "--kernel", "*/a.co"], 0), ["- clean"]);
    assert_eq!(check(&["lib"], 1), ["- clean", "- findings"]);
}

#[test]
fn a_word_that_is_no_instruction_gives_no_verdict() {
    let scratch = Scratch::new();
    scratch.write("k.co", code_object(GFX942, "k", &exchange(u32::MAX)));
    assert!(scratch.run(&["k.co", "--block", "64"]).exits(3).says("+0x18: this instruction"));
}

#[test]
fn a_damaged_binary_is_refused_with_its_offset() {
    let object = code_object(GFX942, "k", &exchange(BARRIER));
    let plain = bundle(std::slice::from_ref(&object));
    let scratch = Scratch::new();
    for (contents, problem) in [
        (object[..100].to_vec(), "byte 0x0: this code object is damaged"),
        (plain[..300].to_vec(), "byte 0x20: this entry of the bundle lies past the end"),
        (compressed(&plain, 100), "byte 0x20: this bundle does not hold the size that it states"),
        (compressed(&plain, 2 << 30), "byte 0x0: a compressed bundle may hold 1 GiB at most"),
        (code_object(GFX803, "k", &[]), "only for gfx803"),
    ] {
        let ran = scratch.write("k.co", contents).run(&["k.co"]).exits(2);
        assert!(ran.says(problem), "{ran:?}");
    }
}

#[test]
fn no_damage_to_a_binary_makes_the_command_fail() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(1);
    let originals = [host_program(), code_object(GFX942, "k", &exchange(BARRIER))];
    let names = Vec::from_iter((0..600).map(|index| format!("{index}.co")));
    for (name, original) in names.iter().zip(originals.iter().cycle()) {
        let mut damaged = original.clone();
        for _ in 0..3 {
            damaged[random.usize(4..original.len())] = random.choice([0, 0xff, 0x80, 1]).unwrap();
        }
        scratch.write(name, damaged);
    }
    let arguments =
        names.iter().map(String::as_str).chain(["--block", "64", "--step-limit", "1000"]);
    let ran = scratch.run(&Vec::from_iter(arguments)).exits(2);
    assert!(!ran.says("itself failed") && !ran.says("panicked"), "{}", ran.stderr);
}
