//! The state of the barriers: the workgroup's, the named ones, the cluster's, and those in LDS.

use trace_formats::ObjectId;

/// A wave's `n`th arrival belongs to generation `n`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Barrier {
    pub object: ObjectId,
    /// The modelled cycle of the latest arrival, for even and odd generations.
    arrival_cycles: [u64; 2],
    /// The latest generation that has an arrival.
    generation: u64,
}

impl Barrier {
    pub fn new(object: ObjectId) -> Self {
        Self { object, ..Self::default() }
    }

    /// Notes an arrival, and returns whether it is the first of its generation.
    pub fn arrive(&mut self, generation: u64, cycle: u64) -> bool {
        let latest = &mut self.arrival_cycles[generation as usize % 2];
        *latest = cycle.max(*latest);
        let is_first = generation > self.generation;
        self.generation = self.generation.max(generation);
        is_first
    }

    /// The modelled cycle at which a complete generation became so.
    pub fn completion_cycle(&self, generation: u64) -> u64 {
        self.arrival_cycles[generation as usize % 2]
    }
}

/// One phase of a barrier that counts signals.
#[derive(Clone, Copy, Debug, Default)]
pub struct Round {
    pub object: ObjectId,
    pub is_odd: bool,
    /// The modelled cycle of its latest signal.
    pub cycle: u64,
}

/// A named barrier, or the cluster's. It counts signals, whoever gives them.
#[derive(Clone, Copy, Debug, Default)]
pub struct CountingBarrier {
    /// The phase that is open. There is none until it has a member count.
    pub open: Option<Round>,
    /// The last that ended, which may be from before an initialisation.
    pub ended: Round,
    /// How many have ended. A wave's "complete" bit is set while it has seen fewer.
    pub rounds: u64,
    pub members: u32,
    pub signals: u32,
    /// Whether anything has signalled the object of the open phase.
    pub is_used: bool,
}

impl CountingBarrier {
    /// Gives it a member count, and clears its signals.
    pub fn start(&mut self, object: ObjectId, members: u32) {
        let open = Some(Round { object, ..Round::default() });
        *self = Self { open, members, signals: 0, is_used: false, ..*self };
    }

    /// Counts a signal, or a member that leaves.
    pub fn signal(&mut self, leaves: bool, cycle: u64) {
        let Some(open) = &mut self.open else { return };
        open.cycle = open.cycle.max(cycle);
        self.is_used = true;
        self.signals += u32::from(!leaves);
        self.members = self.members.saturating_sub(leaves.into());
        if self.signals >= self.members {
            self.ended = *open;
            open.is_odd ^= true;
            self.rounds += 1;
            self.signals = 0;
        }
    }
}

/// What a wave has to do with those.
#[derive(Clone, Copy, Debug, Default)]
pub struct Membership {
    /// The named barrier that it has joined, from 1, or 0.
    pub joined: usize,
    /// The rounds of that, and of the cluster's, whose end it has seen.
    pub named_rounds: u64,
    pub cluster_rounds: u64,
}

/// A barrier in a word of LDS. Its counts lie in that word.
#[derive(Clone, Copy, Debug, Default)]
pub struct LdsBarrier {
    /// The phase that is open, if a store has set the word up.
    pub open: Option<Round>,
    /// Its object in the trace, once it has one.
    pub object: Option<ObjectId>,
    pub is_used: bool,
    /// How many phases have ended, over all initialisations.
    pub rounds: u64,
}
