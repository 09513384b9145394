//! Most groups of a grid record the very same trace. One that equals the last clean one is clean.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use trace_analyzer::Analysis;
use trace_formats::MemoryTrace;

use super::spool::Spooled;
use crate::run::Checker;

/// The last short trace in which nothing was found and nothing was missing.
#[derive(Default)]
pub(super) struct Precedent(Mutex<Option<Arc<(MemoryTrace, Analysis)>>>);

impl Precedent {
    /// What the analyzer says of `trace`. The plain detector is always asked.
    pub fn analyze(&self, checker: &Checker, trace: &Spooled) -> Analysis {
        let short = match trace {
            Spooled::Short(short) if !checker.options.plain => short,
            _ => return checker.analyze(trace.source(), 1),
        };
        let last = self.0.lock().clone();
        if let Some((_, analysis)) = last.as_deref().filter(|(last, _)| last.is_like(short)) {
            checker.progress.events.fetch_add(analysis.coverage.events, Relaxed);
            return analysis.clone();
        }
        let analysis = checker.analyze(short, 1);
        if analysis.findings.is_empty() && analysis.gaps.is_empty() && analysis.damage.is_empty() {
            *self.0.lock() = Some(Arc::new((short.clone(), analysis.clone())));
        }
        analysis
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Options, Progress};

    /// Every step names its site, so an edit changes only the part of the trace that it is in.
    const CLEAN: &str = "header kernel=first
        group left
        agent wave0..2 lanes=64
        memory lds bytes=1024
        queue loads wait=wait_for_loads
        barrier all_waves
        site here instruction
        text spare unused
        all write lds 256*agent+4*lane:4 value=1 at=here
        all meet all_waves at=here
        all read lds 256*(1-agent)+4*lane:4 queue=loads at=here
        all drain loads at=here
        all done at=here";

    /// A count of groups that no analysis of one group has.
    const MARK: u64 = 77;

    fn parsed(text: &str) -> MemoryTrace {
        trace_formats::text::parse(text).unwrap()
    }

    fn edited(from: &str, to: &str) -> MemoryTrace {
        assert_eq!(CLEAN.matches(from).count(), 1, "{from}");
        parsed(&CLEAN.replace(from, to))
    }

    /// What a precedent says of a trace, and how many events that adds to the progress.
    fn analyze(precedent: &Precedent, options: &Options, trace: &Spooled) -> (Analysis, u64) {
        let progress = Progress::default();
        let analysis = precedent.analyze(&Checker { options, progress: &progress, jobs: 1 }, trace);
        (analysis, progress.events.load(Relaxed))
    }

    /// A precedent that has seen `CLEAN`, and whose copy of the analysis bears the mark.
    fn marked() -> Precedent {
        let mut precedent = Precedent::default();
        let (analysis, _) =
            analyze(&precedent, &Options::default(), &Spooled::Short(parsed(CLEAN)));
        let kept = precedent.0.get_mut().as_mut().unwrap_or_else(|| panic!("{analysis:?}"));
        Arc::get_mut(kept).unwrap().1.coverage.groups = MARK;
        precedent
    }

    fn is_analysed(precedent: &Precedent, trace: MemoryTrace) -> bool {
        analyze(precedent, &Options::default(), &Spooled::Short(trace)).0.coverage.groups != MARK
    }

    #[test]
    fn the_same_trace_of_another_group_is_counted_and_not_analysed() {
        let options = Options::default();
        let trace = Spooled::Short(edited("group left", "group right"));
        let (mut expected, _) = analyze(&Precedent::default(), &options, &trace);
        assert_eq!((expected.coverage.groups, expected.coverage.lane_accesses), (1, 2 * 2 * 64));
        expected.coverage.groups = MARK;
        let events = expected.coverage.events;
        assert_eq!(analyze(&marked(), &options, &trace), (expected, events));
    }

    #[test]
    fn a_trace_that_differs_in_anything_else_is_analysed() {
        for (what, from, to) in [
            ("the header", "kernel=first", "kernel=second"),
            ("an agent", "lanes=64", "lanes=64 independent"),
            ("a memory", "bytes=1024", "bytes=2048"),
            ("a queue", "wait=wait_for_loads", "wait=wait_for_all"),
            ("an object", "barrier all_waves", "barrier all_waves name=other"),
            ("a site", "here instruction", "here other"),
            ("a text", "spare unused", "spare other"),
            ("an address", "256*(1-agent)", "256*agent"),
            ("a size", ":4 queue", ":2 queue"),
            ("a stored value", "value=1", "value=2"),
            ("an event", "drain loads", "drain loads pending=1"),
            ("the tickets", "barrier all_waves", "barrier all_waves ordered"),
            ("the last agent's length", "all done", "wave1 drain loads at=here\nall done"),
        ] {
            assert!(is_analysed(&marked(), edited(from, to)), "{what}");
        }
    }

    #[test]
    fn only_a_clean_trace_takes_the_place_of_the_last() {
        let precedent = marked();
        let racy = edited("all meet all_waves at=here", "");
        let incomplete = edited("all done", "all unknown spare");
        for (trace, expected) in [(racy, [true, false]), (incomplete, [false, true])] {
            let (it, _) = analyze(&precedent, &Options::default(), &Spooled::Short(trace));
            assert_eq!([!it.findings.is_empty(), !it.gaps.is_empty()], expected);
            assert!(!is_analysed(&precedent, parsed(CLEAN)));
        }
        assert!(is_analysed(&precedent, edited("value=1", "value=2")));
        assert!(is_analysed(&precedent, parsed(CLEAN)));
    }

    #[test]
    fn a_long_trace_and_the_plain_detector_take_no_precedent() {
        let long = (Options::default(), Spooled::Long(Box::new(parsed(CLEAN))));
        let plain = (Options { plain: true, ..Options::default() }, Spooled::Short(parsed(CLEAN)));
        for (options, trace) in [long, plain] {
            assert_eq!(analyze(&marked(), &options, &trace).0.coverage.groups, 1);
        }
    }
}
