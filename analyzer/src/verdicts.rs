//! What one replay concludes: findings, predictions that still need a witness, and missing
//! evidence.

use rustc_hash::FxHashMap;
use trace_formats::{AgentId, SiteId};

use crate::draft::{Names, Place};
use crate::objects::State;
use crate::{Finding, Grade, Kind, Severity};

/// For how many executions of one instruction a witness is sought, for one rule.
pub const TRIES: usize = 3;
/// How many findings, predictions and gaps one group keeps. A run past it has failed many times
/// over.
const MOST: usize = 256;

/// A rule, and the instruction that breaks it.
pub type Offence = (&'static str, SiteId);

/// What a witness schedule must reach, with the suspicion's target about to execute.
pub enum Goal {
    /// The target's object is in a state that the function accepts.
    State(Box<dyn Fn(&State) -> bool>),
    /// This other operation has not executed.
    Before(Place),
    /// This other place is reached too.
    Beside(Place),
    /// The target is blocked, and so is every agent that has not exited.
    Deadlock,
}

impl Goal {
    pub fn state(accepts: impl Fn(&State) -> bool + 'static) -> Self {
        Self::State(Box::new(accepts))
    }
}

/// A finding that holds if some schedule reaches its goal.
pub struct Suspicion {
    pub finding: Finding,
    pub target: Place,
    /// How many operations of each agent to run first. It guides the search and does not bind it.
    pub past: Vec<u32>,
    pub goal: Goal,
    /// The test that raised it often fails in correct code, so it is dropped without a witness.
    pub needs_proof: bool,
}

impl Suspicion {
    pub fn new(finding: Finding, target: Place, past: &[u32], goal: Goal) -> Self {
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
pub struct Verdicts {
    pub findings: Vec<Finding>,
    pub suspicions: Vec<Suspicion>,
    pub incomplete: Vec<String>,
    pub exits: Vec<Place>,
    /// A wait that the trace says returned cannot have, in the order that the replay chose.
    pub contradiction: Option<String>,
    /// The replay cannot go on.
    pub has_given_up: bool,
    /// A guard or phase test has failed, so that order from here on is in doubt.
    pub is_in_doubt: bool,
    /// How often each offence has been seen, and its finding.
    offences: FxHashMap<Offence, (usize, Option<usize>)>,
}

impl Verdicts {
    pub fn add(&mut self, finding: Finding) -> Option<usize> {
        self.is_in_doubt |= matches!(finding.kind, Kind::SplitGeneration | Kind::PostGetDrift);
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
            None => return None,
        }
        known.or(Some(self.findings.len() - 1))
    }

    /// Reports an offence. Its later executions only add to the count.
    pub fn report(&mut self, offence: Offence, finding: impl FnOnce() -> Finding) {
        match self.offences.get(&offence) {
            Some(&(_, Some(index))) => self.findings[index].count += 1,
            _ => {
                let index = self.add(finding());
                self.offences.insert(offence, (TRIES, index));
            }
        }
    }

    /// Keeps the first few executions of an offence for the witness search.
    pub fn suspect(&mut self, offence: Offence, suspicion: impl FnOnce() -> Suspicion) {
        let (tries, _) = self.offences.entry(offence).or_default();
        if *tries >= TRIES {
            return;
        }
        *tries += 1;
        let suspicion = suspicion();
        self.is_in_doubt |= !suspicion.needs_proof;
        if self.suspicions.len() < MOST {
            self.suspicions.push(suspicion);
        } else {
            self.lack("there are more failed tests than the analyzer follows up".into());
        }
    }

    pub fn suspect_or_report(
        &mut self,
        happened: bool,
        offence: Offence,
        suspicion: impl FnOnce() -> Suspicion,
    ) {
        if happened {
            self.report(offence, || suspicion().observed_if(true).finding)
        } else {
            self.suspect(offence, suspicion)
        }
    }

    /// Notes missing evidence.
    pub fn lack(&mut self, reason: String) {
        if self.incomplete.len() < MOST && !self.incomplete.contains(&reason) {
            self.incomplete.push(reason);
        }
    }

    pub fn give_up(&mut self, names: Names, agent: AgentId, reason: &str) {
        self.lack(format!("the replay stopped at {}: {reason}", names.agent(agent)));
        self.has_given_up = true;
    }

    pub fn contradiction(&mut self, names: Names, wait: Place) {
        let agent = names.agent(wait.agent);
        let site = names.locate(wait.site);
        self.contradiction.get_or_insert(format!(
            "no order of the recorded events lets the wait of {agent} at {site} return, although it did"
        ));
        self.has_given_up = true;
    }
}
