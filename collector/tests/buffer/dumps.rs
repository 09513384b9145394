//! Several dumps of one run, and their manifests.

use std::fs;

use trace_collector::buffer::Dumps;
use trace_formats::Source;
use trace_formats::buffer::Layout;
use trace_formats::buffer::code::{kind, ring};

use crate::device::{Device, collect, dump, steps};
use crate::losses::post;

fn refusal(dumps: &[&[u8]]) -> String {
    collect(dumps).unwrap_err().to_string()
}

/// The twin is the list of posts itself: each must be there, or be counted at its place.
#[test]
fn snapshots_in_any_order_give_every_record_once_or_count_it_as_lost() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let mut device = Device::new(Layout::new(1, 1, 16), "");
        let mut snapshots = Vec::new();
        let mut kept = Vec::new();
        let mut posts = 1;
        for _ in 0..random.usize(1..6) {
            let more = random.u32(..12);
            post(&mut device, 0, posts + 1..=posts + more);
            kept.extend(posts + 1 + more.saturating_sub(8)..=posts + more);
            posts += more;
            snapshots.push(device.bytes.clone());
        }
        let mut expected = Vec::new();
        let mut last = 1;
        for count in kept {
            expected.extend(
                (count > last + 1).then(|| format!("0 lost records={}", 2 * (count - last - 1))),
            );
            expected.push(format!("0 post semaphore_0 count={count}"));
            last = count;
        }
        expected.push("0 running".into());
        random.shuffle(&mut snapshots);
        assert_eq!(
            steps(&collect(&snapshots.iter().map(Vec::as_slice).collect::<Vec<_>>()).unwrap().0),
            expected
        );
        assert_eq!(steps(&collect(&[&snapshots.join(&[0; 8][..])]).unwrap().0), expected);
    }
}

fn tile(domain: u32) -> Device {
    let mut layout = Layout::new(2, 1, 4);
    layout.first_domain = domain;
    layout.all_domains = 2;
    let mut device = Device::new(layout, r#"{"domain": "tile", "agents": ["BRISC"]}"#);
    device.put(device.head(1) + 12, &[ring::ABSENT]);
    device.exit(0);
    device
}

#[test]
fn dumps_of_domains_make_one_group_and_a_missing_one_is_a_loss() {
    let names = |trace: &dyn Source| {
        trace.group(0).unwrap().agents.into_iter().map(|agent| agent.name).collect::<Vec<_>>()
    };
    let both = collect(&[&tile(65).bytes, &tile(3).bytes]).unwrap().0;
    assert_eq!(names(&both), ["BRISC of tile 3", "BRISC of tile 65"]);
    assert!(!dump(&both).contains(" lost"));
    let one = tile(3).collected().0;
    assert_eq!(names(&one), ["BRISC", "the agents that no dump holds"]);
    assert!(dump(&one).contains("the_agents_that_no_dump_holds lost"));
}

#[test]
fn dumps_of_other_runs_are_refused() {
    let mut other_run = tile(3);
    let mut other_record = tile(3);
    other_run.put(4 * 14, &[9]);
    other_record.set_cursor(0, 0);
    other_record.write(0, kind::FENCE, 0, &[0]);
    assert!(refusal(&[&tile(3).bytes, &other_run.bytes]).ends_with("0.bin: its `run` is 9, not 0"));
    assert!(refusal(&[&tile(3).bytes, &other_record.bytes]).contains("they differ in record 0"));
}

#[test]
fn a_wrong_control_block_is_refused_with_its_place() {
    let with = |word: usize, value| {
        let mut device = tile(0);
        device.put(4 * word, &[value]);
        refusal(&[&device.bytes])
    };
    assert!(with(2, 3).contains("has version 3, and this release reads versions 1 to 2"));
    assert!(with(3, 32).ends_with("`flags` is 32; 0 to 31 are allowed"));
    assert!(
        with(6, 1 << 20)
            .ends_with("byte 0x18: the control block's `agents` is 1048576; 1 to 2048 are allowed")
    );
    assert!(
        with(9, 100).ends_with("byte 0x24: a ring holds 100 records, which is not a power of two")
    );
    assert!(with(11, 1 << 20).contains("the dump ends inside the manifest"));
    assert!(refusal(&[&[0; 256]]).contains("nothing has set this buffer up"));
    assert!(refusal(&[b""]).ends_with("the file is empty"));
}

#[test]
fn a_manifest_on_the_host_is_found_and_checked() {
    let mut layout = Layout::new(1, 1, 4);
    layout.manifest_id = 7;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hang.bin");
    let beside = folder.path().join("hang.manifest.json");
    fs::write(&path, Device::new(layout, "").bytes).unwrap();
    let open = || {
        Dumps::open(&[&path], None)
            .map(|dumps| dumps.header().kernel.clone())
            .map_err(|error| error.to_string())
    };
    assert!(open().unwrap_err().contains("cannot be read without its manifest"));
    fs::write(&beside, r#"{"id": 8}"#).unwrap();
    assert!(open().unwrap_err().contains("needs the manifest with id 7"));
    fs::write(&beside, r#"{"id": 7, "sties": []}"#).unwrap();
    assert!(open().unwrap_err().contains("hang.manifest.json: line 1"));
    fs::write(&beside, "\u{feff}{\"id\": 7,\r\n\"header\": {\"kernel\": \"gemm\"}}").unwrap();
    assert_eq!(open(), Ok(Some("gemm".into())));
}

#[test]
fn the_manifest_of_the_manual_is_read() {
    let manual = include_str!("../../../docs/debug-buffer.md");
    let manifest = manual.split("```json").nth(1).unwrap().split("```").next().unwrap();
    let trace = Device::new(Layout::new(5, 1, 4), manifest).collected().0;
    assert_eq!(trace.group(0).unwrap().agents[4].name, "TRISC2");
}
