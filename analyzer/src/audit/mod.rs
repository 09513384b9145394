//! The handshake audit: who does what to each semaphore, mutex and circular buffer. It counts and
//! never judges.

mod core_order;

use std::collections::BTreeMap;

use trace_formats::{
    AgentId, Batch, Event, Group, ObjectKind, Op, ReadError, Site, Source, Step, Until,
};

pub use self::core_order::CoreOrder;
use self::core_order::CoreWatch;
use crate::draft::counted;
use crate::{Finding, Role};

/// One object's use over a whole run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Handshake {
    /// The object's name.
    pub name: String,
    /// The other objects that the same code uses in the same way, as on other tiles.
    pub alike: Vec<String>,
    /// Its state before the first operation, if that was set.
    pub start: Option<String>,
    /// Its operations, by agent and then in the order of their first use.
    pub uses: Vec<Use>,
    /// What was given and taken, in words.
    pub balance: String,
    /// The name of its group.
    #[doc(hidden)]
    pub group: String,
    #[doc(hidden)]
    pub kind: ObjectKind,
    /// How much was posted, pushed or locked, and how much was got, popped or unlocked.
    #[doc(hidden)]
    pub totals: [u64; 2],
}

/// What an operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Starts the object afresh.
    Init {
        /// What it then holds.
        value: u32,
        /// Its depth.
        max: u32,
    },
    /// Posts or pushes.
    Give,
    /// Gets or pops.
    Take,
    /// Waits for others to move it.
    Wait(Direction),
    /// Takes a mutex.
    Lock,
    /// Frees a mutex.
    Unlock,
}

/// The way in which an object must move to end a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    /// Up, by a post.
    Data,
    /// Down, by a get.
    Room,
    /// To one value, or off it.
    Either,
}

impl Direction {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Room => "room",
            Self::Either => "either",
        }
    }
}

impl Action {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Init { .. } => "init",
            Self::Give => "post",
            Self::Take => "get",
            Self::Wait(_) => "wait",
            Self::Lock => "lock",
            Self::Unlock => "unlock",
        }
    }

    fn of(op: Op) -> Self {
        match op {
            Op::Init { value, depth } => Self::Init { value, max: depth },
            Op::Post { .. } => Self::Give,
            Op::Get { .. } => Self::Take,
            Op::Wait { until: Until::AtLeast(_), .. } => Self::Wait(Direction::Data),
            Op::Wait { until: Until::Room(_) | Until::AtMost(_), .. } => {
                Self::Wait(Direction::Room)
            }
            Op::Wait { .. } => Self::Wait(Direction::Either),
            Op::Lock => Self::Lock,
            _ => Self::Unlock,
        }
    }
}

/// Equal operations of one agent at one site.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Use {
    /// The agent's name.
    pub agent: String,
    /// What it does, such as `waits for room`.
    pub operation: String,
    /// How often.
    pub count: u64,
    /// Where.
    pub site: Site,
    #[doc(hidden)]
    pub action: Action,
    /// It never returned.
    #[doc(hidden)]
    pub is_stuck: bool,
    /// The agent that its own [feeds](trace_formats::Agent::feeds), if any.
    #[doc(hidden)]
    pub thread: Option<String>,
    /// For a post or a get of such an agent, the weakest order that it ever had with that thread.
    #[doc(hidden)]
    pub order: Option<CoreOrder>,
}

impl Handshake {
    /// Whether a finding points at one of its operations, other than as a mere consequence.
    pub fn is_named_by(&self, finding: &Finding) -> bool {
        let causes = finding.sites.iter().filter(|mention| mention.part != Role::Blocked);
        causes.into_iter().any(|mention| self.uses.iter().any(|used| used.site == mention.site))
    }

    fn is_like(&self, other: &Self) -> bool {
        let same = |(a, b): (&Use, &Use)| {
            (&a.operation, a.count, &a.site) == (&b.operation, b.count, &b.site)
        };
        self.uses.len() == other.uses.len() && self.uses.iter().zip(&other.uses).all(same)
    }
}

/// Audits every group of a trace. Objects that are only initialised come last.
pub fn audit(source: &dyn Source) -> Result<Vec<Handshake>, ReadError> {
    let mut handshakes: Vec<Handshake> = Vec::new();
    for index in 0..source.group_count() {
        let group = source.group(index)?;
        for (object, events) in count_events(source, index, &group)? {
            let new = describe(&group, object, &events);
            match handshakes.iter_mut().find(|known| known.is_like(&new)) {
                // The groups of a sweep have objects of one name.
                Some(known) if known.name == new.name => {}
                Some(known) => known.alike.push(new.name),
                None => handshakes.push(new),
            }
        }
    }
    let is_init = |used: &Use| matches!(used.action, Action::Init { .. });
    handshakes.sort_by_key(|handshake| handshake.uses.iter().all(is_init));
    Ok(handshakes)
}

/// Equal events of one agent.
struct Counted {
    agent: AgentId,
    event: Event,
    count: u64,
    order: Option<CoreOrder>,
}

fn each_event(
    source: &dyn Source,
    index: usize,
    agent: AgentId,
    mut visit: impl FnMut(Event),
) -> Result<(), ReadError> {
    let mut batch = Batch::default();
    let mut stream = source.stream(index, agent);
    while stream.next_batch(&mut batch)? {
        while let Ok(Some(step)) = batch.next_step() {
            if let Step::Event(&event, _) = step {
                visit(event);
            }
        }
    }
    Ok(())
}

fn count_events(
    source: &dyn Source,
    index: usize,
    group: &Group,
) -> Result<BTreeMap<usize, Vec<Counted>>, ReadError> {
    let mut objects = BTreeMap::<_, Vec<Counted>>::new();
    for agent in (0..group.agents.len() as u32).map(AgentId) {
        let thread = group.agents[agent.index()].feeds;
        let mut watch = thread.map(|it| CoreWatch::new(source, index, it)).transpose()?;
        each_event(source, index, agent, |mut event| {
            let order = watch.as_mut().and_then(|watch| watch.follow(&event));
            let Some(object) = event.object.filter(|_| is_audited(group, &event)) else { return };
            if let Op::Wait { seen, .. } = &mut event.op {
                *seen = None;
            }
            let events = objects.entry(object.index()).or_default();
            match events.iter_mut().rfind(|known| (known.agent, known.event) == (agent, event)) {
                Some(known) => {
                    known.count += 1;
                    known.order = known.order.min(order);
                }
                None => events.push(Counted { agent, event, count: 1, order }),
            }
        })?;
    }
    Ok(objects)
}

fn is_audited(group: &Group, event: &Event) -> bool {
    use ObjectKind::{CircularBuffer, Mutex, Semaphore};
    let object = event.object.and_then(|object| group.objects.get(object.index()));
    object.is_some_and(|object| {
        matches!(object.kind, Semaphore { .. } | Mutex | CircularBuffer { .. })
    }) && !matches!(event.op, Op::Tally { .. })
        && group.validate_event(event, 0).is_ok()
}

fn describe(group: &Group, object: usize, events: &[Counted]) -> Handshake {
    let object = &group.objects[object];
    let (start, nouns) = match object.kind {
        ObjectKind::Semaphore { value, max, .. } => {
            (max.map(|max| format!("value {value}, max {max}")), ["posted", "got"])
        }
        ObjectKind::CircularBuffer { pages, .. } => {
            (pages.map(|pages| format!("empty, {}", counted(pages, "page"))), ["pushed", "popped"])
        }
        _ => (Some("free".into()), ["taken", "released"]),
    };
    let mut totals = [0; 2];
    for &Counted { event, count: times, .. } in events.iter().filter(|it| it.event.returned) {
        match event.op {
            Op::Post { count } => totals[0] += u64::from(count) * times,
            Op::Get { count } => totals[1] += u64::from(count) * times,
            Op::Lock => totals[0] += times,
            Op::Unlock => totals[1] += times,
            _ => {}
        }
    }
    let difference = match i128::from(totals[0]) - i128::from(totals[1]) {
        0 => "even".into(),
        difference => format!("{difference:+}"),
    };
    let name = |agent: AgentId| group.agents[agent.index()].name.clone();
    let uses = events.iter().map(|&Counted { agent, event, count, order }| Use {
        agent: name(agent),
        operation: operation(event.op, &object.kind)
            + if event.returned { "" } else { ", for ever" },
        count,
        site: group.sites[event.site.index()].clone(),
        action: Action::of(event.op),
        is_stuck: !event.returned,
        thread: group.agents[agent.index()].feeds.map(name),
        order,
    });
    let balance = format!("{} {}, {} {}: {difference}", totals[0], nouns[0], totals[1], nouns[1]);
    Handshake {
        name: object.name.clone(),
        alike: Vec::new(),
        start,
        uses: uses.collect(),
        balance,
        group: group.name.clone(),
        kind: object.kind.clone(),
        totals,
    }
}

fn operation(op: Op, kind: &ObjectKind) -> String {
    let is_buffer = matches!(kind, ObjectKind::CircularBuffer { .. });
    match op {
        Op::Init { value, depth } => format!("initialises to value {value}, max {depth}"),
        Op::Post { count } if is_buffer => format!("pushes {}", counted(count, "page")),
        Op::Get { count } if is_buffer => format!("pops {}", counted(count, "page")),
        Op::Post { count } => format!("posts {count}"),
        Op::Get { count } => format!("gets {count}"),
        Op::Wait { until: Until::Room(_), .. } => "waits for room".into(),
        Op::Wait { .. } if is_buffer => "waits for pages".into(),
        Op::Wait { until: Until::Any, .. } => "reads".into(),
        Op::Wait { until, .. } => format!("waits for {}", crate::objects::condition(until)),
        Op::Lock => "takes".into(),
        _ => "releases".into(),
    }
}
