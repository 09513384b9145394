//! The configuration, the Src banks and the registers that threads and cores share.

use super::code::*;
use super::metal::WORMHOLE;

const PACKER: u32 = WORMHOLE.packer;
const FPU: u32 = WORMHOLE.fpu;
const SRC_A_VALID: u32 = 0x400;
const CORE_STORES: u32 = 0x2000;
const SFPU: u32 = 0x4000;
const UNPACK_ADDRESS: u32 = WORMHOLE.unpack_address;
const EDGE_MASK: u32 = 20;
const MOVA2D: u32 = 0x1200_0000;
const RELEASE_A: u32 = 0x3740_0000;

fn on(arch: &str, triscs: [Code; 3]) -> String {
    super::graded(&launch(arch, triscs), "k.launch.json")
}

fn wormhole(triscs: [Code; 3]) -> String {
    on("wormhole", triscs)
}

fn alone(program: Code) -> String {
    wormhole([program, code(), code()])
}

fn threads(words: [&[u32]; 3]) -> String {
    wormhole(words.map(|words| code().tensix(words)))
}

/// An RMWCIB of the lowest byte.
fn set_bits(word: u32, mask: u32, value: u32) -> u32 {
    0xB300_0000 | mask << 16 | value << 8 | word
}

#[test]
fn a_push_can_overtake_a_cores_store() {
    for (arch, word, condition) in [("wormhole", 64, CORE_STORES), ("blackhole", 76, 0x400)] {
        let run = |between: &dyn Fn(Code) -> Code| {
            let stored = code().store(CONFIG + 4 * word, 0x5000);
            on(arch, [between(stored).tensix(&[UNPACK_A]), code(), code()])
        };
        assert_eq!(run(&|code| code), "error: configuration");
        assert_eq!(run(&|code| code.tensix(&[stall(BLOCK_UNPACK, condition)])), "clean");
        assert_eq!(
            run(&|code| code.tensix(&[stall(BLOCK_PACK, condition)])),
            "error: configuration"
        );
        assert_eq!(run(&|code| code.await_load(CONFIG + 4 * word)), "clean");
        assert_eq!(run(&|code| code.load(CONFIG + 4 * word)), "error: configuration");
    }
}

#[test]
fn a_cores_store_overtakes_what_it_has_pushed() {
    let run = |syncs, word, value| {
        let unpacked = code().tensix(&[UNPACK_A, stall(0x1FF, 2)]);
        alone(unpacked.when(syncs, |code| code.await_load(TENSIX_SYNC)).configure(word, value))
    };
    assert_eq!(run(false, UNPACK_ADDRESS, 0x5000), "error: configuration");
    assert_eq!(run(true, UNPACK_ADDRESS, 0x5000), "clean");
    assert_eq!(run(false, UNPACK_ADDRESS, 0), "clean", "the bits stay as they were");
    assert_eq!(run(false, UNPACK_ADDRESS + 1, 0x5000), "clean", "another context");
}

#[test]
fn a_setc16_under_a_unit_that_reads_its_word_is_a_warning() {
    const SFPSTORE: u32 = 0x7200_0000;
    let set = |word: u32, value: u32| 0xB200_0000 | word << 16 | value;
    let warning = "warning: the configuration of T1";
    let math = |words: &[u32]| threads([&[], words, &[]]);
    assert_eq!(math(&[SFPSTORE, set(2, 1)]), warning, "the base of the address modes");
    assert_eq!(math(&[SFPSTORE, stall(BLOCK_CONFIG, SFPU), set(2, 1)]), "clean");
    assert_eq!(math(&[SFPSTORE, set(2, 0)]), "clean", "the word stays as it was");
    assert_eq!(math(&[SFPSTORE, set(1, 64)]), "clean", "the offset into Dest");
    let mode = |word| math(&[set(2, 1), SFPSTORE, set(word, 2)]);
    assert_eq!([23, 27].map(mode), ["clean", warning], "only the selected mode");
    let after_add = |word| threads([&[UNPACK_A, UNPACK_B], &[ADD, set(word, 1)], &[]]);
    assert_eq!([5, 6, 23].map(after_add), [warning, warning, "clean"]);
    for (arch, word) in [("wormhole", 31), ("blackhole", 37)] {
        let run = |word| on(arch, [code(), code().tensix(&[PACK, set(word, 1)]), code()]);
        assert_eq!([word, word + 1].map(run), [warning, "clean"], "{arch}");
    }
}

#[test]
fn a_write_under_a_running_unit_is_a_warning() {
    let drain = stall(BLOCK_CONFIG, PACKER);
    let change = set_bits(EDGE_MASK, 1, 1);
    assert_eq!(threads([&[], &[], &[PACK, change]]), "warning: configuration");
    assert_eq!(threads([&[], &[], &[PACK, drain, change]]), "clean");
    assert_eq!(threads([&[], &[], &[PACK, set_bits(57, 1, 1)]]), "clean", "the address in L1");
    assert_eq!(threads([&[UNPACK_A, change], &[], &[]]), "clean", "a field of another unit");
}

#[test]
fn blackhole_latches_the_zero_flag_when_a_move_starts() {
    let math = [MOVA2D, set_bits(2, 1, 1)];
    let run = |arch| on(arch, [code().tensix(&[UNPACK_A]), code().tensix(&math), code()]);
    assert_eq!(["wormhole", "blackhole"].map(run), ["warning: configuration", "clean"]);
}

#[test]
fn two_threads_race_on_a_bit_and_not_on_a_byte() {
    let run = |theirs| threads([&[UNPACK_A], &[set_bits(2, 1, 1), MOVA2D], &[theirs]]);
    assert_eq!(run(set_bits(2, 1, 0)), "error: configuration");
    assert_eq!(run(set_bits(2, 0x3C, 4)), "clean");
    assert_eq!(run(set_bits(2, 1, 1)), "clean", "both write one value");
}

#[test]
fn a_bit_that_two_threads_agree_on_is_still_checked() {
    let math = [wait_for_data(0x1FF, 1), get(1), set_bits(2, 1, 1), MOVA2D, set_bits(2, 1, 0)];
    let outcome = threads([&[UNPACK_A], &math, &[set_bits(2, 1, 1), post(1)]]);
    assert_eq!(outcome, "warning: configuration");
}

#[test]
fn a_cores_load_and_store_of_a_word_can_undo_another_threads_bits() {
    let copied = code().load(CONFIG + 8).store_loaded(CONFIG + 8);
    let other = code().tensix(&[set_bits(2, 4, 4)]);
    assert_eq!(wormhole([copied, code(), other]), "error: configuration");
}

#[test]
fn the_instruction_behind_a_wrcfg_must_not_need_it() {
    let write = [0x4500_0100, 0xB000_0000 | EDGE_MASK];
    let run = |rest: &[u32]| threads([&[], &[], &[&write, rest].concat()]);
    assert_eq!([&[PACK][..], &[NOP, PACK]].map(run), ["warning: configuration", "clean"]);
}

#[test]
fn a_cores_store_to_a_tensix_register_needs_the_same_stall() {
    let run = |wait: &[u32]| alone(code().store(GPRS + 4, 7).tensix(wait).tensix(&[0xB001_0014]));
    assert_eq!(run(&[]), "error: a register of T0");
    assert_eq!(run(&[stall(BLOCK_CONFIG, CORE_STORES)]), "clean");
}

#[test]
fn a_mop_reads_its_words_until_it_is_expanded() {
    let run = |between: fn(Code) -> Code| {
        let looped = code().store(0xFFB8_000C, post(3)).tensix(&[0x0100_0000]);
        alone(between(looped).store(0xFFB8_000C, get(3)).tensix(&[0x0100_0000]))
    };
    assert_eq!(run(|code| code), "error: the MOP of T0");
    assert_eq!(run(|code| code.await_load(0xFFE8_0008)), "clean");
    assert_eq!(run(|code| code.wait_equal(SEMAPHORES + 12, 1)), "clean");
}

#[test]
fn a_store_can_overtake_a_sync_whose_value_is_unused() {
    let run = |between: fn(Code) -> Code| {
        let math = between(code().tensix(&[MOVA2D]).load(TENSIX_SYNC)).store(SEMAPHORES + 4, 0);
        let pack = code().tensix(&[wait_for_data(BLOCK_PACK | BLOCK_SYNC, 1), PACK, get(1)]);
        wormhole([code().tensix(&[UNPACK_A]), math, pack])
    };
    assert_eq!(run(|code| code), "warning: Dest");
    assert_eq!(run(|code| code.repeat(3, |code, _| code.word(0x13))), "clean", "the eighth waits");
}

#[test]
fn a_move_to_a_src_needs_a_stall_on_the_right_bank() {
    let zeroed_twice = [0x4300_0011, 0x4300_0007].repeat(2);
    let run = |math: &[u32]| threads([&zeroed_twice, &[math, &[0x0800_0000]].concat(), &[]]);
    let valid = |also| stall(BLOCK_FPU, SRC_A_VALID | also);
    assert_eq!(run(&[]), "error: SrcA");
    assert_eq!(run(&[valid(0)]), "clean");
    assert_eq!(run(&[MOVA2D, RELEASE_A, valid(0)]), "error: SrcA");
    assert_eq!(run(&[MOVA2D, RELEASE_A, valid(FPU)]), "clean");
}

#[test]
fn threads_share_the_sfpus_registers() {
    let load = |register: u32| 0x7100_0000 | register << 20;
    assert_eq!(threads([&[], &[load(0)], &[load(0)]]).split(": ").last(), Some("an SFPU register"));
    let multiply_1_by_2 = 0x8601_2930;
    assert_eq!(threads([&[], &[load(2)], &[multiply_1_by_2]]), "error: an SFPU register");
    assert_eq!(threads([&[], &[load(4)], &[multiply_1_by_2]]), "clean");
    let locked = |word| [0xA000_0004, word, stall(BLOCK_SYNC, SFPU), 0xA100_0004];
    assert_eq!(threads([&[], &locked(load(2)), &locked(multiply_1_by_2)]), "clean");
}

#[test]
fn a_row_past_its_half_lies_in_the_other() {
    let run = |row: u32| {
        let half_sync = 0xA320_0008;
        let upper_half = 0xB201_0200;
        threads([&[UNPACK_A], &[upper_half, MOVA2D | row], &[half_sync, PACK]])
    };
    assert_eq!([511, 512].map(run), ["clean", "error: Dest"]);
}
