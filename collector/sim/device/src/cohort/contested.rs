//! The part of global memory that a cohort's trace holds: windows, and the flags in them.
//!
//! Members name these by ids far past those of their own tables, which the merge translates.
//!
//! Invariants: no two windows overlap, nor do two flags, and each flag lies in a window. A flag's
//! tickets count every operation that the trace holds on it, whichever group made it.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;
use trace_formats::{Memory, MemoryId, Object, ObjectId, ObjectKind, Op, Span, Until};
use trace_formats::{Window, Word, limits};

use crate::global::ranges::Ranges;
use crate::global::{GlobalAccess, Operation};
use crate::{Allocation, DeviceMemory};

/// The id that members give to the first window, and to the first flag.
pub(super) const FIRST_SHARED_ID: u32 = 1 << 24;
pub(super) const MOST_WINDOWS: usize = 256;
const MOST_FLAGS: usize = 1 << 17;
/// Windows hold whole cache lines, since a stale line can make a missing acquire certain.
const LINE_BYTES: u64 = 128;
/// A flag's value is that of its first bytes.
const VALUE_BYTES: u64 = 8;

/// The windows and flags of a cohort.
#[derive(Default)]
pub(crate) struct Contested {
    windows: Vec<Range<u64>>,
    /// The windows, as memories of a trace.
    pub(super) memories: Vec<Memory>,
    /// In the order of their addresses.
    flags: Vec<Flag>,
    /// What the groups that are not recorded have done to flags, with its tickets.
    pub(super) passed_on: Vec<(ObjectId, Op, u32)>,
}

struct Flag {
    bytes: Range<u64>,
    value: Option<u64>,
    next_ticket: u32,
    /// A member has written it since the other groups last read it.
    has_news: bool,
}

/// What one access does to one flag.
#[derive(Clone, Copy)]
pub(crate) struct Touched {
    pub object: ObjectId,
    pub lanes: u64,
    pub writers: u64,
    /// Each lane touches all of it, and nothing else.
    pub is_exact: bool,
    pub before: Option<u64>,
    pub after: Option<u64>,
}

impl Touched {
    pub fn of_writers(self) -> Self {
        Self { lanes: self.writers, ..self }
    }
}

fn known_value(word: &Range<u64>, memory: &DeviceMemory) -> Option<u64> {
    let bytes = (word.end - word.start).min(VALUE_BYTES);
    let (value, taint) = memory.read_number(word.start, bytes as usize);
    taint.is_known().then_some(value)
}

fn shared_id(index: usize) -> u32 {
    FIRST_SHARED_ID + index as u32
}

impl Contested {
    /// Windows over `bytes` and `words`, and a flag for each of `words`, which gives their ends by
    /// their starts. There is none if a trace cannot hold so many. `before` and `after` are the
    /// memory around a run, which may have made the device's heap.
    pub(super) fn new(
        bytes: impl Iterator<Item = Range<u64>>,
        words: BTreeMap<u64, u64>,
        before: &DeviceMemory,
        after: &DeviceMemory,
    ) -> Option<Self> {
        let mut flags: Vec<Flag> = Vec::new();
        for (start, end) in words {
            if flags.last().is_none_or(|last| last.bytes.end <= start) {
                let value = known_value(&(start..end), before);
                flags.push(Flag { bytes: start..end, value, next_ticket: 0, has_news: false });
            }
        }
        let all: Ranges = bytes.chain(flags.iter().map(|flag| flag.bytes.clone())).collect();
        // Nearby ranges share a window, and ever further ones until there are few enough.
        let gaps = (7..=26).map(|power| 1 << power);
        let windows =
            gaps.map(|gap| windows(&all, gap, after)).find(|it| it.len() <= MOST_WINDOWS)?;
        let memories = windows.iter().map(|window| as_memory(window, after)).collect();
        let passed_on = Vec::new();
        (flags.len() <= MOST_FLAGS).then_some(Self { windows, memories, flags, passed_on })
    }

    fn windows_meeting(&self, bytes: &Range<u64>) -> Range<usize> {
        let first = self.windows.partition_point(|window| window.end <= bytes.start);
        first..first + self.windows[first..].partition_point(|window| window.start < bytes.end)
    }

    pub fn meets(&self, bytes: &Range<u64>) -> bool {
        !self.windows_meeting(bytes).is_empty()
    }

    /// The parts of a lane's `bytes` that lie in windows.
    pub fn clip(&self, lane: usize, bytes: &Range<u64>) -> impl Iterator<Item = (MemoryId, Span)> {
        self.windows_meeting(bytes).map(move |index| {
            let window = &self.windows[index];
            let start = bytes.start.max(window.start);
            let length = bytes.end.min(window.end) - start;
            let span = Span::new(lane as u8, (start - window.start) as u32, length as u32);
            (MemoryId(shared_id(index)), span)
        })
    }

    fn flags_meeting(&self, bytes: &Range<u64>) -> Range<usize> {
        let first = self.flags.partition_point(|flag| flag.bytes.end <= bytes.start);
        first..first + self.flags[first..].partition_point(|flag| flag.bytes.start < bytes.end)
    }

    pub fn flag_at(&self, address: u64) -> Option<ObjectId> {
        let mut flags = self.flags_meeting(&(address..address.saturating_add(1)));
        flags.next().map(|index| ObjectId(shared_id(index)))
    }

    /// The flags that an access touches, which has already changed `memory`.
    pub fn touched_flags(
        &self,
        access: &GlobalAccess,
        memory: &DeviceMemory,
    ) -> SmallVec<[Touched; 2]> {
        let mut all = SmallVec::<[Touched; 2]>::new();
        if self.flags_meeting(&access.hull()).is_empty() {
            return all;
        }
        access.for_each_span(|lane, span| {
            for index in self.flags_meeting(&span) {
                let flag = &self.flags[index];
                let object = ObjectId(shared_id(index));
                let position = all.iter().position(|it| it.object == object).unwrap_or_else(|| {
                    let after = known_value(&flag.bytes, memory);
                    let before = flag.value;
                    all.push(Touched {
                        object,
                        lanes: 0,
                        writers: 0,
                        is_exact: true,
                        before,
                        after,
                    });
                    all.len() - 1
                });
                all[position].lanes |= 1 << lane;
                all[position].writers |= 1 << lane & access.writers();
                all[position].is_exact &= span == flag.bytes;
            }
        });
        all
    }

    /// The ticket of a member's operation on a flag.
    pub fn take_ticket(&mut self, object: ObjectId, op: &Op) -> u32 {
        let flag = &mut self.flags[(object.0 - FIRST_SHARED_ID) as usize];
        if let Op::Store { value } | Op::Update { value } = *op {
            flag.value = value;
            flag.has_news = true;
        }
        flag.next_ticket += 1;
        flag.next_ticket - 1
    }

    /// Keeps what a group that is not recorded does to flags.
    pub fn pass_on(&mut self, access: &GlobalAccess, memory: &DeviceMemory) {
        for touched in self.touched_flags(access, memory) {
            let index = (touched.object.0 - FIRST_SHARED_ID) as usize;
            let learns = self.flags[index].has_news && access.operation != Operation::Store;
            let wait = learns.then_some(Op::Wait { until: Until::Any, seen: touched.before });
            let write = match access.operation {
                _ if touched.writers == 0 => None,
                Operation::Store => Some(Op::Store { value: touched.after }),
                _ => Some(Op::Update { value: touched.after }),
            };
            for op in wait.into_iter().chain(write) {
                let ticket = self.take_ticket(touched.object, &op);
                self.passed_on.push((touched.object, op, ticket));
            }
            self.flags[index].has_news = false;
        }
    }

    /// What reports call the word at `address`, which lies in a window.
    pub(super) fn name_at(&self, address: u64) -> String {
        let index = self.windows_meeting(&(address..address + 1)).start;
        let Memory { name, window, .. } = &self.memories[index];
        let offset = address - self.windows[index].start + window.map_or(0, |window| window.offset);
        match window.map_or(0, |window| u64::from(window.element_bytes)) {
            0 => format!("{name}+{offset:#x}"),
            size => format!("{name}[{}]", offset / size),
        }
    }

    /// The flags as `memory` first has them, in a trace whose first memories are the windows.
    pub(super) fn objects(&self, memory: &DeviceMemory) -> impl Iterator<Item = Object> {
        self.flags.iter().map(move |flag| {
            let index = self.windows_meeting(&flag.bytes).start;
            let address = flag.bytes.start - self.windows[index].start;
            let name = self.name_at(flag.bytes.start);
            let value = known_value(&flag.bytes, memory);
            let mut object = Object::new(name, ObjectKind::Flag { value });
            object.word = Some(Word::new(MemoryId(index as u32), address as u32));
            object
        })
    }
}

fn as_memory(window: &Range<u64>, memory: &DeviceMemory) -> Memory {
    let (buffer, offset) = buffer_of(window.start, memory);
    let mut described = Memory::new(&*buffer.name, (window.end - window.start) as u32);
    described.window = Some(Window::new(offset, buffer.element_bytes.into()));
    described
}

fn buffer_of(address: u64, memory: &DeviceMemory) -> (&Allocation, u64) {
    memory.locate(address).expect("a summary holds only bytes of buffers")
}

/// Windows over `bytes`, in which ranges that are at most `gap` apart lie together.
fn windows(bytes: &Ranges, gap: u64, memory: &DeviceMemory) -> Vec<Range<u64>> {
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in bytes.iter() {
        let (buffer, offset) = buffer_of(range.start, memory);
        let start = range.start - offset % LINE_BYTES;
        let end = buffer.start + (range.end - buffer.start).next_multiple_of(LINE_BYTES);
        let end = end.min(buffer.addresses().end);
        match joined.last_mut() {
            Some(last) if last.start >= buffer.start && start <= last.end + gap => last.end = end,
            _ => joined.push(start..end),
        }
    }
    let most = u64::from(limits::MEMORY_BYTES);
    let cut = |all: Range<u64>| {
        all.clone().step_by(most as usize).map(move |start| start..all.end.min(start + most))
    };
    joined.into_iter().flat_map(cut).collect()
}
