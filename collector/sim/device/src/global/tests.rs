//! Summaries and overlaps against their plain twin: a table of who has touched each byte.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use trace_formats::AgentId;

use super::overlap::Overlaps;
use super::summary::Summary;
use super::{Extent, GlobalAccess, Operation, Rows};
use crate::{Contents, DeviceMemory, Purpose, ones};

const BUFFER_BYTES: u64 = 400;
const REDUCE: Operation =
    Operation::Update { writers: u64::MAX, is_device_wide: true, overwrites: false };

/// An access at offsets from the buffer's start. Its instruction decides what it does.
#[derive(Clone, Debug)]
struct Made {
    group: u64,
    agent: u32,
    instruction: u32,
    lanes: u64,
    start: i64,
    stride: i64,
}

impl Made {
    fn operation(&self) -> Operation {
        [Operation::Load, Operation::Store, REDUCE][self.instruction as usize % 3]
    }

    fn lane_bytes(&self) -> u32 {
        if self.instruction < 3 { 4 } else { 8 }
    }

    /// It is one thread's copy of three rows.
    fn is_tile(&self) -> bool {
        self.instruction >= 6
    }

    /// Each thread and each offset that it touches.
    fn bytes(&self) -> Vec<(u32, i64)> {
        let rows: Vec<_> = if self.is_tile() { vec![0, 1, 2] } else { ones(self.lanes).collect() };
        let bytes = |row: usize| {
            let start = self.start + self.stride * row as i64;
            (0..self.lane_bytes())
                .map(move |at| (self.agent * 64 + row as u32, start + i64::from(at)))
        };
        rows.into_iter().flat_map(bytes).collect()
    }

    fn add_to(&self, summary: &mut Summary, buffer: u64, memory: &DeviceMemory) {
        let start = buffer.wrapping_add_signed(self.start);
        let addresses: Vec<_> =
            (0..8).map(|at| start.wrapping_add_signed(self.stride * at)).collect();
        let rows = [Rows { start, bytes: self.lane_bytes(), stride: self.stride, count: 3 }];
        let lanes = Extent::Lanes { addresses: &addresses, bytes: self.lane_bytes() };
        let access = GlobalAccess {
            instruction: self.instruction,
            line: 1,
            agent: AgentId(self.agent),
            lanes: self.lanes,
            extent: if self.is_tile() { Extent::Rows(&rows) } else { lanes },
            operation: self.operation(),
            observes: false,
            is_detached: false,
            is_futile: false,
        };
        summary.add(&access, &access.coalesced(), memory, true);
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let is_alike = self.operation() == other.operation();
        match self.operation() {
            Operation::Load => !is_alike,
            REDUCE => !is_alike || self.lane_bytes() != other.lane_bytes(),
            _ => true,
        }
    }
}

/// Accesses that often come again a little further on, as in a loop or in the next warp.
fn accesses() -> impl Strategy<Value = Vec<Made>> {
    let lanes = prop_oneof![Just(0xff), 1..0x100u64];
    let stride = prop::sample::select(vec![0, 4, 4, 8, 8, -4, 12, 40]);
    let one = (0..3u64, 0..2u32, 0..8u32, lanes, -2..100i64, stride);
    let series = (one, 1..4u32, 0..2u32, prop::sample::select(vec![0, 32, 64, -32])).prop_map(
        |((group, agent, instruction, lanes, start, stride), count, agents, step)| {
            let nth = move |n| Made {
                group,
                agent: agent + agents * n,
                instruction,
                lanes,
                start: 4 * start + step * i64::from(n),
                stride,
            };
            (0..count).map(nth).collect::<Vec<_>>()
        },
    );
    prop::collection::vec(series, 1..6).prop_map(|all| all.concat())
}

/// The buffer's address, and the summary of each group.
fn summarise(all: &[Made]) -> (u64, BTreeMap<u64, Summary>) {
    let mut memory = DeviceMemory::default();
    let buffer = memory.allocate("a", BUFFER_BYTES, Contents::unknown(), Purpose::Buffer).unwrap();
    let mut summaries = BTreeMap::<u64, Summary>::new();
    all.iter().for_each(|it| it.add_to(summaries.entry(it.group).or_default(), buffer, &memory));
    (buffer, summaries)
}

fn is_inside(offset: i64) -> bool {
    (0..BUFFER_BYTES as i64).contains(&offset)
}

/// The offsets and the pairs of instructions at which `are_rivals` holds of two touches.
fn plain_conflicts(
    all: &[Made],
    are_rivals: impl Fn((&Made, u32), (&Made, u32)) -> bool,
) -> (BTreeSet<i64>, BTreeSet<[u32; 2]>) {
    let mut touches = BTreeMap::<i64, Vec<(&Made, u32)>>::new();
    for made in all {
        made.bytes()
            .into_iter()
            .for_each(|(by, at)| touches.entry(at).or_default().push((made, by)));
    }
    let (mut offsets, mut pairs) = (BTreeSet::new(), BTreeSet::new());
    for (&offset, touches) in touches.iter().filter(|(offset, _)| is_inside(**offset)) {
        for (&a, &b) in touches.iter().flat_map(|a| touches.iter().map(move |b| (a, b))) {
            if a.0.conflicts_with(b.0) && are_rivals(a, b) {
                offsets.insert(offset);
                pairs.insert([
                    a.0.instruction.min(b.0.instruction),
                    a.0.instruction.max(b.0.instruction),
                ]);
            }
        }
    }
    (offsets, pairs)
}

fn offsets(overlaps: &Overlaps, buffer: u64) -> BTreeSet<i64> {
    overlaps.contested.iter().flatten().map(|address| (address - buffer) as i64).collect()
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn a_summary_is_exact_to_the_byte(all in accesses()) {
        let (buffer, summaries) = summarise(&all);
        for (&group, summary) in &summaries {
            let own = || all.iter().filter(|it| it.group == group);
            let touched = own().flat_map(|it| {
                it.bytes().into_iter().map(|(_, at)| (it.instruction, at))
            });
            let (inside, outside) = touched.partition::<BTreeSet<_>, _>(|it| is_inside(it.1));
            let summarised = summary.runs.iter().flat_map(|run| {
                run.rows.iter().flatten().map(|at| (run.toucher.instruction, (at - buffer) as i64))
            });
            prop_assert_eq!(summarised.collect::<BTreeSet<_>>(), inside);
            prop_assert_eq!(&summary.strays, &outside.into_iter().map(|it| it.0).collect());
        }
    }

    #[test]
    fn overlaps_between_groups_are_exact(all in accesses()) {
        let (buffer, summaries) = summarise(&all);
        let found = Overlaps::between(summaries.iter().map(|(&group, summary)| (group, summary)));
        let (bytes, pairs) = plain_conflicts(&all, |a, b| a.0.group != b.0.group);
        prop_assert_eq!(offsets(&found, buffer), bytes);
        prop_assert_eq!(found.conflicts.keys().copied().collect::<BTreeSet<_>>(), pairs);
    }

    #[test]
    fn no_overlap_between_threads_is_missed(all in accesses()) {
        let all: Vec<_> = all.into_iter().map(|it| Made { group: 0, ..it }).collect();
        let (buffer, summaries) = summarise(&all);
        let found = Overlaps::within(0, &summaries[&0]);
        let (bytes, pairs) = plain_conflicts(&all, |a, b| a.1 != b.1);
        prop_assert!(offsets(&found, buffer).is_superset(&bytes));
        prop_assert!(pairs.iter().all(|pair| found.conflicts.contains_key(pair)));
    }
}

#[test]
fn an_update_in_place_is_not_contested() {
    let made = |agent, instruction| Made {
        group: 0,
        agent,
        instruction,
        lanes: 0xff,
        start: 32 * i64::from(agent),
        stride: 4,
    };
    let (_, summaries) = summarise(&[made(0, 0), made(1, 0), made(1, 1), made(0, 1)]);
    assert_eq!(summaries[&0].runs.len(), 2);
    assert!(Overlaps::within(0, &summaries[&0]).conflicts.is_empty());
}
