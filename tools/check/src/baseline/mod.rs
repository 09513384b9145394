//! Findings that a team has accepted, and inputs that must go on failing.
//!
//! An entry accepts a stated number of findings with one fingerprint, and only as far as its
//! extent covers them. Anything more fails the run.

mod apply;
mod extent;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, de};
use trace_analyzer::Finding;

use self::extent::Extent;
use crate::inputs::absolute;
use crate::{Error, Outcome, Report, parse_kind, toml_file};

const VERSION: u32 = 1;
const NEVER_ACCEPTED: &str =
    "no baseline accepts this, because it stands for races that it does not list";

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
    #[serde(default, deserialize_with = "extent")]
    covers: Option<Extent>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct MustFail {
    input: PathBuf,
    kernel: Option<String>,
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

fn extent<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Extent>, D::Error> {
    match Extent::deserialize(from)? {
        extent if extent.is_valid() => Ok(Some(extent)),
        _ => Err(de::Error::custom("`pairs` names a site that `sites` does not list")),
    }
}

fn folder_of(path: &Path) -> PathBuf {
    absolute(path).with_file_name("")
}

/// An entry may hold the kind that a race has by the order of its accesses alone.
fn is_of(kind: &Option<String>, finding: &Finding) -> bool {
    let mut kinds = [finding.kind].into_iter().chain(finding.former_kind);
    kind.as_ref().is_none_or(|kind| kinds.any(|own| own.name() == kind))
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
        for launches in report.inputs.chunk_by_mut(|a, b| a.path == b.path) {
            let first = new.accept.len();
            for input in launches {
                let entries = new.accept_errors(input, reason);
                entries.into_iter().for_each(|entry| new.add_once(first, entry));
            }
        }
        let failed = |problem: String| {
            Error::new(format!("entries cannot be added: {problem}")).in_file(path)
        };
        let entries: Result<String, _> = new.accept.iter().map(Accept::to_toml).collect();
        let entries = entries.map_err(|error| failed(error.to_string()))?;
        let mut text = format!("version = {VERSION}\n{entries}");
        if path.exists() {
            text = format!("{}\n{entries}", toml_file::text(path)?.trim_end());
            toml::from_str::<Self>(&text).map_err(|error| failed(error.message().into()))?;
        }
        if text.len() as u64 > toml_file::LARGEST_FILE {
            return Err(failed(format!("the limit is {} MiB", toml_file::LARGEST_FILE >> 20)));
        }
        Ok((text, new.accept.len()))
    }

    /// Adds an entry, unless one from `first` on has the same for another launch of the kernel.
    fn add_once(&mut self, first: usize, entry: Accept) {
        let is_same = |known: &&mut Accept| {
            (&known.kernel, &known.config) == (&entry.kernel, &entry.config)
                && known.is_for_the_same(&entry)
        };
        match self.accept[first..].iter_mut().find(is_same) {
            Some(known) => known.count = known.count.max(entry.count),
            None => self.accept.push(entry),
        }
    }

    /// Accepts the open errors of `input`, and returns their entries.
    fn accept_errors(&self, input: &mut Outcome, reason: &str) -> Vec<Accept> {
        let mut entries: Vec<Accept> = Vec::new();
        // A compiled variant lies in a folder whose name changes with every edit.
        let path = input.config.is_none().then(|| self.relative(&input.path));
        for reported in input.findings.iter_mut().filter(|reported| reported.fails()) {
            let finding = &mut reported.finding;
            if finding.overflowed {
                finding.notes.push(NEVER_ACCEPTED.into());
                continue;
            }
            let entry = Accept {
                input: path.clone(),
                kernel: input.header.kernel.clone(),
                config: input.config.clone(),
                kind: Some(finding.kind.name().into()),
                fingerprint: finding.fingerprint.clone(),
                count: 1,
                reason: reason.into(),
                covers: Some(Extent::of(finding)),
            };
            match entries.iter_mut().find(|known| known.is_for_the_same(&entry)) {
                Some(known) => known.count += 1,
                None => entries.push(entry),
            }
            reported.accepted = Some(reason.into());
        }
        entries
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
    fn to_toml(&self) -> Result<String, toml::ser::Error> {
        let entry = toml::to_string(&BTreeMap::from([("accept", [self])]))?;
        // `covers` is the entry's last table, so a key that follows belongs to it.
        let sites = self.covers.as_ref().map(Extent::sites_as_toml).transpose()?;
        Ok(format!("\n{entry}{}", sites.unwrap_or_default()))
    }

    fn is_for_the_same(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
            && self.kind == other.kind
            && self.covers == other.covers
    }
}
