//! Each family of instructions, with values and rows of Dest as Tenstorrent's ISA documentation
//! and the RISC-V manual give them.

use super::code::*;
use super::metal::*;
use crate::support::Scratch;

const MOP_CONFIG: u32 = 0xFFB8_0000;
const LOCAL_RAM: u32 = 0xFFB0_0000;
const DATA: u32 = 0x50000;
const SFPLOAD: u32 = 0x7000_0000;
const CLEAR_ROW: u32 = 0x1000_0000;
/// A SEMINIT that gives `MATH_PACK` a Max of 2, and so splits Dest in halves.
const HALF_SYNC: u32 = 0xA320_0008;

fn wormhole(triscs: [Code; 3]) -> String {
    super::outcome(&launch("wormhole", triscs), "k.launch.json")
}

fn alone(program: Code) -> String {
    wormhole([code(), program, code()])
}

fn set_gpr(gpr: u32, value: u32) -> [u32; 2] {
    let low_half = 0x4500_0000 | (2 * gpr);
    [low_half | (value & 0xFFFF) << 8, low_half | 1 | value >> 16 << 8]
}

fn set_thread_config(index: u32, value: u32) -> u32 {
    0xB200_0000 | index << 16 | value
}

/// Never ends unless `address` holds `value` once the thread is idle.
fn expect(program: Code, address: u32, value: u32) -> Code {
    program.load(TENSIX_SYNC).wait_equal(address, value)
}

#[test]
fn a_wrong_expectation_is_noticed() {
    let program = || code().tensix(&set_gpr(1, 0x1234_5678));
    assert_eq!(alone(expect(program(), GPRS + 4, 0x1234_5678)), "clean");
    assert_ne!(alone(expect(program(), GPRS + 4, 0x1234_5679)), "clean");
}

#[test]
fn the_scalar_unit_computes() {
    const IMMEDIATE: u32 = 1 << 23;
    let mode = |mode: u32| mode << 18;
    for (name, word, expected) in [
        ("ADDDMAREG", 0x5800_0000, 0x0003_0011),
        ("ADDDMAREG of 2", 0x5800_0000 | IMMEDIATE, 0x0002_000E),
        ("SUBDMAREG", 0x5900_0000, 0x0001_0007),
        ("MULDMAREG, of the low halves", 0x5A00_0000, 60),
        ("and", 0x5B00_0000, 4),
        ("or", 0x5B00_0000 | mode(1), 0x0003_000D),
        ("xor", 0x5B00_0000 | mode(2), 0x0003_0009),
        ("left, by the low five bits", 0x5C00_0000, 0x0040_0180),
        ("right", 0x5C00_0000 | mode(1), 0x1000),
        ("greater", 0x5D00_0000, 1),
        ("less", 0x5D00_0000 | mode(1), 0),
        ("equal", 0x5D00_0000 | mode(2), 0),
    ] {
        let operands = [set_gpr(1, 0x0002_000C), set_gpr(2, 0x0001_0005), set_gpr(3, 99)];
        let program = code().tensix(operands.as_flattened()).tensix(&[word | 3 << 12 | 2 << 6 | 1]);
        assert_eq!(alone(expect(program, GPRS + 12, expected)), "clean", "{name}");
    }
}

#[test]
fn the_configuration_unit_copies_and_masks() {
    let gprs = [set_gpr(4, 0xAABB_CCDD), set_gpr(7, 7)];
    let write = 0xB004_0000;
    let state_1 = set_thread_config(0, 1);
    for (name, words, address, expected) in [
        ("WRCFG", &[write | 9][..], CONFIG + 4 * 9, 0xAABB_CCDD),
        ("WRCFG of 128 bits", &[write | 1 << 15 | 9], CONFIG + 4 * 11, 7),
        ("RDCFG", &[write | 9, 0xB105_0009], GPRS + 4 * 5, 0xAABB_CCDD),
        ("RMWCIB2", &[write | 9, 0xB50F_1209], CONFIG + 4 * 9, 0xAAB2_CCDD),
        ("state 1", &[state_1, write | 9], CONFIG + 4 * (188 + 9), 0xAABB_CCDD),
        ("state 0 is apart", &[state_1, write | 9], CONFIG + 4 * 9, 0),
        ("a global word", &[state_1, write | 160], CONFIG + 4 * 160, 0xAABB_CCDD),
        ("STOREREG", &[0x6700_0000 | 4 << 18 | 0x4900], 0xFFB1_2400, 0xAABB_CCDD),
    ] {
        let program = code().tensix(gprs.as_flattened()).tensix(words);
        assert_eq!(alone(expect(program, address, expected)), "clean", "{name}");
    }
}

#[test]
fn a_cores_atomics_and_narrow_loads_give_the_manuals_values() {
    // Each has x5 as its address, and x6 as its operand and its result.
    let atomic = |funct5: u32| funct5 << 27 | 0x0062_A32F;
    for (name, word, in_memory) in [
        ("amoadd", atomic(0), 0xFFFF_FF8B),
        ("amoswap", atomic(1), 6),
        ("amoxor", atomic(4), 0xFFFF_FF83),
        ("amoor", atomic(8), 0xFFFF_FF87),
        ("amoand", atomic(12), 4),
        ("amomin", atomic(16), 0xFFFF_FF85),
        ("amomax", atomic(20), 6),
        ("amominu", atomic(24), 6),
        ("amomaxu", atomic(28), 0xFFFF_FF85),
    ] {
        let program = code().store(DATA, 0xFFFF_FF85).store(LOCAL_RAM, 6).set_address(DATA);
        let program = program.word(word).store_loaded(LOCAL_RAM).load(LOCAL_RAM).store_loaded(GPRS);
        let program = expect(expect(program, DATA, in_memory), GPRS, 0xFFFF_FF85);
        assert_eq!(alone(program), "clean", "{name}");
    }
    for (name, word, expected) in [
        ("lb", 0x0002_8303, 0xFFFF_FF85),
        ("lh", 0x0002_9303, 0xFFFF_9685),
        ("lbu", 0x0002_C303, 0x85),
        ("lhu", 0x0002_D303, 0x9685),
        ("fence", 0x0FF0_000F, 0x0102_9685),
        ("csrs", 0x7C03_2073, 0x0102_9685),
    ] {
        let program = code().store(DATA, 0x0102_9685).word(word).store_loaded(GPRS);
        assert_eq!(alone(expect(program, GPRS, expected)), "clean", "{name}");
    }
}

#[test]
fn the_expanders_repeat_what_they_are_given() {
    let increment = 0x5880_1041;
    let configure = |words: [u32; 9]| {
        code().repeat(9, |code, index| code.store(MOP_CONFIG + 4 * index, words[index as usize]))
    };
    let masked = configure([0, 0, NOP, increment, NOP, NOP, NOP, NOP, NOP]);
    let nested = configure([3, 4, increment, NOP, NOP, increment, NOP, increment, increment]);
    let record_two = 0x0400_0021;
    let replay_two = 0x0400_0020;
    let replayed = [record_two, increment, increment, replay_two, replay_two, replay_two];
    for (name, program, expected) in [
        ("five rounds, of which the mask skips two", masked.tensix(&[0x0104_0005]), 3),
        ("three rounds of a start and four more", nested.tensix(&[0x0180_0000]), 15),
        ("three replays of two", code().tensix(&replayed), 6),
    ] {
        assert_eq!(alone(expect(program, GPRS + 4, expected)), "clean", "{name}");
    }
}

#[test]
fn one_instruction_moves_every_semaphore_of_its_mask() {
    let both = 0b1001_0000 << 2;
    let init = code().tensix(&[0xA352_0000 | both, 0xA400_0000 | both]);
    let program = expect(expect(init, SEMAPHORES + 4 * 4, 3), SEMAPHORES + 4 * 7, 3);
    let program = expect(program.tensix(&[0xA500_0000 | both]), SEMAPHORES + 4 * 7, 2);
    assert_eq!(alone(program), "clean");
}

#[test]
fn a_mailbox_can_be_tested_and_holds_four_words() {
    let to_math = 0xFFEC_2000;
    let from_unpack = 0xFFEC_1000;
    let reader = code().wait_equal(from_unpack + 4, 1).load(from_unpack).store_loaded(GPRS);
    assert_eq!(wormhole([code().store(to_math, 9), expect(reader, GPRS, 9), code()]), "clean");
    let unread =
        |words| wormhole([code().repeat(words, |code, _| code.store(to_math, 1)), code(), code()]);
    assert!(!unread(4).contains("wait-never-fires"));
    assert!(unread(5).contains("wait-never-fires"));
}

/// Whether the math thread's `words` race with the pack thread's `other`.
fn races(words: &[u32], other: &[u32]) -> bool {
    let both_banks = [stall(BLOCK_FPU, 3 << 10)];
    let words = &[&both_banks, words].concat()[..];
    let triscs = [&[UNPACK_A, UNPACK_B], words, other].map(|words| code().tensix(words));
    match wormhole(triscs).as_str() {
        "race" => true,
        "clean" => false,
        outcome => panic!("{words:x?}: {outcome}"),
    }
}

#[test]
fn math_touches_its_rows_of_dest() {
    let step_by_8 = set_thread_config(23, 8);
    let offset_64 = set_thread_config(1, 64);
    let set_row_8 = 0x3700_0004 | 8 << 14;
    let clear_16_rows = 0x1008_0000;
    for (name, words, rows) in [
        ("MVMUL", &[0x2600_0010][..], 16..24),
        ("ELWSUB", &[0x3000_0013], 16..24),
        ("GAPOOL", &[0x3400_0014], 20..24),
        ("MOVA2D", &[0x1200_0013], 19..20),
        ("MOVA2D of 8", &[0x1200_2013], 16..24),
        ("MOVB2D of 4", &[0x1300_4015], 20..24),
        ("MOVD2A of 4", &[0x0800_2015], 20..24),
        ("SFPLOAD", &[SFPLOAD | 0x16], 20..24),
        ("ZEROACC of a face", &[clear_16_rows | 2], 32..48),
        ("SETRWC", &[set_row_8, 0x1200_0001], 9..10),
        ("an address mode", &[step_by_8, 0x1200_0064, 0x1200_0001], 9..10),
        ("the thread's offset", &[offset_64, 0x1200_0001], 65..66),
    ] {
        let edges = [rows.start - 1, rows.start, rows.end - 1, rows.end];
        let raced = edges.map(|row| races(words, &[CLEAR_ROW | row]));
        assert_eq!(raced, [false, true, true, false], "{name}");
    }
}

#[test]
fn two_reads_of_dest_do_not_race() {
    assert!(!races(&[0x0A00_0000], &[SFPLOAD]));
    assert!(races(&[0x1300_0000], &[SFPLOAD]));
}

#[test]
fn a_row_of_32_bit_numbers_takes_two() {
    let fp32 = 0xB620_2001;
    let math = [fp32, 0x2600_0008];
    assert_eq!(
        [7, 8, 15, 16].map(|row| races(&math, &[fp32, CLEAR_ROW | row])),
        [false, true, true, false]
    );
}

#[test]
fn a_pack_reads_its_half_and_zeroacc_clears_a_half_or_all() {
    let pack_upper_half =
        [&[HALF_SYNC][..], &set_gpr(1, 512), &[0xB001_0000 | 152, NOP, PACK]].concat();
    let clear_lower_half = 0x1010_0000;
    let clear_upper_half = 0x1010_0001;
    let clear_all = 0x1018_0000;
    let raced = [clear_lower_half, clear_upper_half, clear_all];
    assert_eq!(raced.map(|word| races(&[word], &pack_upper_half)), [false, true, true]);
}

#[test]
fn src_banks_change_hands_by_each_instruction() {
    let set_valid = 0x5700_0003;
    let clear_valid = 0x36C0_0000;
    let add_and_keep = 0x2800_0000;
    let nops = [0x4300_0007, 0x4380_0007];
    let release_by_setrwc = 0x37C0_0000;
    let keep_valid = set_thread_config(5, 3);
    let stall_for_src_b = stall(BLOCK_FPU, 1 << 11);
    let thrice = [UNPACK_A, UNPACK_B].repeat(3);
    let hangs = "wait-never-fires";
    for (name, unpack, math, expected) in [
        ("SETDVALID", &[set_valid][..], &[ADD][..], "clean"),
        ("SETDVALID of SrcA alone", &[0x5700_0001], &[ADD], hangs),
        ("UNPACR_NOP", &nops, &[ADD], "clean"),
        ("CLEARDVALID", &thrice, &[add_and_keep, clear_valid], "clean"),
        ("no release", &thrice, &[add_and_keep], hangs),
        ("SETRWC", &thrice, &[release_by_setrwc], "clean"),
        ("a release that is disabled", &thrice, &[keep_valid, ADD], hangs),
        ("a stall for SrcB", &[UNPACK_B], &[stall_for_src_b, CLEAR_ROW], "clean"),
        ("a stall for SrcB in vain", &[UNPACK_A], &[stall_for_src_b, CLEAR_ROW], hangs),
    ] {
        let outcome = wormhole([code().tensix(unpack), code().tensix(math), code()]);
        assert_eq!(outcome, expected, "{name}");
    }
}

#[test]
fn each_instruction_that_is_not_modelled_is_named() {
    for (word, name) in [
        (0x2200_0000, "CONV3S1"),
        (0x2300_0000, "CONV3S2"),
        (0x2400_0000, "MPOOL3S1"),
        (0x2500_0000, "APOOL3S1"),
        (0x3100_0000, "MPOOL3S2"),
        (0x3200_0000, "APOOL3S2"),
        (0x3A00_0000, "MFCONV3S1"),
        (0x4000_0000, "XMOV"),
        (0x4400_0000, "RSTDMA"),
        (0x4600_0000, "FLUSHDMA"),
        (0x4900_0000, "LOADIND"),
        (0x4B00_0000, "TBUFCMD"),
        (0x6200_0000, "ATINCGETPTR"),
        (0x6300_0000, "ATSWAP"),
        (0x6400_0000, "ATCAS"),
        (0x4A00_0000, "PACR_SETREG"),
        (0x6100_0000, "ATINCGET"),
        (0x6600_0000, "STOREIND"),
        (0xA700_0000, "STREAMWAIT"),
    ] {
        let outcome = alone(code().tensix(&[word]));
        assert!(outcome.contains(&format!("{name} is not modelled")), "{outcome}");
    }
}

#[test]
fn a_gap_among_the_opcodes_is_no_instruction() {
    for opcode in [0x06, 0x3B, 0x47, 0x4C, 0x4F, 0x5F, 0x65, 0x69, 0xA8, 0xB9] {
        let outcome = alone(code().tensix(&[opcode << 24]));
        assert!(outcome.contains("is not a Tensix instruction"), "{opcode:#x}: {outcome}");
    }
}

fn recorded(tiles: &[Kernels]) -> String {
    let host = Host::new(&WORMHOLE, tiles.len() as u32).launch(tiles);
    super::outcome(Scratch::new().write("k.tthost", host.close()), "k.tthost")
}

#[test]
fn a_posted_write_and_an_add_have_counters_of_their_own() {
    let posted_writes_sent = WRITES_SENT + 4;
    let posted_write = WRITE & !0x10;
    let run = |control, counter| {
        let local = if control == ATOMIC_ADD { 0 } else { page(0, 0) };
        let sender = WORMHOLE.send(code(), control, local, 1, SEMAPHORE).wait_equal(counter, 1);
        recorded(&[sender.store(page(0, 0), 1), code()].map(on_brisc))
    };
    assert_eq!(run(posted_write, posted_writes_sent), "clean");
    assert_eq!(run(posted_write, WRITES_ACKNOWLEDGED), "wait-never-fires");
    assert_eq!(run(ATOMIC_ADD, ATOMICS_DONE), "clean");
    assert_eq!(run(ATOMIC_ADD, WRITES_ACKNOWLEDGED), "wait-never-fires");
}

#[test]
fn a_barrier_with_a_transaction_id_proves_that_id_alone() {
    let read_buffer_tag = 0xFFB2_0418;
    let outstanding = |id: u32| 0xFFB2_0240 + 4 * id;
    let run = |id| {
        let tagged = code().store(read_buffer_tag, 3 << 10);
        let read = WORMHOLE.send(tagged, READ, page(0, 0), DRAM, 0).wait_equal(outstanding(id), 0);
        recorded(&[on_brisc(read.store(page(0, 0), 1).wait_equal(READS_DONE, 1))])
    };
    assert_eq!([3, 2].map(run), ["clean", "race"]);
}

#[test]
fn what_a_recording_cannot_follow_is_named() {
    let send = |control, remote| WORMHOLE.send(code(), control, page(0, 0), 1, remote);
    for (kernel, reason) in [
        (send(WRITE, 0xFFB1_2400), "a NoC request to register 0xffb12400"),
        (send(WRITE | 1 << 31, page(0, 0)), "byte enables or accumulation"),
        (code().word(0x0010_0073), "stops at `ebreak`"),
    ] {
        let outcome = recorded(&[kernel, code()].map(on_brisc));
        assert!(outcome.starts_with("incomplete") && outcome.contains(reason), "{outcome}");
    }
}
