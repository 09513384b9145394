//! Ctrl-C and `kill`. They end the command with no unfinished file left, unless it has asked to
//! finish its work.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use trace_formats::AtomicFile;

/// What a signal does once the flag of [`stop_flag`] is set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Again {
    /// Nothing. `timeout` sends two signals, and the second is no more urgent.
    Ignore,
    /// It ends the command.
    Exit,
}

struct State {
    is_watching: bool,
    stop: Option<(Arc<AtomicBool>, Again)>,
    /// The hidden files that outputs were begun in. A finished one is no longer there.
    unfinished: Vec<PathBuf>,
}

static STATE: Mutex<State> =
    Mutex::new(State { is_watching: false, stop: None, unfinished: Vec::new() });

/// A flag that the next signal sets, in place of ending the command.
pub fn stop_flag(again: Again) -> io::Result<Arc<AtomicBool>> {
    let mut state = STATE.lock();
    state.watch()?;
    let stop = Arc::new(AtomicBool::new(false));
    state.stop = Some((stop.clone(), again));
    Ok(stop)
}

/// Starts a file that a signal removes if it is unfinished.
pub fn create_file(path: &Path) -> io::Result<AtomicFile> {
    // The lock holds a signal back until the file is on the list.
    let mut state = STATE.lock();
    state.watch()?;
    let file = AtomicFile::create(path)?;
    state.unfinished.extend(file.unfinished_path().map(Path::to_owned));
    Ok(file)
}

impl State {
    fn watch(&mut self) -> io::Result<()> {
        if !self.is_watching {
            let mut signals = Signals::new([SIGINT, SIGTERM])?;
            let watch = move || signals.forever().for_each(|signal| STATE.lock().handle(signal));
            std::thread::Builder::new().spawn(watch)?;
            self.is_watching = true;
        }
        Ok(())
    }

    fn handle(&self, signal: i32) {
        if let Some((stop, again)) = &self.stop {
            let was_stopping = stop.swap(true, Relaxed);
            if !was_stopping || *again == Again::Ignore {
                return;
            }
        }
        for path in &self.unfinished {
            _ = std::fs::remove_file(path);
        }
        // Dying of the signal tells a shell's loop to stop too.
        _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
