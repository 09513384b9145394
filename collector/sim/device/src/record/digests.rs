//! The digests of one store: equal for equal values, and nearly equal for values that differ only
//! by rounding, as [`Site::rounds`](trace_formats::Site::rounds) lays down.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use trace_formats::{Digest, MemoryId, SiteId};

use crate::float::{F32, Format};
use crate::{Taint, digest};

/// How far apart two orders of one sum may end, in units of the last place of its terms.
const SUM_ULPS: f64 = 16.0;
/// How far apart a final rounding may leave them, in units of the last place of the result.
const RESULT_ULPS: f64 = 2.0;
/// Stand-ins have random signs, so a sum of them may be this much smaller than its terms.
const CANCELLATION: f64 = 1024.0;

type ValueBytes = SmallVec<[u8; 32]>;

/// What one span of a store writes.
pub struct StoredValue {
    bytes: ValueBytes,
    taint: Taint,
}

impl StoredValue {
    /// `bytes` are the value or its stand-in, if `taint` says so.
    #[inline]
    pub fn new(bytes: &[u8], taint: Taint) -> Self {
        Self { bytes: SmallVec::from_slice(bytes), taint }
    }

    /// A value that has not even a stand-in.
    #[inline]
    pub fn without_bits() -> Self {
        Self { bytes: SmallVec::new(), taint: Taint::UNMODELLED.without_bits() }
    }
}

/// What the stores of rounded results have written.
#[derive(Default)]
pub(super) struct Digester {
    sites: FxHashMap<(SiteId, MemoryId), RoundingSite>,
}

#[derive(Default)]
struct RoundingSite {
    /// For each address, the value that later ones may be copies of.
    originals: FxHashMap<u32, ValueBytes>,
    /// The greatest magnitude that it has stored.
    largest: f64,
}

impl Digester {
    pub fn digests(
        &mut self,
        site: SiteId,
        memory: MemoryId,
        rounding: Option<&Format>,
        spans: impl Iterator<Item = (u32, StoredValue)>,
    ) -> Vec<Digest> {
        let mut rounding = rounding.map(|it| (it, self.sites.entry((site, memory)).or_default()));
        let mut is_coarse = false;
        let digest_of = |(address, value): (u32, StoredValue)| {
            is_coarse |= value.taint.is_coarse();
            let exact = digest(&value.bytes, value.taint)?;
            match &mut rounding {
                Some((format, site)) => site.digest(format, address, value, exact),
                None => Some(exact),
            }
        };
        let mut digests: Vec<Digest> = spans.map(digest_of).collect();
        let agree_by_chance = is_coarse && digests.iter().all(|digest| *digest == digests[0]);
        if agree_by_chance {
            // Of several, the first stays. Lanes in lockstep are compared only if one has a digest.
            let kept = usize::from(digests.len() > 1);
            digests[kept..].fill(None);
        }
        digests
    }
}

impl RoundingSite {
    fn digest(
        &mut self,
        format: &Format,
        address: u32,
        value: StoredValue,
        exact: NonZeroU32,
    ) -> Digest {
        let finite = numbers(format, &value.bytes).filter(|number| number.is_finite());
        self.largest = finite.fold(self.largest, |largest, number| largest.max(number.abs()));
        // Stand-ins lie about 1, so their terms are taken to be that large at least.
        let terms = if value.taint.is_known() { 0.0 } else { self.largest.max(1.0) };
        let original = self.originals.entry(address).or_insert_with(|| value.bytes.clone());
        if *original == value.bytes {
            return Some(exact);
        }
        let is_copy = original.len() == value.bytes.len()
            && numbers(format, original)
                .zip(numbers(format, &value.bytes))
                .all(|(a, b)| differ_by_rounding(format, a, b, terms));
        if !is_copy {
            *original = value.bytes;
            return Some(exact);
        }
        NonZeroU32::new(digest(original, value.taint)?.get() ^ (1 + exact.get() % 255))
    }
}

/// The numbers in `bytes`. A remainder that is too short for one is NaN, which equals nothing.
fn numbers(format: &Format, bytes: &[u8]) -> impl Iterator<Item = f64> {
    let size = format.arithmetic_bytes().unwrap_or(size_of::<u64>());
    bytes.chunks(size).map(move |number| {
        let bits = number.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        if number.len() == size { format.decode(bits) } else { f64::NAN }
    })
}

/// `terms` is how large the terms behind the two may have been.
fn differ_by_rounding(format: &Format, a: f64, b: f64, terms: f64) -> bool {
    let size = a.abs().max(b.abs());
    let terms = terms.min(CANCELLATION * size).max(size);
    // Narrow formats are summed as `f32`, and rounded at the end.
    let of_sum = SUM_ULPS * format.epsilon().min(F32.epsilon()) * terms;
    let of_result = RESULT_ULPS * format.epsilon() * size;
    a == b || size.is_finite() && (a - b).abs() <= of_sum.max(of_result)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digests(values: [f32; 2], taint: Taint) -> [u32; 2] {
        let spans = values.iter().map(|value| (0, StoredValue::new(&value.to_le_bytes(), taint)));
        let digests = Digester::default().digests(SiteId(0), MemoryId(0), Some(&F32), spans);
        [0, 1].map(|span| digests[span].map_or(0, NonZeroU32::get))
    }

    fn are_copies(values: [f32; 2], taint: Taint) -> bool {
        let [a, b] = digests(values, taint);
        a != b && a >> 8 == b >> 8
    }

    #[test]
    fn only_the_last_places_may_differ() {
        assert!(are_copies([3.0, 3.0f32.next_up()], Taint::KNOWN));
        assert!(!are_copies([3.0, 3.0001], Taint::KNOWN));
        assert!(!are_copies([3.0, 3.0001], Taint::OUTSIDE));
        assert!(!are_copies([3.0, f32::INFINITY], Taint::KNOWN));
        assert!(!are_copies([3.0, f32::NAN], Taint::KNOWN));
        assert!(!are_copies([0.0, 1e-9], Taint::OUTSIDE));
    }

    #[test]
    fn a_sum_of_stand_ins_may_have_cancelled() {
        assert!(are_copies([0.001, 0.001 + f32::EPSILON], Taint::OUTSIDE));
        assert!(!are_copies([0.001, 0.001 + f32::EPSILON], Taint::KNOWN));
    }

    #[test]
    fn coarse_values_can_differ_but_not_agree() {
        let coarse = Taint::OUTSIDE.coarse();
        assert_eq!(digests([1.0, 1.0], coarse)[1], 0);
        assert_eq!(digests([1.0, 2.0], coarse), digests([1.0, 2.0], Taint::KNOWN));
    }
}
