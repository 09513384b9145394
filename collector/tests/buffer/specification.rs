//! What `docs/debug-buffer.md` promises, and a stored buffer of version 2.

use trace_formats::buffer::Layout;
use trace_formats::buffer::code::{control, key, kind};
use trace_formats::{ObjectKind, Source};

use crate::device::{Device, collect, dump, steps};

#[test]
fn the_worked_example_gives_the_steps_beside_it() {
    let manual = include_str!("../../../docs/debug-buffer.md");
    let example = manual.split_once("## A worked example").unwrap().1;
    let blocks: Vec<_> = example.split("```").skip(1).step_by(2).collect();
    let mut device = Device { layout: Layout::new(2, 1, 8), bytes: vec![0; 432] };
    for line in blocks[0].lines().skip(1) {
        let words = line.split([' ', ':']).filter(|word| !word.is_empty()).take(5);
        let words: Vec<_> = words.map(|word| u32::from_str_radix(word, 16).unwrap()).collect();
        device.put(words[0] as usize, &words[1..]);
    }
    assert!(device.bytes.starts_with(&device.layout.to_bytes()));
    assert_eq!(device.layout.bytes(), 432);
    let expected = blocks[1].lines().skip(1).map(|line| line.strip_prefix("agent_").unwrap());
    assert_eq!(device.steps(), expected.collect::<Vec<_>>());
}

#[test]
fn a_barrier_with_no_members_is_for_every_agent() {
    let manifest = r#"{"objects": [{"kind": {"barrier": {}}, "name": "all"}]}"#;
    let mut device = Device::new(Layout::new(2, 1, 4), manifest);
    device.write(0, kind::MEET, 0, &[0, key::BARRIER | key::OF_GROUP]);
    let object = device.collected().0.group(0).unwrap().objects.remove(0);
    assert_eq!((&*object.name, object.kind), ("all 0", ObjectKind::Barrier { members: vec![] }));
}

#[test]
fn a_layout_takes_the_oldest_version_that_will_do() {
    let mut layout = Layout::new(3, 1, 4);
    let plain_bytes = layout.bytes();
    assert_eq!((layout.to_bytes()[8], layout.read_cursor_offset(0, 0, 0)), (1, None));
    layout.flags = control::READ_CURSORS;
    assert_eq!(layout.to_bytes()[8], 2);
    assert_eq!(layout.read_cursor_offset(0, 0, 2), Some(plain_bytes + 32));
    assert_eq!(layout.bytes(), plain_bytes + 48);
}

/// It has read cursors, and a wait of five seconds on a 64-bit clock of nanoseconds.
#[test]
fn version_2_still_opens() {
    let (trace, summary) = collect(&[include_bytes!("../stored/wide.v2.bin")]).unwrap();
    assert_eq!((summary.records, summary.lost), (16, 0));
    let events: Vec<_> = steps(&trace).into_iter().filter(|it| !it.contains(" time ")).collect();
    assert_eq!(events, ["0 lock mutex_0", "0 unlock mutex_0", "0 done"]);
    assert!(dump(&trace).contains("cycles=5000000000"), "{}", dump(&trace));
}
