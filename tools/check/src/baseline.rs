//! Findings that a team has accepted, and inputs that must go on failing.
//!
//! Code that looks alike can share a fingerprint, so an entry accepts a stated number of findings
//! in an input, and one more fails the run.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, de};
use trace_analyzer::{Finding, Severity};

use crate::inputs::absolute;
use crate::{Error, Outcome, Report, parse_kind, toml_file};

const VERSION: u32 = 1;

/// The contents of a baseline file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Baseline {
    #[serde(deserialize_with = "version")]
    version: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    accept: Vec<Accept>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    must_fail: Vec<MustFail>,
    /// The folder that `input`s are relative to.
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Accept {
    input: Option<PathBuf>,
    kernel: Option<String>,
    config: Option<String>,
    #[serde(default, deserialize_with = "kind")]
    kind: Option<String>,
    fingerprint: String,
    #[serde(default = "one")]
    count: usize,
    #[serde(deserialize_with = "reason")]
    reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct MustFail {
    input: PathBuf,
    #[serde(default, deserialize_with = "kind")]
    kind: Option<String>,
    #[serde(deserialize_with = "reason")]
    reason: String,
}

fn one() -> usize {
    1
}

fn version<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    match u32::deserialize(from)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format!(
            "version {other}, but this release reads version {VERSION}"
        ))),
    }
}

fn kind<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    parse_kind(&String::deserialize(from)?)
        .map(|kind| Some(kind.name().into()))
        .map_err(de::Error::custom)
}

fn reason<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let reason = Some(String::deserialize(from)?).filter(|reason| !reason.trim().is_empty());
    reason.ok_or_else(|| de::Error::custom("the reason is empty"))
}

fn folder_of(path: &Path) -> PathBuf {
    absolute(path).with_file_name("")
}

fn is_of(kind: &Option<String>, finding: &Finding) -> bool {
    kind.as_ref().is_none_or(|kind| kind == finding.kind.name())
}

impl Baseline {
    /// Reads a baseline file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self { folder: folder_of(path), ..toml_file::read(path)? })
    }

    /// Accepts the errors of `report` that are still open. Returns the text of the baseline at
    /// `path`, if there is one, with its comments, followed by their entries; and how many entries
    /// those are.
    pub fn extended(
        path: &Path,
        report: &mut Report,
        reason: &str,
    ) -> Result<(String, usize), Error> {
        let mut new =
            Self { version: VERSION, accept: vec![], must_fail: vec![], folder: folder_of(path) };
        new.accept_all(report, reason);
        let failed = |problem: String| {
            Error::new(format!("entries cannot be added: {problem}")).in_file(path)
        };
        let mut text = toml::to_string(&new).map_err(|error| failed(error.to_string()))?;
        if path.exists() {
            let entries = text.split_once('\n').map_or("", |(_version, entries)| entries);
            text = format!("{}\n{entries}", toml_file::text(path)?.trim_end());
            toml::from_str::<Self>(&text).map_err(|error| failed(error.message().into()))?;
        }
        Ok((text, new.accept.len()))
    }

    fn accept_all(&mut self, report: &mut Report, reason: &str) {
        for input in &mut report.inputs {
            let first = self.accept.len();
            // A compiled variant lies in a folder whose name changes with every edit.
            let path = input.config.is_none().then(|| self.relative(&input.path));
            for reported in input.findings.iter_mut().filter(|reported| reported.fails()) {
                reported.accepted = Some(reason.into());
                let finding = &reported.finding;
                match self.accept[first..].iter_mut().find(|entry| entry.names(finding)) {
                    Some(entry) => entry.count += 1,
                    None => self.accept.push(Accept {
                        input: path.clone(),
                        kernel: input.header.kernel.clone(),
                        config: input.config.clone(),
                        kind: Some(finding.kind.name().into()),
                        fingerprint: finding.fingerprint.clone(),
                        count: 1,
                        reason: reason.into(),
                    }),
                }
            }
        }
    }

    /// Marks what is accepted, and lists the entries that are stale.
    pub(crate) fn apply(&self, report: &mut Report) {
        for entry in &self.accept {
            self.apply_accept(entry, report);
        }
        for entry in &self.must_fail {
            self.apply_must_fail(entry, report);
        }
        for open in
            report.inputs.iter_mut().flat_map(|input| &mut input.findings).filter(|it| it.fails())
        {
            if self.accept.iter().any(|entry| entry.names(&open.finding)) {
                let note = "the baseline has this fingerprint, but for another input or for fewer findings";
                open.finding.notes.push(note.into());
            }
        }
    }

    fn apply_accept(&self, entry: &Accept, report: &mut Report) {
        let path = entry.input.as_ref().map(|input| absolute(&self.folder.join(input)));
        let is_gone = path.as_ref().is_some_and(|path| !path.exists());
        // An entry follows its kernel's name when the file is renamed.
        let follows = is_gone && entry.kernel.is_some();
        let covers = |input: &&mut Outcome| {
            (follows || path.as_ref().is_none_or(|path| *path == absolute(&input.path)))
                && (entry.kernel.is_none() || entry.kernel == input.header.kernel)
                && (entry.config.is_none() || entry.config == input.config)
        };
        let mut most = 0;
        let mut checked = false;
        let mut doubted = false;
        for input in report.inputs.iter_mut().filter(covers) {
            let open = input
                .findings
                .iter_mut()
                .filter(|it| it.accepted.is_none() && entry.names(&it.finding));
            most = most.max(
                open.take(entry.count).map(|it| it.accepted = Some(entry.reason.clone())).count(),
            );
            checked = true;
            doubted |=
                input.error.is_some() || !input.incomplete.is_empty() || !input.damage.is_empty();
        }
        // Unless the entry names one file, its finding may lie in another shard.
        let sees_all = report.shard.is_none() || path.is_some() && !follows;
        if most < entry.count && (checked || is_gone) && !doubted && sees_all {
            let place = entry
                .input
                .as_ref()
                .map(|input| input.display().to_string())
                .or(entry.kernel.clone());
            let place = place.map(|place| format!(" in {place}")).unwrap_or_default();
            let fingerprint = &entry.fingerprint;
            let count = entry.count;
            let reason = &entry.reason;
            report.stale.push(format!(
                "the baseline accepts {count} of {fingerprint}{place}, and {most} occurred ({reason})"
            ));
        }
    }

    fn apply_must_fail(&self, entry: &MustFail, report: &mut Report) {
        let path = absolute(&self.folder.join(&entry.input));
        if !path.exists() {
            report.stale.push(format!(
                "{} must fail, but does not exist ({})",
                entry.input.display(),
                entry.reason
            ));
        }
        for input in
            report.inputs.iter_mut().filter(|it| it.error.is_none() && absolute(&it.path) == path)
        {
            let mut failed = false;
            for reported in input.findings.iter_mut().filter(|it| is_of(&entry.kind, &it.finding)) {
                failed |= reported.finding.severity == Severity::Error;
                reported.accepted = Some(format!("must fail: {}", entry.reason));
            }
            if !failed {
                let kind = entry.kind.as_ref().map(|kind| format!("{kind} ")).unwrap_or_default();
                input.unmet = Some(format!(
                    "no {kind}error was found, but the baseline needs one ({})",
                    entry.reason
                ));
            }
        }
    }

    fn relative(&self, input: &Path) -> PathBuf {
        let input = absolute(input);
        let from = |(ups, folder)| {
            Some(PathBuf::from("../".repeat(ups)).join(input.strip_prefix(folder).ok()?))
        };
        self.folder.ancestors().enumerate().find_map(from).unwrap_or(input)
    }
}

impl Accept {
    fn names(&self, finding: &Finding) -> bool {
        self.fingerprint == finding.fingerprint && is_of(&self.kind, finding)
    }
}
