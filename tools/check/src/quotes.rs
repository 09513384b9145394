//! Quotes source lines from the roots that the user added, and notes the quotes that are withheld.
//!
//! Simulators and the reader of dumps quote from the default roots alone, so a saved trace holds
//! no line from anywhere else.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trace_collector::Sources;
use trace_formats::Site;

use crate::{Options, Outcome};

/// The source files of one input.
pub(crate) struct Quotes<'a> {
    sources: Sources,
    added_roots: &'a [PathBuf],
    withheld: BTreeSet<String>,
}

impl<'a> Quotes<'a> {
    pub fn new(input: &Path, options: &'a Options) -> Self {
        let added_roots = &options.source_roots;
        let sources = Sources::beside(input).and_above().with_roots(added_roots);
        Self { sources, added_roots, withheld: BTreeSet::new() }
    }

    pub fn fill(&mut self, site: &mut Site) {
        for frame in site.source.iter_mut().filter(|frame| frame.text.is_none()) {
            if self.sources.withholds(&frame.file) {
                self.withheld.insert(frame.file.clone());
            } else if !self.added_roots.is_empty() {
                // Unless the user names a root, a saved trace is shown as it was saved.
                frame.text = self.sources.frame(&frame.file, frame.line).text;
            }
        }
    }
}

pub(crate) fn complete(outcome: &mut Outcome, options: &Options) {
    if outcome.findings.is_empty() {
        return;
    }
    let mut quotes = Quotes::new(&outcome.path, options);
    for finding in outcome.findings.iter_mut().map(|reported| &mut reported.finding) {
        for mention in &mut finding.sites {
            quotes.fill(&mut mention.site);
        }
        // Pairs are many and share their sites, so they are copied only if that can add a quote.
        if !options.source_roots.is_empty() {
            let sites = finding.pairs.iter_mut().flat_map(|it| [&mut it.first, &mut it.second]);
            for site in sites.filter(|site| site.source.iter().any(|frame| frame.text.is_none())) {
                quotes.fill(Arc::make_mut(site));
            }
        }
    }
    outcome.withheld = quotes.withheld.into_iter().collect();
}
