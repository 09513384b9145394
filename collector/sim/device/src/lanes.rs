//! Work on the lanes of a warp or a wave.

/// The positions of the ones in `bits`, rising.
#[inline]
pub fn ones(bits: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut bits = bits.into();
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// Calls `work`, compiled for the best instruction set found at run time. Only code that is inlined
/// into it gains, so mark the closure `#[inline(always)]`.
#[inline]
#[allow(unsafe_code)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the processor has both features, which is all that `with_avx2` requires.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}
