//! Accesses that pass the end of their memory.

use trace_formats::{Access, AccessKind, AgentId};

use crate::clocks::Moment;
use crate::draft::{Names, Point, counted};
use crate::fix::Advice;
use crate::{Bytes, Finding, Grade, Kind, Role};

/// One size that is too small puts many instructions out of bounds, so a memory gets one finding.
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
    let Some((lane, range)) =
        placed.filter(|(_, range)| range.end > size).max_by_key(|(_, range)| range.end)
    else {
        return;
    };
    let key = names.key("site", [access.site]);
    if let Some(known) = findings
        .iter_mut()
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
    let outside = range.start.max(size)..range.end;
    finding.bytes = Some(Bytes { memory: memory.name.clone(), ranges: vec![outside] });
    findings.push(finding);
}
