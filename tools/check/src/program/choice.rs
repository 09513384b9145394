//! Which launches of a kernel are checked, and which of their groups.
//!
//! Computing a launch has compared the global footprints of all its groups, and has named those
//! that differ from the rest. So a sample of a launch's groups always has these.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use trace_collector::Groups;
use trace_runtime::{End, Launched};

use crate::Options;
use crate::explore::{RUN_OVERHEAD, spread};

/// A kernel may spend so many budgets on its launches, each of which gets half of what is left.
const BUDGETS: u64 = 64;
/// Launches with the same sizes and parameters that run just as long are checked this often.
const REPEATS: u32 = 2;
/// With more signatures than this, all are forgotten, and their launches are checked again.
const MOST_SIGNATURES: usize = 1 << 12;
/// The telling groups that are checked whatever they cost.
const MOST_TELLING_GROUPS: usize = 32;

/// Why a launch is not checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Skipped {
    NotAskedFor,
    Repeat,
}

/// What one kernel's launches have used up.
#[derive(Debug, Default)]
pub(super) struct Allowance {
    spent: u64,
    /// How often each signature has been checked.
    checks: BTreeMap<u64, u32>,
}

impl Allowance {
    /// The options to check `launch` with.
    pub fn options(&mut self, launch: &Launched, options: &Options) -> Result<Options, Skipped> {
        let code = &launch.code;
        let is_named = options
            .launch
            .kernel
            .as_ref()
            .is_none_or(|it| names(it, &code.name) || *it == code.symbol);
        let file = Path::new(code.file.file_name().unwrap_or_default());
        if !is_named
            || options.shard.is_some_and(|shard| !shard.holds(file))
            || options.launch.launch_number.is_some_and(|it| it.get() as u64 != launch.number)
        {
            return Err(Skipped::NotAskedFor);
        }
        if self.checks.len() > MOST_SIGNATURES {
            self.checks.clear();
        }
        let checks = self.checks.entry(launch.signature).or_default();
        let went_well = launch.end == End::Exited && launch.overruns.is_empty();
        if *checks >= REPEATS && went_well && options.groups == Groups::Sample {
            return Err(Skipped::Repeat);
        }
        *checks += 1;

        let budget = options.budget.unwrap_or(Options::BUDGET);
        let share = budget.saturating_mul(BUDGETS).saturating_sub(self.spent) / 2;
        let mut options = options.clone();
        options.budget = Some(budget.min(share / 16));
        options.skip_global_memory |= !launch.lowered.is_empty();
        let is_affordable =
            launch.compared_groups > 1 || launch.is_glimpsed || !launch.lowered.is_empty();
        let group_cost = RUN_OVERHEAD + 2 * launch.group_steps;
        let chosen = choose_groups(launch, share / group_cost);
        self.spent += chosen.len() as u64 * group_cost + budget.min(share / 16);
        options.groups = match options.groups {
            // Its later groups never ran, so they are surveyed as those of a kernel file are.
            Groups::Sample if launch.end == End::TooLong && is_affordable => Groups::Sample,
            Groups::Sample => Groups::Listed(chosen.into_iter().map(|it| it..=it).collect()),
            Groups::Listed(ranges) => {
                let inside =
                    ranges.into_iter().map(|it| *it.start()..=(launch.groups - 1).min(*it.end()));
                Groups::Listed(inside.filter(|range| !range.is_empty()).collect())
            }
            all => all,
        };
        Ok(options)
    }
}

/// `wanted` is a name, or a pattern such as `gemm*`.
fn names(wanted: &str, name: &str) -> bool {
    wanted == name || glob::Pattern::new(wanted).is_ok_and(|pattern| pattern.matches(name))
}

fn choose_groups(launch: &Launched, affordable: u64) -> BTreeSet<u64> {
    let mut chosen =
        BTreeSet::from_iter(launch.telling_groups.iter().copied().take(MOST_TELLING_GROUPS));
    // Others would only fail in the same way, and each as slowly.
    if launch.end == End::TooLong {
        return chosen.into_iter().chain([0]).take(1).collect();
    }
    chosen.extend([0, launch.groups - 1]);
    let mut rest = spread(launch.groups);
    while (chosen.len() as u64) < affordable
        && let Some(group) = rest.next()
    {
        chosen.insert(group);
    }
    chosen
}
