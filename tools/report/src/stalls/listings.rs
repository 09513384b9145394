//! The tables that the terminal and the page both show, as text in cells.

use std::cmp::Reverse;

use trace_analyzer::stalls::{Blame, Cause, CriticalPath, Grouping, LongWait, Row};
use trace_check::stalls::{Measurement, Pair, StallReport};

use super::figures::{self, blamed_cycles, fraction, percent};
use crate::words::{counted, grouped};

const PERCENTILES: [(&str, f64); 4] =
    [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p99.9", 99.9)];
/// How many agents a list of blame shows, and how many causes of each.
const MOST_BLAMED: usize = 5;
const MOST_CAUSES: usize = 3;
/// An agent's further causes are left out below this part of the whole.
const LEAST_CAUSE: f64 = 0.05;

pub struct Listing {
    pub caption: Option<String>,
    /// What a line stands for.
    pub subject: &'static str,
    pub headings: Vec<&'static str>,
    pub lines: Vec<Line>,
    /// How many more lines there are.
    pub hidden: usize,
    pub sum: Option<Line>,
}

#[derive(Default)]
pub struct Line {
    pub title: Title,
    /// One for each heading. None is a figure that is not known.
    pub cells: Vec<Option<String>>,
    pub details: Vec<String>,
}

/// Such as `wait`, `on tiles` and `pipe.c:49`. The last two may be empty.
#[derive(Default)]
pub struct Title {
    pub name: String,
    pub objects: String,
    pub place: String,
}

impl Title {
    fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// A column of figures about `T`.
struct Column<'a, T> {
    heading: &'static str,
    cell: Box<dyn Fn(T) -> Option<String> + 'a>,
}

struct Columns<'a, T>(Vec<Column<'a, T>>);

impl<'a, T: Copy> Columns<'a, T> {
    fn add(&mut self, heading: &'static str, cell: impl Fn(T) -> Option<String> + 'a) {
        self.0.push(Column { heading, cell: Box::new(cell) });
    }

    /// Adds a column of cycles and, if the clock's frequency is known, one of their time.
    fn add_cycles(
        &mut self,
        heading: &'static str,
        hertz: Option<u64>,
        cycles: impl Fn(T) -> Option<u64> + Copy + 'a,
    ) {
        self.add(heading, move |item| cycles(item).map(grouped));
        if hertz.is_some() {
            self.add("time", move |item| figures::time(cycles(item)?, hertz));
        }
    }

    fn line(&self, item: T, title: Title, details: Vec<String>) -> Line {
        Line { title, cells: self.0.iter().map(|column| (column.cell)(item)).collect(), details }
    }

    fn listing(&self, subject: &'static str, lines: Vec<Line>) -> Listing {
        let headings = self.0.iter().map(|column| column.heading).collect();
        Listing { caption: None, subject, headings, lines, hidden: 0, sum: None }
    }
}

/// The first rows of the stalls or the zones.
pub struct Ranking<'a> {
    report: &'a StallReport,
    pairs: Vec<Pair<'a>>,
    hidden: usize,
    has_several_kernels: bool,
}

impl<'a> Ranking<'a> {
    /// The first `most` rows that ever waited. A row that has gone ranks by what it was.
    pub fn new(report: &'a StallReport, mut pairs: Vec<Pair<'a>>, most: usize) -> Self {
        let weight = |row: &Row| (row.never_returned > 0, row.cycles.total());
        let has_waited = |row: &Row| weight(row) > (false, 0);
        pairs.retain(|pair| pair.now.into_iter().chain(pair.before).any(has_waited));
        pairs.sort_by_key(|pair| Reverse(weight(pair.row)));
        let hidden = pairs.len().saturating_sub(most);
        pairs.truncate(most);
        let mut kernels = pairs.iter().filter_map(|pair| pair.now?.kernel.as_ref());
        let first = kernels.next();
        let has_several_kernels = kernels.any(|kernel| Some(kernel) != first);
        Self { report, pairs, hidden, has_several_kernels }
    }

    /// Whether no row ever waited.
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty() && self.hidden == 0
    }

    pub fn rows(&self) -> impl Iterator<Item = (&'a Row, Title)> {
        self.pairs.iter().filter_map(|pair| pair.now).map(|row| (row, self.title(row)))
    }

    pub fn of_stalls(&self) -> Option<Listing> {
        let all = self.report.all();
        let columns = self.columns(&[&self.pairs[..], &[all]].concat());
        let grouping = self.report.now.table.grouping;
        let details = |pair: Pair| pair.now.map(|row| details(row, grouping)).unwrap_or_default();
        let line = |&pair: &Pair<'a>| columns.line(pair, self.title(pair.row), details(pair));
        let listing = columns.listing(grouping.name(), self.pairs.iter().map(line).collect());
        let sum = Some(columns.line(all, Title::named(&all.row.name), Vec::new()));
        (!self.is_empty()).then_some(Listing { hidden: self.hidden, sum, ..listing })
    }

    pub fn of_zones(&self) -> Option<Listing> {
        let columns = self.columns(&self.pairs);
        let line = |&pair: &Pair<'a>| columns.line(pair, self.title(pair.row), Vec::new());
        let lines = self.pairs.iter().map(line).collect();
        let listing = columns.listing("zone (work and waits together)", lines);
        (!self.is_empty()).then_some(Listing { hidden: self.hidden, ..listing })
    }

    fn title(&self, row: &Row) -> Title {
        let mut place = row.location.as_ref().map(figures::place).unwrap_or_default();
        if let Some(kernel) = row.kernel.as_ref().filter(|_| self.has_several_kernels) {
            place = format!("{place} in {}", figures::one_line(kernel)).trim_start().into();
        }
        let objects = figures::on_objects(&row.name, &row.objects);
        Title { name: figures::one_line(&row.name), objects, place }
    }

    /// The columns that say something about these rows.
    fn columns(&self, pairs: &[Pair]) -> Columns<'a, Pair<'a>> {
        let compares = self.report.before.is_some();
        let any = |test: fn(&Row) -> bool| pairs.iter().any(|pair| test(pair.row));
        // The total of a row whose every wait is still open would read as no stall at all.
        let measured = |pair: Pair<'a>| pair.now.filter(|row| row.cycles.count() > 0);
        let mut columns = Columns::<Pair>(Vec::new());
        if any(|row| row.never_returned > 0) {
            columns.add("never ended", |pair| Some(grouped(pair.now?.never_returned)));
        }
        let hertz = self.report.now.time.hertz;
        columns.add_cycles("total", hertz, move |pair| Some(measured(pair)?.cycles.total()));
        if compares {
            columns.add("before", |pair| Some(grouped(pair.before?.cycles.total())));
            columns.add("change", |pair| Some(change(pair)));
        }
        columns.add("share", move |pair| Some(percent(measured(pair)?.share)));
        if any(|row| row.wake_up > 0) {
            let share = |row: &Row| percent(fraction(row.wake_up, row.cycles.total()));
            columns.add("wake-up", move |pair| measured(pair).map(share));
        }
        columns.add("count", |pair| Some(grouped(pair.now?.cycles.count())));
        if any(|row| row.cycles.max().is_some()) {
            for (heading, rank) in PERCENTILES {
                columns.add(heading, move |pair| pair.now?.cycles.percentile(rank).map(grouped));
                if compares && rank == 99.0 {
                    let before = move |pair: Pair| pair.before?.cycles.percentile(rank);
                    columns.add("p99 before", move |pair| before(pair).map(grouped));
                }
            }
            columns.add("max", |pair| pair.now?.cycles.max().map(grouped));
        }
        columns
    }
}

fn change(pair: Pair) -> String {
    match [pair.before, pair.now].map(|row| row.map(|row| row.cycles.total())) {
        [None, _] => "new".into(),
        [_, None] => "gone".into(),
        [Some(before), Some(now)] if before == now => "same".into(),
        [Some(0), _] => "from 0".into(),
        [Some(before), Some(now)] => format!("{:+.1}%", 100.0 * (now as f64 / before as f64 - 1.0)),
    }
}

fn details(row: &Row, grouping: Grouping) -> Vec<String> {
    let names_agents = grouping != Grouping::Agent;
    let stuck = figures::stuck(row).filter(|_| names_agents);
    let waiters = figures::waiters(row).filter(|_| names_agents);
    let parties: Vec<_> = [stuck, waiters, figures::enders(row)].into_iter().flatten().collect();
    let parties = (!parties.is_empty()).then(|| parties.join("; "));
    // The root cause is news only where the chief ender was itself held up.
    let is_ender = |blame: &&Blame| row.ended_by.first().is_some_and(|it| it.agent == blame.agent);
    let root = row.root_causes.first().filter(|blame| !is_ender(blame));
    let root = root.map(|blame| figures::root_cause(blame, blamed_cycles(&row.root_causes)));
    parties.into_iter().chain(root).collect()
}

/// What follows the table of stalls: root causes, the critical path and the `longest` waits.
pub fn explanations(now: &Measurement, longest: usize) -> impl Iterator<Item = Listing> {
    let critical_path = now.table.critical_path.as_ref().map(|path| critical_path(now, path));
    let listings = [Some(root_causes(now)), critical_path, Some(longest_waits(now, longest))];
    listings.into_iter().flatten().filter(|listing| !listing.lines.is_empty())
}

fn root_causes(now: &Measurement) -> Listing {
    let blames = &now.table.all.root_causes;
    let whole = figures::length(blamed_cycles(blames), now.time.hertz);
    let caption = format!("root causes: who was busy during the {whole} of waiting for a signal");
    Listing { caption: Some(caption), ..blame(blames, now.time.hertz) }
}

fn critical_path(now: &Measurement, path: &CriticalPath) -> Listing {
    let length = figures::length(path.cycles, now.time.hertz);
    let group = group(now, &path.input, &path.group);
    let caption = format!("critical path: the chain of work that made {group} take {length}");
    Listing { caption: Some(caption), ..blame(&path.agents, now.time.hertz) }
}

fn group(now: &Measurement, input: &str, group: &str) -> String {
    match now.inputs.len() {
        1 => group.into(),
        _ => format!("{group} of {input}"),
    }
}

fn blame(blames: &[Blame], hertz: Option<u64>) -> Listing {
    let whole = blamed_cycles(blames);
    let mut columns = Columns::<u64>(Vec::new());
    columns.add_cycles("total", hertz, Some);
    columns.add("share", move |cycles| Some(percent(fraction(cycles, whole))));
    let line = |blame: &Blame| {
        let share = |cause: &Cause| fraction(cause.cycles, whole);
        let large = blame.causes.partition_point(|cause| share(cause) >= LEAST_CAUSE);
        let causes = blame.causes.iter().take(large.clamp(1, MOST_CAUSES));
        let details = causes.map(|it| format!("{} {}", percent(share(it)), figures::cause(it)));
        columns.line(blame.cycles, Title::named(&blame.agent), details.collect())
    };
    let (shown, others) = blames.split_at(blames.len().min(MOST_BLAMED));
    let mut lines: Vec<_> = shown.iter().map(line).collect();
    if !others.is_empty() {
        let title = Title::named(&counted(others.len() as u64, "other"));
        lines.push(columns.line(blamed_cycles(others), title, Vec::new()));
    }
    columns.listing("agent", lines)
}

fn longest_waits(now: &Measurement, most: usize) -> Listing {
    let hertz = now.time.hertz;
    let sorts = now.table.longest.chunk_by(|one, next| one.has_returned == next.has_returned);
    let waits: Vec<_> = sorts.flat_map(|waits| waits.iter().take(most)).collect();
    let mut columns = Columns::<&LongWait>(Vec::new());
    columns.add_cycles("cycles", hertz, |wait| wait.has_returned.then_some(wait.cycles));
    columns.add("began at", move |wait| {
        figures::time(wait.begin, hertz).or_else(|| Some(grouped(wait.begin)))
    });
    columns.add("round", |wait| Some(grouped(wait.round)));
    let has_several_groups =
        now.inputs.len() > 1 || now.table.longest.windows(2).any(|it| it[0].group != it[1].group);
    let mut lines = Vec::new();
    for wait in waits {
        let text = &wait.location.site.text;
        let title = Title {
            name: figures::one_line(text),
            objects: figures::on_objects(text, wait.object.as_slice()),
            place: figures::place(&wait.location),
        };
        let waiter = match has_several_groups {
            true => format!("{} in {}", wait.agent, group(now, &wait.input, &wait.group)),
            false => wait.agent.clone(),
        };
        lines.push(columns.line(wait, title, story(wait, &waiter, hertz)));
    }
    Listing { caption: Some("longest waits".into()), ..columns.listing("site", lines) }
}

/// Who waited, who ended it, and why.
fn story(wait: &LongWait, waiter: &str, hertz: Option<u64>) -> Vec<String> {
    let Some(ender) = &wait.ended_by else {
        return vec![match wait.has_returned {
            true => format!("{waiter} waited"),
            false => format!("never ended for {waiter}"),
        }];
    };
    let mut parties = format!("{waiter} waited; ended by {}", figures::ender(ender));
    if ender.wake_up > 0 {
        parties += &format!("; woke up {} later", figures::length(ender.wake_up, hertz));
    }
    let root = wait.root_cause.as_ref().filter(|blame| blame.agent != ender.agent);
    let root = root.map(|blame| figures::root_cause(blame, wait.cycles - ender.wake_up));
    [parties].into_iter().chain(root).collect()
}

/// A line for each interval of time.
pub fn over_time(now: &Measurement) -> Listing {
    const BAR_WIDTH: f64 = 30.0;
    let course = &now.table.course;
    let hertz = now.time.hertz;
    let at = |index: usize| &course.intervals[index];
    let mut columns = Columns::<usize>(Vec::new());
    columns.add("from", |index| {
        let begin = index as u64 * course.width();
        figures::time(begin, hertz).or_else(|| Some(grouped(begin)))
    });
    columns.add("total", |index| Some(grouped(at(index).stalled)));
    columns.add("share", |index| Some(percent(at(index).share())));
    columns.add("count", |index| Some(grouped(at(index).waits.count())));
    columns.add("p50", |index| at(index).waits.percentile(50.0).map(grouped));
    columns.add("p99", |index| at(index).waits.percentile(99.0).map(grouped));
    columns.add("max", |index| at(index).waits.max().map(grouped));
    let bar = |index| Title::named(&"█".repeat((BAR_WIDTH * at(index).share()).ceil() as usize));
    let lines = (0..course.intervals.len()).map(|it| columns.line(it, bar(it), Vec::new()));
    columns.listing("", lines.collect())
}
