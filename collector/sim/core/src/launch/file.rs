//! A launch as the user states it. Anything may be left out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jsonc_parser::tokens::Token;
use serde::{Deserialize, Deserializer, de};

use super::keys::NamelessSymbol;
use super::names::{Ambiguous, find_name};
use super::positions::{Position, Positions};
use super::stated::{Arguments, Given};
use super::{Argument, Fill, Symbol};
use crate::json::{check_size, tokens};
use crate::wording::nearest_hint;
use crate::{Error, file, from_json};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// It leaves room for ten structures within one another.
const MAX_LEVELS: usize = 26;
const MAX_LAUNCHES: usize = 1 << 14;

/// One launch of `NAME.launch.json`. The default states nothing, and flags may set any field.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "LaunchKeys")]
#[non_exhaustive]
pub struct LaunchFile {
    /// The entry's name. It may be left out where the file has one kernel.
    pub kernel: Option<String>,
    /// Free text that tells this launch from others, such as an autotune config.
    pub label: Option<String>,
    /// Workgroups or CTAs in the grid.
    pub grid: Option<[u32; 3]>,
    /// Threads in each.
    pub block: Option<[u32; 3]>,
    /// CTAs in a cluster.
    pub cluster: Option<[u32; 3]>,
    /// Dynamic shared memory or LDS.
    pub shared_bytes: Option<u32>,
    /// The driver starts all groups at once or none, as `grid.sync()` needs.
    pub cooperative: bool,
    /// How many workgroups or CTAs the device holds at once.
    pub resident: Option<u64>,
    /// How many times it is made, each time on the memory that the last has left.
    pub repeat: Option<u32>,
    /// The arguments, in parameter order.
    /// If each has the name of a parameter, they may come in any order and some may be left out.
    pub args: Option<Vec<Argument>>,
    /// What variables hold when the kernel starts.
    pub symbols: Vec<Symbol>,
    /// What the file's writer assumed or cut short. Reports list these.
    pub assumptions: Vec<String>,
    /// None of those assumptions is about a size or an integer argument.
    pub exact: bool,
    /// Values for scalar arguments, by name or by position from 0, that replace stated or assumed
    /// ones.
    pub overrides: Vec<(String, String)>,
    /// What the buffers hold whose contents are not stated.
    pub fill: Option<Fill>,
    /// The positions of the `args` whose values were made up for a kernel that Triton compiled.
    pub assumed_args: Vec<usize>,
    /// The arguments by name or position, where the file's `args` is an object.
    pub(super) keyed_args: Vec<(String, Given)>,
    /// The grid and the block that the file gave, which its buffers were sized for.
    pub(super) written_sizes: [Option<[u32; 3]>; 2],
    path: Option<PathBuf>,
    pub(super) positions: Positions,
}

/// A launch as the file spells it.
#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a launch: an object with `grid`, `block` and `args`"
)]
struct LaunchKeys {
    kernel: Option<String>,
    label: Option<String>,
    #[serde(deserialize_with = "sizes")]
    grid: Option<[u32; 3]>,
    #[serde(deserialize_with = "sizes")]
    block: Option<[u32; 3]>,
    #[serde(deserialize_with = "sizes")]
    cluster: Option<[u32; 3]>,
    shared_bytes: Option<u32>,
    cooperative: bool,
    resident: Option<u64>,
    repeat: Option<u32>,
    exact: bool,
    args: Option<Arguments>,
    /// `null` leaves a variable as it is.
    symbols: BTreeMap<String, Option<NamelessSymbol>>,
    assumptions: Vec<String>,
}

impl From<LaunchKeys> for LaunchFile {
    fn from(keys: LaunchKeys) -> Self {
        let LaunchKeys { kernel, label, grid, block, cluster, shared_bytes, .. } = keys;
        let mut file =
            Self { kernel, label, grid, block, cluster, shared_bytes, ..Self::default() };
        file.written_sizes = [grid, block];
        file.assumptions = keys.assumptions;
        file.exact = keys.exact;
        file.cooperative = keys.cooperative;
        file.resident = keys.resident;
        file.repeat = keys.repeat;
        match keys.args {
            Some(Arguments::Listed(args)) => file.args = Some(args),
            Some(Arguments::Keyed(args)) => file.keyed_args = args,
            None => {}
        }
        for (name, symbol) in keys.symbols {
            file.symbols.extend(symbol.map(|NamelessSymbol(symbol)| Symbol { name, ..symbol }));
        }
        file
    }
}

/// Where the list starts, if the text is one.
fn list_start(text: &str) -> Option<Position> {
    let (first, position) = tokens(text).next()?;
    matches!(first, Token::OpenBracket).then_some(position)
}

impl LaunchFile {
    /// Parses the text of a launch file that holds one launch.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if let Some((line, column)) = list_start(text) {
            return Err(Error::at(line, column, "expected one launch, not a list"));
        }
        Ok(Self::parse_all(text)?.remove(0))
    }

    /// Parses the text of a launch file that holds one launch or a list of them. There is at least
    /// one.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, Error> {
        check_size(text, MAX_LEVELS)?;
        let positions = Positions::scan(text);
        let mut launches: Vec<Self> = match list_start(text) {
            None => vec![from_json(text)?],
            Some((line, column)) if positions.len() > MAX_LAUNCHES => {
                let problem = format!("too many launches; the limit is {MAX_LAUNCHES}");
                return Err(Error::at(line, column, problem));
            }
            Some((line, column)) => Some(from_json::<Vec<Self>>(text)?)
                .filter(|launches| !launches.is_empty())
                .ok_or_else(|| Error::at(line, column, "the list holds no launch"))?,
        };
        for (launch, positions) in launches.iter_mut().zip(positions) {
            launch.positions = positions;
        }
        Ok(launches)
    }

    /// Reads a file that holds one launch. Errors name it, also those that show later against the
    /// kernel.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = file::read_text(path, MAX_FILE_BYTES).and_then(|text| Self::parse(&text));
        Ok(Self { path: Some(path.to_owned()), ..file.map_err(|error| error.in_file(path))? })
    }

    /// Likewise reads a file that holds one launch or a list of them.
    pub fn read_all(path: &Path) -> Result<Vec<Self>, Error> {
        let all = file::read_text(path, MAX_FILE_BYTES).and_then(|text| Self::parse_all(&text));
        let all = all.map_err(|error| error.in_file(path))?;
        Ok(all.into_iter().map(|launch| Self { path: Some(path.to_owned()), ..launch }).collect())
    }

    /// Whether it states any argument, and so can hardly be meant for several kernels.
    #[doc(hidden)]
    pub fn has_arguments(&self) -> bool {
        self.args.is_some() || !self.keyed_args.is_empty()
    }

    /// Which of a file's kernels, listed in `names`, this launch means.
    pub fn choose_kernel(&self, names: &[&str]) -> Result<usize, Error> {
        let Some(wanted) = &self.kernel else {
            return match names {
                [] => Err(Error::new("the file holds no kernel")),
                [_] => Ok(0),
                _ => Err(Error::new(format!(
                    "the file holds several kernels ({}); name one as `kernel` in a launch file",
                    names.join(", ")
                ))),
            };
        };
        let problem = match find_name(wanted, names) {
            Ok(Some(index)) => return Ok(index),
            Ok(None) => {
                let hint = nearest_hint(wanted, names.iter().copied());
                format!("there is no kernel `{wanted}`{hint}")
            }
            Err(Ambiguous(all)) => format!("`{wanted}` may be any of the kernels {all}"),
        };
        Err(self.error("kernel", problem))
    }

    /// An error about the top-level `key`, at its place in the file.
    pub fn error(&self, key: &str, message: impl Into<String>) -> Error {
        self.error_at(self.positions.key(key), message.into())
    }

    pub(super) fn error_at(&self, position: Option<Position>, message: String) -> Error {
        let mut error = Error::new(message);
        error.line = position.map(|(line, _)| line);
        error.column = position.map(|(_, column)| column);
        error.file.clone_from(&self.path);
        error
    }
}

/// Reads one to three sizes. Those left out are 1.
fn sizes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<[u32; 3]>, D::Error> {
    let sizes = Vec::<u32>::deserialize(deserializer)?;
    if !(1..=3).contains(&sizes.len()) {
        return Err(de::Error::custom("expected one to three sizes"));
    }
    Ok(Some([0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1))))
}
