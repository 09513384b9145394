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
