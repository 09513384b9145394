//! Merges one agent's accesses into bars: one for each sort between two events on objects.

use trace_formats::{Access, AccessId, AccessKind, AgentId, Batch, MemoryId, QueueId, SiteId};

use super::{Action, Hold, Interval, Now};

/// Bars in flight past this many are given up as never complete.
const MOST_OPEN: usize = 64;

/// What the accesses of one bar share.
#[derive(Clone, Copy, PartialEq, Eq)]
struct BarKey {
    kind: AccessKind,
    memory: MemoryId,
    queue: Option<QueueId>,
    /// The site, if it is kept apart.
    site: Option<SiteId>,
}

struct Bar {
    key: BarKey,
    site: SiteId,
    start: Now,
    end: Option<u64>,
    count: u64,
    /// How many accesses its queue had taken, with this bar's last.
    issued: u64,
}

pub struct Accesses {
    agent: AgentId,
    knows_completions: bool,
    definitions: Vec<(BarKey, SiteId)>,
    /// How many accesses each queue has taken.
    issued: Vec<u64>,
    bars: Vec<Bar>,
    holds: Vec<Hold>,
}

impl Accesses {
    pub fn new(agent: AgentId, knows_completions: bool, holds: &[Hold]) -> Self {
        Self {
            agent,
            knows_completions,
            definitions: Vec::new(),
            issued: Vec::new(),
            bars: Vec::new(),
            holds: holds.iter().filter(|hold| hold.agent == agent).copied().collect(),
        }
    }

    pub fn define(&mut self, batch: &Batch, apart: &[SiteId]) {
        if batch.forgets() {
            self.definitions.clear();
        }
        for &Access { site, kind, memory, queue, .. } in batch.definitions() {
            let queue = queue.filter(|_| self.knows_completions);
            self.issued
                .resize(self.issued.len().max(queue.map_or(0, |queue| queue.index() + 1)), 0);
            self.definitions.push((
                BarKey { kind, memory, queue, site: apart.contains(&site).then_some(site) },
                site,
            ));
        }
    }

    #[inline]
    pub fn issue(&mut self, id: AccessId, now: &mut Now) {
        let Some(&(key, site)) = self.definitions.get(id.index()) else { return };
        let known =
            self.bars.iter().rposition(|bar| bar.key == key && bar.start.position == now.position);
        let index = known.unwrap_or_else(|| {
            let hold = self.holds.iter().find(|it| it.site == site && it.position == now.position);
            now.tick = (now.tick + 1).max(hold.map_or(0, |hold| hold.tick));
            self.bars.push(Bar { key, site, start: *now, end: None, count: 0, issued: 0 });
            self.bars.len() - 1
        });
        let bar = &mut self.bars[index];
        bar.count += 1;
        bar.end = key.queue.is_none().then_some(now.tick);
        if let Some(queue) = key.queue {
            self.issued[queue.index()] += 1;
            bar.issued = self.issued[queue.index()];
        }
    }

    /// The open interval of an access that a transfer makes.
    pub fn copy(&self, id: AccessId, start: Now) -> Interval {
        let (key, site) = self.definitions[id.index()];
        Bar { key, site, start, end: None, count: 1, issued: 0 }.interval(self.agent)
    }

    /// The bars in flight that end when all but `pending` accesses of `queue` are complete.
    fn drained(&mut self, queue: QueueId, pending: u32) -> impl Iterator<Item = &mut Bar> {
        let complete =
            self.issued.get(queue.index()).map_or(0, |all| all.saturating_sub(pending.into()));
        let in_flight = self
            .bars
            .iter_mut()
            .filter(move |bar| bar.end.is_none() && bar.key.queue == Some(queue));
        in_flight.filter(move |bar| bar.issued <= complete)
    }

    /// Whether such a drain ends a bar from before `position`.
    pub fn has_older(&mut self, queue: QueueId, pending: u32, position: u32) -> bool {
        self.drained(queue, pending).any(|bar| bar.start.position != position)
    }

    pub fn complete(&mut self, queue: QueueId, pending: u32, tick: u64) {
        self.drained(queue, pending).for_each(|bar| bar.end = Some(tick));
    }

    /// Passes on the bars that have ended. No later access may join a bar after this.
    pub fn flush(&mut self, done: &mut Vec<Interval>) {
        let agent = self.agent;
        done.extend(
            self.bars.extract_if(.., |bar| bar.end.is_some()).map(|bar| bar.interval(agent)),
        );
        done.extend(
            self.bars
                .drain(..self.bars.len().saturating_sub(MOST_OPEN))
                .map(|bar| bar.interval(agent)),
        );
    }

    /// Passes on every bar.
    pub fn abandon(&mut self, done: &mut Vec<Interval>) {
        done.extend(self.bars.drain(..).map(|bar| bar.interval(self.agent)));
    }
}

impl Bar {
    fn interval(&self, agent: AgentId) -> Interval {
        let Self { key: BarKey { kind, memory, .. }, site, start, end, count, .. } = *self;
        let action = Action::Accesses { kind, memory, count };
        Interval { agent, position: start.position, site, begin: start.tick, end, action }
    }
}
