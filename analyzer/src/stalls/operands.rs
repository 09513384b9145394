//! What a group's events add to its timings, which hold no amounts or conditions.
//!
//! A timing takes the operand of its agent's events on that object at its site, or failing those,
//! at any site. Where these events differ, or a profile has none, the operand is not known.

use rustc_hash::{FxHashMap, FxHashSet};
use trace_formats::{AgentId, Event, ObjectId, Op, SiteId, Timing, Until};

use super::Gap;
use super::survey::{Input, Survey};
use crate::cursor::{Cursor, Damage};

/// What a signal does to its object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It changes the value of a semaphore, or the pages or messages that are held.
    Add(i64),
    /// It arrives at a barrier that waits for so many lanes, or for all its members.
    Arrive { expected: Option<u32> },
}

#[derive(Default)]
pub struct Operands {
    effects: Agreed<Effect>,
    conditions: Agreed<Until>,
    /// The value and depth that an object is initialised with; none if there are several.
    pub inits: FxHashMap<ObjectId, Option<(u32, u32)>>,
    /// The objects that somebody signals without a timing.
    pub has_untimed_signals: FxHashSet<ObjectId>,
    /// The phase barriers that wait for copies.
    pub has_copies: FxHashSet<ObjectId>,
    pub exits: FxHashMap<AgentId, SiteId>,
    /// The first cycle for which every ring that lost records has some.
    pub survives_from: Option<u64>,
    /// The first hole in a stream. The stalls there are missing too.
    pub gap: Option<Gap>,
}

/// For an agent, an object and one site or all, the operand that all events there agree on.
struct Agreed<T>(FxHashMap<(AgentId, ObjectId, Option<SiteId>), Option<T>>);

impl<T> Default for Agreed<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Copy + PartialEq> Agreed<T> {
    fn add(&mut self, agent: AgentId, object: ObjectId, site: SiteId, operand: T) {
        for site in [Some(site), None] {
            agree(self.0.entry((agent, object, site)).or_insert(Some(operand)), operand);
        }
    }

    fn get(&self, agent: AgentId, object: ObjectId, site: SiteId) -> Option<T> {
        let at_site = self.0.get(&(agent, object, Some(site)));
        *at_site.or_else(|| self.0.get(&(agent, object, None)))?
    }
}

fn agree<T: PartialEq>(known: &mut Option<T>, another: T) {
    known.take_if(|known| *known != another);
}

impl Operands {
    pub fn of(input: Input, survey: &Survey) -> Self {
        let mut operands = Self::default();
        for agent in (0..input.group.agents.len() as u32).map(AgentId) {
            if let Err(Damage(problem)) = operands.add_stream(input, survey, agent) {
                operands.gap.get_or_insert(Gap::Damaged { problem });
            }
        }
        operands
    }

    pub fn effect(&self, agent: AgentId, object: ObjectId, site: SiteId) -> Option<Effect> {
        self.effects.get(agent, object, site)
    }

    pub fn condition(&self, wait: &Timing, object: ObjectId) -> Option<Until> {
        self.conditions.get(wait.agent, object, wait.site)
    }

    fn add_stream(&mut self, input: Input, survey: &Survey, agent: AgentId) -> Result<(), Damage> {
        let Input { source, index, group } = input;
        let mut cursor = Cursor::new(source, index, group, agent);
        let missing = |reason: &str| Gap::Missing {
            agent: group.agents[agent.index()].name.clone(),
            group: group.name.clone(),
            reason: reason.into(),
        };
        while cursor.refill()? {
            for event in cursor.batch.events() {
                match (event.op, event.object) {
                    (Op::Exit, _) => _ = self.exits.insert(agent, event.site),
                    (Op::Unknown { reason }, _) => {
                        self.gap.get_or_insert_with(|| missing(&group.texts[reason.index()]));
                    }
                    (Op::Lost { .. }, _) => {
                        self.gap.get_or_insert_with(|| missing("records were lost"));
                        let span = survey.lives[agent.index()].span.as_ref();
                        let first = span.map_or(0, |span| span.start);
                        self.survives_from = self.survives_from.max(Some(first));
                    }
                    (_, Some(object)) => self.add_event(survey, agent, object, event),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn add_event(&mut self, survey: &Survey, agent: AgentId, object: ObjectId, event: &Event) {
        let effect = match event.op {
            Op::Post { count } => Effect::Add(count.into()),
            Op::Get { count } => Effect::Add(-i64::from(count)),
            Op::Send => Effect::Add(1),
            Op::Arrive { expected } | Op::Meet { expected } => Effect::Arrive { expected },
            Op::Wait { until, .. } => return self.conditions.add(agent, object, event.site, until),
            Op::Receive => {
                return self.conditions.add(agent, object, event.site, Until::AtLeast(1));
            }
            Op::Init { value, depth } => {
                let init = (value, depth);
                return agree(self.inits.entry(object).or_insert(Some(init)), init);
            }
            Op::Transfer { .. } | Op::Signal { bytes: 1.., .. } => {
                self.has_copies.insert(object);
                return;
            }
            _ => return,
        };
        self.effects.add(agent, object, event.site, effect);
        if matches!(effect, Effect::Add(_)) && !survey.signallers.contains(&(agent, object)) {
            self.has_untimed_signals.insert(object);
        }
    }
}
