//! Work that has been submitted, and the doing of it.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::clock::{Clock, Stamp};
use super::{Copy, Device, Fill, Graph, KernelLaunch, Locked, State};
use crate::status::{Answer, Status};

/// What a stream or a node of a graph is to do.
#[derive(Clone)]
pub(crate) enum Work {
    Nothing,
    Launch(Arc<KernelLaunch>),
    Copy(Copy),
    Fill(Fill),
    Callback(Callback),
    /// Of the buffer at this address.
    Free(u64),
    /// One that has no cycle.
    Graph(Arc<Graph>),
}

/// A function of the program's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Callback {
    pub function: u64,
    pub arguments: [u64; 3],
}

/// Where one operation stands among the others.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub stamp: Stamp,
    /// All that precedes it.
    pub after: Clock,
    /// The launch among those that it may overlap, as a dependent launch.
    pub primary: Option<Stamp>,
    /// The name of its stream.
    pub stream: Arc<str>,
    /// Its number among all launches, if it is one.
    pub launch: u64,
}

#[derive(Default)]
pub(super) struct Queue {
    pub issued: Clock,
    pub completed: Clock,
    /// In the order of their submission.
    pending: VecDeque<(Place, Work)>,
    /// Launches that have started and not ended.
    pub launches_under_way: usize,
    /// Those of them that do not wait for memory to change.
    pub launches_running: usize,
    /// Callbacks that are due, the first of which may be running.
    pub callbacks: VecDeque<(Stamp, Callback)>,
    pub has_callback_thread: bool,
}

impl Queue {
    fn position_of_ready(&self) -> Option<usize> {
        self.pending.iter().position(|(place, _)| self.completed.covers(&place.after))
    }

    pub fn has_ready_work(&self) -> bool {
        !self.callbacks.is_empty() || self.position_of_ready().is_some()
    }
}

impl State {
    /// All that has been submitted.
    pub fn all_work(&self) -> Clock {
        self.queue.issued.clone()
    }

    /// Returns whether the process must yet be told to start its thread for callbacks.
    pub fn claim_callback_thread(&mut self) -> bool {
        !std::mem::replace(&mut self.queue.has_callback_thread, true)
    }
}

impl Device {
    /// Queues `work` behind `after`. Returns the clock at its end, and its stamp if it is a launch.
    pub(super) fn enqueue(
        &self,
        state: &mut State,
        work: Work,
        mut after: Clock,
        primary: Option<Stamp>,
        stream: &Arc<str>,
    ) -> (Clock, Option<Stamp>) {
        let (launch, primary) = match &work {
            Work::Nothing => return (after, None),
            Work::Graph(graph) => return (self.enqueue_graph(state, graph, after, stream), None),
            Work::Launch(launch) => {
                let primary = primary.filter(|_| launch.config.starts_early);
                (self.observer.submitted(&launch.function.code), primary)
            }
            _ => (0, None),
        };
        let stamp = state.queue.issued.issue(&after);
        let place = Place { stamp, after: after.clone(), primary, stream: stream.clone(), launch };
        state.queue.pending.push_back((place, work));
        after.add(stamp);
        (after, (launch > 0).then_some(stamp))
    }

    fn enqueue_graph(&self, state: &mut State, graph: &Graph, start: Clock, stream: &str) -> Clock {
        let name = format!("a graph in {stream}").into();
        let mut ends = FxHashMap::<u64, (Clock, Option<Stamp>)>::default();
        let mut end = start.clone();
        for handle in graph.in_order().unwrap_or_default() {
            let node = &graph.nodes[&handle];
            let mut after = start.clone();
            node.dependencies.iter().for_each(|it| after.join(&ends[it].0));
            let primary = if let [only] = node.dependencies[..] { ends[&only].1 } else { None };
            let work = if node.is_enabled { node.work.clone() } else { Work::Nothing };
            let own = self.enqueue(state, work, after, primary, &name);
            end.join(&own.0);
            ends.insert(handle, own);
        }
        end
    }

    /// Does all that can be done, one thing at a time.
    pub(super) fn work(self: &Arc<Self>, state: &mut Locked) {
        loop {
            self.changed.wait_while(state, |state| state.queue.launches_running > 0);
            let Some(position) = state.queue.position_of_ready() else { break };
            let (place, work) = state.queue.pending.remove(position).expect("it is pending");
            let stamp = place.stamp;
            let done = match work {
                _ if state.failure.is_some() || state.waiting.host_has_gone => Ok(()),
                Work::Launch(launch) => {
                    self.start_launch(state, launch, place);
                    continue;
                }
                Work::Callback(callback) => {
                    state.queue.callbacks.push_back((stamp, callback));
                    continue;
                }
                Work::Copy(copy) => self.copy(state, &copy, place),
                Work::Fill(fill) => self.fill(state, &fill, place),
                Work::Free(address) => self.free_in_order(state, address, place),
                Work::Nothing | Work::Graph(_) => unreachable!("it is never queued"),
            };
            state.failure = state.failure.or(done.err());
            state.complete(stamp);
        }
        if state.queue.pending.is_empty() && state.queue.launches_under_way == 0 {
            let State { history, streams, .. } = &mut **state;
            history.retire(&streams.host);
        }
        self.changed.notify_all();
    }

    /// Waits until all of `clock` is done, which orders that before whatever is submitted later.
    pub fn synchronise(&self, state: &mut Locked, clock: &Clock) -> Answer {
        state.waiting.threads += 1;
        self.changed.notify_all();
        let is_over =
            |state: &State| state.queue.completed.covers(clock) || state.waiting.host_has_gone;
        self.changed.wait_while(state, |state| !is_over(state));
        state.waiting.threads -= 1;
        state.streams.host.join(clock);
        state.require_no_failure()
    }

    /// Likewise if it is done already, and otherwise says that it is not.
    pub fn query(&self, state: &mut Locked, clock: &Clock) -> Answer {
        if state.queue.completed.covers(clock) {
            return self.synchronise(state, clock);
        }
        state.waiting.has_been_asked = true;
        Err(Status::NOT_READY)
    }

    /// Passes each callback to `call` when it is due, until that fails or the process has gone.
    pub fn serve_callbacks(self: &Arc<Self>, mut call: impl FnMut(Callback) -> bool) {
        let state = &mut self.lock();
        loop {
            self.changed
                .wait_while(state, |it| it.queue.callbacks.is_empty() && !it.waiting.host_has_gone);
            let Some(&(stamp, callback)) = state.queue.callbacks.front() else { return };
            let has_returned = Locked::unlocked(state, || call(callback));
            state.queue.callbacks.pop_front();
            if !has_returned {
                return;
            }
            state.complete(stamp);
            self.work(state);
        }
    }
}

impl State {
    pub(super) fn complete(&mut self, stamp: Stamp) {
        self.queue.completed.add(stamp);
        self.waiting.note_activity();
    }
}
