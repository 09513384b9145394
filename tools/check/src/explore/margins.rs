//! Gives each finding about an operation in flight its slack, and the weakest wait that suffices.

use std::collections::BTreeMap;

use trace_collector::margins::Exposure;
use trace_collector::{Kernel, LaunchOptions};

use crate::run::Checker;
use crate::{Outcome, Reported};

/// How many instructions a report shows on each side of one in a binary.
const NEIGHBOURS: u32 = 2;

/// Each run that shows such findings is made once more.
pub(super) fn add(checker: &Checker, kernel: &Kernel, found: &mut Outcome) {
    let mut runs = BTreeMap::<_, Vec<(&mut Reported, Exposure)>>::new();
    for reported in &mut found.findings {
        add_neighbours(kernel, reported);
        if let Some(exposure) = exposure(reported) {
            let run = (reported.finding.group, reported.schedule.clone(), reported.values.flags());
            runs.entry(run).or_default().push((reported, exposure));
        }
    }
    for ((group, ..), own) in runs {
        let (own, exposures): (Vec<_>, Vec<_>) = own.into_iter().unzip();
        let has_other_values = own[0].values != LaunchOptions::default();
        let relaunched = has_other_values.then(|| kernel.relaunched(&own[0].values));
        let Ok(relaunched) = relaunched.transpose() else { continue };
        let run = checker.options.run(own[0].parsed_schedule());
        let margins = relaunched.as_ref().unwrap_or(kernel).margins(group as u64, &run, &exposures);
        for (reported, margin) in own.into_iter().zip(margins) {
            if let Some(margin) = margin {
                reported.finding.tune(margin.slack, margin.wait, margin.instruction);
            }
        }
    }
}

fn exposure(reported: &Reported) -> Option<Exposure> {
    let finding = &reported.finding;
    let (operation, deadline, distance) = finding.exposure()?;
    let sites = finding.pairs.iter().flat_map(|pair| [&pair.first, &pair.second]);
    let mut accesses = Vec::from_iter(sites.filter_map(|site| site.instruction));
    accesses.sort_unstable();
    accesses.dedup();
    Some(Exposure {
        operation: operation.instruction?,
        deadline: deadline.instruction?,
        distance,
        accesses,
    })
}

fn add_neighbours(kernel: &Kernel, reported: &mut Reported) {
    let sites = reported.finding.sites.iter().map(|mention| &mention.site);
    let own = sites.filter(|site| site.address.is_some()).filter_map(|site| site.instruction);
    let around = own.flat_map(|id| id.saturating_sub(NEIGHBOURS)..=id + NEIGHBOURS);
    reported.neighbours = around.filter_map(|id| kernel.site(id)).collect();
}
