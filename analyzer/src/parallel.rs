//! Runs independent pieces of work on several threads, with results in the order of the work.
//!
//! It is shared with the crates of this workspace, and is no part of the stable API.

use std::collections::BTreeMap;

use crossbeam::queue::SegQueue;

/// As much as a main thread has, so that the number of jobs does not decide what fits.
const STACK_BYTES: usize = 8 << 20;

/// Applies `work` to each item on up to `jobs` threads.
pub fn map<T: Send, R: Send>(items: Vec<T>, jobs: usize, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let mut results = Vec::with_capacity(items.len());
    for_each_in_order(items, jobs, work, |result| results.push(result));
    results
}

/// Like [`map`], but passes results to `take` as they fall due, so that few are held at once.
pub fn for_each_in_order<T: Send, R: Send>(
    items: Vec<T>,
    jobs: usize,
    work: impl Fn(T) -> R + Sync,
    mut take: impl FnMut(R),
) {
    let threads = jobs.min(items.len());
    if threads <= 1 {
        return items.into_iter().map(work).for_each(take);
    }
    let waiting = SegQueue::new();
    items.into_iter().enumerate().for_each(|item| waiting.push(item));
    let done = SegQueue::new();
    // Results may be large, and the map below moves them about.
    let work_on = |(index, item)| done.push((index, Box::new(work(item))));
    let work_once = || waiting.pop().map(work_on).is_some();
    let mut early = BTreeMap::new();
    let mut due = 0;
    let mut deliver = || {
        early.extend(std::iter::from_fn(|| done.pop()));
        while let Some(result) = early.remove(&due) {
            take(*result);
            due += 1;
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // The caller works too, so a refused thread costs only time.
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            _ = builder.spawn_scoped(scope, || while work_once() {});
        }
        while work_once() {
            deliver();
        }
    });
    deliver();
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_the_order_of_the_work() {
        for jobs in 0..5 {
            let squares = super::map((0..200u32).collect(), jobs, |number| number * number);
            assert!(squares.into_iter().eq((0..200).map(|number| number * number)));
        }
    }
}
