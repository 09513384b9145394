//! The payload of a timings chunk: columns, with each begin counted from its agent's previous end.

use super::events::unknown;
use super::wire::{Column, Cursor, Decoded, put, put_column, unzigzag, zigzag};
use crate::{Activity, AgentId, ObjectId, QueueId, SiteId, Timing, limits};

/// In the activity column, an interval that never ended.
const UNENDED: u32 = 0x80;

fn code_and_target(activity: Activity) -> (u32, u32) {
    match activity {
        Activity::Run => (0, 0),
        Activity::Wait(object) => (1, object.0),
        Activity::Signal(object) => (2, object.0),
        Activity::Meet(object) => (3, object.0),
        Activity::Drain(queue) => (4, queue.0),
        Activity::Stall => (5, 0),
        Activity::Zone => (6, 0),
        Activity::Total { count } => (7, count),
        Activity::ClockStep => (8, 0),
    }
}

fn activity(code: u32, target: u32) -> Decoded<Activity> {
    Ok(match code {
        0 => Activity::Run,
        1 => Activity::Wait(ObjectId(target)),
        2 => Activity::Signal(ObjectId(target)),
        3 => Activity::Meet(ObjectId(target)),
        4 => Activity::Drain(QueueId(target)),
        5 => Activity::Stall,
        6 => Activity::Zone,
        7 => Activity::Total { count: target },
        8 => Activity::ClockStep,
        _ => return Err(unknown("activity", code)),
    })
}

fn previous_end(ends: &mut [u64], agent: AgentId) -> Decoded<&mut u64> {
    ends.get_mut(agent.index()).ok_or_else(|| format!("agent {} is not declared", agent.0))
}

pub fn encode(timings: &[Timing], out: &mut Vec<u8>) -> Result<(), String> {
    let code =
        |timing: &Timing| code_and_target(timing.activity).0 | timing.cycles.map_or(UNENDED, |_| 0);
    put(out, timings.len() as u64);
    put_column(out, timings.iter().map(|timing| timing.agent.0));
    put_column(out, timings.iter().map(|timing| timing.site.0));
    put_column(out, timings.iter().map(code));
    put_column(out, timings.iter().map(|timing| code_and_target(timing.activity).1));
    timings.iter().filter_map(|timing| timing.cycles).for_each(|cycles| put(out, cycles));
    let mut ends = [0; limits::AGENTS];
    for timing in timings {
        let end = previous_end(&mut ends, timing.agent)?;
        put(out, zigzag(timing.begin.wrapping_sub(*end) as i64));
        *end = timing.begin.wrapping_add(timing.cycles.unwrap_or(0));
    }
    Ok(())
}

pub fn decode(payload: &[u8], timings: &mut Vec<Timing>) -> Decoded<()> {
    let mut payload = Cursor(payload);
    let count = payload.count("timings", limits::CHUNK_ENTRIES)?;
    let mut column = || payload.column(count).map(Column::to_numbers);
    let [agents, sites, codes, targets] = [column()?, column()?, column()?, column()?];
    timings.clear();
    for (((agent, site), code), target) in agents.into_iter().zip(sites).zip(codes).zip(targets) {
        let cycles = (code & UNENDED == 0).then(|| payload.number()).transpose()?;
        let activity = activity(code & !UNENDED, target)?;
        timings.push(Timing::new(AgentId(agent), SiteId(site), activity, 0, cycles));
    }
    let mut ends = [0; limits::AGENTS];
    for timing in timings {
        let end = previous_end(&mut ends, timing.agent)?;
        timing.begin = end.wrapping_add_signed(unzigzag(payload.number()?));
        *end = timing.begin.wrapping_add(timing.cycles.unwrap_or(0));
    }
    Ok(())
}
