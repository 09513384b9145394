//! Which objects answer for a finding.

use trace_analyzer::{Action, Finding, Handshake, Role};
use trace_formats::ObjectKind;

/// Whether `finding` counts against `handshake`, which is one of `all`.
pub fn is_blamed(handshake: &Handshake, finding: &Finding, all: &[Handshake]) -> bool {
    // A missing wait has no site, so its race names no object. It falls to the semaphores and
    // mutexes that the two sides share, since one of them was meant to order it.
    let names_none = || !all.iter().any(|other| other.is_named_by(finding));
    handshake.is_named_by(finding)
        || finding.kind.is_race() && joins_both_sides(handshake, finding) && names_none()
}

/// Whether a wait on it is stuck only because of `finding`.
pub fn is_held_up(handshake: &Handshake, finding: &Finding) -> bool {
    let mut waits = finding.sites.iter().filter(|mention| mention.part == Role::Blocked);
    waits.any(|wait| handshake.uses.iter().any(|used| used.site == wait.site))
}

fn joins_both_sides(handshake: &Handshake, race: &Finding) -> bool {
    let accesses = race.sites.iter().filter(|mention| mention.part.is_access());
    let [one, other] = accesses.map(|access| &access.agent_name).collect::<Vec<_>>()[..] else {
        return false;
    };
    let uses = || handshake.uses.iter().filter(|used| !matches!(used.action, Action::Init { .. }));
    // A core may post for its thread, unless the race is between those two.
    let takes_part = |side: &String, opposite: &String| {
        uses().any(|used| {
            used.agent == *side || used.thread.as_ref() == Some(side) && used.agent != *opposite
        })
    };
    !matches!(handshake.kind, ObjectKind::CircularBuffer { .. })
        && one != other
        && takes_part(one, other)
        && takes_part(other, one)
}
