//! What a dry run keeps in order to discover flags.
//!
//! This is the one part of polling that is not the device crate's. PTX marks the accesses that
//! synchronise, but here an acquire load or a release store is a plain instruction, so a flag shows
//! only by what is done with it. A store may come before the first poll, which then does not spin.
//! So in a dry run a wave does not see another's store until a barrier, or until it is found
//! spinning on that word.
//!
//! A lock that nobody contends is never spun on. It shows by being *given back*: the lane whose
//! exchange changed the word last stores to it, or restores it with an atomic, before a barrier.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use trace_device::flow::Pc;
use trace_formats::AgentId;

use super::wave::Wave;

/// A loop that reads the same this often may be polling, although something else in it changes.
const SUSPICIOUS_REPEATS: u64 = 256;

#[derive(Default)]
pub struct DryRun {
    /// By its address, the last store since the last barrier.
    hidden_stores: FxHashMap<u64, HiddenStore>,
    last_reads: FxHashMap<(AgentId, Pc), LastRead>,
    /// By its address, the last exchange that changed a word of LDS since the last barrier.
    claims: FxHashMap<u64, Claim>,
}

/// A lane of a wave.
pub type Thread = (AgentId, usize);

struct Claim {
    holder: Thread,
    /// The value that the exchange replaced.
    found: u64,
}

#[derive(Clone)]
struct HiddenStore {
    writer: AgentId,
    /// What the other waves see.
    old: u32,
    /// The waves whose atomics have found the new value.
    informed: SmallVec<[AgentId; 2]>,
}

/// One execution of a load of words that are not flags.
#[derive(Clone, Copy)]
pub struct Read {
    /// A hash of the addresses and values.
    pub reading: u64,
    /// The workgroup's count of changes to memory.
    pub changes: u64,
    /// Whether a store to one of the words is hidden from it.
    pub is_stale: bool,
}

#[derive(Clone, Copy)]
struct LastRead {
    read: Read,
    repeats: u64,
    /// The repeats since memory last changed.
    idle_repeats: u64,
    backoffs: u64,
    state_hash: Option<u64>,
}

/// What a load is, by its executions so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadKind {
    Plain,
    /// It is a poll if its loop has no other way out.
    Suspect,
    Poll,
}

impl DryRun {
    /// Keeps `old` as what the other waves see at `address`. A wave's further stores there stay
    /// hidden behind the same value.
    pub fn hide_store(&mut self, writer: AgentId, address: u64, old: u32) {
        let store = HiddenStore { writer, old, informed: SmallVec::new() };
        let hidden = self.hidden_stores.entry(address).or_insert_with(|| store.clone());
        if hidden.writer != writer {
            *hidden = store;
        }
    }

    /// What `reader` sees at `address` in place of another wave's store.
    pub fn stale_value(&self, reader: AgentId, address: u64) -> Option<u32> {
        let hidden = self.hidden_stores.get(&address)?;
        (hidden.writer != reader && !hidden.informed.contains(&reader)).then_some(hidden.old)
    }

    /// Shows the store at `address` to `reader` alone.
    pub fn reveal(&mut self, reader: AgentId, address: u64) {
        let hidden = self.hidden_stores.get_mut(&address);
        if let Some(hidden) = hidden.filter(|it| !it.informed.contains(&reader)) {
            hidden.informed.push(reader);
        }
    }

    /// Notes a barrier, which shows every store so far and ends every claim.
    pub fn publish(&mut self) {
        self.hidden_stores.clear();
        self.claims.clear();
    }

    /// Notes that an exchange by `holder` has replaced `found` at `address`.
    pub fn claim(&mut self, holder: Thread, address: u64, found: u64) {
        self.claims.insert(address, Claim { holder, found });
    }

    /// What `thread` found at `address`, if it holds the claim on that word.
    pub fn claimed_from(&self, thread: Thread, address: u64) -> Option<u64> {
        self.claims.get(&address).filter(|claim| claim.holder == thread).map(|claim| claim.found)
    }

    /// Notes a read by the instruction that `wave` is at.
    pub fn classify(&mut self, wave: &Wave, read: Read) -> ReadKind {
        let key = (wave.agent, wave.here());
        let backoffs = wave.backoffs;
        let mut this = LastRead { read, repeats: 0, idle_repeats: 0, backoffs, state_hash: None };
        let last = self.last_reads.insert(key, this);
        let Some(last) = last.filter(|last| last.read.reading == read.reading) else {
            return ReadKind::Plain;
        };
        this.repeats = last.repeats + 1;
        if last.read.changes == read.changes {
            this.idle_repeats = last.idle_repeats + 1;
        }
        // Hashes of the state are dear, so pairs of them are compared ever more seldom.
        let ends_pair = this.idle_repeats > 0 && last.idle_repeats.is_power_of_two();
        if ends_pair || this.idle_repeats.is_power_of_two() {
            this.state_hash = Some(wave.state_hash());
        }
        self.last_reads.insert(key, this);

        // With the same state and the same memory, the wave would go round for ever.
        let is_fixed_point = this.state_hash.is_some() && this.state_hash == last.state_hash;
        // Only a loop that waits has a reason to sleep.
        let backs_off = last.backoffs != backoffs;
        // A loop with a timeout never repeats its state, and must be caught before it gives up.
        let awaits_hidden_store = read.is_stale && this.repeats >= SUSPICIOUS_REPEATS;
        if is_fixed_point || backs_off || awaits_hidden_store {
            self.last_reads.retain(|&(agent, _), _| agent != wave.agent);
            ReadKind::Poll
        } else if this.idle_repeats >= SUSPICIOUS_REPEATS {
            ReadKind::Suspect
        } else {
            ReadKind::Plain
        }
    }
}
