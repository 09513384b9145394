//! The lock discipline of Savage and others, "Eraser" (1997): every word belongs to one thread, or
//! is never written, or is touched only under one mutex.
//!
//! A run of scalar agents that keeps it has no race in any order of its mutexes, so it needs no
//! clock and no second replay. The first access that breaks it sends the group to the
//! [screen](super::screen), and so does any that this argument does not cover. Correct programs
//! break it too, so it never gives a finding.

use smallvec::SmallVec;
use trace_formats::{Access, AccessKind, AgentId, Event, Group, ObjectId, ObjectKind, Op, Promise};

use super::lifetime::is_remote;

const WORD_BYTES: u32 = 4;
/// In all memories of a group.
const MOST_WORDS: u64 = 1 << 22;
/// Longer accesses cost less as patterns, and only the screen weighs that.
const LONGEST_TOUCH: u32 = 16;

/// The words of an access. One that is not covered has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Touch {
    first: u32,
    count: u8,
    writes: bool,
}

/// What all accesses of a word have had in common.
#[derive(Clone, Copy, Debug)]
struct Word {
    /// A mutex, or [`Self::NO_GUARD`].
    guard: u32,
    /// An agent, [`Self::NOBODY`] or [`Self::SEVERAL`].
    owner: u16,
    is_written: bool,
}

impl Word {
    const NO_GUARD: u32 = u32::MAX;
    const NOBODY: u16 = u16::MAX;
    const SEVERAL: u16 = u16::MAX - 1;
    const UNTOUCHED: Self = Self { guard: Self::NO_GUARD, owner: Self::NOBODY, is_written: false };
}

#[derive(Debug)]
pub struct Discipline {
    /// Those of one memory after another.
    words: Vec<Word>,
    /// For each memory, its first word.
    starts: Vec<u32>,
    /// For each agent, the mutexes that it holds, the innermost last.
    held: Vec<SmallVec<[u32; 4]>>,
    /// Every lock has acquired and every unlock has released.
    mutexes_order: bool,
}

impl Discipline {
    /// Whether the group is of threads with mutexes, and of no global memory.
    pub fn suits(group: &Group) -> bool {
        let words = group.memories.iter().map(|it| u64::from(it.bytes.div_ceil(WORD_BYTES)));
        group.objects.iter().any(|object| matches!(object.kind, ObjectKind::Mutex))
            && group.agents.len() < usize::from(Word::SEVERAL)
            && group.agents.iter().all(|agent| agent.lanes == 1)
            && group.memories.iter().all(|memory| memory.window.is_none())
            && words.sum::<u64>() <= MOST_WORDS
    }

    pub fn new(group: &Group) -> Self {
        let mut count = 0;
        let start_of = |bytes: u32| {
            let start = count;
            count += bytes.div_ceil(WORD_BYTES);
            start
        };
        let starts = group.memories.iter().map(|memory| memory.bytes).map(start_of).collect();
        Self {
            words: vec![Word::UNTOUCHED; count as usize],
            starts,
            held: vec![SmallVec::new(); group.agents.len()],
            mutexes_order: true,
        }
    }

    /// An access is covered if it is short, in bounds, complete at issue and in its own domain.
    #[inline]
    pub fn touch(&self, group: &Group, agent: AgentId, access: &Access) -> Touch {
        let [span] = access.footprint.spans() else { return Touch::default() };
        let memory = &group.memories[access.memory.index()];
        let start = access.base.wrapping_add(span.offset);
        let end = start.saturating_add(span.bytes);
        let count = end.div_ceil(WORD_BYTES) - start / WORD_BYTES;
        let is_covered = count <= LONGEST_TOUCH
            && end <= memory.bytes
            && access.lanes.0 & 1 == 1
            && access.queue.is_none()
            && !(access.async_proxy || access.collective || access.scattered)
            && !is_remote(group, agent, memory.owner);
        if !is_covered {
            return Touch::default();
        }
        let first = self.starts[access.memory.index()] + start / WORD_BYTES;
        Touch { first, count: count as u8, writes: access.kind != AccessKind::Read }
    }

    #[inline]
    pub fn note_mutex(&mut self, agent: AgentId, mutex: ObjectId, event: &Event) {
        let held = &mut self.held[agent.index()];
        let orders = if matches!(event.op, Op::Lock) {
            held.push(mutex.0);
            event.order.acquires()
        } else {
            held.retain(|known| *known != mutex.0);
            event.order.releases()
        };
        self.mutexes_order &= orders && event.promise == Promise::All && event.lanes.0 & 1 == 1;
    }

    /// Records an access, and says whether the run still keeps the discipline.
    #[inline(always)]
    pub fn admits(&mut self, agent: AgentId, touch: Touch) -> bool {
        let held = &self.held[agent.index()][..];
        let agent = agent.0 as u16;
        let mut is_kept = self.mutexes_order && touch.count > 0;
        for word in &mut self.words[touch.first as usize..][..touch.count.into()] {
            if word.owner == Word::NOBODY {
                word.owner = agent;
                word.guard = held.last().copied().unwrap_or(Word::NO_GUARD);
            }
            *word = Word {
                guard: if held.contains(&word.guard) { word.guard } else { Word::NO_GUARD },
                owner: if word.owner == agent { agent } else { Word::SEVERAL },
                is_written: word.is_written | touch.writes,
            };
            is_kept &= (word.owner == agent) | !word.is_written | (word.guard != Word::NO_GUARD);
        }
        is_kept
    }
}
