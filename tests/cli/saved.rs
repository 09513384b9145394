//! Files as editors and people save them.

use std::fs;

use serde_json::Value;

use crate::support::{Scratch, each, findings, sample};

/// Each text file, and a check that reads it.
const FILES: [(&str, &[&str]); 9] = [
    ("gpu.v1.ptx", &["gpu.v1.ptx"]),
    ("gpu.v1.launch.json", &["gpu.v1.ptx"]),
    ("tensix.v1.launch.json", &["tensix.v1.launch.json"]),
    ("run.v1.trace.txt", &["run.v1.trace.txt"]),
    ("dump.v1.manifest.json", &["dump.v1.bin"]),
    ("deadlock.txt", &["deadlock.txt"]),
    ("settings.v1.toml", &["run.v1.trace.txt", "--config", "settings.v1.toml"]),
    ("baseline.v1.toml", &["run.v1.trace.txt", "--baseline", "baseline.v1.toml"]),
    ("stats.csv", &["stalls", "stats.csv"]),
];

fn scratch() -> Scratch {
    let scratch = Scratch::with_stored();
    scratch.write("deadlock.txt", fs::read(sample("buffers/deadlock.txt")).unwrap());
    scratch.write("stats.csv", fs::read(sample("profiles/stats.csv")).unwrap());
    scratch
}

fn report(scratch: &Scratch, arguments: &[&str]) -> Value {
    scratch.run(&[arguments, &["--format", "json"]].concat()).json()
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    let scratch = scratch();
    for (name, arguments) in FILES {
        let text = scratch.read(name);
        let wanted = report(&scratch, arguments);
        let windows = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
        for saved in [
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            windows.into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            text.replace('\n', "\t\n").into_bytes(),
            text.into_bytes(),
        ] {
            assert_eq!(
                report(scratch.write(name, &saved), arguments),
                wanted,
                "{name}: {:?}",
                &saved[..8]
            );
        }
    }
}

#[test]
fn json_may_have_comments_trailing_commas_and_a_point_after_a_whole_number() {
    let scratch = scratch();
    for (name, arguments) in FILES.into_iter().filter(|(name, _)| name.ends_with(".json")) {
        let text = scratch.read(name);
        let wanted = report(&scratch, arguments);
        let typed =
            text.replace(']', " /* a list */ ]").replace("\n}", ",\n}").replace(": 1,", ": 1.0,");
        assert_eq!(
            report(scratch.write(name, format!("// mine\n{typed}")), arguments),
            wanted,
            "{name}"
        );
    }
}

#[test]
fn names_change_nothing() {
    let scratch = scratch();
    let copy = |from: &str, to: &str| {
        _ = scratch.write(&format!("größe 目/{to}"), fs::read(scratch.path(from)).unwrap())
    };
    copy("gpu.v1.launch.json", "É.Launch.JSON");
    copy("dump.v1.manifest.json", "É.MANIFEST.json");
    for core in 0..3 {
        let elf = format!("tensix.v1.trisc{core}.elf");
        copy(&elf, &elf);
    }
    for (name, others) in [
        ("gpu.v1.ptx", &["É.PTX", "É.ptx.txt", "É"][..]),
        ("run.v1.trace.txt", &["É.TRACE.TXT", "É.ptx"]),
        ("tensix.v1.launch.json", &["É.txt"]),
        ("pipeline.v1.tthost.zst", &["É.TTHOST.ZST", "É.trace.zst"]),
        ("dump.v1.bin", &["É.DAT"]),
    ] {
        let wanted = report(&scratch, &[name]);
        for other in others {
            copy(name, other);
            let got = scratch.json(&[&format!("größe 目/{other}")], 1);
            assert_eq!(
                each(findings(&got), "fingerprint"),
                each(findings(&wanted), "fingerprint"),
                "{other}"
            );
        }
    }
}

#[test]
fn every_misspelt_key_is_named_with_the_right_one() {
    let scratch = scratch();
    for (name, arguments) in
        FILES.into_iter().filter(|(name, _)| name.ends_with(".json") || name.ends_with(".toml"))
    {
        let text = scratch.read(name);
        let ends = text
            .match_indices("\":")
            .chain(text.match_indices(" = "))
            .chain(text.match_indices("]]"));
        for (end, _) in ends {
            let key = text[..end].rsplit(['"', '\n', '[']).next().unwrap();
            // Its first letter is typed twice.
            let start = end - key.len();
            scratch.write(name, [&text[..=start], &text[start..]].concat());
            scratch
                .run(arguments)
                .refuses(&format!("`{}{key}`; the nearest is `{key}`", &key[..1]));
        }
        scratch.write(name, text);
    }
}
