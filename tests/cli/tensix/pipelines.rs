//! Recorded launches: circular buffers, the NoC, and several tiles.

use super::code::*;
use super::metal::*;
use crate::support::{Scratch, findings};

const PAGES: u32 = 4;

/// These kernels end as soon as they have made their point, and `launches` tests what that leaves.
fn outcome(host: Host) -> String {
    let scratch = Scratch::new();
    scratch.write("k.tthost", host.close());
    match super::outcome(&scratch, "k.tthost").as_str() {
        "access-after-exit" => "clean".into(),
        outcome => outcome.trim_start_matches("access-after-exit ").into(),
    }
}

/// The outcome of one launch, which must be the same on both chips.
fn launched(tiles: impl Fn(&Chip) -> Vec<Kernels>) -> String {
    let run = |chip| outcome(Host::new(chip, tiles(chip).len() as u32).launch(&tiles(chip)));
    let on_wormhole = run(&WORMHOLE);
    assert_eq!(on_wormhole, run(&BLACKHOLE));
    on_wormhole
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    None,
    NoReadBarrier,
    NoWriteBarrier,
    NoUnpackStall,
    NoPackStall,
    PackBeforeReserve,
    OnePageMore,
    OnePageLess,
}

/// A reader, a compute kernel and a writer.
pub fn pipeline(chip: &Chip, flaw: Flaw) -> Kernels {
    pipeline_to(0x1000, chip, flaw)
}

/// Likewise, with its output at this address of DRAM.
fn pipeline_to(output: u32, chip: &Chip, flaw: Flaw) -> Kernels {
    let store_count = |counter: u32, count: u32| {
        [0x4500_0000 | count << 8, 0x6700_0000 | (counter & 0xF_FFFF) >> 2]
    };
    let pages_read =
        PAGES + u32::from(flaw == Flaw::OnePageMore) - u32::from(flaw == Flaw::OnePageLess);
    let reader = code().repeat(pages_read, |code, n| {
        (chip.send(code.wait_count(chip.acked(0), n as i32 - 1), READ, page(0, n), DRAM, 0))
            .when(flaw != Flaw::NoReadBarrier, |code| code.wait_equal(READS_DONE, n + 1))
            .store(chip.received(0), n + 1)
    });
    let unpack = code().repeat(PAGES, |code, n| {
        (code.wait_count(chip.received(0), n as i32 + 1).tensix(&[UNPACK_A, UNPACK_B]))
            .when(flaw != Flaw::NoUnpackStall, |code| code.tensix(&[stall(BLOCK_SCALAR, 0b110)]))
            .tensix(&store_count(chip.acked(0), n + 1))
    });
    let math = [wait_for_room(BLOCK_FPU, 1), ADD, stall(BLOCK_SYNC, chip.fpu), post(1)];
    let pack = code().repeat(PAGES, |code, n| {
        let reserve = |code: Code| code.wait_count(chip.acked(1), n as i32 - 1);
        let point = [0x4500_0002 | (page(1, n) / 16 - 1) << 8, 0xB001_0000 | chip.pack_address];
        (code.when(flaw != Flaw::PackBeforeReserve, reserve).tensix(&point))
            .tensix(&[wait_for_data(BLOCK_PACK, 1), PACK])
            .when(flaw == Flaw::PackBeforeReserve, reserve)
            .when(flaw != Flaw::NoPackStall, |code| {
                code.tensix(&[stall(BLOCK_SCALAR, chip.packer)])
            })
            .tensix(&store_count(chip.received(1), n + 1))
            .tensix(&[stall(BLOCK_SYNC, chip.packer), get(1)])
    });
    let writer = code().repeat(PAGES, |code, n| {
        (chip.send(
            code.wait_count(chip.received(1), n as i32 + 1),
            WRITE,
            page(1, n),
            DRAM,
            output,
        ))
        .when(flaw != Flaw::NoWriteBarrier, |code| code.wait_count(WRITES_SENT, n as i32 + 1))
        .store(chip.acked(1), n + 1)
    });
    let reader = reader.load(READS_DONE);
    [writer, reader, unpack, code().repeat(PAGES, |code, _| code.tensix(&math)), pack]
}

#[test]
fn every_wait_of_a_pipeline_is_needed() {
    for (flaw, expected) in [
        (Flaw::None, "clean"),
        (Flaw::NoReadBarrier, "race"),
        (Flaw::NoWriteBarrier, "race"),
        (Flaw::NoUnpackStall, "race"),
        (Flaw::NoPackStall, "race"),
        (Flaw::PackBeforeReserve, "race"),
        (Flaw::OnePageMore, "post-get-drift"),
        (Flaw::OnePageLess, "wait-never-fires"),
    ] {
        assert_eq!(launched(|chip| vec![pipeline(chip, flaw)]), expected, "flaw {}", flaw as u32);
    }
}

#[test]
fn a_flag_proves_the_data_ahead_of_it_on_its_own_path() {
    let run = |data_tile, control, barrier: Option<u32>| {
        launched(|chip| {
            let sender = chip.send(code(), WRITE, page(0, 0), data_tile, page(1, 0));
            let sender =
                barrier.into_iter().fold(sender, |code, counter| code.wait_equal(counter, 1));
            let receiver =
                chip.send(code().wait_equal(SEMAPHORE, 1), READ, page(0, 0), data_tile, page(1, 0));
            [chip.send(sender, control, 0, 1, SEMAPHORE), receiver, code()].map(on_brisc).into()
        })
    };
    assert_eq!(run(1, ATOMIC_ADD, None), "clean");
    assert_eq!(run(2, ATOMIC_ADD, None), "race");
    assert_eq!(run(1, ATOMIC_ADD | OTHER_CHANNEL, None), "race");
    assert_eq!(run(1, ATOMIC_ADD | OTHER_CHANNEL, Some(WRITES_SENT)), "race");
    assert_eq!(run(2, ATOMIC_ADD | OTHER_CHANNEL, Some(WRITES_ACKNOWLEDGED)), "clean");
}

#[test]
fn a_multicast_reads_its_flag_later() {
    let run = |before_clearing: fn(Code) -> Code| {
        launched(|chip| {
            let sender =
                chip.send(code().store(SEMAPHORE, 1), WRITE | MULTICAST, page(0, 0), 1, page(0, 0));
            let sender =
                before_clearing(chip.send(sender, WRITE | MULTICAST, SEMAPHORE, 1, SEMAPHORE));
            let receiver = || code().wait_equal(SEMAPHORE, 1).load(page(0, 0));
            [sender.store(SEMAPHORE, 0), receiver(), receiver()].map(on_brisc).into()
        })
    };
    assert_eq!(run(|code| code), "race");
    assert_eq!(run(|code| code.wait_equal(WRITES_SENT, 2)), "clean");
    assert_eq!(run(|code| code.wait_equal(WRITES_ACKNOWLEDGED, 4)), "clean");
    assert_eq!(run(|code| code.wait_equal(WRITES_ACKNOWLEDGED, 6)), "wait-never-fires");
}

#[test]
fn an_answer_proves_that_the_source_was_read() {
    let outcome = launched(|chip| {
        let sender = chip.send(
            chip.send(code(), WRITE, page(0, 0), 1, page(0, 0)),
            ATOMIC_ADD,
            0,
            1,
            SEMAPHORE,
        );
        let receiver = chip.send(code().wait_equal(SEMAPHORE, 1), ATOMIC_ADD, 0, 0, SEMAPHORE);
        [sender.wait_equal(SEMAPHORE, 1).store(page(0, 0), 1), receiver].map(on_brisc).into()
    });
    assert_eq!(outcome, "clean");
}

#[test]
fn adds_race_with_a_store_but_not_with_each_other() {
    let run = |receiver: fn() -> Code| {
        launched(|chip| {
            let adder = || chip.send(code(), ATOMIC_ADD, 0, 0, SEMAPHORE);
            [receiver(), adder(), adder()].map(on_brisc).into()
        })
    };
    assert_eq!(run(|| code().wait_equal(SEMAPHORE, 2).store(SEMAPHORE, 0)), "clean");
    assert_eq!(run(|| code().store(SEMAPHORE, 0)), "race");
}

#[test]
fn a_semaphore_may_be_read_from_another_tile() {
    let run = |address| {
        launched(|chip| {
            let reader = chip.send_with(code(), [READ, 4, 0], page(0, 0), 1, address);
            [reader.wait_equal(READS_DONE, 1), code().store(address, 1)].map(on_brisc).into()
        })
    };
    assert_eq!([SEMAPHORE, page(1, 0)].map(run), ["clean", "race"]);
}

#[test]
fn a_long_request_counts_once_for_each_packet() {
    let outcome = launched(|chip| {
        let read = chip.send_with(code(), [READ, 32 << 10, 0], page(0, 0), DRAM, 0);
        vec![on_brisc(read.wait_equal(READS_DONE, if chip.is_wormhole() { 4 } else { 2 }))]
    });
    assert_eq!(outcome, "clean");
}

#[test]
fn an_inline_write_changes_only_its_enabled_bytes() {
    let run = |enables, expected| {
        let sender =
            WORMHOLE.send_with(code(), [WRITE | INLINE, enables, 0x0403_0201], 0, 1, SEMAPHORE);
        outcome(
            Host::new(&WORMHOLE, 2)
                .launch(&[sender, code().wait_equal(SEMAPHORE, expected)].map(on_brisc)),
        )
    };
    assert_eq!(run(0b1111, 0x0403_0201), "clean");
    assert_eq!(run(0b0110 << 16, 0x0003_0200), "clean");
    let scattered = run(0b0101, 0x0003_0001);
    assert!(scattered.contains("scattered bytes is not modelled"), "{scattered}");
}

#[test]
fn an_add_whose_answer_is_kept_is_incomplete() {
    let outcome =
        launched(|chip| vec![on_brisc(chip.send(code(), ATOMIC_ADD, page(0, 0), 0, SEMAPHORE))]);
    assert!(outcome.contains("returns the old value is not modelled"), "{outcome}");
}

#[test]
fn a_tile_that_is_cut_short_leaves_no_false_hang_on_another() {
    let chip = &WORMHOLE;
    let signals = |first: Code| {
        [chip.send(first, ATOMIC_ADD, 0, 1, SEMAPHORE), code().wait_equal(SEMAPHORE, 1)]
    };
    let lost = outcome(Host::new(chip, 2).launch(&signals(code().word(0x53)).map(on_brisc)));
    assert!(lost.starts_with("incomplete"), "{lost}");

    let hung = Host::new(chip, 2).launch(&[code().wait_equal(SEMAPHORE, 9), code()].map(on_brisc));
    let host = hung.launch(&signals(code()).map(on_brisc));
    let report = Scratch::new().write("k.tthost", host.close()).json(&["k.tthost"], 1);
    assert!(
        !findings(&report).iter().any(|finding| finding.to_string().contains("of tile (19,18)")),
        "{report:#}"
    );
}

#[test]
fn a_page_that_is_never_popped_needs_its_wait_too() {
    let run = |waits| {
        launched(|chip| {
            let reader = code().store(page(0, 0), 1).store(chip.received(0), 1);
            let unpack = code().configure(chip.unpack_address, page(0, 0) / 16 - 1);
            let unpack = unpack.when(waits, |code| code.wait_count(chip.received(0), 1));
            vec![[reader, code(), unpack.tensix(&[UNPACK_A]), code(), code()]]
        })
    };
    assert_eq!([true, false].map(run), ["clean", "race"]);
}

#[test]
fn a_tensix_semaphore_outlives_its_launch() {
    let on_pack = |words: &[u32]| [[code(), code(), code(), code(), code().tensix(words)]];
    let takes = on_pack(&[wait_for_data(BLOCK_SYNC, 1), get(1)]);
    assert_eq!(
        outcome(Host::new(&WORMHOLE, 1).launch(&on_pack(&[post(1)])).launch(&takes)),
        "clean"
    );
    assert_eq!(
        outcome(Host::new(&WORMHOLE, 1).launch(&on_pack(&[])).launch(&takes)),
        "wait-never-fires"
    );
}

#[test]
fn pages_left_by_one_launch_are_found_after_the_next() {
    let chip = &WORMHOLE;
    let leaves =
        |left: u32| [on_brisc(code().store(chip.received(0), 1 + left).store(chip.acked(0), 1))];
    assert_eq!(outcome(Host::new(chip, 1).launch(&leaves(0)).launch(&leaves(0))), "clean");
    assert_eq!(outcome(Host::new(chip, 1).launch(&leaves(1)).launch(&leaves(0))), "post-get-drift");
}

#[test]
fn a_branch_may_depend_on_the_hosts_data_alone() {
    let run = |address| {
        let mut host = Host::new(&WORMHOLE, 1);
        host.write(DRAM, 0x1000, &[3]);
        let read = WORMHOLE.send(code(), READ, page(0, 0), DRAM, address).wait_equal(READS_DONE, 1);
        outcome(host.launch(&[on_brisc(read.load(page(0, 0)).decide())]))
    };
    assert_eq!(run(0x1000), "clean");
    assert!(run(0x2000).contains("a branch depends on computed data"));
}

#[test]
fn tiles_that_do_not_talk_are_groups_and_all_are_checked() {
    let tile = |number| {
        let flaw = if number == 7 { Flaw::OnePageMore } else { Flaw::None };
        pipeline_to(0x1000 + PAGE * number, &WORMHOLE, flaw)
    };
    let host = Host::new(&WORMHOLE, 10).launch(&Vec::from_iter((0..10).map(tile)));
    let ran = Scratch::new().write("k.tthost", host.close()).run(&["k.tthost", "--audit"]);
    let ran = ran.exits(1).prints("10 of 10 groups").prints("circular buffer 0 of tile (25,18)");
    ran.prints("buffer pages are an approximation").prints("and 8 others");
}

#[test]
fn a_page_is_charged_to_the_unpack_that_was_pointed_at_it() {
    let run = |packed_pages: [u32; 2]| {
        let point = |word: u32, address: u32| {
            [0x4500_0002 | (address / 16 - 1) << 8, 0xB001_0000 | word, NOP]
        };
        let unpack = code().wait_count(WORMHOLE.received(0), 2).repeat(2, |code, n| {
            code.tensix(&point(64, page(0, n) + 16)).tensix(&[UNPACK_A, UNPACK_B])
        });
        let pop = [stall(BLOCK_SCALAR, 0b110), 0x4500_0200, 0x6701_0003];
        let math = [wait_for_room(BLOCK_FPU, 1), ADD, stall(BLOCK_SYNC, WORMHOLE.fpu), post(1)];
        let pack = packed_pages.into_iter().fold(code(), |code, n| {
            let done = stall(BLOCK_SYNC, WORMHOLE.packer);
            let code = code.tensix(&point(57, page(0, n) + 128));
            code.tensix(&[wait_for_data(BLOCK_PACK, 1), PACK, done, get(1)])
        });
        let reader = code().store(WORMHOLE.received(0), 2);
        let math = code().tensix(&math.repeat(2));
        outcome(Host::new(&WORMHOLE, 1).launch(&[[
            reader,
            code(),
            unpack.tensix(&pop),
            math,
            pack,
        ]]))
    };
    assert_eq!([[0, 1], [1, 0]].map(run), ["clean", "race"]);
}
