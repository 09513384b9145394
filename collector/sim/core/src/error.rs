//! Why a kernel or a launch cannot be simulated.

use std::fmt;
use std::path::{Path, PathBuf};

/// A message may quote a word of any length. Past twice this many bytes, its middle is left out.
const END_BYTES: usize = 2000;

/// A fault in an input, with as much of its position as is known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// What was found, and what was expected.
    pub message: String,
    /// The file that holds the fault.
    pub file: Option<PathBuf>,
    /// The line, from 1.
    pub line: Option<u32>,
    /// The character in that line, from 1.
    pub column: Option<u32>,
}

impl Error {
    /// An error with no position.
    pub fn new(message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > 2 * END_BYTES {
            let [start, end] =
                [END_BYTES, message.len() - END_BYTES].map(|at| message.floor_char_boundary(at));
            message.replace_range(start..end, " ... ");
        }
        Self { message, file: None, line: None, column: None }
    }

    /// An error at a line and column.
    pub fn at(line: u32, column: u32, message: impl Into<String>) -> Self {
        Self { line: Some(line), column: Some(column), ..Self::new(message) }
    }

    /// Names the file, unless the error already has one.
    pub fn in_file(mut self, file: impl AsRef<Path>) -> Self {
        self.file.get_or_insert_with(|| file.as_ref().to_owned());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", file.display())?;
        }
        match (self.line, self.column) {
            (Some(line), Some(column)) => write!(f, "line {line}, column {column}: ")?,
            (Some(line), None) => write!(f, "line {line}: ")?,
            _ => {}
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
