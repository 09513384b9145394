//! A finding in an edited kernel, with its sites on the lines of the input.

use std::collections::BTreeSet;

use trace_analyzer::{Finding, Kind};
use trace_formats::Site;

use super::patch::Edited;

/// A kind, and the lines of one or two instructions. All races count as one kind.
pub type Key = (Kind, u32, u32);

#[derive(Clone, Copy)]
pub struct Flaw<'a> {
    pub finding: &'a Finding,
    /// The text that it was found in, unless that is the input.
    pub edited: Option<&'a Edited>,
}

impl Flaw<'_> {
    pub fn line(&self, site: &Site) -> Option<u32> {
        match self.edited {
            Some(edited) => edited.origin(site.line?).map(|origin| origin.line),
            None => site.line,
        }
    }

    /// The lines of its sites, in their order.
    pub fn lines(&self) -> Vec<u32> {
        self.finding.sites.iter().filter_map(|mention| self.line(&mention.site)).collect()
    }

    /// What it stands for. Two findings are the same flaw if they share any of this.
    pub fn keys(&self) -> BTreeSet<Key> {
        let Finding { kind, pairs, .. } = self.finding;
        let kind = if kind.is_race() { Kind::WriteAfterRead } else { *kind };
        let line = |site: &Site| self.line(site).unwrap_or(0);
        match self.finding.sites.first() {
            Some(first) if pairs.is_empty() => [(kind, line(&first.site), 0)].into(),
            _ => pairs.iter().map(|pair| (kind, line(&pair.first), line(&pair.second))).collect(),
        }
    }

    /// The lines of all the accesses that it stands for.
    pub fn racing_lines(&self) -> BTreeSet<u32> {
        let sites = self.finding.pairs.iter().flat_map(|pair| [&pair.first, &pair.second]);
        sites.filter_map(|site| self.line(site)).collect()
    }
}
