//! Tables that say where each element of a matrix comes from.

/// Neighbours are moved so many at a time, in a table whose elements all come in such runs.
const RUN: usize = 8;

/// For each element of one matrix, row after row, the number of an element in another.
#[derive(Debug)]
pub struct Places {
    numbers: Box<[u32]>,
    /// Each of those is the first of [`RUN`].
    are_runs: bool,
}

impl FromIterator<usize> for Places {
    fn from_iter<I: IntoIterator<Item = usize>>(numbers: I) -> Self {
        let numbers = Vec::from_iter(numbers.into_iter().map(|number| number as u32));
        let is_run = |run: &[u32]| run.iter().copied().eq(run[0]..run[0] + RUN as u32);
        let are_runs = numbers.chunks(RUN).all(is_run);
        let step = if are_runs { RUN } else { 1 };
        Self { numbers: numbers.into_iter().step_by(step).collect(), are_runs }
    }
}

impl Places {
    pub(super) fn pick<T: Copy>(&self, from: &[T]) -> Vec<T> {
        if !self.are_runs {
            return self.numbers.iter().map(|&number| from[number as usize]).collect();
        }
        let run = |&first: &u32| *from[first as usize..].first_chunk().expect("the table fits");
        self.numbers.iter().map(run).collect::<Vec<[T; RUN]>>().into_flattened()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_picked_as_single_elements_are() {
        let from = Vec::from_iter(0..40);
        for (numbers, are_runs) in [
            (Vec::from_iter((19..27).chain(3..11)), true),
            (Vec::from_iter((19..27).chain(3..10)), false),
            (Vec::from_iter((0..16).rev()), false),
        ] {
            let places = Places::from_iter(numbers.clone());
            assert_eq!((places.pick(&from), places.are_runs), (numbers, are_runs));
        }
    }
}
