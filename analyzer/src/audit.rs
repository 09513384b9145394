//! The handshake audit: who does what to each semaphore, mutex and circular buffer. It counts and
//! never judges.

use std::collections::BTreeMap;

use trace_formats::{
    AgentId, Batch, Event, Group, ObjectKind, Op, ReadError, Site, Source, Step, Until,
};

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
    is_init: bool,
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
                Some(known) => known.alike.push(new.name),
                None => handshakes.push(new),
            }
        }
    }
    handshakes.sort_by_key(|handshake| handshake.uses.iter().all(|used| used.is_init));
    Ok(handshakes)
}

type Counted = (AgentId, Event, u64);

fn count_events(
    source: &dyn Source,
    index: usize,
    group: &Group,
) -> Result<BTreeMap<usize, Vec<Counted>>, ReadError> {
    let mut objects = BTreeMap::<_, Vec<Counted>>::new();
    let mut batch = Batch::default();
    for agent in (0..group.agents.len() as u32).map(AgentId) {
        let mut stream = source.stream(index, agent);
        while stream.next_batch(&mut batch)? {
            while let Ok(Some(step)) = batch.next_step() {
                let Step::Event(&(mut event), _) = step else { continue };
                let Some(object) = event.object.filter(|_| is_audited(group, &event)) else {
                    continue;
                };
                if let Op::Wait { seen, .. } = &mut event.op {
                    *seen = None;
                }
                let events = objects.entry(object.index()).or_default();
                match events.iter_mut().rfind(|known| (known.0, known.1) == (agent, event)) {
                    Some(known) => known.2 += 1,
                    None => events.push((agent, event, 1)),
                }
            }
        }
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
    for &(_, event, times) in events.iter().filter(|(_, event, _)| event.returned) {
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
    let uses = events.iter().map(|&(agent, event, count)| Use {
        agent: group.agents[agent.index()].name.clone(),
        operation: operation(event.op, &object.kind)
            + if event.returned { "" } else { ", for ever" },
        count,
        site: group.sites[event.site.index()].clone(),
        is_init: matches!(event.op, Op::Init { .. }),
    });
    let balance = format!("{} {}, {} {}: {difference}", totals[0], nouns[0], totals[1], nouns[1]);
    Handshake { name: object.name.clone(), alike: Vec::new(), start, uses: uses.collect(), balance }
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
