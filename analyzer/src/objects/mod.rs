//! The synchronisation objects.
//!
//! Each kind has two halves in its module. Its *state* is what the hardware keeps, and the witness
//! search runs on that alone. Its *rules* wrap the state with clocks, pass order from signals to
//! waits, and test whether another schedule could have gone differently.

mod barrier;
mod counter;
mod flag;
mod init;
mod lock_order;
mod lockset;
mod mailbox;
mod mutex;
mod origin;
mod pairing;
mod phase;
mod word;
pub mod word_drift;

use trace_formats::{AgentId, Event, Group, ObjectId, ObjectKind, Op, Until};

pub use self::counter::CounterHistory;
pub use self::flag::condition;
pub use self::lock_order::LockOrder;
pub use self::lockset::{Hold, Locksets};
pub use self::origin::Origins;
pub use self::pairing::{Pairing, Slip};
pub use self::phase::{PhaseScopes, is_odd};
use crate::clocks::HappensBefore;
use crate::conclusions::Conclusions;
use crate::draft::{Names, Point};
use crate::fix::Advice;
use crate::races::Races;
use crate::replay::ControlState;

/// An event on an object, at its point in its stream.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub point: Point,
    pub event: Event,
    /// The trace fixes its turn, so what the replay sees here is what happened in the run.
    pub ticketed: bool,
}

/// Whether an operation can be replayed now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// It would go wrong now. Without a ticket it waits until nothing else can run.
    Premature,
    Blocked,
}

/// What the rules work with.
pub struct Context<'a> {
    pub names: Names<'a>,
    pub clocks: HappensBefore,
    pub races: Races<'a>,
    pub conclusions: Conclusions,
    pub locks: LockOrder,
    pub origins: Origins,
    pub pairing: Pairing,
    pub phase_scopes: PhaseScopes,
}

/// Why a wait cannot return in the final state.
#[derive(Debug, Default)]
pub struct Obstacle {
    /// Completes "waits for ...".
    pub expected: String,
    pub found: String,
    /// Who could end the wait, as far as the trace shows.
    pub suppliers: Vec<AgentId>,
    /// What the only supplier has given, such as "3 posts, the last at line 9".
    pub supplied: Option<String>,
    /// The repair of a likely cause.
    pub hint: Option<Advice>,
}

/// One object during a replay.
pub trait Rules {
    fn readiness(&self, agent: AgentId, event: &Event) -> Readiness;

    /// Replays an operation, and says whether that may have ended a wait.
    fn apply(&mut self, operation: &Operation, context: &mut Context) -> bool;

    /// Notes that an agent has exited, and says whether that may have ended a wait.
    fn exit(&mut self, _agent: AgentId, _context: &mut Context) -> bool {
        false
    }

    /// Counts generations of a barrier at which every agent met, straight after one at which they
    /// did too.
    fn pass(&mut self, _generations: u32) {}

    /// Adds what the hardware keeps of a barrier, with no count of generations. No other object is
    /// used in a loop that is folded.
    fn control_state(&self, _state: &mut ControlState) {}

    /// The generation or phase that a barrier has open.
    fn generation(&self) -> u32 {
        0
    }

    /// What holds back a wait that never returned, or nothing if it was about to return.
    fn obstacle(&self, wait: &Operation, context: &mut Context) -> Option<Obstacle>;

    /// Judges the final state. In a `whole` run every agent has exited.
    fn finish(&mut self, _whole: bool, _context: &mut Context) {}

    /// What a semaphore or buffer with several suppliers must tell the next replay.
    fn take_history(&mut self) -> Option<CounterHistory> {
        None
    }
}

/// The rules for an object that starts in `state`, given its history from the previous replay.
pub fn rules(id: ObjectId, state: State, history: Option<CounterHistory>) -> Box<dyn Rules> {
    match state {
        State::Barrier(state) => Box::new(barrier::Barrier::new(id, state)),
        State::Phase(state) => Box::new(phase::PhaseBarrier::new(id, state)),
        State::Counter(state) => Box::new(counter::Counter::new(id, state, history)),
        State::Mailbox(state) => Box::new(mailbox::Mailbox::new(id, state)),
        State::Mutex(state) => Box::new(mutex::Mutex::new(id, state)),
        State::Flag(state) => match state.word {
            Some(word) => Box::new(word::GlobalFlag::new(id, word, state)),
            None => Box::new(flag::Flag::new(state)),
        },
    }
}

/// Whether the operation can change what other agents find on its object.
#[inline]
pub fn changes_state(op: &Op) -> bool {
    !matches!(op, Op::Await | Op::WaitPhase { .. } | Op::Wait { .. })
}

/// Whether it matters in which order this operation and others on its object take effect. Arrivals
/// at a barrier of all its members commute.
#[inline]
pub fn is_a_choice(op: &Op) -> bool {
    changes_state(op) && !matches!(op, Op::Arrive { expected: None } | Op::Meet { expected: None })
}

/// What the hardware keeps of an object.
#[derive(Clone, Debug, Hash)]
pub enum State {
    Barrier(barrier::State),
    Phase(phase::State),
    Counter(counter::State),
    Mailbox(mailbox::State),
    Mutex(mutex::State),
    Flag(flag::State),
}

impl State {
    /// The state at the start of the trace, unless the kind is newer than these rules.
    pub fn new(group: &Group, id: ObjectId) -> Option<Self> {
        Some(match group.objects[id.index()].kind {
            ObjectKind::Barrier { ref members } => {
                Self::Barrier(barrier::State::new(group, members))
            }
            ObjectKind::PhaseBarrier { count } => Self::Phase(phase::State::new(count)),
            ObjectKind::Semaphore { value, max, ceiling } => {
                Self::Counter(counter::State::semaphore(value, max, ceiling))
            }
            ObjectKind::CircularBuffer { pages, start, counter_bits } => {
                Self::Counter(counter::State::buffer(pages, start, counter_bits))
            }
            ObjectKind::Mailbox { capacity } => Self::Mailbox(mailbox::State::new(capacity)),
            ObjectKind::Mutex => Self::Mutex(mutex::State::default()),
            ObjectKind::Flag { value } => {
                Self::Flag(flag::State { value, word: group.objects[id.index()].word })
            }
            _ => return None,
        })
    }

    /// Moves past lost operations: to this generation of a barrier, or this value of a counter.
    pub fn resume_at(&mut self, count: i64) {
        match self {
            Self::Barrier(state) => state.generation = count as u32,
            Self::Phase(state) => state.completed = count as u32,
            Self::Counter(state) => {
                state.initial = count;
                state.value = count;
            }
            Self::Mailbox(state) => state.held = count,
            Self::Mutex(_) | Self::Flag(_) => debug_assert!(false, "it keeps no count"),
        }
    }

    /// Makes a flag's value unknown.
    pub fn forget_value(&mut self) {
        if let Self::Flag(state) = self {
            state.value = None;
        }
    }

    pub fn is_buffer(&self) -> bool {
        matches!(self, Self::Counter(state) if state.ring.is_some())
    }

    /// Whether the operation would return now.
    pub fn allows(&self, agent: AgentId, op: &Op) -> bool {
        match self {
            Self::Barrier(state) => state.allows(agent, op),
            Self::Phase(state) => state.allows(op),
            Self::Counter(state) => state.allows(op),
            Self::Mailbox(state) => state.allows(op),
            Self::Mutex(state) => state.allows(agent, op),
            Self::Flag(state) => state.allows(op),
        }
    }

    /// Whether a reading of a semaphore or flag ends a wait, whatever has happened to the object.
    pub fn is_ended_by(&self, until: Until, seen: u64) -> bool {
        match self {
            _ if until == Until::Any => false,
            Self::Counter(state) => {
                state.ring.is_none() && state.satisfies(until, None, seen as i64)
            }
            _ => flag::satisfies(until, None, seen),
        }
    }

    pub fn step(&mut self, agent: AgentId, op: &Op) {
        match self {
            Self::Barrier(state) => state.step(agent, op),
            Self::Phase(state) => state.step(op),
            Self::Counter(state) => state.step(op),
            Self::Mailbox(state) => state.step(op),
            Self::Mutex(state) => state.step(agent, op),
            Self::Flag(state) => state.step(op),
        }
    }

    pub fn describe(&self, names: Names) -> String {
        match self {
            Self::Barrier(state) => state.describe(),
            Self::Phase(state) => state.describe(),
            Self::Counter(state) => state.describe(),
            Self::Mailbox(state) => state.describe(),
            Self::Mutex(state) => state.describe(names),
            Self::Flag(state) => state.describe(),
        }
    }
}

/// The latest operation of each agent among some.
#[derive(Clone, Debug, Default)]
pub struct Latest(Vec<Point>);

impl Latest {
    #[inline]
    fn note(&mut self, point: Point) {
        match self.0.iter_mut().find(|known| known.agent == point.agent) {
            Some(known) => *known = point,
            None => self.0.push(point),
        }
    }

    fn agents(&self) -> Vec<AgentId> {
        self.0.iter().map(|point| point.agent).collect()
    }

    /// One that does not come before a point with this progress in every schedule.
    #[inline]
    fn first_unordered(&self, progress: &[u32]) -> Option<Point> {
        self.0.iter().find(|point| !point.precedes(progress)).copied()
    }
}
