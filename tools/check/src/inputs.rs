//! Turns the arguments into a list of inputs, in an order and in shards that every machine agrees
//! on.
//!
//! A file in a folder is passed over only if neither its content nor its name says that it is an
//! input.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use walkdir::WalkDir;

use crate::{Error, Options, Outcome};

/// One of several parts of a run. It parses from `I/N`, with `I` from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// `name` is the path below the argument, so the place of the checkout does not matter, and a
    /// new input moves no other.
    fn holds(self, name: &Path) -> bool {
        let parts: Vec<_> = name.iter().map(|part| part.as_encoded_bytes()).collect();
        // A checksum alone is linear, and would split numbered names unevenly.
        let mixed = crc32fast::hash(&parts.join(&b'/')).wrapping_mul(0x9e37_79b9);
        (u64::from(mixed) * u64::from(self.count)) >> 32 == u64::from(self.index - 1)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(i, n)| Some((i.trim().parse().ok()?, n.trim().parse().ok()?)));
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) => Ok(Self { index, count }),
            _ => Err("expected I/N with I from 1 to N, such as 2/4".into()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// A file to check, or a place whose outcome is already known.
pub(crate) enum Found {
    File(PathBuf),
    Settled(Box<Outcome>),
}

#[derive(Default)]
pub(crate) struct Inputs {
    pub found: Vec<Found>,
    pub other_files: usize,
}

pub(crate) fn find(arguments: &[PathBuf], options: &Options) -> Inputs {
    let mut inputs = Inputs::default();
    for argument in arguments {
        let own_name = Path::new(argument.file_name().unwrap_or_default());
        let mut named = match argument.is_dir() {
            true => walk(argument, options, &mut inputs.other_files),
            false => vec![(own_name.into(), Found::File(argument.clone()))],
        };
        if named.is_empty() {
            let incomplete = vec!["the folder holds no trace, kernel or dump".into()];
            named.push((
                own_name.into(),
                Found::Settled(Outcome { incomplete, ..Outcome::new(argument) }.into()),
            ));
        }
        let is_mine = |name: &Path| options.shard.is_none_or(|shard| shard.holds(name));
        inputs
            .found
            .extend(named.into_iter().filter(|(name, _)| is_mine(name)).map(|(_, found)| found));
    }
    inputs
}

/// The inputs of a folder, each with its path below it.
fn walk(folder: &Path, options: &Options, other_files: &mut usize) -> Vec<(PathBuf, Found)> {
    let is_excluded =
        |path: &Path| options.exclude.iter().any(|pattern| pattern.matches_path(&absolute(path)));
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut found = Vec::new();
    let mut add =
        |path: &Path, input| found.push((path.strip_prefix(folder).unwrap_or(path).into(), input));
    for entry in entries
        .filter_entry(|it| it.depth() == 0 || it.file_name() != ".git" && !is_excluded(it.path()))
    {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) if entry.file_type().is_file() && trace_collector::is_input(entry.path()) => {
                add(entry.path(), Found::File(entry.path().into()));
            }
            Ok(entry)
                if entry
                    .file_name()
                    .to_ascii_lowercase()
                    .as_encoded_bytes()
                    .ends_with(b".launch.json") => {}
            Ok(_) => *other_files += 1,
            // A link to a folder above holds nothing new.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => {
                let path = error.path().unwrap_or(folder);
                let problem = error
                    .io_error()
                    .map_or_else(|| error.to_string(), trace_collector::describe_io_error);
                add(path, Found::Settled(Outcome::failed(path, Error::new(problem)).into()));
            }
        }
    }
    found
}

/// The path from the root, with no `.` or `..`. It need not exist, and links stay as they are.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in std::env::current_dir().unwrap_or_default().join(path).components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            Component::CurDir => {}
            _ => plain.push(part),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_split_numbered_names_evenly_and_stay_put() {
        let shard_of = |name: &str| {
            (1..=4).filter(|&index| Shard { index, count: 4 }.holds(name.as_ref())).collect()
        };
        let mut sizes = [0; 4];
        for number in 0..400 {
            let shards: Vec<u32> = shard_of(&format!("run{number}/gemm.trace.zst"));
            assert_eq!(shards.len(), 1);
            sizes[shards[0] as usize - 1] += 1;
        }
        assert!(sizes.iter().all(|size| (70..130).contains(size)), "{sizes:?}");
    }

    #[test]
    fn shards_count_from_one() {
        assert_eq!("2/4".parse::<Shard>().unwrap().to_string(), "2/4");
        for wrong in ["0/4", "5/4", "1/0", "3", "a/b"] {
            assert!(wrong.parse::<Shard>().is_err(), "{wrong}");
        }
    }
}
