//! Runs independent pieces of work on several threads, with results in the order of the work.

use crossbeam::queue::SegQueue;

pub(crate) fn map<T: Send, R: Send>(
    items: Vec<T>,
    jobs: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let threads = jobs.min(items.len());
    if threads <= 1 {
        return items.into_iter().map(work).collect();
    }
    let waiting = SegQueue::new();
    let done = SegQueue::new();
    items.into_iter().enumerate().for_each(|item| waiting.push(item));
    let worker = || {
        while let Some((index, item)) = waiting.pop() {
            done.push((index, work(item)));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // The caller works too, so a refused thread costs only time.
            _ = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut results = Vec::from_iter(done);
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
