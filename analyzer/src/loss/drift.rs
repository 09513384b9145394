//! Balances the tallies of a run in which every agent has exited.

use trace_formats::{ObjectId, ObjectKind};

use super::survey::{Counts, ObjectUse, Survey};
use crate::draft::{Draft, counted, table};
use crate::fix::Advice;
use crate::{Finding, Grade, Kind, Role};

pub fn findings(survey: &Survey) -> Vec<Finding> {
    if !survey.have_all_exited() {
        return Vec::new();
    }
    let judge = |(&id, object)| match survey.kind(id) {
        ObjectKind::Semaphore { .. } => counter(survey, id, object, [Role::Post, Role::Get]),
        ObjectKind::CircularBuffer { .. } => counter(survey, id, object, [Role::Push, Role::Pop]),
        ObjectKind::Mailbox { .. } => counter(survey, id, object, [Role::Post, Role::Get]),
        ObjectKind::PhaseBarrier { .. } => phase_barrier(survey, id, object),
        _ => None,
    };
    survey.objects.iter().filter_map(judge).collect()
}

fn counter(survey: &Survey, id: ObjectId, object: &ObjectUse, roles: [Role; 2]) -> Option<Finding> {
    let totals = survey.totals(object)?;
    let is_mailbox = matches!(survey.kind(id), ObjectKind::Mailbox { .. });
    // A total that only grows, and a page that is never popped, need not balance.
    if totals.surplus() == 0 || totals.taken == 0 && !is_mailbox {
        return None;
    }
    // A tally counts the value of an initialisation as given. With no depth known, one was likely
    // lost, and its value would look like a surplus.
    let may_be_initial_value = survey.depth(id, object).is_none() && totals.surplus() > 0;
    let grade = if may_be_initial_value { Grade::Suspected } else { Grade::Observed };
    let [give, take] = if is_mailbox { ["send", "receive"] } else { roles.map(Role::name) };
    let message = format!(
        "{} does not balance at the end: {}, {}",
        survey.names.object(id),
        counted(totals.given, give),
        counted(totals.taken, take)
    );
    let draft = survey.names.draft(Kind::PostGetDrift, grade, message);
    Some(if totals.surplus() > 0 {
        with_tallies(survey, draft, id, roles[0], |counts| counts.given)?
            .fix(Advice::Balance { surplus: give, lacking: take })
    } else {
        with_tallies(survey, draft, id, roles[1], |counts| counts.taken)?
            .fix(Advice::Balance { surplus: take, lacking: give })
    })
}

fn phase_barrier(survey: &Survey, id: ObjectId, object: &ObjectUse) -> Option<Finding> {
    let count = survey.depth(id, object)?;
    let left = survey.totals(object)?.given.checked_rem(count).filter(|&left| left > 0)?;
    let message = format!(
        "{} ends with a phase half done: {left} of {} in",
        survey.names.object(id),
        counted(count, "arrival")
    );
    let draft = survey.names.draft(Kind::PostGetDrift, Grade::Observed, message);
    Some(
        with_tallies(survey, draft, id, Role::Arrive, |counts| counts.given)?
            .fix(Advice::FinishPhase),
    )
}

/// Points at the agent with the greatest `amount`, and lists every agent's tally.
fn with_tallies<'a>(
    survey: &Survey,
    draft: Draft<'a>,
    id: ObjectId,
    role: Role,
    amount: fn(Counts) -> u32,
) -> Option<Draft<'a>> {
    let names = survey.names;
    let users = &survey.objects[&id].users;
    let (&agent, usage) = users.iter().max_by_key(|(_, usage)| amount(usage.known()))?;
    let is_of_the_surplus =
        |it: &crate::objects::Operation| amount(super::survey::counts_of(&it.event)) > 0;
    let operation = [usage.last, usage.first].into_iter().flatten().find(is_of_the_surplus);
    let point = operation.map(|it| it.point).or(usage.tally).or(usage.last.map(|it| it.point))?;
    let rows: Vec<_> = users
        .iter()
        .map(|(&agent, usage)| {
            let Counts { given, taken } = usage.known();
            [names.agent(agent).into(), format!("gave {given}"), format!("took {taken}")]
        })
        .collect();
    let label = format!("{} makes {} in all", names.agent(agent), amount(usage.known()));
    let draft = draft.at(role, point, label).about(id);
    Some(draft.note("records were lost, so this rests on the tallies:").notes(table(&rows)))
}
