//! What one replay concludes: findings, predictions that still need a witness, and missing
//! evidence.

use rustc_hash::FxHashMap;
use trace_formats::{AgentId, SiteId};

use crate::draft::{Names, Point};
use crate::objects::State;
use crate::{Abandonment, Finding, Gap, Grade, Kind, Severity};

/// For how many executions of one instruction a witness is sought, for one rule.
pub const TRIES: usize = 3;
/// How many findings, predictions and gaps one group keeps. A run past it has failed many times
/// over.
const MOST: usize = 256;

/// A rule, and the instruction that breaks it.
pub type Violation = (&'static str, SiteId);

/// What a witness schedule must reach, with the prediction's target about to execute.
pub enum Goal {
    /// The target's object is in a state that the function accepts.
    State(Box<dyn Fn(&State) -> bool>),
    /// This other operation has not executed.
    Before(Point),
    /// This other point is reached too.
    Beside(Point),
    /// The target is blocked, and so is every agent that has not exited.
    Deadlock,
}

impl Goal {
    pub fn state(accepts: impl Fn(&State) -> bool + 'static) -> Self {
        Self::State(Box::new(accepts))
    }
}

/// A finding that holds if some schedule reaches its goal.
pub struct Prediction {
    pub finding: Finding,
    pub target: Point,
    /// How many operations of each agent to run first. It guides the search and does not bind it.
    pub past: Vec<u32>,
    pub goal: Goal,
    /// The test that raised it often fails in correct code, so it is dropped without a witness.
    pub needs_proof: bool,
}

impl Prediction {
    pub fn new(finding: Finding, target: Point, past: &[u32], goal: Goal) -> Self {
        Self { finding, target, past: past.into(), goal, needs_proof: false }
    }

    pub fn only_if_proved(self) -> Self {
        Self { needs_proof: true, ..self }
    }

    /// Marks it as having happened in this run, so that it needs no witness.
    pub fn observed_if(mut self, happened: bool) -> Self {
        if happened {
            self.finding.grade = Grade::Observed;
            self.finding.severity = Severity::Error;
        }
        self
    }
}

#[derive(Default)]
pub struct Conclusions {
    pub findings: Vec<Finding>,
    pub predictions: Vec<Prediction>,
    pub gaps: Vec<Gap>,
    pub exits: Vec<Point>,
    /// A wait that the trace says returned cannot have, in the order that the replay chose.
    pub contradiction: Option<Gap>,
    /// The replay cannot go on.
    pub has_given_up: bool,
    /// A protocol test has failed, so that order from here on is uncertain.
    pub is_order_uncertain: bool,
    /// The operation being replayed may depend on lost records, so nothing is concluded from it.
    pub is_muted: bool,
    /// How often each violation has been seen, and its finding.
    violations: FxHashMap<Violation, (usize, Option<usize>)>,
}

impl Conclusions {
    pub fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.predictions.is_empty() && self.gaps.is_empty()
    }

    pub fn add(&mut self, finding: Finding) -> Option<usize> {
        if self.is_muted {
            return None;
        }
        self.is_order_uncertain |=
            matches!(finding.kind, Kind::SplitGeneration | Kind::PostGetDrift);
        let known = self
            .findings
            .iter()
            .position(|known| known.is_same_flaw(&finding) && known.severity <= finding.severity);
        let fits = self.findings.len() < MOST
            || self.findings.iter().all(|known| known.severity > finding.severity);
        match known {
            Some(index) => {
                self.findings[index].count += 1;
                finding
                    .identities
                    .iter()
                    .for_each(|&identity| self.findings[index].also_known_as(identity));
            }
            None if fits => self.findings.push(finding),
            None => {
                // The flaw is left out, so a finding that stays must say that there are more.
                let standing =
                    self.findings.iter_mut().filter(|known| known.severity <= finding.severity);
                standing.last()?.overflowed = true;
                return None;
            }
        }
        known.or(Some(self.findings.len() - 1))
    }

    /// Reports a violation. Its later executions only add to the count.
    pub fn report(&mut self, violation: Violation, finding: impl FnOnce() -> Finding) {
        match self.violations.get(&violation) {
            _ if self.is_muted => {}
            Some(&(_, Some(index))) => self.findings[index].count += 1,
            _ => {
                let index = self.add(finding());
                self.violations.insert(violation, (TRIES, index));
            }
        }
    }

    /// Keeps the first few executions of a violation for the witness search.
    pub fn predict(&mut self, violation: Violation, prediction: impl FnOnce() -> Prediction) {
        let (tries, _) = self.violations.entry(violation).or_default();
        if *tries >= TRIES || self.is_muted {
            return;
        }
        *tries += 1;
        let prediction = prediction();
        self.is_order_uncertain |= !prediction.needs_proof;
        if self.predictions.len() < MOST {
            self.predictions.push(prediction);
        } else {
            self.add_gap(Gap::TooManyPredictions);
        }
    }

    pub fn predict_or_report(
        &mut self,
        happened: bool,
        violation: Violation,
        prediction: impl FnOnce() -> Prediction,
    ) {
        if happened {
            self.report(violation, || prediction().observed_if(true).finding)
        } else {
            self.predict(violation, prediction)
        }
    }

    /// Notes missing evidence.
    pub fn add_gap(&mut self, gap: Gap) {
        if self.gaps.len() < MOST && !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
    }

    pub fn give_up(&mut self, names: Names, agent: AgentId, cause: Abandonment) {
        self.add_gap(Gap::Abandoned { agent: names.agent(agent).into(), cause });
        self.has_given_up = true;
    }

    pub fn contradiction(&mut self, names: Names, wait: Point) {
        let agent = names.agent(wait.agent).into();
        self.contradiction.get_or_insert(Gap::Contradiction { agent, site: names.site_at(wait) });
        self.has_given_up = true;
    }
}
