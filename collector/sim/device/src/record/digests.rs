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
/// Likewise for a sum in 16 bits. Only its few steps between lanes differ.
const HALF_SUM_ULPS: f64 = 4.0;
/// How far apart a final rounding may leave them, in units of the last place of the result.
const RESULT_ULPS: f64 = 2.0;
/// Stand-ins have random signs, so a sum of them may be this much smaller than its terms.
const CANCELLATION: f64 = 1024.0;
/// Likewise for real data, whose terms have been seen. A launch may have thousands of sums.
const KNOWN_CANCELLATION: f64 = 16384.0;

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
    /// The greatest magnitude of a known term that lanes have exchanged to be summed.
    largest_term: f64,
    /// Likewise of those that are summed in 16 bits.
    largest_half_term: f64,
}

#[derive(Default)]
struct RoundingSite {
    /// For each address, the value that later ones may be copies of.
    originals: FxHashMap<u32, ValueBytes>,
    /// The greatest magnitude that it has stored.
    largest: f64,
}

impl Digester {
    pub fn note_term(&mut self, term: f64) {
        if term.is_finite() {
            self.largest_term = self.largest_term.max(term.abs());
        }
    }

    pub fn note_half_term(&mut self, term: f64) {
        if term.is_finite() {
            self.largest_half_term = self.largest_half_term.max(term.abs());
        }
    }

    pub fn digests(
        &mut self,
        site: SiteId,
        memory: MemoryId,
        rounding: Option<&Format>,
        spans: impl Iterator<Item = (u32, StoredValue)>,
    ) -> Vec<Digest> {
        let known = Terms {
            largest: self.largest_term,
            largest_half: self.largest_half_term,
            cancellation: KNOWN_CANCELLATION,
        };
        let mut rounding = rounding.map(|it| (it, self.sites.entry((site, memory)).or_default()));
        let mut is_coarse = false;
        let digest_of = |(address, value): (u32, StoredValue)| {
            is_coarse |= value.taint.is_coarse();
            let exact = digest(&value.bytes, value.taint)?;
            match &mut rounding {
                Some((format, site)) => site.digest(format, address, value, exact, known),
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
        known: Terms,
    ) -> Digest {
        let finite = numbers(format, &value.bytes).filter(|number| number.is_finite());
        self.largest = finite.fold(self.largest, |largest, number| largest.max(number.abs()));
        let terms = match value.taint.is_known() {
            true => known,
            // Stand-ins lie about 1, so their terms are taken to be that large at least.
            false => Terms { largest: self.largest.max(1.0), cancellation: CANCELLATION, ..known },
        };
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

/// How large the terms behind a sum may have been.
#[derive(Clone, Copy)]
struct Terms {
    largest: f64,
    /// That of those which were summed in 16 bits.
    largest_half: f64,
    /// The most times that they may exceed the sum.
    cancellation: f64,
}

fn differ_by_rounding(format: &Format, a: f64, b: f64, terms: Terms) -> bool {
    let size = a.abs().max(b.abs());
    let is_half = format.arithmetic_bytes() == Some(2);
    let of_half_sum =
        if is_half { HALF_SUM_ULPS * format.epsilon() * terms.largest_half } else { 0.0 };
    let terms = terms.largest.min(terms.cancellation * size).max(size);
    // Otherwise narrow formats are summed as `f32`, and rounded at the end.
    let of_sum = SUM_ULPS * format.epsilon().min(F32.epsilon()) * terms;
    let of_result = RESULT_ULPS * format.epsilon() * size;
    a == b || size.is_finite() && (a - b).abs() <= of_sum.max(of_half_sum).max(of_result)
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
    fn a_known_sum_may_have_cancelled_as_far_as_its_terms_show() {
        let are_copies = |term, values: [f32; 2]| {
            let mut digester = Digester::default();
            digester.note_term(term);
            let spans = values.map(|it| (0, StoredValue::new(&it.to_le_bytes(), Taint::KNOWN)));
            let digests = digester.digests(SiteId(0), MemoryId(0), Some(&F32), spans.into_iter());
            digests[0].unwrap().get() >> 8 == digests[1].unwrap().get() >> 8
        };
        assert!(are_copies(-1.0, [0.001, 0.001 + f32::EPSILON]));
        assert!(!are_copies(0.001, [0.001, 0.001 + f32::EPSILON]));
        assert!(!are_copies(1e9, [1.0, 1.1]));
    }

    #[test]
    fn coarse_values_can_differ_but_not_agree() {
        let coarse = Taint::OUTSIDE.coarse();
        assert_eq!(digests([1.0, 1.0], coarse)[1], 0);
        assert_eq!(digests([1.0, 2.0], coarse), digests([1.0, 2.0], Taint::KNOWN));
    }
}
