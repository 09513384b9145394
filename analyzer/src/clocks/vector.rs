//! The loop that joins two clocks, with vector instructions that are chosen at run time.

/// Raises each of `mine` to its twin in `theirs`, which is as long.
#[inline]
#[allow(unsafe_code)]
pub fn raise_all(mine: &mut [u32], theirs: &[u32]) {
    debug_assert_eq!(mine.len(), theirs.len());
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, which is all that the function requires.
        return unsafe { raise_by_eights(mine, theirs) };
    }
    raise_each(mine, theirs);
}

#[inline(always)]
fn raise_each(mine: &mut [u32], theirs: &[u32]) {
    mine.iter_mut().zip(theirs).for_each(|(mine, &theirs)| *mine = theirs.max(*mine));
}

/// Clocks are short, so the remainder matters. It is done as one more block that overlaps the last.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn raise_by_eights(mine: &mut [u32], theirs: &[u32]) {
    let greater = |a: &[u32; 8], b: &[u32; 8]| std::array::from_fn(|index| a[index].max(b[index]));
    let Some(tail) = mine.last_chunk().zip(theirs.last_chunk()).map(|(a, b)| greater(a, b)) else {
        return raise_each(mine, theirs);
    };
    for (mine, theirs) in mine.as_chunks_mut().0.iter_mut().zip(theirs.as_chunks().0) {
        *mine = greater(mine, theirs);
    }
    if let Some(mine) = mine.last_chunk_mut() {
        *mine = tail;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_agrees_with_the_plain_loop() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in 0..70 {
            let [mut fast, theirs] =
                [(); 2].map(|()| (0..length).map(|_| rng.u32(..)).collect::<Vec<_>>());
            let mut plain = fast.clone();
            raise_all(&mut fast, &theirs);
            raise_each(&mut plain, &theirs);
            assert_eq!(fast, plain);
        }
    }
}
