//! Dumps as tools print them.

use trace_formats::buffer::Layout;

use crate::device::{Device, collect, steps};
use crate::losses::post;

fn device() -> Device {
    let mut device = Device::new(Layout::new(2, 1, 16), "");
    post(&mut device, 1, 2..=4);
    device.exit(0).exit(1);
    device
}

/// Prints `bytes` in lines of `length`.
fn lines(bytes: &[u8], length: usize, line: impl Fn(usize, &[u8]) -> String) -> Vec<String> {
    bytes.chunks(length).enumerate().map(|(index, bytes)| line(index * length, bytes)).collect()
}

/// Little-endian words of `width` bytes, each after `before`.
fn words(bytes: &[u8], width: usize, before: &str) -> String {
    let word = |word: &[u8]| {
        word.iter().rev().fold(before.to_owned(), |text, byte| format!("{text}{byte:02x}"))
    };
    bytes.chunks(width).map(word).collect()
}

fn ascii(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| if byte.is_ascii_graphic() { byte as char } else { '.' }).collect()
}

/// Replaces repeated lines with `*`, as `od` and `hexdump` do.
fn squeezed(lines: Vec<String>, end: String) -> Vec<String> {
    let runs = lines.chunk_by(|a, b| a.split_once(' ').unwrap().1 == b.split_once(' ').unwrap().1);
    runs.flat_map(|run| [run[0].clone(), "*".into()].into_iter().take(run.len()))
        .chain([end])
        .collect()
}

fn gdb(bytes: &[u8]) -> Vec<String> {
    lines(bytes, 16, |at, bytes| {
        format!("{:#x} <ns::buffer+{at}>:{}", 0x7ffff7a00000 + at, words(bytes, 4, "\t0x"))
    })
}

#[test]
fn every_tool_s_text_gives_the_same_trace() {
    let device = device();
    let swapped =
        |bytes: &[u8]| bytes.chunks(2).flat_map(|pair| [pair[1], pair[0]]).collect::<Vec<_>>();
    let bytes = &device.bytes;
    let end = device.bytes.len();
    let mut paged = gdb(bytes);
    paged.insert(5, "--Type <RET> for more, q to quit, c to continue without paging--".into());
    paged.insert(0, "0x00007ffff7e954 in poll () from libc.so.6\n(gdb) x/1000xw buffer".into());
    let list = bytes.as_chunks().0.iter().map(|&word| format!("{:#x}", u32::from_le_bytes(word)));
    let texts = [
        paged,
        lines(bytes, 30, |_, bytes| words(bytes, 1, "")),
        lines(bytes, 16, |at, bytes| format!("{at:#x}:{}", words(bytes, 8, " 0x"))),
        lines(bytes, 8, |at, bytes| format!("{at:#x}:{}", words(bytes, 1, "\t0x"))),
        lines(bytes, 64, |at, bytes| format!("{:#010x}: {}", 0x1000 + at, words(bytes, 4, " "))),
        lines(bytes, 16, |at, bytes| {
            format!("{at:08x}:{}  {}", words(&swapped(bytes), 2, " "), ascii(bytes))
        }),
        lines(bytes, 4, |_, bytes| words(bytes, 4, "").to_uppercase()),
        squeezed(
            lines(bytes, 16, |at, bytes| format!("{at:07o}{}", words(bytes, 4, " "))),
            format!("{end:07o}"),
        ),
        squeezed(
            lines(bytes, 16, |at, b| format!("{at:08x} {}  |{}|", words(b, 1, " "), ascii(b))),
            format!("{end:08x}"),
        ),
        vec![format!("[{}]", list.collect::<Vec<_>>().join(", "))],
    ];
    for lines in texts {
        for text in [lines.join("\n") + "\n", format!("\u{feff}{}", lines.join("\r\n"))] {
            let (trace, _) =
                collect(&[text.as_bytes()]).unwrap_or_else(|error| panic!("{error}\n{text}"));
            assert_eq!(steps(&trace), device.steps(), "{text}");
        }
    }
}

#[test]
fn one_text_can_hold_two_dumps() {
    let mut device = Device::new(Layout::new(1, 1, 4), "");
    post(&mut device, 0, 2..=3);
    let mut lines = gdb(&device.bytes);
    post(&mut device, 0, 4..=4);
    lines.extend(gdb(&device.bytes));
    assert_eq!(collect(&[lines.join("\n").as_bytes()]).unwrap().1.records, 6);
}

#[test]
fn a_missing_or_garbled_line_is_an_error() {
    let mut missing = gdb(&device().bytes);
    let mut garbled = gdb(&device().bytes);
    missing.remove(9);
    garbled[8] = garbled[8].replace("\t0x0", "\t0xO");
    for lines in [missing, garbled] {
        let error = collect(&[lines.join("\n").as_bytes()]).unwrap_err();
        assert_eq!(error.line, Some(10), "{error}");
    }
}

#[test]
fn a_star_with_no_addresses_is_an_error() {
    let mut lines = lines(&device().bytes, 16, |_, bytes| words(bytes, 4, " "));
    lines[5] = "*".into();
    assert_eq!(collect(&[lines.join("\n").as_bytes()]).unwrap_err().line, Some(6));
}
