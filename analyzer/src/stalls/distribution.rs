//! Lengths of waits. The count, total and maximum are exact, and percentiles keep three digits.

use hdrhistogram::Histogram;

/// The longest wait that a histogram tells apart, within what every HdrHistogram reader takes.
const LONGEST: u64 = (1 << 61) - 1;

/// A set of lengths in cycles. Once a bare total has been added, it has no percentiles.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    histogram: Option<Histogram<u64>>,
    has_bare_totals: bool,
    count: u64,
    total: u64,
    max: u64,
}

impl Distribution {
    /// The decimal digits that a percentile keeps. It is exact below 2048, and at most 0.1% too
    /// high above.
    pub const DIGITS: u8 = 3;

    pub(super) fn record(&mut self, cycles: u64) {
        let new = || Histogram::new(Self::DIGITS).expect("three digits are allowed");
        self.histogram
            .get_or_insert_with(new)
            .record(cycles.min(LONGEST))
            .expect("the histogram grows");
        self.count += 1;
        self.total = self.total.saturating_add(cycles);
        self.max = self.max.max(cycles);
    }

    pub(super) fn record_total(&mut self, count: u32, cycles: u64) {
        self.has_bare_totals = true;
        self.count += u64::from(count);
        self.total = self.total.saturating_add(cycles);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        match (&mut self.histogram, &other.histogram) {
            (Some(own), Some(more)) => own.add(more).expect("the histogram grows"),
            (None, more) => self.histogram.clone_from(more),
            (Some(_), None) => {}
        }
        self.has_bare_totals |= other.has_bare_totals;
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.max = self.max.max(other.max);
    }

    fn histogram(&self) -> Option<&Histogram<u64>> {
        self.histogram.as_ref().filter(|_| !self.has_bare_totals)
    }

    /// How many lengths it holds.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their sum.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Their mean, if there are any.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.total as f64 / self.count as f64)
    }

    /// The longest, if single lengths are known.
    pub fn max(&self) -> Option<u64> {
        self.histogram().map(|_| self.max)
    }

    /// The least length that `percent` of them do not exceed, if single lengths are known.
    pub fn percentile(&self, percent: f64) -> Option<u64> {
        // In whole numbers, since 99.9% of 1000 is a little over 999 in floating point.
        let millionths = (percent.clamp(0.0, 100.0) * 1e4).round() as u128;
        let rank = (u128::from(self.count) * millionths).div_ceil(1_000_000) as u64;
        let mut passed = 0;
        self.buckets().find_map(|(cycles, count)| {
            passed += count;
            (passed >= rank).then_some(cycles)
        })
    }

    /// Each bucket that is not empty, in rising order, as its greatest length and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let recorded = self.histogram().into_iter().flat_map(Histogram::iter_recorded);
        recorded.map(|bucket| (bucket.value_iterated_to().min(self.max), bucket.count_at_value()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() }
    }

    fn length() -> impl Strategy<Value = u64> {
        (any::<u64>(), 24..64u32).prop_map(|(bits, shift)| bits >> shift)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn percentiles_agree_with_a_sort(
            mut lengths in prop::collection::vec(length(), 1..1200),
            thousandths in 0..=1000usize,
        ) {
            let mut distribution = Distribution::default();
            lengths.iter().for_each(|&cycles| distribution.record(cycles));
            lengths.sort_unstable();
            prop_assert_eq!(distribution.total(), lengths.iter().sum::<u64>());
            prop_assert_eq!(distribution.max(), lengths.last().copied());
            for thousandths in [500, 900, 990, 999, 1000, thousandths] {
                let exact = lengths[(lengths.len() * thousandths).div_ceil(1000).max(1) - 1];
                let found = distribution.percentile(thousandths as f64 / 10.0).unwrap();
                let slack = if exact < 2048 { 0 } else { exact / 1000 };
                prop_assert!((exact..=exact + slack).contains(&found), "{found} for {exact}");
            }
        }
    }

    #[test]
    fn a_bare_total_takes_the_percentiles_away() {
        let mut distribution = Distribution::default();
        distribution.record(5);
        distribution.record_total(16, 233);
        assert_eq!((distribution.count(), distribution.total()), (17, 238));
        assert_eq!((distribution.percentile(50.0), distribution.max()), (None, None));
    }

    #[test]
    fn the_longest_lengths_saturate() {
        let mut distribution = Distribution::default();
        (0..2).for_each(|_| distribution.record(u64::MAX));
        assert_eq!((distribution.total(), distribution.max()), (u64::MAX, Some(u64::MAX)));
    }
}
