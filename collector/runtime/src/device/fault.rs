//! Writes what launches and copies did wrong as small traces, so that the analyzer makes the
//! findings, and a saved trace makes them again.

use std::num::NonZeroU32;

use rustc_hash::FxHashSet;
use trace_device::DeviceMemory;
use trace_device::compute::{Effect, Footprint, Touch};
use trace_formats::{Access, AccessKind, Agent, AgentId, Event, Group, GroupWriter, Header};
use trace_formats::{Memory, MemoryId, MemoryTrace, Op, Site, SiteId, Span, Window};

use super::history::{Actor, Conflict, Operation};
use crate::Fault;

/// The bytes of a race that its trace holds.
const MOST_BYTES: u64 = 1 << 16;
/// A window starts at a multiple of this.
const LINE_BYTES: u64 = 128;

/// Why two operations may run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Relation {
    Unordered,
    /// The later is a dependent launch of the earlier.
    Dependent,
}

/// A trace with an agent and a site for each of `parts`. It is blamed on the last launch.
fn write(
    parts: &[(&Actor, String, u32)],
    repair: &str,
    memory: Option<Memory>,
    mut record: impl FnMut(&mut GroupWriter, AgentId, SiteId),
) -> Fault {
    let launch = parts.iter().rev().find_map(|(actor, ..)| match actor {
        Actor::Launch(function, number) => Some((function.code.clone(), *number)),
        Actor::Call(_) => None,
    });
    let mut header = Header::new(concat!("trace-runtime ", env!("CARGO_PKG_VERSION")));
    header.vocabulary.host_repair = Some(repair.into());
    header.kernel = launch.as_ref().map(|(code, _)| code.symbol.clone());
    header.file = launch.as_ref().map(|(code, _)| code.file.display().to_string());
    let name = launch.as_ref().map_or("a call".into(), |(_, number)| format!("launch {number}"));
    let mut group = Group::new(name);
    memory.map(|memory| group.add_memory(memory));
    for (index, (actor, name, instruction)) in (0..).zip(parts) {
        let mut agent = Agent::new(name, 1);
        agent.domain = index;
        agent.cluster = index;
        group.add_agent(agent);
        let site = match actor {
            Actor::Launch(function, _) => function.kernel.site(*instruction),
            Actor::Call(_) => None,
        };
        let mut site = site.unwrap_or_else(|| Site::new(actor.to_string()));
        // Lines count in one file.
        site.line
            .take_if(|_| actor.code().map(|it| &it.file) != launch.as_ref().map(|it| &it.0.file));
        group.add_site(site);
    }
    let mut trace = MemoryTrace::new(header);
    let mut writer = GroupWriter::new(&mut trace, group);
    for index in 0..parts.len() as u32 {
        record(&mut writer, AgentId(index), SiteId(index));
        writer.event(AgentId(index), &Event::new(SiteId(index), Op::Exit));
    }
    writer.finish().expect("a trace in memory takes any group");
    Fault { launch, trace }
}

/// There is none for bytes outside every allocation, which are a fault of their own.
pub(super) fn race(
    conflict: &Conflict,
    relation: Relation,
    memory: &DeviceMemory,
) -> Option<Fault> {
    let (allocation, offset) =
        memory.locate(conflict.bytes.start).filter(|(it, at)| *at < it.bytes)?;
    let base = (offset % LINE_BYTES) as u32;
    let bytes = (conflict.bytes.end - conflict.bytes.start).min(MOST_BYTES) as u32;
    let mut window = Memory::new(&*allocation.name, base + bytes);
    window.window = Some(Window::new(offset - u64::from(base), 0));
    let parts = conflict.sides.map(|side| {
        let Operation { actor, place, .. } = side.operation;
        (actor, format!("{actor} in {}", place.stream), side.instruction)
    });
    let repair = match relation {
        Relation::Unordered => {
            "order the two: put them in one stream, have the later one's stream wait for an event \
             that is recorded after the earlier, or synchronise between them. In a graph, add a \
             dependency"
        }
        Relation::Dependent => {
            "in the dependent launch, run `griddepcontrol.wait` \
             (`cudaGridDependencySynchronize()`) before this access"
        }
    };
    Some(write(&parts, repair, Some(window), |writer, agent, site| {
        let reads = conflict.sides[agent.index()].class.effect == Effect::Read;
        let kind = if reads { AccessKind::Read } else { AccessKind::Write };
        let footprint = [Span::new(0, 0, bytes)].into_iter().collect();
        let access = writer.define(agent, Access::new(site, kind, MemoryId(0), base, footprint));
        if reads {
            writer.access(agent, access);
        } else {
            // Stores of equal values have been left out.
            writer.store(agent, access, &[NonZeroU32::new(1 + agent.0)]);
        }
    }))
}

/// A touch that does not lie inside a live allocation.
pub(super) fn stray(actor: &Actor, touch: &Touch, writes: bool, memory: &DeviceMemory) -> Fault {
    let start = touch.bytes.start;
    let freed = memory.locate(start).filter(|(it, _)| it.is_freed).map(|(it, _)| it);
    let (name, offset, size, repair) = match (freed, memory.nearest(start)) {
        (Some(freed), _) => {
            let repair = "free the allocation only after its last use";
            (freed.name.to_string(), (start - freed.start) as i64, 0, repair)
        }
        (None, Some(near)) => {
            let furthest = if start < near.start { start } else { touch.bytes.end - 1 };
            let repair = "keep the access inside the allocation, or allocate more";
            (near.name.to_string(), furthest.wrapping_sub(near.start) as i64, near.bytes, repair)
        }
        (None, None) => {
            let repair = "pass memory that the device can reach: allocated there, managed, \
                          pinned or registered";
            (format!("address {start:#x}"), 0, 0, repair)
        }
    };
    let parts = [(actor, actor.to_string(), touch.instruction)];
    write(&parts, repair, None, |writer, agent, site| {
        let buffer = writer.add_text(&name);
        let overrun = Op::Overrun { buffer, offset, size, element_bytes: 0, write: writes };
        writer.event(agent, &Event::new(site, overrun));
    })
}

/// One fault for each instruction that has left the allocations. The first list has those that a
/// check of the launch cannot find, since they are near none. The second has the others.
pub(crate) fn strays(
    actor: &Actor,
    footprint: &Footprint,
    memory: &DeviceMemory,
) -> (Vec<Fault>, Vec<Fault>) {
    let mut seen = FxHashSet::default();
    let (mut far, mut near) = (Vec::new(), Vec::new());
    for (class, touches) in footprint {
        let is_stray = |it: &&Touch| !is_allocated(it, memory) && !asks_for_service(it);
        for touch in touches.iter().filter(is_stray).filter(|it| seen.insert(it.instruction)) {
            let fault = stray(actor, touch, class.effect != Effect::Read, memory);
            (if memory.nearest(touch.bytes.start).is_some() { &mut near } else { &mut far })
                .push(fault);
        }
    }
    (far, near)
}

/// Whether it is how a HIP kernel begins to print or to allocate.
pub(super) fn asks_for_service(touch: &Touch) -> bool {
    trace_sim_amdgcn::HOST_SERVICES.contains(&touch.bytes.start)
}

/// Registered memory may lie side by side, so a touch can span several allocations.
fn is_allocated(touch: &Touch, memory: &DeviceMemory) -> bool {
    let mut next = touch.bytes.start;
    while let Some((allocation, _)) = memory.locate(next).filter(|(it, at)| *at < it.bytes) {
        next = allocation.addresses().end;
        if next >= touch.bytes.end {
            return true;
        }
    }
    false
}
