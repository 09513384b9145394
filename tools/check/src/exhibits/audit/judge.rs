//! The verdict on each object.
//!
//! Invariant: an object is safe only if the check was whole, every instruction that may work on it
//! ran, and no finding on any path counts against it.

use trace_analyzer::{Finding, Handshake, Kind, Role, Severity};
use trace_formats::{ObjectKind, Unreached};

use super::blame::{is_blamed, is_held_up};
use super::{Entry, OtherRun};
use crate::Outcome;

/// An audit's verdict on one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Safety {
    /// Every use ran, and none is at fault.
    Safe,
    /// It is not initialised, or not in order with its uses.
    InitBug,
    /// This launch can race, drift or hang on it.
    RaceDeadlock,
    /// Another path shows a flaw, or a flaw changes no value, or some of its code was not checked.
    Latent,
}

impl Safety {
    /// All of them, in the order of the totals.
    pub const ALL: [Self; 4] = [Self::Safe, Self::InitBug, Self::RaceDeadlock, Self::Latent];

    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Safe => "SAFE",
            Self::InitBug => "INIT-BUG",
            Self::RaceDeadlock => "RACE-DEADLOCK",
            Self::Latent => "LATENT",
        }
    }
}

/// A verdict with its grounds.
#[derive(Debug)]
#[non_exhaustive]
pub struct Judgement {
    /// The verdict.
    pub safety: Safety,
    /// Why, in a line.
    pub reason: String,
    /// What to change, unless it is safe.
    pub fix: Option<String>,
}

impl Judgement {
    fn latent(reason: String, fix: &str) -> Self {
        Self { safety: Safety::Latent, reason, fix: Some(fix.into()) }
    }

    fn of_finding(finding: &Finding) -> Self {
        let safety = match finding.severity {
            Severity::Error if is_about_init(finding) => Safety::InitBug,
            Severity::Error => Safety::RaceDeadlock,
            _ => Safety::Latent,
        };
        let reason = format!("{}: {}", finding.kind.name(), finding.message);
        Self { safety, reason, fix: Some(finding.help.clone()) }
    }
}

fn is_about_init(finding: &Finding) -> bool {
    finding.kind == Kind::BadInit
}

pub(super) fn entries(
    input: &Outcome,
    handshakes: &[Handshake],
    unreached: &[Unreached],
    others: &[OtherRun],
) -> Vec<Entry> {
    let mut objects: Vec<_> = handshakes.iter().map(|it| (&it.name, Some(it))).collect();
    let elsewhere = others.iter().flat_map(|run| &run.handshakes).map(|it| &it.name);
    for name in unreached.iter().filter_map(|site| site.object.as_ref()).chain(elsewhere) {
        if !objects.iter().any(|&(known, it)| names(known, it).any(|it| is_called(it, name))) {
            objects.push((name, None));
        }
    }
    let entry = |(name, handshake): (&String, Option<&Handshake>)| {
        let findings = input.findings.iter().map(|reported| &reported.finding);
        let is_own = |it: &&Finding| handshake.is_some_and(|own| is_blamed(own, it, handshakes));
        let own: Vec<_> = findings.filter(is_own).collect();
        let unreached: Vec<_> =
            unreached.iter().filter(|it| may_work_on(it, name, handshake)).cloned().collect();
        // A bad start explains what follows from it.
        let worst = own.iter().min_by_key(|it| (it.severity, !is_about_init(it)));
        let judgement = (worst.map(|finding| Judgement::of_finding(finding)))
            .or_else(|| others.iter().find_map(|run| flaw_on_path(name, handshake, run)))
            .or_else(|| doubt(input, handshake, &unreached))
            .unwrap_or_else(|| safe(handshake));
        let races_init =
            |it: &&Finding| is_about_init(it) && it.sites.iter().any(|at| at.part == Role::Use);
        Entry {
            name: name.clone(),
            handshake: handshake.cloned(),
            unreached,
            init_precedes_use: !own.iter().any(races_init),
            judgement,
        }
    };
    objects.into_iter().map(entry).collect()
}

/// An object's name, and those of the objects that are used alike.
fn names<'a>(name: &'a str, handshake: Option<&'a Handshake>) -> impl Iterator<Item = &'a str> {
    handshake.into_iter().flat_map(|it| &it.alike).map(String::as_str).chain([name])
}

/// Whether `name` is `object`, with or without the part that says where it lies.
fn is_called(name: &str, object: &str) -> bool {
    name.strip_prefix(object).is_some_and(|rest| rest.is_empty() || rest.starts_with(" of "))
}

fn may_work_on(site: &Unreached, name: &str, handshake: Option<&Handshake>) -> bool {
    match &site.object {
        Some(object) => is_called(name, object),
        None => !handshake.is_some_and(|it| matches!(it.kind, ObjectKind::CircularBuffer { .. })),
    }
}

fn flaw_on_path(name: &str, handshake: Option<&Handshake>, run: &OtherRun) -> Option<Judgement> {
    let is_same = |there: &&Handshake| {
        names(&there.name, Some(there)).any(|it| names(name, handshake).any(|own| own == it))
    };
    let flaw = run.handshakes.iter().filter(is_same).find_map(|there| run.flaw_of(there))?;
    let reason = format!("if {}: {}: {}", run.condition, flaw.kind.name(), flaw.message);
    Some(Judgement::latent(reason, &flaw.help))
}

/// Why an object with no flaw is still not shown to be safe.
fn doubt(
    input: &Outcome,
    handshake: Option<&Handshake>,
    unreached: &[Unreached],
) -> Option<Judgement> {
    let findings = || input.findings.iter().map(|reported| &reported.finding);
    let is_stuck = handshake.is_some_and(|own| {
        own.uses.iter().any(|used| used.is_stuck) || findings().any(|it| is_held_up(own, it))
    });
    let hangs = findings().any(|finding| finding.kind == Kind::WaitNeverFires);
    if is_stuck || hangs {
        let reason = "a hang elsewhere cuts the run short, so its later use was not checked";
        Some(Judgement::latent(reason.into(), "repair that hang, and audit again"))
    } else if let Some(site) = unreached.first() {
        let fix = "check a launch that takes that path";
        Some(Judgement::latent(format!("{site} never ran"), fix))
    } else if !input.is_fully_checked() {
        let why = input.incomplete.iter().chain(&input.damage).next()?;
        let reason = format!("the check is incomplete: {why}");
        Some(Judgement::latent(reason, "supply what is missing, and audit again"))
    } else {
        None
    }
}

fn safe(handshake: Option<&Handshake>) -> Judgement {
    let reason = match handshake {
        None => "only another path uses it, and no finding there counts against it",
        Some(it) if it.totals == [0, 0] => "nothing moves it",
        Some(_) => "no finding counts against it, under any schedule that was tried or predicted",
    };
    Judgement { safety: Safety::Safe, reason: reason.into(), fix: None }
}
