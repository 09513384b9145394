//! The handshake audit.

use serde_json::{Value, json};

use super::code::*;
use super::harness::{ARGUMENT, posts_if_seven};
use super::metal::{ARGUMENTS, Host, Kernels, WORMHOLE, on_brisc};
use crate::support::{Scratch, items, sample};

fn audit(scratch: &Scratch, input: &str) -> Value {
    scratch.run(&[input, "--audit", "--format", "json"]).json()["inputs"][0]["audit"].clone()
}

/// The first object of a program whose argument is 7.
fn first_object(triscs: [Code; 3]) -> Value {
    let l1 = format!(r#"[{{"at": {ARGUMENT}, "words": [7]}}]"#);
    audit(&launch_with("wormhole", triscs, &l1), "k.launch.json")["objects"][0].clone()
}

fn of_sample(name: &str) -> Value {
    audit(&Scratch::new(), &sample(&format!("tensix/{name}.launch.json")))
}

#[test]
fn the_text_has_a_table_a_graph_and_totals() {
    let input = sample("tensix/missing_post.launch.json");
    let expected = "
MATH_PACK
  at the start: value 0, max 2
  math thread (T1)  waits for room                             4x  missing_post.c:12
  math thread (T1)  posts 1                                    3x  missing_post.c:16
  pack thread (T2)  waits for a value of at least 1            3x  missing_post.c:22
  pack thread (T2)  gets 1                                     3x  missing_post.c:25
  pack thread (T2)  waits for a value of at least 1, for ever  1x  missing_post.c:22
  balance: 3 posted, 3 got: even
  initialised: before the run
  directions: producers wait for room, and consumers for data
  verdict: RACE-DEADLOCK
  reason: wait-never-fires: pack thread (T2) waits for ever on MATH_PACK: math";
    let ending = "
wait-for graph
  math thread (T1) -[MATH_PACK: room]-> pack thread (T2)
  pack thread (T2) -[MATH_PACK: data, for ever]-> math thread (T1)

totals: 0 SAFE, 0 INIT-BUG, 1 RACE-DEADLOCK, 0 LATENT
";
    Scratch::new().run(&[&input, "--audit"]).exits(1).prints(expected).prints(ending);
    Scratch::new()
        .run(&[&input, "--audit", "--format", "sarif"])
        .refuses("part of the text report");
}

#[test]
fn each_flawed_sample_blames_its_semaphore_and_each_twin_is_safe() {
    for name in ["dest_overwrite", "missing_post", "unpack_to_dest", "fpu_sfpu"] {
        assert_eq!(of_sample(name)["totals"]["RACE-DEADLOCK"], 1, "{name}");
        let twin = of_sample(&format!("{name}.fixed"));
        assert_eq!(twin["totals"]["SAFE"], items(&twin["objects"]).len(), "{name}");
    }
}

#[test]
fn a_missing_or_late_initialisation_is_an_init_bug() {
    let no_max = code().tensix(&[wait_for_room(BLOCK_SYNC, 7), post(7)]);
    assert_eq!(first_object([code(), no_max, code()])["verdict"], "INIT-BUG");
    let init = code().tensix(&[0xA320_0008]);
    let late = first_object([init, code().tensix(&[post(1), get(1)]), code()]);
    assert_eq!([&late["verdict"], &late["init_precedes_use"]], [&json!("INIT-BUG"), &json!(false)]);
    assert_eq!(late["operations"][0]["sets"], json!({"value": 0, "max": 2}));
}

#[test]
fn a_flaw_on_another_path_is_latent() {
    let object = first_object(posts_if_seven());
    assert_eq!(object["verdict"], "LATENT");
    let reason = object["reason"].as_str().unwrap();
    assert!(reason.starts_with("if the word at 0x9000 is 0: wait-never-fires"), "{reason}");
}

#[test]
fn a_site_is_safe_only_once_some_path_has_run_it() {
    let guarded_by = |address| {
        let turn = [post(1), get(1)];
        let math = code().store(ARGUMENT + 4, 0).if_equal(address, 41, code().tensix(&turn));
        first_object([code(), math.tensix(&turn), code()])
    };
    assert_eq!(guarded_by(ARGUMENT)["verdict"], "SAFE");
    let never = guarded_by(ARGUMENT + 4);
    assert_eq!(never["verdict"], "LATENT");
    assert_eq!(items(&never["unreached"]).len(), 2);
}

#[test]
fn a_branch_behind_another_is_followed() {
    let inner = code().if_equal(ARGUMENT + 4, 9, code().tensix(&[post(1)]));
    let object = first_object([code(), code().if_equal(ARGUMENT, 41, inner), code()]);
    let condition = "if the word at 0x9000 is 41 and the word at 0x9004 is 9: post-get-drift";
    assert!(object["reason"].as_str().unwrap().starts_with(condition), "{object}");
}

/// The audit of the second of three launches on two tiles, whose argument is 7.
fn of_recording(kernels: Kernels) -> Value {
    let idle = [on_brisc(code()), on_brisc(code())];
    let mut host = Host::new(&WORMHOLE, 2).launch(&idle);
    host.arguments = vec![7];
    let scratch = Scratch::new();
    scratch.write("k.tthost", host.launch(&[kernels.clone(), kernels]).launch(&idle).close());
    scratch.run(&["k.tthost"]).exits(0);
    audit(&scratch, "k.tthost")
}

#[test]
fn a_recordings_compute_arguments_are_changed() {
    let guarded = |value, words: &[u32]| code().if_equal(ARGUMENTS, value, code().tensix(words));
    let take = [wait_for_data(BLOCK_SYNC, 1), get(1)];
    let run =
        |value, pack| of_recording([code(), code(), code(), guarded(value, &[post(1)]), pack]);
    let flawed = run(7, code().tensix(&take));
    let reason = "if the argument at 0x7ff0 in launch 2 of tile (18,18) is 0: wait-never-fires";
    assert!(flawed["objects"][0]["reason"].as_str().unwrap().starts_with(reason), "{flawed}");
    assert_eq!(flawed["totals"]["RACE-DEADLOCK"], 0);
    let balanced = run(41, guarded(41, &take));
    assert_eq!(items(&balanced["other_paths"]).len(), 1, "{balanced}");
    assert_eq!(balanced["totals"]["SAFE"], 2, "{balanced}");
}

#[test]
fn a_path_that_upsets_a_buffer_is_dropped() {
    let (received, acked) = (WORMHOLE.received(0), WORMHOLE.acked(0));
    let pack = code().if_equal(ARGUMENTS, 7, code().store(received, 1));
    let writer = code().wait_count(received, 1).store(acked, 1);
    let audit = of_recording([writer, code(), code(), code(), pack]);
    assert_eq!([&audit["other_paths"], &audit["totals"]["LATENT"]], [&json!([]), &json!(0)]);
}

#[test]
fn a_cores_store_is_ordered_with_its_thread_only_by_a_wait() {
    let order = |syncs| {
        let math = code().tensix(&[0x1000_0000]).when(syncs, |code| code.await_load(TENSIX_SYNC));
        let pack = code().tensix(&[wait_for_data(BLOCK_SYNC, 1), get(1)]);
        let object = first_object([code(), math.store(SEMAPHORES + 4, 0), pack]);
        object["operations"][0]["order_with_thread"].clone()
    };
    assert_eq!([false, true].map(order), ["unordered", "drained"]);
}

#[test]
fn a_swapped_wait_is_pointed_out() {
    let math = code().tensix(&[wait_for_data(BLOCK_SYNC, 1), post(1), post(1)]);
    let late = code().tensix(&[post(1), wait_for_data(BLOCK_SYNC, 1), post(1)]);
    assert_eq!(first_object([code(), math, code()])["operations"][0]["direction"], "data");
    assert_eq!(first_object([code(), late, code()])["operations"][1]["suits_its_side"], false);
}
