//! Streams and events: what each operation follows, and what is captured in place of being done.

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::clock::{Clock, Stamp};
use super::{Device, Locked, State, Work};
use crate::status::{Answer, Status, require};

const NON_BLOCKING: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StreamId {
    /// The default stream, which takes turns with every blocking one.
    Legacy,
    OfThread(u64),
    Created(u64),
}

/// Where a stream stands in a graph that is being captured.
#[derive(Clone, Debug)]
pub(crate) struct Capture {
    pub graph: u64,
    /// The nodes that the next one follows.
    pub frontier: Vec<u64>,
}

pub(crate) struct Stream {
    name: Arc<str>,
    pub flags: u32,
    pub priority: u32,
    pub capture: Option<Capture>,
    clock: Clock,
    /// Its last operation, if that is a launch which the next may overlap.
    last_launch: Option<Stamp>,
}

impl Stream {
    fn new(name: &str, flags: u32, priority: u32) -> Self {
        Self {
            name: name.into(),
            flags,
            priority,
            capture: None,
            clock: Clock::default(),
            last_launch: None,
        }
    }
}

/// What an event was last recorded after.
#[derive(Clone, Debug, Default)]
pub(crate) struct Event {
    pub clock: Clock,
    pub time: Option<Instant>,
    capture: Option<Capture>,
}

#[derive(Default)]
pub(crate) struct Streams {
    all: FxHashMap<StreamId, Stream>,
    created: u64,
    pub events: FxHashMap<u64, Event>,
    /// All that the legacy stream has been given, and all that blocking ones have.
    legacy: Clock,
    blocking: Clock,
    /// All that any thread has waited for. Threads' own synchronisation is not seen, so each is
    /// taken to know what the others do.
    pub(super) host: Clock,
}

impl Streams {
    pub fn create(&mut self, handle: u64, flags: u32, priority: u32) {
        self.created += 1;
        let stream = Stream::new(&format!("stream {}", self.created), flags, priority);
        self.all.insert(StreamId::Created(handle), stream);
    }

    pub fn destroy(&mut self, id: StreamId) -> Answer {
        require(matches!(id, StreamId::Created(_)), Status::INVALID_HANDLE)?;
        self.all.remove(&id).map(drop).ok_or(Status::INVALID_HANDLE)
    }

    pub fn get(&mut self, id: StreamId) -> Answer<&mut Stream> {
        let name = match id {
            StreamId::Legacy => "the default stream",
            StreamId::OfThread(_) => "a thread's default stream",
            StreamId::Created(_) => return self.all.get_mut(&id).ok_or(Status::INVALID_HANDLE),
        };
        Ok(self.all.entry(id).or_insert_with(|| Stream::new(name, 0, 0)))
    }

    pub fn event(&mut self, handle: u64) -> Answer<&mut Event> {
        self.events.get_mut(&handle).ok_or(Status::INVALID_HANDLE)
    }

    /// All that the next operation of a stream follows.
    pub fn frontier(&mut self, id: StreamId) -> Answer<Clock> {
        let stream = self.get(id)?;
        let mut clock = stream.clock.clone();
        if stream.flags & NON_BLOCKING == 0 {
            clock.join(if id == StreamId::Legacy { &self.blocking } else { &self.legacy });
        }
        clock.join(&self.host);
        Ok(clock)
    }

    fn advance(&mut self, id: StreamId, clock: Clock, last_launch: Option<Stamp>) -> Answer {
        let stream = self.get(id)?;
        stream.clock.clone_from(&clock);
        stream.last_launch = last_launch;
        if stream.flags & NON_BLOCKING == 0 {
            (if id == StreamId::Legacy { &mut self.legacy } else { &mut self.blocking })
                .join(&clock);
        }
        Ok(())
    }

    pub fn record(&mut self, event: u64, id: StreamId) -> Answer {
        let capture = self.get(id)?.capture.clone();
        let clock = self.frontier(id)?;
        *self.event(event)? = Event { clock: clock.clone(), time: Some(Instant::now()), capture };
        self.advance(id, clock, None)
    }

    /// A stream that waits for an event of a capture joins that capture.
    pub fn wait_for(&mut self, event: u64, id: StreamId) -> Answer {
        let event = self.event(event)?.clone();
        let is_open = |capture: &Capture| self.captures().any(|it| it.graph == capture.graph);
        if let Some(Capture { graph, frontier }) = event.capture.filter(is_open) {
            let own = self.get(id)?.capture.get_or_insert(Capture { graph, frontier: Vec::new() });
            require(own.graph == graph, Status::WHILE_CAPTURING)?;
            own.frontier.retain(|node| !frontier.contains(node));
            own.frontier.extend(frontier);
            return Ok(());
        }
        let mut clock = self.frontier(id)?;
        clock.join(&event.clock);
        self.advance(id, clock, None)
    }

    fn captures(&self) -> impl Iterator<Item = &Capture> {
        self.all.values().filter_map(|stream| stream.capture.as_ref())
    }

    /// Ends a capture in every stream that has joined it, and returns its graph.
    pub fn end_capture(&mut self, id: StreamId) -> Answer<u64> {
        let graph = self.get(id)?.capture.as_ref().ok_or(Status::ILLEGAL_STATE)?.graph;
        self.all.values_mut().for_each(|it| _ = it.capture.take_if(|it| it.graph == graph));
        Ok(graph)
    }
}

impl State {
    pub fn is_capturing(&mut self, stream: StreamId) -> Answer<bool> {
        Ok(self.streams.get(stream)?.capture.is_some())
    }

    /// Whether a stream's next operation would be done at once.
    pub fn is_idle(&mut self, stream: StreamId) -> Answer<bool> {
        Ok(self.queue.completed.covers(&self.streams.frontier(stream)?))
    }
}

impl Device {
    /// Gives `work` to a stream, and does all that can be done. Returns what to wait for.
    pub fn submit(self: &Arc<Self>, state: &mut Locked, id: StreamId, work: Work) -> Answer<Clock> {
        state.require_no_failure()?;
        let State { streams, graphs, handles, .. } = &mut **state;
        let stream = streams.get(id)?;
        if let Some(capture) = &mut stream.capture {
            let node = handles.fresh();
            graphs.add_node(capture.graph, node, work, capture.frontier.clone())?;
            capture.frontier = vec![node];
            return Ok(Clock::default());
        }
        let name = stream.name.clone();
        let primary = stream.last_launch.filter(|&launch| !streams.host.has(launch));
        let after = streams.frontier(id)?;
        let (clock, launch) = self.enqueue(state, work, after, primary, &name);
        state.streams.advance(id, clock.clone(), launch)?;
        self.work(state);
        Ok(clock)
    }
}
