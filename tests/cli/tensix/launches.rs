//! What a launch shares with the world outside its tiles: DRAM, idle tiles, the host and the next
//! launch.

use super::code::*;
use super::metal::*;
use crate::support::Scratch;

const CHIP: &Chip = &WORMHOLE;

fn saved(host: Host) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("k.tthost", host.close());
    scratch
}

/// The outcome of launches on two tiles.
fn graded(launches: &[[Code; 2]]) -> String {
    let launch =
        |host: Host<'static>, kernels: &[Code; 2]| host.launch(&kernels.clone().map(on_brisc));
    super::graded(&saved(launches.iter().fold(Host::new(CHIP, 2), launch)), "k.tthost")
}

fn write(to: u32) -> Code {
    CHIP.send(code(), WRITE, page(0, 0), to, 0x50000)
}

fn read(before: Code, from: u32) -> Code {
    CHIP.send(before, READ, page(0, 0), from, 0x50000).wait_equal(READS_DONE, 1)
}

#[test]
fn a_kernel_must_not_end_with_work_on_the_noc() {
    let left = "warning: access-after-exit";
    for (control, local, counter) in [
        (READ, page(0, 0), READS_DONE),
        (WRITE, page(0, 0), WRITES_SENT),
        (WRITE, page(0, 0), WRITES_ACKNOWLEDGED),
        (ATOMIC_ADD, 0, ATOMICS_DONE),
    ] {
        let sent = CHIP.send(code(), control, local, 1, page(1, 0));
        assert_eq!(graded(&[[sent.clone(), code()]]), left, "{control:#x}");
        assert_eq!(graded(&[[sent.wait_equal(counter, 1), code()]]), "clean", "{control:#x}");
    }
}

#[test]
fn what_is_left_races_with_the_hosts_next_writes() {
    let add = CHIP.send(code(), ATOMIC_ADD, 0, 1, SEMAPHORE);
    let run = |first: Code, second| graded(&[[first, second], [code(), code()]]);
    assert_eq!(run(add.clone(), code()), "error: L1 of tile (19,18), warning: access-after-exit");
    assert_eq!(run(add.clone(), code().wait_equal(SEMAPHORE, 1)), "warning: access-after-exit");
    assert_eq!(run(add.wait_equal(ATOMICS_DONE, 1), code()), "clean");
}

#[test]
fn dram_and_idle_tiles_are_memory() {
    for (place, name) in [(DRAM, "DRAM at tile (0,0)"), (2, "L1 of tile (20,18)")] {
        let race = format!("error: {name}");
        let handoff = |counter| {
            let signal =
                CHIP.send(write(place).wait_equal(counter, 1), ATOMIC_ADD, 0, 1, SEMAPHORE);
            let reader = read(code().wait_equal(SEMAPHORE, 1), place);
            graded(&[[signal.wait_equal(ATOMICS_DONE, 1), reader]])
        };
        assert_eq!([WRITES_SENT, WRITES_ACKNOWLEDGED].map(handoff), [&race, "clean"]);
        let across_launches = |counter| {
            graded(&[[write(place).wait_equal(counter, 1), code()], [code(), read(code(), place)]])
        };
        assert_eq!([WRITES_SENT, WRITES_ACKNOWLEDGED].map(across_launches), [&race, "clean"]);
        let strangers = [write(place).wait_equal(WRITES_ACKNOWLEDGED, 1), read(code(), place)];
        assert_eq!(graded(&[strangers]), race, "tiles that share nothing else");
    }
}

#[test]
fn the_host_can_overwrite_dram_that_a_write_has_yet_to_reach() {
    let run = |counter| {
        let kernel = write(DRAM).wait_equal(counter, 1);
        let mut host = Host::new(CHIP, 1).launch(&[on_brisc(kernel)]);
        host.write(DRAM, 0x50000, &[1]);
        super::graded(&saved(host), "k.tthost")
    };
    assert_eq!([WRITES_SENT, WRITES_ACKNOWLEDGED].map(run), ["error: DRAM at tile (0,0)", "clean"]);
}

#[test]
fn a_physical_position_names_the_same_worker() {
    let add = |control, x: u32, y: u32| {
        CHIP.send(code(), control, 0, AT + (x | y << 6), SEMAPHORE).wait_equal(ATOMICS_DONE, 1)
    };
    let run = |sender| graded(&[[sender, code().wait_equal(SEMAPHORE, 1)]]);
    assert_eq!(run(add(ATOMIC_ADD, 2, 1)), "clean");
    assert_eq!(run(add(ATOMIC_ADD, 19, 1)), "clean", "each axis is translated alone");
    assert_eq!(run(add(ATOMIC_ADD | MULTICAST, 1, 1)), "clean");
    assert_eq!(run(add(ATOMIC_ADD, 3, 1)), "error: wait-never-fires");
    const NOC_1: u32 = 0xFFB3_0000;
    let own_position = 8 | 10 << 6 | 10 << 12 | 12 << 19;
    let fields = [(0, SEMAPHORE), (4, (7 | 10 << 6) << 4), (0x1C, ATOMIC_ADD), (0x20, 0x107C)];
    let mirrored = fields
        .into_iter()
        .chain([(0x24, 1), (0x28, 1)])
        .fold(code().wait_equal(NOC_1 + 0x2C, own_position), |code, (offset, value)| {
            code.store(NOC_1 + offset, value)
        });
    assert_eq!(run(mirrored.wait_equal(NOC_1 + 0x200, 1)), "clean");
    let assumes = |x, y| {
        let host = Host::new(CHIP, 2).launch(&[add(ATOMIC_ADD, x, y), code()].map(on_brisc));
        saved(host).run(&["k.tthost"]).exits(0).stdout.contains("no harvested rows")
    };
    assert_eq!([assumes(2, 1), assumes(19, 18)], [true, false]);
}

#[test]
fn other_chips_are_incomplete() {
    let reason = "several chips are not supported";
    for (x, y) in [(1, 0), (18, 16)] {
        let sender = CHIP.send(code(), ATOMIC_ADD, 0, AT + (x | y << 6), SEMAPHORE);
        let kernels = [sender, code().wait_equal(SEMAPHORE, 1)].map(on_brisc);
        saved(Host::new(CHIP, 2).launch(&kernels)).run(&["k.tthost"]).exits(3).prints(reason);
    }
    let mut host = Host::new(CHIP, 1).launch(&[on_brisc(code())]);
    host.record(1, 0x11_0000_04A0, &[0x8000_0000]);
    saved(host).run(&["k.tthost"]).exits(3).prints("launches on another chip");
}

#[test]
fn a_wait_for_more_pages_than_there_are_is_named() {
    let greedy = code().store(CHIP.received(0), 2).wait_count(CHIP.received(0), 3);
    let ran = saved(Host::new(CHIP, 1).launch(&[on_brisc(greedy)])).run(&["k.tthost"]).exits(1);
    assert!(!ran.stdout.contains("swapped"));
    ran.prints("waits for 3 pages of circular buffer 0 of tile (18,18), which has only 2");
}
