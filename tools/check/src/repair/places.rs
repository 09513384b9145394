//! Where between two instructions a synchronisation may go.

use std::collections::BTreeSet;

use super::listing::{Instruction, Listing};
use super::spelling::BLOCK_BARRIERS;

/// How many ends of basic blocks are taken on each side, and how many ends of runs of accesses.
const NEAREST: usize = 8;

/// The places that may lie between the lines `after` and `before` as the kernel runs, the likeliest
/// first. `racing` has the lines of all the accesses that must be kept apart.
pub fn between(
    listing: &Listing,
    after: Option<u32>,
    before: Option<u32>,
    racing: &BTreeSet<u32>,
) -> Vec<u32> {
    let Some(any) = before.or(after) else { return Vec::new() };
    let function = listing.function(any);
    // Where `before` stands first, a loop or a jump leads back to it.
    let (first, last) = match (after, before) {
        (Some(after), Some(before)) if after < before => (after + 1, before - 1),
        _ => (*function.start(), *function.end()),
    };
    let mut places = Vec::from_iter(before.map(|line| listing.ahead_of(line)));
    let runs = ends_of_runs(listing, racing, any);
    places.extend(runs.iter().take(2));
    places.extend(after.map(|line| listing.behind(line)));
    let upward = before.into_iter().flat_map(|before| (first..before).rev());
    let downward = after.into_iter().flat_map(|after| after + 1..=last);
    let upward = Vec::from_iter(upward.flat_map(|it| around(listing, it)).take(NEAREST));
    let downward = Vec::from_iter(downward.flat_map(|it| around(listing, it)).take(NEAREST));
    for index in 0..NEAREST {
        places.extend([&upward, &downward, &runs].iter().filter_map(|it| it.get(index)));
    }
    // One block of inline assembly may hold both.
    places.extend(before.map(|line| listing.place(line)));
    let mut seen = BTreeSet::new();
    places.retain(|&place| function.contains(&place) && seen.insert(place));
    places
}

/// The places at a line where threads part, join or meet.
fn around(listing: &Listing, line: u32) -> Vec<u32> {
    let meets = || listing.on(line).any(|it| it.is(BLOCK_BARRIERS) || it.is(&["s_barrier"]));
    if listing.is_label(line) {
        vec![listing.behind(line), listing.ahead_of(line)]
    } else if listing.is_branch(line) || meets() {
        vec![listing.ahead_of(line), listing.behind(line)]
    } else {
        Vec::new()
    }
}

/// The places beside a line of PTX that accesses or synchronises, or where threads part or join.
pub fn stops_at(listing: &Listing, line: u32) -> Vec<u32> {
    let matters = |it: Instruction| {
        it.is(&["bar", "mbarrier", "fence", "cp.", "wgmma", "tcgen05", "setmaxnreg", "ret", "exit"])
            || it.is(&["st.", "ld.shared", "ldmatrix", "stmatrix", "atom", "red.", "bra", "brx"])
    };
    match listing.is_label(line) || listing.on(line).any(matters) {
        true => vec![listing.ahead_of(line), listing.behind(line)],
        false => Vec::new(),
    }
}

/// The place behind `line`, and the next few stops. A run of like accesses is not parted.
pub fn following(listing: &Listing, line: u32) -> Vec<u32> {
    let opcode = |line| listing.on(line).next().map(|it| it.opcode);
    let stops = (line + 1..=*listing.function(line).end()).map(|it| (it, stops_at(listing, it)));
    let stops = Vec::from_iter(stops.filter(|(_, it)| !it.is_empty()).take(8 * NEAREST));
    let runs = stops.chunk_by(|a, b| opcode(a.0).is_some() && opcode(a.0) == opcode(b.0));
    let ends = runs.flat_map(|run| [run[0].1[0], run[run.len() - 1].1[1]]);
    let mut places = in_turn(&[[listing.behind(line)].into_iter().chain(ends).collect()]);
    places.truncate(3 * NEAREST);
    places
}

/// The place ahead of the loop that polls on `line`.
pub fn ahead_of_loop(listing: &Listing, line: u32) -> u32 {
    let mut above = (*listing.function(line).start()..line).rev();
    listing.ahead_of(above.find(|&it| listing.is_label(it)).unwrap_or(line))
}

/// The place ahead of each run of like accesses.
pub fn ahead_of_runs(listing: &Listing, racing: &BTreeSet<u32>) -> Vec<u32> {
    runs(listing, racing).iter().map(|run| listing.ahead_of(run[0])).collect()
}

/// The first place of each list, then the second of each, and so on, with none twice.
pub fn in_turn(lists: &[Vec<u32>]) -> Vec<u32> {
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
    let all = (0..longest).flat_map(|index| lists.iter().filter_map(move |it| it.get(index)));
    let mut seen = BTreeSet::new();
    all.copied().filter(|&place| seen.insert(place)).collect()
}

/// The places around each run of like accesses, such as the loads of an unrolled loop. Those
/// nearest to `line` come first.
fn ends_of_runs(listing: &Listing, racing: &BTreeSet<u32>, line: u32) -> Vec<u32> {
    let mut runs = runs(listing, racing);
    runs.sort_by_key(|run| run.iter().map(|it| it.abs_diff(line)).min());
    let ends = |run: &Vec<u32>| [listing.ahead_of(run[0]), listing.behind(run[run.len() - 1])];
    let mut places = Vec::from_iter(runs.iter().flat_map(ends));
    // Ahead of the nearest run and behind the next lie the two places that part them whole.
    if places.len() > 3 {
        places.swap(1, 3);
    }
    places
}

fn runs(listing: &Listing, racing: &BTreeSet<u32>) -> Vec<Vec<u32>> {
    let family = |line: &u32| {
        let opcode = listing.on(*line).next().map_or("", |it| it.opcode);
        let stem = opcode.split(['.', '_']).take(if listing.is_ptx() { 1 } else { 2 });
        String::from_iter(
            stem.map(|it| it.split(|it: char| it.is_ascii_digit()).next().unwrap_or(it)),
        )
    };
    let lines = Vec::from_iter(racing.iter().copied());
    lines.chunk_by(|a, b| family(a) == family(b)).map(Vec::from).collect()
}
