//! What each kind of entry becomes, when nothing is lost.

use trace_formats::buffer::Layout;
use trace_formats::buffer::code::event::*;
use trace_formats::buffer::code::kind::*;
use trace_formats::buffer::code::{SOURCE_SITE, access, control, key};

use crate::device::{Device, collect, dump, steps};

const LOW: u32 = 0x0000_ffff;
const HIGH: u32 = 0xffff_0000;
const QUEUE_0: u32 = 1 << 8;

fn warps(agents: u32) -> Device {
    let mut layout = Layout::new(agents, 32, 64);
    layout.flags = control::INDEPENDENT_LANES;
    Device::new(layout, "")
}

/// Two domains that use every kind of entry, with a manifest.
fn everything() -> Device {
    let mut layout = Layout::new(1, 32, 128);
    layout.domains = 2;
    layout.clock_bits = 32;
    layout.launched_groups = 6;
    layout.tallies = 1;
    layout.flags = control::INDEPENDENT_LANES | control::DOMAINS_EXPIRE;
    let manifest = concat!(
        r#"{"header": {"target": "sm_90"}, "group": "cluster", "domain": "CTA", "agent": "warp",
        "memories": [{"name": "shared memory", "bytes": 4096}], "#,
        r#""queues": [{"name": "cp.async", "in_order": true}],
        "objects": [{"kind": {"semaphore": {"value": 1, "ceiling": 15}}, "name": "sem"},
                    {"kind": "mutex", "number": 2, "name": "the lock"}],
        "sites": [{"text": "an instruction", "line": 7}], "files": ["kernel.cu"]}"#
    );
    let mut device = Device::new(layout, manifest);
    device.put(device.layout.group_offset(0) as usize, &[0, 5]);
    let full = key::PHASE_BARRIER + 0x18;
    let remote = 2 << 16;
    let entries: [(u8, u8, &[u32]); 30] = [
        (START, 0, &[SOURCE_SITE + 12, 0, 100]),
        (WRITE, access::VOLATILE, &[0, 0, 4, 64, 4, LOW, 0, 9]),
        (READ, access::LISTED | access::ATOMIC, &[0, QUEUE_0, 2, 3, 40, 0, 5 + remote, 8, 0]),
        (COMMIT, 0, &[0, 0, 100]),
        (DRAIN_GROUPS, 0, &[0, 0, 100]),
        (DRAIN, 0, &[0, 0, 100, 0, 2]),
        (SYNC_LANES, 0, &[0, 0, 100, LOW, LOW]),
        (FENCE, NO_ACQUIRE | DOMAIN_SCOPE, &[0, 0, 100]),
        (PROXY_FENCE, 0, &[0, 0, 100]),
        (ARRIVE, 0, &[0, key::BARRIER + key::OF_GROUP, 100]),
        (AWAIT, ENTERING, &[0, key::BARRIER + key::OF_GROUP, 100]),
        (AWAIT, 0, &[0, key::BARRIER + key::OF_GROUP, 130]),
        (MEET, 0, &[0, key::BARRIER + 1, 130, 0, 32]),
        (INIT, 0, &[0, full, 130, 1, 2, 0, 0, 0, 1]),
        (SIGNAL, VARIANT, &[0, full, 130, 1, 1, 256, 0, QUEUE_0, 2]),
        (WRITE, access::BOX | access::HELD | access::ASYNC_PROXY, &[0, 0, 128, 1024, 7, 1, 2, 128]),
        (TRANSFER, 0, &[0, full, 130, 1, 256, 0, 0, 0, 3]),
        (WAIT_PHASE, KNOWN | NO_RELEASE, &[0, full, 130, 0, 0, 0, 6, 0, 4]),
        (INVALIDATE, 0, &[0, full, 130, 1, 0, 0, 0, 0, 5]),
        (POST, 0, &[0, key::SEMAPHORE + 3, 130, 1, 2, 0, 0, remote]),
        (WAIT, KNOWN, &[0, key::CIRCULAR_BUFFER, 130, 1, 2, 5, 8]),
        (GET, 0, &[0, key::CIRCULAR_BUFFER, 130, 1, 2]),
        (SEND, 0, &[0, key::MAILBOX, 130]),
        (RECEIVE, 0, &[0, key::MAILBOX, 130]),
        (LOCK, 0, &[0, key::MUTEX + 2, 130]),
        (UNLOCK, 0, &[0, key::MUTEX + 2, 130]),
        (STORE, KNOWN, &[0, key::FLAG + 16, 130, 0, 0, 0, 7]),
        (UPDATE, NO_ACQUIRE | NO_RELEASE, &[0, key::FLAG + 16, 130]),
        (WAIT_PHASE, ENTERING | VARIANT, &[0, full, 140, LOW, 3]),
        (EXIT, 0, &[0, 0, 150, HIGH]),
    ];
    entries.iter().for_each(|&(kind, flags, fields)| _ = device.write(0, kind, flags, fields));
    device.write(1, UNKNOWN, 0, &[0, 0, 90]);
    device
}

/// The stored files are never written again: every later release must read the dump as that trace.
#[test]
fn the_stored_dump_of_version_1_gives_its_stored_trace() {
    let stored = include_bytes!("../stored/everything.v1.bin");
    assert!(everything().bytes == stored, "the published constants have changed");
    let expected =
        trace_formats::text::parse(include_str!("../stored/everything.v1.dump.txt")).unwrap();
    let after_producer = |text: String| text.lines().skip(2).collect::<Vec<_>>().join("\n");
    assert_eq!(
        after_producer(dump(&collect(&[stored]).unwrap().0)),
        after_producer(dump(&expected))
    );
}

#[test]
fn lanes_that_reach_a_barrier_apart_meet_once() {
    let mut device = warps(1);
    let barrier = |lanes| [0, key::BARRIER, 0, lanes];
    // The low lanes go round to the next barrier before the high ones have reported the first.
    for (flags, lanes) in [(ENTERING, LOW), (ENTERING, HIGH), (0, LOW), (ENTERING, LOW), (0, HIGH)]
    {
        device.write(0, MEET, flags, &barrier(lanes));
    }
    device.write(0, MEET, ENTERING, &barrier(HIGH)).write(0, MEET, 0, &barrier(HIGH)).write(
        0,
        MEET,
        0,
        &barrier(LOW),
    );
    device.write(0, ARRIVE, 0, &barrier(LOW)).write(0, FENCE, 0, &[0]).write(
        0,
        ARRIVE,
        0,
        &barrier(HIGH),
    );
    device.write(0, SYNC_LANES, 0, &[0, 0, 0, 1, 3]).write(0, SYNC_LANES, 0, &[0, 0, 0, 2, 3]);
    device.write(0, EXIT, 0, &[0, 0, 0, LOW]);
    let steps = [
        "0 meet barrier_0",
        "0 meet barrier_0",
        "0 fence",
        "0 arrive barrier_0",
        "0 sync-lanes lanes=0..2",
    ];
    assert_eq!(device.steps(), [&steps[..], &["0 running"]].concat());
    assert_eq!(
        device.write(0, EXIT, 0, &[0, 0, 0, HIGH]).steps(),
        [&steps[..], &["0 done"]].concat()
    );
}

#[test]
fn a_wait_is_stuck_only_while_its_lanes_have_done_nothing_since() {
    let mut device = warps(4);
    let wait = |lanes| [1, key::PHASE_BARRIER, 0, lanes, 1];
    let meet = |lanes| [2, key::BARRIER, 0, lanes];
    device.write(0, WAIT_PHASE, ENTERING, &wait(1)).write(0, WAIT_PHASE, ENTERING, &wait(2));
    device.write(0, MEET, ENTERING, &meet(!3));
    device.write(1, WAIT_PHASE, ENTERING, &wait(0)).write(1, FENCE, 0, &[0]);
    device.write(2, MEET, ENTERING, &meet(LOW)).write(2, EXIT, 0, &[0, 0, 0, HIGH]);
    device.write(3, DRAIN, ENTERING, &[0]);
    let stuck = "0 wait phase_barrier_0x0 parity=1 lanes=0..2 stuck";
    assert_eq!(
        device.steps(),
        [stuck, "1 fence", "1 running", "2 meet barrier_0 stuck", "3 running"]
    );
}

#[test]
fn lanes_at_two_sites_of_an_aligned_barrier_diverge() {
    let mut device = warps(1);
    device.write(0, MEET, ENTERING | VARIANT, &[1, key::BARRIER, 0, LOW]);
    device.write(0, MEET, ENTERING | VARIANT, &[2, key::BARRIER, 0, HIGH]);
    assert_eq!(
        device.steps(),
        ["0 diverge absent=0..16 other=s0 lanes=16..32", "0 meet barrier_0 stuck"]
    );
}

#[test]
fn commit_groups_are_counted_for_each_lane() {
    let mut device = warps(1);
    for lanes in [0, LOW, HIGH, LOW] {
        device.write(0, WRITE, 0, &[0, QUEUE_0, 4, 0, 4, lanes]).write(
            0,
            COMMIT,
            0,
            &[0, 0, 0, lanes],
        );
    }
    device
        .write(0, DRAIN_GROUPS, 0, &[0, 0, 0, 0, 1])
        .write(0, DRAIN_GROUPS, 0, &[0, 0, 0, 0, 3])
        .exit(0);
    let drains = [
        "0 drain queue_0 pending=2 lanes=0..16",
        "0 drain queue_0 pending=3 lanes=16..32",
        "0 done",
    ];
    assert_eq!(device.steps()[4..], drains);
}

#[test]
fn a_box_covers_the_bytes_that_the_manual_says() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let base = random.u32(..2000);
        let bytes = random.u32(1..70);
        let mask = random.choice([0, 1, 3, 7]).unwrap();
        let [(rows, row), (planes, plane)] =
            [(); 2].map(|()| (random.u32(1..5), random.u32(..300)));
        let starts = (0..rows).flat_map(|r| (0..planes).map(move |p| base + r * row + p * plane));
        let expected =
            starts.flat_map(|start| start..start + bytes).map(|x| x ^ ((x >> 7 & mask) << 4));
        let mut device = warps(1);
        device.write(
            0,
            READ,
            access::BOX,
            &[0, 0, bytes, base, mask, 0, rows, row, 0, planes, plane],
        );
        let mut batch = trace_formats::Batch::default();
        let trace = device.collected().0;
        trace_formats::Source::stream(&trace, 0, trace_formats::AgentId(0))
            .next_batch(&mut batch)
            .unwrap();
        let access = &batch.definitions()[0];
        let spans = access.footprint.spans().iter();
        let found =
            spans.flat_map(|span| (span.offset..span.offset + span.bytes).map(|x| access.base + x));
        assert_eq!(std::collections::BTreeSet::from_iter(found), expected.collect());
    }
}

#[test]
fn stamps_become_tickets_and_a_counted_meet_takes_its_ticket_on_arriving() {
    let mut device = Device::new(Layout::new(2, 1, 64), "");
    let on = |key, a, stamp| [0, key, 0, 0, a, 0, 0, 0, stamp];
    device.write(1, LOCK, 0, &on(key::MUTEX, 0, 1)).write(1, UNLOCK, 0, &on(key::MUTEX, 0, 2));
    // Stamp 4 was taken but never recorded.
    device.write(1, MEET, ENTERING, &on(key::BARRIER, 3, 3)).write(
        0,
        LOCK,
        0,
        &on(key::MUTEX, 0, 5),
    );
    device
        .write(0, MEET, ENTERING, &on(key::BARRIER, 3, 6))
        .write(1, MEET, 0, &on(key::BARRIER, 3, 0))
        .exit(1);
    let first = [
        "0 lock mutex_0 ticket=2",
        "0 arrive barrier_0 expected=3 ticket=1",
        "0 await barrier_0 stuck",
    ];
    let second = [
        "1 lock mutex_0 ticket=0",
        "1 unlock mutex_0 ticket=1",
        "1 arrive barrier_0 expected=3 ticket=0",
    ];
    assert_eq!(device.steps(), [&first[..], &second, &["1 await barrier_0", "1 done"]].concat());
}

#[test]
fn clocks_that_wrap_give_cycles_that_do_not() {
    let mut layout = Layout::new(2, 1, 64);
    layout.clock_bits = 8;
    let mut device = Device::new(layout, "");
    for (flags, cycle) in [(ENTERING, 250), (0, 270), (ENTERING, 500), (0, 700)] {
        device.write(0, LOCK, flags, &[0, key::MUTEX, cycle % 256]);
    }
    device.write(1, START, 0, &[0, 0, 260 % 256]).write(1, EXIT, 0, &[0, 0, 300 % 256]);
    let timings: Vec<_> =
        device.steps().into_iter().filter(|step| step.contains(" time ")).collect();
    let waits =
        ["0 time wait mutex_0 begin=506 cycles=20", "0 time wait mutex_0 begin=756 cycles=200"];
    assert_eq!(
        timings,
        [&waits[..], &["0 time run begin=506", "1 time run begin=516 cycles=40"]].concat()
    );
}

#[test]
fn an_entry_that_makes_no_sense_ends_its_agent_with_the_reason() {
    let cases: [(u8, u8, &[u32], &str); 7] = [
        (99, 0, &[0], "does not know entries of kind 99"),
        (POST, 0, &[0, key::MUTEX], "does not apply to mutex 0"),
        (POST, 0, &[0, 5], "0x5 is not the key of an object"),
        (FENCE, 128, &[0], "its flags are 0x80"),
        (READ, 0, &[0, 3, 4], "memory 3, which the manifest does not list"),
        (READ, 0, &[0, 0, 0], "a span has no bytes"),
        (READ, access::BOX, &[0, 0, 4, 0, 0, 0, 1000, 8, 0, 1000, 8], "the limit is 65536"),
    ];
    for (kind, flags, fields, problem) in cases {
        let (trace, summary) = warps(2)
            .write(0, FENCE, 0, &[0])
            .write(0, kind, flags, fields)
            .exit(0)
            .exit(1)
            .collected();
        assert_eq!(steps(&trace), ["0 fence", "0 unknown t0", "1 done"]);
        assert!(summary.problems[0].starts_with("group 0, agent 0: record 1 cannot be understood"));
        assert!(summary.problems[0].contains(problem), "{summary:?}");
    }
}

#[test]
fn random_damage_gives_an_error_or_a_valid_trace() {
    let original = everything();
    let mut random = fastrand::Rng::with_seed(1);
    let used = original.slot(0, original.cursor(0));
    for _ in 0..1500 {
        let mut bytes = original.bytes.clone();
        for _ in 0..random.usize(1..4) {
            let position = if random.u8(..8) == 0 {
                random.usize(..76)
            } else {
                random.usize(original.head(0)..used)
            };
            let flipped = bytes[position] ^ 1 << random.u8(..8);
            bytes[position] = random.choice([0, 1, 255, flipped]).unwrap();
        }
        bytes.truncate(random.usize(..8 * bytes.len()));
        if let Ok((trace, _)) = collect(&[&bytes]) {
            trace_formats::text::parse(&dump(&trace)).unwrap();
        }
    }
}
