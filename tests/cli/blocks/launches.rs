//! The keys of a launch file that concern global memory.

use serde_json::json;

use super::{Case, sentences};

const SHIFT: &str = "ld.global.u32 %r0, [%own_a];\nst.global.u32 [%own_b], %r0;";

#[test]
fn a_call_in_place_races_unless_each_thread_keeps_to_its_word() {
    let within = |offset| json!({"type": "ptr", "within": {"arg": 0, "offset": offset}});
    let case = Case::new(4, 32, SHIFT).with_key("a", "bytes", 1024);
    case.clone().with_argument("b", within(0)).is_clean();
    case.clone().with_argument("b", within(512)).is_clean();
    case.clone().with_argument("b", within(128)).races("ld.global");
    case.with_argument("b", within(516)).overruns("st.global");
}

#[test]
fn a_view_may_reach_back_into_its_storage() {
    let case = Case::new(4, 32, &SHIFT.replace("[%own_a]", "[%own_a-8]"));
    let view = |start| case.clone().with_key("a", "bytes", 520).with_key("a", "start", start);
    view(8).is_clean();
    view(4).overruns("ld.global");
    view(20).overruns("ld.global");
    view(521).written().run(&["k.ptx"]).refuses("`start` lies past the 520 bytes");
}

#[test]
fn a_workspace_is_written_before_it_is_read() {
    let case = Case::new(4, 32, SHIFT).with_key("a", "fill", "none");
    assert_eq!(case.warnings(), ["uninit-read"]);
    case.replacing("ld.global", "st.global.u32 [%own_a], 1; ld.global").is_clean();
    let summed = case.replacing("ld.global.u32 %r0, [%own_a]", "red.global.add.u32 [%a], 1");
    assert_eq!(summed.warnings(), ["uninit-read"]);
    let large = Case::new(2_000_000, 32, SHIFT).with_key("a", "fill", "none");
    assert!(sentences(&large.is_clean(), "unchecked").contains("that nothing wrote"));
}

#[test]
fn a_second_launch_finds_a_counter_that_was_not_reset() {
    let body = "@!%is_leader bra END;
        atom.global.add.u32 %r0, [%flag], 1; mad.wide.u32 %rd0, %r0, 4, %a;
        st.global.u32 [%rd0], 1;";
    let case = Case::new(4, 32, body).with_key("a", "bytes", 16);
    case.is_clean();
    let repeated = case.with("repeat", 2);
    assert!(repeated.overruns("st.global").to_string().contains("fair+launch2"));
    repeated.replacing("add.u32 %r0, [%flag], 1", "inc.u32 %r0, [%flag], 3").is_clean();
}

#[test]
fn the_keys_survive_printing() {
    let case = Case::new(4, 32, SHIFT).with_key("a", "fill", "none");
    let case = case.with_argument("b", json!({"type": "ptr", "within": {"arg": 0, "offset": 8}}));
    let case = case.with("cooperative", true).with("resident", 9).with("repeat", 3);
    let printed = case.written().run(&["launch-file", "k.ptx", "--launch", "k.launch.json"]).json();
    for key in ["cooperative", "resident", "repeat"] {
        assert_eq!(printed[key], case.launch[key]);
    }
    assert_eq!(printed["args"][0]["fill"], "none");
    assert_eq!(printed["args"][1]["within"], json!({"arg": 0, "offset": 8}));
}

#[test]
fn wrong_keys_are_refused() {
    let case = || Case::new(4, 32, SHIFT);
    let within = |arg, offset| json!({"arg": arg, "offset": offset});
    for (case, words) in [
        (case().with("repeat", 0), "`repeat` must be from 1 to 16"),
        (case().with("resident", 0), "`resident` must be from 1"),
        (case().with_key("b", "within", within(7, 0)), "there is no argument 7"),
        (case().with_key("b", "within", within(3, 0)), "`n` has no buffer of its own"),
        (case().with_key("b", "within", within(1, 0)), "`b` has no buffer of its own"),
        (case().with_key("b", "within", within(0, 4)), "it ends past the 512 bytes of `a`"),
        (case().with_key("flag", "within", within(0, 0)), "has that one's contents"),
        (case().with_key("a", "fill", "none").with_key("a", "values", [1]), "has no `values`"),
    ] {
        case.written().run(&["k.ptx"]).refuses(words);
    }
}
