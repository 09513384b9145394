//! The entries that hold a PTX instruction's raw operands. The simulator's code turns them into
//! accesses.

use std::collections::hash_map::Entry::{Occupied, Vacant};

use trace_device::relative_footprint;
use trace_formats::{Access, AgentId, Lanes, Span};
use trace_sim_ptx::{Expander, Touched};

use super::access::RecordedAccess;
use super::entry::{Decoded, Entry};
use super::tables::Tables;

pub fn accesses(
    entry: Entry,
    active: Lanes,
    agent: AgentId,
    tables: &mut Tables,
) -> Decoded<Vec<RecordedAccess>> {
    let [site, number, _] = entry.fields(0);
    let expander = match tables.expanders.entry(number) {
        Occupied(known) => known.into_mut(),
        Vacant(slot) => {
            let listed = tables.run.manifest.instructions.get(number as usize);
            let listed = listed.ok_or_else(|| {
                format!("it names instruction {number}, which the manifest does not list")
            })?;
            slot.insert(Expander::new(listed)?)
        }
    };
    let halves: Vec<u32> = entry.0[1..].iter().flat_map(|&[_, fields @ ..]| fields).collect();
    let values: Vec<u64> = halves
        .as_chunks()
        .0
        .iter()
        .map(|&[low, high]| u64::from(high) << 32 | u64::from(low))
        .collect();
    let seat = tables.ring_ids[agent.index()];
    let accesses = expander.touched(&values, seat.agent, seat.domain)?;
    let site = tables.site(site, entry.kind())?;
    let lane = active.iter().next().ok_or("none of its lanes exists")?;
    let touch = |touched: Touched| {
        let spans: Vec<_> = touched
            .ranges
            .iter()
            .map(|range| Span::new(lane, range.start, range.len().max(1) as u32))
            .collect();
        let (base, footprint) = relative_footprint(&spans);
        let mut access = Access::new(
            site,
            touched.kind,
            tables.memory(touched.memory, touched.domain)?,
            base,
            footprint,
        );
        access.lanes = active;
        access.queue = touched.queue.map(|queue| tables.queue(queue));
        access.async_proxy = touched.async_proxy;
        access.collective = touched.collective;
        Ok(RecordedAccess { access, digests: Vec::new() })
    };
    accesses.into_iter().map(touch).collect()
}
