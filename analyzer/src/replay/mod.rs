//! Replays one group: rebuilds a global order from the agents' streams and the objects' semantics.
//!
//! Each agent runs until it blocks, and then the [`Scheduler`] names the next.

mod buffers;
mod ending;
mod facts;
mod fold;
pub mod hang;
mod lockstep;
mod misuse;
mod runner;
mod scheduler;
mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use trace_formats::{AgentId, ObjectId, SiteId};

pub use self::ending::ReplayResult;
pub use self::fold::ControlState;
use self::fold::Folder;
use self::runner::{Pause, Runner};
use self::scheduler::{Scheduler, Turn};
use crate::clocks::HappensBefore;
use crate::conclusions::Conclusions;
use crate::cursor::{Damage, Streams};
use crate::draft::Point;
use crate::loss::Window;
use crate::objects::{Context, CounterHistory, LockOrder, Locksets, Origins, Pairing, PhaseScopes};
use crate::races::{Method, Races};
use crate::{Abandonment, Options};

/// Clocks count in 32 bits.
const MOST_EVENTS: u64 = 1 << 31;

/// What earlier replays of a group found out, and the next one needs from its start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplayHints {
    pub method: Method,
    /// Trips that repeat are replayed too. See [`fold`].
    pub is_unfolded: bool,
    /// The group has accesses in the asynchronous proxy.
    pub has_proxy: bool,
    pub histories: BTreeMap<ObjectId, CounterHistory>,
    /// Who goes next at each choice, in an order that lets every wait return.
    pub script: Option<Vec<AgentId>>,
    /// If set, only these locks acquire, and accesses under a common mutex do not race.
    pub acquiring_locks: Option<BTreeSet<SiteId>>,
    /// No lane's reads trail past an instruction at which the lanes converge.
    pub lanes_keep_up: bool,
    /// Events order only what the manual [promises](trace_formats::Promise).
    pub to_the_letter: bool,
    /// Every operation on a phase barrier has the scope of the group.
    pub widens_phase_scopes: bool,
}

/// Why an agent's replay is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    Exited,
    /// Its stream ends with no exit.
    Stopped,
    /// Its evidence ends, for a reason that has been noted.
    Broken,
}

pub struct Replay<'a> {
    context: Context<'a>,
    runners: Vec<Runner<'a>>,
    scheduler: Scheduler,
    folder: Folder,
    /// Set if this replays what survives a loss.
    window: Option<Window>,
    /// Scratch: where each agent meets the others.
    sites: Vec<SiteId>,
    has_loss: bool,
    /// See [`ReplayHints::lanes_keep_up`].
    lanes_keep_up: bool,
    has_convergence: bool,
    /// Set if the agents wait for domains that can never start.
    crowding: Option<buffers::Crowding>,
    damage: Vec<String>,

    options: Options<'a>,
    reported_events: u64,
}

impl<'a> Replay<'a> {
    pub fn new(
        streams: Streams<'a>,
        hints: ReplayHints,
        window: Option<Window>,
        options: Options<'a>,
    ) -> Self {
        let names = streams.names;
        let runner = |agent| Runner {
            cursor: streams.cursor(agent),
            pending: None,
            stuck: Vec::new(),
            end: None,
            events: 0,
        };
        let follows_a_plan =
            hints.script.is_some() || !hints.histories.is_empty() || window.is_some();
        let folder = Folder::new(!hints.is_unfolded && !options.plain && !follows_a_plan);
        let mut clocks = HappensBefore::new(names.group);
        clocks.to_the_letter = hints.to_the_letter;
        let method = match hints.method {
            // A window may start or end in a critical section.
            Method::Discipline if window.is_some() => Method::Screen,
            method => method,
        };
        let mut races = Races::new(streams, &clocks, &options, method);
        races.has_proxy = hints.has_proxy;
        races.log.locksets = hints.acquiring_locks.map(|locks| Locksets::new(names.group, &locks));
        Self {
            context: Context {
                names,
                clocks,
                phase_scopes: PhaseScopes::new(hints.widens_phase_scopes),
                races,
                conclusions: Conclusions::default(),
                locks: LockOrder::default(),
                origins: Origins::default(),
                pairing: Pairing::new(names),
            },
            runners: names.agent_ids().map(runner).collect(),
            scheduler: Scheduler::new(
                names.group,
                hints.script.unwrap_or_default(),
                hints.histories,
            ),
            folder,
            window,
            sites: Vec::new(),
            has_loss: false,
            lanes_keep_up: hints.lanes_keep_up,
            has_convergence: false,
            crowding: None,
            damage: Vec::new(),
            options,
            reported_events: 0,
        }
    }

    pub fn run(mut self) -> ReplayResult {
        self.enter_windows();
        while !self.context.conclusions.has_given_up {
            if self.folder.is_due() {
                self.seek_fold();
            }
            let Some((agent, turn)) = self.scheduler.next().or_else(|| self.force()) else { break };
            if let Err(Damage(problem)) = self.advance(agent, turn) {
                self.damage.push(problem);
                self.end(agent, End::Broken);
            }
        }
        self.report_progress();
        self.finish()
    }

    /// An agent whose operation would go wrong. Where evidence is missing, that may be why, so none
    /// is named.
    #[cold]
    fn force(&mut self) -> Option<(AgentId, Turn)> {
        self.folder.interrupt();
        let has_gap = |runner: &Runner| {
            matches!(runner.end, Some(End::Broken | End::Stopped)) && runner.stuck.is_empty()
        };
        if self.window.is_some() || self.runners.iter().any(has_gap) {
            return None;
        }
        let pending = self.runners.iter().filter_map(|runner| runner.pending.as_ref());
        Some((
            self.scheduler.force(pending, self.context.names.header.knows.returns)?,
            Turn::Forced,
        ))
    }

    /// Runs an agent until it blocks or ends.
    #[inline]
    fn advance(&mut self, agent: AgentId, mut turn: Turn) -> Result<(), Damage> {
        loop {
            let runner = &mut self.runners[agent.index()];
            match runner.end {
                Some(End::Exited) => return runner.cursor.expect_end(),
                None if !self.context.conclusions.has_given_up => {}
                _ => return Ok(()),
            }
            let turn = std::mem::replace(&mut turn, Turn::Free);
            let pause = match &mut self.window {
                None => runner.run(agent, turn, &mut self.scheduler, &mut self.context, None),
                Some(window) => {
                    runner.run_window(agent, turn, &mut self.scheduler, &mut self.context, window)
                }
            };
            match pause {
                Pause::SetAside => return Ok(()),
                Pause::Local(point, event) => self.apply_local(point, &event),
                Pause::Together(barrier) => self.run_lockstep(barrier),
                Pause::EndOfBatch => self.refill(agent)?,
                Pause::Abandoned(cause) => {
                    self.context.conclusions.give_up(self.context.names, agent, cause)
                }
                Pause::Damaged(problem) => return Err(runner.cursor.damage(problem)),
            }
        }
    }

    #[cold]
    fn refill(&mut self, agent: AgentId) -> Result<(), Damage> {
        self.report_progress();
        self.folder.interrupt();
        let runner = &mut self.runners[agent.index()];
        if runner.events > MOST_EVENTS {
            self.context.conclusions.give_up(self.context.names, agent, Abandonment::TooManyEvents);
        } else if runner.cursor.refill()? {
            let Context { races, clocks, .. } = &mut self.context;
            if let Err(cause) = races.define(clocks, agent, &mut runner.cursor.batch) {
                self.context.conclusions.give_up(self.context.names, agent, cause);
            }
        } else {
            self.end(agent, End::Stopped);
        }
        Ok(())
    }

    fn exit(&mut self, point: Point) {
        self.scheduler.exit(point.agent, &mut self.context);
        self.context.races.lifetimes.exit(&mut self.context.clocks, point);
        self.context.conclusions.exits.push(point);
        self.end(point.agent, End::Exited);
    }

    fn end(&mut self, agent: AgentId, end: End) {
        self.folder.interrupt();
        self.runners[agent.index()].end = Some(end);
        self.context.clocks.state_mut(agent).live = false;
    }

    fn events(&self) -> u64 {
        self.runners.iter().map(|runner| runner.events).sum()
    }

    fn report_progress(&mut self) {
        if let Some(progress) = self.options.progress {
            let events = self.events();
            progress.fetch_add(
                events - std::mem::replace(&mut self.reported_events, events),
                Ordering::Relaxed,
            );
        }
    }
}
