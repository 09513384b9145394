//! Reads input files, and pipes as if they were files.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::detect::{self, Kind};
use crate::{Error, describe_io_error};

/// How much of a file its kind is told from.
const HEAD_BYTES: u64 = 1 << 18;

/// An input that can be read any number of times.
pub(crate) struct InputFile<'a> {
    /// What the user called it. Launch files and sources lie beside this.
    pub path: &'a Path,
    /// Its first bytes.
    pub head: Vec<u8>,
    /// What came through a pipe.
    copy: Option<NamedTempFile>,
}

impl<'a> InputFile<'a> {
    pub fn new(path: &'a Path) -> Result<Self, Error> {
        let open = || {
            let copy = match path.to_str() {
                Some("-") => Some(copy_of(io::stdin().lock())?),
                _ if path.metadata()?.is_file() => None,
                _ => Some(copy_of(File::open(path)?)?),
            };
            let mut file = Self { path, head: Vec::new(), copy };
            File::open(file.content())?.take(HEAD_BYTES).read_to_end(&mut file.head)?;
            Ok(file)
        };
        open().map_err(|error| Error::new(describe_io_error(&error)))
    }

    /// The regular file that holds the bytes.
    pub fn content(&self) -> &Path {
        self.copy.as_ref().map_or(self.path, NamedTempFile::path)
    }

    /// Reads it as text, within the limits of its kind.
    pub fn text(&self, kind: Kind) -> Result<String, Error> {
        let read = if kind.has_short_lines() {
            trace_sim::file::read_lines
        } else {
            trace_sim::file::read_text
        };
        read(self.content(), kind.most_bytes())
    }
}

fn copy_of(mut pipe: impl Read) -> io::Result<NamedTempFile> {
    let mut head = Vec::new();
    pipe.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    // An endless device is refused on its first bytes, or else at the limit of its kind.
    let rest = pipe.take(detect::by_content(&head).map_or(0, Kind::most_bytes));
    let copy = NamedTempFile::new()
        .and_then(|mut copy| io::copy(&mut head.chain(rest), &mut copy).map(|_| copy));
    copy.map_err(|error| {
        let folder = std::env::temp_dir();
        let problem = describe_io_error(&error);
        io::Error::other(format!(
            "copying it to a temporary file in {}: {problem}",
            folder.display()
        ))
    })
}

/// Reads a text file of at most `limit` bytes, in UTF-8 or, after a byte-order mark, UTF-16.
pub fn read_text(path: &Path, limit: u64) -> Result<String, Error> {
    trace_sim::file::read_text(path, limit).map_err(|error| error.in_file(path))
}

/// The file at `path`, or else one whose name differs from it only in the case of ASCII letters.
pub(crate) fn in_any_case(path: &Path) -> Option<PathBuf> {
    if path.exists() {
        return Some(path.into());
    }
    let wanted = path.file_name()?;
    let entries = Path::new(".").join(path.parent()?).read_dir().ok()?;
    let names = entries.flatten().map(|entry| entry.file_name());
    names
        .filter(|name| name.eq_ignore_ascii_case(wanted))
        .min()
        .map(|name| path.with_file_name(name))
}
