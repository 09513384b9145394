//! Work on the lanes of a warp or a wave.

/// The positions of the ones in `bits`, rising.
#[inline]
pub fn ones(bits: impl Into<u64>) -> impl Iterator<Item = usize> {
    Ones(bits.into())
}

struct Ones(u64);

impl Iterator for Ones {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let position = (self.0 != 0).then(|| self.0.trailing_zeros() as usize);
        self.0 &= self.0.wrapping_sub(1);
        position
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.0.count_ones() as usize;
        (count, Some(count))
    }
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
