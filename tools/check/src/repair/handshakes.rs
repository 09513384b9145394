//! Corrections to the counts, parities and arrivals of PTX's barriers and mbarriers.

use trace_analyzer::{Edit, Kind, Quantity, Role};

use super::flaw::Flaw;
use super::listing::{Instruction, Listing, number};
use super::mbarriers;
use super::patch::{Change, Sort};
use super::spelling::SPLIT_BARRIERS;

const NAMED_BARRIERS: &[&str] = &["bar.", "barrier."];
/// Of more instructions with one count, only the whole run and its halves are changed together.
const SHORT_RUN: usize = 8;

type Choices = Vec<Vec<Change>>;

/// What an edit of a count or a parity comes to.
pub fn advised(listing: &Listing, flaw: Flaw, edit: &Edit) -> Choices {
    match *edit {
        Edit::FlipParity(ref site) => {
            flaw.line(site).map_or_else(Vec::new, |it| flips(listing, it))
        }
        Edit::CorrectCount { quantity: Quantity::Arrivals, change: Some(change), .. } => {
            let corrected = |count| vec![count + change, count - change];
            [named_counts(listing, flaw, corrected), recounted(listing, flaw, INIT, corrected)]
                .concat()
        }
        Edit::CorrectCount { quantity: Quantity::ExpectedBytes, change: Some(change), .. } => {
            let corrected = recounted(listing, flaw, EXPECT, |bytes| vec![bytes + change]);
            [corrected, expectations(listing, flaw, change)].concat()
        }
        _ => Vec::new(),
    }
}

/// What else may mend a handshake that hangs, drifts or runs ahead.
pub fn others(listing: &Listing, flaw: Flaw) -> Choices {
    let kind = flaw.finding.kind;
    if !listing.is_ptx() {
        return Vec::new();
    } else if kind.is_race() {
        return commits(listing, flaw);
    } else if !matches!(kind, Kind::WaitNeverFires | Kind::SplitGeneration | Kind::PostGetDrift) {
        return Vec::new();
    }
    let flipped = flaw.lines().into_iter().flat_map(|line| flips(listing, line)).collect();
    let near = |count| vec![count + 1, count - 1, count * 2, count / 2];
    [
        flipped,
        other_barriers(listing, flaw),
        recounted(listing, flaw, INIT, near),
        recounted(listing, flaw, EXPECT, |bytes| vec![bytes * 2, bytes / 2]),
        uncounted_copies(listing, flaw),
    ]
    .concat()
}

/// A qualifier of the instructions whose last operand is the count.
const INIT: &str = ".init.";
const EXPECT: &str = ".expect_tx.";

fn in_function<'t>(listing: &Listing<'t>, flaw: Flaw) -> Vec<Instruction<'t>> {
    let line = flaw.lines().first().copied();
    line.map_or_else(Vec::new, |line| listing.within(listing.function(line)).collect())
}

fn with_last(instruction: &Instruction, operand: &str) -> String {
    instruction.with_operand(instruction.operands.len() - 1, operand)
}

fn flips(listing: &Listing, line: u32) -> Choices {
    let flip = |wait: Instruction| {
        let parity = *wait.operands.get(2).filter(|_| wait.opcode.contains(".parity"))?;
        Some(vec![match listing.constant(line, parity) {
            Some(value) => Change::rewrite(
                &wait,
                Sort::Correction,
                wait.with_operand(2, &(value ^ 1).to_string()),
            ),
            None if wait.guard.is_some() => return None,
            // The line's own semicolon then ends the last instruction.
            None => {
                let flip = format!("xor.b32 {parity}, {parity}, 1");
                Change::rewrite(&wait, Sort::Correction, format!("{flip}; {}; {flip}", wait.text))
            }
        }])
    };
    listing.on(line).filter_map(flip).collect()
}

/// Gives other counts to mbarriers. The slots of a ring have one count, and stand together.
fn recounted(
    listing: &Listing,
    flaw: Flaw,
    qualifier: &str,
    corrected: impl Fn(i64) -> Vec<i64>,
) -> Choices {
    let counted = |it: Instruction<'_>| {
        let is_meant = it.is(&["mbarrier"]) && it.opcode.contains(qualifier);
        let count = listing.constant(it.line, it.operands.last().filter(|_| is_meant)?)?;
        let counts = corrected(count).into_iter().filter(|&new| new > 0 && new != count);
        let change =
            |new: i64| Change::rewrite(&it, Sort::Correction, with_last(&it, &new.to_string()));
        Some((count, Vec::from_iter(counts.map(change))))
    };
    let all = Vec::from_iter(in_function(listing, flaw).into_iter().filter_map(counted));
    let mut choices = Choices::new();
    for run in all.chunk_by(|a, b| a.0 == b.0) {
        let cuts = (1..run.len()).filter(|&cut| run.len() <= SHORT_RUN || cut == run.len() / 2);
        let parts = cuts.flat_map(|cut| [&run[..cut], &run[cut..]]).chain([run]);
        for part in parts.chain(run.chunks(1).take(SHORT_RUN)) {
            let nth = |index: usize| part.iter().map(|(_, forms)| forms[index].clone()).collect();
            choices.extend((0..run[0].1.len()).map(nth));
        }
    }
    choices
}

fn named_barriers<'t>(listing: &Listing<'t>, flaw: Flaw) -> Vec<Instruction<'t>> {
    let is_named = |it: &Instruction| {
        it.is(NAMED_BARRIERS) && it.operands.first().is_some_and(|id| number(id).is_some())
    };
    listing.within(flaw.lines().into_iter()).filter(is_named).collect()
}

fn named_counts(listing: &Listing, flaw: Flaw, corrected: impl Fn(i64) -> Vec<i64>) -> Choices {
    let mut choices = Choices::new();
    for barrier in named_barriers(listing, flaw) {
        let count = barrier.operands.get(1).and_then(|it| listing.constant(barrier.line, it));
        for new in count.into_iter().flat_map(&corrected).filter(|&new| new > 0) {
            let text = barrier.with_operand(1, &new.to_string());
            choices.push(vec![Change::rewrite(&barrier, Sort::Correction, text)]);
        }
    }
    choices
}

/// Sends the arrivals at a barrier that hangs to another that hangs, or the other way round.
fn other_barriers(listing: &Listing, flaw: Flaw) -> Choices {
    let stuck = named_barriers(listing, flaw);
    let all = in_function(listing, flaw);
    let counted = all.iter().filter(|it| it.is(NAMED_BARRIERS) && it.operands.len() == 2);
    let mut choices = Choices::new();
    for barrier in counted {
        let ids = stuck.iter().map(|it| it.operands[0]).filter(|&id| id != barrier.operands[0]);
        let change = |id| Change::rewrite(barrier, Sort::Correction, barrier.with_operand(0, id));
        choices.extend(ids.map(|id| vec![change(id)]));
    }
    choices
}

/// Has the thread that starts a copy arrive for it first, and expect so many bytes.
fn expectations(listing: &Listing, flaw: Flaw, bytes: i64) -> Choices {
    let expectation = |copy: Instruction| {
        let is_address = |it: &&&str| it.starts_with('[') && it.ends_with(']');
        let barrier = copy.operands.iter().rfind(is_address)?;
        let guard = copy.guard.map(|guard| format!("{guard} ")).unwrap_or_default();
        let text =
            format!("{guard}mbarrier.arrive.expect_tx.shared::cta.b64 _, {barrier}, {bytes}");
        Some(vec![Change::insert(listing.ahead_of(copy.line), Sort::Arrival, text)])
    };
    let all = in_function(listing, flaw).into_iter();
    all.filter(|it| bytes > 0 && it.opcode.contains("complete_tx"))
        .filter_map(expectation)
        .collect()
}

/// Gives its other half to each arrival at a split barrier, or wait, that stands alone in the text.
pub fn other_halves(listing: &Listing, flaw: Flaw) -> Choices {
    let mut choices = Choices::new();
    for (arrive, wait) in SPLIT_BARRIERS {
        let halves = in_function(listing, flaw).into_iter();
        let halves = Vec::from_iter(halves.filter(|it| it.is(&[arrive, wait])));
        for (index, half) in halves.iter().enumerate() {
            let is = |index: usize, opcode| halves.get(index).is_some_and(|it| it.is(&[opcode]));
            let (place, sort, opcode) = match half.is(&[arrive]) {
                true if !is(index + 1, wait) => (listing.behind(half.line), Sort::Await, wait),
                false if !is(index.wrapping_sub(1), arrive) => {
                    (listing.ahead_of(half.line), Sort::Arrival, arrive)
                }
                _ => continue,
            };
            let text = format!("{opcode} {}", half.operands.join(", "));
            choices.push(vec![Change::insert(place, sort, text.trim_end())]);
        }
    }
    choices
}

/// Without `.noinc`, the arrival of a thread's copies does not count towards the phase.
fn uncounted_copies(listing: &Listing, flaw: Flaw) -> Choices {
    const ARRIVE: &str = "cp.async.mbarrier.arrive";
    let all = in_function(listing, flaw).into_iter();
    let uncounted = all.filter(|it| it.is(&[ARRIVE]) && !it.opcode.contains(".noinc"));
    let change = |it: Instruction| {
        Change::replace(it.line, Sort::Correction, ARRIVE, format!("{ARRIVE}.noinc"))
    };
    vec![uncounted.map(change).collect()]
}

/// Makes an arrival that releases the operands of a `tcgen05.mma` wait for that product.
fn commits(listing: &Listing, flaw: Flaw) -> Choices {
    let product = listing.within(flaw.lines().into_iter()).find(|it| it.is(&["tcgen05.mma"]));
    let release = flaw.finding.sites.iter().find(|it| it.part == Role::Barrier);
    let Some((product, line)) = product.zip(release.and_then(|it| flaw.line(&it.site))) else {
        return Vec::new();
    };
    let commit = |arrival: Instruction| {
        let address = arrival
            .operands
            .get(1)
            .filter(|_| arrival.is(&["mbarrier.arrive.s", "mbarrier.arrive.r"]))?;
        let text = mbarriers::commit(&product, address)?;
        Some(vec![Change::rewrite(&arrival, Sort::Correction, text)])
    };
    listing.on(line).filter_map(commit).collect()
}
