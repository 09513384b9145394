//! Turns the arguments into a list of inputs, in an order that every machine agrees on.
//!
//! A file in a folder is skipped only if neither its content, its name nor a launch file or
//! manifest beside it says that it is an input. Every skipped or excluded file is named.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::{Error, Options, Outcome};

/// The usual extensions of the files that a launch file and a manifest describe, beyond those that
/// make a file an input by themselves.
const KERNEL_EXTENSIONS: [&str; 1] = ["s"];
const DUMP_EXTENSIONS: [&str; 5] = ["bin", "hex", "raw", "dump", "txt"];

/// A file to check, or a path whose outcome is already known.
pub(crate) enum Found {
    File(PathBuf),
    Settled(Box<Outcome>),
}

impl Found {
    fn failed(path: &Path, problem: impl Into<String>) -> Self {
        Self::Settled(Outcome::failed(path, Error::new(problem)).into())
    }

    fn path(&self) -> &Path {
        match self {
            Self::File(path) => path,
            Self::Settled(outcome) => &outcome.path,
        }
    }
}

#[derive(Default)]
pub(crate) struct Inputs {
    pub found: Vec<Found>,
    pub skipped: Vec<PathBuf>,
    pub excluded: Vec<PathBuf>,
}

pub(crate) fn find(arguments: &[PathBuf], options: &Options) -> Inputs {
    let mut inputs = Inputs::default();
    for argument in arguments {
        let mut found = match argument.is_dir() {
            true => inputs.walk(argument, options),
            false => vec![Found::File(argument.clone())],
        };
        if found.is_empty() {
            found.push(Found::Settled(Outcome::of_empty_folder(argument).into()));
        }
        let is_mine = |found: &Found| {
            let below = found.path().strip_prefix(argument).unwrap_or(found.path());
            let own_name = Path::new(argument.file_name().unwrap_or_default());
            let name = if below.as_os_str().is_empty() { own_name } else { below };
            options.shard.is_none_or(|shard| shard.holds(name))
        };
        inputs.found.extend(found.into_iter().filter(is_mine));
    }
    inputs
}

/// What a folder's entry is, judged alone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Input,
    Excluded,
    Launch,
    Manifest,
    Other,
}

impl Class {
    fn of(entry: &DirEntry) -> Self {
        let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
        let is_file = entry.file_type().is_file();
        // A compiler that fails leaves an empty file, whose content cannot tell its kind.
        let is_lost_kernel = has_extension(entry.path(), &KERNEL_EXTENSIONS)
            && entry.metadata().is_ok_and(|metadata| metadata.len() == 0);
        if is_file && (is_lost_kernel || trace_collector::is_input(entry.path())) {
            Self::Input
        } else if name.ends_with(".launch.json") {
            Self::Launch
        } else if is_file && name.ends_with(".manifest.json") && is_manifest(entry.path()) {
            Self::Manifest
        } else {
            Self::Other
        }
    }
}

/// Other tools use the same ending for their files.
fn is_manifest(path: &Path) -> bool {
    let has_own_key = |text: String| {
        let keys = ["\"header\"", "\"sites\"", "\"objects\"", "\"memories\"", "\"agents\""];
        text.trim().is_empty() || keys.iter().any(|key| text.contains(key))
    };
    trace_collector::read_text(path, 64 << 20).is_ok_and(has_own_key)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

/// A path up to the first dot of its name, in lower case. `k.ptx`, `k.launch.json` and
/// `k.small.launch.json` share one.
fn family(path: &Path) -> PathBuf {
    path.with_file_name(path.file_prefix().unwrap_or_default().to_ascii_lowercase())
}

impl Inputs {
    fn walk(&mut self, folder: &Path, options: &Options) -> Vec<Found> {
        let (mut entries, mut found) = list(folder, options);
        let described = Described::by(&entries);
        // Opening such a file tells the user what is wrong with it.
        for (path, class) in &mut entries {
            if *class == Class::Other && described.expects(path) {
                *class = Class::Input;
            }
        }
        // The user knows about a file that they excluded.
        let partners =
            entries.iter().filter(|(_, it)| matches!(it, Class::Input | Class::Excluded));
        let partnered: BTreeSet<_> = partners.map(|(path, _)| family(path)).collect();
        let named_launch = options.launch.file.as_deref().map(absolute);
        for (path, class) in entries {
            let is_orphan = !partnered.contains(&family(&path));
            match class {
                Class::Input => found.push(Found::File(path)),
                Class::Excluded => self.excluded.push(path),
                Class::Launch if is_orphan && named_launch != Some(absolute(&path)) => {
                    let problem = "no kernel of this name lies beside this launch file";
                    found.push(Found::failed(&path, problem));
                }
                Class::Manifest if is_orphan => {
                    let problem = "no dump of this name lies beside this manifest";
                    found.push(Found::failed(&path, problem));
                }
                Class::Launch => {}
                Class::Manifest | Class::Other => self.skipped.push(path),
            }
        }
        found.sort_by(|a, b| a.path().cmp(b.path()));
        found
    }
}

/// The files below `folder` with their classes, and the entries that could not be read.
fn list(folder: &Path, options: &Options) -> (Vec<(PathBuf, Class)>, Vec<Found>) {
    let is_excluded = |entry: &DirEntry| {
        let matches = |pattern: &glob::Pattern| pattern.matches_path(&absolute(entry.path()));
        options.exclude.iter().any(matches)
    };
    let mut entries = Vec::new();
    let mut failures = Vec::new();
    let mut walk =
        WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) if entry.file_name() == ".git" || is_excluded(&entry) => {
                if entry.file_type().is_dir() {
                    walk.skip_current_dir();
                }
                if entry.file_name() != ".git" {
                    entries.push((entry.into_path(), Class::Excluded));
                }
            }
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => entries.push((entry.path().into(), Class::of(&entry))),
            // A link to a folder above holds nothing new.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => {
                let problem = error
                    .io_error()
                    .map_or_else(|| error.to_string(), trace_collector::describe_io_error);
                failures.push(Found::failed(error.path().unwrap_or(folder), problem));
            }
        }
    }
    (entries, failures)
}

/// The paths, less their extensions, that the launch files and manifests of a folder describe.
struct Described {
    kernels: BTreeSet<PathBuf>,
    dumps: BTreeSet<PathBuf>,
}

impl Described {
    fn by(entries: &[(PathBuf, Class)]) -> Self {
        let stems = |wanted| {
            let own = entries.iter().filter(move |(_, class)| *class == wanted);
            own.map(|(path, _)| path.with_extension("").with_extension("")).collect()
        };
        Self { kernels: stems(Class::Launch), dumps: stems(Class::Manifest) }
    }

    /// Whether `path` should have been an input.
    fn expects(&self, path: &Path) -> bool {
        let stem = path.with_extension("");
        has_extension(path, &KERNEL_EXTENSIONS) && self.kernels.contains(&stem)
            || has_extension(path, &DUMP_EXTENSIONS) && self.dumps.contains(&stem)
    }
}

/// The path from the root, with no `.` or `..`. It need not exist, and links stay as they are.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in std::path::absolute(Path::new(".").join(path)).unwrap_or_default().components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            Component::CurDir => {}
            _ => plain.push(part),
        }
    }
    plain
}
