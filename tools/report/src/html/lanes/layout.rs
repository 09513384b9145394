//! Gives each interval of a scene its columns and its row, and those their pixels.

use std::collections::BTreeSet;

use trace_analyzer::timeline::Interval;
use trace_check::exhibits::{REACH, Scene, anchors, is_access, is_same};
use trace_formats::AgentId;

pub const COLUMN: usize = 76;
pub const BOX_HEIGHT: usize = 34;
pub const LANE_MARGIN: usize = 18;
pub const TOP: usize = 38;
/// The width of the break where ticks are left out.
pub const BREAK: usize = 26;
pub const LONGEST_NAME: usize = 24;
const ROW: usize = 42;
/// The width of a character in a lane's name.
const NAME_CHARACTER: usize = 8;
const MOST_ROWS: usize = 4;

/// An interval with its first and last column, and its row in its lane.
pub struct Block {
    pub interval: Interval,
    pub first: usize,
    pub last: usize,
    row: usize,
}

#[derive(Clone, Copy)]
pub struct Column {
    pub tick: u64,
    pub left: usize,
}

pub struct Layout<'a> {
    pub scene: &'a Scene,
    pub columns: Vec<Column>,
    pub blocks: Vec<Block>,
    /// Each lane's top, and after them the picture's bottom.
    pub tops: Vec<usize>,
}

/// The ticks to show, of those `used`: all within the widest reach of the marks that fits.
fn shown_ticks(anchors: &BTreeSet<u64>, used: &BTreeSet<u64>, most: usize) -> Vec<u64> {
    let within = |reach: u64| {
        let is_near =
            |tick: &u64| anchors.range(tick.saturating_sub(reach)..=tick + reach).next().is_some();
        used.iter().copied().filter(is_near).collect::<Vec<_>>()
    };
    let fitting = (1..=REACH).rev().map(within).find(|ticks| ticks.len() <= most);
    fitting.unwrap_or_else(|| within(0))
}

fn columns(scene: &Scene, most: usize) -> Vec<Column> {
    let anchors = anchors(&scene.marks);
    let ends = scene.intervals.iter().flat_map(|it| [Some(it.begin), it.end]).flatten();
    let used: BTreeSet<_> = ends.chain(anchors.iter().copied()).collect();
    let name =
        |agent: &AgentId| scene.group.agents[agent.index()].name.chars().count().min(LONGEST_NAME);
    let mut left = 24 + NAME_CHARACTER * scene.lanes.iter().map(name).max().unwrap_or(0);
    let mut columns: Vec<Column> = Vec::new();
    for tick in shown_ticks(&anchors, &used, most) {
        let skips_ticks = columns.last().is_some_and(|last| {
            tick - last.tick > REACH || used.range(last.tick + 1..tick).next().is_some()
        });
        if skips_ticks {
            left += BREAK;
        }
        columns.push(Column { tick, left });
        left += COLUMN;
    }
    columns
}

impl<'a> Layout<'a> {
    /// It has at most so many columns, unless the marks alone take more.
    pub fn new(scene: &'a Scene, most: usize) -> Self {
        let mut layout =
            Self { scene, columns: columns(scene, most), blocks: Vec::new(), tops: vec![TOP] };
        // Events take the first row, and marks come before whatever may find no room.
        let all = || scene.marks.iter().flatten().chain(&scene.intervals);
        let events = all().filter(|it| !is_access(it));
        for interval in events.chain(all().filter(|it| is_access(it))) {
            layout.add(interval);
        }
        for &agent in &scene.lanes {
            let own = layout.blocks.iter().filter(|it| it.interval.agent == agent);
            let rows = own.map(|it| it.row + 1).max().unwrap_or(1);
            layout.tops.push(layout.bottom() + rows * ROW + 2 * LANE_MARGIN - 8);
        }
        layout
    }

    fn add(&mut self, interval: &Interval) {
        let first = self.columns.partition_point(|it| it.tick < interval.begin);
        let after =
            self.columns.partition_point(|it| interval.end.is_none_or(|end| it.tick <= end));
        if first >= after || self.find(interval).is_some() {
            return;
        }
        let is_free = |row: &usize| {
            let own = self.blocks.iter().filter(|it| it.interval.agent == interval.agent);
            own.filter(|it| it.row == *row).all(|it| it.last < first || after <= it.first)
        };
        let rows = if self.is_marked(interval) { usize::MAX } else { MOST_ROWS };
        if let Some(row) = (0..rows).find(is_free) {
            self.blocks.push(Block { interval: *interval, first, last: after - 1, row });
        }
    }

    pub fn is_marked(&self, interval: &Interval) -> bool {
        self.scene.marks.iter().flatten().any(|mark| is_same(mark, interval))
    }

    pub fn find(&self, interval: &Interval) -> Option<&Block> {
        self.blocks.iter().find(|block| is_same(&block.interval, interval))
    }

    pub fn width(&self) -> usize {
        self.right(self.columns.len() - 1) + 72
    }

    pub fn bottom(&self) -> usize {
        self.tops[self.tops.len() - 1]
    }

    pub fn left(&self, column: usize) -> usize {
        self.columns[column].left + 4
    }

    pub fn right(&self, column: usize) -> usize {
        self.columns[column].left + COLUMN - 4
    }

    pub fn middle(&self, column: usize) -> usize {
        self.columns[column].left + COLUMN / 2
    }

    /// From the top of an agent's lane to its bottom.
    pub fn lane(&self, agent: AgentId) -> std::ops::Range<usize> {
        let lane = self.scene.lanes.partition_point(|&other| other < agent);
        self.tops[lane]..self.tops[lane + 1]
    }

    pub fn top(&self, block: &Block) -> usize {
        self.lane(block.interval.agent).start + LANE_MARGIN + block.row * ROW
    }

    /// The heights at which a line from one block to another leaves and arrives.
    pub fn facing(&self, from: &Block, to: &Block) -> (usize, usize) {
        match (self.top(from), self.top(to)) {
            (above, below) if above < below => (above + BOX_HEIGHT, below),
            (below, above) if above < below => (below, above + BOX_HEIGHT),
            (level, _) => (level + BOX_HEIGHT, level + BOX_HEIGHT),
        }
    }
}
