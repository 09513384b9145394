//! Takes one group to its findings.
//!
//! 1. Replay it, again if a replay learnt something that it needed from the start. It is first read
//!    to the letter of the manual, and if that finds an error, as devices behave.
//! 2. Seek witnesses for the predictions, and grade the races.
//! 3. If records were lost, check what survives. Otherwise try other orders of its mutexes.
//! 4. Say when each finding happened.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use trace_formats::Source;

use crate::cursor::Streams;
use crate::draft::Names;
use crate::loss::{self, Survey, Window};
use crate::races::{self, Method, Race, ReportedRace};
use crate::replay::{Replay, ReplayHints, ReplayResult};
use crate::witness::{Answer, Prover};
use crate::{Analysis, Finding, Gap, Grade, Kind, Options, Role, Severity, merge, when};

/// Replays after which the order on counters with several suppliers must have settled.
const MOST_REPLAYS: usize = 32;

pub fn analyze(source: &dyn Source, index: usize, options: Options) -> Analysis {
    let group = source.group(index).map_err(|error| error.to_string());
    let group = match group.and_then(|group| group.validate().map(|()| group)) {
        Ok(group) => group,
        Err(problem) => return Analysis { damage: vec![problem], ..Analysis::default() },
    };
    let streams =
        Streams { source, index, names: Names { header: source.header(), group: &group } };
    let method =
        if options.screen_first { Method::first_screen(&group) } else { Method::default() };
    GroupCheck { streams, options, method, prover: None, dropped: Vec::new() }.run()
}

struct GroupCheck<'a> {
    streams: Streams<'a>,
    options: Options<'a>,
    /// What has proved cheapest so far.
    method: Method,
    /// It reads the group again, so it is made only when it is needed.
    prover: Option<Prover<'a>>,
    /// The races that are [excused](Self::are_excused_by_scope).
    dropped: Vec<Finding>,
}

impl<'a> GroupCheck<'a> {
    fn run(mut self) -> Analysis {
        let (mut result, by_the_letter) = self.replay_both_readings();
        let protocol = self.judge_predictions(&mut result);
        let mut findings = Vec::new();
        let mut races = self.grade_races(&mut result);
        if result.has_convergence {
            self.soften_trailing_lanes(&mut races);
        }
        self.drop_repeated_warnings(&mut races);
        merge(&mut findings, races);
        merge(&mut findings, protocol);
        let unpromised = by_the_letter.map(|it| self.unpromised_races(it, &findings));
        merge(&mut findings, unpromised.into_iter().flatten());
        if !result.has_loss {
            let hidden = self.races_under_other_lock_orders(&mut result, &findings);
            merge(&mut findings, hidden);
        } else if let Some(survey) = Survey::new(self.streams) {
            merge(&mut findings, self.check_windows(&survey, &mut result));
            merge(&mut findings, loss::drift::findings(&survey));
            merge(&mut findings, loss::hang::finding(&survey));
        }
        // A read that comes too early finds nothing written, and a flaw of its own says why.
        if findings.iter().any(|finding| {
            finding.severity == Severity::Error && finding.kind != Kind::UndefinedUse
        }) {
            findings.retain(|it| it.kind != Kind::UninitRead || it.sites[0].part != Role::Misuse);
        }
        when::date(self.streams, &mut findings);
        findings.iter_mut().for_each(|finding| finding.group = self.streams.index);
        let ReplayResult { gaps, damage, coverage, .. } = result;
        Analysis { findings, gaps, damage, coverage, ..Analysis::default() }
    }

    fn prover(&mut self) -> &mut Prover<'a> {
        self.prover.get_or_insert_with(|| Prover::new(self.streams))
    }

    /// The replay that decides the verdict, and that to the letter if it is another one.
    fn replay_both_readings(&mut self) -> (ReplayResult, Option<ReplayResult>) {
        let strict = self.replay(ReplayHints { to_the_letter: true, ..Default::default() }, None);
        let is_grave = |it: &Finding| it.severity == Severity::Error && !it.pairs.is_empty();
        let has_error = strict.races.iter().any(Race::is_grave)
            || strict.findings.iter().any(is_grave)
            || strict.gaps.contains(&Gap::UndecidedRace);
        if !strict.has_withheld_order || !has_error {
            return (strict, None);
        }
        (self.replay(ReplayHints::default(), None), Some(strict))
    }

    /// The races that only the letter of the manual gives, as warnings.
    fn unpromised_races(&self, strict: ReplayResult, known: &[Finding]) -> Vec<Finding> {
        let known = pairs_of(known);
        let shared = races::report(self.streams, &strict.races, None).map(|race| race.finding);
        let mut races: Vec<_> = shared.chain(strict.findings.iter().cloned()).collect();
        races.retain(|it| !it.pairs.is_empty() && is_apart_from(it, &known));
        // Those that a narrow scope explains were dropped for good.
        races.retain(|it| !self.dropped.iter().any(|dropped| dropped.is_same_flaw(it)));
        for race in &mut races {
            race.severity = Severity::Warning;
            let note = self.streams.names.header.vocabulary.unpromised.as_deref();
            race.notes.push(note.unwrap_or(UNPROMISED).into());
        }
        races
    }

    /// Whether the memory of a race has a [tolerance](trace_formats::Memory::tolerance).
    fn has_tolerance(&self, race: &Finding) -> bool {
        let mut memories = self.streams.names.group.memories.iter();
        let name = race.bytes.as_ref().map(|bytes| &bytes.memory);
        memories.any(|memory| memory.tolerance.is_some() && Some(&memory.name) == name)
    }

    /// An instruction may read a memory both as it starts and while it runs. The error then says
    /// all that the warning does.
    fn drop_repeated_warnings(&self, races: &mut Vec<Finding>) {
        let errors = races.iter().filter(|race| race.severity == Severity::Error);
        let errors: FxHashSet<_> = errors.flat_map(|it| &it.pairs).map(|it| it.identity).collect();
        races.retain(|race| {
            race.severity == Severity::Error
                || race.pairs.iter().any(|pair| !errors.contains(&pair.identity))
                || !self.has_tolerance(race)
        });
    }

    /// Which races need no more than a wider scope on a phase barrier, and have no ordinary access
    /// to another domain's memory. Pipelines across a cluster signal with the default scope, and
    /// rely on it wherever only asynchronous operations cross.
    fn are_excused_by_scope(&mut self, result: &ReplayResult) -> Vec<bool> {
        let is_candidate = |race: &Race| !race.reaches_abroad;
        let agents = &self.streams.names.group.agents;
        let has_domains = agents.iter().any(|agent| agent.domain != agents[0].domain);
        if !has_domains || !result.has_narrow_phase_scope || !result.races.iter().any(is_candidate)
        {
            return vec![false; result.races.len()];
        }
        let wide =
            self.replay(ReplayHints { widens_phase_scopes: true, ..Default::default() }, None);
        let is_left = |race: &Race| {
            let mut alike = wide.races.iter().filter(|it| it.example.hazard == race.example.hazard);
            alike.any(|it| it.overflowed || !it.site_pairs.is_disjoint(&race.site_pairs))
        };
        result
            .races
            .iter()
            .map(|race| is_candidate(race) && !race.overflowed && !is_left(race))
            .collect()
    }

    /// Replays the group, or its windows, and then explains what the screen suspects, if anything.
    fn replay(&mut self, mut hints: ReplayHints, window: Option<&Window>) -> ReplayResult {
        hints.method = self.method.clone();
        let mut dependent_locks = BTreeSet::new();
        let mut has_too_many_locksets = false;
        loop {
            let mut result = self.replay_until_settled(hints.clone(), window);
            has_too_many_locksets |= result.has_too_many_locksets;
            let Some(method) = result.next_method.take() else {
                result.has_too_many_locksets = has_too_many_locksets;
                result.dependent_locks.append(&mut dependent_locks);
                return result;
            };
            match method {
                // The next replay passes over the bytes from which the screen learnt these.
                Method::Explain(_) => dependent_locks = result.dependent_locks,
                _ => self.method = method.clone(),
            }
            hints.method = method;
            hints.has_proxy |= result.has_proxy;
        }
    }

    /// Replays by one method, until a replay learns nothing new or gives way to another method.
    fn replay_until_settled(
        &mut self,
        mut hints: ReplayHints,
        window: Option<&Window>,
    ) -> ReplayResult {
        let mut replays = 0;
        loop {
            let mut result =
                Replay::new(self.streams, hints.clone(), window.cloned(), self.options).run();
            if result.next_method.as_ref().is_some_and(|it| !matches!(it, Method::Explain(_))) {
                return result;
            }
            // Events count towards progress once.
            self.options.progress = None;
            if !result.is_believable() {
                hints.is_unfolded = true;
                continue;
            }
            let mut next =
                ReplayHints { histories: std::mem::take(&mut result.histories), ..hints.clone() };
            next.has_proxy |= result.dropped_too_early;
            if result.is_stuck_after_choice && next.script.is_none() && window.is_none() {
                next.script = self.prover().feasible_order();
            }
            // A history's clocks are laid out by the replay that wrote it.
            if (next.has_proxy, &next.script) != (hints.has_proxy, &hints.script) {
                next.histories.values_mut().for_each(|history| *history = Default::default());
            }
            replays += 1;
            if next == hints {
                return result;
            } else if replays == MOST_REPLAYS {
                result.gaps.push(Gap::UnsettledOrder);
                return result;
            }
            hints = next;
        }
    }

    /// The findings other than races, with the predictions that are not refuted.
    fn judge_predictions(&mut self, result: &mut ReplayResult) -> Vec<Finding> {
        let mut findings = std::mem::take(&mut result.findings);
        // Those that correct code often raises go last, so that they cannot use up the effort.
        result.predictions.sort_by_key(|prediction| prediction.needs_proof);
        for prediction in std::mem::take(&mut result.predictions) {
            let is_settled = |known: &Finding| {
                known.is_same_flaw(&prediction.finding) && known.severity == Severity::Error
            };
            if prediction.finding.grade == Grade::Observed {
                merge(&mut findings, [prediction.finding]);
            } else if !findings.iter().any(is_settled) {
                merge(&mut findings, self.prover().judge(prediction));
            }
        }
        findings
    }

    /// Under exact order with every protocol test passed, the clocks prove each race. Otherwise a
    /// race needs a schedule in which its accesses meet.
    fn grade_races(&mut self, result: &mut ReplayResult) -> Vec<Finding> {
        let needs_witness = !result.is_order_exact || result.races_before_failure.is_some();
        let mut has_error_after_failure = false;
        let mut is_any_undecided = false;
        let mut graded = Vec::new();
        let is_excused = self.are_excused_by_scope(result);
        for (index, race) in races::report(self.streams, &result.races, result.slip).enumerate() {
            let ReportedRace { mut finding, concurrent } = race;
            if is_excused[index] {
                self.dropped.push(finding);
                continue;
            }
            if finding.severity == Severity::Error {
                let answer = match concurrent {
                    Some(points) if needs_witness => self.prover().can_meet(points),
                    _ => Answer::Found,
                };
                // Where the search gives up, exact clocks are still evidence. Inexact ones can miss
                // order, and are none.
                let is_proved =
                    answer == Answer::Found || answer == Answer::Undecided && result.is_order_exact;
                is_any_undecided |= answer == Answer::Undecided && !is_proved;
                // After a failed test the first race stands, and the rest may be its consequences.
                let is_after_failure = result.races_before_failure.is_some_and(|n| index >= n);
                let may_be_a_consequence = is_after_failure && has_error_after_failure;
                has_error_after_failure |= is_proved && is_after_failure;
                if !is_proved || may_be_a_consequence {
                    finding.set_grade(Grade::Suspected);
                }
            }
            graded.push(finding);
        }
        if is_any_undecided {
            result.add_gap(Gap::UndecidedRace);
        }
        graded
    }

    /// Makes warnings of the races that vanish if lanes keep up with each other. The manuals do not
    /// promise that, but working code relies on it.
    fn soften_trailing_lanes(&mut self, races: &mut [Finding]) {
        let is_race_error = |it: &Finding| it.severity == Severity::Error && it.kind.is_race();
        if !races.iter().any(is_race_error) {
            return;
        }
        let result = self.replay(ReplayHints { lanes_keep_up: true, ..Default::default() }, None);
        let left: Vec<_> =
            races::report(self.streams, &result.races, None).map(|race| race.finding).collect();
        let pairs_left = pairs_of(&left);
        for race in races.iter_mut().filter(|race| is_race_error(race) && !race.overflowed) {
            if is_apart_from(race, &pairs_left) {
                race.soften(Kind::TrailingLane, TRAILING_READ);
            }
        }
    }

    /// See [`Locksets`](crate::objects::Locksets).
    fn races_under_other_lock_orders(
        &mut self,
        result: &mut ReplayResult,
        known: &[Finding],
    ) -> Vec<Finding> {
        // After a failed test, the order that would be weakened is itself uncertain. A discipline
        // that has held to the end holds in every order.
        let is_worth_it = result.has_shared_mutex
            && result.coverage.lane_accesses > 0
            && result.races_before_failure.is_none()
            && self.method != Method::Discipline;
        if !is_worth_it {
            return Vec::new();
        }
        let mut acquiring = BTreeSet::new();
        let mut candidates = Vec::new();
        // The first replay finds the critical sections that depend on earlier ones.
        for _ in 0..2 {
            let hints =
                ReplayHints { acquiring_locks: Some(acquiring.clone()), ..ReplayHints::default() };
            let weaker = self.replay(hints, None);
            let is_cut_short = |gap: &&Gap| matches!(gap, Gap::Abandoned { .. });
            let gaps = weaker.gaps.iter().filter(is_cut_short).cloned();
            let overflow = weaker.has_too_many_locksets.then_some(Gap::TooManyLocksets);
            gaps.chain(overflow).for_each(|gap| result.add_gap(gap));
            let is_new = |race: &ReportedRace| {
                race.finding.severity == Severity::Error
                    && race.finding.kind.is_race()
                    && !known.iter().any(|known| known.is_same_flaw(&race.finding))
            };
            candidates = races::report(self.streams, &weaker.races, None).filter(is_new).collect();
            if candidates.is_empty() || weaker.dependent_locks == acquiring {
                break;
            }
            acquiring = weaker.dependent_locks;
        }
        let judge = |ReportedRace { mut finding, concurrent }| {
            match self.prover().can_meet(concurrent?) {
                Answer::Found => {}
                Answer::Undecided => {
                    finding.set_grade(Grade::Suspected);
                    result.add_gap(Gap::UndecidedRace);
                }
                Answer::Refuted => return None,
            }
            finding.notes.push("only the order in which a mutex was taken hid this".into());
            Some(finding)
        };
        candidates.into_iter().filter_map(judge).collect()
    }

    /// Replays what follows each agent's last loss. `head` is the replay up to the first losses.
    fn check_windows(&mut self, survey: &Survey, head: &mut ReplayResult) -> Vec<Finding> {
        let Some(window) = Window::new(survey) else {
            head.gaps.push(Gap::UnalignedWindows);
            return Vec::new();
        };
        let result = self.replay(ReplayHints::default(), Some(&window));
        // An agent that lost nothing is in both replays, so their sum would count it twice.
        head.coverage.events = head.coverage.events.max(result.coverage.events);
        head.coverage.lane_accesses =
            head.coverage.lane_accesses.max(result.coverage.lane_accesses);

        // A failed test may be a flaw, or may show that the windows were lined up wrongly. The
        // witness search starts from the lost beginning, so it cannot tell which.
        let is_proved = result.is_order_exact && result.races_before_failure.is_none();
        let races = races::report(self.streams, &result.races, result.slip);
        let mut findings: Vec<_> = races.map(|race| race.finding).collect();
        findings.extend(result.findings);
        findings.extend(result.predictions.into_iter().map(|prediction| prediction.finding));
        for finding in &mut findings {
            let holds = match finding.kind {
                Kind::OutOfBounds | Kind::RegisterHazard => true,
                kind => is_proved && (kind.is_race() || kind == Kind::MissingProxyFence),
            };
            if !holds {
                finding.set_grade(Grade::Suspected);
                finding.notes.push(UNPROVED_WINDOW.into());
            }
        }
        findings
    }
}

fn pairs_of(findings: &[Finding]) -> FxHashSet<u64> {
    findings.iter().flat_map(|race| &race.pairs).map(|pair| pair.identity).collect()
}

fn is_apart_from(race: &Finding, pairs: &FxHashSet<u64>) -> bool {
    race.pairs.iter().all(|pair| !pairs.contains(&pair.identity))
}

const UNPROMISED: &str = "only a restricted fence, a signal with no release, or the use of a \
    loaded value orders these; devices seem to honour that, and the manual does not promise it";
const TRAILING_READ: &str =
    "this needs a lane's read to trail past an instruction that all lanes run together";

const UNPROVED_WINDOW: &str =
    "records were lost, so how the rest line up is assumed; tallies or a longer ring can prove it";
