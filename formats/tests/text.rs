//! The text form.

use trace_formats::{Source, text};

const EVERYTHING: &str = include_str!("stored/everything.v1.trace.txt");

fn dump(source: &dyn Source) -> String {
    let mut out = Vec::new();
    text::write(source, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn a_dump_reads_back_as_itself() {
    let first = dump(&text::parse(EVERYTHING).unwrap());
    assert_eq!(dump(&text::parse(&first).unwrap()), first);
}

#[test]
fn the_examples_of_the_manual_parse() {
    let manual = include_str!("../../docs/text-form.md");
    for example in manual.split("```text").skip(1) {
        assert_eq!(text::parse(example.split("```").next().unwrap()).unwrap().group_count(), 1);
    }
}
