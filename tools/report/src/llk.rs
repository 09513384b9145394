//! A Tensix finding's repair as calls of the LLK and of tt-metal's kernel API.

use trace_analyzer::{Edit, Finding, Mention, Primitive, Role};
use trace_formats::{Frame, Site};

use crate::stalls::figures::file_name;

/// The instruction that waits for a unit, as help names it.
const STALL: &str = "STALLWAIT on ";

fn line(site: &Site) -> Option<String> {
    let name = |frame: &Frame| format!("{}:{}", file_name(&frame.file), frame.line);
    site.source.first().filter(|frame| frame.line > 0).map(name)
}

fn runs(site: &Site, opcode: &str) -> bool {
    site.text.split_whitespace().next() == Some(opcode)
}

/// What to write in the source. Help that names a call already, as for the NoC, gets nothing.
pub(crate) fn advice(finding: &Finding) -> Option<String> {
    let calls = match finding.fix.edits().last()? {
        Edit::Insert { primitive: Primitive::QueueWait(_), instruction, before, .. } => {
            stall(instruction.as_deref()?.strip_prefix(STALL)?, before.as_ref()?)?
        }
        Edit::Insert { primitive: Primitive::Barrier | Primitive::GroupBarrier, .. }
            if finding.kind.is_race() =>
        {
            handover(finding.sites.get(1)?, finding.sites.first()?)?
        }
        Edit::Insert { primitive: Primitive::ObjectWait, before: Some(site), .. } => {
            format!("`{}` before {}", wait_ahead_of(site)?, line(site)?)
        }
        Edit::Insert { primitive: Primitive::Unlock, after: Some(lock), .. } => {
            format!("`t6_mutex_release()` on every path from {}", line(lock)?)
        }
        Edit::Remove(wait) if finding.sites.first()?.part == Role::Wait => {
            format!("each wait at {} takes one {}", line(wait)?, signal_for(wait)?)
        }
        _ => return None,
    };
    Some(format!("in the source: {calls}"))
}

/// The LLK's posts and gets take the units to wait for.
fn stall(units: &str, before: &Site) -> Option<String> {
    let units = Vec::from_iter(units.split(" | ").map(|unit| format!("p_stall::{unit}")));
    let units = units.join(" | ");
    let line = line(before)?;
    Some(if runs(before, "SEMPOST") {
        format!("make the post at {line} `t6_semaphore_post<{units}>()`")
    } else if runs(before, "SEMGET") {
        format!("make the get at {line} `t6_semaphore_get<{units}>()`")
    } else {
        format!("`TTI_STALLWAIT(p_stall::STALL_THREAD, {units})` before {line}")
    })
}

/// Dest passes from the FPU to the packer and back. The call that gives it up waits for its unit.
fn handover(earlier: &Mention, later: &Mention) -> Option<String> {
    let is_math = |it: &Mention| it.agent_name.contains("(T1)");
    let packs = |it: &Mention| runs(&it.site, "PACR");
    let (give, take) = if is_math(earlier) && packs(later) {
        ("commit()` (`llk_math_dest_section_done`)", "wait()` (`llk_packer_wait_for_math_done`)")
    } else if packs(earlier) && is_math(later) {
        (
            "release()` (`llk_pack_dest_section_done`)",
            "acquire()` (`llk_math_wait_for_dest_available`)",
        )
    } else {
        return None;
    };
    let [after, before] = [line(&earlier.site)?, line(&later.site)?];
    Some(format!("`tile_regs_{give} after {after}, and `tile_regs_{take} before {before}"))
}

fn wait_ahead_of(site: &Site) -> Option<&'static str> {
    let waits = [
        ("SEMPOST", "t6_semaphore_wait_on_max()"),
        ("SEMGET", "t6_semaphore_wait_on_zero()"),
        ("cb_push_back", "cb_reserve_back()"),
        ("cb_pop_front", "cb_wait_front()"),
    ];
    waits.into_iter().find(|(signal, _)| runs(site, signal)).map(|(_, wait)| wait)
}

fn signal_for(wait: &Site) -> Option<&'static str> {
    let signals = [
        ("SEMWAIT", "`t6_semaphore_post()`, or if it waits for room one `t6_semaphore_get()`"),
        ("cb_wait_front", "`cb_push_back()` of as many pages"),
        ("cb_reserve_back", "`cb_pop_front()` of as many pages, once the buffer is full"),
    ];
    signals.into_iter().find(|(opcode, _)| runs(wait, opcode)).map(|(_, signal)| signal)
}
