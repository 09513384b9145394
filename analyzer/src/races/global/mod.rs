//! Races in global memory, where order has more states than "before" and "not before".
//!
//! | File | Job |
//! |---|---|
//! | [`shadow`] | Finds the pairs of accesses that share a byte |
//! | [`rule`] | Judges one pair, by PTX's memory model and by what caches do |
//! | [`flags`], [`lines`] | Remember who read and wrote each flag, and who loaded each line |
//! | [`link`] | Finds the synchronisation that was meant to order a pair |
//! | [`log`], [`wording`] | Gather pairs into flaws, and tell them |
//!
//! Which write each poll saw is taken from this run. A lock that is taken in another order may
//! show another race.

mod flags;
mod lines;
mod link;
mod log;
mod rule;
mod shadow;
mod wording;

use std::collections::BTreeSet;
use std::rc::Rc;

use trace_formats::{Event, ObjectId, Strength};

use self::flags::FlagLog;
pub use self::flags::Visit;
use self::lines::Lines;
use self::link::Link;
use self::log::Log;
use self::rule::Judge;
use self::shadow::{Execution, Shadow};
use super::access::PreparedAccess;
use crate::clocks::{HappensBefore, Moment, ReleaseSequence};
use crate::draft::{Names, Point};
use crate::{Abandonment, Finding, Severity};

pub struct GlobalRaces<'a> {
    names: Names<'a>,
    shadow: Shadow,
    pub flags: FlagLog,
    lines: Lines,
    log: Log,
    /// Counts accesses and operations on flags, in the order of the replay.
    steps: u64,
    pub lane_accesses: u64,
}

impl<'a> GlobalRaces<'a> {
    /// A `plain` detector forgets nothing, and judges the other in tests.
    pub fn new(names: Names<'a>, plain: bool) -> Self {
        Self {
            names,
            shadow: Shadow::new(plain),
            flags: FlagLog::new(names.group),
            lines: Lines::default(),
            log: Log::default(),
            steps: 0,
            lane_accesses: 0,
        }
    }

    /// Compares an access with the earlier ones, and records it.
    pub(super) fn access(
        &mut self,
        clocks: &HappensBefore,
        prepared: Rc<PreparedAccess>,
        (epoch, moment): (u32, Moment),
        digests: &[u32],
    ) -> Result<(), Abandonment> {
        self.steps += 1;
        self.lane_accesses += prepared.lane_count(self.names.group);
        let is_strong = prepared.access.strength != Strength::Plain;
        if is_strong && self.names.site(prepared.access.site).polls {
            self.flags.note_poll(&prepared);
        }
        let execution = Rc::new(Execution { prepared, epoch, moment, step: self.steps });
        let judge = Judge { names: self.names, clocks, flags: &self.flags, lines: &self.lines };
        self.shadow.access(&judge, &execution, digests, |clash| self.log.record(&judge, clash))?;
        self.lines.load(self.names.group, &execution);
        Ok(())
    }

    /// Replays a strong read of a flag in global memory.
    pub fn read_flag(
        &mut self,
        clocks: &mut HappensBefore,
        point: Point,
        event: &Event,
        word: &ReleaseSequence,
    ) {
        self.steps += 1;
        clocks.read_word(point.agent, event, word);
        self.lines.poll(clocks.state(point.agent).place.domain, word.executed());
        self.flags.read(self.names.group, point, event, self.steps);
    }

    /// Replays a store or an update of a flag in global memory.
    pub fn write_flag(
        &mut self,
        clocks: &mut HappensBefore,
        point: Point,
        event: &Event,
        word: &mut ReleaseSequence,
    ) {
        self.steps += 1;
        let releases = clocks.releases_of(point.agent, event);
        self.flags.write(self.names.group, clocks, point, event, &releases, self.steps);
        clocks.write_word(point.agent, event, releases, word);
    }

    /// The findings, and the flags on which a poll passed too soon for a race that is an error.
    pub fn findings(&mut self) -> (Vec<Finding>, BTreeSet<ObjectId>) {
        let mut findings = Vec::new();
        let mut early_flags = BTreeSet::new();
        for flaw in std::mem::take(&mut self.log).into_flaws(self.names.group, &self.flags) {
            let finding = wording::finding(self.names, &flaw);
            if let Link::EarlyPoll(poll, _) = flaw.example.link
                && finding.severity == Severity::Error
            {
                early_flags.insert(poll.flag);
            }
            crate::merge(&mut findings, [finding]);
        }
        (findings, early_flags)
    }
}
