//! Programs with no firmware that take arguments from L1 and end in a loop, as LLK tests do.

use super::code::*;
use crate::support::{findings, items};

pub const ARGUMENT: u32 = 0x9000;
const JUMP_TO_ITSELF: u32 = 0x6F;

/// Math posts only if the argument is 7, and pack always waits.
pub fn posts_if_seven() -> [Code; 3] {
    let math = code().if_equal(ARGUMENT, 7, code().tensix(&[post(1)]));
    [code(), math, code().tensix(&[wait_for_data(BLOCK_SYNC, 1), get(1)])]
}

fn stating(words: &str) -> crate::support::Scratch {
    launch_with("wormhole", posts_if_seven(), &format!(r#"[{{"at": "0x9000", "words": {words}}}]"#))
}

#[test]
fn a_branch_on_a_word_that_nothing_wrote_is_incomplete() {
    let ran = launch("wormhole", posts_if_seven()).run(&["k.launch.json"]);
    ran.exits(3).prints("L1 that nothing wrote, such as the word at 0x9000");
    stating("[7]").run(&["k.launch.json"]).exits(0);
    stating("[0]").run(&["k.launch.json"]).exits(1).prints("wait-never-fires");
}

#[test]
fn each_combination_of_a_sweep_is_a_group() {
    let report = stating("[[7, 8], 0, [1, 2, -3]]").json(&["k.launch.json"], 1);
    assert_eq!(report["inputs"][0]["coverage"]["groups"], 6);
    let name = "the run where the word at 0x9000 is 8 and the word at 0x9008 is 1";
    assert_eq!(findings(&report)[0]["group_name"], name);
}

#[test]
fn what_never_ran_is_listed() {
    let unreached = |words, status| {
        stating(words).json(&["k.launch.json"], status)["inputs"][0]["unreached"].clone()
    };
    let skipped = unreached("[0]", 1);
    assert_eq!(items(&skipped).len(), 1);
    assert_eq!(skipped[0]["instruction"], "SEMPOST");
    assert_eq!(skipped[0]["object"], "MATH_PACK");
    assert!(items(&unreached("[[0, 7]]", 1)).is_empty());
}

#[test]
fn a_jump_to_itself_ends_a_program_that_has_said_it_is_done() {
    let run = |before: Code| {
        let program = before.word(JUMP_TO_ITSELF);
        super::outcome(&launch("wormhole", [program, code(), code()]), "k.launch.json")
    };
    assert_eq!(run(code().tensix(&[UNPACK_A]).store(0x9000, 1)), "clean");
    assert!(run(code().store(0x9000, 1).tensix(&[UNPACK_A])).contains("loops for ever"));
}

#[test]
fn wrong_words_are_refused() {
    let many = format!(r#"[{{"at": 64, "words": [{}]}}]"#, ["[0, 1]"; 11].join(","));
    for (l1, message) in [
        (r#"[{"at": "args", "words": [1]}]"#, "the symbol args, which no program has"),
        (r#"[{"at": "0xZ", "words": [1]}]"#, "no 32-bit address"),
        (r#"[{"at": 2, "words": [1]}]"#, "not an aligned word of L1"),
        (r#"[{"at": 4294967292, "offset": 8, "words": [1]}]"#, "not an aligned word of L1"),
        (r#"[{"at": 64, "words": [4294967296]}]"#, "does not fit in 32 bits"),
        (r#"[{"at": 64, "words": [[]]}]"#, "an empty list"),
        (r#"[{"at": 64, "words": [1, 2]}, {"at": 68, "words": [3]}]"#, "at 0x44 twice"),
        (r#"[{"at": 64, "words": ["one"]}]"#, "a whole number"),
        (&many, "the limit is 1024"),
    ] {
        launch_with("wormhole", posts_if_seven(), l1).run(&["k.launch.json"]).refuses(message);
    }
}
