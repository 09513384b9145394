//! Rings that are many times as long as the pieces in which they are read.

use std::sync::atomic::AtomicBool;

use trace_collector::buffer::Follower;
use trace_formats::MemoryTrace;
use trace_formats::buffer::Layout;
use trace_formats::buffer::code::{key, kind};

use crate::device::{Device, collect, steps};

/// The twin is the order in which the updates were written. Rings fill at very different rates,
/// and some stamps are never recorded.
#[test]
fn tickets_follow_the_stamps_across_pieces() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut device = Device::new(Layout::new(3, 1, 1 << 17), "");
    let mut expected = [Vec::new(), Vec::new(), Vec::new()];
    let mut stamp = 0;
    let mut earlier = Vec::new();
    for ticket in 0..30_000 {
        let ring = [0, 0, 0, 0, 0, 1, 1, 2][random.usize(..8)];
        stamp += 1 + u32::from(random.u32(..5000) == 0);
        device.write(ring, kind::UPDATE, 0, &[0, key::FLAG, 0, 0, 0, 0, 0, 0, stamp]);
        expected[ring as usize].push(format!("{ring} update flag_0x0 ticket={ticket}"));
        if ticket == 20_000 {
            earlier = device.bytes.clone();
        }
    }
    for ring in 0..3 {
        device.exit(ring);
        expected[ring as usize].push(format!("{ring} done"));
    }
    let expected = expected.concat();
    assert!(device.steps() == expected);
    assert!(steps(&collect(&[&device.bytes, &earlier]).unwrap().0) == expected);

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &device.bytes).unwrap();
    let stop = AtomicBool::new(false);
    let follower = Follower::open(file.path(), None, &stop).unwrap();
    let mut followed = MemoryTrace::new(follower.header().clone());
    follower.write(&mut followed, &stop).unwrap();
    assert!(steps(&followed) == expected);
}

#[test]
fn a_hole_in_a_long_ring_is_counted_once() {
    let mut device = Device::new(Layout::new(1, 1, 1 << 16), "");
    (0..60_000).for_each(|_| _ = device.write(0, kind::FENCE, 0, &[0]));
    let hole = device.slot(0, 10_000)..device.slot(0, 50_000);
    device.bytes[hole].fill(0);
    let (trace, summary) = device.collected();
    assert_eq!((summary.records, summary.lost), (20_000, 40_000));
    assert_eq!(steps(&trace)[9_999..10_002], ["0 fence", "0 lost records=40000", "0 fence"]);
}
