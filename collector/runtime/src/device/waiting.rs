//! A launch that can go on only if the host or other work changes memory, and when to give it up.
//!
//! It has certainly hung if every thread of the process waits for the device. Otherwise the host
//! may yet help, and only time can tell.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use trace_device::DeviceMemory;
use trace_device::compute::Surroundings;

use super::{Device, Locked};
use crate::host::Mirror;

/// The host's writes to shared memory give no sign, so they are looked for this often.
const TICK: Duration = Duration::from_millis(1);
/// How long other threads get to end a wait, while one waits for the device or asks after it.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a host that does neither gets.
const LONG_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Waiting {
    /// The host's threads that wait for the device.
    pub threads: usize,
    /// The host has been told that work is not ready.
    pub has_been_asked: bool,
    pub host_has_gone: bool,
    /// The version of memory at which each launch that waits came to a stop, by its number.
    launches: FxHashMap<u64, u64>,
    idle_since: Option<Instant>,
}

impl Waiting {
    pub fn note_activity(&mut self) {
        self.idle_since = None;
        self.has_been_asked = false;
    }
}

/// All that lies outside one launch.
pub(super) struct Outside<'a, 'l> {
    pub device: &'a Device,
    pub state: &'a mut Locked<'l>,
    pub launch: u64,
    /// It was given up, although the host might have gone on to help it.
    pub is_given_up_early: bool,
}

impl Outside<'_, '_> {
    /// Whether to stop waiting, and if so whether the host certainly cannot help.
    fn verdict(&mut self) -> Option<bool> {
        let state = &mut **self.state;
        let version = state.allocations.memory.version();
        let others_rest = state.queue.launches_running == 1
            && state.waiting.launches.values().all(|&seen| seen == version)
            && !state.queue.has_ready_work();
        if state.failure.is_some() || state.waiting.host_has_gone {
            return Some(false);
        } else if !others_rest {
            state.waiting.note_activity();
            return None;
        }
        let waiting = &mut state.waiting;
        let resting_threads = waiting.threads + usize::from(state.queue.has_callback_thread);
        if waiting.threads > 0 && self.device.host.threads() == Some(resting_threads) {
            return Some(true);
        }
        let is_awaited = waiting.threads > 0 || waiting.has_been_asked;
        let idle = waiting.idle_since.get_or_insert_with(Instant::now).elapsed();
        (idle > if is_awaited { PATIENCE } else { LONG_PATIENCE }).then_some(false)
    }
}

impl Surroundings for Outside<'_, '_> {
    fn memory(&mut self) -> &mut DeviceMemory {
        &mut self.state.allocations.memory
    }

    fn wait_for_change(&mut self) -> bool {
        self.state.allocations.settle().into_iter().for_each(|lack| self.device.lacks(lack));
        let version = self.memory().version();
        self.state.waiting.launches.insert(self.launch, version);
        let has_changed = loop {
            // The host may write and then wait, so its memory is looked at after the verdict.
            let verdict = self.verdict();
            self.state.allocations.renew_mirrors(Mirror::is_stale);
            if self.memory().version() != version {
                break true;
            } else if let Some(is_certain) = verdict {
                self.is_given_up_early = !is_certain;
                break false;
            }
            self.state.queue.launches_running -= 1;
            self.device.changed.notify_all();
            Locked::unlocked(self.state, || std::thread::sleep(TICK));
            self.state.queue.launches_running += 1;
        };
        self.state.waiting.launches.remove(&self.launch);
        if has_changed {
            self.state.waiting.note_activity();
        }
        has_changed
    }
}
