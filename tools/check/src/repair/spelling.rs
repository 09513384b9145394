//! How PTX and AMDGCN write each synchronisation, and its stronger and weaker forms.

use std::ops::Range;

use trace_analyzer::Primitive;
use trace_formats::Vocabulary;

use super::listing::{Instruction, Listing, number};
use super::mbarriers::CLUSTER_ACQUIRE;
use super::patch::{Change, Sort};

pub const BLOCK_BARRIERS: &[&str] =
    &["bar.sync", "barrier.sync", "bar.cta.sync", "barrier.cta.sync"];
/// The arrival and the wait of each barrier that has two halves.
pub const SPLIT_BARRIERS: [(&str, &str); 2] =
    [("barrier.cluster.arrive", "barrier.cluster.wait"), ("s_barrier_signal", "s_barrier_wait")];
pub const LANE_BARRIER: &str = "bar.warp.sync 0xffffffff";
/// No counter of any target is narrower than four bits.
const MOST_COUNT: i64 = 15;
/// How many of a function's own barriers are tried as the model of a new one.
const MODELS: usize = 2;

/// Each way to write `primitive` at `place`, the likeliest first. `named` is the instruction that
/// the help names, which may lack operands.
pub fn spellings(
    listing: &Listing,
    vocabulary: &Vocabulary,
    primitive: &Primitive,
    named: Option<&str>,
    place: u32,
) -> Vec<Change> {
    let (sort, usual) = match primitive {
        Primitive::QueueWait(_) => (Sort::Wait, &None),
        Primitive::LaneBarrier => (Sort::LaneBarrier, &vocabulary.lane_barrier),
        Primitive::Barrier => (Sort::Barrier, &vocabulary.barrier),
        Primitive::GroupBarrier => (Sort::GroupBarrier, &vocabulary.group_barrier),
        Primitive::ProxyFence => (Sort::Fence, &vocabulary.proxy_fence),
        Primitive::Release | Primitive::Acquire | Primitive::PrivateAcquire | Primitive::Fence => {
            (Sort::Fence, &None)
        }
        _ => return Vec::new(),
    };
    let texts = match named.or(usual.as_deref()) {
        None | Some("tcgen05.commit") => Vec::new(),
        Some("bar.sync") => block_barriers(listing, place),
        Some("bar.warp.sync") => vec![LANE_BARRIER.into()],
        Some(wait @ ("tcgen05.wait::ld" | "tcgen05.wait::st")) => {
            vec![format!("{wait}.sync.aligned")]
        }
        Some(wait) if let Some((queue, _)) = wait.split_once(".wait_group") => {
            let qualifiers = if queue == "wgmma" { ".sync.aligned" } else { "" };
            let wait = format!("{}{qualifiers} 0", wait.trim_end_matches(" 0"));
            // With a commit it is heavier, and has no weaker count that means anything else.
            let committed = format!("{queue}.commit_group{qualifiers}; {wait}");
            return vec![
                Change::insert(place, sort, wait),
                Change::insert(place, Sort::Fence, committed),
            ];
        }
        // The help names the plainest fence, and the others also reach beyond shared memory.
        Some("fence.proxy.async") => {
            vec!["fence.proxy.async.shared::cta".into(), "fence.proxy.async".into()]
        }
        Some(whole) => vec![whole.into()],
    };
    texts.into_iter().map(|text| Change::insert(place, sort, text)).collect()
}

/// Warps with a role of their own meet at a barrier of their own, so the nearest ones come first.
fn block_barriers(listing: &Listing, place: u32) -> Vec<String> {
    let is_model = |it: &Instruction| {
        it.is(BLOCK_BARRIERS) && it.operands.iter().all(|operand| number(operand).is_some())
    };
    let mut models = Vec::from_iter(listing.within(listing.function(place)).filter(is_model));
    models.sort_by_key(|model| model.line.abs_diff(place));
    let mut texts = Vec::new();
    for text in models.iter().map(|it| format!("{} {}", it.opcode, it.operands.join(", "))) {
        if texts.len() < MODELS && !texts.contains(&text) {
            texts.push(text);
        }
    }
    if !texts.iter().any(|text| text.ends_with("sync 0")) {
        texts.push("bar.sync 0".into());
    }
    texts
}

/// The count at the end of a wait, such as `vmcnt(3)` or `s_wait_dscnt 0x3`, and where it stands.
pub fn count_in(wait: &str) -> Option<(Range<usize>, i64)> {
    let end = wait.trim_end_matches(')').len();
    let start = wait[..end].rfind([' ', '\t', '('])? + 1;
    Some((start..end, number(&wait[start..end])?))
}

pub fn with_count(wait: &str, count: i64) -> Option<String> {
    let (place, _) = count_in(wait)?;
    let prefix = if wait[place.clone()].starts_with("0x") { "0x" } else { "" };
    let digits = if prefix.is_empty() { count.to_string() } else { format!("{count:x}") };
    Some(format!("{}{prefix}{digits}{}", &wait[..place.start], &wait[place.end..]))
}

/// The part of `existing` that counts the same queue as the wait `wanted`.
pub fn same_count<'t>(existing: &Instruction<'t>, wanted: &str) -> Option<&'t str> {
    let (opcode, operands) = wanted.split_once(' ')?;
    match operands.split_once('(') {
        _ if existing.opcode != opcode => None,
        Some((counter, _)) => existing.text.split_whitespace().find(|it| it.starts_with(counter)),
        None => Some(existing.text),
    }
}

/// Ever weaker forms of a change.
pub fn weaker(change: &Change) -> Vec<Change> {
    let Some(text) = change.text() else { return Vec::new() };
    match change.sort {
        Sort::Wait | Sort::Tightening => {
            let counts = count_in(text).map_or(0..0, |(_, count)| count + 1..MOST_COUNT + 1);
            counts.filter_map(|it| with_count(text, it)).map(|it| change.with_text(it)).collect()
        }
        Sort::Barrier if text.starts_with("bar") => {
            vec![Change::insert(change.line, Sort::LaneBarrier, LANE_BARRIER)]
        }
        Sort::PhaseWait if text.contains(CLUSTER_ACQUIRE) => {
            vec![change.with_text(text.replace(CLUSTER_ACQUIRE, ""))]
        }
        Sort::Fence if text.ends_with(".gpu") => vec![change.with_text(text.replace("gpu", "cta"))],
        _ => Vec::new(),
    }
}

/// The same instruction with each wider scope.
pub fn widened(instruction: &Instruction) -> Vec<Change> {
    let steps: &[(&str, &[&str])] = match instruction.opcode.split('.').next() {
        Some("membar") => &[("cta", &["gl"])],
        Some("mbarrier") => &[("cta", &["cluster"])],
        Some("fence" | "ld" | "st" | "atom" | "red") => {
            &[("cta", &["cluster", "gpu"]), ("cluster", &["gpu"])]
        }
        _ => &[("sc0", &["sc1"]), ("scope:SCOPE_SE", &["scope:SCOPE_DEV"])],
    };
    let forms = steps.iter().flat_map(|&(old, wider)| wider.iter().map(move |&new| (old, new)));
    forms.filter_map(|(old, new)| with_qualifier(instruction, old, new)).collect()
}

/// The same instruction with one qualifier or modifier in place of another, which may be empty.
pub fn with_qualifier(instruction: &Instruction, old: &str, new: &str) -> Option<Change> {
    let Instruction { line, opcode, text, .. } = *instruction;
    if text.split_whitespace().any(|word| word == old) {
        return Some(Change::replace(line, Sort::Strengthening, old, new));
    }
    let parts = opcode.split('.').map(|part| if part == old { new } else { part });
    let changed = Vec::from_iter(parts.filter(|part| !part.is_empty())).join(".");
    (changed != opcode).then(|| Change::replace(line, Sort::Strengthening, opcode, changed))
}

/// The `s_nop`s that make so many wait states. Older targets take at most 8 in one.
pub fn wait_states(count: u32) -> String {
    let nops = (0..count).step_by(8).map(|done| format!("s_nop {}", (count - done).min(8) - 1));
    Vec::from_iter(nops).join("; ")
}
