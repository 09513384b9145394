//! Finds the first generation at which a barrier pairs the wrong instructions.
//!
//! Arrivals pair by count, so agents may rightly meet from different instructions, as specialised
//! warps do. A *slip* is narrower: two instructions meet each other, although each has had a whole
//! generation to itself before. An agent has then skipped a barrier, or passed one too many.

use trace_formats::{ObjectId, SiteId};

use crate::draft::{Names, Point};
use crate::fix::Advice;
use crate::{Finding, Grade, Kind, Role};

#[derive(Clone, Copy, Debug)]
pub struct Slip {
    pub barrier: ObjectId,
    pub generation: u32,
    /// Two arrivals that disagree: that of the odd one out, and one of the others.
    pub arrivals: [Point; 2],
}

#[derive(Debug)]
pub struct Pairing {
    /// For each site, whether all arrivals of some generation came from it.
    has_met_itself: Vec<bool>,
    pub slip: Option<Slip>,
}

impl Pairing {
    pub fn new(names: Names) -> Self {
        Self { has_met_itself: vec![false; names.group.sites.len()], slip: None }
    }

    /// Takes the sites of a generation's arrivals, and says whether it is the first slip.
    #[inline(always)]
    pub fn slips(&mut self, mut sites: impl ExactSizeIterator<Item = SiteId> + Clone) -> bool {
        let Some(first) = sites.next().filter(|_| sites.len() > 0) else { return false };
        if sites.clone().all(|site| site == first) {
            self.has_met_itself[first.index()] = true;
            return false;
        }
        let has_met_itself = |site: SiteId| self.has_met_itself[site.index()];
        has_met_itself(first) && self.slip.is_none() && sites.all(has_met_itself)
    }

    #[cold]
    pub fn record(&mut self, barrier: ObjectId, generation: u32, arrivals: &[Point]) {
        let company = |one: &&Point| arrivals.iter().filter(|other| other.site == one.site).count();
        let odd = arrivals.iter().min_by_key(company);
        let other = arrivals.iter().find(|other| odd.is_some_and(|odd| odd.site != other.site));
        debug_assert!(other.is_some(), "a slip has two sites");
        self.slip = odd.zip(other).map(|(&odd, &other)| Slip {
            barrier,
            generation,
            arrivals: [odd, other],
        });
    }
}

impl Slip {
    pub fn note(&self, names: Names) -> String {
        let [odd, other] = self.arrivals;
        format!(
            "the pairing of {} first slips in generation {}: {} at {} meets {} at {}",
            names.object(self.barrier),
            self.generation,
            names.agent(odd.agent),
            names.locate(odd.site),
            names.agent(other.agent),
            names.locate(other.site)
        )
    }

    pub fn advice(&self, names: Names) -> Advice {
        Advice::PassBarriersEqually {
            barriers: Box::new(self.arrivals.map(|point| names.site_at(point))),
        }
    }

    /// It is only suspected, since a stagger can be meant. The races that it causes are errors.
    pub fn finding(&self, names: Names) -> Finding {
        let [odd, other] = self.arrivals;
        let label = |point: Point| {
            format!("{} arrives here for generation {}", names.agent(point.agent), self.generation)
        };
        let message = format!(
            "from generation {} on, {} pairs different barriers, and its members pass it unequally \
             often",
            self.generation,
            names.object(self.barrier)
        );
        names
            .draft(Kind::SplitGeneration, Grade::Suspected, message)
            .at(Role::Slip, odd, label(odd))
            .at(Role::Arrive, other, label(other))
            .fix(self.advice(names))
    }
}
