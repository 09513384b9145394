use super::*;
use crate::internal::memory_of;

fn signature() -> Signature {
    let mut signature = Signature::new("gather");
    signature.parameters = vec![
        Parameter::new("", ParameterKind::Pointer, 8),
        Parameter::new("n", ParameterKind::Integer, 4),
    ];
    signature
}

fn resolve(text: &str) -> Result<Launch, String> {
    LaunchFile::parse(text)
        .and_then(|file| file.resolve(&signature()))
        .map_err(|error| error.to_string())
}

const WHOLE: &str = r#"{
  "kernel": "gather", "label": "BLOCK=64", "grid": [4, 2], "block": [64], "shared_bytes": 16,
  "args": [
    {"name": "table", "type": "ptr", "element": "i16", "bytes": 8, "values": [3, -1]},
    {"name": "n", "type": "i32", "value": -2}
  ]
}"#;

#[test]
fn a_whole_file_assumes_nothing() {
    let launch = resolve(WHOLE).unwrap();
    assert!(launch.assumptions.is_empty());
    assert_eq!((launch.group_count(), launch.group_position(6)), (8, [2, 1, 0]));
    assert_eq!(launch.argument_bytes(1), (-2i32).to_le_bytes());
    let global = memory_of(&launch);
    assert_eq!(global.read_number(launch.address(0), 4), (0xffff_0003, trace_device::Taint::KNOWN));
    let (_, unknown) = global.read_number(launch.address(0) + 4, 2);
    assert!(global.explain(unknown, "it").contains("`table`"));
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    assert_eq!(resolve(&format!("\u{feff}{}\r\n", WHOLE.replace('\n', "\r\n\t"))), resolve(WHOLE));
}

#[test]
fn errors_say_where_and_what_instead() {
    for (from, to, place, words) in [
        ("shared_bytes", "shared_byte", "line 2,", "the nearest is `shared_bytes`"),
        ("\"values\"", "\"valeus\"", "line 4,", "the nearest is `values`"),
        ("\"ptr\"", "\"pointer\"", "line 4,", "the nearest is `ptr`"),
        (
            "\"i32\"",
            "\"i64\"",
            "line 5, column 5",
            "`n` has 8 bytes, but parameter 1 of the kernel has 4",
        ),
        ("-2", "5000000000", "line 5,", "5000000000 cannot be given as i32"),
        ("-2", "1, \"fill\": 0", "line 5,", "`fill` does not apply"),
        ("[64]", "[64, 64]", "line 2, column 60", "1024 at most"),
        ("[4, 2]", "[0]", "line 2, column 44", "no size may be 0"),
        ("\"bytes\": 8", "\"bytes\": 2", "line 4,", "`values` holds 4 bytes"),
    ] {
        let error = resolve(&WHOLE.replace(from, to)).unwrap_err();
        assert!(error.starts_with(place) && error.contains(words), "{error}");
    }
}

#[test]
fn what_is_left_out_is_assumed_and_said() {
    let mut file = LaunchFile::default();
    let assumptions = file.resolve(&signature()).unwrap().assumptions;
    assert_eq!(assumptions.len(), 4);
    assert_eq!(assumptions[3], "n = 256");
    file.overrides.push(("n".into(), "7".into()));
    let launch = file.resolve(&signature()).unwrap();
    assert_eq!((launch.argument_bytes(1), launch.assumptions.len()), (vec![7, 0, 0, 0], 3));
}

#[test]
fn a_kernel_is_chosen_by_its_plain_or_mangled_name() {
    let file = LaunchFile::parse(WHOLE).unwrap();
    assert_eq!(file.choose_kernel(&["scatter", "_Z6gatherPfi"]), Ok(1));
    assert!(file.choose_kernel(&["gathre", "x"]).unwrap_err().message.contains("`gathre`"));
    assert!(LaunchFile::default().choose_kernel(&["a", "b"]).is_err());
}
