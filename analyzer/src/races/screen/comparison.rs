//! One execution on its way through the cells. Short cuts clear the usual cells with a lookup or
//! two, and [`Comparison::judge`] takes the rest by the whole rule.

use trace_formats::{Span, limits};

use super::Full;
use super::cells::{Arena, Cell, Entry, Shadow};
use super::threads::{Sort, Thread, Threads};
use crate::clocks::{HappensBefore, LocksetId};
use crate::objects::Locksets;
use crate::races::rule::{self, LanePair, Probe};

pub struct Comparison<'a> {
    pub clocks: &'a HappensBefore,
    pub threads: &'a Threads,
    pub arena: &'a mut Arena,
    pub frontier: &'a [u32],
    pub locksets: Option<&'a mut Locksets>,
    pub sort: &'a Sort,
    pub epoch: u32,
    pub interval: u32,
    pub has_proxy: bool,
    pub visits: u64,
    /// In the spans that are not exactly one cell.
    pub bytes: u64,
    pub overruns: bool,
}

/// What an access makes of an earlier one in its cell.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Stays,
    Goes,
    /// It goes, and the access must be recorded as if it held no mutex.
    GoesUnguarded,
    Suspect,
}

/// What one lane is ordered after, in the terms of a [`Thread`].
#[derive(Clone, Copy)]
struct View<'a> {
    threads: &'a [Thread],
    components: &'a [u32],
    clock: &'a [u32],
    program: u32,
}

impl View<'_> {
    #[inline(always)]
    fn covers(&self, entry: Entry) -> bool {
        let thread = entry.thread as usize;
        (entry.epoch <= self.clock[self.components[thread] as usize])
            | (self.threads[thread].program == self.program)
    }
}

impl Comparison<'_> {
    /// Takes the lanes of one class.
    #[inline(always)]
    pub fn visit_lanes<const WRITES: bool>(
        &mut self,
        shadow: &mut Shadow,
        base: u32,
        spans: &[Span],
        lanes: u64,
        knows: &[u32],
    ) -> Result<(), Full> {
        let sort = self.sort;
        let threads = self.threads.all();
        let components = self.threads.components();
        for span in spans.iter().filter(|span| lanes >> span.lane & 1 == 1) {
            let ours = Entry { thread: sort.thread(span.lane), epoch: self.epoch };
            let view = View { threads, components, clock: knows, program: sort.program(span.lane) };
            let start = base.wrapping_add(span.offset);
            match shadow.cells().exactly(start, span.bytes) {
                Some(cell) => self.visit::<WRITES>(cell, ours, view, span.lane),
                None => {
                    self.visit_run::<WRITES>(shadow, (start, span.bytes), ours, view, span.lane)?
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn visit_run<const WRITES: bool>(
        &mut self,
        shadow: &mut Shadow,
        (start, bytes): (u32, u32),
        ours: Entry,
        view: View,
        lane: u8,
    ) -> Result<(), Full> {
        self.bytes += u64::from(bytes);
        if self.bytes > limits::MEMORY_BYTES.into() {
            return Err(Full);
        }
        self.overruns |= shadow.is_overrun_by(start, bytes);
        let cells = shadow.fit(start, bytes, self.arena)?;
        self.visits += cells.len() as u64;
        cells.iter_mut().for_each(|cell| self.visit::<WRITES>(cell, ours, view, lane));
        Ok(())
    }

    #[inline(always)]
    fn visit<const WRITES: bool>(&mut self, cell: &mut Cell, ours: Entry, view: View, lane: u8) {
        if cell.interval < self.interval {
            *cell = Cell::EMPTY;
        }
        cell.interval = cell.interval.max(self.interval);
        let sort = self.sort;
        let settled = View { clock: self.frontier, program: Thread::NO_PROGRAM - 1, ..view };
        let is_recorded = if !sort.stands_for_earlier {
            // With a proxy, both a copy and the frontier would have to ask about fences.
            !self.has_proxy && record::<WRITES>(cell, ours, view, settled)
        } else if sort.is_usual() {
            record::<WRITES>(cell, ours, view, view)
        } else {
            // Once a thread's own write has lost its mutexes, they would guard nothing more.
            let last = &view.threads[cell.write.thread as usize];
            let is_private = (last.program, last.lockset) == (view.program, LocksetId::EMPTY)
                && !settled.covers(cell.write);
            let unguarded = Entry { thread: sort.unguarded_thread(lane), ..ours };
            is_private && record::<WRITES>(cell, unguarded, view, view)
        };
        if !is_recorded && !cell.is_suspect() && (WRITES || !self.joins_readers(cell, ours, view)) {
            self.visit_with_care(cell, ours, lane);
        }
    }

    /// Brings a read's entry in a list up to date, if it has one and follows the list's writes.
    #[inline(never)]
    fn joins_readers(&mut self, cell: &Cell, ours: Entry, view: View) -> bool {
        let Some(list) = self.arena.list_mut(cell).filter(|_| !self.has_proxy) else {
            return false;
        };
        self.visits += 2 + list.len() as u64 / 4;
        let follows =
            |&entry: &Entry| !view.threads[entry.thread as usize].writes || view.covers(entry);
        let is_ours =
            |it: &&mut Entry| [ours.thread, self.sort.several_lanes()].contains(&it.thread);
        let own = list.iter().all(follows).then(|| list.iter_mut().find(is_ours)).flatten();
        own.map(|entry| entry.epoch = ours.epoch).is_some()
    }

    /// Judges each entry of a cell by the whole rule.
    #[inline(never)]
    fn visit_with_care(&mut self, cell: &mut Cell, mut ours: Entry, lane: u8) {
        let mut entries = self.arena.take(cell);
        self.visits += 6 + 2 * entries.len() as u64;
        let sort = self.sort;
        let threads = self.threads.all();
        let mut is_suspect = false;
        let mut is_guarded = true;
        entries.retain(|&entry| {
            let fate = self.judge(entry, &threads[entry.thread as usize], lane);
            is_suspect |= fate == Fate::Suspect;
            is_guarded &= fate != Fate::GoesUnguarded;
            fate == Fate::Stays
        });
        let sort = if is_guarded { sort } else { self.threads.sort(sort.unguarded) };
        ours.thread = sort.thread(lane);
        // Lanes that cannot race with each other share an entry, so a broadcast needs no list.
        let is_our_sort = |entry: &Entry| threads[entry.thread as usize].sort == sort.id;
        let has_other_lanes = entries.iter().any(|it| is_our_sort(it) && it.thread != ours.thread);
        if has_other_lanes && !sort.races_with_itself {
            entries.retain(|entry| !is_our_sort(entry));
            ours.thread = sort.several_lanes();
        } else {
            entries.retain(|entry| entry.thread != ours.thread);
        }
        entries.push(ours);
        let interval = (!is_suspect).then_some(self.interval);
        self.arena.put(cell, entries, interval, threads);
    }

    fn judge(&mut self, entry: Entry, theirs: &Thread, lane: u8) -> Fate {
        let earlier = self.threads.sort(theirs.sort);
        let later = self.sort;
        let conflicts = rule::conflict(self.clocks, &earlier.example, &later.example);
        // Lanes in lockstep are one thread, and can still store different values at once.
        let is_this_execution = (earlier.unguarded, entry.epoch) == (later.unguarded, self.epoch);
        if conflicts && is_this_execution {
            return Fate::Suspect;
        }
        let settles_in = self.threads.settles_in(entry.thread, self.has_proxy);
        if entry.epoch <= self.frontier[settles_in as usize] {
            return Fate::Goes;
        }
        let can_be_replaced = later.stands_for_earlier
            && earlier.is_passed_on_whole
            && (later.writes || !earlier.writes);
        if !conflicts && !can_be_replaced {
            return Fate::Stays;
        }
        let is_ordered = self.follows(entry, theirs, lane);
        // Only a conflict that nothing orders makes one section depend on another.
        let depends = conflicts && !is_ordered && earlier.writes;
        let mut share_a_mutex = || {
            let locksets = self.locksets.as_deref_mut();
            locksets.is_some_and(|it| it.keeps_apart(earlier.lockset, later.example.agent, depends))
        };
        if !is_ordered {
            if conflicts && !share_a_mutex() { Fate::Suspect } else { Fate::Stays }
        } else if !can_be_replaced {
            Fate::Stays
        } else if [LocksetId::EMPTY, earlier.lockset].contains(&later.lockset) {
            Fate::Goes
        } else if share_a_mutex() {
            Fate::Stays
        } else {
            Fate::GoesUnguarded
        }
    }

    /// Whether a lane of this execution is ordered after an entry, with any fence that it needs.
    fn follows(&self, entry: Entry, theirs: &Thread, lane: u8) -> bool {
        let earlier = &self.threads.sort(theirs.sort).example;
        let later = &self.sort.example;
        let state = self.clocks.state(later.agent);
        let later_class = state.class_of(lane);
        let same_lane = theirs.lane == Some(lane);
        self.clocks.state(earlier.agent).classes_in(theirs.lanes()).all(|earlier_class| {
            let pair = LanePair { earlier_class, later_class, same_lane };
            let covers = |fenced| {
                Probe::new(self.clocks, earlier, later, pair, fenced)
                    .is_none_or(|probe| probe.covers(state, entry.epoch))
            };
            covers(false) && (!rule::crosses_proxy(earlier, later) || covers(true))
        })
    }
}

/// FastTrack's usual case: records an access that `follows` the cell's entries, if those that it
/// overwrites are ones that it `replaces`.
#[inline(always)]
fn record<const WRITES: bool>(cell: &mut Cell, ours: Entry, follows: View, replaces: View) -> bool {
    let is_usual = if WRITES {
        replaces.covers(cell.write) & replaces.covers(cell.read) & (cell.write != ours)
    } else {
        follows.covers(cell.write)
            & (replaces.covers(cell.read) | (cell.read.thread == ours.thread))
    };
    if is_usual && WRITES {
        cell.write = ours;
        cell.read = Entry::NONE;
    } else if is_usual {
        cell.read = ours;
    }
    is_usual
}
