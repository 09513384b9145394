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

/// The sets of vector instructions that work is compiled for.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
enum Vectors {
    Baseline,
    Avx2,
    Avx512,
}

/// The best that the processor has.
#[cfg(target_arch = "x86_64")]
static VECTORS: std::sync::LazyLock<Vectors> = std::sync::LazyLock::new(|| {
    let has_avx512 = is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl");
    match is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        true if has_avx512 => Vectors::Avx512,
        true => Vectors::Avx2,
        false => Vectors::Baseline,
    }
});

/// Calls `work`, compiled for the best instruction set found at run time. Only code that is inlined
/// into it gains, so mark the closure `#[inline(always)]`. Every set gives the same bits, since the
/// compiler neither fuses nor reorders arithmetic on floats.
#[inline(always)]
#[allow(unsafe_code, reason = "only an unsafe call enters code for other instructions")]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        #[inline(never)]
        fn with_baseline<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        match *VECTORS {
            // SAFETY: the processor has every feature that the function is compiled for.
            Vectors::Avx512 => unsafe { with_avx512(work) },
            // SAFETY: likewise.
            Vectors::Avx2 => unsafe { with_avx2(work) },
            Vectors::Baseline => with_baseline(work),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    work()
}
