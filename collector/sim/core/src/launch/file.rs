//! A launch as the user states it. Anything may be left out.

use std::path::{Path, PathBuf};

use jsonc_parser::tokens::Token;
use serde::{Deserialize, Deserializer, de};

use super::{Argument, Fill};
use crate::json::{check_size, tokens};
use crate::wording::nearest;
use crate::{Error, file, from_json};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// The launch, its `args`, an argument and its `values`.
const MAX_LEVELS: usize = 4;

/// The contents of `NAME.launch.json`. The default states nothing, and flags may set any field.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a launch: an object with `grid`, `block` and `args`"
)]
#[non_exhaustive]
pub struct LaunchFile {
    /// The entry's name. It may be left out where the file has one kernel.
    pub kernel: Option<String>,
    /// Free text that tells this launch from others, such as an autotune config.
    pub label: Option<String>,
    /// Workgroups or CTAs in the grid.
    #[serde(deserialize_with = "sizes")]
    pub grid: Option<[u32; 3]>,
    /// Threads in each.
    #[serde(deserialize_with = "sizes")]
    pub block: Option<[u32; 3]>,
    /// CTAs in a cluster.
    #[serde(deserialize_with = "sizes")]
    pub cluster: Option<[u32; 3]>,
    /// Dynamic shared memory or LDS.
    pub shared_bytes: Option<u32>,
    /// The arguments, in parameter order.
    pub args: Option<Vec<Argument>>,
    /// What the file's writer assumed or cut short. Reports list these.
    pub assumptions: Vec<String>,
    /// Values for scalar arguments, by name or by position from 0, that replace stated or assumed
    /// ones.
    #[serde(skip)]
    pub overrides: Vec<(String, String)>,
    /// What the buffers hold whose contents are not stated.
    #[serde(skip)]
    pub fill: Option<Fill>,
    /// The positions of the `args` whose values were made up for a kernel that Triton compiled.
    #[serde(skip)]
    pub assumed_args: Vec<usize>,
    #[serde(skip)]
    path: Option<PathBuf>,
    #[serde(skip)]
    pub(super) positions: Positions,
}

impl LaunchFile {
    /// Parses the text of a launch file.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if let Some((Token::OpenBracket, (line, column))) = tokens(text).next() {
            return Err(Error::at(line, column, "a launch file holds one object, not a list"));
        }
        check_size(text, MAX_LEVELS)?;
        let file = from_json(text)?;
        Ok(Self { positions: Positions::scan(text), ..file })
    }

    /// Reads a launch file. Errors name it, also those that show later against the kernel.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = file::read_text(path, MAX_FILE_BYTES).and_then(|text| Self::parse(&text));
        Ok(Self { path: Some(path.to_owned()), ..file.map_err(|error| error.in_file(path))? })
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
        // A C++ name stands in its mangled form behind its length.
        let mangled = format!("{}{wanted}", wanted.len());
        let mut cpp =
            (0..names.len()).filter(|&i| names[i].starts_with("_Z") && names[i].contains(&mangled));
        let only_cpp = cpp.next().filter(|_| cpp.next().is_none());
        names.iter().position(|name| name == wanted).or(only_cpp).ok_or_else(|| {
            let nearest = nearest(wanted, names.iter().copied());
            let hint = nearest.map(|name| format!("; the nearest is `{name}`")).unwrap_or_default();
            self.error("kernel", format!("there is no kernel `{wanted}`{hint}"))
        })
    }

    /// An error about the top-level `key`, at its place in the file.
    pub fn error(&self, key: &str, message: impl Into<String>) -> Error {
        self.error_at(self.positions.key(key), message.into())
    }

    pub(super) fn error_at(&self, position: Option<(u32, u32)>, message: String) -> Error {
        let mut error = Error::new(message);
        (error.line, error.column) = position.unzip();
        error.file.clone_from(&self.path);
        error
    }
}

/// Where the parts of a well-formed launch file start, for faults that show only against a kernel.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Positions {
    keys: Vec<(String, (u32, u32))>,
    arguments: Vec<(u32, u32)>,
}

impl Positions {
    fn scan(text: &str) -> Self {
        let mut found = Self::default();
        let mut depth = 0;
        let mut tokens = tokens(text).peekable();
        while let Some((token, position)) = tokens.next() {
            let is_key = matches!(tokens.peek(), Some((Token::Colon, _)));
            match token {
                Token::OpenBrace | Token::OpenBracket => {
                    found.arguments.extend((depth == 2).then_some(position));
                    depth += 1;
                }
                Token::CloseBrace | Token::CloseBracket => depth -= 1,
                _ if is_key && depth == 1 => found.keys.push((token.as_str().into(), position)),
                _ => {}
            }
        }
        found
    }

    fn key(&self, key: &str) -> Option<(u32, u32)> {
        self.keys.iter().find(|(name, _)| name == key).map(|&(_, position)| position)
    }

    pub fn argument(&self, index: usize) -> Option<(u32, u32)> {
        self.arguments.get(index).copied()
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
