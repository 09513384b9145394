//! The text form.

use proptest::prelude::*;
use trace_formats::*;

use crate::generate;
use crate::plain::{PlainGroup, PlainStep, PlainTrace, dump, seeded};
use crate::stored::BY_HAND;

fn read(text: &str) -> PlainGroup {
    PlainTrace::of(&text::parse(text).unwrap()).groups.remove(0)
}

fn ops(group: &PlainGroup, agent: usize) -> Vec<(Op, Option<u32>)> {
    let event = |step: &PlainStep| match step {
        PlainStep::Event(event, ticket, _) => Some((event.op, *ticket)),
        PlainStep::Access(..) => None,
    };
    group.streams[agent].0.iter().filter_map(event).collect()
}

/// The lane, address and size of each span of the access that `words` describe, for an agent of 4
/// lanes.
fn spans(words: &str) -> Vec<(u8, u32, u32)> {
    let group = read(&format!(
        "agent v,w lanes=4\nmemory m\nfootprint f 8*lane:2 lanes=1..3\nw read m {words}"
    ));
    let PlainStep::Access(access, _) = &group.streams[1].0[0] else { panic!("no access") };
    access
        .footprint
        .spans()
        .iter()
        .map(|span| (span.lane, access.base + span.offset, span.bytes))
        .collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_dump_reads_back_as_the_same_trace(seed: u64) {
        let trace = generate::trace(seed, 30);
        let text = dump(&*open_bytes(trace.container()).unwrap());
        prop_assert!(text.chars().all(|c| c == '\n' || !c.is_control()));
        prop_assert_eq!(PlainTrace::of(&*open_bytes(text.into_bytes()).unwrap()), trace);
    }

    #[test]
    fn a_mistyped_file_gives_an_error_or_a_valid_trace(seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..10 {
            let mut text: Vec<char> = BY_HAND.chars().collect();
            let position = random.usize(..text.len() - 8);
            let marks = ["", " ", "\n", "\"", "=", "..", "[", "(", "-"];
            let typed = random.choice([&marks[..], &["99999999999", "é", "lane", "/0"]].concat());
            text.splice(position..position + random.usize(..8), typed.unwrap().chars());
            match text::parse(&String::from_iter(text)) {
                Ok(trace) => _ = PlainTrace::of(&trace),
                Err(ReadError::Text { line: 1.., column: 1.., .. }) => {}
                Err(error) => prop_assert!(false, "{error}"),
            }
        }
    }
}

#[test]
fn a_dump_that_is_cut_anywhere_is_refused() {
    let text = dump(&text::parse("agent a,b\nmutex m\na lock m\nb done\ngroup\nagent c").unwrap());
    for length in 0..text.trim_end().len() {
        assert!(text::parse(&text[..length]).is_err(), "{}", &text[..length]);
    }
}

#[test]
fn the_examples_of_the_manual_parse() {
    let examples: Vec<_> =
        include_str!("../../../docs/text-form.md").split("```text").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        assert_eq!(
            open_bytes(example.split("```").next().unwrap().into()).unwrap().group_count(),
            1
        );
    }
}

#[test]
fn the_way_an_editor_saves_a_file_changes_nothing() {
    let expected = PlainTrace::of(&text::parse(BY_HAND).unwrap());
    let marked =
        format!("\u{feff}{}", BY_HAND.replace("\n  ", "\n\t").replace('\n', " \r\n").trim_end());
    let utf16: Vec<u16> = marked.encode_utf16().collect();
    let little = utf16.iter().flat_map(|unit| unit.to_le_bytes()).collect();
    let big = utf16.iter().flat_map(|unit| unit.to_be_bytes()).collect();
    assert_eq!(PlainTrace::of(&text::parse(&marked).unwrap()), expected);
    let [returns, doubled] = ["\r", "\r\r\n"].map(|end| BY_HAND.replace('\n', end).into_bytes());
    for bytes in [marked.into_bytes(), little, big, returns, doubled] {
        assert_eq!(PlainTrace::of(&*open_bytes(bytes).unwrap()), expected);
    }
    assert_eq!(
        ops(&read("agent\ta\nflag\tf\na\tstore\tf\tvalue=3"), 0)[0].0,
        Op::Store { value: Some(3) }
    );
}

#[test]
fn other_inputs_are_not_taken_for_text_traces() {
    for other in [
        "",
        "# a comment",
        "// PTX\n.version 8.0",
        "\t.text",
        "{\"grid\": 1}",
        "flag = 1",
        "group = 2",
    ] {
        assert_eq!(sniff(other.as_bytes()), None, "{other}");
    }
}

#[test]
fn footprints_mean_what_the_manual_says() {
    assert_eq!(spans("16..48"), [(0, 16, 32)]);
    assert_eq!(spans("16:4 lanes=1,3"), [(1, 16, 4), (3, 16, 4)]);
    assert_eq!(
        spans("100*agent+4*(lane^1):4"),
        [(0, 104, 4), (1, 100, 4), (2, 112, 4), (3, 108, 4)]
    );
    assert_eq!(
        spans("2..4@lane..2*lane,0@0x10:1 base=1000"),
        [(2, 1002, 2), (3, 1003, 3), (0, 1016, 1)]
    );
    assert_eq!(spans("f base=64"), [(1, 72, 2), (2, 80, 2)]);
    assert_eq!(spans("(0-1)%4+7/2*2&0xf:1"), [(0, 9, 1)]);
}

#[test]
fn equal_values_get_equal_digests() {
    let group = read(
        "agent w lanes=4\nmemory m\nw write m 0:4 lanes=all value=lane/2\nw write m 0:4 value=?",
    );
    let [PlainStep::Access(_, Some(known)), PlainStep::Access(_, Some(unknown)), _] =
        &group.streams[0].0[..]
    else {
        panic!("no stores")
    };
    assert!(known[0] == known[1] && known[1] != known[2] && !known.contains(&0));
    assert_eq!(unknown, &[0]);
}

#[test]
fn a_repeat_shares_one_site_and_takes_tickets_in_the_order_of_the_file() {
    let group = read(
        "agent a,b\nsemaphore s ordered\nrepeat 2 n\n  all post s count=10*n+agent # why\nend",
    );
    assert_eq!(
        ops(&group, 1),
        [(Op::Post { count: 1 }, Some(1)), (Op::Post { count: 11 }, Some(3)), (Op::Exit, None)]
    );
    let sites: Vec<_> =
        group.tables.sites.iter().map(|site| (site.text.as_str(), site.line)).collect();
    assert_eq!(sites, [("all post s count=10*n+agent", Some(4)), ("(end of the group)", Some(5))]);
}

#[test]
fn an_agent_exits_unless_its_last_step_says_otherwise() {
    let group =
        read("agent a0..6\nmutex m\na1 done\na2 lock m stuck\na3 running\na4 lost\na5 unknown why");
    let exits = |agent| ops(&group, agent).iter().filter(|(op, _)| *op == Op::Exit).count();
    assert_eq!((0..6).map(exits).collect::<Vec<_>>(), [1, 1, 0, 0, 0, 0]);
}

#[test]
fn a_mistake_is_named_with_its_place() {
    let cases = [
        ("wave post s cuont=2", "13: unexpected `cuont`; did you mean `count`?"),
        ("wave post s count=1 count=2", "21: `count` is given twice"),
        ("wave post s count", "13: `count` needs a value after `=`"),
        ("wave post s count = 1", "19: an option is written `key=value`, with no spaces"),
        ("wave post s count=-1", "13: -1 is out of range here"),
        ("wave init s mx=2", "13: unexpected `mx`; did you mean `max`?"),
        ("wave init s", "12: expected `max=`"),
        ("wave psot s", "6: `psot` is not an operation; did you mean `post`?"),
        ("wav post s", "1: agent `wav` is not declared; did you mean `wave`?"),
        (
            "semaphor t",
            "1: `semaphor` is neither an agent nor a keyword; did you mean `semaphore`?",
        ),
        ("wave lock s", "6: the operation does not apply to s, which is a semaphore"),
        ("wave post s stuck", "6: only a wait can fail to return"),
        ("wave read m 0:4 lanes=1", "1: lane 1 is not declared"),
        ("wave read m 8..8", "13: a span of 0 bytes; 1 to 67108864 are allowed"),
        ("wave unknown \"é", "14: the string has no closing quote"),
        ("mutex s", "7: object `s` is declared twice"),
        ("repeat 2", "1: this `repeat` has no `end`"),
        ("end", "1: this `end` closes no `repeat`"),
    ];
    for (line, expected) in cases {
        let error = text::parse(&format!("agent wave\nmemory m\nsemaphore s\n{line}")).unwrap_err();
        assert_eq!(error.to_string(), format!("line 4, column {expected}"));
    }
    let error = open_bytes(b"agent a\na \xff".to_vec()).err().unwrap();
    assert!(error.to_string().starts_with("line 2, column 3: "), "{error}");
    assert!(text::parse("trace 2").unwrap_err().to_string().contains("install a newer"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let cases = [
        "agent b0..4000000000".into(),
        "agent b0..2048".into(),
        "repeat 1000000000000\nend".into(),
        "repeat 1024\nrepeat 1025\na fence\nend\nend".into(),
        "repeat 2\n".repeat(100_000),
        format!("a lost records={}", "(".repeat(100_000)),
        format!("a fence {}", "x ".repeat(100_000)),
        format!("a read m {}", "all@0:1,".repeat(2000)),
        format!("footprint f {}0:1\nrepeat 1000\na read m f\nend", "all@0:1,".repeat(1000)),
        format!("a unknown {}", "x".repeat(limits::LINE_BYTES)),
        "group\nagent b0..2048\n".repeat(1000),
    ];
    for case in cases {
        let error = text::parse(&format!("agent a lanes=64\nmemory m\n{case}")).unwrap_err();
        assert!(error.to_string().contains("the limit is"), "{error}");
    }
}
