//! Shows on a terminal that long work is going on. Short work and pipes see nothing.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar};

const PATIENCE: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// Does `work`, and meanwhile shows what `status` says.
pub fn showing<T>(status: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    showing_while_busy(move || Some(status()), work)
}

/// Likewise, but takes the line away whenever there is no status.
pub fn showing_while_busy<T>(
    status: impl Fn() -> Option<String> + Send,
    work: impl FnOnce() -> T,
) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let start = Instant::now();
    std::thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            let mut spinner = None;
            while done.recv_timeout(spinner.as_ref().map_or(PATIENCE, |_| TICK))
                == Err(RecvTimeoutError::Timeout)
            {
                let Some(status) = status() else {
                    spinner.take().inspect(ProgressBar::finish_and_clear);
                    continue;
                };
                let spinner = spinner.get_or_insert_with(ProgressBar::new_spinner);
                spinner.set_message(format!("{status} ({:#})", HumanDuration(start.elapsed())));
                spinner.tick();
            }
            spinner.inspect(ProgressBar::finish_and_clear);
        });
        work()
    })
}
