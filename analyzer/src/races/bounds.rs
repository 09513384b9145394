//! Accesses that pass the end of their memory.

use std::ops::Range;

use trace_formats::{Access, AccessKind, AgentId};

use crate::clocks::Moment;
use crate::draft::{Names, Point, counted};
use crate::fix::Advice;
use crate::{Bytes, Finding, Grade, Kind, Role, Severity};

/// One size that is too small puts many instructions out of bounds, so a memory gets one error.
/// Reads that are meant to return 0 get one warning.
pub fn check(
    names: Names,
    agent: AgentId,
    moment: Moment,
    access: &Access,
    findings: &mut Vec<Finding>,
) {
    let memory = &names.group.memories[access.memory.index()];
    let size = u64::from(memory.bytes);
    let placed = access.footprint.spans().iter().map(|span| {
        let start = u64::from(access.base.wrapping_add(span.offset));
        (span.lane, start..start + u64::from(span.bytes))
    });
    let zeros_from = memory.reads_zero_from.filter(|_| access.kind == AccessKind::Read);
    let is_meant = |range: &Range<u64>| {
        // An address just below 2^32 is a small negative index, and no choice.
        zeros_from
            .is_some_and(|from| (from.into()..(1 << 32) - u64::from(from)).contains(&range.start))
    };
    let outside = placed.filter(|(_, range)| range.end > size);
    let Some((lane, range)) = outside.max_by_key(|(_, range)| (!is_meant(range), range.end)) else {
        return;
    };
    let severity = if is_meant(&range) { Severity::Warning } else { Severity::Error };
    let key = names.key("site", [access.site]);
    if let Some(known) = findings
        .iter_mut()
        .filter(|known| known.severity == severity)
        .find(|known| known.bytes.as_ref().is_some_and(|bytes| bytes.memory == memory.name))
    {
        known.count += 1;
        known.also_known_as(key);
        return;
    }
    let role = if access.kind == AccessKind::Read { Role::Read } else { Role::Write };
    let verb = format!("{}s", role.name());
    let message = format!(
        "{} {verb} past the end of {}, which has {}",
        names.agent(agent),
        memory.name,
        counted(size, "byte")
    );
    let point = Point { agent, site: access.site, position: moment.position };
    let label = format!("lane {lane} {verb} {:#x}..{:#x}", range.start, range.end);
    let mut finding = names
        .draft(Kind::OutOfBounds, Grade::Observed, message)
        .at(role, point, label)
        .fix(Advice::BoundIndex { memory: memory.name.clone(), size, needed: range.end });
    if severity == Severity::Warning {
        finding.severity = severity;
        finding.notes.push("a read this far out returns 0, which may be what is wanted".into());
    }
    let outside = range.start.max(size)..range.end;
    finding.bytes = Some(Bytes::new(&memory.name, vec![outside]));
    findings.push(finding);
}
