//! Rings that wrapped, and records that were torn or cut off.

use trace_formats::buffer::Layout;
use trace_formats::buffer::code::event::ENTERING;
use trace_formats::buffer::code::kind::*;
use trace_formats::buffer::code::{control, key, ring};

use crate::device::{Device, collect, steps};

/// Posts `1..=count`, in entries of two records.
pub fn post(device: &mut Device, ring: u32, counts: std::ops::RangeInclusive<u32>) {
    counts.for_each(|count| _ = device.write(ring, POST, 0, &[0, key::SEMAPHORE, 0, 0, count]));
}

#[test]
fn a_wrapped_ring_counts_what_it_lost_and_skips_half_an_entry() {
    let mut device = Device::new(Layout::new(1, 1, 4), "");
    post(&mut device, 0, 1..=1000);
    let (trace, summary) = device.exit(0).collected();
    assert_eq!(steps(&trace), ["0 lost records=1998", "0 post semaphore_0 count=1000", "0 done"]);
    assert_eq!((summary.records, summary.lost), (3, 1998));
}

#[test]
fn a_cursor_past_32_bits_is_counted_exactly() {
    let mut device = Device::new(Layout::new(1, 1, 4), "");
    device.set_cursor(0, (1 << 32) - 2);
    post(&mut device, 0, 2..=3);
    assert_eq!(device.steps()[..2], ["0 lost records=4294967294", "0 post semaphore_0 count=2"]);
}

#[test]
fn a_torn_last_entry_is_lost_and_shows_that_the_wait_before_it_ended() {
    let mut whole = Device::new(Layout::new(1, 1, 8), "");
    whole.write(0, LOCK, ENTERING, &[0, key::MUTEX]).write(0, LOCK, 0, &[0, key::MUTEX, 0, 0]);
    let mut claimed = whole.clone();
    let mut unpublished = whole;
    claimed.put(claimed.slot(0, 2), &[0; 4]);
    unpublished.set_cursor(0, 1);
    assert_eq!(claimed.steps(), ["0 lost records=2"]);
    assert_eq!(unpublished.steps(), ["0 lost records=2"]);
}

#[test]
fn a_dump_that_is_cut_anywhere_is_refused_or_shows_the_loss() {
    let mut layout = Layout::new(2, 1, 4);
    layout.groups = 2;
    let mut device = Device::new(layout, "{}");
    for ring in 0..4 {
        post(&mut device, ring, 2..=2);
        device.write(ring, FENCE, 0, &[0]).exit(ring);
    }
    for length in 0..device.bytes.len() {
        let Ok((trace, _)) = collect(&[&device.bytes[..length]]) else { continue };
        let has_gap = !trace_formats::Source::header(&trace).gaps.is_empty();
        assert!(has_gap || steps(&trace).iter().any(|step| step.contains(" lost")), "{length}");
    }
}

#[test]
fn tallies_tell_what_a_stuck_wait_sees_after_a_loss() {
    let mut layout = Layout::new(2, 1, 4);
    layout.tallies = 2;
    let mut device = Device::new(layout, "");
    post(&mut device, 0, 1..=10);
    device.write(0, WAIT, ENTERING, &[0, key::CIRCULAR_BUFFER, 0, 0, 1, 5]);
    device.write(1, WAIT, ENTERING, &[0, key::SEMAPHORE, 0, 0, 9, 1]);
    device.put(device.head(0) + 32, &[key::SEMAPHORE, 0, 55, 0]);
    device.put(device.head(1) + 16, &[key::SEMAPHORE, 0, 0, 50, key::CIRCULAR_BUFFER, 0, 0, 7]);
    let expected = [
        "0 lost records=18",
        "0 post semaphore_0 count=10",
        "0 tally semaphore_0 given=55 taken=0",
        "0 wait circular_buffer_0 room=1 seen=7 stuck",
        "1 wait semaphore_0 at-least=9 seen=5 stuck",
    ];
    assert_eq!(device.steps(), expected);
    device.put(device.head(0) + 12, &[ring::TALLIES_FULL]);
    let untallied =
        ["0 wait circular_buffer_0 room=1 stuck", "1 wait semaphore_0 at-least=9 stuck"];
    assert_eq!(device.steps()[2..], untallied);
}

#[test]
fn no_ticket_spans_a_lost_stamp() {
    let mut device = Device::new(Layout::new(2, 1, 8), "");
    for (stamp, ring) in (1..).zip([1, 0, 0, 0, 1]) {
        device.write(ring, UPDATE, 0, &[0, key::FLAG, 0, 0, 0, 0, 0, 0, stamp]);
    }
    let second = ["1 update flag_0x0 ticket=0", "1 lost", "1 update flag_0x0", "1 running"];
    assert_eq!(device.steps()[4..], second);
}

#[test]
fn the_head_of_a_ring_remembers_lanes_whose_exit_was_overwritten() {
    let mut layout = Layout::new(1, 32, 4);
    layout.flags = control::INDEPENDENT_LANES;
    let mut device = Device::new(layout, "");
    device.write(0, EXIT, 0, &[0, 0, 0, !1]).write(0, FENCE, 0, &[0, 0, 0, 1]).write(
        0,
        EXIT,
        0,
        &[0, 0, 0, 1],
    );
    assert_eq!(device.steps().last().unwrap(), "0 running");
    device.put(device.head(0) + 8, &[u32::MAX]);
    assert_eq!(device.steps().last().unwrap(), "0 done");
}
