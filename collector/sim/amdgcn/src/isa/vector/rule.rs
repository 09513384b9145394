//! What an operation computes in each lane.

use crate::state::value::PerLane;

/// What an operation computes, and what that needs to be known.
#[derive(Clone, Copy)]
pub struct Rule {
    /// The result from the sources and the instruction's truth table.
    pub apply: fn([&PerLane; 3], u32, &mut PerLane),
    pub propagation: Propagation,
}

/// How unknown halves of the sources reach the result. Compilers leave junk in halves that they do
/// not need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Propagation {
    Anywhere,
    /// The low half depends on low halves alone.
    Upward,
    /// Each bit only rises with the bits of the sources, other than those in this mask, which steer
    /// them.
    Routed(u8),
    /// The third source chooses between the others.
    Chosen,
    /// The bits are only a hash of the sources.
    Unmodelled,
}

/// Makes a [`Rule`] from what one lane does with its three sources, read as `$kind`.
macro_rules! rule {
    (
        $propagation:expr,
        $kind:ty,
        |$a:pat_param, $b:pat_param, $c:pat_param $(, $table:ident)?| $value:expr
    ) => {
        Rule {
            apply: |sources, _table, result| {
                $(let $table = _table;)?
                for (lane, result) in result.iter_mut().enumerate() {
                    let bytes = |source: usize| sources[source][lane].to_ne_bytes();
                    let read = |source: usize| <$kind>::from_ne_bytes(bytes(source));
                    let $a = read(0);
                    let $b = read(1);
                    let $c = read(2);
                    *result = u32::from_ne_bytes($value.to_ne_bytes());
                }
            },
            propagation: $propagation,
        }
    };
}
pub(super) use rule;

/// Likewise for words that are shifted. The baseline has no vector instruction for that.
macro_rules! shift_rule {
    ($propagation:expr, |$a:pat_param, $b:pat_param, $c:pat_param| $value:expr) => {
        Rule {
            apply: |sources, _, result| {
                trace_device::vectorised(
                    #[inline(always)]
                    || {
                        let [first, second, third] = sources;
                        let mut values = [0; 64];
                        for lane in 0..64 {
                            let ($a, $b, $c) = (first[lane], second[lane], third[lane]);
                            values[lane] = $value;
                        }
                        *result = values;
                    },
                )
            },
            propagation: $propagation,
        }
    };
}
pub(super) use shift_rule;
