use std::collections::HashMap;

use proptest::prelude::*;

use super::*;

fn with_buffer(bytes: u64, contents: Contents) -> (DeviceMemory, u64) {
    let mut memory = DeviceMemory::default();
    let buffer = memory.allocate("data", bytes, contents, Purpose::Buffer).unwrap();
    (memory, buffer)
}

#[test]
fn writes_lie_over_the_stated_contents() {
    let (mut memory, table) = with_buffer(2000, Contents::new([7, 8], [1]));
    assert!(memory.write(table + 1023, &[5, 6], Taint::KNOWN));
    assert_eq!(memory.read_number(table, 3), (0x01_08_07, Taint::KNOWN));
    assert_eq!(memory.read_number(table + 1022, 4), (0x01_06_05_01, Taint::KNOWN));
    assert_eq!(memory.read_number(table + 1999, 1), (1, Taint::KNOWN));
    assert_eq!(memory.read_number(table + 2000, 1).1, Taint::OUTSIDE);
}

#[test]
fn stand_ins_survive_a_write_beside_them() {
    let (mut memory, buffer) = with_buffer(1 << 32, Contents::unknown());
    let before = memory.read_number(buffer + 6, 8);
    assert!(memory.explain(before.1, "the address").contains("the contents of `data`"));
    memory.write(buffer, &[1], Taint::KNOWN);
    assert_eq!(memory.read_number(buffer + 6, 8), before);
    assert_eq!(memory.wholly_unknown(buffer), None);
}

#[test]
fn a_write_that_is_not_kept_leaves_nothing_stale() {
    let (mut memory, buffer) = with_buffer(1 << 32, Contents::zero());
    for page in 0..=MOST_PAGES as u64 {
        memory.write(buffer + page * PAGE_BYTES, &[1], Taint::KNOWN);
    }
    assert_eq!(memory.read_number(buffer, 1), (1, Taint::KNOWN));
    assert!(!memory.read_number(buffer + MOST_PAGES as u64 * PAGE_BYTES, 1).1.has_bits());
}

#[test]
fn a_store_to_an_unknown_place_spoils_only_buffers() {
    let (mut memory, buffer) = with_buffer(8, Contents::zero());
    let table = memory.allocate("table", 8, Contents::zero(), Purpose::Module).unwrap();
    let version = memory.version();
    memory.forget_buffers();
    assert!(memory.version() > version);
    assert!(!memory.read_number(buffer, 1).1.has_bits());
    assert_eq!(memory.read_number(table, 1), (0, Taint::KNOWN));
}

#[test]
fn allocations_never_overlap() {
    let (mut memory, first) = with_buffer(8, Contents::zero());
    let mut at = |reserved| memory.allocate_at(reserved, "", 8, Contents::zero(), Purpose::Buffer);
    assert_eq!(at(first - 8..first + 1), None);
    assert_eq!(at(first + 16..first + 24), None);
    assert_eq!(at(first - 4..first), None);
    assert_eq!(at(first - 8..first), Some(first - 8));
    assert_eq!(memory.allocate("", u64::MAX, Contents::zero(), Purpose::Buffer), None);
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn memory_agrees_with_a_map_of_bytes(
        writes in prop::collection::vec((0..2900u64, prop::collection::vec(any::<u8>(), 1..99)), 20)
    ) {
        const START: u64 = 0x10_0100;
        let mut memory = DeviceMemory::default();
        for reserved in [START..START + 1500, START + 1500..START + 3000] {
            memory.allocate_at(reserved, "", 1500, Contents::zero(), Purpose::Buffer).unwrap();
        }
        let mut plain = HashMap::new();
        for (offset, data) in writes {
            memory.write(START + offset, &data, Taint::KNOWN);
            plain.extend((offset..).zip(data));
        }
        let mut all = vec![9; 3000];
        prop_assert_eq!(memory.read(START, &mut all), Taint::KNOWN);
        let expected: Vec<_> = (0..3000).map(|at| plain.get(&at).copied().unwrap_or(0)).collect();
        prop_assert_eq!(all, expected);
    }
}
