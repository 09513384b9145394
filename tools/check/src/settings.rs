//! `trace-analyze.toml`: the options that a team shares.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, de};
use trace_collector::Groups;

use crate::inputs::absolute;
use crate::{Error, Level, Options, Schedules, Selector, toml_file};

const FILE_NAME: &str = "trace-analyze.toml";

/// The contents of a settings file. The default sets nothing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    baseline: Option<PathBuf>,
    allow: Vec<Selector>,
    warn: Vec<Selector>,
    deny: Vec<Selector>,
    exclude: Vec<Exclusion>,
    source_roots: Vec<PathBuf>,
    schedules: Option<NonZeroUsize>,
    #[serde(deserialize_with = "groups")]
    groups: Option<Groups>,
    step_limit: Option<NonZeroU64>,
    budget: Option<u64>,
    #[serde(deserialize_with = "percent")]
    min_coverage: Option<f64>,
    warn_slack: Option<u64>,
    jobs: Option<NonZeroUsize>,
    /// The folder that paths and patterns are relative to.
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Exclusion(String);

impl TryFrom<String> for Exclusion {
    type Error = glob::PatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        glob::Pattern::new(&text)
            .map(|_| Self(text.trim_start_matches("./").trim_matches('/').into()))
    }
}

fn groups<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Groups>, D::Error> {
    String::deserialize(from)?.parse().map(Some).map_err(de::Error::custom)
}

fn percent<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    match f64::deserialize(from)? {
        percent @ 0.0..=100.0 => Ok(Some(percent)),
        _ => Err(de::Error::custom("expected a percentage from 0 to 100")),
    }
}

impl Settings {
    /// Reads the `trace-analyze.toml` of the working directory, or of the nearest folder above that
    /// has one.
    pub fn find() -> Result<Self, Error> {
        let here = absolute(Path::new("."));
        let found =
            here.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.exists());
        found.map_or_else(
            || Ok(Self::default()),
            |path| Self::read(path.strip_prefix(&here).unwrap_or(&path)),
        )
    }

    /// Reads a settings file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self { folder: path.with_file_name(""), ..toml_file::read(path)? })
    }

    /// The baseline file that the settings name. [`options`](Self::options) does not read it.
    pub fn baseline(&self) -> Option<PathBuf> {
        self.baseline.as_ref().map(|path| self.folder.join(path))
    }

    /// The default options, with these settings applied.
    pub fn options(&self) -> Options {
        let folder =
            glob::Pattern::escape(absolute(&self.folder).to_string_lossy().trim_end_matches('/'));
        let patterns = self
            .exclude
            .iter()
            .flat_map(|Exclusion(text)| glob::Pattern::new(&format!("{folder}/{text}")));
        let mut options = Options {
            schedules: self.schedules.map(Schedules::Count).unwrap_or_default(),
            groups: self.groups.clone().unwrap_or_default(),
            step_limit: self.step_limit.map(u64::from),
            budget: self.budget,
            min_coverage: self.min_coverage,
            warn_slack: self.warn_slack,
            jobs: self.jobs,
            exclude: patterns.collect(),
            source_roots: self.source_roots.iter().map(|root| self.folder.join(root)).collect(),
            ..Options::default()
        };
        options.levels.set(Level::Allow, &self.allow);
        options.levels.set(Level::Warn, &self.warn);
        options.levels.set(Level::Deny, &self.deny);
        options
    }
}
