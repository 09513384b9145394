//! Who would end the waits of a hang, read from the code of a PTX kernel.
//!
//! A trace shows only who has signalled an mbarrier. Where nobody has, the text still shows the
//! instruction that would, and which of the stuck waits lies ahead of it.

use std::collections::{BTreeSet, VecDeque};

use trace_analyzer::{Finding, Kind, Mention, Role};

use super::listing::{Instruction, Listing};
use super::mbarriers::Mbarriers;
use super::registers::Registers;

/// A sentence for each wait at fault whose signal another stuck wait holds back.
pub fn describe(listing: &Listing, finding: &Finding) -> Vec<String> {
    let line_of = |mention: &Mention| mention.site.line;
    let first = finding.sites.first().and_then(line_of);
    let Some(first) = first.filter(|_| finding.kind == Kind::WaitNeverFires && listing.is_ptx())
    else {
        return Vec::new();
    };
    let registers = Registers::new(listing, first);
    let racing = BTreeSet::new();
    let mbarriers = Mbarriers::new(listing, &registers, &[], &racing);
    let stuck = finding.sites.iter().filter_map(|it| Some((it, line_of(it)?)));
    let stuck = stuck.filter(|&(_, line)| !mbarriers.signals_for(line).is_empty());
    let stuck = Vec::from_iter(stuck.map(|(it, line)| (it, line, reached_from(listing, line))));
    let mut sentences = Vec::new();
    let mut producers = BTreeSet::new();
    for &(_, line, _) in stuck.iter().filter(|(it, ..)| it.part == Role::Wait) {
        let signals = mbarriers.signals_for(line);
        let holders = stuck.iter().filter(|(_, other, _)| *other != line);
        let nearest = holders.filter_map(|(holder, wait, reached)| {
            let distance = reached.iter().position(|it| signals.contains(it))?;
            Some((distance, holder, wait, reached))
        });
        let Some((distance, holder, wait, reached)) = nearest.min_by_key(|it| it.0) else {
            continue;
        };
        sentences.push(format!(
            "line {} would signal what line {line} waits for, but {} is held ahead of it, on line \
             {wait}",
            reached[distance], holder.agent_name
        ));
        if listing.within(reached.iter().copied()).find_map(|it| fills(&it)) == Some(true) {
            producers.insert(wait);
        }
    }
    // In a cycle each holds the other back. Only a producer may start with no signal.
    if let ([producer], 2..) = (&Vec::from_iter(producers)[..], sentences.len()) {
        sentences.push(format!("the side that waits on line {producer} is the one that writes"));
    }
    sentences
}

/// Whether it writes shared or tensor memory, if it is an access to them.
fn fills(instruction: &Instruction) -> Option<bool> {
    let is_copy = instruction.is(&["cp.async.c"]) || instruction.opcode.contains("complete_tx");
    if is_copy || instruction.is(&["st.shared", "stmatrix", "tcgen05.st"]) {
        return Some(true);
    }
    instruction.is(&["ld.shared", "ldmatrix", "wgmma.mma", "tcgen05.ld"]).then_some(false)
}

/// The lines that may run after `start`, the nearest first. A path ends where Triton hands out the
/// next roles.
fn reached_from(listing: &Listing, start: u32) -> Vec<u32> {
    let function = listing.function(start);
    let mut seen = BTreeSet::from([start]);
    let mut queue = VecDeque::from([start]);
    let mut reached = Vec::new();
    while let Some(line) = queue.pop_front() {
        reached.push(line);
        let ends = |it: Instruction| {
            it.guard.is_none() && it.is(&["bra", "brx", "ret", "exit", "barrier.sync"])
        };
        let next = (!listing.on(line).any(ends)).then_some(line + 1);
        let branches = listing.on(line).filter(|it| it.is(&["bra"]));
        let targets = branches.filter_map(|it| listing.label(it.operands.first()?, line));
        queue.extend(targets.chain(next).filter(|it| function.contains(it) && seen.insert(*it)));
    }
    reached
}
