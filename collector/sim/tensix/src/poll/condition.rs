//! Finds what a polling loop waits for, by trying it with other values.

use trace_formats::Until;

/// The condition of a loop over a value in `0..=max`, which is now `value`.
///
/// If `value` does not pass, one that does is looked for among `hints`, and the result is false for
/// `value`.
pub fn find(
    value: u32,
    max: u32,
    hints: impl Iterator<Item = u32>,
    passes: impl Fn(u32) -> bool,
) -> Until {
    if passes(value) {
        return around(value, max, &passes);
    }
    let mut hints = hints.filter(|&hint| hint <= max);
    match hints.find(|&hint| passes(hint)).map(|hint| around(hint, max, &passes)) {
        Some(until @ Until::AtLeast(least)) if least > value.into() => until,
        Some(until @ Until::AtMost(most)) if most < value.into() => until,
        Some(until @ Until::Equal(_)) => until,
        _ => Until::Not(value.into()),
    }
}

/// The condition that lets `passing` through, or `Any` if it is no simple comparison.
fn around(passing: u32, max: u32, passes: &impl Fn(u32) -> bool) -> Until {
    debug_assert!(passes(passing));
    let above = passing == max || passes(passing + 1);
    let below = passing == 0 || passes(passing - 1);
    // A comparison passes on a whole side or on none of it, so the neighbour and the end decide.
    let passes_upwards = above && passes(max);
    let passes_downwards = below && passes(0);
    match (passes_upwards, passes_downwards) {
        (true, false) if !passes(0) => Until::AtLeast(last_passing(passing, 0, passes).into()),
        (false, true) if !passes(max) => Until::AtMost(last_passing(passing, max, passes).into()),
        (false, false) if !above && !below => Until::Equal(passing.into()),
        _ => Until::Any,
    }
}

/// The value nearest to `failing` that passes, by bisection.
fn last_passing(mut passing: u32, mut failing: u32, passes: &impl Fn(u32) -> bool) -> u32 {
    while passing.abs_diff(failing) > 1 {
        let middle = passing.midpoint(failing);
        if passes(middle) {
            passing = middle;
        } else {
            failing = middle;
        }
    }
    passing
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_comparison_is_found_from_every_value() {
        for (bound, value) in (1..15).flat_map(|bound| (0..=15).map(move |value| (bound, value))) {
            let found = |passes: &dyn Fn(u32) -> bool| find(value, 15, 0..=15, passes);
            assert_eq!(found(&|v| v >= bound), Until::AtLeast(bound.into()));
            assert_eq!(found(&|v| v <= bound), Until::AtMost(bound.into()));
            assert_eq!(found(&|v| v == bound), Until::Equal(bound.into()));
            assert_eq!(found(&|_| true), Until::Any);
            assert_eq!(found(&|_| false), Until::Not(value.into()));
        }
    }
}
