//! Marks the findings that a baseline accepts, in time linear in its entries and the inputs.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use trace_analyzer::{Finding, Severity};

use super::extent::Extent;
use super::{Accept, Baseline, MustFail, is_of};
use crate::inputs::absolute;
use crate::{Outcome, Report};

/// The inputs that an entry applies to. What it leaves out may be anything.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Scope {
    path: Option<PathBuf>,
    kernel: Option<String>,
    config: Option<String>,
}

impl Scope {
    /// Every scope that holds `input`, the narrowest first.
    fn holding(input: &Outcome) -> Vec<Self> {
        let or_any =
            |own: &Option<String>| Vec::from_iter(own.iter().cloned().map(Some).chain([None]));
        let mut scopes = Vec::new();
        for path in [Some(absolute(&input.path)), None] {
            for kernel in or_any(&input.header.kernel) {
                for config in or_any(&input.config) {
                    scopes.push(Self { path: path.clone(), kernel: kernel.clone(), config });
                }
            }
        }
        scopes
    }
}

/// An entry, with what this run has shown of it.
struct Tracked<'a> {
    entry: &'a Accept,
    scope: Scope,
    /// The file that it names does not exist.
    is_gone: bool,
    /// The most findings that it accepted in one input.
    most: usize,
}

impl<'a> Tracked<'a> {
    fn new(entry: &'a Accept, folder: &Path) -> Self {
        let path = entry.input.as_ref().map(|input| absolute(&folder.join(input)));
        let is_gone = path.as_ref().is_some_and(|path| !path.exists());
        // An entry follows its kernel's name when the file is renamed.
        let follows_kernel = is_gone && entry.kernel.is_some();
        let path = path.filter(|_| !follows_kernel);
        let scope = Scope { path, kernel: entry.kernel.clone(), config: entry.config.clone() };
        Self { entry, scope, is_gone, most: 0 }
    }

    fn staleness(&self) -> String {
        let Accept { input, kernel, fingerprint, count, reason, .. } = self.entry;
        let name = input.as_ref().map(|input| input.display().to_string()).or(kernel.clone());
        let within = name.map(|name| format!(" in {name}")).unwrap_or_default();
        let most = self.most;
        format!(
            "the baseline accepts {count} of {fingerprint}{within}, and {most} occurred ({reason})"
        )
    }
}

/// The `accept` entries of a baseline, indexed.
struct Entries<'a> {
    all: Vec<Tracked<'a>>,
    /// By scope and fingerprint, those that accept least first.
    index: HashMap<Scope, HashMap<&'a str, Vec<usize>>>,
    fingerprints: HashSet<&'a str>,
    /// The scopes that hold an input of this run.
    checked: HashSet<Scope>,
    /// Those in which a finding may have been missed.
    checked_in_part: HashSet<Scope>,
}

impl<'a> Entries<'a> {
    fn new(baseline: &'a Baseline) -> Self {
        let all = baseline.accept.iter().map(|entry| Tracked::new(entry, &baseline.folder));
        let all = Vec::from_iter(all);
        let mut order = Vec::from_iter(0..all.len());
        order.sort_by_key(|&it| {
            all[it].entry.covers.as_ref().map_or(usize::MAX, Extent::pair_count)
        });
        let mut index: HashMap<_, HashMap<_, Vec<_>>> = HashMap::new();
        for number in order {
            let Tracked { entry, scope, .. } = &all[number];
            let entry: &'a Accept = entry;
            let of_scope = index.entry(scope.clone()).or_default();
            of_scope.entry(&*entry.fingerprint).or_default().push(number);
        }
        let fingerprints = baseline.accept.iter().map(|entry| &*entry.fingerprint).collect();
        Self { all, index, fingerprints, checked: HashSet::new(), checked_in_part: HashSet::new() }
    }

    fn apply(&mut self, input: &mut Outcome) {
        let scopes = Scope::holding(input);
        let mut uses: HashMap<usize, usize> = HashMap::new();
        for reported in input.findings.iter_mut().filter(|it| it.accepted.is_none()) {
            let finding = &reported.finding;
            let extent = LazyCell::new(|| Extent::of(finding));
            let accepts = |number: &usize| {
                let entry = self.all[*number].entry;
                let has_room = uses.get(number).copied().unwrap_or(0) < entry.count;
                // An entry with no extent knows its finding by the fingerprint alone.
                has_room && entry.covers.as_ref().is_none_or(|covers| covers.covers(&extent))
            };
            // What lies past a limit is not listed, so nobody can have accepted it.
            let chosen = self.candidates(&scopes, finding).find(accepts);
            if let Some(number) = chosen.filter(|_| !finding.overflowed) {
                let used = uses.entry(number).or_default();
                *used += 1;
                let tracked = &mut self.all[number];
                tracked.most = tracked.most.max(*used);
                reported.accepted = Some(tracked.entry.reason.clone());
            } else if reported.fails() {
                let note = self.why_open(&scopes, finding);
                reported.finding.notes.extend(note.map(str::to_owned));
            }
        }
        if !input.is_fully_checked() {
            self.checked_in_part.extend(scopes.iter().cloned());
        }
        self.checked.extend(scopes);
    }

    /// The entries in these scopes that have the finding's fingerprint and kind.
    fn candidates(&self, scopes: &[Scope], finding: &Finding) -> impl Iterator<Item = usize> {
        let of_scope = |scope| self.index.get(scope)?.get(&*finding.fingerprint);
        let numbers = scopes.iter().filter_map(of_scope).flatten().copied();
        numbers.filter(|&number| is_of(&self.all[number].entry.kind, finding))
    }

    fn why_open(&self, scopes: &[Scope], finding: &Finding) -> Option<&'static str> {
        if !self.fingerprints.contains(&*finding.fingerprint) {
            None
        } else if finding.overflowed {
            Some("the baseline has this fingerprint, but cannot accept races that are not listed")
        } else if self.candidates(scopes, finding).next().is_some() {
            Some("the baseline has this fingerprint, but for other sites or for fewer findings")
        } else {
            Some("the baseline has this fingerprint, but for another input or kind")
        }
    }

    fn stale(&self, report: &Report) -> Vec<String> {
        let is_stale = |tracked: &&Tracked| {
            let is_due = self.checked.contains(&tracked.scope) || tracked.is_gone;
            let may_be_missed = self.checked_in_part.contains(&tracked.scope);
            // Unless the entry names one file, its finding may lie in another shard.
            let may_lie_elsewhere = report.shard.is_some() && tracked.scope.path.is_none();
            tracked.most < tracked.entry.count && is_due && !may_be_missed && !may_lie_elsewhere
        };
        self.all.iter().filter(is_stale).map(Tracked::staleness).collect()
    }
}

impl Baseline {
    /// Marks what is accepted, and lists the entries that are stale. [`check`](crate::check) does
    /// this for the baseline of its options.
    pub fn apply(&self, report: &mut Report) {
        let mut entries = Entries::new(self);
        for input in &mut report.inputs {
            entries.apply(input);
        }
        let stale = entries.stale(report);
        report.stale.extend(stale);
        self.apply_must_fail(report);
        report.inputs.iter_mut().for_each(Outcome::update_guesses);
    }

    fn apply_must_fail(&self, report: &mut Report) {
        let mut by_path: HashMap<_, Vec<_>> = HashMap::new();
        for (index, input) in report.inputs.iter().enumerate() {
            by_path.entry(absolute(&input.path)).or_default().push(index);
        }
        let here = absolute(Path::new("."));
        for entry in &self.must_fail {
            let path = absolute(&self.folder.join(&entry.input));
            match by_path.get(&path) {
                Some(indices) => entry.apply(&mut report.inputs, indices),
                // The entry is there to prove that the check still works, and it proves nothing.
                None if !path.exists() => {
                    let unmet = format!("the baseline needs it, and it is gone ({})", entry.reason);
                    let name = path.strip_prefix(&here).unwrap_or(&path);
                    report.inputs.push(Outcome { unmet: Some(unmet), ..Outcome::new(name) });
                }
                None => {}
            }
        }
    }
}

impl MustFail {
    /// `indices` are the launches of its file among `inputs`. One that fails is enough.
    fn apply(&self, inputs: &mut [Outcome], indices: &[usize]) {
        let reason = &self.reason;
        let is_meant = |&index: &usize| {
            let own = &inputs[index].header.kernel;
            self.kernel.is_none() || inputs[index].error.is_some() || *own == self.kernel
        };
        let meant: Vec<_> = indices.iter().copied().filter(is_meant).collect();
        let mut has_failed = false;
        for &index in &meant {
            let input = &mut inputs[index];
            has_failed |= input.error.is_some();
            for reported in input.findings.iter_mut().filter(|it| is_of(&self.kind, &it.finding)) {
                has_failed |= reported.finding.severity == Severity::Error;
                reported.accepted = Some(format!("must fail: {reason}"));
            }
        }
        if !has_failed {
            let kind = self.kind.as_ref().map(|kind| format!("{kind} ")).unwrap_or_default();
            let within = self.kernel.as_ref().map(|it| format!(" in `{it}`")).unwrap_or_default();
            inputs[*meant.first().unwrap_or(&indices[0])].unmet = Some(format!(
                "no {kind}error was found{within}, but the baseline needs one ({reason})"
            ));
        }
    }
}
