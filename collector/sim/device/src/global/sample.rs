//! Which groups of a large grid to compare, so that an overlap is met if there is one.
//!
//! Most overlaps are between neighbours along an axis, or between groups that share a tile because
//! an index is taken modulo something. The rest are left to chance: by the birthday bound, 4√n
//! groups of n are all but sure to hold two that overlap, if each group overlaps some other.

use crate::LaunchConfig;

/// The most groups that may share a tile, for which the sharers of the first one are tried.
const MOST_SHARERS: u64 = 8;

/// The first group's neighbour along each axis. These are compared whatever they cost.
pub(super) fn neighbours(config: &LaunchConfig) -> impl Iterator<Item = u64> {
    axes(config).map(|(_, step)| step)
}

/// Further groups, the most telling first. Some may come twice.
pub(super) fn others(config: &LaunchConfig) -> impl Iterator<Item = u64> {
    let count = config.group_count();
    let last = count - 1;
    let mut chosen = Vec::new();
    for (size, step) in axes(config) {
        // Both ends and the middle of the axis, in pairs, from the first group and from the last.
        let positions = [1, size - 1, size - 2, size / 2, size / 2 - 1];
        let offsets = positions.map(|position| position.saturating_mul(step).min(last));
        chosen.extend(offsets.into_iter().flat_map(|offset| [offset, last - offset]));
    }
    chosen.extend((2..=MOST_SHARERS).map(|sharers| count / sharers));
    let at_random = 4 * count.isqrt();
    // A grid of a few times that many is cheap enough to be compared whole.
    let whole = if count <= 8 * at_random { count } else { 0 };
    let mut random = fastrand::Rng::with_seed(1);
    let drawn = std::iter::repeat_with(move || random.u64(..count));
    chosen.into_iter().chain(drawn.take(at_random as usize)).chain(0..whole)
}

/// The size of each axis that has several groups, and the distance of neighbours along it.
fn axes(config: &LaunchConfig) -> impl Iterator<Item = (u64, u64)> + use<> {
    let [x, y, z] = config.group_grid().map(u64::from);
    [(x, 1), (y, x), (z, x * y)].into_iter().filter(|&(size, _)| size > 1)
}
