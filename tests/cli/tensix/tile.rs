//! The rules of one tile, each with a program that keeps it and one that does not.

use super::code::*;
use super::metal::WORMHOLE;

const LOCK: u32 = 0xA000_0000;
const UNLOCK: u32 = 0xA100_0000;
const DATA: u32 = 0x50000;
const FLAG: u32 = 0x50100;

fn on(arch: &str, triscs: [Code; 3]) -> String {
    super::outcome(&launch(arch, triscs), "k.launch.json")
}

fn wormhole(triscs: [Code; 3]) -> String {
    on("wormhole", triscs)
}

fn thrice(words: &[u32]) -> Code {
    code().repeat(3, |code, _| code.tensix(words))
}

/// Three tiles through Dest, with `math` for each.
fn pipeline(math: &[u32]) -> String {
    let pack = [wait_for_data(BLOCK_PACK, 1), PACK, stall(BLOCK_SYNC, WORMHOLE.packer), get(1)];
    wormhole([thrice(&[UNPACK_A, UNPACK_B]), thrice(math), thrice(&pack)])
}

#[test]
fn a_wait_orders_only_what_it_blocks() {
    let done = stall(BLOCK_SYNC, WORMHOLE.fpu);
    assert_eq!(pipeline(&[wait_for_room(BLOCK_FPU, 1), ADD, done, post(1)]), "clean");
    assert_eq!(pipeline(&[wait_for_room(BLOCK_SYNC, 1), ADD, done, post(1)]), "race");
    assert_eq!(pipeline(&[wait_for_room(BLOCK_SYNC, 1), done, ADD, done, post(1)]), "clean");
}

#[test]
fn a_post_publishes_only_what_a_stall_has_waited_for() {
    let room = wait_for_room(BLOCK_FPU, 1);
    assert_eq!(pipeline(&[room, ADD, stall(BLOCK_SYNC, WORMHOLE.packer), post(1)]), "race");
    assert_eq!(pipeline(&[room, ADD, stall(BLOCK_PACK, WORMHOLE.fpu), post(1)]), "race");
    assert_eq!(pipeline(&[room, stall(BLOCK_SYNC, WORMHOLE.fpu), ADD, post(1)]), "race");
}

#[test]
fn a_second_wait_replaces_the_first_on_wormhole_alone() {
    let waits = || {
        [
            code(),
            code(),
            code().tensix(&[wait_for_data(BLOCK_PACK, 1), wait_for_room(BLOCK_PACK, 2), PACK]),
        ]
    };
    assert_eq!(on("wormhole", waits()), "clean");
    assert_eq!(on("blackhole", waits()), "wait-never-fires");
}

#[test]
fn the_fpu_waits_for_both_banks() {
    assert_eq!(wormhole([thrice(&[UNPACK_A]), thrice(&[ADD]), code()]), "wait-never-fires");
}

#[test]
fn a_wait_for_room_needs_a_max() {
    let math = code().tensix(&[wait_for_room(BLOCK_SYNC, 7), post(7)]);
    assert!(wormhole([code(), math, code()]).contains("bad-init"));
}

#[test]
fn mutexes_deadlock_in_opposite_orders_and_differ_by_chip() {
    let nested =
        |outer, inner| code().tensix(&[LOCK | outer, LOCK | inner, UNLOCK | inner, UNLOCK | outer]);
    assert_eq!(wormhole([code(), nested(0, 7), nested(0, 7)]), "clean");
    assert_eq!(wormhole([code(), nested(0, 7), nested(7, 0)]), "wait-never-fires");
    assert_eq!(on("blackhole", [code(), nested(0, 7), code()]), "wait-never-fires");
}

#[test]
fn a_cores_post_is_not_ordered_with_its_queued_instructions() {
    let math = |syncs| {
        code()
            .tensix(&[ADD])
            .when(syncs, |code| code.await_load(TENSIX_SYNC))
            .store(SEMAPHORES + 4, 0)
    };
    let others = || code().tensix(&[wait_for_data(BLOCK_PACK | BLOCK_SYNC, 1), PACK, get(1)]);
    let run = |syncs| wormhole([code().tensix(&[UNPACK_A, UNPACK_B]), math(syncs), others()]);
    assert_eq!((run(true), run(false)), ("clean".into(), "race".into()));
}

#[test]
fn mailboxes_semaphores_and_polled_words_order_l1() {
    let handoff = |signal: fn(Code) -> Code, wait: fn(Code) -> Code| {
        wormhole([signal(code().store(DATA, 7)), wait(code()).load(DATA), code()])
    };
    assert_eq!(handoff(|code| code, |code| code), "race");
    assert_eq!(handoff(|code| code.store(0xFFEC_2000, 1), |code| code.load(0xFFEC_1000)), "clean");
    assert_eq!(
        handoff(
            |code| code.store(SEMAPHORES, 0),
            |c| c.wait_equal(SEMAPHORES, 1).store(SEMAPHORES, 1)
        ),
        "clean"
    );
    assert_eq!(handoff(|code| code.store(FLAG, 5), |code| code.wait_equal(FLAG, 5)), "clean");
    assert_eq!(
        handoff(|code| code.store(FLAG, 5), |code| code.wait_or_give_up(FLAG, 5, 1 << 30)),
        "clean"
    );
    assert_eq!(
        handoff(|code| code.store(FLAG, 4), |code| code.wait_equal(FLAG, 5)),
        "wait-never-fires"
    );
}

#[test]
fn a_poll_may_idle_between_its_tries() {
    let delays = [
        code().idle(5000),
        code().idle_in_ram(500),
        code().idle_by_clock(150),
        code().tensix(&[NOP; 200]),
    ];
    for (index, delay) in delays.iter().enumerate() {
        let reader = code().wait_slowly(FLAG, 5, delay).load(DATA);
        let run = |writer| wormhole([writer, reader.clone(), code()]);
        assert_eq!(run(code().store(DATA, 7).store(FLAG, 5)), "clean", "{index}");
        assert_eq!(run(code().store(FLAG, 5).store(DATA, 7)), "race", "{index}");
        assert_eq!(run(code().store(FLAG, 4)), "wait-never-fires", "{index}");
    }
    let starved = code().wait_slowly(SEMAPHORES + 4, 1, &delays[0]);
    assert_eq!(wormhole([starved, code(), code()]), "wait-never-fires");
}

#[test]
fn a_word_that_is_read_between_delays_and_never_tested_is_data() {
    let reader = code().repeat(12, |code, _| code.load(DATA).idle(200));
    assert_eq!(wormhole([code().store(DATA, 7), reader, code()]), "race");
}

#[test]
fn a_poll_that_gives_up_is_no_hang() {
    assert_eq!(wormhole([code().wait_or_give_up(FLAG, 5, 100), code(), code()]), "clean");
}

#[test]
fn the_fpu_and_sfpu_of_two_threads_may_share_dest_by_rows() {
    let step_eight_rows = 0x3800_0000 | 8 << 14;
    let run = |row: u32| {
        let math = code().tensix(&[step_eight_rows, ADD]);
        wormhole([code().tensix(&[UNPACK_A, UNPACK_B]), math, code().tensix(&[0x7200_0000 | row])])
    };
    assert_eq!([4, 8, 12, 16].map(run), ["clean", "race", "race", "clean"]);
}

/// Sets register 1 of the thread.
fn set_register(value: u32) -> [u32; 2] {
    [0x4500_0002 | (value & 0xFFFF) << 8, 0x4500_0003 | value >> 16 << 8]
}

#[test]
fn every_way_to_point_a_unit_at_l1_is_followed() {
    let header = DATA / 16 - 1;
    let point = |word: u32| code().configure(word, header);
    let write_config = 0xB001_0000;
    let reg2flop = code().tensix(&set_register(header)).tensix(&[0x4840_0001 | 5 << 6, PACK]);
    let add_scratch = [write_config | 209, 0xB8BF_8000 | 76, UNPACK_A];
    let shifted = code().configure(76, header - 8).tensix(&set_register(8)).tensix(&add_scratch);
    let offset = code().configure(64, header - 8).configure(80, 8).tensix(&[UNPACK_A]);
    let in_context = 0x4200_0080;
    let counted = 0x4200_0088;
    let two_contexts = |unpacks| point(65).configure(60, 1 << 6).tensix(unpacks);
    for (way, arch, program, expected) in [
        ("REG2FLOP", "wormhole", reg2flop, "race"),
        ("CFGSHIFTMASK", "blackhole", shifted, "race"),
        ("an offset", "wormhole", offset, "race"),
        ("context 4", "wormhole", point(68).tensix(&[in_context | 4 << 10]), "race"),
        ("context 4 is not 0", "wormhole", point(64).tensix(&[in_context | 4 << 10]), "clean"),
        ("a counter at 1", "wormhole", two_contexts(&[counted, counted]), "race"),
        ("a counter at 0", "wormhole", two_contexts(&[counted]), "clean"),
    ] {
        assert_eq!(on(arch, [program, code().store(DATA, 1), code()]), expected, "{way}");
    }
}

#[test]
fn shifts_and_an_unpack_to_dest_wait_for_their_bank() {
    for (unpack, shift, expected) in [
        (UNPACK_A, 0x1700_0002, "clean"),
        (UNPACK_B, 0x1700_0002, "wait-never-fires"),
        (UNPACK_A, 0x1800_0000, "wait-never-fires"),
    ] {
        assert_eq!(wormhole([code().tensix(&[unpack]), code().tensix(&[shift]), code()]), expected);
    }
    let to_dest = |filled: &[u32]| {
        let unpack = code().configure(61, 1 << 4).tensix(filled).tensix(&[0x4200_0080]);
        wormhole([unpack, code(), code()])
    };
    assert_eq!(to_dest(&[UNPACK_A]), "clean");
    assert_eq!(to_dest(&[UNPACK_A, UNPACK_A]), "wait-never-fires");
}

#[test]
fn clearing_a_face_counts_from_the_threads_half_on_blackhole_alone() {
    let halves = 0xA320_0008;
    let upper_half = 0xB201_0200;
    let clear_face = 0x1008_0000;
    let run = |arch| {
        on(
            arch,
            [
                code(),
                code().tensix(&[halves, upper_half, clear_face]),
                code().tensix(&[0x7200_0000]),
            ],
        )
    };
    assert_eq!(["wormhole", "blackhole"].map(run), ["race", "clean"]);
}

#[test]
fn what_the_model_cannot_know_is_incomplete() {
    let packed =
        code().configure(57, DATA / 16 - 1).tensix(&[PACK]).await_load(TENSIX_SYNC).load(DATA);
    for (arch, program, reason) in [
        ("wormhole", packed.decide(), "a branch depends on computed data"),
        ("wormhole", code().wait_equal(0xFFB1_2345 & !3, 1), "register 0xffb12344"),
        ("wormhole", code().word(0x0000_0053), "instruction 0x00000053"),
        ("wormhole", code().word(0x0000_006F), "loops for ever"),
        ("wormhole", code().jump(0x90000), "empty memory at 0x90000"),
        ("wormhole", code().tensix(&[0x6400_0000]), "ATCAS is not modelled"),
        ("wormhole", code().configure(60, 1 << 11).tensix(&[0x4200_0000]), "unpacking to Dest"),
        ("wormhole", code().tensix(&[0x4900_0000]), "LOADIND is not modelled"),
        ("wormhole", code().load(0xFFE8_0000), "direct access to a PC buffer"),
        ("blackhole", code().load(0xFFBD_8000), "direct access to Dest"),
    ] {
        let outcome = on(arch, [code(), code(), program]);
        assert!(
            outcome.starts_with("incomplete") && outcome.contains(reason),
            "{reason}: {outcome}"
        );
    }
}

#[test]
fn a_loop_with_effects_ends_at_the_step_limit() {
    let scratch = launch("wormhole", [code().store(DATA, 1).jump(0x10000), code(), code()]);
    scratch.run(&["k.launch.json", "--step-limit", "5000"]).exits(3).prints("step limit of 5000");
}

#[test]
fn a_store_past_l1_is_out_of_bounds() {
    assert_eq!(wormhole([code().store(0x17_0000, 1), code(), code()]), "out-of-bounds");
    assert_eq!(on("blackhole", [code().store(0x17_0000, 1), code(), code()]), "clean");
}

#[test]
fn random_words_never_panic() {
    let mut state = 1u64;
    let mut random = move || {
        state = state.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
        (state >> 32) as u32
    };
    let opcodes = [
        1, 4, 8, 0x10, 0x13, 0x28, 0x36, 0x37, 0x41, 0x42, 0x43, 0x45, 0x58, 0x67, 0x72, 0xA3,
        0xB0, 0xB2, 0xB4,
    ];
    for arch in ["wormhole", "blackhole"].repeat(10) {
        let mut word = || opcodes[random() as usize % opcodes.len()] << 24 | random() >> 8;
        let triscs = [(); 3].map(|()| code().tensix(&[(); 12].map(|()| word())));
        let ran = launch(arch, triscs).run(&["k.launch.json"]);
        assert!(matches!(ran.status, Some(0 | 1 | 3)) && ran.stderr.is_empty(), "{ran:?}");
    }
}

#[test]
fn cores_may_store_one_value_to_one_word() {
    let run = |other| wormhole([code().store(DATA, 0), code().store(DATA, other), code()]);
    assert_eq!([0, 1].map(run), ["clean", "race"]);
}

#[test]
fn a_level_that_one_core_flips_need_not_balance() {
    let (level, answer) = (SEMAPHORES + 12, 0x9000);
    let run = |looks| {
        let flipper = code().repeat(3, |code, round| {
            let code = code.when(looks, |code| code.load(level).decide());
            code.store(level, round % 2).wait_equal(answer, round + 1)
        });
        let watcher = code().repeat(3, |code, round| {
            code.wait_equal(level, 1 - round % 2).store(answer, round + 1)
        });
        wormhole([flipper, watcher, code()])
    };
    assert_eq!([true, false].map(run), ["clean", "post-get-drift"]);
}
