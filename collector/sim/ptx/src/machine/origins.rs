//! The loads of shared memory that a warp's registers were computed from. A report names the one
//! behind a wait's barrier or parity, since a race on it explains a wrong wait.

use trace_formats::Origin;

/// The distinct loads and values that a warp remembers. Past that, a site's newest is replaced.
const REMEMBERED: usize = 1 << 8;

/// They are numbered from 1, so that a register can say 0 for none.
#[derive(Default)]
pub(crate) struct Origins(Vec<Origin>);

impl Origins {
    pub fn number(&mut self, origin: Origin) -> u32 {
        let known = self.0.iter().position(|other| *other == origin);
        let replaced = || {
            let is_full = self.0.len() >= REMEMBERED;
            self.0.iter().rposition(|other| is_full && other.site == origin.site)
        };
        let index = known.or_else(replaced).unwrap_or(self.0.len());
        match self.0.get_mut(index) {
            Some(entry) => *entry = origin,
            None => self.0.push(origin),
        }
        index as u32 + 1
    }

    pub fn get(&self, number: u32) -> Option<Origin> {
        self.0.get((number as usize).checked_sub(1)?).copied()
    }
}
