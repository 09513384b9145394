//! Rows while they grow. Groups and traces number things differently, so all is joined by name.

use std::cmp::Reverse;

use trace_formats::{Activity, AgentId, Group, Site, SiteId, Timing};

use super::path::Label;
use super::{Blame, Cause, Ender, FxIndexMap, Grouping, Location, Row, State, Waiter, add};

/// Each row holds a histogram of 16 KiB or more. Later names share one row.
const MOST_ROWS: usize = 1 << 14;
const OTHER_ROWS: &str = "(all others)";
pub const ZONE: &str = "zone";

/// What one group's ids stand for.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub group: &'a Group,
    pub input: &'a str,
    /// The file that sites count their lines in.
    pub file: &'a str,
    pub kernel: Option<&'a str>,
}

#[derive(Debug, Default)]
pub struct Rows(FxIndexMap<Key, RowSums>);

#[derive(Debug, Default, PartialEq, Eq, Hash)]
struct Key {
    name: String,
    kind: Option<&'static str>,
    kernel: Option<String>,
    site: Option<Shown>,
}

/// What a report shows of a site. Sites that differ only in what was inlined there look the same,
/// and so are one.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Shown {
    text: String,
    line: Option<u32>,
    source: Option<(String, u32)>,
}

#[derive(Debug, Default)]
pub struct RowSums {
    pub row: Row,
    objects: FxIndexMap<String, ()>,
    waiters: FxIndexMap<String, Waiter>,
    enders: FxIndexMap<(String, Shown), Ender>,
    pub causes: Causes,
}

/// Cycles by agent, state and site.
#[derive(Debug, Default)]
pub struct Causes(FxIndexMap<String, FxIndexMap<(State, Shown), Cause>>);

impl Shown {
    fn of(site: &Site) -> Self {
        let source = site.source.first().map(|frame| (frame.file.clone(), frame.line));
        Self { text: site.text.trim().into(), line: site.line, source }
    }
}

impl<'a> Names<'a> {
    pub fn agent(self, agent: AgentId) -> &'a str {
        &self.group.agents[agent.index()].name
    }

    pub fn locate(self, site: SiteId) -> Location {
        Location { file: self.file.into(), site: self.group.sites[site.index()].clone() }
    }

    pub fn object(self, activity: Activity) -> Option<&'a str> {
        match activity {
            Activity::Wait(object) | Activity::Meet(object) => {
                Some(&self.group.objects[object.index()].name)
            }
            Activity::Drain(queue) => Some(&self.group.queues[queue.index()].name),
            _ => None,
        }
    }

    /// The key of a timing's row, and the row while it is empty.
    fn row(self, grouping: Grouping, timing: &Timing, kind: &'static str) -> (Key, Row) {
        let named =
            |name: &str| Row { name: name.trim().into(), kind: Some(kind), ..Row::default() };
        let placed = |location: Location| Row {
            kernel: self.kernel.map(String::from),
            name: location.site.text.trim().into(),
            location: Some(location),
            ..named("")
        };
        let mut location = self.locate(timing.site);
        let row = match (grouping, location.site.source.first().cloned()) {
            (Grouping::Line, Some(frame)) => {
                let text = frame.text.clone().filter(|text| !text.trim().is_empty());
                let text = text.unwrap_or_else(|| format!("line {}", frame.line));
                location.site = Site::new(text);
                let source = Some((frame.file.clone(), frame.line));
                location.site.source.push(frame);
                let site = Some(Shown { text: String::new(), line: None, source });
                let row = Row { kernel: None, ..placed(location) };
                return (Key { site, ..Key::default() }, row);
            }
            (Grouping::Site | Grouping::Line, _) => placed(location),
            (Grouping::Agent, _) => Row { kind: None, ..named(self.agent(timing.agent)) },
            (Grouping::Kind, _) => named(kind),
            (Grouping::Object, _) => named(self.object(timing.activity).unwrap_or("(no object)")),
        };
        let site = row.location.as_ref().map(|location| Shown::of(&location.site));
        (Key { name: row.name.clone(), kind: row.kind, kernel: row.kernel.clone(), site }, row)
    }
}

impl Rows {
    /// The number of the row that a stall or a zone of this kind belongs to.
    pub fn find(
        &mut self,
        names: Names,
        grouping: Grouping,
        timing: &Timing,
        kind: &'static str,
    ) -> usize {
        let is_zone = timing.activity == Activity::Zone;
        let grouping = if is_zone { Grouping::Site } else { grouping };
        let (mut key, mut row) = names.row(grouping, timing, kind);
        if self.0.len() >= MOST_ROWS && !self.0.contains_key(&key) {
            key = Key { name: OTHER_ROWS.into(), kind: is_zone.then_some(ZONE), ..Key::default() };
            row = Row { name: key.name.clone(), kind: key.kind, ..Row::default() };
        }
        let entry = self.0.entry(key);
        let number = entry.index();
        let sums = entry.or_insert_with(|| RowSums { row, ..RowSums::default() });
        sums.row.kind.take_if(|others| *others != kind);
        sums.objects.extend(names.object(timing.activity).map(|object| (object.into(), ())));
        number
    }

    pub fn get(&mut self, number: usize) -> &mut RowSums {
        &mut self.0[number]
    }

    /// Adds up each `joined` neighbours among the rows' intervals.
    pub fn join_intervals(&mut self, joined: usize) {
        let sum = |cycles: &[u64]| cycles.iter().copied().fold(0, u64::saturating_add);
        for RowSums { row, .. } in self.0.values_mut() {
            row.over_time = row.over_time.chunks(joined).map(sum).collect();
        }
    }

    pub fn finish(self) -> Vec<Row> {
        self.0.into_values().map(RowSums::finish).collect()
    }
}

impl RowSums {
    pub fn add_waiter(&mut self, agent: &str, more: &Waiter) {
        let new = || Waiter { agent: agent.into(), ..Waiter::default() };
        let waiter = self.waiters.entry(agent.into()).or_insert_with(new);
        waiter.count += more.count;
        waiter.never_returned += more.never_returned;
        add(&mut waiter.cycles, more.cycles);
    }

    pub fn add_ender(&mut self, more: Ender) {
        let key = (more.agent.clone(), Shown::of(&more.location.site));
        let Some(ender) = self.enders.get_mut(&key) else {
            self.enders.insert(key, more);
            return;
        };
        ender.count += more.count;
        add(&mut ender.cycles, more.cycles);
        add(&mut ender.wake_up, more.wake_up);
    }

    pub fn finish(self) -> Row {
        let mut row = self.row;
        row.objects = self.objects.into_keys().collect();
        row.waiters = self.waiters.into_values().collect();
        row.waiters.sort_by_key(|waiter| Reverse((waiter.never_returned > 0, waiter.cycles)));
        row.ended_by = self.enders.into_values().collect();
        row.ended_by.sort_by_key(|ender| Reverse(ender.cycles));
        row.root_causes = self.causes.finish();
        row
    }
}

impl Causes {
    pub fn of(names: Names, segments: impl IntoIterator<Item = (Label, u64)>) -> Self {
        let mut causes = Self::default();
        segments.into_iter().for_each(|(label, cycles)| causes.add(names, label, cycles));
        causes
    }

    pub fn add(&mut self, names: Names, Label { agent, state, site }: Label, cycles: u64) {
        let causes = self.0.entry(names.agent(agent).into()).or_default();
        let key = (state, Shown::of(&names.group.sites[site.index()]));
        let new = || Cause { state, location: names.locate(site), cycles: 0 };
        add(&mut causes.entry(key).or_insert_with(new).cycles, cycles);
    }

    pub fn finish(self) -> Vec<Blame> {
        let blame = |(agent, causes): (String, FxIndexMap<_, Cause>)| {
            let mut causes: Vec<_> = causes.into_values().collect();
            causes.sort_by_key(|cause| Reverse(cause.cycles));
            let cycles = causes.iter().map(|cause| cause.cycles).fold(0, u64::saturating_add);
            Blame { agent, cycles, causes }
        };
        let mut blames: Vec<_> = self.0.into_iter().map(blame).collect();
        blames.sort_by_key(|blame| Reverse(blame.cycles));
        blames
    }
}
