//! Who ends a wait on a semaphore, buffer, mailbox, mutex or flag.
//!
//! Where the object's value can be followed, it is the signal that made the wait's condition true,
//! and a wait whose condition held all along has none. Elsewhere it is the last signal by another
//! agent that could have helped.

use std::rc::Rc;

use trace_formats::{AgentId, ObjectKind, Timing, Until};

use super::{Release, Sent};

/// Each signal is tested against every condition. Later ones are treated as not known.
const MOST_CONDITIONS: usize = 64;

#[derive(Default)]
pub struct Counter {
    /// None if it is not followed.
    level: Option<Level>,
    conditions: Vec<Condition>,
    /// Among the signals that may have raised the value.
    rising: Latest,
    /// Among those that may have lowered it.
    falling: Latest,
}

#[derive(Clone, Copy)]
struct Level {
    value: i64,
    ceiling: i64,
    depth: Option<u32>,
    /// A return takes one, as from a mailbox.
    is_consumed: bool,
}

struct Condition {
    until: Until,
    /// The last signal that turned it true.
    made_true: Option<Rc<Sent>>,
}

/// The last signal, and the last by any other agent.
#[derive(Default)]
struct Latest {
    last: Option<Rc<Sent>>,
    other: Option<Rc<Sent>>,
}

impl Latest {
    fn add(&mut self, sent: &Rc<Sent>) {
        let previous = self.last.replace(sent.clone());
        if let Some(previous) = previous.filter(|it| it.signal.agent != sent.signal.agent) {
            self.other = Some(previous);
        }
    }

    fn not_by(&self, agent: AgentId) -> Option<&Rc<Sent>> {
        self.last.iter().chain(&self.other).find(|sent| sent.signal.agent != agent)
    }
}

impl Level {
    /// Whether the value ends a wait, if the condition tells.
    fn satisfies(self, until: Until) -> Option<bool> {
        let value = u64::try_from(self.value).ok()?;
        match until {
            // These stand for a poll for an unknown amount.
            Until::AtLeast(0) | Until::Room(0) => None,
            Until::AtLeast(least) => Some(value >= least),
            Until::AtMost(most) => Some(value <= most),
            Until::Equal(wanted) => Some(value == wanted),
            Until::Not(unwanted) => Some(value != unwanted),
            Until::Room(room) => Some(value + u64::from(room) <= self.depth?.into()),
            _ => None,
        }
    }

    fn changed(self, change: i64) -> Self {
        Self { value: self.value.saturating_add(change).clamp(0, self.ceiling), ..self }
    }
}

impl Counter {
    /// Follows the value from the declared one, or from `init` if the trace initialises the object.
    pub fn following(kind: &ObjectKind, init: Option<Option<(u32, u32)>>) -> Self {
        let empty = Level { value: 0, ceiling: i64::MAX, depth: None, is_consumed: false };
        let level = match (kind, init) {
            // Initialisations have no timings, so several cannot be placed.
            (_, Some(None)) => None,
            (&ObjectKind::Semaphore { value, max, ceiling }, _) => {
                let init = init.flatten();
                let value = init.map_or(value, |(value, _)| value).into();
                let depth = init.map(|(_, depth)| depth).or(max);
                Some(Level { value, ceiling: ceiling.into(), depth, ..empty })
            }
            (&ObjectKind::CircularBuffer { pages, .. }, _) => {
                Some(Level { depth: init.flatten().map(|(_, depth)| depth).or(pages), ..empty })
            }
            (ObjectKind::Mailbox { .. }, _) => Some(Level { is_consumed: true, ..empty }),
            _ => None,
        };
        Self { level, ..Self::default() }
    }

    /// Starts to note which signals make a condition true.
    pub fn watch(&mut self, until: Until) {
        let is_new = self.conditions.iter().all(|condition| condition.until != until);
        if is_new && self.conditions.len() < MOST_CONDITIONS {
            self.conditions.push(Condition { until, made_true: None });
        }
    }

    pub fn signal(&mut self, sent: &Rc<Sent>, change: Option<i64>) {
        if change.is_none_or(|change| change > 0) {
            self.rising.add(sent);
        }
        if change.is_none_or(|change| change < 0) {
            self.falling.add(sent);
        }
        let before = self.level;
        self.level = before.zip(change).map(|(level, change)| level.changed(change));
        let Some((before, after)) = before.zip(self.level) else { return };
        for Condition { until, made_true } in &mut self.conditions {
            if before.satisfies(*until) == Some(false) && after.satisfies(*until) == Some(true) {
                *made_true = Some(sent.clone());
            }
        }
    }

    pub fn leave(&mut self, wait: &Timing, until: Option<Until>) -> Option<Release> {
        let release = self.ender(wait, until).map(Release::at_once);
        if let Some(level) = self.level.as_mut().filter(|level| level.is_consumed) {
            *level = level.changed(-1);
        }
        release
    }

    fn ender(&self, wait: &Timing, until: Option<Until>) -> Option<&Rc<Sent>> {
        let condition = self.conditions.iter().find(|condition| Some(condition.until) == until);
        if let Some((level, condition)) = self.level.zip(condition) {
            let made_true = condition.made_true.as_ref().filter(|it| it.signal.cycle >= wait.begin);
            // Else the value is off. A mailbox's may always be, since a receive that passes at once
            // needs no timing.
            let held_all_along =
                level.satisfies(condition.until) == Some(true) && !level.is_consumed;
            if made_true.is_some() || held_all_along {
                return made_true;
            }
        }
        // The waiter's own signals go the other way.
        let rising = self.rising.not_by(wait.agent);
        let falling = self.falling.not_by(wait.agent);
        match until {
            Some(Until::AtLeast(_)) => rising,
            Some(Until::AtMost(_) | Until::Room(_)) => falling,
            _ => rising.into_iter().chain(falling).max_by_key(|sent| sent.signal.cycle),
        }
    }
}
