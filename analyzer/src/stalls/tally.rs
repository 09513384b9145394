//! Adds up timings. Groups and traces number things differently, so rows are joined by name.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_formats::{Activity, AgentId, Group, Op, Site, SiteId, Source, Timing};

use super::{Ender, Grouping, Location, Row, Table, for_each_ended_wait, for_each_timing, kind_of};
use crate::cursor::{Cursor, Damage};

/// Each row holds a histogram of 16 KiB or more. Later names share one row.
const MOST_ROWS: usize = 1 << 14;
const OTHER_ROWS: &str = "(all others)";
const ZONE: &str = "zone";

/// Builds a [`Table`] from any number of traces.
#[derive(Debug, Default)]
pub struct Tally {
    table: Table,
    rows: Vec<Row>,
    indices: FxHashMap<Key, usize>,
    /// For each row, agent and site, the place among the row's enders.
    enders: FxHashMap<(usize, String, Site), usize>,
    /// The running time of the agents with each name.
    runs: FxHashMap<String, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Key {
    name: String,
    kind: Option<&'static str>,
    /// The kernel's name, and the site in it.
    site: Option<(Option<String>, Site)>,
}

/// One group while it is added.
struct Part<'a> {
    source: &'a dyn Source,
    index: usize,
    group: &'a Group,
    file: &'a str,
    rows: FxHashMap<(AgentId, SiteId, Activity), usize>,
}

/// How long one agent ran.
#[derive(Clone, Default)]
struct Life {
    declared: Option<u64>,
    /// From its first timing to its last.
    span: Option<Range<u64>>,
}

impl Tally {
    /// An empty tally.
    pub fn new(grouping: Grouping) -> Self {
        Self { table: Table { grouping, ..Table::default() }, ..Self::default() }
    }

    /// Adds a trace whose sites count their lines in `file`. Returns what is missing from it, a
    /// sentence each.
    pub fn add(&mut self, source: &dyn Source, file: &str) -> Vec<String> {
        let mut gaps: Vec<String> = source.damage().iter().map(ToString::to_string).collect();
        let mut has_timings = false;
        for index in 0..source.group_count() {
            let group = source.group(index).map_err(|error| error.to_string());
            let added = group.and_then(|group| {
                group.validate()?;
                let mut part =
                    Part { source, index, group: &group, file, rows: FxHashMap::default() };
                let read = self.add_timings(&mut part, &mut has_timings);
                self.add_enders(&mut part);
                read.and_then(|()| part.check_streams())
            });
            gaps.extend(added.err().filter(|_| gaps.len() < crate::MOST_REASONS));
        }
        gaps.extend((!has_timings).then(|| "the trace holds no timings".into()));
        gaps
    }

    /// Ranks the rows.
    pub fn finish(self) -> Table {
        let Self { mut table, mut rows, runs, .. } = self;
        let share = |row: &Row, run: u64| {
            if run == 0 { 0.0 } else { row.cycles.total() as f64 / run as f64 }
        };
        for row in &mut rows {
            let own = runs.get(&row.name).filter(|_| row.kind.is_none());
            row.share = share(row, *own.unwrap_or(&table.run_cycles));
            row.ended_by.sort_by_key(|ender| Reverse(ender.cycles));
        }
        rows.sort_by_key(|row| Reverse((row.cycles.total(), row.never_returned)));
        (table.zones, table.stalls) = rows.into_iter().partition(|row| row.kind == Some(ZONE));
        table.all.name = "all stalls".into();
        table.all.share = share(&table.all, table.run_cycles);
        table
    }

    fn add_timings(&mut self, part: &mut Part, has_timings: &mut bool) -> Result<(), String> {
        let mut lives = vec![Life::default(); part.group.agents.len()];
        let read = for_each_timing(part.source, part.index, part.group, |timing| {
            *has_timings = true;
            lives[timing.agent.index()].extend(timing);
            if let Some(row) = self.row(part, timing) {
                record(&mut self.rows[row], timing);
                if timing.activity != Activity::Zone {
                    record(&mut self.table.all, timing);
                }
            }
        });
        for (agent, life) in part.group.agents.iter().zip(lives) {
            let cycles = life.declared.or(life.span.map(|span| span.end - span.start)).unwrap_or(0);
            for sum in
                [self.runs.entry(agent.name.clone()).or_default(), &mut self.table.run_cycles]
            {
                *sum = sum.saturating_add(cycles);
            }
        }
        read
    }

    fn add_enders(&mut self, part: &mut Part) {
        let mut sums = std::collections::BTreeMap::<_, (u64, u64)>::new();
        for_each_ended_wait(part.source, part.index, part.group, |wait, signal| {
            if let Some(row) = self.row(part, wait) {
                let (count, cycles) = sums.entry((row, signal.agent, signal.site)).or_default();
                *count = *count + 1;
                *cycles = cycles.saturating_add(wait.cycles.unwrap_or(0));
            }
        });
        for ((row, agent, site), (count, cycles)) in sums {
            let agent = part.group.agents[agent.index()].name.clone();
            let location = part.locate(site);
            let enders = &mut self.rows[row].ended_by;
            let place = *self
                .enders
                .entry((row, agent.clone(), location.site.clone()))
                .or_insert_with(|| {
                    enders.push(Ender { agent, location, count: 0, cycles: 0 });
                    enders.len() - 1
                });
            enders[place].count += count;
            enders[place].cycles = enders[place].cycles.saturating_add(cycles);
        }
    }

    /// The row of a stall or a zone.
    fn row(&mut self, part: &mut Part, timing: &Timing) -> Option<usize> {
        let is_zone = timing.activity == Activity::Zone;
        let kind = if is_zone { ZONE } else { kind_of(part.group, timing.activity)? };
        let ids = (timing.agent, timing.site, timing.activity);
        if let Some(&row) = part.rows.get(&ids) {
            return Some(row);
        }
        let mut key =
            part.key(if is_zone { Grouping::Site } else { self.table.grouping }, timing, kind);
        if self.rows.len() >= MOST_ROWS && !self.indices.contains_key(&key) {
            key = Key { name: OTHER_ROWS.into(), kind: is_zone.then_some(ZONE), site: None };
        }
        let row = *self.indices.entry(key).or_insert_with_key(|key| {
            let location = key.site.as_ref().map(|_| part.locate(timing.site));
            self.rows.push(Row {
                name: key.name.clone(),
                location,
                kind: key.kind,
                ..Row::default()
            });
            self.rows.len() - 1
        });
        part.rows.insert(ids, row);
        Some(row)
    }
}

fn record(row: &mut Row, timing: &Timing) {
    match (timing.activity, timing.cycles) {
        (_, None) => row.never_returned += 1,
        (Activity::Total { count }, Some(cycles)) => row.cycles.record_total(count, cycles),
        (_, Some(cycles)) => row.cycles.record(cycles),
    }
}

impl Life {
    fn extend(&mut self, timing: &Timing) {
        let end = timing.begin.saturating_add(timing.cycles.unwrap_or(0));
        let span = self.span.get_or_insert(timing.begin..end);
        *span = span.start.min(timing.begin)..span.end.max(end);
        if let (Activity::Run, Some(cycles)) = (timing.activity, timing.cycles) {
            self.declared = Some(cycles.saturating_add(self.declared.unwrap_or(0)));
        }
    }
}

impl Part<'_> {
    fn locate(&self, site: SiteId) -> Location {
        Location { file: self.file.into(), site: self.group.sites[site.index()].clone() }
    }

    fn key(&self, grouping: Grouping, timing: &Timing, kind: &'static str) -> Key {
        let named = |name: &str| Key { name: name.trim().into(), kind: Some(kind), site: None };
        let group = self.group;
        let site = &self.group.sites[timing.site.index()];
        match (grouping, timing.activity) {
            (Grouping::Site, _) => Key {
                site: Some((self.source.header().kernel.clone(), site.clone())),
                ..named(&site.text)
            },
            (Grouping::Agent, _) => {
                Key { name: group.agents[timing.agent.index()].name.clone(), ..Key::default() }
            }
            (Grouping::Kind, _) => named(kind),
            (_, Activity::Wait(object) | Activity::Meet(object)) => {
                named(&group.objects[object.index()].name)
            }
            (_, Activity::Drain(queue)) => named(&group.queues[queue.index()].name),
            _ => named("(no object)"),
        }
    }

    /// Fails where an agent's record has a hole, since its stalls there are missing too.
    fn check_streams(&self) -> Result<(), String> {
        for (agent, id) in self.group.agents.iter().zip((0..).map(AgentId)) {
            let mut cursor = Cursor::new(self.source, self.index, self.group, id);
            while cursor.refill().map_err(|Damage(problem)| problem)? {
                let hole = cursor.batch.events().iter().find_map(|event| match event.op {
                    Op::Unknown { reason } => Some(self.group.texts[reason.index()].as_str()),
                    Op::Lost { .. } => Some("records were lost"),
                    _ => None,
                });
                if let Some(reason) = hole {
                    return Err(format!(
                        "stalls of {} in {} are missing: {reason}",
                        agent.name, self.group.name
                    ));
                }
            }
        }
        Ok(())
    }
}
