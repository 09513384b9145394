//! Files of version 1. They are never written again: every later release must read them as they
//! are.

use trace_formats::*;

use crate::plain::PlainTrace;

pub const BY_HAND: &str = include_str!("../stored/everything.v1.trace.txt");
const DUMPED: &str = include_str!("../stored/everything.v1.dump.txt");
const CONTAINER: &[u8] = include_bytes!("../stored/everything.v1.trace.zst");

#[test]
fn the_three_stored_forms_hold_one_trace() {
    let by_hand = PlainTrace::of(&text::parse(BY_HAND).unwrap());
    assert_eq!(PlainTrace::of(&text::parse(DUMPED).unwrap()), by_hand);
    let container = open_bytes(CONTAINER.to_vec()).unwrap();
    assert_eq!(container.damage(), []);
    assert_eq!(PlainTrace::of(&*container), by_hand);
}
