//! What releases have left on an object, sorted by who may acquire it.

use trace_formats::Scope;

use super::{Clock, ComponentKind, Layout};

/// The clocks of some releases. Writes pass between domains only if both ends have group scope.
#[derive(Clone, Debug, Default)]
pub struct Published {
    /// What every acquirer learns. In a group with one domain, that is everything.
    pub common: Clock,
    /// Releases with group scope.
    wide: Clock,
    /// Releases from each domain.
    local: Vec<(u32, Clock)>,
}

impl Published {
    #[inline]
    pub fn clear(&mut self) {
        self.common.clear();
        self.wide.clear();
        self.local.clear();
    }

    /// Adds a release in a group with several domains.
    pub fn add(&mut self, layout: &Layout, clock: &Clock, domain: u32, scope: Scope) {
        self.common.join_kinds(layout, clock, |kind| kind <= ComponentKind::Reads);
        if scope != Scope::Domain {
            self.wide.join(layout, clock);
        }
        self.local_mut(domain).join(layout, clock);
    }

    pub fn merge(&mut self, layout: &Layout, other: &Self) {
        self.common.join(layout, &other.common);
        self.wide.join(layout, &other.wide);
        for (domain, clock) in &other.local {
            self.local_mut(*domain).join(layout, clock);
        }
    }

    /// Gives `clock` what an acquire from `domain` with `scope` learns.
    #[inline(always)]
    pub fn give(&self, layout: &Layout, clock: &mut Clock, domain: u32, scope: Scope) {
        clock.join(layout, &self.common);
        if !self.local.is_empty() {
            self.give_writes(layout, clock, domain, scope);
        }
    }

    fn give_writes(&self, layout: &Layout, clock: &mut Clock, domain: u32, scope: Scope) {
        if scope != Scope::Domain {
            clock.join(layout, &self.wide);
        }
        if let Some((_, local)) = self.local.iter().find(|(known, _)| *known == domain) {
            clock.join(layout, local);
        }
    }

    fn local_mut(&mut self, domain: u32) -> &mut Clock {
        let index =
            self.local.iter().position(|(known, _)| *known == domain).unwrap_or_else(|| {
                self.local.push((domain, Clock::default()));
                self.local.len() - 1
            });
        &mut self.local[index].1
    }
}
