//! Finds the first generation at which a barrier pairs the wrong instructions.
//!
//! Arrivals pair by count, so agents may rightly meet from different instructions, as specialised
//! warps do. A *slip* is narrower: two instructions meet each other, although each has had a whole
//! generation to itself before. An agent has then skipped a barrier, or passed one too many.
//!
//! An [aligned](trace_formats::Site::aligned) barrier may meet no other instruction at all. One
//! that does *diverges*.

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
    pub fault: Fault,
}

/// What is wrong with a generation. At least one of these holds.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub slips: bool,
    pub diverges: bool,
}

#[derive(Debug)]
pub struct Pairing {
    /// For each site, whether all arrivals of some generation came from it.
    has_met_itself: Vec<bool>,
    is_aligned: Vec<bool>,
    pub slip: Option<Slip>,
}

impl Pairing {
    pub fn new(names: Names) -> Self {
        let is_aligned: Vec<_> = names.group.sites.iter().map(|site| site.aligned).collect();
        Self { has_met_itself: vec![false; is_aligned.len()], is_aligned, slip: None }
    }

    /// Takes the sites of a generation's arrivals. Returns its fault, if it is the first with one.
    #[inline(always)]
    pub fn goes_wrong(
        &mut self,
        all: impl ExactSizeIterator<Item = SiteId> + Clone,
    ) -> Option<Fault> {
        let mut others = all.clone();
        let first = others.next().filter(|_| others.len() > 0)?;
        if others.all(|site| site == first) {
            self.has_met_itself[first.index()] = true;
            return None;
        }
        let slips = all.clone().all(|site| self.has_met_itself[site.index()]);
        let diverges = all.clone().any(|site| self.is_aligned[site.index()]);
        (self.slip.is_none() && (slips || diverges)).then_some(Fault { slips, diverges })
    }

    #[cold]
    pub fn record(&mut self, barrier: ObjectId, generation: u32, arrivals: &[Point], fault: Fault) {
        let company = |one: &&Point| arrivals.iter().filter(|other| other.site == one.site).count();
        let odd = arrivals.iter().min_by_key(company);
        let other = arrivals.iter().find(|other| odd.is_some_and(|odd| odd.site != other.site));
        debug_assert!(other.is_some(), "a slip has two sites");
        self.slip = odd.zip(other).map(|(&odd, &other)| Slip {
            barrier,
            generation,
            arrivals: [odd, other],
            fault,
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
        let barriers = Box::new(self.arrivals.map(|point| names.site_at(point)));
        match self.fault.diverges {
            true => Advice::HoistBarrier { barriers },
            false => Advice::PassBarriersEqually { barriers },
        }
    }

    /// Devices pair barriers by count, and working code relies on that. So it is a warning.
    pub fn divergence(&self, names: Names) -> Finding {
        let [odd, other] = self.arrivals;
        let [one, another] = self.arrivals.map(|point| names.agent(point.agent));
        let message = format!(
            "{one} and {another} meet at different barriers, where all threads must run \
             the same one"
        );
        let mut finding = names
            .draft(Kind::BarrierMisuse, Grade::Observed, message)
            .at(Role::Barrier, odd, format!("{one} is here"))
            .at(Role::Elsewhere, other, format!("{another} is here"))
            .note(format!(
                "this is generation {} of {}",
                self.generation,
                names.object(self.barrier)
            ))
            .warning()
            .fix(self.advice(names));
        finding.also_known_as(names.key("site", [other.site]));
        finding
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
