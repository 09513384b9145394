//! Drift on a counter in global memory.
//!
//! A ticket counter rightly ends far from where it began, and blocks may rightly draw different
//! numbers of tickets. So a count is judged only once it has done harm: a wait on it never
//! returned, or passed so soon that accesses race.

use std::collections::BTreeMap;

use trace_formats::{ObjectId, ObjectKind};

use super::Context;
use crate::draft::{Names, Point, counted};
use crate::fix::Advice;
use crate::races::Visit;
use crate::{Finding, Grade, Kind, Role};

/// What a count has led to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    Hang,
    EarlyPoll,
}

/// Reports the drift of `flag`, if its history shows any.
pub fn judge(flag: ObjectId, harm: Harm, context: &mut Context) {
    let names = context.names;
    let Some(word) = names.group.objects[flag.index()].word else { return };
    let visits = context.races.global.flags.visits(word);
    let writes: Vec<_> = visits.iter().filter(|visit| visit.is_write).collect();
    let finding = leftover(names, flag, &writes, harm)
        .or_else(|| uneven_share(names, flag, &writes, harm, &context.conclusions.exits));
    if let Some(mut finding) = finding {
        finding.notes.push(match harm {
            Harm::Hang => "this is why a wait on it never returns".into(),
            Harm::EarlyPoll => "so a wait on it passes too soon, and accesses race".into(),
        });
        context.conclusions.add(finding);
    }
}

/// A counter that counts up, and did not start from 0.
fn leftover(names: Names, flag: ObjectId, writes: &[&Visit], harm: Harm) -> Option<Finding> {
    let ObjectKind::Flag { value: Some(start @ 1..) } = names.group.objects[flag.index()].kind
    else {
        return None;
    };
    let first = writes.first()?;
    // One that counts down is meant to start high. A flag that is raised again can only pass early.
    let least = if harm == Harm::Hang { start.saturating_add(1) } else { start };
    first.value.filter(|&value| value >= least)?;
    let counter = names.object(flag);
    let message = format!("{counter} starts at {start}, as if an earlier launch had left it so");
    let label = format!("{} writes it first", names.agent(first.point.agent));
    let draft = names.draft(Kind::PostGetDrift, Grade::Observed, message);
    Some(
        draft
            .at(Role::Post, first.point, label)
            .fix(Advice::ResetCounter { counter: counter.into() }),
    )
}

/// A domain that has counted itself in more often than most, or has ended and done so less often.
fn uneven_share(
    names: Names,
    flag: ObjectId,
    writes: &[&Visit],
    harm: Harm,
    exits: &[Point],
) -> Option<Finding> {
    let signal = writes.last()?.point;
    if writes.iter().any(|write| !names.is_same_code(write.point.site, signal.site)) {
        return None;
    }
    let domain_of = |point: Point| names.group.agents[point.agent.index()].domain;
    let mut counts: BTreeMap<u32, u64> =
        names.group.agents.iter().map(|it| (it.domain, 0)).collect();
    for write in writes {
        *counts.entry(domain_of(write.point)).or_default() += 1;
    }
    let mut sorted: Vec<u64> = counts.values().copied().collect();
    sorted.sort_unstable();
    // Too few writes cannot make a wait pass early, so there the lesser count is the usual one.
    let middle = (sorted.len() - usize::from(harm == Harm::EarlyPoll)) / 2;
    let usual = Some(sorted[middle]).filter(|&usual| usual > 0)?;
    let last_exit = |domain: u32| {
        let members = names.group.agents.iter().filter(|it| it.domain == domain).count();
        let own: Vec<_> = exits.iter().filter(|&&exit| domain_of(exit) == domain).collect();
        own.first().filter(|_| own.len() == members).map(|&&exit| exit)
    };
    let last_write =
        |domain| writes.iter().map(|it| it.point).rfind(|&point| domain_of(point) == domain);
    let (odd, count) = counts.iter().find_map(|(&domain, &count)| match count {
        _ if count > usual => Some((last_write(domain)?, count)),
        _ if count < usual && harm == Harm::Hang => Some((last_exit(domain)?, count)),
        _ => None,
    })?;
    let agent = names.agent(odd.agent);
    let message = format!(
        "{} drifts: the block of {agent} makes {}, where others make {usual}",
        names.object(flag),
        counted(count, "write")
    );
    let mut draft = names.draft(Kind::PostGetDrift, Grade::Observed, message);
    draft = match count > usual {
        true => draft.at(Role::Post, odd, format!("{agent} makes one too many")),
        false => draft.at(Role::Post, signal, "the others count themselves in here").at(
            Role::Exit,
            odd,
            format!("{agent} ends short of them"),
        ),
    };
    Some(draft.fix(Advice::SignalEqually { signal: names.site_at(signal) }))
}
